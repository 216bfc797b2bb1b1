"""The search that never compiles: every distance, computed with NumPy, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats
from knnreg.distance.minkowski import Pair, distance
from knnreg.distance.rounding import Tolerance, absolute_tolerance, reach, relative_tolerance, slack
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Neighborhoods, Quota, Space
from knnreg.search.merge import concatenate
from knnreg.search.selection import Pairs, cutoffs, select, within

PAIRS = 1 << 16  # compared at once, so that the temporaries stay in the cache
CHUNKS = 8  # handed on together


def estimated_seconds(space: Space, queries: int, k: int) -> float:
    points, columns = space.points.shape
    per_gap = 3e-9 if space.metric.p in (1, 2, np.inf) else 2e-8
    return queries * (points * (columns * per_gap + 4e-9) + k * 1e-7) + columns * 1e-5 + 2e-4


@dataclass(frozen=True)
class Exhaustive:
    space: Space

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        step = max(1, PAIRS // len(self.space.points))
        starts = range(0, len(queries.points), step)
        for first in range(0, len(starts), CHUNKS):
            parts = []
            for start in starts[first : first + CHUNKS]:
                chunk = slice(start, start + step)
                with np.errstate(all="ignore"):
                    found = self._nearest(queries.of(chunk), quota.of(chunk))
                parts.append(found._replace(queries=found.queries + start))
            yield concatenate(parts)

    def _nearest(self, queries: QueryPoints, quota: Quota) -> Neighborhoods:
        rows, metric, _ = self.space
        gappy = len(queries.blanks) > 0
        # The formulas index by coordinate first.
        points = queries.points.T
        factors = np.broadcast_to(queries.factors, queries.points.shape).T
        blanks = queries.blanks.T if gappy else factors
        table = np.empty((len(queries.points), len(rows)))
        for start in range(0, len(rows), PAIRS):
            part = np.ascontiguousarray(rows[start : start + PAIRS].T)
            pair = Pair(part, points[..., None], factors[..., None], blanks[..., None], gappy)
            table[:, start : start + PAIRS] = distance(metric, pair, False)
        absolute = absolute_tolerance(metric, points, factors) + np.zeros(len(table))
        tolerance = Tolerance(absolute, relative_tolerance(metric))

        def slacks(pairs: Pairs) -> Floats:
            of = pairs.owners
            pair = Pair(rows[pairs.points].T, points[:, of], factors[:, of], blanks[:, of], gappy)
            return slack(metric, pair, pairs.distances, tolerance._replace(absolute=absolute[of]))

        return select(
            within(table, reach(tolerance, cutoffs(table, quota))), quota, tolerance, slacks
        )
