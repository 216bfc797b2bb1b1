"""The honest error, from rows that had no part in any choice, and the intervals that rest on it.

A large table keeps some rows out of the one tuning that it gets. A small one cannot spare them, so
it is tuned on all its rows, and again without each of some folds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.learned import Learned
from knnreg.arrays import Floats
from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import CALIBRATION_ROWS, Calibration
from knnreg.intervals.unknowns import worths_of
from knnreg.intervals.widths import PREDICTION
from knnreg.model import Model
from knnreg.neighbors.statistics import weighted_median
from knnreg.segments import Segments
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset, join
from knnreg.tuning.folds import Fold, Split, Splits, make_folds, part_of, pooled, shuffled, within
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import score
from knnreg.tuning.selection import Selection

SPARES_ROWS = 5000  # a table this large can spare a fifth, up to MOST_HELD, from its one tuning
MOST_HELD = 2000
FOLDS, ENOUGH = 3, 750  # for a smaller one: no more folds are run once they hold this many rows
ASSURANCE = 0.7  # standard errors by which intervals aim above their level
MOST_FOLDS = 10  # of the user's; more and smaller ones are pooled


class Errors(NamedTuple):
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class Assessment:
    """All from the same held-out rows, though an update adds rows to the calibration."""

    calibration: Calibration
    score: float  # by the plan's scoring
    tuned: Errors
    textbook: Errors  # the best k-NN that learns nothing
    mean: Errors  # of predicting a constant
    rows: int
    constant: str = "mean"  # of the training rows: "median" where that is the best for the scoring


class Trial(NamedTuple):
    """A tuning that did not see the test rows of its split."""

    split: Split
    selection: Selection
    predictions: Floats  # (test rows, 3, targets): by its choice, the textbook rule and a constant


def spares_rows(rows: int, plan: Plan, splits: Splits) -> bool:
    return plan.learn and splits is None and rows >= SPARES_ROWS


def outer_splits(data: Dataset, plan: Plan, splits: Splits) -> list[Split]:
    if (rows := len(data)) < 2:
        return []
    if splits is None and rows >= SPARES_ROWS:
        order = np.random.default_rng(plan.seed).permutation(data.order)
        test, train = np.split(order, [min(rows // 5, MOST_HELD)])
        return [Split(np.sort(train), np.sort(test))]
    # The latest come first, since under time-ordered folds they are most like the whole table.
    outer = shuffled(data.order, min(FOLDS, rows), plan.seed) if splits is None else splits[::-1]
    if len(outer) > MOST_FOLDS:
        outer = pooled(outer, 5)
    held = np.cumsum([len(split.test) for split in outer])
    return [split for split in outer[: int(held.searchsorted(ENOUGH)) + 1] if len(split.train) > 1]


def try_without(
    data: Dataset, plan: Plan, splits: Splits, split: Split, choose: Callable[..., Selection]
) -> Trial | KnnregError:
    """A part of a table may be unfit for tuning where the whole is not."""
    distances = plan.reading().distances
    inner = within(splits, split.train, len(data))
    train = part_of(data, split.train, split.train, distances=distances)
    some = data.take(split.test).sample(CALIBRATION_ROWS, np.random.default_rng(plan.seed))
    split = Split(split.train, split.test[some])
    try:
        train.require_weight()
        selection = choose(train, _fitting(plan, train, inner), inner)
        fold = _held_out(data, split, splits, distances=distances)
        tuned = plain = _predict(fold, selection.settings, selection.learned)
        if selection.learned is not None:
            plain = _predict(fold, replace(plan.base, **selection.textbook.settings), None)
    except KnnregError as error:
        return error
    constant = np.broadcast_to(_constant(train, plan.constant), plain.shape)
    return Trial(split, selection, np.stack([tuned, plain, constant], axis=1))


def _held_out(data: Dataset, split: Split, splits: Splits, *, distances: bool) -> Fold:
    if splits is None:  # the other held-out rows are neighbors, though they taught nothing
        return Fold(data, data.take(split.test), split.test)
    return make_folds(data, [split], distances=distances)[0]


def assess(
    model: Model, plan: Plan, splits: Splits, tried: Sequence[Trial | KnnregError]
) -> Assessment:
    """The errors are the trials'. What hints at them is measured by the model that is kept, as it
    will be for a query, so that no width rests on the units of another model.
    """
    trials = [trial for trial in tried if isinstance(trial, Trial)]
    if tried and not trials:
        raise DataError(f"The table cannot be tuned with some rows held out. {tried[0]}")
    if not trials:
        raise DataError("There are too few rows to hold some out and tune on the rest. Add rows.")
    data, tests, features = model.data, [], []
    for trial in trials:
        fold = _held_out(data, trial.split, splits, distances=plan.reading().distances)
        kept = model if splits is None else _within(fold, model.settings, model.learned)
        queries, kept = fold.queries(kept), kept.sharing_ties()
        question = kept.error_features(kept.available(queries))
        features.append(kept.index.map(queries, question, plan.base.n_jobs).arrays[0])
        tests.append(replace(fold.test, values=None))
    predictions = [trial.predictions for trial in trials]
    predicted, hints = np.concatenate(predictions), np.concatenate(features)
    answered = np.flatnonzero(
        ~np.isnan(np.hstack([predicted, hints[:, None, :, 0]])).any(axis=(1, 2))
    )
    held = join(tests).take(answered)
    predicted = predicted[answered]
    hints = hints[answered]
    hints[..., PREDICTION] = predicted[:, 0]
    own_score = float(score(plan.scoring, [held], [predicted[:, :1]]).mean[0])
    numbers = np.concatenate([trial.split.test for trial in trials])[answered]
    tuned_errors, plain_errors, constant_errors = _errors(held, predicted)
    calibration = with_worths(Calibration(hints, held, ASSURANCE, None, numbers), model)
    return Assessment(
        calibration,
        own_score,
        tuned_errors,
        plain_errors,
        constant_errors,
        len(held),
        plan.constant,
    )


def with_worths(calibration: Calibration, model: Model) -> Calibration:
    if not (model.learned and model.learned.trends and len(calibration.rows)):
        return calibration
    shares = model.index.encoder.column_shares(model.data)
    held, predicted = calibration.rows, calibration.predictions
    return replace(
        calibration, worths=worths_of(model.learned.trends, model.data, shares, held, predicted)
    )


def _constant(rows: Dataset, statistic: str) -> Floats:
    if statistic == "mean":
        return np.average(rows.targets, 1, rows.masses)
    whole = Segments.of_lengths(np.array([len(rows)]))
    return np.concatenate([weighted_median(whole, y, rows.masses) for y in rows.targets])


def _within(fold: Fold, settings: Settings, learned: Learned | None) -> Model:
    """A k that suits the whole table may be too large for a part of it."""
    k = max(1, min(settings.n_neighbors, int(fold.train.total)))
    return Model.fit(fold.train, replace(settings, n_neighbors=k), learned)


def _predict(fold: Fold, settings: Settings, learned: Learned | None) -> Floats:
    model = _within(fold, settings, learned).sharing_ties()
    answers = model.index.map(fold.queries(model), model.predictions(), settings.n_jobs)
    return answers.arrays[0].reshape(len(fold.test), len(fold.test.targets))


def _fitting(plan: Plan, data: Dataset, splits: Splits) -> Plan:
    """A k that suits the whole table may be too large for a part of it."""
    if not plan.ks:
        return plan
    if splits is None:
        available = data.total - (1 if data.counts is None else data.counts.max())
    else:
        available = min(data.take(train, values=False).total for train, _ in splits)
    most = max(1, int(available))
    return replace(plan, ks=list(dict.fromkeys(min(k, most) for k in plan.ks)))


def assess_stated(model: Model) -> Assessment | None:
    """Nothing was tuned, so leaving out one row at a time is honest. None if k leaves no room."""
    try:
        calibration = model.calibration()
    except KnnregError:
        return None
    data, held = model.data, calibration.rows
    masses, own_masses = data.row_masses, held.row_masses
    others = (data.targets @ masses)[:, None] - held.targets * own_masses
    means = (others / (masses.sum() - own_masses)).T
    own, baseline = _errors(held, np.stack([calibration.predictions, means], axis=1))
    return Assessment(calibration, -(own.rmse**2), own, own, baseline, len(held))


def _errors(held: Dataset, predicted: Floats) -> list[Errors]:
    names = ("neg_mean_squared_error", "neg_mean_absolute_error", "r2")
    scores = zip(*(score(name, [held], [predicted]).mean.tolist() for name in names), strict=True)
    return [Errors(abs(squared) ** 0.5, abs(absolute), r2) for squared, absolute, r2 in scores]
