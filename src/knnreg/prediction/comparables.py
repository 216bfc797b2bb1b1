"""A query's comparables: its neighbors, their weights and their adjusted targets."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.adjuster import Adjusted, Adjuster, Differences, Surfaced
from knnreg.arrays import Floats
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.statistics import (
    root_mean_square,
    weighted_mean,
    weighted_median,
    weighted_quantiles,
)
from knnreg.prediction.weights import Weighting, weigh


class Comparables(NamedTuple):
    """For some queries and one target. The arrays have an entry for each neighbor."""

    neighbors: Neighbors
    weights: Floats | None  # relative; None if all are alike
    targets: Floats  # adjusted, if the model does so
    adjusted: Adjusted | None = None  # how
    limits: tuple[Any, Any] | None = None  # to which an adjusted result is held
    mixed: tuple[Surfaced, Floats] | None = None  # a surface, and its part in each weight
    median: bool = False  # in place of the mean
    at_edge: Floats | None = None  # the targets before a trend carried them past the training range

    def average(self, values: Floats) -> Floats:
        return weighted_mean(self.neighbors.segments, values, self.weights)

    def center(self) -> Floats:
        statistic = weighted_median if self.median else weighted_mean
        return statistic(self.neighbors.segments, self.targets, self.weights)

    def prediction(self) -> Floats:
        return self.center() if self.limits is None else np.clip(self.center(), *self.limits)

    def quantiles(self, shares: Floats) -> Floats:
        found = weighted_quantiles(self.neighbors.segments, self.targets, self.weights, shares)
        return found if self.limits is None else np.clip(found.T, *self.limits).T

    def deviation(self) -> Floats:
        """Of the population: the weights divide, with no correction for their number."""
        segments = self.neighbors.segments
        offsets = self.targets - segments.spread(self.average(self.targets))
        return root_mean_square(segments, offsets, self.weights)


def compare(
    nearby: Nearby,
    weightings: Sequence[Weighting],
    adjuster: Adjuster | None,
    adjusts: Callable[[Weighting], Sequence[Adjust]] | None = None,
) -> Iterator[Comparables]:
    """For each weighting, each of its `adjusts` (by default the adjuster's own) and each target."""
    differences = None if adjuster is None else Differences(adjuster.among(nearby), nearby)
    for weighting in weightings:
        neighbors, weights = weigh(nearby, weighting)
        median = weighting.statistic == "median"
        if adjuster is None or differences is None:
            for target in range(len(nearby.rows.targets)):
                targets = nearby.rows.targets[target].take(neighbors.ids)
                yield Comparables(neighbors, weights, targets, median=median)
            continue
        wanted = adjusts(weighting) if adjusts else [adjuster.adjust]
        count = len(nearby.rows.targets)
        by_target = [differences.adjusted(j, neighbors, weights, wanted) for j in range(count)]
        surface = adjuster.adjust.surface
        for each in zip(*by_target, strict=True):
            for target, adjusted in enumerate(each):
                carried = differences.carried(target)
                limits = differences.limits(target, carried)
                comparables = Comparables(
                    neighbors, weights, adjusted.targets, adjusted, limits, median=median
                )
                if surface is not None:
                    surfaced = differences.by_surface[target]
                    comparables = _mixed(comparables, nearby.neighbors, surfaced, surface.share)
                if carried is not None:
                    at_edge = comparables.targets
                    moved = differences.carry(target, carried, comparables.neighbors, at_edge)
                    comparables = comparables._replace(targets=moved, at_edge=at_edge)
                yield comparables


def _mixed(plain: Comparables, found: Neighbors, surfaced: Surfaced, share: float) -> Comparables:
    """One list, whose mean is the two means mixed. Both are of the nearest of those found."""
    own, inner = plain.neighbors.segments, surfaced.places - found.segments.starts[:, None]
    neighbors = found.up_to(found.segments.starts + np.maximum(own.lengths, inner.max(axis=1) + 1))
    starts, size = neighbors.segments.starts, neighbors.segments.size
    shares = np.where(surfaced.weights.any(axis=1), share, 0)
    given = np.ones(own.size) if plain.weights is None else plain.weights
    weights, targets, places = np.zeros(size), np.zeros(size), own.positions_from(starts)
    weights[places] = given * own.spread((1 - shares) / own.sum(given))
    targets[places] = plain.targets
    filled = inner == np.arange(inner.shape[1])
    places, added = (starts[:, None] + inner)[filled], (surfaced.weights * shares[:, None])[filled]
    weights[places] += added
    parts = np.zeros(size)  # a row with no weight is shown as the surface moves it, if it does
    moved = neighbors.segments.spread(shares > 0)[places] * 1.0
    parts[places] = np.divide(added, weights[places], out=moved, where=weights[places] > 0)
    targets[places] += parts[places] * (surfaced.targets[filled] - targets[places])
    return plain._replace(
        neighbors=neighbors, weights=weights, targets=targets, mixed=(surfaced, parts)
    )


def summarize(
    statistic: Callable[[Comparables], Floats],
    weightings: Sequence[Weighting],
    adjuster: Adjuster | None,
    shape: tuple[int, ...],
    nearby: Nearby,
) -> tuple[Floats]:
    """The statistic for each weighting and target, in this shape for each query."""
    results = list(map(statistic, compare(nearby, weightings, adjuster)))
    whole = results[0] if len(results) == 1 else np.stack(results, axis=-1)
    return (whole.reshape(-1, *shape) if shape else whole,)
