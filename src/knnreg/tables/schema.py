"""The columns of the training table. Every later table is read through them."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats, Index
from knnreg.caching import cached
from knnreg.errors import DataError, DataTypeError, SettingError, listing, quoted
from knnreg.tables.columns import NUMBERS, Column, infer_column
from knnreg.tables.numbers import CellError, are_exact, stack
from knnreg.tables.table import Names, Table, column_label

ALL = slice(None)
PART = 1 << 15  # cells


@dataclass(frozen=True)
class AllNumbers(Sequence[Column]):
    """A sparse table may have more columns than could be listed."""

    width: int

    def __len__(self) -> int:
        return self.width

    def __iter__(self) -> Iterator[Column]:
        return repeat(NUMBERS, self.width)

    def __getitem__(self, place: Any) -> Any:
        chosen = range(self.width)[place]
        return NUMBERS if isinstance(chosen, int) else AllNumbers(len(chosen))


@dataclass(frozen=True)
class Schema:
    names: Names
    columns: Sequence[Column]

    @classmethod
    def of_numbers(cls, names: Names, width: int) -> "Schema":
        return cls(names, (NUMBERS,) * width if width < 1024 else AllNumbers(width))

    def __len__(self) -> int:
        return len(self.columns)

    @cached
    def kinds(self) -> set[str]:
        if isinstance(self.columns, AllNumbers):
            return {"number"}
        return {column.kind for column in self.columns}

    def of_kind(self, kind: str) -> list[int]:
        if kind not in self.kinds:
            return []
        return [j for j, column in enumerate(self.columns) if column.kind == kind]

    def label(self, column: Index) -> str:
        return column_label(self.names, column)

    def title(self, column: Index) -> str:
        """A heading for the column."""
        if self.names is not None:
            return str(self.names[column])
        return "x" if len(self) == 1 else f"x{column + 1}"

    def place(self, column: Any, setting: str) -> int:
        """The position of a column given by name or by position."""
        if self.names is not None and column in self.names:
            return self.names.index(column)
        if isinstance(column, int | np.integer) and 0 <= column < len(self):
            return int(column)
        known = listing([*map(quoted, self.names)]) if self.names else f"0 to {len(self) - 1}"
        raise SettingError(f"{setting} names column {quoted(column)}, but the columns are {known}.")

    def places(self, columns: Any, setting: str) -> list[int]:
        """The positions of one column, of a list of them, or of those marked in a list of flags."""
        if columns is None:
            return []
        listed = list(columns) if isinstance(columns, Iterable) else [columns]
        if len(listed) == len(self) and all(isinstance(each, bool | np.bool_) for each in listed):
            return np.flatnonzero(listed).tolist()
        return [
            self.place(each, setting)
            for each in ([columns] if isinstance(columns, str) else listed)
        ]

    def values(self, table: Table, rows: slice = ALL, *, gaps: bool = False) -> Floats:
        """Some rows of a table with these columns, as a fresh C-contiguous array."""
        block = table.columns.T[rows] if isinstance(table.columns, np.ndarray) else None
        if block is not None and self.kinds <= {"number", "boolean"} and _converts_exactly(block):
            values, usable = _copy(block, gaps=gaps)
        else:
            encoded = []
            for j, column in enumerate(self.columns):
                with _locating(table, rows, j):
                    encoded.append(column.encode(table.columns[j][rows]))
            values = stack(encoded)
            usable = _usable(values, gaps=gaps)
        if not usable:
            row, j = np.argwhere(np.isinf(values) if gaps else ~np.isfinite(values))[0]
            raise unusable(values[row, j], table.cell(range(len(table))[rows][row], j), table.role)
        return values

    def joined(self, other: "Schema") -> "Schema":
        pairs = zip(self.columns, other.columns, strict=True)
        return replace(self, columns=tuple(ours.joined(theirs) for ours, theirs in pairs))

    def decode(self, row: Floats) -> list[Any]:
        return [column.decode(value) for column, value in zip(self.columns, row, strict=True)]


def infer_schema(table: Table, categorical: Collection[Hashable]) -> tuple[Schema, Table]:
    """The schema of a training table, and that table in the form that is quickest to encode."""
    block = table.columns
    numeric = isinstance(block, np.ndarray) and block.dtype.kind in "iuf"
    if numeric and not categorical and not np.isnan(np.asarray(block)[:, 0]).any():
        return Schema.of_numbers(table.names, table.width), table
    columns, cells = [], []
    for j in range(table.width):
        with _locating(table, ALL, j):
            column, prepared = infer_column(block[j], categorical=j in categorical)
        columns.append(column)
        cells.append(prepared)
    prepared_table = table if numeric and not categorical else replace(table, columns=cells)
    return Schema(table.names, tuple(columns)), prepared_table


def unusable(value: float, cell: str, role: str) -> DataError:
    if not np.isnan(value):
        return DataError(f"Infinite value ({value}) in {cell}. Use a finite number.")
    message = f"Missing value (NaN) in {cell}. Fill it in or drop the row"
    if role not in ("X", "query"):
        return DataError(f"{message}.")
    allow = 'missing="allow"'
    return DataError.worded(
        lambda name: f"{message}, or use {name(allow)} with a Minkowski metric."
    )


def _usable(values: Floats, *, gaps: bool) -> bool:
    return not np.isinf(values).any() if gaps else bool(np.isfinite(values).all())


def _copy(block: Array, *, gaps: bool) -> tuple[Floats, bool]:
    """And whether it is usable. Each part is checked while it is still in the cache."""
    if block.size <= 2 * PART or not block.flags.c_contiguous:
        values = np.array(block, np.float64, order="C")
        return values, _usable(values, gaps=gaps)
    values = np.empty(block.shape)
    step = max(1, PART // block.shape[1])
    usable = True
    for start in range(0, len(block), step):
        values[start : start + step] = block[start : start + step]
        usable &= _usable(values[start : start + step], gaps=gaps)
    return values, usable


def _converts_exactly(block: Array) -> bool:
    return block.dtype.kind in "fb" or (block.dtype.kind in "iu" and are_exact(block))


@contextmanager
def _locating(table: Table, rows: slice, column: int) -> Iterator[None]:
    try:
        yield
    except CellError as error:
        cell = table.cell(range(len(table))[rows][error.row], column)
        message, setting = f"{cell}: {error.reason}", error.setting
        if not setting:
            raise DataTypeError(message) from None
        raise DataTypeError.worded(lambda name: f"{message}{name(setting)}.") from None
