"""New rows join a model under the settings that were chosen already."""

import copy

import numpy as np
import pandas as pd
import pytest
from judging import covered, houses
from running import run
from sklearn.base import clone

from knnreg import KNeighborsRegressorCV, load


@pytest.fixture(scope="module")
def fitted():
    X, y = houses(np.random.default_rng(0), 90)
    return KNeighborsRegressorCV().fit(X, y), X, y


def test_an_update_is_a_fit_of_the_chosen_settings_to_all_the_rows(fitted):
    (model, X, y), (new, more) = copy.deepcopy(fitted), houses(np.random.default_rng(1), 200)
    new.loc[:20, "District"], chosen = "Docks", model.best_params_
    expected = clone(model.best_estimator_).fit(pd.concat([X, new]), np.r_[y, more]).predict(new)
    model.partial_fit(new[:150], more[:150]).partial_fit(new[150:], more[150:])
    assert model.predict(new) == pytest.approx(expected)
    assert (model.best_params_, model.n_samples_fit_) == (chosen, 290)


def test_intervals_follow_the_new_rows(fitted):
    model, random = copy.deepcopy(fitted[0]), np.random.default_rng(1)
    X, y = houses(random, 3000)
    y *= random.lognormal(0, 0.2, 3000)
    assert covered(model, X[1500:], y[1500:]) < 0.6
    assert 0.86 < covered(model.partial_fit(X[:1500], y[:1500]), X[1500:], y[1500:]) < 0.94


def test_rows_that_are_added_again_do_not_narrow_the_intervals(fitted):
    model, X, y = copy.deepcopy(fitted)
    assert covered(model.partial_fit(X, y), *houses(np.random.default_rng(1), 1000)) > 0.8


@pytest.mark.parametrize("options", [[], ["-k", 3]], ids=["tuned", "stated"])
def test_the_command_adds_and_drops_rows_or_leaves_the_file_whole(options, tmp_path):
    X, y = houses(np.random.default_rng(0), 80)
    table, model = X.assign(Price=y, Ref=[f"R{i}" for i in range(80)]), tmp_path / "model.knn"
    files = {
        "old": table[:60],
        "new": table[60:],
        "narrow": table[60:].drop(columns="Age"),
        "spoiled": table[60:].assign(Area="large"),
        "coded": table[60:].assign(Age=np.where(np.arange(20) % 3, X.Age[60:], -9999)),
        "unpriced": table[60:].drop(columns="Price"),
    }
    for name, rows in files.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    run("fit", tmp_path / "old.csv", "-t", "Price", *options, "-o", model)
    run("update", model, tmp_path / "new.csv", "--drop", "R3,R7", "-o", model)
    opened, kept = load(model), ~table.Ref.isin(["R3", "R7"])
    stated = clone(getattr(opened, "best_estimator_", opened))
    assert opened.predict(X) == pytest.approx(stated.fit(X[kept], y[kept]).predict(X))
    assert "R70" in [row["label"] for row in opened.explain(X[70:71]).neighbors]
    saved = model.read_bytes()
    for arguments, message in [
        (["--drop", "R3"], 'No training row has the id "R3"'),
        ([tmp_path / "new.csv"], '"R60" is in the model already'),
        ([tmp_path / "coded.csv"], "--na"),
        ([tmp_path / "narrow.csv"], 'no column "Age"'),
        ([tmp_path / "spoiled.csv"], '"large"'),
        ([tmp_path / "unpriced.csv"], "which is the target"),
        (["--drop", ",".join(table.Ref[kept])], "Every row"),
    ]:
        assert message in run("update", model, *arguments, "-o", model, fails=True).err
        assert model.read_bytes() == saved
