"""Reads CSV and TSV. Polars reads what is regular; the csv module reads or explains the rest."""

import codecs
import csv
import io
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, pairwise
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from knnreg.arrays import Ints
from knnreg.caching import cached
from knnreg.errors import DataError, counted
from knnreg.io.other_forms import refuse_other_forms
from knnreg.io.sheet import (
    HEAD,
    UNNAMED,
    Sheet,
    Wanted,
    blank_rows,
    column_names,
    header_score,
    key,
)
from knnreg.tables.frames import FEW

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
ZLIB = (b"x\x01", b"x^", b"x\xda")  # Polars would try to unpack text that starts so
DELIMITERS = ",;\t|"
BLOCK, SAMPLE = 1 << 22, 1 << 18  # bytes
LONE_RETURN = re.compile(rb"\r\r\n|\r(?!\n|\Z)")
LONGEST_RECORD = 1 << 26
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int  # up to its end
    sample: list[list[str]]  # the first rows after it


@dataclass
class Block:
    """Whole records in UTF-8. If they are all of a file, it is mapped and not copied."""

    content: bytes | mmap.mmap
    file: IO[bytes] | None = None
    skipped: int = 0  # lines up to the header's end
    start: int = 0  # the byte after them

    @cached
    def data(self) -> bytes:
        return self.content[self.start :]

    def has(self, text: bytes) -> bool:
        return self.content.find(text, self.start) >= 0


def read_delimited(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Sheet]:
    header, line = None, 0
    blocks = chain(_blocks(file, source, wanted), [Block(b"")])
    for block, following in pairwise(blocks):
        if header is None:
            header, block.start = _find_header(block.content, source, wanted)
            block.skipped = line = header.lines
        yield _parse(block, header, source, line, wanted, last=not following.content)
        line += block.data.count(b"\n") if wanted.batch else 0
    if header is None:
        raise DataError(f"{source} is empty.")


def _blocks(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Block]:
    """With lines that end in \\n, and cut only between records."""
    head, whole, rest = file.read(SAMPLE), wanted.batch is None, b""
    file.seek(0)
    declared = (name for mark, name in BYTE_ORDER_MARKS.items() if head.startswith(mark))
    encoding = next(declared, wanted.encoding)
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        bare_returns = LONE_RETURN.search(head.decode(encoding, "ignore").encode())
        if whole and encoding == "utf-8" and len(head) == SAMPLE and not bare_returns:
            yield Block(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), file)
            return
        while raw := file.read(-1 if whole else BLOCK):
            block = rest + (raw if encoding == "utf-8" else decoder.decode(raw).encode())
            block = LONE_RETURN.sub(b"\n", block) if bare_returns else block
            end = len(block) if whole else _last_record_end(block)
            block, rest = block[:end], block[end:]
            if len(rest) > LONGEST_RECORD:
                raise DataError(f"{source} has a record longer than 64 MB. Is a quote left open?")
            if block:
                yield Block(block)
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise DataError(f"{source} is not in {encoding}. Pass its true --encoding.") from None
    if rest:
        yield Block(rest)


def _decoded(data: bytes, source: str, line: int, *, final: bool = True) -> str:
    """`line` is the number of the line before the data."""
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data, final)
    except UnicodeDecodeError as error:
        line += 1 + data.count(b"\n", 0, error.start)
        raise DataError(
            f"{source}, line {line} is not in UTF-8. Save the file as UTF-8, or pass its encoding: "
            "from a Western European or American Windows, that is --encoding cp1252."
        ) from None


def _last_record_end(block: bytes) -> int:
    """A line's end that is inside no quoted cell.

    A quote within a cell, as in 5", opens nothing.
    """
    end = block.rfind(b"\n") + 1
    if block.count(b'"', 0, end) % 2 == 0:
        return end
    for cell in re.finditer(rb'(?<![^,;\t|\n])"[^"]*+(?:""[^"]*+)*+(?:"|\Z)', block):
        if cell.start() < end <= cell.end():
            return block.rfind(b"\n", 0, cell.start()) + 1
    return end


def _records(text: str, delimiter: str, *, strict: bool) -> Any:
    csv.field_size_limit(LONGEST_RECORD)
    lines = io.StringIO(text, newline="\n")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_header(block: bytes | mmap.mmap, source: str, wanted: Wanted) -> tuple[Header, int]:
    """The header, and where the rows after it begin."""
    size = max(1 << 16, min(block.find(b"\n") * 20, BLOCK))
    if b"\0" in block[:size]:
        raise DataError(
            f"{source} is not a table: it has NUL bytes. Use CSV, TSV, Parquet or Excel or, if it "
            "is text in UTF-16, pass --encoding utf-16-le."
        )
    head = _decoded(block[:size], source, 0, final=False).removeprefix("\ufeff")
    options = []
    for delimiter in DELIMITERS:
        reader = _records(head, delimiter, strict=False)
        rows = [(row, reader.line_num) for row in islice(reader, 3 * HEAD)]
        for i, (row, lines) in enumerate(rows[:HEAD]):
            # Of two that name as many, the header is the first that the next row lines up with.
            matches, cells = header_score(row, wanted.names)
            following = next((after for after, _ in rows[i + 1 :] if any(after)), row)
            options.append(
                ((matches, cells > 1, len(following) >= cells, cells), -i, delimiter, lines, rows)
            )
    if not options or not max(options)[0][3]:
        raise DataError(f"{source} is empty.")
    (matches, *_), before, delimiter, lines, rows = max(options, key=lambda option: option[:2])
    if wanted.names and not matches:
        refuse_other_forms(head, rows[-before][0], wanted.names, source)
    names = column_names(rows[-before][0], f"{source}, line {lines}")
    start = 0
    for _ in range(lines):
        start = block.find(b"\n", start) + 1 or len(block)
    return Header(names, delimiter, lines, [row for row, _ in rows[1 - before : -1]]), start


def _plain_types(header: Header, wanted: Wanted) -> dict[str, pl.DataType]:
    """The columns whose first cells are numbers that can be read in only one way."""
    if wanted.keep_text is None:
        return {}
    text = set(map(key, wanted.keep_text))
    types = dict[str, pl.DataType]()
    sample = [row for row in header.sample if len(row) == len(header.names)]
    for name, column in zip(header.names, zip(*sample, strict=True), strict=False):
        cells = set(column) - {"", "NA"}
        fractions = [cell for cell in cells if not INTEGER.fullmatch(cell)]
        if cells and key(name) not in text and all(map(DECIMAL.fullmatch, fractions)):
            if not fractions:
                types[name] = pl.Int64()
            elif any("." in cell and not GROUPED.fullmatch(cell) for cell in fractions):
                types[name] = pl.Float64()
    return types


def _parse(
    block: Block, header: Header, source: str, line: int, wanted: Wanted, *, last: bool
) -> Sheet:
    """`line` is the number of the line before the block."""
    types = _plain_types(header, wanted)
    cells = _by_polars(block, header, types)
    if cells is None and types:
        cells = _by_polars(block, header, {})
    if cells is None:
        cells = _by_csv(block, header, source, line)
    kept: Ints | None = None
    if (blank := blank_rows(cells)) is not None:
        kept = np.flatnonzero(~blank.to_numpy())
        if wanted.queries:
            kept = _with_empty_queries(block, header, kept, last=last)
        cells = cells[kept]

    @cache
    def starts() -> list[int]:
        reader = _records(block.data.decode(), header.delimiter, strict=False)
        return [0, *(reader.line_num for _ in reader)]

    def line_of(row: int) -> int:
        record = int(row if kept is None else kept[row])
        return line + 1 + (starts()[record] if block.has(b'"') else record)

    if wanted.keep_text is not None and len(cells) > FEW:  # all the columns at once, on all cores
        repetitive = [
            each.name
            for each in cells
            if each.dtype == pl.String and each.head(FEW).n_unique() < FEW / 2
        ]
        cells = cells.cast(
            {name: pl.Categorical(pl.Categories.random()) for name in repetitive}
        ).rechunk()
    return Sheet(source, cells, cells, line_of, "line", header.delimiter)


def _with_empty_queries(block: Block, header: Header, filled: Ints, *, last: bool) -> Ints:
    """A row of separators is a query with gaps; but a run of them at the end is a spreadsheet's."""
    least = min(2, len(header.names))
    records = _records(block.data.decode(), header.delimiter, strict=False)
    rows = np.union1d(filled, np.flatnonzero([len(record) >= least for record in records]))
    end = rows.searchsorted(filled[-1], "right") if len(filled) else 0
    return rows[:end] if last and len(rows) - end > 1 else rows


def _by_polars(block: Block, header: Header, types: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """None unless every row has a cell for every column."""
    if block.content[block.start : block.start + 1] in (b"\r", b"\n"):  # Polars may drop that line
        return None
    schema = {
        f"column_{j + 1}": types.get(name, pl.String()) for j, name in enumerate(header.names)
    }
    nulls = ["NA"] if types and any("NA" in row for row in header.sample) else None
    text: IO[bytes] | bytes
    if block.file and block.content[:2] not in ZLIB:
        text, skipped = block.file, block.skipped
        block.file.seek(0)
    elif block.data.startswith(ZLIB):
        text, skipped = b"header\n" + block.data, 1
    else:
        text, skipped = block.data, 0
    try:
        cells = pl.read_csv(
            text,
            has_header=False,
            separator=header.delimiter,
            skip_lines=skipped,
            schema=schema,
            null_values=nulls,
        )
    except pl.exceptions.PolarsError:
        return None
    cells.columns = header.names
    delimiter = header.delimiter.encode()
    if block.has(b'"') and block.has(delimiter + b' "'):  # Polars would keep those quotes
        return None
    last = cells.to_series(-1)
    if last.has_nulls():  # Polars pads a short row in silence
        blank = blank_rows(cells)
        rows = cells.height - (0 if blank is None else blank.sum())
        inside = sum(
            column.str.count_matches(header.delimiter, literal=True).sum()
            for column in cells
            if column.dtype == pl.String
        )
        delimiters = cells.height * (cells.width - 1) + inside
        if last.null_count() > cells.height - rows and block.data.count(delimiter) != delimiters:
            return None
    return cells


def _by_csv(block: Block, header: Header, source: str, line: int) -> pl.DataFrame:
    names = header.names
    width = len(header.names)
    rows = []
    start = line + 1
    named = max(j + 1 for j, name in enumerate(names) if not UNNAMED.fullmatch(name) or j == 0)
    # Spaces after a closing quote are harmless, and the only fault in quoting that is let pass.
    text = re.sub(r'" +(?=[,;\t|\r\n]|\Z)', '"', _decoded(block.data, source, line))
    reader = _records(text, header.delimiter, strict=True)
    try:
        for row in reader:
            filled = [j for j, cell in enumerate(row) if cell.strip()] if len(row) != width else []
            if filled and (filled[-1] >= width or len(row) < named):
                advice = f"Put quotes around a cell that holds {header.delimiter!r}"
                if len(row) < width:
                    advice = "Add separators for the empty cells"
                raise DataError(
                    f"{source}, line {start} has {counted(len(row), 'cell')}, but the header has "
                    f"{width}. {advice}, or delete the line."
                )
            rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
            start = line + 1 + reader.line_num
    except csv.Error:
        raise DataError(
            f"{source}, line {start}: a quoted cell does not end where it should. Close the quote, "
            "and double any quote inside the cell."
        ) from None
    return pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
