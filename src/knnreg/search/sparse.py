"""The search among sparse rows. Shared columns screen; differences of coordinates decide."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.distance.minkowski import EPS
from knnreg.distance.rounding import Tolerance, reach
from knnreg.distance.space import QueryPoints
from knnreg.search import warmup
from knnreg.search.batches import run_job
from knnreg.search.contract import Job, Neighborhoods, Quota
from knnreg.search.selection import Pairs, cutoffs, select, within
from knnreg.search.threads import thread_count
from knnreg.segments import Segments
from knnreg.tables.sparse import Sparse, lengths, row_sums

PAIRS = 1 << 20  # screened at once
ENTRIES = 1 << 18  # subtracted at once


@dataclass(frozen=True)
class SparseSearch:
    points: Sparse
    p: float

    def run(self, job: Job) -> None:
        seconds = job.size * self.points.shape[0] * (4e-7 + self.typical_entries * 4e-8)
        threads = thread_count(job.n_jobs) if seconds > 0.5 else 1
        columns = self.typical_entries
        with warmup.trying_kernels(seconds) as worth_trying:
            if worth_trying:
                return run_job(job, _Finder(self, screened=True), threads, int(columns))
        return run_job(job, _Finder(self, screened=False), threads, int(columns))

    @property
    def typical_entries(self) -> float:
        return 1 + self.points.nnz / self.points.shape[0]

    @cached
    def most_entries(self) -> int:
        return int(np.diff(self.points.indptr).max())

    @cached
    def whole(self) -> bool:
        return bool((self.points.data == np.floor(self.points.data)).all())

    @cached
    def screen(self) -> Callable[[Sparse, Quota, Tolerance], Pairs]:
        from knnreg.search.kernels.sparse import Compressed, partial_totals

        p = self.p
        unit = 2.0 ** -math.frexp(np.abs(self.points.data).max(initial=1e-300))[1]
        # Numbering only the columns in use keeps a matrix with a billion columns cheap.
        rows, (count, width) = self.points, self.points.shape
        used = np.arange(width if width < rows.nnz else 0)
        numbers = rows.indices
        if not len(used):
            used, numbers = np.unique(rows.indices, return_inverse=True)
        by_column = type(rows)(
            (rows.data * unit, numbers, rows.indptr), (count, len(used) + 1)
        ).tocsc()
        columns = Compressed(
            by_column.indptr.astype(np.int64), by_column.indices.astype(np.int32), by_column.data
        )
        own = row_sums(self.points, np.abs(self.points.data * unit) ** p)
        used = np.append(used, -1)

        def candidates(queries: Sparse, quota: Quota, tolerance: Tolerance) -> Pairs:
            places = used[:-1].searchsorted(queries.indices)
            places[used[places] != queries.indices] = len(used) - 1
            values = queries.data * unit
            table = np.empty((queries.shape[0], len(own)))
            rows = Compressed(queries.indptr.astype(np.int64), places.astype(np.int32), values)
            partial_totals(rows, columns, p, own, table)
            base = row_sums(queries, np.abs(values) ** p)
            # A total T errs by a share of |x|^p + |q|^p, and |x|^p is at most 2^p (|q|^p + T).
            error = 8 * 4**p * tolerance.relative
            kth = (quota.amounts * unit) ** p if quota.by_radius else cutoffs(table, quota) + base
            kth = np.maximum(kth, 0) * (1 + error) + error * base + 1e-300
            limits = (reach(tolerance, kth ** (1 / p) / unit) * unit) ** p
            limits = limits * (1 + error) + error * base - base
            unbounded = ~(base < 1e300) | (error > 0.1)
            table[unbounded] = 0
            return within(table, np.where(unbounded, np.inf, limits))

        return candidates

    def distances(self, queries: Sparse, owners: Ints, points: Ints) -> Floats:
        sizes = np.diff(queries.indptr)[owners] + np.diff(self.points.indptr)[points] + 1
        pieces = Segments(np.arange(len(points) + 1)).pieces(sizes, ENTRIES)
        parts = (self.points[points[piece]] - queries[owners[piece]] for piece in pieces)
        return np.concatenate([lengths(part, self.p) for part in parts])


@dataclass(frozen=True)
class _Finder:
    search: SparseSearch
    screened: bool

    def find(self, queries: QueryPoints, quota: Quota) -> Iterator[Neighborhoods]:
        rows = self.search.points.shape[0]
        step = max(1, (PAIRS if self.screened else PAIRS // 16) // rows)
        for start in range(0, len(quota.amounts), step):
            chunk = slice(start, start + step)
            with np.errstate(all="ignore"):
                found = self._nearest(queries.points[chunk], quota.of(chunk))
            yield found._replace(queries=found.queries + start)

    def _nearest(self, queries: Any, quota: Quota) -> Neighborhoods:
        search, (count, rows) = self.search, (queries.shape[0], self.search.points.shape[0])
        inexact = np.abs(queries.data) * ((queries.data % 1 != 0) | (not search.whole))
        entries = search.most_entries + int(np.diff(queries.indptr).max()) + 4
        tolerance = Tolerance(EPS * row_sums(queries, inexact), EPS * entries / min(search.p, 1))
        if self.screened:
            owners, points, _ = search.screen(queries, quota, tolerance)
        else:
            owners, points = np.divmod(np.arange(count * rows), rows)
        distances = search.distances(queries, owners, points) if len(points) else np.empty(0)
        return select(Pairs(owners, points, distances), quota, tolerance)
