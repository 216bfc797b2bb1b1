"""The honest error is of the model that is kept, and costs nothing after the fit."""

import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneGroupOut, TimeSeriesSplit
from sklearn.utils import estimator_html_repr

from knnreg import KNeighborsRegressorCV
from knnreg.tuning import tuner


def waves(rows, seed):
    random = np.random.default_rng(seed)
    X = random.uniform(-2, 2, (rows, 4))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + (0.2 + X[:, 2] ** 2 / 8) * random.normal(size=rows)


@pytest.mark.parametrize("rows", [1500, 6000])
def test_the_reported_error_and_the_intervals_hold_for_new_rows(rows):
    model, (Q, truth) = KNeighborsRegressorCV().fit(*waves(rows, 0)), waves(5000, 1)
    rmse = np.sqrt(np.mean((model.predict(Q) - truth) ** 2))
    assert 0.92 < model.assess().tuned.rmse / rmse < 1.12
    low, high = model.predict_interval(Q, 0.9).T
    assert 0.875 < np.mean((low <= truth) & (truth <= high)) < 0.935


@pytest.mark.parametrize("learn", [True, False])
def test_looking_at_a_model_tunes_nothing(learn, monkeypatch):
    model = KNeighborsRegressorCV(learn=learn).fit(*waves(150, 0))
    monkeypatch.setattr(tuner, "select", lambda *_, **__: pytest.fail("tuned again"))
    assert "KNeighborsRegressorCV" in estimator_html_repr(model)
    for name in dir(model):
        getattr(model, name, None)
    assert model.best_score_ < 0


@pytest.mark.parametrize("cv", [KFold(100), TimeSeriesSplit(50), LeaveOneGroupOut()], ids=str)
def test_many_small_folds_leave_enough_rows_to_calibrate_on(cv):
    (X, y), grouped = waves(200, 0), isinstance(cv, LeaveOneGroupOut)
    groups = np.arange(200) // 2 if grouped else None
    model = KNeighborsRegressorCV(cv=cv, learn=False).fit(X, y, groups=groups)
    assert model.assess().rows >= 150
