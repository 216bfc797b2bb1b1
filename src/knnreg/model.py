"""A fitted model, free of scikit-learn. The estimators and the command are thin layers on it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from knnreg.adjustment.adjuster import Adjuster
from knnreg.adjustment.learned import Learned, learn
from knnreg.adjustment.refits import Refits
from knnreg.arrays import Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.conditions import Conditions
from knnreg.distance.encoder import Encoder, training_row
from knnreg.distance.lens import Lens
from knnreg.distance.meridian import Meridian, in_one_piece
from knnreg.errors import LISTED, DataError, NameRow, QueryError
from knnreg.intervals.conformal import CALIBRATION_ROWS, Calibration, check_level
from knnreg.intervals.unknowns import Unknowns
from knnreg.intervals.widths import FEATURES, PREDICTION, WIDE, error_features
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import LocalIndex, NeighborIndex
from knnreg.neighbors.nearby import Nearby, Question, Search
from knnreg.neighbors.queries import Queries
from knnreg.neighbors.retrieval import Progress
from knnreg.prediction.comparables import Comparables, summarize
from knnreg.prediction.ties import RULES_BY_ROW
from knnreg.prediction.weights import Weighting
from knnreg.search.graph import Approximation, Graph
from knnreg.search.planner import TREES
from knnreg.settings import Settings, check_k, is_whole
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse

Ask = Callable[["Model"], Question]  # leave-one-out may put a question to several models


@dataclass(frozen=True)
class Model:
    settings: Settings
    index: NeighborIndex
    adjuster: Adjuster | None = None  # if anything was learned from the targets
    held_out: Callable[[], Calibration] | None = None  # if tuning chose the settings

    @classmethod
    def fit(
        cls,
        data: Dataset,
        settings: Settings,
        learned: Learned | None = None,
        name_row: NameRow = training_row,
        graph: Graph | None = None,
    ) -> "Model":
        """What is `learned`, and the `graph` of "hnsw", are fitted too, unless they are given."""
        # A k above the number of rows is refused only when it is used: more rows may yet come.
        if not is_whole(settings.n_neighbors) or settings.n_neighbors < 1:
            check_k(settings.n_neighbors, len(data), data.total)
        data.require_weight()
        data, lens = settings.kept(data), None
        if is_sparse(data.values):
            settings.check_sparse()
        elif learned is None and settings.learns:
            Conditions.of(data.schema, settings)  # so that a bad rule is refused before the work
            data = in_one_piece(data, settings.geographic)
            learned = learn(data, settings, settings.adjustment)
        if learned is not None and settings.lensed:
            lens = Lens(data.schema, learned.warps, learned.trends)
        encoder, points = Encoder.fit(data, settings, lens, name_row)
        if learned is not None and settings.geographic is not None:
            encoder = replace(encoder, meridian=Meridian.of(data, settings.geographic))
        approximation = Approximation(settings.rows_needed, settings.recall, settings.n_jobs, graph)
        index = LocalIndex.build(data, encoder, points, settings.algorithm, approximation)
        if learned is not None and learned.axes.matrix is None:
            shares = encoder.column_shares(data)
            learned = learned._replace(axes=learned.axes.oriented(data.weighted.values, shares))
        return cls(settings, index, learned and Adjuster(data, learned, settings.adjustment))

    @property
    def data(self) -> Dataset:
        return self.index.data

    @property
    def learned(self) -> Learned | None:
        return self.adjuster.learned if self.adjuster else None

    @property
    def adjusting(self) -> Adjuster | None:
        """The adjuster, unless only the distance was learned."""
        return self.adjuster if self.settings.adjustment.active else None

    def restated(self, **changes: Any) -> "Model":
        """With other values for the settings that need no new fit."""
        settings = replace(self.settings, **changes)
        judged = settings.weighting == self.settings.weighting
        return Model(settings, self.index, self.adjuster, self.held_out if judged else None)

    def sharing_ties(self) -> "Model":
        """For rows that the user did not ask about, among which a tie is no reason to stop."""
        return self.restated(ties="average") if self.settings.ties == "error" else self

    def queries(self, X: Any) -> Queries:
        """The rows of X or, if X is None, each training row without itself."""
        if X is None:
            return self.index.leaving_out(np.arange(self.index.size))
        if self.settings.algorithm in TREES and is_sparse(X) and not self.index.encoder.sparse:
            raise DataError(
                f'{self.settings.algorithm} does not work with sparse queries. Use "auto".'
            )
        return Queries.read(X, self.index.encoder)

    def excluded(self, labels: Any) -> Ints | None:
        """The training rows with these labels; None if there are none."""
        rows = None if labels is None else self.index.rows_named(labels)
        return rows if rows is not None and len(rows) else None

    def available(self, queries: Queries | None) -> float:
        """How many rows each of the queries can choose from, unless a rule narrows that."""
        own = None if queries is None else queries.rule.left_out(counted=True)
        return self.index.total - (0 if own is None else own.max(initial=0))

    def check_room(self, queries: Queries, search: Search) -> None:
        total = self.index.total
        if not queries.under(self.index.encoder.conditions).rule.narrows:
            check_k(search.least, self.index.size, total, total - self.available(queries))

    def answer(self, queries: Queries, ask: Ask, progress: Progress | None = None) -> Answers:
        """What was learned from the targets is learned afresh for rows that are left out."""
        question, own = ask(self), queries.rule.own
        if own is not None and question.search.counted and question.search.least:
            self.check_room(queries, question.search)
        if self.adjuster is None or own is None:
            return self.index.map(queries, question, self.settings.n_jobs, progress)
        answers = Answers.blank(queries.size, question)
        for model, places in self.refitted(own):
            try:
                part = model.index.map(
                    queries.take(places), ask(model), self.settings.n_jobs, progress
                )
            except QueryError as error:
                raise error.at(int(places[error.query])) from None
            answers.include(part, places)
        return answers

    @cached
    def refits(self) -> Refits:
        conditions = self.index.encoder.conditions
        return Refits.of(self.data, conditions.time if conditions else None)

    def refitted(self, rows: Ints) -> Iterator[tuple["Model", Ints]]:
        """Models that have not learned from some of these rows, nor under `time` from any later
        ones, each with the places of those rows.
        """
        if self.adjuster is None:
            yield self, np.arange(len(rows))
            return
        folds, masses = self.refits.folds[rows], self.data.masses
        for fold in np.unique(folds).tolist():
            hidden = self.refits.hidden(fold)
            # With no other row to learn from, there is none to be a neighbor either.
            alone = hidden.all() if masses is None else not masses[~hidden].any()
            yield self if alone else self._without(hidden), np.flatnonzero(folds == fold)

    def _without(self, rows: Flags) -> "Model":
        """The rows teach it nothing, but are still neighbors."""
        data, settings = self.data, self.settings
        unruled = replace(settings, algorithm="auto", match=None, within=None, time=None)
        learned = Model.fit(data.without(rows), unruled).learned
        assert learned is not None
        if settings.lensed:  # the points themselves move
            return Model.fit(data, settings, learned)
        return replace(self, adjuster=Adjuster(data, learned, settings.adjustment))

    def search(self, weightings: Sequence[Weighting], *, singly: bool) -> Search:
        """Unless `singly`, equal rows come as one entry wherever that gives the same mean."""
        singly = singly or self.settings.statistic == "median"
        listed = np.inf if singly or self.adjusting else 0
        if self.settings.radius is not None:
            return Search(singly=listed, radius=self.settings.radius)
        for weighting in weightings:
            check_k(weighting.k, self.index.size, self.index.total)
        rows = max(self.settings.surface_rows, *(int(each.rows_needed) for each in weightings))
        if self.settings.ties in RULES_BY_ROW and not (singly or self.settings.surface_rows):
            listed = rows + LISTED
        spare = max(rows - self.settings.rows_needed, 0)
        return Search(rows, max(int(each.k) for each in weightings), spare, listed)

    def statistic(
        self,
        statistic: Callable[[Comparables], Floats],
        shape: tuple[int, ...] = (),
        ks: Sequence[int] | None = None,
    ) -> Question:
        """For the model's k or each of `ks`, with shape (queries, *shape[, targets])."""
        weighting = self.settings.weighting
        weightings = [weighting] if ks is None else [weighting._replace(k=k) for k in ks]
        search = self.search(weightings, singly=statistic is not Comparables.prediction)
        shape = (*shape, *self._target_axis)
        read = partial(summarize, statistic, weightings, self.adjusting, shape)
        return Question(search, read, [np.full(shape, np.nan)])

    @property
    def _target_axis(self) -> tuple[int, ...]:
        return () if self.data.flat else (len(self.data.targets),)

    @cached
    def _predictions(self) -> Question:
        return self.statistic(Comparables.prediction)

    def predictions(self) -> Question:
        return self._predictions

    def path(self, ks: Sequence[int]) -> Question:
        """Predictions for each k, from one search."""
        return self.statistic(Comparables.prediction, (len(ks),), ks)

    def error_features(self, available: float) -> Question:
        own = self.settings.weighting
        wide = Weighting(max(1, int(min(WIDE * self.data.typical_count, available))), "triangular")
        search = self.search([own, wide], singly=True)._replace(least=own.k)
        blank = np.full((len(self.data.targets), FEATURES), np.nan)
        return Question(search, partial(error_features, own, wide, self.adjusting), [blank])

    def calibration(self) -> Calibration:
        """A tuned model brings its own; otherwise it comes from leaving out one row at a time."""
        return self._leave_one_out if self.held_out is None else self.held_out()

    @cached
    def _leave_one_out(self) -> Calibration:
        rows, queries = self.index.left_out(CALIBRATION_ROWS, 0)
        ask = partial(Model.error_features, available=self.available(queries))
        return Calibration.of(self.sharing_ties().answer(queries, ask).arrays[0], rows)

    def intervals(self, level: float, queries: Queries | None = None) -> Ask:
        """The bounds, with shape (queries, 2[, targets]), and the predictions between them."""
        check_level(level, self.index.size)
        calibration, axis = self.calibration(), self._target_axis
        margins = calibration.margins(level, self.index.lowest)

        def ask(model: Model) -> Question:
            search, features_of, _ = model.error_features(self.available(queries))
            unknowns = model.learned and Unknowns(model.learned, calibration.worths)

            def read(nearby: Nearby) -> tuple[Floats, Floats]:
                (features,), bounds = features_of(nearby), []
                for j, each in enumerate(margins):
                    widen = None
                    if unknowns:
                        values = nearby.batch.values[nearby.neighbors.queries]
                        widen = partial(unknowns.widened, j, values, level=level)
                    bounds.append(each.bounds(features[:, j], widen))
                centers = features[..., PREDICTION].reshape(-1, *axis)
                return np.stack(bounds, axis=-1).reshape(-1, 2, *axis), centers

            return Question(search, read, [np.full((2, *axis), np.nan), np.full(axis, np.nan)])

        return ask
