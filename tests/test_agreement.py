"""Every route to a figure gives the same answer, since all read the same comparables."""

import sys
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import PATHS, forced
from running import run
from shapes import SHAPES, numbers
from sklearn.base import clone

import knnreg
from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, load
from knnreg.prediction import comparables
from knnreg.tuning.assessment import assess_stated

dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")

from knnreg.distributed import DaskKNeighborsRegressor  # noqa: E402


@pytest.fixture(autouse=True)
def _on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def smooth(rows, seed=0, noise=0.3):
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (rows, 3))
    return X, 2 * np.sin(3 * X[:, 0] * X[:, 1]) + 2 * X[:, 2] + noise * random.normal(size=rows)


def shards(*arrays, rows=100):
    return [
        each if each is None else da.from_array(each, (rows, *each.shape[1:])) for each in arrays
    ]


def interval_centers(estimator, Q):
    model = estimator._fitted()
    return model.answer(model.queries(Q), model.intervals(0.5)).required()[1]


@pytest.mark.parametrize("index", [*PATHS, "hnsw", "shards", "collapsed shards"])
@settings(max_examples=6)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["uniform", "distance", "triangular", "optimal"]),
    st.sampled_from(["average", "all", "first"]),
    st.sampled_from([None, "both"]),
    st.booleans(),
)
def test_prediction_interval_and_explanation_share_their_comparables(
    index, seed, shape, weights, ties, adjust, counted
):
    random, rows = np.random.default_rng(seed), 400 if index == "hnsw" else 70
    X, y, Q = numbers(shape, random, rows, 3, 12 if index == "hnsw" else 3)
    counts = random.choice([0.5, 1, 3], rows) if counted else None
    path = {"hnsw": "auto", "shards": "auto", "collapsed shards": "collapsed"}.get(index, index)
    with forced(path) as algorithm:
        if "shards" in index:
            model = DaskKNeighborsRegressor(4, weights=weights, ties=ties)
            model.fit(*shards(X, y, counts, rows=25))
            alone = KNeighborsRegressor(4, weights=weights, ties=ties).fit(X, y, counts)
            np.testing.assert_allclose(model.predict(Q), alone.predict(Q), rtol=1e-12, atol=1e-13)
        else:
            model = KNeighborsRegressor(4, weights=weights, ties=ties, adjust=adjust, recall=0.5)
            model.set_params(algorithm="hnsw" if index == "hnsw" else algorithm).fit(X, y, counts)
        expected = pytest.approx(model.predict(Q), rel=1e-12, abs=1e-13)
        assert interval_centers(model, Q) == expected
        explanations = [model.explain(query) for query in Q]
    assert [each.prediction for each in explanations] == expected
    assert [
        sum(row["weight"] * row.get("adjusted", y[row["row"]]) for row in each.neighbors)
        + each.steps[-1].held_back
        for each in explanations
    ] == pytest.approx(expected.expected, rel=1e-9, abs=1e-9)


def test_an_approximate_model_explains_its_own_prediction():
    random = np.random.default_rng(0)
    X, Q = random.normal(size=(3000, 24)), random.normal(size=(60, 24))
    model = KNeighborsRegressor(5, algorithm="hnsw", recall=0.8).fit(X, X[:, 0])
    predictions = model.predict(Q)
    assert (predictions != KNeighborsRegressor(5).fit(X, X[:, 0]).predict(Q)).any()
    np.testing.assert_allclose([model.explain(query).prediction for query in Q], predictions)
    np.testing.assert_allclose(interval_centers(model, Q), predictions)
    np.testing.assert_allclose(model.predict_path(Q, [5, 40])[:, 0], predictions)


def test_shards_choose_k_as_one_machine_does():
    (X, y), counts = smooth(300, noise=1), np.full(300, 100.0)
    options = {"weights": "uniform", "scale": None}
    alone = KNeighborsRegressorCV(learn=False, **options).fit(X, y, counts)
    sharded = DaskKNeighborsRegressor(None, **options).fit(*shards(X, y, counts))
    assert sharded.n_neighbors_ == alone.n_neighbors_ > 100


def test_shards_follow_set_params():
    random = np.random.default_rng(0)
    X, y = random.integers(0, 5, (3000, 2)).astype(float), random.normal(size=3000)
    alone = KNeighborsRegressor(3).fit(X, y).set_params(ties="first")
    sharded = DaskKNeighborsRegressor(3).fit(*shards(X, y, rows=1000)).set_params(ties="first")
    np.testing.assert_allclose(sharded.predict(X[:9]), alone.predict(X[:9]))


def test_shards_have_the_intervals_neighbors_and_explanations_of_one_machine():
    (X, y), (Q, _) = smooth(200), smooth(20, 1)  # so few that every sample is all of them
    alone, sharded = KNeighborsRegressor().fit(X, y), DaskKNeighborsRegressor().fit(*shards(X, y))
    np.testing.assert_allclose(sharded.predict_interval(Q), alone.predict_interval(Q))
    lazy = sharded.predict_interval(*shards(Q, rows=8))
    np.testing.assert_allclose(lazy.compute(), alone.predict_interval(Q))
    np.testing.assert_array_equal(sharded.kneighbors(Q), alone.kneighbors(Q))
    assert sharded.explain([9, 0, 0]).to_text() == alone.explain([9, 0, 0]).to_text()


def test_a_clone_of_the_best_estimator_is_the_same_model():
    (X, y), (Q, _), exposure = smooth(200), smooth(100, 1), (np.arange(200) % 3 > 0) * 1.0
    model = KNeighborsRegressorCV([15], weights="uniform", learn=False).fit(X, y, exposure=exposure)
    again = clone(model.best_estimator_).fit(X, y, exposure=exposure)
    np.testing.assert_allclose(again.predict(Q), model.predict(Q))


def test_left_out_predictions_come_from_the_left_out_neighbors():
    X, y = smooth(60)
    model = KNeighborsRegressor(4, metric="learned").fit(X, y)
    np.testing.assert_allclose(model.predict(None), y[model.kneighbors(None)[1]].mean(axis=1))


def test_a_model_tuned_by_the_command_loads_with_its_settings(tmp_path):
    X, y = smooth(100)
    frame = pd.DataFrame({"a": X[:, 0], "hour": np.arange(100) % 24, "zone": np.arange(100) % 3})
    frame.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    options = "-t y --cyclic hour=24 --ties all --cv 5 --no-learn --categorical zone --p 1,2"
    run("fit", tmp_path / "t.csv", *options.split(), "-o", tmp_path / "t.knn")
    model = load(tmp_path / "t.knn")
    assert (model.cyclic, model.ties, model.cv, model.p) == ({"hour": 24}, "all", 5, [1, 2])
    np.testing.assert_allclose(clone(model).fit(frame, y).predict(frame), model.predict(frame))


def test_a_stated_models_error_counts_exposure_and_its_baseline_is_held_out(examples):
    houses = pd.read_csv(examples / "houses.csv")
    y, exposure = houses.pop("HPI").to_numpy(), np.arange(1.0, 12) ** 2
    plain = assess_stated(KNeighborsRegressor(3).fit(houses, y)._fitted())
    assert plain.mean.rmse == pytest.approx(61.94, abs=0.005)
    model = KNeighborsRegressor(3).fit(houses, y, exposure=exposure)
    errors = assess_stated(model._fitted())
    means = [np.average(np.delete(y, i), weights=np.delete(exposure, i)) for i in range(11)]
    for found, predictions in ((errors.tuned, model.predict(None)), (errors.mean, means)):
        assert found.rmse**2 == pytest.approx(np.average((predictions - y) ** 2, weights=exposure))


def test_a_place_is_one_column_in_shares_and_adjustments():
    X, y = smooth(200)
    frame = pd.DataFrame(X, columns=["lat", "lon", "size"])
    model = KNeighborsRegressor(9, geographic=("lat", "lon"), scale="standard", adjust="both")
    for row in model.fit(frame, y).explain(frame.iloc[0] + 0.1).neighbors:
        assert list(row["distance_shares"]) == list(row["adjustments"]) == ["lat, lon", "size"]
        assert sum(row["distance_shares"].values()) == pytest.approx(1)
        assert row["target"] + sum(row["adjustments"].values()) == pytest.approx(row["adjusted"])


@pytest.mark.parametrize(("path", "rows"), [("numpy", 50), ("auto", 40_000), ("auto", 1)])
def test_predict_reaches_the_weights_by_a_short_one_way_path(path, rows, monkeypatch):
    stacks, weigh, home = [], comparables.weigh, str(Path(knnreg.__file__).parent)

    def spy(*arguments):
        files = [frame.filename for frame in traceback.extract_stack(sys._getframe())]
        stacks.append([*(name for name in files if name.startswith(home)), "weights"])
        return weigh(*arguments)

    X, y = smooth(40_000)
    with forced(path):
        model = KNeighborsRegressor(n_jobs=2).fit(X, y)
        model.predict(X[:9])
        monkeypatch.setattr(comparables, "weigh", spy)
        model.predict(X[:rows])
    deepest = max(stacks, key=len)
    visits = [name for i, name in enumerate(deepest) if name not in deepest[i - 1 : i]]
    assert len(deepest) <= 14
    assert len(visits) == len(set(visits))
