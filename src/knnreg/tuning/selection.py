"""Picks the settings: first the textbook rules, then what can be learned."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.learned import Learned, learn
from knnreg.distance.column_weights import column_weights
from knnreg.distance.conditions import Conditions
from knnreg.errors import DataError
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.search import rehearsal, warmup
from knnreg.search.blas import one_blas_thread
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import Schema
from knnreg.tables.table import is_sparse
from knnreg.tuning.distance import ROUNDS, learn_distance
from knnreg.tuning.folds import Fold, Splits, make_folds, sampled
from knnreg.tuning.grid import Grid
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import FLOOR, GAMMA, POISSON
from knnreg.tuning.selector import Result, Selector, Validation
from knnreg.tuning.surface import SAMPLE

LEARNED_KS = (4, 8, 16, 32, 64, 128)
LEARNED_SCHEMES = ("cubic", "triangular", "distance")
RIDGES = (1e-4, 0.01, 0.06, 0.3, 2.0)
FEWEST_TO_LEARN = 30  # training rows
FEWEST_FOR_SURFACES, MOST_SURFACES = 100, 8  # training rows, and targets
STEPS = ROUNDS + 4  # of which progress hears, for one tuning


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


def select(
    data: Dataset,
    plan: Plan,
    splits: Splits,
    tick: Callable[[], None],
    *,
    surfaces: bool = True,
) -> Selection:
    _require_rows(len(data))
    selector, random = Selector(plan), np.random.default_rng(plan.seed)
    whole_folds = make_folds(data, splits, distances=plan.reading().distances)
    if plan.learn and plan.base.time is not None:
        whole_folds = _large_enough(whole_folds)
    pairs = zip(whole_folds, sampled(whole_folds, plan.queries, random), strict=True)
    kept, folds = zip(*(pair for pair in pairs if len(pair[1].test)), strict=True)
    fewest = min(len(fold.train) for fold in folds)
    learns = plan.learn and fewest >= FEWEST_TO_LEARN
    learns = learns and not is_sparse(data.values) and not plan.reading().distances
    surfaces = surfaces and fewest >= FEWEST_FOR_SURFACES and len(data.targets) <= MOST_SURFACES
    surfaces = surfaces and plan.statistic != "median"  # one is mixed only into a mean
    if learns and surfaces:
        warmup.expect_surfaces()
    for settings in plan.geometries():
        selector.try_textbook(_validations(folds, _suited(settings, data), [None] * len(folds)))
    tick()
    learned, settings = None, selector.settings()
    if learns:
        with one_blas_thread():
            settings, learned, by_fold = _learn(data, folds, _learning(plan, settings, data.schema))
            tick()
            if settings.lensed:
                settings = learn_distance(kept, by_fold, settings, random, tick)
            validations = _validations(folds, settings, by_fold)
            selector.try_learned(_learned_grid(plan, settings), validations)
            selector.try_limit(validations)
            tick()
            if surfaces:
                rehearsal.finish(warmup.SURFACES)
                selector.try_surface(validations, sampled(kept, SAMPLE, random), random)
            selector.carry_textbook(settings.adjustment, learned)
            tick()
    settings = selector.settings()
    surface = settings.adjustment.surface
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
    selector = Selector(plan)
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


def _suited(settings: Settings, data: Dataset) -> Settings:
    return (
        replace(settings, scale=None)
        if is_sparse(data.values) and settings.scale == "standard"
        else settings
    )


def _learning(plan: Plan, textbook: Settings, schema: Schema) -> Settings:
    """The settings to learn under. The distance is learned unless the user has shaped it."""
    floor = FLOOR if plan.scoring in (POISSON, GAMMA) else None
    adjust = Adjust(additive=1.0, carry=True, floor=floor)
    settings = replace(textbook, adjust=adjust.setting())
    recipe = textbook.recipe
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
