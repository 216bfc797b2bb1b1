"""The estimator that does exactly what you state."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from knnreg.arrays import Floats, Ints
from knnreg.errors import SettingError, listing, quoted
from knnreg.model import Model
from knnreg.settings import Settings, is_whole


class KNeighborsRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a number as the weighted mean of the k most similar training rows.

    Answers are exact, and do not depend on the order of the rows or columns, the algorithm or the
    number of threads. The parameters up to `n_jobs` are scikit-learn's.

    Parameters
    ----------
    n_neighbors : int, default=5
        k, from 1 to the number of training rows.
    weights : str or callable, default="uniform"
        "uniform"; "distance" (1 / d); a kernel: "triangular", "epanechnikov", "biweight",
        "triweight", "cosine" or "gaussian"; by rank: "rank" or "optimal"; or a function from an
        array of distances, one row a query, to an array of weights.
    algorithm : {"auto", "kd_tree", "brute"}, default="auto"
        Changes the speed, never the answer. "auto" tries the methods on your data.
    leaf_size : int, default=30
        Has no effect: leaves are sized to the processor's vectors.
    p : float, default=2
        The power of the Minkowski distance, above 0.
    metric : str, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev" or "hamming".
    metric_params : dict, default=None
        "p" overrides `p`; "w" is another way to give `column_weights`.
    n_jobs : int, default=None
        Threads. None uses every core that the process may use.
    ties : {"average", "all", "first", "error"}, default="average"
        When t rows tie for the last s of the k places: each counts s / t; each counts in full; the
        s earliest count; or `TieError` is raised.
    scale : {None, "minmax", "standard", "robust", "auto"}, default="auto"
        Divides each column by its range, standard deviation or interquartile range among the
        training rows. "auto" leaves numbers as they are.
    column_weights : sequence or dict, default=None
        The w in `(sum of w * gap ** p) ** (1 / p)`: one for each column, or a dict by name or
        position, in which a column that is not named has weight 1.

    Attributes
    ----------
    n_features_in_, n_samples_fit_ : int
        The columns and rows of the training table.
    feature_names_in_ : ndarray of str
        Its column names, if they are all strings.

    Examples
    --------
    >>> from knnreg import KNeighborsRegressor
    >>> model = KNeighborsRegressor(1).fit([[0.1], [0.5], [2.0]], [10, 30, 90])
    >>> model.predict([[0.3], [1.9]])  # 0.1 and 0.5 tie around 0.3
    array([20., 90.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[..., Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "average",
        scale: str | None = "auto",
        column_weights: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.ties = ties
        self.scale = scale
        self.column_weights = column_weights

    def fit(self, X: Any, y: Any) -> Self:
        """Keep a copy of the rows X (an array, a list or a data frame) and their targets y."""
        self._model = model = Model.fit(X, y, self._settings())
        self.n_features_in_ = len(model.geometry.weights)
        self.n_samples_fit_ = len(model.training)
        self.__dict__.pop("feature_names_in_", None)
        if (names := model.geometry.names) and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def predict(self, X: Any) -> Floats:
        """One prediction for each row of X. Data frames are matched by column name.

        With X=None, each training row is predicted as by a model fitted without it.
        """
        return self._fitted().predict(X)

    def predict_path(self, X: Any, ks: Iterable[int]) -> Floats:
        """Predictions for several k from one search, with shape (queries, ks[, targets]).

        >>> model = KNeighborsRegressor().fit([[0], [2], [4], [6], [8]], [2, 6, 5, 13, 10])
        >>> model.predict_path([[3.2]], [1, 2, 3])
        array([[5. , 5.5, 8. ]])
        """
        if not isinstance(ks, Iterable):
            raise SettingError(f"ks must be a list of whole numbers, such as [{ks!r}].")
        return self._fitted().predict_path(X, list(ks))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """The distances and positions of exactly k rows: nearest first, earliest first among ties.

        With X=None the queries are the training rows, and none is its own neighbor.
        """
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = self._fitted().kneighbors(X, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse (queries, rows) matrix of ones or, by `mode`, distances."""
        if mode not in ("connectivity", "distance"):
            raise SettingError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}".'
            )
        distances, rows = self.kneighbors(X, n_neighbors)
        values = distances.ravel() if mode == "distance" else np.ones(rows.size)
        bounds = np.arange(0, rows.size + 1, rows.shape[1])
        shape = (len(rows), self.n_samples_fit_)
        return scipy.sparse.csr_matrix((values, rows.ravel(), bounds), shape=shape)

    def _settings(self) -> Settings:
        if not is_whole(self.leaf_size) or self.leaf_size < 1:
            raise SettingError(f"leaf_size must be a whole number above 0; got {self.leaf_size!r}.")
        extra = {} if self.metric_params is None else self.metric_params
        if not isinstance(extra, Mapping):
            raise SettingError(f"metric_params must be a dict; got {extra!r}.")
        if unknown := [quoted(name) for name in extra if name not in ("p", "w")]:
            raise SettingError(f'Unknown metric_params {listing(unknown)}. Use "p" or "w".')
        if extra.get("w") is not None and self.column_weights is not None:
            raise SettingError('Give either column_weights or metric_params["w"], not both.')
        return Settings(
            n_neighbors=self.n_neighbors,
            weights="uniform" if self.weights is None else self.weights,
            algorithm=self.algorithm,
            p=extra.get("p", self.p),
            metric=self.metric,
            n_jobs=self.n_jobs,
            ties=self.ties,
            scale=self.scale,
            column_weights=extra.get("w") if self.column_weights is None else self.column_weights,
        )

    def _fitted(self) -> Model:
        """The model. As in scikit-learn, k and the weights may change without a new fit."""
        if not hasattr(self, "_model"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return replace(self._model, settings=self._settings())
