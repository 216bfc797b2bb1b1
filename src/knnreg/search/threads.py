"""Runs tasks on threads that live for one call, so that `fork` and concurrent callers are safe."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import TypeVar

Task = TypeVar("Task")


@cache
def _cores() -> int:
    from joblib import cpu_count  # knows of affinity masks and container quotas

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, except that None means every core that this process may use."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(1, _cores() + 1 + n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]  # joblib's workers set this
    return min(_cores(), int(limit)) if limit.isdecimal() and int(limit) else _cores()


def shares(count: int, parts: int) -> list[tuple[int, int]]:
    """Even ranges that cover 0 to `count`."""
    return [(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def run_tasks(
    work: Callable[[Task], Iterable[object] | None], tasks: Sequence[Task], threads: int
) -> None:
    """Call `work` on every task, and raise the error of the earliest task that fails.

    Long work should be a generator: an interrupt stops it at its next `yield`.
    """
    if threads == 1 or len(tasks) == 1:
        for task in tasks:
            for _ in work(task) or ():
                pass
        return
    queue = iter(enumerate(tasks))
    errors: dict[int, Exception] = {}
    interrupted = False

    def serve() -> None:
        for number, task in queue:
            if interrupted or any(failed < number for failed in tuple(errors)):
                return
            try:
                for _ in work(task) or ():
                    if interrupted:
                        return
            except Exception as error:
                errors[number] = error

    helpers = [
        threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True)
        for _ in range(min(threads, len(tasks)) - 1)
    ]
    try:
        for helper in helpers:
            helper.start()
        serve()
        for helper in helpers:
            helper.join()
    finally:
        interrupted = True
    if errors:
        raise errors[min(errors)]
