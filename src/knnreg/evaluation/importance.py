"""Which columns matter: how much the error on unseen rows grows when one is scrambled."""

import math
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.model import Model
from knnreg.neighbors.queries import Queries
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import ALL
from knnreg.tables.table import is_sparse

FEWEST_ROWS, ROWS, PREDICTIONS = 20, 1000, 30_000
CELLS = 1 << 22  # of all the scrambled rows
MOST_COLUMNS = 100  # those with the largest shares of the distance
NEARLY_ALL, SAMPLE = 0.98, 5000  # of the target's variance; and the rows that is measured on


class Importance(NamedTuple):
    name: str
    growth: float  # of the RMSE: 0.25 is a quarter more


def importances(
    model: Model, queries: Queries, actual: Floats, masses: Floats, target: int
) -> list[Importance]:
    """The largest first. There are none for one column, or for too few rows to tell."""
    encoder, random = model.index.encoder, np.random.default_rng(0)
    if encoder.sparse or encoder.reading.distances or queries.size < FEWEST_ROWS:
        return []
    fields = encoder.fields
    shares = encoder.shares(model.data.thinned(2000))
    most = int(np.clip(CELLS // len(shares) // 50, 10, MOST_COLUMNS))
    columns = sorted(fields.columns, key=lambda j: -shares[j])[:most]
    if len(columns) < 2:
        return []
    size = max(min(ROWS, min(PREDICTIONS, CELLS // len(shares)) // len(columns)), FEWEST_ROWS)
    rows = np.sort(random.choice(_candidates(model, queries, size), size, replace=False))
    some = queries.take(rows)
    values = some.values(ALL)
    if is_sparse(values):
        return []
    scrambled = np.tile(values, (len(columns) + 1, 1, 1))
    for i, column in enumerate(columns, 1):
        members = list(fields.members(column))
        scrambled[i][:, members] = values[random.permutation(size)][:, members]
    rule = some.rule.of(np.tile(np.arange(size), len(scrambled)))
    every = Queries.of(scrambled.reshape(-1, values.shape[1]), rule=rule)._replace(altered=True)
    (predicted,) = model.sharing_ties().answer(every, Model.predictions).arrays
    errors = predicted.reshape(len(scrambled), size, -1)[..., target] - actual[rows]
    squares = masses[rows] * (errors / (np.abs(actual).max() or 1)) ** 2
    found = []
    for column, after in zip(columns, squares[1:], strict=True):
        both = ~np.isnan(squares[0] + after)  # under a rule, a scrambled row may have no answer
        if before := squares[0, both].sum():
            growth = float(np.sqrt(after[both].sum() / before) - 1)
            found.append(Importance(fields.title(column), growth))
    return sorted(found, key=lambda each: -each.growth)


def _candidates(model: Model, queries: Queries, size: int) -> Ints:
    """At least `size` rows, repeated if need be. Each fold that is left out costs a fit."""
    rows = np.arange(queries.size)
    if queries.rule.own is not None and model.adjuster is not None:
        folds = model.refits.folds[queries.rule.own]
        few_folds = model.refits.forward or len(model.data.schema) > MOST_COLUMNS
        enough = min(size, max(len(rows) // 2, FEWEST_ROWS) if few_folds else len(rows))
        rows = rows[folds >= np.sort(folds)[-enough]]
    return np.tile(rows, math.ceil(size / len(rows)))


def own_importances(model: Model, target: int = 0) -> list[Importance]:
    """On the training rows, each left out."""
    data = model.data
    if model.available(model.queries(None)) < model.settings.n_neighbors:
        return []
    rows = data.sample(len(data), np.random.default_rng(0))
    masses = data.row_masses[rows]
    return importances(
        model, model.index.leaving_out(rows), data.targets[target, rows], masses, target
    )


def telltale_columns(data: Dataset, target: int = 0) -> list[str]:
    """Those that alone give the target almost perfectly, as one that was worked out from it does.

    Each row is predicted by the two beside it, in the order of the column.
    """
    if is_sparse(data.values) or len(data.schema) < 2 or len(data) < FEWEST_ROWS:
        return []
    some = data.take(data.sample(SAMPLE, np.random.default_rng(0), quick=True))
    targets, found = some.targets[target], []
    ordered = np.sort(targets)
    shuffled = np.random.default_rng(0).permutation(len(some))
    ranks = (ordered.searchsorted(targets) + ordered.searchsorted(targets, "right")) / 2
    scales = np.array([targets / (np.abs(targets).max() or 1), ranks])
    for j, column in enumerate(data.schema.columns):
        rows = shuffled[~np.isnan(some.values[shuffled, j])]
        rows = rows[some.values[rows, j].argsort(kind="stable")]
        x, y = some.values[rows, j], scales[:, rows]
        misses = y[:, 1:-1] - (y[:, :-2] + y[:, 2:]) / 2
        if column.kind == "category":
            misses = misses[:, x[:-2] == x[2:]]
        if 2 * misses.shape[1] > len(some):
            noise = np.mean(misses**2, axis=1) / 1.5  # that of the two adds a half
            if (noise < (1 - NEARLY_ALL) * y.var(axis=1)).any():
                found.append(data.schema.title(j))
    return found
