"""Reads cells as float64, and refuses any that float64 would misstate."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.errors import quoted
from knnreg.tables.cells import EXACT_INTEGERS, Cells, Coded, is_missing

TILE = 1 << 15  # cells copied at once from separate columns, so that the target stays in the cache


class CellError(Exception):
    """A cell cannot be read. Whoever knows the table turns this into a `DataError`."""

    def __init__(self, row: int, reason: str, setting: str = "") -> None:
        self.row, self.reason, self.setting = row, reason, setting  # which ends the reason


def stack(columns: Sequence[Array]) -> Floats:
    values = np.empty((len(columns[0]), len(columns)))
    step = max(4096, TILE // len(columns))
    for start in range(0, len(values), step):
        tile = values[start : start + step]
        for j, column in enumerate(columns):
            tile[:, j] = column[start : start + step]
    return values


def read_numbers(cells: Cells) -> Array:
    """The cells in a type that converts to float64 exactly, with NaN where one is missing."""
    if isinstance(cells, np.ndarray):
        kind = cells.dtype.kind
        if kind in "fb" or (kind in "iu" and (cells.itemsize < 8 or are_exact(cells))):
            return cells
        if kind == "c":
            raise CellError(0, "Complex data not supported.")
        if kind in "mM":
            cells = cells.astype(f"{kind}8[us]")
    if isinstance(cells, Coded) and all(isinstance(level, float) for level in cells.levels):
        return np.array([*cells.levels, np.nan])[cells.codes]
    values = np.empty(len(cells))
    for row, cell in enumerate(cells.tolist()):
        values[row] = cell if type(cell) is float else _number(row, cell)
    return values


def are_exact(integers: Array) -> bool:
    return bool(integers.min() >= -EXACT_INTEGERS and integers.max() <= EXACT_INTEGERS)


def _number(row: int, cell: Any) -> float:
    if is_missing(cell):
        return np.nan
    if isinstance(cell, numbers.Integral) or (isinstance(cell, Decimal) and cell.is_finite()):
        whole = int(cell)
        if abs(whole) > EXACT_INTEGERS and (abs(whole) > 2**64 or float(whole) != whole):
            raise CellError(
                row,
                f"{cell} is too large for float64 to tell from its neighbors, so precision would "
                "be lost. Subtract an origin, or use a coarser unit.",
            )
    elif isinstance(cell, str | bytes):
        raise CellError(row, f"{quoted(cell)} is text, where a number is expected.")
    elif not isinstance(cell, numbers.Real | Decimal | np.bool_):
        raise CellError(row, wrong_type(cell))
    return float(cell)


def wrong_type(cell: Any) -> str:
    return f"the argument must be a string or a number, not {type(cell).__name__}."
