"""Ordinary kriging among each query's neighbors, and its gradient. Each lane holds one query.

Lanes never meet, so a query gets the same bits in a batch of any size.
"""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.search.kernels.jit import helper, inline, kernel
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.simd import (
    LANES,
    Vector,
    filled,
    lane_sum,
    load,
    minimum,
    multiply_add,
    square_root,
    store,
    where,
)

SMOOTH, BLOCKY, ROUGH, RATE = range(4)


class Covariance(NamedTuple):
    """Between points whose gaps are g: with S = sum of a g², and A = sum of b g, it is

    smooth / (1 + S) + blocky / (1 + A) + rough / (1 + rate sqrt(S)).
    """

    of_squares: Floats  # a, for each coordinate
    of_gaps: Floats  # b
    caps: Floats  # the most that a gap can be: 1 for the codes of levels
    sizes: Floats  # smooth, blocky, rough and rate


class Sites(NamedTuple):
    queries: Floats  # (queries, coordinates)
    rows: Floats  # (rows, coordinates)
    neighbors: Ints  # (queries, k)


class Kriged(NamedTuple):
    weights: Floats  # (queries, k); they add up to 1, and may be negative
    loadings: Floats  # (queries, k): the surface is a constant, plus these times the covariances
    variances: Floats  # of the surface at each query


def room_for(sites: Sites) -> Floats:
    """Working memory for either kernel. It starts on a cache line, as every vector then does."""
    k, width = sites.neighbors.shape[1], sites.rows.shape[1]
    room = np.empty(LANES * ((k + 1) * (2 * width + k + 8) + 2 * width + 1))
    return room[-room.ctypes.data % 64 // 8 :]


@inline
def get(cells: Pointer, i: int) -> Vector:
    return load(cells, i * LANES)


@inline
def put(cells: Pointer, i: int, value: Vector) -> None:
    store(cells, i * LANES, value)


@helper
def _gather(sites: Sites, first: int, points: Pointer) -> None:
    """The neighbors' points, then the query's. Spare lanes repeat the last query."""
    count, k = sites.neighbors.shape
    width = sites.rows.shape[1]
    for lane in range(LANES):
        query = min(first + lane, count - 1)
        for i in range(k + 1):
            source = at(sites.queries, query * width)
            if i < k:
                source = at(sites.rows, sites.neighbors[query, i] * width)
            for j in range(width):
                points[(i * width + j) * LANES + lane] = source[j]


@helper
def _to_lanes(table: Floats, first: int, cells: Pointer) -> None:
    for lane in range(LANES):
        for i in range(table.shape[1]):
            cells[i * LANES + lane] = table[min(first + lane, len(table) - 1), i]


@inline
def _shapes(covariance: Covariance, a: Pointer, b: Pointer) -> tuple[Vector, ...]:
    """The three shapes between two points, and sqrt(S)."""
    squares = gaps = filled(a, 0.0)
    of_squares, of_gaps = at(covariance.of_squares, 0), at(covariance.of_gaps, 0)
    caps, one = at(covariance.caps, 0), filled(a, 1.0)
    for j in range(len(covariance.caps)):
        gap = minimum(abs(get(a, j) - get(b, j)), caps[j])
        squares = multiply_add(gap * gap, of_squares[j], squares)
        gaps = multiply_add(gap, of_gaps[j], gaps)
    root = square_root(squares)
    rough = one / multiply_add(root, covariance.sizes[RATE], 1.0)
    return one / (squares + 1.0), one / (gaps + 1.0), rough, root


@inline
def _dot(a: Pointer, b: Pointer, count: int) -> Vector:
    even = odd = filled(a, 0.0)
    for i in range(0, count - 1, 2):
        even = multiply_add(get(a, i), get(b, i), even)
        odd = multiply_add(get(a, i + 1), get(b, i + 1), odd)
    if count % 2:
        even = multiply_add(get(a, count - 1), get(b, count - 1), even)
    return even + odd


@kernel
def krige(
    covariance: Covariance, sites: Sites, noise: Floats, targets: Floats, out: Kriged, room: Floats
) -> None:
    """Three more rows of the Cholesky factor L hold L⁻¹ times the query's covariances, 1 and y."""
    (count, k), width, sizes = sites.neighbors.shape, sites.rows.shape[1], covariance.sizes
    points, total = at(room, 0), sizes[SMOOTH] + sizes[BLOCKY] + sizes[ROUGH]
    factor = at(points, (k + 1) * width * LANES)
    toward = at(factor, k * k * LANES)
    ones, values = at(toward, k * LANES), at(toward, 2 * k * LANES)
    inverses, one = at(values, k * LANES), filled(points, 1.0)
    for first in range(0, count, LANES):
        _gather(sites, first, points)
        _to_lanes(noise, first, inverses)
        _to_lanes(targets, first, values)
        for i in range(k + 1):
            point = at(points, i * width * LANES)
            for j in range(i):
                smooth, blocky, rough, _ = _shapes(covariance, point, at(points, j * width * LANES))
                value = smooth * sizes[SMOOTH] + blocky * sizes[BLOCKY] + rough * sizes[ROUGH]
                put(factor, i * k + j, value)
        for j in range(k):
            column = at(factor, j * k * LANES)
            inverse = one / square_root(get(inverses, j) + total - _dot(column, column, j))
            put(inverses, j, inverse)
            put(ones, j, one)
            for i in range(j + 1, k + 3):
                row = at(factor, i * k * LANES)
                put(row, j, (get(row, j) - _dot(row, column, j)) * inverse)
        information = _dot(ones, ones, k)
        slack = (one - _dot(ones, toward, k)) / information
        mean = _dot(ones, values, k) / information
        put(points, 0, slack * slack * information + total - _dot(toward, toward, k))
        for i in range(k):
            put(toward, i, multiply_add(slack, get(ones, i), get(toward, i)))
            put(values, i, get(values, i) - mean * get(ones, i))
        for i in range(k - 1, -1, -1):
            weight, loading = get(toward, i) * get(inverses, i), get(values, i) * get(inverses, i)
            put(toward, i, weight)
            put(values, i, loading)
            for j in range(i):
                put(toward, j, get(toward, j) - weight * get(factor, i * k + j))
                put(values, j, get(values, j) - loading * get(factor, i * k + j))
        for lane in range(min(LANES, count - first)):
            out.variances[first + lane] = points[lane]
            for i in range(k):
                out.weights[first + lane, i] = toward[i * LANES + lane]
                out.loadings[first + lane, i] = values[i * LANES + lane]


@kernel
def differentiate(
    covariance: Covariance,
    sites: Sites,
    left: Floats,
    right: Floats,
    gradient: tuple[Covariance, Sites],
    room: Floats,
) -> None:
    """Adds the gradient of the sum of left[i] K[i, j] right[j], over pairs of different points.

    The query is the last point.
    """
    (count, k), width, sizes = sites.neighbors.shape, sites.rows.shape[1], covariance.sizes
    by_covariance, by_site = gradient
    span, zero = (k + 1) * width * LANES, filled(at(room, 0), 0.0)
    points, forces, by_squares = at(room, 0), at(room, span), at(room, 2 * span)
    by_gaps = at(by_squares, width * LANES)
    lefts = at(by_gaps, width * LANES)
    rights, on_squares = at(lefts, (k + 1) * LANES), at(lefts, 2 * (k + 1) * LANES)
    on_gaps = at(on_squares, k * LANES)
    by_smooth = by_blocky = by_rough = by_rate = zero
    for j in range(2 * width):
        put(by_squares, j, zero)
    for first in range(0, count, LANES):
        _gather(sites, first, points)
        _to_lanes(left, first, lefts)
        _to_lanes(right, first, rights)
        for lane in range(count - first, LANES):
            for i in range(k + 1):
                lefts[i * LANES + lane] = 0.0
        for i in range(k + 1):
            point = at(points, i * width * LANES)
            for other in range(i):
                others = at(points, other * width * LANES)
                smooth, blocky, rough, root = _shapes(covariance, point, others)
                pull = get(lefts, i) * get(rights, other) + get(lefts, other) * get(rights, i)
                by_smooth = multiply_add(pull, smooth, by_smooth)
                by_blocky = multiply_add(pull, blocky, by_blocky)
                by_rough = multiply_add(pull, rough, by_rough)
                steep = pull * rough * rough * -sizes[ROUGH]
                by_rate = multiply_add(steep, root, by_rate)
                steep = steep * (sizes[RATE] / 2) / (root + 1e-30)
                put(on_squares, other, steep - pull * smooth * smooth * sizes[SMOOTH])
                put(on_gaps, other, pull * blocky * blocky * -sizes[BLOCKY])
            for j in range(width):
                own, cap = get(point, j), covariance.caps[j]
                of_square, of_gap = 2 * covariance.of_squares[j], covariance.of_gaps[j]
                squares = gaps = force = zero
                for other in range(i):
                    difference = own - get(points, other * width + j)
                    gap = minimum(abs(difference), cap)
                    on_square, on_gap = get(on_squares, other) * gap, get(on_gaps, other)
                    squares = multiply_add(on_square, gap, squares)
                    gaps = multiply_add(on_gap, gap, gaps)
                    push = multiply_add(on_square, of_square, on_gap * of_gap)
                    push = where(difference > 0.0, push, where(gap > 0.0, zero - push, zero))
                    force = force + push
                    put(forces, other * width + j, get(forces, other * width + j) - push)
                put(forces, i * width + j, force)
                put(by_squares, j, get(by_squares, j) + squares)
                put(by_gaps, j, get(by_gaps, j) + gaps)
        for lane in range(min(LANES, count - first)):
            for i in range(k + 1):
                sink = at(by_site.queries, (first + lane) * width)
                if i < k:
                    sink = at(by_site.rows, sites.neighbors[first + lane, i] * width)
                for j in range(width):
                    sink[j] += forces[(i * width + j) * LANES + lane]
    for j in range(width):
        by_covariance.of_squares[j] += lane_sum(get(by_squares, j))
        by_covariance.of_gaps[j] += lane_sum(get(by_gaps, j))
    by_covariance.sizes[SMOOTH] += lane_sum(by_smooth)
    by_covariance.sizes[BLOCKY] += lane_sum(by_blocky)
    by_covariance.sizes[ROUGH] += lane_sum(by_rough)
    by_covariance.sizes[RATE] += lane_sum(by_rate)
