"""Widens an interval by what held-out rows cannot show: a query's gaps, and its horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from knnreg.adjustment.learned import Learned
from knnreg.adjustment.trend import Trend
from knnreg.arrays import Flags, Floats
from knnreg.caching import cached
from knnreg.tables.columns import UNSEEN
from knnreg.tables.dataset import Dataset


def worths_of(
    trends: Sequence[Trend], data: Dataset, shares: Floats, held: Dataset, predicted: Floats
) -> Floats:
    """For each target and column, the variance that a gap leaves unknown, on the link's scale.

    It is that of the column's effect, and some of what the model explains beyond the trend. That
    comes of columns that act in pairs or more, and a guess at one errs both ways, so each gets
    four times its share of the distance. Where gaps or lone levels are common, the held-out errors
    have that much of it in them already.
    """
    some, worths = data.thinned(20_000), []
    for j, trend in enumerate(trends):
        effects, linked = trend.effects(some.values), trend.link.forward
        by_trend = np.var(linked(some.targets[j]) - trend.total(effects))
        beyond = max(by_trend - np.var(linked(held.targets[j]) - linked(predicted[:, j])), 0)
        worths.append(effects.var(axis=0) + np.minimum(4 * shares, 2) * beyond)
    common = np.isnan(some.values).mean(axis=0)
    for j, term in enumerate(trends[0].terms):
        if term.is_category:
            counts = np.unique(some.values[:, j], return_counts=True, equal_nan=True)[1]
            common[j] += np.count_nonzero(counts == 1) / len(some)
    return np.array(worths) * np.maximum(1 - common, 0)


@dataclass(frozen=True)
class Unknowns:
    learned: Learned
    worths: Floats | None

    @cached
    def _categories(self) -> Flags:
        return np.array([term.is_category for term in self.learned.trends[0].terms])

    def variances(self, target: int, queries: Floats) -> Floats:
        """For each query, on the scale of the link."""
        variances = np.zeros(len(queries))
        if self.worths is not None:  # a level that no training row has says as little as a gap
            unknown = np.isnan(queries) | ((queries == UNSEEN) & self._categories)
            variances += (unknown * self.worths[target]).sum(axis=1)
        if self.learned.carries:
            carry = self.learned.carries[target]
            if (horizons := carry.horizons(queries)) is not None:
                variances += carry.variances(horizons)
        return variances

    def widened(
        self, target: int, queries: Floats, centers: Floats, margins: Floats, level: float
    ) -> Floats:
        """The margins below and above, whose variances are each joined by the query's own."""
        spreads = np.sqrt(self.variances(target, queries))[:, None]
        if not spreads.any():
            return margins
        reach = NormalDist().inv_cdf((1 + level) / 2) * np.array([-1, 1])
        more = self.learned.links[target].moved(centers[:, None], spreads * reach)
        return np.hypot(margins, more - centers[:, None])
