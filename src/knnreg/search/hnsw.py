"""Approximate search in a usearch HNSW graph, with the effort calibrated to a stated recall."""

import math
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import MissingExtraError, SettingError
from knnreg.geometry.distance import NUMBER
from knnreg.geometry.space import Queries
from knnreg.search.batches import run_job
from knnreg.search.compiled import refined
from knnreg.search.contract import Goal, Job, Neighborhoods, Space
from knnreg.search.kernels.collector import Candidates
from knnreg.search.planner import Planner
from knnreg.search.screening import center_and_unit
from knnreg.search.threads import thread_count
from knnreg.segments import FULL, Segments

SAMPLE = 1000  # points held out of the graph: half choose the effort, and half measure it
SPARE = 4  # candidates beyond k, for the rounding of float32
STEP = 2048  # points added, or queries answered, between two chances to hear Ctrl-C
MOST_EFFORT = 8192


@dataclass
class _Exact:
    queries: Queries
    goal: Goal
    positions: Ints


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
        self.scale = metric.factors * unit
        self.index: Any = Index(
            ndim=len(self.scale), metric="l2sq", dtype="f32", expansion_add=96, expansion_search=1
        )
        order = np.random.default_rng(0).permutation(len(space.points))
        sample, rest = np.split(order, [min(SAMPLE, len(order) // 5)])
        self._add(rest)
        self.effort, self.recall = 0, 1.0  # no effort means the exact search
        if len(sample) >= 40 and k + SPARE < len(rest):
            self._calibrate(sample, rest, recall)
        self._add(sample)

    def _coordinates(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((points - self.center) * self.scale, -1e15, 1e15).astype(np.float32)

    def _add(self, ids: Ints) -> None:
        for start in range(0, len(ids), STEP):
            some = ids[start : start + STEP]
            self.index.add(some, self._coordinates(self.exact.space.points[some]), threads=1)

    def _calibrate(self, sample: Ints, rest: Ints, wanted: float) -> None:
        space = self.exact.space
        queries = Queries(space.points[sample], space.metric.factors[None])
        goal, kth = Goal(np.full(len(sample), float(self.k))), np.empty(len(sample))
        truth = Planner(space._replace(points=space.points[rest]), "auto")
        for found in _exactly(truth, queries, goal, self.k):
            kth[found.queries] = found.distances[found.segments.bounds[1:] - 1]

        def recalls(part: slice) -> Floats:
            found = self.approximately(queries.of(part), goal.of(part), self.k, thread_count(None))
            hits = found.distances <= found.segments.spread(kth[part] * (1 + 1e-12))
            return np.minimum(
                np.bincount(found.segments.owners(), hits, len(kth[part])) / self.k, 1
            )

        choosing, measuring = slice(0, len(sample) // 2), slice(len(sample) // 2, None)
        self.effort = self.k + SPARE
        while wanted < 1 and self.effort <= MOST_EFFORT:
            each = recalls(choosing)
            if each.mean() - 3 * each.std() / math.sqrt(len(each)) >= wanted + (1 - wanted) / 8:
                self.recall = float(recalls(measuring).mean())
                return
            self.effort += self.effort // 4
        self.effort = 0

    def approximately(self, queries: Queries, goal: Goal, k: int, threads: int) -> Neighborhoods:
        # Searching for as many results as the effort sets that effort, with no shared state.
        effort = min(max(self.effort, self.effort * k // self.k), len(self.index))
        matches = self.index.search(self._coordinates(queries.points), effort, threads=threads)
        keys = np.atleast_2d(matches.keys)[:, : k + SPARE]
        # A short result is padded with key 0, so only its count says where it ends.
        counts = np.minimum(getattr(matches, "counts", [keys.shape[1]]), k + SPARE).astype(np.int64)
        points = keys[np.arange(keys.shape[1]) < counts[:, None]].astype(np.int64)
        found = Candidates(points, Segments.of_lengths(counts).bounds)
        return refined(self.exact.space, queries, goal, np.arange(len(counts)), found, k + 64)

    def run(self, job: Job) -> None:
        if not self.effort:
            return self.exact.run(job)
        return run_job(job, _Finder(self, job.k, thread_count(job.n_jobs)), 1, len(self.scale))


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
    k: int
    threads: int

    def find(self, queries: Queries, goal: Goal) -> Iterator[Neighborhoods]:
        for start in range(0, len(goal.amounts), STEP):
            part, aim = queries.of(slice(start, start + STEP)), goal.of(slice(start, start + STEP))
            pieces = None
            if not len(part.blanks):
                with _searching:
                    found = self.graph.approximately(part, aim, self.k, self.threads)
                counts = aim.counts[found.points] if len(aim.counts) else None
                held = np.bincount(found.segments.owners(), counts, len(aim.amounts))
                pieces = [found] if (held >= aim.amounts * FULL).all() else None
            # A short result is no answer, so the exact search gives one.
            for found in pieces or _exactly(self.graph.exact, part, aim, self.k):
                yield found._replace(queries=found.queries + start)


def _exactly(planner: Planner, queries: Queries, goal: Goal, k: int) -> list[Neighborhoods]:
    pieces: list[Neighborhoods] = []

    def fetch(rows: slice) -> _Exact:
        return _Exact(queries.of(rows), goal.of(rows), np.arange(len(goal.amounts))[rows])

    def keep(found: Neighborhoods, batch: _Exact) -> None:
        pieces.append(found._replace(queries=batch.positions[found.queries]))

    planner.run(Job(len(goal.amounts), fetch, keep, k))
    return pieces
