"""What is usual in a training table, against which a query can be called unusual."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from knnreg.arrays import Flags, Floats, Ints, evenly
from knnreg.caching import cached
from knnreg.distance.metrics import DistanceSettings
from knnreg.distance.minkowski import distance
from knnreg.distance.space import QueryPoints
from knnreg.errors import counted, listing, quoted
from knnreg.explain import words
from knnreg.explain.parts import pair_with, parts_of
from knnreg.explain.working import Part
from knnreg.model import Model
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import NeighborIndex
from knnreg.neighbors.nearby import Question, Search
from knnreg.neighbors.nearest import NEAREST, ROWS, with_surroundings
from knnreg.neighbors.queries import Queries
from knnreg.segments import FULL
from knnreg.settings import Settings
from knnreg.tables.columns import UNSEEN
from knnreg.tables.schema import ALL

SAMPLE = 200  # rows
WORK = 3e7  # gaps that may be measured to find the usual distance, if no larger job is at hand
FAR = 2.0  # times the usual distance
SWAMPING = 0.95  # of the distance
CONCENTRATED = 0.7  # the nearest row's distance, as a share of a typical row's
FAR_OUTSIDE = 0.25  # of a column's range
MAIN_COLUMN = 0.1  # of a learned distance
NO_ANSWER = "no prediction: too few comparable rows"


@dataclass
class Profile:
    index: NeighborIndex
    queries: int = 1

    def __post_init__(self) -> None:
        self.encoder = encoder = self.index.encoder
        self.has_columns = not (encoder.sparse or encoder.reading.distances)

    @cached
    def shares(self) -> Floats:
        return self.encoder.shares(self.index.data)

    @cached
    def parts(self) -> list[Part]:
        return parts_of(self.index)

    @cached
    def counting(self) -> Ints:
        """The columns that take part in the distance."""
        encoder, sources = self.encoder, self.encoder.sources
        if encoder.geometry is None or encoder.geometry.recipe.embedding:
            return np.arange(len(encoder.schema) if self.has_columns else 0)
        return np.unique([*sources[sources >= 0], *encoder.fields.place]).astype(int)

    @cached
    def numeric(self) -> list[int]:
        schema = self.encoder.schema
        cyclic = schema.places(list(self.encoder.settings.cyclic or ()), "cyclic")
        unranged = ("category", "boolean", "empty")
        return [
            j
            for j in self.counting.tolist()
            if schema.columns[j].kind not in unranged and j not in cyclic
        ]

    @cached
    def decimals(self) -> list[int]:
        """For each target, enough to tell its values apart, and to show any cents."""
        found = []
        for targets in self.index.data.targets[:, evenly(len(self.index.data), 5000)]:
            spread = np.ptp(np.quantile(targets, [0.1, 0.9])) or np.abs(targets).max() or 1
            least = max(4 - math.floor(math.log10(spread)), 0)
            typed = (
                d for d in range(least, max(least, 2) + 1) if (targets.round(d) == targets).all()
            )
            found.append(next(typed, least))
        return found

    @cached
    def sorted_sample(self) -> Floats:
        values = self.index.data.values
        return np.sort(values[evenly(len(values), 2000)], axis=0)

    @cached
    def sample(self) -> Floats:
        data = self.index.data
        return data.values[data.sample(SAMPLE, np.random.default_rng(0), quick=True)]

    @cached
    def _sample_points(self) -> Floats:
        return self.encoder.points(self.sample)

    @cached
    def min_max_scaled(self) -> Model:
        """To show what scaling would change."""
        given = {
            name: getattr(self.encoder.settings, name)
            for name in DistanceSettings.__dataclass_fields__
        }
        return Model.fit(self.index.data, replace(Settings(**given), scale="minmax"))

    @cached
    def nearest_distances(self) -> Floats:
        """From sampled rows to their nearest others; none where that costs more than the job."""
        index = self.index
        affordable = int(max(WORK / index.size / len(self.encoder.schema), self.queries))
        if index.size < 5 or affordable < min(index.size, 20) or self.encoder.geometry is None:
            return np.empty(0)
        rows, queries = index.left_out(min(SAMPLE, affordable), 0, quick=True)
        if self.encoder.lens is not None:  # one row has too little part in the trend to matter
            queries = queries._replace(points=self.encoder.queries(rows.values))
        question = with_surroundings(Question(Search(1, singly=1), lambda _: (), ()))
        nearest = index.map(queries, question).arrays[0][:, NEAREST]
        return nearest[~np.isnan(nearest)]

    @cached
    def usual_distance(self) -> float:
        """Nearly every training row has another within this distance. 0 if that is not known."""
        return (
            float(np.quantile(self.nearest_distances, 0.99)) if len(self.nearest_distances) else 0.0
        )

    def typical_distance(self, query: QueryPoints) -> float:
        assert self.encoder.geometry is not None
        with np.errstate(all="ignore"):
            pair = pair_with(query, self._sample_points)
            distances = distance(self.encoder.geometry.metric, pair, False)
            return float(np.median(self.encoder.reported(distances)))

    def swamping(self) -> str | None:
        """A sentence on a column that supplies nearly all of an unscaled distance."""
        geometry, fields = self.encoder.geometry, self.encoder.fields
        unscaled = geometry and geometry.recipe.scaled and not geometry.scale
        if not unscaled or self.encoder.settings.column_weights is not None:
            return None
        j = int(self.shares.argmax())
        others = [fields.title(i) for i in self.counting if i != j and self.shares[i] > 0]
        if self.shares[j] < SWAMPING or not others:
            return None
        return (
            f"{fields.title(j)} swamps {listing(others)}: unscaled, it supplies "
            f"{words.percent(self.shares[j])} of the distance."
        )

    def notes(self, queries: Queries, answers: Answers, k: int) -> dict[int, list[str]]:
        """For the queries that deserve less trust, the reasons, with the weightiest first.

        The answers end with the predictions and the surroundings.
        """
        *_, predictions, surroundings = answers.arrays
        reasons = [(NO_ANSWER, np.isnan(predictions.reshape(queries.size, -1)[:, 0]))]
        if queries.under(self.encoder.conditions).rule.narrows:
            reasons.append((too_few(k), surroundings[:, ROWS] < k * FULL))
        if queries.rule.own is None and self.has_columns:
            self.queries = queries.size
            reasons += self._reasons(queries.values(ALL), surroundings[:, NEAREST])
        notes: dict[int, list[str]] = {}
        for note, applies in reasons:
            for row in np.flatnonzero(applies).tolist():
                notes.setdefault(row, []).append(note)
        return notes

    def _reasons(self, values: Floats, nearest: Floats) -> Iterator[tuple[str, Flags]]:
        schema = self.encoder.schema
        for j in self.counting:
            if schema.columns[j].kind == "category":
                yield f"unseen level of {schema.title(j)}", values[:, j] == UNSEEN
        for j in self.numeric:
            extent, column = self.index.summary.extent, values[:, j]
            low, high = extent.low[j], extent.high[j]
            room = (high - low) * FAR_OUTSIDE
            outside = (column < low - room) | (column > high + room)
            yield f"far outside the training range of {schema.title(j)}", outside
        if self.encoder.lens is not None and (missing := np.isnan(values)).any():
            for j in np.flatnonzero(self.encoder.fields.halved(self.shares) >= MAIN_COLUMN):
                yield f"no value for {schema.title(j)}", missing[:, j]
        if usual := self.usual_distance:
            yield "far from every training row", nearest > FAR * usual

    def table_cautions(self) -> list[str]:
        schema, cautions = self.encoder.schema, []
        if swamping := self.swamping():
            cautions.append(swamping)
        if self.has_columns:
            low, high, _ = self.index.summary.extent
            if constant := [quoted(schema.title(j)) for j in np.flatnonzero(~(high > low))]:
                cautions.append(
                    f"These columns never vary, so they tell nothing: {listing(constant)}."
                )
        if len(self.nearest_distances) >= 20:
            queries = [self.encoder.queries(row[None]) for row in self.sample[:20]]
            typical = np.median([self.typical_distance(query) for query in queries])
            if np.median(self.nearest_distances) > CONCENTRATED * typical > 0:
                cautions.append(concentration(float(np.median(self.nearest_distances) / typical)))
        return cautions


def too_few(k: int) -> str:
    return f"fewer than {counted(k, 'row')} pass the rules"


def concentration(ratio: float) -> str:
    return (
        f"Distances have concentrated: the nearest row is {words.percent(min(ratio, 1))} as far "
        'away as a typical one, so "nearest" means little. Fewer columns would help.'
    )
