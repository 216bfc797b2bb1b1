"""Reads a training table from a file: decides which columns predict, and which rows count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import DataError, SettingError, listing, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import Expected, interpret
from knnreg.io.labels import is_code, is_label
from knnreg.io.sheet import UNNAMED, Sheet, key
from knnreg.io.totals import refuse_totals
from knnreg.io.writing import flat
from knnreg.tables.cells import Cells, Coded, coded
from knnreg.tables.dataset import Dataset, Examples, Reading, read_dataset
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table


@dataclass(frozen=True)
class Roles:
    """Columns by name, as the user typed them."""

    targets: Sequence[str]
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    label: str | None = None
    categorical: Sequence[str] = ()
    ordered: Mapping[str, Sequence[str]] = field(default_factory=dict)
    count: str | None = None
    exposure: str | None = None
    groups: str | None = None
    ruled: Sequence[str] = ()  # those that rules look at, which stay even if they are ignored

    @property
    def names(self) -> list[str]:
        return [
            *self.targets,
            *self.columns,
            *self.ignore,
            *self.ruled,
            *filter(None, [self.label, self.count, self.exposure, self.groups]),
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
    groups: Cells | None
    label: str | None  # the column that names the rows
    unweighted: list[str]  # the columns that are there for rules alone
    labels: list[str]  # the columns that were taken for row labels
    categorical: list[str]  # those that were named as categories, or taken for codes

    def name_row(self, row: int) -> str:
        return self.sheet.name_row(int(self.rows[row]))


def read_training(
    sheet: Sheet, roles: Roles, reading: Reading, conventions: Conventions
) -> TrainingFile:
    roles = roles.in_sheet(sheet)
    if not len(sheet):
        raise DataError(f"{sheet.source} has a header but no rows.")
    numbers = [*roles.targets, *filter(None, [roles.count, roles.exposure])]
    names, labels = _candidates(sheet, roles, numbers)
    expected: dict[str, Expected] = dict.fromkeys(numbers, "number")
    for name in [*names, *roles.ruled, *filter(None, [roles.groups])]:
        expected[name] = "category" if name in roles.text else None
    columns = interpret(sheet, expected, conventions)
    for name, levels in roles.ordered.items():
        if name in columns:
            columns[name] = _ranked(sheet, name, coded(columns[name]), levels)

    def table(role: str, chosen: Sequence[str]) -> Table:
        return Table(role, tuple(chosen), [columns[name] for name in chosen], None, sheet.name_row)

    y = table("y", roles.targets)
    targets = read_targets(sheet, y, [columns[name] for name in names])
    rows = np.flatnonzero(~np.isnan(targets).any(axis=1))
    categorical = [name for name in roles.categorical if name in [*names, *roles.ruled]]
    if not roles.columns:
        free = [name for name in names if name not in roles.text]
        found = [name for name in free if is_label(name, columns[name])]
        if len(found) < len(names):
            names = [name for name in names if name not in found]
            labels = labels + found
            categorical += [name for name in free if name in names and is_code(name, columns[name])]
    unweighted = [name for name in dict.fromkeys(roles.ruled) if name not in names]
    names += unweighted
    for name in dict.fromkeys([*numbers, *names]):
        if name not in categorical and not reading.distances:
            conventions.gap_codes.refuse_unstated(sheet, name, columns[name])

    def kept(whole: Table) -> Table:
        return whole if len(rows) == len(sheet) else whole.take(rows)

    X = table("X", names)
    label = roles.label or next(iter(labels), None)
    if label is not None:
        X = replace(X, labels=read_labels(sheet, label))
    counts, exposure = (
        None if name is None else kept(table(role, [name]))
        for role, name in (("--count", roles.count), ("--exposure", roles.exposure))
    )
    data = read_dataset(
        Examples(kept(X), kept(y), counts, exposure),
        reading._replace(categorical=reading.categorical or categorical),
    )
    data = replace(
        data,
        labels=rows + 1 if label is None else data.labels,
        positions=None if len(rows) == len(sheet) else rows,
    )
    groups = None if roles.groups is None else columns[roles.groups][rows]
    return TrainingFile(
        sheet,
        roles,
        table("query", names),
        rows,
        data,
        groups,
        label,
        unweighted,
        labels,
        categorical,
    )


def read_targets(sheet: Sheet, y: Table, predictors: list[Cells]) -> Floats:
    """(rows, targets), with NaN where there is none. Some row must have them all."""
    targets = Schema.of_numbers(None, y.width).values(y, gaps=True)
    if np.isnan(targets).any(axis=1).all():
        raise DataError(
            f"No row of {sheet.source} has a value in the target column "
            f"{listing([*map(quoted, y.names or ())])}."
        )
    refuse_totals(sheet, targets[:, 0], predictors)
    return targets


def read_labels(sheet: Sheet, name: str) -> Array:
    return flat(sheet.original[name]).cast(pl.String).fill_null("").to_numpy()


def _candidates(sheet: Sheet, roles: Roles, numbers: list[str]) -> tuple[list[str], list[str]]:
    """The columns that may predict, and those that are labels by their name alone."""
    for target in roles.targets:
        if target in [*roles.columns, *roles.text, *roles.ruled] or numbers.count(target) > 1:
            raise SettingError(f"{quoted(target)} is the target, so it can have no other role.")
    taken = {*numbers, *roles.ignore, roles.label, roles.groups}
    names = [name for name in dict.fromkeys(roles.columns) if name not in roles.ignore]
    labels = list[str]()
    for j, name in enumerate([] if roles.columns else sheet.cells.columns):
        if name in taken:
            continue
        if name in sheet.stored_index and not sheet.cells[name].dtype.is_temporal():
            labels.append(name)
        elif not UNNAMED.fullmatch(name):
            names.append(name)
        elif (filled := sheet.cells[name].is_not_null()).any():
            follows_data = names or set(roles.targets) & set(sheet.cells.columns[:j])
            if follows_data and not labels and not name.startswith("__"):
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
