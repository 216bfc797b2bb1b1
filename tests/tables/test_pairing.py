"""No row is paired with another row's target, and no target predicts itself."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import make_scorer

import knnreg
from knnreg import KNeighborsRegressor, KNeighborsRegressorCV

HOUSES = pd.DataFrame({"area": [120, 50, 90, 70], "price": [360, 150, 270, 210]})
X, y = HOUSES[["area"]], HOUSES.price
MONTHS = pd.period_range("2024-01", periods=4, freq="M")
TIMES = pd.date_range("2024-03-29", periods=5, tz="Europe/Paris")
INDEXES = {
    "range": pd.RangeIndex(4),
    "text": pd.Index(list("dacb")),
    "repeated": pd.Index(list("aabc")),
    "gap": pd.Index([1, 2, None, 4], dtype="Int64"),
    "multi": pd.MultiIndex.from_arrays([list("aabb"), MONTHS]),
    "period": MONTHS,
    "period gap": pd.PeriodIndex([*MONTHS[:3], None]),
    "zoned": TIMES[:4],
    "zoned gap": TIMES[:3].insert(1, pd.NaT),
    "timedelta": pd.to_timedelta([1, 2, 3, 4], "D"),
    "interval": pd.interval_range(0, 4),
    "time interval": pd.IntervalIndex.from_breaks(TIMES),
    "duration interval": pd.IntervalIndex.from_breaks(TIMES - TIMES[0]),
    "categorical": pd.CategoricalIndex(list("dacb")),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_the_same_labels_in_another_order_are_refused(kind):
    frame = HOUSES.set_axis(INDEXES[kind])
    with pytest.raises(ValueError, match=r"index.*order.*to_numpy"):
        KNeighborsRegressor(1).fit(frame[["area"]].sort_values("area"), frame.price)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.fit(X, y, sample_weight=y[::-1]),
        lambda model: model.fit(X.to_numpy(), y, exposure=y[::-1]),
        lambda model: model.fit({"area": X.area, "other": X.area[::-1]}, y),
        lambda model: model.fit(X[::-1], y[::-1].reset_index(drop=True)),
        lambda model: model.fit(X, y).partial_fit(X, y[::-1]),
        lambda model: model.fit(X, y).score(X, y[::-1]),
        lambda _: KNeighborsRegressorCV().fit(X, y, groups=y[::-1]),
    ],
)
def test_every_argument_is_checked_for_its_order(call):
    with pytest.raises(ValueError, match=r"index.*order"):
        call(KNeighborsRegressor(1))


@pytest.mark.parametrize("kind", INDEXES)
def test_unrelated_indexes_pair_by_position(kind):
    model = KNeighborsRegressor(1).fit(X.set_axis(INDEXES[kind]), y.set_axis([9, 8, 7, 6]))
    assert model.predict(X).tolist() == y.tolist()


@pytest.mark.parametrize(
    ("rows", "columns"),
    [("BADC", "ABCD"), ([1, 0, 3, 2], "0123"), (range(4), [1, 0, 3, 2])],
)
def test_a_labeled_distance_table_is_matched_by_label(rows, columns):
    distances = [[2, 0, 5, 9], [0, 2, 6, 10], [10, 9, 4, 0], [6, 5, 0, 4]]
    table = pd.DataFrame(distances, pd.Index(rows if rows != "BADC" else list(rows)), list(columns))
    model = KNeighborsRegressor(1, metric="precomputed").fit(table, [7, 5, 20, 11])
    assert model.predict(pd.DataFrame([[3, 1, 4, 8]], columns=list(columns))).tolist() == [7]
    assert model.predict(None).tolist() == [5, 7, 11, 20]


@pytest.mark.parametrize(
    ("rows", "targets"),
    [
        (HOUSES, y),
        (HOUSES.astype({"price": "category"}), y),
        (HOUSES, HOUSES.assign(area=1)),
        (pl.from_pandas(HOUSES), pl.from_pandas(y)),
        (HOUSES.to_dict("list"), {"price": y.tolist()}),
    ],
)
def test_the_target_among_the_predictors_is_refused(rows, targets):
    for model in (KNeighborsRegressor(1), KNeighborsRegressorCV()):
        with pytest.raises(ValueError, match='"price"'):
            model.fit(rows, targets)


def test_a_predictor_may_share_the_targets_name():
    assert KNeighborsRegressor(1).fit(HOUSES, y + 1).predict(HOUSES)[0] == 361


def test_queries_may_have_extra_columns_but_added_rows_may_not():
    model = KNeighborsRegressor(1).fit(X, y)
    queries = HOUSES.assign(note=[[1], None, "x", 2.0])
    assert model.predict(queries).tolist() == y.tolist()
    assert model.kneighbors(queries)[1].ravel().tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match='"note"'):
        model.partial_fit(queries, y)


def test_numbered_columns_must_match_in_number():
    model = KNeighborsRegressor(1).fit(pd.DataFrame(X.to_numpy()), y)
    with pytest.raises(ValueError, match="do not match"):
        model.predict(pd.DataFrame(HOUSES.to_numpy()))


def worst_error(truths, predictions):
    return np.abs(truths - predictions).max()


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_max_error",
        make_scorer(worst_error, greater_is_better=False),
        lambda model, rows, truths: -worst_error(truths, model.predict(rows)),
    ],
)
def test_a_scorer_that_takes_no_weights_works_with_them(scoring):
    line = np.arange(30.0)
    model = KNeighborsRegressorCV([1, 9], scoring=scoring, learn=False)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.fit(line[:, None], line, sample_weight=np.resize([1, 2, 0], 30))
    assert model.n_neighbors_ == 1


@pytest.mark.parametrize("kind", INDEXES)
def test_any_index_can_be_saved(kind, tmp_path):
    KNeighborsRegressor(1).fit(X.set_axis(INDEXES[kind]), y.to_numpy()).save(tmp_path / "m.knn")
    assert knnreg.load(tmp_path / "m.knn").predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("levels", [MONTHS, MONTHS.asfreq("W-TUE"), INDEXES["time interval"]])
def test_saved_levels_still_match_their_queries(levels, tmp_path):
    rows = pd.DataFrame({"when": pd.Categorical(levels)})
    KNeighborsRegressor(1).fit(rows, y).save(tmp_path / "m.knn")
    assert knnreg.load(tmp_path / "m.knn").predict(rows).tolist() == y.tolist()
