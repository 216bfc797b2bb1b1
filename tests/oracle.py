"""k-NN regression from the definitions, one pair at a time, sharing no code with the package.

A float stands for the decimal that prints as it. Sums, gaps and counts are fractions, and roots are
taken to 70 digits, so distances tie here only if they are equal.
"""

import math
from dataclasses import dataclass, field
from decimal import Context, Decimal
from fractions import Fraction
from itertools import groupby, pairwise
from statistics import NormalDist

from hypothesis import reject

DIGITS, TIE = Context(70), Context(50)


def exact(cell):
    if cell is None or isinstance(cell, str):
        return cell
    return None if math.isnan(cell) else Fraction(str(cell))


def decimal(value):
    return DIGITS.divide(Decimal(value.numerator), Decimal(value.denominator))


def power(value, exponent):
    exponent = Fraction(exponent)
    if exponent.denominator == 1 or not value:
        return value ** math.ceil(exponent)
    if exponent == Fraction(1, 2):
        return Fraction(DIGITS.sqrt(decimal(value)))
    return Fraction(DIGITS.power(decimal(value), decimal(exponent)))


def quantile(pairs, share):
    """Of the values, each repeated by its count, interpolating between neighbors."""
    position = max(sum(count for _, count in pairs) - 1, 0) * share

    def at(place):
        for value, count in sorted(pairs):
            if place < count:
                return value
            place -= count
        return max(pairs)[0]

    place = math.floor(position)
    return at(place) + (at(place + 1) - at(place)) * (position - place)


class Column:
    def __init__(self, cells, counts, scale, period):
        self.period, self.is_text = period, any(isinstance(cell, str) for cell in cells)
        self.empty = all(cell is None for cell in cells)
        if period:
            cells = [None if cell is None else cell % period for cell in cells]
        if self.is_text:
            self.spread = int(
                not scale or len({c for c, n in zip(cells, counts, strict=True) if n}) > 1
            )
            return
        pairs = [(cell, n) for cell, n in zip(cells, counts, strict=True) if cell is not None and n]
        if not pairs:
            self.spread, self.mean, self.variance = 0, 0, 0
            return
        total = sum(n for _, n in pairs)
        self.mean = sum(cell * n for cell, n in pairs) / total
        self.variance = sum((cell - self.mean) ** 2 * n for cell, n in pairs) / total
        if not scale:
            self.spread = 1
        elif period and self.variance:
            self.spread = period / (
                power(Fraction(12), 0.5) if scale in ("standard", "sample") else 2
            )
        elif scale == "sample":
            self.spread = power(self.variance * (total / (total - 1) if total > 1 else 1), 0.5)
        elif scale == "minmax":
            self.spread = max(pairs)[0] - min(pairs)[0]
        else:
            quartiles = quantile(pairs, Fraction(3, 4)) - quantile(pairs, Fraction(1, 4))
            self.spread = (scale == "robust" and quartiles) or power(self.variance, 0.5)

    def gap(self, x, q):
        if not self.spread or self.empty:
            return Fraction(0)
        if self.is_text:
            return Fraction(x != q)
        if self.period and None in (x, q):
            return self.period / power(Fraction(12), 0.5) / self.spread
        if None in (x, q):
            square = self.variance + (self.variance if q is None else (q - self.mean) ** 2)
            return power(square, 0.5) / self.spread
        if self.period:
            return min((x - q) % self.period, (q - x) % self.period) / self.spread
        return abs(x - q) / self.spread


@dataclass
class Oracle:
    X: list
    y: list
    p: float = 2
    scale: str | None = None
    column_weights: list | None = None
    cyclic: dict = field(default_factory=dict)
    shared: bool = False  # only the columns present in both rows count
    averaged: bool = False
    sample_weight: list | None = None
    exposure: list | None = None
    decay: float = 1
    passes: object = None  # a function of a row's position and the query, for the rules

    def __post_init__(self):
        self.rows = [[exact(cell) for cell in row] for row in self.X]
        self.counts = [exact(n) for n in self.sample_weight or [1] * len(self.X)]
        self.columns = [
            Column(cells, self.counts, self.scale, exact(self.cyclic.get(j)))
            for j, cells in enumerate(zip(*self.rows, strict=True))
        ]
        self.weights = [exact(w) for w in self.column_weights or [1] * len(self.columns)]

    def distance(self, row, query):
        terms = [
            (w, column.gap(x, q))
            for w, column, x, q in zip(self.weights, self.columns, row, query, strict=True)
            if w and not (self.shared and None in (x, q))
        ]
        if self.p == math.inf:
            return max(gap for _, gap in terms)
        if not terms:
            return math.inf
        total = sum(w * power(gap, self.p) for w, gap in terms)
        if self.shared:
            total *= sum(self.weights) / sum(w for w, _ in terms)
        return power(total / (sum(self.weights) if self.averaged else 1), 1 / Fraction(self.p))

    def ranked(self, query):
        """Each distance, nearest first, with the rows at it."""
        query = [exact(cell) for cell in query]
        distances = {
            i: self.distance(row, query)
            for i, row in enumerate(self.rows)
            if self.counts[i] and (self.passes is None or self.passes(i, query))
        }
        pairs = sorted(
            (Fraction(TIE.plus(decimal(d))), i) for i, d in distances.items() if d < math.inf
        )
        return [(d, [i for _, i in tied]) for d, tied in groupby(pairs, lambda pair: pair[0])]

    def predict(self, query, k, weights="uniform", ties="average"):
        """None where `ties` is "error" and the neighbors are not unique."""
        ranked, held, chosen = self.ranked(query), 0, []
        if not ranked:
            return math.nan
        for (d, rows), (following, _) in pairwise([*ranked, (math.inf, [])]):
            if held >= k:
                break
            if following < d * (1 + Fraction(1, 10**14)):
                reject()  # they may tie by rounding, which exact arithmetic cannot judge
            t = sum(self.counts[i] for i in rows)
            s = left = min(k - held, t)
            if ties == "error" and s < t and len(rows) > 1:
                return None
            for i in rows:
                share = {"all": self.counts[i], "first": min(self.counts[i], left)}
                chosen.append((i, d, share.get(ties, self.counts[i] * s / t), (held, held + s)))
                left -= share["first"]
            held += t
        chosen = [each for each in chosen if each[2]]
        by_scheme = self._scheme(weights, chosen, self._bandwidth(ranked, k), k)
        return self._mean(chosen, by_scheme)

    def predict_within(self, query, radius, weights="uniform"):
        near = [(d, rows) for d, rows in self.ranked(query) if d <= exact(radius)]
        chosen = [(i, d, self.counts[i], None) for d, rows in near for i in rows]
        return (
            self._mean(chosen, self._scheme(weights, chosen, exact(radius), 0))
            if near
            else math.nan
        )

    def _mean(self, chosen, by_scheme):
        by_scheme = by_scheme if any(by_scheme) else [1] * len(chosen)
        exposure = self.exposure or [1] * len(self.y)
        weights = [w * c[2] * exact(exposure[c[0]]) for w, c in zip(by_scheme, chosen, strict=True)]
        return float(
            sum(w * exact(self.y[c[0]]) for w, c in zip(weights, chosen, strict=True))
            / sum(weights)
        )

    def _bandwidth(self, ranked, k):
        held, kth = 0, None
        for d, rows in ranked:
            held += sum(self.counts[i] for i in rows)
            kth = d if kth is None and held >= k else kth
            if held >= k + 1:
                return d
        return (kth or ranked[-1][0]) * (min(k, held) + 1) / min(k, held) if kth != 0 else 0

    def _scheme(self, name, chosen, h, k):
        distances = [d for _, d, _, _ in chosen]
        if name == "uniform":
            return [1] * len(chosen)
        if name == "distance":
            return (
                [int(not d) for d in distances]
                if 0 in distances
                else [1 / power(d, self.decay) for d in distances]
            )
        if name in ("rank", "optimal"):
            m = max(
                sum(
                    bool(c.spread and w and not c.empty)
                    for c, w in zip(self.columns, self.weights, strict=True)
                ),
                1,
            )
            return [_mean_over_places(name, *places, k, m) for *_, places in chosen]
        return [KERNELS[name](d / h, k) if h else 1 for d in distances]


def _mean_over_places(name, begin, end, k, m):
    def weight(i):
        if name == "rank":
            return k + 1 - i
        return Fraction(
            1 + m / 2 - m * (i ** (1 + 2 / m) - (i - 1) ** (1 + 2 / m)) / (2 * k ** (2 / m))
        )

    overlaps = {i: min(end, i) - max(begin, i - 1) for i in range(1, k + 1)}
    return sum(weight(i) * part for i, part in overlaps.items() if part > 0) / (end - begin)


KERNELS = {
    "triangular": lambda u, k: 1 - u,
    "cubic": lambda u, k: (1 - u) ** 3,
    "epanechnikov": lambda u, k: 1 - u**2,
    "biweight": lambda u, k: (1 - u**2) ** 2,
    "triweight": lambda u, k: (1 - u**2) ** 3,
    "cosine": lambda u, k: Fraction(math.cos(math.pi * u / 2)) if u < 1 else 0,
    "gaussian": lambda u, k: Fraction(
        NormalDist().pdf(u * NormalDist().inv_cdf(1 - 1 / (2 * (k + 1))))
    ),
}
