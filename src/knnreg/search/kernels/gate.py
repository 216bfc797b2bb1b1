"""Holds a search to the points whose keys lie in a query's window. Keys are exact, in float64.

With no gate the keys are None, and the compiler drops all of this from the kernels.
"""

from typing import NamedTuple

from knnreg.arrays import Floats
from knnreg.search.contract import Gate
from knnreg.search.kernels.jit import helper, inline
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.simd import LANES, bits, filled, load
from knnreg.search.kernels.totals import BOX


class Keys(NamedTuple):
    """Laid out as the tree's coordinates are."""

    blocks: Floats  # (blocks, keys, 8)
    boxes: Floats  # (nodes, keys, BOX)


@inline
def is_open(keys: Keys | None) -> bool:
    return keys is None


@helper
def admitted_points(keys: Keys | None, gate: Gate, window: Pointer, block: int) -> int:
    """A bit for each point of a block."""
    if keys is None:
        return 255
    width, admitted = keys.blocks.shape[1], 255
    values = at(keys.blocks, block * width * LANES)
    for j in range(width):
        key = load(values, j * LANES)
        admitted &= bits(key >= window[j]) & bits(key <= window[width + j])
    for ball in range(len(gate.balls)):
        ends, squares = at(gate.balls, 2 * ball), filled(values, 0.0)
        for j in range(ends[0], ends[1]):
            gaps = load(values, j * LANES) - (window[j] + window[width + j]) / 2
            squares = squares + gaps * gaps
        radius = (window[width + ends[0]] - window[ends[0]]) / 2
        admitted &= bits(squares <= radius * radius)
    return admitted


@helper
def admitted_children(keys: Keys | None, window: Pointer, node: int) -> int:
    """A bit for each child of a node whose box of keys meets the window."""
    if keys is None:
        return 255
    width, admitted = keys.boxes.shape[1], 255
    boxes = at(keys.boxes, node * width * BOX)
    for j in range(width):
        admitted &= bits(load(boxes, j * BOX) <= window[width + j])
        admitted &= bits(load(boxes, j * BOX + LANES) >= window[j])
    return admitted
