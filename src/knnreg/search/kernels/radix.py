"""Sorts integers by some of their bits. NumPy's sort is several times slower on some processors."""

import numpy as np

from knnreg.arrays import Ints
from knnreg.search.kernels.jit import kernel
from knnreg.search.kernels.memory import at

DIGIT = 11  # bits
MASK = (1 << DIGIT) - 1


@kernel
def sort_by_digit(keys: Ints, shift: int, tallies: Ints, out: Ints) -> None:
    source, places, total = at(keys, 0), at(tallies, 0), 0
    for digit in range(MASK + 1):
        places[digit] = 0
    for i in range(len(keys)):
        places[source[i] >> shift & MASK] += 1
    for digit in range(MASK + 1):
        places[digit], total = total, total + places[digit]
    for i in range(len(keys)):
        digit = source[i] >> shift & MASK
        at(out, 0)[places[digit]] = source[i]
        places[digit] += 1


def radix_sorted(keys: Ints, top: int, digits: int) -> Ints:
    """In order of the digits just below bit `top`, read as unsigned. Overwrites `keys`."""
    spare, tallies = np.empty_like(keys), np.empty(MASK + 1, np.int32)
    for shift in range(top - digits * DIGIT, top, DIGIT):
        sort_by_digit(keys, shift, tallies, spare)
        keys, spare = spare, keys
    return keys
