"""Reads `column_weights`, given by name or by position."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from knnreg.arrays import Floats
from knnreg.distance.metrics import DistanceSettings
from knnreg.distance.placement import metric_array
from knnreg.errors import SettingError, counted
from knnreg.tables.schema import Schema


def column_weights(schema: Schema, settings: DistanceSettings) -> Floats:
    if settings.metric == "seuclidean":
        variances = metric_array(settings, "V", (len(schema),))
        if variances.min() <= 0:
            j = (variances <= 0).argmax()
            raise SettingError(f'metric_params["V"] must be above 0; {schema.label(j)} is not.')
        return 1 / variances
    given = settings.parameter("w") if settings.column_weights is None else settings.column_weights
    weights = read_weights(schema, given, "column_weights")
    if not weights.any() and not settings.lensed:
        raise SettingError("column_weights are all 0. At least one column must count.")
    return weights


def read_weights(schema: Schema, given: Any, setting: str) -> Floats:
    if given is None:
        return np.ones(len(schema))
    if hasattr(given, "to_dict"):  # a pandas Series is labeled, so its order means nothing
        given = given.to_dict()
    if isinstance(given, Mapping):
        by_place = {schema.place(name, setting): weight for name, weight in given.items()}
        given = [by_place.get(j, 1.0) for j in range(len(schema))]
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise SettingError(f"{setting} must be numbers; got {given!r}.") from None
    if weights.shape != (len(schema),):
        raise SettingError(
            f"{setting} has {counted(weights.size, 'weight')} for "
            f"{counted(len(schema), 'column')}. Give one for each, or a dict by name."
        )
    usable = (weights >= 0) & (weights < np.inf)
    if not usable.all():
        j = usable.argmin()
        raise SettingError(
            f"{setting} gives {schema.label(j)} {weights[j]}; it must be finite and 0 or more."
        )
    return weights
