"""Finds what would mislead tuning in an everyday table: copied rows, and a mistyped target."""

import math

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.duplicates import collapse
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse

FEWEST_ROWS = 30
COPIED = 0.1  # of the rows; fewer copies move an error little, and grouped folds are slower
BEYOND_CHANCE = 10  # times the pairs of equal rows that chance would give
UNANIMOUS = 0.8  # of the pairs with equal predictors, whose targets are equal too

MOST_WILD, TAIL = 3, 20  # rows; and those after them, which show how heavy the tail is
LEAP, UNUSUAL = 3, 6  # a wild target is this many times the next, and this many usual steps above


def copy_groups(data: Dataset) -> Ints | None:
    """A code that equal rows share, if many rows are equal and chance does not explain it."""
    if is_sparse(data.values) or len(data) < FEWEST_ROWS:
        return None
    codes = _codes(np.hstack([data.values, data.targets.T]))
    if not FEWEST_ROWS / 3 <= codes.max() + 1 <= len(data) * (1 - COPIED):
        return None
    whole, predictors = _agreement(codes), _agreement(_codes(data.values))
    if whole < UNANIMOUS * predictors:  # predictors repeat by chance, but do the targets?
        chance = predictors * _agreement(_codes(data.targets.T))
    else:
        chance = math.prod(_agreement(_codes(column[:, None])) for column in data.values.T)
    return codes if whole > BEYOND_CHANCE * chance else None


def _codes(rows: Floats) -> Ints:
    duplicates = collapse(np.ascontiguousarray(rows), always=True)[1]
    assert duplicates is not None
    return duplicates.point_of_each_row()


def _agreement(codes: Ints) -> float:
    """The share of the pairs of rows whose codes are equal."""
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1)) / len(codes) / (len(codes) - 1)


def wild_rows(data: Dataset) -> Ints:
    """The few rows whose targets lie far beyond what even the tail of the others leads to.

    In a Pareto tail, the i-th step down between logarithms, times i, has the same exponential
    distribution for every i. So a real heavy tail needs a far longer leap than a light one does.
    """
    rows, wild = np.arange(len(data)) if data.masses is None else np.flatnonzero(data.masses), []
    for targets in data.targets[:, rows] if len(rows) >= FEWEST_ROWS else ():
        sizes = np.abs(targets / 2 - np.median(targets) / 2)
        tail = min(TAIL, len(rows) // 4)
        top = np.argpartition(-sizes, MOST_WILD + tail)[: MOST_WILD + tail + 1]
        top = top[np.argsort(-sizes[top])]
        if not sizes[top[-1]]:
            continue  # a target that is nearly always the same has no tail to judge by
        least = LEAP if len(np.unique(sizes[top])) > tail / 2 else LEAP**2  # ties hide the steps
        leaps = -np.diff(np.log(sizes[top]))
        for count in range(MOST_WILD, 0, -1):
            usual = np.mean(leaps[count : count + tail] * np.arange(1, tail + 1))
            if leaps[count - 1] > max(np.log(least), UNUSUAL * usual):
                wild += [row for row in rows[top[:count]] if not _explained(data, row)]
                break
    return np.unique(np.array(wild, int))


def _explained(data: Dataset, row: int) -> bool:
    """A row that leaps as far in some predictor, or in its exposure, may well be real."""
    if data.exposure is not None and data.exposure[row] * LEAP**2 < np.median(data.exposure):
        return True
    if is_sparse(data.values):
        return False
    for kind, column in zip(data.schema.columns, data.values.T, strict=True):
        present = column[~np.isnan(column)]
        if kind.kind != "category" and len(present) > TAIL:
            middle = np.median(present)
            others = np.partition(np.abs(present - middle), -MOST_WILD - 1)[-MOST_WILD - 1]
            if others and abs(column[row] - middle) > LEAP * others:
                return True
    return False
