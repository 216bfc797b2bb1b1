"""One view of arrays, lists and data frames. Nothing is copied until a range of rows is asked for."""

import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnreg.arrays import Array
from knnreg.errors import DataError, DataTypeError, counted, listing, quoted

EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Table:
    role: str  # what a message calls it: "X", "y" or "query"
    names: tuple[Hashable, ...] | None
    columns: Array | Sequence[Array]  # a 2-D array is indexed by column first
    first_row: int = 0  # for messages about a part of a larger table

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def width(self) -> int:
        return len(self.columns)

    def label(self, column: int) -> str:
        return f"column {column if self.names is None else quoted(self.names[column])}"

    def cell(self, row: int, column: int) -> str:
        lone = self.role == "y" and self.width == 1
        return f"{self.role} row {self.first_row + row}" + (
            "" if lone else f", {self.label(column)}"
        )

    def matched_to(self, names: tuple[Hashable, ...] | None, width: int) -> "Table":
        """This table with the training columns, in their order: by name if both have names."""
        if names is None or self.names is None:
            if self.width != width:
                raise DataError(
                    f"X has {self.width} features, but the model is expecting {width} features as "
                    "input. Give the queries the same columns as the training rows."
                )
            return self
        if self.names == names:
            return self
        places = {name: place for place, name in enumerate(self.names)}
        lacking = [quoted(name) for name in names if name not in places]
        extra = [quoted(name) for name in self.names if name not in set(names)]
        if lacking or extra:
            faults = [f"lack {listing(lacking)}"] * bool(lacking)
            faults += [f"have {listing(extra)}, which the training rows had not"] * bool(extra)
            raise DataError(
                f"The columns do not match: the queries {' and '.join(faults)}. "
                f"The model was fitted on {listing([quoted(name) for name in names])}."
            )
        return replace(self, names=names, columns=[self.columns[places[name]] for name in names])


def as_table(data: Any, role: str) -> Table:
    if isinstance(data, Table):
        table = data
    elif isinstance(data, Mapping):
        table = Table(role, tuple(data), [_as_array(cells, role) for cells in data.values()])
        if len({column.shape for column in table.columns}) > 1 or any(
            column.ndim != 1 for column in table.columns
        ):
            raise DataError(f"The columns of {role} must be lists of one length.")
    else:
        table = _from_frame(data, role) or _from_array(_as_array(data, role), role)
    if not table.width:
        raise DataError(
            f"{role} has no columns: 0 feature(s) (shape=({len(data)}, 0)) while a minimum of 1 "
            "is required."
        )
    if not len(table):
        raise DataError(f"There are no rows in {role}: the table is empty.")
    return table


def as_targets(data: Any) -> tuple[Table, bool]:
    """The targets, and whether they came as one flat column."""
    if data is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    if not isinstance(data, Table | Mapping) and not hasattr(data, "columns"):
        data = _as_array(data, "y")
        if data.ndim == 1:
            return as_table(data[:, None], "y"), True
    return as_table(data, "y"), False


def _as_array(data: Any, role: str) -> Array:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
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
        if kind in "US" or (kind == "f" and not np.abs(array).max() < EXACT_INTEGERS):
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
            f"Expected a 2D table for {role}, got a {array.ndim}D array of shape {array.shape}. "
            "Reshape your data: [[1, 2]] is one row of two columns, [[1], [2]] two rows of one."
        )
    return Table(role, None, array.T)


def _from_frame(data: Any, role: str) -> Table | None:
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    try:
        frame = nw.from_native(data, eager_only=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        names = Counter(getattr(data, "column_names", data.columns))
        repeated = listing([quoted(name) for name, count in names.items() if count > 1])
        raise DataError(f"{role} has more than one column named {repeated}.") from None
    if not isinstance(frame, nw.DataFrame):
        if hasattr(data, "collect") or hasattr(data, "compute"):
            raise DataTypeError(f"{role} is a lazy table. Collect it into memory first.")
        return None
    return Table(role, tuple(frame.columns), [column.to_numpy() for column in frame.iter_columns()])
