"""Means for many k at once, from running sums, for the weights that do not depend on k."""

from collections.abc import Sequence

import numpy as np

from knnreg.arrays import Floats
from knnreg.neighbors.nearby import Nearby
from knnreg.prediction.ties import cut
from knnreg.prediction.weights import Weighting, scheme_weights


def can_run(weighting: Weighting, nearby: Nearby) -> bool:
    by_distance_alone = weighting.scheme in ("uniform", "distance")
    plain = weighting.statistic == "mean" and nearby.rows.exposure is None
    return by_distance_alone and plain and weighting.ties in ("average", "all")


def running_means(nearby: Nearby, ks: Sequence[int], weighting: Weighting) -> Floats:
    """With shape (queries, ks, targets). Equal to `weigh` and `weighted_mean`, but for rounding."""
    found = nearby.neighbors
    segments, at = found.segments, cut(found, np.array(ks)[:, None])
    share = np.where(at.contested, at.s / at.t, 1.0) if weighting.ties == "average" else 1.0
    weights = scheme_weights(nearby, found, weighting)
    if found.counts is not None:
        weights *= found.counts / segments.spread(segments.sum(weights * found.counts))

    def totals(terms: Floats) -> Floats:
        running = np.zeros(len(terms) + 1)
        np.cumsum(terms, out=running[1:])
        nearer = running.take(at.start)
        return nearer - running.take(segments.starts) + share * (running.take(at.stop) - nearer)

    total_weights, means = totals(weights), []
    for each in nearby.rows.targets:
        nearest = each.take(found.ids.take(segments.starts))
        offsets = each.take(found.ids) - segments.spread(nearest)
        means.append(nearest + totals(weights * offsets) / total_weights)
    return np.transpose(means)
