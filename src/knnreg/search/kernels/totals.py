"""Adds up the gaps between queries and blocks of eight points, or boxes around them."""

from typing import NamedTuple, TypeAlias

import numpy as np

from knnreg.arrays import Array
from knnreg.search.kernels.jit import inline
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.norms import Norm, accumulate, combine
from knnreg.search.kernels.simd import LANES, Vector, filled, load, maximum, minimum, where

BOX = 2 * LANES  # in each coordinate, eight low sides and then eight high sides
CAP, TERM, PERIOD, SHARE = range(4)
RULES = 4
CATEGORIES, PLAIN, GENERAL, PRESENCE = range(4)

Four: TypeAlias = tuple[Pointer, ...]
Eight: TypeAlias = tuple[Vector, ...]


class Screen(NamedTuple):
    """How screen coordinates are compared.

    They come in three spans, each with a loop of its own: categories; plain numbers; and general
    coordinates, which may be either, or cyclic, and may have gaps.
    """

    norm: Norm
    columns: int
    first_plain: int
    first_general: int
    rules: Array  # for each coordinate: a mismatch's gap (CAP) and its TERM, its PERIOD and SHARE
    always_shared: float  # the shares outside the general span; negative if shares do not count
    ceiling: float  # a larger total may have been cut short, so it bounds nothing
    shrink: float  # takes a computed length below the true one


@inline
def add_gap(
    screen: Screen, span: int, total: Vector, points: Vector, query: Pointer, j: int
) -> Vector:
    gap, rule = abs(points - query[j]), at(screen.rules, j * RULES)
    if span == PLAIN:
        return accumulate(screen.norm, total, gap)
    if span == CATEGORIES:
        return where(points == query[j], total, combine(screen.norm, total, rule[TERM]))
    present = gap <= np.inf
    if span == PRESENCE:
        return where(present, total + rule[SHARE], total)
    gap = minimum(minimum(abs(gap - rule[PERIOD]), gap), rule[CAP])
    return accumulate(screen.norm, total, where(present, gap, query[screen.columns + j]))


@inline
def add_span(
    screen: Screen, span: int, ends: tuple[int, int], totals: Eight, blocks: Four, queries: Four
) -> Eight:
    a, b, c, d, e, f, g, h = totals
    p, q, r, s = queries
    for j in range(ends[0], ends[1]):
        first, second = j * LANES, (screen.columns + j) * LANES
        a = add_gap(screen, span, a, load(blocks[0], first), p, j)
        b = add_gap(screen, span, b, load(blocks[0], second), p, j)
        c = add_gap(screen, span, c, load(blocks[1], first), q, j)
        d = add_gap(screen, span, d, load(blocks[1], second), q, j)
        e = add_gap(screen, span, e, load(blocks[2], first), r, j)
        f = add_gap(screen, span, f, load(blocks[2], second), r, j)
        g = add_gap(screen, span, g, load(blocks[3], first), s, j)
        h = add_gap(screen, span, h, load(blocks[3], second), s, j)
    return a, b, c, d, e, f, g, h


@inline
def scaled_up(total: Vector, share: Vector) -> Vector:
    return where(share > 0.0, total / share, np.inf)


@inline
def compare(screen: Screen, blocks: Four, queries: Four) -> Eight:
    """The totals from each of four queries to its block, and to the block after that.

    Once this is inlined, the compiler shares the loads that repeat and drops the totals not used.
    """
    zero, general = filled(blocks[0], 0.0), (screen.first_general, screen.columns)
    t: Eight = (zero, zero, zero, zero, zero, zero, zero, zero)
    t = add_span(screen, PLAIN, (screen.first_plain, screen.first_general), t, blocks, queries)
    if screen.first_general - screen.first_plain == screen.columns:
        return t
    t = add_span(screen, CATEGORIES, (0, screen.first_plain), t, blocks, queries)
    t = add_span(screen, GENERAL, general, t, blocks, queries)
    if screen.always_shared < 0:
        return t
    base = filled(zero, screen.always_shared)
    shares: Eight = (base, base, base, base, base, base, base, base)
    shares = add_span(screen, PRESENCE, general, shares, blocks, queries)
    return (
        scaled_up(t[0], shares[0]),
        scaled_up(t[1], shares[1]),
        scaled_up(t[2], shares[2]),
        scaled_up(t[3], shares[3]),
        scaled_up(t[4], shares[4]),
        scaled_up(t[5], shares[5]),
        scaled_up(t[6], shares[6]),
        scaled_up(t[7], shares[7]),
    )


@inline
def box_gap(below: Vector, above: Vector) -> Vector:
    """`below` is the box's low side less the query; `above` is the query less its high side."""
    return maximum(0.0, maximum(below, above))


@inline
def special_box_gap(screen: Screen, j: int, below: Vector, above: Vector, blank: Vector) -> Vector:
    """The same outside the plain span. A box may hide a missing cell, whose gap is the blank."""
    rule = at(screen.rules, j * RULES)
    gap = minimum(rule[CAP], box_gap(below, above))
    gap = minimum(maximum(0.0, minimum(below, above) + rule[PERIOD]), gap)
    return minimum(gap, blank) if j >= screen.first_general else gap


@inline
def special_columns(screen: Screen) -> int:
    return screen.columns - screen.first_general + screen.first_plain


@inline
def special_column(screen: Screen, i: int) -> int:
    return i if i < screen.first_plain else i - screen.first_plain + screen.first_general
