"""What a search is given, and what it must return."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from knnreg.arrays import Floats, Ints
from knnreg.geometry.distance import Metric
from knnreg.segments import Segments


class Space(NamedTuple):
    """The points to search among."""

    points: Floats  # (points, coordinates), C-contiguous
    counts: Floats | None  # the rows at each point, if that is not always one
    metric: Metric


class Queries(NamedTuple):
    points: Floats
    factors: Floats  # one row for all, or one for each if `own_factors`
    own_factors: bool = False  # leaving a row out changes the scaling that its query sees


@dataclass(frozen=True)
class Neighborhoods:
    """For each of some queries, the points that hold its k nearest rows and all tied with the k-th.

    They run from nearest to farthest, lowest point first among ties, and tied distances are equal.
    Every search gives the same bits.
    """

    queries: Ints  # which queries these are, in no particular order
    segments: Segments
    points: Ints
    distances: Floats


class Finder(Protocol):
    def find(self, queries: Queries, k: int) -> Iterator[Neighborhoods]:
        """Every query's neighborhood, in chunks of bounded size and duration."""
