"""Every search path gives the answer of the definitions."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Oracle
from paths import forced, paths_for
from shapes import SHAPES, mixed, numbers

from knnreg import KNeighborsRegressor, RadiusNeighborsRegressor, TieError
from knnreg.prediction.weights import WEIGHTS

seeds = st.integers(0, 2**32 - 1)
shapes = st.sampled_from(list(SHAPES))
powers = st.sampled_from([1, 2, 2, np.inf, 3, 0.5, 20])
scales = st.sampled_from([None, "minmax", "standard", "sample", "robust"])
schemes = st.sampled_from(WEIGHTS)
rules = st.sampled_from(["average", "average", "all", "first"])


# Beside 1,000,000 a gap of 0.1 has lost seven digits. So has 1 - d / h, across far clusters.
LOST_DIGITS = {"offset decimals": 1e-8, "far clusters": 1e-8}


def assert_close(actual, expected, shape="mixed"):
    tolerance = LOST_DIGITS.get(shape, 1e-13)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=10 * tolerance)


def on_every_path(p, predict):
    results = []
    for path in paths_for(p):
        with forced(path) as algorithm:
            results.append(predict(algorithm))
    return results


@settings(max_examples=150)
@given(seeds, shapes, st.integers(1, 9), powers, scales, schemes, rules, st.booleans())
def test_numeric_tables(seed, shape, columns, p, scale, weights, ties, weighted):
    # With p = 20, one small gap beside a large one is beyond the digits of float64.
    random, columns = np.random.default_rng(seed), 1 if p == 20 else columns
    X, y, Q = numbers(shape, random, random.integers(2, 120), 3, columns, scale)
    k = int(min(random.choice([1, 2, 5, 12, 200]), len(X)))
    by_column = random.choice([0.5, 1, 2, 3], columns).tolist() if weighted else None
    oracle = Oracle(X.tolist(), y.tolist(), p, scale, by_column)
    expected = [oracle.predict(query, k, weights, ties) for query in Q.tolist()]
    options = {
        "p": p,
        "scale": scale,
        "weights": weights,
        "ties": ties,
        "column_weights": by_column,
    }
    for actual in on_every_path(
        p,
        lambda algorithm: (
            KNeighborsRegressor(k, algorithm=algorithm, **options).fit(X, y).predict(Q)
        ),
    ):
        assert_close(actual, expected, shape)


@settings(max_examples=40)
@given(seeds, shapes, st.integers(1, 5), st.sampled_from([1, 2, np.inf]))
def test_kneighbors_are_the_nearest_and_then_the_earliest(seed, shape, columns, p):
    X, y, Q = numbers(shape, np.random.default_rng(seed), 100, 3, columns)
    oracle = Oracle(X.tolist(), y.tolist(), p)
    ranked = [
        [(float(d), i) for d, rows in oracle.ranked(query) for i in rows][:7]
        for query in Q.tolist()
    ]
    for distances, rows in on_every_path(
        p,
        lambda algorithm: KNeighborsRegressor(7, p=p, algorithm=algorithm).fit(X, y).kneighbors(Q),
    ):
        assert rows.tolist() == [[i for _, i in each] for each in ranked]
        assert_close(distances, [[d for d, _ in each] for each in ranked], shape)


@settings(max_examples=60)
@given(seeds, st.sampled_from([1, 2, np.inf, 3]), scales, schemes, rules, st.sampled_from([0, 0.2]))
def test_mixed_tables_with_gaps(seed, p, scale, weights, ties, gaps):
    X, y, Q = mixed(np.random.default_rng(seed), 90, 4, gaps)
    oracle = Oracle(X.tolist(), y.tolist(), p, scale, cyclic={3: 24})
    expected = [oracle.predict(query, 4, weights, ties) for query in Q.tolist()]
    options = {
        "p": p,
        "scale": scale,
        "weights": weights,
        "ties": ties,
        "cyclic": {3: 24},
        "missing": "allow",
    }
    for actual in on_every_path(
        p,
        lambda algorithm: (
            KNeighborsRegressor(4, algorithm=algorithm, **options).fit(X, y).predict(Q)
        ),
    ):
        assert_close(actual, expected)


@settings(max_examples=40)
@given(
    seeds,
    st.sampled_from(["gower", "nan_euclidean"]),
    st.sampled_from(["uniform", "distance", "triweight"]),
)
def test_metrics_over_shared_columns(seed, metric, weights):
    X, y, Q = mixed(np.random.default_rng(seed), 90, 4, 0.3)
    gower, by_column = metric == "gower", [2, 1, 0.5, 1, 3]
    p, scale = (1, "minmax") if gower else (2, None)
    oracle = Oracle(X.tolist(), y.tolist(), p, scale, by_column, shared=True, averaged=gower)
    expected = [oracle.predict(query, 5, weights) for query in Q.tolist()]
    options = {"metric": metric, "weights": weights, "column_weights": by_column}
    for actual in on_every_path(
        p,
        lambda algorithm: KNeighborsRegressor(algorithm=algorithm, **options).fit(X, y).predict(Q),
    ):
        assert_close(actual, expected)


@settings(max_examples=80)
@given(seeds, shapes, st.integers(1, 3), scales, schemes, rules, st.booleans())
def test_counts_and_exposure(seed, shape, columns, scale, weights, ties, exposed):
    random = np.random.default_rng(seed)
    X, y, Q = numbers(shape, random, 70, 3, columns, scale)
    # Which row a quartile falls in can hang on the last digit of a sum of tenths.
    counts = random.choice([0, 0.25 if scale == "robust" else 0.1, 0.5, 1, 3], 70).tolist()
    exposure = random.choice([0.25, 1, 7], 70).tolist() if exposed else None
    oracle = Oracle(X.tolist(), y.tolist(), 2, scale, sample_weight=counts, exposure=exposure)
    expected = [oracle.predict(query, 4, weights, ties) for query in Q.tolist()]

    def predict(algorithm):
        model = KNeighborsRegressor(4, algorithm=algorithm, scale=scale, weights=weights, ties=ties)
        return model.fit(X, y, counts, exposure).predict(Q)

    for actual in on_every_path(2, predict):
        assert_close(actual, expected, shape)


@settings(max_examples=60)
@given(
    seeds, shapes, st.integers(1, 4), powers, st.sampled_from(["uniform", "distance", "triangular"])
)
def test_radius(seed, shape, columns, p, weights):
    random, columns = np.random.default_rng(seed), 1 if p == 20 else columns
    X, y, Q = numbers(shape, random, 100, 4, columns)
    radius = float(random.choice([0, 0.3, 0.5, 1, 2]))
    oracle = Oracle(X.tolist(), y.tolist(), p)
    expected = [oracle.predict_within(query, radius, weights) for query in Q.tolist()]
    rows = [
        [i for d, tied in oracle.ranked(query) if float(d) <= radius for i in tied]
        for query in Q.tolist()
    ]

    def search(algorithm):
        model = RadiusNeighborsRegressor(radius, p=p, weights=weights, algorithm=algorithm)
        with warnings.catch_warnings(action="ignore"):  # of the queries with no neighbors
            return model.fit(X, y).predict(Q), model.radius_neighbors(Q)[1]

    for predictions, found in on_every_path(p, search):
        assert [each.tolist() for each in found] == rows
        assert_close(predictions, expected, shape)


@settings(max_examples=50)
@given(seeds, st.sampled_from([*SHAPES, "mixed", "mixed"]), scales, schemes, rules, st.booleans())
def test_leave_one_out_equals_a_fit_without_each_row(seed, shape, scale, weights, ties, counted):
    random = np.random.default_rng(seed)
    X, y, _ = (
        mixed(random, 14, 1, 0.2) if shape == "mixed" else numbers(shape, random, 14, 1, 2, scale)
    )
    counts = random.choice([0.5, 1, 3], 14) if counted else np.ones(14)
    exposure, cyclic = random.choice([0.25, 1, 7], 14), {3: 24} if shape == "mixed" else {}
    expected = []
    for row, query in enumerate(X.tolist()):
        X_, y_, counts_, exposure_ = (
            np.delete(each, row, 0).tolist() for each in (X, y, counts, exposure)
        )
        oracle = Oracle(X_, y_, 2, scale, cyclic=cyclic, sample_weight=counts_, exposure=exposure_)
        expected.append(oracle.predict(query, 3, weights, ties))

    def predict(algorithm):
        options = {
            "scale": scale,
            "weights": weights,
            "ties": ties,
            "cyclic": cyclic,
            "missing": "allow",
        }
        model = KNeighborsRegressor(3, algorithm=algorithm, **options)
        return model.fit(X, y, counts if counted else None, exposure).predict(None)

    for actual in on_every_path(2, predict):
        assert_close(actual, expected, shape)


@settings(max_examples=30)
@given(seeds, shapes, st.integers(1, 3))
def test_ties_are_refused_exactly_when_the_neighbors_are_not_unique(seed, shape, columns):
    X, y, Q = numbers(shape, np.random.default_rng(seed), 30, 1, columns)
    expected = Oracle(X.tolist(), y.tolist()).predict(Q[0].tolist(), 3, ties="error")
    for path in paths_for(2):
        with forced(path) as algorithm:
            model = KNeighborsRegressor(3, ties="error", algorithm=algorithm).fit(X, y)
            if expected is None:
                with pytest.raises(TieError, match="tie at query row 0"):
                    model.predict(Q)
            else:
                assert_close(model.predict(Q), [expected], shape)
