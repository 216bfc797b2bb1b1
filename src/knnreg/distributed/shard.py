"""What runs on a worker: a shard adds its rows to the best neighbors that a batch has so far."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.geometry.distance import CATEGORY, NUMBER, Metric, Pair, distance
from knnreg.geometry.rounding import Tolerance, absolute_tolerance, reach, relative_tolerance
from knnreg.geometry.space import Geometry, Queries
from knnreg.geometry.summary import ArraySummary
from knnreg.locators import PointLocator, training_row
from knnreg.model import Model
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.ties import RULES_BY_ROW
from knnreg.retrieval import Want
from knnreg.search.contract import Goal, Space
from knnreg.search.planner import Planner
from knnreg.segments import FULL, Segments
from knnreg.settings import Settings
from knnreg.sources import Batch, Source
from knnreg.tables.dataset import Dataset


class Asked(NamedTuple):
    """A batch of queries on its way round the shards."""

    queries: Queries
    rows: int  # to find for each
    limits: Floats  # no neighbor is farther
    own: Ints | None = None  # the row that each must not see, counted through all the shards


class Found(NamedTuple):
    """Entries, each a row or a group of equal rows; in order of query, and then of distance."""

    owners: Ints
    distances: Floats
    points: Floats
    counts: Floats
    targets: Floats  # (entries, targets)
    exposure: Floats
    rows: Ints  # counted through all the shards; meaningful only for single rows

    def take(self, places: Ints) -> "Found":
        return Found._make(each.take(places, axis=0) for each in self)

    def cutoffs(self, asked: Asked) -> Floats:
        """The limits, lowered for the queries that have enough rows."""
        segments = Segments.of_lengths(np.bincount(self.owners, minlength=len(asked.limits)))
        held = np.bincount(self.owners, self.counts, len(asked.limits))
        enough, limits = np.flatnonzero(held >= asked.rows * FULL), asked.limits.copy()
        limits[enough] = np.minimum(limits[enough], self.distances[segments.bounds[enough + 1] - 1])
        return limits


@dataclass(frozen=True)
class Shard:
    model: Model
    first_row: int
    low: Floats  # the box around its points
    high: Floats

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, geometry: Geometry, first_row: int) -> "Shard":
        model = Model.fit(
            replace(data, labels=None),
            settings,
            geometry=geometry,
            name_row=lambda row: training_row(first_row + row),
        )
        low, high, _ = ArraySummary(space_of(model).points, None).extent
        return cls(model, first_row, low, high)

    def __sizeof__(self) -> int:
        """Dask moves the smaller of a task's inputs, and spills by size. The index is counted."""
        return int(2.2 * self.model.data.values.nbytes + self.model.data.targets.nbytes)

    def sample(self, share: float, seed: int) -> tuple[Dataset, Ints]:
        data, random = self.model.data, np.random.default_rng([seed, self.first_row])
        rows = np.flatnonzero(random.random(len(data)) < share)
        rows = rows if data.masses is None else rows[data.masses[rows] > 0]
        return data.take(rows), rows + self.first_row


def space_of(model: Model) -> Space:
    searcher = model.locator.searcher
    assert isinstance(searcher, Planner)
    return searcher.space


def within_reach(shard: Shard, queries: Queries, limits: Floats) -> Array:
    """Which queries the shard's box is near enough to. Gaps, cycles and places rule nothing out."""
    (_, metric, gappy), points = space_of(shard.model), queries.points
    bounding = np.isin(metric.kinds, (NUMBER, CATEGORY)) & ~gappy
    factors = np.where(np.isnan(points) | ~bounding, 0, metric.factors).T
    points = np.nan_to_num(points)
    nearest = np.where(
        bounding, np.clip(points, np.nan_to_num(shard.low), np.nan_to_num(shard.high)), points
    )
    with np.errstate(all="ignore"):
        bounds = distance(metric, Pair(nearest.T, points.T, factors, factors, False), False)
        tolerance = Tolerance(
            absolute_tolerance(metric, points.T, metric.factors), relative_tolerance(metric)
        )
        return ~(bounds > reach(tolerance, reach(tolerance, limits)))


def visit(shard: Shard, asked: Asked, best: Found | None) -> Found | None:
    limits = asked.limits if best is None else best.cutoffs(asked)
    near = within_reach(shard, asked.queries, limits)
    own = np.full(len(near), -1) if asked.own is None else asked.own - shard.first_row
    here = (own >= 0) & (own < len(shard.model.data))
    pieces = _search(shard, asked, np.flatnonzero(near & ~here), None)
    pieces += _search(shard, asked, np.flatnonzero(here), own[here])
    return merge(space_of(shard.model).metric, asked, best, *pieces) if pieces else best


def _search(shard: Shard, asked: Asked, which: Ints, own: Ints | None) -> list[Found]:
    model, pieces = shard.model, []
    if not len(which):
        return []
    training, points, queries = model.training, space_of(model).points, asked.queries.of(which)
    by_row = model.settings.ties in RULES_BY_ROW
    want = Want(asked.rows)
    lookup = model.lookup(want, by_row=False, own=own)

    def consume(nearby: Neighbors, batch: Batch) -> None:
        ids, owners = nearby.ids, nearby.segments.spread(batch.positions[nearby.queries])
        at = training.own_points[ids] if by_row and training.duplicates else ids
        coordinates = points.take(at, axis=0, mode="clip")
        coordinates[at >= len(points)] = queries.points[owners[at >= len(points)]]  # its own twins
        ones = np.ones(len(ids))
        counts = ones if nearby.counts is None else nearby.counts
        exposure = ones if lookup.exposure is None else lookup.exposure[ids]
        pieces.append(
            Found(
                which[owners],
                nearby.distances,
                coordinates,
                counts,
                lookup.targets.T[ids],
                exposure,
                ids + shard.first_row,
            )
        )

    source = Source(
        len(which), lambda rows: queries.points[rows], own=own, placed=queries, lenient=True
    )
    model.search(source, want, lookup, consume)
    return pieces


def merge(metric: Metric, asked: Asked, *pieces: Found | None) -> Found | None:
    """The neighborhoods among all the entries, by the kernel that decides them everywhere."""
    from knnreg.search.compiled import refined
    from knnreg.search.kernels.collector import Candidates

    present = [piece for piece in pieces if piece is not None]
    if not present:
        return None
    entries = Found(*map(np.concatenate, zip(*present, strict=True)))
    count = len(asked.limits)
    segments = Segments.of_lengths(np.bincount(entries.owners, minlength=count))
    candidates = Candidates(
        entries.owners.argsort(kind="stable").astype(np.int64), segments.bounds.copy()
    )
    space = Planner(Space(entries.points, metric, np.zeros(1, bool)), "auto").space
    goal = Goal(np.full(count, float(asked.rows)), False, entries.counts)
    queries = asked.queries.of(slice(None))  # made writable, as those from the network are not
    found = refined(
        space, queries, goal, np.arange(count), candidates, int(segments.lengths.max()) + 32
    )
    return entries.take(found.points)._replace(distances=found.distances)


def locator_of(model: Model) -> PointLocator:
    assert isinstance(model.locator, PointLocator)
    return model.locator
