"""The brute-force scan: a batch of queries meets one panel of points at a time.

Four queries and sixteen points are compared in registers, so each load is used several times. The
points lie in the tree's order, so a query passes over any panel whose box is out of its reach.
"""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.search.kernels.collector import (
    Candidates,
    Collector,
    Goal,
    Workspace,
    append,
    first_thinning,
    hand_over,
    next_thinning,
    thin,
)
from knnreg.search.kernels.jit import helper, inline, kernel
from knnreg.search.kernels.layout import QUERY_BITS, QUERY_MASK
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.screen import Probes, add_box_gaps, add_point_gaps
from knnreg.search.kernels.simd import (
    LANES,
    bit_count,
    bits,
    filled,
    first_bit,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    positions,
    store,
)
from knnreg.search.kernels.tree import Tree

PANEL = 32  # blocks
GROUP = 4  # queries
SIZE, DUE, HOME = range(3)


class Batch(NamedTuple):
    """The state of the queries in flight, whose number is rounded up to whole vectors."""

    columns: Array  # (columns, queries): their coordinates, for testing eight against a box
    limits: Array
    states: Ints  # SIZE, DUE and HOME of each; a negative size means that it ran out of room
    numbers: Ints  # which query each is
    waiting: Ints  # those that must visit the panel in hand
    totals: Array  # (GROUP, PANEL * 8)
    box: Floats  # (columns, 2)


@inline
def collector_of(probes: Probes, space: Workspace, batch: Batch, i: int) -> Collector:
    start, number = i * len(space.counts), at(batch.numbers, 0)[i]
    return Collector(
        at(space.totals, start),
        at(space.slots, start),
        at(space.counts, 0),
        at(probes.margins, 0)[number],
        at(probes.stretches, 0)[number],
    )


@helper
def compare(
    tree: Tree, first: int, blocks: int, queries: tuple[Pointer, ...], out: Pointer
) -> None:
    """The totals from four queries to the points of a panel."""
    screen, columns = tree.screen, tree.blocks.coordinates.shape[1]
    p, q, r, s = queries
    for block in range(0, blocks, 2):
        points = at(tree.blocks.coordinates, (first + block) * columns * LANES)
        p0 = p1 = q0 = q1 = r0 = r1 = s0 = s1 = filled(out, 0.0)
        for j in range(columns):
            x0, x1 = load(points, j * LANES), load(points, (columns + j) * LANES)
            p0, p1 = add_point_gaps(screen, p0, x0, p, j), add_point_gaps(screen, p1, x1, p, j)
            q0, q1 = add_point_gaps(screen, q0, x0, q, j), add_point_gaps(screen, q1, x1, q, j)
            r0, r1 = add_point_gaps(screen, r0, x0, r, j), add_point_gaps(screen, r1, x1, r, j)
            s0, s1 = add_point_gaps(screen, s0, x0, s, j), add_point_gaps(screen, s1, x1, s, j)
        place = block * LANES
        for left, right in ((p0, p1), (q0, q1), (r0, r1), (s0, s1)):
            store(out, place, left)
            store(out, place + LANES, right)
            place += PANEL * LANES


@inline
def offer(
    tree: Tree,
    goal: Goal,
    collector: Collector,
    first: int,
    totals: Pointer,
    state: Pointer,
    limit: float,
    blocks: int,
) -> float:
    """Offer a panel's totals to one collector. Returns its new limit."""
    near = 0
    for block in range(PANEL):
        near |= (bits(load(totals, block * LANES) <= limit) != 0) << block
    near &= (1 << blocks) - 1
    size = int(state[SIZE])
    while near:
        block = first_bit(near)
        near &= near - 1
        total = load(totals, block * LANES)
        chosen = bits(total <= limit) & at(tree.blocks.used, 0)[first + block]
        size = append(collector, size, total, chosen, (first + block) * LANES)
    if size >= state[DUE]:
        size, limit = thin(tree.screen, goal, collector, size)
        state[DUE] = next_thinning(size)
    state[SIZE] = size
    return limit


@helper
def visit_panel(
    tree: Tree, goal: Goal, probes: Probes, space: Workspace, batch: Batch, panel: int, count: int
) -> None:
    """Compare the first `count` waiting queries with a panel."""
    columns, first = probes.coordinates.shape[1], panel * PANEL
    blocks = min(PANEL, len(tree.blocks.used) - first)
    waiting, numbers, limits = at(batch.waiting, 0), at(batch.numbers, 0), at(batch.limits, 0)
    for start in range(0, count, GROUP):
        queries = (
            at(probes.coordinates, numbers[waiting[start]] * columns),
            at(probes.coordinates, numbers[waiting[min(start + 1, count - 1)]] * columns),
            at(probes.coordinates, numbers[waiting[min(start + 2, count - 1)]] * columns),
            at(probes.coordinates, numbers[waiting[min(start + 3, count - 1)]] * columns),
        )
        compare(tree, first, blocks, queries, at(batch.totals, 0))
        for member in range(min(GROUP, count - start)):
            i, totals = waiting[start + member], at(batch.totals, member * PANEL * LANES)
            least = other = load(totals, 0)
            for block in range(0, PANEL, 2):
                least = minimum(least, load(totals, block * LANES))
                other = minimum(other, load(totals, (block + 1) * LANES))
            if blocks == PANEL and not bits(minimum(least, other) <= limits[i]):
                continue
            state = at(batch.states, 3 * i)
            if state[SIZE] + (PANEL + 2) * LANES > len(space.counts):
                state[SIZE], limits[i] = -1, -1.0
            else:
                collector = collector_of(probes, space, batch, i)
                limits[i] = offer(tree, goal, collector, first, totals, state, limits[i], blocks)


@inline
def find_visitors(tree: Tree, batch: Batch, panel: int) -> int:
    """List the queries that a panel is within reach of, and has not met yet. Returns how many."""
    columns, width = batch.columns.shape
    first, box, waiting = panel * PANEL, at(batch.box, 0), at(batch.waiting, 0)
    for j in range(columns):
        column = at(tree.blocks.coordinates, (first * columns + j) * LANES)
        low = high = load(column, 0)
        for block in range(1, min(PANEL, len(tree.blocks.used) - first)):
            values = load(column, block * columns * LANES)
            low, high = minimum(low, values), maximum(high, values)
        box[2 * j], box[2 * j + 1] = lowest(low), highest(high)
    near = 0
    for start in range(0, width, LANES):
        bound = filled(box, 0.0)
        for j in range(columns):
            values = load(at(batch.columns, j * width), start)
            below, above = filled(box, box[2 * j]) - values, values - box[2 * j + 1]
            bound = add_box_gaps(tree.screen, bound, below, above, j)
        chosen = bits(bound <= load(at(batch.limits, 0), start))
        store(waiting, near, positions(chosen) + start)
        near += bit_count(chosen)
    count = 0
    for i in range(near):
        waiting[count] = waiting[i]
        count += at(batch.states, 3 * waiting[i])[HOME] != panel
    return count


@kernel
def scan(
    tree: Tree,
    goal: Goal,
    probes: Probes,
    visits: Ints,
    space: Workspace,
    batch: Batch,
    out: Candidates,
) -> tuple[int, int]:
    """Answer `visits` up to the first that lacks room. Returns how many, and the blocks compared."""
    columns, width = batch.columns.shape
    limits, waiting = at(batch.limits, 0), at(batch.waiting, 0)
    for i in range(width):
        visit, state = at(visits, 0)[min(i, len(visits) - 1)], at(batch.states, 3 * i)
        number = at(batch.numbers, 0)[i] = visit & QUERY_MASK
        home = at(tree.shape.leaf_blocks, 0)[visit >> QUERY_BITS] // PANEL
        state[SIZE], state[DUE], state[HOME] = 0, first_thinning(goal), home
        limits[i] = np.inf if i < len(visits) else -1.0
        for j in range(columns):
            at(batch.columns, j * width)[i] = at(probes.coordinates, number * columns)[j]

    # Each query meets its own panel first, which gives it a limit worth having.
    count = work = 0
    for i in range(len(visits)):
        waiting[count], home = i, at(batch.states, 3 * i)[HOME]
        count += 1
        if i + 1 == len(visits) or at(batch.states, 3 * (i + 1))[HOME] != home:
            visit_panel(tree, goal, probes, space, batch, int(home), count)
            count, work = 0, work + PANEL * count
    panels, first = -(-len(tree.blocks.used) // PANEL), at(batch.states, 0)[HOME]
    for step in range(panels):
        panel = (first + step) % panels
        count = find_visitors(tree, batch, panel)
        visit_panel(tree, goal, probes, space, batch, panel, count)
        work += PANEL * count + 2 * len(visits) // LANES

    for i in range(len(visits)):
        collector, size = collector_of(probes, space, batch, i), int(at(batch.states, 3 * i)[SIZE])
        if size < 0:
            return i, work
        size, _ = thin(tree.screen, goal, collector, size)
        hand_over(goal, collector, size, out, i)
    return len(visits), work
