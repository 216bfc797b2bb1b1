"""Groups rows by a column: by level, a date by quarter, and many numbers by fifths."""

from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.explain import words
from knnreg.segments import Segments
from knnreg.tables.columns import Column
from knnreg.tables.schema import infer_schema
from knnreg.tables.table import Table

MOST_NUMBERS, BANDS = 50, 5

Groups = dict[str, Ints]


def groups_of_cells(table: Table) -> Groups:
    """By the table's one column."""
    schema, table = infer_schema(table, ())
    return groups_of(schema.columns[0], schema.values(table, gaps=True)[:, 0])


def groups_of(column: Column, values: Floats) -> Groups:
    """The rows under each name, in order."""
    present = np.flatnonzero(~np.isnan(values))
    distinct, codes = np.unique(values[present], return_inverse=True)
    if column.kind in ("time", "zoned"):
        moments = (distinct.astype(np.int64) + column.origin).astype("M8[us]")
        quarters, merged = np.unique(moments.astype("M8[M]").astype(int) // 3, return_inverse=True)
        names = [f"{1970 + each // 4} Q{each % 4 + 1}" for each in quarters.tolist()]
        codes = merged[codes]
    elif len(distinct) > MOST_NUMBERS and not column.levels:
        edges = np.quantile(values[present], np.arange(1, BANDS) / BANDS, method="lower")
        merged = np.unique(edges.searchsorted(distinct), return_inverse=True)[1]
        bands = np.split(distinct, np.flatnonzero(np.diff(merged)) + 1)
        ends = [[words.cell(column.decode(end)) for end in band[[0, -1]]] for band in bands]
        names = [" to ".join(dict.fromkeys(pair)) for pair in ends]
        codes = merged[codes]
    else:
        names = [words.cell(column.decode(value)) for value in distinct]
    stops = Segments.of_lengths(np.bincount(codes)).bounds[1:-1]
    members = np.split(present[codes.argsort(kind="stable")], stops)
    groups: Groups = dict(zip(names, members, strict=False))
    if column.kind == "category":
        groups = dict(sorted(groups.items(), key=_by_number_or_name))
    if len(present) < len(values):
        groups[words.cell(None)] = np.flatnonzero(np.isnan(values))
    return groups


def _by_number_or_name(item: tuple[str, Any]) -> tuple[int, str]:
    return len(item[0]) if item[0].isdecimal() else 99, item[0]
