"""Low-precision coordinates, and the bound that makes it safe to screen with them.

A coordinate is `(value - center) * scale`, rounded with relative error u. For a query q and a row
x at length L, rounding moves L by at most `u(|x| + |q|) <= u(2|q| + L)`, and arithmetic by a
further share of L. So a row can be as near as the k-th, or tie with it, only if its screened length
is within `(k-th screened length + margin) * stretch`. The margin depends on the query alone, so an
outlier among the rows costs nothing.
"""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.distance.elementwise import larger, smaller
from knnreg.distance.minkowski import CATEGORY, Metric
from knnreg.distance.rounding import absolute_tolerance, magnification
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Quota
from knnreg.search.kernels import formulas  # noqa: F401  (compiles the functions imported above)
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.memory import at

MARGIN, STRETCH, AMOUNT = range(3)


class Frame(NamedTuple):
    """The change to screen coordinates, and its error."""

    order: Ints  # the point's coordinate behind each of the screen's
    center: Floats
    scale: Floats
    unit: float  # scale / the metric's factors
    edge: float  # coordinates are held within this, so that no total overflows
    roundoff: float  # u
    floor: float  # the length that underflow, or wrapping round a cycle, can hide
    stretch: float


class Probes(NamedTuple):
    """Queries as a screen sees them."""

    coordinates: Array  # and after them, unless the screen is all plain, as many blanks
    terms: Floats  # MARGIN, STRETCH and AMOUNT of each: its k, or its radius as a length


@inline
def to_screen(frame: Frame, value: float, j: int) -> float:
    """NaN stays NaN."""
    moved = (value - at(frame.center, 0)[j]) * at(frame.scale, 0)[j]
    return larger(-frame.edge, smaller(frame.edge, moved))


@kernel
def place_points(frame: Frame, points: Floats, out: Array) -> None:
    """For a screen that keeps the order of the columns."""
    count, columns = points.shape
    for i in range(count):
        point, placed = at(points, i * columns), at(out, i * columns)
        for j in range(columns):
            placed[j] = to_screen(frame, point[j], j)


@inline
def as_length(metric: Metric, distance: float) -> float:
    return distance if metric.p >= 1 else distance**metric.p


@kernel
def make_probes(
    frame: Frame, metric: Metric, queries: QueryPoints, quota: Quota, probes: Probes
) -> None:
    count, columns = queries.points.shape
    width, order, kinds = probes.coordinates.shape[1], at(frame.order, 0), at(metric.kinds, 0)
    magnified = magnification(metric)
    for i in range(count):
        query, out = at(queries.points, i * columns), at(probes.coordinates, i * width)
        factors = at(queries.factors, i * columns * queries.own_factors)
        # A query with factors of its own sees every distance scaled by something in [least, most].
        least = most = 1.0
        if queries.own_factors:
            for j in range(columns):
                ratio = factors[j] / at(metric.factors, 0)[j]
                least, most = smaller(ratio, least), larger(ratio, most)
        tied = 3 * absolute_tolerance(metric, query, factors) * frame.unit / most
        rounding = frame.floor
        for j in range(columns):
            value = out[j] = to_screen(frame, query[order[j]], j)
            if abs(value) > frame.edge / 4:
                rounding = np.inf
            elif kinds[order[j]] != CATEGORY and value == value:
                rounding += 2 * as_length(metric, abs(value) * 2.5 * frame.roundoff)
        for j in range(width - columns):
            out[columns + j] = frame.edge
            if len(queries.blanks):
                blank = at(queries.blanks, i * columns)[order[j]] * at(metric.factors, 0)[order[j]]
                out[columns + j] = smaller(blank * frame.unit, frame.edge)
        terms, amount = at(probes.terms, 3 * i), at(quota.amounts, 0)[i]
        terms[MARGIN] = rounding * magnified + as_length(metric, tied)
        terms[STRETCH] = frame.stretch * most / least
        terms[AMOUNT] = as_length(metric, amount * frame.unit) if quota.by_radius else amount
