"""The loop that every compiled search shares: propose candidates, refine them, hand them on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from knnreg.arrays import Ints
from knnreg.search.contract import Neighborhoods, Queries, Space
from knnreg.search.kernels.collector import Candidates, Goal
from knnreg.search.kernels.layout import QUERY_MASK
from knnreg.search.kernels.refine import Scratch, refine
from knnreg.segments import Segments

CHUNK = 1 << 16  # candidates handed on at once
SPARE = 384  # room for what a kernel appends between two looks at the room left

Propose = Callable[[Ints, int], Candidates]
"""Given visits and the room that one query may take, candidates for as many of the first as fit."""


def new_candidates(queries: int, room: int) -> Candidates:
    bounds = np.empty(queries + 1, np.int64)
    bounds[0] = 0
    return Candidates(np.empty(room, np.int64), bounds)


def first_candidates(candidates: Candidates, answered: int) -> Candidates:
    points, bounds = candidates
    return Candidates(points[: bounds[answered]], bounds[: answered + 1])


def goal_of(space: Space, k: int, ids: Ints) -> Goal:
    return Goal(k, ids, np.empty(0) if space.counts is None else space.counts)


class CompiledFinder(ABC):
    space: Space

    @abstractmethod
    def start(self, queries: Queries, k: int) -> tuple[Ints, Propose]:
        """A visit for each query, and the function that answers visits."""

    def note_waste(self, candidates: int) -> None:  # noqa: B027
        """Hear how many candidates turned out not to be neighbors."""

    def find(self, queries: Queries, k: int) -> Iterator[Neighborhoods]:
        visits, propose = self.start(queries, k)
        visits.sort()  # neighboring queries read the same memory
        goal = goal_of(self.space, k, np.empty(0, np.int32))
        room = least_room = 2 * min(k, len(self.space.points)) + SPARE
        while len(visits):
            found = propose(visits[: max(1, CHUNK // k)], room)
            answered = len(found.bounds) - 1
            if not answered:  # a large tie
                room *= 4
                continue
            done, visits = visits[:answered], visits[answered:]
            distances = np.empty(len(found.points))
            scratch = Scratch(np.empty(room), np.empty(room), np.empty(room, np.int64))
            refine(
                self.space.points, self.space.metric, goal, queries, done, found, distances, scratch
            )
            segments = Segments(found.bounds)
            size = segments.size
            self.note_waste(len(distances) - size - answered * (k // 4 + 4))
            if room > least_room and 8 * len(distances) < room * answered:
                room //= 4
            yield Neighborhoods(done & QUERY_MASK, segments, found.points[:size], distances[:size])
