"""Reads queries from a sheet, for the columns that a model was fitted on."""

from collections.abc import Sequence

import polars as pl

from knnreg.errors import DataError, SettingError, listing, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import interpret
from knnreg.io.sheet import Sheet, find_name, no_such_column
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table


def titles(schema: Schema) -> list[str]:
    return [schema.title(j) for j in range(len(schema))]


def read_queries(sheet: Sheet, schema: Schema, conventions: Conventions) -> Table:
    found = [sheet.find(title) for title in titles(schema)]
    lacking = [title for title, name in zip(titles(schema), found, strict=True) if name is None]
    if lacking:
        raise DataError(
            f"{sheet.source} has no column {listing([*map(quoted, lacking)])}. Add what it lacks "
            "or, when the table is fitted, choose the predictors with --columns or --ignore."
        )
    names = [sheet.require(title) for title in titles(schema)]
    if len(set(names)) < len(names):
        raise DataError(f"{sheet.source} has one column for two whose names differ only by case.")
    columns = interpret(sheet, dict(zip(names, schema.columns, strict=True)), conventions)
    return Table("query", schema.names, [columns[name] for name in names], None, sheet.name_row)


def typed_sheet(assignments: Sequence[str], schema: Schema, others: Sequence[str] = ()) -> Sheet:
    """One query from `--at NAME=VALUE`.

    The `others` are columns that may be given but do not count.
    """
    names, cells = titles(schema), {}
    everything = list(dict.fromkeys([*names, *others]))
    for assignment in assignments:
        # A name may itself hold "=", so the longest known one wins.
        cuts = [i for i, sign in enumerate(assignment) if sign == "="]
        if not cuts:
            raise SettingError(
                f"--at needs NAME=VALUE, as in --at {names[0]}=1; got {quoted(assignment)}."
            )
        known = [(find_name(assignment[:i], everything, "the table"), i) for i in cuts[:20]]
        name, cut = next((pair for pair in reversed(known) if pair[0] is not None), (None, cuts[0]))
        if name is None:
            raise no_such_column(assignment[:cut], names, "The model")
        if name in cells:
            raise SettingError(f"--at gives {quoted(name)} twice. For several queries, use a file.")
        cells[name] = assignment[cut + 1 :]
    if lacking := [name for name in names if name not in cells]:
        raise SettingError(
            f"--at gives no value for {listing([*map(quoted, lacking)])}. Give each one (an empty "
            f"value, as in --at {lacking[0]}=, is a gap), or choose the predictors with --columns."
        )
    frame = pl.DataFrame(
        {name: [cell or None] for name, cell in cells.items()}, dict.fromkeys(cells, pl.String)
    )
    return Sheet("--at", frame, frame, int, "")
