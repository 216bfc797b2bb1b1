"""How far off a prediction is likely to be, on each side, judging by its neighborhood."""

from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjuster import Adjuster
from knnreg.arrays import Floats
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.statistics import root_mean_square
from knnreg.prediction.comparables import compare
from knnreg.prediction.weights import Weighting

WIDE = 60  # neighbors whose spread is measured, whatever k is
# The features: the prediction; the neighbors' spread, that below and that above; their distance.
PREDICTION, DISTANCE, FEATURES = 0, 4, 5
TAIL, SOFTNESS = 0.05, 0.3
PRIOR = 60.0  # rows' worth of pull toward a width in proportion to the spread


def error_features(
    own: Weighting, wide: Weighting, adjuster: Adjuster | None, nearby: Nearby
) -> tuple[Floats]:
    """With shape (queries, targets, FEATURES). `wide` is a weighting of WIDE neighbors."""
    comparables = list(compare(nearby, [own, wide], adjuster))
    by_target = []
    half = len(comparables) // 2
    for near, far in zip(comparables[:half], comparables[half:], strict=True):
        segments = far.neighbors.segments
        offsets = far.targets - segments.spread(near.average(near.targets))
        below = root_mean_square(segments, np.minimum(offsets, 0), far.weights)
        above = root_mean_square(segments, np.maximum(offsets, 0), far.weights)
        distance = near.average(near.neighbors.distances)
        by_target.append([near.prediction(), near.deviation(), below, above, distance])
    return (np.transpose(by_target, (2, 0, 1)),)


class Widths(NamedTuple):
    """Two log-linear models of one target's errors: below the prediction, and above it."""

    floors: Floats  # added to each feature before its logarithm is taken
    levels: Floats  # quantiles of the predictions
    low: Floats  # the design's range, to which they are held
    high: Floats
    coefficients: Floats  # (2, design)

    @classmethod
    def fit(cls, features: Floats, errors: Floats, *, shaped: bool) -> "Widths":
        """The errors are targets less predictions. Unless `shaped`, the prior stands."""
        typical = np.abs(errors).mean() or 1.0
        floors = np.array([0, *[typical / 10] * 3, features[:, DISTANCE].mean() / 10 or 1.0])
        levels = np.unique(np.quantile(features[:, PREDICTION], np.linspace(0, 1, 9)))
        blank = cls(floors, levels, np.array(-np.inf), np.array(np.inf), np.empty(0))
        design = blank._design(features)
        prior = np.array([[0, 0.2, 0.5, 0.1, 0, 0, 0], [0, 0.2, 0.1, 0.5, 0, 0, 0]])
        fitted = [
            _tail_regression(design, side * errors / typical, start)
            for side, start in zip((-1, 1), prior, strict=True)
        ]
        return cls(
            floors,
            levels,
            design.min(axis=0),
            design.max(axis=0),
            np.array(fitted) if shaped else prior,
        )

    def _design(self, features: Floats) -> Floats:
        ranks = np.interp(
            features[:, PREDICTION], self.levels, np.linspace(-1, 1, len(self.levels))
        )
        logs = np.log1p(features[:, 1:] / self.floors[1:]) - 2
        return np.clip(
            np.column_stack([np.ones(len(features)), logs, ranks, ranks * ranks]),
            self.low,
            self.high,
        )

    def of(self, features: Floats) -> Floats:
        """With shape (queries, 2), in units that a conformal multiplier will fix."""
        return np.exp(np.einsum("ij,kj->ik", self._design(features), self.coefficients))


def _tail_regression(design: Floats, errors: Floats, prior: Floats) -> Floats:
    """A smoothed quantile regression for the logarithm of the width that TAIL of the errors pass.

    It takes damped Newton steps, with a ridge toward the prior on all but the intercept.
    """
    ridge = np.diag([1e-9, *[PRIOR] * (len(prior) - 1)])
    logs = np.log(np.maximum(errors, 1e-9))
    coefficients, information = prior.copy(), design.T @ design + ridge
    coefficients[0] = max(np.quantile(logs - design @ prior, 1 - TAIL), -7)
    for _ in range(40):
        beyond = (1 + np.tanh((logs - design @ coefficients) / SOFTNESS)) / 2
        pull = design.T @ (beyond / TAIL - 1) * 0.4 - ridge @ (coefficients - prior)
        coefficients += np.linalg.solve(information, pull) / 2
    return coefficients
