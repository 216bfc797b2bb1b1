"""What is to be tuned, and among which candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Any

from knnreg.errors import SettingError
from knnreg.settings import Settings, is_whole
from knnreg.tables.dataset import Reading
from knnreg.tuning.scores import Scoring

LEARNING_QUERIES, TEXTBOOK_QUERIES = 6000, 50_000
FIXED = {each.name for each in fields(Settings)} - {
    "n_neighbors",
    "weights",
    "scale",
    "metric",
    "p",
}


@dataclass(frozen=True)
class Plan:
    """A list of None leaves the candidates to us."""

    base: Settings  # whatever is not tuned
    ks: Sequence[int] | None
    schemes: Sequence[Any] | None
    metrics: Sequence[Any]
    ps: Sequence[float] | None
    scales: Sequence[str | None]
    learn: bool
    scoring: Scoring
    one_standard_error: bool
    max_queries: int | None
    seed: int
    statistic: str | None = None  # None leaves it to us

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> "Plan":
        """From parameters of `KNeighborsRegressorCV`. Those that are absent have its defaults."""
        for name, least in (("max_queries", 1), ("random_state", 0)):
            value = parameters.get(name)
            if value is not None and not (is_whole(value) and value >= least):
                raise SettingError(
                    f"{name} must be a whole number, {least} or more; got {value!r}."
                )

        def listed(name: str) -> list[Any] | None:
            return None if parameters.get(name) is None else candidates(name, parameters[name])

        metrics = candidates("metric", parameters.get("metric", "minkowski"))
        fixed: dict[str, Any] = {"missing": "allow"} | {
            k: v for k, v in parameters.items() if k in FIXED and (v or k != "statistic")
        }
        # A row with no exposure is dropped, or a small k could have no answer.
        return cls(
            Settings(metric=metrics[0], unexposed="drop", **fixed),
            listed("n_neighbors"),
            listed("weights"),
            metrics,
            listed("p"),
            candidates("scale", parameters.get("scale", "standard")),
            bool(parameters.get("learn", True)),
            parameters.get("scoring", "neg_mean_squared_error"),
            bool(parameters.get("one_standard_error")),
            parameters.get("max_queries"),
            parameters.get("random_state") or 0,
            parameters.get("statistic"),
        )

    @property
    def constant(self) -> str:
        """The statistic that is the best constant for the scoring."""
        return "median" if self.scoring == "neg_mean_absolute_error" else "mean"

    @property
    def statistics(self) -> list[str]:
        """Where the median is the aim, the mean may still hit it better, as under normal noise."""
        if self.statistic or not self.learn:
            return [self.base.statistic]
        return list(dict.fromkeys(["mean", self.constant]))

    @property
    def queries(self) -> int:
        """The most rows that are predicted to score a candidate."""
        return self.max_queries or (LEARNING_QUERIES if self.learn else TEXTBOOK_QUERIES)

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
