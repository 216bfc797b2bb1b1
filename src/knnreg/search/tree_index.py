"""Builds the index that the tree searches and the scan share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.distance.minkowski import CATEGORY
from knnreg.distance.space import QueryPoints
from knnreg.search import screening
from knnreg.search.contract import Quota, Space
from knnreg.search.kernels import layout, partition
from knnreg.search.kernels.balls import fit_balls
from knnreg.search.kernels.gate import Keys
from knnreg.search.kernels.integers import DIGIT_BITS, DIGITS, OFFSET, WIDE
from knnreg.search.kernels.scan import Panels, enclose_panels
from knnreg.search.kernels.screen import STRETCH, Frame, Probes, make_probes
from knnreg.search.kernels.sieve import PANEL, Sieve, round_points
from knnreg.search.kernels.simd import LANES
from knnreg.search.kernels.totals import BOX
from knnreg.search.kernels.tree import RUN, Tree
from knnreg.search.screening import Precision
from knnreg.search.slabs import Slabs
from knnreg.search.threads import run_tasks, shares

THREADED = 1 << 15  # points; a smaller index is built before a thread could start
SIEVED = range(7, 16_000)  # columns; below, the sieve saves nothing, and above, it would overflow
NO_SIEVE = Sieve(np.empty((0, 1, WIDE), np.int32), 0.0, 0.0, 0.0, 0.0)


@dataclass(frozen=True)
class TreeIndex:
    space: Space
    frame: Frame
    router: layout.Router
    tree: Tree
    height: int
    threads: int
    globe: tuple[Floats, float] | None
    slabs: Slabs | None

    @property
    def precision(self) -> Precision:
        return self.tree.blocks.coordinates.dtype.type

    def visits(self, queries: QueryPoints, quota: Quota) -> Ints:
        visits = np.empty(len(queries.points), np.int64)
        points = queries.points
        if self.slabs is not None:
            points = np.hstack([points, self.slabs.homes(quota.gate)])
        layout.find_homes(self.router, points, visits)
        return visits

    def probes(self, queries: QueryPoints, quota: Quota) -> tuple[Tree, Probes]:
        """The queries as the screen sees them, and the tree with a screen that suits them."""
        tree, (count, columns) = self.tree, queries.points.shape
        if len(queries.blanks):
            screen = screening.admitting_gaps(self.space, self.frame, tree.screen, queries.points)
            tree = tree._replace(screen=screen)
        plain = tree.screen.first_general - tree.screen.first_plain == columns
        coordinates = np.empty((count, columns if plain else 2 * columns), self.precision)
        probes = Probes(coordinates, np.empty((count, 3)))
        make_probes(self.frame, self.space.metric, queries, quota, probes)
        if self.globe:
            probes.terms[:, STRETCH] *= screening.globe_stretches(
                self.space, *self.globe, queries.points
            )
        return tree, probes

    @cached
    def panels(self) -> Panels:
        coordinates = self.tree.blocks.coordinates
        blocks = len(self.tree.blocks.used)
        boxes = np.empty((-(-blocks // PANEL), coordinates.shape[1], 2), self.precision)
        sieve, moved = self._empty_sieve(len(boxes)), [0.0]
        enclosed = len(self.tree.blocks.boxes) > 0

        def fill(panels: tuple[int, int]) -> None:
            for first in range(*panels, 8):  # so that the second pass finds them in the cache
                last = min(first + 8, panels[1])
                if enclosed:
                    enclose_panels(coordinates, blocks, boxes, (first, last))
                if len(sieve.words):
                    span = (first * PANEL, min(last * PANEL, blocks))
                    moved.append(round_points(sieve, coordinates, span))

        if not enclosed:
            boxes[..., 0], boxes[..., 1] = -self.frame.edge, self.frame.edge
        if enclosed or len(sieve.words):
            run_tasks(fill, shares(len(boxes), self.threads), self.threads)
        return Panels(boxes, sieve._replace(moved=max(moved)))

    def _empty_sieve(self, panels: int) -> Sieve:
        screen, coordinates = self.tree.screen, self.tree.blocks.coordinates
        columns, plain = screen.columns, screen.first_general - screen.first_plain
        if screen.norm.p != 2 or plain < columns or columns not in SIEVED or panels < 4:
            return NO_SIEVE
        sample = np.abs(coordinates[: len(self.tree.blocks.used) : max(1, panels // 2), :, 0])
        extent = float(np.sort(sample.max(axis=1))[len(sample) * 9 // 10])
        largest = float(int(min(2 ** (DIGIT_BITS - 1) - 1, 2**15 / columns**0.5)))
        if not extent > 1e-20:
            return NO_SIEVE
        words = aligned((panels * PANEL * LANES // WIDE, 1 + -(-columns // DIGITS), WIDE), np.int32)
        slack = 4 + columns**2 * 2.0**-23 * largest * (largest / 2 + OFFSET)
        return Sieve(words, float(np.float32(largest / extent)), largest, 0.0, slack)


def build_index(
    space: Space, precision: Precision, threads: int, kind: str, slabs: Slabs | None, k: int
) -> TreeIndex:
    """The kind is "boxes", "balls", or "unsorted", which is quick to build but only for a scan."""
    count, columns = space.points.shape
    threads = threads if count * max(1, columns // 4) >= THREADED else 1
    frame, screen = screening.screen_for(space, precision)
    leaf = 32 * RUN if kind == "unsorted" else _leaf_size(count, columns, k)
    rows, order = _rows(space, frame, kind), None
    if slabs is not None:
        rows, order = _by_slab(rows, slabs)
    elif kind == "unsorted":  # so that no time goes on looking for a spread
        rows = rows._replace(points=np.empty((count, 0)))
    splits = _split(rows, leaf, threads, order)
    router, shape, height = _arrange(splits)

    boxed = kind != "unsorted"  # or no box would be small enough to rule anything out

    def pack(points: Floats, frame: Frame, precision: Precision) -> layout.Blocks:
        return _pack(points, frame, precision, (splits.order, shape), threads, boxed=boxed)

    packed = pack(space.points, frame, precision)
    nodes = len(shape.node_lanes)
    keys = balls = None
    if slabs is not None:
        width = slabs.keys.shape[1]
        as_they_are = frame._replace(
            order=np.arange(width), center=np.zeros(width), scale=np.ones(width), edge=np.inf
        )
        of_keys = pack(slabs.keys, as_they_are, np.float64)
        keys = Keys(of_keys.coordinates, of_keys.boxes)
    if kind == "balls":
        balls = np.zeros((nodes, columns + 1, LANES), precision)
        fit_balls(screen, shape, packed, balls, np.zeros(balls.shape))
    tree = Tree(screen, shape, packed, balls, keys)
    globe = screening.globe_ball(space)
    return TreeIndex(space, frame, router, tree, height, threads, globe, slabs)


def _leaf_size(count: int, columns: int, k: int) -> int:
    """Small leaves pay only where a search visits few of them, and the tree is quick to build."""
    return (2 if count < 1 << 18 and columns < 7 and k < 40 else 4) * RUN


def _pack(
    points: Floats,
    frame: Frame,
    precision: Precision,
    tree: tuple[Ints, layout.Shape],
    threads: int,
    *,
    boxed: bool,
) -> layout.Blocks:
    (order, shape), columns = tree, points.shape[1]
    blocks = int(shape.leaf_blocks[-1])
    coordinates = aligned((blocks + RUN // LANES, columns, LANES), precision)
    packed = layout.Blocks(
        coordinates,
        np.empty(blocks * LANES, np.int32),
        np.empty(blocks, np.uint8),
        aligned((len(shape.node_lanes) if boxed else 0, columns, BOX), precision),
    )
    run_tasks(
        lambda share: layout.pack_leaves(points, order, frame, shape, packed, share),
        shares(len(shape.leaf_lanes), threads),
        threads,
    )
    coordinates[blocks:] = coordinates[blocks - 1]  # a run may read these, so they are real points
    layout.enclose_nodes(shape, packed)
    return packed


def _by_slab(rows: partition.Rows, slabs: Slabs) -> tuple[partition.Rows, Ints]:
    """Slabs as coordinates that outweigh all the others, and the points in their order."""
    numbers = slabs.numbers(slabs.keys)
    width, order = numbers.shape[1], np.lexsort(numbers.T.astype(np.uint16))  # sorts fastest
    scale = np.append(rows.scale, [1e30] * width)
    caps = np.append(rows.caps, [np.inf] * width)
    return partition.Rows(np.hstack([rows.points, numbers]), scale, caps), order


def _rows(space: Space, frame: Frame, kind: str) -> partition.Rows:
    points, scale = space.points, space.metric.factors * frame.unit
    if kind == "unsorted":  # with no spread, parts are simply halved
        scale = np.zeros(len(scale))
    elif space.gappy.any():
        points = np.where(np.isnan(points), frame.center[frame.order.argsort()], points)
    return partition.Rows(points, scale, np.where(space.metric.kinds == CATEGORY, scale, np.inf))


def aligned(shape: tuple[int, ...], precision: type[np.number[Any]]) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * precision().itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(precision).reshape(shape)


def _split(
    rows: partition.Rows, leaf: int, threads: int, order: Ints | None = None
) -> partition.Splits:
    count = len(rows.points)
    names = count // partition.SMALLEST + 1
    splits = partition.Splits(
        np.arange(count, dtype=np.int32) if order is None else order.astype(np.int32),
        np.empty(count, np.int32),
        np.zeros(names * partition.FIELDS, np.int32),
        np.empty(names),
    )

    def split(part: tuple[int, ...], stop_at: int = 0) -> list[list[int]]:
        stack = np.empty((64 + (count // leaf if stop_at else 0), 3), np.int64)
        stack[0] = part
        left_over = partition.split(rows, splits, stack, leaf, stop_at, np.empty(128, np.int64))
        return stack[len(stack) - left_over :].tolist()

    parts = split((0, count, partition.LEFT), count // (2 * threads) if threads > 1 else 0)
    parts.sort(key=lambda part: part[0] - part[1])  # largest first, so that threads end together
    run_tasks(lambda part: split(tuple(part)), parts, threads)
    return splits


def _arrange(splits: partition.Splits) -> tuple[layout.Router, layout.Shape, int]:
    leaves = np.count_nonzero(splits.links[partition.CUT :: partition.FIELDS]) + 1

    def ints(size: int | np.integer) -> Ints:
        return np.empty(size, np.int32)

    router = layout.Router(ints(leaves), np.empty(leaves), ints(2 * leaves))
    shape = layout.Shape(
        ints(leaves * LANES), ints(leaves), ints(leaves), ints(leaves + 1), ints(leaves + 1)
    )
    layout.number_leaves(splits, router, shape, splits.spare)
    nodes, height = layout.group_nodes(router, shape, ints(4 * (leaves + LANES)))
    return (
        router,
        shape._replace(
            children=shape.children[: nodes * LANES].copy(),
            node_lanes=shape.node_lanes[:nodes].copy(),
        ),
        height,
    )
