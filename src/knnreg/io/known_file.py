"""Reads more rows with their targets for a fitted model: a test table, or rows to add."""

from dataclasses import replace
from typing import NamedTuple

from knnreg.arrays import Floats
from knnreg.errors import DataError, listing, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import interpret
from knnreg.io.query_file import read_queries, titles
from knnreg.io.sheet import Sheet
from knnreg.io.training_file import read_labels, read_targets
from knnreg.tables.dataset import Examples
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table


class Extras(NamedTuple):
    """The columns besides the predictors, by name."""

    targets: list[str]
    label: str | None = None
    counts: str | None = None
    exposure: str | None = None

    @property
    def names(self) -> list[str]:
        return [*self.targets, *filter(None, self[1:])]


def read_known(
    sheet: Sheet, schema: Schema, extras: Extras, conventions: Conventions
) -> tuple[Examples, Floats]:
    """Every row, and the targets as (rows, targets), with NaN where there is none."""
    if not len(sheet):
        raise DataError(f"{sheet.source} has a header but no rows.")
    if lacking := [quoted(name) for name in extras.targets if sheet.find(name) is None]:
        raise DataError(f"{sheet.source} has no column {listing(lacking)}, which is the target.")
    X = read_queries(sheet, schema, conventions)
    for title, column, cells in zip(titles(schema), schema.columns, X.columns, strict=True):
        if column.kind == "number":
            conventions.gap_codes.refuse_unstated(sheet, sheet.require(title), cells)
    if label := extras.label and sheet.find(extras.label):
        X = replace(X, labels=read_labels(sheet, label))

    def numbers(role: str, given: list[str]) -> Table:
        names = [sheet.require(name) for name in given]
        columns = interpret(sheet, dict.fromkeys(names, "number"), conventions)
        for name in names:
            conventions.gap_codes.refuse_unstated(sheet, name, columns[name])
        return Table(role, tuple(given), [columns[name] for name in names], None, sheet.name_row)

    y = numbers("y", extras.targets)
    targets = read_targets(sheet, y, list(X.columns))
    counts, exposure = (
        None if name is None else numbers(role, [name])
        for role, name in (("--count", extras.counts), ("--exposure", extras.exposure))
    )
    return Examples(X, y, counts, exposure), targets
