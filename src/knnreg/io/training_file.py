"""Reads a training table from a file: decides which columns predict, and which rows count."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from knnreg.arrays import Floats, Ints
from knnreg.errors import DataError, SettingError, counted, listing, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import Expected, interpret
from knnreg.io.sheet import UNNAMED, Sheet, key
from knnreg.tables.cells import Cells, Coded, coded
from knnreg.tables.dataset import Dataset, Examples, Reading, read_dataset
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table

IDENTIFIER = re.compile(
    r"(?i:id|index|row|obs|observation|rownames|#)|.*[_ .](?i:id)|.*[a-z](ID|Id)"
)
TOTAL = re.compile(r"(grand |sub-? ?)?totals?:?|sum:?", re.IGNORECASE)
AVERAGE = re.compile(r"average:?|mean:?|avg\.?:?", re.IGNORECASE)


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
        expected[name] = "category" if name in roles.text else None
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
    _refuse_totals(sheet, targets, {name: columns[name] for name in names}, labels)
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
    names, labels = (
        [name for name in dict.fromkeys(roles.columns) if name not in roles.ignore],
        list[str](),
    )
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


def _refuse_totals(
    sheet: Sheet, targets: Floats, columns: dict[str, Cells], labels: list[str]
) -> None:
    """A totals row is known by its label, or by numbers that add up the other rows."""
    numeric = [
        cells
        for cells in columns.values()
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"
    ]
    for row in {0, len(sheet) - 1} if len(sheet) > 2 else ():
        texts = [cell.strip() for cell in sheet.original.row(row) if isinstance(cell, str)]
        others = max(int(np.count_nonzero(~np.isnan(targets))) - 1, 1)
        if np.isnan(targets[row]):
            continue
        adds_up = _adds_up(targets, row, 1) and others > 2 and np.count_nonzero(targets) > 3
        if (
            (any(map(TOTAL.fullmatch, texts)) and (adds_up or _is_alone(sheet, row)))
            or (
                any(map(AVERAGE.fullmatch, texts))
                and _adds_up(targets, row, others)
                and _is_alone(sheet, row)
            )
            or (
                adds_up
                and all(np.isnan(cells[row]) or _adds_up(cells, row, 1) for cells in numeric)
                and (row or others > 5)
            )
        ):
            raise DataError(
                f"{sheet.name_row(row)} looks like a row of totals for {counted(others, 'row')}. "
                "Delete it or, if it is a real row, move it among the others."
            )
    for name, cells in columns.items():
        for code, level in enumerate(
            cells.levels if isinstance(cells, Coded) and len(cells.levels) < 10_000 else ()
        ):
            if isinstance(level, str) and level[:3].lower() == "sub" and TOTAL.fullmatch(level):
                row = int((coded(cells).codes == code).argmax())
                raise DataError(
                    f"{sheet.name_cell(row, name)}: this is a row of subtotals. Delete it."
                )


def _adds_up(column: Floats, row: int, divisor: int) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        rest = (np.nansum(column, dtype=float) - column[row]) / divisor
        return bool(abs(column[row] - rest) <= abs(rest) * (1e-6 if divisor == 1 else 5e-3))


def _is_alone(sheet: Sheet, row: int) -> bool:
    """Whether a word like "Total" in this row stands nowhere else in its column."""
    cells = sheet.original.row(row, named=True)
    return any(
        isinstance(cell, str)
        and (TOTAL.fullmatch(cell.strip()) or AVERAGE.fullmatch(cell.strip()))
        and (sheet.original[name] == cell).sum() == 1
        for name, cell in cells.items()
    )
