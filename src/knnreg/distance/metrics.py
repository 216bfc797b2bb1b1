"""The metrics by name, and the settings that define a distance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.tables.dataset import Reading


class Recipe(NamedTuple):
    """A metric as a Minkowski distance between points, which is all that the fast searches know."""

    p: float | None  # None where the setting gives it
    scaled: bool = False  # `scale` applies
    mixed: bool = False  # it can compare categories
    averaged: bool = False  # the weights are divided by their sum
    shared: bool = False  # only the columns present in both rows count
    embedding: str | None = None  # how rows become points: see `placement`
    squared: float = 0.0  # if not 0, the metric is this times the square of the distance
    lensed: bool = False  # rows are seen through a `lens` that is learned from the targets
    parameters: tuple[str, ...] = ("w",)  # the keys that it takes in `metric_params`


def _minkowski(p: float | None) -> Recipe:
    return Recipe(p, scaled=True, mixed=True)


RECIPES = {
    "minkowski": _minkowski(None),
    "p": _minkowski(None),
    "euclidean": _minkowski(2.0),
    "l2": _minkowski(2.0),
    "manhattan": _minkowski(1.0),
    "cityblock": _minkowski(1.0),
    "l1": _minkowski(1.0),
    "chebyshev": _minkowski(np.inf),
    "infinity": _minkowski(np.inf),
    "sqeuclidean": _minkowski(2.0)._replace(squared=1.0),
    "learned": _minkowski(None)._replace(
        lensed=True, parameters=("w", "effects", "trend", "ignored")
    ),
    "hamming": Recipe(1.0, mixed=True, averaged=True),
    "gower": Recipe(1.0, mixed=True, averaged=True, shared=True),
    "nan_euclidean": Recipe(2.0, scaled=True, mixed=True, shared=True),
    "seuclidean": Recipe(2.0, parameters=("V",)),
    "mahalanobis": Recipe(2.0, embedding="whitened", parameters=("V", "VI")),
    "cosine": Recipe(2.0, embedding="direction", squared=0.5),
    "correlation": Recipe(2.0, embedding="centered direction", squared=0.5),
    "haversine": Recipe(2.0, embedding="globe", parameters=()),
}

# These are not Minkowski distances, so every pair is measured: see `pairwise`.
BOOLEAN_METRICS = (
    "dice",
    "jaccard",
    "rogerstanimoto",
    "russellrao",
    "sokalmichener",
    "sokalsneath",
    "yule",
)
PAIRWISE_METRICS = ("precomputed", "braycurtis", "canberra", "pyfunc", *BOOLEAN_METRICS)
METRICS = (*RECIPES, *PAIRWISE_METRICS)


@dataclass(frozen=True)
class DistanceSettings:
    metric: Any = "minkowski"  # a name, a function of two rows, or an object with `pairwise`
    p: float = 2.0
    metric_params: Mapping[str, Any] | None = None
    scale: str | None = "auto"
    categorical: Any = None
    missing: str = "error"
    column_weights: Any = None
    cyclic: Mapping[Any, float] | None = None
    geographic: Any = None
    match: Any = None
    within: Mapping[Any, float] | None = None
    time: Any = None

    @property
    def ruled(self) -> bool:
        """Whether a row must meet some condition to be a neighbor."""
        matching = self.match is not None and np.size(np.array(self.match, object)) > 0
        return matching or self.within not in (None, {}) or self.time is not None

    @property
    def recipe(self) -> Recipe | None:
        return RECIPES.get(self.metric) if isinstance(self.metric, str) else None

    @property
    def lensed(self) -> bool:
        recipe = self.recipe
        return recipe is not None and recipe.lensed

    @property
    def power(self) -> float:
        """The p in force."""
        recipe = self.recipe
        return float(recipe.p or self.parameter("p") or self.p) if recipe else 2.0

    @property
    def reading(self) -> Reading:
        recipe = self.recipe
        return Reading(
            categorical=True if self.metric == "hamming" else self.categorical,
            gaps=recipe is not None
            and (recipe.shared or (self.missing == "allow" and recipe.mixed)),
            distances=self.metric == "precomputed",
        )

    def parameter(self, name: str) -> Any:
        return self.metric_params.get(name) if self.metric_params else None
