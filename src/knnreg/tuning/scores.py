"""Scores predictions. Higher is better, as in scikit-learn."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError
from knnreg.tables.dataset import Dataset

FLOOR = 0.05  # of the mean target, for a prediction that a deviance needs to be above 0


def _r2(predicted: Floats, actual: Floats, shares: Floats) -> Floats:
    variances = shares @ np.square(actual[:, 0] - shares @ actual[:, 0])
    return 1 - np.square(predicted - actual) / np.where(variances > 0, variances, 1)


def _ratios(predicted: Floats, actual: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Predictions above 0, and the targets over them."""
    least = np.maximum(FLOOR * (shares @ actual[:, 0]), 1e-300)
    predicted = np.where(predicted > 0, predicted, least)
    return predicted, actual / predicted


def _poisson(predicted: Floats, actual: Floats, shares: Floats) -> Floats:
    predicted, ratios = _ratios(predicted, actual, shares)
    return -2 * (actual * np.log(np.where(ratios > 0, ratios, 1)) - actual + predicted)


def _gamma(predicted: Floats, actual: Floats, shares: Floats) -> Floats:
    _, ratios = _ratios(predicted, actual, shares)
    return -2 * (ratios - np.log(ratios) - 1)


POISSON, GAMMA = "neg_mean_poisson_deviance", "neg_mean_gamma_deviance"
# Each row's part in the score, from the predictions, with shape (rows, candidates, targets), the
# actual targets, (rows, 1, targets), and each row's share of the weight.
ROW_SCORES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "neg_mean_squared_error": lambda predicted, actual, _: -np.square(predicted - actual),
    "neg_mean_absolute_error": lambda predicted, actual, _: -np.abs(predicted - actual),
    "r2": _r2,
    POISSON: _poisson,
    GAMMA: _gamma,
}

Scoring = str | Callable[[Dataset, Floats], float]
"""A name in ROW_SCORES, or a function of some rows and their predictions, (rows, targets)."""


class Scores(NamedTuple):
    """Each has one entry, or one column, for each candidate."""

    by_fold: Floats
    mean: Floats
    deviation: Floats  # among the folds or, if there is only one, among its rows
    error: Floats  # the standard error of the mean


def score(scoring: Scoring, tests: Sequence[Dataset], predictions: Sequence[Floats]) -> Scores:
    """Rows that have no prediction, since they have nothing to compare, are left out."""
    by_fold = []
    for test, predicted in zip(tests, predictions, strict=True):
        answered = np.flatnonzero(~np.isnan(predicted[:, 0, 0]))
        if len(answered) < len(test):
            test, predicted = test.take(answered), predicted[answered]
        if not len(answered):
            continue
        if isinstance(scoring, str):
            means, errors = _by_row(scoring, test, predicted)
        else:
            means, errors = _by_function(scoring, test, predicted)
        by_fold.append(means)
        deviations = errors * len(test) ** 0.5
    if not by_fold:
        raise DataError("No validation row has anything to compare with the training rows.")
    if len(by_fold) > 1:
        deviations = np.std(by_fold, axis=0)
        errors = deviations / (len(by_fold) - 1) ** 0.5
    return Scores(np.array(by_fold), np.mean(by_fold, axis=0), deviations, errors)


def check_targets(scoring: Scoring, data: Dataset) -> None:
    least = float(data.weighted.targets.min())
    if scoring == POISSON and least < 0:
        raise DataError(f"Poisson deviance needs targets of 0 or more, and the least is {least:g}.")
    if scoring == GAMMA and least <= 0:
        raise DataError(f"Gamma deviance needs targets above 0, and the least is {least:g}.")


def to_one_unit(targets: Floats) -> Floats:
    """Factors that give every target the deviation of the one that has the largest."""
    sizes = np.abs(targets).max(axis=1, keepdims=True) + 1e-300
    deviations = (targets / sizes).std(axis=1) * sizes[:, 0]
    return np.divide(deviations.max(), deviations, out=np.ones(len(targets)), where=deviations > 0)


def _by_row(name: str, test: Dataset, predicted: Floats) -> tuple[Floats, Floats]:
    shares = test.row_masses
    shares, targets = shares / shares.sum(), test.targets.T
    with np.errstate(over="ignore", invalid="ignore"):
        parts = ROW_SCORES[name](predicted, targets[:, None], shares)
        parts = parts[..., 0] if parts.shape[2] == 1 else parts.mean(axis=2)
        means = np.einsum("i,ij->j", shares, parts)
        parts -= means
        errors = np.sqrt(np.einsum("i,ij,ij->j", shares * shares, parts, parts))
    if not np.isfinite(means).all():
        raise DataError("The errors of these targets overflow float64. Use a larger unit for y.")
    return means, errors


def _by_function(
    function: Callable[[Dataset, Floats], float], test: Dataset, predicted: Floats
) -> tuple[Floats, Floats]:
    """The standard error comes from scoring five parts of the rows apart."""

    def scores(rows: slice) -> list[float]:
        some = test.take(np.arange(len(test))[rows])
        return [function(some, each) for each in predicted[rows].transpose(1, 0, 2)]

    if len(test) < 10:
        return np.array(scores(slice(None))), np.zeros(predicted.shape[1])
    parts = [scores(slice(i, None, 5)) for i in range(5)]
    return np.array(scores(slice(None))), np.std(parts, axis=0, ddof=1) / 5**0.5
