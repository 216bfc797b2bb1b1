"""Puts neighborhoods together: those of different queries, or of one query from several sources."""

from collections.abc import Sequence

import numpy as np

from knnreg.arrays import Ints
from knnreg.distance.space import QueryPoints
from knnreg.search.contract import Neighborhoods, Quota, Space
from knnreg.segments import Segments


def concatenate(parts: Sequence[Neighborhoods]) -> Neighborhoods:
    """The parts are of different queries."""
    queries, segments, points, distances = zip(*parts, strict=True)
    whole = Segments.of_lengths(np.concatenate([each.lengths for each in segments]))
    return Neighborhoods(np.concatenate(queries), whole, *map(np.concatenate, (points, distances)))


def merge(
    space: Space, queries: QueryPoints, quota: Quota, owners: Ints, points: Ints
) -> Neighborhoods:
    """Each query's neighborhood among the points proposed for it, as any search would decide it.

    `owners` has the query that each of the `points` is proposed for.
    """
    from knnreg.search.compiled import refined
    from knnreg.search.kernels.collector import Candidates

    segments = Segments.of_lengths(np.bincount(owners, minlength=len(quota.amounts)))
    candidates = Candidates(points[owners.argsort(kind="stable")].astype(np.int64), segments.bounds)
    room = int(segments.lengths.max()) + 64
    return refined(space.writable(), queries, quota, np.arange(len(segments)), candidates, room)
