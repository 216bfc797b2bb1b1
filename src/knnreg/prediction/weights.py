"""How much each chosen neighbor weighs: its tie share, times a weight by distance or by rank."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import NoExposureError, SettingError
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.neighbors import Neighbors
from knnreg.prediction.ties import Chosen, choose
from knnreg.segments import Segments

# Of u = distance / h, where h is the distance of the (k + 1)-th row, or the radius.
KERNELS: dict[str, Callable[[Floats, int], Floats]] = {
    "triangular": lambda u, k: 1 - u,
    "cubic": lambda u, k: np.square(1 - u) * (1 - u),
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
RADIUS_WEIGHTS = ("uniform", "distance", *(name for name in KERNELS if name != "gaussian"))


NO_EXPOSURE = "The rows that would decide {query} have no exposure. Drop the rows with none."


class Weighting(NamedTuple):
    k: int
    scheme: str | Callable[[Any], Any]
    ties: str = "average"
    radius: float | None = None  # if given, every row found is chosen
    statistic: str = "mean"  # of the weighted targets
    decay: float = 1  # the power of the distance, under the scheme "distance"

    @property
    def rows_needed(self) -> int:
        """How many of the nearest rows a search must find."""
        is_kernel = isinstance(self.scheme, str) and self.scheme in KERNELS
        return self.k + 1 if is_kernel else self.k


def weigh(nearby: Nearby, weighting: Weighting) -> Chosen:
    """The neighbors that count, and their weights, which are relative: they need not sum to 1."""
    if weighting.radius is None:
        neighbors, weights = choose(nearby, weighting.k, weighting.ties)
    else:
        neighbors, weights = nearby.neighbors, nearby.neighbors.counts
    if weighting.scheme != "uniform":
        by_scheme = scheme_weights(nearby, neighbors, weighting)
        weights = by_scheme if weights is None else weights * by_scheme
    if nearby.rows.exposure is not None:
        exposure = nearby.rows.exposure.take(neighbors.ids)
        weights = exposure if weights is None else weights * exposure
        if queries := neighbors.queries[neighbors.segments.sum(weights) == 0].tolist():
            raise NoExposureError(NO_EXPOSURE, min(queries), queries)
    return Chosen(neighbors, weights)


def scheme_weights(nearby: Nearby, chosen: Neighbors, weighting: Weighting) -> Floats:
    k = weighting.k
    scheme = weighting.scheme
    segments = chosen.segments
    distances = chosen.distances
    if scheme == "uniform":
        return np.ones(segments.size)
    if scheme == "distance":
        # 1 / d, in units of the nearest so that it cannot overflow. Exact matches take it all.
        nearest = segments.spread(distances.take(segments.starts))
        ratios = np.divide(nearest, distances, out=np.ones(len(nearest)), where=distances > 0)
        return ratios if weighting.decay == 1 else ratios**weighting.decay
    if callable(scheme) and weighting.radius is not None:
        weights = _call_ragged(scheme, chosen)
    elif callable(scheme):
        weights = _share_places(chosen, _call(scheme, chosen, k))
    elif scheme in KERNELS:
        h = segments.spread(bandwidths(nearby.neighbors, weighting))
        weights = KERNELS[scheme](np.minimum(distances / np.where(h > 0, h, 1.0), 1), k)
    else:
        predictors = nearby.batch.encoder.predictors(nearby.batch.points, chosen.queries)[:, None]
        weights = _share_places(chosen, RANK_WEIGHTS[scheme](np.arange(1.0, k + 1), k, predictors))
    vanished = segments.sum(weights) == 0
    if vanished.any():
        weights[segments.spread(vanished)] = 1.0
    return weights


def bandwidths(found: Neighbors, weighting: Weighting) -> Floats:
    if weighting.radius is not None:
        return np.full(len(found.queries), weighting.radius)
    k = weighting.k
    h, has_next = found.kth_distance(k + 1), found.hold(k + 1)
    if has_next.all():
        return h
    rows = np.where(found.hold(k), k, found.rows)  # a rule may leave fewer than k
    return np.where(has_next, h, found.kth_distance(k) * (rows + 1) / rows)


def _places_held(neighbors: Neighbors, k: int) -> tuple[Floats, Floats]:
    """For each run of tied entries, the places that it begins and ends at."""
    segments, ties = neighbors.segments, neighbors.ties
    counts = np.ones(segments.size) if neighbors.counts is None else neighbors.counts
    ends = np.minimum(segments.running(counts, k).take(ties.bounds[1:] - 1), k)
    begins = np.roll(ends, 1)
    begins[ties.starts.searchsorted(segments.starts)] = 0
    return begins, ends


def _share_places(neighbors: Neighbors, by_place: Floats) -> Floats:
    """Give each entry the mean weight of the places that it shares with those tied with it."""
    queries, k = len(neighbors.segments), by_place.shape[-1]
    padded = np.zeros((queries, k + 1))
    padded[:, :k] = by_place
    before = np.zeros((queries, k + 1))
    before[:, 1:] = by_place.cumsum(axis=-1)
    owners = neighbors.segments.owners().take(neighbors.ties.starts)
    begins, ends = _places_held(neighbors, k)
    first, last = begins.astype(np.int64), ends.astype(np.int64)
    total = before[owners, last] - before[owners, first]
    total += (ends - last) * padded[owners, last] - (begins - first) * padded[owners, first]
    within_one = ends <= first + 1
    means = np.where(
        within_one, padded[owners, first], total / np.where(within_one, 1, ends - begins)
    )
    return neighbors.ties.spread(means)


def _call(function: Callable[[Floats], Any], neighbors: Neighbors, k: int) -> Floats:
    """As in scikit-learn, the function maps a (queries, k) array of distances to weights."""
    places = neighbors.segments.place_of(np.arange(1, k + 1)[:, None], neighbors.counts)
    distances = np.ascontiguousarray(neighbors.distances.take(places).T)
    weights = np.asarray(function(distances.copy()), np.float64)
    if weights.shape != distances.shape:
        raise SettingError(
            f"The weights function returned shape {weights.shape} for distances of shape "
            f"{distances.shape}."
        )
    segments = Segments(np.arange(0, weights.size + 1, k))
    return _tamed(segments, weights.ravel(), distances.ravel()).reshape(distances.shape)


def _call_ragged(function: Callable[[Any], Any], neighbors: Neighbors) -> Floats:
    """Within a radius, it maps an object array, with the distances of each query, to the like."""
    segments = neighbors.segments
    parts = np.split(neighbors.distances.copy(), segments.bounds[1:-1])
    returned = function(np.fromiter(parts, object, len(parts)))
    weights = [np.broadcast_to(each, len(part)) for each, part in zip(returned, parts, strict=True)]
    return _tamed(segments, np.concatenate(weights).astype(np.float64), neighbors.distances)


def _tamed(segments: Segments, weights: Floats, distances: Floats) -> Floats:
    if not (weights >= 0).all():
        place = (weights >= 0).argmin()
        raise SettingError(
            f"The weights function returned {weights[place]} for distance {distances[place]:.6g}. "
            "Weights must be 0 or more."
        )
    # Like exact matches under 1 / d, infinite weights take it all.
    largest = segments.spread(segments.reduce(np.maximum, weights))
    finite = np.isfinite(largest)
    return np.where(
        finite, weights / np.where(finite & (largest > 0), largest, 1), np.isinf(weights)
    )
