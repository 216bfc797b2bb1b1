"""The columns of a very wide table that a trend is fitted to, since its cost is cubic in them."""

import numpy as np

from knnreg.arrays import Floats
from knnreg.tables.dataset import Dataset

MOST_COLUMNS, FEWEST_COLUMNS = 500, 5
SAMPLE = 2000


def unpromising(data: Dataset) -> list[int]:
    """Those whose link with every target is no stronger than chance gives among so many."""
    width = len(data.schema)
    if width <= MOST_COLUMNS:
        return []
    some = data.thinned(SAMPLE)
    strengths = np.max([_strengths(some, targets) for targets in some.targets], axis=0)
    kept = np.clip(np.count_nonzero(strengths > 2 * np.log(width)), FEWEST_COLUMNS, MOST_COLUMNS)
    return np.sort(np.argsort(-strengths, kind="stable")[kept:]).tolist()


def _strengths(data: Dataset, targets: Floats) -> Floats:
    """Each is about the square of a standard normal number where there is no link.

    A number is tried as a straight line and as a V, and a category by the means of its levels.
    """
    from scipy.stats import rankdata

    y = rankdata(targets)
    y = (y - y.mean()) / (y.std() or 1)
    ranks = rankdata(data.values, axis=0, nan_policy="omit")
    ranks -= (np.count_nonzero(~np.isnan(ranks), axis=0) + 1) / 2
    ranks, strengths = np.nan_to_num(ranks), np.zeros(len(data.schema))
    for shape in (ranks, np.abs(ranks) - np.abs(ranks).mean(axis=0)):
        sizes = np.maximum(np.einsum("ij,ij->j", shape, shape), 1e-9)
        strengths = np.maximum(strengths, (y @ shape) ** 2 / sizes)
    for j, column in enumerate(data.schema.columns):
        if column.kind == "category":
            _, codes, counts = np.unique(data.values[:, j], return_inverse=True, return_counts=True)
            freedom = max(len(counts) - 1, 1)
            between = np.bincount(codes, y) ** 2 @ (1 / counts)
            strengths[j] = max((2 * between) ** 0.5 - (2 * freedom - 1) ** 0.5, 0) ** 2
    return strengths
