"""Arithmetic on ragged arrays: one flat array, cut into consecutive runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints

FULL = 1 - 2.0**-30  # counts that add up to this share of k fill k places: ten times 0.1 makes 1


@dataclass(frozen=True)
class Segments:
    """Segment i is `values[bounds[i]:bounds[i + 1]]`. Arithmetic needs none to be empty."""

    bounds: Ints

    @classmethod
    def of_lengths(cls, lengths: Ints) -> "Segments":
        bounds = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=bounds[1:])
        return cls(bounds)

    @classmethod
    def opened_by(cls, opens: Flags) -> "Segments":
        """The segments that begin wherever `opens` is true."""
        return cls(np.append(np.flatnonzero(opens), len(opens)))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @property
    def starts(self) -> Ints:
        return self.bounds[:-1]

    @property
    def lengths(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def size(self) -> int:
        return int(self.bounds[-1])

    def reduce(self, operation: np.ufunc, values: Array) -> Array:
        return values if self.size == len(self) else operation.reduceat(values, self.starts)

    def sum(self, values: Array) -> Array:
        return self.reduce(np.add, values)

    def spread(self, each: Array) -> Array:
        """One value for each segment, repeated for each of its members."""
        return each.repeat(self.lengths, axis=0)

    def positions_from(self, firsts: Ints) -> Ints:
        """For each segment, as many consecutive integers as it has members, from its first."""
        return self.spread(firsts - self.starts) + np.arange(self.size)

    def owners(self) -> Ints:
        """The segment of each member."""
        return self.spread(np.arange(len(self)))

    def runs_of(self, values: Array) -> "Segments":
        """The runs of equal values within each segment."""
        opens = np.empty(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=opens[1:])
        opens[self.starts] = True
        return Segments.opened_by(opens)

    def running(self, counts: Floats, most: float) -> Floats:
        """The count up to and including each member. It is right until it passes `most`."""
        counts = np.minimum(counts, 2 * most)
        # One sum runs through all segments. Its coarse part is exact, so no segment blurs another.
        coarse = np.floor(counts * 4096) / 4096
        running = np.zeros(len(counts))
        for part in (coarse, counts - coarse) if (coarse != counts).any() else (coarse,):
            total = part.cumsum()
            running += total - self.spread(total[self.starts] - part[self.starts])
        return running

    def place_of(self, k: Any, counts: Floats | None) -> Ints:
        """Where each segment's running count reaches k; its last member if it never does.

        k is a number, one for each segment, or a column of several for all.
        """
        if counts is None:
            places = self.starts + (k - 1)
        else:
            counts = np.minimum(counts, 2 * np.max(k))
            running = counts.cumsum()
            places = running.searchsorted(running[self.starts] - counts[self.starts] + k * FULL)
        return np.minimum(places, self.bounds[1:] - 1)

    def without_empty(self) -> "Segments":
        return Segments(np.append(self.starts[self.lengths > 0], self.size))

    def pieces(self, sizes: Ints, most: int) -> Iterator[slice]:
        """Ranges of segments whose sizes add up to about `most`, or to one segment's if larger."""
        cuts = np.flatnonzero(np.diff((sizes.cumsum() - sizes) // most)) + 1
        return (slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(self)]))
