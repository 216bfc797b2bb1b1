"""The estimator that chooses its settings for you."""

import inspect
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils.metaestimators import available_if

from knnreg.arrays import Floats
from knnreg.caching import cached
from knnreg.errors import DataError, SettingError
from knnreg.estimators.base import NeighborsRegressor
from knnreg.estimators.k_nearest import KNearestMixin
from knnreg.estimators.neighbors import KNeighborsRegressor
from knnreg.estimators.results import results_table
from knnreg.io.model_file import Saved
from knnreg.settings import is_whole, require_one_of
from knnreg.tables.cells import coded
from knnreg.tables.dataset import Dataset, Examples, read_dataset
from knnreg.tables.pairing import check_row_order
from knnreg.tables.table import as_columns
from knnreg.tuning import folds
from knnreg.tuning.plan import Plan
from knnreg.tuning.scores import ROW_SCORES, Scoring
from knnreg.tuning.tuner import SET_ASIDE, Tuned, tune
from knnreg.tuning.updating import updated

if TYPE_CHECKING:
    from knnreg.render.validation import HeldOutErrors


class KNeighborsRegressorCV(KNearestMixin, NeighborsRegressor):
    """k-NN that chooses k, the weights and the distance by validation.

    A scalar fixes a setting, and a list gives candidates. Every k and weighting is scored from one
    search for each fold.

    Parameters
    ----------
    n_neighbors : int or list of int, default=None
        None tries a range of k that grows while the best lies at its edge.
    weights : str, callable or list of them, default=None
        None tries "uniform" and "distance" and, when learning, two kernels.
    scale, metric, p : a value or a list of values
        As in `KNeighborsRegressor`. Scaling touches only Minkowski distances. With p=None it is 2
        for the textbook rule and 1 for a learned distance.
    cv : "loo", int, splitter or iterable of splits, default="loo"
        Exact leave-one-out, a number of shuffled folds, or anything that scikit-learn accepts.
        With `groups`, "loo" means five folds, and no group is in two folds. Without, copied
        rows are grouped in this way. Under `time`, "loo" means five folds, and they run forward.
    scoring : str or scorer, default="neg_mean_squared_error"
        Any of scikit-learn's that needs only the targets and the predictions, such as
        "neg_mean_absolute_error" or "neg_mean_poisson_deviance".
    learn : bool, default=True
        Also try a learned distance, adjusted neighbors and local surfaces, and keep them if they
        score better.
    one_standard_error : bool, default=False
        Choose the largest k whose score is within one standard error of the best.
    max_queries : int, default=None
        The most validation rows; a larger table is sampled. None is 6,000 when learning, and
        otherwise 50,000.
    random_state : int, default=0
        Seeds the folds and the samples.
    statistic : {None, "mean", "median"}, default=None
        None is the mean, but when learning for absolute error the median is tried too.

    The other parameters are those of `KNeighborsRegressor`, but `missing` is "allow".

    Attributes
    ----------
    n_neighbors_, best_params_, best_index_, best_estimator_
        What was chosen, and a `KNeighborsRegressor` fitted with it to all the rows. As in
        `GridSearchCV`, `best_params_` omits fixed settings such as `scale`: to fit the same model
        to other rows, clone `best_estimator_`.
    column_weights_ : ndarray
        Each column's share of the distance between two typical rows. A place has two halves.
    cv_results_ : dict
        With the keys of `GridSearchCV`, and "sem_test_score", the standard error. These scores
        made the choice, so the best of them flatters it.
    best_score_ : float
        When learning, the score of `assess`; otherwise the best in `cv_results_`.

    Examples
    --------
    >>> from knnreg import KNeighborsRegressorCV
    >>> X, y = [[0], [1], [2], [10], [11], [12]], [4, 6, 5, 20, 22, 21]
    >>> model = KNeighborsRegressorCV(weights="uniform").fit(X, y)
    >>> model.n_neighbors_, model.predict([[0.4]])
    (2, array([5.]))
    """

    def __init__(
        self,
        n_neighbors: int | Iterable[int] | None = None,
        *,
        weights: Any = None,
        scale: Any = "standard",
        cv: Any = "loo",
        scoring: Any = "neg_mean_squared_error",
        learn: bool = True,
        missing: str = "allow",
        metric: Any = "minkowski",
        p: Any = None,
        metric_params: Mapping[str, Any] | None = None,
        ties: str = "average",
        categorical: Any = None,
        column_weights: Any = None,
        cyclic: Mapping[Any, float] | None = None,
        geographic: Any = None,
        algorithm: str = "auto",
        recall: float = 0.95,
        one_standard_error: bool = False,
        max_queries: int | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        statistic: str | None = None,
        match: Any = None,
        within: Mapping[Any, float] | None = None,
        time: Any = None,
        decay: float = 1,
    ) -> None:
        self._keep(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None, groups: Any = None
    ) -> Self:
        """Choose the settings, and fit them to all the rows.

        In validation, rows with the same value in `groups` never predict each other.
        """
        plan = Plan.of(self._parameters() | {"scoring": self._scoring()})
        examples = Examples(X, y, sample_weight, exposure)
        if groups is not None:
            check_row_order(examples._asdict() | {"groups": groups})
        data = read_dataset(examples, plan.reading())
        scorer = plan.scoring
        if data.masses is not None and isinstance(scorer, _Scorer) and not scorer.takes_weights:
            warnings.warn(
                "The scorer takes no sample_weight, so every validation row with any weight counts "
                "once in the score. The predictions are still weighted.",
                stacklevel=2,
            )
        splits = self._splits(data, plan, X, groups)
        return self._adopt_tuned(_warned(tune(data, plan, splits)))

    @available_if(lambda self: not np.isin("precomputed", np.array(self.metric, object)))
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> Self:
        """Add rows, and keep what was chosen. The trend and the intervals are refreshed."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight, exposure)
        examples = Examples(X, y, sample_weight, exposure)
        model = self._fitted()
        new = read_dataset(examples, model.settings.reading, model.data)
        return self._adopt_tuned(_warned(updated(self._tuned, new)))

    def assess(self) -> "HeldOutErrors":
        """Honest errors of this model and of two baselines, from rows held out of the whole tuning.

        Intervals are calibrated on these rows. `fit` has done the work, unless `learn` is off.
        """
        from knnreg.render.validation import HeldOutErrors

        self._fitted()
        return HeldOutErrors(**vars(self._tuned.assessment()))

    @property
    def best_score_(self) -> float:
        self._fitted()
        return self.assess().score if self.learn else self._tuned.results[self.best_index_].mean

    def _adopt_tuned(self, tuned: Tuned) -> Self:
        model, self._tuned, self.best_index_ = tuned.model, tuned, tuned.best
        self.cv_results_ = results_table(
            tuned.results,
            by_split=not isinstance(self.cv, str | LeaveOneOut)
            or len(tuned.results[0].by_fold) > 1,
        )
        self.best_params_ = self.cv_results_["params"][tuned.best]
        self.best_estimator_ = KNeighborsRegressor._holding(model)
        self.n_neighbors_ = model.settings.n_neighbors
        self.column_weights_ = model.index.encoder.column_shares(model.data)
        return self._adopt(model)

    def _saved(self) -> Saved:
        model, parameters = self._fitted(), self.get_params(deep=False)
        # A splitter and a scorer are code. Their work is done, so only a description is kept.
        if not (isinstance(self.cv, str) or is_whole(self.cv)):
            parameters["cv"] = "loo" if isinstance(self.cv, LeaveOneOut) else type(self.cv).__name__
        if callable(self.scoring):
            parameters["scoring"] = repr(self.scoring)
        return Saved(model, self._tuned, parameters)

    def _scoring(self) -> Scoring:
        if callable(self.scoring):
            return _Scorer(self.scoring)
        name = self.scoring or "r2"
        require_one_of("scoring", name, get_scorer_names())
        return name if name in ROW_SCORES else _Scorer(get_scorer(name))

    def _splits(self, data: Dataset, plan: Plan, X: Any, groups: Any) -> folds.Splits:
        codes = None
        if groups is not None:
            codes = coded(as_columns(groups, "groups")[0].columns[0]).codes
            if len(codes) != len(data):
                raise DataError(f"X has {len(data):,} rows but groups has {len(codes):,}.")
        if isinstance(self.cv, str) and self.cv != "loo":
            raise SettingError(
                f'cv is "{self.cv}", but must be "loo", a number of folds or a splitter. A model '
                "file keeps only a splitter's name, so set it again before a new fit."
            )
        if isinstance(self.cv, str | LeaveOneOut) or is_whole(self.cv):
            count = self.cv if is_whole(self.cv) else None
            if codes is not None:
                return folds.grouped(data, codes, count)
            return folds.by_default(data, count, plan)
        extra = {} if groups is None else {"groups": groups}
        splits = check_cv(self.cv).split(
            X, data.targets[0] if data.flat else data.targets.T, **extra
        )
        rows = np.arange(len(data))
        try:
            found = [folds.Split(rows[train], rows[test]) for train, test in splits]
        except IndexError as error:
            raise SettingError(f"cv gives a split that does not fit X: {error}.") from None
        if not found or not all(len(train) and len(test) for train, test in found):
            raise SettingError("cv must give at least one split, with rows on both sides of each.")
        return found


def _warned(tuned: Tuned) -> Tuned:
    labels = tuned.chosen.data.labels
    for row in tuned.set_aside:
        label = row if labels is None else labels[row]
        warnings.warn(f"Row {label}: {SET_ASIDE}. To use it, pass learn=False.", stacklevel=3)
    return tuned


class _Predicted(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Hands a scorer predictions that are made already."""

    def __init__(self, predictions: Floats) -> None:
        self.predictions = predictions

    def predict(self, X: Any) -> Floats:
        return self.predictions


@dataclass(frozen=True)
class _Scorer:
    scorer: Any

    @cached
    def takes_weights(self) -> bool:
        # scikit-learn's scorers all take weights, and pass them to a metric that may not.
        function = getattr(self.scorer, "_score_func", self.scorer)
        parameters = inspect.signature(function).parameters.values()
        return any(
            each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters
        )

    def __call__(self, rows: Dataset, predictions: Floats) -> float:
        weights = {}
        if rows.masses is not None and self.takes_weights:
            weights["sample_weight"] = rows.masses
        elif rows.masses is not None:
            present = np.flatnonzero(rows.masses)
            rows, predictions = rows.take(present), predictions[present]
        y, predictions = (
            each[:, 0] if rows.flat else each for each in (rows.targets.T, predictions)
        )
        return float(self.scorer(_Predicted(predictions), rows.values, y, **weights))
