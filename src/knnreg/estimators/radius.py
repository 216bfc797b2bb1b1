"""The estimator that averages every row within a distance."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import SettingError
from knnreg.estimators.base import StatedRegressor, check_mode, graph
from knnreg.model import Model
from knnreg.neighbors.nearest import within_radius
from knnreg.segments import Segments
from knnreg.settings import Settings, check_radius


class RadiusNeighborsRegressor(StatedRegressor):
    """Predicts a number as the weighted mean of the training rows within a radius.

    A row at the radius itself is within it, also where rounding puts it a hair outside. A query
    with no row within its radius gets NaN, and a warning.

    Parameters
    ----------
    radius : float, default=1.0
        In the units of the distance, after any scaling.
    weights : str or callable, default="uniform"
        "uniform", "distance", a kernel other than "gaussian", whose bandwidth is the radius, or a
        function from an object array, with the distances of each query, to their weights.

    The other parameters and the attributes are those of `KNeighborsRegressor`.

    Examples
    --------
    >>> from knnreg import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(0.3).fit([[0.1], [0.7], [2.0]], [10, 30, 90]).predict([[0.4]])
    array([20.])
    """

    _CHANGEABLE = ("radius", "weights", "n_jobs")

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[..., Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        scale: str | None = "auto",
        categorical: Any = None,
        missing: str = "error",
        column_weights: Any = None,
        cyclic: Mapping[Any, float] | None = None,
        geographic: Any = None,
    ) -> None:
        self._keep(locals())

    def _settings(self) -> Settings:
        check_radius(self.radius)
        return super()._settings()

    def _fitted(self) -> Model:
        check_radius(self.radius)
        return super()._fitted()

    def predict(self, X: Any) -> Floats:
        """One prediction for each row of X. With X=None, each training row without itself."""
        results = self._answer(X, Model.predictions)
        if isinstance(results, np.ndarray) and np.isnan(results).any():
            warnings.warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                stacklevel=2,
            )
        return results

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """For each query, arrays of the distances and positions of the rows within the radius.

        They are always sorted, nearest first. The radius may be one number for each query.
        """
        model = self._fitted()
        queries = model.queries(X)
        radius = self.radius if radius is None else radius
        if np.ndim(radius):
            radius = np.asarray(radius, np.float64)
            if radius.shape != (queries.size,):
                raise SettingError(
                    f"radius has shape {radius.shape}, for {queries.size:,} queries."
                )
        check_radius(float(radius.min()) if np.ndim(radius) else radius)
        distances, rows = model.answer(queries, lambda _: within_radius(radius)).required()
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a sparse (queries, rows) matrix of ones, or of distances."""
        check_mode(mode)
        distances, rows = self.radius_neighbors(X, radius)
        bounds = Segments.of_lengths(np.fromiter(map(len, rows), np.int64, len(rows))).bounds
        return graph(
            mode, np.concatenate(distances), np.concatenate(rows), bounds, self.n_samples_fit_
        )
