"""The additive model: a sum of one effect for each column, fitted by ridge regression.

The penalties are those of a Bayesian model with a variance for each shape in each column, found by
MacKay's updates. A column that does not help gets a variance, and so an effect, near 0.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.link import POWERS, Link
from knnreg.adjustment.shortlist import unpromising
from knnreg.adjustment.terms import BUMPS, LINE, Design, Term, design, plan_terms, shapes
from knnreg.arrays import Floats, Ints
from knnreg.caching import cached
from knnreg.search.blas import one_blas_thread
from knnreg.tables.dataset import Dataset

CELLS = 1 << 20  # of a dense design, at once
KEPT_CELLS = 1 << 23
MANY_ROWS, SPARSE = 20_000, 20  # beyond these rows, and slots for each entry, sparse products pay
JUDGES = 4000  # rows whose leave-one-out errors choose the link
# Any link fits one steady rise, but they part beyond the range. So a root or a logarithm must gain
# this many rows' worth of error.
PLAIN_PREFERRED = 2.5
POOLING = 1.0  # how many coefficients' worth of pull a variance feels toward its family's


@dataclass
class Influence:
    """What it takes to remove one row from the fit, with the knots and penalties held fixed."""

    covariance: Floats  # of the slots' heights
    center: Floats  # the mean row of the design
    masses: Floats  # those above 0 have a mean of 1
    kept: tuple[Design, Floats] | None = None  # `removals` of every row, if the table is small
    fallen: Floats | None = None  # and their `falls`


@dataclass(frozen=True)
class Trend:
    link: Link
    terms: Sequence[Term]
    heights: Floats  # of every slot; each column's effect has a mean of 0
    mean: float
    influence: Influence | None = None  # None: the rows to be left out had no part in the fit

    @cached
    def spans(self) -> list[slice]:
        return _spans(self.terms)

    @cached
    def active(self) -> list[int]:
        """The columns that have an effect. Designs, and an `Influence`, have their slots alone."""
        return _active(self.terms)

    @cached
    def _active_heights(self) -> Floats:
        return np.concatenate([self.heights[self.spans[j]] for j in self.active])

    @property
    def width(self) -> int:
        """Of a design."""
        return len(self._active_heights)

    def effect(self, column: int, values: Floats) -> Floats:
        return self.terms[column].values(self.heights[self.spans[column]], values[:, column])

    def effects(self, values: Floats) -> Floats:
        effects = np.zeros((len(values), len(self.terms)))
        for j in self.active:
            effects[:, j] = self.effect(j, values)
        return effects

    def estimates(self, values: Floats) -> Floats:
        """On the scale of the link."""
        return sum((self.effect(j, values) for j in self.active), np.array(self.mean))

    def _design(self, values: Floats) -> Design:
        return design([self.terms[j] for j in self.active], values.take(self.active, axis=1))

    def total(self, effects: Floats) -> Floats:
        """The same bits as `estimates`, from the effects."""
        return sum(effects.T[self.active], np.array(self.mean))

    def removals(self, values: Floats, targets: Floats, rows: Ints) -> tuple[Design, Floats]:
        """For some training rows, their design, and how far the heights fall without each."""
        influence = self.influence
        assert influence is not None
        if not self._small(values):
            return self._removals(values, targets, rows)
        if influence.kept is None:
            influence.kept = self._removals(values, targets, np.arange(len(values)))
        own, removed = influence.kept
        return own.take(rows), removed.take(rows, axis=0)

    def _small(self, values: Floats) -> bool:
        """Tuning asks for each row several times, so what is found is kept if there is room."""
        return len(values) * self.width <= KEPT_CELLS

    def _removals(self, values: Floats, targets: Floats, rows: Ints) -> tuple[Design, Floats]:
        """By the Sherman-Morrison formula. The fall in the mean is put in the first column's."""
        assert self.influence is not None
        center, masses = self.influence.center, self.influence.masses
        own = self._design(values[rows])
        if not masses[rows].any():
            return own, np.zeros((len(rows), self.width))
        moved = (own.dense() - center) @ self.influence.covariance
        moved[:, : self.terms[self.active[0]].slots] += (1 / masses.sum() - moved @ center)[:, None]
        leverages = np.minimum(own.times(moved) * masses[rows], 1 - 1e-9)
        estimates = self.mean + (self._active_heights.take(own.slots) * own.parts).sum(axis=1)
        errors = self.link.forward(targets[rows]) - estimates
        moved *= (errors * masses[rows] / (1 - leverages))[:, None]
        return own, moved

    def design(self, values: Floats, rows: Ints) -> Design:
        """Of some training rows."""
        kept = self.influence and self.influence.kept
        return kept[0].take(rows) if kept else self._design(values[rows])

    def falls(self, values: Floats, targets: Floats, rows: Ints) -> Floats:
        """For some training rows, how far each column's effect, then the estimate, falls there."""
        influence = self.influence
        if influence is None:
            return np.zeros((len(rows), len(self.terms) + 1))
        if not self._small(values):
            return self._falls(values, targets, rows)
        if influence.fallen is None:
            influence.fallen = self._falls(values, targets, np.arange(len(values)))
        return influence.fallen.take(rows, axis=0)

    def _falls(self, values: Floats, targets: Floats, rows: Ints) -> Floats:
        assert self.influence is not None
        falls = np.zeros((len(rows), len(self.terms) + 1))
        starts = [span.start for span in _spans([self.terms[j] for j in self.active])]
        for part in chunks(len(rows), self.width):
            own, removed = self.removals(values, targets, rows[part])
            by_slot = removed * (own.dense() - self.influence.center)
            falls[part, self.active] = np.add.reduceat(by_slot, starts, axis=1)
            falls[part, -1] = own.times(removed)
        return falls


def _spans(terms: Sequence[Term]) -> list[slice]:
    ends = np.cumsum([term.slots for term in terms]).tolist()
    return [slice(end - term.slots, end) for end, term in zip(ends, terms, strict=True)]


def _active(terms: Sequence[Term]) -> list[int]:
    """There is always one, if only to hold the mean."""
    return [j for j, term in enumerate(terms) if len(term.knots)] or [0]


def chunks(rows: int, width: int) -> Iterator[slice]:
    step = max(1, CELLS // width)
    return (slice(start, start + step) for start in range(0, rows, step))


@one_blas_thread()
def fit_trends(
    data: Dataset, periods: Floats, powers: Sequence[float | None], ignored: Sequence[int]
) -> list[Trend]:
    """One for each target. Where a power is None, leave-one-out error chooses it."""
    whole, data = data, data.weighted
    masses = whole.row_masses
    masses = masses / masses[masses > 0].mean()
    terms = plan_terms(data.schema, data.values, periods, {*ignored, *unpromising(data)})
    active, spans = _active(terms), _spans(terms)
    fitted = [terms[j] for j in active]
    values = data.values.take(active, axis=1)
    slots = np.concatenate([np.arange(spans[j].start, spans[j].stop) for j in active])
    # The plain scale comes first: the others start from its variances.
    links = [_links(y, power) for y, power in zip(data.targets, powers, strict=True)]
    outputs = [
        link.forward(y) for y, some in zip(data.targets, links, strict=True) for link in some
    ]
    sums = _sums(fitted, values, np.transpose(outputs), masses[masses > 0])
    regression = _Regression(fitted, values, sums)
    numbers = iter(range(len(outputs)))
    judges, trends = whole.sample(JUDGES, np.random.default_rng(0)), []
    for y, some, power in zip(whole.targets, links, powers, strict=True):
        fits, start = [], None
        for link in some:
            heights = np.zeros(spans[-1].stop)
            heights[slots], mean, covariance, variances = regression.solve(next(numbers), start)
            fits.append(
                Trend(link, terms, heights, mean, Influence(covariance, sums.center, masses))
            )
            start = variances if start is None else start
        if power is None and len(fits) > 1:
            errors = [_error(each, whole.values, y, judges) for each in fits]
            errors[0] *= 1 - PLAIN_PREFERRED / len(judges)
            fits = [fits[int(np.argmin(errors))]]
        trends.append(fits[-1])
    return trends


def _error(trend: Trend, values: Floats, targets: Floats, rows: Ints) -> float:
    """Leave-one-out, after a straight line has taken out the bias of returning from the link."""
    estimates = trend.estimates(values[rows]) - trend.falls(values, targets, rows)[:, -1]
    link = trend.link
    x, y = (
        each / link.unit
        for each in (np.clip(link.back(estimates), link.low, link.high), targets[rows])
    )
    x, y = x - x.mean(), y - y.mean()
    return float(y @ y) - max(float(x @ y), 0) ** 2 / max(float(x @ x), 1e-300)


def _links(targets: Floats, power: float | None) -> list[Link]:
    """The plain one, and then any others to try."""
    if power is None:
        powers = POWERS if targets.min() >= 0 else POWERS[:1]
    else:
        powers = (1.0,) if power == 1 else (1.0, power)
    return [Link.of(targets, each) for each in powers]


class _Sums(NamedTuple):
    """Of the design and the outputs, both centered."""

    rows: int
    center: Floats
    means: Floats
    gram: Floats
    products: Floats
    squares: Floats


def _sums(terms: Sequence[Term], values: Floats, outputs: Floats, masses: Floats) -> _Sums:
    rows = len(values)
    width = sum(term.slots for term in terms)
    means = masses @ outputs / rows
    gram, center = np.zeros((width, width)), np.zeros(width)
    roots, products = np.sqrt(masses), np.zeros((width, len(means)))
    weighted = (outputs - means) * roots[:, None]
    entries = sum(1 if term.is_category else 2 for term in terms)
    sparse = rows > MANY_ROWS and width > SPARSE * entries
    for part in chunks(rows, 4 * entries if sparse else width):
        some = design(terms, values[part])
        some = some._replace(parts=some.parts * roots[part, None])
        matrix: Any = some.compressed() if sparse else some.dense()
        gram += (matrix.T @ matrix).toarray() if sparse else matrix.T @ matrix
        products += matrix.T @ weighted[part]
        center += roots[part] @ matrix / rows
    gram -= rows * center * center[:, None]
    return _Sums(rows, center, means, gram, products, np.square(weighted).sum(axis=0))


class _Regression:
    def __init__(self, terms: Sequence[Term], values: Floats, sums: _Sums) -> None:
        from scipy.linalg import block_diag

        found = [shapes(term, column) for term, column in zip(terms, values.T, strict=True)]
        flat = [shape for some in found for shape in some]
        self.families = np.array([family for family, _ in flat], int)
        self.groups = np.arange(len(flat)).repeat([matrix.shape[1] for _, matrix in flat])
        blocks = [
            np.hstack([np.zeros((term.slots, 0)), *(matrix for _, matrix in some)])
            for term, some in zip(terms, found, strict=True)
        ]
        self.basis, self.sums = block_diag(*blocks), sums
        self.gram = self.basis.T @ sums.gram @ self.basis
        self.owners = np.arange(len(terms)).repeat([term.slots for term in terms])

    def solve(self, output: int, variances: Floats | None) -> tuple[Floats, float, Floats, Floats]:
        """The heights, the mean, the covariance and the variances, from a start for the last."""
        from scipy.linalg import lapack

        sums, families, groups = self.sums, self.families, self.groups
        mean, squares = float(sums.means[output]), sums.squares[output]
        if not len(groups) or squares < 1e-24 * sums.rows:
            return np.zeros(len(sums.center)), mean, np.zeros(sums.gram.shape), variances  # type: ignore[return-value]
        products, rounds = self.basis.T @ sums.products[:, output], 4
        if variances is None:
            variances = np.select([families == LINE, families == BUMPS], [1, 0.02], 0.2)
            rounds = 10
        for left in range(rounds, -1, -1):
            scales = np.sqrt(variances[groups])
            system = self.gram * scales * scales[:, None]
            system[np.diag_indices_from(system)] += 1 + 1e-13 * system.diagonal().max()
            root = lapack.dtrtri(lapack.dpotrf(system.T, lower=1, overwrite_a=1)[0], lower=1)[0]
            whitened = root @ (products * scales)
            coefficients = whitened @ root * scales
            if not left:
                break
            noise = max(squares - whitened @ whitened, 1e-12 * squares) / sums.rows
            freedom = np.maximum(np.bincount(groups, 1 - np.einsum("ij,ij->j", root, root)), 0)
            usual = np.bincount(families, np.log(variances)) / np.maximum(np.bincount(families), 1)
            explained = np.bincount(groups, coefficients**2) / noise
            variances = (explained + POOLING * np.exp(usual[families])) / (freedom + POOLING)
            variances = np.clip(variances, 1e-8, 1e7)
        heights, factor = self.basis @ coefficients, (self.basis * scales) @ root.T
        heights -= np.bincount(self.owners, heights * sums.center)[self.owners]
        return heights, mean, factor @ factor.T, variances
