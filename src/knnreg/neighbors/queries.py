"""The rows to be answered, their names, and which training rows each may not use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.conditions import Conditions
from knnreg.distance.encoder import Encoder
from knnreg.distance.space import QueryPoints
from knnreg.errors import NameRow
from knnreg.search.contract import OPEN, Gate
from knnreg.tables.schema import ALL
from knnreg.tables.sparse import read_sparse
from knnreg.tables.table import as_table, check_width, is_sparse

query_row: NameRow = "query row {}".format


class Rule(NamedTuple):
    """Bars some training rows from each query. The k nearest are taken among the others."""

    conditions: Conditions | None = None
    excluded: Ints | None = None  # rows that no query may use, in order
    own: Ints | None = None  # the row that each left-out query is; -1 if it is elsewhere
    own_counts: Floats | None = None

    @property
    def narrows(self) -> bool:
        """Whether it may leave a query fewer than k rows, which then serve."""
        return self.conditions is not None or self.excluded is not None

    def left_out(self, *, counted: bool) -> Floats | None:
        """For each query, how many rows its own stands for: by count, or once."""
        if self.own is None:
            return None
        counts = self.own_counts if counted and self.own_counts is not None else 1.0
        return np.where(self.own >= 0, counts, 0.0)

    def keys(self, values: Any) -> Floats:
        """Of the training rows, for a gate. The last is 1 for a row that is excluded."""
        keys = [] if self.conditions is None else [self.conditions.keys(values)]
        if self.excluded is not None:
            keys.append(np.zeros((values.shape[0], 1)))
            keys[-1][self.excluded] = 1
        return np.hstack(keys)

    def gate(self, keys: Floats, queries: Any) -> Gate:
        windows = [] if self.conditions is None else [self.conditions.windows(queries)]
        if self.excluded is not None:
            windows.append(np.zeros((queries.shape[0], 2, 1)))
        balls = OPEN.balls if self.conditions is None else self.conditions.balls
        return Gate(keys, balls, np.ascontiguousarray(np.concatenate(windows, axis=2)))

    def of(self, queries: Ints) -> "Rule":
        """For some of the queries."""
        if self.own is None:
            return self
        counts = None if self.own_counts is None else self.own_counts[queries]
        return self._replace(own=self.own[queries], own_counts=counts)

    def among(self, rows: range) -> "Rule":
        """For a range of the training rows, numbered afresh."""
        own, excluded = self.own, self.excluded
        if own is not None:
            own = np.where((own >= rows.start) & (own < rows.stop), own - rows.start, -1)
        if excluded is not None:
            excluded = excluded[(excluded >= rows.start) & (excluded < rows.stop)] - rows.start
        return self._replace(own=own, excluded=excluded)


NO_RULE = Rule()


class Queries(NamedTuple):
    size: int
    values: Callable[[slice], Any]  # some of the rows, encoded only when they are needed
    name_row: NameRow = query_row
    rule: Rule = NO_RULE
    points: QueryPoints | None = None  # if they are not to be made from the values
    altered: bool = False  # they differ from the training rows that they leave out
    rough: bool = False  # a row with hundreds of twins need not be left out, which changes little

    def under(self, conditions: Conditions | None) -> "Queries":
        """An index adds its model's conditions to every query, so that none can miss them."""
        if conditions is None:
            return self
        return self._replace(rule=self.rule._replace(conditions=conditions))

    def excluding(self, rows: Ints | None) -> "Queries":
        return self if rows is None else self._replace(rule=self.rule._replace(excluded=rows))

    def take(self, places: Ints) -> "Queries":
        values, name_row = self.values(ALL)[places], self.name_row
        some = Queries.of(values, lambda i: name_row(int(places[i])), self.rule.of(places))
        return some._replace(altered=self.altered, rough=self.rough)

    @classmethod
    def of(cls, values: Any, name_row: NameRow = query_row, rule: Rule = NO_RULE) -> "Queries":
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
