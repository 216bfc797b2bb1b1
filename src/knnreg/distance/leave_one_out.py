"""For each training row, the summary of one coordinate as it would be without that row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.summary import ArraySummary, Extent, Moments, between, quantile_places


@dataclass(frozen=True)
class SummaryWithoutEach:
    """A `Summary` whose entries are the left-out `rows`, where another's are coordinates."""

    column: Floats
    counts: Floats | None
    rows: Ints

    @property
    def gappy(self) -> Flags:
        return np.full(len(self.rows), np.isnan(self.column).any())

    @cached
    def extent(self) -> Extent:
        extent = Extent._make(each.repeat(len(self.rows)) for each in self._summary(None).extent)
        self._redo_extremes(extent, lambda summary: summary.extent)
        return extent

    @cached
    def moments(self) -> Moments:
        count, mean, deviation = self._summary(None).moments
        own = self._weights[self.rows]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            offset = np.where(own > 0, self.column[self.rows] - mean, 0)
            rest, squared = count - own, np.square(offset / np.where(deviation > 0, deviation, 1))
            variance = np.maximum(1 - squared * own / rest, 0) * count / rest
            moments = Moments(rest, mean - offset * own / rest, deviation * np.sqrt(variance))
        self._redo_extremes(moments, lambda summary: summary.moments)
        return moments

    @cached
    def quartiles(self) -> Floats:
        held = np.flatnonzero(self._weights)
        if not len(held):
            return np.full((2, len(self.rows)), np.nan)
        order = held[self.column[held].argsort()]
        values, running = self.column[order], self._weights[order].cumsum()
        before = np.zeros(len(self.column))
        before[order[1:]] = running[:-1]
        own, before = self._weights[self.rows], before[self.rows]
        last = len(order) - 1 - (self.rows == order[-1])

        def value_at(place: Floats) -> Floats:
            found = running.searchsorted(place + own * (place >= before), "right")
            return values[np.minimum(found, last)]

        places = [quantile_places(running[-1] - own, share) for share in (0.25, 0.75)]
        return np.array([between(value_at(at), value_at(at + 1), part) for part, at in places])

    @cached
    def _weights(self) -> Floats:
        return ~np.isnan(self.column) * (1.0 if self.counts is None else self.counts)

    @cached
    def _extremes(self) -> list[tuple[int, Flags]]:
        """Rows that hold an end of the range or most of the weight are worked out afresh."""
        held = self._weights > 0
        lowest = np.where(held, self.column, np.inf).argmin()
        highest = np.where(held, self.column, -np.inf).argmax()
        rows = {lowest, highest} | (set() if self.counts is None else {self._weights.argmax()})
        return [(int(row), self.rows == row) for row in rows if row in self.rows]

    def _redo_extremes(
        self, figures: Iterable[Array], measure: Callable[[ArraySummary], Iterable[Array]]
    ) -> None:
        for row, places in self._extremes:
            for figure, without in zip(figures, measure(self._summary(row)), strict=True):
                figure[places] = without

    def _summary(self, without: int | None) -> ArraySummary:
        column = self.column[:, None].copy()
        if without is not None:
            column[without] = np.nan
        return ArraySummary(column, self.counts)
