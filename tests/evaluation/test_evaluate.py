"""Errors on known rows: in Python and as a command."""

import json

import numpy as np
import pandas as pd
import pytest
from judging import houses
from running import run
from sklearn import neighbors
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV


@pytest.fixture(scope="module")
def sales():
    X, y = houses(np.random.default_rng(0), 500)
    return X.assign(Sold=pd.date_range("2023-01-01", periods=500)), y


def test_the_figures_are_those_of_the_definitions(sales):
    X, y = sales
    model = KNeighborsRegressor().fit(X[:300], y[:300])
    result, predicted, actual = (
        model.evaluate(X[300:], y[300:], "Sold"),
        model.predict(X[300:]),
        y[300:],
    )
    low, high = model.predict_interval(X[300:]).T
    expected = {
        "rows": 200,
        "mse": np.mean((predicted - actual) ** 2),
        "mae": np.mean(abs(predicted - actual)),
        "bias": np.mean(predicted - actual),
        "r2": model.score(X[300:], actual),
        "coverage": np.mean((low <= actual) & (actual <= high)),
    }
    assert {name: result.to_dict()[name] for name in expected} == pytest.approx(expected)
    assert {name: each.rows for name, each in result.by.items()} == {
        "2023 Q4": 65,
        "2024 Q1": 91,
        "2024 Q2": 44,
    }
    assert result.by["2023 Q4"].bias == pytest.approx(np.mean((predicted - actual)[:65]))
    assert result.baselines["mean"].bias == pytest.approx(y[:300].mean() - actual.mean())
    nearest = model.predict_path(X[300:], [1])[:, 0]
    assert result.baselines["nearest"].mae == pytest.approx(np.mean(abs(nearest - actual)))
    assert "cod" not in model.evaluate(X[300:], actual - actual.mean()).to_dict()


def test_the_ratio_figures_are_those_of_assesspy(sales):
    assesspy, (X, y) = pytest.importorskip("assesspy"), sales
    model = KNeighborsRegressor().fit(X, y)
    result, predicted = model.evaluate(), pd.Series(model.predict(None))
    for name in ("cod", "prd", "prb"):
        assert getattr(result, name) == pytest.approx(
            getattr(assesspy, name)(predicted, pd.Series(y))
        )
    assert result.median_ratio == pytest.approx(np.median(predicted / y))


def test_each_k_has_the_textbooks_leave_one_out_error():
    random = np.random.default_rng(0)
    X, y = random.random((15, 2)), random.random(15)
    result = KNeighborsRegressor().fit(X, y).evaluate(ks=[1, 2, 3])
    for k, candidate in result.by_k.items():
        predicted = cross_val_predict(neighbors.KNeighborsRegressor(k), X, y, cv=LeaveOneOut())
        assert candidate.figures.mse == pytest.approx(np.mean((predicted - y) ** 2))
    assert result.mse == pytest.approx(min(each.figures.mse for each in result.by_k.values()))
    assert str(result).count("MSE = ") == 3


def test_rows_with_no_prediction_or_no_target_are_counted():
    X = {"x": [1, 2, 3, 4], "day": [1, 1, 2, 3]}
    model = KNeighborsRegressor(1, time="day").fit(X, [10, 20, 30, 70])
    result = model.evaluate()
    assert (result.method, result.rows, result.unpredicted, result.mae) == ("forward", 2, 2, 25)
    assert result.baselines["mean"].bias == (15 - 30 + 20 - 70) / 2
    assert "2 rows had no comparable row" in str(result)
    assert model.evaluate(X, [1, 2, None, 4]).unscored == 1


def test_scrambling_tells_a_leak_from_noise(sales):
    (X, y), random = sales, np.random.default_rng(1)
    noisy = X.assign(Text=random.integers(0, 150, 500).astype(str))
    result = KNeighborsRegressorCV().fit(noisy[:200], y[:200]).evaluate(noisy[200:], y[200:])
    growth = dict(result.importance)
    assert growth["Area"] > growth["District"] > 0.3 > 0.05 > growth["Text"]
    assert result.telltales == []
    leaking = KNeighborsRegressor(adjust="additive").fit(noisy.assign(Tax=y / 90), y).evaluate()
    assert leaking.importance[0].name == "Tax"
    assert '"Tax" alone predicts the target almost perfectly' in leaking.to_text(200)


def test_the_command_agrees_with_python(sales, tmp_path):
    (X, y), train, test = sales, tmp_path / "train.csv", tmp_path / "test.csv"
    table = X.assign(Price=y)
    table[:300].to_csv(train, index=False)
    table[300:].to_csv(test, index=False)
    options = ["-t", "Price", "-k", 4, "--match", "District", "--ignore", "District,Sold"]
    model = KNeighborsRegressor(4, match="District", column_weights={"District": 0}, scale=None)
    model.fit(X[:300].drop(columns="Sold"), y[:300])
    for given, arguments in (
        ([test], (X[300:], y[300:], "Sold")),
        ([], (None, None, X.Sold[:300])),
    ):
        found = run("evaluate", train, *given, *options, "--by", "sold", "--format", "json")
        found, expected = json.loads(found.out), model.evaluate(*arguments).to_dict()
        assert found["rmse"] == pytest.approx(expected["rmse"])
        assert found["by"].keys() == expected["by"].keys()
    run(
        "evaluate",
        train,
        test,
        *options,
        "--by",
        "Age",
        "-o",
        tmp_path / "out.csv",
        "--plot",
        tmp_path / "out.png",
    )
    assert pd.read_csv(tmp_path / "out.csv").kind.value_counts()["group"] == 5
    X.to_csv(test, index=False)
    assert (
        'no column "Price", which is the target'
        in run("evaluate", train, test, *options, fails=True).err
    )


def test_the_held_out_error_prints_as_a_table(sales):
    X, y = sales
    lines = str(KNeighborsRegressorCV(learn=False).fit(X, y).assess()).splitlines()
    assert len(lines) < 8
    assert lines[1].split()[-3:] == ["RMSE", "MAE", "R²"]
