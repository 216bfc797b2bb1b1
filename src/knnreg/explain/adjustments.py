"""Splits the adjustment of each of one query's comparables among the columns."""

import numpy as np

from knnreg.adjustment.adjuster import Adjusted, Adjuster, Surfaced
from knnreg.arrays import Floats, Ints
from knnreg.prediction.comparables import Comparables


def by_column(adjuster: Adjuster, target: int, query: Floats, comparables: Comparables) -> Floats:
    """(neighbors, columns), in the target's own unit."""
    adjusted, ids, mixed = comparables.adjusted, comparables.neighbors.ids, comparables.mixed
    assert adjusted is not None
    known = adjuster.data.targets[target, ids]
    parts = np.zeros((len(ids), len(query)))
    first = slice(len(adjusted.targets))
    shifts = _by_trend_and_slopes(adjuster, target, query, ids[first], adjusted)
    parts[first] = _apportioned(shifts, adjusted.targets - known[first])
    if mixed is not None:
        surfaced, shares = mixed
        inner = slice(min(len(ids), surfaced.places.shape[1]))
        shifts = surface_shifts(adjuster, target, query, surfaced)[inner]
        along = _apportioned(shifts, surfaced.targets[0, inner] - known[inner])
        parts[inner] += shares[inner, None] * (along - parts[inner])
    if comparables.at_edge is not None:
        carry = adjuster.learned.carries[target]
        carried = carry.shifts(np.vstack([query, adjuster.data.values[ids]]))
        assert carried is not None
        parts += _apportioned(carried[0] - carried[1:], comparables.targets - comparables.at_edge)
    return parts


def _by_trend_and_slopes(
    adjuster: Adjuster, target: int, query: Floats, rows: Ints, adjusted: Adjusted
) -> Floats:
    values, axes = adjuster.data.values[rows], adjuster.learned.axes
    shifts = np.zeros(values.shape)
    if adjuster.adjust.additive:
        effects = adjuster.learned.trends[target].effects
        differences = effects(query[None]) - effects(values)
        totals = differences.sum(axis=1, keepdims=True)
        shifts += differences * adjuster.applied(target, totals, adjuster.adjust)
    if adjusted.slopes is not None:
        gaps = axes.standardized(query[None]) - axes.standardized(values)
        shifts[:, axes.columns] += gaps * (axes.matrix @ adjusted.slopes[0])
    return shifts


def surface_shifts(adjuster: Adjuster, target: int, query: Floats, surfaced: Surfaced) -> Floats:
    """On the scale of the link: the surface's share of the trend, and its own rise."""
    surface, standards, local = adjuster.adjust.surface, adjuster.learned.standards, surfaced.local
    assert surface is not None
    assert standards is not None
    layout = surface.layout
    unit = adjuster.unit(target)
    effects = adjuster.learned.trends[target].effects
    (ids,) = local.sites.neighbors
    (point,) = local.sites.queries
    width = len(layout.sources)
    points = local.sites.rows[ids]
    by_trend = effects(query[None]) - effects(adjuster.data.values[ids])
    slopes = surface.shapes[target].slopes(point, points, local.kriged.loadings[0]) * unit
    rises = slopes * (point - points)[:, : slopes.shape[1]]
    shifts = _apportioned(by_trend, local.moves[0] * unit)
    shifts += slopes[:, [width]] * by_trend / standards.spreads[target].estimate
    np.add.at(shifts.T, [*layout.sources, *layout.levels], np.delete(rises, width, axis=1).T)
    return shifts


def _apportioned(shifts: Floats, changes: Floats) -> Floats:
    """Each neighbor's change, split in proportion to its shifts."""
    totals = shifts.sum(axis=1)
    return (
        shifts * np.divide(changes, totals, out=np.zeros(len(totals)), where=totals != 0)[:, None]
    )
