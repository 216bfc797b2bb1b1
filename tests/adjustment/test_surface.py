"""Local surfaces: against a dense solve from their formulas, and as users meet them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, SettingError, load
from knnreg.adjustment.inputs import Inputs
from knnreg.adjustment.surface import CONSTANTS, PIECES, Known, Shape, noise_terms
from knnreg.tuning.descent import Lessons, Loss, Step

NUMBERS, MEASURES, CODES, DIRECTIONS = 2, 4, 1, 2


def random_shape(random):
    width = MEASURES + CODES
    sizes = width, width, (NUMBERS, PIECES), (MEASURES, DIRECTIONS), CONSTANTS
    return Shape(*(random.normal(size=size) / 2 for size in sizes))


def random_inputs(random, rows):
    codes = random.integers(0, 4, (rows, CODES)).astype(float)
    return Inputs(random.normal(size=(rows, MEASURES)), random.random((rows, NUMBERS)), codes)


def covariance(shape, first, second):
    """Between two rows, each given as its measures, ranks and codes."""

    def warped(measures, ranks, _):
        knots, seen = np.linspace(0, 1, PIECES + 1), measures.copy()
        for j, rises in enumerate(shape.warps):
            seen[j] += np.interp(ranks[j], knots, np.cumsum([0, *rises]))
        return seen

    differences = warped(*first) - warped(*second)
    gaps = np.array([*abs(differences), *(first[2] != second[2])])
    squares = sum((gaps * np.exp(shape.scales)) ** 2) + sum((differences @ shape.directions) ** 2)
    plain = sum(gaps * np.exp(shape.scales + shape.blocky)) / len(gaps) ** 0.25
    smooth, blocky, rough, rate = np.exp(shape.constants[:4])
    return smooth / (1 + squares) + blocky / (1 + plain) + rough / (1 + rate * squares**0.5)


@given(st.integers(0, 10**6), st.integers(1, 19), st.integers(1, 14))
def test_a_surface_is_ordinary_kriging(seed, queries, size):
    random = np.random.default_rng(seed)
    shape, rows, asked = (
        random_shape(random),
        random_inputs(random, 20),
        random_inputs(random, queries),
    )
    known = Known(shape.points(rows), random.normal(size=20), random.uniform(0.01, 1, 20))
    ids = np.array([random.permutation(20)[:size] for _ in range(queries)])
    present = np.arange(size) < random.integers(1, size + 1, (queries, 1))
    local = shape.fit(known, shape.points(asked), ids, present, np.zeros(ids.shape))
    for i, filled in enumerate(present):
        own, query = ids[i, filled], asked.take(i)
        among = [[covariance(shape, rows.take(a), rows.take(b)) for b in own] for a in own]
        system = np.ones((len(own) + 1, len(own) + 1))
        system[:-1, :-1], system[-1, -1] = among + np.diag(known.noise[own]), 0
        toward = [*(covariance(shape, query, rows.take(a)) for a in own), 1]
        weights, targets = np.linalg.solve(system, toward), known.targets[own]
        fitted = np.column_stack([among, np.ones(len(own))]) @ np.linalg.solve(
            system, [*targets, 0]
        )
        estimate, variance = (
            weights[:-1] @ targets,
            covariance(shape, query, query) - weights @ toward,
        )
        assert local.kriged.weights[i, filled] == pytest.approx(weights[:-1], abs=1e-10)
        assert local.estimates[i] == pytest.approx(estimate, abs=1e-10)
        assert local.kriged.variances[i] == pytest.approx(variance, abs=1e-10)
        assert local.adjusted[i, filled] == pytest.approx(targets + estimate - fitted, abs=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_is_that_of_finite_differences(seed):
    random = np.random.default_rng(seed)
    shape, known, rows = random_shape(random), random_inputs(random, 30), np.arange(11)
    lessons = Lessons(
        random_inputs(random, 11),
        random.normal(size=11),
        *random.uniform(0.5, 2, (2, 11)),
        np.array([random.permutation(30)[:7] for _ in rows]),
        np.arange(7) < random.integers(3, 8, (11, 1)),
        random.normal(size=(11, 7)),
        known,
        random.normal(size=30),
        noise_terms(known, random.normal(size=30)),
        random.uniform(0.5, 2, 30),
    )
    loss = Loss(0.3, 1.7)

    def total(place, change):
        moved = Shape(*(part.copy() for part in shape))
        moved[place[0]][place[1]] += change
        step = Step(moved, lessons, rows)
        return loss.of(step.errors, step.variances, step.stakes)[0] @ step.shares

    for j, part in enumerate(Step(shape, lessons, rows).gradient(loss)):
        slopes = [
            (total((j, i), 1e-6) - total((j, i), -1e-6)) / 2e-6 for i in np.ndindex(part.shape)
        ]
        assert part.ravel() == pytest.approx(slopes, abs=1e-7), Shape._fields[j]


def hills(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-2, 2, (rows, 3)), columns=["a", "b", "c"])
    X["kind"] = random.choice(["up", "down", "flat"], rows)
    slope = X.kind.map({"up": 1, "down": -1, "flat": 0}).astype(float)
    y = np.sin(2 * X.a) * np.cos(X.b) + slope * X.c / 2 + random.normal(size=rows) / 20
    X.loc[random.random(rows) < 0.03, "c"] = np.nan
    return X, np.exp(y.to_numpy() / 2)


@pytest.fixture(scope="module")
def tuned():
    model = KNeighborsRegressorCV().fit(*hills(600, 0))
    assert model.best_params_["adjust"]["surface"]["share"] > 0.5
    return model


def test_it_stays_one_list_of_comparables_whose_adjustments_add_up(tuned):
    queries = hills(40, 1)[0]
    for i, prediction in enumerate(tuned.predict(queries)):
        explained = tuned.explain(queries[i : i + 1])
        neighbors = explained.to_dict()["neighbors"]
        weights = np.array([each["weight"] for each in neighbors])
        assert weights.min() >= 0
        assert weights.sum() == pytest.approx(1)
        assert len({each["row"] for each in neighbors}) == len(neighbors)
        mean = weights @ [each["adjusted"] for each in neighbors]
        assert mean + explained.to_dict()["held_back"] == pytest.approx(prediction, rel=1e-12)
        for each in neighbors:
            change = each["adjusted"] - each["target"]
            assert sum(each["adjustments"].values()) == pytest.approx(change, abs=1e-10)


def test_a_row_gets_the_same_answer_in_any_batch(tuned):
    queries = hills(30, 2)[0]
    alone = [tuned.predict(queries[i : i + 1])[0] for i in range(30)]
    np.testing.assert_allclose(alone, tuned.predict(queries), rtol=1e-13)


def test_a_clone_and_a_file_give_the_same_model(tuned, tmp_path):
    queries = hills(50, 3)[0]
    again = clone(tuned.best_estimator_).fit(*hills(600, 0))
    np.testing.assert_allclose(again.predict(queries), tuned.predict(queries), rtol=1e-12)
    tuned.save(tmp_path / "hills.knn")
    opened = load(tmp_path / "hills.knn")
    np.testing.assert_array_equal(opened.predict(queries), tuned.predict(queries))
    np.testing.assert_array_equal(opened.predict_interval(queries), tuned.predict_interval(queries))


@pytest.mark.parametrize("copies", [2, 7, 60])
def test_copies_and_ties_never_fail_a_solve(tuned, copies):
    """Even with no noise at all, and with copies whose targets disagree."""
    (X, y), random = hills(600 // copies, 4), np.random.default_rng(0)
    X, y = pd.concat([X.round()] * copies, ignore_index=True), np.tile(y, copies)
    y *= random.uniform(0.9, 1.1, len(y))
    stated = clone(tuned.best_estimator_)
    stated.adjust["surface"]["shapes"][0]["constants"][4:7] = -90, 0, 0
    stated.adjust["carry"] = False  # so that the range of the targets holds
    queries = pd.concat([X[:20], hills(20, 5)[0].round()])
    found = clone(stated).fit(X, y).predict(queries)
    assert ((y.min() <= found) & (found <= y.max())).all()
    assert np.median(abs(found[:20] / y[:20] - 1)) < 0.15
    order = random.permutation(len(y))
    np.testing.assert_allclose(
        stated.fit(X.iloc[order], y[order]).predict(queries), found, rtol=1e-4
    )


@pytest.mark.parametrize(
    "change", [{"share": 2}, {"rows": 0}, {"shapes": []}, {"numbers": [0, 1, 99]}, {"levels": []}]
)
def test_a_surface_that_does_not_suit_the_table_is_refused(tuned, change):
    adjust = tuned.best_params_["adjust"]
    adjust = adjust | {"surface": adjust["surface"] | change}
    with pytest.raises(SettingError, match="surface"):
        KNeighborsRegressor(missing="allow", adjust=adjust).fit(*hills(200, 0))
