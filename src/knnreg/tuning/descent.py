"""Learns a surface's shape by gradient descent on the errors of held-out rows.

The loss is a Huber loss near the target's own scale, with some of the likelihood of a Student t,
and a pull toward the start that weakens as rows are added.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knnreg.adjustment.inputs import Inputs
from knnreg.adjustment.surface import LIMIT, NOISE, SIZES, TREND, Known, Local, Shape, noise_terms
from knnreg.arrays import Flags, Floats, Ints, distinct_rows

FEWEST_STEPS, STEPS, BATCH = 75, 200, 128
HUBER, LIKELIHOOD, FREEDOM = 5.0, 0.3, 6.0
RATES = (0.1, 0.1, 0.015, 0.03, 0.15)  # for the parts of a `Shape`
PULLS = (4.0, 2.0, 24.0, 400.0, 0.25)  # in rows' worth


class Lessons(NamedTuple):
    """Held-out rows with their neighbors, for one target."""

    inputs: Inputs
    targets: Floats
    masses: Floats
    stakes: Floats  # what an error on the scale of the link costs on the target's own
    ids: Ints  # (rows, neighbors), into the parts below
    present: Flags
    shifts: Floats
    known_inputs: Inputs
    known_targets: Floats
    known_terms: Floats
    known_masses: Floats


@dataclass
class Loss:
    """Its two units follow the errors, and are not learned."""

    typical: float = 0.0  # the mean square of the errors at stake
    inflation: float = 1.0  # of the kriging variance, that fits the errors

    def follow(self, errors: Floats, variances: Floats, stakes: Floats) -> None:
        rate = 0.1 if self.typical else 1.0
        self.typical += rate * (np.mean(np.square(errors * stakes)) + 1e-100 - self.typical)
        fitting = 1.9 * np.median(np.square(errors) / variances) + 1e-12
        self.inflation *= (fitting / self.inflation) ** min(3 * rate, 1)

    def of(
        self, errors: Floats, variances: Floats, stakes: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each row's loss, and its derivatives by the error and by the variance."""
        root = np.sqrt(1 + np.square(errors * stakes / HUBER) / self.typical)
        spread = FREEDOM * self.inflation * variances
        tail = np.square(errors) / spread
        losses = HUBER**2 * (root - 1)
        losses += LIKELIHOOD * (np.log(variances) + (FREEDOM + 1) * np.log1p(tail)) / 2
        by_error = errors * np.square(stakes) / self.typical / root
        by_error += LIKELIHOOD * (FREEDOM + 1) * errors / spread / (1 + tail)
        by_variance = LIKELIHOOD * (1 - (FREEDOM + 1) * tail / (1 + tail)) / variances / 2
        return losses, by_error, by_variance


class Step:
    """Some lessons, tried under one shape."""

    def __init__(self, shape: Shape, lessons: Lessons, rows: Ints) -> None:
        known, ids = distinct_rows(lessons.ids[rows], len(lessons.known_targets))
        own = lessons.inputs.take(rows)
        inputs = Inputs(*map(np.vstack, zip(own, lessons.known_inputs.take(known), strict=True)))
        self.shape = shape
        self.inputs = inputs
        self.points = shape.points(inputs)
        self.terms = lessons.known_terms[known]
        self.own_terms = noise_terms(own, 0.0)
        noise = shape.noise(self.terms, lessons.known_masses[known])
        queries, points = np.split(self.points, [len(rows)])
        self.shifts, self.stakes = lessons.shifts[rows], lessons.stakes[rows]
        self.local: Local = shape.fit(
            Known(points, lessons.known_targets[known], noise),
            queries,
            ids,
            lessons.present[rows],
            self.shifts,
        )
        self.shares = lessons.masses[rows] / lessons.masses[rows].sum() / 2
        self.own_noise = shape.noise(self.own_terms, np.ones(len(rows)))
        self.errors = self.local.estimates - lessons.targets[rows]
        self.variances = np.maximum(self.local.kriged.variances, 0) + self.own_noise

    def gradient(self, loss: Loss) -> Shape:
        """With u the weights and then -1, and b the loadings and then 0, a change dK in the
        covariances moves the estimate by -u dK b and its variance by u dK u.
        """
        from knnreg.search.kernels.kriging import Covariance, Sites, differentiate, room_for

        shape, local, count = self.shape, self.local, len(self.errors)
        _, by_error, by_variance = loss.of(self.errors, self.variances, self.stakes)
        by_error, by_variance = by_error * self.shares, by_variance * self.shares
        left = np.column_stack([local.kriged.weights, np.full(count, -1.0)])
        right = by_variance[:, None] * left
        right[:, :-1] -= by_error[:, None] * local.kriged.loadings
        covariance, by_point = shape.covariance(), np.zeros(self.points.shape)
        by_covariance = Covariance(*map(np.zeros_like, covariance))
        by_site = Sites(by_point[:count], by_point[count:], local.sites.neighbors)
        room = room_for(local.sites)
        differentiate(covariance, local.sites, left, right, (by_covariance, by_site), room)
        by_diagonal = left * right
        by_covariance.sizes[:3] += by_diagonal.sum()

        width, (measures, _) = len(shape.scales), shape.directions.shape
        by_blocky = (by_covariance.of_gaps * covariance.of_gaps)[:width]
        by_scale = 2 * (by_covariance.of_squares * covariance.of_squares)[:width] + by_blocky
        by_measure = by_point[:, :measures] + by_point[:, width:] @ shape.directions.T
        by_direction = self.points[:, :measures].T @ by_point[:, width:]

        by_constant = np.empty(len(shape.constants))
        ids = local.sites.neighbors
        by_constant[SIZES] = by_covariance.sizes * covariance.sizes
        by_noise = np.bincount(ids.ravel(), (by_diagonal[:, :-1] * local.noise).ravel())
        by_constant[NOISE:TREND] = by_noise @ self.terms
        by_constant[NOISE:TREND] += (by_variance * self.own_noise) @ self.own_terms
        by_move = by_error[:, None] * local.kriged.weights * local.moves
        beyond = np.square(self.shifts / np.exp(shape.constants[LIMIT]))
        by_constant[TREND] = by_move.sum() / (1 + np.exp(shape.constants[TREND]))
        by_constant[LIMIT] = (by_move * beyond / (1 + beyond)).sum()
        return Shape(by_scale, by_blocky, self._by_warp(by_measure), by_direction, by_constant)

    def _by_warp(self, by_measure: Floats) -> Floats:
        """A piece's rise lifts the rows within it in part, and all those after it in full."""
        warps = self.shape.warps
        pieces, parts = self.shape.pieces(self.inputs)
        by_number = by_measure[:, : len(warps)]
        whole, partly = (
            np.bincount(pieces.ravel(), each.ravel(), warps.size).reshape(warps.shape)
            for each in (by_number, by_number * parts)
        )
        return partly + whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1)


def descend(start: Shape, lessons: Lessons, random: np.random.Generator) -> Shape:
    """Adam, with steps that shrink to nothing over the second half."""
    count, loss = len(lessons.targets), Loss()
    start.constants[LIMIT] = np.log(5 * lessons.shifts.std() + 1e-3)
    anchor = start._replace(directions=0 * start.directions)
    steps = int(np.clip(count // 4, FEWEST_STEPS, STEPS))
    order = np.concatenate([random.permutation(count) for _ in range(steps * BATCH // count + 1)])
    shape = start
    means = [0 * part for part in start]
    squares = [0 * part for part in start]
    for i in range(steps):
        step = Step(shape, lessons, order[i * BATCH : (i + 1) * BATCH])
        loss.follow(step.errors, step.variances, step.stakes)
        gradient = step.gradient(loss)
        for j, (part, first, pull) in enumerate(zip(shape, anchor, PULLS, strict=True)):
            drift = part - first
            if j < 2:  # all the scales together are free
                drift -= drift.mean()
            gradient[j][...] += 2 * pull * drift / count
        length = max(np.sqrt(sum(np.square(part).sum() for part in gradient)), 1)
        pace, parts = min(1, 2 * (1 - i / steps)), []
        for j, rate in enumerate(RATES):
            means[j] += 0.2 * (gradient[j] / length - means[j])
            squares[j] += 0.03 * (np.square(gradient[j] / length) - squares[j])
            mean, square = means[j] / (1 - 0.8 ** (i + 1)), squares[j] / (1 - 0.97 ** (i + 1))
            parts.append(shape[j] - pace * rate * mean / (np.sqrt(square) + 1e-8))
        shape = Shape(*parts)
    return shape
