"""Turns rows into points, and says which column each coordinate stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Flags, Floats, Ints, evenly
from knnreg.caching import cached
from knnreg.distance.conditions import Conditions
from knnreg.distance.fields import Fields
from knnreg.distance.lens import Lens
from knnreg.distance.meridian import Meridian
from knnreg.distance.metrics import DistanceSettings
from knnreg.distance.minkowski import CATEGORY
from knnreg.distance.pairwise import check_distances
from knnreg.distance.placement import MISSING_LEVEL, no_direction
from knnreg.distance.space import Geometry, QueryPoints, fit_geometry
from knnreg.errors import DataError, NameRow, quoted
from knnreg.segments import Segments
from knnreg.tables.dataset import Dataset, Reading
from knnreg.tables.schema import Schema
from knnreg.tables.sparse import lengths
from knnreg.tables.table import is_sparse

SAMPLE = 2000  # rows, among which the typical gaps are measured
NO_FACTORS = np.ones((1, 1))
training_row: NameRow = "X row {}".format


@dataclass(frozen=True)
class Encoder:
    """Without a geometry, the rows themselves are measured: sparse ones, or under other metrics."""

    schema: Schema
    settings: DistanceSettings
    sparse: bool = False
    geometry: Geometry | None = None
    lens: Lens | None = None
    meridian: Meridian | None = None  # around which the longitudes of queries are written

    @classmethod
    def fit(
        cls, data: Dataset, settings: DistanceSettings, lens: Lens | None, name_row: NameRow
    ) -> tuple["Encoder", Any]:
        """The encoder, and the training rows as points."""
        schema = data.schema
        recipe = settings.recipe
        sparse = is_sparse(data.values)
        if not (recipe and recipe.mixed) and not schema.kinds <= {"number", "boolean", "ordered"}:
            kinds = [column.kind in ("number", "boolean", "ordered") for column in schema.columns]
            raise DataError(
                f"metric={quoted(settings.metric)} compares only numbers, and "
                f'{schema.label(kinds.index(False))} holds something else. Use "euclidean" or '
                '"gower".'
            )
        if sparse or recipe is None:
            encoder = cls(schema, settings, sparse)
            return encoder, encoder.points(data.values, name_row)
        seen = schema, data.values, data.counts, settings
        if lens is not None:
            seen = lens.seen_schema, lens.view(data.values), data.counts, lens.settings(settings)
        geometry, points = fit_geometry(*seen, name_row)
        return cls(schema, settings, False, geometry, lens), points

    @cached
    def conditions(self) -> Conditions | None:
        return Conditions.of(self.schema, self.settings)

    @cached
    def reading(self) -> Reading:
        return self.settings.reading

    def points(self, values: Any, name_row: NameRow = training_row) -> Any:
        if self.geometry is not None:
            seen = values if self.lens is None else self.lens.view(values)
            return self.geometry.points(seen, name_row)
        if self.reading.distances:
            check_distances(values, name_row)
        return _directions(values, name_row) if self.settings.metric == "cosine" else values

    def queries(self, values: Any, name_row: NameRow = training_row) -> QueryPoints:
        if self.geometry is None:
            return QueryPoints(self.points(values, name_row), NO_FACTORS)
        return self.geometry.queries(self.points(values, name_row), gaps=self.reading.gaps)

    def left_out(self, data: Dataset, rows: Ints) -> QueryPoints:
        """Training rows as queries, each as a fit without it would see it."""
        geometry = self.geometry
        if geometry is None:
            return self.queries(data.values[rows])
        if self.lens is not None:
            points = geometry.points(self.lens.held_out(data, rows), training_row)
            return geometry.queries(points, gaps=self.reading.gaps)
        coordinates = geometry.placement.coordinates(data.values, training_row)
        return geometry.held_out(coordinates, data.counts, rows)

    def blank(self, queries: QueryPoints) -> Flags | None:
        """Which queries have nothing to compare; None if all have something."""
        if not self.reading.gaps or self.geometry is None or not len(self.geometry.used):
            return None
        categories = self.geometry.metric.kinds == CATEGORY
        missing: Any = np.isnan(queries.points)
        if categories.any():
            missing |= (queries.points == MISSING_LEVEL) & categories
        if not missing[:, 0].any():
            return None
        blank = missing.all(axis=1)
        return blank if blank.any() else None

    def predictors(self, queries: QueryPoints, which: Ints) -> Ints:
        """How many columns count: for each of some queries, or one number for all."""
        if self.geometry is None:
            return np.array([len(self.schema)])
        counts = self.geometry.predictors(queries)
        return counts[which] if queries.own_factors else counts

    @cached
    def _squared(self) -> float:
        return self.settings.recipe.squared if self.settings.recipe else 0.0

    def reported(self, distances: Floats) -> Floats:
        """The metric's own distances, from those between points."""
        if not self._squared:
            return distances
        with np.errstate(over="ignore"):
            return self._squared * distances * distances

    def searched(self, distances: Floats) -> Floats:
        return np.sqrt(distances / self._squared) if self._squared else distances

    @cached
    def fields(self) -> Fields:
        return Fields(self.schema, self.geometry.placement.sphere[:2] if self.geometry else ())

    @cached
    def sources(self) -> Ints:
        """The field behind each coordinate; negative for the trend's whole estimate.

        It is empty if the distance has no part for each column, as a cosine has not.
        """
        if self.geometry is None or self.geometry.recipe.embedding not in (None, "globe"):
            return np.empty(0, int)
        columns = self.geometry.columns
        return columns if self.lens is None else self.lens.sources[columns]

    def column_shares(self, data: Dataset) -> Floats:
        """As `shares`, but latitude and longitude have half of their place's each."""
        return self.fields.halved(self.shares(data.thinned(SAMPLE)))

    def shares(self, data: Dataset) -> Floats:
        """Each field's share of the distance between two typical rows."""
        geometry = self.geometry
        sources = self.sources
        width = len(self.schema)
        if geometry is None or not len(sources):
            return self.fields.pooled(np.full(width, 1 / width))
        values = data.weighted.values
        sample = values[evenly(len(values), SAMPLE)]
        sizes = geometry.typical_gaps(self.points(sample)) ** min(geometry.metric.p, 2)
        shares = np.bincount(sources[sources >= 0], sizes[sources >= 0], width)
        if self.lens is not None and (sources < 0).any():
            effects = sum(trend.effects(sample).std(axis=0) for trend in self.lens.trends)
            shares = shares + sizes[sources < 0].sum() * effects / (np.sum(effects) or 1)
        return self.fields.pooled(shares / (shares.sum() or 1))


def _directions(values: Any, name_row: NameRow) -> Any:
    sizes = lengths(values, 2)
    if not sizes.all():
        raise no_direction(name_row(int(sizes.argmin())))
    directions = values.copy()
    directions.data /= Segments(values.indptr).spread(sizes)
    return directions
