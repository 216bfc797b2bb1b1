"""The loop that every compiled search shares: propose candidates, refine them, hand them on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from knnreg.arrays import Ints
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Neighborhoods, Quota, Space
from knnreg.search.kernels.collector import Candidates
from knnreg.search.kernels.layout import QUERY_BITS, QUERY_MASK
from knnreg.search.kernels.radix import DIGIT, radix_sorted
from knnreg.search.kernels.refine import Scratch, refine
from knnreg.segments import Segments

CHUNK = 1 << 16  # candidates handed on at once
SPARE = 384  # room for what a kernel appends between two looks at the room left

Propose = Callable[[Ints, int], Candidates]
"""Given visits and the room that one query may take, candidates for as many of the first as fit."""


def new_candidates(queries: int, room: int) -> Candidates:
    return Candidates(np.empty(room, np.int64), np.zeros(queries + 1, np.int64))


def room_for(k: int, space: Space) -> int:
    return 2 * min(k, len(space.points)) + SPARE


def new_scratch(room: int) -> Scratch:
    return Scratch(np.empty(room), np.empty(room, np.float32), np.empty((2, room), np.int32))


def first_candidates(candidates: Candidates, answered: int) -> Candidates:
    points, bounds = candidates
    return Candidates(points[: bounds[answered]], bounds[: answered + 1])


def in_order(visits: Ints) -> Ints:
    """Roughly by home, since neighboring queries read the same memory."""
    if len(visits) < 16:
        return visits
    homes = (int(visits.max()) >> QUERY_BITS).bit_length()
    return radix_sorted(
        visits, QUERY_BITS + homes, 1 if homes <= DIGIT or len(visits) < 8192 else 2
    )


def refined(
    space: Space, queries: QueryPoints, quota: Quota, visits: Ints, found: Candidates, room: int
) -> Neighborhoods:
    """`room` exceeds the longest list of candidates by two vectors."""
    distances = np.empty(len(found.points))
    refine(space, quota, queries, visits, found, distances, new_scratch(room))
    size = found.bounds[-1]
    return Neighborhoods(
        visits & QUERY_MASK, Segments(found.bounds), found.points[:size], distances[:size]
    )


class CompiledFinder(ABC):
    space: Space
    k: int  # about how many points a neighborhood holds

    @abstractmethod
    def start(self, queries: QueryPoints, quota: Quota) -> tuple[Ints, Propose]:
        """A visit for each query, and the function that answers visits."""

    def note_waste(self, candidates: int) -> None:  # noqa: B027
        """Hear how many candidates turned out not to be neighbors."""

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        visits, propose = self.start(queries, quota)
        visits = in_order(visits)
        room = least_room = room_for(self.k, self.space)
        while len(visits):
            candidates = propose(visits[: max(1, CHUNK // self.k)], room)
            answered = len(candidates.bounds) - 1
            proposed = len(candidates.points)
            if not answered:  # a large tie
                room *= 4
                continue
            found = refined(self.space, queries, quota, visits[:answered], candidates, room)
            visits = visits[answered:]
            self.note_waste(proposed - len(found.points) * 5 // 4 - 4 * answered)
            if room > least_room and 16 * proposed < room * answered and answered > 64:
                room //= 4
            yield found
