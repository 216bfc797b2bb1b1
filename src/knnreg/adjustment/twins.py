"""Columns that move together, such as a stone's length and its width.

Their effects were only ever seen together, and may be large and cancel. So a query that is far out
in one and not in its twin, as after a slip of the decimal point, is no reason to carry a trend on.
"""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints

CLOSE = 0.9  # the least correlation of twins
ENDS = 0.01  # of the rows, on each side, that play no part in a column's spread
# A line counts in full if the twin has gone the greater share as far, and not at all at the lesser.
LEFT_BEHIND, ABREAST = 0.25, 0.5


class Twins(NamedTuple):
    """Each array has an entry for each column that has a twin."""

    columns: Ints
    twins: Ints
    middles: Floats  # (2, entries): the column's, and its twin's
    spreads: Floats  # likewise; the twin's is negative if it falls as the column rises

    @classmethod
    def of(cls, values: Floats, columns: Ints, candidates: Ints) -> "Twins":
        """For those of the `columns` that have one among the `candidates`, which include them."""
        cells = values[:, candidates]
        low, middles, high = np.nanquantile(cells, [ENDS, 0.5, 1 - ENDS], axis=0)
        spreads = np.where(high > low, high - low, np.inf)
        cells = np.nan_to_num((np.clip(cells, low, high) - middles) / spreads)
        cells -= cells.mean(axis=0)
        cells /= np.maximum(np.linalg.norm(cells, axis=0), 1e-300)
        own, entries = candidates.searchsorted(columns), np.arange(len(columns))
        correlations = cells[:, own].T @ cells
        correlations[entries, own] = 0
        nearest = np.abs(correlations).argmax(axis=1)
        correlations = correlations[entries, nearest]
        close = np.abs(correlations) >= CLOSE
        pairs = np.array([own[close], nearest[close]])
        spreads = spreads[pairs]
        spreads[1] *= np.sign(correlations[close])
        return cls(columns[close], candidates[nearest[close]], middles[pairs], spreads)

    @np.errstate(all="ignore")
    def support(self, values: Floats) -> Floats:
        """(queries, columns): from 0 to 1, how far each value is borne out by its twin's."""
        pairs = values[:, np.array([self.columns, self.twins])]
        own, twin = ((pairs - self.middles) / self.spreads).swapaxes(0, 1)
        shares = (twin / own - LEFT_BEHIND) / (ABREAST - LEFT_BEHIND)
        support = np.ones(values.shape)
        support[:, self.columns] = np.where(np.isnan(shares), 1, np.clip(shares, 0, 1))
        return support


NO_TWINS = Twins(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((2, 0)), np.empty((2, 0)))
