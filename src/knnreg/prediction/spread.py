"""How the neighbors' targets are spread: their quantiles and their deviations."""

import numpy as np

from knnreg.arrays import Floats
from knnreg.neighbors.mean import weighted_mean
from knnreg.segments import Segments


def weighted_quantiles(
    segments: Segments, targets: Floats, weights: Floats | None, shares: Floats
) -> Floats:
    """For each segment and share, the least target with that share of the weight at or below it.

    Where the weight divides exactly between two targets it is halfway, like the usual median.
    """
    weights = np.ones(len(targets)) if weights is None else weights
    kept = np.flatnonzero(weights > 0)
    owners = segments.owners()[kept]
    order = kept[np.lexsort((targets[kept], owners))]
    segments, targets = Segments.of_lengths(np.bincount(owners)), targets[order]
    weights = weights[order] / segments.spread(segments.sum(weights[order]))
    running, last = weights.cumsum(), segments.bounds[1:] - 1
    wanted = running[segments.starts] - weights[segments.starts] + shares[:, None]
    low, high = (
        targets[np.clip(running.searchsorted(wanted + nudge), segments.starts, last)]
        for nudge in (-1e-9, 1e-9)
    )
    return (low / 2 + high / 2).T


def root_mean_square(segments: Segments, deviations: Floats, weights: Floats | None) -> Floats:
    largest = segments.reduce(np.maximum, np.abs(deviations))
    scaled = deviations / segments.spread(np.where(largest > 0, largest, 1))
    return largest * np.sqrt(weighted_mean(segments, scaled * scaled, weights))
