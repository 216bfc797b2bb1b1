"""How much each chosen neighbor weighs: its tie share, times a weight by distance or by rank."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import SettingError
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.ties import Chosen, choose

# Of u = distance / h, where h is the distance of the (k + 1)-th row.
KERNELS: dict[str, Callable[[Floats, int], Floats]] = {
    "triangular": lambda u, k: 1 - u,
    "epanechnikov": lambda u, k: 1 - u * u,
    "biweight": lambda u, k: np.square(1 - u * u),
    "triweight": lambda u, k: np.square(1 - u * u) * (1 - u * u),
    "cosine": lambda u, k: np.sin(np.pi / 2 * (1 - u)),  # cos(pi u / 2), but exactly 0 at u = 1
    "gaussian": lambda u, k: np.exp(-np.square(u * NormalDist().inv_cdf(1 - 0.5 / (k + 1))) / 2),
}

# Of the rank i = 1..k, with m predictors.
RANK_WEIGHTS: dict[str, Callable[[Floats, int, Any], Floats]] = {
    "rank": lambda i, k, m: k + 1 - i,
    "optimal": lambda i, k, m: (  # Samworth (2012)
        1 + m / 2 - m * (i ** (1 + 2 / m) - (i - 1) ** (1 + 2 / m)) / (2 * k ** (2 / m))
    ),
}

WEIGHTS = ("uniform", "distance", *KERNELS, *RANK_WEIGHTS)


@dataclass(frozen=True)
class Weighting:
    k: int
    weights: str | Callable[[Floats], Any]
    ties: str
    rows: int  # that a query can choose from

    @property
    def rows_needed(self) -> int:
        """How many of the nearest rows a search must find."""
        return min(self.k + (isinstance(self.weights, str) and self.weights in KERNELS), self.rows)


def weigh(found: Neighbors, weighting: Weighting, predictors: int | Ints) -> Chosen:
    """The neighbors that count, and their weights, which are relative: they need not sum to 1."""
    k, scheme = weighting.k, weighting.weights
    neighbors, shares = chosen = choose(found, k, weighting.ties)
    segments, distances = neighbors.segments, neighbors.distances
    if scheme == "uniform":
        return chosen
    if scheme == "distance":
        # 1 / d, in units of the nearest so that it cannot overflow. Exact matches take it all.
        nearest = segments.spread(distances.take(segments.starts))
        weights = np.divide(nearest, distances, out=np.ones(len(nearest)), where=distances > 0)
    elif callable(scheme):
        weights = _share_places(neighbors, _call(scheme, neighbors, k))
    elif scheme in KERNELS:
        h = found.kth_distance(k + 1) if weighting.rows > k else found.kth_distance(k) * (k + 1) / k
        weights = KERNELS[scheme](distances / segments.spread(np.where(h > 0, h, 1.0)), k)
    else:
        by_rank = RANK_WEIGHTS[scheme](np.arange(1.0, k + 1), k, np.reshape(predictors, (-1, 1)))
        weights = _share_places(neighbors, by_rank)
    vanished = segments.sum(weights) == 0
    if vanished.any():
        weights[segments.spread(vanished)] = 1.0
    return Chosen(neighbors, weights if shares is None else weights * shares)


def _places_held(neighbors: Neighbors, k: int) -> tuple[Floats, Floats]:
    """For each entry, the places that it and the entries tied with it begin and end at."""
    segments = neighbors.segments
    counts = np.ones(segments.size) if neighbors.counts is None else neighbors.counts
    after = counts.cumsum()
    before = after - counts
    ties, origin = segments.runs_of(neighbors.distances), segments.spread(before[segments.starts])
    return (
        ties.spread(before[ties.starts]) - origin,
        np.minimum(ties.spread(after[ties.bounds[1:] - 1]) - origin, k),
    )


def _share_places(neighbors: Neighbors, by_place: Floats) -> Floats:
    """Give each entry the mean weight of the places that it shares with those tied with it."""
    queries, k = len(neighbors.segments), by_place.shape[-1]
    running = np.zeros((queries, k + 1))
    running[:, 1:] = by_place.cumsum(axis=-1)
    owners = neighbors.segments.spread(np.arange(queries))
    begin, end = (places.astype(np.int64) for places in _places_held(neighbors, k))
    return (running[owners, end] - running[owners, begin]) / (end - begin)


def _call(function: Callable[[Floats], Any], neighbors: Neighbors, k: int) -> Floats:
    """As in scikit-learn, the function maps a (queries, k) array of distances to weights."""
    begin, end = _places_held(neighbors, k)
    ties = neighbors.segments.runs_of(neighbors.distances).starts
    distances = neighbors.distances[ties].repeat((end - begin)[ties].astype(np.int64))
    shape = (len(neighbors.segments), k)
    weights = np.asarray(function(distances.reshape(shape).copy()), np.float64)
    if weights.shape != shape:
        raise SettingError(
            f"The weights function returned shape {weights.shape} for distances of shape {shape}."
        )
    for place in np.flatnonzero(~(weights >= 0)):
        raise SettingError(
            f"The weights function returned {weights.flat[place]} for distance "
            f"{distances[place]:.6g}. Weights must be 0 or more."
        )
    # Like exact matches under 1 / d, infinite weights take it all.
    largest = weights.max(axis=1, keepdims=True)
    finite = np.isfinite(largest)
    return np.where(
        finite, weights / np.where(finite & (largest > 0), largest, 1), np.isinf(weights)
    )
