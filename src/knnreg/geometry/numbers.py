"""Reads cells as float64, and refuses any that float64 would misstate."""

import numbers
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError, DataTypeError, quoted
from knnreg.geometry.table import EXACT_INTEGERS, Table

TILE = 1 << 15  # cells copied at once from separate columns, so that the target stays in the cache


def read_numbers(table: Table, rows: slice) -> Floats:
    """A fresh C-contiguous array of some rows, all finite."""
    positions = range(len(table))[rows]
    if isinstance(table.columns, np.ndarray) and table.columns.dtype.kind in "fb":
        values = np.array(table.columns.T[rows], np.float64, order="C")
    else:
        values = stack([number_column(table, j, rows) for j in range(table.width)])
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        cell = table.cell(positions[row], column)
        if np.isnan(values[row, column]):
            raise DataError(f"Missing value (NaN) in {cell}. Fill it in, or drop the row.")
        raise DataError(f"Infinite value ({values[row, column]}) in {cell}. Use a finite number.")
    return values


def stack(columns: Sequence[np.ndarray]) -> Floats:
    values = np.empty((len(columns[0]), len(columns)))
    step = max(512, TILE // len(columns))
    for start in range(0, len(values), step):
        tile = values[start : start + step]
        for j, column in enumerate(columns):
            tile[:, j] = column[start : start + step]
    return values


def number_column(table: Table, column: int, rows: slice) -> np.ndarray:
    """One column in a type that converts to float64 exactly, with NaN where a cell is missing."""
    cells = table.columns[column][rows]
    kind, positions = cells.dtype.kind, range(len(table))[rows]
    if kind in "fb" or (kind in "iu" and cells.itemsize < 8):
        return cells
    if kind in "iu" and cells.min() >= -EXACT_INTEGERS and cells.max() <= EXACT_INTEGERS:
        return cells
    if kind == "c":
        raise DataError(f"Complex data not supported: {table.label(column)} of {table.role}.")
    if kind in "mM":
        raise DataTypeError(f"{table.role} {table.label(column)} holds times, not numbers.")
    values = np.empty(len(cells))
    for i, cell in enumerate(cells.tolist()):
        try:
            values[i] = cell if type(cell) is float else _number(cell)
        except (ValueError, TypeError) as error:
            raise DataTypeError(f"{table.cell(positions[i], column)}: {error}") from None
    return values


def is_missing(cell: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    return cell is None or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))


def _number(cell: Any) -> float:
    if is_missing(cell):
        return np.nan
    if isinstance(cell, numbers.Integral):
        if abs(whole := int(cell)) > EXACT_INTEGERS and (
            abs(whole) > 2**64 or float(whole) != whole
        ):
            raise ValueError(
                f"{whole} is too large for float64 to tell from its neighbors, so precision would "
                "be lost. Subtract an origin, or use a coarser unit."
            )
    elif isinstance(cell, str | bytes):
        raise ValueError(f"{quoted(cell)} is text, not a number.")
    elif not isinstance(cell, numbers.Real | Decimal | np.bool_):
        raise TypeError(f"the argument must be a string or a number, not {type(cell).__name__}.")
    return float(cell)
