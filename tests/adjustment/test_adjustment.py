import numpy as np
import pytest

from knnreg import KNeighborsRegressor
from knnreg.adjustment import trend
from knnreg.adjustment.terms import design
from knnreg.tuning.distance import Trial, _Loss

random = np.random.default_rng(0)
X, Q = random.random((400, 3)), random.uniform(0.1, 0.9, (100, 3))


def error(adjust, function, k=20):
    model = KNeighborsRegressor(k, adjust=adjust).fit(X, function(X))
    return np.abs(model.predict(Q) - function(Q)).mean()


@pytest.mark.parametrize(
    ("adjust", "function"),
    [
        ("linear", lambda X: X @ [3, -2, 1]),
        ("additive", lambda X: np.sin(6 * X[:, 0]) + X[:, 1] ** 2),
        ("additive", lambda X: np.exp(3 * X[:, 0] - 2 * X[:, 1])),
        ("both", lambda X: np.sin(6 * X[:, 0]) + X[:, 1] * X[:, 2]),
    ],
)
def test_an_adjustment_removes_the_bias_that_it_models(adjust, function):
    assert error(adjust, function) < error(None, function) / 8


@pytest.mark.parametrize("adjust", ["linear", "additive", "both"])
def test_a_query_far_outside_stays_within_the_range_of_the_targets(adjust):
    y = np.exp(X @ [3, -2, 1])
    predictions = (
        KNeighborsRegressor(adjust=adjust)
        .fit(X, y)
        .predict([[1e9, -1e9, 1e9], [-1e9, 1e9, -1e9], [1e100, 0, 0]])
    )
    assert y.min() <= predictions.min() < np.median(y) < predictions.max() <= y.max()


def test_a_column_with_no_weight_adjusts_nothing():
    model = KNeighborsRegressor(adjust="both", column_weights=[1, 1, 0]).fit(X, X @ [1, 1, 9])
    np.testing.assert_array_equal(model.predict(Q), model.predict(Q * [1, 1, 0]))


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_tuning_takes_a_left_out_rows_target_out_of_the_trend(metric, monkeypatch):
    # With the penalties held at their starting values, the trend is linear in the targets.
    monkeypatch.setattr(trend, "POOLING", 1e30)
    y = X @ [3, -2, 1] + random.normal(size=400)
    row = np.argsort(y)[200]
    estimator = KNeighborsRegressor(
        metric=metric,
        metric_params={"trend": 0} if metric == "learned" else None,
        adjust={"additive": 1, "power": 1},
    )

    def left_out():
        model = estimator.fit(X, y)._model
        return model.index.map(model.queries(None), model.predictions()).arrays[0]

    before = left_out()
    y[row] += 2
    after = left_out()
    assert after[row] == pytest.approx(before[row], abs=1e-9)
    assert np.abs(after - before).max() > 0.1


@pytest.mark.parametrize("adjust", ["linear", "additive", "both"])
def test_leave_one_out_on_a_small_table_equals_real_refits(adjust):
    rows, y = X[:25] * [1, 5, 20], np.exp(X[:25] @ [3, -2, 1])
    model = KNeighborsRegressor(4, adjust=adjust, scale="standard")
    refits = [
        model.fit(np.delete(rows, i, 0), np.delete(y, i)).predict(rows[[i]])[0] for i in range(25)
    ]
    np.testing.assert_allclose(model.fit(rows, y).predict(None), refits, rtol=1e-7)


@pytest.mark.parametrize("metric", ["minkowski", "learned"])
def test_leave_one_out_on_a_larger_table_never_sees_a_rows_own_target(metric):
    y = np.exp(X @ [3, -2, 1])
    model, row = KNeighborsRegressor(metric=metric, adjust="both"), y.argmax()
    before = model.fit(X, y).predict(None)
    y[row] *= 3
    assert model.fit(X, y).predict(None)[row] == pytest.approx(before[row], rel=1e-12)
    order = random.permutation(400)
    np.testing.assert_allclose(
        model.predict(None)[order], model.fit(X[order], y[order]).predict(None), rtol=1e-6
    )


def test_a_row_with_no_weight_teaches_nothing():
    y = np.append(X[:59] @ [3, -2, 1], 1000)
    model = KNeighborsRegressor(adjust="both")
    weighted = model.fit(X[:60], y, sample_weight=np.arange(60) < 59).predict(Q)
    np.testing.assert_allclose(weighted, model.fit(X[:59], y[:59]).predict(Q), rtol=1e-9)


def test_the_design_gives_the_trends_estimates():
    rows = np.column_stack([X, random.integers(0, 5, 400)])
    rows[::7, [0, 3]] = np.nan
    model = (
        KNeighborsRegressor(adjust="additive", missing="allow", categorical=[3])
        .fit(rows, X[:, 0])
        ._model
    )
    (fitted,), values = model.learned.trends, model.data.values
    np.testing.assert_allclose(
        design(fitted.terms, values).dense() @ fitted.heights + fitted.mean,
        fitted.estimates(values),
    )


@pytest.mark.parametrize("p", [1, 2])
def test_the_gradient_of_the_distances_loss(p):
    trial = Trial(
        random.random((50, 9, 3)).astype(np.float32),
        *random.normal(size=(2, 50, 9, 2)),
        random.random((50, 9)),
        random.random(50),
    )
    loss, point = _Loss(trial, p, np.zeros(3), 0.1), np.array([0.4, 1.5, 0.3, -0.5, 0.1])
    numeric = [(loss(point + step)[0] - loss(point - step)[0]) / 0.02 for step in np.eye(5) / 100]
    np.testing.assert_allclose(loss(point)[1], numeric, atol=2e-4, rtol=1e-3)


def test_sparse_sums_give_the_same_trend_as_dense_ones(monkeypatch):
    random = np.random.default_rng(0)
    X = np.column_stack([random.random(900), random.integers(0, 150, 900)])
    X[::9, 0] = np.nan
    y, counts = np.sin(X[:, 1]) + random.random(900), random.integers(1, 4, 900)
    model = KNeighborsRegressor(adjust="additive", categorical=[1], missing="allow")
    dense = model.fit(X, y, counts).predict(X[:50])
    monkeypatch.setattr("knnreg.adjustment.trend.MANY_ROWS", 0)
    monkeypatch.setattr("knnreg.adjustment.trend.SPARSE", 0)
    np.testing.assert_allclose(model.fit(X, y, counts).predict(X[:50]), dense, atol=1e-8)
