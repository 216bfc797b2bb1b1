"""Cuts the keys of a gate into slabs, each about as thick as a typical query's window.

A tree is split by slab before it is split by distance. A query then searches a few slabs, in which
most points pass its gate, however few pass among all the points.
"""

from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats, Ints, evenly
from knnreg.caching import cached
from knnreg.search.contract import Gate

SAMPLE = 1 << 13  # points, among which keys are ranked
THINNEST = 128  # points in a slab


@dataclass(frozen=True)
class Slabs:
    keys: Floats  # (points, keys)
    ranked: Floats  # (keys, sample), each in order, with any gaps last
    counts: tuple[int, ...] = ()  # of slabs, for each key

    @classmethod
    def of(cls, keys: Floats) -> "Slabs":
        return cls(keys, np.sort(keys[evenly(len(keys), SAMPLE)].T))

    def suited_to(self, gate: Gate) -> "Slabs":
        """These same slabs, if they are within a factor of the best for the gate's windows."""
        most, counts = max(len(self.keys) // THINNEST, 1), []
        for ranked, (low, high) in zip(self.ranked, gate.windows.T, strict=True):
            shares = (ranked.searchsorted(high, "right") - ranked.searchsorted(low)) / len(ranked)
            shares = np.maximum(shares[low < high], 1 / most)  # one value lies in just one slab
            counts.append(round(np.exp(-np.log(shares).mean())) if len(shares) else most)
        if self.counts and (np.abs(np.log(np.divide(counts, self.counts))) < 1.5).all():
            return self
        return Slabs(self.keys, self.ranked, tuple(counts))

    @cached
    def _edges(self) -> list[Floats]:
        """A value that is common enough to be an edge has a slab to itself."""
        found = []
        for ranked, count in zip(self.ranked, self.counts, strict=True):
            places = np.arange(1, count) * len(ranked) // count
            edges = ranked[places]
            common = edges[edges == ranked[np.maximum(places - len(ranked) // count, 0)]]
            found.append(np.unique(np.append(edges, np.nextafter(common, np.inf))))
        return found

    def numbers(self, keys: Floats) -> Ints:
        pairs = zip(self._edges, keys.T, strict=True)
        return np.column_stack([edges.searchsorted(key, "right") for edges, key in pairs])

    def homes(self, gate: Gate) -> Ints:
        """For each query, the slabs of the middle key in its window."""
        middles = []
        for ranked, (low, high) in zip(self.ranked, gate.windows.T, strict=True):
            if (low == high).all():
                middles.append(low)
                continue
            ranks = (ranked.searchsorted(low) + ranked.searchsorted(high, "right")) // 2
            middles.append(np.clip(ranked.take(ranks, mode="clip"), low, high))
        return self.numbers(np.transpose(middles))
