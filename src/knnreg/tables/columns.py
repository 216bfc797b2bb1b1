"""What a training column holds, and how its cells become numbers and back."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.caching import cached
from knnreg.errors import listing, quoted
from knnreg.tables import times
from knnreg.tables.cells import Cells, Coded, coded, is_missing
from knnreg.tables.numbers import CellError, read_numbers, wrong_type

UNSEEN = -1.0  # the code of a level that the training rows lack: it differs from every level
NUMERAL = re.compile(r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
STORED_AS_TEXT = (
    "this column holds numbers stored as text. Convert them to numbers or, if they are codes, name "
    "the column in "
)
KINDS = ("number", "boolean", "category", "ordered", "empty", *times.TIME_KINDS)


@dataclass(frozen=True)
class Column:
    kind: str  # one of KINDS; "empty" has no values, and takes no part in anything
    levels: tuple[Hashable, ...] = field(default=(), repr=False)  # a level's code is its position
    origin: int = 0  # of times, in microseconds from 1970

    @cached
    def _codes(self) -> dict[Hashable, float]:
        return {level: float(code) for code, level in enumerate(self.levels)}

    @cached
    def _holds_text(self) -> set[bool]:
        return {isinstance(level, str) for level in self.levels}

    def encode(self, cells: Cells) -> Array:
        """Numbers for the cells, with NaN where one is missing. Levels are matched by value."""
        if self.kind in ("number", "boolean"):
            return read_numbers(cells)
        if self.kind == "empty":
            return np.full(len(cells), np.nan)
        if self.kind in times.TIME_KINDS:
            return times.microseconds(times.stamps(cells, self.kind), self.origin)
        cells = _hashable(cells)
        codes = [self._codes.get(level) for level in cells.levels]
        for place in [place for place, code in enumerate(codes) if code is None]:
            codes[place] = self._unknown(cells, place)
        return np.array([*codes, np.nan]).take(cells.codes)

    def _unknown(self, cells: Coded, place: int) -> float:
        level = cells.levels[place]
        if is_missing(level):
            return np.nan
        if self.kind == "ordered":
            known = listing([quoted(each) for each in self.levels])
            reason = f"{quoted(level)} has no rank among the ordered levels {known}."
        elif self._holds_text == {not isinstance(level, str)}:
            reason = (
                f"{level!r} can match no level: they are of another type, like {self.levels[0]!r}."
            )
        else:
            return UNSEEN
        used = cells.codes == place
        if used.any():
            raise CellError(int(used.argmax()), reason)
        return UNSEEN

    def decode(self, value: float) -> Any:
        """The cell that a number stands for; None if it is missing or an unseen level."""
        if np.isnan(value):
            return None
        if self.kind in times.TIME_KINDS:
            return times.as_time(value, self.kind, self.origin)
        if self.kind in ("category", "ordered"):
            return None if value < 0 else self.levels[int(value)]
        if self.kind == "boolean" and value in (0, 1):
            return bool(value)
        return int(value) if value.is_integer() and abs(value) < 2**63 else float(value)

    def joined(self, other: "Column") -> "Column":
        """This column, able to hold the cells of another too. No code changes."""
        if self.kind == "empty":
            return other
        if self.kind == "category":
            new = [level for level in other.levels if level not in self._codes]
            if {isinstance(level, str) for level in new} <= self._holds_text:
                return replace(self, levels=(*self.levels, *new))
        return other if (self.kind, other.kind) == ("boolean", "number") else self


NUMBERS, EMPTY = Column("number"), Column("empty")


def infer_column(cells: Cells, *, categorical: bool) -> tuple[Column, Cells]:
    """What some training cells hold; and the cells, in the form that is quickest to encode."""
    if categorical or isinstance(cells, Coded):
        cells = _hashable(cells)
        levels = tuple(level for level in cells.levels if not is_missing(level))
        kind = "ordered" if cells.ordered and not categorical else "category"
        if not (categorical or cells.ordered or cells.stated):
            _refuse_decimals_as_text(cells, levels)
        return (Column(kind, levels) if levels else EMPTY), cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "iufc":
        return (EMPTY if np.isnan(cells[0]) and np.isnan(cells).all() else NUMBERS), cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "UST":
        _refuse_numbers_as_text(cells)
        return infer_column(cells, categorical=True)

    sample: Any = cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "Ob":
        sample = next((cell for cell in cells if not is_missing(cell)), None)
    if sample is None:
        return EMPTY, cells
    if time_kind := times.time_kind(sample):
        return Column(time_kind, origin=times.origin_of(times.stamps(cells, time_kind))), cells
    if isinstance(sample, str | bytes):
        column, text = infer_column(_hashable(cells), categorical=False)
        if not all(isinstance(level, str | bytes) for level in column.levels):
            read_numbers(cells)  # names the first text among the numbers
        return column, text
    if isinstance(sample, bool | np.bool_) and _only_flags(read_numbers(cells)):
        return Column("boolean"), cells
    return NUMBERS, cells


def _only_flags(values: Floats) -> bool:
    return values.dtype == bool or bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _hashable(cells: Cells) -> Coded:
    try:
        return coded(cells)
    except TypeError:
        listed = cells.tolist()
        row = next((i for i, cell in enumerate(listed) if not isinstance(cell, Hashable)), 0)
        raise CellError(row, wrong_type(listed[row])) from None


def _refuse_numbers_as_text(cells: Array) -> None:
    """NumPy turns a table that mixes text and numbers into text throughout."""
    try:
        cells.astype(np.float64)
    except ValueError:
        return
    raise CellError(0, STORED_AS_TEXT, "categorical")


def _refuse_decimals_as_text(cells: Coded, levels: Sequence[Any]) -> None:
    """Whole numbers in text are usually codes, such as postal ones. Fractions seldom are."""
    if all(isinstance(level, str) and NUMERAL.fullmatch(level) for level in levels):
        for code, level in enumerate(cells.levels):
            if "." in str(level):
                raise CellError(int((cells.codes == code).argmax()), STORED_AS_TEXT, "categorical")
