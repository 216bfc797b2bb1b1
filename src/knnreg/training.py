"""The training rows: leads from the points that a search finds back to rows and their targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.geometry.duplicates import Duplicates
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.search.contract import Neighborhoods
from knnreg.segments import Segments


class Lookup(NamedTuple):
    neighbors: Callable[[Neighborhoods], Neighbors]
    targets: Floats  # (targets, ids)


@dataclass(frozen=True)
class Training:
    """With `leave_out`, query i is row i, and a lookup drops that row but not its duplicates."""

    targets: Floats  # (targets, rows)
    duplicates: Duplicates | None

    def __len__(self) -> int:
        return self.targets.shape[1]

    def by_row(self, leave_out: bool, most: int) -> Lookup:
        """Single rows, earliest first among ties; of equal rows only the `most` earliest."""

        def neighbors(found: Neighborhoods) -> Neighbors:
            rows = Neighbors(found.queries, found.segments, found.points, found.distances)
            if self.duplicates is not None:
                rows = _expand(rows, self.duplicates, most + leave_out)
            return (
                rows.keeping(rows.ids != rows.segments.spread(rows.queries)) if leave_out else rows
            )

        return Lookup(neighbors, self.targets)

    def by_group(self, leave_out: bool) -> Lookup:
        """Equal rows as one entry, with their mean target, where they were collapsed."""
        if self.duplicates is None:
            return self.by_row(leave_out, 1)
        counts = self.duplicates.counts

        def groups(found: Neighborhoods) -> Neighbors:
            held = counts.take(found.points)
            return Neighbors(found.queries, found.segments, found.points, found.distances, held)

        if not leave_out:
            return Lookup(groups, self._means)
        own_points = self.duplicates.point_of_each_row()

        def groups_without_own(found: Neighborhoods) -> Neighbors:
            rows = found.segments.spread(found.queries)
            own = found.points == own_points.take(rows)
            ids, held = np.where(own, len(counts) + rows, found.points), counts[found.points] - own
            return replace(groups(found), ids=ids, counts=held).keeping(held > 0)

        others = [_means_without_each(column, self.duplicates) for column in self.targets]
        return Lookup(groups_without_own, np.hstack([self._means, others]))

    @cached_property
    def _means(self) -> Floats:
        assert self.duplicates is not None
        rows, groups = self.duplicates.rows, self.duplicates.groups()
        return np.array([weighted_mean(groups, column.take(rows), None) for column in self.targets])


def _expand(points: Neighbors, duplicates: Duplicates, most: int) -> Neighbors:
    taken = Segments.of_lengths(np.minimum(duplicates.counts[points.ids], most).astype(np.int64))
    rows = duplicates.rows[taken.positions_from(duplicates.starts[points.ids])]
    ties = Segments(taken.bounds[points.segments.runs_of(points.distances).bounds])
    keys = np.sort(ties.spread(np.arange(len(ties)) << 32) | rows)
    segments = Segments(taken.bounds[points.segments.bounds])
    return Neighbors(points.queries, segments, keys & 0xFFFFFFFF, taken.spread(points.distances))


def _means_without_each(targets: Floats, duplicates: Duplicates) -> Floats:
    """For each row, the mean target of the other rows at its point."""
    groups, values = duplicates.groups(), targets.take(duplicates.rows)
    others = groups.spread(np.maximum(duplicates.counts - 1, 1))
    means = groups.spread(weighted_mean(groups, values, None))
    means = means + (means / others - values / others)
    # Taking an extreme back out of a mean leaves its rounding behind, so those are done afresh.
    places = np.arange(len(values))
    for extreme, opposite in ((np.minimum, np.maximum), (np.maximum, np.minimum)):
        at_extreme = values == groups.spread(groups.reduce(extreme, values))
        dropped = groups.reduce(np.maximum, places * at_extreme)
        rest, weights = values.copy(), np.ones(len(values))
        rest[dropped], weights[dropped] = groups.reduce(opposite, values), groups.lengths == 1
        means[dropped] = weighted_mean(groups, rest, weights)
    low, high = (groups.spread(groups.reduce(bound, values)) for bound in (np.minimum, np.maximum))
    by_row = np.empty(len(values))
    by_row[duplicates.rows] = np.clip(means, low, high)
    return by_row
