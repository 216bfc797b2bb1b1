"""The neighbors themselves, as scikit-learn's `kneighbors` and `radius_neighbors` return them.

Every row counts once here, whatever its sample weight, except that a weight of 0 removes it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.model import Model
from knnreg.prediction.neighbors import Neighbors
from knnreg.retrieval import Retrieval, Want, check_k
from knnreg.sources import Batch, Source
from knnreg.tables.cells import objects


def _visit(
    model: Model, source: Source, want: Want, consume: Callable[[Neighbors, Batch], None]
) -> None:
    training = model.training.unweighted
    lookup = training.by_row(want.rows + 1 if want.radius is None else np.inf)
    Retrieval(model.locator, training, lookup, source, want, consume).run(model.settings.n_jobs)


def k_nearest(model: Model, X: Any, k: int) -> tuple[Floats, Ints]:
    """The distances and rows of exactly k neighbors: nearest first, then earliest first."""
    source = model.source(X)
    check_k(k, model.training.unweighted.data, source.own)
    distances, rows = np.empty((source.size, k)), np.empty((source.size, k), np.intp)

    def consume(nearby: Neighbors, batch: Batch) -> None:
        nearest = nearby.first(k)
        batch.store(distances, nearest.queries, nearest.distances.reshape(-1, k))
        batch.store(rows, nearest.queries, nearest.ids.reshape(-1, k))

    _visit(model, source, Want(int(k), int(k)), consume)
    return distances, rows


def within_radius(model: Model, source: Source, radius: Any) -> tuple[Array, Array]:
    """For each query an array of distances and one of rows, in the order of `k_nearest`."""
    distances = objects([np.empty(0)] * source.size)
    rows = objects([np.empty(0, np.intp)] * source.size)

    def consume(nearby: Neighbors, batch: Batch) -> None:
        bounds = nearby.segments.bounds.tolist()
        parts = list(map(slice, bounds, bounds[1:]))
        for out, flat in ((distances, nearby.distances), (rows, nearby.ids.astype(np.intp))):
            batch.store(out, nearby.queries, objects([flat[part] for part in parts]))

    _visit(model, source, Want(radius=radius), consume)
    return distances, rows
