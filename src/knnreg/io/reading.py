"""Opens a table of any format, which is told by its first bytes and not by its name."""

import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import polars as pl

from knnreg.errors import DataError
from knnreg.io.delimited import read_delimited
from knnreg.io.sheet import Sheet, Wanted, column_names
from knnreg.io.writing import WHOLE

STANDARD_INPUT = "-"
MOST_UNPACKED = 200  # times the size of a gzip file, beyond the first gigabyte


def parquet_files(path: str) -> list[str] | None:
    """The files of a folder or a glob; None if the path is neither."""
    if Path(path).is_dir():
        found = Path(path).rglob("*")
        files = [
            str(each)
            for each in found
            if each.suffix in (".parquet", ".pq") and each.name[0] not in "._"
        ]
    elif not Path(path).exists() and any(sign in path for sign in "*?["):
        files = glob.glob(path, recursive=True)
    else:
        return None
    if not files:
        raise DataError(f"There are no Parquet files in {path}.")
    return sorted(files, key=_natural)


def _natural(name: str) -> list[tuple[int, str]]:
    """So that part.10 follows part.9."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"([0-9]+)", name)]


def read_sheets(path: str, wanted: Wanted) -> Iterator[Sheet]:
    """The table in batches; in one, unless `wanted` asks for batches."""
    if files := parquet_files(path):
        yield from _read_parquet(files, root_of(path), path, wanted)
        return
    source = "standard input" if path == STANDARD_INPUT else path
    with ExitStack() as stack:
        file = _open(path, source, stack)
        start = file.read(8)
        file.seek(0)
        is_workbook = start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
        if start.startswith(b"PAR1"):
            yield from _read_parquet([file.name], file.name, source, wanted)
        elif is_workbook:
            from knnreg.io.workbook import read_workbook

            yield from read_workbook(file, source, wanted)
        else:
            yield from read_delimited(file, source, wanted)


def read_sheet(path: str, wanted: Wanted) -> Sheet:
    (sheet,) = read_sheets(path, wanted)
    return sheet


def _open(path: str, source: str, stack: ExitStack) -> IO[bytes]:
    """A file that can be read twice. A pipe or a gzip file is copied to a temporary one."""
    file: IO[bytes] = sys.stdin.buffer
    if path != STANDARD_INPUT:
        file = stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if path == STANDARD_INPUT or not file.seekable():
        copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file = copy
        file.seek(0)
    packed, size = file.read(2) == b"\x1f\x8b", file.seek(0, 2)
    file.seek(0)
    if not packed:
        return file
    copy = stack.enter_context(tempfile.NamedTemporaryFile())  # noqa: SIM115
    try:
        with gzip.open(file) as unpacked:
            while block := unpacked.read(1 << 22):
                copy.write(block)
                if copy.tell() > 2**30 + MOST_UNPACKED * size:
                    raise DataError(
                        f"{source} unpacks to over {MOST_UNPACKED} times its size. Unpack it first."
                    )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{source} is a damaged gzip file: {error}") from None
    copy.seek(0)
    return copy


@contextmanager
def reading_parquet(source: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = str(error).partition("\n")[0]
        raise DataError(f"{source} cannot be read as Parquet: {reason}") from None


def scan_parquet(file: str, root: str) -> pl.LazyFrame:
    """One file, with a column for each folder below the root that is named like `year=2024`."""
    scan, below = pl.scan_parquet(Path(file).resolve(), glob=False), os.path.relpath(file, root)
    for name, sign, value in (unquote(part).partition("=") for part in Path(below).parent.parts):
        if sign and name not in scan.collect_schema():
            cell = pl.lit(int(value), pl.Int64) if re.fullmatch(WHOLE, value) else pl.lit(value)
            absent = value == "__HIVE_DEFAULT_PARTITION__"
            scan = scan.with_columns((pl.lit(None) if absent else cell).alias(name))
    return scan


def root_of(path: str) -> str:
    """The folder itself, or what comes before the pattern in a glob."""
    return path if Path(path).is_dir() else os.path.dirname(re.split(r"[*?\[]", path)[0]) or "."


def _read_parquet(files: list[str], root: str, source: str, wanted: Wanted) -> Iterator[Sheet]:
    with reading_parquet(source):
        scans = [scan_parquet(file, root) for file in files]
        whole, start = pl.concat(scans, how="vertical_relaxed"), 0
        if wanted.batch is None:
            yield parquet_sheet(whole.collect(), source, 0)
            return
        types: Any = whole.collect_schema()
        for scan in scans:
            for first in range(0, scan.select(pl.len()).collect().item(), wanted.batch):
                frame = scan.slice(first, wanted.batch).cast(types).collect()
                yield parquet_sheet(frame, source, start)
                start += frame.height


def parquet_sheet(frame: pl.DataFrame, source: str, start: int) -> Sheet:
    frame.columns = column_names(frame.columns, source)
    return Sheet(source, frame, frame, lambda row: start + row + 1, "row", typed=True)
