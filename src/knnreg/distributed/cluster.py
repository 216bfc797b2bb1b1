"""Lazy answers to Dask's collections, and where things live on a cluster."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client, SchedulerPlugin, default_client, futures_of, stealing, wait

from knnreg.arrays import Floats
from knnreg.distributed.pairing import check_collection, is_array, partitions
from knnreg.model import Model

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
    holders, share = client.who_has(futures_of(inputs)), sum(sizes) / sum(threads.values())
    room, kept = {worker: share * count for worker, count in threads.items()}, []
    for task, given, size in zip(tasks, inputs, sizes, strict=True):
        near = [worker for worker in holders[given.key] if room.get(worker, 0) > size / 2]
        worker = max(near or room, key=room.__getitem__)
        room[worker] -= size
        kept.append(client.persist(task, workers=[worker], allow_other_workers=True))
    return kept


def named(kind: str) -> dict[str, str]:
    return {"dask_key_name": f"{kind}-{uuid.uuid4().hex}"}


def lazy_answers(
    queries: Any,
    answer: Callable[[Sequence[Delayed]], Sequence[Delayed]],
    shape: tuple[int, ...],
    names: Sequence[Any],
) -> Any:
    """Results with this shape for each query, partitioned as the queries are and of their kind."""
    check_collection(queries, "X")
    if is_array(queries):
        import dask.array as da

        blocks = [
            da.from_delayed(dask.delayed(np.reshape)(result, (-1, *shape)), (size, *shape), float)
            for result, size in zip(answer(partitions(queries)), queries.chunks[0], strict=True)
        ]
        return da.concatenate(blocks)
    from knnreg.distributed.expressions import map_delayed

    meta = _labeled(np.empty((0, *shape)), queries._meta, shape, names)
    return map_delayed(queries, partial(_labeled_answers, answer, shape, list(names)), meta)


def _labeled_answers(
    answer: Callable[[Sequence[Delayed]], Sequence[Delayed]],
    shape: tuple[int, ...],
    names: Sequence[Any],
    parts: Sequence[Delayed],
) -> list[Delayed]:
    return [
        dask.delayed(_labeled)(result, part, shape, names)
        for result, part in zip(answer(parts), parts, strict=True)
    ]


def _labeled(results: Floats, queries: Any, shape: tuple[int, ...], names: Sequence[Any]) -> Any:
    import pandas as pd

    if not shape:
        return pd.Series(results.ravel(), queries.index, name="prediction")
    return pd.DataFrame(results.reshape(len(queries), len(names)), queries.index, list(names))


def broadcast(model: Model) -> Any:
    """The model on every worker. It works on one thread there, since Dask has a task on each."""
    notes = {
        name: note() for name, note in model.notes.items() if name == "assessment" and note.is_ready
    }
    model = replace(model.restated(n_jobs=model.settings.n_jobs or 1), notes=notes)
    client = current_client()
    return (
        shared(model)
        if client is None
        else dask.delayed(_unboxed)(client.scatter(_Box(model), broadcast=True, hash=False))
    )


def map_model(
    model: Model,
    queries: Any,
    function: Callable[[Model, Any], Floats],
    shape: tuple[int, ...],
    names: Sequence[Any],
) -> Any:
    """Apply a model that fits one machine to each partition of the queries, lazily."""
    answer = partial(_apply_to_each, function, broadcast(model), shape)
    return lazy_answers(queries, answer, shape, names)


def _apply_to_each(
    function: Callable[[Model, Any], Floats],
    model: Delayed,
    shape: tuple[int, ...],
    parts: Sequence[Delayed],
) -> list[Delayed]:
    return [dask.delayed(_apply)(function, model, part, shape) for part in parts]


def _apply(
    function: Callable[[Model, Any], Floats], model: Model, queries: Any, shape: tuple[int, ...]
) -> Floats:
    return function(model, queries) if len(queries) else np.empty((0, *shape))


def predict(model: Model, queries: Any) -> Any:
    names = [model.data.target_name(j) for j in range(len(model.data.targets))]
    return map_model(model, queries, Model.predict, () if model.data.flat else (len(names),), names)
