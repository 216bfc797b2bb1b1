"""Weighted statistics of each segment's targets."""

from typing import Any

import numpy as np

from knnreg.arrays import Floats
from knnreg.segments import Segments


@np.errstate(over="ignore", invalid="ignore")
def weighted_mean(segments: Segments, targets: Floats, weights: Floats | None) -> Floats:
    """It never overflows, and rounding never takes it outside the range of the targets."""
    starts = segments.starts
    if len(targets) == len(starts):
        return targets
    lone = len(starts) == 1  # then plain numbers serve, which are quicker than arrays of one
    totals: Any = (
        (len(targets) if lone else segments.lengths) if weights is None else segments.sum(weights)
    )
    means = np.add.reduceat(targets if weights is None else targets * weights, starts) / totals
    if weights is None:  # rounding takes a plain mean out of range only if all are nearly equal
        mean, first = (means[0], targets[0]) if lone else (means, targets.take(starts))
        apart = abs(mean - first) > abs(mean) * 2.0**-20
        if apart if lone else apart.all():
            return means
    overflowed = ~np.isfinite(means)
    if overflowed.any():
        shares = np.ones(len(targets)) if weights is None else weights
        shares = shares / segments.spread(segments.sum(shares))
        means[overflowed] = segments.sum(targets * shares)[overflowed]
    low, high = segments.reduce(np.minimum, targets), segments.reduce(np.maximum, targets)
    return np.minimum(np.maximum(means, low), high)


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
    segments = Segments.of_lengths(np.bincount(owners))
    targets = targets[order]
    weights = weights[order] / segments.spread(segments.sum(weights[order]))
    running, last = weights.cumsum(), segments.bounds[1:] - 1
    wanted = running[segments.starts] - weights[segments.starts] + shares[:, None]
    low, high = (
        targets[np.clip(running.searchsorted(wanted + nudge), segments.starts, last)]
        for nudge in (-1e-9, 1e-9)
    )
    return (low / 2 + high / 2).T


def weighted_median(segments: Segments, targets: Floats, weights: Floats | None) -> Floats:
    return weighted_quantiles(segments, targets, weights, np.array([0.5]))[:, 0]


def root_mean_square(segments: Segments, deviations: Floats, weights: Floats | None) -> Floats:
    largest = segments.reduce(np.maximum, np.abs(deviations))
    scaled = deviations / segments.spread(np.where(largest > 0, largest, 1))
    return largest * np.sqrt(weighted_mean(segments, scaled * scaled, weights))
