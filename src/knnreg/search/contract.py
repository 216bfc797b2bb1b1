"""What a search is given, and what it must return."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.geometry.distance import Metric
from knnreg.geometry.space import Queries
from knnreg.segments import Segments

ONE_EACH = np.empty(0)


class Space(NamedTuple):
    """The points to search among."""

    points: Floats  # (points, coordinates), C-contiguous
    metric: Metric
    gappy: Flags  # which coordinates have gaps


class Goal(NamedTuple):
    amounts: Floats  # for each query, how many rows to find or, if `by_radius`, how far to look
    by_radius: bool = False
    counts: Floats = ONE_EACH  # the rows at each point, which need not be whole

    def of(self, queries: slice) -> "Goal":
        """The goal for a range of the queries."""
        return Goal(np.ascontiguousarray(self.amounts[queries]), self.by_radius, self.counts)


class Neighborhoods(NamedTuple):
    """For each of some queries, the points that hold its k nearest rows and all tied with the k-th.

    They run from nearest to farthest, lowest point first among ties, and tied distances are equal.
    Every exact search gives the same bits. A query with no neighbors has an empty segment.
    """

    queries: Ints  # which queries these are, in no particular order
    segments: Segments
    points: Ints
    distances: Floats


class Finder(Protocol):
    def find(self, queries: Queries, goal: Goal) -> Iterator[Neighborhoods]:
        """Every query's neighborhood, in chunks of bounded size and duration."""


class Batch(Protocol):
    @property
    def queries(self) -> Queries: ...

    @property
    def goal(self) -> Goal: ...


class Job(NamedTuple):
    """Queries are fetched, and their neighborhoods consumed, piece by piece on several threads."""

    size: int
    fetch: Callable[[slice], Batch]  # may hold fewer queries than the slice does
    consume: Callable[[Neighborhoods, Any], None]  # with the batch that they answer
    k: int  # about how many points each neighborhood holds
    n_jobs: int | None = None


class Searcher(Protocol):
    def run(self, job: Job) -> None: ...
