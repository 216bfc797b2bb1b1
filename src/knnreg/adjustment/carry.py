"""Carries a column's trend on past its training range, if that would have helped within the range.

At each end of each numeric column, the outermost rows are held out at several cuts. A line through
the rows before the cut is carried on to them, and compared with staying level. What is fitted is
the target less the other columns' effects, on the scale of the link.
"""

from typing import NamedTuple

import numpy as np

from knnreg.adjustment.trend import Trend
from knnreg.adjustment.twins import NO_TWINS, Twins
from knnreg.arrays import Floats, Ints
from knnreg.tables.dataset import Dataset

SAMPLE, FEWEST_ROWS = 10_000, 20
CUTS = np.array([0.6, 0.7, 0.8, 0.9, 0.95])  # of the rows
WINDOWS = np.array([1, 0.5, 0.25, 0.12])  # of the rows before a cut, through which a line is fitted
HANDICAP = 1.3  # of the misses of a shorter window
STRAIGHT_HANDICAP = 2.0  # and of a straight line beside a bent one, which is the safer
CONVINCING = 0.3  # of what the best line in hindsight would have gained
NOISE = 4.0  # residual variances; a gain below this is mostly chance
REACH = 5.0  # times as far as was tried; beyond that the prediction is level again
BULK = np.array([0.15, 0.85])  # of the rows, in each column
AGREEMENT = 0.6  # of the joint shifts, that the rows beyond the bulk must bear out
LEAST_DOUBT = 0.1  # of a slope
FEW_LEVELS = 10  # a target with no more, such as a rating, has no values beyond them
STRAIGHT = 1e-12  # a bend that makes no difference
SIDES = np.array([[-1.0], [1.0]])


class Carry(NamedTuple):
    """For one target. Arrays are (2, columns): below the training range, and above it.

    A horizon is how far a query lies beyond the range, in lengths of the range.
    """

    edges: Floats  # times SIDES; infinite where a column has no range to pass
    spans: Floats
    bends: Floats  # horizon h counts as log(1 + bend * h) / bend, which is h for a small bend
    slopes: Floats
    reaches: Floats  # the longest horizon that a slope is carried over
    doubts: Floats  # the variance of the miss is doubt * h * (h + tried)
    tried: Floats
    bounds: Floats  # the least and the greatest that the target can be
    twins: Twins = NO_TWINS

    def horizons(self, values: Floats) -> Floats | None:
        """(queries, 2, columns); None if every query is within range."""
        signed = values[:, None] * SIDES
        if not (signed > self.edges).any():
            return None
        with np.errstate(over="ignore"):
            return np.fmax((signed - self.edges) / self.spans, 0).clip(max=1e6)

    def shifts(self, values: Floats) -> Floats | None:
        """(queries, columns), on the scale of the link; None if every query is within range."""
        horizons = self.horizons(values)
        if horizons is None:
            return None
        shifts = (self.slopes * _bent(np.minimum(horizons, self.reaches), self.bends)).sum(axis=1)
        return shifts * self.twins.support(values)

    def totals(self, values: Floats) -> Floats | None:
        shifts = self.shifts(values)
        return None if shifts is None else shifts.sum(axis=1)

    def variances(self, horizons: Floats) -> Floats:
        bent = _bent(horizons, self.bends)
        return (self.doubts * bent * (bent + self.tried)).sum(axis=(1, 2))


def _bent(horizons: Floats, bends: Floats | float) -> Floats:
    return np.log1p(horizons * bends) / bends


class _End(NamedTuple):
    """One entry of each of a `Carry`'s arrays, and how well it did."""

    score: float
    bend: float = STRAIGHT
    slope: float = 0.0
    reach: float = 0.0
    doubt: float = 0.0
    tried: float = 0.0


def fit_carry(data: Dataset, target: int, trend: Trend, columns: Ints) -> Carry:
    """`data` has only rows with weight."""
    some, width = data.thinned(SAMPLE), len(data.schema)
    effects = trend.effects(some.values)
    linked = trend.link.forward(some.targets[target])
    residuals = linked - trend.total(effects)
    masses = some.row_masses / some.row_masses.mean()
    edges, spans = np.full((2, width), np.inf), np.ones((2, width))
    ends = np.tile(_End(0.0), (2, width, 1))
    for j in columns.tolist():
        rows = np.flatnonzero(~np.isnan(some.values[:, j]))
        if len(rows) < FEWEST_ROWS or len(trend.terms[j].knots) < 2:
            continue
        low, high = trend.terms[j].knots[[0, -1]]
        edges[:, j], spans[:, j] = (-low, high), high - low
        rows = rows[some.values[rows, j].argsort()]
        for side, ordered in enumerate((rows[::-1], rows)):
            places = (some.values[ordered, j] * SIDES[side, 0] - edges[side, j]) / (high - low)
            line = _Rows(places, effects[ordered, j], residuals[ordered], masses[ordered])
            # A positive column may act by its logarithm, which bends toward level as it grows.
            ends[side, j] = straight = _tried(line, STRAIGHT)
            if side and low > high * 1e-9:
                bent = _tried(line, (high - low) / high)
                if bent.slope and 1 - bent.score < STRAIGHT_HANDICAP * (1 - straight.score):
                    ends[side, j] = bent
    _, bends, slopes, reaches, doubts, tried = np.moveaxis(ends, -1, 0).copy()
    carry = Carry(
        edges, spans, bends, slopes, reaches, doubts, tried, _bounds(data.targets[target])
    )
    if not slopes.any():
        return carry
    carry = _borne_out(carry, trend, some.values, linked, masses)
    carried, ranged = np.flatnonzero(carry.slopes.any(axis=0)), np.flatnonzero(edges[0] < np.inf)
    return carry._replace(twins=Twins.of(some.values, carried, ranged))


def _borne_out(carry: Carry, trend: Trend, values: Floats, linked: Floats, masses: Floats) -> Carry:
    """Drops the slopes that do harm when all are carried at once, from the bulk of the rows.

    Columns that rise together may have large effects that cancel, and one must not go on alone.
    """
    columns = np.flatnonzero(np.isfinite(carry.edges[0]))
    ordered = np.sort(values[:, columns], axis=0)
    present = (~np.isnan(values[:, columns])).sum(0)
    box = np.take_along_axis(ordered, (BULK[:, None] * present).astype(int), axis=0)
    held = values.copy()
    held[:, columns] = np.clip(values[:, columns], *box)
    changes = linked - trend.estimates(held)
    sides, columns = np.nonzero(carry.slopes)
    edges, spans, bends, slopes = (each[sides, columns] for each in carry[:4])
    outer, inner = (
        _bent((each[:, columns] * SIDES[sides, 0] - edges) / spans, bends)
        for each in (values, held)
    )
    horizons = np.fmax(outer - inner, 0)
    beyond = (horizons > 0).T * masses
    while True:
        shifts = horizons @ slopes
        harmful = (beyond @ (shifts * (changes - AGREEMENT * shifts)) < 0) & (slopes != 0)
        if not harmful.any():
            break
        slopes[harmful] = 0
    kept = np.zeros(carry.slopes.shape)
    kept[sides, columns] = slopes
    return carry._replace(slopes=kept)


class _Rows(NamedTuple):
    """In order toward one end of a column, whose range is from -1 to 0."""

    places: Floats
    effects: Floats
    residuals: Floats
    masses: Floats


def _tried(rows: _Rows, bend: float) -> _End:
    places, effects, residuals, masses = rows
    count = len(places)
    cuts = np.unique(places.searchsorted(places[(CUTS * count).astype(int)], "right"))
    cuts = np.unique(np.minimum(cuts, places.searchsorted(places[-1])))
    cuts = cuts[(cuts > 1) & (places[cuts - 1] > places[0])]
    if not len(cuts):
        return _End(0.0, doubt=float(np.ptp(effects)) ** 2)
    x, y = _bent(places, bend), effects + residuals
    x -= x[count // 2]
    running = np.zeros((7, count + 1))
    terms = np.array([np.ones(count), x, y, x * x, x * y, y * y, residuals**2])
    np.cumsum(terms * masses, axis=1, out=running[:, 1:])

    # Slopes by window: up to each cut and, last, through all the rows.
    stops = np.append(cuts, count)
    starts = places.searchsorted(places[((1 - WINDOWS[:, None]) * stops).astype(int)])
    starts = np.minimum(
        starts, places.searchsorted(places[places.searchsorted(places[stops - 1]) - 1])
    )
    n, sx, sy, sxx, sxy, _, _ = running[:, None, stops] - running[:, starts]
    slopes = (sxy - sx * sy / n) / np.maximum(sxx - sx * sx / n, 1e-13 * n)

    # Sums over the held-out rows, measured from the trend's own point at each cut.
    n, sx, sy, sxx, sxy, syy, in_range = running[:, [-1]] - running[:, cuts]
    x0, y0 = x[cuts - 1], effects[cuts - 1]
    sxx = np.maximum(sxx - 2 * x0 * sx + n * x0 * x0, 1e-30)
    sxy, syy = sxy - x0 * sy - y0 * sx + n * x0 * y0, syy - 2 * y0 * sy + n * y0 * y0
    noise = NOISE * running[-1, -1] / running[0, -1] + 1e-30
    roots = np.sqrt(sxy * sxy / sxx + noise)  # of what the best line in hindsight would gain
    score, slope, gains = CONVINCING, 0.0, np.zeros(len(cuts))
    for window, handicap in zip(slopes, np.where(WINDOWS < 1, HANDICAP, 1), strict=True):
        gained = 2 * window[:-1] * sxy - window[:-1] ** 2 * sxx
        own = 1 - handicap * (1 - float((gained / roots).sum() / roots.sum()))
        if own > score + 1e-6 and gained[-1] > -noise:
            score, slope, gains = own, window[-1], gained
    tried = float(np.sqrt(sxx[-1] / n[-1]))
    missed = np.maximum(syy - gains - in_range, 0) / (sxx + tried * np.abs(sx - n * x0))
    doubt = missed.mean() + (LEAST_DOUBT * slopes[1, -1]) ** 2
    reach = REACH * -places[cuts[0] - 1] / (places[cuts[0] - 1] - places[0])
    return _End(score, bend, slope, reach, doubt, tried)


def _bounds(targets: Floats) -> Floats:
    """A target is never carried below 0 if it is never there, nor past an end where it piles up."""
    levels, counts = np.unique(targets, return_counts=True)
    if len(levels) <= FEW_LEVELS:
        return levels[[0, -1]]
    piled = counts[[0, -1]] > np.maximum(2 * counts[[1, -2]], len(targets) / 50 + 2)
    return np.where(piled, levels[[0, -1]], [0 if levels[0] >= 0 else -np.inf, np.inf])
