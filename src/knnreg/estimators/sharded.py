"""The estimator for training sets that no one machine holds."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import knnreg.cluster  # noqa: F401  (says which extra to install, if Dask is missing)

# isort: split
import dask

from knnreg.cluster.learning import fit_on_shards
from knnreg.cluster.pairing import check_collection, paired_partitions
from knnreg.cluster.partitions import Partitions
from knnreg.cluster.scheduling import shared
from knnreg.errors import DataError
from knnreg.estimators.base import NeighborsRegressor
from knnreg.estimators.k_nearest import KNearestMixin
from knnreg.estimators.results import results_table
from knnreg.model import Model
from knnreg.settings import Settings, check_k, is_whole
from knnreg.tables.dataset import Dataset, Examples, Reading, read_dataset
from knnreg.tuning.plan import Plan
from knnreg.tuning.tuner import SET_ASIDE


class DaskKNeighborsRegressor(KNearestMixin, NeighborsRegressor):
    """`KNeighborsRegressor` for Dask data frames and arrays, with the same answers.

    Each training partition is indexed once and stays on its worker. The parameters are those of
    `KNeighborsRegressor`, except for these three.

    Parameters
    ----------
    n_neighbors : int, list of int or None, default=5
        A list or None has k chosen as in `KNeighborsRegressorCV`, by the squared error of sampled
        rows, each predicted from all the others.
    max_queries : int, default=2000
        About how many rows are sampled for that.
    learn : bool, default=False
        Tune the whole of `KNeighborsRegressorCV` on a sample of at most 100,000 rows, and take the
        neighbors from all of them. Gaps are then allowed, and the weights are tuned unless they are
        a list or other than "uniform".

    Attributes
    ----------
    n_neighbors_, n_features_in_, n_samples_fit_ : int
    cv_results_ : dict
        If k was chosen, as in `KNeighborsRegressorCV`.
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
        statistic: str = "mean",
        match: Any = None,
        within: Mapping[Any, float] | None = None,
        time: Any = None,
        decay: float = 1,
        learn: bool = False,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """All the arguments are Dask collections, partitioned alike."""
        given, plan = self._parameters(), None
        if self.learn:
            plan = Plan.of(given | self._for_learning())
        elif self.n_neighbors is None or isinstance(self.n_neighbors, Iterable):
            plan = Plan.of(given)
        del given["max_queries"], given["learn"]
        settings = plan.geometries()[0] if plan else Settings(**given)
        check_collection(X, "X")
        check_collection(y, "y")
        examples = paired_partitions(Examples(X, y, sample_weight, exposure)._asdict())
        reading = shared(settings.reading)
        parts = [dask.delayed(_read)(reading, i, each) for i, each in enumerate(examples)]
        model, tuned = fit_on_shards(Partitions.read(parts, settings), settings, plan)
        self.__dict__.pop("cv_results_", None)
        if tuned:
            self.cv_results_ = results_table(tuned.results, by_split=False)
            for row in tuned.set_aside:
                warnings.warn(f"Row {row}: {SET_ASIDE}.", stacklevel=2)
        self.n_neighbors_ = model.settings.n_neighbors
        check_k(self.n_neighbors_, model.index.size, model.index.total)
        return self._adopt(model)

    def _for_learning(self) -> dict[str, Any]:
        """The defaults of a stated model give way to those of a tuned one."""
        return {
            "weights": None if self.weights == "uniform" else self.weights,
            "scale": "standard" if self.scale == "auto" else self.scale,
            "p": None if self.p == 2 else self.p,
            "missing": "allow",
            "max_queries": None,
        }

    def _fitted(self) -> Model:
        model = super()._fitted()
        if self.learn:
            return model
        k = self.n_neighbors if is_whole(self.n_neighbors) else self.n_neighbors_
        return self._restating(
            model, {"n_neighbors": k, "weights": self.weights, "ties": self.ties}
        )


def _read(reading: Reading, number: int, arguments: dict[str, Any]) -> Dataset | None:
    examples = Examples(**arguments)
    if not len(examples.X) and not len(examples.y):
        return None
    try:
        return replace(read_dataset(examples, reading), labels=None)  # rows go by position
    except DataError as error:
        raise type(error)(f"In partition {number}: {error}") from None
