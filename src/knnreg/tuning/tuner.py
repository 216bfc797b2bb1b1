"""Scores the candidates and picks one: first the textbook rules, then what can be learned."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.learned import Learned, learn
from knnreg.arrays import Floats
from knnreg.blas import one_blas_thread
from knnreg.errors import DataError, KnnregError
from knnreg.model import Model
from knnreg.retrieval import rows_available
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse
from knnreg.tuning.distance import ROUNDS, learn_distance
from knnreg.tuning.folds import Fold, Splits, make_folds, sampled
from knnreg.tuning.grid import Grid, predict_grid
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import score

TEXTBOOK_KS = (*range(1, 21), 22, 25, 28, 32, 36, 40, 45, 50)
TEXTBOOK_SCHEMES = ("uniform", "distance")
LEARNED_KS = (4, 8, 16, 32, 64, 128, 200)
LEARNED_SCHEMES = ("triangular", "cubic", "distance")
RIDGES = (1e-4, 0.01, 0.06, 0.3, 2.0)
FEWEST_TO_LEARN = 30  # training rows
MOST_PAIRS = 50_000_000  # of a validation row and a neighbor, to which the range of k may grow
STEPS = ROUNDS + 3  # of which progress hears, for one tuning


class Result(NamedTuple):
    settings: dict[str, Any]  # those that tell this candidate from the others
    by_fold: Floats
    mean: float
    deviation: float
    error: float  # the standard error of the mean
    seconds: float


@dataclass
class Tuned:
    model: Model
    results: list[Result]
    best: int
    scoring: str  # its name

    def assessment_if_possible(self) -> Any:
        """None if there are too few rows to hold some out."""
        try:
            return self.model.notes["assessment"]() if "assessment" in self.model.notes else None
        except KnnregError:
            return None

    @property
    def textbook(self) -> Result:
        """The best candidate that learns nothing."""
        plain = [
            each
            for each in self.results
            if not each.settings.get("adjust") and each.settings["metric"] != "learned"
        ]
        chosen = [each for each in plain if each is self.results[self.best]]
        return max(chosen or plain, key=lambda each: each.mean)


def tune(
    data: Dataset, plan: Plan, splits: Splits, tick: Callable[[], None] = lambda: None
) -> Tuned:
    data.require_weight()
    if data.exposure is not None and not data.exposure.all():  # or a small k could have no answer
        data = data.without(data.exposure == 0)
    if len(data) < 2:
        raise DataError("Choosing k needs at least 2 rows, and there is 1 sample. State k instead.")
    base, plan = plan.base, plan.forgiving
    tuner = _Tuner(plan, make_folds(data, splits, distances="precomputed" in plan.metrics), tick)
    geometries = [_suited(settings, data) for settings in plan.geometries()]
    for settings in geometries:
        grid = Grid(plan.ks or TEXTBOOK_KS, plan.schemes or TEXTBOOK_SCHEMES)
        tuner.try_grid(settings, grid, [None] * len(tuner.folds))
    tuner.results.sort(key=lambda result: _grid_order(plan, result))
    tick()
    learned, settings = None, replace(plan.base, **tuner.results[tuner.best()].settings)
    enough = min(len(fold.train) for fold in tuner.folds) >= FEWEST_TO_LEARN
    if plan.learn and enough and not is_sparse(data.values) and settings.metric != "precomputed":
        learned = tuner.try_learning(data, settings)
    best = tuner.best()
    settings = replace(base, **tuner.results[best].settings)
    learns = settings.adjustment.active or settings.metric == "learned"
    model = Model.fit(data, settings, learned=learned if learns else None)
    return Tuned(
        model, tuner.results, best, plan.scoring if isinstance(plan.scoring, str) else "score"
    )


def _suited(settings: Settings, data: Dataset) -> Settings:
    return (
        replace(settings, scale=None)
        if is_sparse(data.values) and settings.scale == "standard"
        else settings
    )


def _grid_order(plan: Plan, result: Result) -> tuple[int, ...]:
    """As in scikit-learn's `ParameterGrid`: by the settings' names, the last varying fastest."""
    settings, k = result.settings, result.settings["n_neighbors"]
    return list(plan.metrics).index(settings["metric"]), list(plan.ks).index(k) if plan.ks else k


@dataclass
class _Tuner:
    plan: Plan
    whole_folds: list[Fold]
    tick: Callable[[], None]
    results: list[Result] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(self.plan.seed)
        self.folds = [
            fold
            for fold in sampled(self.whole_folds, self.plan.queries, self.random)
            if len(fold.test)
        ]

    def best(self) -> int:
        """Under the one-standard-error rule, the largest k that comes within one of the best."""
        means = np.array([result.mean for result in self.results])
        if np.isnan(means).all():
            raise DataError("The scorer gave NaN for every candidate.")
        best = int(np.nanargmax(means))
        if not self.plan.one_standard_error:
            return best
        close = np.flatnonzero(means >= means[best] - self.results[best].error)
        return int(max(close, key=lambda i: (self.results[i].settings["n_neighbors"], means[i])))

    def try_grid(self, settings: Settings, grid: Grid, learned: Sequence[Learned | None]) -> None:
        """Where the range of k is ours to choose, it grows while the best lies at its edge."""
        models = [
            Model.fit(fold.train, settings, learned=each)
            for fold, each in zip(self.folds, learned, strict=True)
        ]
        if self.plan.ks:
            self.results += self._score(settings, grid, models)
            return
        most = max(1, int(min(rows_available(fold.train, fold.own) for fold in self.folds)))
        unit = self.folds[0].train.typical_count
        ks, results = sorted({min(k * unit, most) for k in grid.ks}), []
        adjusting = any(adjust.active for adjust in grid.adjusts)
        most = min(
            most,
            unit
            * MOST_PAIRS
            // (20 if adjusting else 1)
            // sum(len(fold.test) for fold in self.folds),
        )
        while ks:
            results += self._score(settings, grid._replace(ks=ks), models)
            edge, best = ks[-1], max(results, key=lambda result: result.mean)
            inner = max(
                (each.mean for each in results if each.settings["n_neighbors"] < edge),
                default=-np.inf,
            )
            # Adjusted candidates are dear, so for them the gain at the edge must be worth having.
            growing = best.mean > inner + (best.error / 20 if adjusting else 0)
            steps = (2,) if adjusting else (1.2, 1.4, 1.7, 2, 2.4, 2.8, 3.4, 4)
            ks = (
                sorted({min(round(edge * step), most) for step in steps})
                if growing and edge < most
                else []
            )
        self.results += results

    def _score(self, settings: Settings, grid: Grid, models: Sequence[Model]) -> list[Result]:
        start, folds = time.perf_counter(), self.folds
        predictions = [
            predict_grid(model, fold.source(model), grid)
            for model, fold in zip(models, folds, strict=True)
        ]
        scores = score(self.plan.scoring, [fold.test for fold in folds], predictions)
        seconds = (time.perf_counter() - start) / len(scores.mean) / len(folds)
        shared = {"metric": settings.metric, "p": settings.p, "scale": settings.scale}
        if settings.metric == "learned":
            shared |= {
                "column_weights": settings.column_weights,
                "metric_params": settings.metric_params,
            }
        results = []
        for i, (k, scheme, adjust) in enumerate(grid.candidates()):
            own = {"n_neighbors": k, "weights": scheme}
            if adjust.active or settings.metric == "learned":
                own["adjust"] = adjust._asdict()
            mean, deviation, error = (float(each[i]) for each in scores[1:])
            results.append(
                Result(shared | own, scores.by_fold[:, i], mean, deviation, error, seconds)
            )
        return results

    @one_blas_thread()
    def try_learning(self, data: Dataset, textbook: Settings) -> Learned:
        """Add the candidates that learn. Returns what the whole table teaches."""
        plan, recipe = self.plan, textbook.recipe
        settings = replace(textbook, adjust={"additive": 1.0})
        free = (
            textbook.column_weights is None
            and not textbook.metric_params
            and textbook.algorithm != "hnsw"
        )
        if (
            free
            and recipe
            and recipe.scaled
            and not (recipe.shared or recipe.squared)
            and 1 <= textbook.power <= 4
        ):
            p = 1 if plan.ps is None and recipe.p is None else textbook.power
            settings = replace(settings, metric="learned", p=p)
        whole = learn(data, settings, settings.adjustment)
        powers = [link.power for link in whole.links]
        settings = replace(
            settings, adjust={"additive": 1.0, "power": powers[0] if len(powers) == 1 else powers}
        )
        learned = [
            whole if fold.train is data else learn(fold.train, settings, settings.adjustment)
            for fold in self.folds
        ]
        self.tick()
        if settings.metric == "learned":
            trains = {id(fold.train) for fold in self.folds}
            folds = [fold for fold in self.whole_folds if id(fold.train) in trains]
            settings = learn_distance(folds, learned, settings, self.random, self.tick)
        adjust = settings.adjustment
        shares = [adjust.additive] if settings.metric == "learned" else [0.0, 1.0]
        adjusts = [
            adjust._replace(additive=share, linear=ridge)
            for share in shares
            for ridge in (None, *RIDGES)
        ]
        adjusts = [adjust._replace(additive=0.0), *(each for each in adjusts if each.active)]
        grid = Grid(
            plan.ks or LEARNED_KS, plan.schemes or LEARNED_SCHEMES, adjusts, plan.ks is None
        )
        self.try_grid(settings, grid, learned)
        self.tick()
        return whole
