"""The search for one predictor: walk outward from the query's place among the sorted values."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.minkowski import Metric
from knnreg.distance.rounding import Tolerance, absolute_tolerance, reach, relative_tolerance
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Quota
from knnreg.search.kernels import formulas  # noqa: F401  (compiles the functions imported above)
from knnreg.search.kernels.collector import Candidates
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.layout import QUERY_BITS, QUERY_MASK
from knnreg.search.kernels.memory import at, choose, prefetch
from knnreg.search.kernels.simd import LANES


class Line(NamedTuple):
    values: Floats  # in order, between -inf and inf
    ids: Ints


@inline
def id_mask(count: int) -> int:
    mask = 1
    while mask < count:
        mask = 2 * mask + 1
    return mask


@kernel
def sort_keys(column: Floats, keys: Ints) -> None:
    """Unsigned integers in the order of the values, with the low bits given over to positions."""
    mask, origin = id_mask(len(column)), at(column, 0)[0]
    for i in range(len(column)):
        raw = np.float64(at(column, 0)[i] - origin).view(np.int64)
        at(keys, 0)[i] = (raw ^ (raw >> 63 | -(1 << 63))) & ~mask | i


@kernel
def unpack_keys(column: Floats, keys: Ints, values: Floats, ids: Ints) -> bool:
    """Fill in the values, between -inf and inf. Returns whether they came out in order.

    Values that differ only in the bits given over may be out of order. A few are put right here.
    """
    count, line, point = len(column), at(values, 1), at(ids, 0)
    mask, moves = id_mask(count), 0
    line[-1], line[count] = -np.inf, np.inf
    for i in range(count):
        prefetch(at(column, at(keys, 0)[min(i + 32, count - 1)] & mask))
        row, j = at(keys, 0)[i] & mask, i
        value = at(column, 0)[row]
        while line[j - 1] > value and moves < count:
            line[j], point[j] = line[j - 1], point[j - 1]
            j, moves = j - 1, moves + 1
        line[j], point[j] = value, row
    return moves < count


@kernel
def find_places(values: Floats, queries: Floats, visits: Ints) -> None:
    """Note the last value below each query. `values` begins with -inf and ends with inf."""
    for start in range(0, len(queries), 32):
        places, size = at(visits, start), min(32, len(queries) - start)
        for i in range(size):
            places[i] = 0
        width = len(values) - 1
        while width > 1:  # queries halve their ranges together, to overlap their loads
            half = width // 2
            for i in range(size):
                below = at(values, half)[places[i]] < at(queries, start)[i]
                places[i] += choose(below, half, 0)
            width -= half
        for i in range(size):
            places[i] = places[i] << QUERY_BITS | start + i


@kernel
def search_line(
    line: Line,
    metric: Metric,
    quota: Quota,
    queries: QueryPoints,
    visits: Ints,
    room: int,
    out: Candidates,
) -> int:
    """Answer as many of `visits` as fit. Returns how many."""
    values, ids, last = at(line.values, 0), at(line.ids, -1), len(line.ids)
    points, relative, size = at(out.points, 0), relative_tolerance(metric), 0
    for i in range(len(visits)):
        visit = at(visits, 0)[i]
        number, left = visit & QUERY_MASK, visit >> QUERY_BITS
        query = at(queries.points, number)
        factor = at(queries.factors, number * queries.own_factors)
        tolerance = Tolerance(absolute_tolerance(metric, query, factor), relative)
        amount = at(quota.amounts, 0)[number]
        right, limit = left + 1, reach(tolerance, amount)
        wanted = 0.0 if quota.by_radius else amount
        full = min(size + room - 2 * LANES, len(out.points))
        for _ in range(last):
            below, above = query[0] - values[left], values[right] - query[0]
            leftward = (below < above) | (right > last)
            distance = choose(leftward, below, above) * factor[0]
            if wanted > 0:
                limit = reach(tolerance, distance)
            elif distance > limit:
                break
            if size == full:
                return i
            point = points[size] = ids[choose(leftward, left, right)]
            wanted -= at(quota.counts, 0)[point] if len(quota.counts) else 1.0
            size, left, right = size + 1, left - leftward, right + 1 - leftward
        at(out.bounds, 0)[i + 1] = size
    return len(visits)
