"""When two distances tie: they differ by no more than the rounding of inputs and arithmetic."""

from typing import Any, NamedTuple

import numpy as np

from knnreg.distance.elementwise import Number, larger, select, smaller
from knnreg.distance.minkowski import CATEGORY, EPS, Metric, Pair, distance

# Below p = 1 a small gap beside a large one magnifies its rounding without limit. A search needs
# a limit, so magnification counts up to this much.
MAGNIFICATION = 2.0**16


class Tolerance(NamedTuple):
    """No row at distance D from a query has more slack than `absolute + relative * D`."""

    absolute: Number
    relative: float


def arithmetic_error(metric: Metric) -> float:
    """The relative error of a computed distance."""
    p, columns = metric.p, len(metric.kinds) + len(metric.shares)
    if p == 1 or p == 2 or p == np.inf or columns == 1:
        return EPS * columns
    return EPS * (columns + 3) / min(p, 1.0)


def relative_tolerance(metric: Metric) -> float:
    worst = 0.0
    for j in range(len(metric.kinds)):
        worst = max(worst, metric.factor_errors[j])
    return EPS + worst + 3 * arithmetic_error(metric)


def magnification(metric: Metric) -> float:
    """The most that scaling up from the shared columns can multiply a distance by."""
    least, total = np.inf, 0.0
    for j in range(len(metric.shares)):
        total += metric.shares[j]
        if metric.shares[j] > 0:
            least = min(least, metric.shares[j])
    return max(total / least, 1.0)


def absolute_tolerance(metric: Metric, query: Any, factors: Any) -> Number:
    total = 0.0
    for j in range(len(metric.kinds)):
        if metric.kinds[j] != CATEGORY:
            size = select(query[j] == query[j], np.abs(query[j]), 0.0)
            total = total + (size * EPS + metric.value_errors[j]) * factors[j]
    return total * (MAGNIFICATION if metric.p < 1 else magnification(metric))


def reach(tolerance: Tolerance, cutoff: Number) -> Number:
    """No row beyond this distance can tie with a row at `cutoff` or nearer."""
    return cutoff + 3 * (tolerance.absolute + tolerance.relative * cutoff)


def slack(metric: Metric, pair: Pair, computed: Number, tolerance: Tolerance) -> Number:
    """How far rounding may have moved the `computed` distance of a pair."""
    moved = larger(distance(metric, pair, True) - computed, 0.0)
    bound = tolerance.absolute + tolerance.relative * computed
    return smaller(moved + arithmetic_error(metric) * computed, bound)


def snap(distances: Any, slacks: Any, count: int) -> None:
    """Give tied distances one value, in place. They arrive in ascending order.

    The nearest row opens a group, and the rows after it join for as long as they tie with that
    row. So a chain of near misses cannot grow without end, and a group never depends on k.
    """
    anchor, anchor_slack = -np.inf, 0.0
    start = 0
    while start < count:
        # Equal distances move as one, or the order of the rows would matter.
        value, widest, stop = distances[start], slacks[start], start + 1
        while stop < count and distances[stop] == value:
            widest = max(widest, slacks[stop])
            stop += 1
        if value - anchor <= anchor_slack + widest and value < np.inf:
            for i in range(start, stop):
                distances[i] = anchor
        else:
            anchor, anchor_slack = value, widest
        start = stop
