"""Joins a geometry to a search: each locator turns rows into queries for a searcher of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knnreg.adjustment.lens import Lens
from knnreg.arrays import Flags, Floats, Ints
from knnreg.errors import DataError, SettingError, quoted
from knnreg.geometry.distance import CATEGORY
from knnreg.geometry.duplicates import Duplicates, collapse
from knnreg.geometry.pairwise import check_distances, measure_for
from knnreg.geometry.placement import MISSING_LEVEL, NameRow, no_direction
from knnreg.geometry.space import Geometry, Queries, fit_geometry
from knnreg.search.contract import Searcher, Space
from knnreg.search.measured import Measured
from knnreg.search.planner import TREES, Planner
from knnreg.segments import Segments
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse

DENSE_ONLY = ("categorical", "column_weights", "cyclic", "geographic", "adjust")
NO_FACTORS = np.ones((1, 1))
training_row: NameRow = "X row {}".format


@dataclass(frozen=True)
class Locator:
    """As it stands it serves any metric that measures the rows themselves."""

    data: Dataset
    settings: Settings
    searcher: Searcher
    duplicates: Duplicates | None

    def queries(self, values: Any, name_row: NameRow) -> Queries:
        if self.settings.metric == "precomputed":
            check_distances(values, name_row)
        return Queries(values, NO_FACTORS)

    def held_out(self, rows: Ints) -> Queries:
        """Training rows as queries, each as a fit without it would see it."""
        return self.queries(self.data.values[rows], training_row)

    def check_addition(self, rows: Dataset) -> None:
        """Raise now what a fit with these rows added would raise later."""
        self.queries(rows.values, training_row)

    def blank(self, queries: Queries) -> Flags | None:
        """Which queries have nothing to compare; None if none can."""
        return None

    def predictors(self, queries: Queries) -> Ints:
        return np.array([len(self.data.schema)])

    def reported(self, distances: Floats) -> Floats:
        """The metric's own distances, from the searcher's."""
        squared = self.settings.recipe and self.settings.recipe.squared
        if not squared:
            return distances
        with np.errstate(over="ignore"):
            return squared * distances * distances

    def searched(self, distances: Floats) -> Floats:
        squared = self.settings.recipe and self.settings.recipe.squared
        return np.sqrt(distances / squared) if squared else distances

    def importance(self) -> Floats:
        """Each column's share of the distance between two typical rows."""
        return np.full(len(self.data.schema), 1 / len(self.data.schema))


@dataclass(frozen=True)
class PointLocator(Locator):
    """For the metrics that are Minkowski distances between points."""

    geometry: Geometry
    lens: Lens | None

    def seen(self, values: Floats) -> Floats:
        return values if self.lens is None else self.lens.view(values)

    def queries(self, values: Floats, name_row: NameRow) -> Queries:
        return self.geometry.queries(
            self.geometry.points(self.seen(values), name_row), gaps=self._gaps
        )

    def held_out(self, rows: Ints) -> Queries:
        geometry, data = self.geometry, self.data
        if self.lens is not None:
            points = geometry.points(self.lens.held_out(data, rows), training_row)
            return geometry.queries(points, gaps=self._gaps)
        coordinates = geometry.placement.coordinates(data.values, training_row)
        return geometry.held_out(coordinates, data.counts, rows)

    def blank(self, queries: Queries) -> Flags | None:
        if not self._gaps or not len(self.geometry.used):
            return None
        missing: Any = np.isnan(queries.points)
        if self._categories.any():
            missing |= (queries.points == MISSING_LEVEL) & self._categories
        return missing.all(axis=1) if missing[:, 0].any() else None

    def predictors(self, queries: Queries) -> Ints:
        return self.geometry.predictors(queries)

    @property
    def columns(self) -> Ints:
        """The table's column behind each coordinate; negative for the trend's whole estimate."""
        columns = self.geometry.columns
        return columns if self.lens is None else self.lens.sources[columns]

    def importance(self) -> Floats:
        geometry, width = self.geometry, len(self.data.schema)
        if geometry.recipe.embedding or not len(geometry.used):
            return super().importance()
        values = self.data.weighty.values
        sample = values[:: -(-len(values) // 2000)]
        points = geometry.points(self.seen(sample), training_row)
        sizes = geometry.typical_gaps(points) ** min(geometry.metric.p, 2)
        columns = self.columns
        shares = np.bincount(columns[columns >= 0], sizes[columns >= 0], width)
        if self.lens is not None and (columns < 0).any():
            effects = sum(trend.effects(sample).std(axis=0) for trend in self.lens.trends)
            shares = shares + sizes[columns < 0].sum() * effects / (np.sum(effects) or 1)
        return shares / (shares.sum() or 1)

    @cached_property
    def _gaps(self) -> bool:
        return self.settings.reading.gaps

    @cached_property
    def _categories(self) -> Flags:
        return self.geometry.metric.kinds == CATEGORY


@dataclass(frozen=True)
class SparseLocator(Locator):
    def queries(self, values: Any, name_row: NameRow) -> Queries:
        return Queries(_sparse_points(values, self.settings, name_row), NO_FACTORS)


def locate(
    data: Dataset,
    settings: Settings,
    lens: Lens | None = None,
    geometry: Geometry | None = None,
    name_row: Callable[[int], str] = training_row,
) -> Locator:
    """The geometry is fitted to the data, unless it is given."""
    recipe = settings.recipe
    if not (recipe and recipe.mixed):
        _require_numbers(data, settings)
    if (
        is_sparse(data.values)
        and isinstance(settings.metric, str)
        and settings.metric != "precomputed"
    ):
        return _locate_sparse(data, settings)
    if recipe is None:
        return _locate_pairwise(data, settings)
    values = data.values if lens is None else lens.view(data.values)
    if geometry is not None:
        points = geometry.points(values, name_row)
    elif lens is None:
        geometry, points = fit_geometry(data.schema, values, data.counts, settings, name_row)
    else:
        seen = lens.settings(settings)
        geometry, points = fit_geometry(lens.seen_schema, values, data.counts, seen, name_row)
    points, duplicates = collapse(points, always=settings.algorithm == "hnsw")
    space = Space(points, geometry.metric, geometry.gappy)
    searcher: Searcher
    if settings.algorithm == "hnsw":
        from knnreg.search.hnsw import Graph

        searcher = Graph(space, settings.weighting.rows_needed, settings.recall)
    else:
        searcher = Planner(space, settings.algorithm)
    return PointLocator(data, settings, searcher, duplicates, geometry, lens)


def _require_numbers(data: Dataset, settings: Settings) -> None:
    if not data.schema.kinds <= {"number", "boolean", "ordered"}:
        j = next(
            j
            for j, each in enumerate(data.schema.columns)
            if each.kind not in ("number", "boolean", "ordered")
        )
        raise DataError(
            f"metric={quoted(settings.metric)} compares only numbers, and {data.schema.label(j)} "
            'holds something else. Use "euclidean" or "gower".'
        )


def _locate_pairwise(data: Dataset, settings: Settings) -> Locator:
    values, (rows, columns) = data.values, data.values.shape
    if is_sparse(values) and settings.metric != "precomputed":
        columns = 1 + values.nnz // rows
    if settings.metric != "precomputed":
        points, duplicates = (values, None) if is_sparse(values) else collapse(values)
        threaded = not callable(settings.metric) and settings.metric != "pyfunc"
        searcher = Measured(measure_for(settings, points), points.shape[0], columns, threaded)
        return Locator(data, settings, searcher, duplicates)
    check_distances(values, training_row)
    if rows != columns:
        raise DataError(f"Precomputed matrix must be square. Input is a {rows}x{columns} matrix.")
    if settings.algorithm in TREES:
        raise SettingError(f'Metric "precomputed" not valid for algorithm="{settings.algorithm}".')
    width = 1 + values.nnz // rows if is_sparse(values) else rows
    return Locator(data, settings, Measured(None, rows, width, True), None)


def _locate_sparse(data: Dataset, settings: Settings) -> Locator:
    from knnreg.search.sparse import SparseSearch

    recipe = settings.recipe
    usable = recipe and (recipe.embedding == "direction" or (recipe.scaled and not recipe.shared))
    if not usable or settings.power == np.inf or settings.metric == "learned":
        raise SettingError(
            f"Metric '{settings.metric}' not valid for sparse input. Use \"cosine\", or a "
            "Minkowski distance with a finite p."
        )
    given = {name: getattr(settings, name) for name in DENSE_ONLY}
    given['metric_params["w"]'] = settings.parameter("w")
    given["scale"] = None if settings.scale == "auto" else settings.scale
    given['algorithm="hnsw"'] = settings.algorithm == "hnsw" or None
    for name in [name for name, value in given.items() if value is not None]:
        raise SettingError(f"{name} cannot be used with sparse input.")
    points = _sparse_points(data.values, settings, training_row)
    return SparseLocator(data, settings, SparseSearch(points, settings.power), None)


def _sparse_points(values: Any, settings: Settings, name_row: NameRow) -> Any:
    from knnreg.search.sparse import lengths

    if settings.metric != "cosine":
        return values
    sizes = lengths(values, 2)
    for row in np.flatnonzero(sizes == 0):
        raise no_direction(name_row(int(row)))
    directions = values.copy()
    directions.data /= Segments(values.indptr).spread(sizes)
    return directions
