"""The estimator that does exactly what you state."""

from collections.abc import Callable, Mapping
from typing import Any

from knnreg.estimators.base import StatedRegressor
from knnreg.estimators.k_nearest import KNearestMixin


class KNeighborsRegressor(KNearestMixin, StatedRegressor):
    """Predicts a number as the weighted mean of the k most similar training rows.

    Answers are exact, and do not depend on the order of the rows or columns, the algorithm or the
    number of threads. The parameters up to `n_jobs` are scikit-learn's.

    Parameters
    ----------
    n_neighbors : int, default=5
        k, from 1 to the number of training rows.
    weights : str or callable, default="uniform"
        "uniform"; "distance" (1 / d); a kernel: "triangular", "cubic", "epanechnikov", "biweight",
        "triweight", "cosine" or "gaussian"; by rank: "rank" or "optimal"; or a function from an
        array of distances, one row a query, to an array of weights.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute", "hnsw"}, default="auto"
        "auto" tries the exact methods on your data. Only "hnsw" is approximate.
    leaf_size : int, default=30
        Has no effect: leaves are sized to the processor's vectors.
    p : float, default=2
        The power of the Minkowski distance, above 0.
    metric : str, callable or DistanceMetric, default="minkowski"
        Any of scikit-learn's, or "gower".
    metric_params : dict, default=None
        As in scikit-learn: "p", "w", "V", "VI", or the keywords of a callable.
    n_jobs : int, default=None
        Threads. None uses every core that the process may use.
    ties : {"average", "all", "first", "error"}, default="average"
        When t rows tie for the last s of the k places: each counts s / t; each counts in full; the
        s earliest count; or `TieError` is raised.
    scale : {None, "minmax", "standard", "sample", "robust", "auto"}, default="auto"
        Divides each column by its range, standard deviation (with n, or n - 1) or interquartile
        range among the training rows. "auto" is None for numbers and booleans, and "minmax" once
        categories or dates join them.
    categorical : column or list of columns, default=None
        Columns, by name or position, to treat as categories beyond those of text or category type.
    missing : {"error", "allow"}, default="error"
        With "allow", a missing number is as far from the query as a random value of its column
        would be, and a missing category is a level of its own.
    column_weights : sequence or dict, default=None
        The w in `(sum of w * gap ** p) ** (1 / p)`: one for each column, or a dict by name or
        position, in which a column that is not named has weight 1.
    cyclic : dict, default=None
        The period of each column that wraps around, as in `{"hour": 24}`.
    geographic : pair of columns, default=None
        Latitude and longitude in degrees, whose gap is the great-circle distance.
    adjust : {None, "linear", "additive", "both"} or dict, default=None
        Adjusts each neighbor's target for how it differs from the query: by slopes fitted among
        the neighbors, by an additive model of the whole table, or by both. A dict, as in a tuned
        model's `best_params_`, may hold a local surface too, and carry trends past the range.
    recall : float, default=0.95
        For "hnsw", the share of the true neighbors to find.
    unexposed : {"keep", "drop"}, default="keep"
        Whether a row with an exposure of 0 may take one of the k places. Tuning drops such rows.
    statistic : {"mean", "median"}, default="mean"
        Of the neighbors' weighted, adjusted targets.
    match : column or list of columns, default=None
        A neighbor has the query's value in these. A gap matches nothing.
    within : dict, default=None
        The greatest gap that a neighbor may have in each column, in its own unit: days for a date,
        and km for a place, as in `{"sold": 365, "lat": 2}`.
    time : column, default=None
        A neighbor is strictly earlier than the query. Under any of these three rules, a query that
        fewer than k rows pass uses those, and one that none passes has no answer.
    decay : float, default=1
        `weights="distance"` is 1 / d ** decay.

    Attributes
    ----------
    n_features_in_, n_samples_fit_ : int
        The columns and rows of the training table.
    feature_names_in_ : ndarray of str
        Its column names, if they are all strings.
    effective_metric_, effective_metric_params_
        As in scikit-learn.
    recall_ : float
        For "hnsw", the recall measured on rows that were held out of the graph.

    Examples
    --------
    >>> from knnreg import KNeighborsRegressor
    >>> model = KNeighborsRegressor(1).fit([[0.1], [0.5], [2.0]], [10, 30, 90])
    >>> model.predict([[0.3], [1.9]])  # 0.1 and 0.5 tie around 0.3
    array([20., 90.])
    """

    _CHANGEABLE = ("n_neighbors", "weights", "ties", "n_jobs")

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[..., Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        ties: str = "average",
        scale: str | None = "auto",
        categorical: Any = None,
        missing: str = "error",
        column_weights: Any = None,
        cyclic: Mapping[Any, float] | None = None,
        geographic: Any = None,
        adjust: str | Mapping[str, Any] | None = None,
        recall: float = 0.95,
        unexposed: str = "keep",
        statistic: str = "mean",
        match: Any = None,
        within: Mapping[Any, float] | None = None,
        time: Any = None,
        decay: float = 1,
    ) -> None:
        self._keep(locals())
