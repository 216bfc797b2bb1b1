"""What a search is given, and what it must return."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.distance.minkowski import Metric
from knnreg.distance.space import QueryPoints
from knnreg.segments import Segments

ONE_EACH = np.empty(0)


class Space(NamedTuple):
    """The points to search among."""

    points: Floats  # (points, coordinates), C-contiguous
    metric: Metric
    gappy: Flags  # which coordinates have gaps

    def writable(self) -> "Space":
        """Numba would compile afresh for arrays that are read-only, as joblib makes large ones."""
        metric = Metric(self.metric.p, *map(_writable, self.metric[1:]))
        return Space(_writable(self.points), metric, _writable(self.gappy))


def _writable(array: Any) -> Any:
    return array if type(array) is np.ndarray and array.flags.carray else np.array(array, order="C")


class Gate(NamedTuple):
    """A query may use only the points whose keys all lie in its window."""

    keys: Floats  # (points, keys); the same in every job of one search
    balls: Ints  # (balls, 2): ranges of keys whose window is the ball within that box
    windows: Floats  # (queries, 2, keys): the least and the greatest

    @property
    def open(self) -> bool:
        return not self.keys.shape[1]

    def admits(self, queries: Ints, points: Ints) -> Flags:
        """For pairs, which may be broadcast. `kernels/gate.py` does this eight points at a time."""
        lows, highs = np.moveaxis(self.windows[queries], (-2, -1), (0, 1))
        keys, admitted = np.moveaxis(self.keys[points], -1, 0), np.array(True)
        for low, key, high in zip(lows, keys, highs, strict=True):
            admitted = admitted & (low <= key) & (key <= high)
        for start, stop in self.balls.tolist():
            squares = sum((keys[j] - (lows[j] + highs[j]) / 2) ** 2 for j in range(start, stop))
            admitted &= squares <= ((highs[start] - lows[start]) / 2) ** 2
        return admitted


OPEN = Gate(np.empty((0, 0)), np.empty((0, 2), np.int64), np.empty((0, 2, 0)))


class Quota(NamedTuple):
    amounts: Floats  # for each query, how many rows to find or, if `by_radius`, how far to look
    by_radius: bool = False
    counts: Floats = ONE_EACH  # the rows at each point, which need not be whole
    gate: Gate = OPEN

    def of(self, queries: slice | Ints) -> "Quota":
        """The quota for some of the queries."""
        amounts, gate = np.ascontiguousarray(self.amounts[queries]), self.gate
        if not gate.open:
            gate = gate._replace(windows=np.ascontiguousarray(gate.windows[queries]))
        return Quota(amounts, self.by_radius, self.counts, gate)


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
    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        """Every query's neighborhood, in chunks of bounded size and duration."""


class Job(NamedTuple):
    """Queries are answered a range at a time, on several threads."""

    size: int
    k: int  # about how many points each neighborhood holds
    answer: Callable[[Finder, slice], Iterator[None]]  # yields between chunks, so it can be stopped
    sample: Callable[[slice], tuple[QueryPoints, Quota]]  # some queries, to try methods on
    n_jobs: int | None = None
    spare: int = 0  # rows of each quota that must not affect which rows fill the rest
    gated: bool = False  # its quotas have a gate
    spare_points: int = 0  # how much of k is for the spare rows


class Searcher(Protocol):
    def run(self, job: Job) -> None: ...
