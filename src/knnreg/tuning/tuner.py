"""The one way in to tuning."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from knnreg.errors import DataError, KnnregError
from knnreg.intervals.conformal import Calibration
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.tables.dataset import Dataset
from knnreg.tuning.assessment import Assessment, assess
from knnreg.tuning.folds import Splits
from knnreg.tuning.plan import Plan
from knnreg.tuning.selection import Result, select, select_k


@dataclass
class Tuned:
    """The assessment costs up to five tunings, so it is made when it is first wanted."""

    chosen: Model
    results: list[Result]
    best: int
    scoring: str  # its name
    assess: Callable[[], Assessment] | Assessment | None

    @cached_property
    def model(self) -> Model:
        return replace(self.chosen, held_out=self._calibration if self.assess else None)

    def assessment(self) -> Assessment:
        if self.assess is None:
            raise DataError("This model has no rows that were held out of its tuning.")
        if not isinstance(self.assess, Assessment):
            self.assess = self.assess()
        return self.assess

    def assessment_if_possible(self) -> Assessment | None:
        try:
            return self.assessment()
        except KnnregError:
            return None

    def _calibration(self) -> Calibration:
        return self.assessment().calibration


def _quiet() -> None:
    pass


def tune(
    rows: Dataset | NeighborIndex,
    plan: Plan,
    splits: Splits = None,
    tick: Callable[[], None] = _quiet,
) -> Tuned:
    """An index that is built already keeps its distance, and is scored by leave-one-out."""
    scoring = plan.scoring if isinstance(plan.scoring, str) else "score"
    if isinstance(rows, NeighborIndex):
        return Tuned(*select_k(rows, plan), scoring, None)
    rows.require_weight()
    data = plan.base.kept(rows)
    return Tuned(
        *select(data, plan, splits, tick), scoring, partial(assess, data, plan, splits, tick)
    )
