"""The one way in to tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from knnreg.adjustment.learned import learn
from knnreg.distance.meridian import in_one_piece
from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import Calibration
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.search.threads import run_tasks, thread_count
from knnreg.tables.dataset import Dataset
from knnreg.tuning.assessment import (
    Assessment,
    Trial,
    assess,
    outer_splits,
    spares_rows,
    try_without,
)
from knnreg.tuning.folds import Splits
from knnreg.tuning.plan import Plan
from knnreg.tuning.screening import wild_rows
from knnreg.tuning.selection import Result, select, select_k

SET_ASIDE = "its target is far beyond all the others, as if mistyped, so the row is left out"


@dataclass
class Tuned:
    """Without learning, an assessment would cost more than the fit, so it waits to be asked for."""

    chosen: Model
    results: list[Result]
    best: int
    scoring: str  # its name
    assess: Callable[[], Assessment] | Assessment | None
    set_aside: Sequence[int] = ()  # rows that were given no weight for their wild targets

    @cached_property
    def model(self) -> Model:
        return replace(self.chosen, held_out=self._calibration if self.assess else None)

    def assessment(self) -> Assessment:
        if self.assess is None:
            raise DataError("This model has no rows that were held out of its tuning.")
        if not isinstance(self.assess, Assessment):
            self.assess = self.assess()
        return self.assess

    def assessment_if_possible(self) -> Assessment | None:
        try:
            return self.assessment()
        except KnnregError:
            return None

    def _calibration(self) -> Calibration:
        return self.assessment().calibration


def _quiet() -> None:
    pass


def tune(
    rows: Dataset | NeighborIndex,
    plan: Plan,
    splits: Splits = None,
    tick: Callable[[], None] = _quiet,
) -> Tuned:
    """An index that is built already keeps its distance, and is scored by leave-one-out."""
    scoring = plan.scoring if isinstance(plan.scoring, str) else "score"
    if isinstance(rows, NeighborIndex):
        settings, _, results, best = select_k(rows, plan)
        return Tuned(Model(settings, rows), results, best, scoring, None)
    rows.require_weight()
    wild = wild_rows(rows).tolist() if plan.learn else []
    data = _prepared(rows, plan, wild)
    outer = outer_splits(len(data), plan, splits)
    jobs: list[Callable[[], Any]] = [
        partial(try_without, data, plan, splits, s, tick) for s in outer
    ]
    trials = _run(jobs, plan) if spares_rows(len(data), plan, splits) else []
    if trials and isinstance(trials[0], Trial):
        settings, _, results, best = trials[0].selection
        learned = learn(data, settings, settings.adjustment).fixed() if settings.learns else None
    else:
        whole = partial(select, data, plan, splits, tick)
        (settings, learned, results, best), *trials = _run(
            [whole, *jobs] if plan.learn else [whole], plan
        )
    model = Model.fit(data, settings, learned)
    if plan.learn:
        assessing = partial(assess, model, plan, splits, trials)
        tuned = Tuned(model, results, best, scoring, assessing, wild)
        tuned.assessment_if_possible()
        return tuned
    return Tuned(model, results, best, scoring, partial(_assess_later, model, plan, splits, jobs))


def _prepared(rows: Dataset, plan: Plan, wild: Sequence[int]) -> Dataset:
    """Where k is ours to choose, counts that are mostly fractions are scaled to a mean of 1."""
    data, counts = plan.base.kept(rows), rows.counts
    if counts is not None and not plan.ks and (mean := counts[counts > 0].mean()) < 0.5:
        data = replace(data, counts=data.counts / mean)
    if wild:
        data = data.without(np.isin(np.arange(len(data)), wild))
    return in_one_piece(data, plan.base.geographic) if plan.learn else data


def tunings(rows: int, plan: Plan, splits: Splits) -> int:
    """How many it takes to choose the settings and to assess them."""
    return 1 if spares_rows(rows, plan, splits) else 1 + len(outer_splits(rows, plan, splits))


def _assess_later(
    model: Model, plan: Plan, splits: Splits, jobs: Sequence[Callable[[], Any]]
) -> Assessment:
    return assess(model, plan, splits, _run(jobs, plan))


def _run(jobs: Sequence[Callable[[], Any]], plan: Plan) -> list[Any]:
    """Side by side, unless they call a function of the user's, which may not be safe for that."""
    results: list[Any] = [None] * len(jobs)

    def work(i: int) -> None:
        results[i] = jobs[i]()

    theirs = any(map(callable, [plan.scoring, *plan.metrics, *(plan.schemes or ())]))
    run_tasks(work, range(len(jobs)), 1 if theirs else thread_count(plan.base.n_jobs))
    return results
