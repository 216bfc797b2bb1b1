"""The weighted mean of each segment's targets."""

import numpy as np

from knnreg.arrays import Floats
from knnreg.segments import Segments


def weighted_mean(segments: Segments, targets: Floats, weights: Floats | None) -> Floats:
    """It never overflows, and rounding never takes it outside the range of the targets."""
    if segments.size == len(segments):
        return targets
    totals = segments.lengths if weights is None else segments.sum(weights)
    with np.errstate(over="ignore", invalid="ignore"):
        means = segments.sum(targets if weights is None else targets * weights) / totals
        # Rounding can carry a plain mean out of range only if the targets are all but equal.
        if weights is None:
            apart = np.abs(means - targets.take(segments.starts)) > np.abs(means) * 2.0**-20
            if apart.all():
                return means
        overflowed = ~np.isfinite(means)
        if overflowed.any():
            fractions = (1 if weights is None else weights) / segments.spread(totals)
            means[overflowed] = segments.sum(targets * fractions)[overflowed]
    low, high = segments.reduce(np.minimum, targets), segments.reduce(np.maximum, targets)
    return np.minimum(np.maximum(means, low), high)
