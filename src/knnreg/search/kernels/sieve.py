"""Rules out far points with integer arithmetic, ahead of the Euclidean scan of wide data.

Screen coordinates are clipped to a box, which shortens no distance, and rounded to whole steps.
The squared distance between rounded points, `|x|² + |q|² - 2 x·q`, is exact in integers, and by
the triangle inequality rounding has moved it by no more than the two points moved.
"""

import math
from typing import NamedTuple

from knnreg.arrays import Array, Ints
from knnreg.search.kernels.integers import (
    DIGITS,
    OFFSET,
    WIDE,
    add_products,
    as_words,
    load_words,
    mark_reaching,
    with_digit,
)
from knnreg.search.kernels.jit import helper, inline, kernel
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.simd import (
    LANES,
    Vector,
    filled,
    highest,
    load,
    maximum,
    minimum,
    multiply_add,
    nearest_whole,
    store,
)
from knnreg.search.kernels.totals import Four

PANEL = 32  # blocks


class Sieve(NamedTuple):
    words: Ints  # (tiles, 1 + words, WIDE): each point's `-|x|² / 2`, then its digits; or empty
    steps: float  # in one unit of the screen
    largest: float  # digit
    moved: float  # the farthest that rounding moved any point, in steps
    slack: float  # the error in the squared lengths, which are added up as floats


@inline
def round_block(
    sieve: Sieve, source: tuple[Pointer, int, int], out: Pointer, step: int, offset: int
) -> tuple[Vector, Vector]:
    """Write the words of eight points, whose coordinates are (start, stride, how many).

    Returns half their squared lengths, and how far they moved, squared. The digits of one side of
    a product carry an offset, and the lengths of the other make up for it.
    """
    values, stride, columns = source
    zero = halves = moved = filled(values, 0.0)
    for word in range(sieve.words.shape[1] - 1):
        packed = filled(out, 0)
        for j in range(word * DIGITS, (word + 1) * DIGITS):
            exact = load(values, j * stride) * sieve.steps if j < columns else zero
            exact = minimum(maximum(exact, -sieve.largest), sieve.largest)
            digit = nearest_whole(exact)
            halves = multiply_add(digit, multiply_add(digit, 0.5, OFFSET - offset), halves)
            moved = multiply_add(exact - digit, exact - digit, moved)
            packed = with_digit(packed, digit + offset)
        store(out, word * step, packed)
    return halves, moved


@kernel
def round_points(sieve: Sieve, coordinates: Array, blocks: tuple[int, int]) -> float:
    """Fill in the words of a range of blocks. Returns the farthest that a point moved."""
    columns, tile, farthest = coordinates.shape[1], sieve.words.shape[1] * WIDE, 0.0
    for block in range(blocks[0], blocks[1]):
        out = at(sieve.words, block * LANES // WIDE * tile + block * LANES % WIDE)
        source = (at(coordinates, block * columns * LANES), LANES, columns)
        halves, moved = round_block(sieve, source, at(out, WIDE), WIDE, 0)
        store(out, 0, as_words(halves * -1.0))
        farthest = max(farthest, highest(moved))
    return math.sqrt(farthest)


@inline
def least_product(sieve: Sieve, limit: float, half: float, moved: float) -> int:
    """What `x·q - |x|² / 2` must reach, for a point to be within a query's limit."""
    steps = math.sqrt(limit) * sieve.steps + (math.sqrt(moved) + sieve.moved) * 1.01 + 0.1
    least = half - steps * steps / 2 - sieve.slack
    return int(least) if least > -(2.0**31) else -(2**31)


@helper
def sift(sieve: Sieve, panel: int, queries: Four, least: tuple[int, ...], marks: Pointer) -> None:
    """Mark the points of a panel that each of four queries may be near: PANEL bytes a query."""
    rows, tiles = sieve.words.shape[1], PANEL * LANES // WIDE
    for tile in range(tiles):
        points = at(sieve.words, (panel * tiles + tile) * rows * WIDE)
        a = b = c = d = load_words(points, 0)
        for word in range(rows - 1):
            words, place = load_words(points, (word + 1) * WIDE), word * LANES
            a = add_products(a, words, queries[0][place])
            b = add_products(b, words, queries[1][place])
            c = add_products(c, words, queries[2][place])
            d = add_products(d, words, queries[3][place])
        first = tile * WIDE // LANES
        mark_reaching(at(marks, first), a, least[0])
        mark_reaching(at(marks, first + PANEL), b, least[1])
        mark_reaching(at(marks, first + 2 * PANEL), c, least[2])
        mark_reaching(at(marks, first + 3 * PANEL), d, least[3])
