"""What is to be tuned, and among which candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from knnreg.errors import SettingError
from knnreg.settings import Settings
from knnreg.tables.dataset import Reading
from knnreg.tuning.scores import Scoring

LEARNING_QUERIES, TEXTBOOK_QUERIES = 3000, 50_000


@dataclass(frozen=True)
class Plan:
    """A list of None leaves the candidates to us."""

    base: Settings  # whatever is not tuned
    ks: Sequence[int] | None = None
    schemes: Sequence[Any] | None = None
    metrics: Sequence[Any] = ("minkowski",)
    ps: Sequence[float] | None = None
    scales: Sequence[str | None] = ("standard",)
    learn: bool = True
    scoring: Scoring = "neg_mean_squared_error"
    one_standard_error: bool = False
    max_queries: int | None = None
    seed: int = 0

    @property
    def queries(self) -> int:
        """The most rows that are predicted to score a candidate."""
        return self.max_queries or (LEARNING_QUERIES if self.learn else TEXTBOOK_QUERIES)

    @property
    def forgiving(self) -> "Plan":
        """A tie among validation rows is no reason to stop."""
        shared = replace(self.base, ties="average")
        return replace(self, base=shared) if self.base.ties == "error" else self

    def __post_init__(self) -> None:
        for scheme in self.schemes or ():
            replace(self.base, weights=scheme)  # which checks it
        for scale in self.scales:
            Settings(scale=scale)

    def reading(self) -> Reading:
        readings = [settings.reading for settings in self.geometries()]
        if len({(each.categorical is True, each.distances) for each in readings}) > 1:
            raise SettingError('"hamming" and "precomputed" cannot be tried beside other metrics.')
        return readings[0]._replace(gaps=all(each.gaps for each in readings))

    def geometries(self) -> list[Settings]:
        """Scaling touches only the metrics that have no geometry of their own."""
        found = []
        for metric, p, scale in product(self.metrics, self.ps or [2], self.scales):
            settings = replace(self.base, metric=metric, p=p, scale=None)
            if settings.recipe and settings.recipe.scaled and not settings.recipe.shared:
                settings = replace(settings, scale=scale)
            found.append(settings)
        return found


def candidates(name: str, given: Any) -> list[Any]:
    """A scalar fixes a setting, and a list gives candidates."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not listed:
        raise SettingError(f"{name} is empty. Give at least one candidate.")
    return [each.item() if hasattr(each, "item") else each for each in listed]
