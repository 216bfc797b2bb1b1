"""The columns of pandas, Polars and Arrow tables, importing no library that is not in use."""

import json
import sys
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array
from knnreg.tables.cells import EXACT_INTEGERS, Cells, Coded, Zoned, coded, objects
from knnreg.tables.times import period_starts

FEW = 1000  # cells; for fewer, a Python loop costs less than a call into Polars


class Frame(NamedTuple):
    names: tuple[Hashable, ...]
    columns: Array | Sequence[Cells]
    labels: Any = None  # a pandas index


def is_from(library: str, kind: str, data: Any) -> bool:
    return library in sys.modules and isinstance(data, getattr(sys.modules[library], kind, ()))


def read_frame(data: Any) -> Frame | None:
    """None if the data is not a data frame."""
    if is_from("pandas", "DataFrame", data):
        return _pandas_frame(data)
    if is_from("polars", "DataFrame", data):
        return Frame(tuple(data.columns), [_polars_cells(column) for column in data.get_columns()])
    if is_from("pyarrow", "Table", data) or is_from("pyarrow", "RecordBatch", data):
        return Frame(tuple(data.column_names), [_arrow_cells(column) for column in data.columns])
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        import polars as pl

        return read_frame(pl.DataFrame(data))
    return None


def read_series(data: Any) -> Cells | None:
    """None if the data is not a column of a data frame."""
    if is_from("pandas", "Series", data) or is_from("pandas", "Categorical", data):
        return _pandas_cells(sys.modules["pandas"].Series(data, copy=False).array)
    if is_from("polars", "Series", data):
        return _polars_cells(data)
    if is_from("pyarrow", "Array", data) or is_from("pyarrow", "ChunkedArray", data):
        return _arrow_cells(data)
    return None


def _pandas_frame(frame: Any) -> Frame:
    names, index = tuple(frame.columns.tolist()), frame.index
    numbered = is_from("pandas", "RangeIndex", index) and (index.start, index.step) == (0, 1)
    labels = None if numbered else index
    # Making a Series of each column would take longer than a search of a small table.
    quick = getattr(frame, "_iter_column_arrays", None)
    arrays = list(quick() if quick else (column.array for _, column in frame.items()))
    if all(type(array) is np.ndarray and array.dtype.char in "df" for array in arrays):
        return Frame(names, frame.to_numpy().T, labels)
    return Frame(names, [_pandas_cells(array) for array in arrays], labels)


def _pandas_cells(array: Any) -> Cells:
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, np.dtype) or type(array) is pd.arrays.NumpyExtensionArray:
        return np.asarray(array)
    if isinstance(dtype, pd.CategoricalDtype):
        return Coded(array.codes, dtype.categories.tolist(), bool(dtype.ordered), stated=True)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Zoned(np.asarray(array.tz_convert(None)))
    if isinstance(dtype, pd.PeriodDtype):
        return np.asarray(array.to_timestamp())
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _arrow_cells(array.__arrow_array__())
    if dtype.kind in "iuf" and hasattr(dtype, "numpy_dtype"):
        if not array.isna().any():
            return array.to_numpy(dtype.numpy_dtype)
        values = array.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "f" or not (np.abs(values) >= EXACT_INTEGERS).any():
            return values
    return np.asarray(array) if isinstance(dtype, pd.SparseDtype) else array.to_numpy(object)


def _arrow_cells(column: Any) -> Cells:
    pa, stated = sys.modules["pyarrow"], True
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        if len(column) < 20:
            return coded(column.to_pylist())
        # Gaps are quicker as a level, but chunks with such a level cannot be put together.
        whole = getattr(column, "num_chunks", 1) == 1
        column = column.dictionary_encode("encode" if whole else "mask")
        stated = False
    if getattr(column.type, "extension_name", None) == "pandas.period":
        return _pandas_cells(column.type.to_pandas_dtype().__from_arrow__(column))
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # Polars refuses a zone that is a bare offset, such as +05:30.
        column = column.cast(pa.timestamp(column.type.unit, "UTC"))
    if not pa.types.is_dictionary(column.type):
        import polars as pl

        return _polars_cells(pl.Series(column))
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1 and any(chunk.dictionary.null_count for chunk in column.chunks):
            return replace(coded(column.to_pylist()), stated=True)
        whole = column.num_chunks == 1
        column = column.chunk(0) if whole else column.unify_dictionaries().combine_chunks()
    codes = column.indices.to_numpy(False)
    codes = np.fmax(codes, -1).astype(np.intp) if column.null_count else codes
    return Coded(codes, column.dictionary.to_pylist(), column.type.ordered, stated)


def _polars_cells(series: Any) -> Cells:
    pl, dtype = sys.modules["polars"], series.dtype
    if hasattr(dtype, "ext_storage"):
        stored = series.ext.storage()
        if dtype.ext_name() == "pandas.period":
            stored = polars_periods(stored, json.loads(dtype.ext_metadata())["freq"])
        return _polars_cells(stored)
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer():
        # Polars would round long integers to make room for NaN.
        exact = not series.has_nulls() and dtype not in (pl.Int128, getattr(pl, "UInt128", None))
        if exact:
            return series.to_numpy()
        values = series.cast(pl.Float64).to_numpy()
        return objects(series.to_list()) if (np.abs(values) >= EXACT_INTEGERS).any() else values
    if dtype.base_type() in (pl.String, pl.Categorical):
        found = coded(series.to_list()) if len(series) < FEW else _polars_levels(series)
        return replace(found, stated=dtype != pl.String)
    if dtype == pl.Enum:
        return Coded(_enum_codes(series), dtype.categories.to_list(), ordered=True)
    if dtype == pl.Datetime and dtype.time_zone:
        return Zoned(series.to_numpy())
    if dtype in (pl.Date, pl.Datetime, pl.Duration, pl.Boolean):
        return series.to_numpy()
    if dtype == pl.Time:
        return series.cast(pl.Duration("ns")).to_numpy()
    return objects(series.to_list())


def polars_periods(ordinals: Any, frequency: str) -> Any:
    """A Polars column of pandas' counts of periods, as the times at which the periods begin."""
    gaps = (ordinals.is_null() | (ordinals == np.iinfo(np.int64).min)).to_numpy()  # or NaT
    starts = period_starts(np.where(gaps, 0, ordinals.fill_null(0).to_numpy()), frequency)
    if starts is None:
        return ordinals
    return sys.modules["polars"].Series(ordinals.name, starts).scatter(np.flatnonzero(gaps), None)


def _polars_levels(series: Any) -> Coded:
    """Polars numbers levels as its threads meet them, so they are numbered afresh, in order."""
    pl = sys.modules["polars"]
    if series.dtype == pl.String:
        series = series.cast(pl.Categorical(pl.Categories.random()))
    physical = series.to_physical().to_numpy()
    if physical.dtype.kind == "f":  # it has gaps
        physical = np.fmax(physical + 1, 0)
    physical = physical.astype(np.intp)
    places = np.full(physical.max() + 1, -1, np.int32)
    places[physical] = np.arange(len(physical), dtype=np.int32)
    used = np.flatnonzero(places >= 0)
    levels = series.gather(places[used]).to_list()
    ordered = sorted(level for level in levels if level is not None)
    ranks = {level: rank for rank, level in enumerate(ordered)}
    places[used] = [ranks.get(level, -1) for level in levels]
    return Coded(places.take(physical), ordered)


def _enum_codes(series: Any) -> Array:
    codes = series.to_physical().to_numpy()
    return (np.fmax(codes, -1) if series.has_nulls() else codes).astype(np.intp)
