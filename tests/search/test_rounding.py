"""The bounds behind ties, against the decimals that were meant."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knnreg.distance.minkowski import Metric, Pair, distance, input_rounding
from knnreg.distance.rounding import (
    Tolerance,
    absolute_tolerance,
    reach,
    relative_tolerance,
    slack,
    snap,
)

decimals = st.decimals(-(10**7), 10**7, places=3).map(Fraction)


@given(decimals)
def test_input_rounding_covers_the_decimal_and_is_0_for_whole_numbers(number):
    bound = Fraction(float(input_rounding(float(number))))
    assert abs(Fraction(float(number)) - number) <= bound <= abs(number) / 2**52
    assert (bound == 0) == (number.denominator == 1)


@given(st.lists(st.tuples(decimals, decimals), min_size=1, max_size=6), st.sampled_from([1, 2]))
def test_the_true_distance_is_within_the_slack_and_the_slack_within_reach(cells, p):
    row, query = np.array(cells, float).T
    zeros, ones = np.zeros(len(row)), np.ones(len(row))
    metric = Metric(float(p), zeros.astype(int), ones, zeros, zeros, ones * np.inf, np.empty(0))
    pair = Pair(row, query, ones, None, False)
    tolerance = Tolerance(absolute_tolerance(metric, query, ones), relative_tolerance(metric))
    computed = float(distance(metric, pair, False))
    allowed = Fraction(float(slack(metric, pair, computed, tolerance)))
    low, high = max(Fraction(computed) - allowed, 0), Fraction(computed) + allowed
    assert low**p <= sum(abs(x - q) ** p for x, q in cells) <= high**p
    assert computed + 2 * allowed <= reach(tolerance, computed)
    assert allowed <= 1e-14 * np.abs([row, query]).sum()


@pytest.mark.parametrize(
    ("distances", "slacks", "expected"),
    [
        ([1, 1.1, 2], [0.06] * 3, [1, 1, 2]),
        ([1, 1.1, 2], [0.04] * 3, [1, 1.1, 2]),
        ([1, 1.1, 1.2, 1.3], [0.06] * 4, [1, 1, 1.2, 1.2]),  # a chain does not grow
        ([1, 1.1, 1.1], [0, 0, 0.2], [1, 1, 1]),  # equal distances move as one
        ([1, np.inf], [0, np.inf], [1, np.inf]),
    ],
)
def test_tied_distances_take_the_value_of_the_nearest(distances, slacks, expected):
    snap(distances, slacks, len(distances))
    assert distances == expected
