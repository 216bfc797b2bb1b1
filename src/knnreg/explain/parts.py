"""Takes a distance apart, column by column."""

import numpy as np

from knnreg.arrays import Floats, Index, Ints
from knnreg.explain.explanation import Part
from knnreg.geometry.distance import CATEGORY, CYCLIC, SPHERE, SPHERE_REST, Pair, gap
from knnreg.geometry.space import Queries
from knnreg.geometry.summary import ArraySummary
from knnreg.locators import PointLocator, training_row
from knnreg.model import Model
from knnreg.sources import Batch
from knnreg.tables.times import TIME_KINDS

KINDS = {CATEGORY: "category", CYCLIC: "cyclic", SPHERE: "place"}


def pair_with(locator: PointLocator, queries: Queries, points: Floats) -> Pair:
    """The first query, with each of some points."""
    gappy = len(queries.blanks) > 0
    return Pair(
        points.T, queries.points[0], queries.factors[0], queries.blanks[0] if gappy else None, gappy
    )


def measure_parts(model: Model, batch: Batch, rows: Ints) -> tuple[list[Part], Floats, Floats]:
    """The parts; each row's gap in each; and their shares.

    None, if the metric has no such parts.
    """
    locator = model.locator
    if (
        not isinstance(locator, PointLocator)
        or not len(locator.geometry.used)
        or (locator.geometry.recipe.embedding not in (None, "globe"))
    ):
        return [], np.empty((len(rows), 0)), np.empty((len(rows), 0))
    geometry, metric = locator.geometry, locator.geometry.metric
    points = geometry.points(locator.seen(model.data.values[rows]), training_row)
    pair = pair_with(locator, batch.queries, points)
    coordinates = np.flatnonzero(metric.kinds != SPHERE_REST)
    with np.errstate(all="ignore"):
        weighted = np.column_stack([gap(metric, pair, j, False) for j in coordinates])
        largest = weighted.max(axis=1, keepdims=True)
        terms = np.nan_to_num(weighted / largest) ** metric.p
    if "parts" not in model.notes:
        model.notes["parts"] = [_part(model, locator, j) for j in coordinates]
    parts = model.notes["parts"]
    gaps = weighted / np.array([part.weight for part in parts]) ** (1 / model.settings.power)
    if geometry.recipe.shared:
        gaps[np.isnan(points - batch.queries.points)[:, coordinates]] = np.nan
    return parts, gaps, terms / np.maximum(terms.sum(axis=1, keepdims=True), 1)


def _part(model: Model, locator: PointLocator, j: Index) -> Part:
    geometry, schema = locator.geometry, model.data.schema
    seen, column = int(geometry.used[j]), int(locator.columns[j])
    kind = KINDS.get(int(geometry.metric.kinds[j]), "number")
    name = "trend" if column < 0 else schema.title(column)
    if kind == "place":
        name += ", " + schema.title(geometry.placement.sphere[1])
    elif kind == "number" and locator.lens is not None:
        kind, name = "learned", name + " effect" * (column >= 0 and seen >= len(schema))
    elif kind == "number" and schema.columns[column].kind in TIME_KINDS:
        kind = "time"
    origin = 0.0
    if kind in ("number", "time") and geometry.scale and np.isnan(geometry.fixed_spreads[seen]):
        values = model.data.values[:, column]
        summary = ArraySummary(values[:, None].copy(), model.data.counts)
        centers = {
            "minmax": lambda: summary.extent.low[0],
            "standard": lambda: summary.moments.mean[0],
        }
        origin = float(centers.get(geometry.scale, lambda: np.nanmedian(values))())
    return Part(
        name, column, kind, float(geometry.weights[seen]), origin, float(geometry.spreads[seen])
    )
