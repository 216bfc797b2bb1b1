"""The distance between a row and a query: `D = (sum of gap ** p) ** (1 / p)`.

Every distance that decides anything comes from here, in float64, from differences of coordinates.
"""

from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.geometry.elementwise import Number, everywhere, larger, select

EPS = float(np.finfo(np.float64).eps)
LARGEST = float(np.finfo(np.float64).max)

# Kinds of coordinate.
NUMBER = 0
CATEGORY = 1


class Metric(NamedTuple):
    """A weighted Minkowski distance. Each array has one entry per coordinate."""

    p: float
    kinds: Ints
    factors: Floats  # weight ** (1 / p) / spread
    factor_errors: Floats  # how far, relatively, rounding may have moved each factor


class Pair(NamedTuple):
    """A row, a query and the factors in force for that query, each indexed by coordinate."""

    row: Any
    query: Any
    factors: Any


def input_rounding(value: Number) -> Number:
    """How far a float may be from the decimal that was typed. Whole numbers are exact."""
    size = np.abs(value)
    return select((size == np.floor(size)) & (size <= 2.0**64), 0.0, size * (EPS / 2))


def gap(metric: Metric, pair: Pair, j: int, widened: bool) -> Number:
    """The weighted, scaled gap in coordinate j; if `widened`, the most that rounding allows."""
    x, q = pair.row[j], pair.query[j]
    if metric.kinds[j] == CATEGORY:
        raw = select(x != q, 1.0, 0.0)
    else:
        raw = np.abs(x - q)
        if widened:
            raw = raw + select(x != q, input_rounding(x) + input_rounding(q), 0.0)
    if widened:
        raw = raw + raw * metric.factor_errors[j]
    return raw * pair.factors[j]


def distance(metric: Metric, pair: Pair, widened: bool) -> Number:
    p = metric.p
    total = largest = 0.0
    for j in range(len(metric.kinds)):
        g = gap(metric, pair, j, widened)
        largest = larger(largest, g)
        total = total + (g * g if p == 2 else g)
    if p == 1:
        return total
    if p == np.inf:
        return largest
    if p != 2:
        return distance_in_units_of(largest, metric, pair, widened)
    squares_fit = (largest < 1e140) & ((largest > 1e-140) | (largest == 0))
    if everywhere(squares_fit):
        return np.sqrt(total)
    return select(squares_fit, np.sqrt(total), distance_in_units_of(largest, metric, pair, widened))


def distance_in_units_of(largest: Number, metric: Metric, pair: Pair, widened: bool) -> Number:
    """The same distance with the largest gap as its unit, so that no power overflows."""
    unit = select((largest > 0) & (largest <= LARGEST), largest, 1.0)
    total = 0.0
    for j in range(len(metric.kinds)):
        total = total + (gap(metric, pair, j, widened) / unit) ** metric.p
    return unit * total ** (1 / metric.p)
