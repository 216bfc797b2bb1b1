"""Conformal intervals: a width from the neighborhood, times a quantile of held-out errors."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.errors import DataError, SettingError, counted
from knnreg.intervals.widths import PREDICTION, Widths
from knnreg.tables.dataset import Dataset

CALIBRATION_ROWS = 10_000
FEWEST_TO_FIT = 100  # with fewer held-out rows, they neither shape the widths nor split the tails


class Margins(NamedTuple):
    """From a query's error features to its interval, for one target and level."""

    widths: Widths
    multipliers: Floats  # below and above
    floor: float
    often_zero: float  # up to this prediction, an interval holds 0

    def bounds(self, features: Floats, widen: Callable[..., Floats] | None = None) -> Floats:
        """`widen` is given the predictions and their margins."""
        centers = features[:, PREDICTION]
        margins = self.widths.of(features) * self.multipliers
        if widen is not None:
            margins = widen(centers, margins)
        bounds = np.maximum(centers[:, None] + margins * [-1, 1], self.floor)
        bounds[centers <= self.often_zero, 0] = 0
        return bounds


@dataclass(frozen=True)
class Calibration:
    """Rows that were predicted by a model which had not seen them."""

    features: Floats  # (rows, targets, FEATURES)
    rows: Dataset
    assurance: float = 0.0  # standard errors of the coverage that are added to the level
    worths: Floats | None = None  # (targets, columns): see `unknowns.py`
    numbers: Ints | None = None  # of the rows among the training rows, if that is known

    @classmethod
    def of(cls, features: Floats, rows: Dataset) -> "Calibration":
        """Without the rows that got no prediction."""
        answered = np.flatnonzero(~np.isnan(features[:, 0, PREDICTION]))
        return cls(features[answered], rows.take(answered, values=False))

    @property
    def predictions(self) -> Floats:
        return self.features[..., PREDICTION]

    @cached
    def _conformity(self) -> list[tuple[Widths, Floats]]:
        """For each target its widths, and each row's error below and above in units of them."""
        fitted = []
        for features, actual in zip(self.features.swapaxes(0, 1), self.rows.targets, strict=True):
            errors = actual - features[:, PREDICTION]
            widths = Widths.fit(features, errors, shaped=len(errors) >= FEWEST_TO_FIT)
            fitted.append((widths, errors[:, None] * [-1, 1] / widths.of(features)))
        return fitted

    def margins(self, level: float, lowest: Floats) -> list[Margins]:
        """For each target. One that is never negative gets no negative bound."""
        rows = len(self.rows)
        check_level(level, rows)
        level += self.assurance * math.sqrt(level * (1 - level) / rows)
        level = min(level, rows / (rows + 1))
        margins = []
        for j, ((widths, scores), low) in enumerate(zip(self._conformity, lowest, strict=True)):
            # A bound just above 0 would miss every 0 at once, however it was calibrated.
            at_zero, often = self.predictions[self.rows.targets[j] == 0, j], -np.inf
            if low == 0 and len(at_zero) > rows * (1 - level):
                often = float(np.quantile(at_zero, level))
            floor = 0.0 if low >= 0 else -np.inf
            margins.append(Margins(widths, _multipliers(scores, level), floor, often))
        return margins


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
