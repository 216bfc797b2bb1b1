"""Operations that let one formula serve both whole arrays and single numbers.

These are the NumPy versions. `search.kernels.formulas` gives each a scalar twin, so the compiled
search runs the very same source and gets the very same bits.
"""

from typing import Any, TypeAlias

import numpy as np

Number: TypeAlias = Any  # a float, or an array of them


def select(condition: Any, when_true: Number, when_false: Number) -> Number:
    return np.where(condition, when_true, when_false)


def larger(a: Number, b: Number) -> Number:
    return np.maximum(a, b)


def smaller(a: Number, b: Number) -> Number:
    return np.minimum(a, b)


def everywhere(condition: Any) -> bool:
    return bool(np.all(condition))
