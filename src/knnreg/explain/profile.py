"""What is usual in a training table, against which a query can be called unusual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import listing, quoted
from knnreg.explain import words
from knnreg.explain.parts import pair_with
from knnreg.geometry.distance import Pair, distance
from knnreg.geometry.summary import ArraySummary, Extent
from knnreg.locators import PointLocator, training_row
from knnreg.model import Model
from knnreg.retrieval import Want
from knnreg.sources import training_source
from knnreg.tables.columns import UNSEEN
from knnreg.tables.table import is_sparse

SAMPLE = 200  # rows
WORK = 3e7  # gaps that may be measured to find the usual distance, if no larger job is at hand
FAR = 2.0  # times the usual distance
SWAMPING = 0.95  # of the distance
CONCENTRATED = 0.7  # the nearest row's distance, as a share of a typical row's
FAR_OUTSIDE = 0.25  # of a column's range


@dataclass
class Profile:
    model: Model
    queries: int = 1

    @cached_property
    def has_columns(self) -> bool:
        return not is_sparse(self.model.data.values) and self.model.settings.metric != "precomputed"

    @cached_property
    def importance(self) -> Floats:
        return self.model.locator.importance()

    @cached_property
    def counting(self) -> Ints:
        """The columns that take part in the distance."""
        locator = self.model.locator
        if not isinstance(locator, PointLocator) or locator.geometry.recipe.embedding:
            return np.arange(len(self.model.data.schema) * self.has_columns)
        return np.unique(
            [*locator.columns[locator.columns >= 0], *locator.geometry.placement.sphere[:2]]
        ).astype(int)

    @cached_property
    def numeric(self) -> list[int]:
        schema = self.model.data.schema
        cyclic = schema.places(list(self.model.settings.cyclic or ()), "cyclic")
        unranged = ("category", "boolean", "empty")
        return [
            j
            for j in self.counting.tolist()
            if schema.columns[j].kind not in unranged and j not in cyclic
        ]

    @cached_property
    def extent(self) -> Extent:
        return ArraySummary(self.model.data.values, self.model.data.counts).extent

    @cached_property
    def sample(self) -> Ints:
        rows = len(self.model.data)
        return np.sort(np.random.default_rng(0).choice(rows, min(rows, SAMPLE), replace=False))

    @cached_property
    def sorted_sample(self) -> Floats:
        values = self.model.data.values
        return np.sort(values[:: -(-len(values) // 2000)], axis=0)

    @cached_property
    def sample_points(self) -> Floats | None:
        locator = self.model.locator
        if not isinstance(locator, PointLocator):
            return None
        return locator.geometry.points(
            locator.seen(self.model.data.values[self.sample]), training_row
        )

    @cached_property
    def nearest_distances(self) -> Floats:
        """From sampled rows to their nearest others.

        Empty where that would cost more than the job.
        """
        model, data = self.model, self.model.data
        affordable = int(max(WORK / np.prod(data.values.shape), self.queries))
        if len(data) < 5 or affordable < min(len(data), 20) or words.geometry_of(model) is None:
            return np.empty(0)
        source = training_source(model.locator, self.sample[:: -(-len(self.sample) // affordable)])
        source.lenient, source.nearest = True, np.full(source.size, np.nan)
        model.search(source, Want(1), model.training.by_row(2), lambda *_: None)
        return source.nearest[~np.isnan(source.nearest)]

    @cached_property
    def usual_distance(self) -> float:
        """Nearly every training row has another within this distance. 0 if that is not known."""
        return (
            float(np.quantile(self.nearest_distances, 0.99)) if len(self.nearest_distances) else 0.0
        )

    def typical_distance(self, pair: Pair) -> float:
        geometry = words.geometry_of(self.model)
        assert geometry is not None
        with np.errstate(all="ignore"):
            return float(
                np.median(self.model.locator.reported(distance(geometry.metric, pair, False)))
            )

    def swamping(self) -> tuple[str, str] | None:
        """A sentence on a column that supplies nearly all of an unscaled distance, and its name."""
        geometry, schema = words.geometry_of(self.model), self.model.data.schema
        if (
            geometry is None
            or geometry.scale
            or not geometry.recipe.scaled
            or len(self.counting) < 2
        ):
            return None
        j = int(self.importance.argmax())
        others = [schema.title(i) for i in self.counting if i != j and self.importance[i] > 0]
        if (
            self.importance[j] < SWAMPING
            or not others
            or self.model.settings.column_weights is not None
        ):
            return None
        share = words.percent(self.importance[j])
        return (
            f"{schema.title(j)} swamps {listing(others)}: unscaled, it supplies {share} of the "
            "distance.",
            schema.title(j),
        )

    def flags(self, values: Floats, nearest: Floats) -> dict[int, str]:
        """For the queries that are far off, the reason."""
        schema, notes = self.model.data.schema, {}
        usual = self.usual_distance
        for row in np.flatnonzero(nearest > FAR * usual if usual else []).tolist():
            notes[row] = "far from every training row"
        for j in reversed(self.numeric):
            low, high, column = self.extent.low[j], self.extent.high[j], values[:, j]
            room = (high - low) * FAR_OUTSIDE
            outside = np.flatnonzero((column < low - room) | (column > high + room)).tolist()
            notes |= dict.fromkeys(outside, f"far outside the training range of {schema.title(j)}")
        for j in reversed([j for j in self.counting if schema.columns[j].kind == "category"]):
            unseen = np.flatnonzero(values[:, j] == UNSEEN).tolist()
            notes |= dict.fromkeys(unseen, f"unseen level of {schema.title(j)}")
        return notes

    def table_cautions(self) -> list[str]:
        model, schema, cautions = self.model, self.model.data.schema, []
        if swamping := self.swamping():
            cautions.append(swamping[0])
        if self.has_columns:
            constant = [
                quoted(schema.title(j))
                for j in np.flatnonzero(~(self.extent.high > self.extent.low))
            ]
            if constant:
                cautions.append(
                    f"These columns never vary, so they tell nothing: {listing(constant)}."
                )
        locator, points = model.locator, self.sample_points
        if (
            isinstance(locator, PointLocator)
            and points is not None
            and len(self.nearest_distances) >= 20
        ):
            queries = locator.queries(model.data.values[self.sample[:20]], training_row)
            typical = np.median(
                [
                    self.typical_distance(pair_with(locator, queries.of(slice(i, i + 1)), points))
                    for i in range(20)
                ]
            )
            if np.median(self.nearest_distances) > CONCENTRATED * typical > 0:
                cautions.append(concentration(float(np.median(self.nearest_distances) / typical)))
        return cautions


def concentration(ratio: float) -> str:
    return (
        f"Distances have concentrated: the nearest row is {words.percent(min(ratio, 1))} as far "
        "away as a typical "
        'one, so "nearest" means little. Fewer columns would help.'
    )


def profile_of(model: Model) -> Profile:
    return model.notes.setdefault("profile", Profile(model))
