"""The trend, the slopes and the learned distance, worked again from the manual's definitions.

Nothing here shares code with the package, and every system is solved whole.
"""

import numpy as np
import pytest

from knnreg import KNeighborsRegressor


def table(seed, rows=90):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.random((rows + 8, 2)) * [1, 50], random.integers(0, 4, rows + 8)])
    y = np.exp(
        np.sin(4 * X[:, 0]) + X[:, 1] / 40 + X[:, 2] ** 2 / 9 + random.normal(size=len(X)) / 9
    )
    return X[:rows], y[:rows], X[rows:]


def mid_ranks(column, at):
    return np.array([(column < each).mean() + (column == each).mean() / 2 for each in at])


def trend_effects(X, y, link=abs):
    """A Gaussian process with a kernel for each shape, whose variances follow MacKay's updates."""
    shapes = []  # each: its family, its column, and the features of any cells
    for j in (0, 1):
        count = int(len(X) ** 0.5 / 1.5)
        knots = np.sort(X[:, j])[np.linspace(0, len(X) - 1, count).round().astype(int)]
        places = (mid_ranks(X[:, j], knots) + np.linspace(0, 1, count)) / 2
        apart = np.abs(places[:, None] - places) * 12**0.5
        curves = np.linalg.cholesky((1 + apart) * np.exp(-apart))
        for family, heights in (("line", knots[:, None] / X[:, j].std()), ("curve", curves)):
            shapes.append(
                (
                    family,
                    j,
                    lambda x, k=knots, h=heights: np.transpose(
                        [np.interp(x, k, each) for each in h.T]
                    ),
                )
            )
    shapes.append(("level", 2, lambda x: 1.0 * (x[:, None] == np.arange(4))))
    means = [features(X[:, j]).mean(axis=0) for _, j, features in shapes]
    blocks = [
        features(X[:, j]) - mean for (_, j, features), mean in zip(shapes, means, strict=True)
    ]
    families = np.array([family for family, _, _ in shapes])
    variances = np.where(families == "line", 1, 0.2)
    # Ten updates on the plain scale, four more on any other, and a last solve.
    for output in [y] * 10 + [link(y)] * (1 if link is abs else 5):
        centered = output - output.mean()
        kernels = [v * block @ block.T for v, block in zip(variances, blocks, strict=True)]
        inverse = np.linalg.inv(sum(kernels) + np.eye(len(X)))
        slopes = [v * b.T @ inverse @ centered for v, b in zip(variances, blocks, strict=True)]
        noise = centered @ inverse @ centered / len(X)
        usual = np.exp([np.log(variances[families == family]).mean() for family in families])
        freedom = np.array([np.trace(inverse @ kernel) for kernel in kernels])
        variances = (np.array([each @ each for each in slopes]) / noise + usual) / (freedom + 1)

    def effects(rows):
        found = np.zeros(rows.shape)
        for (_, j, features), mean, each in zip(shapes, means, slopes, strict=True):
            found[:, j] += (features(rows[:, j]) - mean) @ each
        return found

    return effects


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("power", "forward", "back"), [(1, abs, abs), (0, np.log, np.exp)])
def test_the_trend_moves_each_neighbor_by_its_difference(seed, power, forward, back):
    X, y, Q = table(seed)
    model = KNeighborsRegressor(6, categorical=[2], adjust={"additive": 0.8, "power": power})
    rows, effects = model.fit(X, y).kneighbors(Q)[1], trend_effects(X, y, forward)
    shifts = effects(Q).sum(axis=1)[:, None] - effects(X).sum(axis=1)[rows]
    moved = forward(y)[rows] + 0.8 * shifts
    expected = (moved if power else back(moved)).mean(axis=1).clip(y.min(), y.max())
    np.testing.assert_allclose(model.predict(Q), expected, rtol=1e-7)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ridge", [1e-4, 0.3])
def test_the_slopes_are_a_weighted_ridge_regression_among_the_neighbors(seed, ridge):
    X, y, Q = table(seed)
    X, Q = X[:, :2], Q[:, :2].clip(X[:, :2].min(axis=0), X[:, :2].max(axis=0))
    model = KNeighborsRegressor(15, scale="standard", weights="distance", adjust={"linear": ridge})
    expected = []
    for query in Q:
        offsets = (X - query) / X.std(axis=0)
        rows = np.linalg.norm(offsets, axis=1).argsort()[:15]
        weights = 1 / np.linalg.norm(offsets[rows], axis=1)
        weights /= weights.sum()
        penalty = ridge * weights @ np.square(offsets[rows]).mean(axis=1)
        design = np.column_stack([np.ones(15), offsets[rows]]) * np.sqrt(weights)[:, None]
        design = np.vstack([design, np.sqrt(penalty) * np.eye(3)[1:]])
        expected.append(np.linalg.lstsq(design, [*y[rows] * np.sqrt(weights), 0, 0])[0][0])
    np.testing.assert_allclose(model.fit(X, y).predict(Q), np.clip(expected, y.min(), y.max()))


@pytest.mark.parametrize("p", [1, 2])
def test_the_learned_distance_compares_ranks_levels_effects_and_the_estimate(p):
    X, y, Q = table(0)
    effects = trend_effects(X, y)

    def seen(rows):
        numbers = []
        for j in (0, 1):
            knots = np.quantile(X[:, j], np.linspace(0, 1, 17))
            heights = mid_ranks(X[:, j], knots) * 12**0.5 + knots / X[:, j].std()
            numbers.append(np.interp(rows[:, j], knots, heights))
        return np.column_stack([*numbers, effects(rows)[:, 2], effects(rows).sum(axis=1)])

    gaps = np.abs(seen(Q)[:, None] - seen(X)) / seen(X).std(axis=0)
    totals = gaps**p @ [1, 0.5, 0.3, 2] + 0.7 * (Q[:, None, 2] != X[:, 2])
    model = KNeighborsRegressor(
        metric="learned",
        p=p,
        categorical=[2],
        column_weights=[1, 0.5, 0.7],
        metric_params={"effects": [0, 0, 0.3], "trend": 2},
        adjust={"power": 1},
    )
    distances, rows = model.fit(X, y).kneighbors(Q)
    np.testing.assert_array_equal(rows, totals.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(totals)[:, :5] ** (1 / p), rtol=1e-7)
