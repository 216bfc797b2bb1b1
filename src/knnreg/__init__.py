"""Exact, tie-aware k-nearest-neighbor regression.

Data flows one way: `tables`, points (`distance`), `search`, `neighbors`, then comparables
(`prediction`). The estimators load on first use, so the command never imports scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knnreg.errors import DataError, KnnregError, ModelFileError, SettingError, TieError

if TYPE_CHECKING:
    from knnreg.estimators.cv import KNeighborsRegressorCV
    from knnreg.estimators.loading import load
    from knnreg.estimators.neighbors import KNeighborsRegressor
    from knnreg.estimators.radius import RadiusNeighborsRegressor
    from knnreg.render.explanation import Explanation

__all__ = [
    "DataError",
    "Explanation",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "KnnregError",
    "ModelFileError",
    "RadiusNeighborsRegressor",
    "SettingError",
    "TieError",
    "load",
]

_HOMES = {
    "Explanation": "render.explanation",
    "KNeighborsRegressor": "estimators.neighbors",
    "KNeighborsRegressorCV": "estimators.cv",
    "RadiusNeighborsRegressor": "estimators.radius",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"knnreg.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
