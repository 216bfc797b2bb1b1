"""What Polars passes over in a Parquet file's footer: some types, and the order of levels."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

# The footer. Its fields are known by the numbers that parquet.thrift gives them.

INT96, BYTE_ARRAY = 3, 6  # physical types
UUID = 14  # a logical type
DATA_PAGE, DICTIONARY_PAGE = 0, 2


class FooterError(Exception):
    pass


@contextmanager
def _at_footer(path: str) -> Iterator[IO[bytes]]:
    with Path(path).open("rb") as file:
        try:
            file.seek(-8, os.SEEK_END)
            (length,) = struct.unpack("<I", file.read(4))
            file.seek(-8 - length, os.SEEK_END)
            yield file
        except (LookupError, TypeError, ValueError, OverflowError, RecursionError, struct.error):
            raise FooterError("its footer is damaged. Write the file again.") from None


def special_columns(path: str, schema: pl.Schema) -> tuple[list[str], list[str]]:
    """The INT96 times and the UUIDs, which Polars does not tell from other times and bytes."""
    times = [name for name, dtype in schema.items() if dtype == pl.Datetime("ns")]
    binary = [name for name, dtype in schema.items() if dtype == pl.Binary]
    if not times and not binary:
        return [], []
    with _at_footer(path) as file:
        elements = iter(_read_struct(file, last=2)[2][1:])  # the first is the root
        columns = {}
        for element in elements:
            columns[element[4].decode()] = element
            descendants = element.get(5, 0)
            while descendants > 0:
                descendants += next(elements).get(5, 0) - 1
        return (
            [name for name in times if columns[name].get(1) == INT96],
            [name for name in binary if UUID in columns[name].get(10, {})],
        )


def dictionaries(path: str, names: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each list of levels that is stored for these columns, in order, used or not.

    Only text has one: of ordered numbers, a file keeps no more than the values.
    """
    if not names:
        return []
    pages = set()
    with _at_footer(path) as file:
        chunks = [chunk[3] for group in _read_struct(file, last=4)[4] for chunk in group[1]]
        for chunk in chunks:
            physical_type = chunk[1]
            name = b".".join(chunk[3]).decode()
            codec = chunk[4]
            if name not in names or physical_type != BYTE_ARRAY or not chunk[5]:
                continue
            file.seek(chunk.get(11) or chunk[9])  # the first page
            header = _read_struct(file)
            if header[1] == DICTIONARY_PAGE and header[7][1]:
                size, packed_size, count = header[2], header[3], header[7][1]
                pages.add((name, _file_of_page(file.read(packed_size), codec, size, count)))
    return [(name, pl.read_parquet(page).to_series().to_list()) for name, page in pages]


def _file_of_page(page: bytes, codec: int, size: int, count: int) -> bytes:
    """A Parquet file whose rows are a dictionary's entries, so that Polars can decompress them.

    A dictionary page is laid out as a plain data page is, in a column that has no gaps.
    """
    plain, run_length, required, utf8 = 0, 3, 0, 0
    layout = {1: count, 2: plain, 3: run_length, 4: run_length}
    body = _encoded({1: DATA_PAGE, 2: size, 3: len(page), 5: layout}) + page
    rows, length, start = Long(count), Long(len(body)), Long(4)
    chunk = {
        1: BYTE_ARRAY,
        2: [plain],
        3: [b"c"],
        4: codec,
        5: rows,
        6: length,
        7: length,
        9: start,
    }
    schema = [{4: b"root", 5: 1}, {1: BYTE_ARRAY, 3: required, 4: b"c", 6: utf8}]
    group = {1: [{2: start, 3: chunk}], 2: length, 3: rows}
    footer = _encoded({1: 1, 2: schema, 3: rows, 4: [group]})
    return b"PAR1" + body + footer + struct.pack("<I", len(footer)) + b"PAR1"


# Thrift's compact protocol, as far as Parquet uses it

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


class Long(int):
    """An integer that is to be written as one of 64 bits."""


KINDS = {int: I32, Long: I64, bytes: BINARY, list: LIST, dict: STRUCT}


def _read_struct(file: IO[bytes], last: int | None = None) -> dict[int, Any]:
    """Fields by number, up to the `last` that is needed."""
    fields: dict[int, Any] = {}
    number = 0
    while number != last and (header := file.read(1)[0]):
        step, kind = divmod(header, 16)
        number = number + step if step else _read_value(file, I16)
        fields[number] = kind == TRUE if kind in (TRUE, FALSE) else _read_value(file, kind)
    return fields


def _read_value(file: IO[bytes], kind: int) -> Any:
    if kind in (I16, I32, I64):
        half, negative = divmod(_read_varint(file), 2)
        return -half - 1 if negative else half
    if kind == BINARY:
        return file.read(_read_varint(file))
    if kind == STRUCT:
        return _read_struct(file)
    if kind in (LIST, SET):
        count, inner = divmod(file.read(1)[0], 16)
        if count == 15:
            count = _read_varint(file)
        return [_read_value(file, inner) for _ in range(count)]
    if kind in (TRUE, FALSE, BYTE):
        return file.read(1)[0]
    if kind == DOUBLE:
        return struct.unpack("<d", file.read(8))[0]
    raise ValueError(kind)


def _read_varint(file: IO[bytes]) -> int:
    value, shift = 0, 0
    while (byte := file.read(1)[0]) >= 0x80:
        value |= (byte & 0x7F) << shift
        shift += 7
    return value | byte << shift


def _encoded(value: Any) -> bytes:
    """For integers that are not negative, lists of 1 to 14, and fields in the order of number."""
    if isinstance(value, int):
        return _varint(2 * value)
    if isinstance(value, bytes):
        return _varint(len(value)) + value
    if isinstance(value, list):
        return bytes([16 * len(value) + KINDS[type(value[0])]]) + b"".join(map(_encoded, value))
    encoded, previous = b"", 0
    for number, field in value.items():
        encoded += bytes([16 * (number - previous) + KINDS[type(field)]]) + _encoded(field)
        previous = number
    return encoded + b"\0"


def _varint(value: int) -> bytes:
    rest, low = divmod(value, 0x80)
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])
