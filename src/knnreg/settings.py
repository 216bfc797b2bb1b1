"""What a model is asked to do. A `Settings` that exists has been checked."""

import difflib
import numbers
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.caching import cached
from knnreg.distance.metrics import METRICS, DistanceSettings
from knnreg.distance.scaling import SCALES
from knnreg.errors import SettingError, counted, listing, quoted
from knnreg.prediction.ties import TIE_RULES
from knnreg.prediction.weights import RADIUS_WEIGHTS, WEIGHTS, Weighting
from knnreg.search.planner import ALGORITHMS, TREES
from knnreg.segments import FULL
from knnreg.tables.dataset import Dataset

STATISTICS = ("mean", "median")
MISSING = ("error", "allow")
DENSE_ONLY = ("categorical", "column_weights", "cyclic", "geographic", "adjust")


@dataclass(frozen=True)
class Settings(DistanceSettings):
    """The first five of these fields may change after a fit; the others are fixed by it."""

    n_neighbors: int = 5
    radius: float | None = None  # if given, it decides the neighbors in place of `n_neighbors`
    weights: str | Callable[..., Any] = "uniform"
    ties: str = "average"
    n_jobs: int | None = None
    algorithm: str = "auto"
    adjust: Any = None
    recall: float = 0.95
    unexposed: str = "keep"
    statistic: str = "mean"
    decay: float = 1

    def __post_init__(self) -> None:
        if not callable(self.weights):
            require_one_of(
                "weights", self.weights, WEIGHTS if self.radius is None else RADIUS_WEIGHTS
            )
        require_one_of("ties", self.ties, TIE_RULES)
        require_one_of("algorithm", self.algorithm, ALGORITHMS)
        require_one_of("scale", self.scale, (None, "auto", *SCALES))
        require_one_of("statistic", self.statistic, STATISTICS)
        require_one_of("missing", self.missing, MISSING)
        require_one_of("unexposed", self.unexposed, ("keep", "drop"))
        if not (callable(self.metric) or hasattr(self.metric, "pairwise")):
            require_one_of("metric", self.metric, METRICS)
        if self.n_jobs is not None and not (is_whole(self.n_jobs) and self.n_jobs):
            raise SettingError(f"n_jobs must be None or a nonzero integer; got {self.n_jobs!r}.")
        if not (_is_real(self.recall) and 0 < self.recall <= 1):
            raise SettingError(f"recall must be above 0 and at most 1; got {self.recall!r}.")
        if not (_is_real(self.decay) and 0 < self.decay < np.inf):
            raise SettingError(f"decay must be a number above 0; got {self.decay!r}.")
        if self.radius is not None:
            check_radius(self.radius)
        self._check_metric()
        self._check_columns()
        self._check_algorithm()

    @cached
    def adjustment(self) -> Adjust:
        return Adjust.of(self.adjust)

    @cached
    def weighting(self) -> Weighting:
        return Weighting(
            self.n_neighbors, self.weights, self.ties, self.radius, self.statistic, self.decay
        )

    @property
    def surface_rows(self) -> int:
        """The rows that a surface is fitted among, and the next, which shows if they tie."""
        surface = self.adjustment.surface
        return 0 if surface is None else surface.rows + 1

    @property
    def rows_needed(self) -> int:
        return max(int(self.weighting.rows_needed), self.surface_rows)

    @property
    def learns(self) -> bool:
        return self.adjustment.active or self.lensed

    def kept(self, data: Dataset) -> Dataset:
        if self.unexposed == "keep" or data.exposure is None or data.exposure.all():
            return data
        return data.without(data.exposure == 0)

    def check_sparse(self) -> None:
        recipe = self.recipe
        if self.ruled:
            raise SettingError("match, within and time cannot be used with sparse input.")
        if self.reading.distances or not isinstance(self.metric, str):
            return
        usable = recipe and (
            recipe.embedding == "direction" or (recipe.scaled and not recipe.shared)
        )
        if not usable or self.power == np.inf or self.lensed:
            raise SettingError(
                f"Metric '{self.metric}' not valid for sparse input. Use \"cosine\", or a "
                "Minkowski distance with a finite p."
            )
        given = {name: getattr(self, name) is not None for name in DENSE_ONLY}
        given['metric_params["w"]'] = self.parameter("w") is not None
        given["scale"] = self.scale not in (None, "auto")
        given['algorithm="hnsw"'] = self.algorithm == "hnsw"
        for name, is_given in given.items():
            if is_given:
                raise SettingError(f"{name} cannot be used with sparse input.")

    def _check_metric(self) -> None:
        recipe, given = self.recipe, self.metric_params
        if not isinstance(given, Mapping | None):
            raise SettingError(f"metric_params must be a dict; got {given!r}.")
        if isinstance(self.metric, str) and self.metric != "pyfunc" and given:
            allowed = ("p", *(recipe.parameters if recipe else ()))
            if unknown := [quoted(name) for name in given if name not in allowed]:
                raise SettingError(f'metric="{self.metric}" has no parameter {listing(unknown)}.')
        if self.parameter("w") is not None and self.column_weights is not None:
            raise SettingError('Give either column_weights or metric_params["w"], not both.')
        p = self.p if self.parameter("p") is None else self.parameter("p")
        if recipe and recipe.p is None and not (_is_real(p) and p > 0):
            raise SettingError(f"p must be a number above 0; got {p!r}.")
        scaled = recipe and (recipe.scaled or self.metric == "hamming")
        if not scaled and self.scale not in (
            None,
            "auto",
            "minmax" if self.metric == "gower" else None,
        ):
            raise SettingError(
                f"{self._metric} has a geometry of its own, so scale={quoted(self.scale)} cannot "
                "apply. Leave scale out, or scale the columns beforehand."
            )

    def _check_columns(self) -> None:
        recipe = self.recipe
        mixed = {
            "categorical": self.categorical is not None,
            "cyclic": bool(self.cyclic),
            "geographic": self.geographic is not None,
            "column_weights": self.column_weights is not None
            and not (recipe and "w" in recipe.parameters),
            "adjust": self.adjustment.active and self.reading.distances,
        }
        for name, given in mixed.items():
            if given and not (recipe and recipe.mixed):
                raise SettingError(
                    f'{self._metric} cannot take {name}. Use "euclidean" or "gower".'
                )
        if self.ruled and self.reading.distances:
            raise SettingError('metric="precomputed" has no columns for match, within or time.')
        if self.metric == "hamming" and (self.cyclic or self.geographic is not None):
            raise SettingError('metric="hamming" only counts mismatches: no column wraps around.')
        periods: Any = self.cyclic.values() if isinstance(self.cyclic, Mapping) else [None]
        if self.cyclic and not all(_is_real(each) and 0 < each < np.inf for each in periods):
            raise SettingError(
                f'cyclic needs a period for each column, as in {{"hour": 24}}; got {self.cyclic!r}.'
            )
        pair = self.geographic
        if pair is not None and (isinstance(pair, str | Mapping) or np.shape(pair) != (2,)):
            raise SettingError(f"geographic needs two columns, latitude first; got {pair!r}.")

    def _check_algorithm(self) -> None:
        if self.algorithm in TREES and self.power < 1:
            raise SettingError(
                f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski '
                'metric. To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        if self.algorithm == "hnsw" and (self.radius is not None or not self.recipe):
            fault = "a radius" if self.recipe else self._metric
            raise SettingError(f'algorithm="hnsw" cannot search with {fault}. Use "auto".')

    @property
    def _metric(self) -> str:
        return f"metric={quoted(self.metric)}" if isinstance(self.metric, str) else "This metric"


def is_whole(value: object) -> bool:
    return isinstance(value, int | numbers.Integral) and not isinstance(value, bool)


def _is_real(value: Any) -> bool:
    return isinstance(value, float | int | numbers.Real) and not isinstance(value, bool)


def listed_ks(ks: Any) -> list[int]:
    if not isinstance(ks, Iterable):
        raise SettingError(f"ks must be a list of whole numbers, such as [{ks!r}].")
    if not (listed := list(ks)):
        raise SettingError("ks is empty. Give at least one k.")
    return listed


def check_k(k: Any, rows: int, total: float, left_out: float = 0) -> None:
    """`total` is the sum of the rows' counts, of which a query may not use `left_out`."""
    most = int((total - left_out) / FULL)
    if is_whole(k) and 1 <= k <= most:
        return

    def message(name: Callable[[str], str]) -> str:
        found = f"there {'is' if rows == 1 else 'are'} {counted(rows, 'training row')}"
        advice = f"Use a whole number from 1 to {most:,}." if most else "Add rows."
        if total != rows:
            found = f"the training rows' {name('sample_weight')} adds up to {total:g}"
            advice += f" To weigh rows without repeating them, use {name('exposure')}."
        if left_out:
            found += ", and one row is left out"
        return f"{name('n_neighbors')} is {quoted(k)}, but {found}. {advice}"

    raise SettingError.worded(message)


def check_radius(radius: Any) -> None:
    if not (_is_real(radius) and radius >= 0):
        raise SettingError(f"radius must be a number, 0 or more; got {radius!r}.")


def require_one_of(setting: str, value: object, choices: Collection[str | None]) -> None:
    if isinstance(value, str | None) and value in choices:
        return
    close = difflib.get_close_matches(str(value).lower(), [*filter(None, choices)], 1)
    raise SettingError(
        f"Unknown {setting} {quoted(value)}. "
        + (f'Did you mean "{close[0]}"? ' if close else "")
        + f"The choices are {', '.join(map(quoted, choices))}."
    )
