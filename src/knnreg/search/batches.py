"""Shares a job's queries out among threads, in batches of bounded size."""

from collections.abc import Iterator

from knnreg.errors import QueryError
from knnreg.search.contract import Finder, Job
from knnreg.search.threads import run_tasks

BATCH = 1 << 15  # queries that one thread holds at once
BATCH_CELLS = 1 << 19


def run_job(job: Job, finder: Finder, threads: int, columns: int) -> None:
    count = job.size
    rounds = -(-count // (threads * max(1, min(BATCH, BATCH_CELLS // columns))))
    size = -(-count // (threads * rounds))

    def answer(start: int) -> Iterator[None]:
        batch, failure = job.fetch(slice(start, min(start + size, count))), None
        for found in finder.find(batch.queries, batch.goal):
            try:
                job.consume(found, batch)
            except QueryError as error:  # queries come in any order; the earliest is reported
                failure = error if failure is None or error.query < failure.query else failure
            yield
        if failure:
            raise failure

    run_tasks(answer, range(0, count, size), threads)
