"""The ball tree's bounds: a center and a radius for each child, over the plain coordinates."""

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.layout import Blocks, Shape
from knnreg.search.kernels.memory import Pointer, at
from knnreg.search.kernels.norms import accumulate, length_of
from knnreg.search.kernels.simd import LANES, Vector, filled, highest, lane_sum, load, maximum
from knnreg.search.kernels.totals import Screen


@kernel
def fit_balls(screen: Screen, shape: Shape, blocks: Blocks, balls: Array, sums: Floats) -> None:
    """Fill in `balls`: (nodes, columns + 1, 8), the radii last. It and `sums` start as zeros."""
    columns, step = screen.columns, (screen.columns + 1) * LANES
    for stage in range(2):
        for leaf in range(len(shape.leaf_lanes)):
            lane = at(shape.leaf_lanes, 0)[leaf]
            while lane >= 0:
                place = lane // LANES * step + lane % LANES
                ball, total = at(balls, place), at(sums, place)
                for b in range(at(shape.leaf_blocks, 0)[leaf], at(shape.leaf_blocks, 1)[leaf]):
                    points = at(blocks.coordinates, b * columns * LANES)
                    if stage == 0:
                        total[columns * LANES] += LANES
                        for j in range(screen.first_plain, screen.first_general):
                            total[j * LANES] += lane_sum(load(points, j * LANES))
                            ball[j * LANES] = total[j * LANES] / total[columns * LANES]
                    else:
                        radius = reach_from(screen, ball, points)
                        ball[columns * LANES] = max(ball[columns * LANES], radius)
                lane = at(shape.node_lanes, 0)[lane // LANES]


@inline
def reach_from(screen: Screen, center: Pointer, points: Pointer) -> float:
    total = filled(points, 0.0)
    for j in range(screen.first_plain, screen.first_general):
        total = accumulate(screen.norm, total, abs(load(points, j * LANES) - center[j * LANES]))
    if not highest(total) < screen.ceiling:
        return np.inf
    return highest(length_of(screen.norm, total)) / screen.shrink


@inline
def ball_bounds(screen: Screen, balls: Pointer, query: Pointer) -> Vector:
    """By the triangle inequality, no point of a ball has a smaller total."""
    zero = total = filled(query, 0.0)
    for j in range(screen.first_plain, screen.first_general):
        total = accumulate(screen.norm, total, abs(load(balls, j * LANES) - query[j]))
    beyond = length_of(screen.norm, total) * screen.shrink - load(balls, screen.columns * LANES)
    return accumulate(screen.norm, zero, maximum(beyond, 0.0))
