"""The estimator for training sets that no one machine holds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from knnreg.distributed.cluster import lazy_answers, shared
from knnreg.distributed.pairing import check_collection, paired_partitions
from knnreg.distributed.sharded import Question, Sharded
from knnreg.errors import DataError
from knnreg.estimators.scoring import PairedScoreMixin
from knnreg.settings import Settings, is_whole, listed_ks
from knnreg.tables.dataset import Dataset, Examples, Reading, read_dataset


class DaskKNeighborsRegressor(PairedScoreMixin, BaseEstimator):  # type: ignore[misc]
    """`KNeighborsRegressor` for Dask data frames and arrays, with the same answers.

    Each training partition is indexed once and stays on its worker. The parameters are those of
    `KNeighborsRegressor`, except for these two.

    Parameters
    ----------
    n_neighbors : int, list of int or None, default=5
        A list, or None for 1 to 50, has k chosen by the squared error of sampled rows, each
        predicted from all the others.
    max_queries : int, default=2000
        About how many rows are sampled for that.

    Attributes
    ----------
    n_neighbors_, n_features_in_, n_samples_fit_ : int
    cv_results_ : dict
        If k was chosen: "param_n_neighbors", "mean_test_score" and "sem_test_score".
    """

    def __init__(
        self,
        n_neighbors: int | Iterable[int] | None = 5,
        *,
        weights: str | Callable[..., Any] = "uniform",
        algorithm: str = "auto",
        p: float = 2,
        metric: str = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "average",
        scale: str | None = "auto",
        categorical: Any = None,
        missing: str = "error",
        column_weights: Any = None,
        cyclic: Mapping[Any, float] | None = None,
        geographic: Any = None,
        max_queries: int = 2000,
    ) -> None:
        given = locals()
        self.__dict__.update(
            {name: given[name] for name in DaskKNeighborsRegressor._get_param_names()}
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """All the arguments are Dask collections, partitioned alike."""
        given = {name: getattr(self, name) for name in DaskKNeighborsRegressor._get_param_names()}
        k, queries = given.pop("n_neighbors"), given.pop("max_queries")
        settings = Settings(**given)
        check_collection(X, "X")
        check_collection(y, "y")
        examples = paired_partitions(Examples(X, y, sample_weight, exposure)._asdict())
        reading = shared(settings.reading)
        parts = [dask.delayed(_read)(reading, i, each) for i, each in enumerate(examples)]
        sharded = Sharded.fit(parts, settings)
        self.__dict__.pop("cv_results_", None)
        if k is None or isinstance(k, Iterable):
            k, ks, scores = sharded.choose_k(None if k is None else list(k), queries)
            self.cv_results_ = {
                "param_n_neighbors": np.array(ks),
                "mean_test_score": scores.mean,
                "sem_test_score": scores.error,
            }
        self._sharded = sharded = replace(
            sharded, settings=replace(sharded.settings, n_neighbors=k)
        )
        sharded.check([sharded.settings.weighting])
        self.n_neighbors_ = k
        self.n_samples_fit_ = sharded.rows
        self.n_features_in_ = len(sharded.scout.data.schema)
        return self

    def predict(self, X: Any) -> Any:
        """Lazy predictions, partitioned as the queries are. For rows in memory, an array."""
        data = self._fitted().scout.data
        names = [data.target_name(j) for j in range(len(data.targets))]
        k: Any = self.n_neighbors if is_whole(self.n_neighbors) else self.n_neighbors_
        return self._answer(X, [k], () if data.flat else (len(names),), names)

    def predict_path(self, X: Any, ks: Iterable[int]) -> Any:
        """Predictions for several k, from one round of the shards."""
        data, wanted = self._fitted().scout.data, listed_ks(ks)
        names = (
            wanted
            if data.flat
            else [f"{data.target_name(j)}_{k}" for k in wanted for j in range(len(data.targets))]
        )
        return self._answer(
            X, wanted, (len(wanted),) if data.flat else (len(wanted), len(data.targets)), names
        )

    def _answer(self, X: Any, ks: list[int], shape: tuple[int, ...], names: list[Any]) -> Any:
        sharded = self._fitted()
        if X is None:
            raise DataError("A sharded model has no leave-one-out. Give the rows to predict.")
        weighting = replace(sharded.settings, weights=self.weights).weighting
        question = Question([weighting._replace(k=k) for k in ks])
        if not dask.is_dask_collection(X):
            return sharded.answers([shared(X)], question)[0].compute().reshape(-1, *shape)
        sharded.check(question.weightings)
        return lazy_answers(X, partial(sharded.answers, question=question), shape, names)

    def _fitted(self) -> Sharded:
        if "_sharded" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit first."
            )
        return self._sharded


def _read(reading: Reading, number: int, arguments: dict[str, Any]) -> Dataset | None:
    examples = Examples(**arguments)
    if not len(examples.X) and not len(examples.y):
        return None
    try:
        return read_dataset(examples, reading)
    except DataError as error:
        raise type(error)(f"In partition {number}: {error}") from None
