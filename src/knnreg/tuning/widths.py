"""How far off a prediction is likely to be, on each side, judging by its neighborhood."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.model import Model
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.spread import root_mean_square
from knnreg.prediction.weights import Weighting
from knnreg.retrieval import rows_available
from knnreg.sources import Batch, Source

WIDE = 60  # neighbors whose spread is measured, whatever k is
# The signs: the prediction, the neighbors' spread, that below and that above, and their distance.
PREDICTION, DISTANCE, SIGNS = 0, 4, 5
TAIL, SOFTNESS = 0.05, 0.3
PRIOR = 60.0  # rows' worth of pull toward a width in proportion to the spread


def signs_of(model: Model, source: Source) -> Floats:
    """For each query and target, the prediction and what hints at its error: SIGNS numbers."""
    own = model.settings.weighting
    rows = min(WIDE * model.data.typical_count, rows_available(model.data, source.own))
    wide = Weighting(max(1, int(rows)), "triangular")
    want = model.want([own, wide], own=source.own)._replace(least=own.k)
    lookup = model.lookup(want, by_row=True, own=source.own)
    signs = np.full((source.size, len(lookup.targets), SIGNS), np.nan)

    def consume(nearby: Neighbors, batch: Batch) -> None:
        near, far = (model.comparables(nearby, each, batch, lookup) for each in (own, wide))
        (close, weights), (around, wide_weights) = near.chosen, far.chosen
        distances = weighted_mean(close.segments, close.distances, weights)
        for j, (targets, wide_targets) in enumerate(zip(near.targets, far.targets, strict=True)):
            means = weighted_mean(close.segments, targets, weights)
            spread = root_mean_square(
                close.segments, targets - close.segments.spread(means), weights
            )
            offsets = wide_targets - around.segments.spread(means)
            sides = [
                root_mean_square(around.segments, side(offsets, 0), wide_weights)
                for side in (np.minimum, np.maximum)
            ]
            batch.store(
                signs[:, j], nearby.queries, np.column_stack([means, spread, *sides, distances])
            )

    model.search(source, want, lookup, consume)
    signs[..., PREDICTION] = model.held_in_range(signs[..., PREDICTION])
    return signs


class Widths(NamedTuple):
    """Two log-linear models of one target's errors: below the prediction, and above it."""

    floors: Floats  # added to each sign before its logarithm is taken
    levels: Floats  # quantiles of the predictions
    low: Floats  # the features' range, to which they are held
    high: Floats
    coefficients: Floats  # (2, features)

    @classmethod
    def fit(cls, signs: Floats, errors: Floats, *, shaped: bool) -> "Widths":
        """The errors are targets less predictions. Unless `shaped`, the prior stands."""
        typical = np.abs(errors).mean() or 1.0
        floors = np.array([0, *[typical / 10] * 3, signs[:, DISTANCE].mean() / 10 or 1.0])
        levels = np.unique(np.quantile(signs[:, PREDICTION], np.linspace(0, 1, 9)))
        blank = cls(floors, levels, np.array(-np.inf), np.array(np.inf), np.empty(0))
        features = blank._features(signs)
        prior = np.array([[0, 0.2, 0.5, 0.1, 0, 0, 0], [0, 0.2, 0.1, 0.5, 0, 0, 0]])
        fitted = [
            _tail_regression(features, side * errors / typical, start)
            for side, start in zip((-1, 1), prior, strict=True)
        ]
        return cls(
            floors,
            levels,
            features.min(axis=0),
            features.max(axis=0),
            np.array(fitted) if shaped else prior,
        )

    def _features(self, signs: Floats) -> Floats:
        ranks = np.interp(signs[:, PREDICTION], self.levels, np.linspace(-1, 1, len(self.levels)))
        logs = np.log1p(signs[:, 1:] / self.floors[1:]) - 2
        return np.clip(
            np.column_stack([np.ones(len(signs)), logs, ranks, ranks * ranks]), self.low, self.high
        )

    def of(self, signs: Floats) -> Floats:
        """With shape (queries, 2), in units that a conformal multiplier will fix."""
        return np.exp(np.einsum("ij,kj->ik", self._features(signs), self.coefficients))


def _tail_regression(features: Floats, errors: Floats, prior: Floats) -> Floats:
    """A smoothed quantile regression for the logarithm of the width that TAIL of the errors pass.

    It takes damped Newton steps, with a ridge toward the prior on all but the intercept.
    """
    ridge, logs = np.diag([1e-9, *[PRIOR] * (len(prior) - 1)]), np.log(np.maximum(errors, 1e-9))
    coefficients, information = prior.copy(), features.T @ features + ridge
    coefficients[0] = max(np.quantile(logs - features @ prior, 1 - TAIL), -7)
    for _ in range(40):
        beyond = (1 + np.tanh((logs - features @ coefficients) / SOFTNESS)) / 2
        pull = features.T @ (beyond / TAIL - 1) * 0.4 - ridge @ (coefficients - prior)
        coefficients += np.linalg.solve(information, pull) / 2
    return coefficients
