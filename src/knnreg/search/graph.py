"""An HNSW graph as plain arrays, which a model file can hold, and its building by faiss."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Ints
from knnreg.errors import MissingExtraError
from knnreg.search.threads import thread_count
from knnreg.segments import Segments

DEGREE = 24  # links of a point in each layer, and twice as many in the lowest
BUILDING_EFFORT = 24
STEP = 1 << 22  # coordinates added between two chances to hear Ctrl-C
GROUPS = 1 << 12  # of links, renumbered at once
MOST_LAYERS, MOST_EFFORT = 32, 8192


class Graph(NamedTuple):
    """The links are laid out as in `kernels/graph.py`."""

    links: Ints
    layers: Ints  # how many each point is in; empty if the search is exact after all
    degree: int
    in_bytes: bool  # it is walked on coordinates that are rounded to bytes
    checksum: int  # of the points that it links
    k: int
    effort: int  # the width of the beam, for the k nearest
    recall: float

    def starts(self) -> Ints:
        return np.append(0, np.cumsum(self.layers + 1, dtype=np.int64) * self.degree)

    def is_sound(self) -> bool:
        """Whether a walk will stay within the arrays, as it must be shown to if they were read."""
        links, layers = self.links, self.layers
        return bool(
            all(each.ndim == 1 and each.dtype == np.int32 for each in (links, layers))
            and all(type(each) is int for each in (self.degree, self.k, self.effort))
            and 1 <= self.degree <= MOST_EFFORT
            and 1 <= self.k <= self.effort <= MOST_EFFORT
            and 0 <= self.recall <= 1
            and ((layers >= 1) & (layers <= MOST_LAYERS)).all()
            and len(links) == self.starts()[-1]
            and links.min(initial=-1) >= -1
            and links.max(initial=-1) < len(layers)
        )


NO_GRAPH = Graph(np.empty(0, np.int32), np.empty(0, np.int32), DEGREE, False, 0, 1, 1, 1.0)


class Approximation(NamedTuple):
    """What is asked of an approximate search."""

    k: int
    recall: float
    n_jobs: int | None = None
    graph: Graph | None = None  # that was built for it before


def require_faiss() -> Any:
    try:
        import faiss
    except ImportError:
        raise MissingExtraError.of('algorithm="hnsw"', "hnsw") from None
    return faiss


class Builder:
    """The same points in the same order give the same graph, on any number of threads."""

    def __init__(self, coordinates: Array, n_jobs: int | None) -> None:
        faiss, columns = require_faiss(), coordinates.shape[1]
        if coordinates.dtype == np.int8:
            signed_bytes = faiss.ScalarQuantizer.QT_8bit_direct_signed
            self.index = faiss.IndexHNSWSQ(columns, signed_bytes, DEGREE)
        else:
            self.index = faiss.IndexHNSWFlat(columns, DEGREE)
        self.index.hnsw.efConstruction = BUILDING_EFFORT
        self.faiss = faiss
        self.coordinates = coordinates
        self.threads = thread_count(n_jobs)
        self.added = np.empty(0, np.int32)

    def add(self, points: Ints) -> None:
        """From a thread of its own: OpenMP's threads then end with it, so `fork` stays safe."""
        step = max(1, STEP // self.coordinates.shape[1])
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self.faiss.omp_set_num_threads, self.threads)
            for start in range(0, len(points), step):
                some = self.coordinates[points[start : start + step]].astype(np.float32)
                thread.submit(self.index.add, some).result()
        self.added = np.append(self.added, points.astype(np.int32))

    def linked(self, graph: Graph) -> Graph:
        """With the links so far, by our numbers. A point that is not added yet has none."""
        hnsw, count = self.index.hnsw, len(self.coordinates)
        # faiss lays its links out as we do, in groups of DEGREE, but in the order of adding.
        groups = self.faiss.vector_to_array(hnsw.neighbors).reshape(-1, DEGREE)
        layers = np.ones(count, np.int32)
        layers[self.added] = self.faiss.vector_to_array(hnsw.levels)
        graph = graph._replace(layers=layers)
        starts = graph.starts() // DEGREE
        places = Segments.of_lengths(layers[self.added] + 1).positions_from(starts[self.added])
        links = np.full((starts[-1], DEGREE), -1, np.int32)
        numbers = np.append(self.added, np.int32(-1))
        for start in range(0, len(groups), GROUPS):
            links[places[start : start + GROUPS]] = numbers.take(groups[start : start + GROUPS])
        return graph._replace(links=links.ravel())
