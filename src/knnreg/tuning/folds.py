"""Which rows are predicted from which."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.conditions import Conditions
from knnreg.errors import SettingError, counted
from knnreg.model import Model
from knnreg.neighbors.queries import Queries
from knnreg.tables.dataset import Dataset
from knnreg.tuning.plan import Plan
from knnreg.tuning.screening import copy_groups


class Split(NamedTuple):
    train: Ints
    test: Ints


Splits = Sequence[Split] | None  # None is leave-one-out


def _check_count(count: int, units: int, unit: str) -> None:
    if not 2 <= count <= units:
        raise SettingError(
            f"cv is {count}, but it must be from 2 to the number of {unit}s, here "
            f"{counted(units, unit)}."
        )


def _by_label(labels: Ints, count: int) -> list[Split]:
    return [Split(np.flatnonzero(labels != i), np.flatnonzero(labels == i)) for i in range(count)]


def shuffled(rows: Ints, count: int, seed: int) -> list[Split]:
    """The folds of `KFold(count, shuffle=True, random_state=seed)` for rows in this order."""
    _check_count(count, len(rows), "sample")
    labels = np.empty(len(rows), int)
    order = np.random.RandomState(seed).permutation(rows)
    for i, part in enumerate(np.array_split(order, count)):
        labels[part] = i
    return _by_label(labels, count)


def grouped(data: Dataset, groups: Ints, count: int | None = None) -> list[Split]:
    """No group is in two folds. The largest groups are dealt out first, back and forth."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise SettingError("Grouped folds need at least 2 groups, and all the rows are in one.")
    count = min(5, len(sizes)) if count is None else count
    _check_count(count, len(sizes), "group")
    firsts = np.unique(codes[data.order], return_index=True)[1]
    turns = np.lexsort((firsts, -sizes)).argsort() % (2 * count)
    return _by_label(np.minimum(turns, 2 * count - 1 - turns)[codes], count)


def by_default(data: Dataset, count: int | None, plan: Plan) -> Splits:
    """Leave-one-out, or `count` shuffled folds. Copies of a row are held out together, and under
    `time` the folds run forward.

    Without learning, shuffled folds go by position, so that their scores are scikit-learn's.
    """
    conditions = Conditions.of(data.schema, plan.base)
    if conditions is not None and conditions.time is not None:
        return time_ordered(data.values[:, conditions.time], count or 5)
    codes = copy_groups(data)
    if codes is not None and (count is None or count <= codes.max() + 1):
        return grouped(data, codes, count)
    if count is None:
        return None
    return shuffled(data.order if plan.learn else np.arange(len(data)), count, plan.seed)


def time_ordered(times: Floats, count: int) -> list[Split]:
    """Each fold is predicted from all that came strictly before it."""
    ordered = np.sort(times[~np.isnan(times)])
    count = min(count, len(ordered))
    starts = np.unique(ordered[len(ordered) * np.arange(1, count + 1) // (count + 1)])
    starts = starts[starts > ordered[0]]
    if not len(starts):
        raise SettingError("Time-ordered folds need rows from more different times.")
    periods = starts.searchsorted(times, "right")
    return [
        Split(np.flatnonzero(periods < i), np.flatnonzero(periods == i))
        for i in range(1, len(starts) + 1)
    ]


def forward_only(splits: Sequence[Split], times: Floats) -> list[Split]:
    """Each with only the training rows that came before all of its test rows."""
    kept = [
        Split(train[times[train] < np.fmin.reduce(times[test])], test) for train, test in splits
    ]
    if not all(len(split.train) for split in kept):
        raise SettingError.worded(
            lambda name: (
                f"Under {name('time')}, every fold needs training rows that are earlier than all "
                f"its test rows. Leave {name('groups')} and any splitter out."
            )
        )
    return kept


def pooled(splits: Sequence[Split], count: int) -> list[Split]:
    """Runs of splits as one each, whose test rows are predicted from what all of them allow."""
    runs = [[splits[i] for i in run] for run in np.array_split(np.arange(len(splits)), count)]
    return [
        Split(
            reduce(np.intersect1d, (split.train for split in run)),
            np.unique(np.concatenate([split.test for split in run])),
        )
        for run in runs
    ]


def within(splits: Splits, rows: Ints, total: int) -> Splits:
    """The same splits among some rows alone; leave-one-out if nothing is left of them."""
    if splits is None:
        return None
    places = np.full(total, -1)
    places[rows] = np.arange(len(rows))
    kept = [
        Split(*(part[part >= 0] for part in (places[train], places[test])))
        for train, test in splits
    ]
    return [split for split in kept if len(split.train) and len(split.test)] or None


def part_of(data: Dataset, rows: Ints, train: Ints, *, distances: bool) -> Dataset:
    """Some rows. Precomputed distances keep only the columns of the training rows."""
    part = data.take(rows)
    if distances:
        schema = replace(data.schema, names=None, columns=data.schema.columns[: len(train)])
        part = replace(part, values=part.values[:, train], schema=schema)
    return part


@dataclass(frozen=True)
class Fold:
    train: Dataset
    test: Dataset
    own: Ints | None = None  # under leave-one-out, where the test rows are among the training rows

    def queries(self, model: Model) -> Queries:
        if self.own is None:
            return Queries.of(self.test.values)
        return model.index.leaving_out(self.own)._replace(rough=True)

    def sample(self, share: float, random: np.random.Generator) -> "Fold":
        """With only some of the test rows, none of which is without weight."""
        rows = self.test.sample(max(1, round(len(self.test) * share)), random)
        if len(rows) == len(self.test):
            return self
        return Fold(self.train, self.test.take(rows), None if self.own is None else self.own[rows])


def make_folds(data: Dataset, splits: Splits, *, distances: bool) -> list[Fold]:
    if splits is None:
        return [Fold(data, data, np.arange(len(data)))]
    return [
        Fold(
            part_of(data, train, train, distances=distances),
            part_of(data, test, train, distances=distances),
        )
        for train, test in splits
    ]


def sampled(folds: Sequence[Fold], most: int, random: np.random.Generator) -> list[Fold]:
    share = most / sum(len(fold.test) for fold in folds)
    return [fold.sample(share, random) for fold in folds]
