"""Fits a model on shards. It learns from a sample, and takes its neighbors from all the rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from knnreg.adjustment.adjuster import Adjuster
from knnreg.arrays import Ints
from knnreg.cluster.index import ShardedIndex
from knnreg.cluster.partitions import Partitions
from knnreg.distance.meridian import Meridian
from knnreg.model import Model
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tuning.folds import by_default
from knnreg.tuning.plan import Plan
from knnreg.tuning.tuner import Tuned, tune

MOST_ROWS, MOST_CELLS = 100_000, 4_000_000  # of the sample


def fit_on_shards(
    table: Partitions, settings: Settings, plan: Plan | None
) -> tuple[Model, Tuned | None]:
    if plan is None:
        return Model(settings, ShardedIndex.build(table, settings)), None
    tuned = _learn(table, plan) if plan.learn else tune(ShardedIndex.build(table, settings), plan)
    return tuned.model, tuned


def _learn(table: Partitions, plan: Plan) -> Tuned:
    """The errors and intervals are the sample's, and so a little cautious."""
    sample, numbers = table.sample(min(MOST_ROWS, MOST_CELLS // len(table.first.schema)), plan.seed)
    sample = replace(sample, labels=None)
    tuned = tune(sample, plan, by_default(sample, None, plan))
    local, wild = tuned.chosen, numbers[list(tuned.set_aside)]
    settings, encoder = local.settings, local.index.encoder
    if len(wild) or tuned.count_unit != 1 or encoder.meridian is not None:
        table = table.changed(partial(_as_tuned, wild, tuned.count_unit, encoder.meridian))
    index = ShardedIndex.build(table, settings, encoder.lens, encoder.meridian)
    adjuster = local.learned and Adjuster(index.data, local.learned, settings.adjustment)
    return replace(tuned, chosen=Model(settings, index, adjuster), set_aside=wild.tolist())


def _as_tuned(
    wild: Ints, count_unit: float, meridian: Meridian | None, data: Dataset, start: int
) -> Dataset:
    """The changes that tuning made to its sample."""
    if data.counts is not None:
        data = replace(data, counts=data.counts / count_unit)
    if meridian is not None:
        data = replace(data, values=meridian.around(data.values))
    set_aside = np.isin(np.arange(start, start + len(data)), wild)
    return data.without(set_aside) if set_aside.any() else data
