"""Who holds the k places, when t rows tie for the last s of them."""

from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import TieError, counted, listing
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.neighbors import Neighbors
from knnreg.segments import FULL

TIE_RULES = ("average", "all", "first", "error")
RULES_BY_ROW = ("first", "error")  # these need single rows, not groups


class Chosen(NamedTuple):
    neighbors: Neighbors
    weights: Floats | None  # how much each entry counts beside the others; None if all alike


class Cut(NamedTuple):
    """For each query, the entries from `start` to `stop` hold t rows that tie for s places."""

    start: Ints
    stop: Ints
    s: Array
    t: Array

    @property
    def contested(self) -> Any:
        return self.s < self.t * FULL - (1 - FULL)


def cut(neighbors: Neighbors, k: Any) -> Cut:
    """k is a number, or a column of several."""
    ties = neighbors.ties
    tie = neighbors.segments.place_of(k, neighbors.counts)
    if len(ties) < ties.size:
        tie = ties.owners().take(tie)
    start, stop = ties.bounds.take(tie), ties.bounds.take(tie + 1)
    t = stop - start if neighbors.counts is None else ties.sum(neighbors.counts).take(tie)
    return Cut(start, stop, k - neighbors.rows_before(start, np.max(k)), t)


def choose(nearby: Nearby, k: int, rule: str) -> Chosen:
    neighbors = nearby.neighbors
    if rule == "first" or neighbors.exactly(k):
        first = neighbors.first(k)
        return Chosen(first, first.counts)
    at = cut(neighbors, k)
    chosen, contested = neighbors.up_to(at.stop), at.contested
    if rule == "all" or not contested.any():
        return Chosen(chosen, chosen.counts)
    if rule == "error":
        raise _tie_error(nearby, at)
    # Each tied row counts s / t. Multiplying through by t keeps whole numbers whole, and so exact.
    parts = np.column_stack([at.start - neighbors.segments.starts, at.stop - at.start])
    shares = np.where(contested[:, None], np.column_stack([at.t, at.s]), 1.0).repeat(parts.ravel())
    return Chosen(chosen, shares if chosen.counts is None else shares * chosen.counts)


def _tie_error(nearby: Nearby, at: Cut) -> TieError:
    neighbors, contested = nearby.neighbors, np.flatnonzero(at.contested)
    i = contested[neighbors.queries[contested].argmin()]
    tied = neighbors.ids[at.start[i] : at.stop[i]]
    places = "place" if at.s[i] <= 1 else counted(int(np.ceil(at.s[i])), "place")
    targets = listing([f"{target:.6g}" for target in np.unique(nearby.rows.targets[0, tied])])
    return TieError.worded(
        lambda name: (
            "The prediction is not unique: there is a tie at {query}. Training {rows} tie for the "
            f"last {places}, at distance {neighbors.distances[at.start[i]]:.6g}, with targets "
            f'{targets}. Set {name("ties")} to "average", "all" or "first".'
        ),
        int(neighbors.queries[i]),
        nearby.row_numbers(tied).tolist(),
    )
