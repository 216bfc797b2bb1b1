"""Fits the geometry to the training rows, and places any table in it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import DataError, SettingError, counted, listing, quoted
from knnreg.geometry.distance import CATEGORY, EPS, NUMBER, Metric
from knnreg.geometry.levels import codes_of, levels_of
from knnreg.geometry.numbers import read_numbers
from knnreg.geometry.scaling import SCALES
from knnreg.geometry.table import Table

METRICS: dict[str, float | None] = {  # each one's p; None where the setting gives it
    "minkowski": None,
    "euclidean": 2.0,
    "l2": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "l1": 1.0,
    "chebyshev": np.inf,
    "infinity": np.inf,
    "hamming": 1.0,
}
MAX_FACTOR_ERROR = 2.0**-20


@dataclass(frozen=True)
class DistanceSettings:
    metric: str = "minkowski"
    p: float = 2.0
    scale: str | None = "auto"
    column_weights: Any = None


@dataclass(frozen=True)
class Geometry:
    names: tuple[Hashable, ...] | None
    levels: dict[int, dict[Hashable, float]]  # of each column that holds categories
    scale: str | None
    weights: Floats  # of every column
    used: Ints  # the columns that count, which are the coordinates of a point
    metric: Metric

    def values(self, table: Table, rows: slice) -> Floats:
        """Some rows of a table that has the training columns, as numbers."""
        return _encode(table, self.levels, rows)

    def points(self, values: Floats) -> Floats:
        if not len(self.used):  # with no column to tell them apart, all rows are at one point
            return np.zeros((len(values), 1))
        return values if len(self.used) == values.shape[1] else values.take(self.used, axis=1)

    def factors_without_each(self, points: Floats) -> Floats | None:
        """For each training row, the factors of a fit without it; None if they never change."""
        if self.scale is None or not len(self.used):
            return None
        factors = np.empty_like(points)
        for j, column in enumerate(self.used):
            spreads = SCALES[self.scale].without_each(points[:, j].copy())
            factors[:, j] = _factors(self.weights[column], spreads, self.metric.p)
        return factors


def fit_geometry(table: Table, settings: DistanceSettings) -> tuple[Geometry, Floats]:
    """The geometry, and the training rows as points in it."""
    hamming = settings.metric == "hamming"
    p = METRICS[settings.metric] or float(settings.p)
    levels = {j: levels_of(table.columns[j]) for j in range(table.width) if hamming}
    values = _encode(table, levels, slice(None))
    weights = _weights(table, settings.column_weights)
    if hamming:
        weights = weights / weights.sum()

    scale = None if hamming or settings.scale == "auto" else settings.scale
    spreads, errors = np.ones(table.width), np.zeros(table.width)
    if scale is not None:
        for j in np.flatnonzero(weights):
            spreads[j], errors[j] = SCALES[scale].spread(values[:, j].copy())
    used = np.flatnonzero((weights > 0) & (spreads > 0))
    factors = _factors(weights[used], spreads[used], p)
    for j in used[~((factors > 1e-305) & (factors < 1e305))]:
        raise DataError(
            f"With its weight and spread, {table.label(j)} is beyond the range of float64. "
            "Change its unit or its weight."
        )

    # Rounding in a factor matters only beside another column's.
    factor_errors = np.zeros(max(len(used), 1))
    if len(used) > 1 and (factors != 1).any():
        own = np.minimum(errors[used] / spreads[used], MAX_FACTOR_ERROR)
        factor_errors = own + 2 * EPS / min(p, 1)
    kinds = np.full(len(factor_errors), CATEGORY if hamming else NUMBER)
    metric = Metric(p, kinds, factors if len(used) else np.ones(1), factor_errors)
    geometry = Geometry(table.names, levels, scale, weights, used, metric)
    return geometry, geometry.points(values)


def _encode(table: Table, levels: dict[int, dict[Hashable, float]], rows: slice) -> Floats:
    if levels:
        codes = [codes_of(table.columns[j][rows], levels[j]) for j in levels]
        first = range(len(table))[rows].start
        return read_numbers(replace(table, columns=codes, first_row=first), slice(None))
    return read_numbers(table, rows)


def _factors(weights: Any, spreads: Floats, p: float) -> Floats:
    with np.errstate(over="ignore", under="ignore", divide="ignore"):
        return np.where(spreads > 0, weights ** (1 / p) / spreads, 0.0)


def _weights(table: Table, given: Any) -> Floats:
    if given is None:
        return np.ones(table.width)
    if hasattr(given, "to_dict"):  # a pandas Series is labeled, so its order means nothing
        given = given.to_dict()
    if isinstance(given, Mapping):
        by_place = {_place(table, name, "column_weights"): weight for name, weight in given.items()}
        given = [by_place.get(j, 1.0) for j in range(table.width)]
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise SettingError(f"column_weights must be numbers; got {given!r}.") from None
    if weights.shape != (table.width,):
        raise SettingError(
            f"column_weights has {counted(weights.size, 'weight')} for "
            f"{counted(table.width, 'column')}. Give one for each, or a dict by name."
        )
    for j in np.flatnonzero(~((weights >= 0) & (weights < np.inf))):
        raise SettingError(
            f"column_weights gives {table.label(j)} {weights[j]}; it must be finite and 0 or more."
        )
    if not weights.any():
        raise SettingError("column_weights are all 0. At least one column must count.")
    return weights


def _place(table: Table, column: Hashable, setting: str) -> int:
    """The position of a column given by name or by position."""
    if table.names is not None and column in table.names:
        return table.names.index(column)
    if isinstance(column, int | np.integer) and 0 <= column < table.width:
        return int(column)
    known = (
        f"0 to {table.width - 1}" if table.names is None else listing([*map(quoted, table.names)])
    )
    raise SettingError(f"{setting} names column {quoted(column)}, but the columns are {known}.")
