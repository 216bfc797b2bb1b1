"""Saves an estimator to a model file, and loads one."""

import os
from typing import Any

from sklearn.model_selection import LeaveOneOut

from knnreg.estimators.base import NeighborsRegressor
from knnreg.estimators.cv import KNeighborsRegressorCV
from knnreg.estimators.neighbors import KNeighborsRegressor
from knnreg.estimators.radius import RadiusNeighborsRegressor
from knnreg.io.model_file import Saved, load_model, save_model
from knnreg.settings import is_whole


def save(estimator: NeighborsRegressor, path: str | os.PathLike[str]) -> None:
    model = estimator._fitted()
    if not isinstance(estimator, KNeighborsRegressorCV):
        save_model(Saved(model, None, {"leaf_size": estimator.leaf_size}), path)
        return
    parameters = estimator.get_params(deep=False)
    # A splitter and a scorer are code. Their work is done, so only a description of them is kept.
    if not (isinstance(estimator.cv, str) or is_whole(estimator.cv)):
        parameters["cv"] = (
            "loo" if isinstance(estimator.cv, LeaveOneOut) else type(estimator.cv).__name__
        )
    if callable(estimator.scoring):
        parameters["scoring"] = repr(estimator.scoring)
    save_model(Saved(model, estimator._tuned, parameters), path)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a file from `save` or `knnreg fit`. Nothing in the file is executed."""
    model, tuned, parameters = load_model(path)
    kind = KNeighborsRegressor if model.settings.radius is None else RadiusNeighborsRegressor
    estimator = kind._holding(model) if tuned is None else KNeighborsRegressorCV()
    given = parameters if isinstance(parameters, dict) else {}
    estimator.set_params(
        **{name: given[name] for name in estimator.get_params(deep=False) if name in given}
    )
    return estimator if tuned is None else estimator._adopt_tuned(tuned)
