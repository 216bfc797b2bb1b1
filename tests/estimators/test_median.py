import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, SettingError, load


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([15, 3000]))
def test_it_is_the_median_of_the_nearest_rows_with_all_their_ties(seed, k, rows):
    random = np.random.default_rng(seed)
    X, y, queries = random.integers(0, 4, (rows, 2)), random.normal(size=rows), [[1, 2], [0.4, 3]]
    counts = random.integers(1, 3, rows)
    found = (
        KNeighborsRegressor(k, ties="all", statistic="median").fit(X, y, counts).predict(queries)
    )
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    for query, prediction in zip(queries, found, strict=True):
        distances = np.square(X - query).sum(axis=1)
        assert prediction == pytest.approx(np.median(y[distances <= np.sort(distances)[k - 1]]))


def test_the_explanation_and_the_file_keep_it(tmp_path):
    model = KNeighborsRegressor(3, statistic="median").fit([[1], [2], [3], [9]], [10, 500, 20, 0])
    model.save(tmp_path / "median.knn")
    explained = load(tmp_path / "median.knn").explain([2])
    assert (explained.prediction, explained.to_dict()["held_back"]) == (20, 0)
    assert "y = 20" in explained.to_text()
    with pytest.raises(SettingError, match='Did you mean "median"'):
        model.set_params(statistic="medain").fit([[1]], [1])


def test_tuning_scores_what_the_model_predicts():
    random = np.random.default_rng(0)
    X, y = random.random((80, 2)), random.exponential(size=80)
    model = KNeighborsRegressorCV(statistic="median", learn=False).fit(X, y)
    errors = model.best_estimator_.predict(None) - y
    assert model.best_estimator_.statistic == "median"
    assert model.best_score_ == pytest.approx(-np.mean(errors**2))
