"""Reads a training table from a file: decides which columns predict, and which rows count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from knnreg.arrays import Ints
from knnreg.errors import DataError, SettingError, listing, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import Expected, interpret
from knnreg.io.sheet import UNNAMED, Sheet, key
from knnreg.io.totals import refuse_totals
from knnreg.tables.cells import Cells, Coded, coded
from knnreg.tables.dataset import Dataset, Examples, Reading, read_dataset
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table

IDENTIFIER = re.compile(
    r"(?i:id|ref|reference|index|row|obs|observation|rownames|#)|.*[_ .](?i:id)|.*[a-z](ID|Id)"
)


@dataclass(frozen=True)
class Roles:
    """Columns by name, as the user typed them."""

    target: str
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label: str | None = None
    categorical: Sequence[str] = ()
    ordered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    count: str | None = None
    exposure: str | None = None
    groups: str | None = None
    time: str | None = None

    @property
    def names(self) -> list[str]:
        return [
            self.target,
            *self.columns,
            *self.ignore,
            *filter(None, [self.label, self.count, self.exposure]),
        ]

    @property
    def text(self) -> list[str]:
        return [*self.categorical, *self.ordered, *filter(None, [self.label, self.groups])]

    def in_sheet(self, sheet: Sheet) -> "Roles":
        """With the sheet's own spelling of each name."""
        changes: dict[str, object] = {
            "ordered": {sheet.require(name): levels for name, levels in self.ordered.items()}
        }
        for role, given in vars(self).items():
            if role != "ordered" and given is not None:
                changes[role] = (
                    sheet.require(given)
                    if isinstance(given, str)
                    else [sheet.require(name) for name in given]
                )
        return replace(self, **changes)  # type: ignore[arg-type]


@dataclass(frozen=True)
class TrainingFile:
    sheet: Sheet
    roles: Roles
    predictors: Table  # every row, with or without a target
    rows: Ints  # those with a target
    data: Dataset
    extras: dict[str, Cells]  # the columns that make folds
    labels: list[str]  # the columns that were taken for row labels

    def name_row(self, row: int) -> str:
        return self.sheet.name_row(int(self.rows[row]))


def read_training(
    sheet: Sheet, roles: Roles, reading: Reading, conventions: Conventions
) -> TrainingFile:
    roles = roles.in_sheet(sheet)
    if not len(sheet):
        raise DataError(f"{sheet.source} has a header but no rows.")
    numbers = [name for name in (roles.target, roles.count, roles.exposure) if name is not None]
    names, labels = _candidates(sheet, roles, numbers)
    expected: dict[str, Expected] = dict.fromkeys(numbers, "number")
    for name in [*names, *(each for each in (roles.groups, roles.time) if each is not None)]:
        expected[name] = "category" if name in roles.text and name != roles.time else None
    columns = interpret(sheet, expected, conventions)
    for name, levels in roles.ordered.items():
        if name in columns:
            columns[name] = _ranked(sheet, name, coded(columns[name]), levels)

    def table(role: str, chosen: Sequence[str]) -> Table:
        return Table(role, tuple(chosen), [columns[name] for name in chosen], None, sheet.name_row)

    targets = Schema.of_numbers(None, 1).values(table("y", [roles.target]), gaps=True)[:, 0]
    rows = np.flatnonzero(~np.isnan(targets))
    if not len(rows):
        raise DataError(
            f"No row of {sheet.source} has a value in the target column {quoted(roles.target)}."
        )
    refuse_totals(sheet, targets, [columns[name] for name in names])
    if not roles.columns:
        found = [
            name for name in names if name not in roles.text and _is_label(name, columns[name])
        ]
        if len(found) < len(names):
            names, labels = [name for name in names if name not in found], labels + found

    def kept(role: str, name: str | None) -> Table | None:
        whole = None if name is None else table(role, names if role == "X" else [name])
        return whole if whole is None or len(rows) == len(sheet) else whole.take(rows)

    examples = Examples(
        kept("X", ""),
        kept("y", roles.target),
        kept("--count", roles.count),
        kept("--exposure", roles.exposure),
    )
    categorical = reading.categorical or [name for name in roles.categorical if name in names]
    data = read_dataset(examples, reading._replace(categorical=categorical))
    label = roles.label or next(iter(labels), None)
    data = replace(
        data,
        labels=rows + 1
        if label is None
        else sheet.original[label].gather(rows).cast(pl.String).fill_null("").to_numpy(),
        positions=None if len(rows) == len(sheet) else rows,
    )
    extras = {name: columns[name][rows] for name in (roles.groups, roles.time) if name is not None}
    return TrainingFile(sheet, roles, table("query", names), rows, data, extras, labels)


def _candidates(sheet: Sheet, roles: Roles, numbers: list[str]) -> tuple[list[str], list[str]]:
    """The columns that may predict, and those that are labels by their name alone."""
    if roles.target in [*roles.columns, *roles.text, *numbers[1:]]:
        raise SettingError(f"{quoted(roles.target)} is the target, so it can have no other role.")
    taken = {*numbers, *roles.ignore, roles.label, roles.groups}
    names = [name for name in dict.fromkeys(roles.columns) if name not in roles.ignore]
    labels = list[str]()
    for j, name in enumerate([] if roles.columns else sheet.cells.columns):
        if name in taken:
            continue
        if not UNNAMED.fullmatch(name):
            names.append(name)
        elif (filled := sheet.cells[name].is_not_null()).any():
            if (
                j
                and not name.startswith("__")
                and labels == []
                and len(names) + (sheet.cells.columns.index(roles.target) < j)
            ):
                raise DataError(
                    f"{sheet.name_row(filled.arg_max() or 0)} has a value in column {j + 1}, which "
                    f"has no name. Name the column, or pass --ignore {quoted(name)}."
                )
            labels.append(name)
    if not names:
        raise DataError(
            f"{sheet.source} has no column to predict from. Its columns are "
            f"{listing([*map(quoted, sheet.cells.columns)])}."
        )
    return names, labels


def _is_label(name: str, cells: Cells) -> bool:
    """Text, or an identifier, that is different in every row."""
    if isinstance(cells, Coded):
        return not cells.ordered and len(cells.levels) == len(cells) > 1
    named = (
        isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and IDENTIFIER.fullmatch(name)
    )
    return bool(named) and len(np.unique(np.asarray(cells))) == len(cells)


def _ranked(sheet: Sheet, name: str, cells: Coded, order: Sequence[str]) -> Coded:
    ranks = {key(level): rank for rank, level in enumerate(order)}
    if len(ranks) < len(order):
        raise SettingError(f"--ordered names a level of {quoted(name)} twice.")
    codes = [ranks.get(key(str(level)), -1) for level in cells.levels]
    for code, level in enumerate(cells.levels):
        if codes[code] < 0 and level is not None and level == level:
            cell = sheet.name_cell(int((cells.codes == code).argmax()), name)
            raise DataError(
                f"{cell}: {quoted(level)} is not among the levels given to --ordered. Add it."
            )
    return Coded(np.array([*codes, -1])[cells.codes], list(order), ordered=True)
