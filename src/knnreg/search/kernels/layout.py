"""Lays a partition out for searching: points in blocks of eight, boxes in nodes of eight."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.memory import Pointer, at, choose, prefetch
from knnreg.search.kernels.partition import AXIS, CUT, FIELDS, LEFT, RIGHT, Splits
from knnreg.search.kernels.screen import Frame, to_screen
from knnreg.search.kernels.simd import (
    LANES,
    filled,
    highest,
    load,
    lowest,
    maximum,
    minimum,
)
from knnreg.search.kernels.totals import BOX

QUERY_BITS = 32  # a visit is its query's home, shifted by this, plus the query's number
QUERY_MASK = (1 << QUERY_BITS) - 1


class Router(NamedTuple):
    """The binary tree. Entry i splits leaf i - 1 from leaf i; entry 0 leads to the root."""

    axes: Ints
    pivots: Floats
    next: Ints  # two for each split: another split, or ~leaf


class Shape(NamedTuple):
    """The eight-way tree. A lane is `node * 8 + child`; parents come before their children."""

    children: Ints  # for each lane a node, ~leaf, or 0 if it is unused
    node_lanes: Ints  # the lane that holds each node; -1 for the root
    leaf_lanes: Ints
    leaf_starts: Ints  # in the partition's order
    leaf_blocks: Ints  # each leaf's first block


class Blocks(NamedTuple):
    """A leaf fills whole blocks; its last point is repeated in the slots to spare."""

    coordinates: Array  # (blocks, columns, 8)
    ids: Ints  # the point in each slot
    used: Array  # for each block, a bit for each slot in use
    boxes: Array  # (nodes, columns, BOX)


@kernel
def number_leaves(splits: Splits, router: Router, shape: Shape, numbers: Ints) -> None:
    """Number the splits from left to right, which numbers the leaves between them too."""
    links, starts, blocks = at(splits.links, 0), at(shape.leaf_starts, 0), at(shape.leaf_blocks, 0)
    number, count = at(numbers, 0), 1
    starts[0] = blocks[0] = number[0] = 0
    for name in range(1, len(splits.pivots)):
        number[name], starts[count] = count, links[name * FIELDS + CUT]
        count += starts[count] > 0
    starts[count] = len(splits.order)
    for i in range(count):
        blocks[i + 1] = blocks[i] + (starts[i + 1] - starts[i] + LANES - 1) // LANES
        name = starts[i] // LANES
        left, right = links[name * FIELDS + LEFT], links[name * FIELDS + RIGHT]
        at(router.axes, 0)[i] = links[name * FIELDS + AXIS]
        at(router.pivots, 0)[i] = at(splits.pivots, 0)[name]
        at(router.next, 0)[2 * i] = choose(left > 0, number[left], ~max(i - 1, 0))
        at(router.next, 0)[2 * i + 1] = choose(right > 0, number[right], ~i)


@kernel
def group_nodes(router: Router, shape: Shape, spans: Ints) -> tuple[int, int]:
    """Gather the splits into eight-way nodes. Returns how many, and the height of the tree.

    `spans` is scratch: for each node its split, its first leaf, its last leaf + 1 and its depth;
    and, in the last eight rows, the same for the children of the node in hand.
    """
    following, parts = at(router.next, 0), at(spans, spans.size - 4 * LANES)
    root = at(spans, 0)
    root[0], root[1], root[2], root[3] = following[0], 0, len(shape.leaf_lanes), 1
    at(shape.node_lanes, 0)[0] = -1
    node, count, height = 0, 1, 1
    while node < count:
        span = at(spans, 4 * node)
        parts[0], parts[1], parts[2], height = span[0], span[1], span[2], span[3]
        # Opening a part that one node could hold would leave the lowest nodes half empty.
        whole = LANES if span[2] - span[1] > LANES else 1
        width = 1
        while width < LANES:
            widest, most = 0, 0
            for i in range(width):
                leaves = parts[4 * i + 2] - parts[4 * i + 1]
                widest, most = choose(leaves > most, i, widest), max(leaves, most)
            if most <= whole:
                break
            part, new = at(parts, 4 * widest), at(parts, 4 * width)
            cut = part[0]
            new[0], new[1], new[2] = following[2 * cut + 1], cut, part[2]
            part[0], part[2] = following[2 * cut], cut
            width += 1
        for i in range(LANES):
            lane, part, child = node * LANES + i, at(parts, 4 * i), 0
            if i < width and part[0] < 0:
                child = part[0]
                at(shape.leaf_lanes, 0)[~child] = lane
            elif i < width:
                child, new = count, at(spans, 4 * count)
                new[0], new[1], new[2], new[3] = part[0], part[1], part[2], height + 1
                at(shape.node_lanes, 0)[child] = lane
                count += 1
            at(shape.children, 0)[lane] = child
        node += 1
    return count, height


@inline
def sides(column: Pointer, blocks: int, step: int) -> tuple[float, float]:
    """The least and the greatest of one coordinate in some blocks, not counting gaps."""
    low, high = filled(column, np.inf), filled(column, -np.inf)
    for b in range(blocks):
        values = load(column, b * step)
        low, high = minimum(values, low), maximum(values, high)
    return lowest(low), highest(high)


@kernel
def pack_leaves(
    points: Floats, order: Ints, frame: Frame, shape: Shape, blocks: Blocks, leaves: tuple[int, int]
) -> None:
    """Copy a range of leaves into their blocks, and note their boxes if there is room for any."""
    columns, ahead = points.shape[1], len(order) - 16
    starts, first_blocks, ids = at(shape.leaf_starts, 0), at(shape.leaf_blocks, 0), at(order, 0)
    for leaf in range(leaves[0], leaves[1]):
        first, count = first_blocks[leaf], first_blocks[leaf + 1] - first_blocks[leaf]
        for b in range(count):
            start = starts[leaf] + b * LANES
            size = min(starts[leaf + 1] - start, LANES)
            at(blocks.used, 0)[first + b] = (1 << size) - 1
            block = at(blocks.coordinates, (first + b) * columns * LANES)
            for i in range(LANES):
                prefetch(at(points, ids[choose(start + i < ahead, start + i + 16, 0)] * columns))
                point = ids[start + min(i, size - 1)]
                at(blocks.ids, 0)[(first + b) * LANES + i] = point
                row = at(points, point * columns)
                for j in range(columns):
                    block[j * LANES + i] = to_screen(frame, row[at(frame.order, 0)[j]], j)
        if not len(blocks.boxes):
            continue
        lane = at(shape.leaf_lanes, 0)[leaf]
        box = at(blocks.boxes, lane // LANES * columns * BOX + lane % LANES)
        for j in range(columns):
            column = at(blocks.coordinates, (first * columns + j) * LANES)
            box[j * BOX], box[j * BOX + LANES] = sides(column, count, columns * LANES)


@kernel
def enclose_nodes(shape: Shape, blocks: Blocks) -> None:
    """Give each node the box around its children, and each unused lane an empty box."""
    nodes, columns = blocks.boxes.shape[:2]
    for node in range(nodes - 1, -1, -1):
        boxes, lane = at(blocks.boxes, node * columns * BOX), at(shape.node_lanes, 0)[node]
        for i in range(LANES):
            if at(shape.children, 0)[node * LANES + i] == 0:
                for j in range(columns):
                    boxes[j * BOX + i], boxes[j * BOX + LANES + i] = np.inf, -np.inf
        if lane >= 0:
            box = at(blocks.boxes, lane // LANES * columns * BOX + lane % LANES)
            for j in range(columns):
                box[j * BOX] = lowest(load(boxes, j * BOX))
                box[j * BOX + LANES] = highest(load(boxes, j * BOX + LANES))


@kernel
def find_homes(router: Router, queries: Floats, visits: Ints) -> None:
    """Note the leaf that each query falls in. Queries descend together, to overlap their loads."""
    axes, pivots, following = at(router.axes, 0), at(router.pivots, 0), at(router.next, 0)
    count, columns = queries.shape
    for start in range(0, count, 32):
        places, size = at(visits, start), min(32, count - start)
        for i in range(size):
            places[i] = following[0]
        arrived = 0
        while arrived >= 0:
            arrived = -1
            for i in range(size):
                place = max(places[i], 0)
                above = at(queries, (start + i) * columns)[axes[place]] > pivots[place]
                places[i] = choose(places[i] < 0, places[i], following[2 * place + above])
                arrived &= places[i]  # stays negative only if every query is at a leaf
        for i in range(size):
            places[i] = ~places[i] << QUERY_BITS | start + i
