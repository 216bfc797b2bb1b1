"""The search that never compiles: every distance, computed with NumPy, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.geometry.distance import Pair, distance
from knnreg.geometry.rounding import (
    Tolerance,
    absolute_tolerance,
    reach,
    relative_tolerance,
    slack,
    snap,
)
from knnreg.search.contract import Neighborhoods, Queries, Space
from knnreg.segments import Segments

PAIRS = 1 << 15  # compared at once, so that the temporaries stay in the cache


def estimated_seconds(space: Space, queries: int, k: int) -> float:
    points, columns = space.points.shape
    per_gap = 3e-9 if space.metric.p in (1, 2, np.inf) else 2e-8
    return queries * (points * (columns * per_gap + 4e-9) + k * 1e-7) + columns * 1e-5


@dataclass(frozen=True)
class Exhaustive:
    space: Space

    def find(self, queries: Queries, k: int) -> Iterator[Neighborhoods]:
        factors = np.broadcast_to(queries.factors, queries.points.shape)
        step = max(1, PAIRS // max(len(self.space.points), k))
        for start in range(0, len(queries.points), step):
            chunk = slice(start, start + step)
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                owners, points, distances = self._nearest(
                    queries.points[chunk].T, factors[chunk].T, k
                )
            segments = Segments.of_lengths(np.bincount(owners))
            yield Neighborhoods(np.arange(len(segments)) + start, segments, points, distances)

    def _nearest(self, queries: Floats, factors: Floats, k: int) -> tuple[Ints, Ints, Floats]:
        """The query, point and distance of each neighbor. Queries come one coordinate a row."""
        rows, counts, metric = self.space
        table = np.empty((queries.shape[1], len(rows)))
        for start in range(0, len(rows), PAIRS):
            pairs = Pair(rows[start : start + PAIRS].T, queries[..., None], factors[..., None])
            table[:, start : start + PAIRS] = distance(metric, pairs, False)
        absolute = absolute_tolerance(metric, queries, factors) + np.zeros(len(table))
        relative = relative_tolerance(metric)

        # The k nearest points hold at least k rows.
        kth = min(k, len(rows)) - 1
        limits = reach(Tolerance(absolute, relative), np.partition(table, kth)[:, kth])
        owners, points = np.nonzero(table <= limits[:, None])
        distances = table[owners, points]
        order = np.lexsort((distances, owners))
        points, distances = points[order], distances[order]
        segments = Segments.of_lengths(np.bincount(owners))

        tolerance = Tolerance(absolute[owners], relative)
        close = (distances[:-1] < distances[1:]) & (
            distances[1:] <= reach(tolerance, distances)[:-1]
        )
        if close.any():
            pairs = Pair(rows[points].T, queries[:, owners], factors[:, owners])
            slacks = slack(metric, pairs, distances, tolerance)
            for owner in np.unique(owners[1:][close]):
                own = slice(*segments.bounds[owner : owner + 2])
                snapped = distances[own].tolist()
                snap(snapped, slacks[own].tolist(), len(snapped))
                distances[own] = snapped
            points = points[np.lexsort((points, distances, owners))]

        held = np.ones(len(points)) if counts is None else counts[points]
        kept = distances <= segments.spread(distances[segments.place_of(k, held)])
        return owners[kept], points[kept], distances[kept]
