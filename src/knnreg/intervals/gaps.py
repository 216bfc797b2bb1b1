"""Widens the interval of a query that has gaps, by what the missing columns are worth."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from knnreg.adjustment.link import Link
from knnreg.adjustment.trend import Trend
from knnreg.arrays import Floats


def worths_of(trends: Sequence[Trend], values: Floats) -> Floats:
    """For each target and column, the variance of its effect that a gap leaves unknown.

    Where gaps are common in training, held-out errors have that much of it in them already.
    """
    values = values[:: -(-len(values) // 20_000)]
    present = 1 - np.isnan(values).mean(axis=0)
    return np.array([trend.effects(values).var(axis=0) * present for trend in trends])


def widened(bounds: Floats, centers: Floats, unknown: Floats, link: Link, level: float) -> Floats:
    """Each query's `unknown` variance, on the scale of the link, joins that behind each margin."""
    reach = NormalDist().inv_cdf((1 + level) / 2) * np.array([-1, 1])
    centers, spreads = centers[:, None], np.sqrt(unknown)[:, None]
    more = link.back(link.forward(centers) + spreads * reach) - centers
    wider = centers + np.sign(reach) * np.hypot(bounds - centers, more)
    return np.where(spreads > 0, np.maximum(wider, 0 if link.low >= 0 else -np.inf), bounds)
