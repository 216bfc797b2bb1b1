"""An honest error: the whole tuning is repeated without some rows, and then predicts them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError, KnnregError
from knnreg.model import Model
from knnreg.retrieval import rows_available
from knnreg.tables.dataset import Dataset
from knnreg.tuning.folds import Split, Splits, make_folds, shuffled, within
from knnreg.tuning.intervals import CALIBRATION_ROWS, Evidence, evidence_of
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import score
from knnreg.tuning.tuner import tune
from knnreg.tuning.widths import PREDICTION, signs_of

ENOUGH = 2000  # held-out rows, after which no more folds are run
MOST_FOLDS = 10


class Errors(NamedTuple):
    rmse: float
    mae: float
    r2: float


@dataclass(frozen=True)
class Assessment:
    """All from the same held-out rows."""

    evidence: Evidence
    score: float  # by the plan's scoring
    tuned: Errors
    textbook: Errors  # the best k-NN that learns nothing
    mean: Errors  # of predicting the training rows' mean

    @property
    def rows(self) -> int:
        return len(self.evidence.truths)

    is_ready = True

    def __call__(self) -> "Assessment":
        return self


@dataclass
class Assessor:
    """Makes the assessment when it is first wanted, since it costs up to five tunings."""

    data: Dataset
    plan: Plan
    splits: Splits
    tick: Callable[[], None] | None = None

    def __call__(self) -> Assessment:
        return self._assessment

    @property
    def is_ready(self) -> bool:
        return "_assessment" in self.__dict__

    @cached_property
    def _assessment(self) -> Assessment:
        return assess(self.data, self.plan, self.splits, self.tick or (lambda: None))


def outer_splits(rows: int, plan: Plan, splits: Splits) -> list[Split]:
    """The latest first, since under time-ordered folds they are most like the whole table."""
    outer = shuffled(rows, min(5, rows), plan.seed) if splits is None else splits[::-1]
    held = np.cumsum([len(split.test) for split in outer])
    chosen = outer[: min(int(held.searchsorted(ENOUGH)) + 1, MOST_FOLDS)]
    return [split for split in chosen if len(split.train) > 1]


def assess(
    data: Dataset, plan: Plan, splits: Splits, tick: Callable[[], None] = lambda: None
) -> Assessment:
    outer, random = outer_splits(len(data), plan, splits), np.random.default_rng(plan.seed)
    if not outer:
        raise DataError("There are too few rows to hold some out and tune on the rest. Add rows.")
    plan, tests, signs, predictions = plan.forgiving, [], [], []
    for split in outer:
        (fold,) = make_folds(data, [split], distances="precomputed" in plan.metrics)
        fold = fold.sample(CALIBRATION_ROWS / len(fold.test), random)
        inner = within(splits, split.train, len(data))
        tuned = tune(fold.train, _fitting(plan, fold.train, inner), inner, tick)
        signs.append(signs_of(tuned.model, fold.source(tuned.model)))
        textbook = Model.fit(fold.train, replace(plan.base, **tuned.textbook.settings))
        plain = textbook.predict(fold.source(textbook)).reshape(len(fold.test), -1)
        mean = np.broadcast_to(np.average(fold.train.targets, 1, fold.train.masses), plain.shape)
        predictions.append(np.stack([signs[-1][..., PREDICTION], plain, mean], axis=1))
        tests.append(fold.test)

    def pooled(name: str) -> Any:
        parts = [getattr(test, name) for test in tests]
        return None if parts[0] is None else np.concatenate(parts, axis=-1)

    held = Dataset(
        data.schema, None, pooled("targets"), data.flat, None, pooled("counts"), pooled("exposure")
    )
    predicted = np.concatenate(predictions)
    answered = np.flatnonzero(~np.isnan(predicted).any(axis=(1, 2)))
    held, predicted = held.take(answered), predicted[answered]
    evidence = Evidence(np.concatenate(signs)[answered], held.targets.T)
    own_score = float(score(plan.scoring, [held], [predicted[:, :1]]).mean[0])
    return Assessment(evidence, own_score, *_errors(held, predicted))


def _fitting(plan: Plan, data: Dataset, splits: Splits) -> Plan:
    """A k that suits the whole table may be too large for a part of it."""
    if not plan.ks:
        return plan
    parts = [data] if splits is None else [data.take(train, values=False) for train, _ in splits]
    own = np.arange(len(data)) if splits is None else None
    most = max(1, int(min(rows_available(part, own) for part in parts)))
    return replace(plan, ks=list(dict.fromkeys(min(k, most) for k in plan.ks)))


def assess_stated(model: Model) -> Assessment | None:
    """Nothing was tuned, so leaving out one row at a time is honest. None if k leaves no room."""
    try:
        evidence = evidence_of(model)
    except KnnregError:
        return None
    held = Dataset(model.data.schema, None, evidence.truths.T)
    mean = np.broadcast_to(
        np.average(model.data.targets, 1, model.data.masses), evidence.truths.shape
    )
    own, baseline = _errors(held, np.stack([evidence.signs[..., PREDICTION], mean], axis=1))
    return Assessment(evidence, -(own.rmse**2), own, own, baseline)


def _errors(held: Dataset, predicted: Floats) -> list[Errors]:
    names = ("neg_mean_squared_error", "neg_mean_absolute_error", "r2")
    scores = zip(*(score(name, [held], [predicted]).mean.tolist() for name in names), strict=True)
    return [Errors(abs(squared) ** 0.5, abs(absolute), r2) for squared, absolute, r2 in scores]
