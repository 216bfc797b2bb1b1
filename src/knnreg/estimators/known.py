"""Reads the arguments of `evaluate`."""

from collections.abc import Hashable
from typing import Any

from knnreg.errors import DataError, SettingError, counted
from knnreg.evaluation.evaluate import Known
from knnreg.evaluation.groups import groups_of, groups_of_cells
from knnreg.model import Model
from knnreg.tables.dataset import Examples, read_weights
from knnreg.tables.pairing import check_row_order
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table, as_columns, as_table, is_sparse


def known_rows(model: Model, examples: Examples, by: Any, target: int) -> Known:
    X, y, sample_weight, _ = examples
    if (X is None) != (y is None) or (X is None and sample_weight is not None):
        raise SettingError(
            "To evaluate on a test table give both X and y; for the model's own, neither."
        )
    is_name = isinstance(by, Hashable) and not isinstance(by, tuple | range)
    table = None
    if X is None:
        known = Known.of_own(model, target)
    else:
        check_row_order(examples._asdict() | {"by": None if is_name else by})
        table = None if is_sparse(X) else as_table(X, "query")
        queries = model.queries(X)
        targets, count = as_columns(y, "y")[0], len(model.data.targets)
        if targets.width != count:
            raise DataError(f"y has {counted(targets.width, 'column')}, and the model {count}.")
        targets = targets.matched_to(model.data.target_names if count > 1 else None, count)
        actual = Schema.of_numbers(targets.names, count).values(targets, gaps=True)[:, target]
        masses = read_weights(sample_weight, "sample_weight", queries.size)
        known = Known(queries, actual, masses, None if table is None else table.labels)
    if by is None:
        return known
    if not is_name:
        cells = as_columns(by, "by")[0]
        if len(cells) != known.queries.size:
            raise DataError(f"There are {known.queries.size:,} rows but by has {len(cells):,}.")
    elif table is not None:
        names = table.names or (
            model.data.schema.names if table.width == len(model.data.schema) else None
        )
        cells = Table(
            "by", None, [table.columns[Schema.of_numbers(names, table.width).place(by, "by")]]
        )
    elif model.index.encoder.sparse or X is not None:
        raise SettingError("With sparse input, by must be a label for each row.")
    else:
        schema, place = model.data.schema, model.data.schema.place(by, "by")
        return known._replace(groups=groups_of(schema.columns[place], model.data.values[:, place]))
    return known._replace(groups=groups_of_cells(cells))
