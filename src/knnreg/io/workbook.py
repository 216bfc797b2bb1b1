"""Reads Excel and OpenDocument workbooks, cell by cell, so that no late text is lost."""

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import IO, Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported, SheetTypeEnum

from knnreg.errors import DataError, listing, quoted
from knnreg.io.notation import is_gap
from knnreg.io.sheet import HEAD, Sheet, Wanted, column_names, find_name, header_score
from knnreg.tables.cells import EXACT_INTEGERS


def read_workbook(file: IO[bytes], source: str, wanted: Wanted) -> Iterator[Sheet]:
    try:
        book = CalamineWorkbook.from_filelike(file)
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        name = _choose(book, names, source, wanted)
        rows, merged = _contents(book, name)
    except CalamineError as error:
        raise DataError(f"{source} cannot be opened as a workbook: {error}") from None
    source = f"{source}, sheet {quoted(name)}" if len(names) > 1 else source
    numbered = [
        (number, row)
        for number, row in enumerate(rows, 1)
        if any(_text(cell).strip() for cell in row)
    ]
    if not numbered:
        raise DataError(f"{source} is empty.")
    scores = [header_score(map(_text, row), wanted.names) for _, row in numbered[:HEAD]]
    (line, header), *body = numbered[scores.index(max(scores)) :]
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
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    return sheet.to_python(skip_empty_area=False), merged


def _choose(book: CalamineWorkbook, names: list[str], source: str, wanted: Wanted) -> str:
    listed = listing([quoted(name) for name in names])
    if wanted.sheet is not None:
        if found := find_name(wanted.sheet, names, source):
            return found
        raise DataError(f"{source} has no sheet {quoted(wanted.sheet)}. Its sheets are {listed}.")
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
    return text + "0" * (isinstance(cell, float) and text[-4:-3] == ".")


def _series(column: Sequence[Any], *, keep_gaps: bool) -> pl.Series:
    """In its own type if all its cells have one; otherwise as text."""
    cells = [
        None if isinstance(cell, str) and (not cell or (not keep_gaps and is_gap(cell))) else cell
        for cell in column
    ]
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
