"""What the three estimators have in common."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy.sparse
import sklearn
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import SettingError
from knnreg.explain.profile import Profile
from knnreg.model import Ask, Model
from knnreg.prediction.comparables import Comparables
from knnreg.settings import Settings, is_whole
from knnreg.tables.dataset import Dataset, Examples, read_dataset
from knnreg.tables.pairing import check_row_order
from knnreg.tables.recoding import join_recoded, with_few_levels

if TYPE_CHECKING:
    from os import PathLike

    from knnreg.io.model_file import Saved

MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


class NeighborsRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Subclasses say how their parameters become `Settings`, or a fitted `Model`."""

    _restated: Model

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store each argument of `__init__` under its own name, as scikit-learn requires."""
        self.__dict__.update({name: arguments[name] for name in _parameter_names(type(self))})

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _parameter_names(type(self))}

    def _settings(self) -> Settings:
        given = self._parameters()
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

    def _restating(self, model: Model, changes: dict[str, Any]) -> Model:
        """As in scikit-learn, some parameters may change without a new fit."""
        for each in (model, self._restated):
            for name, stated in changes.items():
                fitted = getattr(each.settings, name)
                if type(stated) is not type(fitted) or stated != fitted:
                    break
            else:
                return each
        self._restated = model.restated(**changes)
        return self._restated

    def _answer(self, X: Any, ask: Ask, columns: Sequence[Any] = (), exclude: Any = None) -> Any:
        """The first result of a question. For a Dask data frame, it has these `columns`."""
        model = self._fitted()
        excluded = model.excluded(exclude)
        if not hasattr(X, "__dask_graph__"):
            answers = model.answer(model.queries(X).excluding(excluded), ask)
            # Under `time` the earliest row never has an answer, which is no error of the user's.
            return (answers.arrays if X is None and model.settings.ruled else answers.required())[0]
        from knnreg.cluster.lazy import over_collection

        names = [model.data.target_name(j) for j in range(len(model.data.targets))]
        if columns:
            by_target = [f"{name}_{column}" for column in columns for name in names]
            names = list(columns) if model.data.flat else by_target
        return over_collection(model, X, ask(model), names, excluded)

    def _adopt(self, model: Model) -> Self:
        self._model, self._profile = model, Profile(model.index)
        self._restated = model
        data, settings = model.data, model.settings
        self.n_features_in_ = len(data.schema)
        self.n_samples_fit_ = model.index.size
        for stale in ("feature_names_in_", "recall_"):
            self.__dict__.pop(stale, None)
        if model.index.graph is not None:
            self.recall_ = model.index.graph.recall
        if (names := data.schema.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        self.effective_metric_ = settings.metric
        self.effective_metric_params_ = dict(settings.metric_params or {})
        if settings.metric == "minkowski":
            w = settings.parameter("w")
            plain = w is None and settings.power in MINKOWSKI_NAMES
            self.effective_metric_ = MINKOWSKI_NAMES[settings.power] if plain else "minkowski"
            self.effective_metric_params_ = {} if plain else {"p": settings.power, "w": w}
        return self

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
        statistic = partial(Comparables.quantiles, shares=shares)
        ask = partial(Model.statistic, statistic=statistic, shape=shares.shape)
        return self._answer(X, ask, shares.tolist())

    def predict_std(self, X: Any) -> Floats:
        """The weighted standard deviation of the neighbors' targets."""
        return self._answer(X, partial(Model.statistic, statistic=Comparables.deviation))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions for X."""
        if not (hasattr(X, "__dask_graph__") and hasattr(y, "__dask_graph__")):
            check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
            return float(super().score(X, y, sample_weight))
        import dask

        from knnreg.cluster.pairing import paired_partitions

        lazy = {"X": self.predict(X), "y": y, "sample_weight": sample_weight}
        parts = dask.compute(*paired_partitions(lazy))
        for part in parts:
            check_row_order(part)
        whole = {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}
        return float(r2_score(whole["y"], whole["X"], sample_weight=whole.get("sample_weight")))

    def save(self, path: "str | PathLike[str]") -> None:
        """Write the model to one file, which `knnreg.load` opens.

        The file holds the training rows.
        """
        from knnreg.io.model_file import save_model

        save_model(self._saved(), path)

    def _saved(self) -> "Saved":
        from knnreg.io.model_file import Saved

        return Saved(self._fitted(), None, {"leaf_size": getattr(self, "leaf_size", None)})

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

    _CHANGEABLE: tuple[str, ...]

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
        names = [name for name in _parameter_names(cls) if name != "leaf_size"]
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
        part = read_dataset(examples, model.settings.reading, with_few_levels(last))
        model.index.encoder.points(part.values)  # raises now what a later fit would
        self._waiting.append(part)  # they are joined when first needed, and only once
        self.n_samples_fit_ += len(part)
        return self

    def _fitted(self) -> Model:
        model = super()._fitted()
        if model.index.size < self.n_samples_fit_:
            waiting = self._waiting
            if waiting:  # unless another thread has just joined them
                self._adopt(Model.fit(join_recoded([model.data, *waiting]), model.settings))
            model = self._model
        changes = {name: getattr(self, name) for name in self._CHANGEABLE}
        if changes["weights"] is None:
            changes["weights"] = "uniform"
        return self._restating(model, changes)


def _own_parameters(estimator: Any) -> list[str]:
    """Those of the first class of ours, since a user's subclass may have others."""
    ours: Any = next(kind for kind in estimator.__mro__ if kind.__module__.startswith("knnreg."))
    return ours._get_param_names()


_parameter_names: Callable[[Any], list[str]] = cache(_own_parameters)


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
