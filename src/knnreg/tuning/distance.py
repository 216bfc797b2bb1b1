"""Learns the weights of the learned distance, and the share of the trend to adjust by.

For a sample of rows it takes the nearest few dozen others, and minimizes the error of a softmax
average over them. The neighbors are then found afresh under the new weights, a few times over.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.adjuster import Differences
from knnreg.adjustment.learned import Learned
from knnreg.adjustment.shortlist import MOST_COLUMNS
from knnreg.arrays import Array, Flags, Floats, Ints, evenly
from knnreg.distance.minkowski import Pair, gap
from knnreg.distance.space import QueryPoints
from knnreg.model import Model
from knnreg.neighbors.nearby import Nearby, Question, Search
from knnreg.settings import Settings
from knnreg.tuning.folds import Fold, sampled

ROUNDS, STEPS = 3, 12
SAMPLE, NEIGHBORS = 2000, 80
MOST_WEIGHTS = 40  # that are learned; those with the least promise get 0
PRIOR = 3.0  # rows' worth of pull toward the starting weights
NEGLIGIBLE = 0.04  # of the second largest weight, since the largest may only split the rows in two
HUBER = 3.0  # typical errors; a larger one counts by its size, not its square


class Trial(NamedTuple):
    """Sampled rows and their neighbors."""

    gaps: Floats  # (rows, neighbors, weights), each to the power p
    plain: Floats  # (rows, neighbors, targets): the neighbor's target less the row's
    adjusted: Floats  # the same after the whole of the trend's adjustment
    masses: Floats  # (rows, neighbors)
    own_masses: Floats


@dataclass(frozen=True)
class Layout:
    """The weights as one vector: each column's own, each column's effect's, then the trend's."""

    base: Settings
    width: int
    place: list[int]  # the columns of latitude and longitude, which share a weight

    def settings(self, weights: Floats, share: float) -> Settings:
        least = NEGLIGIBLE * np.sort(weights)[-2]
        weights = np.where(weights > least, weights / weights.max(), 0)
        rounded = [float(f"{weight:.3g}") for weight in weights]
        for column in self.place:
            rounded[column] = rounded[self.place[0]]
        adjust = {**self.base.adjust, "additive": round(share, 2)}
        parameters = {"effects": rounded[self.width : -1], "trend": rounded[-1]}
        parameters |= self.base.metric_params or {}
        return replace(
            self.base, column_weights=rounded[: self.width], metric_params=parameters, adjust=adjust
        )


def learn_distance(
    folds: Sequence[Fold],
    learned: Sequence[Learned],
    base: Settings,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> Settings:
    from scipy.optimize import minimize

    schema = folds[0].train.schema
    layout = Layout(base, len(schema), schema.places(base.geographic, "geographic"))
    references = [
        _Reference(Model.fit(fold.train, base, learned=each))
        for fold, each in zip(folds, learned, strict=True)
    ]
    start = references[0].promise()
    free = np.sort(np.argsort(-start, kind="stable")[: min(MOST_WEIGHTS, np.count_nonzero(start))])
    if not len(free):
        return base
    weights, prior = np.zeros(len(start)), np.log(start[free])
    point = np.array([0.7, np.log(5), *prior])  # the share, the softmax's sharpness, the weights
    pull = PRIOR / min(sum(len(fold.test) for fold in folds), ROUNDS * SAMPLE)
    for _ in range(ROUNDS):
        weights[free] = np.exp(point[2:])
        settings = layout.settings(weights, 1)
        some = sampled(folds, SAMPLE, random)
        k = min(NEIGHBORS, *(reference.available(some[0]) for reference in references))
        parts = [
            reference.trial(fold, settings, k, free)
            for reference, fold in zip(references, some, strict=True)
        ]
        loss = _Loss(Trial(*map(np.concatenate, zip(*parts, strict=True))), base.power, prior, pull)
        bounds = [(0, 1), (np.log(3), 3.5), *((value - 2.5, value + 2.5) for value in point[2:])]
        point = minimize(
            loss, point, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": STEPS}
        ).x
        tick()
    weights[free] = np.exp(point[2:])
    return layout.settings(weights, float(point[0]))


class _Reference:
    """A fold's model with every weight 1, which measures the gaps that the weights multiply."""

    def __init__(self, model: Model) -> None:
        encoder = model.index.encoder
        assert encoder.geometry is not None
        self.model, self.metric = model, encoder.geometry.metric
        self.points = encoder.points(model.data.values)
        width = len(model.data.schema)
        seen = encoder.geometry.columns
        sources = encoder.sources
        self.slots = np.where(seen < width, seen, np.where(sources < 0, 2 * width, width + sources))

    def available(self, fold: Fold) -> int:
        counts = self.model.data.counts
        rows = len(self.points) if counts is None else int(np.count_nonzero(counts))
        return rows if fold.own is None else rows - 1

    def promise(self) -> Floats:
        """Starting weights: in proportion to each column's effect in the trend, with a floor."""
        assert self.model.learned is not None
        data = self.model.data
        effects = np.zeros(len(data.schema))
        rows = evenly(len(data), 5000)
        for trend, targets in zip(self.model.learned.trends, data.targets, strict=True):
            spread = trend.link.forward(targets[rows]).std() or 1
            effects += np.minimum(trend.effects(data.values[rows]).std(axis=0) / spread, 1)
        sizes = np.append(effects, len(data.targets)) / max(np.max(effects), 0.05) + 0.1
        if len(data.schema) > MOST_COLUMNS:  # the trend has passed over the unpromising ones
            sizes[:-1] *= [len(term.knots) > 0 for term in trend.terms]
        start = np.concatenate([sizes[:-1], sizes / 2])
        return np.where(np.isin(np.arange(len(start)), self.slots), start, 0)

    def trial(self, fold: Fold, settings: Settings, k: int, free: Ints) -> Trial:
        model = Model.fit(fold.train, settings, self.model.learned)
        adjuster = model.adjuster
        assert adjuster is not None
        links = adjuster.learned.links
        whole = [adjuster.adjust._replace(additive=1.0)]

        def read(nearby: Nearby) -> tuple[Ints, Floats, Flags]:
            first = nearby.neighbors.first(k)
            differences = Differences(adjuster, nearby._replace(neighbors=first))
            moved = [next(differences.adjusted(j, first, None, whole)) for j in range(len(links))]
            targets = np.transpose([each.targets for each in moved])
            # A rule may leave fewer than k. The last then fills the places, with no weight.
            steps, lengths = np.arange(k), first.segments.lengths[:, None]
            places = first.segments.starts[:, None] + np.minimum(steps, lengths - 1)
            return first.ids[places], targets[places], steps < lengths

        blanks = [np.full(k, -1), np.zeros((k, len(links))), np.zeros(k, bool)]
        question = Question(Search(k, 1, singly=k, counted=False), read, blanks)
        ids, adjusted, real = model.index.map(fold.queries(model), question, settings.n_jobs).arrays
        kept = np.flatnonzero(ids[:, 0] >= 0)
        ids, own, data = ids[kept], fold.test.targets.T[kept, None], fold.train
        encoder = self.model.index.encoder
        queries = (
            encoder.queries(fold.test.values)
            if fold.own is None
            else encoder.left_out(data, fold.own)
        )
        units = [link.unit for link in links]
        return Trial(
            self._gaps(queries.of(kept), ids, free),
            (data.targets.T[ids] - own) / units,
            (adjusted[kept] - own) / units,
            real[kept] * (1.0 if data.masses is None else data.masses[ids] / data.masses.mean()),
            fold.test.row_masses[kept],
        )

    def _gaps(self, queries: QueryPoints, ids: Ints, free: Ints) -> Array:
        metric, gappy = self.metric, len(queries.blanks) > 0
        blanks = queries.blanks.T[..., None] if gappy else None
        pair = Pair(
            _Columns(self.points, ids), queries.points.T[..., None], metric.factors, blanks, gappy
        )
        gaps = np.zeros((len(free), *ids.shape), np.float32)
        for j in np.flatnonzero(np.isin(self.slots, free)):
            sharing = (
                len(self.model.data.targets) if self.slots[j] >= len(self.model.data.schema) else 1
            )
            gaps[free.searchsorted(self.slots[j])] += (
                np.minimum(gap(metric, pair, j, False), 1e3) ** self.model.settings.power / sharing
            )
        return gaps.transpose(1, 2, 0)


class _Columns(NamedTuple):
    """The neighbors' coordinates, gathered one at a time."""

    points: Floats
    ids: Ints

    def __getitem__(self, j: int) -> Floats:  # type: ignore[override]
        return self.points.take(self.ids * self.points.shape[1] + j)


class _Loss:
    """The logarithm of a Huber loss, with its gradient."""

    def __init__(self, trial: Trial, p: float, prior: Floats, pull: float) -> None:
        self.gaps = trial.gaps.reshape(-1, len(prior))
        self.shape = trial.masses.shape
        typical = np.sqrt(np.square(trial.adjusted.mean(axis=1)).mean(axis=0)) + 1e-12
        self.plain = (trial.plain / typical).astype(np.float32)
        self.change = (trial.adjusted / typical).astype(np.float32) - self.plain
        self.masses = np.maximum(trial.masses, 1e-9).astype(np.float32)
        self.shares = (trial.own_masses / trial.own_masses.sum())[:, None]
        self.p, self.prior, self.pull = p, prior, pull

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        share = np.float32(point[0])
        sharpness = np.float32(np.exp(point[1]))
        weights = np.exp(point[2:] - point[2:].max())
        totals = (self.gaps @ weights.astype(np.float32)).reshape(self.shape) + np.float32(1e-9)
        distances = totals if self.p == 1 else totals ** np.float32(1 / self.p)
        widths = distances.mean(axis=1, keepdims=True)
        exponents = distances * (sharpness / widths)
        softmax = np.exp(exponents.min(axis=1, keepdims=True) - exponents) * self.masses
        softmax /= softmax.sum(axis=1, keepdims=True)

        misses = self.plain + share * self.change
        errors = np.einsum("ij,ijk->ik", softmax, misses)
        softened = np.sqrt(1 + np.square(errors / HUBER, dtype=float))
        loss = (self.shares * 2 * HUBER**2 * (softened - 1)).sum() + 1e-12
        by_error = (self.shares * 2 * errors / softened / loss).astype(np.float32)
        by_share = (by_error * np.einsum("ij,ijk->ik", softmax, self.change)).sum()
        by_exponent = softmax * np.einsum("ik,ijk->ij", by_error, errors[:, None] - misses)
        by_sharpness = (by_exponent * exponents).sum(axis=1, keepdims=True)
        by_distance = (by_exponent * sharpness - by_sharpness / self.shape[1]) / widths
        by_total = (
            by_distance if self.p == 1 else by_distance * distances / totals / np.float32(self.p)
        )
        drift = point[2:] - self.prior
        drift -= drift.mean()
        by_weight = by_total.ravel() @ self.gaps * weights + 2 * self.pull * drift
        return np.log(loss) + self.pull * drift @ drift, np.array(
            [by_share, by_sharpness.sum(), *by_weight]
        )
