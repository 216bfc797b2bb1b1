"""The tuned model on shards."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from judging import covered, houses, rmse

from knnreg import KNeighborsRegressorCV
from knnreg.cluster import learning
from knnreg.distributed import DaskKNeighborsRegressor


def sharded(X, y, **options):
    parts = [dd.from_pandas(each, npartitions=3) for each in (X, pd.Series(y))]
    return DaskKNeighborsRegressor(None, learn=True, **options).fit(*parts)


def ridges(rows, seed):
    X = pd.DataFrame(np.random.default_rng(seed).uniform(-2, 2, (rows, 2)), columns=["a", "b"])
    noise = np.random.default_rng(seed + 9).normal(size=rows) / 20
    return X, (np.sin(2 * X.a) * np.cos(X.b) + X.b + noise).to_numpy()


def test_a_table_within_the_sample_gives_the_model_of_one_machine():
    (X, y), (Q, _) = ridges(200, 0), ridges(30, 1)
    Q.loc[0, "b"], Q.loc[1, "a"] = 3, np.nan
    model, local = sharded(X, y), KNeighborsRegressorCV().fit(X, y)
    assert "surface" in local.best_params_["adjust"]
    np.testing.assert_allclose(model.predict_interval(Q), local.predict_interval(Q), 1e-6)
    ours, theirs = (each.explain(Q[:1]).neighbors[0] for each in (model, local))
    assert ours["row"] == theirs["row"]
    assert ours["adjustments"] == pytest.approx(theirs["adjustments"])


def test_it_learns_from_a_sample_and_takes_neighbors_from_every_row(monkeypatch):
    monkeypatch.setattr(learning, "MOST_ROWS", 600)
    sizes, tune = [], learning.tune
    monkeypatch.setattr(
        learning, "tune", lambda rows, *rest: sizes.append(len(rows)) or tune(rows, *rest)
    )
    (X, y), (Q, truth) = (houses(np.random.default_rng(seed), 3000) for seed in (0, 1))
    X.loc[2990:, "Age"] = np.nan
    model = sharded(X, y, match=["District"])
    assert sizes == [600]
    assert model.n_samples_fit_ == 3000
    assert (model.kneighbors(X[:50], 1)[0] == 0).all()
    local = KNeighborsRegressorCV(match=["District"]).fit(X, y)
    assert rmse(model.predict(Q[:500]), truth[:500]) < 1.05 * rmse(
        local.predict(Q[:500]), truth[:500]
    )
    assert covered(model, Q[:500], truth[:500]) > 0.87
