"""Turns rows of numbers into coordinates: angles, directions and places on the globe."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.distance.metrics import DistanceSettings, Recipe
from knnreg.distance.minkowski import CATEGORY, CYCLIC, NUMBER, SPHERE, SPHERE_REST
from knnreg.errors import DataError, NameRow, SettingError, quoted
from knnreg.tables.schema import Schema

EARTH_RADIUS = 6371.0088  # kilometers, the mean
MISSING_LEVEL = -2.0


@dataclass(frozen=True)
class Placement:
    """Coordinate j comes from column j, and a place on the globe adds one more at the end."""

    kinds: Ints
    periods: Floats
    missing_is_level: bool
    globe: tuple[int, int] | None  # the columns of latitude and longitude
    degrees: bool
    embedding: str | None
    matrix: Floats | None  # multiplies each row
    center: Floats | None  # is taken from it first

    @property
    def sphere(self) -> list[int]:
        """The three coordinates of a place."""
        return [*self.globe, len(self.kinds) - 1] if self.globe else []

    @cached
    def _changed(self) -> tuple[Ints, Ints]:
        leveled = (self.kinds == CATEGORY) & self.missing_is_level
        return np.flatnonzero(leveled), np.flatnonzero(self.kinds == CYCLIC)

    def coordinates(self, values: Floats, name_row: NameRow) -> Floats:
        """May return `values` itself, which it never changes."""
        if self.matrix is not None and self.center is not None:
            # Unlike a matrix product, this gives a row the same bits in a batch of any size.
            return np.einsum("ij,jk->ik", values - self.center, self.matrix)
        if self.embedding in ("direction", "centered direction"):
            return self._directions(values, name_row)
        leveled, cyclic = self._changed
        if len(leveled) and np.isnan(values).any():
            values = np.where(
                np.isnan(values) & (self.kinds[: values.shape[1]] == CATEGORY),
                MISSING_LEVEL,
                values,
            )
        if len(cyclic):
            values = values.copy()
            values[:, cyclic] %= self.periods[cyclic]
        return self._on_globe(values, name_row) if self.globe else values

    def _directions(self, values: Floats, name_row: NameRow) -> Floats:
        if self.embedding == "centered direction":
            values = values - values[:, :1]
            values = values - np.average(values, 1, _squared(self.matrix), keepdims=True)
        if self.matrix is not None:
            values = values * self.matrix
        with np.errstate(over="ignore"):
            lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        extreme = np.flatnonzero(~((lengths > 1e-140) & (lengths < 1e140)))
        lengths[extreme] = np.hypot.reduce(values[extreme], axis=1, initial=0)
        usable = (lengths > 0) & (lengths < np.inf)
        if not usable.all():
            row = usable.argmin()
            raise no_direction(name_row(int(row)), self.embedding == "centered direction")
        return values / lengths[:, None]

    def _on_globe(self, values: Floats, name_row: NameRow) -> Floats:
        latitude, longitude = (values[:, column] for column in self.sphere[:2])
        if self.degrees:
            outside = (np.abs(latitude) > 90) | (np.abs(longitude) > 360)
            if outside.any():
                row = outside.argmax()
                raise DataError(
                    f"Latitude {latitude[row]:g} and longitude {longitude[row]:g} in "
                    f"{name_row(int(row))} are not a place. Give degrees, with latitude first."
                )
            latitude, longitude = np.radians(latitude), np.radians(longitude)
        placed = np.empty((len(values), values.shape[1] + 1))
        placed[:, :-1] = values
        x, y, z = self.sphere
        placed[:, x], placed[:, y], placed[:, z] = on_sphere(latitude, longitude)
        return placed


def on_sphere(latitude: Floats, longitude: Floats) -> tuple[Floats, Floats, Floats]:
    """Unit vectors, from radians. Half a place is a missing place."""
    ring = np.cos(latitude)
    return ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude) + 0 * longitude


def no_direction(row: str, centered: bool = False) -> DataError:
    fault = "A constant vector" if centered else "A zero vector"
    return DataError(f"{fault} in {row} has no direction to compare. Drop the row.")


def _squared(values: Floats | None) -> Floats | None:
    return None if values is None else values * values


def plan_placement(
    schema: Schema, settings: DistanceSettings, weights: Floats, sample: Floats
) -> Placement:
    """`sample` is some of the training rows."""
    recipe = settings.recipe
    assert recipe is not None
    kinds = np.full(len(schema), NUMBER)
    periods = np.full(len(schema), np.inf)
    kinds[schema.of_kind("category")] = CATEGORY
    for name, period in (settings.cyclic or {}).items():
        j = _plain_column(schema, name, "cyclic", kinds)
        kinds[j], periods[j] = CYCLIC, period
    globe = _globe(schema, settings, recipe, kinds)
    if globe:
        kinds = np.append(kinds, SPHERE_REST)
        periods = np.append(periods, np.inf)
    matrix = center = None
    if recipe.embedding == "whitened":
        matrix = _whitening(settings, len(schema))
        center = np.median(sample, axis=0)
    elif recipe.embedding and (weights != 1).any():
        matrix = np.sqrt(weights)
    leveled = settings.missing == "allow" and not recipe.shared
    degrees = recipe.embedding != "globe"
    return Placement(kinds, periods, leveled, globe, degrees, recipe.embedding, matrix, center)


def _plain_column(schema: Schema, name: Any, setting: str, kinds: Ints) -> int:
    j = schema.place(name, setting)
    if kinds[j] != NUMBER or schema.columns[j].kind not in ("number", "ordered", "empty"):
        raise SettingError(
            f"{setting} names {schema.label(j)}, which must hold numbers and have no other role."
        )
    return j


def _globe(
    schema: Schema, settings: DistanceSettings, recipe: Recipe, kinds: Ints
) -> tuple[int, int] | None:
    pair = settings.geographic
    if recipe.embedding == "globe":
        if len(schema) != 2:
            raise DataError(
                "Haversine distance only valid in 2 dimensions: latitude and longitude, in "
                "radians. To combine a place with other columns, use `geographic`."
            )
        pair = (0, 1) if schema.names is None else schema.names
    if pair is None:
        return None
    places = []
    for name, kind in zip(pair, (SPHERE, SPHERE_REST), strict=True):
        places.append(_plain_column(schema, name, "geographic", kinds))
        kinds[places[-1]] = kind
    return places[0], places[1]


def _whitening(settings: DistanceSettings, width: int) -> Floats:
    """A matrix W with W W' equal to the inverse covariance."""
    name = "VI" if settings.parameter("VI") is not None else "V"
    matrix = metric_array(settings, name, (width, width))
    try:
        inverse = matrix if name == "VI" else np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        raise SettingError('metric_params["V"] is singular. Give "VI", a pseudoinverse.') from None
    units = np.sqrt(np.abs(inverse.diagonal()))  # so that columns in any units keep their digits
    units[units == 0] = 1
    sizes, axes = np.linalg.eigh((inverse + inverse.T) / 2 / units / units[:, None])
    if sizes[0] < -1e-9 * sizes[-1]:
        raise SettingError(f'metric_params["{name}"] is not positive semidefinite.')
    return np.ascontiguousarray(units[:, None] * axes * np.sqrt(np.maximum(sizes, 0)))


def metric_array(settings: DistanceSettings, name: str, shape: tuple[int, ...]) -> Floats:
    given = settings.parameter(name)
    array = np.asarray(np.nan if given is None else given, np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise SettingError(
            f'metric={quoted(settings.metric)} needs metric_params["{name}"]: finite numbers, '
            f"with shape {shape}."
        )
    return array
