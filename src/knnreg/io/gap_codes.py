"""Codes for missing, such as -9999: those that the user states, and those that go unstated."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from knnreg.arrays import Array, Floats, evenly
from knnreg.errors import DataError, quoted
from knnreg.io.notation import read_number
from knnreg.io.sheet import Sheet, argument, key
from knnreg.tables.cells import Cells

NINES = re.compile(r"-?(9+[789]|8{3,}|7{3,})(\.9+|\.25)?")  # as surveys and instruments write it
SAMPLE = 500  # cells, among which most columns show at once that they have no code


@dataclass(frozen=True)
class GapCodes:
    stated: Sequence[str] = ()  # each a CODE, a NAME=CODE, or "none"

    def of(self, column: str) -> list[str]:
        pairs = (each.rpartition("=") for each in self.stated if each.casefold() != "none")
        return [code.strip() for name, _, code in pairs if not name or key(name) == key(column)]

    def blanked(self, column: str, cells: Cells) -> Cells:
        """Numbers are matched by value, so that -200 is also -200.0."""
        values = [read_number(code).values.get("point") for code in self.of(column)]
        if not values or not _holds_numbers(cells):
            return cells
        codes = [value for value in values if value is not None]
        coded = np.isin(cells, np.array(codes, cells.dtype if cells.dtype.kind == "f" else float))
        return np.where(coded, np.nan, cells) if coded.any() else cells

    def refuse_unstated(self, sheet: Sheet, column: str, cells: Cells) -> None:
        if "none" in map(str.casefold, self.stated) or not _holds_numbers(cells):
            return
        sample = np.unique(cells[evenly(len(cells), SAMPLE)])
        for end in (np.fmin.reduce(cells), np.fmax.reduce(cells)):
            if _is_code(end, cells, sample):
                rows, code = np.flatnonzero(cells == end), _spelled(end)
                raise DataError(
                    f"{sheet.name_cell(int(rows[0]), column)}: {code} is in {len(rows):,} rows, "
                    "far from every other value, like a code for missing. If it is one, pass "
                    f"--na={code}, or --na {argument(f'{column}={code}')} for this column alone. "
                    f"If {quoted(column)} really has that value, pass --na none."
                )


def _holds_numbers(cells: Cells) -> TypeGuard[Array]:
    return isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"


def _spelled(value: np.number) -> str:
    return str(value).removesuffix(".0")


def _is_code(end: np.number, cells: Array, sample: Array) -> bool:
    """One end of a column's range is a code if it is repeated, not 0, and far from the rest."""
    if end == 0 or not np.isfinite(end):
        return False
    some = _others(end, sample)
    if len(some) > 1 and not _is_far(end, some):
        return False
    if np.count_nonzero(cells == end) < 2:
        return False
    others = _others(end, np.unique(cells))
    if len(others) < (2 if _looks_like_a_code(end, others) else 5):
        return False
    # Among a few values, as in a designed experiment, the gap must also dwarf their steps.
    return _is_far(end, others) and np.abs(others - end).min() > 4 * np.median(np.diff(others))


def _others(end: np.number, distinct: Array) -> Floats:
    """The other values, in order. 998 may stand beside 999, and -999 opposite: they are no help."""
    others = distinct[np.isfinite(distinct) & (distinct != end)]
    if len(others) > 3 and NINES.fullmatch(_spelled(end)):
        others = np.delete(others, [i for i in (0, -1) if NINES.fullmatch(_spelled(others[i]))])
    return others.astype(float)


def _looks_like_a_code(end: np.number, others: Floats) -> bool:
    lone_negative = end < 0 <= others.min(initial=0) and float(end).is_integer()
    return bool(lone_negative or NINES.fullmatch(_spelled(end)))


def _is_far(end: np.number, others: Floats) -> bool:
    ranges = 0.5 if _looks_like_a_code(end, others) else 5
    with np.errstate(over="ignore"):
        return bool(np.abs(others - end).min() > ranges * (others[-1] - others[0]))
