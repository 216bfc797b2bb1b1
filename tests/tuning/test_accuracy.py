"""Accuracy on seeded tables. Each limit is a few percent above the error that the default has."""

import numpy as np
import pandas as pd
import pytest

from knnreg import KNeighborsRegressorCV


def friedman(random, rows):
    X = random.random((rows, 10))
    a, b, c, d, e = X.T[:5]
    return X, 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e, 0.5


def ridge_across_the_axes(random, rows):
    X = random.normal(size=(rows, 6))
    return X, np.sin(X @ [1, -1, 0.5, 0.5, 0, 0]) + np.tanh(X[:, 4] - X[:, 0]), 0.1


def steps(random, rows):
    X = random.random((rows, 5))
    return X, (X[:, 0] > 0.3) * (1 + 2.0 * (X[:, 1] > 0.6)) + (X[:, 2] > 0.5), 0.2


def prices(random, rows):
    town, area = random.integers(0, 12, rows), random.lognormal(0, 0.4, rows)
    X = pd.DataFrame({"town": town.astype(str), "area": area, "age": random.uniform(0, 80, rows)})
    return X, area ** (0.6 + town % 3 / 4) * np.exp(np.sin(town) / 2 - X.age.to_numpy() / 200), 0.1


def mostly_noise(random, rows):
    X = random.normal(size=(rows, 8))
    return X, X[:, 0] / 2, 1.0


@pytest.mark.parametrize(
    ("table", "rows", "limit"),
    [
        (friedman, 800, 1.32),
        (ridge_across_the_axes, 1200, 1.34),
        (steps, 800, 1.49),
        (prices, 600, 1.15),
        (mostly_noise, 200, 1.07),
    ],
)
def test_the_error_does_not_grow(table, rows, limit):
    random = np.random.default_rng(0)
    (X, truth, noise), (queries, wanted, _) = table(random, rows), table(random, 2000)
    model = KNeighborsRegressorCV().fit(X, truth + noise * random.normal(size=rows))
    error = np.sqrt(np.mean((model.predict(queries) - wanted) ** 2) / noise**2 + 1)
    assert error < limit  # over that of the true function
