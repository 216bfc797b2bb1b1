"""Local linear adjustment: a ridge regression among each query's own neighbors."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Flags, Floats, Ints
from knnreg.segments import Segments

AXES = 12  # slopes are fitted along at most this many principal axes of the numeric columns


class Winsor(NamedTuple):
    """Holds each column near the bulk of its training values, so that no outlier runs wild."""

    low: Floats
    high: Floats
    center: Floats
    deviation: Floats

    @classmethod
    def of(cls, values: Floats) -> "Winsor":
        figures = np.zeros((4, values.shape[1]))
        for j, column in enumerate(values.T):
            ordered = np.sort(column[~np.isnan(column)])
            if len(ordered):
                first, center, last = np.quantile(ordered, [0.01, 0.5, 0.99])
                room = (last - first) / 2 or np.inf
                low = max(first - room, ordered[0])
                high = min(last + room, ordered[-1])
                unit = (high - low) or 1.0
                deviation = ((np.clip(ordered, low, high) - low) / unit).std() * unit
                figures[:, j] = low, high, center, deviation
        return cls(*figures)

    def standardized(self, values: Floats) -> Floats:
        """Gaps stay gaps."""
        deviation = np.where(self.deviation > 0, self.deviation, np.inf)
        return (np.clip(values, self.low, self.high) - self.center) / deviation


class Axes(NamedTuple):
    columns: Ints
    winsor: Winsor
    matrix: Any  # from the standardized columns to the axes; None until they are `oriented`

    def oriented(self, values: Floats, importance: Floats) -> "Axes":
        """A column that matters more to the distance is allowed a steeper slope."""
        columns, importance = self.columns, importance[self.columns]
        if not len(columns):
            return self._replace(matrix=np.zeros((0, 1)))
        scales = (importance + (importance.mean() or 1) / 100) ** 0.75
        if len(columns) <= AXES:
            return self._replace(matrix=np.diag(scales))
        scaled = self.standardized(values) * scales
        axes = np.linalg.eigh(np.cov(scaled.T, ddof=0))[1][:, -AXES:]
        return self._replace(matrix=np.ascontiguousarray(scales[:, None] * axes))

    def standardized(self, values: Floats) -> Floats:
        return np.nan_to_num(self.winsor.standardized(values.take(self.columns, axis=1)))

    def positions(self, values: Floats) -> Floats:
        return np.einsum("ij,jk->ik", self.standardized(values), self.matrix)


def local_slopes(
    segments: Segments, offsets: Floats, weights: Floats, residuals: Floats, ridges: Sequence[float]
) -> Floats:
    """The slopes for each ridge and query. `offsets` lead from the query to each neighbor.

    The penalty grows with the neighbors' spread and with their distance from the query, so slopes
    shrink where they would have to be extrapolated.
    """
    axes = offsets.shape[1]
    slopes = np.empty((len(ridges), len(segments), axes))
    for queries, places, real in _rectangles(segments):
        shares = weights.take(places) * real
        shares /= shares.sum(axis=1, keepdims=True)
        points = offsets.take(places, axis=0)
        centers = shares[:, None] @ points
        points -= centers
        weighted = (points * shares[..., None]).transpose(0, 2, 1)
        gram = weighted @ points
        products = weighted @ residuals.take(places)[..., None]
        size = (np.trace(gram, axis1=1, axis2=2) + np.square(centers).sum(axis=(1, 2))) / axes
        penalty = np.eye(axes) * (size + 1e-12)[:, None, None]
        for i, ridge in enumerate(ridges):
            slopes[i, queries] = np.linalg.solve(gram + ridge * penalty, products)[..., 0]
    return slopes


def _rectangles(segments: Segments) -> Iterator[tuple[Ints, Ints, Flags]]:
    """Segments of like length, padded. A width depends on one length, so batches change no bit."""
    lengths = segments.lengths
    steps = 1 << np.maximum(np.frexp(lengths)[1] - 3, 2)
    widths = -(-lengths // steps) * steps
    for width in np.unique(widths):
        queries = np.flatnonzero(widths == width)
        last, steps = lengths[queries, None] - 1, np.arange(width)
        yield queries, segments.starts[queries, None] + np.minimum(steps, last), steps <= last
