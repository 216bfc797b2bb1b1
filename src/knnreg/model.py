"""A fitted model, free of scikit-learn. The estimators and the command are thin layers on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjuster import Adjuster, Subjects
from knnreg.adjustment.learned import Learned, learn
from knnreg.adjustment.lens import Lens
from knnreg.arrays import Floats, Ints
from knnreg.errors import LISTED, QueryError
from knnreg.geometry.placement import NameRow
from knnreg.geometry.space import Geometry, Queries
from knnreg.locators import Locator, locate, training_row
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.spread import standard_deviation, weighted_quantiles
from knnreg.prediction.ties import RULES_BY_ROW, Chosen, naming_targets
from knnreg.prediction.weights import Context, Weighting, weigh
from knnreg.retrieval import Retrieval, Want, check_k
from knnreg.search.contract import Neighborhoods
from knnreg.search.planner import Planner
from knnreg.segments import Segments
from knnreg.settings import Settings, is_whole
from knnreg.sources import Batch, Source, source_of, training_source
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import ALL
from knnreg.tables.table import is_sparse
from knnreg.training import Lookup, Training

Statistic = Callable[[Segments, Floats, Floats | None], Floats]
"""From each query's neighbors' targets and weights to one result, or one row, for the query."""


Work = Callable[["Model", Source], Floats]  # gives a row of results for each query

ONE_BY_ONE, FOLDS = 100, 10  # rows, and how many folds a larger table is left out in


class Comparables(NamedTuple):
    chosen: Chosen
    targets: list[Floats]  # for each target, that of each neighbor, adjusted if the model does so
    slopes: list[Floats | None]


@dataclass(frozen=True)
class Model:
    settings: Settings
    locator: Locator
    training: Training
    learned: Learned | None = None
    notes: dict[Any, Any] = field(default_factory=dict)  # what upper layers worked out about it

    @classmethod
    def fit(
        cls,
        data: Dataset,
        settings: Settings,
        *,
        learned: Learned | None = None,
        geometry: Geometry | None = None,
        name_row: NameRow = training_row,
    ) -> "Model":
        """What is `learned`, and the geometry, are fitted unless they are given."""
        # A k above the number of rows is refused only when it is used: more rows may yet come.
        if not is_whole(settings.n_neighbors) or settings.n_neighbors < 1:
            check_k(settings.n_neighbors, data)
        data.require_weight()
        learns = settings.adjustment.active or settings.metric == "learned"
        if learned is None and learns and not is_sparse(data.values):
            learned = learn(data, settings, settings.adjustment)
        lens = None
        if learned is not None and settings.metric == "learned":
            lens = Lens(data.schema, learned.warps, learned.trends)
        locator = locate(data, settings, lens, geometry, name_row)
        if learned is not None and learned.axes.matrix is None:
            learned = learned._replace(
                axes=learned.axes.oriented(data.weighty.values, locator.importance())
            )
        return cls(settings, locator, Training(data, locator.duplicates), learned)

    @property
    def data(self) -> Dataset:
        return self.training.data

    def restated(self, **changes: Any) -> "Model":
        """With other values for the settings that need no new fit."""
        model = replace(self, settings=replace(self.settings, **changes))
        if model.settings.weighting != self.settings.weighting and "assessment" in self.notes:
            model = replace(model, notes={})  # it judged other settings
        model.__dict__["adjuster"] = self.adjuster
        return model

    def forgiving(self) -> "Model":
        """For rows that the user did not ask about, among which a tie is no reason to stop."""
        return self.restated(ties="average") if self.settings.ties == "error" else self

    @cached_property
    def adjuster(self) -> Adjuster | None:
        learned = self.learned
        return learned and Adjuster(self.data, learned.links, learned.trends, learned.axes)

    def source(self, X: Any) -> Source:
        """The rows of X as queries or, if X is None, each training row without itself."""
        return source_of(self.locator, X)

    def answers(self, X: Any, work: Work) -> Floats:
        """What `work` gives for each row of X or, if X is None, for each training row left out."""
        if X is None:
            return self.leaving_out(np.arange(len(self.data)), work)
        return work(self, self.source(X))

    def leaving_out(self, rows: Ints, work: Work) -> Floats:
        """What was learned from the targets is learned afresh without the rows in hand.

        A small table gives up one row at a time, and a larger one a fold. The other rows of a fold
        are still neighbors.
        """
        data, settings = self.data, self.settings
        if self.learned is None or len(data) == 1:
            return work(self, training_source(self.locator, rows))
        # Folds follow the rows' contents, so that their order does not matter.
        sums = np.nansum(data.values[:, self.learned.axes.columns], axis=1)
        folds = np.lexsort((sums, *data.targets)).argsort()
        folds %= len(data) if len(data) <= ONE_BY_ONE else FOLDS
        parts = []
        for fold in np.unique(folds[rows]):
            rest = Model.fit(data.without(folds == fold), replace(settings, algorithm="auto"))
            if settings.metric == "learned":  # the points themselves move
                model = Model.fit(data, settings, learned=rest.learned)
            else:
                model = replace(self, learned=rest.learned)
            places = np.flatnonzero(folds[rows] == fold)
            try:
                parts.append(work(model, training_source(model.locator, rows[places])))
            except QueryError as error:
                raise error.at(int(places[error.query])) from None
        return np.concatenate(parts)[folds[rows].argsort(kind="stable").argsort()]

    def predict(self, X: Any) -> Floats:
        if X is not None and type(X) is not Source:
            X = self.source(X)
            if X.size == 1 and not self.learned and self.settings.radius is None:
                values = X.values(ALL)
                prediction = self._predict_one(self.locator.queries(values, X.name_row))
                if prediction is not None:
                    return prediction
                X.values = lambda _: values
        return self.means(X, [self.settings.weighting])[:, 0]

    def _predict_one(self, queries: Queries) -> Floats | None:
        """The same steps with no batches, for an ordinary query. None for any other."""
        locator, want, searcher = self.locator, self._want, self.locator.searcher
        gappy = len(queries.blanks) or locator.blank(queries) is not None
        if gappy or type(searcher) is not Planner:
            return None
        lookup = self.lookup(want, by_row=False, own=None)

        def mean(found: Neighborhoods) -> Floats | None:
            distances = locator.reported(found.distances)
            if not distances[-1] < np.inf:
                return None
            (nearby,) = lookup.neighbors(Neighbors(*found[:3], distances), None)
            near, weights = self.chosen(nearby, self.settings.weighting, queries, lookup)
            means = [
                weighted_mean(near.segments, lookup.targets[j].take(near.ids), weights)
                for j in range(len(lookup.targets))
            ]
            return means[0] if self.data.flat else np.transpose(means)

        return searcher.one(queries.points, want.rows, self.training.point_counts, mean)

    @cached_property
    def _want(self) -> Want:
        return self.want([self.settings.weighting], own=None)

    def predict_path(self, X: Any, ks: Sequence[int]) -> Floats:
        """Predictions for each k, from one search."""
        return self.means(X, [self.settings.weighting._replace(k=k) for k in ks])

    def means(self, X: Any, weightings: Sequence[Weighting]) -> Floats:
        return self._statistics(X, weightings, weighted_mean, by_row=False)

    def quantiles(self, X: Any, shares: Floats) -> Floats:
        def statistic(segments: Segments, targets: Floats, weights: Floats | None) -> Floats:
            return weighted_quantiles(segments, targets, weights, shares)

        return self._statistics(X, [self.settings.weighting], statistic, shape=shares.shape)[:, 0]

    def deviations(self, X: Any) -> Floats:
        return self._statistics(X, [self.settings.weighting], standard_deviation)[:, 0]

    def held_in_range(self, results: Floats) -> Floats:
        """Adjusted results stay within the range of the training targets (the last axis)."""
        if self.learned is None or not self.settings.adjustment.active:
            return results
        links = self.learned.links
        return np.clip(results, [link.low for link in links], [link.high for link in links])

    def _statistics(
        self,
        X: Any,
        weightings: Sequence[Weighting],
        statistic: Statistic,
        *,
        shape: tuple[int, ...] = (),
        by_row: bool = True,
    ) -> Floats:
        """With shape (queries, weightings, *shape[, targets]); NaN where there is no answer."""

        def work(model: Model, source: Source) -> Floats:
            want = model.want(weightings, own=source.own)
            lookup = model.lookup(want, by_row=by_row, own=source.own)
            results = np.empty((source.size, len(weightings), *shape, len(lookup.targets)))
            results.fill(np.nan)

            def consume(nearby: Neighbors, batch: Batch) -> None:
                for i, weighting in enumerate(weightings):
                    chosen, targets, _ = model.comparables(nearby, weighting, batch, lookup)
                    neighbors, weights = chosen
                    for j, each in enumerate(targets):
                        values = statistic(neighbors.segments, each, weights)
                        batch.store(results[:, i, ..., j], neighbors.queries, values)

            model.search(source, want, lookup, consume)
            return results if statistic is standard_deviation else model.held_in_range(results)

        results = self.answers(X, work)
        return results[..., 0] if self.data.flat else results

    def want(self, weightings: Sequence[Weighting], *, own: Ints | None) -> Want:
        if weightings[0].radius is not None:
            return Want(radius=weightings[0].radius)
        for weighting in weightings:
            check_k(weighting.k, self.data, own)
        return Want(max(int(w.rows_needed) for w in weightings), max(int(w.k) for w in weightings))

    def lookup(self, want: Want, *, by_row: bool, own: Ints | None) -> Lookup:
        """Unless `by_row`, equal rows come as one entry wherever that gives the same mean."""
        if want.radius is None and self.settings.ties in RULES_BY_ROW:
            return self.training.by_row(want.rows + 1 + LISTED)
        if by_row or self.settings.adjustment.active:
            return self.training.by_row()
        return self.training.by_group(leave_out=own is not None)

    def search(
        self,
        source: Source,
        want: Want,
        lookup: Lookup,
        consume: Callable[[Neighbors, Batch], None],
    ) -> None:
        Retrieval(self.locator, self.training, lookup, source, want, consume).run(
            self.settings.n_jobs
        )

    def chosen(
        self, nearby: Neighbors, weighting: Weighting, queries: Queries, lookup: Lookup
    ) -> Chosen:
        def predictors(which: Ints) -> Ints:
            counts = self.locator.predictors(queries)
            return counts[which] if queries.own_factors else counts

        context = Context(predictors, lookup.exposure)
        if weighting.ties != "error":
            return weigh(nearby, weighting, context)
        with naming_targets(lookup.targets[0]):
            return weigh(nearby, weighting, context)

    def subjects(self, batch: Batch) -> Subjects:
        if batch.subjects is None and self.adjuster is not None:
            batch.subjects = self.adjuster.subjects(batch.values, batch.own)
        return batch.subjects

    def comparables(
        self, nearby: Neighbors, weighting: Weighting, batch: Batch, lookup: Lookup
    ) -> Comparables:
        chosen = self.chosen(nearby, weighting, batch.queries, lookup)
        adjust = self.settings.adjustment
        if self.adjuster is None or not adjust.active:
            targets = [each.take(chosen.neighbors.ids) for each in lookup.targets]
            return Comparables(chosen, targets, [None] * len(targets))
        adjusted = [
            self.adjuster.adjusted(j, adjust, chosen, self.subjects(batch))
            for j in range(len(lookup.targets))
        ]
        return Comparables(chosen, [each for each, _ in adjusted], [each for _, each in adjusted])
