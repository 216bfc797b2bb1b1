import pickle

import numpy as np
import pytest

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, SettingError, load

pytest.importorskip("usearch")

random = np.random.default_rng(0)
X, Q = random.normal(size=(5000, 24)), random.normal(size=(600, 24))
y = X[:, 0]


@pytest.mark.parametrize(("metric", "recall"), [("euclidean", 0.8), ("cosine", 0.99)])
def test_the_stated_recall_holds_on_new_queries_and_distances_are_exact(metric, recall):
    model = KNeighborsRegressor(10, algorithm="hnsw", metric=metric, recall=recall).fit(X, y)
    distances, rows = model.kneighbors(Q)
    truth = (
        KNeighborsRegressor(len(X), metric=metric)
        .fit(X, y)
        .kneighbors_graph(Q, mode="distance")
        .toarray()
    )
    found = np.mean(distances <= np.sort(truth)[:, 9:10])
    assert recall <= found < 1
    assert model.recall_ == pytest.approx(found, abs=0.03)
    np.testing.assert_array_equal(distances, np.take_along_axis(truth, rows, 1))


def test_a_short_result_is_replaced_by_the_exact_one():
    model = KNeighborsRegressor(algorithm="hnsw").fit(X[:1000], y[:1000])
    model._model.index.searcher.index.remove(np.arange(3, 1000))
    np.testing.assert_array_equal(
        model.predict(Q), KNeighborsRegressor().fit(X[:1000], y[:1000]).predict(Q)
    )


def test_heavy_duplicates_hide_no_neighbor():
    rows = X[:300].repeat(30, axis=0)
    model = KNeighborsRegressor(algorithm="hnsw").fit(rows, np.arange(9000.0))
    np.testing.assert_array_equal(model.predict(X[:50]), np.arange(50) * 30 + 14.5)


def test_a_tuned_graph_model_loads_with_the_same_answers(tmp_path):
    model = KNeighborsRegressorCV([3, 9], algorithm="hnsw", learn=False, recall=0.7).fit(
        X[:1000], y[:1000]
    )
    model.best_estimator_.save(tmp_path / "graph.knn")
    loaded = load(tmp_path / "graph.knn")
    assert loaded.recall_ == model.recall_
    np.testing.assert_array_equal(loaded.predict(Q), model.predict(Q))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), model.predict(Q))


def test_a_distance_that_the_graph_lacks_is_refused():
    with pytest.raises(SettingError, match="needs a Euclidean"):
        KNeighborsRegressor(algorithm="hnsw", p=1).fit(X, y)


@pytest.mark.parametrize("apart", [0, 1000])
def test_bytes_are_used_only_where_they_can_tell_neighbors_apart(apart):
    points = np.random.default_rng(1).random((1800, 20))
    points[::2] += apart
    rows, queries = points[:1500], np.vstack([points[1500:], points[:20] * [9000, *[1] * 19]])
    model = KNeighborsRegressor(10, algorithm="hnsw").fit(rows, rows[:, 0])
    assert model._model.index.searcher.in_bytes == (apart == 0)
    exact = KNeighborsRegressor(10).fit(rows, rows[:, 0])
    for some in (queries[:300], queries[300:]):
        assert np.mean(model.kneighbors(some)[0] <= exact.kneighbors(some)[0][:, -1:]) >= 0.95
