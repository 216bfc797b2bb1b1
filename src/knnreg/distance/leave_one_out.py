"""For each training row, the summary of some coordinates as it would be without that row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.summary import ArraySummary, Extent, Moments, between, quantile_places


@dataclass(frozen=True)
class SummaryWithoutEach:
    """A `Summary` whose figures have shape (left-out rows, coordinates)."""

    values: Floats
    counts: Floats | None
    rows: Ints

    @property
    def gappy(self) -> Flags:
        return np.asarray(np.isnan(self.values).any(axis=0))

    @cached
    def extent(self) -> Extent:
        extent = Extent._make(np.tile(each, (len(self.rows), 1)) for each in self._whole.extent)
        self._redo_extremes(extent, lambda summary: summary.extent)
        return extent

    @cached
    def moments(self) -> Moments:
        count, mean, deviation = self._whole.moments
        own = self._weights[self.rows]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            offset = np.where(own > 0, self.values[self.rows] - mean, 0)
            rest = count - own
            squared = np.square(offset / np.where(deviation > 0, deviation, 1))
            variance = np.maximum(1 - squared * own / rest, 0) * count / rest
            moments = Moments(rest, mean - offset * own / rest, deviation * np.sqrt(variance))
        self._redo_extremes(moments, lambda summary: summary.moments)
        return moments

    @cached
    def quartiles(self) -> Floats:
        return np.stack([*map(self._quartiles, self.values.T, self._weights.T)], axis=-1)

    def _quartiles(self, column: Floats, weights: Floats) -> Floats:
        held = np.flatnonzero(weights)
        if not len(held):
            return np.full((2, len(self.rows)), np.nan)
        order = held[column[held].argsort()]
        values, running = column[order], weights[order].cumsum()
        before = np.zeros(len(column))
        before[order[1:]] = running[:-1]
        own, before = weights[self.rows], before[self.rows]
        last = len(order) - 1 - (self.rows == order[-1])

        def value_at(place: Floats) -> Floats:
            found = running.searchsorted(place + own * (place >= before), "right")
            return values[np.minimum(found, last)]

        places = [quantile_places(running[-1] - own, share) for share in (0.25, 0.75)]
        return np.array([between(value_at(at), value_at(at + 1), part) for part, at in places])

    @cached
    def _whole(self) -> ArraySummary:
        return ArraySummary(self.values, self.counts)

    @cached
    def _weights(self) -> Floats:
        return ~np.isnan(self.values) * (1.0 if self.counts is None else self.counts[:, None])

    @cached
    def _extremes(self) -> list[tuple[Flags, ArraySummary]]:
        """Rows that hold an end of a range or most of the weight are worked out afresh."""
        held, found = self._weights > 0, []
        extremes = [
            np.where(held, self.values, np.inf).argmin(axis=0),
            np.where(held, self.values, -np.inf).argmax(axis=0),
        ]
        if self.counts is not None:
            extremes.append(self._weights.argmax(axis=0))
        for rows in extremes:  # one in each coordinate
            if (places := self.rows[:, None] == rows).any():
                without = self.values.copy()
                without[rows, np.arange(len(rows))] = np.nan
                found.append((places, ArraySummary(without, self.counts)))
        return found

    def _redo_extremes(
        self, figures: Iterable[Array], measure: Callable[[ArraySummary], Iterable[Array]]
    ) -> None:
        for places, summary in self._extremes:
            for figure, without in zip(figures, measure(summary), strict=True):
                np.copyto(figure, without, where=places)
