"""The forms in which a column's cells arrive, whichever library they come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from knnreg.arrays import Array, Ints

EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Coded:
    """Categories: each cell is its position among the levels, or -1 if it is missing."""

    codes: Ints
    levels: Sequence[Any]
    ordered: bool = False
    stated: bool = False  # their type says that they are categories, not merely text

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Ints) -> "Coded":
        return replace(self, codes=self.codes[rows])

    def tolist(self) -> list[Any]:
        return [None if code < 0 else self.levels[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class Zoned:
    """Times that carry a time zone, and so cannot be compared with times that do not."""

    utc: Array

    def __len__(self) -> int:
        return len(self.utc)

    def __getitem__(self, rows: slice | Ints) -> "Zoned":
        return Zoned(self.utc[rows])

    def tolist(self) -> list[Any]:
        return self.utc.tolist()


Cells: TypeAlias = Array | Coded | Zoned


def is_missing(cell: Any) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    if type(cell) is str:
        return False
    return cell is None or type(cell).__name__ == "NAType" or bool(np.any(cell != cell))


def objects(cells: Sequence[Any]) -> Array:
    return np.fromiter(cells, object, len(cells))


def coded(cells: Cells | list[Any]) -> Coded:
    """Any cells as categories. A level may stand for missing cells, such as None."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        levels, codes = np.unique(cells, return_inverse=True)
        return Coded(codes, levels.tolist())
    if isinstance(cells, Zoned | np.ndarray):
        array = cells.utc if isinstance(cells, Zoned) else cells
        if array.dtype.kind in "mM":  # the same moment must be the same level in any unit
            array = array.astype(f"{array.dtype.kind}8[us]")
        cells = array.tolist()
    places = {level: code for code, level in enumerate(dict.fromkeys(cells))}
    return Coded(np.fromiter(map(places.__getitem__, cells), np.intp, len(cells)), list(places))
