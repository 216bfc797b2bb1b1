"""Neighborhoods as the prediction sees them: rows, or groups of equal rows, with their targets."""

from dataclasses import dataclass, replace

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.segments import Segments


@dataclass(frozen=True)
class Neighbors:
    """For each query a segment of entries, nearest first, whose tied distances are equal."""

    queries: Ints
    segments: Segments
    ids: Ints  # a row or, where there are `counts`, a group of rows
    distances: Floats
    counts: Floats | None = None  # the rows in each entry, if that is not always one

    def keeping(self, kept: Flags) -> "Neighbors":
        if kept.all():
            return self
        places = np.flatnonzero(kept)
        return replace(
            self,
            segments=Segments(places.searchsorted(self.segments.bounds)),
            ids=self.ids.take(places),
            distances=self.distances.take(places),
            counts=None if self.counts is None else self.counts.take(places),
        )

    def kth_distance(self, k: int) -> Floats:
        """The distance of each query's k-th row, or of its last if it has fewer."""
        return self.distances.take(self.segments.place_of(k, self.counts))

    def first(self, k: int) -> "Neighbors":
        """Exactly k single rows for each query."""
        if self.segments.size == k * len(self.segments):
            return self
        return self.keeping(self.segments.positions_from(np.zeros(1, np.int64)) < k)
