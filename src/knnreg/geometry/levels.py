"""Categories: each distinct value is a level, known by its value and stored as a code."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.geometry.numbers import is_missing

UNSEEN = -1.0  # differs from every level


def _distinct(cells: Array) -> tuple[list[Any], Array]:
    """The distinct cells, and each cell's place among them."""
    if cells.dtype.kind != "O":
        distinct, places = np.unique(cells, return_inverse=True)
        return distinct.tolist(), places
    seen: dict[Any, int] = {}
    places = np.array([seen.setdefault(cell, len(seen)) for cell in cells.tolist()])
    return list(seen), places


def levels_of(cells: Array) -> dict[Hashable, float]:
    present = [cell for cell in _distinct(cells)[0] if not is_missing(cell)]
    return {level: float(code) for code, level in enumerate(present)}


def codes_of(cells: Array, levels: dict[Hashable, float]) -> Floats:
    distinct, places = _distinct(cells)
    codes = [np.nan if is_missing(cell) else levels.get(cell, UNSEEN) for cell in distinct]
    return np.array(codes)[places]
