"""Low-precision coordinates, and the bound that makes it safe to screen with them.

A coordinate is `(value - center) * scale`, rounded with relative error u. For a query q and a row
x at length L, rounding moves L by at most `u(|x| + |q|) <= u(2|q| + L)`, and arithmetic by a further
share of L. So a row can be as near as the k-th, or tie with it, only if its screened length is
within `(k-th screened length + margin) * stretch`. The margin depends on the query alone, so an
outlier among the rows costs nothing.
"""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.geometry.distance import Metric
from knnreg.geometry.elementwise import larger, smaller
from knnreg.geometry.rounding import absolute_tolerance
from knnreg.search.contract import Queries
from knnreg.search.kernels import formulas  # noqa: F401  (compiles the functions imported above)
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.norms import Norm, accumulate
from knnreg.search.kernels.simd import LANES, Vector, maximum, minimum


class Frame(NamedTuple):
    """The change to screen coordinates, and its error."""

    center: Floats
    scale: Floats
    unit: float  # scale / the metric's factors
    edge: float  # coordinates are held within this, so that no total overflows
    roundoff: float  # u
    floor: float  # the length that underflow can hide
    stretch: float


class Screen(NamedTuple):
    """How screen coordinates are compared."""

    norm: Norm
    caps: Array | None  # the largest gap in each coordinate; None if there are no categories
    ceiling: float  # a larger total may have been cut short, so it bounds nothing


class Probes(NamedTuple):
    """Queries as a screen sees them."""

    coordinates: Array
    margins: Floats
    stretches: Floats


@inline
def to_screen(frame: Frame, value: float, j: int) -> float:
    moved = (value - at(frame.center, 0)[j]) * at(frame.scale, 0)[j]
    return larger(smaller(moved, frame.edge), -frame.edge)


@kernel
def make_probes(frame: Frame, metric: Metric, queries: Queries, probes: Probes) -> None:
    count, columns = queries.points.shape
    own_factors = queries.own_factors
    for i in range(count):
        query, out = at(queries.points, i * columns), at(probes.coordinates, i * columns)
        factors = at(queries.factors, i * columns * own_factors)
        # A query with factors of its own sees every distance scaled by something in [least, most].
        least = most = 1.0
        if own_factors:
            for j in range(columns):
                ratio = factors[j] / metric.factors[j]
                least, most = smaller(least, ratio), larger(most, ratio)
        tied = 3 * absolute_tolerance(metric, query, factors) * frame.unit / most
        margin = frame.floor + (tied if metric.p >= 1 else tied**metric.p)
        for j in range(columns):
            value = to_screen(frame, query[j], j)
            out[j] = value
            error = abs(value) * 2.5 * frame.roundoff if abs(value) < frame.edge / 4 else np.inf
            margin += 2 * (error if metric.p >= 1 else error**metric.p)
        at(probes.margins, 0)[i] = margin
        at(probes.stretches, 0)[i] = frame.stretch * most / least


@inline
def capped(caps: Array | None, j: int, gap: Vector) -> Vector:
    if caps is None:
        return gap
    return minimum(gap, at(caps, 0)[j])


@inline
def add_point_gaps(screen: Screen, total: Vector, points: Vector, query: Pointer, j: int) -> Vector:
    return accumulate(screen.norm, total, capped(screen.caps, j, abs(points - query[j])))


@inline
def add_box_gaps(screen: Screen, total: Vector, below: Vector, above: Vector, j: int) -> Vector:
    """`below` is the box's low side less the query; `above` is the query less its high side."""
    gap = maximum(maximum(below, above), 0.0)
    return accumulate(screen.norm, total, capped(screen.caps, j, gap))


BOX = 2 * LANES  # in each coordinate, eight low sides and then eight high sides
