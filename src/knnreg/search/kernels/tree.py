"""The tree search: from a query's own leaf upward, entering the nearest box or ball first."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Ints
from knnreg.search.contract import Quota
from knnreg.search.kernels.balls import ball_bounds
from knnreg.search.kernels.collector import (
    Candidates,
    Collector,
    Workspace,
    append,
    collector_of,
    hand_over,
    limit_from,
    next_thinning,
    opening,
    thin,
)
from knnreg.search.kernels.gate import Keys, admitted_children, admitted_points, is_open
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.layout import QUERY_BITS, QUERY_MASK, Blocks, Shape
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.norms import accumulate
from knnreg.search.kernels.screen import Probes
from knnreg.search.kernels.simd import (
    LANES,
    Vector,
    bits,
    filled,
    first_bit,
    lanes_of,
    load,
    lowest,
    minimum,
    store,
    where,
)
from knnreg.search.kernels.totals import (
    BOX,
    Screen,
    box_gap,
    compare,
    special_box_gap,
    special_column,
    special_columns,
)

RUN = 4 * LANES  # points compared at once; the blocks array has this much to spare at its end
PATIENCE = 30_000_000  # coordinate blocks compared before a return, so that Ctrl-C is heard


class Tree(NamedTuple):
    screen: Screen
    shape: Shape
    blocks: Blocks
    balls: Array | None  # None, unless this is a ball tree
    keys: Keys | None  # None, unless there is a gate


class Path(NamedTuple):
    """The nodes that a search has entered and not finished."""

    bounds: Array  # (height, 8): no child has a point nearer than this
    nodes: Ints  # the node shifted by 8, plus a bit for each child still to visit


@inline
def node_bounds(tree: Tree, balls: Array | None, node: int, query: Pointer) -> Vector:
    """The compiler drops the case that does not apply, but only if `balls` is an argument."""
    screen, columns = tree.screen, tree.screen.columns
    boxes, bound = at(tree.blocks.boxes, node * columns * BOX), filled(query, 0.0)
    if balls is not None:
        bound = ball_bounds(screen, at(balls, node * (columns + 1) * LANES), query)
    else:
        for j in range(screen.first_plain, screen.first_general):
            below, above = overhangs(boxes, query, j)
            bound = accumulate(screen.norm, bound, box_gap(below, above))
    for i in range(special_columns(screen)):
        j = special_column(screen, i)
        below, above = overhangs(boxes, query, j)
        gap = special_box_gap(screen, j, below, above, filled(query, query[columns + j]))
        bound = accumulate(screen.norm, bound, gap)
    return bound


@inline
def overhangs(boxes: Pointer, query: Pointer, j: int) -> tuple[Vector, Vector]:
    return load(boxes, j * BOX) - query[j], filled(query, query[j]) - load(boxes, j * BOX + LANES)


@inline
def visit_points(
    tree: Tree,
    quota: Quota,
    query: Pointer,
    block: int,
    count: int,
    collector: Collector,
    state: tuple[int, float, bool],
) -> tuple[int, float]:
    """Offer up to RUN points, from `block` on, to a collector of this size and limit.

    If only the nearest is wanted, any point at all gives a limit, so none need be counted.
    """
    size, limit, nearest_only = state
    step = tree.screen.columns * LANES
    first = at(tree.blocks.coordinates, block * step)
    third = at(tree.blocks.coordinates, (block + 2) * step)
    a, b, c, d = compare(tree.screen, (first, third, first, third), (query, query, query, query))[
        :4
    ]
    if nearest_only:
        limit = min(
            limit, limit_from(tree.screen, collector, lowest(minimum(minimum(a, b), minimum(c, d))))
        )
    near = (
        bits(a <= limit) | bits(b <= limit) << 8 | bits(c <= limit) << 16 | bits(d <= limit) << 24
    )
    near &= (1 << count) - 1
    if near and not is_open(tree.keys):
        for i in range(RUN // LANES):
            if near >> i * LANES & 255:
                admitted = admitted_points(tree.keys, quota.gate, collector.window, block + i)
                near &= ~((admitted ^ 255) << i * LANES)
    if near:
        slot = block * LANES
        size = append(collector, size, a, near & 255, slot)
        size = append(collector, size, b, near >> 8 & 255, slot + 8)
        size = append(collector, size, c, near >> 16 & 255, slot + 16)
        size = append(collector, size, d, near >> 24, slot + 24)
    return size, limit


@inline
def collect(
    tree: Tree, quota: Quota, query: Pointer, home: int, collector: Collector, path: Path, room: int
) -> tuple[int, int]:
    """One query's candidates. Returns how many, or -1 if they need more room, and the work done."""
    shape = tree.shape
    bounds, nodes, starts = at(path.bounds, 0), at(path.nodes, 0), at(shape.leaf_starts, 0)
    size = thinned = 0
    due, limit = opening(tree.screen, quota, collector)
    nearest_only = due == 1 and not len(quota.counts) and is_open(tree.keys)
    if nearest_only:
        thinned, due = 1, RUN
    child, climbed, depth, work = ~home, int(at(shape.leaf_lanes, 0)[home]), 0, 0
    unvisited = 255
    while True:
        if child < 0:
            block = int(at(shape.leaf_blocks, 0)[~child])
            count = starts[~child + 1] - starts[~child]
            while count > 0:
                if size + 2 * RUN + LANES > room:
                    return -1, work
                state = (size, limit, nearest_only)
                size, limit = visit_points(
                    tree, quota, query, block, min(count, RUN), collector, state
                )
                block, count, work = block + RUN // LANES, count - RUN, work + RUN // LANES
                if size >= due:
                    size, limit = thin(tree.screen, quota, collector, size)
                    thinned, due = size, next_thinning(size)
        else:
            if not is_open(tree.keys):
                unvisited &= admitted_children(tree.keys, collector.window, child)
            store(bounds, depth * LANES, node_bounds(tree, tree.balls, child, query))
            nodes[depth] = child << 8 | unvisited
            depth, work = depth + 1, work + 3

        child = 0
        while depth and not child:
            bound, entry = load(bounds, (depth - 1) * LANES), nodes[depth - 1]
            # Rows tied with the k-th may lie in a box at the limit, so prune on >, not >=.
            near = bits(bound <= limit) & entry
            if near:
                nearest = lowest(where(lanes_of(near), bound, np.inf))
                lane = first_bit(bits(bound <= nearest) & near)
                nodes[depth - 1] = entry ^ 1 << lane
                child = int(at(shape.children, 0)[(entry >> 8) * LANES + lane])
            else:
                depth -= 1
        unvisited = 255
        if not child:
            if climbed < 0:
                break
            child, unvisited = climbed >> 3, 255 ^ 1 << (climbed & 7)
            climbed = int(at(shape.node_lanes, 0)[child])
    if size > thinned + (thinned >> 3) and not quota.by_radius:
        size, limit = thin(tree.screen, quota, collector, size)
    return size, work


@kernel
def search_tree(
    tree: Tree,
    quota: Quota,
    probes: Probes,
    visits: Ints,
    space: Workspace,
    path: Path,
    out: Candidates,
) -> tuple[int, int]:
    """Answer as many of `visits` as fit. Returns how many, and the blocks compared."""
    columns, work = probes.coordinates.shape[1], 0
    for i in range(len(visits)):
        visit = at(visits, 0)[i]
        number = visit & QUERY_MASK
        collector = collector_of(space, 0, tree.blocks.ids, probes, quota, number)
        query = at(probes.coordinates, number * columns)
        size, cost = collect(
            tree, quota, query, visit >> QUERY_BITS, collector, path, len(space.counts)
        )
        if size < 0 or at(out.bounds, 0)[i] + size > len(out.points):
            return i, work
        hand_over(collector, size, out, i)
        work += cost
        if work * columns > PATIENCE:
            return i + 1, work
    return len(visits), work
