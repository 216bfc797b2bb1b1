"""Predicts a fold for every k, weighting and adjustment, from one search."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjuster import Adjust
from knnreg.arrays import Floats
from knnreg.model import Model
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.running import can_run, running_means
from knnreg.prediction.ties import Chosen
from knnreg.prediction.weights import Context, Weighting
from knnreg.sources import Batch, Source

FEWEST_FOR_SLOPES = 12  # neighbors, when k is ours to choose


class Grid(NamedTuple):
    ks: Sequence[int]
    schemes: Sequence[Any]
    adjusts: Sequence[Adjust] = (Adjust(),)
    thrifty: bool = False  # skip the slopes where they are known not to help

    def adjusts_for(self, k: int, scheme: Any) -> list[Adjust]:
        skip = self.thrifty and (k < FEWEST_FOR_SLOPES or scheme == "distance")
        return [adjust for adjust in self.adjusts if not (skip and adjust.linear)]

    def candidates(self) -> list[tuple[int, Any, Adjust]]:
        pairs = product(self.schemes, self.ks)
        return [
            (k, scheme, adjust) for scheme, k in pairs for adjust in self.adjusts_for(k, scheme)
        ]


def predict_grid(model: Model, source: Source, grid: Grid) -> Floats:
    """With shape (queries, candidates, targets); NaN for a query with nothing to compare."""
    weightings = [
        [Weighting(k, scheme, model.settings.ties) for k in grid.ks] for scheme in grid.schemes
    ]
    want = model.want([w for some in weightings for w in some], own=source.own)
    adjusting = any(a.active for a in grid.adjusts)
    lookup = model.lookup(want, by_row=adjusting, own=source.own)
    context = Context(lambda queries: queries, lookup.exposure)
    results = np.full((source.size, len(grid.candidates()), len(lookup.targets)), np.nan)

    def columns(nearby: Neighbors, batch: Batch) -> Iterator[Floats]:
        shifts = _trend_shifts(model, nearby, batch) if adjusting else []
        for some in weightings:
            if not adjusting and can_run(some[0], context):
                yield running_means(nearby, grid.ks, some[0], context, lookup.targets)
                continue
            for weighting in some:
                chosen = neighbors, weights = model.chosen(nearby, weighting, batch.queries, lookup)
                if adjusting:
                    places = neighbors.segments.positions_from(nearby.segments.starts)
                    adjusts = grid.adjusts_for(weighting.k, weighting.scheme)
                    yield _adjusted_means(
                        model, chosen, batch, [each.take(places) for each in shifts], adjusts
                    )
                else:
                    means = [
                        weighted_mean(neighbors.segments, y.take(neighbors.ids), weights)
                        for y in lookup.targets
                    ]
                    yield np.transpose(means)[:, None]

    def consume(nearby: Neighbors, batch: Batch) -> None:
        batch.store(results, nearby.queries, np.concatenate(list(columns(nearby, batch)), axis=1))

    model.search(source, want, lookup, consume)
    return results


def _trend_shifts(model: Model, nearby: Neighbors, batch: Batch) -> list[Floats]:
    adjuster = model.adjuster
    assert adjuster is not None
    subjects = model.subjects(batch)
    return [
        adjuster.trend_shifts(j, Chosen(nearby, None), subjects) for j in range(len(adjuster.links))
    ]


def _adjusted_means(
    model: Model, chosen: Chosen, batch: Batch, trend_shifts: list[Floats], adjusts: list[Adjust]
) -> Floats:
    adjuster, (neighbors, weights) = model.adjuster, chosen
    assert adjuster is not None
    means = np.empty((len(neighbors.queries), len(adjusts), len(trend_shifts)))
    for j, by_trend in enumerate(trend_shifts):
        link, by_slopes = adjuster.links[j], dict[tuple[float, float], Floats]()
        for share in {adjust.additive for adjust in adjusts if adjust.linear}:
            ridges = [
                adjust.linear for adjust in adjusts if adjust.linear and adjust.additive == share
            ]
            _, shifts = adjuster.slope_shifts(j, chosen, batch.subjects, share * by_trend, ridges)
            by_slopes |= {(share, ridge): each for ridge, each in zip(ridges, shifts, strict=True)}
        for i, (share, ridge, _) in enumerate(adjusts):
            moved = share * by_trend + (by_slopes[share, ridge] if ridge else 0)
            targets = adjuster.shifted(j, neighbors.ids, moved)
            means[:, i, j] = np.clip(
                weighted_mean(neighbors.segments, targets, weights), link.low, link.high
            )
    return means
