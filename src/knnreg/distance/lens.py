"""The learned distance: what is compared in place of the columns themselves.

A number is seen halfway between its value and its rank. A category is seen twice: as a match or a
mismatch, and by its effect in the trend, which puts similar levels near each other. Last comes the
trend's estimate for the whole row.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.column_weights import column_weights, read_weights
from knnreg.distance.metrics import DistanceSettings
from knnreg.tables.columns import NUMBERS
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import Schema

WHOLE_ROW = -1


class Trend(Protocol):
    """What a lens needs of the additive model in `adjustment.trend`."""

    def effect(self, column: int, values: Floats) -> Floats: ...

    def effects(self, values: Floats) -> Floats: ...

    def estimates(self, values: Floats) -> Floats: ...

    def falls(self, values: Floats, targets: Floats, rows: Ints) -> Floats: ...


class Warp(NamedTuple):
    """A rising broken line, flat beyond its ends."""

    column: int
    knots: Floats
    heights: Floats


@dataclass(frozen=True)
class Lens:
    schema: Schema  # of the table
    warps: Sequence[Warp]
    trends: Sequence[Trend]

    @property
    def categories(self) -> list[int]:
        return [j for j, column in enumerate(self.schema.columns) if column.kind == "category"]

    @property
    def sources(self) -> Ints:
        """The column behind each one seen: all the columns, then for each target the extras."""
        return np.array(
            [*range(len(self.schema)), *[*self.categories, WHOLE_ROW] * len(self.trends)]
        )

    @property
    def seen_schema(self) -> Schema:
        columns = [
            each if each.kind in ("category", "empty") else NUMBERS for each in self.schema.columns
        ]
        return Schema(None, (*columns, *[NUMBERS] * (len(self.sources) - len(columns))))

    def view(self, values: Floats) -> Floats:
        seen = np.empty((len(values), len(self.sources)))
        seen[:, : values.shape[1]], extras = values, []
        for column, knots, heights in self.warps:
            seen[:, column] = np.interp(values[:, column], knots, heights)
        for trend in self.trends:
            extras += [*(trend.effect(j, values) for j in self.categories), trend.estimates(values)]
        seen[:, values.shape[1] :] = np.transpose(extras)
        return seen

    def held_out(self, data: Dataset, rows: Ints) -> Floats:
        """Some training rows, each seen through trends that were fitted without it."""
        seen, extras = self.view(data.values[rows]), len(self.categories) + 1
        for i, (trend, targets) in enumerate(zip(self.trends, data.targets, strict=True)):
            first = len(self.schema) + i * extras
            falls = trend.falls(data.values, targets, rows)
            seen[:, first : first + extras] -= falls[:, [*self.categories, WHOLE_ROW]]
        return seen

    def settings(self, given: DistanceSettings) -> DistanceSettings:
        """The plain distance between rows as they are seen."""
        schema, targets = self.schema, len(self.trends)
        effects = read_weights(schema, given.parameter("effects"), 'metric_params["effects"]')
        whole = read_weights(
            Schema.of_numbers(None, 1), _listed(given.parameter("trend")), 'metric_params["trend"]'
        )
        extras = np.append(effects[self.categories], whole) / targets
        return DistanceSettings(
            p=given.power,
            scale="standard",
            missing=given.missing,
            column_weights=np.concatenate([column_weights(schema, given), *[extras] * targets]),
            cyclic={schema.place(name, "cyclic"): p for name, p in (given.cyclic or {}).items()},
            geographic=schema.places(given.geographic, "geographic") or None,
        )


def _listed(weight: float | None) -> list[float] | None:
    return None if weight is None else [weight]
