import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, ModelFileError, SettingError, load
from knnreg.io.container import read_document, write_document
from knnreg.io.model_file import LAYOUTS
from knnreg.search.graph import Graph

pytest.importorskip("faiss")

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
    model._model.index.graph.links[:] = -1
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
    assert model._model.index.graph.in_bytes == (apart == 0)
    exact = KNeighborsRegressor(10).fit(rows, rows[:, 0])
    for some in (queries[:300], queries[300:]):
        assert np.mean(model.kneighbors(some)[0] <= exact.kneighbors(some)[0][:, -1:]) >= 0.95


@pytest.fixture(scope="module")
def fitted():
    return KNeighborsRegressor(10, algorithm="hnsw", recall=0.8, n_jobs=2).fit(X, y)


def saved_with(model, path, **changes):
    model.save(path)
    document = read_document(path)
    graph = dict(zip(LAYOUTS[Graph], document["graph"], strict=True))
    graph |= {name: change(graph[name]) for name, change in changes.items()}
    write_document(document | {"graph": list(graph.values())}, path)
    return path


def test_the_graph_is_the_same_on_any_number_of_threads(fitted):
    alone = KNeighborsRegressor(10, algorithm="hnsw", recall=0.8, n_jobs=1).fit(X, y)
    np.testing.assert_array_equal(alone._model.index.graph.links, fitted._model.index.graph.links)
    np.testing.assert_array_equal(alone.predict(Q), fitted.predict(Q))


def test_every_row_is_in_the_graph(fitted):
    assert np.mean(fitted.kneighbors(X)[1][:, 0] == np.arange(len(X))) > 0.98


def test_a_saved_graph_answers_without_the_library_that_built_it(fitted, tmp_path, monkeypatch):
    path = saved_with(fitted, tmp_path / "graph.knn")
    monkeypatch.setitem(sys.modules, "faiss", None)
    np.testing.assert_array_equal(load(path).predict(Q), fitted.predict(Q))


def test_a_graph_of_other_points_is_built_again(fitted, tmp_path):
    changes = {"checksum": lambda checksum: checksum + 1, "links": lambda links: links * 0}
    path = saved_with(fitted, tmp_path / "graph.knn", **changes)
    np.testing.assert_array_equal(load(path).predict(Q), fitted.predict(Q))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("links", lambda links: links + 1),
        ("links", lambda links: links - 1),
        ("links", lambda links: links[:-1]),
        ("links", lambda links: links.astype(float)),
        ("layers", lambda layers: layers - 1),
        ("layers", lambda layers: layers + 1),
        ("degree", lambda degree: degree * 2),
        ("effort", lambda _: 0),
        ("k", lambda _: 0),
    ],
)
def test_a_graph_that_leads_outside_itself_is_refused(fitted, tmp_path, name, change):
    with pytest.raises(ModelFileError, match=r"damaged.*graph"):
        load(saved_with(fitted, tmp_path / "graph.knn", **{name: change}))


def test_a_recall_that_costs_more_than_the_scan_gets_the_exact_search():
    model = KNeighborsRegressor(300, algorithm="hnsw").fit(X, y)
    assert model.recall_ == 1
    np.testing.assert_array_equal(model.predict(Q), KNeighborsRegressor(300).fit(X, y).predict(Q))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_build_a_graph():
    script = """
import os, numpy, knnreg
X = numpy.random.default_rng(0).random((1000, 8))
def fit():
    return knnreg.KNeighborsRegressor(algorithm="hnsw", n_jobs=2).fit(X, X[:, 0]).recall_
recall = fit()
if os.fork() == 0:
    os._exit(int(fit() != recall))
raise SystemExit(os.wait()[1])
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize("weights", [None, np.full(len(X), 0.5), np.arange(len(X)) % 3 / 2])
def test_an_explanation_has_the_neighbors_of_the_prediction(weights):
    model = KNeighborsRegressor(3, algorithm="hnsw", recall=0.5).fit(X, y, weights)
    explained = [model.explain(query[None]).prediction for query in Q[:40]]
    np.testing.assert_allclose(explained, model.predict(Q[:40]), rtol=1e-12)
    exact = KNeighborsRegressor(3).fit(X, y, weights).predict(Q[:40])
    assert not np.allclose(explained, exact)


def test_far_more_neighbors_than_were_fitted_for_come_from_the_exact_search(fitted):
    exact = KNeighborsRegressor().fit(X, y)
    np.testing.assert_array_equal(fitted.kneighbors(Q, 400), exact.kneighbors(Q, 400))


def test_no_graph_is_built_where_the_exact_search_is_quicker():
    random = np.random.default_rng(0)
    centers = random.normal(size=(50, 24)) * 10
    rows = centers.repeat(1000, axis=0) + random.normal(size=(50_000, 24))
    model = KNeighborsRegressor(10, algorithm="hnsw").fit(rows, rows[:, 0])
    assert model.recall_ == 1
    assert not len(model._model.index.graph.links)
