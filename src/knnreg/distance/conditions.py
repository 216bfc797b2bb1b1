"""The settings `match`, `within` and `time`: what a row must be like to be a query's neighbor.

Each condition gives every row some keys, and every query a window that they must lie in.
"""

import datetime
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.metrics import DistanceSettings
from knnreg.distance.minkowski import EPS
from knnreg.distance.placement import EARTH_RADIUS, on_sphere
from knnreg.errors import SettingError
from knnreg.tables.schema import Schema
from knnreg.tables.times import DAY, TIME_KINDS

CHORD_ERROR = 64 * EPS  # on the unit sphere: well under a millimeter


class Condition(NamedTuple):
    kind: str  # "match", "time", or for `within` "number", "days", "cycle" or "place"
    columns: list[int]
    amount: float = 0.0  # in the column's own unit
    radians: float = 1.0  # in each unit of a cycle or of a place's coordinates

    def keys(self, values: Floats) -> Floats:
        """A cycle is put on a circle and a place on a sphere, where a gap has a straight chord."""
        cells = values.take(self.columns, axis=1)
        if self.kind == "place":
            return np.column_stack(on_sphere(*(cells * self.radians).T))
        if self.kind == "cycle":
            angles = cells % (2 * np.pi / self.radians) * self.radians
            return np.hstack([np.cos(angles), np.sin(angles)])
        return cells

    def window(self, values: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest keys. A gap that ties with the amount is within it."""
        keys = self.keys(values)
        if self.kind == "match":
            return keys, keys
        if self.kind == "time":
            return keys - np.inf, np.nextafter(keys, -np.inf)
        reach: Any = self.amount * DAY if self.kind == "days" else self.amount
        if self.kind in ("place", "cycle"):
            angle = reach / EARTH_RADIUS if self.kind == "place" else reach * self.radians
            reach = 2 * np.sin(min(angle, np.pi) / 2) + CHORD_ERROR
        else:
            whole = (keys == np.floor(keys)) & (reach == np.floor(reach))
            reach = reach + np.where(whole, 0, EPS * (np.abs(keys) + reach))
        return keys - reach, keys + reach


@dataclass(frozen=True)
class Conditions:
    each: tuple[Condition, ...]

    @classmethod
    def of(cls, schema: Schema, settings: DistanceSettings) -> "Conditions | None":
        return cls(tuple(_conditions(schema, settings))) if settings.ruled else None

    @property
    def columns(self) -> list[int]:
        return sorted({j for condition in self.each for j in condition.columns})

    @property
    def time(self) -> int | None:
        return next((each.columns[0] for each in self.each if each.kind == "time"), None)

    @property
    def balls(self) -> Ints:
        """The first key and the last plus one of each window that is round, not square."""
        widths = np.array([{"place": 3, "cycle": 2}.get(each.kind, 1) for each in self.each])
        stops = widths.cumsum()
        return np.column_stack([stops - widths, stops])[widths > 1].astype(np.int64)

    def keys(self, values: Floats) -> Floats:
        return np.hstack([condition.keys(values) for condition in self.each])

    def windows(self, values: Floats) -> Floats:
        """With shape (queries, 2, keys). No key lies in the window of a gap, which is NaN."""
        windows = [np.stack(condition.window(values), axis=1) for condition in self.each]
        return np.concatenate(windows, axis=2)


def _conditions(schema: Schema, settings: DistanceSettings) -> Iterator[Condition]:
    periods = {schema.place(name, "cyclic"): p for name, p in (settings.cyclic or {}).items()}
    place = schema.places(settings.geographic, "geographic")
    radians = np.pi / 180
    if settings.metric == "haversine":
        place, radians = [0, 1], 1.0
    for j in schema.places(settings.match, "match"):
        _require(schema, j, "match", ())
        if j in periods:
            yield Condition("cycle", [j], 0.0, 2 * np.pi / periods[j])
        else:
            yield Condition("match", [j])
    if not isinstance(settings.within, Mapping | None):
        raise SettingError(
            f'within needs an amount for each column, as in {{"age": 5}}; got {settings.within!r}.'
        )
    for name, given in (settings.within or {}).items():
        j = schema.place(name, "within")
        _require(schema, j, "within", ("category", "boolean"))
        is_time = schema.columns[j].kind in TIME_KINDS
        amount = _amount(given, schema.label(j), is_time=is_time)
        if j in place:
            yield Condition("place", place, amount, radians)
        elif j in periods:
            yield Condition("cycle", [j], amount, 2 * np.pi / periods[j])
        else:
            yield Condition("days" if is_time else "number", [j], amount)
    if settings.time is not None:
        j = schema.place(settings.time, "time")
        _require(schema, j, "time", ("category", "boolean"))
        if j in periods or j in place:
            raise SettingError(f"time names {schema.label(j)}, which wraps around.")
        yield Condition("time", [j])


def _require(schema: Schema, column: int, setting: str, unfit: tuple[str, ...]) -> None:
    kind, label = schema.columns[column].kind, schema.label(column)
    if kind == "empty":
        raise SettingError.worded(lambda name: f"{name(setting)} names {label}, which is empty.")
    if kind in unfit:
        advice = " To ask for equal values, use {}." if setting == "within" else ""
        raise SettingError.worded(
            lambda name: (
                f"{name(setting)} needs numbers or dates, and {label} holds categories."
                + advice.format(name("match"))
            )
        )


def _amount(given: Any, label: str, *, is_time: bool) -> float:
    if is_time and isinstance(given, datetime.timedelta | np.timedelta64):
        raise SettingError(f"within counts days for {label}: give a number, not {given!r}.")
    if (
        isinstance(given, bool)
        or not isinstance(given, numbers.Real)
        or not 0 <= float(given) < 1e200
    ):
        raise SettingError.worded(
            lambda name: (
                f"{name('within')} gives {label} {given!r}; it must be a number, 0 or more."
            )
        )
    return float(given)
