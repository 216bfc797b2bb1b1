"""One view of arrays, lists and data frames. Rows are copied only when a range is asked for."""

import sys
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnreg.arrays import Array, Index, Ints
from knnreg.errors import DataError, DataTypeError, counted, listing, quoted
from knnreg.tables.cells import EXACT_INTEGERS, Cells, Coded, Zoned
from knnreg.tables.frames import is_from, read_frame, read_series

Names = tuple[Hashable, ...] | None


@dataclass(frozen=True)
class Table:
    role: str  # what a message calls it: "X", "y" or "query"
    names: Names
    columns: Array | Sequence[Cells]  # a 2-D array is indexed by column first
    labels: Any = None  # what its user calls each row
    row_namer: Callable[[int], str] | None = None  # for a table that came from a file

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    def row(self, row: int) -> str:
        return self.row_namer(row) if self.row_namer else f"{self.role} row {row}"

    def cell(self, row: int, column: int) -> str:
        lone = self.names is None and self.width == 1 and self.role not in ("X", "query")
        return self.row(row) + ("" if lone else f", {column_label(self.names, column)}")

    def take(self, rows: Ints) -> "Table":
        return replace(
            self,
            columns=[column[rows] for column in self.columns],
            labels=None if self.labels is None else self.labels[rows],
            row_namer=lambda row: self.row(int(rows[row])),
        )

    def matched_to(self, names: Names, width: int, *, exact: bool = False) -> "Table":
        """This table with the training columns, in their order: by name if both have names.

        Other named columns are dropped or, if the match must be `exact`, refused.
        """
        if names is None or self.names is None:
            check_width(self.width, width)
            return self
        if self.names == names:
            return self
        places = {name: place for place, name in enumerate(self.names)}
        lacking = [quoted(name) for name in names if name not in places]
        # pandas numbers the columns of a bare array, and a wider array is a different table.
        numbered = names == tuple(range(width))
        if lacking or (self.width > width and (exact or numbered)):
            extra = sorted(quoted(name) for name in places.keys() - set(names))
            faults = []
            if lacking:
                faults.append(f"lack {listing(lacking)}")
            if extra:
                faults.append(f"have {listing(extra)}, which the fit did not")
            raise DataError(
                f"The columns do not match: the new rows {' and '.join(faults)}. "
                f"The model was fitted on {listing([quoted(name) for name in names])}."
            )
        return replace(self, names=names, columns=[self.columns[places[name]] for name in names])


def column_label(names: Names, column: Index) -> str:
    return f"column {column if names is None else quoted(names[column])}"


def check_width(width: int, expected: int) -> None:
    if width != expected:
        raise DataError(
            f"X has {width} features, but KNeighborsRegressor is expecting {expected} features as "
            "input. Give the new rows the same columns as the training rows."
        )


def check_shape(role: str, rows: int, columns: int) -> None:
    if rows and columns:
        return
    noun, fault = ("feature", "has no columns") if rows else ("sample", "is empty")
    raise DataError(
        f"{role} {fault}. Found array with 0 {noun}(s) (shape=({rows}, {columns})) while a "
        "minimum of 1 is required."
    )


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def as_table(data: Any, role: str) -> Table:
    if type(data) is np.ndarray:
        table = _from_array(data, role)
    elif isinstance(data, Table):
        table = data
    elif isinstance(data, Mapping):
        table = _from_columns(data, role)
    elif is_from("polars", "LazyFrame", data) or hasattr(data, "__dask_graph__"):
        raise DataTypeError(f"{role} is a lazy table. Collect it into memory first.")
    elif frame := read_frame(data):
        table = Table(role, *frame)
        if len(set(frame.names)) < table.width:
            repeated = [quoted(name) for name, count in Counter(frame.names).items() if count > 1]
            raise DataError(f"{role} has more than one column named {listing(repeated)}.")
    elif isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        table = _from_columns({name: [row.get(name) for row in data] for name in names}, role)
    else:
        table = _from_array(_as_array(data, role), role)
    check_shape(role, len(table) if table.width else len(data), table.width)
    return table


def as_columns(data: Any, role: str) -> tuple[Table, bool]:
    """Targets or weights, and whether they came as one flat column."""
    if (cells := read_series(data)) is not None:
        return as_table(Table(role, None, [cells]), role), True
    if not isinstance(data, Table | Mapping) and not hasattr(data, "columns"):
        data = _as_array(data, role)
        if data.ndim == 1:
            return as_table(data[:, None], role), True
    return as_table(data, role), isinstance(data, Table) and data.width == 1


def _from_columns(data: Mapping[Hashable, Any], role: str) -> Table:
    columns: list[Cells] = []
    for cells in data.values():
        read = cells if isinstance(cells, Coded | Zoned) else read_series(cells)
        if read is None:
            read = _as_array(
                cells if isinstance(cells, np.ndarray) or np.ndim(cells) else [cells], role
            )
        columns.append(read)
    flat = all(getattr(column, "ndim", 1) == 1 for column in columns)
    if not flat or len({len(column) for column in columns}) > 1:
        raise DataError(f"The columns of {role} must be lists of one length.")
    return Table(role, tuple(data), columns)


def _as_array(data: Any, role: str) -> Array:
    if is_sparse(data):
        raise DataTypeError(f"{role} is sparse, which is not supported. Pass {role}.toarray().")
    if isinstance(data, np.ma.MaskedArray):
        return np.where(data.mask, np.array(None), data.data) if data.mask.any() else data.data
    try:
        array = np.asarray(data)
    except ValueError:
        raise DataError(_uneven_rows(data, role)) from None
    if isinstance(data, list | tuple) and array.size:
        # NumPy finds one type for a whole list: numbers become text, and long integers are rounded.
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and (np.abs(array) >= EXACT_INTEGERS).any()):
            return np.array(data, dtype=object)
    return array


def _uneven_rows(rows: Sequence[Any], role: str) -> str:
    lengths = [len(row) if hasattr(row, "__len__") else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return f"{role} row {row} has {counted(length, 'value')}, but row 0 has {lengths[0]}."
    return f"{role} must be a list of rows, each a list of single values."


def _from_array(array: Array, role: str) -> Table:
    if array.dtype.names and array.ndim == 1:
        return Table(role, array.dtype.names, [array[name] for name in array.dtype.names])
    if array.ndim == 1 and not array.size:
        array = array[:, None]
    if array.ndim != 2:
        raise DataError(
            f"Expected a 2D table for {role}. Found array with dim {array.ndim} and shape "
            f"{array.shape}. Reshape your data: [[1, 2]] is one row of two columns, [[1], [2]] two "
            "rows of one."
        )
    return Table(role, None, array.T)
