"""Who holds the k places, when t rows tie for the last s of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Floats, Ints
from knnreg.errors import TieError, counted, listing
from knnreg.prediction.neighbors import Neighbors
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


def choose(neighbors: Neighbors, k: int, rule: str) -> Chosen:
    if rule == "first" or neighbors.exactly(k):
        first = neighbors.first(k)
        return Chosen(first, first.counts)
    at = cut(neighbors, k)
    chosen, contested = neighbors.up_to(at.stop), at.contested
    if rule == "all" or not contested.any():
        return Chosen(chosen, chosen.counts)
    if rule == "error":
        refuse(neighbors, at)
    # Each tied row counts s / t. Multiplying through by t keeps whole numbers whole, and so exact.
    parts = np.column_stack([at.start - neighbors.segments.starts, at.stop - at.start])
    shares = np.where(contested[:, None], np.column_stack([at.t, at.s]), 1.0).repeat(parts.ravel())
    return Chosen(chosen, shares if chosen.counts is None else shares * chosen.counts)


@contextmanager
def naming_targets(targets: Floats, rows: Ints | None = None) -> Iterator[None]:
    """Completes the message of a tie. Both arrays are indexed by id; `rows` if ids are not rows."""
    try:
        yield
    except TieError as tie:
        values = [f"{target:.6g}" for target in np.unique(targets[list(tie.rows)])]
        named = tie.rows if rows is None else rows[list(tie.rows)].tolist()
        raise TieError(
            tie.template.replace("{targets}", listing(values)), tie.query, named
        ) from None


def refuse(neighbors: Neighbors, at: Cut) -> None:
    contested = np.flatnonzero(at.contested)
    i = contested[neighbors.queries[contested].argmin()]
    places = "place" if at.s[i] <= 1 else counted(int(np.ceil(at.s[i])), "place")
    raise TieError(
        f"The prediction is not unique: there is a tie at {{query}}. Training {{rows}} tie for the "
        f"last {places}, at distance {neighbors.distances[at.start[i]]:.6g}, with targets "
        '{targets}. Set ties to "average", "all" or "first".',
        int(neighbors.queries[i]),
        neighbors.ids[at.start[i] : at.stop[i]].tolist(),
    )
