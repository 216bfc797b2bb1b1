"""On tables large enough to have a deep index, nothing about the search changes an answer."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Oracle
from paths import forced, paths_for
from shapes import SHAPES, mixed, numbers

from knnreg import KNeighborsRegressor, RadiusNeighborsRegressor
from knnreg.search import batches

seeds = st.integers(0, 2**32 - 1)


def assert_paths_agree(X, y, Q, k, p=2, **options):
    found = []
    for path in paths_for(p):
        with forced(path) as algorithm:
            found.append(
                KNeighborsRegressor(k, p=p, algorithm=algorithm, **options).fit(X, y).kneighbors(Q)
            )
    for path, (distances, rows) in zip(paths_for(p), found, strict=True):
        np.testing.assert_array_equal(rows, found[0][1], err_msg=path)
        # NumPy's powers and arcs may differ from the C library's in the last digit.
        exact = p in (1, 2, np.inf) and "geographic" not in options and "metric" not in options
        np.testing.assert_allclose(distances, found[0][0], rtol=0 if exact else 1e-13, err_msg=path)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("columns", "p"),
    [(1, 2), (2, 2), (5, 1), (3, np.inf), (4, 1.5), (3, 0.5), (4, 30), (13, 2), (70, 2)],
)
def test_every_path_finds_the_same_rows(shape, columns, p):
    X, y, Q = numbers(shape, np.random.default_rng(columns), 2500, 30, columns)
    assert_paths_agree(X, y, Q, 1 + 3 * columns, p)


@pytest.mark.parametrize("size", [1e-300, 1e-30, 1e30, 1e300])
@pytest.mark.parametrize("p", [1, 2, 3])
def test_outliers_and_extreme_units_lose_no_neighbor(size, p):
    random = np.random.default_rng(0)
    X, Q = random.normal(size=(2000, 9)), random.normal(size=(40, 9))
    assert_paths_agree(X * size, X[:, 0], Q * size, 5, p)
    X[::100] *= size
    Q[::4] *= size
    assert_paths_agree(X, X[:, 1], Q, 5, p)


@pytest.mark.parametrize("metric", ["minkowski", "gower", "nan_euclidean"])
@pytest.mark.parametrize("query", ["rows", "leave-one-out"])
def test_every_path_agrees_on_mixed_tables(metric, query):
    X, y, Q = mixed(np.random.default_rng(3), 1200, 60, 0.15)
    options = {"metric": metric, "missing": "allow", "cyclic": {3: 24}}
    assert_paths_agree(
        X, y, Q if query == "rows" else None, 6, 1 if metric == "gower" else 2, **options
    )


def test_gaps_in_the_queries_alone():
    random = np.random.default_rng(0)
    X, Q = random.normal(size=(3000, 10)), random.normal(size=(50, 10))
    Q[random.random(Q.shape) < 0.1] = np.nan
    assert_paths_agree(X, X[:, 0], Q, 5, missing="allow")


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("others", [0, 2])
def test_every_path_agrees_on_the_globe(p, others):
    random = np.random.default_rng(0)
    X = np.column_stack(
        [
            random.integers(-90, 91, 2060),
            random.integers(-180, 360, 2060),
            random.normal(size=(2060, others)),
        ]
    )
    X[random.random(X.shape) < 0.02 * others] = np.nan
    assert_paths_agree(
        X[60:], np.zeros(2000), X[:60], 5, p, geographic=(0, 1), scale="standard", missing="allow"
    )


def test_every_path_agrees_within_a_large_radius():
    X, y, Q = numbers("continuous", np.random.default_rng(0), 4000, 30, 8)
    predictions = []
    for path in paths_for(2):
        with forced(path) as algorithm:
            predictions.append(
                RadiusNeighborsRegressor(4.0, algorithm=algorithm).fit(X, y).predict(Q)
            )
    near = ((X - Q[:, None]) ** 2).sum(axis=2) <= 16
    np.testing.assert_allclose(
        predictions, np.tile(near @ y / near.sum(axis=1), (len(predictions), 1))
    )


@settings(max_examples=40)
@given(
    seeds,
    st.sampled_from(list(SHAPES)),
    st.integers(1, 10),
    st.sampled_from(paths_for(2)),
    st.sampled_from([None, "standard"]),
)
def test_prediction_ignores_the_order_of_rows_and_columns(seed, shape, columns, path, scale):
    random = np.random.default_rng(seed)
    X, y, Q = numbers(shape, random, 300, 20, columns)
    expected = Oracle(X.tolist(), y.tolist(), 2, scale).predict(Q[0].tolist(), 6, "triangular")
    rows, order = random.permutation(len(X)), random.permutation(columns)
    with forced(path) as algorithm:
        model = KNeighborsRegressor(6, weights="triangular", scale=scale, algorithm=algorithm)
        plain = model.fit(X, y).predict(Q)
        shuffled = model.fit(X[rows][:, order], y[rows]).predict(Q[:, order])
    np.testing.assert_allclose(shuffled, plain, rtol=1e-7, atol=1e-6)
    assert shuffled[0] == pytest.approx(expected, rel=1e-6, abs=1e-5)


@settings(max_examples=25)
@given(
    seeds,
    st.sampled_from(list(SHAPES)),
    st.sampled_from([1, 3, 12]),
    st.sampled_from(paths_for(2)),
    st.integers(2, 5),
    st.integers(20, 400),
)
def test_prediction_ignores_threads_and_batches(seed, shape, columns, path, threads, batch):
    X, y, Q = numbers(
        shape, np.random.default_rng(seed), 2500, 300 if "numpy" in path else 900, columns
    )
    with forced(path) as algorithm, pytest.MonkeyPatch.context() as patch:
        model = KNeighborsRegressor(20, weights="distance", algorithm=algorithm, n_jobs=1).fit(X, y)
        expected = model.predict(Q)
        patch.setattr(batches, "BATCH", batch)
        np.testing.assert_array_equal(
            model.set_params(n_jobs=threads).fit(X, y).predict(Q), expected
        )
        assert model.predict(Q[7:8]) == expected[7]


def test_a_threaded_build_finds_the_same_rows():
    X, y, Q = numbers("continuous", np.random.default_rng(0), 70_000, 20, 8)
    assert_paths_agree(X, y, Q, 4, n_jobs=3)


def test_a_tie_of_many_distinct_points_is_found_whole():
    corners = (np.arange(2**12)[:, None] >> np.arange(12) & 1).astype(float)
    y = np.arange(2.0**12)
    for path in paths_for(2):
        with forced(path) as algorithm:
            model = KNeighborsRegressor(3, algorithm=algorithm).fit(corners, y)
            assert model.predict(np.full((2, 12), 0.5)).tolist() == [y.mean()] * 2


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("columns", [2, 5])
def test_every_path_finds_the_same_nearest_row(shape, columns):
    assert_paths_agree(*numbers(shape, np.random.default_rng(columns), 2500, 300, columns), 1)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "options",
    [{}, {"n_neighbors": 1}, {"weights": "triangular", "ties": "first"}, {"metric": "sqeuclidean"}],
    ids=str,
)
def test_one_row_at_a_time_gives_the_bits_of_a_batch(shape, options):
    X, y, Q = numbers(shape, np.random.default_rng(0), 2500, 30, 3)
    for targets, counts in ((y, None), (np.column_stack([y, -y]), np.arange(2500) % 3)):
        with forced("kd_tree") as algorithm:
            model = KNeighborsRegressor(algorithm=algorithm, **options).fit(X, targets, counts)
            together = model.predict(Q)
        np.testing.assert_array_equal(np.concatenate([model.predict([q]) for q in Q]), together)
        assert model._model.index.searcher._walkers


@pytest.mark.parametrize(
    ("apart", "gaps", "blurred"), [(0, 0, False), (0, 0.01, False), (1e3, 0, True)]
)
def test_a_short_wide_table_gets_the_rows_of_the_tree(apart, gaps, blurred):
    random = np.random.default_rng(0)
    points = random.normal(size=(700, 500)) + apart * random.normal(size=(2, 500)).repeat(350, 0)
    points[1::2] = points[::2] * (1 + 1e-9)  # closer than float32 can tell
    X, Q = np.split(random.permutation(points), [600])
    Q[random.random(Q.shape) < gaps] = np.nan
    with forced("auto"):
        auto, tree = (
            KNeighborsRegressor(4, algorithm=algorithm, missing="allow").fit(X, X[:, 0])
            for algorithm in ("auto", "kd_tree")
        )
        np.testing.assert_array_equal(auto.kneighbors(Q), tree.kneighbors(Q))
    assert auto._model.index.searcher._product.blurred == blurred
