"""Whatever made a Dask collection, each row keeps its target and each query its answer."""

import numpy as np
import pandas as pd
import pytest

from knnreg import KNeighborsRegressor

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

from knnreg.cluster.pairing import paired_partitions  # noqa: E402
from knnreg.distributed import DaskKNeighborsRegressor  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

random = np.random.default_rng(0)
COLUMNS = ["a", "b"]
FRAME = pd.DataFrame(random.random((400, 4)), columns=[*COLUMNS, "unused", "other"])
FRAME = FRAME.assign(key=random.integers(0, 20, 400), y=100 * FRAME.a, w=1 + FRAME.b)
KEYS = pd.DataFrame({"key": range(20), "c": 0.0})
STEPS = {
    "parquet": lambda table: table,
    "merge": lambda table: table.merge(dd.from_pandas(KEYS, 3), on="key", broadcast=False),
    "set_index": lambda table: table.set_index("key"),
    "sort_values": lambda table: table.sort_values("key"),
    "shuffle": lambda table: table.shuffle("key"),
    "filter": lambda table: table.shuffle("key").query("unused > 0.2"),
    "repartition": lambda table: table[table.unused > 0.2].repartition(npartitions=3),
}


@pytest.fixture(scope="module", params=["threads", "client"])
def scheduler(request):
    if request.param == "threads":
        with dask.config.set(scheduler="threads"):
            yield
        return
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.Client(n_workers=2, **options):
        yield


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    dd.from_pandas(FRAME, 4).to_parquet(folder)
    return dd.read_parquet(folder, calculate_divisions=True)


def assert_remembers_its_rows(model):
    rows = FRAME[FRAME.unused > 0.2]
    np.testing.assert_allclose(model.predict(rows[COLUMNS]).ravel(), rows.y)


@pytest.mark.parametrize("step", STEPS)
def test_each_row_keeps_its_target(scheduler, table, step):
    rows = STEPS[step](table)
    y = (100 * rows.a).to_frame("y") if step in ("parquet", "merge") else rows.y
    model = DaskKNeighborsRegressor(1).fit(rows[COLUMNS], y, rows.w, rows.w + 1)
    assert_remembers_its_rows(model)


@pytest.mark.parametrize("step", ["parquet", "merge", "set_index", "filter"])
@pytest.mark.parametrize("sharded", [False, True])
def test_lazy_predictions_line_up_with_their_queries(scheduler, table, step, sharded):
    if sharded:
        model = DaskKNeighborsRegressor(1).fit(table[COLUMNS], table.y)
    else:
        model = KNeighborsRegressor(1).fit(FRAME[COLUMNS], FRAME.y)
    rows = STEPS[step](table)
    for queries in (rows[COLUMNS], rows):
        both = rows.assign(p=model.predict(queries))[["y", "p"]].compute()
        np.testing.assert_allclose(both.p, both.y)
    assert model.score(rows[COLUMNS], rows.y) == pytest.approx(1)


def test_predictions_keep_known_divisions(scheduler, table):
    lazy = KNeighborsRegressor(1).fit(FRAME[COLUMNS], FRAME.y).predict(table[COLUMNS])
    assert lazy.divisions == table.divisions
    np.testing.assert_allclose(lazy.compute(), FRAME.y)
    np.testing.assert_allclose(lazy.loc[150:250].compute(), FRAME.y.loc[150:250])
    np.testing.assert_allclose(lazy.head(3), FRAME.y[:3])


def test_arrays_are_cut_to_match(scheduler, table):
    X = table[COLUMNS]
    for pair in [(X.values, table.y.values), (X, table.y.values), (X.values, table.y)]:
        assert_remembers_its_rows(DaskKNeighborsRegressor(1).fit(*pair))


@pytest.mark.parametrize("step", ["merge", "sort_values"])
def test_arrays_that_are_shuffled_apart_are_refused(scheduler, table, step):
    rows = STEPS[step](table)
    for X in (rows[COLUMNS], rows[COLUMNS].values):
        with pytest.raises(ValueError, match="different orders"):
            DaskKNeighborsRegressor(1).fit(X, rows.y.to_dask_array())
    rows = rows.persist()
    assert_remembers_its_rows(DaskKNeighborsRegressor(1).fit(rows[COLUMNS].values, rows.y.values))


@pytest.mark.parametrize("step", ["parquet", "shuffle"])
def test_unused_columns_are_not_read(table, step, monkeypatch):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine

    read, seen = ArrowDatasetEngine.read_partition.__func__, set()

    def noting(cls, fs, pieces, columns, *arguments, **options):
        seen.update(columns)
        return read(cls, fs, pieces, columns, *arguments, **options)

    with dask.config.set({"dataframe.shuffle.method": "tasks"}):  # which needs no client
        rows = STEPS[step](table)
        parts = paired_partitions({"X": rows[COLUMNS], "y": rows.y})
    monkeypatch.setattr(ArrowDatasetEngine, "read_partition", classmethod(noting))
    dask.compute(*parts, scheduler="sync")
    assert "y" in seen
    assert "unused" not in seen


def test_the_target_among_the_predictors_is_refused(table):
    with pytest.raises(ValueError, match='"y"'):
        DaskKNeighborsRegressor().fit(table, table.y)
