"""A model whose training rows stay spread over a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from knnreg.arrays import Floats, Ints
from knnreg.distributed.cluster import (
    SHARD,
    VISIT,
    KeepShardsHome,
    current_client,
    named,
    shared,
    spread_out,
)
from knnreg.distributed.shard import Asked, Found, Shard, locator_of, merge, visit
from knnreg.distributed.statistics import ShardedSummary, merge_schemas, recoded
from knnreg.errors import DataError, QueryError, SettingError, quoted
from knnreg.geometry.column_weights import column_weights
from knnreg.geometry.placement import plan_placement
from knnreg.geometry.space import Geometry, geometry_of
from knnreg.model import Model
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.ties import RULES_BY_ROW, naming_targets
from knnreg.prediction.weights import Context, Weighting, weigh
from knnreg.retrieval import TOO_FEW, Want, check_k_among
from knnreg.segments import Segments
from knnreg.settings import Settings, listed_ks
from knnreg.sources import Batch, Source
from knnreg.tables.dataset import Dataset, join
from knnreg.tuning.scores import Scores, score

SCOUTS = 2000  # sampled rows, among which a query finds a first limit on its neighbors' distance


class Outline(NamedTuple):
    """What the client knows of a partition."""

    first: Dataset  # its first row
    rows: int
    total: float


@dataclass(frozen=True)
class Question:
    weightings: Sequence[Weighting]
    lenient: bool = False

    @property
    def rows(self) -> int:
        return max(int(each.rows_needed) for each in self.weightings)


@dataclass(frozen=True)
class Sharded:
    settings: Settings
    shards: Sequence[Delayed]
    scout: Model  # fitted to a small sample, in the geometry of the whole
    rows: int
    total: float  # of the sample weights

    @classmethod
    def fit(cls, parts: Sequence[Delayed], settings: Settings) -> "Sharded":
        """Each part gives a `Dataset` with a schema of its own, or None if it has no rows."""
        if (
            settings.recipe is None
            or settings.metric == "learned"
            or settings.adjustment.active
            or settings.algorithm == "hnsw"
        ):
            raise SettingError(
                "A sharded model needs an exact search, no adjustment, and a metric that the trees "
                f"support; got algorithm={quoted(settings.algorithm)}, "
                f"adjust={settings.adjust!r} and metric={quoted(settings.metric)}."
            )
        settings = replace(settings, n_jobs=settings.n_jobs or 1)  # Dask runs a task on each thread
        if client := current_client():
            client.register_plugin(KeepShardsHome())
        parts = dask.persist(*parts)
        outlines = dask.compute(*map(dask.delayed(_outline), parts))
        kept = [(part, outline) for part, outline in zip(parts, outlines, strict=True) if outline]
        if not kept:
            raise DataError("There are no rows in X: every partition is empty.")
        schema = merge_schemas([outline.first.schema for _, outline in kept])
        first, common = recoded(kept[0][1].first, schema), shared(schema)
        coded = dask.persist(*(dask.delayed(recoded)(part, common) for part, _ in kept))
        placement = plan_placement(schema, settings, column_weights(schema, settings), first.values)
        geometry = geometry_of(schema, settings, placement, ShardedSummary(coded, placement))
        geometry = geometry.detached(gaps=settings.reading.gaps)
        starts = np.cumsum([0, *(outline.rows for _, outline in kept)]).tolist()
        fixed = shared((settings, geometry))
        weighted = [i for i, (_, outline) in enumerate(kept) if outline.total]
        shards = spread_out(
            [dask.delayed(_shard)(coded[i], fixed, starts[i], **named(SHARD)) for i in weighted],
            [coded[i] for i in weighted],
            [kept[i][1].rows for i in weighted],
        )
        sample, _ = _sample(shards, SCOUTS / starts[-1], 0)
        first = replace(
            first, counts=np.array([1e-9]), exposure=None, labels=None
        )  # all but absent
        scouts = first if sample is None else replace(sample, exposure=None)
        scout = Model.fit(
            scouts, replace(settings, n_neighbors=1, algorithm="auto"), geometry=geometry
        )
        return cls(settings, shards, scout, starts[-1], sum(outline.total for _, outline in kept))

    @cached_property
    def _scout(self) -> Any:
        return shared(self.scout)

    def check(self, weightings: Sequence[Weighting], *, leave_out: bool = False) -> None:
        for weighting in weightings:
            check_k_among(weighting.k, self.rows, self.total, float(leave_out))

    def answers(
        self, batches: Sequence[Any], question: Question, own: Ints | None = None
    ) -> list[Delayed]:
        """For each batch of queries, lazily, an array of (queries, weightings, targets)."""
        self.check(question.weightings, leave_out=own is not None)
        client, count = current_client(), len(self.shards)
        threads = sum(client.nthreads().values()) if client else 1
        chains = min(max(-(-threads // len(batches)), 1), count) if batches else 0
        asking, results = shared((question, own)), []
        for i, batch in enumerate(batches):
            asked, ends = dask.delayed(_ask)(self._scout, batch, asking), []
            for chain in range(chains):
                best, stops = None, list(range(chain, count, chains))
                # Batches set out from different shards, so that every worker has work at once.
                for j in stops[i % len(stops) :] + stops[: i % len(stops)]:
                    best = dask.delayed(_visit)(self.shards[j], asked, best, **named(VISIT))
                ends.append(best)
            while len(ends) > 1:
                ends = [
                    dask.delayed(_merge)(self._scout, asked, *ends[j : j + 4])
                    for j in range(0, len(ends), 4)
                ]
            results.append(dask.delayed(_conclude)(self._scout, asked, ends[0], asking))
        return results

    def choose_k(self, ks: Sequence[int] | None, queries: int) -> tuple[int, Sequence[int], Scores]:
        """Each sampled row is predicted from all the others, under the scaling of all the rows."""
        ks = range(1, max(min(50, int(self.total) - 1), 1) + 1) if ks is None else listed_ks(ks)
        sample, rows = _sample(self.shards, queries / self.rows, 1)
        if sample is None:
            raise DataError("No row was sampled to choose k with. Ask for more queries.")
        question = Question([self.settings.weighting._replace(k=k) for k in ks], lenient=True)
        (predictions,) = self.answers([shared(Encoded(sample.values))], question, rows)
        scores = score("neg_mean_squared_error", [sample], [predictions.compute()])
        return ks[int(scores.mean.argmax())], ks, scores


class Encoded(NamedTuple):
    values: Floats


class Trip(NamedTuple):
    asked: Asked
    size: int  # of the batch
    positions: Ints  # in it, of the queries that have something to compare


def _outline(data: Dataset | None) -> Outline | None:
    return None if data is None else Outline(data.take(np.arange(1)), len(data), data.total)


def _shard(data: Dataset, fixed: tuple[Settings, Geometry], first_row: int) -> Shard:
    return Shard.fit(data, *fixed, first_row)


def _sample(shards: Sequence[Delayed], share: float, seed: int) -> tuple[Dataset | None, Ints]:
    samples = dask.compute(*(dask.delayed(Shard.sample)(shard, share, seed) for shard in shards))
    data = join([data for data, _ in samples])
    return data if len(data) else None, np.concatenate([rows for _, rows in samples])


def _ask(scout: Model, batch: Any, asking: tuple[Question, Ints | None]) -> Trip | None:
    (question, own), locator = asking, locator_of(scout)
    if not isinstance(batch, Encoded) and not len(batch):
        return None
    source = None if isinstance(batch, Encoded) else scout.source(batch)
    values = batch.values if source is None else source.values(slice(None))
    queries = locator.queries(values, source.name_row if source else str)
    positions = np.arange(len(values))
    if (blank := locator.blank(queries)) is not None and blank.any():
        if not question.lenient:
            raise QueryError(TOO_FEW + "it has no value to compare.", int(blank.argmax()))
        positions = np.flatnonzero(~blank)
        queries = queries.of(positions)
    limits = np.full(len(positions), np.inf)

    def consume(nearby: Neighbors, batch: Batch) -> None:
        reached = np.where(nearby.hold(question.rows), nearby.kth_distance(question.rows), np.inf)
        batch.store(limits, nearby.queries, locator.searched(reached))

    if own is None and len(positions):  # a row that is left out may itself be a scout
        placed = Source(
            len(positions), lambda rows: queries.points[rows], placed=queries, lenient=True
        )
        scout.search(placed, Want(question.rows), scout.training.by_group(leave_out=False), consume)
    return Trip(
        Asked(queries, question.rows, limits, None if own is None else own[positions]),
        len(values),
        positions,
    )


def _visit(shard: Shard, trip: Trip | None, best: Found | None) -> Found | None:
    return trip and visit(shard, trip.asked, best)


def _merge(scout: Model, trip: Trip | None, *pieces: Found | None) -> Found | None:
    return trip and merge(locator_of(scout).geometry.metric, trip.asked, *pieces)


def _conclude(
    scout: Model, trip: Trip | None, found: Found | None, asking: tuple[Question, Any]
) -> Floats:
    question, locator = asking[0], locator_of(scout)
    results = np.full(
        (trip.size if trip else 0, len(question.weightings), len(scout.data.targets)), np.nan
    )
    if trip is not None and found is not None:
        if scout.settings.ties in RULES_BY_ROW:
            found = found.take(np.lexsort((found.rows, found.distances, found.owners)))
        segments = Segments.of_lengths(np.bincount(found.owners, minlength=len(trip.positions)))
        nearby = Neighbors(
            trip.positions,
            segments,
            np.arange(segments.size),
            locator.reported(found.distances),
            found.counts,
        ).answered()
        nearby = nearby.keeping(
            nearby.segments.spread(nearby.hold(max(each.k for each in question.weightings)))
        )
        context = Context(
            lambda _: locator.predictors(trip.asked.queries),
            None if (found.exposure == 1).all() else found.exposure,
        )
        for i, weighting in enumerate(question.weightings if len(nearby.queries) else ()):
            with naming_targets(found.targets[:, 0], found.rows):
                neighbors, weights = weigh(nearby, weighting, context)
            for j, targets in enumerate(found.targets.T):
                results[neighbors.queries, i, j] = weighted_mean(
                    neighbors.segments, targets[neighbors.ids], weights
                )
    for query in () if question.lenient else np.flatnonzero(np.isnan(results[:, 0, 0])):
        raise QueryError(TOO_FEW + "too few have a distance from it.", int(query))
    return results
