"""Finds what would mislead tuning in an everyday table: copied rows, and a mistyped target."""

import math
from dataclasses import replace

import numpy as np

from knnreg.adjustment.link import Link
from knnreg.adjustment.trend import fit_trends
from knnreg.arrays import Floats, Ints
from knnreg.distance.duplicates import collapse
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse

FEWEST_ROWS = 30
COPIED = 0.1  # of the rows; fewer copies move an error little, and grouped folds are slower
BEYOND_CHANCE = 10  # times the pairs of equal rows that chance would give
PASTED = 0.7  # of the different rows; chance would not repeat so many equally often
UNANIMOUS = 0.8  # of the pairs with equal predictors, whose targets are equal too

MOST_WILD, TAIL = 3, 20  # rows; and those after them, which show how heavy the tail is
LEAP, UNUSUAL = 3, 6  # a wild target is this many times the next, and this many usual steps above
GROSS = 5  # a wild residual is this many times off, or this many deviations of the target
FIRST_LOOK, SECOND_LOOK = 500, 5000  # rows that a trend is fitted to, to show a wild target


def copy_groups(data: Dataset) -> Ints | None:
    """A code that equal rows share, if many rows are equal and chance does not explain it."""
    if is_sparse(data.values) or len(data) < FEWEST_ROWS:
        return None
    codes = _codes(np.hstack([data.values, data.targets.T]))
    if not FEWEST_ROWS / 3 <= codes.max() + 1 <= len(data) * (1 - COPIED):
        return None
    groups_by_size = np.bincount(np.bincount(codes))
    if groups_by_size[2:].max() > PASTED * groups_by_size.sum():
        return codes
    whole, predictors = _agreement(codes), _agreement(_codes(data.values))
    if whole < UNANIMOUS * predictors:  # predictors repeat by chance, but do the targets?
        chance = predictors * _agreement(_codes(data.targets.T))
    else:
        chance = math.prod(_agreement(_codes(column[:, None])) for column in data.values.T)
    return codes if whole > BEYOND_CHANCE * chance else None


def _codes(rows: Floats) -> Ints:
    duplicates = collapse(np.ascontiguousarray(rows), always=True)[1]
    return np.arange(len(rows)) if duplicates is None else duplicates.point_of_each_row()


def _agreement(codes: Ints) -> float:
    """The share of the pairs of rows whose codes are equal."""
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1)) / len(codes) / (len(codes) - 1)


def wild_rows(data: Dataset) -> Ints:
    """The few rows whose targets are far beyond all the others, or far from what is expected."""
    rows = np.flatnonzero(data.row_masses)
    if len(rows) < FEWEST_ROWS:
        return rows[:0]
    data, wild = data.weighted, []
    for targets in data.targets:
        wild += _leaping(np.abs(targets / 2 - np.median(targets) / 2)).tolist()
        if not is_sparse(data.values) and data.values.shape[1] < len(data):
            wild += _far_from_expected(replace(data, targets=targets[None]))
    wild = sorted(set(wild))
    return rows[[row for row in wild if not _explained(data, row, wild)]]


def _leaping(sizes: Floats) -> Ints:
    """The few largest sizes, if they lie far beyond what even the tail of the others leads to.

    In a Pareto tail, the i-th step down between logarithms, times i, has the same exponential
    distribution for every i. So a real heavy tail needs a far longer leap than a light one does.
    """
    tail = min(TAIL, len(sizes) // 4)
    top = np.argpartition(-sizes, MOST_WILD + tail)[: MOST_WILD + tail + 1]
    top = top[np.argsort(-sizes[top])]
    if not sizes[top[-1]]:
        return top[:0]  # a target that is nearly always the same has no tail to judge by
    least = LEAP if len(np.unique(sizes[top])) > tail / 2 else LEAP**2  # ties hide the steps
    leaps = -np.diff(np.log(sizes[top]))
    for count in range(MOST_WILD, 0, -1):
        usual = np.mean(leaps[count : count + tail] * np.arange(1, tail + 1))
        if leaps[count - 1] > max(np.log(least), UNUSUAL * usual):
            return top[:count]
    return top[:0]


def _far_from_expected(data: Dataset) -> list[int]:
    """A wild row bends the trend for the rows near it, so suspects are tried again without it."""
    suspects = []
    for misses in _misses(data, FIRST_LOOK, []):
        top = np.argsort(-misses)[: TAIL // 2]
        if misses[top[0]] > LEAP * misses[top[-1]]:
            suspects += [row for row in top[:MOST_WILD].tolist() if misses[row] > GROSS]
    if not suspects:
        return []
    return [
        row
        for misses in _misses(data, SECOND_LOOK, suspects)
        for row in _leaping(misses).tolist()
        if row in suspects and misses[row] > GROSS
    ]


def _misses(data: Dataset, rows: int, suspects: list[int]) -> Floats:
    """How far each target is above the trend, and below it.

    That is a ratio if all are positive, and else in deviations.
    """
    (targets,) = data.targets
    taught = np.setdiff1d(data.sample(rows, np.random.default_rng(0)), np.array(suspects, int))
    power = 0.0 if targets.min() > 0 else 1.0
    some = data.take(taught)
    if power:  # a wild target would swamp the others
        ends = np.sort(some.targets[0])[[MOST_WILD, -MOST_WILD - 1]]
        some = replace(some, targets=np.clip(some.targets, *ends))
    (trend,) = fit_trends(some, np.full(len(data.schema), np.inf), [power], ())
    linked = Link(*trend.link[:3], -np.inf, np.inf).forward(targets)
    residuals = linked - trend.estimates(data.values)
    if not suspects:  # each row's own pull on the trend is taken out
        residuals[taught] += trend.falls(some.values, some.targets[0], np.arange(len(some)))[:, -1]
    residuals = np.maximum(residuals * [[1], [-1]], 0)
    if power:
        return residuals / (trend.link.forward(some.targets[0]).std() or np.inf)
    return np.expm1(np.minimum(residuals, 100))


def _explained(data: Dataset, row: int, wild: list[int]) -> bool:
    """A row may well be real if it leaps as far in some predictor or in its exposure, or if it
    shares a level with other wild rows alone.
    """
    if data.exposure is not None and data.exposure[row] * LEAP**2 < np.median(data.exposure):
        return True
    if is_sparse(data.values):
        return False
    for kind, column in zip(data.schema.columns, data.values.T, strict=True):
        present = column[~np.isnan(column)]
        if kind.kind == "category":
            alike = np.flatnonzero(column == column[row])
            if len(alike) > 1 and np.isin(alike, wild).all():
                return True
        elif len(present) > TAIL:
            middle = np.median(present)
            others = np.partition(np.abs(present - middle), -MOST_WILD - 1)[-MOST_WILD - 1]
            if others and abs(column[row] - middle) > LEAP * others:
                return True
    return False
