"""An order of a table's rows and columns that follows from their contents alone.

Samples and folds are drawn in it, so that they are the same however the table was sorted.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.tables.hashing import row_hashes, scramble
from knnreg.tables.schema import Schema


def with_sorted_levels(schema: Schema, values: Floats) -> tuple[Schema, Floats]:
    """Levels are coded as they were first met. Here they are coded by name."""
    if "category" not in schema.kinds:
        return schema, values
    columns, values = list(schema.columns), values.copy()
    for j, column in enumerate(columns):
        if column.kind == "category":
            order = np.argsort(np.array([str(level) for level in column.levels], object))
            present = np.flatnonzero(values[:, j] >= 0)
            values[present, j] = order.argsort().take(values[present, j].astype(np.intp))
            columns[j] = replace(column, levels=tuple(column.levels[i] for i in order))
    return replace(schema, columns=tuple(columns)), values


def column_order(schema: Schema, values: Floats, targets: Floats) -> Ints:
    """By a hash of each column's cells; then of those beside their rows; then by name."""
    cells = np.ascontiguousarray(values).view(np.uint64)
    cells = scramble(cells ^ cells >> 32)
    alone = cells.sum(axis=0)
    if len(np.unique(alone)) == len(alone):
        return alone.argsort()
    rows = scramble(cells @ (alone | 1) + row_hashes(np.ascontiguousarray(targets.T)))
    names = np.array([str(name) for name in schema.names or [""] * len(alone)])
    return np.lexsort((names, rows @ cells, alone))


def row_order(values: Floats, columns: Ints, others: Sequence[Floats]) -> Ints:
    """By a hash of each row's cells. Equal rows go by the `others`, such as their targets."""
    hashes = row_hashes(values.take(columns, axis=1))
    order = hashes.argsort()
    ordered = hashes.take(order)
    if (ordered[1:] != ordered[:-1]).all():
        return order
    return np.lexsort((*others, hashes))
