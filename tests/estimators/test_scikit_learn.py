"""One changed import: scikit-learn's checks pass, and its numbers come out."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from paths import forced
from sklearn import neighbors
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, RadiusNeighborsRegressor
from knnreg.distance.metrics import BOOLEAN_METRICS, METRICS

random = np.random.default_rng(0)
X, Q = random.random((300, 4)), random.random((25, 4))
y = X @ [1, 2, 3, 4] + random.normal(size=300) / 10
COVARIANCE = np.cov((X @ random.normal(size=(4, 4))).T)
ESTIMATORS = [KNeighborsRegressor(), RadiusNeighborsRegressor(), KNeighborsRegressorCV()]


@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [KNeighborsRegressor(), RadiusNeighborsRegressor(2.5), KNeighborsRegressorCV(learn=False)],
    ids=str,
)
def test_inside_meta_estimators(estimator):
    pipeline = make_pipeline(StandardScaler(), estimator)
    scaler = StandardScaler().fit(X)
    expected = clone(estimator).fit(scaler.transform(X), y).predict(scaler.transform(Q))
    np.testing.assert_array_equal(pipeline.fit(X, y).predict(Q), expected)
    doubled = TransformedTargetRegressor(
        pipeline, func=lambda y: 2 * y, inverse_func=lambda y: y / 2
    )
    np.testing.assert_allclose(doubled.fit(X, y).predict(Q), expected)
    assert BaggingRegressor(estimator, 3, random_state=0).fit(3 * X, y).score(3 * X, y) > 0.3
    search = GridSearchCV(
        pipeline, {f"{pipeline.steps[1][0]}__weights": ["uniform", "distance"]}, n_jobs=2, cv=3
    )
    assert search.fit(X, y).best_score_ > 0.3


def test_weights_are_routed_as_metadata():
    import sklearn

    exposure = 1 + 100 * (y > 5)
    with sklearn.config_context(enable_metadata_routing=True):
        model = KNeighborsRegressor(50).set_fit_request(exposure=True)
        fitted = cross_validate(
            model, X, y, params={"exposure": exposure}, cv=2, return_estimator=True
        )
    expected = KNeighborsRegressor(50).fit(X[150:], y[150:], exposure=exposure[150:])
    np.testing.assert_array_equal(fitted["estimator"][0].predict(Q), expected.predict(Q))


def test_every_metric_name_is_known():
    assert {name for names in neighbors.VALID_METRICS.values() for name in names} <= set(METRICS)


def taxicab(a, b, power=1):
    return np.abs(a - b).sum() ** power


CASES = [
    *(
        {"metric": name}
        for name in [
            "l1",
            "l2",
            "cityblock",
            "infinity",
            "sqeuclidean",
            "cosine",
            "correlation",
            "canberra",
            "braycurtis",
            "nan_euclidean",
        ]
    ),
    {"p": 3, "metric_params": {"w": np.array([1, 0, 2, 0.5])}},
    {"metric": "seuclidean", "metric_params": {"V": COVARIANCE.diagonal().copy()}},
    {"metric": "mahalanobis", "metric_params": {"VI": COVARIANCE}},
    {"metric": "mahalanobis", "metric_params": {"V": COVARIANCE}, "algorithm": "ball_tree"},
    {"metric": "haversine"},
    {"metric": taxicab, "metric_params": {"power": 0.5}},
    {"metric": "pyfunc", "metric_params": {"func": taxicab}, "algorithm": "ball_tree"},
    {"metric": DistanceMetric.get_metric("minkowski", p=3)},
]


@pytest.mark.parametrize("path", ["numpy", "auto"])
@pytest.mark.parametrize(
    "options", CASES, ids=lambda options: str(options.get("metric", "weighted"))[:20]
)
def test_the_same_neighbors_and_predictions(options, path):
    columns = 2 if options.get("metric") == "haversine" else 4
    rows, queries, options = X[:, :columns], Q[:, :columns], options | {"weights": "distance"}
    theirs = neighbors.KNeighborsRegressor(**options).fit(rows, y)
    with forced(path):
        ours = KNeighborsRegressor(**options).fit(rows, y)
        for query in (queries, None):
            for actual, expected in zip(
                ours.kneighbors(query), theirs.kneighbors(query), strict=True
            ):
                np.testing.assert_allclose(actual, expected, rtol=1e-7)
            np.testing.assert_allclose(ours.predict(query), theirs.predict(query), rtol=1e-7)
        assert ours.effective_metric_ == theirs.effective_metric_
        if isinstance(options.get("metric"), DistanceMetric):  # which their radius search refuses
            return
        radius = 1.001 * theirs.kneighbors(queries)[0].max()
        graphs = [
            kind(radius, **options).fit(rows, y).radius_neighbors_graph(queries, mode="distance")
            for kind in (RadiusNeighborsRegressor, neighbors.RadiusNeighborsRegressor)
        ]
    assert type(graphs[0]) is type(graphs[1])
    np.testing.assert_allclose(graphs[0].toarray(), graphs[1].toarray(), rtol=1e-7)


@pytest.mark.parametrize("metric", [*BOOLEAN_METRICS, "hamming"])
def test_boolean_metrics_measure_alike(metric):
    rows, queries = random.random((60, 12)) < 0.5, random.random((9, 12)) < 0.5
    name = "rogerstanimoto" if metric == "sokalmichener" else metric  # SciPy has only the one name
    graph = (
        KNeighborsRegressor(60, metric=metric)
        .fit(rows, y[:60])
        .kneighbors_graph(queries, mode="distance")
    )
    np.testing.assert_allclose(graph.toarray(), pairwise_distances(queries, rows, name), rtol=1e-12)


@pytest.mark.parametrize("path", ["numpy", "auto"])
@pytest.mark.parametrize("options", [{"p": 1}, {"p": 2}, {"p": 3}, {"metric": "cosine"}], ids=str)
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_sparse_rows_give_the_answers_of_dense_ones(options, path, offset):
    dense = random.integers(1, 4, (260, 40)) / 10 * (random.random((260, 40)) < 0.1)
    dense[:, 0] += 0.1 if "metric" in options else offset
    rows, queries = scipy.sparse.csr_array(dense[:240]), scipy.sparse.coo_matrix(dense[240:])
    expected = KNeighborsRegressor(weights="triangular", **options).fit(dense[:240], y[:240])
    with forced(path):
        model = KNeighborsRegressor(weights="triangular", **options).fit(rows, y[:240])
        predictions = [model.predict(query) for query in (queries, dense[240:], None)]
    for actual, query in zip(predictions, (queries, dense[240:], None), strict=True):
        np.testing.assert_allclose(actual, expected.predict(query), rtol=1e-9)


@pytest.mark.parametrize("path", ["numpy", "auto"])
def test_sparse_rows_are_never_made_dense(path):
    rows = scipy.sparse.csr_array(([1.0, 2, 3], ([0, 1, 2], [5, 5, 2**40 - 1])), shape=(3, 2**40))
    with forced(path):
        assert KNeighborsRegressor(1).fit(rows, [10, 20, 30]).predict(None).tolist() == [20, 10, 10]


def test_an_empty_radius_gives_nan_and_a_warning_even_for_integer_targets():
    model = RadiusNeighborsRegressor(1).fit([[0], [5]], np.array([1, 2]))
    with pytest.warns(UserWarning, match="no neighbors"):
        np.testing.assert_array_equal(model.predict([[0.5], [2.5]]), [1, np.nan])


def test_a_radius_for_each_query():
    rows = (
        RadiusNeighborsRegressor()
        .fit([[0], [1], [2]], [0, 0, 0])
        .radius_neighbors([[0], [0], [9]], [0, 2, 1], False)
    )
    assert [each.tolist() for each in rows] == [[0], [0, 1, 2], []]


def test_a_weights_function_sees_what_it_does_in_scikit_learn():
    for ours, theirs in (
        (KNeighborsRegressor, neighbors.KNeighborsRegressor),
        (RadiusNeighborsRegressor, neighbors.RadiusNeighborsRegressor),
    ):
        models = [kind(weights=lambda d: 1 / (0.1 + d) ** 2).fit(X, y) for kind in (ours, theirs)]
        np.testing.assert_allclose(models[0].predict(Q), models[1].predict(Q))


def test_too_few_rows_in_a_precomputed_graph_is_an_error():
    graph = neighbors.kneighbors_graph(X, 3, mode="distance")
    with pytest.raises(ValueError, match="too few comparable rows for query row 0"):
        KNeighborsRegressor(4, metric="precomputed").fit(graph, y).predict(graph)


def test_a_model_keeps_its_own_copy_and_pickles():
    rows, targets = X.copy(), y.copy()
    model = KNeighborsRegressor().fit(rows, targets)
    expected = model.predict(Q)
    rows[:], targets[:] = 0, 0
    np.testing.assert_array_equal(model.predict(Q), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(Q), expected)


def test_k_and_weights_may_change_without_a_new_fit():
    model = KNeighborsRegressor().fit(X, y).set_params(n_neighbors=2, weights="distance")
    np.testing.assert_array_equal(
        model.predict(Q), KNeighborsRegressor(2, weights="distance").fit(X, y).predict(Q)
    )
