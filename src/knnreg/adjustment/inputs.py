"""What a local surface sees of a row, before anything about the surface is learned.

A number is seen by its value and its rank, a cycle as a point on a circle, and a category by its
code and by its effect in the trend. Last comes the trend's estimate for the whole row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.slopes import Winsor
from knnreg.adjustment.trend import Trend
from knnreg.arrays import Floats, Ints
from knnreg.distance.lens import Warp
from knnreg.distance.placement import MISSING_LEVEL
from knnreg.tables.dataset import Dataset

QUANTILES = np.linspace(0, 1, 33)


class Layout(NamedTuple):
    """The columns that are seen in each way."""

    numbers: list[int]
    gaps: list[int]  # numbers that are often missing, each with a flag for that
    cycles: list[int]
    effects: list[int]
    levels: list[int]

    @property
    def sources(self) -> list[int]:
        """The column behind each measure but the last, which is the trend's estimate."""
        return [*self.numbers, *self.gaps, *self.cycles, *self.cycles, *self.effects]


class Inputs(NamedTuple):
    measures: Floats  # the numbers come first
    ranks: Floats  # of the numbers, from 0 to 1
    codes: Floats  # of the levels

    def take(self, rows: Ints) -> "Inputs":
        return Inputs(*(each.take(rows, axis=0) for each in self))


class Spreads(NamedTuple):
    """Standard deviations on the scale of one target's link."""

    target: float
    estimate: float
    residual: float  # of the trend
    effects: Floats


class Standards(NamedTuple):
    """What the training rows say is usual, so that every input is of about unit size."""

    winsor: Winsor
    ranks: Sequence[Warp]
    spreads: Sequence[Spreads]

    @classmethod
    def of(cls, data: Dataset, trends: Sequence[Trend], layout: Layout) -> "Standards":
        values, spreads = data.values, []
        for trend, targets in zip(trends, data.targets, strict=True):
            linked, effects = trend.link.forward(targets), trend.effects(values)
            unit = float(linked.std()) or 1.0
            estimates = trend.total(effects)
            least = unit / 20  # so that an effect near 0 is not magnified
            estimate = estimates.std() + least
            residual = (linked - estimates).std() + unit / 1e6
            by_column = effects[:, layout.effects].std(axis=0) + least / 5
            spreads.append(Spreads(unit, float(estimate), float(residual), by_column))
        ranks = [_ranks(j, values[:, j]) for j in layout.numbers]
        return cls(Winsor.of(values[:, layout.numbers]), ranks, spreads)

    def inputs(
        self, layout: Layout, target: int, trend: Trend, values: Floats, effects: Floats
    ) -> Inputs:
        """`effects` has the trend's for each column, and last their sum. A gap is at the median."""
        numbers = values.take(layout.numbers, axis=1)
        spreads = self.spreads[target]
        numbers = np.where(np.isnan(numbers), self.winsor.center, numbers)
        ranks = np.empty(numbers.shape)
        for j, (_, knots, heights) in enumerate(self.ranks):
            ranks[:, j] = np.interp(numbers[:, j], knots, heights)
        periods = [trend.terms[j].period for j in layout.cycles]
        angles = values.take(layout.cycles, axis=1) % periods / periods * 2 * np.pi
        measures = [
            0.7 * self.winsor.standardized(numbers) + 0.3 * (ranks - 0.5) * 12**0.5,
            np.isnan(values.take(layout.gaps, axis=1)),
            np.nan_to_num(np.hstack([np.cos(angles), np.sin(angles)])) if periods else angles,
            effects.take(layout.effects, axis=1) / spreads.effects,
            effects[:, -1:] / spreads.estimate,
        ]
        codes = values.take(layout.levels, axis=1)
        return Inputs(np.hstack(measures), ranks, np.where(np.isnan(codes), MISSING_LEVEL, codes))


def _ranks(column: int, values: Floats) -> Warp:
    """Halfway between the rank among the rows and that among the different values."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return Warp(column, np.zeros(1), np.full(1, 0.5))
    knots = distinct = np.unique(ordered)
    if len(distinct) > len(QUANTILES):
        knots = np.unique(np.quantile(ordered, QUANTILES, method="nearest"))
    by_row = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2 / len(ordered)
    return Warp(column, knots, (by_row + (distinct.searchsorted(knots) + 0.5) / len(distinct)) / 2)
