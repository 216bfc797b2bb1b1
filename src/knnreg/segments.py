"""Arithmetic on ragged arrays: one flat array, cut into consecutive runs."""

from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Array, Flags, Ints


@dataclass(frozen=True)
class Segments:
    """Segment i is `values[bounds[i]:bounds[i + 1]]`. None is empty."""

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

    def runs_of(self, values: Array) -> "Segments":
        """The runs of equal values within each segment."""
        opens = np.empty(len(values), bool)
        np.not_equal(values[1:], values[:-1], out=opens[1:])
        opens[self.starts] = True
        return Segments.opened_by(opens)

    def place_of(self, k: int, counts: Array | None) -> Ints:
        """Where each segment's running count reaches k; its last member if it never does."""
        if counts is None:
            places = self.starts + (k - 1)
        else:
            running = counts.cumsum()
            places = running.searchsorted(running[self.starts] - counts[self.starts] + k)
        return np.minimum(places, self.bounds[1:] - 1)
