"""Picks a search for each job, and builds its index when it is first needed."""

from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from knnreg.arrays import Floats, evenly
from knnreg.distance.minkowski import NUMBER
from knnreg.distance.space import QueryPoints
from knnreg.search import warmup
from knnreg.search.batches import run_job
from knnreg.search.blas import one_blas_thread
from knnreg.search.contract import Finder, Job, Neighborhoods, Quota, Space
from knnreg.search.exhaustive import Exhaustive, estimated_seconds
from knnreg.search.merge import concatenate
from knnreg.search.slabs import Slabs
from knnreg.search.threads import thread_count

if TYPE_CHECKING:
    from knnreg.search.kernels.line import Line
    from knnreg.search.product import Product
    from knnreg.search.tree_search import Method, SharpeningIndex
    from knnreg.search.walker import Walker

TREES = ("kd_tree", "ball_tree")
ALGORITHMS = ("auto", *TREES, "brute", "hnsw")

FEW = 64  # queries; scanning for this many costs less than sorting the points into a tree
WINDOWS = 64  # of queries, to which slabs are suited
SMALL = 40_000  # cells
SHORT, WIDE = 3072, range(384, 16_000)  # the points and columns that suit a matrix product
TRIAL = 16  # queries that try both methods


class Planner:
    """Indexes are a cache: they change no answer, are never saved, and may be built twice."""

    def __init__(self, space: Space, algorithm: str) -> None:
        self.space = space.writable()
        self.algorithm = algorithm
        self._line: Line | None = None
        self._index: SharpeningIndex | None = None
        self._product: Product | None = None
        self._methods: dict[int, Method] = {}
        self._queries = 0
        self._walkers: list[tuple[int, Walker]] = []  # that are idle, each with its number of rows
        self._is_line = (
            algorithm == "auto" and space.metric.kinds.tolist() == [NUMBER] and not space.gappy[0]
        )
        search = "line" if self._is_line else "ball_tree" if algorithm == "ball_tree" else "kd_tree"
        self._kind = f"{search} {space.metric.p}"

    def __reduce__(self) -> tuple[type, tuple[Space, str]]:
        return Planner, (self.space, self.algorithm)

    def run(self, job: Job) -> None:
        columns = self.space.points.shape[1]
        seconds = estimated_seconds(self.space, job.size, job.k)
        with warmup.trying_kernels(seconds, self._kind) as worth_trying:
            if worth_trying:
                return self._run_compiled(job)
        threads = thread_count(job.n_jobs) if seconds > 0.05 else 1
        return run_job(job, Exhaustive(self.space), threads, columns)

    def neighborhoods(self, queries: QueryPoints, quota: Quota, k: int) -> Neighborhoods:
        """All at once, so the queries should be few."""
        parts: dict[int, Neighborhoods] = {}

        def sample(rows: slice) -> tuple[QueryPoints, Quota]:
            return queries.of(rows), quota.of(rows)

        def answer(finder: Finder, rows: slice) -> Iterator[None]:
            found = concatenate(list(finder.find(*sample(rows))))
            parts[rows.start] = found._replace(queries=found.queries + rows.start)
            yield

        self.run(Job(len(quota.amounts), k, answer, sample))
        return concatenate(list(parts.values()))

    def scanning_cost(self, trial: QueryPoints, quota: Quota, k: int) -> float:
        """Of one of these queries, in the unit of `tree_search.Method`."""
        from knnreg.search.tree_search import SharpeningIndex, sweep, trying

        index = self._index or SharpeningIndex(self.space, 1, "boxes", None, k)
        return sweep(*trying(index.current, trial, quota, k))[1]

    def _threads(self, job: Job) -> int:
        """Starting a thread, and handing the interpreter back and forth, costs about 0.4 ms."""
        points, columns = self.space.points.shape
        nanoseconds: float = (20 + 10 * job.k) if self._is_line else (4 + job.k) * 12 * columns
        if columns > 4 or self.algorithm == "brute":
            nanoseconds += min(points * columns / 20, 1e5)
        return thread_count(job.n_jobs) if job.size > 1 and job.size * nanoseconds > 7e5 else 1

    def one(self, point: Floats, rows: int, counts: Floats) -> Neighborhoods | None:
        """A short cut for one query with no gaps, once there is a tree. None if it is not taken."""
        built = self._index  # read once, since another thread may replace it
        if built is None or built.kind == "unsorted" or self.algorithm == "brute":
            return None
        index = built.current
        try:
            wanted, walker = self._walkers.pop()
        except IndexError:
            wanted = 0
        if wanted != rows or walker.index is not index or walker.counts is not counts:
            from knnreg.search.walker import Walker

            try:
                walker = Walker(index, rows, counts)
            except warmup.NotCompiledError:
                return None
        found = None if index.globe else walker.find(point)
        self._walkers.append((rows, walker))
        return found

    def _slabs(self, job: Job) -> Slabs | None:
        """A few queries are no reason to cut them afresh."""
        if not job.gated:
            return None
        slabs = self._index.slabs if self._index else None
        if slabs is not None and job.size <= FEW:
            return slabs
        gate = job.sample(evenly(job.size, WINDOWS))[1].gate
        return (slabs or Slabs.of(gate.keys)).suited_to(gate)

    def _run_compiled(self, job: Job) -> None:
        self._queries += job.size
        threads, columns = self._threads(job), self.space.points.shape[1]
        if not self._suits_product(job):
            return run_job(job, self._indexed(job), threads, columns)
        from knnreg.search.product import Product, ProductFinder

        with one_blas_thread():
            self._product = self._product or Product(self.space, threads)
            finder = ProductFinder(self._product, job.k, partial(self._indexed, job))
            return run_job(job, finder, threads, columns)

    def _suits_product(self, job: Job) -> bool:
        """On a short, wide table the scan ends before it has found limits that rule much out."""
        points, columns = self.space.points.shape
        if points > SHORT or columns not in WIDE or job.size < TRIAL or job.gated:
            return False
        blurred = self._product is not None and self._product.blurred
        return self.algorithm not in TREES and self._is_plain_euclidean() and not blurred

    def _is_plain_euclidean(self) -> bool:
        _, metric, gappy = self.space
        return metric.p == 2 and not (metric.kinds.any() or gappy.any())

    def _indexed(self, job: Job) -> Finder:
        from knnreg.search import sorted_line, tree_search

        space, algorithm = self.space, self.algorithm
        points, columns = space.points.shape
        # A tree costs more, and saves less, with more columns; most of all beside the sieve.
        few = FEW * (1 if columns < 7 else 12 if self._is_plain_euclidean() else 3)
        many = self._queries > few or points < 2048 or algorithm in TREES
        if many and self._is_line and not job.gated:
            self._index = None
            self._line = self._line or sorted_line.sort_line(space.points[:, 0])
            return sorted_line.LineFinder(space, self._line, job.k)
        index, slabs = self._index, self._slabs(job)
        if index is None or (many and index.kind == "unsorted") or slabs is not index.slabs:
            self._methods = {}
            kind = "balls" if algorithm == "ball_tree" else "boxes" if many else "unsorted"
            index = self._index = tree_search.SharpeningIndex(
                space, thread_count(job.n_jobs), kind, slabs, job.k
            )
        method: Method = tree_search.descend
        brief = algorithm == "auto" and columns > 24 and points < 4096 and job.size >= TRIAL
        if algorithm == "brute" or index.kind == "unsorted" or brief:
            method = tree_search.sweep
        elif algorithm == "auto" and columns > 4 and job.size >= TRIAL:
            if job.k not in self._methods:
                trial = job.sample(slice(0, job.size, job.size // TRIAL))
                # On a small table the scan saves less than compiling it would cost.
                with warmup.if_compiled() if points * columns < SMALL else nullcontext():
                    self._methods[job.k] = index.better_method(*trial, job.k)
            method = self._methods.get(job.k, method)
        return tree_search.TreeFinder(space, index, method, job.k)
