"""Loads an estimator from a model file."""

import os
from typing import Any

from knnreg.estimators.cv import KNeighborsRegressorCV
from knnreg.estimators.neighbors import KNeighborsRegressor
from knnreg.estimators.radius import RadiusNeighborsRegressor
from knnreg.io.model_file import load_model
from knnreg.tuning.plan import FIXED


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator in a file from `save` or `knnreg fit`. Nothing in the file is executed."""
    model, tuned, parameters = load_model(path)
    kind = KNeighborsRegressor if model.settings.radius is None else RadiusNeighborsRegressor
    estimator = kind._holding(model) if tuned is None else KNeighborsRegressorCV()
    given = parameters if isinstance(parameters, dict) else {}
    if tuned is not None:  # a file may hold only some of its parameters
        given = {name: getattr(model.settings, name) for name in FIXED} | given
    estimator.set_params(
        **{name: given[name] for name in estimator.get_params(deep=False) if name in given}
    )
    return estimator if tuned is None else estimator._adopt_tuned(tuned)
