"""The brute-force scan: a batch of queries meets one panel of points at a time.

Four queries and sixteen points are compared in registers, so each load is used several times. The
points lie in the tree's order, so a query passes over any panel whose box is out of its reach.
"""

from typing import NamedTuple

from knnreg.arrays import Array, Ints
from knnreg.search.contract import Quota
from knnreg.search.kernels.collector import (
    Candidates,
    Collector,
    Workspace,
    append,
    collector_of,
    hand_over,
    next_thinning,
    opening,
    thin,
)
from knnreg.search.kernels.gate import admitted_points, is_open
from knnreg.search.kernels.integers import OFFSET, marked_blocks
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.layout import QUERY_BITS, QUERY_MASK, sides
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.norms import accumulate
from knnreg.search.kernels.screen import Probes
from knnreg.search.kernels.sieve import PANEL, Sieve, least_product, round_block, sift
from knnreg.search.kernels.simd import (
    LANES,
    Vector,
    bit_count,
    bits,
    filled,
    first_bit,
    load,
    minimum,
    positions,
    store,
)
from knnreg.search.kernels.totals import (
    Four,
    box_gap,
    compare,
    special_box_gap,
    special_column,
    special_columns,
)
from knnreg.search.kernels.tree import Tree

GROUP = 4  # queries
SIZE, DUE, HOME, NUMBER, LEAST = range(5)
STATE = 5
CROWDED = 14  # marked blocks; with more, it is quicker to compare the whole panel


class Panels(NamedTuple):
    boxes: Array  # (panels, columns, 2)
    sieve: Sieve


class QueryBlock(NamedTuple):
    """The state of the queries in flight, whose number is rounded up to whole vectors."""

    columns: Array  # their probes, transposed, for testing eight against a box
    limits: Array
    states: Ints  # STATE numbers for each; a negative SIZE means that it ran out of room
    waiting: Ints  # those that must visit the panel in hand
    totals: Array  # (GROUP, PANEL * 8)
    words: Ints  # (queries / 8, words, 8), for the sieve
    lengths: Array  # (2, queries): what rounding them for the sieve returned
    marks: Array  # GROUP * PANEL bytes
    pairs: Ints  # that passed the sieve: a query shifted by 8, plus a block of the panel


class Scan(NamedTuple):
    tree: Tree
    panels: Panels
    quota: Quota
    probes: Probes
    space: Workspace
    batch: QueryBlock


@kernel
def enclose_panels(coordinates: Array, blocks: int, boxes: Array, panels: tuple[int, int]) -> None:
    columns = coordinates.shape[1]
    for panel in range(panels[0], panels[1]):
        box, count = at(boxes, panel * columns * 2), min(PANEL, blocks - panel * PANEL)
        for j in range(columns):
            column = at(coordinates, (panel * PANEL * columns + j) * LANES)
            box[2 * j], box[2 * j + 1] = sides(column, count, columns * LANES)


@inline
def collector_for(scan: Scan, i: int) -> Collector:
    number = at(scan.batch.states, STATE * i)[NUMBER]
    return collector_of(scan.space, i, scan.tree.blocks.ids, scan.probes, scan.quota, number)


@inline
def probe_of(scan: Scan, i: int) -> Pointer:
    coordinates = scan.probes.coordinates
    return at(coordinates, at(scan.batch.states, STATE * i)[NUMBER] * coordinates.shape[1])


@inline
def block_at(scan: Scan, block: int) -> Pointer:
    return at(scan.tree.blocks.coordinates, block * scan.tree.screen.columns * LANES)


@inline
def four_of(items: Pointer, start: int, count: int) -> tuple[int, ...]:
    """The last item stands in for any beyond it."""
    last = count - 1
    return (
        items[start],
        items[min(start + 1, last)],
        items[min(start + 2, last)],
        items[min(start + 3, last)],
    )


@inline
def set_limit(scan: Scan, i: int, limit: float) -> None:
    batch = scan.batch
    at(batch.limits, 0)[i] = limit
    if len(scan.panels.sieve.words):
        half, moved = at(batch.lengths, 0)[i], at(batch.lengths, len(batch.limits))[i]
        at(batch.states, STATE * i)[LEAST] = least_product(scan.panels.sieve, limit, half, moved)


@inline
def offer(scan: Scan, i: int, first: int, near: int, totals: Pointer) -> None:
    """Offer query i the blocks from `first` on that have a bit in `near`."""
    state, limit = at(scan.batch.states, STATE * i), at(scan.batch.limits, 0)[i]
    collector, size = collector_for(scan, i), int(state[SIZE])
    if size + (bit_count(near) + 5) * LANES > len(scan.space.counts):
        state[SIZE], at(scan.batch.limits, 0)[i] = -1, -1.0
        return
    while near:
        block = first_bit(near)
        near &= near - 1
        total = load(totals, block * LANES)
        chosen = bits(total <= limit) & at(scan.tree.blocks.used, 0)[first + block]
        if not is_open(scan.tree.keys):
            chosen &= admitted_points(
                scan.tree.keys, scan.quota.gate, collector.window, first + block
            )
        size = append(collector, size, total, chosen, (first + block) * LANES)
    if size >= state[DUE]:
        size, tighter = thin(scan.tree.screen, scan.quota, collector, size)
        set_limit(scan, i, tighter)
        state[DUE] = next_thinning(size)
    state[SIZE] = size


@inline
def compare_panel(scan: Scan, first: int, blocks: int, queries: Four) -> None:
    for block in range(0, blocks, 2):
        points, out = block_at(scan, first + block), at(scan.batch.totals, block * LANES)
        totals = compare(scan.tree.screen, (points, points, points, points), queries)
        for member in range(GROUP):
            store(out, member * PANEL * LANES, totals[2 * member])
            store(out, (member * PANEL + 1) * LANES, totals[2 * member + 1])


@inline
def visit_panel(scan: Scan, panel: int, count: int) -> None:
    """Compare the first `count` waiting queries with a whole panel."""
    batch, first = scan.batch, panel * PANEL
    blocks = min(PANEL, len(scan.tree.blocks.used) - first)
    for start in range(0, count, GROUP):
        p, q, r, s = four_of(at(batch.waiting, 0), start, count)
        queries = probe_of(scan, p), probe_of(scan, q), probe_of(scan, r), probe_of(scan, s)
        compare_panel(scan, first, blocks, queries)
        for member in range(min(GROUP, count - start)):
            i, totals = at(batch.waiting, start)[member], at(batch.totals, member * PANEL * LANES)
            limit = at(batch.limits, 0)[i]
            least = other = load(totals, 0)
            for block in range(0, PANEL, 2):
                least = minimum(least, load(totals, block * LANES))
                other = minimum(other, load(totals, (block + 1) * LANES))
            if blocks < PANEL or bits(minimum(least, other) <= limit):
                near = 0
                for block in range(blocks):
                    near |= (bits(load(totals, block * LANES) <= limit) != 0) << block
                if near:
                    offer(scan, i, first, near, totals)


@inline
def words_of(batch: QueryBlock, i: int) -> Pointer:
    return at(batch.words, (i >> 3) * batch.words.shape[1] * LANES + (i & 7))


@inline
def sift_panel(scan: Scan, panel: int, count: int) -> tuple[int, int]:
    """List the pairs that pass the sieve, and keep waiting only the queries with too many.

    Returns how many there are of each.
    """
    batch, waiting, pairs = scan.batch, at(scan.batch.waiting, 0), at(scan.batch.pairs, 0)
    least = at(batch.states, LEAST)
    real = (1 << min(PANEL, len(scan.tree.blocks.used) - panel * PANEL)) - 1
    crowded = listed = 0
    for start in range(0, count, GROUP):
        p, q, r, s = four_of(waiting, start, count)
        sift(
            scan.panels.sieve,
            panel,
            (words_of(batch, p), words_of(batch, q), words_of(batch, r), words_of(batch, s)),
            (least[STATE * p], least[STATE * q], least[STATE * r], least[STATE * s]),
            at(batch.marks, 0),
        )
        for member in range(min(GROUP, count - start)):
            i, near = waiting[start + member], marked_blocks(at(batch.marks, member * PANEL)) & real
            if bit_count(near) > CROWDED:
                waiting[crowded], crowded, near = i, crowded + 1, 0
            while near:
                pairs[listed], listed = i << 8 | first_bit(near), listed + 1
                near &= near - 1
    return listed, crowded


@inline
def visit_pairs(scan: Scan, panel: int, count: int) -> None:
    batch, first, out = scan.batch, panel * PANEL, at(scan.batch.totals, 0)
    for start in range(0, count, GROUP):
        p, q, r, s = four_of(at(batch.pairs, 0), start, count)
        totals = compare(
            scan.tree.screen,
            (
                block_at(scan, first + (p & 255)),
                block_at(scan, first + (q & 255)),
                block_at(scan, first + (r & 255)),
                block_at(scan, first + (s & 255)),
            ),
            (
                probe_of(scan, p >> 8),
                probe_of(scan, q >> 8),
                probe_of(scan, r >> 8),
                probe_of(scan, s >> 8),
            ),
        )
        for member in range(GROUP):
            store(out, member * LANES, totals[2 * member])
        for member in range(min(GROUP, count - start)):
            pair, total = at(batch.pairs, start)[member], at(out, member * LANES)
            if bits(load(total, 0) <= at(batch.limits, 0)[pair >> 8]):
                offer(scan, pair >> 8, first + (pair & 255), 1, total)


@inline
def overhangs(box: Pointer, queries: Pointer, width: int, j: int) -> tuple[Vector, Vector]:
    values = load(queries, j * width)
    return filled(box, box[2 * j]) - values, values - box[2 * j + 1]


@inline
def find_visitors(scan: Scan, panel: int) -> int:
    """List the queries that a panel is within reach of, and has not met yet. Returns how many."""
    screen, batch, waiting = scan.tree.screen, scan.batch, at(scan.batch.waiting, 0)
    box, width = at(scan.panels.boxes, panel * screen.columns * 2), batch.columns.shape[1]
    near = 0
    for start in range(0, len(batch.limits), LANES):
        queries, bound = at(batch.columns, start), filled(box, 0.0)
        for j in range(screen.first_plain, screen.first_general):
            below, above = overhangs(box, queries, width, j)
            bound = accumulate(screen.norm, bound, box_gap(below, above))
        for i in range(special_columns(screen)):
            j = special_column(screen, i)
            below, above = overhangs(box, queries, width, j)
            blanks = load(queries, (screen.columns + j) * width)
            bound = accumulate(screen.norm, bound, special_box_gap(screen, j, below, above, blanks))
        chosen = bits(bound <= load(at(batch.limits, 0), start))
        store(waiting, near, positions(chosen) + start)
        near += bit_count(chosen)
    count = 0
    for i in range(near):
        waiting[count] = waiting[i]
        count += at(batch.states, STATE * waiting[i])[HOME] != panel
    return count


@inline
def enlist(scan: Scan, visits: Ints) -> None:
    batch, sieve = scan.batch, scan.panels.sieve
    (rows, width), lanes = batch.columns.shape, len(batch.limits)
    for i in range(lanes):
        visit, state = at(visits, 0)[min(i, len(visits) - 1)], at(batch.states, STATE * i)
        state[SIZE], state[NUMBER] = 0, visit & QUERY_MASK
        state[HOME] = at(scan.tree.shape.leaf_blocks, 0)[visit >> QUERY_BITS] // PANEL
        for j in range(rows):
            at(batch.columns, j * width)[i] = probe_of(scan, i)[j]
    for i in range(0, lanes if len(sieve.words) else 0, LANES):
        source = (at(batch.columns, i), width, rows)
        halves, moved = round_block(sieve, source, words_of(batch, i), LANES, OFFSET)
        store(at(batch.lengths, 0), i, halves)
        store(at(batch.lengths, lanes), i, moved)
    for i in range(lanes):
        due, limit = opening(scan.tree.screen, scan.quota, collector_for(scan, i))
        at(batch.states, STATE * i)[DUE] = due
        set_limit(scan, i, limit if i < len(visits) else -1.0)


@kernel
def scan_panels(scan: Scan, visits: Ints, out: Candidates) -> tuple[int, int, int]:
    """Answer `visits` up to the first that lacks room.

    Returns how many, the blocks compared in floating point, and the blocks sifted.
    """
    enlist(scan, visits)
    states, panels = scan.batch.states, len(scan.panels.boxes)
    homed = step = compared = sifted = 0
    while step < panels:
        if homed < len(visits):  # each meets its own panel first, to gain a limit worth having
            panel, count = int(at(states, STATE * homed)[HOME]), 0
            while homed < len(visits) and at(states, STATE * homed)[HOME] == panel:
                at(scan.batch.waiting, 0)[count] = homed
                homed, count = homed + 1, count + 1
        else:
            panel, step = int(at(states, 0)[HOME] + step) % panels, step + 1
            count = find_visitors(scan, panel)
            compared += len(scan.batch.limits) // 4
            if len(scan.panels.sieve.words):
                sifted += PANEL * count
                listed, count = sift_panel(scan, panel, count)
                visit_pairs(scan, panel, listed)
                compared += 3 * listed
        visit_panel(scan, panel, count)
        compared += PANEL * count

    for i in range(len(visits)):
        collector, size = collector_for(scan, i), int(at(states, STATE * i)[SIZE])
        if size < 0:
            return i, compared, sifted
        if not scan.quota.by_radius:
            size, _ = thin(scan.tree.screen, scan.quota, collector, size)
        hand_over(collector, size, out, i)
    return len(visits), compared, sifted
