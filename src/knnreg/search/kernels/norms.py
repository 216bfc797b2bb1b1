"""What a screen computes in place of the distance: a cheap total that orders rows alike.

Each norm is a type, so that one kernel source is compiled, and cached, once for each.
"""

import math
from typing import Any, NamedTuple

from numba.extending import overload

from knnreg.search.kernels.jit import INLINE_OPTIONS, inline
from knnreg.search.kernels.simd import (
    Vector,
    exponent,
    filled,
    maximum,
    minimum,
    multiply_add,
    nearest_whole,
    power_of_two,
    square_root,
)

POWER_ERROR = 1e-4  # relative error of `power`, for p up to MAX_POWER
MAX_POWER = 8.0
POWER_RANGE = 100.0  # `power` holds its results between 2 ** -100 and 2 ** 100


class Manhattan(NamedTuple):
    p: float


class Euclidean(NamedTuple):
    p: float


class Chebyshev(NamedTuple):
    p: float


class Minkowski(NamedTuple):
    p: float


Norm = Manhattan | Euclidean | Chebyshev | Minkowski


@inline
def power(base: Vector, p: float) -> Vector:
    """`base ** p` as `2 ** (p * log2(base))`, from the series for atanh and exp."""
    base = abs(base)  # the sign of -0.0 would pass for part of its exponent
    whole = exponent(base)
    mantissa = maximum(base * power_of_two(whole * -1.0), 1.0)
    t = (mantissa - 1.0) / (mantissa + 1.0)
    series = filled(base, 1 / 9)
    for coefficient in (1 / 7, 1 / 5, 1 / 3, 1.0):
        series = multiply_add(series, t * t, coefficient)
    log = multiply_add(series * t, 2 / math.log(2), whole) * p
    log = minimum(maximum(log, -POWER_RANGE), POWER_RANGE)
    whole = nearest_whole(log)
    rest = (log - whole) * math.log(2)
    series = filled(base, 1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, rest, coefficient)
    return series * power_of_two(whole)


def accumulate(norm: Norm, total: Vector, gap: Vector) -> Vector:
    """The total after one more gap, which is not negative."""


def combine(norm: Norm, total: Vector, term: float) -> Vector:
    """The total after one more gap, which alone would have the total `term`."""


def length_of(norm: Norm, total: Vector) -> Vector:
    """The distance that a total stands for, if p is 1 or more."""


def widen(norm: Norm, total: float, margin: float, stretch: float) -> float:  # type: ignore[empty-body]
    """The total whose length is `(length + margin) * stretch`.

    The length is the distance, or below p = 1 its p-th power: either obeys the triangle inequality.
    """


@overload(accumulate, jit_options=INLINE_OPTIONS, strict=False)
def _accumulate(norm: Any, total: Any, gap: Any) -> Any:
    return {
        Manhattan: lambda norm, total, gap: total + gap,
        Euclidean: lambda norm, total, gap: multiply_add(gap, gap, total),
        Chebyshev: lambda norm, total, gap: maximum(total, gap),
        Minkowski: lambda norm, total, gap: total + power(gap, norm.p),
    }[norm.instance_class]


@overload(combine, jit_options=INLINE_OPTIONS, strict=False)
def _combine(norm: Any, total: Any, term: Any) -> Any:
    if norm.instance_class is Chebyshev:
        return lambda norm, total, term: maximum(total, term)
    return lambda norm, total, term: total + term


@overload(length_of, jit_options=INLINE_OPTIONS, strict=False)
def _length_of(norm: Any, total: Any) -> Any:
    return {
        Euclidean: lambda norm, total: square_root(total),
        Minkowski: lambda norm, total: power(total, 1 / norm.p),
    }.get(norm.instance_class, lambda norm, total: total)


@overload(widen, jit_options=INLINE_OPTIONS, strict=False)
def _widen(norm: Any, total: Any, margin: Any, stretch: Any) -> Any:
    if norm.instance_class is Euclidean:
        return lambda norm, total, margin, stretch: ((math.sqrt(total) + margin) * stretch) ** 2
    if norm.instance_class is Minkowski:
        return lambda norm, total, margin, stretch: (
            ((total ** (1 / max(norm.p, 1.0)) + margin) * stretch) ** max(norm.p, 1.0)
        )
    return lambda norm, total, margin, stretch: (total + margin) * stretch
