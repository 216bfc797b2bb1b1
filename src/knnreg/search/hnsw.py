"""Approximate search in an HNSW graph, with the effort calibrated to a stated recall."""

import math
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.minkowski import NUMBER
from knnreg.distance.space import QueryPoints
from knnreg.errors import SettingError
from knnreg.search.batches import run_job
from knnreg.search.contract import Job, Neighborhoods, Quota, Space
from knnreg.search.graph import MOST_EFFORT, NO_GRAPH, Approximation, Builder, Graph, require_faiss
from knnreg.search.kernels.graph import MOST_QUERIES, STRIDE, Beam, Layers, walk
from knnreg.search.merge import merge
from knnreg.search.planner import Planner
from knnreg.search.screening import center_and_unit
from knnreg.search.threads import thread_count
from knnreg.search.tree_index import aligned
from knnreg.segments import FULL, Segments
from knnreg.tables.hashing import row_hashes, scramble

SAMPLE = 3000  # points held out of the graph: half choose the effort, and half measure it
BYTE = 127
CELLS = 1 << 16  # converted at once
STEP = 1 << 18  # queries times their effort, between two chances to hear Ctrl-C
SCANNED = 1500  # points that the exact scan passes in about the time of one more unit of effort
SMALL = 1 << 20  # cells; either search of a smaller table is quick, so it gets the one asked for
COSTED = 64  # queries


def shortlist(k: int) -> int:
    """How many of the graph's nearest are measured exactly."""
    return k + k // 4 + 3


def most_effort(points: int) -> int:
    """Beyond it, the exact scan is quicker even if it has to pass every point."""
    return min(max(256, points // SCANNED), MOST_EFFORT)


class _Trial(NamedTuple):
    """Points that are held out of the graph, and their true distances to the others."""

    queries: QueryPoints
    kth: Floats
    last: Floats  # of a true shortlist
    rival: float  # the effort that takes as long as the exact scan does on these points

    @classmethod
    def of(cls, space: Space, sample: Ints, rest: Ints, k: int) -> "_Trial":
        queries = QueryPoints(space.points[sample], space.metric.factors[None])
        truth = Planner(space._replace(points=space.points.take(rest, axis=0)), "brute")
        quota = Quota(np.full(len(sample), float(shortlist(k))))
        found = truth.neighborhoods(queries, quota, shortlist(k))
        places = found.segments.starts + np.array([[k - 1], [shortlist(k) - 1]])
        distances = np.empty((2, len(sample)))
        distances[:, found.queries] = found.distances[places]
        rival, some = np.inf, slice(COSTED)
        if space.points.size > SMALL:
            cost = truth.scanning_cost(queries.of(some), quota.of(some), shortlist(k))
            rival = cost / (5000 + 35 * space.points.shape[1])  # the cost of a unit of effort
        return cls(queries, distances[0], distances[1], rival)


class Rounding:
    """From points to the coordinates that the graph is walked on."""

    def __init__(self, space: Space, sample: Ints) -> None:
        self.space, self.factors = space, space.metric.factors
        low, high = space.points.min(axis=0) / 2, space.points.max(axis=0) / 2
        self.middle, self.extent = low + high, float(((high - low) * self.factors).max())
        self.center, self.unit = center_and_unit(space._replace(points=space.points[sample]))

    def suits_bytes(self, trial: _Trial) -> bool:
        """They take a quarter of the memory, and serve if they keep neighbors on the shortlist."""
        return bool(0 < self.extent / BYTE < np.quantile(trial.last - trial.kth, 0.1))

    @np.errstate(over="ignore")
    def serves(self, points: Floats) -> Flags:
        """The recall says nothing of queries with gaps, or far outside the points' box."""
        offsets = np.abs(points - self.middle) * self.factors
        return offsets.max(axis=1) <= 1.5 * self.extent

    @np.errstate(over="ignore")
    def coordinates(self, points: Floats, *, in_bytes: bool, rounded: bool = False) -> Array:
        """Queries take the scale of the bytes, but are not `rounded` to them."""
        center, unit = (self.middle, BYTE / self.extent) if in_bytes else (self.center, self.unit)
        count, columns = points.shape
        step = max(1, CELLS // columns)
        shape = count, -(-columns // STRIDE) * STRIDE
        coordinates = aligned(shape, np.int8 if rounded else np.float32)
        coordinates[:, columns:] = 0
        for start in range(0, count, step):
            scaled = (points[start : start + step] - center) * (self.factors * unit)
            held = np.rint(scaled) if rounded else np.clip(scaled, -1e15, 1e15)
            coordinates[start : start + step, :columns] = held
        return coordinates


@dataclass(frozen=True)
class Walk:
    rounding: Rounding
    coordinates: Array
    graph: Graph

    @cached
    def layers(self) -> Layers:
        graph, entry = self.graph, int(self.graph.layers.argmax())
        links = np.require(graph.links, requirements="W")
        top = int(graph.layers[entry]) - 1
        return Layers(self.coordinates, links, graph.starts(), graph.degree, entry, top)

    def effort(self, k: int) -> int:
        return max(self.graph.effort, self.graph.effort * k // self.graph.k)

    def pays(self, k: int) -> bool:
        size = len(self.coordinates)
        return size > 0 and self.effort(k) <= most_effort(size)

    def nearest(self, queries: QueryPoints, quota: Quota, k: int, effort: int) -> Neighborhoods:
        count, size = len(queries.points), len(self.coordinates)
        coordinates = self.rounding.coordinates(queries.points, in_bytes=self.graph.in_bytes)
        effort = min(effort, size)
        found = np.full((count, min(shortlist(k), size)), -1)
        for start in range(0, count, MOST_QUERIES):
            beam = Beam(
                np.empty(effort, np.int32),
                np.empty(effort, np.float32),
                np.zeros(size, np.uint8),
                np.empty(2 * self.graph.degree, np.int32),
            )
            some = slice(start, start + MOST_QUERIES)
            walk(self.layers, coordinates[some], beam, found[some])
        owners = np.nonzero(found >= 0)[0]
        return merge(self.rounding.space, queries, quota, owners, found[found >= 0])


def _build(rounding: Rounding, order: Ints, wanted: Approximation, checksum: int) -> Graph:
    """No graph, if the exact scan would be as quick as one that reaches the recall."""
    require_faiss()
    points, k = rounding.space.points, wanted.k
    sample, rest = np.split(order, [min(SAMPLE, len(order) // 5)])
    most = min(most_effort(len(points)), len(rest))
    graph = NO_GRAPH._replace(checksum=checksum)
    if len(sample) < 40 or most <= shortlist(k) or wanted.recall == 1:
        return graph
    trial = _Trial.of(rounding.space, sample, rest, k)
    efforts = range(shortlist(k), int(min(most, trial.rival)))
    if not efforts:
        return graph
    in_bytes = rounding.suits_bytes(trial)
    coordinates = rounding.coordinates(points, in_bytes=in_bytes, rounded=in_bytes)
    builder = Builder(coordinates, wanted.n_jobs)
    builder.add(rest)
    partial = Walk(rounding, coordinates, builder.linked(graph._replace(in_bytes=in_bytes, k=k)))
    calibrated = _calibrated(partial, trial, efforts, wanted.recall)
    if calibrated is None:
        return graph
    builder.add(sample)
    return builder.linked(calibrated)


def _calibrated(partial: Walk, trial: _Trial, efforts: range, recall: float) -> Graph | None:
    """With the least effort that clearly reaches the recall."""
    queries, kth, k = trial.queries, trial.kth, partial.graph.k
    quota, half = Quota(np.full(len(kth), float(k))), len(kth) // 2

    def recalls(part: slice, effort: int) -> Floats:
        found = partial.nearest(queries.of(part), quota.of(part), k, effort)
        hits = found.distances <= found.segments.spread(kth[part] * (1 + 1e-12))
        return np.minimum(found.segments.sum(hits.astype(float)) / k, 1)

    def enough(effort: int) -> bool:
        each = recalls(slice(half), effort)
        return each.mean() - 3 * each.std() / math.sqrt(half) >= recall + (1 - recall) / 16

    low, high = 0, 0  # places among the efforts; doubling first spares the dear ones
    while not enough(efforts[high]):
        if high == len(efforts) - 1:
            return None
        low, high = high + 1, min(high + efforts[high], len(efforts) - 1)
    effort = efforts[bisect_left(efforts, True, low, high, key=enough)]
    measured = float(recalls(slice(half, None), effort).mean())
    return partial.graph._replace(effort=effort, recall=measured)


class Hnsw:
    def __init__(self, space: Space, wanted: Approximation) -> None:
        if space.metric.p != 2 or (space.metric.kinds != NUMBER).any() or space.gappy.any():
            raise SettingError(
                'algorithm="hnsw" needs a Euclidean, cosine or Mahalanobis distance, and numbers '
                'with no gaps. Use "auto".'
            )
        self.exact = Planner(space, "auto")
        points, graph = self.exact.space.points, wanted.graph
        order = scramble(row_hashes(points)).argsort()  # shuffled, whatever order they came in
        rounding = Rounding(self.exact.space, order[:SAMPLE])
        checksum = zlib.crc32(points.data)
        # Another machine may round the points otherwise, and duplicates then change their order.
        if graph is None or graph.checksum != checksum or len(graph.layers) not in (0, len(points)):
            graph = _build(rounding, order, wanted, checksum)
        self.graph, self.wanted = graph, wanted._replace(graph=graph)
        linked, in_bytes = points[: len(graph.layers)], graph.in_bytes
        coordinates = rounding.coordinates(linked, in_bytes=in_bytes, rounded=in_bytes)
        self.walk = Walk(rounding, coordinates, graph)

    def __reduce__(self) -> tuple[Any, ...]:
        return Hnsw, (self.exact.space, self.wanted)

    def run(self, job: Job) -> None:
        if not self.walk.pays(job.k - job.spare_points):
            return self.exact.run(job)
        threads = thread_count(job.n_jobs) if job.size * self.graph.effort > 2000 else 1
        finder = _Finder(self.walk, self.exact, job)
        return run_job(job, finder, threads, self.exact.space.points.shape[1])


@dataclass(frozen=True)
class _Finder:
    walk: Walk
    exact: Planner
    job: Job

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        k = max(1, self.job.k - self.job.spare_points)
        needed = quota._replace(amounts=quota.amounts - self.job.spare)
        step = max(16, STEP // self.walk.effort(self.job.k))
        left = np.ones(len(quota.amounts), bool)
        served: Ints = np.flatnonzero(self.walk.rounding.serves(queries.points))
        for start in range(0, len(served), step):
            some = served[start : start + step]
            found = self.walk.nearest(queries.of(some), needed.of(some), k, self.walk.effort(k))
            some, found = _filled(some, found, needed)
            if self.job.spare and len(some):
                found = self._with_spare(queries.of(some), quota.of(some), found, k)
            if len(some):
                left[some] = False
                yield found._replace(queries=some)
        if left.any():  # a short result is no answer either, so the exact search gives one
            rest = np.flatnonzero(left)
            found = self.exact.neighborhoods(queries.of(rest), quota.of(rest), self.job.k)
            yield found._replace(queries=rest[found.queries])

    def _with_spare(
        self, queries: QueryPoints, quota: Quota, near: Neighborhoods, k: int
    ) -> Neighborhoods:
        """A wider search finds nearer rows too, so spare rows only ever follow the others."""
        more = self.job.k + 4 * k
        wide = quota._replace(amounts=quota.amounts + 4 * (quota.amounts - self.job.spare))
        far = None
        if self.walk.pays(more):
            far = self.walk.nearest(queries, wide, more, self.walk.effort(more))
        if far is None or not _fills(far, quota).all():
            far = self.exact.neighborhoods(queries, wide, more)
        cutoffs = near.distances[near.segments.bounds[1:] - 1]
        far_owners = far.segments.spread(far.queries)
        beyond = far.distances > cutoffs[far_owners]
        owners = np.append(near.segments.owners(), far_owners[beyond])
        points = np.append(near.points, far.points[beyond])
        return merge(self.exact.space, queries, quota, owners, points)


def _fills(found: Neighborhoods, quota: Quota) -> Flags:
    """Which of the queries, which are in order, have all the rows that they want."""
    counts = quota.counts[found.points] if len(quota.counts) else None
    rows = np.bincount(found.segments.owners(), counts, len(found.queries))
    return rows >= quota.amounts * FULL


def _filled(some: Ints, found: Neighborhoods, quota: Quota) -> tuple[Ints, Neighborhoods]:
    """Only those of some queries."""
    full = _fills(found, quota.of(some))
    kept = found.segments.spread(full)
    segments = Segments.of_lengths(found.segments.lengths[full])
    return some[full], Neighborhoods(
        np.arange(len(segments)), segments, found.points[kept], found.distances[kept]
    )
