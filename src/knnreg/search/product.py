"""Screens wide Euclidean points by a matrix product, where a scan would have too little to skip.

Between screen coordinates, `L² = |q|² + 2 (|x|² / 2 - x·q)`. Summed in any order, with a relative
error of at most g, this is off by no more than `g (2 |x|² + |q|²)`. That much is taken off, so the
product gives a lower bound. It tells neighbors apart unless they lie far closer to each other than
to the middle of the points.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Finder, Neighborhoods, Quota, Space
from knnreg.search.kernels.screen import Probes, make_probes, place_points
from knnreg.search.merge import merge
from knnreg.search.screening import screen_for
from knnreg.search.selection import cutoffs, within
from knnreg.search.threads import run_tasks, shares

CELLS = 1 << 16  # converted at once, so that their lengths are taken from the cache
PAIRS = 1 << 20  # in one product
SCANNED = 40  # points that the scan passes in the time of one exact distance


class Product:
    def __init__(self, space: Space, threads: int) -> None:
        count, columns = space.points.shape
        frame, self.screen = screen_for(space, np.float32)
        # A frame's stretch covers the errors of a scan's sums. Ours are bounded separately.
        stretch = frame.stretch - 4 * columns * frame.roundoff
        self.space, self.frame = space, frame._replace(stretch=stretch)
        self.error = (columns + 8) * frame.roundoff * 1.01
        self.coordinates = np.empty((count, columns), np.float32)
        self.halves = np.empty(count, np.float32)
        self.blurred = False  # once it has failed to rule out enough
        step = max(1, CELLS // columns)

        def fill(share: tuple[int, int]) -> None:
            for start in range(*share, step):
                some = slice(start, min(start + step, share[1]))
                placed = self.coordinates[some]
                place_points(self.frame, space.points[some], placed)
                self.halves[some] = np.vecdot(placed, placed) * (0.5 - self.error)

        run_tasks(fill, shares(count, threads), threads)
        self.largest = float(self.halves.max()) / (0.5 - 2 * self.error)  # |x|²

    def nearest(self, queries: QueryPoints, quota: Quota, k: int) -> Neighborhoods | None:
        """None if the scan would be quicker than measuring all that is left."""
        count = len(queries.points)
        probes = Probes(np.empty(queries.points.shape, np.float32), np.empty((count, 3)))
        make_probes(self.frame, self.space.metric, queries, quota, probes)
        with np.errstate(all="ignore"):
            table: Array = probes.coordinates @ self.coordinates.T
            np.subtract(self.halves, table, out=table)
            limits: Array = self._limits(table, probes, quota).astype(np.float32)
        owners, points, _ = within(table, limits)
        if len(points) > count * (2 * k + len(self.halves) // SCANNED):
            self.blurred = True
            return None
        return merge(self.space, queries, quota, owners, points)

    def _limits(self, table: Array, probes: Probes, quota: Quota) -> Floats:
        """For each query, the most that the table can have for one of its neighbors."""
        margins, stretches, lengths = probes.terms.T
        own = np.vecdot(probes.coordinates, probes.coordinates).astype(float)
        error = self.error
        underflow = self.frame.floor**2
        if not quota.by_radius:
            # An upper bound on the k-th L², in which |x|² is at most the largest, or 2 |q|² + 2 L².
            kth = 2.0 * cutoffs(table, quota) + own * (1 + 2 * error) + underflow
            kth = np.minimum(
                kth + 4 * error * self.largest, (kth + 8 * error * own) / (1 - 8 * error)
            )
            lengths = np.where(kth < self.screen.ceiling, np.sqrt(kth), np.inf)
        reach = (lengths + margins) * stretches
        return (np.square(reach) - own * (1 - 2 * error) + underflow) / 2


@dataclass(frozen=True)
class ProductFinder:
    product: Product
    k: int
    otherwise: Callable[[], Finder]  # for queries with gaps, and points that the product blurs

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        step = max(1, PAIRS // len(self.product.halves))
        for start in range(0, len(queries.points), step):
            some, found = slice(start, start + step), None
            if not len(queries.blanks):
                found = self.product.nearest(queries.of(some), quota.of(some), self.k)
            if found is None:
                rest = slice(start, None)
                for found in self.otherwise().find(queries.of(rest), quota.of(rest)):
                    yield found._replace(queries=found.queries + start)
                return
            yield found._replace(queries=found.queries + start)
