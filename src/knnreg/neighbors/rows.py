"""The training rows: leads from the points that a search finds back to rows and their targets."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.distance.duplicates import Duplicates
from knnreg.neighbors.nearby import Batch, Nearby, Search
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.statistics import weighted_mean
from knnreg.search.contract import ONE_EACH
from knnreg.segments import Segments
from knnreg.tables.dataset import Dataset, join

PIECE = 1 << 17  # rows that groups are expanded into at once


class Groups(NamedTuple):
    """Equal rows as one entry, with their total count and their mean target and exposure."""

    rows: Dataset
    first_rows: Ints


@dataclass(frozen=True)
class TrainingRows:
    data: Dataset
    duplicates: Duplicates | None
    keys: Floats | None = None  # of each point, if a rule narrows the choice

    @cached
    def point_counts(self) -> Floats:
        counts, duplicates = self.data.counts, self.duplicates
        if duplicates is None:
            return ONE_EACH if counts is None else np.require(counts, requirements="W")
        if counts is None:
            return np.require(duplicates.counts, requirements="W")
        return duplicates.groups().sum(counts.take(duplicates.rows))

    def points_for(self, rows: int) -> int:
        """About how many points hold this many rows."""
        if self.data.counts is None:
            return rows
        return min(math.ceil(rows / min(self.point_counts.mean(), 1)), len(self.data))

    @cached
    def uncounted(self) -> "TrainingRows":
        """Each row once, unless its count is 0."""
        counts = self.data.counts
        counts = None if counts is None or counts.all() else (counts > 0).astype(float)
        return replace(self, data=replace(self.data, counts=counts))

    def at(self, points: Neighbors, batch: Batch, search: Search) -> Iterable[Nearby]:
        """The rows at some points, but for a query's own, in pieces of bounded size."""
        if not len(points.ids):
            return ()
        if self.duplicates is None:
            return (self._singly(points, batch),)
        if not search.singly:
            return (self._grouped(points, batch),)
        most: float = search.singly if batch.own is None else search.singly + 1
        if self.data.counts is not None:
            most = np.inf
        return (self._singly(rows, batch) for rows in _expand(points, self.duplicates, most))

    def _singly(self, rows: Neighbors, batch: Batch) -> Nearby:
        if batch.own is not None:
            rows = rows.keeping(rows.ids != rows.segments.spread(batch.own.take(rows.queries)))
        return Nearby(_counting(rows, self.data.counts), self.data, None, batch)

    def _grouped(self, points: Neighbors, batch: Batch) -> Nearby:
        groups = self._groups
        if batch.own is not None:  # at its own point, a query meets the group of the other rows
            groups = self._groups_without_each
            own = points.segments.spread(batch.own.take(points.queries))
            at_own = (own >= 0) & (points.ids == self._point_of_each_row.take(own))
            points = replace(points, ids=np.where(at_own, len(self.point_counts) + own, points.ids))
        return Nearby(_counting(points, groups.rows.counts), *groups, batch)

    def twins(self, rows: Ints) -> Floats:
        """How many rows are at the point of each."""
        assert self.duplicates is not None
        return self.duplicates.counts.take(self._point_of_each_row.take(rows))

    @cached
    def _point_of_each_row(self) -> Ints:
        assert self.duplicates is not None
        return self.duplicates.point_of_each_row()

    @cached
    def _groups(self) -> Groups:
        assert self.duplicates is not None
        segments = self.duplicates.groups()
        data = self.data.take(self.duplicates.rows, values=False)
        targets = np.array([_means(segments, column, data.masses) for column in data.targets])
        exposure = None if data.exposure is None else _means(segments, data.exposure, data.counts)
        rows = Dataset(data.schema, None, targets, counts=self.point_counts, exposure=exposure)
        return Groups(rows, self.duplicates.rows.take(segments.starts))

    @cached
    def _groups_without_each(self) -> Groups:
        """The groups; then, for each row, the group of the other rows at its point."""
        assert self.duplicates is not None
        segments = self.duplicates.groups()
        data = self.data.take(self.duplicates.rows, values=False)
        counts = _others(segments, np.ones(len(data)) if data.counts is None else data.counts)
        targets = np.array([_means_of_others(segments, y, data.masses) for y in data.targets])
        exposure = data.exposure
        if exposure is not None:
            exposure = _means_of_others(segments, exposure, data.counts)
        others = Dataset(data.schema, None, targets, counts=counts, exposure=exposure)
        rows = join([self._groups.rows, others.take(self.duplicates.rows.argsort())])
        return Groups(rows, np.append(self._groups.first_rows, np.arange(len(data))))


def _counting(neighbors: Neighbors, counts: Floats | None) -> Neighbors:
    if counts is None:
        return neighbors
    counts = counts.take(neighbors.ids)
    return replace(neighbors, counts=counts).keeping(counts > 0)


def _expand(points: Neighbors, duplicates: Duplicates, most: float) -> Iterator[Neighbors]:
    sizes = points.segments.sum(np.minimum(duplicates.counts.take(points.ids), most))
    for piece in points.segments.pieces(sizes.astype(np.int64), PIECE):
        bounds = points.segments.bounds[piece.start : piece.stop + 1]
        entries = slice(bounds[0], bounds[-1])
        segments = Segments(bounds - bounds[0])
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
