"""Predicts rows whose targets are known: those of a test table, or the model's own, left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.caching import cached
from knnreg.errors import DataError, SettingError
from knnreg.evaluation.figures import Figures, Outcomes, figures_of
from knnreg.evaluation.groups import Groups
from knnreg.evaluation.importance import Importance, importances, telltale_columns
from knnreg.intervals.conformal import check_level
from knnreg.model import Ask, Model
from knnreg.neighbors.nearby import Nearby, Question
from knnreg.neighbors.queries import Queries
from knnreg.neighbors.retrieval import Progress
from knnreg.prediction.comparables import compare
from knnreg.prediction.weights import Weighting
from knnreg.tables.cells import objects

SMALL, FEW_KS = 20, 10  # rows and values of k, for which the working is kept


class Known(NamedTuple):
    """Rows to predict, with their targets."""

    queries: Queries
    actual: Floats
    masses: Floats | None = None
    labels: Array | None = None
    groups: Groups | None = None

    @classmethod
    def of_own(cls, model: Model, target: int) -> "Known":
        data = model.data
        return cls(model.queries(None), data.targets[target], data.masses, data.labels)

    def scored(self) -> "Known":
        """Only the rows with a target and some weight, and that are not excluded."""
        rule, count = self.queries.rule, self.queries.size
        if len(self.actual) != count:
            raise DataError(f"X has {count:,} rows but y has {len(self.actual):,}.")
        masses = np.ones(count) if self.masses is None else self.masses
        kept = ~np.isnan(self.actual) & (masses > 0)
        if rule.own is not None and rule.excluded is not None:
            kept &= ~np.isin(rule.own, rule.excluded)
        if not kept.any():
            raise DataError("There is no row with a target, and with some weight, to evaluate.")
        rows, places = np.flatnonzero(kept), kept.cumsum() - 1
        groups = self.groups and {
            name: places[some[kept[some]]] for name, some in self.groups.items() if kept[some].any()
        }
        labels = rows if self.labels is None else self.labels[rows]
        return Known(self.queries.take(rows), self.actual[rows], masses[rows], labels, groups)


class Candidate(NamedTuple):
    """One value of k."""

    figures: Figures
    predicted: Floats
    neighbors: list[list[str]] | None  # the labels of each row's, in a small table


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluated(Figures):
    """The figures of all the rows, and these."""

    model: Model  # with the best k, if there were several
    target: int
    level: float
    known: Known
    outcomes: Outcomes
    unscored: int  # rows with no target or no weight, or excluded
    by: dict[str, Figures]
    baselines: dict[str, Figures]
    by_k: dict[int, Candidate]

    @property
    def method(self) -> str:
        if self.known.queries.rule.own is None:
            return "test"
        return "leave-one-out" if self.model.settings.time is None else "forward"

    @cached
    def importance(self) -> list[Importance]:
        """It takes some seconds, so it waits to be asked for."""
        actual, _, masses, _ = self.outcomes
        return importances(self.model, self.known.queries, actual, masses, self.target)

    @cached
    def telltales(self) -> list[str]:
        if self.model.index.encoder.reading.distances:
            return []
        return telltale_columns(self.model.data, self.target)


def evaluate(
    model: Model,
    given: Known,
    level: float,
    ks: Sequence[int] = (),
    target: int = 0,
    progress: Progress | None = None,
) -> Evaluated:
    check_level(level)
    if model.settings.radius is not None:
        raise SettingError("Only a model that chooses k rows can be evaluated.")
    known = given.scored()
    assert known.masses is not None
    outcomes = Outcomes(known.actual, known.actual, known.masses)
    by_k = {}
    if ks:
        by_k = _candidates(model, known, outcomes, ks, target)
        model = model.restated(n_neighbors=min(by_k, key=lambda k: by_k[k].figures.mse or 0))
    ask = partial(_with_nearest_target, _asking(model, level, known.queries), target)
    *bounds, predicted, nearest = model.answer(known.queries, ask, progress).arrays
    predicted = predicted.reshape(len(nearest), -1)[:, target]
    means = np.where(np.isnan(predicted), np.nan, _means(model, known.queries, target))
    baselines = {
        name: figures_of(outcomes._replace(predicted=each))
        for name, each in (("nearest", nearest), ("mean", means))
    }
    outcomes = outcomes._replace(predicted=predicted)
    if bounds:
        outcomes = outcomes._replace(bounds=bounds[0].reshape(len(nearest), 2, -1)[..., target])
    return Evaluated(
        **vars(figures_of(outcomes)),
        model=model,
        target=target,
        level=level,
        known=known,
        outcomes=outcomes,
        unscored=given.queries.size - known.queries.size,
        by={name: figures_of(outcomes.take(rows)) for name, rows in (known.groups or {}).items()},
        baselines=baselines,
        by_k=by_k,
    )


def _asking(model: Model, level: float, queries: Queries) -> Ask:
    try:
        return model.intervals(level, queries)
    except (DataError, SettingError):  # there are too few rows for an interval, or to leave one out
        return Model.predictions


def _with_nearest_target(ask: Ask, target: int, model: Model) -> Question:
    question = ask(model)

    def read(nearby: Nearby) -> list[Array]:
        nearest = list(compare(nearby, [Weighting(1, "uniform")], None))[target]
        return [*question.read(nearby), nearest.prediction()]

    return Question(question.search, read, [*question.blanks, np.array(np.nan)])


def _means(model: Model, queries: Queries, target: int) -> Floats:
    """Of the training targets, but for a row's own and, under `time`, any as late as that."""
    data, own, conditions = model.data, queries.rule.own, model.index.encoder.conditions
    masses = data.row_masses.copy()
    if queries.rule.excluded is not None and len(data) == model.index.size:
        masses[queries.rule.excluded] = 0
    sums = np.array([masses * data.targets[target], masses])
    if own is None:
        totals = sums.sum(axis=1, keepdims=True)
    elif conditions is None or conditions.time is None:
        totals = sums.sum(axis=1, keepdims=True) - sums[:, own]
    else:
        times = data.values[:, conditions.time]
        order = times.argsort()
        running = np.pad(sums[:, order].cumsum(axis=1), [(0, 0), (1, 0)])
        totals = running[:, times[order].searchsorted(times[own])]
    return totals[0] / np.where(totals[1] > 0, totals[1], np.nan)


def _candidates(
    model: Model,
    known: Known,
    outcomes: Outcomes,
    ks: Sequence[int],
    target: int,
) -> dict[int, Candidate]:
    size = known.queries.size
    small = size <= SMALL and len(ks) <= FEW_KS
    (path,) = model.answer(known.queries, partial(Model.path, ks=ks)).arrays
    named = model.answer(known.queries, partial(_naming, ks)).arrays if small else None
    return {
        k: Candidate(
            figures_of(outcomes._replace(predicted=predicted, bounds=None)),
            predicted,
            None if named is None else [each or [] for each in named[i].tolist()],
        )
        for i, (k, predicted) in enumerate(
            zip(ks, path.reshape(size, len(ks), -1)[..., target].T, strict=True)
        )
    }


def _naming(ks: Sequence[int], model: Model) -> Question:
    """For each k, the labels of each query's neighbors."""
    weightings = [model.settings.weighting._replace(k=k) for k in ks]

    def labels(nearby: Nearby, ids: Ints) -> list[str]:
        given = nearby.rows.labels
        return [str(each) for each in (nearby.row_numbers(ids) if given is None else given[ids])]

    def read(nearby: Nearby) -> list[Any]:
        found = []
        for weighting in weightings:
            chosen = next(compare(nearby, [weighting], None)).neighbors
            parts = np.split(chosen.ids, chosen.segments.bounds[1:-1])
            found.append(objects([labels(nearby, ids) for ids in parts]))
        return found

    return Question(model.search(weightings, singly=True), read, [np.array(None)] * len(ks))
