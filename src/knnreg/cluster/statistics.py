"""One schema and one geometry for all the partitions, from figures that each one reports."""

from collections.abc import Callable, Sequence
from typing import Any

import dask
import numpy as np

from knnreg.arrays import Array, Flags, Floats
from knnreg.caching import cached
from knnreg.distance.summary import (
    ArraySummary,
    Extent,
    Moments,
    between,
    merge_extents,
    merge_moments,
    quantile_places,
)

SIGN = np.uint64(1 << 63)


Summarize = Callable[[Any], ArraySummary]  # of one partition


def _figure(part: Any, summarize: Summarize, name: str) -> Any:
    return getattr(summarize(part), name)


def _keys(values: Floats) -> Array:
    """Unsigned integers in the order of the floats."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits & SIGN, ~bits, bits | SIGN)


def _tallies(part: Any, summarize: Summarize, prefixes: Array, shift: int) -> Floats:
    """For each wanted place and coordinate, the weight on each next byte after its prefix."""
    data, tallies = summarize(part), np.zeros((*prefixes.shape, 256))
    for j, column in enumerate(data.points.T):
        present = ~np.isnan(column)
        keys = _keys(column[present]) >> shift
        weights = None if data.counts is None else data.counts[present]
        for i, prefix in enumerate(prefixes[:, j]):
            match = keys >> 8 == prefix
            tallies[i, j] = np.bincount(
                (keys[match] & 255).astype(np.intp),
                weights if weights is None else weights[match],
                256,
            )
    return tallies


class ShardedSummary:
    """A `Summary` of all the partitions. No rows leave their workers."""

    def __init__(self, parts: Sequence[Any], summarize: Summarize) -> None:
        self.parts, self.summarize = parts, summarize

    def _each(self, function: Any, *arguments: Any) -> Any:
        task = dask.delayed(function)
        shared = [
            dask.delayed(argument, traverse=False) for argument in (self.summarize, *arguments)
        ]
        return dask.compute(*(task(part, *shared) for part in self.parts))

    @cached
    def gappy(self) -> Flags:
        return np.any(self._each(_figure, "gappy"), axis=0)

    @cached
    def extent(self) -> Extent:
        return merge_extents(self._each(_figure, "extent"))

    @cached
    def moments(self) -> Moments:
        return merge_moments(self._each(_figure, "moments"))

    @cached
    def quartiles(self) -> Floats:
        """Exact: the four values that they rest on are found one byte at a time."""
        parts, places = zip(
            *(quantile_places(self.moments.total, share) for share in (0.25, 0.75)), strict=True
        )
        left = np.array([place + step for place in places for step in (0, 1)])
        prefixes = np.zeros(left.shape, np.uint64)
        for shift in range(56, -8, -8):
            tallies = np.sum(self._each(_tallies, prefixes, shift), axis=0)
            running = tallies.cumsum(axis=2)
            last = 255 - (tallies[..., ::-1] > 0).argmax(axis=2)
            digits = np.minimum((running <= left[..., None]).sum(axis=2), last)
            left = left - np.take_along_axis(running - tallies, digits[..., None], 2)[..., 0]
            prefixes = prefixes << 8 | digits.astype(np.uint64)
        values = np.where(prefixes & SIGN, prefixes ^ SIGN, ~prefixes).view(np.float64)
        return np.array([between(values[2 * i], values[2 * i + 1], parts[i]) for i in range(2)])
