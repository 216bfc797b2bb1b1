"""Where queries come from, and the batches in which they are answered."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import DataError
from knnreg.geometry.duplicates import Duplicates
from knnreg.geometry.placement import NameRow
from knnreg.geometry.space import Queries
from knnreg.locators import Locator, training_row
from knnreg.search.contract import Goal
from knnreg.search.planner import TREES
from knnreg.tables.sparse import read_sparse
from knnreg.tables.table import as_table, check_width, is_sparse


@dataclass
class Source:
    size: int
    values: Callable[[slice], Any]  # some of its rows, encoded
    name_row: NameRow = "query row {}".format
    own: Ints | None = None  # the training row that each query is, and must not see
    placed: Queries | None = None  # the queries, if they need not be made from the values
    lenient: bool = False  # a query with nothing to compare gets NaN, not an error
    nearest: Floats | None = None  # if given, receives each query's distance to its nearest row
    progress: Callable[[int], None] | None = None  # hears how many more queries are done


@dataclass
class Batch:
    queries: Queries
    goal: Goal
    values: Any
    positions: Ints  # of each query in its source
    own: Ints | None
    copies: Duplicates | None = None  # the positions that each query stands for, if it has several
    subjects: Any = None  # for an adjuster

    def store(self, out: Array, queries: Ints, results: Array) -> None:
        """Put the results for some of these queries in their places in `out`."""
        if self.copies is None:
            out[self.positions.take(queries)] = results
        else:
            repeats, positions = self.copies.rows_at(queries)
            out[positions] = repeats.spread(results)


def source_of(locator: Locator, X: Any) -> Source:
    """With X=None, the training rows."""
    data, settings = locator.data, locator.settings
    if isinstance(X, Source):
        return X
    if X is None:
        return training_source(locator, np.arange(len(data)))
    reading, sparse_model = settings.reading, is_sparse(data.values)
    if is_sparse(X):
        if settings.algorithm in TREES and not sparse_model:
            raise DataError(f'{settings.algorithm} does not work with sparse queries. Use "auto".')
        matrix = read_sparse(X, "query", graph=reading.distances)
        check_width(matrix.shape[1], len(data.schema))
        if sparse_model or reading.distances:
            return Source(matrix.shape[0], matrix.__getitem__)
        return Source(
            matrix.shape[0],
            lambda rows: data.schema.values(as_table(matrix[rows].toarray(), "query")),
        )
    table = as_table(X, "query").matched_to(data.schema.names, len(data.schema))

    def values(rows: slice) -> Any:
        dense = data.schema.values(table, rows, gaps=reading.gaps and not sparse_model)
        return read_sparse(dense, "query") if sparse_model and not reading.distances else dense

    return Source(len(table), values, table.row)


def values_source(values: Any) -> Source:
    """Rows that are encoded already."""
    return Source(values.shape[0], lambda rows: values[rows].copy())


def training_source(locator: Locator, rows: Ints) -> Source:
    values = locator.data.values
    return Source(
        len(rows),
        lambda some: values[rows[some]],
        lambda position: training_row(int(rows[position])),
        rows,
        locator.held_out(rows),
    )
