"""Walks an HNSW graph: a beam of the nearest points goes down its layers, sparsest first."""

from typing import NamedTuple

from knnreg.arrays import Array, Ints
from knnreg.search.kernels.jit import inline, kernel
from knnreg.search.kernels.memory import Pointer, at, prefetch
from knnreg.search.kernels.simd import LANES, filled, lane_sum, load, load_floats, multiply_add

STRIDE = 2 * LANES  # coordinates are padded with zeros to a multiple of this
MOST_QUERIES = 255  # in one call, since each marks the points that it has seen with its own byte
LINE = 64  # bytes of cache


class Layers(NamedTuple):
    """A point has 2 * `degree` slots for links in layer 0, then `degree` in each of its others."""

    coordinates: Array  # (points, columns), in int8 or float32
    links: Ints  # -1 from the first slot of a layer that is not in use
    starts: Ints  # of each point's slots, and then the end of the last
    degree: int
    entry: int  # a point in the top layer
    top: int


class Beam(NamedTuple):
    """The nearest points so far, in order. One whose links have been followed is held as ~point."""

    points: Ints
    squares: Array
    seen: Array  # a byte for each point of the graph, 0 at first
    fresh: Ints  # room for one point's links


@inline
def square(layers: Layers, point: int, query: Pointer) -> float:
    columns = layers.coordinates.shape[1]
    row = at(layers.coordinates, point * columns)
    even = odd = filled(query, 0.0)
    for j in range(0, columns, STRIDE):
        gaps = load_floats(row, j) - load(query, j)
        even = multiply_add(gaps, gaps, even)
        gaps = load_floats(row, j + LANES) - load(query, j + LANES)
        odd = multiply_add(gaps, gaps, odd)
    return lane_sum(even + odd)


@inline
def unseen_links(layers: Layers, point: int, layer: int, beam: Beam, mark: int) -> int:
    """List and count them. All their coordinates are sent for before any is needed."""
    starts, seen, fresh = at(layers.starts, point), at(beam.seen, 0), at(beam.fresh, 0)
    first = starts[0] + (layer + 1) * layers.degree if layer else starts[0]
    count = 0
    for slot in range(first, min(starts[0] + (layer + 2) * layers.degree, starts[1])):
        other = at(layers.links, 0)[slot]
        if other < 0:
            break
        fresh[count] = other
        count += seen[other] != mark
        seen[other] = mark
    columns = layers.coordinates.shape[1]
    for i in range(count):
        for j in range(0, columns, LINE // layers.coordinates.itemsize):
            prefetch(at(layers.coordinates, fresh[i] * columns + j))
    return count


@inline
def cross(layers: Layers, layer: int, query: Pointer, beam: Beam, size: int, mark: int) -> int:
    """Follow the links of the beam's points until none leads nearer. Returns its new size."""
    points, squares, following = at(beam.points, 0), at(beam.squares, 0), 0
    # One point would do in the sparse layers, but it is easily trapped in the wrong cluster.
    width = min(len(beam.points), 4 + len(beam.points) // 8) if layer else len(beam.points)
    while following < size:
        point = points[following]
        points[following] = ~point
        for i in range(unseen_links(layers, point, layer, beam, mark)):
            other = at(beam.fresh, 0)[i]
            tried = square(layers, other, query)
            if size < width or tried < squares[size - 1]:
                prefetch(at(layers.starts, other))
                size = min(size + 1, width)
                place = size - 1
                while place and squares[place - 1] > tried:
                    points[place], squares[place] = points[place - 1], squares[place - 1]
                    place -= 1
                points[place], squares[place] = other, tried
                following = min(following, place)
        while following < size and points[following] < 0:
            following += 1
        if following + 1 < size and points[following + 1] >= 0:
            prefetch(at(layers.links, at(layers.starts, 0)[points[following + 1]]))
    for i in range(size):
        points[i] = ~points[i]
    return size


@kernel
def walk(layers: Layers, queries: Array, beam: Beam, nearest: Ints) -> None:
    """Fill each query's row of `nearest`, as far as it finds points."""
    points, squares = at(beam.points, 0), at(beam.squares, 0)
    for number in range(len(queries)):
        query, mark, size = at(queries, number * queries.shape[1]), number + 1, 1
        points[0], squares[0] = layers.entry, square(layers, layers.entry, query)
        at(beam.seen, 0)[layers.entry] = mark
        for layer in range(layers.top, -1, -1):
            size = cross(layers, layer, query, beam, size, mark)
        for i in range(min(size, nearest.shape[1])):
            at(nearest, number * nearest.shape[1])[i] = points[i]
