"""Reads dates, times and durations as microseconds, whatever their unit."""

import datetime as dt
import re
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.errors import quoted
from knnreg.tables.cells import Cells, Zoned, is_missing
from knnreg.tables.numbers import CellError

DAY = 86_400_000_000
TIME_KINDS = {"time": "a date or time", "zoned": "a time with a zone", "duration": "a duration"}
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# pandas' frequencies, in their present and their former spellings
PERIOD_MONTHS = {"Y": 12, "A": 12, "Q": 3, "M": 1}
PERIOD_UNITS = {"min": "m", "H": "h", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def time_kind(cells: Any) -> str | None:
    """Which of TIME_KINDS a cell, or a typed column, is."""
    if isinstance(cells, Zoned) or (isinstance(cells, dt.datetime) and cells.tzinfo):
        return "zoned"
    if isinstance(cells, np.ndarray | np.generic):
        return {"M": "time", "m": "duration"}.get(cells.dtype.kind)
    if isinstance(cells, dt.timedelta | dt.time):
        return "duration"
    return "time" if isinstance(cells, dt.date) else None


def _stamp(cell: Any) -> Any:
    if hasattr(cell, "to_numpy"):  # pandas keeps nanoseconds
        return cell.to_numpy()
    if isinstance(cell, dt.time):
        cell = dt.datetime.combine(dt.date.min, cell, None) - dt.datetime.min
    if isinstance(cell, dt.datetime) and cell.tzinfo:
        cell = cell.astimezone(dt.UTC).replace(tzinfo=None)
    return np.timedelta64(cell) if time_kind(cell) == "duration" else np.datetime64(cell)


def stamps(cells: Cells, kind: str) -> Array:
    """A NumPy array of times. Text may give a date in ISO 8601."""
    if time_kind(cells) == kind:
        return cells.utc if isinstance(cells, Zoned) else np.asarray(cells)
    if other := time_kind(cells):
        raise CellError(0, f"this is {TIME_KINDS[other]}, where {TIME_KINDS[kind]} is expected.")
    read = []
    for row, cell in enumerate(cells.tolist()):
        if is_missing(cell):
            read.append((np.timedelta64 if kind == "duration" else np.datetime64)("NaT", "us"))
        elif time_kind(moment := _from_text(cell)) == kind:
            read.append(_stamp(moment))
        else:
            raise CellError(row, f"{quoted(cell)} is not {TIME_KINDS[kind]}.")
    return np.array(read)


def _from_text(cell: Any) -> Any:
    try:
        return dt.datetime.fromisoformat(cell) if isinstance(cell, str) else cell
    except ValueError:
        return cell


def period_starts(ordinals: Array, frequency: str) -> Array | None:
    """When each period begins, from pandas' count of periods; None for an unknown frequency."""
    unit, _, last = re.sub(r"^[0-9]+", "", frequency).partition("-")
    unit = PERIOD_UNITS.get(unit, unit)
    if unit in PERIOD_MONTHS and last in ("", *MONTHS):
        # A fiscal year is named for the calendar year in which it ends.
        early = 11 - MONTHS.index(last or "DEC")
        return (ordinals * PERIOD_MONTHS[unit] - early).astype("M8[M]").astype("M8[D]")
    if unit == "W" and last in WEEKDAYS:
        # Of the weeks that end on a Sunday, week 0 begins on 1969-12-22.
        return (7 * ordinals - 10 + WEEKDAYS.index(last)).astype("M8[D]")
    if unit == "B":
        weeks, days = np.divmod(ordinals + 3, 5)  # from Monday, 1969-12-29
        return (7 * weeks + days - 3).astype("M8[D]")
    if unit in ("h", "m", "s", "ms", "us"):
        return ordinals.astype(f"M8[{unit}]").astype("M8[us]")
    return ordinals.astype(f"M8[{unit}]") if unit in ("D", "ns") else None


def _whole(times: Array) -> Array:
    return times.astype(f"{times.dtype.kind}8[us]")


def origin_of(times: Array) -> int:
    """Counting from the earliest time leaves float64 the most digits for telling times apart."""
    present = times[~np.isnat(times)]
    return int(_whole(present.min(keepdims=True)).view(np.int64)[0]) if len(present) else 0


def microseconds(times: Array, origin: int) -> Floats:
    whole = _whole(times)
    values = (whole.view(np.int64) - origin).astype(np.float64)
    if np.datetime_data(times.dtype)[0] == "ns":
        values += (times - whole).view(np.int64) / 1000
    values[np.isnat(times)] = np.nan
    return values


def as_time(value: float, kind: str, origin: int) -> dt.date | dt.timedelta:
    """The inverse of `microseconds`, to the microsecond."""
    elapsed = dt.timedelta(microseconds=round(value) + origin)
    if kind == "duration":
        return elapsed
    moment = dt.datetime(1970, 1, 1, tzinfo=dt.UTC if kind == "zoned" else None) + elapsed
    return moment.date() if kind == "time" and moment.time() == dt.time() else moment
