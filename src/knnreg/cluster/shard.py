"""What runs on a worker: a shard adds its rows to the best neighbors that a batch has so far."""

from dataclasses import dataclass, replace

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.cluster.partitions import sample_of
from knnreg.distance.encoder import Encoder, training_row
from knnreg.distance.minkowski import CATEGORY, NUMBER, Pair, distance
from knnreg.distance.rounding import Tolerance, absolute_tolerance, reach, relative_tolerance
from knnreg.distance.space import QueryPoints
from knnreg.distance.summary import ArraySummary, Extent
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import LocalIndex
from knnreg.neighbors.nearby import Batch, Nearby, Search
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.queries import Queries, Rule
from knnreg.search.contract import Quota, Space
from knnreg.search.merge import merge
from knnreg.segments import Segments
from knnreg.tables.dataset import Dataset, join
from knnreg.tables.row_labels import find_labels


@dataclass(frozen=True)
class Tour:
    """A batch of queries on its way round the shards."""

    batch: Batch
    rule: Rule
    search: Search
    limits: Floats  # no neighbor is farther
    answers: Answers  # as yet blank, but for the queries that have nothing to compare


@dataclass(frozen=True)
class Found:
    """Entries, each a row or a group of equal rows."""

    owners: Ints  # the query of each
    distances: Floats
    rows: Dataset
    numbers: Ints  # counted through all the shards

    def nearby(self, batch: Batch) -> Nearby:
        """They must be in order of query, and then of distance."""
        segments = Segments.of_lengths(np.bincount(self.owners, minlength=len(batch.positions)))
        queries, ids = np.arange(len(segments)), np.arange(segments.size)
        neighbors = Neighbors(queries, segments, ids, self.distances, self.rows.counts)
        return Nearby(neighbors.answered(), self.rows, self.numbers, batch)


@dataclass(frozen=True)
class Shard:
    index: LocalIndex
    rows: range  # counted through all the shards
    box: Extent  # around its points
    n_jobs: int
    labels: Array | None

    @classmethod
    def fit(
        cls, data: Dataset, encoder: Encoder, algorithm: str, n_jobs: int, first: int
    ) -> "Shard":
        points = encoder.points(data.values, lambda row: training_row(first + row))
        index = LocalIndex.build(replace(data, labels=None), encoder, points, algorithm)
        return cls(
            index,
            range(first, first + len(data)),
            ArraySummary(points, None).extent,
            n_jobs,
            data.labels,
        )

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, and spills by size. The index is counted."""
        return int(2.2 * self.index.data.values.nbytes + self.index.data.targets.nbytes)

    def summary(self) -> ArraySummary:
        return ArraySummary(self.index.data.values, self.index.data.counts)

    def find_labels(self, wanted: Array) -> tuple[Ints, Flags]:
        labels = np.arange(self.rows.start, self.rows.stop) if self.labels is None else self.labels
        rows, found = find_labels(labels, wanted)
        return rows + self.rows.start, found

    def sample(self, share: float, seed: int) -> tuple[Dataset, Ints]:
        return sample_of(self.index.data, self.rows.start, share, seed)

    def visit(self, tour: Tour, best: Found | None) -> Found | None:
        limits = tour.limits
        if best is not None:
            limits = np.minimum(limits, cutoffs(best.nearby(tour.batch), tour.search, len(limits)))
        near = np.flatnonzero(self._within_reach(tour.batch.points, limits))
        return merged(tour, best, *self.search(tour, near)) if len(near) else best

    def search(self, tour: Tour, which: Ints) -> list[Found]:
        batch = tour.batch.take(which)
        rule = tour.rule.of(batch.positions).among(self.rows)
        queries = Queries.of(batch.values, rule=rule)._replace(points=batch.points)

        def entries(nearby: Nearby) -> Found:
            neighbors = nearby.neighbors
            numbers = nearby.row_numbers(nearby.neighbors.ids)
            rows = nearby.rows.take(neighbors.ids, values=False)
            rows = replace(rows, values=self.index.data.values[numbers], counts=neighbors.counts)
            owners = neighbors.segments.spread(which[nearby.batch.positions[neighbors.queries]])
            return Found(owners, neighbors.distances, rows, numbers + self.rows.start)

        return self.index.gather(queries, tour.search._replace(least=0), entries, self.n_jobs)

    def _within_reach(self, queries: QueryPoints, limits: Floats) -> Flags:
        """Which queries the box is near enough to. Gaps, cycles and places rule nothing out."""
        encoder, points = self.index.encoder, queries.points
        assert encoder.geometry is not None
        metric, limits = encoder.geometry.metric, encoder.searched(limits)
        bounding = np.isin(metric.kinds, (NUMBER, CATEGORY)) & ~encoder.geometry.gappy
        factors = np.where(np.isnan(points) | ~bounding, 0, metric.factors).T
        points = np.nan_to_num(points)
        low, high = np.nan_to_num(self.box[:2])
        nearest = np.where(bounding, np.clip(points, low, high), points)
        with np.errstate(all="ignore"):
            bounds = distance(metric, Pair(nearest.T, points.T, factors, factors, False), False)
            absolute = absolute_tolerance(metric, points.T, metric.factors)
            tolerance = Tolerance(absolute, relative_tolerance(metric))
            return ~(bounds > reach(tolerance, reach(tolerance, limits)))


def cutoffs(nearby: Nearby, search: Search, queries: int) -> Floats:
    """For each query of the batch, a distance within which it has all the rows that it needs."""
    neighbors, limits = nearby.neighbors, np.full(queries, np.inf)
    enough = neighbors.hold(search.rows)
    limits[neighbors.queries[enough]] = neighbors.kth_distance(search.rows)[enough]
    return limits


def merged(tour: Tour, *pieces: Found | None) -> Found | None:
    """The neighborhoods among all the entries, with the earliest rows first among ties."""
    present = [piece for piece in pieces if piece is not None]
    if not present:
        return None
    numbers = np.concatenate([piece.numbers for piece in present])
    order, encoder = numbers.argsort(), tour.batch.encoder
    owners = np.concatenate([piece.owners for piece in present])[order]
    rows = join([piece.rows for piece in present]).take(order)
    assert encoder.geometry is not None
    space = Space(encoder.points(rows.values), encoder.geometry.metric, encoder.geometry.gappy)
    quota = Quota(np.full(len(tour.limits), float(tour.search.rows)))
    if rows.counts is not None:
        quota = quota._replace(counts=rows.counts)
    queries = tour.batch.points.of(slice(None))  # made writable, as those from the network are not
    found = merge(space, queries, quota, owners, np.arange(len(rows)))
    kept, distances = found.points, encoder.reported(found.distances)
    return Found(owners[kept], distances, rows.take(kept), numbers[order[kept]])
