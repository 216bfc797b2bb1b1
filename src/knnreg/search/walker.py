"""Walks the tree for one query at a time, with all but the query prepared in advance.

For a single query, making arrays and telling Numba their types takes longer than the search.
"""

import numpy as np

from knnreg.arrays import Floats
from knnreg.distance.space import QueryPoints
from knnreg.search.compiled import new_candidates, new_scratch, room_for
from knnreg.search.contract import Neighborhoods, Quota
from knnreg.search.kernels.jit import prepared
from knnreg.search.kernels.layout import find_homes
from knnreg.search.kernels.refine import refine
from knnreg.search.kernels.screen import make_probes
from knnreg.search.kernels.tree import search_tree
from knnreg.search.tree_index import TreeIndex
from knnreg.search.tree_search import new_path, new_workspace
from knnreg.segments import Segments


class Walker:
    """It serves one thread, and queries with no gaps."""

    def __init__(self, index: TreeIndex, rows: int, counts: Floats) -> None:
        """Raises `NotCompiledError` unless an ordinary search has loaded the kernels."""
        space, room = index.space, room_for(rows, index.space)
        self.index, self.counts = index, counts
        self.point = np.zeros((1, space.points.shape[1]))
        queries = QueryPoints(self.point, space.metric.factors[None])
        quota = Quota(np.full(1, float(rows)), False, counts)
        visits = np.zeros(1, np.int64)
        tree, probes = index.probes(queries, quota)
        found, distances = new_candidates(1, room), np.empty(room)
        memory = new_workspace(index, 1, room), new_path(index), found
        self.locate = prepared(find_homes, index.router, self.point, visits)
        self.probe = prepared(make_probes, index.frame, space.metric, queries, quota, probes)
        self.search = prepared(search_tree, tree, quota, probes, visits, *memory)
        scratch = new_scratch(room)
        self.refine = prepared(refine, space, quota, queries, visits, found, distances, scratch)
        self.found = Neighborhoods(visits * 0, Segments(found.bounds), found.points, distances)

    def find(self, point: Floats) -> Neighborhoods | None:
        """None if a large tie needs more room."""
        self.point[:] = point
        self.locate()
        self.probe()
        if not self.search()[0]:
            return None
        self.refine()
        queries, segments, points, distances = self.found
        bounds = segments.bounds.copy()
        size = bounds[1]
        return Neighborhoods(
            queries, Segments(bounds), points[:size].copy(), distances[:size].copy()
        )
