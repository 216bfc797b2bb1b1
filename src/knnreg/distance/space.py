"""Fits the geometry to the training rows, and places any rows in it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.column_weights import column_weights
from knnreg.distance.leave_one_out import SummaryWithoutEach
from knnreg.distance.metrics import DistanceSettings, Recipe
from knnreg.distance.minkowski import CATEGORY, CYCLIC, EPS, SPHERE_REST, Metric
from knnreg.distance.placement import EARTH_RADIUS, Placement, plan_placement
from knnreg.distance.scaling import SCALES, Spreads, minmax
from knnreg.distance.summary import ArraySummary, Figures, Summary
from knnreg.errors import DataError, NameRow, SettingError
from knnreg.tables.schema import Schema
from knnreg.tables.times import DAY, TIME_KINDS

BLOCK = 1 << 16  # cells whose leave-one-out figures are worked out at once
MAX_FACTOR_ERROR = 2.0**-20
NO_BLANKS = np.empty((0, 1))


class QueryPoints(NamedTuple):
    points: Any  # an array, or a sparse matrix
    factors: Floats  # one row for all, or one for each if `own_factors`
    blanks: Floats = NO_BLANKS  # for each, the gaps across missing cells; empty if there are none
    own_factors: bool = False  # leaving a row out changes the scaling that its query sees

    def of(self, rows: slice | Ints) -> "QueryPoints":
        factors = self.factors[rows] if self.own_factors else self.factors
        blanks = self.blanks[rows] if len(self.blanks) else self.blanks
        points, factors, blanks = map(_contiguous, (self.points[rows], factors, blanks))
        return QueryPoints(points, factors, blanks, self.own_factors)


def _contiguous(part: Any) -> Any:
    return np.require(part, requirements=["C", "W"]) if isinstance(part, np.ndarray) else part


@dataclass(frozen=True)
class Geometry:
    """`weights` and `spreads` have an entry for every coordinate, and `metric` for those `used`."""

    recipe: Recipe
    scale: str | None
    placement: Placement
    summary: Summary
    weights: Floats
    fixed_spreads: Floats  # NaN where the data decide
    spreads: Floats
    used: Ints
    metric: Metric
    gappy: Flags  # which of the used coordinates have gaps in the training rows

    @property
    def columns(self) -> Ints:
        """The column behind each used coordinate. A place belongs to its latitude."""
        sphere = self.placement.sphere
        return np.where(np.isin(self.used, sphere), sphere[0], self.used) if sphere else self.used

    def points(self, values: Floats, name_row: NameRow) -> Floats:
        return self.select(self.placement.coordinates(values, name_row))

    def select(self, coordinates: Floats) -> Floats:
        if self._all_used:
            return coordinates
        if not len(self.used):  # with no column to tell them apart, all rows are at one point
            return np.zeros((len(coordinates), 1))
        return coordinates.take(self.used, axis=1)

    def queries(self, points: Floats, *, gaps: bool) -> QueryPoints:
        blanks = NO_BLANKS
        if gaps and (self._any_gappy or np.isnan(points).any()):
            blanks = self._blanks(points, lambda: self._typical)
        return QueryPoints(points, self.metric.factors[None], blanks)

    def held_out(self, coordinates: Floats, counts: Floats | None, rows: Ints) -> QueryPoints:
        """Some training rows as queries, each under the geometry of a fit without it."""
        queries = QueryPoints(self.select(coordinates[rows]), self.metric.factors[None])
        if not len(self.used) or not (self.scale or self._any_gappy):
            return queries
        step = max(1, BLOCK // len(coordinates))
        blocks = [self.used[start : start + step] for start in range(0, len(self.used), step)]
        each = [SummaryWithoutEach(coordinates.take(b, axis=1), counts, rows) for b in blocks]
        if self._any_gappy:
            blanks = self._blanks(
                queries.points,
                lambda: np.concatenate([summary.moments[1:] for summary in each], axis=-1),
            )
            queries = queries._replace(blanks=blanks)
        if self.scale:
            fixed = [self.fixed_spreads[block] for block in blocks]
            keep = self.recipe.shared
            sizes = [
                _spreads(self.scale, *pair, keep).sizes for pair in zip(each, fixed, strict=True)
            ]
            spreads = _pool_sphere(np.hstack(sizes), self._sphere)
            factors = _factors(self.weights[self.used], spreads, self.metric.p)
            queries = queries._replace(factors=factors, own_factors=True)
        return queries

    def detached(self, *, gaps: bool) -> "Geometry":
        """The same geometry, with no hold on the training rows."""
        return replace(self, summary=Figures(moments=self.summary.moments if gaps else None))

    def predictors(self, queries: QueryPoints) -> Ints:
        """How many columns count, for each row of the factors."""
        return np.maximum((queries.factors > 0).sum(axis=1) - bool(self._sphere), 1)

    def typical_gaps(self, points: Floats) -> Floats:
        """In each coordinate, the root mean square gap between two of these points."""
        gaps = ArraySummary(points, None).moments.deviation * 2**0.5
        for j in np.flatnonzero(self.metric.kinds == CATEGORY):
            shares = np.unique(points[:, j], return_counts=True)[1] / len(points)
            gaps[j] = np.sqrt(np.maximum(1 - shares @ shares, 0))
        gaps = np.nan_to_num(gaps * self.metric.factors)
        return gaps / (gaps.max() or 1)

    @cached
    def _all_used(self) -> bool:
        return np.array_equal(self.used, np.arange(len(self.weights)))

    @cached
    def _any_gappy(self) -> bool:
        return bool(self.gappy.any())

    @cached
    def _sphere(self) -> list[int]:
        return np.flatnonzero(np.isin(self.used, self.placement.sphere)).tolist()

    @cached
    def _typical(self) -> Floats:
        return np.array(self.summary.moments[1:])[:, self.used]

    def _blanks(self, points: Floats, typical: Callable[[], Floats]) -> Floats:
        """A missing number is as far from the query as a random value of its column would be.

        That is the root mean square gap: hypot(query - mean, deviation). Where it is the query's
        cell that is missing, it too is a random value, and the gap is the same for every row.
        """
        if self.recipe.shared:
            return np.zeros(points.shape)
        mean, deviation = typical()
        missing = np.isnan(points)
        needed = np.flatnonzero(self.gappy | missing.any(axis=0))
        mean, deviation = mean[..., needed], deviation[..., needed]
        blanks = np.zeros(points.shape)
        offsets = np.where(missing[:, needed], deviation, points[:, needed] - mean)
        blanks[:, needed] = np.nan_to_num(np.hypot(offsets, deviation))
        blanks = _pool_sphere(blanks, self._sphere)
        kinds = self.metric.kinds
        blanks[:, kinds == CYCLIC] = self.metric.periods[kinds == CYCLIC] / 12**0.5
        blanks[:, kinds == SPHERE_REST] = 0
        blanks[:, kinds == CATEGORY] = 1
        return blanks


def fit_geometry(
    schema: Schema,
    values: Floats,
    counts: Floats | None,
    settings: DistanceSettings,
    name_row: NameRow,
) -> tuple[Geometry, Floats]:
    """The geometry, and the training rows as points in it."""
    weights = column_weights(schema, settings)
    sample = values[:: max(1, len(values) // 64)]
    placement = plan_placement(schema, settings, weights, sample)
    coordinates = placement.coordinates(values, name_row)
    geometry = geometry_of(schema, settings, placement, ArraySummary(coordinates, counts))
    points = geometry.select(coordinates)
    if coordinates is not values and coordinates is not points:  # so that they can be freed
        geometry = geometry.detached(gaps=settings.reading.gaps)
    return geometry, points


def geometry_of(
    schema: Schema, settings: DistanceSettings, placement: Placement, summary: Summary
) -> Geometry:
    recipe, p, sphere = settings.recipe, settings.power, placement.sphere
    assert recipe is not None
    scale, weights = _scale(schema, settings, recipe), _weights(schema, settings, placement)
    fixed = _fixed_spreads(schema, placement, scale)
    spreads, errors = _spreads(scale, summary, fixed, recipe.shared)
    spreads = _pool_sphere(spreads, sphere)
    counts = (weights > 0) & ((spreads > 0) | recipe.shared)
    if "empty" in schema.kinds and not recipe.shared:
        counts[schema.of_kind("empty")] = False
    used = np.flatnonzero(counts)
    if sphere:  # it comes last, and whole or not at all
        used = np.setdiff1d(used, sphere)
        used = np.append(used, sphere) if counts[sphere].all() else used
    factors = _factors(weights[used], spreads[used], p)
    in_range = (factors > 1e-305) & (factors < 1e305)
    beyond = used[(spreads[used] > 0) & ~in_range]
    if len(beyond):
        j = beyond[0]
        raise DataError(
            f"With its weight and spread, {schema.label(min(j, len(schema) - 1))} is beyond the "
            "range of float64. Change its unit or its weight."
        )

    # Rounding in a factor matters only beside another column's.
    factor_errors = np.zeros(len(used))
    if len(used) > 1 and (factors != 1).any():
        own = np.nan_to_num(errors[used]) / np.where(factors > 0, spreads[used], np.inf)
        factor_errors = np.minimum(own, MAX_FACTOR_ERROR) + 4 * EPS / min(p, 1)
    kinds = placement.kinds[used]
    shares = weights[used] * (kinds != SPHERE_REST) if recipe.shared else np.empty(0)
    value_errors = _value_errors(placement, summary)[used]
    lone_place = sphere and len(used) == 3 and not recipe.shared  # one gap: any p gives the same
    metric = Metric(
        2.0 if lone_place else p,
        kinds,
        factors,
        factor_errors,
        value_errors,
        placement.periods[used],
        shares,
    )
    gappy = summary.gappy[used] if settings.reading.gaps else np.zeros(len(used), bool)
    if not len(used):
        one, zero = np.ones(1), np.zeros(1)
        metric = Metric(p, np.zeros(1, kinds.dtype), one, zero, zero, one * np.inf, np.empty(0))
        gappy = np.zeros(1, bool)
    return Geometry(recipe, scale, placement, summary, weights, fixed, spreads, used, metric, gappy)


def _scale(schema: Schema, settings: DistanceSettings, recipe: Recipe) -> str | None:
    if settings.metric == "gower":
        return "minmax"
    if not recipe.scaled:
        return None
    if settings.scale != "auto":
        return settings.scale
    plain = schema.kinds <= {"number", "boolean", "empty"}
    return None if plain or recipe.shared else "minmax"


def _weights(schema: Schema, settings: DistanceSettings, placement: Placement) -> Floats:
    weights, recipe = column_weights(schema, settings), settings.recipe
    assert recipe is not None
    if recipe.embedding:  # it has taken the weights in already
        return np.ones(len(placement.kinds))
    total = weights.sum()
    if placement.globe:
        given = {*weights[list(placement.globe)].tolist()} - {1.0}
        if len(given) > 1:
            raise SettingError("Latitude and longitude are one place. Give them one weight.")
        weight = given.pop() if given else 1.0
        total = np.delete(weights, placement.globe).sum() + weight
        weights = np.append(weights, 0)
        weights[placement.sphere] = weight
    return weights / total if recipe.averaged else weights


def _fixed_spreads(schema: Schema, placement: Placement, scale: str | None) -> Floats:
    fixed = np.full(len(placement.kinds), np.nan if scale else 1.0)
    if schema.kinds != {"number"}:
        for j, column in enumerate(schema.columns):
            if column.kind in ("category", "boolean"):
                fixed[j] = 1.0
            elif column.kind in TIME_KINDS and not scale:
                fixed[j] = DAY
    if scale:
        cyclic = placement.kinds == CYCLIC
        fixed[cyclic] = placement.periods[cyclic] * SCALES[scale].of_cycle
    elif placement.globe:  # the three are pooled, as the sides of a cube
        fixed[placement.sphere] = (1 / EARTH_RADIUS if placement.degrees else 1) / 3**0.5
    return fixed


def _spreads(scale: str | None, summary: Summary, fixed: Floats, keep_constant: bool) -> Spreads:
    if scale is None:
        return Spreads(fixed, np.zeros(len(fixed)))
    measured = np.isnan(fixed)
    sizes, errors = (SCALES[scale].spreads if measured.any() else minmax)(summary)
    fixed = np.where((sizes > 0) | keep_constant, fixed, 0)
    return Spreads(np.where(measured, sizes, fixed), np.where(measured, errors, 0))


def _pool_sphere(sizes: Floats, sphere: list[int]) -> Floats:
    """A place has one size: the diagonal of the sizes of its three coordinates."""
    if sphere:
        sizes = sizes.copy()
        sizes[..., sphere] = np.hypot.reduce(sizes[..., sphere], axis=-1, keepdims=True)
    return sizes


def _factors(weights: Floats, spreads: Floats, p: float) -> Floats:
    with np.errstate(over="ignore", under="ignore", divide="ignore", invalid="ignore"):
        return np.where(spreads > 0, weights ** (1 / p) / spreads, 0.0)


def _value_errors(placement: Placement, summary: Summary) -> Floats:
    errors = np.where(placement.kinds == CYCLIC, 8 * EPS * placement.periods, 0.0)
    if placement.globe:
        errors[placement.globe[0]] = 16 * EPS
    elif placement.embedding == "whitened":
        assert placement.matrix is not None
        assert placement.center is not None
        reach = np.abs(summary.extent[:2]).max()
        errors += 2 * EPS * (reach + np.abs(placement.center) @ np.abs(placement.matrix))
    elif placement.embedding:
        errors += (4 if placement.embedding == "direction" else 16) * EPS / len(errors) ** 0.5
    return errors
