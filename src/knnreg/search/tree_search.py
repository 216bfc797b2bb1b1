"""The two ways to search a tree index: down its nodes for each query, or a scan for a batch."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Ints
from knnreg.distance.space import QueryPoints
from knnreg.search.compiled import (
    CHUNK,
    SPARE,
    CompiledFinder,
    Propose,
    first_candidates,
    new_candidates,
)
from knnreg.search.contract import Quota, Space
from knnreg.search.kernels import scan
from knnreg.search.kernels.collector import Candidates, Workspace
from knnreg.search.kernels.integers import DIGITS
from knnreg.search.kernels.screen import Probes
from knnreg.search.kernels.sieve import PANEL
from knnreg.search.kernels.simd import LANES
from knnreg.search.kernels.tree import Path, Tree, search_tree
from knnreg.search.screening import first_precision
from knnreg.search.slabs import Slabs
from knnreg.search.tree_index import NO_SIEVE, TreeIndex, build_index

BATCH = 256  # queries that scan together


class Request(NamedTuple):
    tree_index: TreeIndex
    quota: Quota
    tree: Tree
    probes: Probes


Method = Callable[[Request, Ints, int], tuple[Candidates, float]]
"""Candidates for the first of some visits, within a room for each, and about what each one cost.

Cost is in the time that a scan takes over one coordinate of one block.
"""


def new_workspace(index: TreeIndex, queries: int, room: int) -> Workspace:
    counts = np.empty(room, index.precision)
    counts.fill(1)
    return Workspace(
        np.empty(queries * room, index.precision), np.empty(queries * room, np.int32), counts
    )


def new_path(index: TreeIndex) -> Path:
    return Path(np.empty(index.height * LANES, index.precision), np.empty(index.height, np.int64))


def descend(request: Request, visits: Ints, room: int) -> tuple[Candidates, float]:
    index, quota, tree, probes = request
    out = new_candidates(len(visits), max(room, min(CHUNK, room * len(visits))))
    answered, blocks = search_tree(
        tree, quota, probes, visits, new_workspace(index, 1, room), new_path(index), out
    )
    cost = blocks * (1.5 * tree.screen.columns + 14) / max(answered, 1)
    return first_candidates(out, answered), cost


def sweep(request: Request, visits: Ints, room: int) -> tuple[Candidates, float]:
    index, quota, tree, probes = request
    visits = visits[: max(16, 2**34 // index.space.points.size)]  # so that Ctrl-C is heard
    batches = -(-len(visits) // min(BATCH, max(1, 4 * CHUNK // room)))
    size = -(-len(visits) // batches)
    panels, (_, rows) = index.panels, probes.coordinates.shape
    if rows > tree.screen.columns:  # the queries have gaps
        panels = panels._replace(sieve=NO_SIEVE)
    lanes = -(-size // LANES) * LANES
    batch = scan.QueryBlock(
        columns=np.empty((rows, lanes | LANES), index.precision),  # an odd stride suits the cache
        limits=np.empty(lanes, index.precision),
        states=np.empty((lanes, scan.STATE), np.int64),
        waiting=np.empty(lanes + LANES, np.int32),
        totals=np.zeros((scan.GROUP, PANEL * LANES), index.precision),
        words=np.empty((lanes // LANES, panels.sieve.words.shape[1], LANES), np.int32),
        lengths=np.empty((2, lanes), index.precision),
        marks=np.empty(scan.GROUP * PANEL, np.uint8),
        pairs=np.empty(lanes * scan.CROWDED, np.int32),
    )
    state = scan.Scan(tree, panels, quota, probes, new_workspace(index, size, room), batch)
    out = new_candidates(len(visits), room * size + (CHUNK if batches > 1 else 0))
    answered, blocks = 0, 0.0
    for start in range(0, len(visits), size):
        if answered < start or out.bounds[start] > CHUNK:  # a query, or all of them, lacked room
            break
        rest = Candidates(out.points, out.bounds[start:])
        more, compared, sifted = scan.scan_panels(state, visits[start : start + size], rest)
        answered, blocks = answered + more, blocks + compared + sifted / DIGITS
    return first_candidates(out, answered), blocks * (tree.screen.columns + 3) / len(visits)


def trying(index: TreeIndex, trial: QueryPoints, quota: Quota, k: int) -> tuple[Request, Ints, int]:
    """The arguments with which a method shows what it costs."""
    request = Request(index, quota, *index.probes(trial, quota))
    return request, np.sort(index.visits(trial, quota)), 8 * (k + SPARE)


class SharpeningIndex:
    """A float32 index that turns to float64 once its blur has cost as much as a rebuild.

    That happens when points lie far closer to each other than to the middle of the data.
    """

    def __init__(self, space: Space, threads: int, kind: str, slabs: Slabs | None, k: int) -> None:
        self.space, self.kind, self.slabs = space, kind, slabs
        self.build = partial(build_index, space, threads=threads, kind=kind, slabs=slabs, k=k)
        self.current = self.build(first_precision(space))
        self.waste = 0
        self.rebuilding = threading.Lock()

    def note_waste(self, candidates: int) -> None:
        self.waste = max(0, self.waste + candidates)
        # Nobody waits for the lock, so one that `fork` copied while held cannot hang the child.
        if self.waste > 2 * len(self.space.points) + 20_000 and self.rebuilding.acquire(False):
            try:
                if self.current.precision is np.float32 and self.current.globe is None:
                    self.current = self.build(np.float64)
            finally:
                self.rebuilding.release()

    def better_method(self, trial: QueryPoints, quota: Quota, k: int) -> Method:
        """Whichever method costs less for these queries."""
        index = self.current
        request, visits, room = trying(index, trial, quota, k)
        columns = self.space.points.shape[1]
        blocks = len(index.tree.blocks.used)
        descent = descend(request, visits[::6].copy(), room)[1]
        if descent > blocks * (columns + 3):  # more than a scan that rules nothing out
            sweep(request, visits[:1].copy(), room)  # so that it is known to be compiled
            return sweep
        descent = descend(request, visits, room)[1]
        if descent < 150 * (columns + 20):
            return descend
        return descend if descent < sweep(request, visits, room)[1] else sweep


@dataclass
class TreeFinder(CompiledFinder):
    space: Space
    index: SharpeningIndex
    method: Method
    k: int

    def note_waste(self, candidates: int) -> None:
        self.index.note_waste(candidates)

    def start(self, queries: QueryPoints, quota: Quota) -> tuple[Ints, Propose]:
        request: Request | None = None

        def propose(visits: Ints, room: int) -> Candidates:
            nonlocal request
            index = self.index.current  # a rebuild changes the precision, never the leaves
            if request is None or request.tree_index is not index:
                request = Request(index, quota, *index.probes(queries, quota))
            return self.method(request, visits, room)[0]

        return self.index.current.visits(queries, quota), propose
