"""Reads Parquet files, folders and globs, with the types that their writers meant.

Polars reads the values. What it passes over is taken from the names of the folders, from the
description that pandas leaves in a file, and from the file's footer.
"""

import datetime as dt
import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from knnreg.errors import DataError
from knnreg.io.parquet_footer import FooterError, dictionaries, special_columns
from knnreg.io.sheet import Sheet, Wanted, column_names, tidy
from knnreg.io.writing import PLAIN, WHOLE
from knnreg.tables.frames import polars_periods

# Without the first, Polars panics at a zone such as +05:30, before it can be cast to UTC. Without
# the second, some of its versions warn of each extension type.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
os.environ.setdefault("POLARS_UNKNOWN_EXTENSION_TYPE_BEHAVIOR", "load_as_storage")

NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def parquet_files(path: str) -> list[str] | None:
    """The files of a folder or a glob; None if the path is neither."""
    if Path(path).is_dir():
        matches = [path]
    elif not Path(path).exists() and any(sign in path for sign in "*?["):
        matches = glob.glob(path, recursive=True)
    else:
        return None
    found: set[Path] = set()
    for match in map(Path, matches):
        if match.is_dir():
            found.update(each for each in match.rglob("*") if each.suffix in (".parquet", ".pq"))
        else:
            found.add(match)
    root = _root_of(path)
    asked_for = [name for name in _names_below(path, root) if _is_hidden(name)]

    def is_data(file: Path) -> bool:
        hidden = filter(_is_hidden, _names_below(str(file), root))
        return all(any(fnmatch(name, pattern) for pattern in asked_for) for name in hidden)

    files = [str(file) for file in found if is_data(file) and not file.is_dir()]
    if not files:
        raise DataError(
            f"There are no Parquet files in {path}."
            + (' Names that start with "." or "_" are skipped, unless typed out.' if found else "")
        )
    return sorted(files, key=_natural)


def _root_of(path: str) -> str:
    """The folder or file itself, or what comes before the pattern in a glob."""
    return path if Path(path).exists() else os.path.dirname(re.split(r"[*?\[]", path)[0]) or "."


def _names_below(path: str, root: str) -> tuple[str, ...]:
    return Path(os.path.relpath(path, root)).parts


def _is_hidden(name: str) -> bool:
    """Spark's rule, by which `_year=2024` is a partition and `_temporary` is not."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _natural(name: str) -> list[tuple[int, str]]:
    """So that part.10 follows part.9."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"([0-9]+)", name)]


class Part(NamedTuple):
    """One file of a table, with all that is needed to read it apart from the others."""

    path: str
    folders: dict[str, tuple[Any, pl.DataType]]  # the values in the names of its folders
    levels: dict[str, list[str]]  # of the ordered columns
    periods: dict[str, str]  # the frequency of each column of pandas periods
    stored_index: list[str]

    def scan(self) -> pl.LazyFrame:
        scan = pl.scan_parquet(self.path, glob=False)
        schema = scan.collect_schema()
        int96, uuids = special_columns(self.path, schema)
        if int96:  # in nanoseconds, years outside 1677 to 2262 would be clipped
            wider = dict(schema) | dict.fromkeys(int96, pl.Datetime("us"))
            scan = pl.scan_parquet(self.path, glob=False, schema=wider)
        changed = []
        for place, (name, dtype) in enumerate(schema.items()):
            column = stored = pl.nth(place)
            if hasattr(dtype, "ext_storage"):
                column, dtype = column.ext.storage(), dtype.ext_storage()
            if _holds_extension(dtype):  # which can be neither cast nor written
                column = column.to_physical()
            elif name in self.levels and dtype in (pl.String, pl.Categorical):
                column = column.cast(pl.String).cast(pl.Enum(self.levels[name]))
            elif name in self.periods and dtype == pl.Int64:
                convert = partial(polars_periods, frequency=self.periods[name])
                result = convert(pl.Series(dtype=pl.Int64)).dtype
                column = column.map_batches(convert, result, is_elementwise=True)
            elif name in uuids:
                groups = r"^(.{8})(.{4})(.{4})(.{4})"
                column = column.bin.encode("hex").str.replace(groups, "${1}-${2}-${3}-${4}-")
            elif (known := _with_known_zones(dtype)) != dtype:
                column = column.cast(known)
            if column is not stored:
                changed.append(column)
        for name, (value, dtype) in self.folders.items():
            if name not in schema:
                changed.append(pl.lit(value, dtype).alias(name))
        return scan.with_columns(changed) if changed else scan

    def sheet(self, frame: pl.DataFrame, source: str, start: int) -> Sheet:
        frame.columns = column_names(frame.columns, source)
        named = {tidy(name) for name in self.stored_index}
        index = [name for name in frame.columns if name in named or UNNAMED_INDEX.fullmatch(name)]
        return Sheet(
            source, frame, frame, lambda row: start + row + 1, "row", typed=True, stored_index=index
        )


def read_parquet(files: list[str], path: str, source: str, wanted: Wanted) -> Iterator[Sheet]:
    with reading_parquet(source):
        parts = parts_of(files, path)
        scans = [part.scan() for part in parts]
        whole, start = pl.concat(scans, how="vertical_relaxed"), 0
        if wanted.batch is None:
            yield parts[0].sheet(whole.collect(), source, 0)
            return
        types: Any = whole.collect_schema()
        for scan in scans:
            for first in range(0, scan.select(pl.len()).collect().item(), wanted.batch):
                frame = scan.slice(first, wanted.batch).cast(types).collect()
                yield parts[0].sheet(frame, source, start)
                start += frame.height


@contextmanager
def reading_parquet(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, FooterError) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{source} cannot be read as Parquet: {reason}") from None


def parts_of(files: Sequence[str], path: str) -> list[Part]:
    """The files that the path stands for, with types that are settled over all of them."""
    paths = [str(Path(file).resolve()) for file in files]
    descriptions = [_pandas_description(each) for each in paths]
    orders: defaultdict[str, list[list[str]]] = defaultdict(list)
    for each, description in zip(paths, descriptions, strict=True):
        for name, order in dictionaries(each, description.ordered):
            orders[name].append(order)
    levels = {name: common for name in orders if (common := _common_order(orders[name]))}
    folders = _folder_values(files, _root_of(path))
    return [
        Part(each, values, levels, description.periods, description.stored_index)
        for each, values, description in zip(paths, folders, descriptions, strict=True)
    ]


def _common_order(orders: list[list[str]]) -> list[str] | None:
    """The longest, if the others agree with it. Otherwise there is no order, as in pandas."""
    longest = max(orders, key=len)
    for order in orders:
        present = set(order)
        if [level for level in longest if level in present] != order:
            return None
    return longest


def _holds_extension(dtype: Any) -> bool:
    if isinstance(dtype, pl.List | pl.Array):
        return _holds_extension(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return any(_holds_extension(field.dtype) for field in dtype.fields)
    return hasattr(dtype, "ext_storage")


def _with_known_zones(dtype: Any) -> Any:
    """Polars has no zones that are bare offsets, so such times are given in UTC."""
    if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        return pl.Datetime(dtype.time_unit, "UTC")
    if isinstance(dtype, pl.List):
        return pl.List(_with_known_zones(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(_with_known_zones(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_known_zones(field.dtype) for field in dtype.fields})
    return dtype


# Folders named like `year=2024`


def _folder_values(files: Sequence[str], root: str) -> list[dict[str, tuple[Any, pl.DataType]]]:
    by_file = []
    texts: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        pairs = [folder.split("=", 1) for folder in _names_below(file, root)[:-1] if "=" in folder]
        by_file.append({unquote(name): unquote(text) for name, text in pairs})
        for name, text in by_file[-1].items():
            texts[name].add(text)
    values = {name: _typed(each - {NO_VALUE}) for name, each in texts.items()}
    types = {name: pl.Series(list(each.values())).dtype for name, each in values.items()}
    return [
        {name: (values[name].get(text), types[name]) for name, text in folders.items()}
        for folders in by_file
    ]


def _in_utc(text: str) -> dt.datetime:
    return dt.datetime.fromisoformat(text).astimezone(dt.UTC)


DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
CLOCK = r"[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
FOLDER_TYPES: list[tuple[str, Callable[[str], Any]]] = [
    (WHOLE, int),
    (PLAIN, float),
    (r"(?i)true|false", lambda text: text.lower() == "true"),
    (DATE, dt.date.fromisoformat),
    (f"{DATE}({CLOCK})?", dt.datetime.fromisoformat),
    (f"{DATE}{CLOCK}(Z|[-+][0-9:]+)", _in_utc),
]


def _typed(texts: set[str]) -> dict[str, Any]:
    """In the first type that reads them all and keeps them apart, as it must 1.1 and 1.10."""
    for pattern, read in FOLDER_TYPES:
        if all(re.fullmatch(pattern, text) for text in texts):
            try:
                values = {text: read(text) for text in texts}
            except (ValueError, OverflowError):  # such as February 30
                continue
            if len(set(values.values())) == len(texts):
                return values
    return {text: text for text in texts}


# What pandas and Dask say of a file


class Description(NamedTuple):
    stored_index: list[str]
    ordered: list[str]
    periods: dict[str, str]


def _pandas_description(path: str) -> Description:
    with Path(path).open("rb") as file:  # a name would be taken for a glob
        text = pl.read_parquet_metadata(file).get("pandas")
    found = Description([], [], {})
    if text is None:
        return found
    try:
        description = json.loads(text)
        for index in description["index_columns"]:
            if isinstance(index, str):  # a range is described in place, and has no column
                found.stored_index.append(index)
        for column in description["columns"]:
            name = column.get("field_name", column["name"])
            if (column.get("metadata") or {}).get("ordered"):
                found.ordered.append(name)
            if period := re.fullmatch(r"period\[(.+)\]", str(column.get("numpy_type"))):
                found.periods[name] = period[1]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise FooterError("its pandas metadata is damaged. Write the file again.") from None
    return found
