"""The methods of the estimators that choose k rows."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from knnreg.arrays import Floats
from knnreg.errors import SettingError
from knnreg.estimators.base import check_mode, graph
from knnreg.explain.profile import Profile
from knnreg.model import Model
from knnreg.neighbors.nearest import k_nearest, with_surroundings
from knnreg.settings import check_k, listed_ks
from knnreg.tables.dataset import Examples

if TYPE_CHECKING:
    from knnreg.render.evaluation import Evaluation
    from knnreg.render.explanation import Explanation


class KNearestMixin:
    """The methods of the estimators that choose k rows."""

    _fitted: Any
    _answer: Any
    _profile: Profile

    # Rows are excluded by name in one call, which is nothing for scikit-learn to route.
    __metadata_request__predict: ClassVar = {"exclude": UNUSED}

    def predict(self, X: Any, *, exclude: Any = None) -> Floats:
        """One prediction for each row of X. Data frames are matched by column name.

        Their other columns are ignored. With X=None, each training row is predicted without itself,
        and is NaN if it has no row that passes the rules.
        A Dask collection gives a lazy result, partitioned as it is. The training rows whose labels
        (or, if they have none, positions) are in `exclude` are nobody's neighbor.
        """
        return self._answer(X, Model.predictions, (), exclude)

    def predict_path(self, X: Any, ks: Iterable[int]) -> Floats:
        """Predictions for several k from one search, with shape (queries, ks[, targets]).

        >>> from knnreg import KNeighborsRegressor
        >>> model = KNeighborsRegressor().fit([[0], [2], [4], [6], [8]], [2, 6, 5, 13, 10])
        >>> model.predict_path([[3.2]], [1, 2, 3])
        array([[5. , 5.5, 8. ]])
        """
        wanted = listed_ks(ks)
        return self._answer(X, partial(Model.path, ks=wanted), wanted)

    def predict_interval(self, X: Any, level: float = 0.9, *, exclude: Any = None) -> Floats:
        """Bounds that hold a new target with probability `level`: (queries, 2[, targets]).

        They are conformal, calibrated on held-out rows at the first call, and wider where the
        neighbors disagree.
        """
        model = self._fitted()
        ask = model.intervals(level, model.queries(None) if X is None else None)
        return self._answer(X, ask, ["lower", "upper"], exclude)

    def notes(self, X: Any, *, exclude: Any = None) -> list[list[str]]:
        """For each row of X, the reasons to trust its prediction less. Most rows have none.

        >>> from knnreg import KNeighborsRegressor
        >>> KNeighborsRegressor(1).fit({"age": [20, 40]}, [1, 2]).notes({"age": [30, 90]})
        [[], ['far outside the training range of age']]
        """
        model = self._fitted()
        queries = model.queries(X).excluding(model.excluded(exclude))
        answers = model.answer(queries, lambda each: with_surroundings(each.predictions()))
        found = (
            self._profile.notes(queries, answers, model.settings.n_neighbors)
            if queries.size
            else {}
        )
        return [found.get(row, []) for row in range(queries.size)]

    def explain(
        self,
        query: Any = None,
        ks: int | Iterable[int] | None = None,
        target: int | str = 0,
        *,
        exclude: Any = None,
        level: float | None = None,
        row: Any = None,
        comparables: int = 5,
        full: bool = False,
    ) -> "Explanation":
        """The working behind the prediction for one row, for the model's k or for each of `ks`.

        The row may be a list, a dict by column name, or a table with one row; or `row` is the label
        of a training row, which is left out. If there are several targets, `target` is the name or
        position of the one to explain. `level` adds an interval. So many `comparables` are shown in
        full, and a tuned model shows little else, unless `full`.
        """
        from knnreg.explain.explainer import Request, explain, explain_left_out
        from knnreg.render.explanation import Explanation

        model = self._fitted()
        if (query is None) == (row is None):
            raise SettingError("Give either a query, or the label of a training row as `row`.")
        request = Request(ks, target, model.excluded(exclude), level, comparables, full)
        if row is None:
            return Explanation(**vars(explain(model, self._profile, query, request)))
        return Explanation(**vars(explain_left_out(model, model.index.rows_named([row]), request)))

    def evaluate(
        self,
        X: Any = None,
        y: Any = None,
        by: Any = None,
        level: float = 0.9,
        *,
        ks: Iterable[int] | None = None,
        target: int | str = 0,
        sample_weight: Any = None,
        exclude: Any = None,
    ) -> "Evaluation":
        """Errors, bias, coverage and ratio figures on the known rows X and y, beside baselines.

        With neither, each training row is predicted from the others or, under `time`, from the
        earlier ones. `by` is a column of X, or a label for each row; a date goes by quarter. With
        `ks`, each is scored, and the figures are those of the best.

        >>> from knnreg import KNeighborsRegressor
        >>> model = KNeighborsRegressor(1).fit([[0], [1], [3]], [2, 4, 8])
        >>> model.evaluate().mse
        8.0
        """
        from knnreg.estimators.known import known_rows
        from knnreg.evaluation.evaluate import evaluate
        from knnreg.explain.explainer import sorted_ks
        from knnreg.render.evaluation import Evaluation

        model = self._fitted()
        place = model.data.target_place(target)
        known = known_rows(model, Examples(X, y, sample_weight), by, place)
        known = known._replace(queries=known.queries.excluding(model.excluded(exclude)))
        wanted = [] if ks is None else sorted_ks(model, ks)
        return Evaluation(**vars(evaluate(model, known, level, wanted, place)))

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and positions of exactly k rows: nearest first, earliest first among ties.

        With X=None the queries are the training rows, and none is its own neighbor.
        """
        model = self._fitted()
        k = model.settings.n_neighbors if n_neighbors is None else n_neighbors
        counts = model.data.counts
        rows = model.index.size - (0 if counts is None else int(np.count_nonzero(counts == 0)))
        check_k(k, rows, rows, left_out=1 if X is None else 0)
        distances, found = model.answer(model.queries(X), lambda _: k_nearest(int(k))).required()
        return (distances, found) if return_distance else found

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """`kneighbors` as a sparse (queries, rows) matrix of ones or, by `mode`, distances."""
        check_mode(mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        bounds = np.arange(0, rows.size + 1, rows.shape[1])
        return graph(mode, distances.ravel(), rows.ravel(), bounds, self._fitted().index.size)
