"""Turns candidates into neighborhoods: exact distances, in order, ties snapped, cut at k."""

from typing import NamedTuple

from knnreg.arrays import Array, Floats, Ints
from knnreg.distance.elementwise import larger, smaller
from knnreg.distance.minkowski import NUMBER, Metric, Pair, distance
from knnreg.distance.rounding import (
    Tolerance,
    absolute_tolerance,
    reach,
    relative_tolerance,
    slack,
    snap,
)
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Quota, Space
from knnreg.search.kernels import formulas  # noqa: F401  (compiles the functions imported above)
from knnreg.search.kernels.collector import Candidates
from knnreg.search.kernels.jit import helper, inline, kernel
from knnreg.search.kernels.layout import QUERY_MASK
from knnreg.search.kernels.memory import Pointer, at, prefetch
from knnreg.search.kernels.simd import LANES, filled, load, store, tally
from knnreg.segments import FULL

RANKED = 512  # the longest list that is sorted by counting; positions and keys share 24 bits


class Scratch(NamedTuple):
    """Each is as long as the longest list of candidates, plus two vectors."""

    distances: Floats
    keys: Array  # float32
    numbers: Ints  # two rows of int32


@inline
def sort_roughly(distances: Pointer, points: Pointer, size: int, scratch: Scratch) -> None:
    """Order by a coarse distance. Counting smaller keys takes no branches."""
    keys, copies, ranks = at(scratch.keys, 0), at(scratch.distances, 0), at(scratch.numbers, 0)
    ids, high = at(ranks, len(scratch.keys)), 0.0
    for i in range(size):
        copies[i], ids[i], high = distances[i], points[i], larger(distances[i], high)
    scale = (2**24 // RANKED - 1) / high
    for i in range(size):
        keys[i] = int(smaller(distances[i] * scale, 2**24 // RANKED - 1.0)) * RANKED + i
    for start in range(0, size, 2 * LANES):
        first, second = load(keys, start), load(keys, start + LANES)
        first_rank = second_rank = filled(ranks, 0)
        for i in range(size):
            first_rank = tally(first_rank, first > keys[i])
            second_rank = tally(second_rank, second > keys[i])
        store(ranks, start, first_rank)
        store(ranks, start + LANES, second_rank)
    for i in range(size):
        distances[ranks[i]], points[ranks[i]] = copies[i], ids[i]


@inline
def disorder(distances: Pointer, size: int) -> int:
    """How many items are not certainly after the one before them."""
    count = 0
    for i in range(1, size):
        count += distances[i] <= distances[i - 1]
    return count


@helper
def sort(distances: Pointer, points: Pointer, size: int, scratch: Scratch) -> None:
    """Order by distance, then by point: roughly, and then with Shell's sort for what is left."""
    left = disorder(distances, size)
    if left and size <= RANKED:
        sort_roughly(distances, points, size, scratch)
        left = disorder(distances, size)
    step = min(left, 1)
    while step * 12 < left:
        step = step * 9 // 4 + 2
    while step:
        for i in range(step, size):
            value, point, j = distances[i], points[i], i
            while j >= step and (
                (distances[j - step] > value)
                | ((distances[j - step] == value) & (points[j - step] > point))
            ):
                distances[j], points[j] = distances[j - step], points[j - step]
                j -= step
            distances[j], points[j] = value, point
        step = 0 if step == 1 else max(1, step * 4 // 9 | 1)


@inline
def kth_place(quota: Quota, k: float, points: Pointer, size: int) -> int:
    if not len(quota.counts):
        return min(int(k), size) - 1
    rows = 0.0
    for i in range(size):
        rows += at(quota.counts, 0)[points[i]]
        if rows >= k * FULL:
            return i
    return size - 1


@inline
def pair_of(rows: Floats, point: int, queries: QueryPoints, number: int, numeric: bool) -> Pair:
    columns = rows.shape[1]
    return Pair(
        at(rows, point * columns),
        at(queries.points, number * columns),
        at(queries.factors, number * columns * queries.own_factors),
        at(queries.blanks, number * columns),
        len(queries.blanks) > 0,
        numeric,
    )


@inline
def measure(metric: Metric, pair: Pair) -> float:
    """The same formula each time. Given constants, the compiler takes the tests out of its loop."""
    if pair.numeric and not pair.gappy:
        plain = Pair(pair.row, pair.query, pair.factors, pair.blanks, False, True)
        if metric.p == 2:
            return distance(Metric(2.0, *metric[1:]), plain, False)
        if metric.p == 1:
            return distance(Metric(1.0, *metric[1:]), plain, False)
    return distance(metric, pair, False)


@kernel
def refine(
    space: Space,
    quota: Quota,
    queries: QueryPoints,
    visits: Ints,
    found: Candidates,
    out: Floats,
    scratch: Scratch,
) -> None:
    """Rewrite `found` in place as neighborhoods, with their distances in `out`."""
    rows, metric, relative = space.points, space.metric, relative_tolerance(space.metric)
    bounds, proposed, slacks = at(found.bounds, 0), at(found.points, 0), at(scratch.distances, 0)
    start, last = 0, bounds[len(visits)] - 1
    numeric = True
    for j in range(len(metric.kinds)):
        numeric &= metric.kinds[j] == NUMBER
    for i in range(len(visits)):
        number = at(visits, 0)[i] & QUERY_MASK
        points, distances = at(found.points, bounds[i]), at(out, bounds[i])
        size, amount = bounds[i + 1] - start, at(quota.amounts, 0)[number]
        for j in range(size):
            prefetch(at(rows, proposed[min(start + j + 24, last)] * rows.shape[1]))
            point = points[j] = proposed[start + j]
            distances[j] = measure(metric, pair_of(rows, point, queries, number, numeric))
        start += size
        if size > (0 if quota.by_radius else 1):
            sort(distances, points, size, scratch)
            own = pair_of(rows, 0, queries, number, numeric)
            tolerance = Tolerance(absolute_tolerance(metric, own.query, own.factors), relative)
            cutoff = (
                amount if quota.by_radius else distances[kth_place(quota, amount, points, size)]
            )
            limit = reach(tolerance, cutoff)
            while size and distances[size - 1] > limit:
                size -= 1
            close = quota.by_radius and size > 0 and distances[size - 1] > amount
            for j in range(1, size):
                before = distances[j - 1]
                close |= (before < distances[j]) & (distances[j] <= reach(tolerance, before))
            if close:
                inside = -1
                for j in range(size):
                    pair = pair_of(rows, points[j], queries, number, numeric)
                    slacks[j] = slack(metric, pair, distances[j], tolerance)
                    inside = j if distances[j] - slacks[j] <= amount else inside
                snap(distances, slacks, size)
                sort(distances, points, size, scratch)
                place = inside if quota.by_radius else kth_place(quota, amount, points, size)
                while size and (place < 0 or distances[size - 1] > distances[place]):
                    size -= 1
        bounds[i + 1] = bounds[i] + size
