"""The index for one numeric predictor: its values in order."""

from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.space import QueryPoints
from knnreg.search.compiled import CHUNK, CompiledFinder, Propose, first_candidates, new_candidates
from knnreg.search.contract import Quota, Space
from knnreg.search.kernels.collector import Candidates
from knnreg.search.kernels.line import Line, find_places, search_line, sort_keys, unpack_keys
from knnreg.search.kernels.radix import radix_sorted


def sort_line(column: Floats) -> Line:
    values = np.empty(len(column) + 2)
    ids = np.empty(len(column), np.int32)
    keys: Ints = np.empty(len(column), np.int64)
    sort_keys(column, keys)
    keys = radix_sorted(keys, 64, 3 if len(column) < 30_000 else 4)
    if not unpack_keys(column, keys, values, ids):
        order = values[1:-1].argsort(kind="stable")  # quick, since it is nearly sorted
        values[1:-1], ids = values[1:-1][order], ids[order]
    return Line(values, ids)


@dataclass
class LineFinder(CompiledFinder):
    space: Space
    line: Line
    k: int

    def start(self, queries: QueryPoints, quota: Quota) -> tuple[Ints, Propose]:
        visits = np.empty(len(queries.points), np.int64)
        find_places(self.line.values, queries.points, visits)

        def propose(visits: Ints, room: int) -> Candidates:
            out = new_candidates(len(visits), max(room, min(CHUNK, room * len(visits))))
            answered = search_line(self.line, self.space.metric, quota, queries, visits, room, out)
            return first_candidates(out, answered)

        return visits, propose
