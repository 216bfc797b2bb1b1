"""Scores the candidates and picks one: first the textbook rules, then what can be learned."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.blas import one_blas_thread
from knnreg.adjustment.learned import Learned, learn
from knnreg.adjustment.surface import MOST_NEIGHBORS
from knnreg.arrays import Floats
from knnreg.distance.column_weights import column_weights
from knnreg.distance.conditions import Conditions
from knnreg.errors import DataError
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.neighbors.queries import Queries
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import Schema
from knnreg.tables.table import is_sparse
from knnreg.tuning.distance import ROUNDS, learn_distance
from knnreg.tuning.folds import Fold, Splits, make_folds, sampled
from knnreg.tuning.grid import Grid
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import FLOOR, GAMMA, POISSON, Scores, score, to_one_unit
from knnreg.tuning.surface import SAMPLE, by_surface, learn_surface

TEXTBOOK_KS = (*range(1, 21), 22, 25, 28, 32, 36, 40, 45, 50)
TEXTBOOK_SCHEMES = ("uniform", "distance")
LEARNED_KS = (4, 8, 16, 32, 64, 128)
LEARNED_SCHEMES = ("cubic", "triangular", "distance")
RIDGES = (1e-4, 0.01, 0.06, 0.3, 2.0)
LIMIT, CLEARLY = 5.0, 1.5  # residual deviations, and standard errors
FEWEST_TO_LEARN = 30  # training rows
WORTH_IT = 0.05  # the gain that a surface must bring, in standard errors
MOST_PAIRS = 50_000_000  # of a validation row and a neighbor, to which the range of k may grow
FEWEST_FOR_SURFACES, MOST_SURFACES = 100, 8  # training rows, and targets
SHARES = np.arange(1, 11) / 10  # of the weight, for a surface
STEPS = ROUNDS + 4  # of which progress hears, for one tuning


class Result(NamedTuple):
    settings: dict[str, Any]  # those that tell this candidate from the others
    by_fold: Floats
    mean: float
    deviation: float
    error: float  # the standard error of the mean
    seconds: float

    @classmethod
    def of(cls, settings: dict[str, Any], scores: Scores, i: int, seconds: float) -> "Result":
        mean, deviation, error = (float(each[i]) for each in scores[1:])
        return cls(settings, scores.by_fold[:, i], mean, deviation, error, seconds)


class Selection(NamedTuple):
    settings: Settings
    learned: Learned | None
    results: list[Result]
    best: int

    @property
    def textbook(self) -> Result:
        """The best candidate that learns nothing."""
        plain = [each for each in self.results if "adjust" not in each.settings]
        chosen = [each for each in plain if each is self.results[self.best]]
        return max(chosen or plain, key=lambda each: each.mean)


class Validation(NamedTuple):
    """A fold's model, and the rows that it is scored on."""

    model: Model
    test: Dataset
    queries: Queries


def select(
    data: Dataset,
    plan: Plan,
    splits: Splits,
    tick: Callable[[], None],
    *,
    surfaces: bool = True,
) -> Selection:
    _require_rows(len(data))
    selector, random = _Selector(plan), np.random.default_rng(plan.seed)
    whole_folds = make_folds(data, splits, distances=plan.reading().distances)
    if plan.learn and plan.base.time is not None:
        whole_folds = _large_enough(whole_folds)
    pairs = zip(whole_folds, sampled(whole_folds, plan.queries, random), strict=True)
    kept, folds = zip(*(pair for pair in pairs if len(pair[1].test)), strict=True)
    for settings in plan.geometries():
        selector.try_textbook(_validations(folds, _suited(settings, data), [None] * len(folds)))
    tick()
    learned, settings = None, selector.settings()
    fewest = min(len(fold.train) for fold in folds)
    enough = fewest >= FEWEST_TO_LEARN
    if plan.learn and enough and not is_sparse(data.values) and not settings.reading.distances:
        with one_blas_thread():
            settings, learned, by_fold = _learn(data, folds, _learning(plan, settings, data.schema))
            tick()
            if settings.lensed:
                settings = learn_distance(kept, by_fold, settings, random, tick)
            validations = _validations(folds, settings, by_fold)
            selector.try_learned(_learned_grid(plan, settings), validations)
            selector.try_limit(validations)
            tick()
            possible = fewest >= FEWEST_FOR_SURFACES and len(data.targets) <= MOST_SURFACES
            if possible and surfaces:
                selector.try_surface(validations, sampled(kept, SAMPLE, random), random)
            selector.carry_textbook(settings.adjustment, learned)
            tick()
    settings, surface = selector.settings(), selector.settings().adjustment.surface
    if learned is not None and surface is not None:
        learned = learned.for_surface(data, surface)
    return Selection(
        settings,
        learned.fixed() if learned and settings.learns else None,
        selector.results,
        selector.best(),
    )


def _large_enough(folds: list[Fold]) -> list[Fold]:
    """The earliest forward folds may be too small to learn from, and must not stop the rest."""
    for rows, needed in ((FEWEST_FOR_SURFACES, len(folds) / 2), (FEWEST_TO_LEARN, 1)):
        large = [fold for fold in folds if len(fold.train) >= rows]
        if len(large) >= needed:
            return large
    return folds


def select_k(index: NeighborIndex, plan: Plan) -> Selection:
    """Only k and the weights, which need no new index."""
    _require_rows(index.size)
    test, queries = index.left_out(plan.queries, plan.seed)
    selector = _Selector(plan)
    selector.try_textbook([Validation(Model(plan.geometries()[0], index), test, queries)])
    return Selection(selector.settings(), None, selector.results, selector.best())


def _require_rows(rows: int) -> None:
    if rows < 2:
        raise DataError.worded(
            lambda name: (
                "Choosing k needs at least 2 rows, and there is 1 sample. State k with "
                f"{name('n_neighbors')} instead."
            )
        )


def _validations(
    folds: Sequence[Fold], settings: Settings, learned: Sequence[Learned | None]
) -> list[Validation]:
    models = [Model.fit(f.train, settings, each) for f, each in zip(folds, learned, strict=True)]
    return [Validation(m, f.test, f.queries(m)) for m, f in zip(models, folds, strict=True)]


def _with_statistic(validations: Sequence[Validation], statistic: str) -> list[Validation]:
    return [each._replace(model=each.model.restated(statistic=statistic)) for each in validations]


def _alike(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether two candidates differ only in k."""
    return ours | {"n_neighbors": 0} == theirs | {"n_neighbors": 0}


def _unlimited(result: Result) -> bool:
    adjust = result.settings.get("adjust", {})
    return bool(adjust.get("additive")) and "limit" not in adjust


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
class _Selector:
    plan: Plan
    results: list[Result] = field(default_factory=list)
    learning: list[tuple[Result, list[Floats]]] = field(default_factory=list)  # with predictions

    def settings(self) -> Settings:
        return replace(self.plan.base, **self.results[self.best()].settings)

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

    def try_textbook(self, validations: Sequence[Validation]) -> None:
        plan = self.plan
        self.try_grid(Grid(plan.ks or TEXTBOOK_KS, plan.schemes or TEXTBOOK_SCHEMES), validations)
        self.results.sort(key=lambda result: _grid_order(plan, result))

    def try_learned(self, grid: Grid, validations: Sequence[Validation]) -> None:
        """Slopes are dear, so where the weights are ours to choose, the first try every ridge and
        the others only the best.
        """
        if self.plan.schemes:
            return self.try_grid(grid, validations)
        self.try_grid(grid._replace(schemes=grid.schemes[:1]), validations)
        sloped = [
            each for each, _ in self.learning if each.settings.get("adjust", {}).get("linear")
        ]
        best = max(sloped, key=lambda each: each.mean, default=None)
        ridges = None, best and best.settings["adjust"]["linear"]
        adjusts = [adjust for adjust in grid.adjusts if adjust.linear in ridges]
        return self.try_grid(grid._replace(schemes=grid.schemes[1:], adjusts=adjusts), validations)

    def try_limit(self, validations: Sequence[Validation]) -> None:
        """Under a root or a logarithm, adjustments compound. Validation sees too few huge ones to
        vouch for them, so they are limited unless that is clearly worse.
        """
        best = max((each for each, _ in self.learning), key=lambda each: each.mean)
        adjust, k = Adjust.of(best.settings["adjust"]), best.settings["n_neighbors"]
        if not adjust.additive or np.min(adjust.power) == 1:
            return
        ks = [
            e.settings["n_neighbors"] for e, _ in self.learning if _alike(e.settings, best.settings)
        ]
        ks = [each for each in ks if self.plan.ks or each <= 2 * k]
        grid = Grid(ks, [best.settings["weights"]], [adjust._replace(limit=LIMIT)])
        statistic = best.settings.get("statistic", self.plan.base.statistic)
        limited = self._score(grid, _with_statistic(validations, statistic))
        self.results += limited
        if max(each.mean for each in limited) > best.mean - CLEARLY * best.error:
            self.results = [each for each in self.results if not _unlimited(each)]
            self.learning = [pair for pair in self.learning if not _unlimited(pair[0])]

    def carry_textbook(self, adjust: Adjust, learned: Learned) -> None:
        """Validation has no rows beyond the range, so a textbook rule may win where a trend goes
        on. Then it is carried on all the same, and its predictions keep any floor.
        """
        best = self.results[self.best()].settings
        carried = any(carry.slopes.any() for carry in learned.carries)
        if "adjust" not in best and (carried or adjust.floor):
            own = {"adjust": adjust._replace(additive=0.0).setting()}
            alike = [each for each in self.results if _alike(each.settings, best)]
            self.results[:0] = [each._replace(settings=each.settings | own) for each in alike]

    def try_grid(self, grid: Grid, validations: Sequence[Validation]) -> None:
        for statistic in self.plan.statistics:
            self._try_ks(grid, _with_statistic(validations, statistic))

    def _try_ks(self, grid: Grid, validations: Sequence[Validation]) -> None:
        """Where the range of k is ours to choose, it grows while the best lies at its edge."""
        if self.plan.ks:
            self.results += self._score(grid, validations)
            return
        most = max(1, int(min(model.available(queries) for model, _, queries in validations)))
        unit = validations[0].model.data.typical_count
        ks, results = sorted({min(k * unit, most) for k in grid.ks}), []
        pairs = MOST_PAIRS // 20 if grid.adjusting else MOST_PAIRS
        most = min(most, unit * pairs // sum(len(each.test) for each in validations))
        steps = (2,) if grid.adjusting else (1.2, 1.4, 1.7, 2, 2.4, 2.8, 3.4, 4)
        while True:
            results += self._score(grid._replace(ks=ks), validations)
            edge, best = ks[-1], max(results, key=lambda result: result.mean)
            inner = [each.mean for each in results if each.settings["n_neighbors"] < edge]
            # Adjusted candidates are dear, so for them the gain at the edge must be worth having.
            needed = max(inner, default=-np.inf) + (best.error / 20 if grid.adjusting else 0)
            if not best.mean > needed or edge >= most:
                break
            ks = sorted({min(round(edge * step), most) for step in steps})
        self.results += results

    def _scored(self, validations: Sequence[Validation], predictions: Sequence[Floats]) -> Scores:
        """When learning, several targets count alike, whatever their units."""
        plan, tests = self.plan, [each.test for each in validations]
        if plan.learn and isinstance(plan.scoring, str) and len(tests[0].targets) > 1:
            factors = to_one_unit(validations[0].model.data.weighted.targets)
            tests = [replace(test, targets=test.targets * factors[:, None]) for test in tests]
            predictions = [each * factors for each in predictions]
        return score(plan.scoring, tests, predictions)

    def _score(self, grid: Grid, validations: Sequence[Validation]) -> list[Result]:
        start, settings = time.perf_counter(), validations[0].model.settings
        predictions = [grid.predict(model, queries) for model, _, queries in validations]
        scores = self._scored(validations, predictions)
        seconds = (time.perf_counter() - start) / len(scores.mean) / len(validations)
        names = ["metric", "p", "scale"]
        if len(self.plan.statistics) > 1:
            names += ["statistic"]
        if settings.lensed:
            names += ["column_weights", "metric_params"]
        results = []
        for i, (weighting, adjust) in enumerate(grid.candidates()):
            own = {name: getattr(settings, name) for name in names}
            own |= {"n_neighbors": weighting.k, "weights": weighting.scheme}
            if adjust.active or settings.lensed:
                own["adjust"] = adjust.setting()
            results.append(Result.of(own, scores, i, seconds))
            if grid.adjusting:
                self.learning.append((results[-1], [each[:, i] for each in predictions]))
        return results

    def try_surface(
        self, validations: Sequence[Validation], folds: Sequence[Fold], random: np.random.Generator
    ) -> None:
        """Mix a surface into the best mean that learns, if it gains enough for its time."""
        means = [pair for pair in self.learning if pair[0].settings.get("statistic") != "median"]
        if self.plan.statistic == "median":
            return
        start, models = time.perf_counter(), [each.model for each in validations]
        best, plain = max(means, key=lambda pair: pair[0].mean)
        rows = MOST_NEIGHBORS * models[0].data.typical_count
        if self.plan.ks:  # a stated k holds for the surface too
            rows = min(rows, best.settings["n_neighbors"])
        if (found := learn_surface(models, folds, rows, random)) is None:
            return
        (surface, leverage), alone = found, []
        for (model, test, queries), fallback in zip(validations, plain, strict=True):
            predicted = by_surface(model, queries, surface)
            # These rows helped to shape the surface, so their errors are widened by its leverage.
            predicted += leverage * (predicted - test.targets.T)
            alone.append(np.where(np.isnan(predicted), fallback, predicted))

        def scored(predictions: list[Floats], shares: Floats) -> Scores:
            pairs = zip(predictions, alone, strict=True)
            mixes = [a[:, None] + shares[:, None] * (b - a)[:, None] for a, b in pairs]
            return self._scored(validations, mixes)

        scores = scored(plain, SHARES)
        i = int(np.nan_to_num(scores.mean, nan=-np.inf).argmax())
        needed = max(each.mean for each in self.results) + WORTH_IT * scores.error[i]
        if not scores.mean[i] > needed:
            return
        adjust = dict(best.settings["adjust"])
        adjust["surface"] = surface._replace(share=float(SHARES[i])).setting()
        seconds = time.perf_counter() - start
        for result, predictions in self.learning:
            within = not self.plan.ks or result.settings["n_neighbors"] >= rows
            if within and _alike(result.settings, best.settings):
                own = result.settings | {"adjust": adjust}
                self.results.append(Result.of(own, scored(predictions, SHARES[[i]]), 0, seconds))


def _learning(plan: Plan, textbook: Settings, schema: Schema) -> Settings:
    """The settings to learn under. The distance is learned unless the user has shaped it."""
    floor = FLOOR if plan.scoring in (POISSON, GAMMA) else None
    adjust = Adjust(additive=1.0, carry=True, floor=floor)
    settings, recipe = replace(textbook, adjust=adjust.setting()), textbook.recipe
    ignored = _only_for_rules(textbook, schema)
    shaped = (textbook.column_weights is not None and not ignored) or textbook.metric_params
    if shaped or textbook.algorithm == "hnsw" or not 1 <= textbook.power <= 4:
        return settings
    if recipe is None or not recipe.scaled or recipe.shared or recipe.squared:
        return settings
    p = 1 if plan.ps is None and recipe.p is None else textbook.power
    parameters = {"ignored": ignored} if ignored else None
    return replace(settings, metric="learned", p=p, metric_params=parameters)


def _only_for_rules(settings: Settings, schema: Schema) -> list[int]:
    """The columns with a weight of 0, if rules use them all and no other weight is stated."""
    conditions = Conditions.of(schema, settings)
    if conditions is None or settings.column_weights is None:
        return []
    weights = column_weights(schema, settings)
    stated = np.flatnonzero(weights != 1).tolist()
    return stated if not weights[stated].any() and set(stated) <= set(conditions.columns) else []


def _learn(
    data: Dataset, folds: Sequence[Fold], settings: Settings
) -> tuple[Settings, Learned, list[Learned]]:
    """The settings with the link chosen; what the table teaches; and what each fold does."""
    whole = learn(data, settings, settings.adjustment)
    powers = [link.power for link in whole.links]
    power = powers[0] if len(powers) == 1 else powers
    settings = replace(settings, adjust=settings.adjust | {"power": power})
    by_fold = [
        whole if fold.train is data else learn(fold.train, settings, settings.adjustment)
        for fold in folds
    ]
    return settings, whole, by_fold


def _learned_grid(plan: Plan, settings: Settings) -> Grid:
    adjust = settings.adjustment
    shares = [adjust.additive] if settings.lensed else [0.0, 1.0]
    tried = [adjust._replace(additive=a, linear=b) for a in shares for b in (None, *RIDGES)]
    adjusts = [adjust._replace(additive=0.0), *(each for each in tried if each.active)]
    return Grid(plan.ks or LEARNED_KS, plan.schemes or LEARNED_SCHEMES, adjusts, plan.ks is None)
