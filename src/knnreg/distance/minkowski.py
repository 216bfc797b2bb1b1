"""The distance between a row and a query: `D = (sum of gap ** p) ** (1 / p)`.

Every distance that decides anything comes from here, in float64, from differences of coordinates.
"""

from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Index, Ints
from knnreg.distance.elementwise import Number, everywhere, larger, select, smaller

EPS = float(np.finfo(np.float64).eps)
LARGEST = float(np.finfo(np.float64).max)

# Kinds of coordinate. A place on the globe is a unit vector: one SPHERE, then two SPHERE_REST.
NUMBER, CATEGORY, CYCLIC, SPHERE, SPHERE_REST = range(5)


class Metric(NamedTuple):
    """A weighted Minkowski distance. Each array has one entry per coordinate."""

    p: float
    kinds: Ints
    factors: Floats  # weight ** (1 / p) / spread
    factor_errors: Floats  # how far, relatively, rounding may have moved each factor
    value_errors: Floats  # how far it may have moved a coordinate that was computed, not given
    periods: Floats
    shares: (
        Floats  # the weights, if only shared columns are compared and then scaled up; else empty
    )


class Pair(NamedTuple):
    """A row and a query, and what is in force for that query, each indexed by coordinate."""

    row: Any
    query: Any
    factors: Any
    blanks: Any  # the unscaled gap where either cell is missing
    gappy: bool  # whether any cell may be
    numeric: bool = False  # every coordinate is known to be a NUMBER


def input_rounding(value: Number) -> Number:
    """How far a float may be from the decimal that was typed. Whole numbers are exact."""
    size = np.abs(value)
    return select((size == np.floor(size)) & (size <= 2.0**64), 0.0, size * (EPS / 2))


def arc(pair: Pair, j: Index) -> Number:
    """The angle between two unit vectors, in a form that is accurate at any angle."""
    apart = together = 0.0
    for i in range(j, j + 3):
        difference, total = pair.row[i] - pair.query[i], pair.row[i] + pair.query[i]
        apart, together = apart + difference * difference, together + total * total
    return 2 * np.arctan2(np.sqrt(apart), np.sqrt(together))


def gap(metric: Metric, pair: Pair, j: Index, widened: bool) -> Number:
    """The weighted, scaled gap in coordinate j; if `widened`, the most that rounding allows."""
    x, q, kind = pair.row[j], pair.query[j], metric.kinds[j]
    raw = np.abs(x - q)
    if not pair.numeric and kind != NUMBER:
        if kind == CATEGORY:
            raw = smaller(1.0, raw)
        elif kind == CYCLIC:
            raw = smaller(metric.periods[j] - raw, raw)
        else:
            raw = arc(pair, j) if kind == SPHERE else raw * 0.0
    if widened:
        rounding = input_rounding(x) + input_rounding(q) + metric.value_errors[j]
        raw = raw + select(raw > 0, rounding, 0.0)
    if pair.gappy:
        raw = select(raw == raw, raw, pair.blanks[j])
    if widened:
        raw = raw + raw * metric.factor_errors[j]
    return raw * pair.factors[j]


def distance(metric: Metric, pair: Pair, widened: bool) -> Number:
    p = metric.p
    total = largest = 0.0
    for j in range(len(metric.kinds)):
        g = gap(metric, pair, j, widened)
        if p != 1:
            largest = larger(largest, g)
        total = total + (g * g if p == 2 else g)
    if p == np.inf:
        total = largest
    elif p == 2:
        total = np.sqrt(total)
        squares_fit = (largest < 1e140) & ((largest > 1e-140) | (largest == 0))
        if not everywhere(squares_fit):
            total = select(squares_fit, total, distance_in_units_of(largest, metric, pair, widened))
    elif p != 1:
        total = distance_in_units_of(largest, metric, pair, widened)
    if pair.gappy and len(metric.shares):
        share = shared_weight(metric, pair)
        total = select(share > 0, total / (share if p == 1 else np.sqrt(share)), np.inf)
    return total


def distance_in_units_of(largest: Number, metric: Metric, pair: Pair, widened: bool) -> Number:
    """The same distance with the largest gap as its unit, so that no power overflows."""
    unit = select((largest > 0) & (largest <= LARGEST), largest, 1.0)
    total = 0.0
    for j in range(len(metric.kinds)):
        total = total + (gap(metric, pair, j, widened) / unit) ** metric.p
    return unit * total ** (1 / metric.p)


def shared_weight(metric: Metric, pair: Pair) -> Number:
    """The share of the columns, by weight, that both the row and the query have."""
    shared = total = 0.0
    for j in range(len(metric.shares)):
        both = (pair.row[j] == pair.row[j]) & (pair.query[j] == pair.query[j])
        shared = shared + select(both, metric.shares[j], 0.0)
        total = total + metric.shares[j]
    return shared / total
