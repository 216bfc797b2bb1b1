"""Takes a distance apart, column by column."""

import numpy as np

from knnreg.arrays import Floats, Index
from knnreg.distance.minkowski import CATEGORY, CYCLIC, SPHERE, SPHERE_REST, Pair, gap
from knnreg.distance.space import Geometry, QueryPoints
from knnreg.explain.working import Part
from knnreg.neighbors.index import NeighborIndex
from knnreg.neighbors.nearby import Batch
from knnreg.tables.times import TIME_KINDS

KINDS = {CATEGORY: "category", CYCLIC: "cyclic", SPHERE: "place"}


def pair_with(queries: QueryPoints, points: Floats) -> Pair:
    """The first query, with each of some points."""
    gappy = len(queries.blanks) > 0
    return Pair(
        points.T, queries.points[0], queries.factors[0], queries.blanks[0] if gappy else None, gappy
    )


def parts_of(index: NeighborIndex) -> list[Part]:
    """None, if the metric has no part for each column."""
    geometry = index.encoder.geometry
    if geometry is None or not len(index.encoder.sources):
        return []
    return [_part(index, geometry, j) for j in np.flatnonzero(geometry.metric.kinds != SPHERE_REST)]


def measure_parts(parts: list[Part], batch: Batch, values: Floats) -> tuple[Floats, Floats]:
    """Each row's gap from the query in each part, and the parts' shares of its distance."""
    encoder, geometry = batch.encoder, batch.encoder.geometry
    if geometry is None or not parts:
        return np.empty((len(values), 0)), np.empty((len(values), 0))
    metric, points = geometry.metric, encoder.points(values)
    pair = pair_with(batch.points, points)
    coordinates = np.flatnonzero(metric.kinds != SPHERE_REST)
    with np.errstate(all="ignore"):
        weighted = np.column_stack([gap(metric, pair, j, False) for j in coordinates])
        largest = weighted.max(axis=1, keepdims=True)
        terms = np.nan_to_num(weighted / largest) ** metric.p
    gaps = weighted / np.array([part.weight for part in parts]) ** (1 / encoder.settings.power)
    if geometry.recipe.shared:
        gaps[np.isnan(points - batch.points.points)[:, coordinates]] = np.nan
    return gaps, terms / np.maximum(terms.sum(axis=1, keepdims=True), 1)


def _part(index: NeighborIndex, geometry: Geometry, j: Index) -> Part:
    encoder, schema = index.encoder, index.encoder.schema
    seen, column = int(geometry.used[j]), int(encoder.sources[j])
    kind = KINDS.get(int(geometry.metric.kinds[j]), "number")
    name = "trend" if column < 0 else encoder.fields.title(column)
    if kind == "number" and encoder.lens is not None:
        kind = "transformed"
        if column >= 0 and seen >= len(schema):
            name += " effect"
    elif kind == "number" and schema.columns[column].kind in TIME_KINDS:
        kind = "time"
    origin = 0.0
    if kind in ("number", "time") and np.isnan(geometry.fixed_spreads[seen]):
        if geometry.scale == "minmax":
            origin = index.summary.extent.low[column]
        elif geometry.scale in ("standard", "sample"):
            origin = index.summary.moments.mean[column]
        else:
            origin = np.nanmedian(index.data.values[:, column])
    weight, spread = float(geometry.weights[seen]), float(geometry.spreads[seen])
    return Part(name, column, kind, weight, float(origin), spread)
