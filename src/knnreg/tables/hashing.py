"""Hashes of rows of numbers."""

import numpy as np

from knnreg.arrays import Array, Floats

TILE = 1 << 16  # cells hashed at once


def scramble(values: Array) -> Array:
    values = values * np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> 29
    return values * np.uint64(0xBF58476D1CE4E5B9)


NOISE = scramble(np.arange(1, 4097, dtype=np.uint64)) | 1


def row_hashes(points: Floats) -> Array:
    count, columns = points.shape
    multipliers = NOISE[:columns] if columns <= len(NOISE) else np.resize(NOISE, columns)
    hashes, step = np.empty(count, np.uint64), max(1, TILE // columns)
    for start in range(0, count, step):
        cells = points[start : start + step].view(np.uint64)
        # Small whole numbers differ only in their top bits, which a product would lose.
        np.matmul(cells ^ cells >> 32, multipliers, out=hashes[start : start + step])
    return hashes
