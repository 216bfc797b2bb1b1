"""Rows of a file as they stand there, and how the header is found among them."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from knnreg.errors import DataError, listing, quoted

HEAD = 100  # rows in which a header is looked for
MOST_COLUMNS = 100_000
UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.\d+")


@dataclass(frozen=True)
class Sheet:
    source: str  # what a message calls the file
    cells: pl.DataFrame  # text, except where the file gives types
    original: pl.DataFrame  # what to write back out
    line_of: Callable[[int], int]
    unit: str = "line"
    delimiter: str | None = None
    typed: bool = False  # text in it is meant as text
    stored_index: Sequence[str] = ()  # the columns that held a data frame's row labels

    def __len__(self) -> int:
        return self.cells.height

    def name_row(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.line_of(row)}" if self.unit else self.source

    def name_cell(self, row: int, column: str) -> str:
        return f"{self.name_row(row)}, column {quoted(column)}"

    def find(self, name: str) -> str | None:
        return find_name(name, self.cells.columns, self.source)

    def require(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            raise no_such_column(name, self.cells.columns, self.source)
        return found


class Wanted(NamedTuple):
    """What a reader is told in advance."""

    names: Sequence[str]  # some of the columns, by which to know the header
    sheet: str | None = None
    batch: int | None = None  # about how many rows to give at once; None for all
    keep_text: Sequence[str] | None = None  # the columns not to read as numbers; None for all
    queries: bool = False  # each must get an answer, even one whose cells are all empty
    encoding: str = "utf-8"  # of text that has no byte order mark
    only_named: bool = False  # no other column is used
    ignored: Sequence[str] = ()  # nor are these


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\ufeff", "").split())


def key(name: str) -> str:
    """What is left when case, spacing, the width of letters and a final period are set aside."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return tidy(re.sub(r"(?<=\w)_(?=\w)", " ", plain)).removesuffix(".")


def argument(text: str) -> str:
    """As it would be typed after an option."""
    return text if re.fullmatch(r"[\w.=-]+", text) else quoted(text)


def find_name(name: str, names: Sequence[str], source: str) -> str | None:
    """The exact name, or else the one that differs from it only by case or spaces."""
    if name in names:
        return name
    matches = [each for each in names if key(each) == key(name)]
    if len(matches) > 1:
        raise DataError(f"{quoted(name)} could be {listing([*map(quoted, matches)])} in {source}.")
    return matches[0] if matches else None


def no_such_column(name: str, names: Sequence[str], source: str) -> DataError:
    keys = {key(each): each for each in names}
    close = difflib.get_close_matches(key(name), keys, 1)
    hint = f" Did you mean {quoted(keys[close[0]])}?" if close else ""
    return DataError(
        f"{source} has no column {quoted(name)}.{hint} Its columns are "
        f"{listing([*map(quoted, names)])}."
    )


def header_score(row: Iterable[str], names: Sequence[str]) -> tuple[int, int]:
    """The header has the most of the names; a title that repeats one has fewer cells."""
    keys = [cell if cell.isdigit() else key(cell) for cell in row]
    return len(set(keys) & set(map(key, names))), sum(map(bool, keys))


def column_names(header: Sequence[str], where: str) -> list[str]:
    """A column with no name is called "", or by its position if another is too."""
    if len(header) > MOST_COLUMNS:
        raise DataError(f"{where} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}.")
    names = [tidy(name) or (f"Unnamed: {j}" if j else "") for j, name in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            places = listing([str(j + 1) for j, each in enumerate(names) if each == name])
            raise DataError(f"{where}: columns {places} are both named {quoted(name)}. Rename one.")
    return names


def blank_rows(cells: pl.DataFrame) -> pl.Series | None:
    """Which rows have nothing in them; None if there are none."""
    blank = None
    for column in sorted(cells.get_columns(), key=lambda each: each.dtype == pl.String):
        empty = column.is_null()
        if column.dtype == pl.String:
            empty |= column.str.strip_chars().fill_null("") == ""
        blank = empty if blank is None else blank & empty
        if not blank.any():
            return None
    return blank
