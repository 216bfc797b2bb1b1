"""Settles what 1.234 and 03/04/2024 mean in a file, or says that it cannot be told."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from knnreg.errors import DataError, quoted
from knnreg.io.dates import DATE_ORDERS
from knnreg.io.gap_codes import GapCodes
from knnreg.io.notation import DECIMAL_MARKS, Readings

OPTIONS = {"point": "--decimal", "comma": "--decimal", "dmy": "--dates", "mdy": "--dates"}


@dataclass
class Conventions:
    """What is known of one file. It only ever narrows, so all its batches are read alike."""

    stated: set[str] = field(default_factory=set)  # by the user
    expected: set[str] = field(default_factory=set)  # from a related file, for want of evidence
    by_column: dict[str, set[str]] = field(default_factory=dict)  # those that each column allows
    gap_codes: GapCodes = field(default_factory=GapCodes)

    @property
    def evident(self) -> set[str]:
        return {next(iter(allowed)) for allowed in self.by_column.values() if len(allowed) == 1}

    def allowed(self, column: str, choices: Sequence[str]) -> set[str]:
        return self.by_column.get(column) or (self.stated & set(choices)) or set(choices)

    def narrow(
        self, column: str, choices: Sequence[str], readings: Sequence[Readings]
    ) -> int | None:
        """Take in a column's cells.

        Returns the first that no convention so far can read, if any.
        """
        allowed = self.allowed(column, choices)
        for i, (values, _) in enumerate(readings):
            if not allowed & values.keys():
                return i
            allowed = allowed & values.keys()
        self.by_column[column] = allowed
        return None

    def choose(
        self, column: str, texts: Sequence[str], readings: Sequence[Readings], delimiter: str | None
    ) -> str | int:
        """The convention for a column; or the first cell whose meaning is in doubt."""
        allowed = self.by_column[column]
        doubtful = [
            i
            for i, (values, _) in enumerate(readings)
            if len({values[each] for each in allowed}) > 1
        ]
        if not doubtful:
            return min(allowed)
        by_symbol = (
            {"point"} if readings[doubtful[0]].unit in ("$", "£", "US$", "¥", "₹") else set()
        )
        usual = {"point"} if delimiter == "," and _looks_usual(texts) else set()
        for evidence in (self.evident, by_symbol, usual, self.expected):
            if len(allowed & evidence) == 1:
                self.by_column[column] = allowed & evidence
                return min(allowed & evidence)
        return doubtful[0]


def _looks_usual(texts: Sequence[str]) -> bool:
    """A file that is cut at commas almost surely has decimal points. Do its cells bear that out?

    Fixed decimals give every cell a mark, and last digits of all kinds. Thousands leave small
    numbers unmarked, or are round.
    """
    marked = [match for text in texts if (match := re.search(r"([.,])([0-9]{3})", text))]
    like_thousands = len(marked) < len(texts) or all(match[2].endswith("0") for match in marked)
    return bool(marked) and like_thousands == (marked[0][1] == ",")


def in_doubt(cell: str, text: str, readings: Readings) -> DataError:
    choices = [each for each in (*DECIMAL_MARKS, *DATE_ORDERS) if each in readings.values]
    meanings = " or ".join(_shown(readings.values[each]) for each in choices)
    options = " or ".join(f"{OPTIONS[each]} {each}" for each in choices)
    return DataError(
        f"{cell}: {quoted(text)} is ambiguous: it could be {meanings}. Pass {options}."
    )


def _shown(value: Any) -> str:
    return f"{value.day} {value:%B %Y}" if hasattr(value, "day") else f"{value:.15g}"
