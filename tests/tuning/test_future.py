"""Trends go on past the training range where held-out rows bear that out, and only there."""

import numpy as np
import pandas as pd
import pytest
from judging import covered, rmse
from sklearn.base import clone

import knnreg
from knnreg import KNeighborsRegressor
from knnreg import KNeighborsRegressorCV as Tuned

CARRYING = KNeighborsRegressor(15, scale="standard", adjust={"additive": 1, "carry": True})


@pytest.fixture(scope="module")
def steady():
    random, days = np.random.default_rng(0), np.arange(700)
    dates = pd.Timestamp("2022-01-01") + pd.to_timedelta(days, "D")
    X = pd.DataFrame({"Day": dates, "x": random.normal(size=700)})
    y = 100 + 0.15 * days + 2 * X.x.to_numpy() + random.normal(size=700)
    return Tuned().fit(X[:400], y[:400]), X, y


def test_a_steady_trend_goes_on_past_the_last_date(steady):
    model, X, y = steady
    assert rmse(model.predict(X[400:480]), y[400:480]) < 2
    assert covered(model, X[400:480], y[400:480]) > 0.8


def test_intervals_widen_with_the_horizon(steady):
    model, X, _ = steady
    low, high = model.predict_interval(X.iloc[[399, 450, 550, 699]].assign(x=0)).T
    assert (np.diff(high - low) > 0).all()
    assert high[-1] - low[-1] > 2 * (high[0] - low[0])


def test_a_carried_trend_is_explained_saved_and_cloned(steady, tmp_path):
    model, X, y = steady
    explanation, expected = model.explain(X[600:601]), model.predict(X[600:601])
    assert explanation.prediction == expected[0]
    for row in explanation.neighbors:
        assert row["target"] + sum(row["adjustments"].values()) == pytest.approx(row["adjusted"])
        assert row["adjustments"]["Day"] > 25
    model.save(tmp_path / "steady.knn")
    opened = knnreg.load(tmp_path / "steady.knn")
    np.testing.assert_array_equal(opened.predict_interval(X[600:]), model.predict_interval(X[600:]))
    again = clone(model.best_estimator_).fit(X[:400], y[:400])
    assert again.predict(X[600:601]) == pytest.approx(expected)


def test_a_stated_k_stays_within_its_neighbors(steady):
    _, X, y = steady
    assert KNeighborsRegressor(5).fit(X[:400], y[:400]).predict(X[400:]).max() <= y[:400].max()


def test_a_straight_line_goes_on_past_skewed_predictors():
    random = np.random.default_rng(0)
    X = np.exp(1.5 * random.normal(size=(3400, 4)))
    y = 3 * X[:, 0] + X[:, 1] + random.normal(size=3400)
    assert rmse(Tuned().fit(X[:400], y[:400]).predict(X[400:]), y[400:]) < 3


def test_a_growing_series_follows_its_own_lags():
    series = np.cumsum(1 + np.random.default_rng(0).normal(size=403))
    X, y = np.column_stack([series[2:-1], series[1:-2], series[:-3]]), series[3:]
    assert rmse(Tuned().fit(X[:300], y[:300]).predict(X[300:]), y[300:]) < 2


def test_growth_by_a_percentage_compounds():
    x = np.arange(360.0)[:, None]
    y = np.exp(x[:, 0] / 100 + np.random.default_rng(0).normal(size=360) / 30)
    assert CARRYING.fit(x[:300], y[:300]).predict(x[-1:]) == pytest.approx(np.exp(3.59), rel=0.05)


def test_compounding_stops_five_ranges_above_the_targets():
    x = np.arange(300.0)[:, None]
    y = np.exp(x[:, 0] / 100 + np.random.default_rng(0).normal(size=300) / 30)
    assert CARRYING.fit(x, y).predict([[3000]]) == pytest.approx(y.max() + 5 * np.ptp(y))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_value_that_its_twin_does_not_bear_out_is_not_carried(sign, tmp_path):
    random = np.random.default_rng(0)
    width = random.uniform(4, 8, 600)
    X = np.column_stack([width, sign * (width + random.normal(size=600) / 5)])
    CARRYING.fit(X, 10 * width + random.normal(size=600)).save(tmp_path / "twins.knn")
    queries = [[60, sign * 6], [10, sign * 10], [10, np.nan]]
    for model in (CARRYING, knnreg.load(tmp_path / "twins.knn")):
        assert model.predict(queries[:2]) == pytest.approx([80, 100], abs=3)
    gappy = clone(CARRYING).set_params(missing="allow").fit(X, 10 * width)
    assert gappy.predict(queries[2:]) == pytest.approx(100, abs=3)


def test_a_row_that_is_left_out_is_judged_by_the_range_of_the_others():
    x = np.append(np.arange(50.0), 500)[:, None]
    explanation = CARRYING.fit(x, np.sin(x[:, 0])).explain(row=50)
    assert [(each.verdict, each.high) for each in explanation.positions] == [
        ("above the range", 49)
    ]


def test_a_falling_target_that_is_never_negative_stays_so():
    x = np.arange(200.0)[:, None]
    y = 205 - x[:, 0] + np.random.default_rng(0).normal(size=200)
    assert CARRYING.fit(x, y).predict([[202], [400]]) == pytest.approx([3, 0], abs=1)
    assert CARRYING.predict([[400]]) == 0


def test_a_rating_is_not_carried_past_its_scale():
    x = np.linspace(0, 1, 300)[:, None]
    y = np.clip(1 + 4 * x[:, 0] + np.random.default_rng(0).normal(size=300) / 2, 1, 5).round()
    assert 4.5 < CARRYING.fit(x, y).predict([[2]]) <= 5


@pytest.mark.parametrize("shape", [lambda x: np.minimum(x, 5), np.sin, np.zeros_like])
def test_a_trend_that_did_not_hold_is_not_carried(shape):
    x = np.linspace(0, 14, 400)[:, None]
    CARRYING.fit(x, shape(x[:, 0]) + np.random.default_rng(0).normal(size=400) / 4)
    edge, beyond = CARRYING.predict([[14], [25]])
    assert abs(beyond - edge) < 0.2


def test_next_years_sales_are_valued_at_next_years_prices(shared):
    path = shared / "data" / "more" / "seattle_sales.csv.gz"
    X = pd.read_csv(path, parse_dates=["sale_date"]).query("sale_date >= '2014'")
    y, past = X.pop("sale_price").to_numpy(), (X.sale_date < "2016").to_numpy()
    model = Tuned(categorical=["area"], geographic=("latitude", "longitude")).fit(X[past], y[past])
    assert 0.975 < np.median(model.predict(X[~past]) / y[~past]) < 1.025
    assert covered(model, X[~past], y[~past]) > 0.85
