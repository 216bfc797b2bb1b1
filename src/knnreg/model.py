"""A fitted model, free of scikit-learn. The estimators and the command are both thin layers on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import LISTED, DataError, QueryError, SettingError, counted, quoted
from knnreg.geometry.duplicates import collapse
from knnreg.geometry.numbers import read_numbers
from knnreg.geometry.space import Geometry, fit_geometry
from knnreg.geometry.table import Table, as_table, as_targets
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.ties import RULES_BY_ROW
from knnreg.prediction.weights import Weighting, weigh
from knnreg.search.contract import Neighborhoods, Queries, Space
from knnreg.search.planner import Job, Planner
from knnreg.settings import Settings, is_whole
from knnreg.training import Training

MAX_ROWS = 2**30  # an index numbers its slots with 32-bit integers


@dataclass(frozen=True)
class QuerySource:
    count: int
    fetch: Callable[[slice], Queries]
    leave_out: bool  # the queries are the training rows, each to be answered without itself
    predictors: Callable[[Ints], int | Ints]  # how many columns count, for these queries


@dataclass(frozen=True)
class Model:
    settings: Settings
    geometry: Geometry
    training: Training
    planner: Planner
    flat_target: bool  # y was one flat column, so predictions are too

    @classmethod
    def fit(cls, X: Any, y: Any, settings: Settings) -> "Model":
        table = as_table(X, "X")
        targets, flat_target = as_targets(y)
        if len(targets) != len(table):
            raise DataError(
                f"X has {counted(len(table), 'row')} but y has {len(targets):,}: inconsistent "
                "numbers of samples. Give one target for each row."
            )
        if len(table) > MAX_ROWS:
            raise DataError(f"X has {len(table):,} rows, and the limit is {MAX_ROWS:,}.")
        # A k above the number of rows is refused only when it is used: `predict_path` has its own.
        if not is_whole(settings.n_neighbors) or settings.n_neighbors < 1:
            check_k(settings.n_neighbors, len(table), leave_out=False)
        geometry, points = fit_geometry(table, settings)
        points, duplicates = collapse(points)
        space = Space(points, duplicates and duplicates.counts, geometry.metric)
        training = Training(np.ascontiguousarray(read_numbers(targets, slice(None)).T), duplicates)
        return cls(settings, geometry, training, Planner(space, settings.algorithm), flat_target)

    def predict(self, X: Any, progress: Callable[[int], None] | None = None) -> Floats:
        """A prediction for each row of X or, if X is None, for each training row without itself."""
        return self.predict_path(X, [self.settings.n_neighbors], progress)[:, 0]

    def predict_path(
        self, X: Any, ks: Sequence[int], progress: Callable[[int], None] | None = None
    ) -> Floats:
        """Predictions for each k, from one search. `progress` hears of each batch of queries done."""
        if not len(ks):
            raise SettingError("ks is empty. Give at least one k.")
        source, settings = self._source(X, ks), self.settings
        rows = len(self.training) - source.leave_out
        weightings = [Weighting(int(k), settings.weights, settings.ties, rows) for k in ks]
        needed = max(weighting.rows_needed for weighting in weightings)
        if settings.ties in RULES_BY_ROW:
            lookup = self.training.by_row(source.leave_out, needed + LISTED)
        else:
            lookup = self.training.by_group(source.leave_out)
        predictions = np.empty((source.count, len(ks), len(lookup.targets)))

        def consume(found: Neighborhoods) -> None:
            nearby, predictors = lookup.neighbors(found), source.predictors(found.queries)
            for i, weighting in enumerate(weightings):
                neighbors, weights = weigh(nearby, weighting, predictors)
                for j, targets in enumerate(lookup.targets):
                    means = weighted_mean(neighbors.segments, targets.take(neighbors.ids), weights)
                    predictions[:, i, j][found.queries] = means
            if progress:
                progress(len(found.queries))

        self._search(source, needed, consume)
        return predictions[..., 0] if self.flat_target else predictions

    def kneighbors(self, X: Any, k: int) -> tuple[Floats, Ints]:
        """The distances and rows of exactly k neighbors, nearest first, earliest first among ties."""
        source = self._source(X, [k])
        lookup = self.training.by_row(source.leave_out, k)
        distances, rows = np.empty((source.count, k)), np.empty((source.count, k), np.intp)

        def consume(found: Neighborhoods) -> None:
            nearest = lookup.neighbors(found).first(k)
            distances[found.queries] = nearest.distances.reshape(-1, k)
            rows[found.queries] = nearest.ids.reshape(-1, k)

        self._search(source, int(k), consume)
        return distances, rows

    def _search(
        self, source: QuerySource, k: int, consume: Callable[[Neighborhoods], None]
    ) -> None:
        def checked(found: Neighborhoods) -> None:
            if not found.distances.max() < np.inf:
                lost = found.segments.spread(found.queries)[~np.isfinite(found.distances)]
                raise QueryError(
                    "Distances from {query} overflow float64. Use smaller units, or a larger p.",
                    int(lost.min()),
                )
            consume(found)

        k += source.leave_out
        self.planner.run(Job(source.count, source.fetch, k, checked, self.settings.n_jobs))

    def _source(self, X: Any, ks: Sequence[int]) -> QuerySource:
        for k in ks:
            check_k(k, len(self.training), leave_out=X is None)
        if X is None:
            return self._training_rows()
        width = len(self.geometry.weights)
        return self._rows_of(as_table(X, "query").matched_to(self.geometry.names, width))

    def _rows_of(self, table: Table) -> QuerySource:
        geometry, factors = self.geometry, self.geometry.metric.factors[None]
        return QuerySource(
            len(table),
            lambda rows: Queries(geometry.points(geometry.values(table, rows)), factors),
            leave_out=False,
            predictors=lambda _: factors.size,
        )

    def _training_rows(self) -> QuerySource:
        points, duplicates = self.planner.space.points, self.training.duplicates
        if duplicates is not None:
            points = points.take(duplicates.point_of_each_row(), axis=0)
        shared, own = self.geometry.metric.factors[None], self.geometry.factors_without_each(points)

        def fetch(rows: slice) -> Queries:
            factors = shared if own is None else own[rows].copy()
            return Queries(points[rows].copy(), factors, own is not None)

        def predictors(rows: Ints) -> int | Ints:
            return shared.size if own is None else np.maximum((own[rows] > 0).sum(axis=1), 1)

        return QuerySource(len(points), fetch, leave_out=True, predictors=predictors)


def check_k(k: Any, rows: int, *, leave_out: bool) -> None:
    if is_whole(k) and 1 <= k <= rows - leave_out:
        return
    available = f"there {'is' if rows == 1 else 'are'} {counted(rows, 'training row')}"
    if leave_out:
        available += ", of which one is left out"
    advice = (
        f"Use a whole number from 1 to {rows - leave_out:,}." if rows > leave_out else "Add rows."
    )
    raise SettingError(f"n_neighbors is {quoted(k)}, but {available}. {advice}")
