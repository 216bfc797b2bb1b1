"""The grid of comparables adds up, and a training row can be explained from the others."""

import numpy as np
import pytest
from judging import houses

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV


@pytest.fixture(scope="module")
def tuned():
    X, y = houses(np.random.default_rng(0), 90)
    return KNeighborsRegressorCV().fit(X, y), X


@pytest.mark.parametrize("count", [1, 5])
def test_what_is_shown_adds_up_to_the_prediction_on_one_screen(tuned, count):
    model, X = tuned
    query = X[:1].assign(Area=133.3, Age=41)
    text = model.explain(query, comparables=count, level=0.9).to_text(120)
    assert len(text.splitlines()) < 24
    lines = text.split("─\n")[1].split("Under each")[0].splitlines()[:-1]
    *steps, adjusted, weights, parts = [
        [float(cell.replace(",", "").strip("%")) for cell in line.split()[-count - 1 :]]
        for line in lines
        if line.split()[0] not in X.columns
    ]
    np.testing.assert_array_equal(np.sum(steps, axis=0), adjusted)
    assert sum(weights) == pytest.approx(100)
    assert sum(parts) == round(model.predict(query)[0])
    assert "{:,.0f} to {:,.0f}".format(*model.predict_interval(query)[0]) in text
    assert "Ranking" in model.explain(query, full=True).to_text()


def test_a_training_row_is_explained_as_leave_one_out_predicts_it(tuned):
    model, X = tuned
    stated = KNeighborsRegressor(3, scale="standard").fit(X, X.Area * X.Age)
    for each in (model, stated):
        explanation = each.explain(row=7)
        assert explanation.prediction == pytest.approx(each.predict(None)[7])
        assert 7 not in [row["row"] for row in explanation.neighbors]


def test_a_place_is_shown_by_its_distance():
    X = [[60 + i / 10, 10, i % 3] for i in range(30)]
    model = KNeighborsRegressor(2, geographic=(0, 1), column_weights=[1, 1, 0]).fit(X, range(30))
    assert "5.56 km" in model.explain([60.05, 10, 0]).to_text()
