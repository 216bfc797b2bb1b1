"""Chooses the screen for a space: its coordinates, its norm and the terms of its error bound."""

import math

import numpy as np

from knnreg.arrays import Floats, evenly
from knnreg.distance.minkowski import CATEGORY, CYCLIC, SPHERE
from knnreg.distance.rounding import relative_tolerance
from knnreg.search.contract import Space
from knnreg.search.kernels import norms
from knnreg.search.kernels.screen import Frame
from knnreg.search.kernels.totals import CAP, PERIOD, RULES, SHARE, TERM, Screen

Precision = type[np.float32] | type[np.float64]

# The roundoff, the smallest normal number and the edge of the screen. A float64 coordinate is
# rounded twice on its way; a float32 one, in effect, once.
FORMATS = {np.float32: (2.0**-24, 2.0**-125, 2.0**50), np.float64: (2.0**-52, 2.0**-1000, 2.0**480)}


def first_precision(space: Space) -> Precision:
    """Float32, unless it could not keep the codes of categories apart."""
    many = len(space.points) > 2**21 and CATEGORY in space.metric.kinds
    codes = space.points[:, space.metric.kinds == CATEGORY] if many else np.zeros(1)
    return np.float64 if np.nanmax(codes) > 2**21 else np.float32


def _norm(p: float) -> norms.Norm:
    if p > norms.MAX_POWER:  # the largest gap is within a factor columns ** (1 / p) of the distance
        return norms.Chebyshev(p)
    return norms.Manhattan(p) if p == 1 else norms.Euclidean(p) if p == 2 else norms.Minkowski(p)


def center_and_unit(space: Space) -> tuple[Floats, float]:
    """The middle of the points, and a power of two that brings their bulk near unit size."""
    sample = np.sort(space.points[evenly(len(space.points), 31)], axis=0)
    if space.gappy.any():  # they sort last
        sample = np.where(np.isnan(sample), np.nan_to_num(sample[0]), sample)
        sample.sort(axis=0)
    quarter, center = len(sample) // 4, sample[len(sample) // 2].copy()
    with np.errstate(over="ignore"):
        widths = sample[-1 - quarter] - sample[quarter]
        categories = space.metric.kinds == CATEGORY
        widths[categories], center[categories] = 1, 0
        width = float((widths * space.metric.factors).max())
    return center, 2.0 ** -min(max(math.frexp(width)[1], -500), 500)


def screen_for(space: Space, precision: Precision) -> tuple[Frame, Screen]:
    metric, columns = space.metric, space.points.shape[1]
    norm, (center, unit) = _norm(metric.p), center_and_unit(space)
    roundoff, tiny, edge = FORMATS[precision]
    error = (columns + len(metric.shares) + 8) * roundoff + relative_tolerance(metric)
    degree = 1.0 if isinstance(norm, norms.Chebyshev) else metric.p  # of a total, in the gaps
    smallest = max(tiny, tiny**degree)
    ceiling = (edge / 4) ** min(degree, 2)
    if isinstance(norm, norms.Minkowski):
        error += norms.POWER_ERROR
        smallest = max(smallest, 2.0**-norms.POWER_RANGE)
        ceiling = min(ceiling, 2.0 ** (norms.POWER_RANGE - 1))
    stretch = (1 + 4 * error) * (columns ** (1 / metric.p) if metric.p > norms.MAX_POWER else 1)
    floor = 4 * (columns * smallest) ** (1 / max(degree, 1))
    scale, rules = metric.factors * unit, np.empty((0, RULES), precision)
    frame = Frame(np.arange(columns), center, scale, unit, edge, roundoff, floor, stretch)
    screen = Screen(norm, columns, 0, columns, rules, -1.0, ceiling, 1 / (1 + 4 * error))
    if not (metric.kinds.any() or space.gappy.any() or len(metric.shares)):
        return frame, screen

    categories, cyclic = metric.kinds == CATEGORY, metric.kinds == CYCLIC
    general = cyclic | space.gappy
    order = np.argsort(np.where(general, 2, ~categories), kind="stable")
    floor += float(
        ((8 * roundoff * metric.periods[cyclic] * scale[cyclic]) ** min(degree, 1)).sum()
    )
    if (metric.periods[cyclic] * scale[cyclic] > edge).any() or (
        scale[categories] > edge / 2**25
    ).any():
        floor = np.inf  # beyond the edge such coordinates mean nothing, so nothing is ruled out
    # Codes are spread twice as far apart as a mismatch counts, so that rounding cannot matter.
    scale = np.where(categories, 2 * scale, scale)
    frame = frame._replace(order=order, center=center[order], scale=scale[order], floor=floor)
    screen = screen._replace(rules=_rules(space, frame, degree).astype(precision))
    return frame, with_spans(
        space, screen, int((categories & ~general).sum()), int((~general).sum())
    )


def _rules(space: Space, frame: Frame, degree: float) -> Floats:
    metric, order = space.metric, frame.order
    rules = np.zeros((len(order), RULES))
    kinds = metric.kinds[order]
    scale = np.minimum(frame.scale, frame.edge)
    rules[:, CAP] = np.where(kinds == CATEGORY, scale / 2, 4 * frame.edge)
    rules[kinds == CATEGORY, TERM] = np.minimum(rules[kinds == CATEGORY, CAP] ** degree, 2.0**100)
    rules[:, PERIOD] = 8 * frame.edge
    cyclic = kinds == CYCLIC
    rules[cyclic, PERIOD] = np.minimum(metric.periods[order][cyclic] * scale[cyclic], frame.edge)
    if len(metric.shares):
        rules[:, SHARE] = metric.shares[order] / metric.shares.sum()
    return rules


def with_spans(space: Space, screen: Screen, first_plain: int, first_general: int) -> Screen:
    shared = len(space.metric.shares) and first_general < screen.columns
    always = float(screen.rules[:first_general, SHARE].sum(dtype=float)) if shared else -1.0
    return screen._replace(
        first_plain=first_plain, first_general=first_general, always_shared=always
    )


def admitting_gaps(space: Space, frame: Frame, screen: Screen, queries: Floats) -> Screen:
    """The screen for queries that may have gaps where the points have none."""
    gaps = np.flatnonzero(np.isnan(queries).any(axis=0).take(frame.order))
    if not len(gaps) or gaps[0] >= screen.first_general:
        return screen
    if not len(screen.rules):
        screen = screen._replace(rules=_rules(space, frame, 1.0).astype(screen.rules.dtype))
    return with_spans(space, screen, min(screen.first_plain, int(gaps[0])), int(gaps[0]))


def globe_stretches(space: Space, center: Floats, radius: float, queries: Floats) -> Floats:
    """A screen sees a place as three plain coordinates. How far can that be from its arc?

    `center` and `radius` are of a ball around the points' places, which come last.
    """
    chords = np.fmin(np.sqrt(np.square(queries[:, -3:] - center).sum(axis=1)) + radius, 2.0)
    halves = np.maximum(chords / 2, 1e-4)
    return np.arcsin(halves) / halves * 3 ** abs(1 / space.metric.p - 0.5)


def globe_ball(space: Space) -> tuple[Floats, float] | None:
    """None unless a place is one gap among others. Alone, chords order points just as arcs do."""
    alone = space.points.shape[1] == 3 and space.metric.p == 2 and not space.gappy.any()
    if SPHERE not in space.metric.kinds or alone:
        return None
    places = space.points[:, -3:]
    center = np.nan_to_num(np.fmin.reduce(places) + np.fmax.reduce(places)) / 2
    return center, float(np.sqrt(np.fmax.reduce(np.square(places - center).sum(axis=1), initial=0)))
