"""The spread of each column, which its gaps are divided by. A spread of 0 leaves the column out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.geometry.distance import EPS


class Spread(NamedTuple):
    size: float
    error: float  # how far the rounding of the inputs may have moved it


def _rounding(column: Floats, low: float, high: float) -> float:
    whole = all((part == np.floor(part)).all() for part in (column[:16], column))
    size = max(abs(low), abs(high))
    return 0.0 if whole and size <= 2.0**64 else EPS * size


def _between(column: Floats, low: float, high: float) -> Spread:
    """Ends that differ only by rounding, like 0.3 and 0.1 + 0.2, are one value."""
    error = _rounding(column, low, high)
    return Spread(high - low if high - low > 2 * error else 0.0, error)


def _deviations(column: Floats, extent: float) -> Floats:
    """From the mean, in units of the range, so that no square overflows or vanishes."""
    deviations = (column - column[0]) / extent
    deviations -= deviations.mean()
    return deviations


def minmax(column: Floats) -> Spread:
    return _between(column, float(column.min()), float(column.max()))


def standard(column: Floats) -> Spread:
    """The population standard deviation."""
    extent, error = minmax(column)
    if not 0 < extent < np.inf:
        return Spread(extent, error)
    return Spread(extent * float(np.sqrt(np.square(_deviations(column, extent)).mean())), error)


def robust(column: Floats) -> Spread:
    """The interquartile range or, where that is 0, the standard deviation."""
    if minmax(column).size == np.inf:
        return Spread(np.inf, 0.0)
    spread = _between(column, *np.quantile(column, [0.25, 0.75]).tolist())
    return spread if spread.size else standard(column)


def _minmax_without(column: Floats) -> Floats:
    return np.full(len(column), minmax(column).size)


def _standard_without(column: Floats) -> Floats:
    n, extent = len(column), minmax(column).size
    squares = np.square(_deviations(column, extent))
    return extent * np.sqrt(np.maximum(squares.sum() - squares * n / (n - 1), 0) / (n - 1))


def _robust_without(column: Floats) -> Floats:
    # Quartiles rest on four sorted values, so only the stretch between them that a row is in counts.
    n, order = len(column), column.argsort()
    edges = {int((n - 2) * share) + step for share in (0.25, 0.75) for step in (1, 2)}
    starts = sorted(edge for edge in {0, *edges} if edge < n)
    spreads, fallback = np.empty(n), _standard_without(column)
    for rows in np.split(order, starts[1:]):
        rest = np.delete(column, rows[0])
        size = _between(rest, *np.quantile(rest, [0.25, 0.75]).tolist()).size
        spreads[rows] = size or fallback[rows]
    return spreads


class Scale(NamedTuple):
    spread: Callable[[Floats], Spread]
    shortcut: Callable[[Floats], Floats]  # for `without_each`; need not hold at the two extremes

    def without_each(self, column: Floats) -> Floats:
        """For each row of a column that varies, the spread of all the others."""
        spreads = self.shortcut(column)
        for row in (column.argmin(), column.argmax()):
            spreads[row] = self.spread(np.delete(column, row)).size
        return spreads


SCALES = {
    "minmax": Scale(minmax, _minmax_without),
    "standard": Scale(standard, _standard_without),
    "robust": Scale(robust, _robust_without),
}
