"""The weighted mean of each segment's targets."""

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
