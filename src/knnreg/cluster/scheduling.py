"""Where things live on a cluster."""

import uuid
from collections.abc import Sequence
from typing import Any

import dask
from dask.delayed import Delayed
from distributed import Client, SchedulerPlugin, default_client, futures_of, stealing, wait

SHARD, VISIT = "knnreg_shard", "knnreg_visit"  # the tasks that make a shard, and that use one


def current_client() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


def shared(value: Any) -> Delayed:
    """One task's result, which Dask sends once to each worker that needs it, and can make again."""
    return dask.delayed(_unboxed, name=f"knnreg-{uuid.uuid4().hex}")(_Box(value))


class _Box:
    """Keeps Dask from looking inside a dataclass or a tuple for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _unboxed(box: _Box) -> Any:
    return box.value


class KeepShardsHome(SchedulerPlugin):  # type: ignore[misc]
    """Runs each visit where its shard is, for as long as that worker lives.

    Left alone, Dask would copy a shard to any idle worker, which would then index it again. Task
    annotations could say this too, but the optimizers of arrays and data frames drop them.
    """

    name, idempotent = "knnreg-shards", True

    def start(self, scheduler: Any) -> None:
        stealing.fast_tasks.add(VISIT)  # which are never stolen

    def update_graph(self, scheduler: Any, *, tasks: list[Any], **_: Any) -> None:
        for task in filter(None, map(scheduler.tasks.get, tasks)):
            for shard in task.dependencies if task.prefix.name == VISIT else ():
                if shard.prefix.name == SHARD and shard.who_has:
                    task.worker_restrictions = {worker.address for worker in shard.who_has}
                    task.loose_restrictions = True


def spread_out(
    tasks: Sequence[Delayed], inputs: Sequence[Delayed], sizes: Sequence[int]
) -> Sequence[Delayed]:
    """Run and keep each task beside its input, unless that worker has had its share."""
    client = current_client()
    threads = client.nthreads() if client else {}
    if client is None or not threads or not futures_of(inputs):
        return dask.persist(*tasks)
    wait(inputs)
    holders = client.who_has(futures_of(inputs))
    share = sum(sizes) / sum(threads.values())
    room = {worker: share * count for worker, count in threads.items()}
    kept = []
    for task, given, size in zip(tasks, inputs, sizes, strict=True):
        near = [worker for worker in holders[given.key] if room.get(worker, 0) > size / 2]
        worker = max(near or room, key=room.__getitem__)
        room[worker] -= size
        kept.append(client.persist(task, workers=[worker], allow_other_workers=True))
    return kept


def named(kind: str) -> dict[str, str]:
    return {"dask_key_name": f"{kind}-{uuid.uuid4().hex}"}


def broadcast(value: Any) -> Delayed:
    """On every worker, ahead of the tasks that need it."""
    client = current_client()
    if client is None:
        return shared(value)
    return dask.delayed(_unboxed)(client.scatter(_Box(value), broadcast=True, hash=False))
