"""Gathers equal rows into one point, so that a tie of 100,000 rows costs a search one point."""

import math
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.segments import Segments
from knnreg.tables.hashing import NOISE, row_hashes

FEWEST_ROWS = 500  # a smaller table is searched at once as it is
_GAPS = -np.log((NOISE >> 11) * 2.0**-53)  # exponential, as between the members of a random sample


@dataclass(frozen=True)
class Duplicates:
    rows: Ints  # the first point's rows, then the second's, and so on; each point's in order
    counts: Floats

    def groups(self) -> Segments:
        """Each point's part of `rows`."""
        return Segments.of_lengths(self.counts.astype(np.int64))

    @cached
    def starts(self) -> Ints:
        return self.groups().starts.astype(np.int32)

    def rows_at(self, points: Ints, most: float = np.inf) -> tuple[Segments, Ints]:
        """The earliest rows of each of these points."""
        taken = Segments.of_lengths(np.minimum(self.counts.take(points), most).astype(np.int64))
        return taken, self.rows.take(taken.positions_from(self.starts.take(points)))

    def point_of_each_row(self) -> Ints:
        points = np.empty(len(self.rows), np.int32)
        points[self.rows] = self.groups().spread(np.arange(len(self.counts)))
        return points


def collapse(points: Floats, *, always: bool = False) -> tuple[Floats, Duplicates | None]:
    """The distinct points and their rows, where duplicates are common enough to be worth it."""
    count = len(points)
    if not always and (count < FEWEST_ROWS or _twins_of_a_typical_row(points) < 1):
        return points, None
    rows, ordered = _grouped(row_hashes(points))
    opens = np.ones(count, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=opens[1:])
    if opens.all():
        return points, None
    grouped = points.take(rows, axis=0)
    # Rows are compared, not hashes: a collision can leave a point in two parts, but no worse.
    cells = grouped.view(np.uint64)  # so that a gap equals a gap
    opens[np.flatnonzero(cells[1:] != cells[:-1]) // points.shape[1] + 1] = True
    segments = Segments.opened_by(opens)
    duplicates = Duplicates(rows.astype(np.int32), segments.lengths.astype(float))
    return grouped.take(segments.starts, axis=0), duplicates


def _grouped(hashes: np.ndarray) -> tuple[Ints, np.ndarray]:
    """A stable order that brings equal hashes together, and the hashes in that order."""
    digits = (hashes >> 48).astype(np.uint16)  # NumPy sorts these fastest
    order = digits.argsort(kind="stable")
    ordered = hashes.take(order)
    changes = np.flatnonzero(ordered[1:] != ordered[:-1])
    tops = ordered.take(changes) >> 48
    crowded = np.zeros(1 << 16, bool)
    crowded[tops[tops == ordered.take(changes + 1) >> 48]] = True
    if crowded.any():
        places = np.flatnonzero(crowded.take(digits.take(order)))
        some = ordered.take(places)
        again = np.lexsort([(some >> shift).astype(np.uint16) for shift in (16, 32, 48)])
        order[places] = order.take(places).take(again)
        ordered[places] = some.take(again)
    return order, ordered


def _twins_of_a_typical_row(points: Floats) -> float:
    """An estimate from the equal pairs in a sample; one twin a row makes about 12 of them."""
    count = len(points)
    size = min(int(math.sqrt(24 * count)), len(_GAPS))
    sample = (_GAPS[:size] * (count / size - 1) + 1).cumsum().astype(np.intp)
    sample = sample[: sample.searchsorted(count)]
    columns = points.shape[1]
    for step in (columns // 16, 1) if columns > 64 else (1,):  # a few columns may tell them apart
        cells = points.take(sample, axis=0) if step == 1 else points[sample, ::step]
        hashes = row_hashes(np.ascontiguousarray(cells))
        hashes.sort()
        if (hashes[1:] != hashes[:-1]).all():
            return 0.0
    pairs = (np.arange(len(hashes)) - hashes.searchsorted(hashes)).sum()
    return float(pairs) * 2 * count / len(hashes) ** 2
