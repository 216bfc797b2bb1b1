"""The errors of some predictions, and the ratio figures that assessors judge valuations by."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints


class Outcomes(NamedTuple):
    """For each row. A prediction is NaN where there is none."""

    actual: Floats
    predicted: Floats
    masses: Floats
    bounds: Floats | None = None  # (rows, 2)

    def take(self, rows: Ints) -> "Outcomes":
        bounds = None if self.bounds is None else self.bounds[rows]
        return Outcomes(self.actual[rows], self.predicted[rows], self.masses[rows], bounds)


@dataclass(frozen=True, repr=False)
class Figures:
    """A figure that has no meaning for these rows is None."""

    rows: int  # with a prediction; the figures are of these
    unpredicted: int
    mse: float | None = None
    rmse: float | None = None
    mae: float | None = None
    bias: float | None = None  # the mean of prediction less actual
    r2: float | None = None
    coverage: float | None = None
    median_ratio: float | None = None
    cod: float | None = None
    prd: float | None = None
    prb: float | None = None

    def __repr__(self) -> str:
        given = (f"{name}={value:.6g}" for name, value in vars(self).items() if value is not None)
        return f"Figures({', '.join(given)})"


RATIOS = ("median_ratio", "cod", "prd", "prb")


@np.errstate(all="ignore")
def figures_of(outcomes: Outcomes) -> Figures:
    """Weights count in all but the ratio figures, where each sale counts once."""
    answered = np.flatnonzero(~np.isnan(outcomes.predicted))
    rows = len(answered)
    unpredicted = len(outcomes.actual) - len(answered)
    if not rows:
        return Figures(0, unpredicted)
    actual, predicted, masses, bounds = outcomes.take(answered)
    shares, errors = masses / masses.sum(), predicted - actual
    mse, variance = shares @ errors**2, shares @ (actual - shares @ actual) ** 2
    bias = shares @ errors
    found = {
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mae": shares @ np.abs(errors),
        "bias": bias if abs(bias) > 1e-13 * np.abs(errors).max() else 0.0,  # or it is rounding
        "r2": 1 - mse / variance if np.ptp(actual) else np.nan,
    }
    if bounds is not None:
        covered = (bounds[:, 0] <= actual) & (actual <= bounds[:, 1])
        found["coverage"] = np.average(covered, weights=masses)
    if (actual > 0).all():
        found |= _ratio_figures(actual, predicted)
    known = {name: float(value) for name, value in found.items() if math.isfinite(value)}
    return Figures(rows, unpredicted, **known)


def _ratio_figures(actual: Floats, predicted: Floats) -> dict[str, float]:
    ratios = predicted / actual
    median = np.median(ratios)
    offsets = (ratios - median) / median
    values = np.log2((predicted / median + actual) / 2)
    values -= values.mean()
    return {
        "median_ratio": float(median),
        "cod": 100 * np.abs(offsets).mean(),
        "prd": ratios.mean() * actual.sum() / predicted.sum(),
        "prb": float(values @ offsets / (values @ values)) if np.ptp(values) else np.nan,
    }
