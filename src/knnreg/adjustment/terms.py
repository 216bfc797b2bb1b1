"""The terms of the additive model: each column is a broken line, or a value for each level.

A term has slots: one for each knot or common level, and a last one for gaps. A row holds one slot,
or lies between two.
"""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.tables.schema import Schema

KNOTS = 400  # in all the columns together
MOST_KNOTS = 32  # in one column
LEVELS = 600  # in all the columns together; the rarest levels get no slot

# Families of shapes. Each has a variance in each column, drawn toward that of the whole family.
LINE, CURVE, LEVEL, BUMPS = range(4)


class Term(NamedTuple):
    knots: Floats  # ascending values, or the codes of the levels that have a slot
    is_category: bool
    period: float = np.inf

    @property
    def slots(self) -> int:
        """Categories have one more, which is always 0, for the rare and the unseen."""
        return len(self.knots) + (2 if self.is_category else 1)

    def locate(self, column: Floats) -> tuple[Ints, Floats | None]:
        """Each row's slot, and how far it lies toward the next. Beyond the knots a line is flat."""
        missing, last = np.isnan(column), self.slots - 1
        if not len(self.knots):
            return np.where(missing, last, 0), None
        if self.is_category:
            places = self.knots.searchsorted(column)
            known = self.knots.take(places, mode="clip") == column
            return np.where(known, places, np.where(missing, last, last - 1)), None
        if self.period < np.inf:
            column = column % self.period
        along = np.interp(column, self.knots, np.arange(len(self.knots)))
        along[missing] = last
        slots = np.minimum(along.astype(np.intp), last - 1)
        return slots, along - slots

    def values(self, heights: Floats, column: Floats) -> Floats:
        slots, parts = self.locate(column)
        if parts is None:
            return heights.take(slots)
        return heights.take(slots) * (1 - parts) + heights.take(slots + 1) * parts


def plan_terms(schema: Schema, values: Floats, periods: Floats, ignored: Set[int]) -> list[Term]:
    columns = [j for j in range(len(schema)) if j not in ignored]
    categories = [j for j in columns if schema.columns[j].kind == "category"]
    counts = {j: np.unique(_present(values[:, j]), return_counts=True) for j in categories}
    frequencies = np.sort(np.concatenate([[0], *(count for _, count in counts.values())]))
    rare = frequencies[max(-LEVELS - 1, -len(frequencies))]
    numbers = max(len(columns) - len(categories), 1)
    fewest = 3 if numbers < 200 else 2
    most = int(np.clip(min(len(values) ** 0.5 / 1.5, KNOTS / numbers), fewest, MOST_KNOTS))
    terms = [Term(np.empty(0), is_category=False)] * len(schema)
    for j in columns:
        if j in counts:
            terms[j] = Term(counts[j][0][counts[j][1] > rare], is_category=True)
        else:
            terms[j] = Term(_knots(_present(values[:, j], periods[j]), most), False, periods[j])
    return terms


def _present(column: Floats, period: float = np.inf) -> Floats:
    present = column[~np.isnan(column)]
    return present % period if period < np.inf else present


def _knots(present: Floats, most: int) -> Floats:
    ordered = np.sort(present)
    distinct = np.unique(ordered)
    if len(distinct) <= most:
        return distinct

    def spaced(values: Floats, count: int) -> Floats:
        return values[np.linspace(0, len(values) - 1, count).round().astype(int)]

    knots = np.unique(spaced(ordered, most))
    # A column that is mostly one value still needs knots among its others.
    return knots if len(knots) >= most // 2 else np.union1d(knots, spaced(distinct, most // 2))


def shapes(term: Term, column: Floats) -> list[tuple[int, Floats]]:
    """The families that a term is made of, each as a matrix from its coefficients to the slots."""
    knots, present = term.knots, np.sort(_present(column, term.period))
    count, each = len(knots), np.eye(term.slots)
    found = []
    if len(present) < len(column) and count:
        found.append((LEVEL, each[:, -1:]))
    if term.is_category:
        return [*found, (LEVEL, each[:, :count])] if count else found
    if count > 1:
        positions, data = ((x - knots[0]) / (knots[-1] - knots[0]) for x in (knots, present))
        found.append((LINE, each[:, :count] @ ((positions - data.mean()) / data.std())[:, None]))
    if count > 2:
        ranks = (present.searchsorted(knots) + present.searchsorted(knots, "right")) / 2
        ranks = (ranks / len(present) + np.linspace(0, 1, count)) / 2
        apart = np.abs(ranks[:, None] - ranks) * 12**0.5
        sizes, axes = np.linalg.eigh((1 + apart) * np.exp(-apart))  # a Matérn covariance
        curves = axes * np.sqrt(np.maximum(sizes, 0))
        found.append((CURVE, each[:, :count] @ (curves - curves.mean(axis=0))))
    if count > 4 and len(column) > 500:
        found.append((BUMPS, each[:, :count]))
    return found


class Design(NamedTuple):
    """A sparse matrix from rows to slots, with as many entries in every row."""

    slots: Ints  # (rows, entries)
    parts: Floats
    width: int

    def dense(self) -> Floats:
        dense = np.zeros((len(self.slots), self.width))
        np.put_along_axis(dense, self.slots, self.parts, axis=1)
        return dense

    def compressed(self) -> Any:
        from scipy.sparse import csr_array

        starts = np.arange(len(self.slots) + 1) * self.slots.shape[1]
        shape = len(self.slots), self.width
        return csr_array((self.parts.ravel(), self.slots.ravel(), starts), shape)

    def take(self, rows: Ints) -> "Design":
        return Design(self.slots.take(rows, axis=0), self.parts.take(rows, axis=0), self.width)

    def times(self, heights: Floats, which: Ints | None = None) -> Floats:
        """Each row with heights of its own: the same row of `heights`, or the one `which` says."""
        starts = (np.arange(len(heights)) if which is None else which) * self.width
        return np.einsum("ij,ij->i", heights.take(self.slots + starts[:, None]), self.parts)


def design(terms: Sequence[Term], values: Floats) -> Design:
    slots, parts, first = list[Ints](), list[Floats](), 0
    for term, column in zip(terms, values.T, strict=True):
        slot, part = term.locate(column)
        slots += [first + slot] if part is None else [first + slot, first + slot + 1]
        parts += [np.ones(len(slot))] if part is None else [1 - part, part]
        first += term.slots
    return Design(np.column_stack(slots), np.column_stack(parts), first)
