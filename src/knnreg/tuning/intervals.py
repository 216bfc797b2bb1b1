"""Conformal intervals: a width from the neighborhood, times a quantile of held-out errors."""

import math
import numbers
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError, SettingError, counted
from knnreg.model import Model
from knnreg.retrieval import check_k
from knnreg.tuning.folds import Fold
from knnreg.tuning.widths import PREDICTION, Widths, signs_of

CALIBRATION_ROWS = 10_000
FEWEST_TO_FIT = 100  # with fewer held-out rows, they neither shape the widths nor split the tails


@dataclass(frozen=True)
class Evidence:
    """Rows that were predicted by a model which had not seen them."""

    signs: Floats  # (rows, targets, SIGNS)
    truths: Floats  # (rows, targets)

    @cached_property
    def calibration(self) -> list[tuple[Widths, Floats]]:
        """For each target its widths, and each row's error below and above in units of them."""
        fitted = []
        for signs, truths in zip(self.signs.transpose(1, 0, 2), self.truths.T, strict=True):
            errors = truths - signs[:, PREDICTION]
            widths = Widths.fit(signs, errors, shaped=len(errors) >= FEWEST_TO_FIT)
            fitted.append((widths, errors[:, None] * [-1, 1] / widths.of(signs)))
        return fitted


def evidence_of(model: Model) -> Evidence:
    """A tuned model brings its own; otherwise it comes from leaving out one row at a time."""
    if "assessment" in model.notes:
        return model.notes["assessment"]().evidence
    key = ("evidence", model.settings.weighting)
    if key not in model.notes:
        everything = Fold(model.data, model.data, np.arange(len(model.data)))
        fold = everything.sample(CALIBRATION_ROWS / len(model.data), np.random.default_rng(0))
        assert fold.own is not None
        check_k(model.settings.n_neighbors, model.data, fold.own)
        signs = model.forgiving().leaving_out(
            fold.own, lambda model, source: signs_of(model, replace(source, lenient=True))
        )
        answered = ~np.isnan(signs[:, 0, 0])
        model.notes[key] = Evidence(signs[answered], fold.test.targets.T[answered])
    return model.notes[key]


def check_level(level: Any, rows: int | None = None) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise SettingError(
            f"The level of an interval must be between 0 and 1, like 0.9; got {level!r}."
        )
    needed = math.ceil(float(level) / (1 - float(level)) - 1e-9)
    if rows is not None and rows < needed:
        raise DataError(
            f"There are too few rows for an interval at level {level}: it needs {needed:,} to "
            f"calibrate on, and has {counted(rows, 'row')}. Add rows, or ask for a lower level."
        )


def _multipliers(scores: Floats, level: float) -> Floats:
    """Each tail gets half the misses if there are rows enough; else the two share one quantile."""
    rows = len(scores)
    rank = math.ceil((rows + 1) * (1 + level) / 2 - 1e-9)
    if max(rank, FEWEST_TO_FIT) <= rows:
        return np.maximum(np.partition(scores, rank - 1, axis=0)[rank - 1], 0)
    return np.repeat(np.sort(scores.max(axis=1))[math.ceil((rows + 1) * level - 1e-9) - 1], 2)


def bounds(model: Model, signs: Floats, level: float) -> Floats:
    """With shape (queries, 2, targets). A target that is never negative gets no negative bound."""
    check_level(level, len(model.data))
    evidence, results = evidence_of(model), []
    check_level(level, len(evidence.truths))
    for j, (widths, scores) in enumerate(evidence.calibration):
        ends = signs[:, j, PREDICTION, None] + widths.of(signs[:, j]) * _multipliers(
            scores, level
        ) * [-1, 1]
        results.append(np.maximum(ends, 0) if model.data.targets[j].min() >= 0 else ends)
    return np.stack(results, axis=-1)


def predict_interval(model: Model, X: Any, level: float) -> Floats:
    check_level(level, len(model.data))
    results = bounds(model, model.answers(X, signs_of), level)
    return results[..., 0] if model.data.flat else results
