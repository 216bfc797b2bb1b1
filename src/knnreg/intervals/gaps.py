"""Widens the interval of a query that has gaps, by what the missing columns are worth."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from knnreg.adjustment.link import Link
from knnreg.adjustment.trend import Trend
from knnreg.arrays import Floats
from knnreg.tables.dataset import Dataset


def worths_of(
    trends: Sequence[Trend], data: Dataset, shares: Floats, held: Dataset, predicted: Floats
) -> Floats:
    """For each target and column, the variance that a gap leaves unknown, on the link's scale.

    It is that of the column's effect, and some of what the model explains beyond the trend. That
    comes of columns that act in pairs or more, so each gets twice its share of the distance. Where
    gaps are common in training, the held-out errors have that much of it in them already.
    """
    some, worths = data.thinned(20_000), []
    for j, trend in enumerate(trends):
        effects, linked = trend.effects(some.values), trend.link.forward
        by_trend = np.var(linked(some.targets[j]) - trend.total(effects))
        beyond = max(by_trend - np.var(linked(held.targets[j]) - linked(predicted[:, j])), 0)
        worths.append(effects.var(axis=0) + np.minimum(2 * shares, 1) * beyond)
    return np.array(worths) * (1 - np.isnan(some.values).mean(axis=0))


def widened(bounds: Floats, centers: Floats, unknown: Floats, link: Link, level: float) -> Floats:
    """Each query's `unknown` variance, on the scale of the link, joins that behind each margin."""
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.array([-1, 1])
    centers, spreads = centers[:, None], np.sqrt(unknown)[:, None]
    more = link.back(link.forward(centers) + spreads * reach) - centers
    wider = centers + np.sign(reach) * np.hypot(bounds - centers, more)
    return np.where(spreads > 0, np.maximum(wider, 0 if link.low >= 0 else -np.inf), bounds)
