"""Exact, tie-aware k-nearest-neighbor regression.

Data flows one way: table, points (`geometry`), neighborhoods (`search`), weights and prediction
(`prediction`). The estimators load on first use, so the command never imports scikit-learn.
"""

from typing import TYPE_CHECKING, Any

from knnreg.errors import DataError, KnnregError, SettingError, TieError

if TYPE_CHECKING:
    from knnreg.estimators.neighbors import KNeighborsRegressor

__all__ = ["DataError", "KNeighborsRegressor", "KnnregError", "SettingError", "TieError"]


def __getattr__(name: str) -> Any:
    if name == "KNeighborsRegressor":
        from knnreg.estimators.neighbors import KNeighborsRegressor

        return KNeighborsRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
