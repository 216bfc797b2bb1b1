"""Names for the kinds of array that pass between layers, and two ways to pick their rows."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = int | np.integer[Any]
Array: TypeAlias = NDArray[Any]


def distinct_rows(rows: Ints, count: int) -> tuple[Ints, Ints]:
    """Those of `count` rows that are named, in order, and the place of each name among them."""
    if count > 16 * rows.size:  # then sorting is quicker than marking
        return np.unique(rows, return_inverse=True)
    named = np.zeros(count, bool)
    named[rows] = True
    return np.flatnonzero(named), (named.cumsum() - 1).take(rows)


def evenly(count: int, most: int) -> slice:
    """At most `most` of `count` items, evenly spaced from the first."""
    return slice(None, None, math.ceil(count / most))
