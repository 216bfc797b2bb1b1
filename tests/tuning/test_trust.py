"""The tuned default on ordinary, imperfect tables."""

import numpy as np
import pandas as pd
import pytest
from judging import covered, houses, rmse
from sklearn.metrics import mean_gamma_deviance, mean_poisson_deviance

from knnreg import KNeighborsRegressor
from knnreg import KNeighborsRegressorCV as Tuned


@pytest.mark.parametrize("seed", range(3))
def test_one_mistyped_target_does_little_harm(seed):
    random = np.random.default_rng(seed)
    (X, y), (queries, truth) = houses(random, 400), houses(random, 3000)
    clean = rmse(Tuned().fit(X, y).predict(queries), truth)
    y[3] *= 100
    with pytest.warns(UserWarning, match="Row 3: .* mistyped"):
        assert rmse(Tuned().fit(X, y).predict(queries), truth) < 1.5 * clean


def test_a_real_heavy_tail_keeps_its_total(shared):
    X = pd.read_csv(shared / "data" / "medexp.csv").sample(frac=1, random_state=0)
    y = X.pop("med").to_numpy()
    assert 0.88 < Tuned().fit(X[:4000], y[:4000]).predict(X[4000:]).mean() / y[:4000].mean() < 1.12


@pytest.mark.parametrize("rounded", [False, True])
def test_a_table_pasted_twice_is_judged_as_once(rounded):
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 5))
    y = 3 + X[:, 0] + random.normal(size=1300)
    y, twice = np.clip(y.round(), 1, 5) if rounded else y, np.r_[:300, :300]
    model = Tuned().fit(X[twice], y[twice])
    assert rmse(model.predict(X[300:]), y[300:]) < 1.2 * model.assess().tuned.rmse
    assert covered(model, X[300:], y[300:]) > 0.85


def test_rows_that_are_equal_by_chance_are_not_copies():
    random = np.random.default_rng(0)
    X = random.integers(0, 2, (3000, 2)).astype(float)
    y = (random.random(3000) < 0.2 + 0.6 * X[:, 0]).astype(float)
    model = Tuned().fit(X[:1500], y[:1500])
    assert rmse(model.predict(X[1500:]), y[1500:]) < 0.42
    assert 0.37 < model.assess().tuned.rmse < 0.43


@pytest.mark.parametrize("share", [0, 0.03, 0.1])
def test_a_gap_in_the_main_column_widens_the_interval(share):
    random = np.random.default_rng(0)
    (X, y), (queries, truth) = houses(random, 600), houses(random, 600)
    X.loc[random.random(600) < share, "Area"] = np.nan
    model, blank = Tuned().fit(X, y), queries.assign(Area=np.nan)
    assert 0.83 < covered(model, blank, truth) < 0.985
    assert model.notes(blank[:1])[0][0] == "no value for Area"


def test_a_place_has_one_answer_however_its_longitude_is_written(shared):
    X = pd.read_csv(shared / "data" / "quakes.csv")
    model = Tuned(geographic=("lat", "long")).fit(X[["lat", "long"]], X.depth)
    east, west = model.predict(pd.DataFrame({"lat": [-21, -21], "long": [181, -179]}))
    assert east == pytest.approx(west)


@pytest.mark.parametrize("seed", [0, 4])
def test_intervals_cover_a_target_that_is_mostly_zero(seed):
    random = np.random.default_rng(seed)
    X = random.uniform(size=(1600, 3))
    y = (random.uniform(size=1600) < 0.4 * X[:, 0]) * random.gamma(2, 200 + 600 * X[:, 1])
    assert covered(Tuned().fit(X[:600], y[:600]), X[600:], y[600:]) > 0.86


def test_the_unit_of_one_target_does_not_cost_another():
    random = np.random.default_rng(0)
    X = random.normal(size=(1300, 6))
    Y = np.c_[np.sin(2 * X[:, 0]) * X[:, 1] * 1e5, X[:, 2] * X[:, 3] + random.normal(size=1300)]
    both, alone = (
        Tuned().fit(X[:400], Y[:400]).predict(X[400:])[:, 1],
        Tuned().fit(X[:400], Y[:400, 1]).predict(X[400:]),
    )
    assert rmse(both, Y[400:, 1]) < 1.15 * rmse(alone, Y[400:, 1])


def test_weights_that_add_up_to_little_do_not_blur_the_model():
    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (2000, 2))
    y = np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]) + 0.1 * random.normal(size=2000)
    whole, small = (
        rmse(Tuned().fit(X[:1000], y[:1000], np.full(1000, w)).predict(X[1000:]), y[1000:])
        for w in (1, 0.01)
    )
    assert small < 1.1 * whole


@pytest.mark.parametrize("model", [Tuned(), KNeighborsRegressor(15, adjust="both")], ids=str)
def test_rows_on_both_sides_of_the_date_line_are_one_region(model):
    random = np.random.default_rng(0)
    X = random.uniform([-20, 170], [-10, 190], (300, 2))
    y = X @ [1, 3] + random.normal(size=300) / 10
    X[X[:, 1] > 180, 1] -= 360
    model.set_params(geographic=(0, 1)).fit(X, y)
    found = model.predict([[-15, 179.9], [-15, -179.9], [-15, 180.1]])
    assert found == pytest.approx([524.7, 525.3, 525.3], abs=0.2)


def test_a_huge_target_with_a_huge_predictor_is_no_typo():
    X, y = houses(np.random.default_rng(0), 200)
    X.loc[3, "Area"], y[3] = X.Area[3] * 100, y[3] * 100
    assert Tuned().fit(X, y).kneighbors(X[3:4], 1, return_distance=False) == [[3]]


def test_tuning_for_absolute_error_beats_the_median(shared):
    X = pd.read_csv(shared / "data" / "medexp.csv").sample(frac=1, random_state=0)
    y = X.pop("med").to_numpy()
    model = Tuned(scoring="neg_mean_absolute_error").fit(X[:4000], y[:4000])
    assert model.best_estimator_.statistic == model.assess().constant == "median"
    misses = np.abs(model.predict(X[4000:]) - y[4000:])
    assert misses.mean() < np.abs(np.median(y[:4000]) - y[4000:]).mean()


def test_a_gap_in_a_column_that_acts_only_with_another_widens_the_interval():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (1200, 3))
    y = X[:, 0] * X[:, 1] + random.normal(size=1200) / 20
    assert covered(Tuned().fit(X[:600], y[:600]), X[600:] * [np.nan, 1, 1], y[600:]) > 0.85


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (700, {"max_queries": 500}),
        (300, {"cv": 3, "cyclic": {"Age": 80}, "column_weights": {"Area": 3}}),
        (300, {"learn": False, "max_queries": 100}),
    ],
    ids=["sampled", "folds", "textbook"],
)
def test_the_order_of_rows_and_columns_changes_nothing(rows, options):
    random = np.random.default_rng(0)
    (X, y), (queries, _) = houses(random, rows), houses(random, 200)
    order = y.argsort()
    one, other = Tuned(**options).fit(X, y), Tuned(**options).fit(X.iloc[order, ::-1], y[order])
    for method in ("predict", "predict_interval"):
        np.testing.assert_allclose(*(getattr(each, method)(queries) for each in (one, other)), 1e-6)


def test_a_stated_model_calibrates_on_the_same_rows_in_any_order():
    X, y = houses(np.random.default_rng(0), 12_000)
    one = KNeighborsRegressor(adjust="both").fit(X, y)
    other = KNeighborsRegressor(adjust="both").fit(X.iloc[::-1, ::-1], y[::-1])
    np.testing.assert_allclose(one.predict_interval(X[:50]), other.predict_interval(X[:50]), 1e-6)


@pytest.mark.parametrize("factor", [0.01, 10])
def test_a_typo_is_found_by_how_far_it_is_from_what_is_expected(factor):
    X, y = houses(np.random.default_rng(0), 90)
    row = y.argmin()
    y[row] *= factor
    with pytest.warns(UserWarning, match=f"Row {row}: .* mistyped"):
        Tuned().fit(X, y)


def test_dear_rows_with_a_level_of_their_own_are_no_typos():
    X, y = houses(np.random.default_rng(0), 90)
    X.loc[:2, "District"], y[:3] = "Palace", y[:3] * 30
    assert Tuned().fit(X, y).predict(X[:1]) > 10 * np.median(y)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
def test_tuning_for_a_deviance_beats_the_mean(name):
    random = np.random.default_rng(0)
    X = random.uniform(size=(2500, 3))
    means = np.exp(5 * X[:, 0] - 4)
    y, deviance = random.gamma(2, means / 2), mean_gamma_deviance
    if name == "poisson":
        y, deviance = random.poisson(means), mean_poisson_deviance
    model = Tuned(scoring=f"neg_mean_{name}_deviance").fit(X[:500], y[:500])
    found = deviance(y[500:], model.predict(X[500:]))  # which refuses a prediction of 0
    assert found < 1.15 * deviance(y[500:], means[500:])  # a constant has about twice that
    assert -model.best_score_ == pytest.approx(found, rel=0.2)
    with pytest.raises(ValueError, match="deviance needs targets"):
        model.fit(X, y - 1)


def test_an_unseen_level_widens_the_interval():
    random = np.random.default_rng(0)
    (X, y), (queries, truth) = houses(random, 90), houses(random, 600)
    assert covered(Tuned().fit(X, y), queries.assign(District="new"), truth) > 0.83
