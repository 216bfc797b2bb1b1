"""One schema for parts of a table that were each read with levels of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knnreg.errors import DataError
from knnreg.tables.columns import Column
from knnreg.tables.dataset import Dataset, join
from knnreg.tables.schema import Schema


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    if len({(schema.names, len(schema)) for schema in schemas}) > 1:
        raise DataError("The partitions do not all have the same columns, in the same order.")
    columns = []
    for j, each in enumerate(zip(*(schema.columns for schema in schemas), strict=True)):
        filled = [column for column in each if column.kind != "empty"] or [each[0]]
        kinds = {column.kind for column in filled}
        kind = "number" if kinds == {"number", "boolean"} else filled[0].kind
        ranked_alike = kind != "ordered" or len({column.levels for column in filled}) == 1
        if (len(kinds) > 1 and kinds != {"number", "boolean"}) or not ranked_alike:
            raise DataError(
                f"The partitions disagree on what {schemas[0].label(j)} holds. Give it one type."
            )
        levels = dict.fromkeys(level for column in filled for level in column.levels)
        columns.append(Column(kind, tuple(levels), min(column.origin for column in filled)))
    return Schema(schemas[0].names, tuple(columns))


def recoded(data: Dataset, schema: Schema) -> Dataset:
    """The same rows under a schema that has all the partitions' levels and their earliest times."""
    values = data.values
    for j, (own, common) in enumerate(zip(data.schema.columns, schema.columns, strict=True)):
        if own.kind != "empty" and (own.levels != common.levels or own.origin != common.origin):
            values = values.copy() if values is data.values else values
            if own.levels:
                codes = np.append(common.encode(np.fromiter(own.levels, object)), np.nan)
                values[:, j] = codes[np.nan_to_num(values[:, j], nan=-1).astype(np.intp)]
            values[:, j] += own.origin - common.origin
    return replace(data, schema=schema, values=values)


def with_few_levels(data: Dataset) -> Dataset:
    """To read more rows after, at no cost for the levels that there are: one shows their type."""
    if "category" not in data.schema.kinds:
        return data
    columns = [
        replace(each, levels=each.levels[:1]) if each.kind == "category" else each
        for each in data.schema.columns
    ]
    return replace(data, schema=replace(data.schema, columns=tuple(columns)))


def join_recoded(parts: Sequence[Dataset]) -> Dataset:
    """Parts that were each read after `with_few_levels` of the one before."""
    schema = parts[-1].schema
    if "category" not in schema.kinds:
        return join(parts)
    columns = list(schema.columns)
    for j, column in enumerate(columns):
        if column.kind == "category":
            levels = (level for part in parts for level in part.schema.columns[j].levels)
            columns[j] = replace(column, levels=tuple(dict.fromkeys(levels)))
    schema = replace(schema, columns=tuple(columns))
    return join([recoded(part, schema) for part in parts])
