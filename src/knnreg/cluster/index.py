"""An index whose training rows stay spread over a cluster."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import dask
import numpy as np
from dask.delayed import Delayed

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.cluster.partitions import Partitions, gathered
from knnreg.cluster.scheduling import (
    SHARD,
    VISIT,
    current_client,
    named,
    shared,
    spread_out,
)
from knnreg.cluster.shard import Found, Shard, Tour, cutoffs, merged
from knnreg.cluster.statistics import ShardedSummary
from knnreg.distance.column_weights import column_weights
from knnreg.distance.encoder import Encoder, training_row
from knnreg.distance.lens import Lens
from knnreg.distance.meridian import Meridian
from knnreg.distance.metrics import DistanceSettings
from knnreg.distance.placement import Placement, plan_placement
from knnreg.distance.space import geometry_of
from knnreg.distance.summary import ArraySummary
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import LocalIndex, NeighborIndex
from knnreg.neighbors.nearby import Batch, Nearby, Question
from knnreg.neighbors.queries import Queries, Rule
from knnreg.neighbors.retrieval import Progress
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import ALL

SAMPLE = 2000  # rows, among which a query finds a first limit on its neighbors' distance


@dataclass
class ShardedIndex(NeighborIndex):
    shards: Sequence[Delayed]
    sample: LocalIndex  # in the geometry of the whole
    size: int
    total: float
    lowest: Floats

    def __post_init__(self) -> None:
        self.encoder, self.data = self.sample.encoder, self.sample.data
        self.summary = ShardedSummary(self.shards, Shard.summary)

    @classmethod
    def build(
        cls,
        table: Partitions,
        settings: Settings,
        lens: Lens | None = None,
        meridian: Meridian | None = None,
    ) -> "ShardedIndex":
        parts, outlines, schema = table.parts, table.outlines, table.first.schema
        plain: DistanceSettings
        seen, plain, first = schema, settings, table.first.values
        if lens is not None:
            seen = lens.seen_schema
            plain = lens.settings(settings)
            first = lens.view(first)
        placement = plan_placement(seen, plain, column_weights(seen, plain), first)
        summary = ShardedSummary(parts, partial(_coordinates, placement, lens))
        geometry = geometry_of(seen, plain, placement, summary).detached(gaps=settings.reading.gaps)
        encoder = Encoder(schema, settings, False, geometry, lens, meridian)
        starts = table.starts
        fixed = shared(encoder), settings.algorithm, settings.n_jobs or 1  # a task has one thread
        used = [i for i, outline in enumerate(outlines) if outline.total]
        shards = spread_out(
            [dask.delayed(Shard.fit)(parts[i], *fixed, starts[i], **named(SHARD)) for i in used],
            [parts[i] for i in used],
            [outlines[i].rows for i in used],
        )
        rows, _ = _sample(shards, SAMPLE / starts[-1], 0)
        sample = LocalIndex.build(rows, encoder, encoder.points(rows.values))
        lowest = np.min([outline.lowest for outline in outlines], axis=0)
        return cls(shards, sample, starts[-1], sum(outline.total for outline in outlines), lowest)

    def left_out(self, size: int, seed: int, *, quick: bool = False) -> tuple[Dataset, Queries]:
        """Each is seen under the scaling of all the rows."""
        rows, numbers = _sample(self.shards, size / self.size, seed + 1)
        return rows, Queries.of(rows.values, rule=Rule(own=numbers, own_counts=rows.counts))

    def find_labels(self, wanted: Array) -> tuple[Ints, Flags]:
        tasks = [dask.delayed(Shard.find_labels)(shard, shared(wanted)) for shard in self.shards]
        rows, found = zip(*dask.compute(*tasks), strict=True)
        return np.concatenate(rows), np.any(found, axis=0)

    def map(
        self,
        queries: Queries,
        question: Question,
        n_jobs: int | None = None,
        progress: Progress | None = None,
    ) -> Answers:
        here = Queries.of(queries.values(ALL), rule=queries.rule)
        return self.lazily([shared(here)], question)[0].compute()

    @cached
    def _sample_there(self) -> Delayed:
        return shared(self.sample)

    def lazily(self, batches: Sequence[Delayed], question: Question) -> list[Delayed]:
        """From tasks that give `Queries` to tasks that give `Answers`."""
        client, count = current_client(), len(self.shards)
        threads = sum(client.nthreads().values()) if client else 1
        chains = min(max(math.ceil(threads / len(batches)), 1), count) if batches else 0
        asked, results = shared(question), []
        for i, batch in enumerate(batches):
            tour = dask.delayed(_set_out)(self._sample_there, batch, asked)
            ends = []
            for chain in range(chains):
                best, stops = None, list(range(chain, count, chains))
                # Batches set out from different shards, so that every worker has work at once.
                for j in stops[i % len(stops) :] + stops[: i % len(stops)]:
                    best = dask.delayed(Shard.visit)(self.shards[j], tour, best, **named(VISIT))
                ends.append(best)
            while len(ends) > 1:
                ends = [
                    dask.delayed(merged)(tour, *ends[j : j + 4]) for j in range(0, len(ends), 4)
                ]
            results.append(dask.delayed(_conclude)(tour, ends[0], asked))
        return results


def _coordinates(placement: Placement, lens: Lens | None, data: Dataset) -> ArraySummary:
    values = data.values if lens is None else lens.view(data.values)
    return ArraySummary(placement.coordinates(values, training_row), data.counts)


def _sample(shards: Sequence[Delayed], share: float, seed: int) -> tuple[Dataset, Ints]:
    return gathered([dask.delayed(Shard.sample)(shard, share, seed) for shard in shards])


def _set_out(sample: LocalIndex, queries: Queries, question: Question) -> Tour:
    queries = queries.under(sample.encoder.conditions)
    answers = Answers.blank(queries.size, question)
    search = question.search
    batch = answers.comparable(Batch.of(queries, ALL, sample.encoder, distinct=False))
    limits = np.full(len(batch.positions), np.inf)

    def read(nearby: Nearby) -> tuple[Floats]:
        return (cutoffs(nearby, search, len(nearby.batch.positions))[nearby.neighbors.queries],)

    may_bar_the_sample = queries.rule.narrows or queries.rule.own is not None
    if len(limits) and not may_bar_the_sample:
        first = Question(search._replace(least=0, singly=0), read, [np.array(np.inf)])
        (limits,) = sample.map(Queries.of(batch.values), first, 1).arrays
    return Tour(batch, queries.rule, search, limits, answers)


def _conclude(tour: Tour, found: Found | None, question: Question) -> Answers:
    answers, batch = deepcopy(tour.answers), tour.batch
    unserved, question = batch.positions, question.under(tour.rule)
    if found is not None:
        answers.record(found.nearby(batch), question)
        unserved = np.delete(unserved, found.owners)
    answers.too_few(unserved, question.search.least)
    return answers
