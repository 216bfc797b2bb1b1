"""Bad input gets an error that names its cause."""

import numpy as np
import pandas as pd
import pytest

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, KnnregError

X, y = [[1, 2], [2, 3], [4, 1]], [1, 2, 3]
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.mark.parametrize(
    ("rows", "targets", "query", "message"),
    [
        ([[1, 2], [2, np.inf], [4, 1]], y, X, "Infinite value .* X row 1, column 1"),
        (FRAME.assign(b=[1, None, 2]), y, X, 'Missing value .* X row 1, column "b"'),
        (X, [1, 2, np.inf], X, "Infinite value .* y row 2"),
        (X, ["a", "b", "c"], X, 'y row 0: "a" is text'),
        (X, y, [[1, 2], [np.nan, 2]], "query row 1, column 0"),
        (X, [1, 2], X, "X has 3 rows but y has 2"),
        (X, y, [[1, 2, 3]], "3 features, .* expecting 2"),
        (X, y, [1, 2], "Reshape your data"),
        ([[1, 2], [3]], [1, 2], X, "row 1 has 1 value"),
        ([], [], X, "X is empty"),
        (FRAME, y, FRAME.rename(columns={"b": "c"}), 'lack "b" and have "c"'),
        (pd.DataFrame(X, columns=["a", "a"]), y, X, 'more than one column named "a"'),
        (FRAME.assign(b=[1, "about 3", 2]), y, X, 'row 1, column "b": "about 3" is text'),
        (FRAME.assign(b=["x", "y", "x"]), y, FRAME, "can match no level"),
        (np.array([[1, "x"], [2, "y"], [3, "x"]]), y, X, "numbers stored as text"),
        (np.ma.masked_equal(X, 3), y, X, "Missing value .* X row 1, column 1"),
        ([[2**53 + 1], [1], [2]], y, [[1]], "precision would be lost"),
        ([[1e308], [1.5e308], [1.7e308]], y, [[-1e308]], "overflow"),
    ],
)
def test_bad_data(rows, targets, query, message):
    with pytest.raises(KnnregError, match=message):
        KNeighborsRegressor(1).fit(rows, targets).predict(query)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 2.5}, "n_neighbors is 2.5.* whole number from 1 to 3"),
        ({"weights": "distanse"}, 'Did you mean "distance"'),
        ({"metric": "nearest"}, "Unknown metric"),
        ({"ties": "random"}, "Unknown ties"),
        ({"scale": True}, "Unknown scale"),
        ({"p": 0}, "p must be a number above 0"),
        ({"p": 0.5, "algorithm": "ball_tree"}, "does not support 0 < p < 1"),
        ({"column_weights": [1]}, "1 weight for 2 columns"),
        ({"column_weights": {"c": 1}}, 'column "c", but the columns are "a" and "b"'),
        ({"column_weights": [1, -1]}, 'column "b" -1'),
        ({"cyclic": {"a": 0}}, "period"),
        ({"geographic": "ab"}, "two columns"),
        ({"metric": "cosine", "scale": "standard"}, "geometry of its own"),
        ({"metric": "mahalanobis"}, r'metric_params\["V"\]'),
        ({"adjust": "quadratic"}, "Unknown adjust"),
        ({"weights": lambda d: -1 - d}, "must be 0 or more"),
        ({"metric": lambda a, b: np.nan}, "The metric gave nan"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(KnnregError, match=message):
        KNeighborsRegressor(**{"n_neighbors": 1} | options).fit(FRAME, y).predict(FRAME)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"sample_weight": [1, -1, 1]}, "sample_weight row 1 is -1"),
        ({"sample_weight": [0.2, 0.3, 0.5]}, "adds up to 1.*exposure"),
        ({"exposure": [1, 1]}, "exposure has 2"),
        ({"exposure": [0, 0, 1]}, "decide query row 0 have no exposure"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(KnnregError, match=message):
        KNeighborsRegressor(2).fit(X, y, **weights).predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 9}, "cv is 9"),
        ({"cv": "all"}, 'cv is "all", but must be "loo"'),
        ({"n_neighbors": [3]}, "one row is left out"),
        ({"scale": ["unit"]}, "Unknown scale"),
        ({"scoring": "mse"}, "Unknown scoring"),
        ({"weights": []}, "empty"),
    ],
)
def test_bad_plans(options, message):
    with pytest.raises(KnnregError, match=message):
        KNeighborsRegressorCV(**options).fit(X, y)


def test_swapped_latitude_and_longitude_are_noticed():
    with pytest.raises(KnnregError, match=r"Latitude -121\.4 .* latitude first"):
        KNeighborsRegressor(1, geographic=(0, 1)).fit([[-121.4, 38.6]], [1])


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = KNeighborsRegressor(1).fit(X, y)
    for method in (model.fit, model.partial_fit):
        with pytest.raises(KnnregError):
            method([[1, np.nan]], [7])
    assert model.predict(X).tolist() == y
