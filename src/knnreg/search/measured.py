"""Searches for metrics with no index: every distance is measured, or given, a chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knnreg.distance.minkowski import EPS
from knnreg.distance.pairwise import Measure
from knnreg.distance.rounding import Tolerance, reach
from knnreg.distance.space import QueryPoints
from knnreg.search.batches import run_job
from knnreg.search.contract import Job, Neighborhoods, Quota
from knnreg.search.selection import Pairs, cutoffs, select, within
from knnreg.search.threads import thread_count
from knnreg.segments import Segments
from knnreg.tables.table import is_sparse

PAIRS = 1 << 17  # measured at once


@dataclass(frozen=True)
class Measured:
    """With no `measure`, the queries are their own distances: a dense table, or a sparse graph."""

    measure: Measure | None
    rows: int
    columns: int
    threaded: bool  # a function of the user's may not be safe to call from two threads

    def run(self, job: Job) -> None:
        large = self.threaded and job.size * self.rows > 4 * PAIRS
        run_job(job, self, thread_count(job.n_jobs) if large else 1, self.columns)

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        graph = self.measure is None and is_sparse(queries.points)
        tolerance = Tolerance(0.0, EPS * (2 if self.measure is None else self.columns + 2))
        step = max(1, PAIRS // (self.columns if graph else self.rows))
        for start in range(0, len(quota.amounts), step):
            chunk = slice(start, start + step)
            part, aim = queries.points[chunk], quota.of(chunk)
            with np.errstate(invalid="ignore"):
                if graph:
                    pairs = Pairs(Segments(part.indptr).owners(), part.indices, part.data)
                else:
                    table = part if self.measure is None else self.measure(part)
                    pairs = within(table, reach(tolerance, cutoffs(table, aim)))
                found = select(pairs, aim, tolerance)
            yield found._replace(queries=found.queries + start)
