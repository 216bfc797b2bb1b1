"""Brings the trend, the slopes and the surfaces together, and applies them to neighbors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.inputs import Inputs
from knnreg.adjustment.learned import Learned
from knnreg.adjustment.slopes import local_slopes
from knnreg.adjustment.surface import ABSENT, Known, Local, innermost, noise_terms
from knnreg.adjustment.trend import chunks
from knnreg.arrays import Floats, Ints, distinct_rows
from knnreg.caching import cached
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.neighbors import Neighbors
from knnreg.tables.dataset import Dataset


class Adjusted(NamedTuple):
    """One target of some neighbors."""

    targets: Floats
    slopes: Floats | None = None  # for each query


class Surfaced(NamedTuple):
    """One target of each query's innermost neighbors, moved along the query's surface."""

    local: Local
    places: Ints  # among the entries of the neighbors
    weights: Floats  # they add up to 1, or to 0 where no neighbor is clear of a tie
    targets: Floats


@dataclass(frozen=True)
class Adjuster:
    """What was learned, and what it makes of each training row."""

    data: Dataset
    learned: Learned
    adjust: Adjust
    whole: "Adjuster | None" = None  # if these are only the rows that some queries found

    def among(self, nearby: Nearby) -> "Adjuster":
        """From shards, the neighbors come with rows of their own."""
        return self if nearby.numbers is None else replace(self, data=nearby.rows, whole=self)

    @cached
    def typical_mass(self) -> float:
        masses = (self.whole or self).data.masses
        return 1.0 if masses is None else float(masses[masses > 0].mean())

    @cached
    def linked(self) -> list[Floats]:
        pairs = zip(self.learned.links, self.data.targets, strict=True)
        return [link.forward(targets) for link, targets in pairs]

    @cached
    def estimates(self) -> list[Floats]:
        return [trend.estimates(self.data.values) for trend in self.learned.trends]

    @cached
    def carried(self) -> list[Floats | None]:
        """Training rows lie beyond the range only where a trend was fitted without them."""
        return [carry.totals(self.data.values) for carry in self.learned.carries]

    def applied(self, target: int, differences: Floats, adjust: Adjust) -> Floats | float:
        """The share that is applied of each of these differences of the trend."""
        if adjust.limit is None:
            return adjust.additive
        limit = adjust.limit * self.learned.deviations[target]
        return adjust.additive / np.maximum(np.abs(differences) / limit, 1)

    @cached
    def positions(self) -> Floats:
        return self.learned.axes.positions(self.data.values)

    def shifted(self, target: int, rows: Ints, shifts: Floats) -> Floats:
        """The adjusted targets. One that is not shifted keeps every digit."""
        if not shifts.any():
            return self.data.targets[target].take(rows)
        moved = self.learned.links[target].back(self.linked[target].take(rows) + shifts)
        if not shifts.all():
            moved = np.where(shifts == 0, self.data.targets[target].take(rows), moved)
        return moved

    def inputs(self, target: int, values: Floats, effects: Floats | None = None) -> Inputs:
        """What the surface sees. `effects` are the trend's at the values, and then their sum."""
        trend, standards = self.learned.trends[target], self.learned.standards
        assert standards is not None
        assert self.adjust.surface is not None
        if effects is None:
            effects = _with_sum(trend.effects(values))
        return standards.inputs(self.adjust.surface.layout, target, trend, values, effects)

    def unit(self, target: int) -> float:
        """Of the surface's targets, on the scale of the link."""
        assert self.learned.standards is not None
        return self.learned.standards.spreads[target].target

    def described(self, target: int, rows: Ints) -> tuple[Inputs, Floats, Floats, Floats]:
        """Training rows for a surface: their inputs, targets, terms of noise and masses."""
        assert self.learned.standards is not None
        inputs = self.inputs(target, self.data.values[rows])
        linked = self.linked[target][rows]
        spreads, masses = self.learned.standards.spreads[target], self.data.masses
        misfits = (linked - self.estimates[target][rows]) / spreads.residual
        masses = np.ones(len(rows)) if masses is None else masses[rows] / self.typical_mass
        targets = (linked - self.learned.trends[target].mean) / spreads.target
        return inputs, targets, noise_terms(inputs, misfits), masses

    @cached
    def known(self) -> list[Known]:
        assert self.adjust.surface is not None
        known = []
        for target, shape in enumerate(self.adjust.surface.shapes):
            inputs, targets, terms, masses = self.described(target, np.arange(len(self.data)))
            known.append(Known(shape.points(inputs), targets, shape.noise(terms, masses)))
        return known


def _with_sum(effects: Floats) -> Floats:
    return np.column_stack([effects, effects.sum(axis=1)])


@dataclass(frozen=True)
class Differences:
    """How some neighbors differ from their queries. It serves any k, weights and adjustment."""

    adjuster: Adjuster
    nearby: Nearby

    @cached
    def _queries(self) -> Floats:
        return self.nearby.batch.values[self.nearby.neighbors.queries]

    @cached
    def _positions(self) -> Floats:
        return self.adjuster.learned.axes.positions(self._queries)

    @cached
    def _effects(self) -> list[Floats]:
        return [trend.effects(self._queries) for trend in self.adjuster.learned.trends]

    @cached
    def by_trend(self) -> list[Floats]:
        """For each target and neighbor, the trend's estimate for the query less the neighbor's."""
        neighbors, shifts = self.nearby.neighbors, []
        for target, trend in enumerate(self.adjuster.learned.trends):
            at_queries = neighbors.segments.spread(trend.total(self._effects[target]))
            shifts.append(at_queries - self.adjuster.estimates[target].take(neighbors.ids))
            if self.nearby.batch.own is not None and trend.influence is not None:
                shifts[-1] -= self._own_part(target, self.nearby.batch.own.take(neighbors.queries))
        return shifts

    def carried(self, target: int) -> Floats | None:
        """For each query, how far trends go on past the training range; None if for none."""
        if not self.adjuster.adjust.carry:
            return None
        return self.adjuster.learned.carries[target].totals(self._queries)

    def carry(self, target: int, carried: Floats, chosen: Neighbors, targets: Floats) -> Floats:
        shifts = chosen.segments.spread(carried)
        theirs = self.adjuster.carried[target]
        if theirs is not None:
            shifts = shifts - theirs.take(chosen.ids)
        return self.adjuster.learned.links[target].carried(targets, shifts)

    def limits(self, target: int, carried: Floats | None) -> tuple[Any, Any]:
        """Of each prediction: the range of the targets, but open where a trend is carried."""
        learned = self.adjuster.learned
        link = learned.links[target]
        floor = learned.floors[target] if learned.floors else -np.inf
        if carried is None:
            return max(link.low, floor), link.high
        least, greatest = self.adjuster.learned.carries[target].bounds
        low = np.where(carried < 0, least, link.low)
        high = np.where(carried > 0, greatest, link.high)
        return np.maximum(low, floor), high

    def inputs(self, target: int) -> Inputs:
        """What a surface sees of the queries. One that is left out has no part in the trend."""
        effects = _with_sum(self._effects[target])
        own = self.nearby.batch.own
        data = self.adjuster.data
        if own is not None:
            trend, rows = self.adjuster.learned.trends[target], own[self.nearby.neighbors.queries]
            effects -= trend.falls(data.values, data.targets[target], rows)
        return self.adjuster.inputs(target, self._queries, effects)

    @cached
    def by_surface(self) -> list[Surfaced]:
        adjuster, surface, found = self.adjuster, self.adjuster.adjust.surface, []
        assert surface is not None
        places, present = innermost(self.nearby.neighbors, surface.rows)
        ids = self.nearby.neighbors.ids.take(places).astype(np.int64)
        for target, (shape, known) in enumerate(zip(surface.shapes, adjuster.known, strict=True)):
            unit = adjuster.unit(target)
            queries = shape.points(self.inputs(target))
            shifts = self.by_trend[target] / unit
            local = shape.fit(known, queries, ids, present, shifts.take(places))
            # Kriging weights may be negative. Each adjusted target is the estimate plus a residual,
            # so dropping those weights changes little.
            weights = np.where(local.noise < ABSENT, np.maximum(local.kriged.weights, 0), 0)
            weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
            shifts = (local.adjusted - known.targets.take(ids)) * unit
            found.append(Surfaced(local, places, weights, adjuster.shifted(target, ids, shifts)))
        return found

    def _own_part(self, target: int, own: Ints) -> Floats:
        """How much of each difference the left-out row itself put into the trend."""
        trend, data = self.adjuster.learned.trends[target], self.adjuster.data
        owners = self.nearby.neighbors.segments.owners()
        distinct, places = distinct_rows(self.nearby.neighbors.ids, len(data))
        theirs = trend.design(data.values, distinct)
        parts = np.empty(len(owners))
        step = max(1, 32768 // theirs.slots.shape[1])  # entries, so that they stay in the cache
        for some in chunks(len(own), trend.width):
            ours, falls = trend.removals(data.values, data.targets[target], own[some])
            at_own = ours.times(falls)
            first, last = owners.searchsorted([some.start, some.stop])
            for start in range(first, last, step):
                entries = slice(start, min(start + step, last))
                which = owners[entries] - some.start
                parts[entries] = at_own[which] - theirs.take(places[entries]).times(falls, which)
        return parts

    def adjusted(
        self, target: int, chosen: Neighbors, weights: Floats | None, adjusts: Sequence[Adjust]
    ) -> Iterator[Adjusted]:
        """The chosen neighbors, which are the nearest of ours, under each adjustment."""
        places = chosen.segments.positions_from(self.nearby.neighbors.segments.starts)
        by_slopes: dict[tuple[object, float], tuple[Floats, Floats]] = {}
        for adjust in adjusts:
            shifts, slopes = np.zeros(len(places)), None
            if adjust.additive:
                shifts = self.by_trend[target].take(places)
                shifts = shifts * self.adjuster.applied(target, shifts, adjust)
            if adjust.linear:
                share = adjust.additive, adjust.limit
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
