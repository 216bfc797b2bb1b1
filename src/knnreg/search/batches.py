"""Shares a job's queries out among threads, in batches of bounded size."""

from functools import partial

from knnreg.search.contract import Finder, Job
from knnreg.search.heap import keep_freed_memory
from knnreg.search.threads import run_tasks

BATCH = 1 << 15  # queries that one thread holds at once
BATCH_CELLS = 1 << 19


def run_job(job: Job, finder: Finder, threads: int, columns: int) -> None:
    keep_freed_memory()
    count = job.size
    rounds = -(-count // (threads * max(1, min(BATCH, BATCH_CELLS // columns))))
    size = -(-count // (threads * rounds))
    batches = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    run_tasks(partial(job.answer, finder), batches, threads)
