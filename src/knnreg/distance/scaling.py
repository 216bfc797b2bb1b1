"""The spread of each coordinate, which its gaps are divided by. A spread of 0 leaves it out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Flags, Floats
from knnreg.distance.minkowski import EPS
from knnreg.distance.summary import Summary


class Spreads(NamedTuple):
    sizes: Floats
    errors: Floats  # how far the rounding of the inputs may have moved them


def _between(low: Floats, high: Floats, whole: Flags) -> Spreads:
    """Ends that differ only by rounding, like 0.3 and 0.1 + 0.2, are one value."""
    size = np.maximum(np.abs(low), np.abs(high))
    errors = np.where(whole & (size <= 2.0**64), 0.0, EPS * size)
    with np.errstate(over="ignore"):
        return Spreads(np.where(high - low > 2 * errors, high - low, 0.0), errors)


def minmax(summary: Summary) -> Spreads:
    return _between(*summary.extent)


def standard(summary: Summary) -> Spreads:
    """The population standard deviation."""
    ranges, errors = minmax(summary)
    measurable = (ranges > 0) & (ranges < np.inf)
    return Spreads(np.where(measurable, summary.moments.deviation, ranges), errors)


def sample(summary: Summary) -> Spreads:
    """The standard deviation with n - 1."""
    (sizes, errors), rows = standard(summary), summary.moments.total
    return Spreads(sizes * np.sqrt(np.where(rows > 1, rows / np.maximum(rows - 1, EPS), 1)), errors)


def robust(summary: Summary) -> Spreads:
    """The interquartile range or, where that is 0, the standard deviation."""
    spreads = _between(summary.quartiles[0], summary.quartiles[1], summary.extent.whole)
    usable = (spreads.sizes > 0) & (minmax(summary).sizes < np.inf)
    return spreads if usable.all() else Spreads(*np.where(usable, spreads, standard(summary)))


class Scale(NamedTuple):
    spreads: Callable[[Summary], Spreads]
    of_cycle: float  # the spread of a cyclic column, as a share of its period
    description: str


SCALES = {
    "minmax": Scale(minmax, 1 / 2, "range"),
    "standard": Scale(standard, 12**-0.5, "standard deviation"),
    "sample": Scale(sample, 12**-0.5, "standard deviation"),
    "robust": Scale(robust, 1 / 2, "interquartile range"),
}
