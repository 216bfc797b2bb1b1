"""Brings the trend and the slopes together, and applies them to neighbors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.link import Link
from knnreg.adjustment.slopes import Axes, local_slopes
from knnreg.adjustment.terms import design
from knnreg.adjustment.trend import Trend, chunks
from knnreg.arrays import Floats, Ints
from knnreg.errors import SettingError
from knnreg.prediction.ties import Chosen
from knnreg.tables.dataset import Dataset

RIDGE = 0.03


class Adjust(NamedTuple):
    """The `adjust` setting in full."""

    additive: float = 0.0  # the share of the trend's differences that is applied
    linear: float | None = None  # the ridge of the local slopes; None for no slopes
    power: Any = None  # of the link, or one for each target; None to choose it

    @classmethod
    def of(cls, setting: Any) -> "Adjust":
        if isinstance(setting, str | None) and setting in NAMED:
            return NAMED[setting]
        if isinstance(setting, Mapping) and setting.keys() <= set(cls._fields):
            adjust = cls(**setting)
            powers = np.ravel(0 if adjust.power is None else adjust.power)
            numbers = np.array(
                [adjust.additive, *powers, 1 if adjust.linear is None else adjust.linear]
            )
            if (
                numbers.dtype.kind in "if"
                and 0 <= numbers[:-1].min() <= numbers[:-1].max() <= 1
                and 0 < numbers[-1] < np.inf
            ):
                return adjust
        raise SettingError(
            f'Unknown adjust {setting!r}. The choices are None, "linear", "additive", "both", or a '
            'dict of "additive" (0 to 1), "linear" (a ridge above 0) and "power" (0 to 1).'
        )

    @property
    def active(self) -> bool:
        return bool(self.additive or self.linear)

    def powers(self, targets: int) -> list[float | None]:
        if np.ndim(self.power) and len(self.power) != targets:
            raise SettingError(f'adjust["power"] needs one entry for each of {targets} targets.')
        return list(self.power) if np.ndim(self.power) else [self.power] * targets


NAMED: dict[str | None, Adjust] = {
    None: Adjust(),
    "linear": Adjust(0.0, RIDGE),
    "additive": Adjust(1.0),
    "both": Adjust(1.0, RIDGE),
}


class Subjects(NamedTuple):
    """What an adjustment needs to know of a batch of queries."""

    positions: Floats
    estimates: list[Floats]  # of each trend
    own: Ints | None  # the training row that each one is, and must not see


@dataclass(frozen=True)
class Adjuster:
    data: Dataset
    links: Sequence[Link]
    trends: Sequence[Trend]  # empty if there are none
    axes: Axes

    @cached_property
    def _linked(self) -> list[Floats]:
        return [link.forward(y) for link, y in zip(self.links, self.data.targets, strict=True)]

    @cached_property
    def _estimates(self) -> list[Floats]:
        return [trend.estimates(self.data.values) for trend in self.trends]

    @cached_property
    def _positions(self) -> Floats:
        return self.axes.positions(self.data.values)

    def subjects(self, values: Floats, own: Ints | None) -> Subjects:
        estimates = [trend.estimates(values) for trend in self.trends]
        return Subjects(self.axes.positions(values), estimates, own)

    def trend_shifts(self, target: int, chosen: Chosen, subjects: Subjects) -> Floats:
        """For each entry, the trend's estimate for its query less that for the neighbor."""
        neighbors = chosen.neighbors
        if not self.trends:
            return np.zeros(len(neighbors.ids))
        estimates = neighbors.segments.spread(subjects.estimates[target].take(neighbors.queries))
        shifts = estimates - self._estimates[target].take(neighbors.ids)
        own = subjects.own
        return shifts if own is None else shifts - self._own_part(target, chosen, own)

    def _own_part(self, target: int, chosen: Chosen, own: Ints) -> Floats:
        """How much of each difference the left-out row itself put into the trend."""
        trend, values, neighbors = self.trends[target], self.data.values, chosen.neighbors
        rows, owners = own.take(neighbors.queries), neighbors.segments.owners()
        distinct, places = np.unique(neighbors.ids, return_inverse=True)
        theirs, parts = design(trend.terms, values[distinct]), np.empty(len(owners))
        for some in chunks(len(rows), len(trend.heights)):
            falls = trend.removals(values, self.data.targets[target], rows[some])
            at_own = (falls * design(trend.terms, values[rows[some]]).dense()).sum(axis=1)
            first, last = owners.searchsorted([some.start, some.stop])
            for start in range(first, last, 4096):
                entries = slice(start, min(start + 4096, last))
                local, which = owners[entries] - some.start, places[entries]
                fallen = falls.take(theirs.slots[which] + (local * theirs.width)[:, None])
                parts[entries] = at_own[local] - np.einsum("ij,ij->i", fallen, theirs.parts[which])
        return parts

    def slope_shifts(
        self,
        target: int,
        chosen: Chosen,
        subjects: Subjects,
        applied: Floats,
        ridges: Sequence[float],
    ) -> tuple[Floats, Floats]:
        """For each ridge, the slopes that remain after the shifts `applied`, and their shifts."""
        neighbors, segments = chosen.neighbors, chosen.neighbors.segments
        offsets = self._positions.take(neighbors.ids, axis=0)
        offsets -= segments.spread(subjects.positions.take(neighbors.queries, axis=0))
        weights = np.ones(len(offsets)) if chosen.weights is None else chosen.weights
        residuals = self._linked[target].take(neighbors.ids) + applied
        residuals -= segments.spread(residuals.take(segments.starts))
        slopes = local_slopes(segments, offsets, weights, residuals, ridges)
        return slopes, np.array(
            [-np.einsum("ij,ij->i", offsets, segments.spread(each)) for each in slopes]
        )

    def shifted(self, target: int, ids: Ints, shifts: Floats) -> Floats:
        """The adjusted targets. One that is not shifted keeps every digit."""
        moved = self.links[target].back(self._linked[target].take(ids) + shifts)
        return np.where(shifts == 0, self.data.targets[target].take(ids), moved)

    def adjusted(
        self, target: int, adjust: Adjust, chosen: Chosen, subjects: Subjects
    ) -> tuple[Floats, Floats | None]:
        """The adjusted targets, and each query's slopes."""
        shifts, slopes = np.zeros(len(chosen.neighbors.ids)), None
        if adjust.additive:
            shifts = adjust.additive * self.trend_shifts(target, chosen, subjects)
        if adjust.linear:
            (slopes,), (more,) = self.slope_shifts(
                target, chosen, subjects, shifts, [adjust.linear]
            )
            shifts = shifts + more
        return self.shifted(target, chosen.neighbors.ids, shifts), slopes

    def by_column(
        self, target: int, adjust: Adjust, query: Floats, ids: Ints, slopes: Floats | None
    ) -> Floats:
        """For one query, each neighbor's shift by column, on the scale of the link."""
        rows, shifts = self.data.values[ids], np.zeros((len(ids), len(self.data.schema)))
        if adjust.additive:
            effects = self.trends[target].effects
            shifts += adjust.additive * (effects(query[None]) - effects(rows))
        if slopes is not None:
            gaps = self.axes.standardized(query[None]) - self.axes.standardized(rows)
            shifts[:, self.axes.columns] += gaps * (self.axes.matrix @ slopes)
        return shifts
