"""Neighborhoods as the prediction sees them: rows, or groups of equal rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.segments import FULL, Segments


@dataclass
class Neighbors:
    """For each query a segment of entries, nearest first, whose tied distances are equal."""

    queries: Ints
    segments: Segments
    ids: Ints  # a row, or a group of rows
    distances: Floats
    counts: Floats | None = None  # the rows in each entry, if that is not always one

    @cached
    def ties(self) -> Segments:
        """The runs of entries at one distance from one query."""
        return self.segments.runs_of(self.distances)

    def take(self, segments: Segments, places: Ints) -> "Neighbors":
        counts = None if self.counts is None else self.counts.take(places)
        return Neighbors(
            self.queries, segments, self.ids.take(places), self.distances.take(places), counts
        )

    def keeping(self, kept: Flags) -> "Neighbors":
        """Some entries. A query that is left with none is dropped."""
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return self.take(Segments(places.searchsorted(self.segments.bounds)), places).answered()

    def answered(self) -> "Neighbors":
        """Without the queries that have no entries."""
        filled = self.segments.lengths > 0
        if filled.all():
            return self
        segments = self.segments.without_empty()
        return Neighbors(self.queries[filled], segments, self.ids, self.distances, self.counts)

    def up_to(self, stops: Ints) -> "Neighbors":
        """Each query's entries before its stop, which is a position in the flat arrays."""
        segments = Segments.of_lengths(stops - self.segments.starts)
        if segments.size == self.segments.size:
            return self
        return self.take(segments, segments.positions_from(self.segments.starts))

    def kth_distance(self, k: int) -> Floats:
        """The distance of each query's k-th row, or of its last if it has fewer."""
        return self.distances.take(self.segments.place_of(k, self.counts))

    @property
    def rows(self) -> Array:
        """How many each query has."""
        return self.segments.lengths if self.counts is None else self.segments.sum(self.counts)

    def hold(self, rows: Any) -> Flags:
        """Which queries have at least this many rows."""
        return self.rows >= rows * FULL

    def rows_before(self, places: Ints, most: float) -> Array:
        """How many of its query's rows come before each of these entries; right up to `most`."""
        if self.counts is None:
            return places - self.segments.starts
        earlier = self.segments.running(self.counts, most).take(places - 1)
        return np.where(places > self.segments.starts, earlier, 0)

    def first(self, k: int) -> "Neighbors":
        """Exactly k rows for each query, of which the last entry may hold a part."""
        if self.counts is None:
            return self if self.exactly(k) else self.up_to(self.segments.place_of(k, None) + 1)
        last = self.segments.place_of(k, self.counts)
        kept, left = self.up_to(last + 1), k - self.rows_before(last, k)
        counts = np.array(kept.counts)
        counts[kept.segments.bounds[1:] - 1] = np.minimum(left, self.counts.take(last))
        return Neighbors(kept.queries, kept.segments, kept.ids, kept.distances, counts)

    def exactly(self, k: int) -> bool:
        """Whether every query has just k rows, so that there is nothing to choose."""
        if self.counts is not None or self.segments.size != k * len(self.queries):
            return False
        return len(self.queries) < 2 or self.segments.lengths.max() == k
