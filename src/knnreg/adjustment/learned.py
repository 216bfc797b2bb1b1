"""Fits everything that a model learns from its targets. A model file stores all of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.carry import Carry, fit_carry
from knnreg.adjustment.inputs import Standards
from knnreg.adjustment.link import Link
from knnreg.adjustment.shortlist import unpromising
from knnreg.adjustment.slopes import Axes, Winsor
from knnreg.adjustment.surface import Surface
from knnreg.adjustment.trend import Trend, fit_trends
from knnreg.arrays import Floats, Ints
from knnreg.distance.column_weights import column_weights
from knnreg.distance.lens import Warp
from knnreg.distance.metrics import DistanceSettings
from knnreg.errors import SettingError
from knnreg.tables.dataset import Dataset

RANK_KNOTS = 17


class Learned(NamedTuple):
    links: Sequence[Link]
    trends: Sequence[Trend]  # empty unless the settings use them
    warps: Sequence[Warp]
    axes: Axes  # their matrix is None until the distance is known
    standards: Standards | None = None  # if there is a surface
    carries: Sequence[Carry] = ()  # if trends are carried on
    deviations: Sequence[float] = ()  # of each trend's residuals
    floors: Sequence[float] = ()  # of each target's predictions, if there are any

    def fixed(self) -> "Learned":
        """For rows that taught it nothing, and so have no part to be taken out."""
        return self._replace(trends=[replace(trend, influence=None) for trend in self.trends])

    def for_surface(self, data: Dataset, surface: Surface) -> "Learned":
        layout, terms = surface.layout, self.trends[0].terms
        columns = {*layout.sources, *layout.levels}
        fits = len(surface.shapes) == len(self.trends) and columns <= set(range(len(terms)))
        if not fits or any(terms[j].period == np.inf for j in layout.cycles):
            raise SettingError('adjust["surface"] was tuned for other columns or targets.')
        return self._replace(standards=Standards.of(data.weighted, self.trends, layout))


def learn(data: Dataset, settings: DistanceSettings, adjust: Adjust) -> Learned:
    schema = data.schema
    periods = np.full(len(schema), np.inf)
    for name, period in (settings.cyclic or {}).items():
        periods[schema.place(name, "cyclic")] = period
    ignored = []  # a weight of 0 keeps a column out of the adjustments too, unless it was learned
    if settings.lensed:
        ignored = schema.places(settings.parameter("ignored"), 'metric_params["ignored"]')
    elif settings.recipe is not None:
        ignored = np.flatnonzero(column_weights(schema, settings) == 0).tolist()
    powers, trends, warps = adjust.powers(len(data.targets)), [], []
    if adjust.additive or adjust.surface or adjust.carry or settings.lensed:
        trends = fit_trends(data, periods, powers, ignored)
    data = data.weighted
    links = [trend.link for trend in trends] or [
        Link.of(y, 1.0 if power is None else power)
        for y, power in zip(data.targets, powers, strict=True)
    ]
    numeric = [column.kind != "category" for column in schema.columns] & (periods == np.inf)
    if trends:
        numeric &= [len(term.knots) > 0 for term in trends[0].terms]
    else:
        numeric[[*ignored, *unpromising(data)]] = False
    columns = np.flatnonzero(numeric)
    winsor = Winsor.of(data.values[:, columns])
    if settings.lensed:
        place = schema.places(settings.geographic, "geographic")
        warps = [
            warp for warp in _fit_warps(data.values, columns, winsor) if warp.column not in place
        ]
    carries = [fit_carry(data, j, trend, columns) for j, trend in enumerate(trends) if adjust.carry]
    deviations = [
        _deviation(trend, data, y) for trend, y in zip(trends, data.targets, strict=False)
    ]
    floors = [
        adjust.floor * float(y.min() or np.average(y, weights=data.masses))
        for y in data.targets
        if adjust.floor
    ]
    axes = Axes(columns, winsor, None)
    learned = Learned(links, trends, warps, axes, None, carries, deviations, floors)
    return learned if adjust.surface is None else learned.for_surface(data, adjust.surface)


def _deviation(trend: Trend, data: Dataset, targets: Floats) -> float:
    residuals = trend.link.forward(targets) - trend.estimates(data.values)
    return float(np.average(residuals**2, weights=data.masses)) ** 0.5 + 1e-100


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
