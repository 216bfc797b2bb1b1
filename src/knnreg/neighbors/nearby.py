"""What an index is asked, and what it hands to the function that reads the neighbors."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Ints
from knnreg.distance.duplicates import Duplicates, collapse
from knnreg.distance.encoder import Encoder
from knnreg.distance.space import QueryPoints
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.queries import Queries, Rule
from knnreg.tables.dataset import Dataset

ANY = 1e-300  # rows


class Search(NamedTuple):
    rows: int = 0  # to find
    least: float = 0  # a query with fewer has no answer
    spare: int = 0  # of the rows, those beyond the model's own neighbors
    singly: float = np.inf  # how many equal rows are listed one by one; 0 to have them as a group
    counted: bool = True  # a row fills as many places as its count says; otherwise one
    radius: Any = None  # in place of `rows`: a number, or one for each query


class Batch(NamedTuple):
    """Some of the queries, ready for a search."""

    values: Any
    points: QueryPoints
    positions: Ints  # of each among all the queries
    encoder: Encoder
    own: Ints | None = None  # the training row that each one is, under leave-one-out
    copies: Duplicates | None = None  # the positions that each stands for, if it has several

    @classmethod
    def of(cls, queries: Queries, some: slice, encoder: Encoder, *, distinct: bool) -> "Batch":
        """If `distinct`, equal queries may be given once, since they have equal answers."""
        values, copies = queries.values(some), None
        positions: Ints = np.arange(*some.indices(queries.size))
        own = None if queries.rule.own is None else queries.rule.own[some]
        if queries.points is not None:
            return cls(values, queries.points.of(some), positions, encoder, own)
        if distinct and own is None:
            values, copies = collapse(values)
        if copies is not None:
            copies = Duplicates(positions.take(copies.rows), copies.counts)
            positions = copies.rows.take(copies.starts)
        points = encoder.queries(values, lambda i: queries.name_row(int(positions[i])))
        return cls(values, points, positions, encoder, own, copies)

    def take(self, kept: Ints) -> "Batch":
        own = None if self.own is None else self.own[kept]
        copies = self.copies
        if copies is not None:
            copies = Duplicates(copies.rows_at(kept)[1], copies.counts[kept])
        points = self.points.of(kept)
        return Batch(self.values[kept], points, self.positions[kept], self.encoder, own, copies)


class Nearby(NamedTuple):
    """The neighbors of some queries of a batch, and the rows that their ids index."""

    neighbors: Neighbors
    rows: Dataset
    numbers: Ints | None  # of each id's training row (a group's first), if that is not the id
    batch: Batch

    def row_numbers(self, ids: Ints) -> Ints:
        return ids if self.numbers is None else self.numbers[ids]


class Question(NamedTuple):
    """`read` gives arrays with an entry for each query. One with no answer keeps the `blanks`."""

    search: Search
    read: Callable[[Nearby], Sequence[Array]]
    blanks: Sequence[Array]

    def under(self, rule: Rule) -> "Question":
        """Where a rule leaves fewer than k rows, any will do, unless exactly k must be listed."""
        if not (rule.narrows and self.search.counted and self.search.least):
            return self
        return self._replace(search=self.search._replace(least=ANY))
