"""The rows to be answered, their names, and which training rows each may not use."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.distance.encoder import Encoder
from knnreg.distance.space import QueryPoints
from knnreg.errors import NameRow
from knnreg.tables.sparse import read_sparse
from knnreg.tables.table import as_table, check_width, is_sparse

query_row: NameRow = "query row {}".format


class Rule(Protocol):
    """Bars some training rows from each query. The k nearest are taken among the others."""

    def allows(self, queries: Ints, rows: Ints) -> Flags:
        """For each pair of a query and a training row."""

    def most_barred(self, *, counted: bool) -> Floats:
        """For each query, a bound on the rows that it may not use: by count, or once each."""

    def part(self, queries: Ints, rows: range) -> "Rule":
        """For some of the queries and a range of the rows, both numbered afresh."""


class LeaveOut(NamedTuple):
    """Each query is a training row, and may not use itself. Its duplicates stay."""

    rows: Ints  # -1 for one that is not among the rows at hand
    counts: Floats | None

    def allows(self, queries: Ints, rows: Ints) -> Flags:
        return rows != self.rows.take(queries)

    def most_barred(self, *, counted: bool) -> Floats:
        counts = self.counts if counted and self.counts is not None else 1.0
        return np.where(self.rows >= 0, counts, 0.0)

    def part(self, queries: Ints, rows: range) -> "LeaveOut":
        own = self.rows[queries]
        own = np.where((own >= rows.start) & (own < rows.stop), own - rows.start, -1)
        return LeaveOut(own, None if self.counts is None else self.counts[queries])


class Queries(NamedTuple):
    size: int
    values: Callable[[slice], Any]  # some of the rows, encoded only when they are needed
    name_row: NameRow = query_row
    rule: Rule | None = None
    points: QueryPoints | None = None  # if they are not to be made from the values

    @classmethod
    def of(cls, values: Any, name_row: NameRow = query_row, rule: Rule | None = None) -> "Queries":
        """Rows that are encoded already."""
        return cls(values.shape[0], lambda rows: values[rows].copy(), name_row, rule)

    @classmethod
    def read(cls, X: Any, encoder: Encoder) -> "Queries":
        """Rows as a user gives them."""
        schema, reading = encoder.schema, encoder.reading
        if is_sparse(X):
            matrix = read_sparse(X, "query", graph=reading.distances)
            check_width(matrix.shape[1], len(schema))
            if encoder.sparse or reading.distances:
                return cls.of(matrix)
            return cls(matrix.shape[0], lambda rows: np.ascontiguousarray(matrix[rows].toarray()))
        table = as_table(X, "query").matched_to(schema.names, len(schema))

        def values(rows: slice) -> Any:
            dense = schema.values(table, rows, gaps=reading.gaps and not encoder.sparse)
            if encoder.meridian is not None:
                dense = encoder.meridian.around(dense)
            return (
                read_sparse(dense, "query") if encoder.sparse and not reading.distances else dense
            )

        return cls(len(table), values, table.row)
