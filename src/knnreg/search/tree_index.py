"""Builds the index that the KD-tree search and the scan share."""

from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Ints
from knnreg.search.contract import Queries, Space
from knnreg.search.kernels import layout, partition
from knnreg.search.kernels.screen import BOX, Frame, Probes, make_probes
from knnreg.search.kernels.simd import LANES
from knnreg.search.kernels.tree import RUN, Tree
from knnreg.search.screening import Precision, caps_of, screen_for
from knnreg.search.threads import run_tasks

THREADED = 1 << 15  # points; a smaller index is built before a thread could start


@dataclass(frozen=True)
class TreeIndex:
    frame: Frame
    router: layout.Router
    tree: Tree
    height: int

    @property
    def precision(self) -> Precision:
        return self.tree.blocks.coordinates.dtype.type

    def visits(self, queries: Queries) -> Ints:
        visits = np.empty(len(queries.points), np.int64)
        layout.find_homes(self.router, queries.points, visits)
        return visits

    def probes(self, space: Space, queries: Queries) -> Probes:
        count = len(queries.points)
        probes = Probes(
            np.empty(queries.points.shape, self.precision), np.empty(count), np.empty(count)
        )
        make_probes(self.frame, space.metric, queries, probes)
        return probes


def build_index(space: Space, precision: Precision, threads: int, *, sort: bool) -> TreeIndex:
    """Without `sort` the points keep their order: quick to build, but good only for a scan."""
    count, columns = space.points.shape
    threads = threads if count * max(1, columns // 4) >= THREADED else 1
    frame, screen = screen_for(space, precision)
    scale = frame.scale if sort else np.zeros(columns)  # with no spread, parts are simply halved
    leaf = 32 * RUN if not sort else RUN if columns <= 6 else 2 * RUN
    splits = _split(partition.Rows(space.points, scale, caps_of(space, scale)), leaf, threads)
    router, shape, height = _arrange(splits)

    blocks, leaves = int(shape.leaf_blocks[-1]), len(shape.leaf_lanes)
    coordinates = _aligned((blocks + RUN // LANES, columns, LANES), precision)
    coordinates[blocks:] = 0
    packed = layout.Blocks(
        coordinates,
        np.empty(blocks * LANES, np.int32),
        np.empty(blocks, np.uint8),
        _aligned((len(shape.node_lanes), columns, BOX), precision),
    )
    run_tasks(
        lambda share: layout.pack_leaves(space.points, splits.order, frame, shape, packed, share),
        [(leaves * i // threads, leaves * (i + 1) // threads) for i in range(threads)],
        threads,
    )
    layout.enclose_nodes(shape, packed)
    return TreeIndex(frame, router, Tree(screen, shape, packed), height)


def _aligned(shape: tuple[int, int, int], precision: Precision) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    size = shape[0] * shape[1] * shape[2] * precision().itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(precision).reshape(shape)


def _split(rows: partition.Rows, leaf: int, threads: int) -> partition.Splits:
    count = len(rows.points)
    names = count // partition.SMALLEST + 1
    splits = partition.Splits(
        np.arange(count, dtype=np.int32),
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
