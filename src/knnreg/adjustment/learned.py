"""Fits everything that a model learns from its targets. A model file stores all of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjuster import Adjust
from knnreg.adjustment.lens import Warp, fit_warps
from knnreg.adjustment.link import Link
from knnreg.adjustment.slopes import Axes, Winsor
from knnreg.adjustment.trend import Trend, fit_trends
from knnreg.arrays import Floats
from knnreg.geometry.metrics import DistanceSettings
from knnreg.tables.dataset import Dataset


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


def learn(
    data: Dataset, settings: DistanceSettings, adjust: Adjust, ignored: Sequence[int]
) -> Learned:
    """The `ignored` columns take no part."""
    schema, periods = data.schema, periods_of(data, settings)
    powers, trends, warps = adjust.powers(len(data.targets)), [], []
    if adjust.additive or settings.metric == "learned":
        trends = fit_trends(data, periods, powers, ignored)
    links = [trend.link for trend in trends] or [
        Link.of(y, 1.0 if power is None else power)
        for y, power in zip(data.targets, powers, strict=True)
    ]
    numeric = [column.kind != "category" for column in schema.columns] & (periods == np.inf)
    numeric[list(ignored)] = False
    columns = np.flatnonzero(numeric)
    winsor = Winsor.of(data.values[:, columns])
    if settings.metric == "learned":
        place = schema.places(settings.geographic, "geographic")
        warps = [
            warp for warp in fit_warps(data.values, columns, winsor) if warp.column not in place
        ]
    return Learned(links, trends, warps, Axes(columns, winsor, None))
