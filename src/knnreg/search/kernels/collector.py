"""Gathers one query's candidates: rows are appended unsorted, and now and then thinned out."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Ints
from knnreg.search.contract import Quota
from knnreg.search.kernels.jit import helper, inline
from knnreg.search.kernels.memory import Pointer, at, choose
from knnreg.search.kernels.norms import widen
from knnreg.search.kernels.screen import AMOUNT, MARGIN, STRETCH, Probes
from knnreg.search.kernels.simd import (
    LANES,
    Vector,
    bit_count,
    bits,
    filled,
    highest,
    lane_sum,
    load,
    lowest,
    maximum,
    minimum,
    permute,
    positions,
    reaching,
    store,
    tally,
    where,
)
from knnreg.search.kernels.totals import Screen

NEVER = 1 << 60
FEW = 4 * LANES


class Candidates(NamedTuple):
    """What a screen proposes: `points[bounds[i]:bounds[i + 1]]` for the i-th query answered."""

    points: Ints
    bounds: Ints


class Workspace(NamedTuple):
    """Memory for collectors: one row of `totals` and `slots` for each query in flight."""

    totals: Array
    slots: Ints
    counts: Array  # ones, unless duplicates are collapsed


class Collector(NamedTuple):
    totals: Pointer
    slots: Pointer
    counts: Pointer
    ids: Pointer  # the point in each slot of the index
    terms: Pointer  # its query's, in `Probes`
    window: Pointer  # and in the `Gate`


@inline
def collector_of(
    space: Workspace, row: int, ids: Ints, probes: Probes, quota: Quota, query: int
) -> Collector:
    start = row * len(space.counts)
    return Collector(
        at(space.totals, start),
        at(space.slots, start),
        at(space.counts, 0),
        at(ids, 0),
        at(probes.terms, 3 * query),
        at(quota.gate.windows, 2 * quota.gate.windows.shape[2] * query),
    )


@inline
def opening(screen: Screen, quota: Quota, collector: Collector) -> tuple[int, float]:
    """The size at which to thin first, and the limit until then."""
    terms = collector.terms
    if quota.by_radius:
        return NEVER, widen(screen.norm, 0.0, terms[AMOUNT] + terms[MARGIN], terms[STRETCH])
    return 1 if len(quota.counts) else int(terms[AMOUNT]), np.inf


@inline
def next_thinning(size: int) -> int:
    return size + (size * 3 + 3) // 4


@inline
def append(collector: Collector, size: int, totals: Vector, chosen: int, first_slot: int) -> int:
    """Add the chosen lanes. A whole vector is written, so eight places must be free."""
    order = positions(chosen)
    store(collector.totals, size, permute(totals, order))
    store(collector.slots, size, order + first_slot)
    return size + bit_count(chosen)


@inline
def bound_kth(collector: Collector, size: int, k: float) -> float:
    """A total with k rows at or below it and few to spare, or infinity if there are not k.

    Interpolates between totals that are known to be too low and high enough.
    """
    totals, counts = collector.totals, collector.counts
    zero, infinity = filled(totals, 0.0), filled(totals, np.inf)
    least, most, rows = infinity, zero, zero
    for i in range(0, size, LANES):
        total = load(totals, i)
        least, most = minimum(total, least), maximum(total, most)
        rows = rows + where(total <= infinity, load(counts, i), 0.0)
    low, high = float(lowest(least)), float(highest(most))
    rows_below, rows_to_high = 0.0, float(lane_sum(rows))
    if k == 1:  # counts other than one come with a k that is not whole
        return low
    if rows_to_high < k:
        return np.inf
    spare = int(k) // 8 + 1
    while low < high and rows_to_high > k + spare:
        share = (k + spare / 2 - rows_below) / (rows_to_high - rows_below)
        guess = filled(totals, low + (high - low) * share)
        guess = where(filled(totals, high) > guess, guess, low)  # rounding must not reach `high`
        least, most, rows = infinity, zero, zero
        for i in range(0, size, LANES):
            total = load(totals, i)
            rows = rows + where(total <= guess, load(counts, i), 0.0)
            most = maximum(where(total <= guess, total, 0.0), most)
            least = minimum(where(total <= guess, infinity, total), least)
        found = float(lane_sum(rows))
        enough = found >= k
        low, rows_below = choose(enough, low, lowest(least)), choose(enough, rows_below, found)
        high = choose(enough, highest(most), high)
        rows_to_high = choose(enough, found, rows_to_high)
    return high


@inline
def kth_of_few(collector: Collector, size: int, k: int) -> float:
    """The k-th of at most FEW totals, by counting for each how many are at or below it."""
    totals = collector.totals
    for i in range(1, FEW // LANES):
        store(totals, size + i * LANES, filled(totals, np.nan))
    a = load(totals, 0)
    b = load(totals, LANES)
    c = load(totals, 2 * LANES)
    d = load(totals, 3 * LANES)
    e = f = g = h = filled(collector.slots, 0)
    for i in range(size):
        e, f = tally(e, a >= totals[i]), tally(f, b >= totals[i])
        g, h = tally(g, c >= totals[i]), tally(h, d >= totals[i])
    a, b = where(reaching(e, k), a, np.inf), where(reaching(f, k), b, np.inf)
    c, d = where(reaching(g, k), c, np.inf), where(reaching(h, k), d, np.inf)
    return lowest(minimum(minimum(a, b), minimum(c, d)))


@inline
def limit_from(screen: Screen, collector: Collector, kth: float) -> float:
    """No neighbor has a larger total, given one that is no smaller than the k-th."""
    limit = widen(screen.norm, kth, collector.terms[MARGIN], collector.terms[STRETCH])
    return limit if kth < screen.ceiling else np.inf


@helper
def thin(screen: Screen, quota: Quota, collector: Collector, size: int) -> tuple[int, float]:
    """Drop candidates that cannot be neighbors. Returns how many stay, and the limit on more."""
    totals, slots = collector.totals, collector.slots
    k = collector.terms[AMOUNT]
    if len(quota.counts):
        # Counting in ninths of k fits any count into float32; the excess covers its sums' error.
        unit = 9 / k
        for i in range(size):
            collector.counts[i] = min(at(quota.counts, 0)[collector.ids[slots[i]]] * unit, 10.0)
        k = 9 * (1 + (size + LANES) * 2.0**-23)
    store(totals, size, filled(totals, np.nan))  # fills the last vector; fails every comparison
    few = size <= FEW and k > 1 and not len(quota.counts)
    kth = kth_of_few(collector, size, int(k)) if few else bound_kth(collector, size, k)
    limit = limit_from(screen, collector, kth)
    if limit == np.inf:
        return size, limit
    kept = 0
    for i in range(0, size, LANES):
        total = load(totals, i)
        chosen = bits(total <= limit)
        order = positions(chosen)
        store(slots, kept, permute(load(slots, i), order))
        store(totals, kept, permute(total, order))
        kept += bit_count(chosen)
    return kept, limit


@inline
def hand_over(collector: Collector, size: int, out: Candidates, i: int) -> None:
    bounds = at(out.bounds, i)
    points, ids = at(out.points, bounds[0]), collector.ids
    for j in range(size):
        points[j] = ids[collector.slots[j]]
    bounds[1] = bounds[0] + size
