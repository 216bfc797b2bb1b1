"""Turns a sheet's raw cells into typed columns: numbers, times, truth values or levels."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from knnreg.arrays import Floats, evenly
from knnreg.caching import cached
from knnreg.errors import DataError, quoted
from knnreg.io import notation
from knnreg.io.conventions import Conventions, in_doubt
from knnreg.io.dates import DATE_ORDERS, PART_OF_A_DATE, read_date
from knnreg.io.notation import Readings, is_gap, read_number
from knnreg.io.sheet import Sheet, argument, key, tidy
from knnreg.tables.cells import EXACT_INTEGERS, Cells, Coded, Zoned, coded, objects
from knnreg.tables.columns import Column
from knnreg.tables.frames import read_series
from knnreg.tables.times import TIME_KINDS

SAMPLE = 200  # different cells that tell text from numbers and dates
THREE_PLACES = r"^[-+]?[1-9][0-9]{0,2}\.[0-9]{3}$"

Expected = Column | str | None
"""A training column to read cells for; or "number" or "category"; or None, to find out."""


def interpret(
    sheet: Sheet, expected: Mapping[str, Expected], conventions: Conventions
) -> dict[str, Cells]:
    """All columns are seen before any is settled, since one may show what another means."""
    pending = {name: _look(sheet, name, kind, conventions) for name, kind in expected.items()}
    return {name: conventions.gap_codes.blanked(name, finish()) for name, finish in pending.items()}


def _look(
    sheet: Sheet, name: str, expected: Expected, conventions: Conventions
) -> Callable[[], Cells]:
    series = sheet.cells[name]
    kind = expected.kind if isinstance(expected, Column) else expected
    if kind == "empty":
        return lambda: np.full(len(series), np.nan)
    is_text = series.dtype.base_type() in (pl.String, pl.Categorical)
    has_text_levels = isinstance(expected, Column) and any(
        isinstance(level, str) for level in expected.levels
    )
    in_digits = (kind is None or kind in TIME_KINDS) and _has_dates_in_digits(series, sheet, kind)
    if not (is_text or has_text_levels or in_digits):
        if series.dtype == pl.Float64 and sheet.delimiter:
            conventions.by_column[name] = {"point"}
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise DataError(
                f"Column {quoted(name)} of {sheet.source} holds {series.dtype}. Pass --ignore "
                f"{name}."
            )
        return lambda: _cells(series)
    if kind is None and sheet.typed and is_text:
        kind = "text"
    if (
        kind in (None, "number")
        and not in_digits
        and (plain := _plain_numbers(series, name, conventions)) is not None
    ):
        return lambda: plain
    text = _Text(sheet, name, conventions)
    kind = kind or text.kind()
    if kind == "boolean":
        return text.truths
    if kind == "number" or kind in TIME_KINDS:
        return text.measures(kind, guessed=expected is None)
    if isinstance(expected, Column):
        return lambda: text.matched(expected.levels)
    return lambda: text.levels(declared=kind == "category")


def _has_dates_in_digits(series: pl.Series, sheet: Sheet, kind: str | None) -> bool:
    """Such as 20240304, 202403 and 03.2024, which would pass for numbers."""
    if not (series.dtype.is_integer() or (series.dtype == pl.String and not sheet.typed)):
        return False
    if kind is not None:
        return True
    first = str(next(iter(series.head(20).drop_nulls()), ""))
    if not first[:1].isdecimal() or not read_date(first).values:
        return False
    spread = series.gather_every(math.ceil(len(series) / SAMPLE)).drop_nulls()
    return all(read_date(str(cell)).values for cell in spread.unique())


def _cells(series: pl.Series) -> Cells:
    if series.dtype.is_decimal():  # long ones stay as they are, so that the guard sees every digit
        floats = series.cast(pl.Float64)
        series = series if (floats.abs() >= EXACT_INTEGERS).any() else floats
    cells = read_series(series)
    assert cells is not None
    return cells


def _plain_numbers(series: pl.Series, name: str, conventions: Conventions) -> Cells | None:
    """The quick way, for a column of bare numbers that can be read in only one way."""
    head = series.head(20).cast(pl.String)
    if head.cast(pl.Float64, strict=False).null_count() > head.null_count():
        return None
    series = series.cast(pl.String)
    if (whole := series.cast(pl.Int64, strict=False)).null_count() == series.null_count():
        return _cells(whole)
    numbers = series.cast(pl.Float64, strict=False)
    allowed = conventions.allowed(name, list(notation.DECIMAL_MARKS))
    if numbers.null_count() > series.null_count() or "point" not in allowed:
        return None
    settled = len(allowed) == 1 or any(
        (part.str.contains(".", literal=True) & ~part.str.contains(THREE_PLACES)).any()
        for part in (series.head(SAMPLE), series)
    )
    if not settled:
        return None
    conventions.by_column[name] = {"point"}
    return numbers.to_numpy()


@dataclass
class _Text:
    """A column of text, worked on one different cell at a time."""

    sheet: Sheet
    name: str
    conventions: Conventions

    @cached
    def raw(self) -> Coded:
        series = self.sheet.cells[self.name]
        return coded(
            _cells(series if series.dtype.base_type() == pl.Categorical else series.cast(pl.String))
        )

    @cached
    def texts(self) -> dict[int, str]:
        """By code, without the gaps."""
        tidied = (
            (code, tidy(level)) for code, level in enumerate(self.raw.levels) if level is not None
        )
        stated = set(map(key, self.conventions.gap_codes.of(self.name)))
        return {
            code: text
            for code, text in tidied
            if not is_gap(text) and not (stated and key(text) in stated)
        }

    @cached
    def measured(self) -> dict[int, str]:
        return {
            code: text
            for code, text in self.texts.items()
            if text.casefold() not in notation.NUMERIC_GAPS
        }

    def cell(self, code: int) -> str:
        return self.sheet.name_cell(int((self.raw.codes == code).argmax()), self.name)

    def kind(self) -> str:
        """Numbers, or dates, if at least half of the rows are."""
        if self.texts and all(text.casefold() in notation.TRUTHS for text in self.texts.values()):
            return "boolean"
        if not self.measured:
            return "text" if self.texts else "number"
        codes, rows = self._sample()
        texts = [self.measured[code] for code in codes]
        numbers, dates = ([read(text) for text in texts] for read in (read_number, read_date))
        as_numbers, as_dates = (
            rows[[bool(values) for values, _ in each]].sum() / rows.sum()
            for each in (numbers, dates)
        )
        if as_dates >= max(as_numbers, 0.5):
            return next(unit for values, unit in dates if values)
        if as_numbers >= 0.5:
            return "number"
        way_out = f"or pass --categorical {argument(self.name)}."
        if len(texts) > 2 and all(map(PART_OF_A_DATE.fullmatch, texts)):
            raise DataError(
                f"{self.cell(codes[0])}: {quoted(texts[0])} is only part of a date. Write its year "
                f"in full, {way_out}"
            )
        if text := notation.with_unit(texts, rows):
            raise DataError(
                f"{self.cell(codes[texts.index(text)])}: {quoted(text)} is a number with a unit. "
                f"Move the unit to the header, {way_out}"
            )
        return "text"

    def _sample(self) -> tuple[list[int], Floats]:
        """The codes of some of the different cells, and about how many rows hold each."""
        codes = list(self.measured)[evenly(len(self.measured), SAMPLE)]
        cells = self.raw.codes
        spread = cells[evenly(len(cells), 20_000)]
        rows = np.bincount(spread + 1, minlength=len(self.raw.levels) + 1)[1:]
        return codes, np.maximum(rows[codes], 1e-9)

    def spread(self, values: dict[int, Any], gap: Any, dtype: Any) -> Any:
        by_code = [values.get(code, gap) for code in range(len(self.raw.levels) + 1)]
        return (objects(by_code) if dtype is object else np.array(by_code, dtype))[self.raw.codes]

    def truths(self) -> Cells:
        words = notation.TRUTHS | {"1": True, "0": False, "yes": True, "no": False}
        for code, text in self.measured.items():
            if text.casefold() not in words:
                raise DataError(
                    f"{self.cell(code)}: {quoted(text)} is not true or false. Fix the cell."
                )
        return self.spread(
            {code: words[text.casefold()] for code, text in self.measured.items()}, None, object
        )

    def measures(self, kind: str, *, guessed: bool) -> Callable[[], Cells]:
        codes = list(self.measured)
        texts = list(self.measured.values())
        numeric = kind == "number"
        readings = [(read_number if numeric else read_date)(text) for text in texts]
        what = "a number" if numeric else TIME_KINDS[kind]
        way_out = (
            f"Fix the cell, or pass --categorical {argument(self.name)}."
            if guessed
            else "Fix the cell."
        )
        for i, (values, unit) in enumerate(readings):
            if not values or (not numeric and unit != kind):
                advice = (
                    "If the row holds units or totals, delete it. "
                    if self._at_an_end(codes[i])
                    else ""
                )
                raise DataError(
                    f"{self.cell(codes[i])}: {quoted(texts[i])} is not {what}. {advice}{way_out}"
                )
        choices = list(notation.DECIMAL_MARKS) if numeric else DATE_ORDERS
        odd = self.conventions.narrow(self.name, choices, readings)
        if odd is None and numeric:
            odd = _in_another_unit(readings)
        if odd is not None and not self.sheet.unit and list(readings[odd].values) == ["comma"]:
            raise DataError(
                f"{self.cell(codes[odd])}: {quoted(texts[odd])} is not one number with a decimal "
                "point. Give one value, or pass --decimal comma. For several queries, use a file."
            )
        if odd is not None:
            raise DataError(
                f"{self.cell(codes[odd])}: {quoted(texts[odd])} is not written in the same way as "
                f"the column's other cells, or as the options say. {way_out}"
            )

        def finish() -> Cells:
            chosen = self.conventions.choose(self.name, texts, readings, self.sheet.delimiter)
            if isinstance(chosen, int):
                raise in_doubt(self.cell(codes[chosen]), texts[chosen], readings[chosen])
            values = {code: each.values[chosen] for code, each in zip(codes, readings, strict=True)}
            if numeric:
                long = any(abs(value) > EXACT_INTEGERS for value in values.values())
                return self.spread(values, np.nan, object if long else float)
            times = self.spread(values, None, "m8[us]" if kind == "duration" else "M8[us]")
            return Zoned(times) if kind == "zoned" else times

        return finish

    def _at_an_end(self, code: int) -> bool:
        return (
            len(self.sheet) > 2
            and not re.search(r"\d\d", self.texts[code])
            and code in (self.raw.codes[0], self.raw.codes[-1])
            and (self.raw.codes == code).sum() == 1
        )

    def recoded(self, levels: dict[int, Any]) -> Coded:
        if len(set(levels.values())) == len(self.raw.levels):
            return Coded(self.raw.codes, list(levels.values()))
        places = {level: place for place, level in enumerate(dict.fromkeys(levels.values()))}
        return Coded(
            self.spread({code: places[level] for code, level in levels.items()}, -1, np.intp),
            list(places),
        )

    def levels(self, *, declared: bool) -> Coded:
        first: dict[str, int] = {}
        for code, text in {} if declared else self.texts.items():
            other = first.setdefault(key(text), code)
            if self.texts[other] != text:
                raise DataError(
                    f"{self.cell(code)}: {quoted(text)} differs only by case or punctuation from "
                    f"{quoted(self.texts[other])}. Spell them alike or, to keep them apart, pass "
                    f"--categorical {argument(self.name)}."
                )
        if (
            all(re.fullmatch(r"-?[1-9][0-9]{0,14}|0", text) for text in self.texts.values())
            and not self.sheet.typed
        ):
            return self.recoded({code: int(text) for code, text in self.texts.items()})
        return self.recoded(self.texts)

    def matched(self, known: Sequence[Any]) -> Coded:
        """Each cell as the training level that it means, if there is just one."""
        by_spelling: dict[Any, set[Any]] = {}
        for level in known:
            for spelling in _spellings(tidy(str(level))):
                by_spelling.setdefault(spelling, set()).add(level)
        textual = any(isinstance(level, str) for level in known)
        levels = {}
        for code, text in self.texts.items():
            matches = next(filter(None, map(by_spelling.get, _spellings(text))), set())
            # An unseen level must be of the type of the others, whatever it says.
            levels[code] = (
                next(iter(matches)) if len(matches) == 1 else text if textual else Unseen(text)
            )
        return self.recoded(levels)


@dataclass(frozen=True)
class Unseen:
    text: str

    def __str__(self) -> str:
        return self.text


def _spellings(text: str) -> list[Any]:
    """From the most exact to the least."""
    number = read_number(text).values.get("point") if text[:1] in "-0123456789" else None
    spellings: list[Any] = [("exact", text), ("folded", key(text))]
    return spellings if number is None else [*spellings, ("number", number)]


def _in_another_unit(readings: Sequence[Readings]) -> int | None:
    """A bare number may stand among currencies, but only a bare 0 among percentages."""
    first = next((unit for _, unit in readings if unit), "")
    for i, (values, unit) in enumerate(readings):
        if unit != first and (unit or (first == "%" and any(values.values()))):
            return i
    return None
