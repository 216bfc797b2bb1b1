"""Opens a table of any format, which is told by its first bytes and not by its name."""

import gzip
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from knnreg.errors import DataError
from knnreg.io.delimited import read_delimited
from knnreg.io.parquet import parquet_files, read_parquet
from knnreg.io.sheet import Sheet, Wanted

STANDARD_INPUT = "-"
MOST_UNPACKED = 200  # times the size of a gzip file, beyond the first gigabyte


def read_sheets(path: str, wanted: Wanted) -> Iterator[Sheet]:
    """The table in batches; in one, unless `wanted` asks for batches."""
    if files := parquet_files(path):
        yield from read_parquet(files, path, path, wanted)
        return
    source = "standard input" if path == STANDARD_INPUT else path
    with ExitStack() as stack:
        file = _open(path, source, stack)
        start = file.read(8)
        file.seek(0)
        is_workbook = start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
        if start.startswith(b"PAR1"):
            yield from read_parquet([file.name], file.name, source, wanted)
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
