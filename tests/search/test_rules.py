"""Rules for comparables give the answer of the definitions, on every path."""

import math
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from judging import houses
from oracle import Oracle, exact
from paths import PATHS, forced
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import KFold

import knnreg
from knnreg import KNeighborsRegressor, KNeighborsRegressorCV
from knnreg.distributed import DaskKNeighborsRegressor
from knnreg.model import Model

NAMES = ["a", "b", "kind", "hour", "day"]
RULES = {
    "match": ({"match": ["kind"]}, lambda x, q: x[2] == q[2] is not None),
    "number": ({"within": {"a": 0.3}}, lambda x, q: gap(x[0], q[0]) <= Fraction("0.3")),
    "cycle": (
        {"within": {"hour": 5}},
        lambda x, q: min((x[3] - q[3]) % 24, (q[3] - x[3]) % 24) <= 5,
    ),
    "time": ({"time": "day"}, lambda x, q: None not in (x[4], q[4]) and x[4] < q[4]),
}


def gap(x, q):
    return math.inf if None in (x, q) else abs(x - q)


def table(random, rows, gappy):
    """Few values, so that distances tie, and gaps tie with the amounts of `within`."""
    X = pd.DataFrame(
        {
            "a": random.integers(0, 12, rows) / 10,
            "b": random.integers(0, 4, rows) * 1.0,
            "kind": random.choice(["p", "q", "r"], rows, p=[0.8, 0.17, 0.03]),
            "hour": random.integers(0, 24, rows) * 1.0,
            "day": random.integers(0, 30, rows) * 1.0,
        }
    )
    for name in gappy:
        X[name] = X[name].mask((random.random(rows) < 0.05) & (X.index > 1))
    return X


def cells(X):
    return X.astype(object).where(X.notna(), None).to_numpy().tolist()


def answers(estimator, Q, exclude=None):
    """With NaN where `predict` would refuse."""
    model = estimator._fitted()
    queries = model.queries(Q).excluding(model.excluded(exclude))
    return model.answer(queries, Model.predictions).arrays[0]


def case(seed, chosen, rows, gappy=("a", "kind", "day")):
    random = np.random.default_rng(seed)
    X, y, Q = (
        table(random, rows, gappy),
        random.integers(0, 100, rows) * 1.0,
        table(random, 4, gappy),
    )
    weights = random.choice([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 0, 0, 0]]).tolist()
    options = {"cyclic": {"hour": 24}, "column_weights": weights, "scale": None, "missing": "allow"}
    for name in chosen - {"exclude"}:
        for setting, value in RULES[name][0].items():
            options[setting] = options.get(setting, {}) | value if setting == "within" else value
    share = random.choice([0.05, 0.5, 0.97]) if "exclude" in chosen else 0
    excluded = np.flatnonzero(random.random(rows) < share).tolist()
    known = [[exact(cell) for cell in row] for row in cells(X)]

    def passes(i, query):
        tests = [RULES[name][1] for name in chosen - {"exclude"}]
        return i not in excluded and all(test(known[i], query) for test in tests)

    oracle = Oracle(cells(X), y.tolist(), column_weights=weights, cyclic={3: 24}, passes=passes)
    return X, y, Q, options, excluded, oracle


choices = st.sets(st.sampled_from([*RULES, "exclude"]), min_size=1)
schemes = st.sampled_from(["uniform", "distance", "triangular", "rank"])
ties = st.sampled_from(["average", "all", "first"])


@settings(max_examples=50)
@given(st.integers(0, 2**32), choices, st.sampled_from([1, 4, 30]), schemes, ties)
def test_every_index_obeys_every_rule(seed, chosen, k, weights, ties):
    X, y, Q, options, excluded, oracle = case(seed, chosen, 400)
    expected = [oracle.predict(query, k, weights, ties) for query in cells(Q)]
    for path in [path for path in PATHS if "float64" not in path]:
        with forced(path) as algorithm:
            model = KNeighborsRegressor(
                k, weights=weights, ties=ties, algorithm=algorithm, **options
            )
            np.testing.assert_allclose(answers(model.fit(X, y), Q, excluded), expected, 1e-12)


@settings(max_examples=12)
@given(st.integers(0, 2**32), choices, st.sampled_from([1, 4, 30]), schemes, ties)
def test_shards_obey_every_rule(seed, chosen, k, weights, ties):
    X, y, Q, options, excluded, oracle = case(seed, chosen, 200)
    expected = [oracle.predict(query, k, weights, ties) for query in cells(Q)]
    model = DaskKNeighborsRegressor(k, weights=weights, ties=ties, **options)
    model.fit(dd.from_pandas(X, npartitions=3), dd.from_pandas(pd.Series(y), npartitions=3))
    np.testing.assert_allclose(answers(model, Q, excluded), expected, 1e-12)


@settings(max_examples=12)
@given(st.integers(0, 2**32), choices, st.sampled_from(["numpy", "auto", "collapsed"]))
def test_leave_one_out_obeys_every_rule(seed, chosen, path):
    # The distance across a missing number depends on who is left out, so there are none.
    X, y, _, options, excluded, oracle = case(seed, chosen, 60, gappy=["kind"])
    passes, expected = oracle.passes, []
    for own, query in enumerate(cells(X)):
        oracle.passes = lambda i, q, own=own: i != own and passes(i, q)
        expected.append(oracle.predict(query, 3))
    with forced(path):
        model = KNeighborsRegressor(3, **options).fit(X, y)
        np.testing.assert_allclose(answers(model, None, excluded), expected, 1e-12)


@pytest.mark.parametrize("path", ["numpy", "auto", "scan", "float64 tree"])
def test_a_place_is_within_km_and_a_date_within_days(path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform([60, 179], [61, 181], (3050, 2)), columns=["lat", "lon"])
    X["lon"] = (X.lon + 180) % 360 - 180
    X["sold"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, 3050), "D")
    X["size"], y = random.random(3050), random.random(3000)
    X, Q = X[:3000], X[3000:]
    km = 6371.0088 * haversine_distances(*(np.radians(t[["lat", "lon"]]) for t in (Q, X)))
    days = np.abs(Q.sold.to_numpy()[:, None] - X.sold.to_numpy()) / np.timedelta64(1, "D")
    distances = np.abs(Q["size"].to_numpy()[:, None] - X["size"].to_numpy())
    nearest = np.where((km <= 20) & (days <= 30), distances, np.inf).argsort()[:, :3]
    options = {"geographic": ("lat", "lon"), "within": {"lon": 20, "sold": 30}}
    with forced(path) as algorithm:
        model = KNeighborsRegressor(3, column_weights=[0, 0, 0, 1], algorithm=algorithm, **options)
        assert model.fit(X, y).predict(Q) == pytest.approx(y[nearest].mean(axis=1))


@pytest.mark.parametrize("how", ["sparse", "canberra", "precomputed", "hnsw"])
def test_rows_are_excluded_under_any_search(how):
    random = np.random.default_rng(0)
    X, y, Q, kept = random.random((300, 4)), random.random(300), random.random((9, 4)), np.s_[200:]
    metric = "canberra" if how == "canberra" else "euclidean"
    expected = KNeighborsRegressor(metric=metric).fit(X[kept], y[kept]).predict(Q)
    model = KNeighborsRegressor(metric=metric, algorithm="hnsw" if how == "hnsw" else "auto")
    if how == "sparse":
        X, Q = csr_array(X), csr_array(Q)
    if how == "precomputed":
        X, Q = (np.linalg.norm(each[:, None] - X, axis=2) for each in (X, Q))
        model.set_params(metric=how)
    assert model.fit(X, y).predict(Q, exclude=range(200)) == pytest.approx(expected)


def test_too_few_rows_get_a_note_and_none_an_error():
    X = pd.DataFrame({"x": [1, 2, 3, 4], "kind": list("pppq")}, index=list("ABCD"))
    model = KNeighborsRegressor(2, match="kind").fit(X, [10, 20, 30, 40])
    Q = {"x": [1, 2, 2], "kind": ["p", "q", "new"]}
    assert [notes[:1] for notes in model.notes(Q)] == [
        [],
        ["fewer than 2 rows pass the rules"],
        ["no prediction: too few comparable rows"],
    ]
    with pytest.raises(ValueError, match="query row 2: none passes the rules"):
        model.predict(Q)
    assert model.explain(X[:1], exclude=["A"]).prediction == 25
    with pytest.raises(ValueError, match='No training row has the id "Z"'):
        model.predict(X, exclude=["A", "Z"])


@pytest.mark.parametrize("estimator", [KNeighborsRegressor, KNeighborsRegressorCV])
@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"match": ["Areas"]}, 'match names column "Areas"'),
        ({"within": {"District": 1}}, "holds categories.*use match"),
        ({"within": {"Age": -1}}, "0 or more"),
        ({"within": ["Age"]}, "an amount for each column"),
        ({"time": "District"}, "time needs numbers or dates"),
        ({"time": "Age", "cyclic": {"Age": 80}}, "wraps around"),
    ],
)
def test_an_unsuitable_rule_is_refused(estimator, rule, message):
    with pytest.raises(ValueError, match=message):
        estimator(**rule).fit(*houses(np.random.default_rng(0), 40))


def test_a_tuned_model_obeys_its_rules_and_keeps_them_in_a_file(tmp_path):
    (X, y), (Q, _) = houses(np.random.default_rng(0), 300), houses(np.random.default_rng(1), 5)
    options = {"match": "District", "within": {"Age": 10}, "column_weights": {"Age": 0}}
    model = KNeighborsRegressorCV(**options).fit(X, y)
    model.save(tmp_path / "ruled.knn")
    opened = knnreg.load(tmp_path / "ruled.knn")
    np.testing.assert_array_equal(opened.predict_interval(Q), model.predict_interval(Q))
    assert opened.best_estimator_.metric == "learned"
    for i in range(5):
        for row in opened.explain(Q[i : i + 1]).neighbors:
            assert row["values"]["District"] == Q.District[i]
            assert abs(row["values"]["Age"] - Q.Age[i]) <= 10
            assert row["adjustments"]["Age"] == row["distance_shares"]["Age"] == 0


@pytest.mark.parametrize("rows", [40, 300])
def test_nothing_that_predicts_a_row_has_seen_a_later_target(rows):
    X, y = houses(np.random.default_rng(0), rows)
    X["Day"] = np.random.default_rng(0).integers(0, 50, rows)
    adjust = {"additive": 1, "linear": 0.1, "carry": True, "limit": 2}
    model = KNeighborsRegressor(metric="learned", adjust=adjust, time="Day")
    before = answers(model.fit(X, y), None)
    after = answers(model.fit(X, np.where(X.Day >= 23, y[::-1] * 3, y)), None)
    np.testing.assert_allclose(before[X.Day <= 23], after[X.Day <= 23], 1e-9)
    np.testing.assert_array_equal(np.isnan(model.predict(None)), X.Day == X.Day.min())
    with pytest.raises(ValueError, match="earlier than all"):
        KNeighborsRegressorCV(time="Day", cv=KFold(3)).fit(X, y)


def test_a_small_first_period_does_not_stop_the_learning():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"year": np.repeat([0, 1, 2, 3], [10, 45, 45, 45]), "x": random.random(145)})
    y = 30 * X.year + 100 * X.x + random.normal(size=145)
    model = KNeighborsRegressorCV(time="year").fit(X, y)
    assert model.predict({"year": [4], "x": [0.5]}) == pytest.approx(170, abs=3)


@pytest.mark.parametrize("decay", [0.5, 2])
def test_decay_is_the_power_of_the_distance(decay):
    X, y = [[0, 0], [1, 3], [4, 1], [9, 9]], [5, 7, 20, 50]
    model = KNeighborsRegressor(3, weights="distance", decay=decay, scale="sample").fit(X, y)
    expected = Oracle(X, y, scale="sample", decay=decay).predict([2, 2], 3, "distance")
    assert model.predict([[2, 2]]) == pytest.approx(expected)
    step = model.explain([2, 2]).steps[0]
    assert step.raw_weights == pytest.approx(model.kneighbors([[2, 2]])[0][0] ** -decay)
