"""Any model's answers to a question, as tasks and as Dask's collections."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from knnreg.arrays import Array, Ints
from knnreg.cluster.index import ShardedIndex
from knnreg.cluster.pairing import check_collection, is_array, partitions
from knnreg.cluster.scheduling import broadcast, shared
from knnreg.distance.encoder import Encoder
from knnreg.model import Model
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import NeighborIndex
from knnreg.neighbors.nearby import Question
from knnreg.neighbors.queries import Queries

Answerer = Callable[[Sequence[Delayed]], Sequence[Delayed]]


def answerer(model: Model, question: Question) -> Answerer:
    """From tasks that give `Queries` to tasks that give `Answers`."""
    if isinstance(model.index, ShardedIndex):
        return partial(model.index.lazily, question=question)
    there = broadcast((model.index, question, model.settings.n_jobs or 1))  # a task has one thread
    return lambda batches: [dask.delayed(_map)(there, batch) for batch in batches]


def _map(work: tuple[NeighborIndex, Question, int], queries: Queries) -> Answers:
    index, question, n_jobs = work
    return index.map(queries, question, n_jobs) if queries.size else Answers.blank(0, question)


def over_collection(
    model: Model, X: Any, question: Question, names: Sequence[Any], excluded: Ints | None
) -> Any:
    """The question's first result for each row, partitioned as X is and of its kind."""
    check_collection(X, "X")
    answer = answerer(model, question)
    encoder = shared(model.index.encoder)
    barred = None if excluded is None else shared(excluded)

    def results(parts: Sequence[Delayed]) -> list[Delayed]:
        batches = [dask.delayed(_queries)(part, encoder, barred) for part in parts]
        return [dask.delayed(_required)(each) for each in answer(batches)]

    shape = question.blanks[0].shape
    if is_array(X):
        import dask.array as da

        blocks = zip(results(partitions(X)), X.chunks[0], strict=True)
        return da.concatenate([da.from_delayed(each, (n, *shape), float) for each, n in blocks])
    from knnreg.cluster.expressions import map_delayed

    def labeled(parts: Sequence[Delayed]) -> list[Delayed]:
        pairs = zip(results(parts), parts, strict=True)
        return [dask.delayed(_labeled)(each, part, list(names)) for each, part in pairs]

    return map_delayed(X, labeled, _labeled(np.empty((0, *shape)), X._meta, list(names)))


def _queries(part: Any, encoder: Encoder, excluded: Ints | None) -> Queries:
    if not len(part):
        return Queries.of(np.empty((0, len(encoder.schema))))
    return Queries.of(Queries.read(part, encoder).values(slice(None))).excluding(excluded)


def _required(answers: Answers) -> Array:
    return answers.required()[0]


def _labeled(results: Array, queries: Any, names: list[Any]) -> Any:
    import pandas as pd

    if results.ndim == 1:
        return pd.Series(results, queries.index, name="prediction")
    return pd.DataFrame(results.reshape(len(queries), len(names)), queries.index, names)
