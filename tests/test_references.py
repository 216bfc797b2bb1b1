"""Textbook exercises, known hard cases, and the results of R's packages."""

import json
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from paths import forced, paths_for

from knnreg import KNeighborsRegressor, TieError

REFERENCE = Path(__file__).parent / "reference"
WORKED = json.loads((REFERENCE / "worked_examples.json").read_text())
HARD = json.loads((REFERENCE / "hard_cases.json").read_text())
KKNN_KERNELS = {"rectangular": "uniform", "inv": "distance", "cos": "cosine"}


@pytest.mark.parametrize("example", WORKED, ids=lambda example: example["id"])
def test_worked_example(example):
    X, y, query = example["X"], example["y"], [example["query"]]
    for k, expected in example["predictions"].items():
        model = KNeighborsRegressor(int(k), scale=example["scale"]).fit(X, y)
        assert model.predict(query)[0] == pytest.approx(float(Fraction(expected)), rel=1e-15)
    distances, order = model.kneighbors(query, len(X))
    assert order[0].tolist() == example["order"]
    assert distances[0] == pytest.approx(sorted(example["distances"]), abs=5e-5)
    for rule, expected in example.get("by_tie_rule", {}).items():
        model = KNeighborsRegressor(1, ties=rule).fit(X, y)
        if rule == "error":
            with pytest.raises(TieError, match=r"not unique.*targets 2 and 10"):
                model.predict(query)
        else:
            assert model.predict(query)[0] == expected


HARD_RUNS = [
    (case, path)
    for case in HARD
    for path in paths_for(case["params"].get("p", 2 if "metric" not in case["params"] else 1))
]


@pytest.mark.parametrize(
    ("case", "path"), HARD_RUNS, ids=[f"{case['id']}, {path}" for case, path in HARD_RUNS]
)
def test_hard_case(case, path):
    X, query = (
        np.array(each, case["dtype"]) if "dtype" in case else each
        for each in (case["X"], case["query"])
    )

    def predict():
        with forced(path) as algorithm:
            return (
                KNeighborsRegressor(algorithm=algorithm, **case["params"])
                .fit(X, case["y"])
                .predict(query)
            )

    if "error" in case:
        words = [word for word in case["error"].split() if word not in ("in", "and", "at", "for")]
        with pytest.raises(ValueError, match="(?i)" + ".*".join(map(re.escape, words))):
            predict()
    elif case["id"] == "prec-int64-ns":
        with pytest.raises(ValueError, match="precision would be lost"):
            predict()
    else:
        np.testing.assert_allclose(predict(), case["expect"], rtol=1e-14)


def reference(shared, name):
    expected = json.loads((shared / "reference" / f"{name}.json").read_text())
    table = pd.read_csv(shared / "data" / expected["table"])
    return expected, table[expected["columns"]], table[expected["target"]]


def assert_case(case, expected, X, y, rtol, **options):
    model = KNeighborsRegressor(case["k"], **options).fit(
        X.iloc[expected["train"]], y.iloc[expected["train"]]
    )
    skipped = [place for name, places in case.items() if "positions" in name for place in places]
    predictions = model.predict(X.iloc[expected["test"]])
    np.testing.assert_allclose(
        np.delete(predictions, skipped),
        np.delete(case["predictions"], skipped),
        rtol=rtol,
        err_msg=str(options),
    )


@pytest.mark.parametrize("name", ["fnn_auto", "fnn_concrete"])
def test_fnn(shared, name):
    expected, X, y = reference(shared, name)
    for case in expected["cases"]:
        assert_case(case, expected, X, y, 1e-12, scale="standard")
    loo = expected["loo"]
    predictions = (
        KNeighborsRegressor().fit((X - X.mean()) / X.std(), y).predict_path(None, loo["k"])
    )
    press = ((predictions - y.to_numpy()[:, None]) ** 2).sum(axis=0)
    untied = np.equal(loo["rows_tied_at_cutoff"], 0)
    np.testing.assert_allclose(press[untied], np.array(loo["press"])[untied], rtol=1e-12)
    np.testing.assert_allclose(press, loo["press"], rtol=0.05)


@pytest.mark.parametrize("name", ["caret_auto", "caret_faithful"])
def test_caret(shared, name):
    expected, X, y = reference(shared, name)
    for case in expected["cases"]:
        assert_case(case, expected, X, y, 1e-12, ties="all")


@pytest.mark.parametrize("name", ["kknn_auto", "kknn_concrete"])
def test_kknn(shared, name):
    expected, X, y = reference(shared, name)
    for case in expected["cases"]:
        weights = KKNN_KERNELS.get(case["kernel"], case["kernel"])
        scale = "standard" if case["scale"] else None
        assert_case(case, expected, X, y, 1e-3, weights=weights, p=case["distance"], scale=scale)


@pytest.mark.parametrize("path", ["numpy", "kd_tree", "scan"])
@pytest.mark.parametrize("name", ["daisy_penguins", "daisy_ames_weighted_ordinal"])
def test_daisy(shared, name, path):
    expected, X, y = reference(shared, name)
    X = X.iloc[expected["rows"]].astype(
        {
            name: pd.CategoricalDtype(levels, ordered=True)
            for name, levels in expected.get("ordinal", {}).items()
        }
    )
    with forced(path) as algorithm:
        model = KNeighborsRegressor(
            len(X), metric="gower", column_weights=expected["weights"], algorithm=algorithm
        )
        graph = model.fit(X, y.iloc[expected["rows"]]).kneighbors_graph(X, mode="distance")
    np.testing.assert_allclose(graph.toarray(), expected["distances"], atol=1e-9, rtol=0)
