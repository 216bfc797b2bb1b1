"""Screens sparse rows through their columns: only entries that a query shares cost anything."""

from typing import NamedTuple

from knnreg.arrays import Floats, Ints
from knnreg.search.kernels.jit import kernel
from knnreg.search.kernels.memory import at


class Compressed(NamedTuple):
    """A matrix by rows or by columns, as SciPy keeps it."""

    bounds: Ints
    places: Ints
    values: Floats


@kernel
def partial_totals(
    queries: Compressed, columns: Compressed, p: float, own: Floats, out: Floats
) -> None:
    """For each query and row, the sum of |x - q| ** p less that of |q| ** p.

    `own` has each row's sum of |x| ** p, which is the answer if it shares no column.
    """
    rows, values, bounds = at(columns.places, 0), at(columns.values, 0), at(columns.bounds, 0)
    for i in range(len(out)):
        totals = at(out, i * len(own))
        for row in range(len(own)):
            totals[row] = at(own, 0)[row]
        for entry in range(at(queries.bounds, 0)[i], at(queries.bounds, 1)[i]):
            column, q = at(queries.places, 0)[entry], at(queries.values, 0)[entry]
            for place in range(bounds[column], bounds[column + 1]):
                x = values[place]
                if p == 2:
                    totals[rows[place]] -= 2 * q * x
                elif p == 1:
                    totals[rows[place]] += abs(x - q) - abs(x) - abs(q)
                else:
                    totals[rows[place]] += abs(x - q) ** p - abs(x) ** p - abs(q) ** p
