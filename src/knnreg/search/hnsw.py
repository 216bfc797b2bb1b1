"""Approximate search in a usearch HNSW graph, with the effort calibrated to a stated recall."""

import math
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.distance.minkowski import NUMBER
from knnreg.distance.space import QueryPoints
from knnreg.errors import MissingExtraError, SettingError
from knnreg.search.batches import run_job
from knnreg.search.contract import Finder, Job, Neighborhoods, Quota, Space
from knnreg.search.kernels.layout import QUERY_MASK, Router, find_homes
from knnreg.search.merge import concatenate, merge
from knnreg.search.planner import Planner
from knnreg.search.screening import center_and_unit
from knnreg.search.threads import thread_count
from knnreg.search.tree_index import router_for
from knnreg.segments import FULL, Segments

SAMPLE = 3000  # points held out of the graph: half choose the effort, and half measure it
BYTE = 127
STEP = 1024  # points added, or queries at an effort of 256, between two chances to hear Ctrl-C
MOST_EFFORT = 8192


def shortlist(k: int) -> int:
    """How many of the graph's nearest are measured exactly."""
    return k + k // 4 + 3


class _Trial(NamedTuple):
    """Points that are held out of the graph, and their true distances to the others."""

    queries: QueryPoints
    kth: Floats
    last: Floats  # of a true shortlist

    @classmethod
    def of(cls, space: Space, sample: Ints, rest: Ints, k: int) -> "_Trial":
        queries = QueryPoints(space.points[sample], space.metric.factors[None])
        quota, distances = (
            Quota(np.full(len(sample), float(shortlist(k)))),
            np.empty((2, len(sample))),
        )
        truth = Planner(space._replace(points=space.points[rest]), "auto")
        found = _exactly(truth, queries, quota, shortlist(k))
        places = found.segments.starts + np.array([[k - 1], [shortlist(k) - 1]])
        distances[:, found.queries] = found.distances[places]
        return cls(queries, *distances)


class Graph:
    """It is built on one thread, since only then do the same points give the same graph."""

    def __init__(self, space: Space, k: int, recall: float) -> None:
        try:
            from usearch.index import Index
        except ImportError:
            raise MissingExtraError.of('algorithm="hnsw"', "hnsw") from None
        metric = space.metric
        if metric.p != 2 or (metric.kinds != NUMBER).any() or space.gappy.any():
            raise SettingError(
                'algorithm="hnsw" needs a Euclidean, cosine or Mahalanobis distance, and numbers '
                'with no gaps. Use "auto".'
            )
        self.exact, self.k = Planner(space, "auto"), k
        self.center, unit = center_and_unit(space)
        self.scale, self.in_bytes = metric.factors * unit, False
        low, high = space.points.min(axis=0) / 2, space.points.max(axis=0) / 2
        self.middle, self.extent = low + high, float(((high - low) * metric.factors).max())
        order = np.random.default_rng(0).permutation(len(space.points))
        sample, rest = np.split(order, [min(SAMPLE, len(order) // 5)])
        trial = None
        if len(sample) >= 40 and shortlist(k) < len(rest):
            trial = _Trial.of(space, sample, rest, k)
            self._try_bytes(trial)
        dtype = "i8" if self.in_bytes else "f32"
        self.index: Any = Index(
            ndim=len(self.scale), metric="l2sq", dtype=dtype, expansion_add=128, expansion_search=1
        )
        # A sparse frame first, and then the rest in order, so that links lead to near memory.
        self.router, first = router_for(space), len(rest) // 10
        self._add(rest[:first])
        self._add(self.in_order(space.points, rest[first:]))
        self.effort, self.recall = 0, 1.0  # no effort means the exact search
        if trial:
            self._calibrate(trial, recall)
        self._add(sample)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "index": bytes(self.index.save())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from usearch.index import Index

        vars(self).update(state, index=Index.restore(state["index"]))
        self.index.expansion_search = 1
        self.router = Router._make(np.array(each) for each in self.router)

    def _try_bytes(self, trial: "_Trial") -> None:
        """They are over twice as quick, and serve if rounding keeps neighbors on the shortlist."""
        step = self.extent / BYTE
        if 0 < step < np.quantile(trial.last - trial.kth, 0.1):
            self.scale, self.center = self.exact.space.metric.factors / step, self.middle
            self.in_bytes = True

    @np.errstate(over="ignore")
    def _coordinates(self, points: Floats) -> Array:
        scaled = (points - self.center) * self.scale
        if self.in_bytes:
            return np.rint(np.clip(scaled, -BYTE, BYTE)).astype(np.int8)
        return np.clip(scaled, -1e15, 1e15).astype(np.float32)

    @np.errstate(over="ignore")
    def serves(self, points: Floats) -> Flags:
        """The recall says nothing of queries with gaps, or far outside the points' box."""
        offsets = np.abs(points - self.middle) * self.exact.space.metric.factors
        return offsets.max(axis=1) <= 1.5 * self.extent

    def in_order(self, points: Floats, some: Ints) -> Ints:
        visits = np.empty(len(points), np.int64)
        find_homes(self.router, points, visits)
        return np.sort(visits[some]) & QUERY_MASK

    def _add(self, ids: Ints) -> None:
        for start in range(0, len(ids), STEP):
            some = ids[start : start + STEP]
            self.index.add(some, self._coordinates(self.exact.space.points[some]), threads=1)

    def _calibrate(self, trial: "_Trial", wanted: float) -> None:
        queries, kth, _ = trial
        quota = Quota(np.full(len(kth), float(self.k)))

        def recalls(part: slice) -> Floats:
            found = self.approximately(queries.of(part), quota.of(part), self.k, thread_count(None))
            hits = found.distances <= found.segments.spread(kth[part] * (1 + 1e-12))
            return np.minimum(
                np.bincount(found.segments.owners(), hits, len(kth[part])) / self.k, 1
            )

        choosing, measuring = slice(0, len(kth) // 2), slice(len(kth) // 2, None)
        self.effort = shortlist(self.k)
        while wanted < 1 and self.effort <= MOST_EFFORT:
            each = recalls(choosing)
            if each.mean() - 3 * each.std() / math.sqrt(len(each)) >= wanted + (1 - wanted) / 16:
                self.recall = float(recalls(measuring).mean())
                return
            self.effort += max(1, self.effort // 8)
        self.effort = 0

    def approximately(
        self, queries: QueryPoints, quota: Quota, k: int, threads: int
    ) -> Neighborhoods:
        # Searching for as many results as the effort sets that effort, with no shared state.
        effort = min(max(self.effort, self.effort * k // self.k), len(self.index))
        coordinates = self._coordinates(queries.points)
        with _searching:
            matches = self.index.search(coordinates, effort, threads=threads)
        keys = np.atleast_2d(matches.keys)[:, : shortlist(k)]
        # A short result is padded with key 0, so only its count says where it ends.
        counts = np.minimum(getattr(matches, "counts", [keys.shape[1]]), shortlist(k)).astype(
            np.int64
        )
        points = keys[np.arange(keys.shape[1]) < counts[:, None]].astype(np.int64)
        owners = Segments.of_lengths(counts).owners()
        return merge(self.exact.space, queries, quota, owners, points)

    def run(self, job: Job) -> None:
        if not self.effort:
            return self.exact.run(job)
        return run_job(job, _Finder(self, job, thread_count(job.n_jobs)), 1, len(self.scale))


_searching = threading.Lock()  # usearch keeps one scratch space for each of its own threads
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_searching.acquire,
        after_in_parent=_searching.release,
        after_in_child=_searching.release,
    )


@dataclass(frozen=True)
class _Finder:
    graph: Graph
    job: Job
    threads: int

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        left = np.ones(len(quota.amounts), bool)
        graph, step = self.graph, max(16, STEP * 256 // max(self.graph.effort, self.job.k))
        served = graph.in_order(queries.points, np.flatnonzero(graph.serves(queries.points)))
        for start in range(0, len(served), step):
            some = served[start : start + step]
            found = self._nearest(queries.of(some), quota.of(some))
            owners = found.segments.owners()
            counts = quota.counts[found.points] if len(quota.counts) else None
            full = np.bincount(owners, counts, len(some)) >= quota.amounts[some] * FULL
            left[some[full]], kept = False, full[owners]
            segments = Segments.of_lengths(found.segments.lengths[full])
            yield Neighborhoods(some[full], segments, found.points[kept], found.distances[kept])
        if left.any():  # a short result is no answer either, so the exact search gives one
            rest = np.flatnonzero(left)
            found = _exactly(graph.exact, queries.of(rest), quota.of(rest), self.job.k)
            yield found._replace(queries=rest[found.queries])

    def _nearest(self, queries: QueryPoints, quota: Quota) -> Neighborhoods:
        """A wider search finds nearer rows too, so spare rows only ever follow the others."""
        graph, spare = self.graph, self.job.spare
        k = max(1, self.job.k - spare)
        narrow = quota._replace(amounts=quota.amounts - spare)
        near = graph.approximately(queries, narrow, k, self.threads)
        if not spare or not len(near.points):
            return near
        wide = quota._replace(amounts=quota.amounts + 4 * narrow.amounts)
        far = graph.approximately(queries, wide, self.job.k + 4 * k, self.threads)
        cutoffs = near.distances[near.segments.bounds[1:] - 1]
        beyond = far.distances > far.segments.spread(cutoffs)
        owners = np.append(near.segments.owners(), far.segments.owners()[beyond])
        points = np.append(near.points, far.points[beyond])
        return merge(graph.exact.space, queries, quota, owners, points)


def _exactly(planner: Planner, queries: QueryPoints, quota: Quota, k: int) -> Neighborhoods:
    parts: dict[int, Neighborhoods] = {}

    def answer(finder: Finder, rows: slice) -> Iterator[None]:
        found = concatenate(list(finder.find(queries.of(rows), quota.of(rows))))
        parts[rows.start] = found._replace(queries=found.queries + rows.start)
        yield

    planner.run(Job(len(quota.amounts), k, answer, lambda rows: (queries.of(rows), quota.of(rows))))
    return concatenate(list(parts.values()))
