"""Scores candidates on the validation rows, and keeps track of the best."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.learned import Learned
from knnreg.adjustment.surface import MOST_NEIGHBORS
from knnreg.arrays import Floats
from knnreg.errors import DataError
from knnreg.model import Model
from knnreg.neighbors.queries import Queries
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tuning.folds import Fold
from knnreg.tuning.grid import Grid
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import Scores, score, to_one_unit
from knnreg.tuning.surface import by_surface, learn_surface

TEXTBOOK_KS = (*range(1, 21), 22, 25, 28, 32, 36, 40, 45, 50)
TEXTBOOK_SCHEMES = ("uniform", "distance")
LIMIT, CLEARLY = 5.0, 1.5  # residual deviations, and standard errors
WORTH_IT = 0.05  # the gain that a surface must bring, in standard errors
MOST_PAIRS = 50_000_000  # of a validation row and a neighbor, to which the range of k may grow
MOST_ADJUSTED = 256  # neighbors; more take most of the time, and gain nothing that shows
SHARES = np.arange(1, 11) / 10  # of the weight, for a surface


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


class Validation(NamedTuple):
    """A fold's model, and the rows that it is scored on."""

    model: Model
    test: Dataset
    queries: Queries


def _with_statistic(validations: Sequence[Validation], statistic: str) -> list[Validation]:
    return [each._replace(model=each.model.restated(statistic=statistic)) for each in validations]


def alike_but_for_k(ours: dict[str, Any], theirs: dict[str, Any]) -> bool:
    """Whether two candidates differ only in k."""
    return ours | {"n_neighbors": 0} == theirs | {"n_neighbors": 0}


def _unlimited(result: Result) -> bool:
    adjust = result.settings.get("adjust", {})
    return bool(adjust.get("additive")) and "limit" not in adjust


def _grid_order(plan: Plan, result: Result) -> tuple[int, ...]:
    """As in scikit-learn's `ParameterGrid`: by the settings' names, the last varying fastest."""
    settings, k = result.settings, result.settings["n_neighbors"]
    return list(plan.metrics).index(settings["metric"]), list(plan.ks).index(k) if plan.ks else k


@dataclass
class Selector:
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
        adjust = Adjust.of(best.settings["adjust"])
        k = best.settings["n_neighbors"]
        if not adjust.additive or np.min(adjust.power) == 1:
            return
        ks = [
            e.settings["n_neighbors"]
            for e, _ in self.learning
            if alike_but_for_k(e.settings, best.settings)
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
            alike = [each for each in self.results if alike_but_for_k(each.settings, best)]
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
        most = min(most, unit * MOST_PAIRS // sum(len(each.test) for each in validations))
        if grid.adjusting:
            most = min(most, unit * MOST_ADJUSTED)
        steps = (2,) if grid.adjusting else (1.2, 1.4, 1.7, 2, 2.4, 2.8, 3.4, 4)
        while True:
            results += self._score(grid._replace(ks=ks), validations)
            edge = ks[-1]
            best = max(results, key=lambda result: result.mean)
            inner = [each.mean for each in results if each.settings["n_neighbors"] < edge]
            needed = max(inner, default=-np.inf)
            if grid.adjusting:  # these are dear, so the edge must lead them all, and clearly
                others = [each.mean for each, _ in self.learning if each is not best]
                needed = max([needed + best.error / 20, *others])
            if not best.mean > needed or edge >= most:
                break
            ks = sorted({min(round(edge * step), most) for step in steps})
        self.results += results

    def _scored(self, validations: Sequence[Validation], predictions: Sequence[Floats]) -> Scores:
        """When learning, several targets count alike, whatever their units."""
        plan = self.plan
        tests = [each.test for each in validations]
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
        start = time.perf_counter()
        models = [each.model for each in validations]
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
            if within and alike_but_for_k(result.settings, best.settings):
                own = result.settings | {"adjust": adjust}
                self.results.append(Result.of(own, scored(predictions, SHARES[[i]]), 0, seconds))
