"""Round numbers for the axes of pictures, and one way of writing each column."""

import math

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import visible
from knnreg.explain import words
from knnreg.tables.columns import Column


def round_step(most: float) -> float:
    """The greatest of 1, 2, 5, 10, 20 and so on, and of their tenths, that is at most this."""
    power = 10.0 ** math.floor(math.log10(most))
    return next((each * power for each in (5, 2) if each * power <= most), power)


def written(column: Column, values: Floats, least: int) -> list[str]:
    """Numbers share their decimal places, and are grouped if any is too large to be a year.

    They are exact if that takes no more than `least` places and one, or seven digits.
    """
    present = values[~np.isnan(values)]
    largest = np.abs(present).max(initial=0)
    if column.kind != "number" or not 1e-6 < largest < 1e15:
        distinct, places = np.unique(values, return_inverse=True)
        texts = [visible(words.cell(column.decode(each))) for each in distinct.tolist()]
        return [texts[place] for place in places.tolist()]
    most = max(5 - math.floor(math.log10(largest)), least)
    decimals = next((d for d in range(most + 2) if (present.round(d) == present).all()), most - 1)
    form = f"z{',' if largest >= 10_000 else ''}.{decimals}f"
    return [
        words.cell(None) if math.isnan(each) else format(each, form) for each in values.tolist()
    ]
