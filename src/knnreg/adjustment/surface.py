"""A curved surface through each query's neighbors: a Gaussian process, by ordinary kriging.

Targets are on the scale of the link, in standard deviations. Each is first moved by the trend.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knnreg.adjustment.inputs import Inputs, Layout
from knnreg.arrays import Flags, Floats, Ints
from knnreg.errors import SettingError
from knnreg.neighbors.neighbors import Neighbors

if TYPE_CHECKING:
    from knnreg.search.kernels.kriging import Covariance, Kriged, Sites

MOST_NEIGHBORS = 64
PIECES = 12  # of a number's warp
NUGGET = 1e-8  # of the covariance; with this much noise, equal rows leave it positive definite
ABSENT = 1e30  # the noise of a place that no neighbor fills

# The constants. The first four, the noise and the limit are logarithms, and the trend's is a logit.
SIZES = slice(4)
NOISE, NOISE_BY_LEVEL, NOISE_BY_MISFIT, TREND, LIMIT, CONSTANTS = range(4, 10)


class Known(NamedTuple):
    """Training rows, for one target."""

    points: Floats
    targets: Floats
    noise: Floats


class Local(NamedTuple):
    """The surfaces of some queries. Arrays are (queries, neighbors)."""

    sites: "Sites"
    noise: Floats
    moves: Floats  # by the trend
    targets: Floats  # after those
    kriged: "Kriged"

    @property
    def estimates(self) -> Floats:
        return (self.kriged.weights * self.targets).sum(axis=1)

    @property
    def adjusted(self) -> Floats:
        """Each target, moved along the surface: the estimate plus the neighbor's own residual."""
        return self.estimates[:, None] + self.noise * self.kriged.loadings


class Shape(NamedTuple):
    """All that is learned of one target's surfaces."""

    scales: Floats  # logarithms: for each measure, then each code
    blocky: Floats  # added to those, for the part of the covariance that sums plain gaps
    warps: Floats  # (numbers, PIECES): the rise that is added over each piece of the ranks
    directions: Floats  # (measures, directions): sums of measures that are compared too
    constants: Floats

    def pieces(self, inputs: Inputs) -> tuple[Ints, Floats]:
        """Where each number is in the flattened warps, and how far along that piece."""
        along = np.minimum(inputs.ranks * PIECES, PIECES - 1e-9)
        pieces = along.astype(np.intp)
        return pieces + np.arange(len(self.warps)) * PIECES, along - pieces

    def points(self, inputs: Inputs) -> Floats:
        """The warped measures, the codes, and then the directions."""
        pieces, parts = self.pieces(inputs)
        measures = inputs.measures.copy()
        before = self.warps.cumsum(axis=1) - self.warps
        measures[:, : len(self.warps)] += before.take(pieces) + self.warps.take(pieces) * parts
        # Unlike a matrix product, this gives a row the same bits in a batch of any size.
        along = np.einsum("ij,kj->ik", measures, np.ascontiguousarray(self.directions.T))
        return np.hstack([measures, inputs.codes, along])

    def covariance(self) -> "Covariance":
        from knnreg.search.kernels.kriging import Covariance

        measures, directions = self.directions.shape
        width = len(self.scales)
        caps = np.full(width + directions, np.inf)
        caps[measures:width] = 1
        of_squares = np.append(np.exp(2 * self.scales), np.ones(directions))
        of_gaps = np.append(np.exp(self.scales + self.blocky) / width**0.25, np.zeros(directions))
        return Covariance(of_squares, of_gaps, caps, np.exp(self.constants[SIZES]))

    def noise(self, terms: Floats, masses: Floats) -> Floats:
        """From `noise_terms`. A row that stands for more rows has less."""
        variances = np.exp(np.einsum("ij,j->i", terms, self.constants[NOISE:TREND]))
        floor = NUGGET * np.exp(self.constants[:3]).sum()
        return np.minimum(variances / np.maximum(masses, 1 / ABSENT), ABSENT) + floor

    def moves(self, shifts: Floats) -> Floats:
        """A share of the trend's shifts, which levels off as they pass the limit."""
        share = 1 / (1 + np.exp(-self.constants[TREND]))
        limit = np.exp(self.constants[LIMIT])
        return share * shifts / np.hypot(1, shifts / limit)

    def fit(
        self, known: Known, queries: Floats, ids: Ints, present: Flags, shifts: Floats
    ) -> Local:
        from knnreg.search.kernels.kriging import Kriged, Sites, krige, room_for

        sites = Sites(queries, np.require(known.points, requirements="W"), ids)
        noise = np.where(present, known.noise.take(ids), ABSENT)
        moves = self.moves(shifts)
        targets = known.targets.take(ids) + moves
        kriged = Kriged(np.empty(ids.shape), np.empty(ids.shape), np.empty(len(ids)))
        krige(self.covariance(), sites, noise, targets, kriged, room_for(sites))
        return Local(sites, noise, moves, targets, kriged)

    def slopes(self, query: Floats, rows: Floats, loadings: Floats) -> Floats:
        """For each neighbor, mean slopes by measure and code from it to the query.

        Times the differences, they add up to the rise of the surface. The covariance depends only
        on two sums over the coordinates, so its secants split that rise in no particular order.
        """
        of_squares, of_gaps, caps, (smooth, blocky, rough, rate) = self.covariance()
        ours, theirs = (np.minimum(np.abs(x - rows), caps) for x in (query, rows[:, None]))
        (s0, a0), (s1, a1) = ((gaps**2 @ of_squares, gaps @ of_gaps) for gaps in (ours, theirs))
        r0, r1 = np.sqrt(s0), np.sqrt(s1)
        by_root = rough * rate / ((1 + rate * r0) * (1 + rate * r1) * (r0 + r1 + 1e-30))
        by_square = -loadings * (smooth / ((1 + s0) * (1 + s1)) + by_root)
        by_gap = -loadings * blocky / ((1 + a0) * (1 + a1))
        rises = np.einsum("il,ilj->ij", by_square, ours**2 - theirs**2) * of_squares
        rises += np.einsum("il,ilj->ij", by_gap, ours - theirs) * of_gaps
        slopes = np.divide(rises, query - rows, out=np.zeros(rises.shape), where=query != rows)
        width = len(self.scales)
        slopes[:, : len(self.directions)] += slopes[:, width:] @ self.directions.T
        return slopes[:, :width]


def noise_terms(inputs: Inputs, misfits: Floats | float) -> Floats:
    """Noise may follow the trend's estimate, and how far the row's target is from that."""
    terms = np.ones((len(inputs.measures), 3))
    terms[:, 1] = np.clip(inputs.measures[:, -1], -2.5, 2.5)
    terms[:, 2] = np.log1p(misfits**2 / 4)
    return terms


def innermost(neighbors: Neighbors, rows: int) -> tuple[Ints, Flags]:
    """The places of each query's first `rows` as a rectangle, and which of them are filled.

    Rows that tie with the next are left out, so that their order cannot matter.
    """
    segments = neighbors.segments
    distances = neighbors.distances
    size = min(rows, MOST_NEIGHBORS)
    edges = np.where(neighbors.hold(rows + 1), neighbors.kth_distance(rows + 1), np.inf)
    following = distances.take(segments.place_of(size + 1, None))
    edges = np.minimum(edges, np.where(segments.lengths > size, following, np.inf))
    places = segments.starts[:, None] + np.arange(size)
    present = places < segments.bounds[1:, None]
    present &= distances.take(places, mode="clip") < edges[:, None]
    return np.where(present, places, places[:, :1]), present


class Surface(NamedTuple):
    """The setting `adjust["surface"]`."""

    share: float  # of the weight, that follows the surface
    rows: int  # the nearest, among which it is fitted
    layout: Layout
    shapes: list[Shape]  # one for each target

    @classmethod
    def of(cls, setting: Any) -> "Surface":
        try:
            layout = Layout(**{name: [*map(int, setting[name])] for name in Layout._fields})
            shapes = [_shape(each, layout) for each in setting["shapes"]]
            surface = cls(float(setting["share"]), int(setting["rows"]), layout, shapes)
            if 0 < surface.share <= 1 and surface.rows > 0 and shapes:
                return surface
        except (LookupError, TypeError, ValueError, OverflowError):
            pass
        raise SettingError('adjust["surface"] must be as tuning gave it, in best_params_.')

    def setting(self) -> dict[str, Any]:
        shapes = [
            {name: part.round(5).tolist() for name, part in shape._asdict().items()}
            for shape in self.shapes
        ]
        return {"share": self.share, "rows": self.rows, **self.layout._asdict(), "shapes": shapes}


def _shape(setting: Mapping[str, Any], layout: Layout) -> Shape:
    """The kernels trust these sizes."""
    measures = len(layout.sources) + 1
    width = measures + len(layout.levels)
    sizes = (width,), (width,), (len(layout.numbers), PIECES), (measures, -1), (CONSTANTS,)
    parts = [np.array(setting[name], float) for name in Shape._fields]
    if not all((np.abs(part) < 100).all() for part in parts):
        raise ValueError("out of range")
    return Shape(*(part.reshape(size) for part, size in zip(parts, sizes, strict=True)))
