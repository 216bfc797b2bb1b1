"""Writes each longitude in one way, for the adjustments, which see it as a plain number."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.tables.dataset import Dataset
from knnreg.tables.table import is_sparse


class Meridian(NamedTuple):
    """The middle of the training rows' longitudes."""

    column: int
    degrees: float

    @classmethod
    def of(cls, data: Dataset, geographic: Any) -> "Meridian | None":
        if geographic is None or is_sparse(data.values):
            return None
        column = data.schema.places(geographic, "geographic")[-1]
        present = data.values[~np.isnan(data.values[:, column]), column]
        return cls(column, (present.min() + present.max()) / 2) if len(present) else None

    def around(self, values: Floats) -> Floats:
        """With every longitude within half a turn. One that is so already keeps every digit."""
        turns = np.round((values[:, self.column] - self.degrees) / 360)
        values = values.copy()
        values[:, self.column] -= 360 * turns
        return values


def in_one_piece(data: Dataset, geographic: Any) -> Dataset:
    """The longitudes are cut where they leave the widest gap, and not at the date line."""
    if (meridian := Meridian.of(data, geographic)) is None:
        return data
    given = data.values[:, meridian.column]
    ordered = np.sort(given[~np.isnan(given)] % 360)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if np.nanmax(given) - np.nanmin(given) < 360 - gaps.max() + 1e-9:
        return data
    opposite = ordered[gaps.argmax()] + gaps.max() / 2
    middle = meridian._replace(degrees=opposite % 360 - 180)
    return replace(data, values=middle.around(data.values))
