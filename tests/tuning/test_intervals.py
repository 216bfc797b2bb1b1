import numpy as np
import pandas as pd
import pytest

from knnreg import DataError, KNeighborsRegressor, KNeighborsRegressorCV, SettingError


def skewed(rows, seed):
    """The noise grows tenfold along the first column, and has a long upper tail."""
    random = np.random.default_rng(seed)
    X = random.random((rows, 2))
    return X, 20 * X[:, 0] + 10 ** X[:, 0] * random.exponential(size=rows)


@pytest.mark.parametrize(
    "model",
    [KNeighborsRegressor(1), KNeighborsRegressor(20, weights="distance"), KNeighborsRegressorCV()],
    ids=str,
)
def test_intervals_cover_new_targets_everywhere(model):
    """The promise is of the average over tables: one table's coverage strays by about 0.014."""
    (Q, truth), bounds = skewed(4000, 100), {0.5: [], 0.9: []}
    for seed in range(6):
        model.fit(*skewed(1200, seed))
        for level, found in bounds.items():
            found.append(model.predict_interval(Q, level))
    for level, found in bounds.items():
        low, high = np.transpose(found)
        covered = (low <= truth[:, None]) & (truth[:, None] <= high)
        assert level - 0.025 < covered.mean() < level + 0.03
    quiet, noisy = Q[:, 0] < 0.25, Q[:, 0] > 0.75
    assert min(covered[quiet].mean(), covered[noisy].mean()) > 0.84
    assert (high - low)[noisy].mean() > 3 * (high - low)[quiet].mean()


@pytest.mark.parametrize("seed", range(2))
def test_intervals_cover_on_random_splits_of_real_sales(shared, seed):
    path = shared / "data" / "more" / "seattle_sales.csv.gz"
    X = pd.read_csv(path, parse_dates=["sale_date"]).sample(13_000, random_state=seed)
    y = X.pop("sale_price").to_numpy()
    low, high = KNeighborsRegressorCV().fit(X[:8000], y[:8000]).predict_interval(X[8000:]).T
    assert np.mean((low <= y[8000:]) & (y[8000:] <= high)) > 0.878


def test_intervals_follow_the_skew():
    (X, y), (Q, _) = skewed(1200, 0), skewed(300, 1)
    model = KNeighborsRegressor(30).fit(X, y)
    (low, high), predictions = model.predict_interval(Q).T, model.predict(Q)
    assert np.mean(high - predictions) > 1.4 * np.mean(predictions - low)


def test_small_tables_cover_on_average():
    covered = []
    for seed in range(60):
        (X, y), (Q, truth) = skewed(15, seed), skewed(50, 1000 + seed)
        low, high = KNeighborsRegressor(3).fit(X, y).predict_interval(Q, 0.8).T
        covered.append(np.mean((low <= truth) & (truth <= high)))
    assert 0.77 < np.mean(covered) < 0.9


def test_too_few_rows_for_the_level_is_an_error():
    model = KNeighborsRegressor(2).fit(*skewed(8, 0))
    with pytest.raises(DataError, match=r"level 0\.9: it needs 9 .* has 8 rows"):
        model.predict_interval([[0, 0]])
    with pytest.raises(SettingError, match="between 0 and 1"):
        model.predict_interval([[0, 0]], 90)


def test_quantiles_and_deviation_of_the_neighbors():
    model = KNeighborsRegressor(4).fit([[1], [2], [3], [4], [50]], [10, 40, 20, 30, 999])
    assert model.predict_quantiles([[0]], [0, 0.3, 0.5, 1]).tolist() == [[10, 20, 25, 40]]
    assert model.predict_std([[0]])[0] == pytest.approx(np.std([10, 40, 20, 30]))
    model.fit([[1], [2]], [10, 40], sample_weight=[3, 1])
    assert model.predict_quantiles([[0]], [0.5, 0.8]).tolist() == [[10, 40]]
    assert model.predict_std([[0]])[0] == pytest.approx(np.std([10, 10, 10, 40]))


def test_intervals_cover_when_a_trend_is_fitted_to_few_rows_and_many_columns():
    covered = []
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=(550, 41))
        X, y = X[:, 1:], X[:, :4].sum(axis=1)
        low, high = (
            KNeighborsRegressor(adjust="additive").fit(X[:50], y[:50]).predict_interval(X[50:]).T
        )
        covered.append(np.mean((low <= y[50:]) & (y[50:] <= high)))
    assert np.mean(covered) > 0.85
