"""Reads Excel and OpenDocument workbooks, cell by cell, so that no late text is lost."""

import datetime as dt
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from knnreg.errors import DataError, listing, quoted
from knnreg.io.notation import is_gap
from knnreg.io.sheet import HEAD, Sheet, Wanted, column_names, find_name, header_score, key
from knnreg.tables.cells import EXACT_INTEGERS

# Gives a cell's attributes and its stored result. A tag may have a prefix, as in <x:c>.
FORMULA_CELL = re.compile(
    rb"<(?:\w++:)?+c ([^<>]*+)>\s*+<(?:\w++:)?+f\b[^<>]*>(?:[^<]*</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?v\b[^<>/]*>([^<]*))?"
)
REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})([0-9]{1,7})""")
TEXT_RESULT = re.compile(rb"""\bt=["'](str|inlineStr)""")


class Place(NamedTuple):
    """A cell, as Excel names it."""

    row: int
    letters: str

    @property
    def column(self) -> int:
        """Counted from 0."""
        number = 0
        for letter in self.letters:
            number = 26 * number + ord(letter) - ord("A") + 1
        return number - 1


def read_workbook(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        name = _choose(book, names, source, wanted)
        rows, merged = _contents(book, name)
        formulas = _uncalculated(file, name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise DataError(f"{source} cannot be opened as a workbook: {error}") from None
    source = f"{source}, sheet {quoted(name)}" if len(names) > 1 else source
    for place in formulas:
        if place.row <= len(rows) and place.column < len(rows[0]):
            rows[place.row - 1][place.column] = ""
    numbered = [
        (number, row)
        for number, row in enumerate(rows, 1)
        if any(_text(cell).strip() for cell in row)
    ]
    if not numbered:
        raise DataError(f"{source} is empty.")
    scores = [header_score(map(_text, row), wanted.names) for _, row in numbered[:HEAD]]
    (line, header), *body = numbered[scores.index(max(scores)) :]
    for place in formulas:
        if place.row >= line and _is_needed(place, line, rows, wanted):
            raise DataError(
                f"{source}, cell {place.letters}{place.row}: this formula was never calculated, so "
                "the file holds no value for it. Open the workbook in a spreadsheet program, "
                "recalculate it and save it, or write values in place of formulas."
            )
    for (top, left), (bottom, _) in merged:  # a cell merged down the rows holds for each of them
        for row in rows[top + 1 : bottom + 1] if top >= line and left < len(header) else ():
            row[left] = rows[top][left]
    filled = [
        column
        for column in zip(header, *(row for _, row in body), strict=True)
        if any(cell != "" for cell in column)
    ]
    titles = column_names([_text(column[0]) for column in filled], f"{source}, row {line}")
    original = [_series(column[1:], keep_gaps=True) for column in filled]
    cells = [
        _series(column[1:], keep_gaps=False) if each.dtype == pl.String else each
        for column, each in zip(filled, original, strict=True)
    ]
    parsed, kept = (
        pl.DataFrame(dict(zip(titles, each, strict=True))) for each in (cells, original)
    )
    yield Sheet(source, parsed, kept, lambda row: body[row][0], "row")


def _contents(book: CalamineWorkbook, name: str) -> tuple[list[list[Any]], Sequence[Any]]:
    """The rows, and the corners of merged ranges, which OpenDocument's reader does not give."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        merged = []
    return sheet.to_python(skip_empty_area=False), merged


def _is_needed(place: Place, line: int, rows: list[list[Any]], wanted: Wanted) -> bool:
    """Whether a cell may count, in a table whose header is on the given line."""
    column = place.column
    if column >= len(rows[0]):
        return False
    if place.row == line:
        return any(row[column] != "" for row in rows[line:])
    title = key(_text(rows[line - 1][column]))
    if title in map(key, wanted.ignored):
        return False
    if wanted.queries or wanted.only_named:
        return title in map(key, wanted.names)
    return bool(title)


def _uncalculated(file: IO[bytes], name: str) -> list[Place]:
    """The formulas of an .xlsx sheet that have no result, which calamine gives as gaps or zeros.

    A program that cannot calculate stores no result, or else stores 0 and asks for the workbook to
    be calculated on opening. Even then a 0 is real, if its column has other results.
    """
    if not zipfile.is_zipfile(file):
        return []
    with zipfile.ZipFile(file) as archive:
        found = _sheet_member(archive, name)
        if found is None:
            return []
        member, stale = found
        empty, zeros, calculated = [], [], set()
        for attributes, result in _formula_cells(archive, member):
            if (result and not stale) or not (reference := REFERENCE.search(attributes)):
                continue
            letters, row = reference[1].decode(), int(reference[2])
            if result == b"0":
                zeros.append(Place(row, letters))
            elif result or TEXT_RESULT.search(attributes):  # "" is a result
                calculated.add(letters)
            else:
                empty.append(Place(row, letters))
    return sorted(empty + [place for place in zeros if place.letters not in calculated])


def _sheet_member(archive: zipfile.ZipFile, name: str) -> tuple[str, bool] | None:
    """Where the sheet is, and whether it is to be calculated on opening; None if not in .xlsx."""
    try:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except KeyError:
        return None
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    settings = book.find("{*}calcPr")
    stale = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for label, value in sheet.items() if label.endswith("}id")), None)
        member = "xl/" + targets.get(link, "").removeprefix("/").removeprefix("xl/")
        if sheet.get("name") == name and member in archive.namelist():
            return member, stale
    return None


def _formula_cells(archive: zipfile.ZipFile, member: str) -> Iterator[tuple[bytes, bytes]]:
    """An XML parser would take longer than all the rest of the reading."""
    with archive.open(member) as xml:
        rest = b""
        while block := xml.read(max(1 << 22, len(rest))):
            whole_rows, _, rest = (rest + block).rpartition(b"row>")
            if b"f>" in whole_rows:  # which ends every formula that is spelled out
                yield from FORMULA_CELL.findall(whole_rows)


def _choose(book: CalamineWorkbook, names: list[str], source: str, wanted: Wanted) -> str:
    listed = listing([quoted(name) for name in names])
    if wanted.sheet is not None:
        if found := find_name(wanted.sheet, names, source):
            return found
        raise DataError(f"{source} has no sheet {quoted(wanted.sheet)}. Its sheets are {listed}.")
    visible = {
        each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible
    }
    names = [name for name in names if name in visible] or names
    if len(names) == 1:
        return names[0]
    matches = {}
    for name in names:
        head = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=HEAD)
        matches[name] = max(
            (header_score(map(_text, row), wanted.names) for row in head), default=(0, 0)
        )
    best = [
        name
        for name, (count, cells) in matches.items()
        if count == max(matches.values())[0] and cells
    ]
    if len(best) != 1:
        raise DataError(
            f"{source} has the sheets {listed}. Name one with --sheet or --query-sheet."
        )
    return best[0]


def _text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGERS:
        return str(int(cell))
    return str(cell)


def _unmistakable(cell: Any) -> str:
    """A true number among text, spelled so that its point cannot pass for a thousands mark."""
    text = _text(cell)
    return text + "0" if isinstance(cell, float) and text[-4:-3] == "." else text


def _series(column: Sequence[Any], *, keep_gaps: bool) -> pl.Series:
    """In its own type if all its cells have one; otherwise as text."""
    cells, kinds = column, set(map(type, column))
    if str in kinds:
        gaps = {cell for cell in set(column) if type(cell) is str and is_gap(cell)}
        blanks = {""} if keep_gaps else gaps
        cells = [None if cell in blanks else cell for cell in column]
        kinds = set(map(type, cells)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64, strict=False)
        whole = (numbers == numbers.floor()).all() and (numbers.abs() < EXACT_INTEGERS).all()
        return numbers.cast(pl.Int64) if whole else numbers
    if kinds == {dt.date, dt.datetime}:
        return pl.Series(
            [
                dt.datetime.combine(cell, dt.time()) if type(cell) is dt.date else cell
                for cell in cells
            ]
        )
    if len(kinds) == 1:
        return pl.Series(cells)
    spell = _text if keep_gaps else _unmistakable
    return pl.Series([None if cell is None else spell(cell) for cell in cells], dtype=pl.String)
