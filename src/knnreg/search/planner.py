"""Picks a search for each job, builds its index when first needed, and shares out the queries."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from knnreg.errors import QueryError
from knnreg.geometry.distance import NUMBER
from knnreg.search import warmup
from knnreg.search.contract import Finder, Neighborhoods, Queries, Space
from knnreg.search.exhaustive import Exhaustive, estimated_seconds
from knnreg.search.threads import run_tasks, thread_count

if TYPE_CHECKING:
    from knnreg.search.tree_search import Method, SharpeningIndex

ALGORITHMS = ("auto", "kd_tree", "brute")

BATCH = 1 << 15  # queries that one thread holds at once
BATCH_CELLS = 1 << 19
FEW = 64  # queries; scanning for this many costs less than sorting the points into a tree
TRIAL = 16  # queries that try both methods


@dataclass(frozen=True)
class Job:
    """Queries are fetched, and their neighborhoods consumed, piece by piece on several threads."""

    count: int
    fetch: Callable[[slice], Queries]
    k: int
    consume: Callable[[Neighborhoods], None]
    n_jobs: int | None = None


class Planner:
    """Indexes are a cache: they change no answer, are never saved, and may be built twice."""

    def __init__(self, space: Space, algorithm: str) -> None:
        self.space, self.algorithm = space, algorithm
        self._line: Finder | None = None
        self._index: SharpeningIndex | None = None
        self._methods: dict[int, Method] = {}
        self._queries = 0

    def __reduce__(self) -> tuple[type, tuple[Space, str]]:
        return Planner, (self.space, self.algorithm)

    def run(self, job: Job) -> None:
        def with_kernels() -> None:
            points, columns = self.space.points.shape
            small = job.count * (job.k + 4) * columns < 20_000 and job.count * points < 2_000_000
            threads = 1 if small and points < 10_000 else thread_count(job.n_jobs)
            run_job(job, self._compiled(job, threads), 1 if small else threads, columns)

        def with_numpy() -> None:
            threads = thread_count(job.n_jobs) if seconds > 0.2 else 1
            run_job(job, Exhaustive(self.space), threads, self.space.points.shape[1])

        seconds = estimated_seconds(self.space, job.count, job.k)
        warmup.run(seconds, with_kernels, with_numpy)

    def _compiled(self, job: Job, threads: int) -> Finder:
        from knnreg.search.sorted_line import SortedLine
        from knnreg.search.tree_search import SharpeningIndex, TreeFinder, descend, sweep

        self._queries += job.count
        many = self._queries > FEW or len(self.space.points) < 2048 or self.algorithm == "kd_tree"
        if many and self.algorithm == "auto" and self.space.metric.kinds.tolist() == [NUMBER]:
            self._index = None
            self._line = self._line or SortedLine(self.space)
            return self._line
        index = self._index
        if index is None or many > index.sorted:
            index = self._index = SharpeningIndex(self.space, threads, sort=many)
        if self.algorithm == "brute" or not index.sorted:
            return TreeFinder(index, sweep)
        if self.algorithm == "kd_tree" or self.space.points.shape[1] <= 4 or job.count < TRIAL:
            return TreeFinder(index, descend)
        if job.k not in self._methods:
            trial = job.fetch(slice(0, job.count, job.count // TRIAL))
            self._methods[job.k] = index.better_method(trial, job.k)
        return TreeFinder(index, self._methods[job.k])


def run_job(job: Job, finder: Finder, threads: int, columns: int) -> None:
    rounds = -(-job.count // (threads * max(1, min(BATCH, BATCH_CELLS // columns))))
    size = -(-job.count // (threads * rounds))

    def answer(start: int) -> Iterator[None]:
        queries = job.fetch(slice(start, min(start + size, job.count)))
        failure = None
        for found in finder.find(queries, job.k):
            try:
                job.consume(replace(found, queries=found.queries + start))
            except QueryError as error:  # queries come in any order; the earliest is reported
                failure = error if failure is None or error.query < failure.query else failure
            yield
        if failure:
            raise failure

    run_tasks(answer, range(0, job.count, size), threads)
