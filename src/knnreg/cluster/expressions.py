"""Lazy answers as a step in the plan of the data frame that holds the queries.

Answers made from a frame's delayed partitions would come from a second run of its plan, in which a
shuffle orders the rows differently. `map_partitions` would avoid that, but Dask fuses a chain of
them into one task, and a batch must visit each shard in a task of its own.
"""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from dask._task_spec import Alias
from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Blockwise, Expr
from dask.delayed import Delayed

Answer = Callable[[Sequence[Delayed]], Sequence[Delayed]]  # from partitions to a result for each


def map_delayed(frame: Any, answer: Answer, meta: Any) -> Any:
    """A collection like `meta`, which Dask knows to have the same rows as the frame."""
    return new_collection(Answers(frame.expr, meta, _Answerer(answer)))


class _Tasks(NamedTuple):
    graph: dict[Any, Any]
    inputs: list[str]  # keys that the graph uses but lacks, one for each partition
    outputs: list[Any]


class _Operand:
    """Has a token, so that Dask does not hash a whole model to name a step."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.token = uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self.token


class _Answerer(_Operand):
    """Dask may lower a step several times, and expects the same keys each time."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.made: dict[str, _Operand] = {}

    def tasks_for(self, frame: Any) -> _Operand:
        if frame._name not in self.made:
            count = frame.lower_completely().npartitions
            inputs = [f"knnreg_queries-{uuid.uuid4().hex}" for _ in range(count)]
            results = self.value([Delayed(key, {key: None}) for key in inputs])
            graph: dict[Any, Any] = {}
            for result in results:
                graph.update(result.dask)
            outputs = [result.key for result in results]
            self.made[frame._name] = _Operand(_Tasks(graph, inputs, outputs))
        return self.made[frame._name]


class Answers(Blockwise):  # type: ignore[misc]
    """Being blockwise, it is assigned to its frame partition by partition, with no alignment."""

    _parameters = ["frame", "meta", "answer"]  # noqa: RUF012

    @property
    def _meta(self) -> Any:
        return self.operand("meta")

    @property
    def _projection_columns(self) -> Any:
        """The columns that must outlast pruning. By default they would be those of the result."""
        return self.frame.columns

    def _divisions(self) -> Any:
        return self.frame.divisions

    def _lower(self) -> Any:
        """Only now is the number of partitions settled."""
        return AnswerTasks(self.frame, self._meta, self.operand("answer").tasks_for(self.frame))


class AnswerTasks(Expr):  # type: ignore[misc]
    """Not being blockwise, its tasks are never fused."""

    _parameters = ["frame", "meta", "tasks"]  # noqa: RUF012
    _meta = Answers._meta
    _projection_columns = Answers._projection_columns
    _divisions = Answers._divisions

    def _layer(self) -> dict[Any, Any]:
        graph, inputs, outputs = self.operand("tasks").value
        layer = dict(graph)
        for i, (queries, answers) in enumerate(zip(inputs, outputs, strict=True)):
            layer[queries] = Alias(queries, (self.frame._name, i))
            layer[self._name, i] = Alias((self._name, i), answers)
        return layer
