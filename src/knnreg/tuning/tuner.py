"""The one way in to tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from knnreg.adjustment.learned import learn
from knnreg.caching import cached
from knnreg.distance.meridian import in_one_piece
from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import Calibration
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.search.threads import run_tasks, thread_count
from knnreg.tables.dataset import Dataset
from knnreg.tuning.arrangement import Arrangement
from knnreg.tuning.assessment import (
    Assessment,
    Trial,
    assess,
    outer_splits,
    spares_rows,
    try_without,
)
from knnreg.tuning.folds import Split, Splits
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import check_targets
from knnreg.tuning.screening import wild_rows
from knnreg.tuning.selection import Result, Selection, select, select_k

SET_ASIDE = (
    "its target is far from all that the others suggest, as if mistyped, so the row is left out"
)


@dataclass
class Tuned:
    """Without learning, an assessment would cost more than the fit, so it waits to be asked for."""

    chosen: Model
    results: list[Result]
    best: int
    scoring: str  # its name
    assess: Callable[[], Assessment] | Assessment | None
    set_aside: Sequence[int] = ()  # rows that were given no weight for their wild targets

    @cached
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
    check_targets(plan.scoring, rows)
    wild = wild_rows(rows).tolist() if plan.learn else []
    data = _prepared(rows, plan, wild)
    table = Arrangement.of(data, plan, splits)
    whole = partial(select, table.data, table.plan, table.splits, tick)
    if not plan.learn:
        selection, trials = whole(), []
    elif spares_rows(len(data), plan, splits):
        trials = _run(_trials(table, partial(select, tick=tick)), plan)
        selection = trials[0].selection if isinstance(trials[0], Trial) else whole()
    else:
        selection, *trials = _whole_and_trials(table, tick)
    results, best = [table.result_as_given(each) for each in selection.results], selection.best
    settings = replace(plan.base, **results[best].settings)
    learned = None
    if selection.learned is not None:
        learned = learn(data, settings, settings.adjustment).fixed()
    model = Model.fit(data, settings, learned)
    if not plan.learn:
        return Tuned(model, results, best, scoring, partial(_assess_later, model, table, tick))
    tuned = Tuned(model, results, best, scoring, partial(assess, model, plan, splits, trials), wild)
    tuned.assessment_if_possible()
    return tuned


def _whole_and_trials(table: Arrangement, tick: Callable[[], None]) -> list[Any]:
    """A surface is most of the work, so the trials fit one only if the whole table keeps one."""
    decided, surfaces = Event(), []

    def whole() -> Selection:
        try:
            selection = select(table.data, table.plan, table.splits, tick)
            surfaces.append(selection.settings.adjustment.surface)
        finally:
            decided.set()
        return selection

    choose = partial(select, tick=tick, surface_wanted=lambda: decided.wait() and any(surfaces))
    return _run([whole, *_trials(table, choose)], table.plan)


def _trials(table: Arrangement, choose: Callable[..., Selection]) -> list[Callable[[], Any]]:
    def trial(split: Split) -> Trial | KnnregError:
        tried = try_without(table.data, table.plan, table.splits, split, choose)
        if isinstance(tried, Trial):
            return tried._replace(split=table.split_as_given(tried.split))
        return tried

    return [partial(trial, split) for split in outer_splits(table.data, table.plan, table.splits)]


def _prepared(rows: Dataset, plan: Plan, wild: Sequence[int]) -> Dataset:
    """Where k is ours to choose, counts that are mostly fractions are scaled to a mean of 1."""
    data, counts = plan.base.kept(rows), rows.counts
    if counts is not None and not plan.ks and (mean := counts[counts > 0].mean()) < 0.5:
        data = replace(data, counts=data.counts / mean)
    if wild:
        data = data.without(np.isin(np.arange(len(data)), wild))
    return in_one_piece(data, plan.base.geographic) if plan.learn else data


def tunings(data: Dataset, plan: Plan, splits: Splits) -> int:
    """How many it takes to choose the settings and to assess them."""
    return 1 if spares_rows(len(data), plan, splits) else 1 + len(outer_splits(data, plan, splits))


def _assess_later(model: Model, table: Arrangement, tick: Callable[[], None]) -> Assessment:
    return assess(
        model,
        table.plan,
        table.splits,
        _run(_trials(table, partial(select, tick=tick)), table.plan),
    )


def _run(jobs: Sequence[Callable[[], Any]], plan: Plan) -> list[Any]:
    """Side by side, unless they call a function of the user's, which may not be safe for that."""
    results: list[Any] = [None] * len(jobs)

    def work(i: int) -> None:
        results[i] = jobs[i]()

    theirs = any(map(callable, [plan.scoring, *plan.metrics, *(plan.schemes or ())]))
    run_tasks(work, range(len(jobs)), 1 if theirs else thread_count(plan.base.n_jobs))
    return results
