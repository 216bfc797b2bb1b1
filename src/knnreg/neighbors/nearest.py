"""The neighbors themselves, as scikit-learn's `kneighbors` and `radius_neighbors` return them.

Every row counts once here, whatever its sample weight, except that a weight of 0 removes it.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from knnreg.arrays import Array
from knnreg.neighbors.nearby import Nearby, Question, Search
from knnreg.tables.cells import objects

NEAREST, ROWS = range(2)


def k_nearest(k: int) -> Question:
    """The distances and rows of exactly k neighbors: nearest first, then earliest first."""
    search = Search(k, k, singly=k, counted=False)
    return Question(search, partial(_first, k), [np.full(k, np.nan), np.full(k, -1, np.intp)])


def _first(k: int, nearby: Nearby) -> tuple[Array, Array]:
    nearest = nearby.neighbors.first(k)
    return nearest.distances.reshape(-1, k), nearby.row_numbers(nearest.ids).reshape(-1, k)


def within_radius(radius: Any) -> Question:
    """For each query an array of distances and one of rows, in the order of `k_nearest`."""
    blanks = [objects([np.empty(0, kind)]).reshape(()) for kind in (float, np.intp)]
    return Question(Search(counted=False, radius=radius), _all, blanks)


def _all(nearby: Nearby) -> list[Array]:
    neighbors = nearby.neighbors
    parts = [slice(*ends) for ends in pairwise(neighbors.segments.bounds.tolist())]
    rows = nearby.row_numbers(neighbors.ids).astype(np.intp)
    return [objects([flat[part] for part in parts]) for flat in (neighbors.distances, rows)]


def with_surroundings(question: Question) -> Question:
    """The question, with one more array: each query's NEAREST distance, and the ROWS found."""

    def read(nearby: Nearby) -> list[Array]:
        neighbors = nearby.neighbors
        nearest = neighbors.distances.take(neighbors.segments.starts)
        return [*question.read(nearby), np.column_stack([nearest, neighbors.rows])]

    return Question(question.search, read, [*question.blanks, np.full(2, np.nan)])
