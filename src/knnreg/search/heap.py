"""Spares NumPy's short-lived arrays a trip to the operating system each."""

from functools import cache

import numpy as np


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory above a threshold, which it raises to the largest block that it
    has seen freed (mallopt(3)). Until then, page faults take a third of the time of a NumPy search.
    """
    np.empty(16 << 20, np.uint8)
