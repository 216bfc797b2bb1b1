"""Chooses what the local surfaces see, and gathers the neighbors that their shape is learned on."""

from collections.abc import Sequence

import numpy as np

from knnreg.adjustment.adjuster import Adjuster, Differences
from knnreg.adjustment.inputs import Inputs, Layout
from knnreg.adjustment.surface import (
    CONSTANTS,
    NOISE,
    PIECES,
    SIZES,
    TREND,
    Shape,
    Surface,
    innermost,
)
from knnreg.arrays import Array, Floats, evenly
from knnreg.model import Model
from knnreg.neighbors.nearby import Nearby, Question, Search
from knnreg.neighbors.queries import Queries
from knnreg.tuning.descent import Lessons, descend
from knnreg.tuning.folds import Fold

SAMPLE, NEIGHBORS = 6000, 40  # rows to learn from, and the neighbors of each while learning
MOST_COLUMNS, DIRECTIONS = 32, 6


def learn_surface(
    models: Sequence[Model], folds: Sequence[Fold], rows: int, random: np.random.Generator
) -> tuple[Surface, float] | None:
    """The surface, and each row's leverage on it. None if too few rows have neighbors for one."""
    layout, promise = _layout(models[0])
    surface = Surface(
        1.0, rows, layout, [_start(layout, promise, random) for _ in folds[0].test.targets]
    )
    by_fold = [_lessons(model, fold, surface) for model, fold in zip(models, folds, strict=True)]
    by_target = [_joined(each) for each in zip(*by_fold, strict=True)]
    count = len(by_target[0].targets)
    if count < NEIGHBORS:
        return None
    shapes = [descend(*pair, random) for pair in zip(surface.shapes, by_target, strict=True)]
    # About two degrees of freedom for each coordinate, after the pull toward the start.
    return surface._replace(shapes=shapes), min((2 * len(promise) + 5) / count, 0.5)


def _layout(model: Model) -> tuple[Layout, Floats]:
    """The columns that matter most to the trend and the distance, and a first scale for each."""
    assert model.learned is not None
    data, trends, encoder = model.data.weighted, model.learned.trends, model.index.encoder
    values, terms = data.values[evenly(len(data), 5000)], trends[0].terms
    effects = sum(
        trend.effects(values).std(axis=0) / (trend.link.forward(targets).std() or 1)
        for trend, targets in zip(trends, data.targets, strict=True)
    )
    effects, shares = np.minimum(effects, 1), encoder.column_shares(data)
    promise = (effects / max(np.max(effects), 0.05) + shares / (shares.max() or 1)) / 2 + 0.2
    varied = [j for j in np.argsort(-promise, kind="stable").tolist() if len(terms[j].knots) > 1]
    columns = sorted(varied[:MOST_COLUMNS])
    levels = [j for j in columns if terms[j].is_category]
    cycles = [j for j in columns if terms[j].period < np.inf]
    numbers = [j for j in columns if j not in (*levels, *cycles)]
    gaps = [j for j in numbers if np.isnan(values[:, j]).mean() > 0.01]
    layout = Layout(numbers, gaps, cycles, [j for j in levels if len(terms[j].knots) > 2], levels)
    others = layout.sources[len(numbers) + len(gaps) :]
    return layout, np.r_[promise[numbers], [0.3] * len(gaps), promise[others], 0.8, promise[levels]]


def _start(layout: Layout, promise: Floats, random: np.random.Generator) -> Shape:
    measures = len(layout.sources) + 1
    directions = random.normal(size=(measures, DIRECTIONS if measures > 3 else 0))
    constants = np.zeros(CONSTANTS)
    constants[SIZES], constants[NOISE], constants[TREND] = (0, -1.5, -1.5, 0), -2.5, 1
    return Shape(
        np.log(promise / np.linalg.norm(promise) / 2),
        np.zeros(len(promise)),
        np.zeros((len(layout.numbers), PIECES)),
        directions * 0.1 / measures**0.5,
        constants,
    )


def _adjuster(model: Model, surface: Surface) -> Adjuster:
    assert model.learned is not None
    learned = model.learned.for_surface(model.data, surface)
    return Adjuster(model.data, learned, model.settings.adjustment._replace(surface=surface))


def by_surface(model: Model, queries: Queries, surface: Surface) -> Floats:
    """(queries, targets): what the surface alone predicts; NaN where it has no neighbors."""
    adjuster = _adjuster(model, surface)

    def read(nearby: Nearby) -> tuple[Floats]:
        differences, means = Differences(adjuster, nearby), []
        for target, each in enumerate(differences.by_surface):
            mean = (each.weights * each.targets).sum(axis=1)
            carried = differences.carried(target)
            if carried is not None:
                mean = adjuster.learned.links[target].carried(mean, carried)
            mean = np.clip(mean, *differences.limits(target, carried))
            means.append(np.where(each.weights.any(axis=1), mean, np.nan))
        return (np.transpose(means),)

    question = Question(Search(surface.rows + 1), read, [np.full(len(surface.shapes), np.nan)])
    return model.index.map(queries, question, model.settings.n_jobs).arrays[0]


def _lessons(model: Model, fold: Fold, surface: Surface) -> list[Lessons]:
    adjuster = _adjuster(model, surface)
    learned = adjuster.learned
    rows = min(surface.rows, NEIGHBORS * model.data.typical_count)
    targets = len(learned.trends)

    def read(nearby: Nearby) -> list[Array]:
        differences = Differences(adjuster, nearby)
        places, present = innermost(nearby.neighbors, rows)
        places, present = places[:, :NEIGHBORS], present[:, :NEIGHBORS]
        found: list[Array] = [nearby.neighbors.ids.take(places), present]
        for target in range(targets):
            found += [differences.by_trend[target].take(places), *differences.inputs(target)]
        return found

    size = min(rows, NEIGHBORS)
    example = adjuster.inputs(0, model.data.values[:1])
    blanks = [np.zeros(size, np.int64), np.zeros(size, bool)]
    blanks += [np.zeros(size), *(part[0] for part in example)] * targets
    question = Question(Search(rows + 1), read, blanks)
    found = model.index.map(fold.queries(model), question, model.settings.n_jobs).arrays
    kept = np.flatnonzero(found[1].sum(axis=1) > 1)
    ids, present, *rest = (each[kept] for each in found)
    distinct, ids = np.unique(ids, return_inverse=True)
    test, lessons = fold.test.take(kept), []
    for target, trend in enumerate(learned.trends):
        shifts, *parts = rest[4 * target : 4 * target + 4]
        inputs, unit, link = Inputs(*parts), adjuster.unit(target), trend.link
        estimates = trend.estimates(test.values)
        stakes = (link.back(estimates + unit / 1000) - link.back(estimates)) / link.unit + 1e-12
        lessons.append(
            Lessons(
                inputs,
                (link.forward(test.targets[target]) - trend.mean) / unit,
                test.row_masses,
                stakes**0.75,
                ids.reshape(present.shape),
                present,
                shifts / unit,
                *adjuster.described(target, distinct),
            )
        )
    return lessons


def _joined(parts: Sequence[Lessons]) -> Lessons:
    firsts = np.cumsum([0, *(len(part.known_targets) for part in parts)])
    parts = [
        part._replace(ids=part.ids + first) for part, first in zip(parts, firsts, strict=False)
    ]
    return Lessons._make(
        Inputs(*map(np.concatenate, zip(*each, strict=True)))
        if isinstance(each[0], Inputs)
        else np.concatenate(each)
        for each in zip(*parts, strict=True)
    )
