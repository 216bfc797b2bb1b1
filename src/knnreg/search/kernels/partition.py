"""Splits points in two, again and again, until each part fits in a leaf."""

from typing import NamedTuple

from knnreg.arrays import Floats, Ints
from knnreg.distance.elementwise import larger, smaller
from knnreg.search.kernels import formulas  # noqa: F401  (compiles the functions imported above)
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.memory import Pointer, at, prefetch

# No part is smaller than this, so `cut // SMALLEST` names a split, and threads need not agree on
# a numbering. Name 0 is never a split: its left link holds the root.
SMALLEST = 8
CUT, AXIS, LEFT, RIGHT = range(4)
FIELDS = 4
GOLDEN = 0x9E3779B9  # steps of this share of 2 ** 32 sample evenly, and in step with no period


class Splits(NamedTuple):
    order: Ints  # the points, rearranged so that each part is a run
    spare: Ints  # as long as `order`
    links: Ints  # CUT, AXIS, LEFT and RIGHT of each split; a link of 0 is a leaf
    pivots: Floats


class Rows(NamedTuple):
    points: Floats
    scale: Floats
    caps: Floats  # the largest scaled gap in each coordinate


@inline
def choose_split(rows: Rows, part: Pointer, size: int, sums: Pointer) -> tuple[int, float]:
    """The coordinate that varies most in a sample, or -1 if none does, and the mean there.

    Unlike the median, the mean tends to fall between clusters and between repeated values.
    """
    columns = rows.points.shape[1]
    scale, caps = at(rows.scale, 0), at(rows.caps, 0)
    samples = 12 if size <= 128 else 32 if size <= 4096 else 128
    for s in range(samples):
        sums[s] = part[((s * GOLDEN & 0xFFFFFFFF) * size) >> 32] * columns
    sums[samples - 1] = part[size - 1] * columns  # so that no slab, however thin, is overlooked
    axis, pivot, widest = -1, 0.0, 0.0
    for j in range(columns):
        column = at(rows.points, j)
        origin = column[sums[0]]
        offsets = gaps = squares = 0.0
        for s in range(1, samples):
            offset = column[sums[s]] - origin
            gap = larger(smaller(offset * scale[j], caps[j]), -caps[j])
            offsets, gaps, squares = offsets + offset, gaps + gap, squares + gap * gap
        spread = squares * samples - gaps * gaps
        if spread > widest:
            axis, pivot, widest = j, origin + offsets / samples, spread
    return axis, pivot


@inline
def divide(
    column: Pointer, stride: int, pivot: float, part: Pointer, spare: Pointer, size: int
) -> int:
    """Move the points at or below the pivot to the front, keeping their order; count them."""
    left = 0
    ahead = size - 48 if size > 4096 else 0  # a smaller part is in the cache already
    for i in range(size):
        if i < ahead:
            prefetch(at(column, part[i + 48] * stride))
        point = part[i]
        part[left] = spare[i - left] = point
        left += column[point * stride] <= pivot
    for i in range(size - left):
        part[left + i] = spare[i]
    return left


@kernel
def split(rows: Rows, splits: Splits, stack: Ints, leaf: int, stop_at: int, samples: Ints) -> int:
    """Split the part `stack[0]`, a triple of start, stop and the link that will name its split.

    Parts of at most `stop_at` points that are not yet leaves are left for other threads, at the end
    of `stack`. Returns how many.
    """
    links, columns = at(splits.links, 0), rows.points.shape[1]
    depth, left_over = 1, 0
    while depth:
        depth -= 1
        top = at(stack, 3 * depth)
        start, stop, link = top[0], top[1], top[2]
        while stop - start > max(leaf, stop_at):
            part, size = at(splits.order, start), stop - start
            axis, pivot = choose_split(rows, part, size, at(samples, 0))
            left = size // 2
            if axis >= 0:
                column, spare = at(rows.points, axis), at(splits.spare, start)
                left = divide(column, columns, pivot, part, spare, size)
                if left == 0 or left == size:  # the mean overflowed, or rounded to an end
                    left = size // 2
            cut = start + min(max(left, SMALLEST), size - SMALLEST)
            name = cut // SMALLEST
            links[link] = name
            link = name * FIELDS
            links[link + CUT], links[link + AXIS] = cut, max(axis, 0)
            at(splits.pivots, 0)[name] = pivot
            # The larger side waits, so the stack is never deeper than log2 of the points.
            top = at(stack, 3 * depth)
            depth += 1
            if cut - start > stop - cut:
                top[0], top[1], top[2] = start, cut, link + LEFT
                start, link = cut, link + RIGHT
            else:
                top[0], top[1], top[2] = cut, stop, link + RIGHT
                stop, link = cut, link + LEFT
        if stop - start > leaf:
            left_over += 1
            top = at(stack, stack.size - 3 * left_over)
            top[0], top[1], top[2] = start, stop, link
    return left_over
