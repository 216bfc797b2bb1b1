"""The index for one numeric predictor: its values in order."""

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.search.compiled import (
    CHUNK,
    CompiledFinder,
    Propose,
    first_candidates,
    goal_of,
    new_candidates,
)
from knnreg.search.contract import Queries, Space
from knnreg.search.kernels.collector import Candidates
from knnreg.search.kernels.line import find_places, search_line, sort_keys, unpack_keys


class SortedLine(CompiledFinder):
    def __init__(self, space: Space) -> None:
        self.space = space
        column = space.points[:, 0]
        self.values: Floats = np.empty(len(column) + 2)
        self.ids: Ints = np.empty(len(column), np.int32)
        # Sorting keys that carry their own positions is several times faster than `argsort`.
        keys = np.empty(len(column), np.int64)
        sort_keys(column, keys)
        keys.sort()
        if not unpack_keys(column, keys, self.values, self.ids):
            order = self.values[1:-1].argsort(kind="stable")  # quick, since it is nearly sorted
            self.values[1:-1], self.ids = self.values[1:-1][order], self.ids[order]

    def start(self, queries: Queries, k: int) -> tuple[Ints, Propose]:
        visits = np.empty(len(queries.points), np.int64)
        find_places(self.values, queries.points, visits)
        goal = goal_of(self.space, k, self.ids)

        def propose(visits: Ints, room: int) -> Candidates:
            out = new_candidates(len(visits), max(room, min(CHUNK, room * len(visits))))
            answered = search_line(self.values, self.space.metric, goal, queries, visits, room, out)
            return first_candidates(out, answered)

        return visits, propose
