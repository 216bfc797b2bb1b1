"""A table means the same whichever library holds it, and however that library codes it."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import Oracle
from shapes import mixed

from knnreg import DataError, KNeighborsRegressor

GRADES = ["poor", "fair", "good", "best"]


def houses(rows, seed):
    random = np.random.default_rng(seed)
    return {
        "area": [None if area < 60 else area for area in random.integers(50, 200, rows).tolist()],
        "street": random.choice(["oak", "elm", "ash", None], rows).tolist(),
        "garden": random.choice([True, False, None], rows).tolist(),
        "grade": random.choice(GRADES, rows).tolist(),
        "sold": [
            dt.date(2024, 1, 1) + dt.timedelta(day)
            for day in random.integers(0, 300, rows).tolist()
        ],
    }


def in_pandas(columns):
    return pd.DataFrame(columns).astype({"grade": pd.CategoricalDtype(GRADES, ordered=True)})


def in_polars(columns):
    return pl.DataFrame(columns, schema_overrides={"grade": pl.Enum(GRADES)})


HOLDERS = {
    "pandas": in_pandas,
    "pandas, nullable": lambda columns: (
        in_pandas(columns).convert_dtypes().astype({"sold": "M8[ns]"})
    ),
    "pandas, Arrow": lambda columns: (
        in_pandas(columns).convert_dtypes(dtype_backend="pyarrow").astype({"sold": "M8[s]"})
    ),
    "pandas, recoded": lambda columns: (
        in_pandas(columns)
        .astype({"street": pd.CategoricalDtype(["yew", "elm", "ash", "oak"])})
        .iloc[:, ::-1]
    ),
    "polars": in_polars,
    "polars, categorical": lambda columns: in_polars(columns).cast(
        {"street": pl.Categorical, "sold": pl.Datetime("ms")}
    ),
    "arrow": lambda columns: pa.Table.from_pandas(in_pandas(columns)),
}


@pytest.mark.parametrize("rows", [40, 2500])
@pytest.mark.parametrize("holder", HOLDERS)
def test_mixed_tables_from_any_library(holder, rows):
    train, queries, y = houses(rows, 0), houses(2, 1), np.arange(rows) % 17

    def plain(columns):
        cells = columns | {
            "grade": [*map(GRADES.index, columns["grade"])],
            "sold": [day.toordinal() for day in columns["sold"]],
        }
        cells["garden"] = [None if cell is None else int(cell) for cell in cells["garden"]]
        return [list(row) for row in zip(*cells.values(), strict=True)]

    oracle = Oracle(plain(train), y.tolist(), scale="minmax")
    expected = [oracle.predict(query, 5, "distance") for query in plain(queries)]
    model = KNeighborsRegressor(weights="distance", missing="allow").fit(HOLDERS[holder](train), y)
    for make in (*HOLDERS.values(), dict):
        np.testing.assert_allclose(model.predict(make(queries)), expected, rtol=1e-9)


def test_columns_with_integer_names_are_matched_by_name():
    frame = pd.DataFrame([[0, 10], [10, 0]])
    assert KNeighborsRegressor(1).fit(frame, [1, 2]).predict(frame[[1, 0]]).tolist() == [1, 2]


def test_an_unseen_level_differs_from_every_level():
    model = KNeighborsRegressor(3, metric="manhattan").fit([["a"], ["b"], ["c"]], [1, 2, 3])
    assert model.kneighbors([["z"]])[0].tolist() == [[1, 1, 1]]


def test_declared_categories_are_not_measured():
    model = KNeighborsRegressor(1, categorical=["zip"]).fit({"zip": [1, 2, 900]}, [0, 0, 9])
    assert model.predict({"zip": [3.0, 900.0]}).tolist() == [3, 9]


@pytest.mark.parametrize(("unit", "step"), [("us", 1), ("ns", 1), ("D", 1)])
def test_the_finest_steps_of_time_are_told_apart(unit, step):
    step = np.timedelta64(step, unit)
    times = np.datetime64("2026-01-01", unit) + np.array([[0], [3], [900]]) * step
    assert KNeighborsRegressor(1).fit(times, [1, 2, 3]).predict(times[:1] + 2 * step).tolist() == [
        2
    ]


def test_times_with_a_zone_are_compared_in_utc_and_not_with_others():
    times = pd.DataFrame({"at": pd.to_datetime(["2026-01-01 12:00", "2026-01-01 21:00"], utc=True)})
    model = KNeighborsRegressor(1).fit(times, [1, 2])
    assert model.predict(times.assign(at=times["at"].dt.tz_convert("Asia/Tokyo"))).tolist() == [
        1,
        2,
    ]
    with pytest.raises(DataError, match="where a time with a zone is expected"):
        model.predict(times.assign(at=times["at"].dt.tz_localize(None)))


def test_a_place_is_measured_along_a_great_circle():
    model = KNeighborsRegressor(3, geographic=("lat", "lon")).fit(
        {"lat": [0, 90, 0], "lon": [-179, 0, 359]}, [1, 2, 3]
    )
    degrees = model.kneighbors({"lat": [0], "lon": [179]})[0] / 6371.0088 * 180 / np.pi
    np.testing.assert_allclose(degrees, [[2, 90, 180]], rtol=1e-12)


def test_a_row_full_of_gaps_is_nobodys_neighbor():
    X = np.random.default_rng(0).normal(size=(500, 40))
    X[0] = np.nan
    assert (
        0
        not in KNeighborsRegressor(10, missing="allow")
        .fit(X[:300], np.zeros(300))
        .kneighbors(X[300:] * 2)[1]
    )


def test_a_query_full_of_gaps_is_an_error():
    model = KNeighborsRegressor(1, missing="allow").fit([[1, "a"], [2, None]], [1, 2])
    with pytest.raises(DataError, match="query row 1: it has no value to compare"):
        model.predict([[1, None], [None, None]])


@settings(max_examples=20)
@given(
    st.integers(0, 2**32 - 1),
    st.lists(st.integers(1, 59), max_size=4, unique=True),
    st.sampled_from(["auto", "robust"]),
)
def test_partial_fit_equals_one_fit(seed, cuts, scale):
    X, y, Q = mixed(np.random.default_rng(seed), 60, 5, 0.3)
    X[0, 4], counts = None, np.resize([1, 2, 0.5], 60)
    model, options = KNeighborsRegressor(1, missing="allow", scale=scale), {"sample_weight": counts}
    for rows in np.split(np.arange(60), sorted(cuts)):
        model.partial_fit(X[rows], y[rows], counts[rows])
    whole = KNeighborsRegressor(1, missing="allow", scale=scale).fit(X, y, **options)
    np.testing.assert_array_equal(model.predict_path(Q, [1, 6]), whole.predict_path(Q, [1, 6]))


def test_text_with_gaps_may_come_in_chunks():
    half = pa.table({"kind": ["a", "b", None] * 5})
    model = KNeighborsRegressor(1, missing="allow")
    for X in (pa.concat_tables([half, half]), pd.concat([half.to_pandas()] * 2)):
        queries = {"kind": ["b", "a"]}
        assert model.fit(X, [1, 2, 3] * 10).predict(queries).tolist() == [2, 1]


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_fractions_stored_as_text_are_not_taken_for_categories(container):
    X = container({"x": ["1", "2.5", "10"]})
    with pytest.raises(DataError, match=r'row 1, column "x": .* numbers stored as text'):
        KNeighborsRegressor(1).fit(X, [1, 2, 3])
    assert KNeighborsRegressor(1, categorical="x").fit(X, [1, 2, 3]).predict(X)[1] == 2
