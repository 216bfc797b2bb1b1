"""What the three estimators have in common."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import SettingError
from knnreg.estimators.scoring import PairedScoreMixin
from knnreg.model import Model
from knnreg.nearest import k_nearest
from knnreg.settings import Settings, is_whole, listed_ks
from knnreg.tables.dataset import Dataset, Examples, join, read_dataset

if TYPE_CHECKING:
    from os import PathLike

    from knnreg.explain.explanation import Explanation

MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class NeighborsRegressor(MultiOutputMixin, PairedScoreMixin, BaseEstimator):  # type: ignore[misc]
    """Subclasses say how their parameters become `Settings`, or a fitted `Model`."""

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument of `__init__` under its own name, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in _parameters(type(self))})

    def _settings(self) -> Settings:
        given = {name: getattr(self, name) for name in _parameters(type(self))}
        leaf_size = given.pop("leaf_size")
        if not is_whole(leaf_size) or leaf_size < 1:
            raise SettingError(f"leaf_size must be a whole number above 0; got {leaf_size!r}.")
        given["weights"] = "uniform" if self.weights is None else self.weights
        return Settings(**given)

    def _fitted(self) -> Model:
        if "_model" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call fit first."
            )
        return self._model

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self._describe(model.data, model.settings)
        if model.settings.algorithm == "hnsw":
            self.recall_ = model.locator.searcher.recall  # type: ignore[attr-defined]
        return self

    def _describe(self, data: Dataset, settings: Settings) -> None:
        self.n_features_in_, self.n_samples_fit_ = len(data.schema), len(data)
        for stale in ("feature_names_in_", "recall_"):
            self.__dict__.pop(stale, None)
        if (names := data.schema.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.effective_metric_ = settings.metric
        self.effective_metric_params_ = dict(settings.metric_params or {})
        if settings.metric == "minkowski":
            w = settings.parameter("w")
            plain = w is None and settings.power in MINKOWSKI_NAMES
            self.effective_metric_ = MINKOWSKI_NAMES[settings.power] if plain else "minkowski"
            self.effective_metric_params_ = {} if plain else {"p": settings.power, "w": w}

    def predict_quantiles(self, X: Any, quantiles: Any) -> Floats:
        """Weighted quantiles of the neighbors' targets, with shape (queries, quantiles[, targets]).

        They describe the neighbors, and cover new targets less often than their level says: for
        that, use `predict_interval`.
        """
        try:
            shares = np.atleast_1d(np.asarray(quantiles, np.float64))
        except (TypeError, ValueError):
            shares = np.empty(0)
        if shares.ndim != 1 or not len(shares) or not ((shares >= 0) & (shares <= 1)).all():
            raise SettingError(f"quantiles must be numbers from 0 to 1; got {quantiles!r}.")
        return self._fitted().quantiles(X, shares)

    def predict_std(self, X: Any) -> Floats:
        """The weighted standard deviation of the neighbors' targets."""
        return self._fitted().deviations(X)

    def save(self, path: "str | PathLike[str]") -> None:
        """Write the model to one file, which `knnreg.load` opens.

        The file holds the training rows.
        """
        from knnreg.estimators.saving import save

        save(self, path)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        named = self.metric if isinstance(self.metric, str) else None
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = named == "precomputed"
        tags.input_tags.allow_nan = self.missing == "allow" or named in ("nan_euclidean", "gower")
        return tags


class StatedRegressor(NeighborsRegressor):
    """An estimator that is told its settings, and so can take its rows in parts."""

    _CHANGEABLE: tuple[str, ...]  # as in scikit-learn, these may change without a new fit

    def fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Keep a copy of the rows X (an array, a list or a data frame) and their targets y.

        `sample_weight` says how many times each row is repeated, and may be a fraction. `exposure`
        weighs the rows after they are chosen, as a survey weight or a policy's duration does.
        """
        settings = self._settings()
        examples = Examples(_rows_of(X), y, sample_weight, exposure)
        model = Model.fit(read_dataset(examples, settings.reading), settings)
        return self._adopt(model)

    @classmethod
    def _holding(cls, model: Model) -> Self:
        """An estimator with the parameters of a model that is fitted already."""
        names = [name for name in _parameters(cls) if name != "leaf_size"]
        return cls(**{name: getattr(model.settings, name) for name in names})._adopt(model)

    def _adopt(self, model: Model) -> Self:
        super()._adopt(model)
        self._waiting: list[Dataset] = []
        return self

    @available_if(lambda self: self.metric != "precomputed")
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Add rows. The result is that of one `fit` on all the rows so far."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight, exposure)
        model = self._model
        examples = Examples(X, y, sample_weight, exposure)
        last = (self._waiting or [model.data])[-1]
        part = read_dataset(examples, model.settings.reading, last)
        model.locator.check_addition(part)
        self._waiting.append(part)  # they are joined when first needed, and only once
        self.n_samples_fit_ += len(part)
        return self

    def _fitted(self) -> Model:
        model = super()._fitted()
        if len(model.data) < self.n_samples_fit_:
            waiting = self._waiting
            if waiting:  # unless another thread has just joined them
                self._adopt(Model.fit(join([model.data, *waiting]), model.settings))
            model = self._model
        for name in self._CHANGEABLE:
            stated, fitted = getattr(self, name), getattr(model.settings, name)
            if type(stated) is not type(fitted) or stated != fitted:
                current = self._settings()
                changes = {name: getattr(current, name) for name in self._CHANGEABLE}
                return model.restated(**changes)
        return model


class KNearestMixin:
    """The methods of the estimators that choose k rows."""

    _fitted: Any

    def predict(self, X: Any) -> Floats:
        """One prediction for each row of X. Data frames are matched by column name.

        Their other columns are ignored. With X=None, each training row is predicted without itself.
        A Dask collection gives a lazy result, partitioned as it is.
        """
        return predictions(self._fitted(), X)

    def predict_path(self, X: Any, ks: Iterable[int]) -> Floats:
        """Predictions for several k from one search, with shape (queries, ks[, targets]).

        >>> from knnreg import KNeighborsRegressor
        >>> model = KNeighborsRegressor().fit([[0], [2], [4], [6], [8]], [2, 6, 5, 13, 10])
        >>> model.predict_path([[3.2]], [1, 2, 3])
        array([[5. , 5.5, 8. ]])
        """
        return self._fitted().predict_path(X, listed_ks(ks))

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Bounds that hold a new target with probability `level`: (queries, 2[, targets]).

        They are conformal, calibrated on held-out rows at the first call, and wider where the
        neighbors disagree.
        """
        from knnreg.tuning.intervals import predict_interval

        return predict_interval(self._fitted(), X, level)

    def explain(
        self, query: Any, ks: int | Iterable[int] | None = None, target: int | str = 0
    ) -> "Explanation":
        """The working behind the prediction for one row, for the model's k or for each of `ks`.

        The row may be a list, a dict by column name, or a table with one row. If there are
        several targets, `target` is the name or position of the one to explain.
        """
        from knnreg.explain.working import explain

        return explain(self._fitted(), query, ks, target)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and positions of exactly k rows: nearest first, earliest first among ties.

        With X=None the queries are the training rows, and none is its own neighbor.
        """
        model = self._fitted()
        found = k_nearest(
            model, X, model.settings.n_neighbors if n_neighbors is None else n_neighbors
        )
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse (queries, rows) matrix of ones or, by `mode`, distances."""
        check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        bounds = np.arange(0, rows.size + 1, rows.shape[1])
        return graph(mode, distances.ravel(), rows.ravel(), bounds, len(self._fitted().data))


def predictions(model: Model, X: Any) -> Any:
    if not hasattr(X, "__dask_graph__"):
        return model.predict(X)
    from knnreg.distributed.cluster import predict

    return predict(model, X)


def _own_parameters(estimator: type) -> list[str]:
    """Those of the first class of ours, since a user's subclass may have others."""
    ours: Any = next(kind for kind in estimator.__mro__ if kind.__module__.startswith("knnreg."))
    return ours._get_param_names()


_parameters: Callable[[Any], list[str]] = cache(_own_parameters)


def check_mode(mode: str) -> None:
    if mode not in ("connectivity", "distance"):
        raise SettingError(
            f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
            "instead"
        )


def graph(mode: str, distances: Array, rows: Array, bounds: Ints, width: int) -> Any:
    arrays = sklearn.get_config().get("sparse_interface") == "sparray"
    kind = scipy.sparse.csr_array if arrays else scipy.sparse.csr_matrix
    values = distances if mode == "distance" else np.ones(len(rows))
    return kind((values, rows, bounds), shape=(len(bounds) - 1, width))


def _rows_of(X: Any) -> Any:
    """As scikit-learn does, take the rows of one of its trees or neighbor searches."""
    if not type(X).__module__.startswith("sklearn.neighbors"):
        return X
    return np.asarray(X.data) if hasattr(X, "data") else X._fit_X
