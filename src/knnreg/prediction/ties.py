"""Who holds the k places, when t rows tie for the last s of them."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import TieError, counted
from knnreg.prediction.neighbors import Neighbors

TIE_RULES = ("average", "all", "first", "error")
RULES_BY_ROW = ("first", "error")  # these need single rows, not groups


class Chosen(NamedTuple):
    neighbors: Neighbors
    shares: Floats | None  # how much each entry counts beside the others; None if all alike


def choose(neighbors: Neighbors, k: int, rule: str) -> Chosen:
    if rule == "first":
        return Chosen(neighbors.first(k), None)
    if _exactly(k, neighbors):
        return Chosen(neighbors, None)
    cutoff = neighbors.kth_distance(k)
    neighbors = neighbors.keeping(neighbors.distances <= neighbors.segments.spread(cutoff))
    if rule == "all" or _exactly(k, neighbors):
        return Chosen(neighbors, neighbors.counts)

    segments = neighbors.segments
    counts = np.ones(segments.size) if neighbors.counts is None else neighbors.counts
    tied = neighbors.distances == segments.spread(cutoff)
    t = segments.sum(counts * tied)
    s = k - (segments.sum(counts) - t)
    if rule == "error":
        _refuse(neighbors, tied, s, t)
    # Each tied row counts s / t. Multiplying through by t keeps whole numbers whole, and so exact.
    contested = s < t
    s, t = np.where(contested, s, 1.0), np.where(contested, t, 1.0)
    return Chosen(neighbors, counts * np.where(tied, segments.spread(s), segments.spread(t)))


def _exactly(k: int, neighbors: Neighbors) -> bool:
    return neighbors.counts is None and neighbors.segments.size == k * len(neighbors.segments)


def _refuse(neighbors: Neighbors, tied: np.ndarray, s: Floats, t: Floats) -> None:
    contested = np.flatnonzero(s < t)
    i = contested[neighbors.queries[contested].argmin()]
    own = slice(*neighbors.segments.bounds[i : i + 2])
    places = "place" if s[i] == 1 else counted(int(s[i]), "place")
    raise TieError(
        f"The prediction is not unique: there is a tie at {{query}}. Training {{rows}} tie for the "
        f"last {places}, at distance {neighbors.distances[own][-1]:.6g}. "
        'Set ties to "average", "all" or "first".',
        int(neighbors.queries[i]),
        neighbors.ids[own][tied[own]].tolist(),
    )
