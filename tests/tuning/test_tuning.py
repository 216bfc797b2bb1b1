from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import forced
from shapes import SHAPES, numbers
from sklearn import neighbors
from sklearn.base import clone
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV
from knnreg.search.blas import one_blas_thread
from knnreg.tuning import folds


def smooth(rows, seed=0, noise_columns=0, noise=0.3):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, 3 + noise_columns))
    return X, 2 * np.sin(3 * X[:, 0] * X[:, 1]) + 2 * X[:, 2] + noise * random.normal(size=rows)


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize(
    ("cv", "scoring"),
    [
        (4, "neg_mean_squared_error"),
        (KFold(3), "r2"),
        (TimeSeriesSplit(3), "neg_mean_absolute_error"),
        (KFold(3), "neg_root_mean_squared_error"),
        (KFold(3), make_scorer(mean_pinball_loss, greater_is_better=False, alpha=0.8)),
        ("loo", "neg_mean_squared_error"),
    ],
    ids=str,
)
def test_scores_equal_those_of_a_grid_search(cv, scoring):
    X, y = smooth(25 if cv == "loo" else 120)
    X = X * [1, 100, 0.01]
    grid = {"n_neighbors": [4, 1, 9], "p": [1, 2], "weights": ["uniform", "distance"]}
    ours = KNeighborsRegressorCV(**grid, cv=cv, scoring=scoring, learn=False).fit(X, y)
    splitter = {4: KFold(4, shuffle=True, random_state=0), "loo": LeaveOneOut()}.get(cv, cv)
    pipeline = Pipeline([("scale", StandardScaler()), ("knn", neighbors.KNeighborsRegressor())])
    theirs = GridSearchCV(
        pipeline,
        {f"knn__{name}": values for name, values in grid.items()},
        cv=splitter,
        scoring=scoring,
    ).fit(X, y)
    assert [
        {f"knn__{name}": value for name, value in each.items()}
        for each in ours.cv_results_["params"]
    ] == theirs.cv_results_["params"]
    for name in ("mean_test_score", "std_test_score", *["split1_test_score"] * (cv != "loo")):
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], rtol=1e-9)
    assert ours.best_score_ == pytest.approx(theirs.best_score_)
    np.testing.assert_allclose(ours.predict(X[:5] + 0.1), theirs.predict(X[:5] + 0.1))


@settings(max_examples=30)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["average", "all", "first"]),
    st.sampled_from(["numpy", "collapsed"]),
    st.booleans(),
)
def test_scores_for_many_k_at_once_equal_those_of_each_alone(seed, shape, ties, path, counted):
    random = np.random.default_rng(seed)
    X, y, _ = numbers(shape, random, 60, 1, 2)
    counts = random.choice([0.3, 1, 4], 60) if counted else None
    with forced(path):
        tuned = KNeighborsRegressorCV(
            [1, 2, 7], weights=["uniform", "distance", "rank"], ties=ties, learn=False
        ).fit(X, y, counts)
    for chosen, score in zip(
        tuned.cv_results_["params"], tuned.cv_results_["mean_test_score"], strict=True
    ):
        errors = (
            KNeighborsRegressor(**chosen, ties=ties, scale="standard")
            .fit(X, y, counts)
            .predict(None)
            - y
        )
        assert score == pytest.approx(-np.average(errors**2, weights=counts), rel=1e-7)


def test_the_range_of_k_grows_while_the_best_is_at_its_edge():
    X, y = smooth(1500, noise=30)
    model = KNeighborsRegressorCV(learn=False).fit(X, y)
    assert 50 < model.n_neighbors_ <= model.cv_results_["param_n_neighbors"].max()


def test_the_one_standard_error_rule_takes_the_largest_k_within_one():
    X, y = smooth(300, noise=1.5)
    model = KNeighborsRegressorCV(weights="uniform", learn=False, one_standard_error=True).fit(X, y)
    results = pd.DataFrame(model.cv_results_)
    best = results.loc[results.mean_test_score.idxmax()]
    within = results[results.mean_test_score >= best.mean_test_score - best.sem_test_score]
    assert best.param_n_neighbors < model.n_neighbors_ == within.param_n_neighbors.max()


@pytest.mark.parametrize("learn", [False, True])
def test_groups_keep_copies_of_a_row_from_vouching_for_it(learn):
    random = np.random.default_rng(0)
    X = random.random((60, 3)).repeat(4, 0)
    y = random.normal(size=60).repeat(4)
    groups = np.arange(60).repeat(4)
    for cv in ("loo", 4):
        assert KNeighborsRegressorCV(learn=learn, cv=cv).fit(X, y).assess().tuned.r2 < 0.1
    X += random.normal(size=X.shape) / 1e4  # no longer copies, so they need their groups
    assert KNeighborsRegressorCV(learn=learn).fit(X, y).assess().tuned.r2 > 0.5
    assert KNeighborsRegressorCV(learn=learn).fit(X, y, groups=groups).assess().tuned.r2 < 0.1


def test_time_ordered_folds_never_see_the_present_or_the_future():
    times = np.random.default_rng(0).integers(0, 12, 200)
    splits = folds.time_ordered(times, 5)
    assert len(splits) == 5
    assert all(times[train].max() < times[test].min() for train, test in splits)


def test_noise_columns_are_weighted_away():
    (X, y), (Q, truth) = smooth(800, noise_columns=20), smooth(800, 1, noise_columns=20)
    model = KNeighborsRegressorCV().fit(X, y)
    assert model.column_weights_[3:].sum() < 0.15
    assert rmse(model, Q, truth) < 1.15 * rmse(
        KNeighborsRegressorCV().fit(X[:, :3], y), Q[:, :3], truth
    )
    assert rmse(model, Q, truth) < 0.5 * rmse(
        KNeighborsRegressorCV(learn=False).fit(X, y), Q, truth
    )


def test_the_reported_error_is_not_optimistic_on_pure_noise():
    chosen, reported = [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X, y = random.normal(size=(80, 15)), random.normal(size=80)
        model = KNeighborsRegressorCV().fit(X, y)
        chosen.append(-model.cv_results_["mean_test_score"].max() / y.var())
        reported.append(-model.best_score_ / y.var())
    assert np.mean(chosen) < 1 <= np.mean(reported)


def test_tuning_is_deterministic_and_its_choice_can_be_fitted_again():
    X, y = smooth(200)
    frame = (
        pd.DataFrame(X)
        .assign(kind=np.resize(["a", "b", None], 200), hour=np.arange(200) % 24)
        .rename(columns=str)
    )
    frame.iloc[::9, 0] = np.nan
    first, second = (
        KNeighborsRegressorCV(cyclic={"hour": 24}, geographic=("1", "2"), n_jobs=jobs).fit(
            frame, np.exp(y)
        )
        for jobs in (1, 2)
    )
    assert first.best_params_["metric"] == "learned"
    np.testing.assert_array_equal(first.predict(frame), second.predict(frame))
    np.testing.assert_allclose(
        clone(first.best_estimator_).fit(frame, np.exp(y)).predict(frame),
        first.predict(frame),
        rtol=1e-9,
    )


def test_several_targets_are_tuned_together():
    (X, y), (Q, truth) = smooth(300), smooth(100, 1)
    model = KNeighborsRegressorCV(cv=3).fit(X, np.column_stack([y, 1000 * X[:, 2] ** 2]))
    errors = model.predict(Q) - np.column_stack([truth, 1000 * Q[:, 2] ** 2])
    np.testing.assert_array_less(np.sqrt(np.mean(errors**2, axis=0)), [0.8, 30])
    assert model.predict_interval(Q).shape == (100, 2, 2)


def test_a_stated_setting_is_kept():
    X, y = smooth(100)
    model = KNeighborsRegressorCV(7, weights="uniform", metric="cosine").fit(X, y).best_estimator_
    assert (model.n_neighbors, model.weights, model.metric, model.scale) == (
        7,
        "uniform",
        "cosine",
        None,
    )


def test_large_counts_do_not_shrink_the_neighborhood():
    (X, y), (Q, _) = smooth(200, noise=1), smooth(50, 1)
    plain, counted = (
        KNeighborsRegressorCV(learn=False).fit(X, y, sample_weight=count) for count in (None, 100)
    )
    assert counted.n_neighbors_ == 100 * plain.n_neighbors_ > 100
    np.testing.assert_allclose(counted.predict(Q), plain.predict(Q))


def test_rows_with_no_exposure_take_no_part_in_tuning():
    X, y = smooth(100)
    model = KNeighborsRegressorCV(learn=False).fit(X, y, exposure=np.arange(100) >= 10)
    without = KNeighborsRegressorCV(learn=False).fit(X[10:], y[10:])
    np.testing.assert_allclose(model.predict(X), without.predict(X))


def test_a_k_too_large_for_part_of_the_table_can_still_be_assessed():
    X, y = smooth(35)
    assert KNeighborsRegressorCV(range(1, 31)).fit(X, y).assess().rows == 35


def test_rows_that_repeat_by_chance_are_not_called_copies():
    X, y = smooth(2000)
    for target in (y.round(1), X.round() @ [1, 2, 4]):
        results = KNeighborsRegressorCV(learn=False).fit(X.round(), target).cv_results_
        assert "split1_test_score" not in results  # it is still leave-one-out


def test_concurrent_fits_leave_the_threads_of_blas_as_they_were():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        list(pool.map(lambda rows: KNeighborsRegressorCV().fit(*smooth(rows)), [60, 200, 120]))
        assert threadpool_info()[: len(before)] == before


def test_blas_gets_its_threads_back_when_the_first_of_two_callers_leaves_first():
    with ThreadPoolExecutor(1) as other:
        before, later = threadpool_info(), one_blas_thread()
        with one_blas_thread():
            other.submit(later.__enter__).result()
        other.submit(later.__exit__, None, None, None).result()
        assert threadpool_info()[: len(before)] == before


def test_no_folds_is_an_error_with_groups_too():
    with pytest.raises(ValueError, match="cv is 0"):
        KNeighborsRegressorCV(cv=0).fit(*smooth(20), groups=np.arange(20) // 2)


def test_a_very_wide_table_learns_from_its_few_telling_columns():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 600))
    y = 3 * X[:, 17] + 2 * X[:, 501] ** 2 + random.normal(size=400)
    model = KNeighborsRegressorCV().fit(X[:99], y[:99])
    assert np.count_nonzero(model.column_weights_) < 10
    assert model.score(X[99:], y[99:]) > 0.8


def test_a_table_of_few_distinct_rows_gets_its_cell_means():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (6000, 2)).astype(float)
    y = X @ [2, 1] + X[:, 0] * X[:, 1] + random.normal(size=6000)
    model = KNeighborsRegressorCV().fit(X, y)
    assert model.predict([[0, 0], [1, 1]]) == pytest.approx([0, 4], abs=0.1)
    assert model.predict_interval([[1, 1]])[0] == pytest.approx([4 - 1.65, 4 + 1.65], abs=0.2)
