"""Brings the trend and the slopes together, and applies them to neighbors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.learned import Learned
from knnreg.adjustment.slopes import local_slopes
from knnreg.adjustment.terms import design
from knnreg.adjustment.trend import chunks
from knnreg.arrays import Floats, Ints
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.neighbors import Neighbors
from knnreg.tables.dataset import Dataset


class Adjusted(NamedTuple):
    """One target of some neighbors."""

    targets: Floats
    slopes: Floats | None = None  # for each query


@dataclass(frozen=True)
class Adjuster:
    """What was learned, and what it makes of each training row."""

    data: Dataset
    learned: Learned
    adjust: Adjust

    @cached_property
    def linked(self) -> list[Floats]:
        pairs = zip(self.learned.links, self.data.targets, strict=True)
        return [link.forward(targets) for link, targets in pairs]

    @cached_property
    def estimates(self) -> list[Floats]:
        return [trend.estimates(self.data.values) for trend in self.learned.trends]

    @cached_property
    def positions(self) -> Floats:
        return self.learned.axes.positions(self.data.values)

    def shifted(self, target: int, rows: Ints, shifts: Floats) -> Floats:
        """The adjusted targets. One that is not shifted keeps every digit."""
        moved = self.learned.links[target].back(self.linked[target].take(rows) + shifts)
        return np.where(shifts == 0, self.data.targets[target].take(rows), moved)

    def by_column(self, target: int, query: Floats, rows: Ints, adjusted: Adjusted) -> Floats:
        """For one query, each neighbor's shift by column, on the scale of the link."""
        values, axes = self.data.values[rows], self.learned.axes
        shifts = np.zeros(values.shape)
        if self.adjust.additive:
            effects = self.learned.trends[target].effects
            shifts += self.adjust.additive * (effects(query[None]) - effects(values))
        if adjusted.slopes is not None:
            gaps = axes.standardized(query[None]) - axes.standardized(values)
            shifts[:, axes.columns] += gaps * (axes.matrix @ adjusted.slopes[0])
        return shifts


@dataclass(frozen=True)
class Differences:
    """How some neighbors differ from their queries. It serves any k, weights and adjustment."""

    adjuster: Adjuster
    nearby: Nearby

    @cached_property
    def _queries(self) -> Floats:
        return self.nearby.batch.values[self.nearby.neighbors.queries]

    @cached_property
    def _positions(self) -> Floats:
        return self.adjuster.learned.axes.positions(self._queries)

    @cached_property
    def by_trend(self) -> list[Floats]:
        """For each target and neighbor, the trend's estimate for the query less the neighbor's."""
        neighbors, shifts = self.nearby.neighbors, []
        for target, trend in enumerate(self.adjuster.learned.trends):
            at_queries = neighbors.segments.spread(trend.estimates(self._queries))
            shifts.append(at_queries - self.adjuster.estimates[target].take(neighbors.ids))
            if self.nearby.batch.own is not None:
                shifts[-1] -= self._own_part(target, self.nearby.batch.own.take(neighbors.queries))
        return shifts

    def _own_part(self, target: int, own: Ints) -> Floats:
        """How much of each difference the left-out row itself put into the trend."""
        trend, data = self.adjuster.learned.trends[target], self.adjuster.data
        owners = self.nearby.neighbors.segments.owners()
        distinct, places = np.unique(self.nearby.neighbors.ids, return_inverse=True)
        theirs, parts = design(trend.terms, data.values[distinct]), np.empty(len(owners))
        for some in chunks(len(own), len(trend.heights)):
            falls = trend.removals(data.values, data.targets[target], own[some])
            at_own = (falls * design(trend.terms, data.values[own[some]]).dense()).sum(axis=1)
            first, last = owners.searchsorted([some.start, some.stop])
            for start in range(first, last, 4096):
                entries = slice(start, min(start + 4096, last))
                local, which = owners[entries] - some.start, places[entries]
                fallen = falls.take(theirs.slots[which] + (local * theirs.width)[:, None])
                parts[entries] = at_own[local] - np.einsum("ij,ij->i", fallen, theirs.parts[which])
        return parts

    def adjusted(
        self, target: int, chosen: Neighbors, weights: Floats | None, adjusts: Sequence[Adjust]
    ) -> Iterator[Adjusted]:
        """The chosen neighbors, which are the nearest of ours, under each adjustment."""
        places = chosen.segments.positions_from(self.nearby.neighbors.segments.starts)
        by_slopes: dict[tuple[float, float], tuple[Floats, Floats]] = {}
        for adjust in adjusts:
            shifts, slopes = np.zeros(len(places)), None
            if adjust.additive:
                shifts = adjust.additive * self.by_trend[target].take(places)
            if adjust.linear:
                share = adjust.additive
                if (share, adjust.linear) not in by_slopes:  # one pass serves every ridge
                    ridges = list({each.linear for each in adjusts if each.linear})
                    fitted = self._slopes(target, chosen, weights, shifts, ridges)
                    by_slopes |= {(share, r): each for r, each in zip(ridges, fitted, strict=True)}
                slopes, more = by_slopes[share, adjust.linear]
                shifts = shifts + more
            yield Adjusted(self.adjuster.shifted(target, chosen.ids, shifts), slopes)

    def _slopes(
        self,
        target: int,
        chosen: Neighbors,
        weights: Floats | None,
        applied: Floats,
        ridges: Sequence[float],
    ) -> Iterator[tuple[Floats, Floats]]:
        """For each ridge, the slopes that remain after the shifts `applied`, and their shifts."""
        segments = chosen.segments
        offsets = self.adjuster.positions.take(chosen.ids, axis=0)
        offsets -= segments.spread(self._positions)
        weights = np.ones(len(offsets)) if weights is None else weights
        residuals = self.adjuster.linked[target].take(chosen.ids) + applied
        residuals -= segments.spread(residuals.take(segments.starts))
        for slopes in local_slopes(segments, offsets, weights, residuals, ridges):
            yield slopes, -np.einsum("ij,ij->i", offsets, segments.spread(slopes))
