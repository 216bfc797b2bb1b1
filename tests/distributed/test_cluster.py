"""On a real cluster, with a process for each worker, the answers are those of one machine."""

import io
import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
from running import run
from shapes import mixed

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, TieError

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

from knnreg.cluster.shard import Shard  # noqa: E402
from knnreg.distributed import DaskKNeighborsRegressor  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def partitioned(frame, cuts):
    parts = [
        frame.iloc[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True)
    ]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def tables():
    X, y, Q = mixed(np.random.default_rng(3), 1500, 80, 0.15)
    train, queries = (
        pd.DataFrame(each, columns=["size", "tree", "floors", "hour", "zone"]).infer_objects()
        for each in (X, Q)
    )
    train.loc[1490:, "tree"] = "yew"  # a level that only the last partition has
    for frame in (train, queries):
        frame["sold"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index % 7, "D")
    train = train.assign(
        y=y, count=np.resize([1, 0.5, 2, 0], 1500), exposure=np.resize([1, 3, 0.2], 1500)
    )
    return train, queries.set_axis(queries.index + 100)


CUTS = [0, 2, 700, 700, 1400]  # empty partitions, and one with fewer than k rows


@pytest.mark.parametrize(
    "options",
    [
        {"cyclic": {"hour": 24}},
        {"weights": "triweight", "scale": "standard"},
        {"weights": "rank", "scale": "robust", "p": 1},
        {"metric": "gower", "weights": "distance"},
        {"ties": "first", "column_weights": {"size": 0, "hour": 0, "zone": 0, "sold": 0}},
        {
            "ties": "all",
            "weights": "gaussian",
            "column_weights": {"size": 0, "hour": 0, "zone": 0, "sold": 0},
        },
    ],
    ids=str,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_sharded_predictions_match_one_machine(client, tables, options, weighted):
    train, queries = tables
    names, extra = list(queries.columns), ["count", "exposure"] * weighted
    expected = KNeighborsRegressor(7, missing="allow", **options).fit(
        train[names], train.y, *(train[name] for name in extra)
    )
    rows = partitioned(train, CUTS)
    model = DaskKNeighborsRegressor(7, missing="allow", **options).fit(
        rows[names], rows.y, *(rows[name] for name in extra)
    )
    lazy = model.predict(partitioned(queries, [30, 30]))
    assert [len(part) for part in lazy.partitions] == [30, 0, 50]
    predictions = lazy.compute()
    assert predictions.index.equals(queries.index)
    np.testing.assert_allclose(predictions, expected.predict(queries), rtol=1e-9)


def test_arrays_with_several_targets_and_decimal_ties_across_partitions(client):
    random = np.random.default_rng(0)
    X = random.integers(0, 40, (3000, 2)) / 10
    Y = random.normal(size=(3000, 2))
    Q = random.integers(0, 40, (90, 2)) / 10
    model = DaskKNeighborsRegressor(9).fit(da.from_array(X, (700, 1)), da.from_array(Y, 1000))
    expected = KNeighborsRegressor(9).fit(X, Y)
    lazy = model.predict(da.from_array(Q, (40, 2)))
    assert lazy.chunks == ((40, 40, 10), (2,))
    np.testing.assert_allclose(lazy.compute(), expected.predict(Q), atol=1e-9)
    np.testing.assert_allclose(
        model.predict_path(Q, [1, 30]), expected.predict_path(Q, [1, 30]), atol=1e-9
    )


def test_a_tie_across_partitions_is_refused_by_row(client):
    model = DaskKNeighborsRegressor(1, ties="error").fit(
        da.from_array(np.array([[0.1], [7], [0.5]]), 2), da.arange(3, chunks=2)
    )
    with pytest.raises(TieError, match="row 0 and row 2"):
        model.predict([[0.3]])


def test_k_is_chosen_as_leave_one_out_would(client):
    random = np.random.default_rng(0)
    X = random.integers(0, 30, (1800, 2)).astype(float)
    y = np.sin(X[:, 0] / 3) + random.normal(size=1800)
    model = DaskKNeighborsRegressor([1, 5, 30, 400]).fit(
        da.from_array(X, (900, 2)), da.from_array(y, 900)
    )
    expected = KNeighborsRegressorCV(
        [1, 5, 30, 400], weights="uniform", scale=None, learn=False
    ).fit(X, y)
    np.testing.assert_allclose(
        model.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"], rtol=1e-9
    )
    assert model.n_neighbors_ == expected.n_neighbors_


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_bounds_spare_distant_shards(monkeypatch):
    asked, search = [], Shard.search
    monkeypatch.setattr(
        Shard, "search", lambda *arguments: asked.append(len(arguments[2])) or search(*arguments)
    )
    X = np.sort(np.random.default_rng(0).random((8000, 2)) * [100, 1], axis=0)
    with dask.config.set(scheduler="synchronous"):
        model = DaskKNeighborsRegressor(3).fit(
            da.from_array(X, (1000, 2)), da.from_array(X[:, 0], 1000)
        )
        predictions = model.predict(X[::20] + 0.01)
    np.testing.assert_allclose(
        predictions, KNeighborsRegressor(3).fit(X, X[:, 0]).predict(X[::20] + 0.01)
    )
    assert 400 <= sum(asked) < 500  # of 3,200 pairs of a query and a shard


def test_a_tuned_model_predicts_over_a_collection(client, tables):
    train, queries = tables
    model = KNeighborsRegressorCV().fit(train[queries.columns][:200], train.y[:200])
    np.testing.assert_array_equal(
        model.predict(partitioned(queries, [0, 30])).compute(), model.predict(queries)
    )


@pytest.mark.parametrize("k", [["-k", "7"], ["--no-learn"], []])
def test_the_command_shards_a_folder(client, tables, tmp_path, k):
    train, queries = tables
    (tmp_path / "rows").mkdir()
    for i, part in enumerate(np.array_split(np.arange(1500), 3)):
        train.iloc[part].drop(columns=["count", "exposure"]).to_parquet(
            tmp_path / "rows" / f"{i}.parquet", index=False
        )
    queries.to_csv(tmp_path / "queries.csv", index=False)
    result = run(
        "predict",
        tmp_path / "rows",
        tmp_path / "queries.csv",
        "-t",
        "y",
        *k,
        "--scheduler",
        client.scheduler.address,
    )
    assert "1,500 training rows in 3 shards" in result.err
    chosen, scale = int(result.err.partition("k = ")[2].partition(",")[0]), "standard"
    expected = KNeighborsRegressor(chosen, missing="allow", scale="auto" if "-k" in k else scale)
    expected = (expected if k else KNeighborsRegressorCV()).fit(train[queries.columns], train.y)
    np.testing.assert_allclose(
        pd.read_csv(io.StringIO(result.out)).prediction, expected.predict(queries), rtol=1e-9
    )


def test_the_command_starts_workers_of_its_own(examples):
    houses = examples / "houses.csv"
    result = run("predict", houses, houses, "-t", "HPI", "-k", "3", "--workers", "1", process=True)
    assert result.out == run("predict", houses, houses, "-t", "HPI", "-k", "3").out


def test_shards_stay_put_and_a_killed_worker_changes_no_answer(client):
    random = np.random.default_rng(0)
    X, y, Q = random.random((40_000, 3)), random.random(40_000), random.random((30_000, 3))
    expected = KNeighborsRegressor().fit(X, y).predict(Q)
    model = DaskKNeighborsRegressor().fit(da.from_array(X, (10_000, 3)), da.from_array(y, 10_000))
    shards = [
        future for each in model._model.index.shards for future in distributed.futures_of(each)
    ]
    before = client.who_has(shards)
    np.testing.assert_allclose(
        model.predict(da.from_array(Q, (10_000, 3))).compute(), expected, rtol=1e-9
    )
    assert client.who_has(shards) == before

    victim = client.run(os.getpid)[before[shards[0].key][0]]
    parts = distributed.futures_of(
        client.persist(lazy := model.predict(da.from_array(Q, (500, 3))))
    )
    while not any(part.done() for part in parts):
        time.sleep(0.002)
    assert not all(part.done() for part in parts)
    os.kill(victim, signal.SIGKILL)
    np.testing.assert_allclose(lazy.compute(), expected, rtol=1e-9)
