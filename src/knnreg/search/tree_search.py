"""The two ways to search a tree index: down its boxes for each query, or a scan for a batch."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Ints
from knnreg.search.compiled import (
    CHUNK,
    SPARE,
    CompiledFinder,
    Propose,
    first_candidates,
    goal_of,
    new_candidates,
)
from knnreg.search.contract import Queries, Space
from knnreg.search.kernels import scan
from knnreg.search.kernels.collector import Candidates, Workspace
from knnreg.search.kernels.screen import Probes
from knnreg.search.kernels.simd import LANES
from knnreg.search.kernels.tree import Path, search_tree
from knnreg.search.tree_index import TreeIndex, build_index


class Request(NamedTuple):
    space: Space
    index: TreeIndex
    probes: Probes
    k: int


Method = Callable[[Request, Ints, int], tuple[Candidates, int]]
"""Candidates for the first of some visits, within a room for each, and the blocks compared."""


def _workspace(index: TreeIndex, queries: int, room: int) -> Workspace:
    return Workspace(
        np.empty(queries * room, index.precision),
        np.empty(queries * room, np.int32),
        np.ones(room, index.precision),
    )


def descend(request: Request, visits: Ints, room: int) -> tuple[Candidates, int]:
    space, index, probes, k = request
    out = new_candidates(len(visits), max(room, min(CHUNK, room * len(visits))))
    path = Path(np.empty(index.height * LANES, index.precision), np.empty(index.height, np.int64))
    goal = goal_of(space, k, index.tree.blocks.ids)
    answered, work = search_tree(
        index.tree, goal, probes, visits, _workspace(index, 1, room), path, out
    )
    return first_candidates(out, answered), work


def sweep(request: Request, visits: Ints, room: int) -> tuple[Candidates, int]:
    space, index, probes, k = request
    # A batch is bounded in memory, and in time so that Ctrl-C is heard.
    most = min(256, max(1, 4 * CHUNK // room), max(16, 2**33 // space.points.size))
    visits = visits[: -(-len(visits) // -(-len(visits) // most))]  # even batches
    columns, width = space.points.shape[1], -(-len(visits) // LANES) * LANES
    batch = scan.Batch(
        columns=np.empty((columns, width), index.precision),
        limits=np.empty(width, index.precision),
        states=np.empty((width, 3), np.int64),
        numbers=np.empty(width, np.int64),
        waiting=np.empty(width + LANES, np.int32),
        totals=np.zeros((scan.GROUP, scan.PANEL * LANES), index.precision),
        box=np.empty((columns, 2), index.precision),
    )
    out = new_candidates(len(visits), room * len(visits))
    goal, workspace = goal_of(space, k, index.tree.blocks.ids), _workspace(index, len(visits), room)
    answered, work = scan.scan(index.tree, goal, probes, visits, workspace, batch, out)
    return first_candidates(out, answered), work


class SharpeningIndex:
    """A float32 index that turns to float64 once its blur has cost as much as a rebuild.

    That happens when points lie far closer to each other than to the middle of the data.
    """

    def __init__(self, space: Space, threads: int, *, sort: bool) -> None:
        self.space, self.threads, self.sorted = space, threads, sort
        self.current = build_index(space, np.float32, threads, sort=sort)
        self.waste = 0
        self.rebuilding = threading.Lock()

    def note_waste(self, candidates: int) -> None:
        self.waste = max(0, self.waste + candidates)
        # Nobody waits for the lock, so one that `fork` copied while held cannot hang the child.
        if self.waste > 2 * len(self.space.points) + 20_000 and self.rebuilding.acquire(False):
            try:
                if self.current.precision is np.float32:
                    self.current = build_index(
                        self.space, np.float64, self.threads, sort=self.sorted
                    )
            finally:
                self.rebuilding.release()

    def better_method(self, trial: Queries, k: int) -> Method:
        """Whichever method does less for these queries, counting a descent's blocks as dearer."""
        descent = self.work(descend, trial, k)
        if descent < 200:
            return descend
        return descend if 2.5 * descent < self.work(sweep, trial, k) else sweep

    def work(self, method: Method, queries: Queries, k: int) -> float:
        """The blocks that a method compares for a typical one of these queries."""
        index = self.current
        request = Request(self.space, index, index.probes(self.space, queries), k)
        found, work = method(request, np.sort(index.visits(queries)), 8 * (k + SPARE))
        answered = len(found.bounds) - 1
        return work / (len(queries.points) if method is sweep else max(answered, 1))


class TreeFinder(CompiledFinder):
    def __init__(self, index: SharpeningIndex, method: Method) -> None:
        self.space, self.index, self.method = index.space, index, method

    def note_waste(self, candidates: int) -> None:
        self.index.note_waste(candidates)

    def start(self, queries: Queries, k: int) -> tuple[Ints, Propose]:
        request: Request | None = None

        def propose(visits: Ints, room: int) -> Candidates:
            nonlocal request
            index = self.index.current  # a rebuild changes the precision, never the leaves
            if request is None or request.index is not index:
                request = Request(self.space, index, index.probes(self.space, queries), k)
            return self.method(request, visits, room)[0]

        return self.index.current.visits(queries), propose
