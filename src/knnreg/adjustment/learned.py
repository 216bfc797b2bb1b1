"""Fits everything that a model learns from its targets. A model file stores all of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.link import Link
from knnreg.adjustment.slopes import Axes, Winsor
from knnreg.adjustment.trend import Influence, Trend, fit_trends
from knnreg.arrays import Floats, Ints
from knnreg.distance.column_weights import column_weights
from knnreg.distance.lens import Warp
from knnreg.distance.metrics import DistanceSettings
from knnreg.tables.dataset import Dataset

RANK_KNOTS = 17


class Learned(NamedTuple):
    links: Sequence[Link]
    trends: Sequence[Trend]  # empty unless the settings use them
    warps: Sequence[Warp]
    axes: Axes  # their matrix is None until the distance is known


def periods_of(data: Dataset, settings: DistanceSettings) -> Floats:
    periods = np.full(len(data.schema), np.inf)
    for name, period in (settings.cyclic or {}).items():
        periods[data.schema.place(name, "cyclic")] = period
    return periods


@dataclass
class Refit:
    """Stands in for the influence of a loaded trend."""

    data: Dataset
    settings: DistanceSettings
    target: int
    power: float

    def __call__(self) -> Influence:
        return self._influence

    @cached_property
    def _influence(self) -> Influence:
        data, ignored = self.data, ignored_columns(self.data, self.settings)
        data = replace(data, targets=data.targets[[self.target]])
        return fit_trends(data, periods_of(data, self.settings), [self.power], ignored)[
            0
        ].influence()


def ignored_columns(data: Dataset, settings: DistanceSettings) -> list[int]:
    """A weight of 0 keeps a column out of the adjustments too, unless the weights were learned."""
    if settings.lensed or settings.recipe is None:
        return []
    return np.flatnonzero(column_weights(data.schema, settings) == 0).tolist()


def learn(data: Dataset, settings: DistanceSettings, adjust: Adjust) -> Learned:
    schema = data.schema
    periods = periods_of(data, settings)
    ignored = ignored_columns(data, settings)
    powers, trends, warps = adjust.powers(len(data.targets)), [], []
    if adjust.additive or settings.lensed:
        trends = fit_trends(data, periods, powers, ignored)
    data = data.weighted
    links = [trend.link for trend in trends] or [
        Link.of(y, 1.0 if power is None else power)
        for y, power in zip(data.targets, powers, strict=True)
    ]
    numeric = [column.kind != "category" for column in schema.columns] & (periods == np.inf)
    numeric[list(ignored)] = False
    columns = np.flatnonzero(numeric)
    winsor = Winsor.of(data.values[:, columns])
    if settings.lensed:
        place = schema.places(settings.geographic, "geographic")
        warps = [
            warp for warp in _fit_warps(data.values, columns, winsor) if warp.column not in place
        ]
    return Learned(links, trends, warps, Axes(columns, winsor, None))


def _fit_warps(values: Floats, columns: Ints, winsor: Winsor) -> list[Warp]:
    warps = []
    for column, low, high, center, deviation in zip(columns.tolist(), *winsor, strict=True):
        ordered = np.sort(values[:, column][~np.isnan(values[:, column])])
        if deviation > 0:
            knots = np.unique([*np.quantile(ordered, np.linspace(0, 1, RANK_KNOTS)), low, high])
            ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, "right")) / 2
            heights = (
                ranks / len(ordered) * 12**0.5 + (np.clip(knots, low, high) - center) / deviation
            )
            warps.append(Warp(column, knots, heights))
    return warps
