"""What scaling needs to know of each coordinate. Summaries of parts of a table can be merged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from knnreg.arrays import Flags, Floats
from knnreg.caching import cached

TILE = 1 << 15  # cells transposed at once
GROUP = 1 << 17  # cells summarized at once, unless eight columns have more


class Extent(NamedTuple):
    """NaN for a coordinate that has no values."""

    low: Floats
    high: Floats
    whole: Flags  # every value is a whole number


class Moments(NamedTuple):
    total: Floats  # of the counts
    mean: Floats
    deviation: Floats  # of the population


class Summary(Protocol):
    """Gaps, and rows with a count of 0, are left out of every figure."""

    @property
    def gappy(self) -> Flags: ...

    @property
    def extent(self) -> Extent: ...

    @property
    def moments(self) -> Moments: ...

    @property
    def quartiles(self) -> Floats:
        """The lower and the upper, with shape (2, coordinates)."""


@dataclass(frozen=True)
class Figures:
    """A summary that was worked out elsewhere, with only the figures that will be asked for."""

    gappy: Any = None
    extent: Any = None
    moments: Any = None
    quartiles: Any = None


@dataclass(frozen=True)
class ArraySummary:
    """Each figure is computed when it is first asked for."""

    points: Floats
    counts: Floats | None

    @cached
    def gappy(self) -> Flags:
        missing: Any = np.isnan(self.points)
        return missing.any(axis=0) if missing.any() else np.zeros(self.points.shape[1], bool)

    @cached
    def extent(self) -> Extent:
        return Extent(*map(np.concatenate, zip(*map(_extent, self._groups()), strict=True)))

    @cached
    def moments(self) -> Moments:
        parts = [_moments(group, self._counts) for group in self._groups()]
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))

    @cached
    def quartiles(self) -> Floats:
        columns = (column for group in self._groups() for column in group)
        return np.array([_quartiles(column, self._counts) for column in columns]).T

    @property
    def _counts(self) -> Floats | None:
        return None if self.counts is None else self.counts[self.counts > 0]

    def _groups(self) -> Iterator[Floats]:
        """Some coordinates at a time, each one contiguous."""
        points = self.points if self.counts is None else self.points[self.counts > 0]
        width = max(8, GROUP // max(len(points), 1))
        for first in range(0, points.shape[1], width):
            part = points[:, first : first + width]
            group = np.empty(part.shape[::-1])
            step = max(1, TILE // part.shape[1])
            for start in range(0, len(part), step):
                group[:, start : start + step] = part[start : start + step].T
            yield group


def _extent(group: Floats) -> Extent:
    whole: Any = ~(group[:, :32] > np.floor(group[:, :32])).any(axis=1)
    for j in np.flatnonzero(whole) if group.size > GROUP else [slice(None)]:
        whole[j] = ~(group[j] > np.floor(group[j])).any(axis=-1)
    low, high = (bound.reduce(group, axis=1, initial=np.nan) for bound in (np.fmin, np.fmax))
    return Extent(low, high, whole)


def _moments(group: Floats, counts: Floats | None) -> Moments:
    """Worked in units of the range, so that no square overflows or vanishes."""
    low, high = (bound.reduce(group, axis=1, initial=np.nan) for bound in (np.fmin, np.fmax))
    with np.errstate(over="ignore", invalid="ignore"):
        unit = np.where(high > low, high - low, 1.0)
        group -= low[:, None]
        group /= unit[:, None]
        missing, weights = np.isnan(group), counts
        if missing.any():
            group[missing], weights = 0, ~missing * (1.0 if counts is None else counts)

        def total(values: Floats) -> Floats:
            return (values if weights is None else values * weights).sum(axis=1)

        count = np.full(len(group), group.shape[1] if weights is None else weights.sum(-1), float)
        mean = total(group) / count
        group -= mean[:, None]
        return Moments(count, low + mean * unit, np.sqrt(total(group * group) / count) * unit)


def quantile_places(total: Floats | float, share: float) -> tuple[Floats, Floats]:
    """A quantile lies this far from the value at this place, counted from 0, to the next."""
    position = np.maximum(total - 1, 0) * share
    return position - np.floor(position), np.floor(position)


def between(low: Floats, high: Floats, part: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(part > 0, low + (high - low) * part, low)


def _quartiles(column: Floats, counts: Floats | None) -> list[Floats]:
    present = ~np.isnan(column)
    if not present.any():
        return [np.array(np.nan)] * 2
    if counts is None:
        values = np.sort(column[present])
        running = np.arange(1.0, present.sum() + 1)
    else:
        order = column.argsort()[: present.sum()]
        values, running = column[order], counts[order].cumsum()
    quartiles = []
    for share in (0.25, 0.75):
        part, place = quantile_places(running[-1], share)
        low, high = values.take(running.searchsorted([place, place + 1], "right"), mode="clip")
        quartiles.append(between(low, high, part))
    return quartiles


def merge_extents(parts: Sequence[Extent]) -> Extent:
    lows, highs, wholes = zip(*parts, strict=True)
    return Extent(np.fmin.reduce(lows), np.fmax.reduce(highs), np.all(wholes, axis=0))


def merge_moments(parts: Sequence[Moments]) -> Moments:
    counts, means, deviations = (np.array(each) for each in zip(*parts, strict=True))
    count, low = counts.sum(axis=0), np.fmin.reduce(means)
    with np.errstate(invalid="ignore"):
        shares = counts / count
    offsets = np.nan_to_num(means - low)
    offset = (shares * offsets).sum(axis=0)
    spreads = np.hypot(np.nan_to_num(deviations), offsets - offset) * np.sqrt(shares)
    return Moments(count, low + offset, np.hypot.reduce(spreads, axis=0))
