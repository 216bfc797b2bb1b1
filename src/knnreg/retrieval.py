"""Runs a search for a source of queries, and hands on their neighbors as rows or groups of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Ints
from knnreg.errors import NoExposureError, QueryError, SettingError, counted, quoted
from knnreg.geometry.duplicates import collapse
from knnreg.locators import Locator
from knnreg.prediction.neighbors import Neighbors
from knnreg.search.contract import Goal, Job, Neighborhoods
from knnreg.segments import FULL
from knnreg.settings import is_whole
from knnreg.sources import Batch, Source
from knnreg.tables.dataset import Dataset
from knnreg.training import Lookup, Training

TOO_FEW = "There are too few comparable rows for {query}: "
RADIUS_GUESS = 64  # points within a radius, for sizing the first chunk


class Want(NamedTuple):
    rows: int = 0  # to find
    least: int = 0  # a query with fewer has no answer
    radius: Any = None  # in place of those: a number, or one for each query


@dataclass
class Retrieval:
    locator: Locator
    training: Training
    lookup: Lookup
    source: Source
    want: Want
    consume: Callable[[Neighbors, Batch], None]

    def run(self, n_jobs: int | None) -> None:
        k, counts = self.want.rows + (self.source.own is not None), self.training.data.counts
        if self.want.radius is not None:
            k = RADIUS_GUESS
        elif counts is not None:
            k = min(math.ceil(k / min(self.training.point_counts.mean(), 1)), len(counts))
        self.locator.searcher.run(Job(self.source.size, self._fetch, self._found, k, n_jobs))

    def _fetch(self, rows: slice) -> Batch:
        source, locator, radius = self.source, self.locator, self.want.radius
        values = source.values(rows)
        positions: Ints = np.arange(*rows.indices(source.size))
        own = copies = None
        if source.placed is not None:
            queries, own = source.placed.of(rows), None if source.own is None else source.own[rows]
        else:
            if locator.duplicates is not None and np.ndim(radius) == 0:
                values, copies = collapse(values)  # equal queries have equal answers
            if copies is not None:
                copies = replace(copies, rows=positions.take(copies.rows))
                positions = copies.rows.take(copies.starts)
            queries = locator.queries(values, lambda i: source.name_row(int(positions[i])))
        batch = Batch(queries, self._goal(positions, own), values, positions, own, copies)
        blank = locator.blank(queries)
        if blank is None or not blank.any():
            return batch
        if not source.lenient:
            raise QueryError(TOO_FEW + "it has no value to compare.", int(positions[blank].min()))
        return _part_of(batch, np.flatnonzero(~blank))

    def _goal(self, positions: Ints, own: Ints | None) -> Goal:
        amounts, (rows, _, radius) = np.empty(len(positions)), self.want
        counts = self.training.data.counts
        if radius is not None:
            amounts[:] = self.locator.searched(radius[positions] if np.ndim(radius) else radius)
        elif own is None:
            amounts.fill(rows)
        else:
            amounts[:] = rows + (1 if counts is None else counts[own])
        return Goal(amounts, radius is not None, self.training.point_counts)

    def _found(self, found: Neighborhoods, batch: Batch) -> None:
        distances = self.locator.reported(found.distances)
        points = Neighbors(found.queries, found.segments, found.points, distances)
        short = self.want.radius is not None or self.locator.settings.metric == "precomputed"
        if short:
            points = points.answered()
        if len(distances) and not distances.max() < np.inf:
            points, short = self._comparable(points, batch), True
        answered = []
        try:
            for neighbors in self.lookup.neighbors(points, batch.own) if len(points.ids) else ():
                if short and self.want.least:
                    enough = neighbors.segments.spread(neighbors.hold(self.want.least))
                    neighbors = neighbors.keeping(enough)
                answered.append(self._hand_on(neighbors, batch))
        except QueryError as error:
            raise error.at(int(batch.positions[error.query])) from None
        if short and self.want.least and not self.source.lenient:
            for query in np.setdiff1d(found.queries, np.concatenate([[-1], *answered])):
                reason = f"fewer than {self.want.least:,} have a distance from it."
                raise QueryError(TOO_FEW + reason, int(batch.positions[query]))
        if self.source.progress:
            copies = batch.copies
            self.source.progress(
                int(copies.counts[found.queries].sum()) if copies else len(found.queries)
            )

    def _hand_on(self, neighbors: Neighbors, batch: Batch) -> Ints:
        """Returns the queries that got an answer."""
        if not len(neighbors.queries):
            return neighbors.queries
        try:
            self.consume(neighbors, batch)
        except NoExposureError as error:
            if not self.source.lenient:
                raise
            exposed = neighbors.segments.spread(~np.isin(neighbors.queries, error.rows))
            return self._hand_on(neighbors.keeping(exposed), batch)
        if self.source.nearest is not None:
            nearest = neighbors.distances.take(neighbors.segments.starts)
            batch.store(self.source.nearest, neighbors.queries, nearest)
        return neighbors.queries

    def _comparable(self, points: Neighbors, batch: Batch) -> Neighbors:
        finite, recipe = np.isfinite(points.distances), self.locator.settings.recipe
        if recipe and not (recipe.shared and len(batch.queries.blanks)):
            raise QueryError(
                "Distances from {query} overflow float64. Use smaller units, or a larger p.",
                int(batch.positions[points.segments.spread(points.queries)[~finite]].min()),
            )
        return points.keeping(finite)


def _part_of(batch: Batch, kept: Ints) -> Batch:
    copies = batch.copies
    if copies is not None:
        copies = replace(copies, rows=copies.rows_at(kept)[1], counts=copies.counts[kept])
    goal = batch.goal._replace(amounts=batch.goal.amounts[kept])
    own = None if batch.own is None else batch.own[kept]
    return Batch(
        batch.queries.of(kept), goal, batch.values[kept], batch.positions[kept], own, copies
    )


def rows_available(data: Dataset, own: Ints | None) -> float:
    """How many rows every query can choose from."""
    if own is None:
        return data.total
    return data.total - (1 if data.counts is None else data.counts[own].max())


def check_k(k: Any, data: Dataset, own: Ints | None = None) -> None:
    total = data.total
    check_k_among(k, len(data), total, total - rows_available(data, own))


def check_k_among(k: Any, rows: int, total: float, left_out: float) -> None:
    """`total` is the sum of the rows' sample weights."""
    most = int((total - left_out) / FULL)
    if is_whole(k) and 1 <= k <= most:
        return
    found = f"there {'is' if rows == 1 else 'are'} {counted(rows, 'training row')}"
    advice = f"Use a whole number from 1 to {most:,}." if most else "Add rows."
    if total != rows:
        found = f"the training rows' sample_weight adds up to {total:g}"
        advice += " To weigh rows without repeating them, use exposure."
    found += ", and one row is left out" * bool(left_out)
    raise SettingError(f"n_neighbors is {quoted(k)}, but {found}. {advice}")
