"""An honest error: the whole tuning is repeated without some rows, and then predicts them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import CALIBRATION_ROWS, Calibration
from knnreg.intervals.widths import PREDICTION
from knnreg.model import Model
from knnreg.tables.dataset import Dataset, join
from knnreg.tuning.folds import Split, Splits, make_folds, shuffled, within
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import score
from knnreg.tuning.selection import select

ENOUGH = 2000  # held-out rows, after which no more folds are run
MOST_FOLDS = 10


class Errors(NamedTuple):
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class Assessment:
    """All from the same held-out rows."""

    calibration: Calibration
    score: float  # by the plan's scoring
    tuned: Errors
    textbook: Errors  # the best k-NN that learns nothing
    mean: Errors  # of predicting the training rows' mean

    @property
    def rows(self) -> int:
        return len(self.calibration.rows)


def outer_splits(rows: int, plan: Plan, splits: Splits) -> list[Split]:
    """The latest first, since under time-ordered folds they are most like the whole table."""
    outer = shuffled(rows, min(5, rows), plan.seed) if splits is None else splits[::-1]
    held = np.cumsum([len(split.test) for split in outer])
    chosen = outer[: min(int(held.searchsorted(ENOUGH)) + 1, MOST_FOLDS)]
    return [split for split in chosen if len(split.train) > 1]


def assess(data: Dataset, plan: Plan, splits: Splits, tick: Callable[[], None]) -> Assessment:
    outer, random = outer_splits(len(data), plan, splits), np.random.default_rng(plan.seed)
    if not outer:
        raise DataError("There are too few rows to hold some out and tune on the rest. Add rows.")
    tests, features, predictions = [], [], []
    for split in outer:
        (fold,) = make_folds(data, [split], distances=plan.reading().distances)
        fold = fold.sample(CALIBRATION_ROWS / len(fold.test), random)
        inner = within(splits, split.train, len(data))
        selection = select(fold.train, _fitting(plan, fold.train, inner), inner, tick)
        model = selection.model.sharing_ties()
        queries, ask = (
            fold.queries(model),
            partial(Model.error_features, available=fold.train.total),
        )
        features.append(model.answer(queries, ask).arrays[0])
        textbook = Model.fit(fold.train, replace(plan.base, **selection.textbook.settings))
        plain = textbook.sharing_ties().answer(queries, Model.predictions).arrays[0]
        plain = plain.reshape(len(fold.test), -1)
        mean = np.broadcast_to(np.average(fold.train.targets, 1, fold.train.masses), plain.shape)
        predictions.append(np.stack([features[-1][..., PREDICTION], plain, mean], axis=1))
        tests.append(replace(fold.test, values=None))
    predicted = np.concatenate(predictions)
    answered = np.flatnonzero(~np.isnan(predicted).any(axis=(1, 2)))
    held, predicted = join(tests).take(answered), predicted[answered]
    own_score = float(score(plan.scoring, [held], [predicted[:, :1]]).mean[0])
    calibration = Calibration(np.concatenate(features)[answered], held)
    return Assessment(calibration, own_score, *_errors(held, predicted))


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
        calibration = model.calibration
    except KnnregError:
        return None
    data, held = model.data, calibration.rows
    masses, own_masses = (np.ones(len(d)) if d.masses is None else d.masses for d in (data, held))
    others = (data.targets @ masses)[:, None] - held.targets * own_masses
    means = (others / (masses.sum() - own_masses)).T
    own, baseline = _errors(held, np.stack([calibration.predictions, means], axis=1))
    return Assessment(calibration, -(own.rmse**2), own, own, baseline)


def _errors(held: Dataset, predicted: Floats) -> list[Errors]:
    names = ("neg_mean_squared_error", "neg_mean_absolute_error", "r2")
    scores = zip(*(score(name, [held], [predicted]).mean.tolist() for name in names), strict=True)
    return [Errors(abs(squared) ** 0.5, abs(absolute), r2) for squared, absolute, r2 in scores]
