"""Chooses the screen for a space: its coordinates, its norm and the terms of its error bound."""

import math

import numpy as np

from knnreg.arrays import Floats
from knnreg.geometry.distance import CATEGORY
from knnreg.geometry.rounding import relative_tolerance
from knnreg.search.contract import Space
from knnreg.search.kernels import norms
from knnreg.search.kernels.screen import Frame, Screen

Precision = type[np.float32] | type[np.float64]


def _norm(p: float) -> norms.Norm:
    if p > norms.MAX_POWER:  # the largest gap is within a factor columns ** (1 / p) of the distance
        return norms.Chebyshev(p)
    return norms.Manhattan(p) if p == 1 else norms.Euclidean(p) if p == 2 else norms.Minkowski(p)


def _center_and_unit(space: Space) -> tuple[Floats, float]:
    """The middle of the points, and a power of two that brings their bulk near unit size."""
    sample = np.sort(space.points[:: -(-len(space.points) // 31)], axis=0)
    quarter = len(sample) // 4
    with np.errstate(over="ignore"):
        width = float(((sample[-1 - quarter] - sample[quarter]) * space.metric.factors).max())
    return sample[len(sample) // 2].copy(), 2.0 ** -min(max(math.frexp(width)[1], -500), 500)


def caps_of(space: Space, scale: Floats) -> Floats:
    """The largest gap in each screen coordinate. Category codes differ by 1 or more."""
    return np.where(space.metric.kinds == CATEGORY, scale, np.inf)


def screen_for(space: Space, precision: Precision) -> tuple[Frame, Screen]:
    metric, columns = space.metric, space.points.shape[1]
    norm, (center, unit) = _norm(metric.p), _center_and_unit(space)
    scale = metric.factors * unit
    # A float64 coordinate is rounded twice on its way; a float32 one, in effect, once.
    roundoff, tiny, edge = (
        (2.0**-24, 2.0**-125, 2.0**50)
        if precision is np.float32
        else (2.0**-52, 2.0**-1000, 2.0**480)
    )
    error = (columns + 4) * roundoff + relative_tolerance(metric)
    degree = 1.0 if isinstance(norm, norms.Chebyshev) else metric.p  # of a total, in the gaps
    smallest, ceiling = max(tiny, tiny**degree), (edge / 4) ** min(degree, 2)
    if isinstance(norm, norms.Minkowski):
        error += norms.POWER_ERROR
        smallest = max(smallest, 2.0**-norms.POWER_RANGE)
        ceiling = min(ceiling, 2.0 ** (norms.POWER_RANGE - 1))
    stretch = (1 + 4 * error) * (columns ** (1 / metric.p) if metric.p > norms.MAX_POWER else 1)
    floor = 4 * (columns * smallest) ** (1 / max(degree, 1))
    caps = None
    if CATEGORY in metric.kinds:
        caps = np.minimum(caps_of(space, scale), 2 * edge).astype(precision)
    return Frame(center, scale, unit, edge, roundoff, floor, stretch), Screen(norm, caps, ceiling)
