"""The one way in to tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from knnreg.adjustment.learned import learn
from knnreg.caching import cached
from knnreg.distance.conditions import Conditions
from knnreg.distance.meridian import in_one_piece
from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import Calibration
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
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
from knnreg.tuning.folds import Splits, forward_only
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import check_targets
from knnreg.tuning.screening import wild_rows
from knnreg.tuning.selection import select, select_k
from knnreg.tuning.selector import Result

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
    count_unit: float = 1.0  # that the counts were divided by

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
    conditions = Conditions.of(rows.schema, plan.base)
    if conditions is not None and conditions.time is not None and splits is not None:
        splits = forward_only(splits, rows.values[:, conditions.time])
    wild = wild_rows(rows).tolist() if plan.learn else []
    unit = _count_unit(rows, plan)
    data = _prepared(rows, plan, wild, unit)
    table = Arrangement.of(data, plan, splits)
    trials: list[Trial | KnnregError] = []
    if spares_rows(len(data), plan, splits):
        trials = _trials(table, tick, surfaces=True)
    if trials and isinstance(trials[0], Trial):
        selection = trials[0].selection
    else:
        selection = select(table.data, table.plan, table.splits, tick)
    if plan.learn and not trials:  # a surface is most of the work, and only a kept one is judged
        trials = _trials(table, tick, surfaces=selection.settings.adjustment.surface is not None)
    results = [table.result_as_given(each) for each in selection.results]
    best = selection.best
    settings = replace(plan.base, **results[best].settings)
    learned = None
    if selection.learned is not None:
        learned = learn(data, settings, settings.adjustment).fixed()
    model = Model.fit(data, settings, learned)
    if not plan.learn:
        return Tuned(
            model, results, best, scoring, partial(_assess_later, model, table, tick), (), unit
        )
    tuned = Tuned(
        model, results, best, scoring, partial(assess, model, plan, splits, trials), wild, unit
    )
    tuned.assessment_if_possible()
    return tuned


def _trials(
    table: Arrangement, tick: Callable[[], None], *, surfaces: bool
) -> list[Trial | KnnregError]:
    """One after another: on threads they would mostly wait for the interpreter."""
    choose, trials = partial(select, tick=tick, surfaces=surfaces), []
    for split in outer_splits(table.data, table.plan, table.splits):
        tried = try_without(table.data, table.plan, table.splits, split, choose)
        if isinstance(tried, Trial):
            tried = tried._replace(split=table.split_as_given(tried.split))
        trials.append(tried)
    return trials


def _count_unit(rows: Dataset, plan: Plan) -> float:
    """Where k is ours to choose, counts that are mostly fractions are scaled to a mean of 1."""
    if rows.counts is None or plan.ks:
        return 1.0
    mean = float(rows.counts[rows.counts > 0].mean())
    return mean if mean < 0.5 else 1.0


def _prepared(rows: Dataset, plan: Plan, wild: Sequence[int], count_unit: float) -> Dataset:
    data = plan.base.kept(rows)
    if data.counts is not None and count_unit != 1:
        data = replace(data, counts=data.counts / count_unit)
    if wild:
        data = data.without(np.isin(np.arange(len(data)), wild))
    return in_one_piece(data, plan.base.geographic) if plan.learn else data


def tunings(data: Dataset, plan: Plan, splits: Splits) -> int:
    """How many it takes to choose the settings and to assess them."""
    return 1 if spares_rows(len(data), plan, splits) else 1 + len(outer_splits(data, plan, splits))


def _assess_later(model: Model, table: Arrangement, tick: Callable[[], None]) -> Assessment:
    return assess(model, table.plan, table.splits, _trials(table, tick, surfaces=False))
