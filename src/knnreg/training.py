"""The training rows: leads from the points that a search finds back to rows and their targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.geometry.duplicates import Duplicates
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.search.contract import ONE_EACH
from knnreg.segments import Segments
from knnreg.tables.dataset import Dataset

PIECE = 1 << 17  # rows that groups are expanded into at once


class Lookup(NamedTuple):
    """Turns neighbors that are points into neighbors whose ids index `targets` and `exposure`."""

    neighbors: Callable[[Neighbors, Ints | None], Iterator[Neighbors]]
    """The second argument is the row that each query must not see. Its duplicates stay."""
    targets: Floats  # (targets, ids)
    exposure: Floats | None


@dataclass(frozen=True)
class Training:
    data: Dataset
    duplicates: Duplicates | None

    @cached_property
    def point_counts(self) -> Floats:
        counts, duplicates = self.data.counts, self.duplicates
        if duplicates is None:
            return ONE_EACH if counts is None else np.require(counts, requirements="W")
        if counts is None:
            return np.require(duplicates.counts, requirements="W")
        return duplicates.groups().sum(counts.take(duplicates.rows))

    @cached_property
    def unweighted(self) -> "Training":
        """Each row once, unless its count is 0."""
        counts = self.data.counts
        counts = None if counts is None or counts.all() else (counts > 0).astype(float)
        return Training(replace(self.data, counts=counts), self.duplicates)

    def by_row(self, most: float = np.inf) -> Lookup:
        """Single rows, earliest first among ties; of equal rows only the `most` earliest."""
        counts = self.data.counts
        most = most if counts is None else np.inf

        def neighbors(found: Neighbors, own: Ints | None) -> Iterator[Neighbors]:
            for rows in (
                (found,) if self.duplicates is None else _expand(found, self.duplicates, most)
            ):
                if own is not None:
                    rows = rows.keeping(rows.ids != rows.segments.spread(own.take(rows.queries)))
                yield rows if counts is None else _counting(rows, counts.take(rows.ids))

        return Lookup(neighbors, self.data.targets, self.data.exposure)

    def by_group(self, *, leave_out: bool) -> Lookup:
        """Equal rows as one entry, with their mean target, where they were collapsed."""
        if self.duplicates is None:
            return self.by_row()
        groups = self._groups_without_each if leave_out else self._groups

        def neighbors(found: Neighbors, own: Ints | None) -> Iterator[Neighbors]:
            if own is not None:
                rows = found.segments.spread(own.take(found.queries))
                at_own = found.ids == self.own_points.take(rows)
                found = replace(
                    found, ids=np.where(at_own, len(self.point_counts) + rows, found.ids)
                )
            yield _counting(found, groups.counts.take(found.ids))

        return Lookup(neighbors, groups.targets, groups.exposure)

    @cached_property
    def own_points(self) -> Ints:
        assert self.duplicates is not None
        return self.duplicates.point_of_each_row()

    @cached_property
    def _groups(self) -> "_Groups":
        assert self.duplicates is not None
        segments = self.duplicates.groups()
        data = self.data.take(self.duplicates.rows, values=False)
        return _Groups(
            self.point_counts,
            np.array([_means(segments, column, data.masses) for column in data.targets]),
            None if data.exposure is None else _means(segments, data.exposure, data.counts),
        )

    @cached_property
    def _groups_without_each(self) -> "_Groups":
        """The groups; then, for each row, the group of the other rows at its point."""
        assert self.duplicates is not None
        segments = self.duplicates.groups()
        data = self.data.take(self.duplicates.rows, values=False)
        by_row = self.duplicates.rows.argsort()
        counts = _others(segments, np.ones(len(data)) if data.counts is None else data.counts)
        targets = [_means_of_others(segments, column, data.masses) for column in data.targets]
        exposure = self._groups.exposure
        if exposure is not None and data.exposure is not None:
            others = _means_of_others(segments, data.exposure, data.counts)
            exposure = np.append(exposure, others[by_row])
        return _Groups(
            np.append(self.point_counts, counts[by_row]),
            np.hstack([self._groups.targets, np.array(targets)[:, by_row]]),
            exposure,
        )


class _Groups(NamedTuple):
    counts: Floats
    targets: Floats
    exposure: Floats | None


def _counting(neighbors: Neighbors, counts: Floats) -> Neighbors:
    return replace(neighbors, counts=counts).keeping(counts > 0)


def _expand(points: Neighbors, duplicates: Duplicates, most: float) -> Iterator[Neighbors]:
    sizes = points.segments.sum(np.minimum(duplicates.counts.take(points.ids), most))
    for piece in points.segments.pieces(sizes.astype(np.int64), PIECE):
        bounds = points.segments.bounds[piece.start : piece.stop + 1]
        entries, segments = slice(bounds[0], bounds[-1]), Segments(bounds - bounds[0])
        distances = points.distances[entries]
        taken, rows = duplicates.rows_at(points.ids[entries], most)
        ties = Segments(taken.bounds[segments.runs_of(distances).bounds])
        keys = np.sort(ties.owners() << 32 | rows)
        expanded = Segments(taken.bounds[segments.bounds])
        yield Neighbors(points.queries[piece], expanded, keys & 0xFFFFFFFF, taken.spread(distances))


def _means(groups: Segments, values: Floats, weights: Floats | None) -> Floats:
    if weights is not None:  # a group with no weight is never used, but must have some mean
        weights = weights + groups.spread(groups.sum(weights) == 0)
    return weighted_mean(groups, values, weights)


def _others(groups: Segments, terms: Floats) -> Floats:
    """For each member, the sum of the others in its group."""
    others = groups.spread(groups.sum(terms)) - terms
    # Taking the largest term back out of a sum leaves its rounding behind, so that is done afresh.
    sizes = np.abs(terms)
    is_largest = sizes == groups.spread(groups.reduce(np.maximum, sizes))
    largest = groups.reduce(np.maximum, np.arange(len(terms)) * is_largest)
    rest = terms.copy()
    rest[largest] = 0
    others[largest] = groups.sum(rest)
    return others


def _means_of_others(groups: Segments, values: Floats, weights: Floats | None) -> Floats:
    weights = np.ones(len(values)) if weights is None else weights
    # Dividing by a power of two is exact, and keeps the sums from overflowing.
    weights = weights / groups.spread(2.0 ** np.frexp(groups.sum(weights))[1])
    others = _others(groups, weights)
    means = _others(groups, weights * values) / np.where(others > 0, others, 1)
    low, high = (groups.spread(groups.reduce(bound, values)) for bound in (np.minimum, np.maximum))
    return np.clip(means, low, high)
