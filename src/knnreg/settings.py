"""What a model is asked to do. A `Settings` that exists has been checked."""

import difflib
import numbers
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from knnreg.errors import SettingError, quoted
from knnreg.geometry.scaling import SCALES
from knnreg.geometry.space import METRICS, DistanceSettings
from knnreg.prediction.ties import TIE_RULES
from knnreg.prediction.weights import WEIGHTS
from knnreg.search.planner import ALGORITHMS


@dataclass(frozen=True)
class Settings(DistanceSettings):
    """The fields of `DistanceSettings`, and `algorithm`, are fixed by a fit; the rest are not."""

    n_neighbors: int = 5
    weights: str | Callable[..., Any] = "uniform"
    ties: str = "average"
    algorithm: str = "auto"
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        if not callable(self.weights):
            _require_one_of("weights", self.weights, WEIGHTS)
        _require_one_of("ties", self.ties, TIE_RULES)
        _require_one_of("algorithm", self.algorithm, ALGORITHMS)
        _require_one_of("metric", self.metric, METRICS)
        _require_one_of("scale", self.scale, (None, "auto", *SCALES))
        if self.metric == "minkowski":
            if not (isinstance(self.p, numbers.Real) and self.p > 0):
                raise SettingError(f"p must be a number above 0; got {self.p!r}.")
            if self.p < 1 and self.algorithm == "kd_tree":
                raise SettingError(
                    f'algorithm="kd_tree" does not support 0 < p < 1; got p={self.p}. Use "auto".'
                )
        if self.n_jobs is not None and not (is_whole(self.n_jobs) and self.n_jobs):
            raise SettingError(f"n_jobs must be None or a nonzero integer; got {self.n_jobs!r}.")


def is_whole(value: object) -> bool:
    return isinstance(value, int | numbers.Integral) and not isinstance(value, bool)


def _require_one_of(setting: str, value: object, choices: Collection[str | None]) -> None:
    if isinstance(value, str | None) and value in choices:
        return
    close = difflib.get_close_matches(str(value).lower(), [*filter(None, choices)], 1)
    raise SettingError(
        f"Unknown {setting} {quoted(value)}. "
        + (f'Did you mean "{close[0]}"? ' if close else "")
        + f"The choices are {', '.join(map(quoted, choices))}."
    )
