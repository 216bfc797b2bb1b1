"""Picks neighborhoods out of measured pairs, for the searches that are not compiled."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.rounding import Tolerance, reach, snap
from knnreg.search.contract import Neighborhoods, Quota
from knnreg.segments import Segments


class Pairs(NamedTuple):
    owners: Ints  # the query of each, ascending
    points: Ints
    distances: Floats

    def take(self, places: Ints) -> "Pairs":
        return Pairs(self.owners[places], self.points[places], self.distances[places])


def cutoffs(table: Floats, quota: Quota) -> Floats:
    """For each row of a table of distances, one that its neighborhood ends at or before."""
    if quota.by_radius:
        return quota.amounts
    if not quota.gate.open:
        queries, points = np.ogrid[: len(table), : table.shape[1]]
        table = np.where(quota.gate.admits(queries, points), table, np.inf)
    least = quota.counts.min() if len(quota.counts) else 1.0
    most = quota.amounts.max()
    if most >= least * table.shape[1]:
        return np.full(len(table), np.inf)
    kth = math.ceil(most / least) - 1
    groups = 8 * kth + 32
    if table.shape[1] > 4 * groups:  # the k-th of the groups' minima is nearly as low, and quicker
        whole = table.shape[1] // groups * groups
        table = table[:, :whole].reshape(len(table), -1, groups).min(axis=1)
    return np.partition(table, kth)[:, kth]


def within(table: Floats, limits: Floats) -> Pairs:
    """The pairs of a (queries, points) table that are no farther than each query's limit."""
    places = np.flatnonzero(table <= limits[:, None])
    return Pairs(*np.divmod(places, table.shape[1]), table.take(places))


def _ties_in_order(pairs: Pairs) -> Ints:
    """The points of pairs that are in order already, with the lowest first among equals."""
    owners, points, distances = pairs
    opens = (distances[1:] != distances[:-1]) | (owners[1:] != owners[:-1])
    if opens.all():
        return points
    floors = np.append(0, opens.cumsum()) * (int(points.max()) + 1)
    return np.sort(floors + points) - floors


def select(
    pairs: Pairs,
    quota: Quota,
    tolerance: Tolerance,
    slacks_of: Callable[[Pairs], Floats] | None = None,
) -> Neighborhoods:
    """Order the pairs, snap ties and cut at the quota. The slack is the tolerance, unless given."""
    count = len(quota.amounts)
    if not quota.gate.open:
        pairs = pairs.take(np.flatnonzero(quota.gate.admits(pairs.owners, pairs.points)))
    order = pairs.distances.argsort()
    short = pairs.owners.astype(np.min_scalar_type(count))  # NumPy sorts these by counting
    pairs = pairs.take(order.take(short.take(order).argsort(kind="stable")))
    pairs = pairs._replace(points=_ties_in_order(pairs))
    owners, points, distances = pairs
    segments = Segments.of_lengths(np.bincount(owners, minlength=count))
    each = Tolerance(np.broadcast_to(tolerance.absolute, count)[owners], tolerance.relative)
    close = (distances[:-1] < distances[1:]) & (distances[1:] <= reach(each, distances)[:-1])
    if quota.by_radius or close.any():
        slacks = slacks_of(pairs) if slacks_of else each.absolute + each.relative * distances
        inside = distances - slacks <= quota.amounts[owners]
        for owner in np.unique(owners[1:][close]):
            own = slice(*segments.bounds[owner : owner + 2])
            snapped = distances[own].tolist()
            snap(snapped, slacks[own].tolist(), len(snapped))
            distances[own] = snapped
        points = _ties_in_order(pairs)

    limits = np.full(count, -1.0)
    if quota.by_radius:
        np.maximum.at(limits, owners[inside], distances[inside])
    elif len(points):
        held = quota.counts[points] if len(quota.counts) else np.ones(len(points))
        filled = segments.lengths > 0
        places = segments.without_empty().place_of(quota.amounts[filled], held)
        limits[filled] = distances[places]
    kept = np.flatnonzero(distances <= limits[owners])
    segments = Segments(kept.searchsorted(segments.bounds))
    return Neighborhoods(np.arange(count), segments, points[kept], distances[kept])
