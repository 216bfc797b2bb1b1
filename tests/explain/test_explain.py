import json
import math
import re
import shutil
import subprocess
from fractions import Fraction
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from running import run
from shapes import mixed

from knnreg import DataError, KNeighborsRegressor, KNeighborsRegressorCV
from knnreg.prediction.weights import WEIGHTS
from knnreg.render.arithmetic import distance_formula, mean_formula

WORKED = {
    each["id"]: each
    for each in json.loads(
        (Path(__file__).parents[1] / "reference" / "worked_examples.json").read_text()
    )
}


def explained(name):
    example = WORKED[name]
    X = pd.DataFrame(example["X"], columns=example["columns"])
    y = pd.Series(example["y"], name=example["target"])
    return (
        KNeighborsRegressor(scale=example["scale"])
        .fit(X, y)
        .explain(example["query"], map(int, example["predictions"]))
    )


def checks(explanation):
    return {check.kind: check.text for check in explanation.checks}


@pytest.mark.parametrize("name", WORKED)
def test_distances_order_and_fractions_of_the_worked_examples(name):
    example, record = WORKED[name], explained(name).to_dict()
    assert [each["row"] for each in record["ranking"]] == example["order"]
    assert [each["distance"] for each in record["ranking"]] == pytest.approx(
        sorted(example["distances"]), abs=5e-5
    )
    assert {k: step["fraction"] for k, step in record["by_k"].items()} == example["predictions"]


def test_the_arithmetic_is_written_out():
    assert "√((48-33)² + (142000-150000)²) = 8000.01" in explained("houses").to_text()
    assert "(8+10+4)/3 = 22/3 ≈ 7.333" in explained("two-predictors").to_text()


def test_the_boundary_is_told_from_the_interior():
    assert (
        "near the lower boundary of x. With k = 5, its neighbors number 1 below it and 4 above"
        in checks(explained("boundary"))["boundary"]
    )
    assert "boundary" not in explained("interior").to_text()


def test_swamping_is_named_with_what_scaling_would_change():
    text = checks(explained("houses"))["swamping"]
    assert text.startswith("Loan swamps Age")
    assert "moves the nearest row from HPI 264 to 231" in text
    assert "swamping" not in checks(explained("houses-minmax"))


def test_a_tie_is_stated_with_what_each_choice_gives():
    text = " ".join(explained("exercise-4-tie").to_text().split())
    assert "Rows 0 and 1 tie for the last place" in text
    assert "could give 2 or 10" in text
    assert "Including them all gives 6." in text
    many = KNeighborsRegressor(10).fit([[1]] * 3000, np.arange(3000)).explain([0])
    assert "anything from 4.5 to 2994.5" in " ".join(many.to_text().split())
    assert len(many.to_text().splitlines()) < 120


def test_cautions_come_from_the_data():
    random = np.random.default_rng(0)
    ring = np.column_stack([np.cos(angles := random.uniform(0, 7, 300)), np.sin(angles)])
    model = KNeighborsRegressor().fit(ring, angles)
    assert "far" in checks(model.explain([0, 0]))
    assert "outside" in checks(model.explain([1.01, 0]))
    assert not {"far", "outside", "concentration"} & checks(model.explain([0.6, 0.8])).keys()
    wide = random.normal(size=(301, 200))
    assert "concentration" in checks(KNeighborsRegressor().fit(wide[1:], angles).explain(wide[0]))
    assert "unseen" in checks(
        KNeighborsRegressor(1).fit({"kind": ["a", "b"]}, [1, 2]).explain({"kind": "c"})
    )
    with pytest.raises(DataError, match="one query"):
        model.explain(ring)


def evaluated(text):
    """A printed formula's left side, as Python computes it."""
    left = (
        re.split("=|≈", text)[0]
        .replace("×", "*")
        .replace("²", "**2")
        .replace("^", "**")
        .replace("√", "sqrt")
    )
    return eval(re.sub(r"\|([^|]+)\|", r"abs(\1)", left), {"sqrt": math.sqrt})


@settings(max_examples=120)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from(
        [
            {"p": 1},
            {"p": 2},
            {"p": 3, "scale": "standard"},
            {"p": np.inf},
            {"scale": None},
            {"metric": "gower"},
            {"metric": "hamming"},
            {"metric": "nan_euclidean"},
            {"metric": "learned"},
        ]
    ),
    st.sampled_from(WEIGHTS),
    st.sampled_from(["average", "all", "first"]),
    st.sampled_from([None, None, "linear", "additive", "both"]),
    st.booleans(),
)
def test_the_explanations_own_arithmetic_gives_the_prediction(
    seed, metric, weights, ties, adjust, weighted
):
    random = np.random.default_rng(seed)
    X, y, Q = mixed(random, 40, 1, 0.1)
    options = {
        "weights": weights,
        "ties": ties,
        "adjust": adjust,
        "missing": "allow",
        "column_weights": [1, 2, 1, 0.5, 1] if weighted else None,
    }
    model = KNeighborsRegressor(4, **metric, **options).fit(
        X, y + 51, *random.choice([0.5, 1, 2], (2 * weighted, 40))
    )
    explanation = model.explain(Q, [1, 4])
    assert [step.prediction for step in explanation.steps] == model.predict_path(Q, [1, 4])[
        0
    ].tolist()

    record = json.loads(explanation.to_json())
    neighbors, step = record["neighbors"], explanation.steps[-1]
    assert sum(each["weight"] for each in neighbors) == pytest.approx(1)
    total = sum(
        each["weight"] * (each["target"] + sum(each.get("adjustments", {}).values()))
        for each in neighbors
    )
    assert total + record["held_back"] == pytest.approx(model.predict(Q)[0], rel=1e-9)
    assert [each["target"] for each in neighbors] == [y[each["row"]] + 51 for each in neighbors]
    assert step.fraction is None or step.fraction == pytest.approx(Fraction(step.prediction))
    if "…" not in (printed := mean_formula(step).text):
        assert evaluated(printed) == pytest.approx(
            step.prediction - step.held_back, rel=2e-3, abs=0.02
        )
    for i, distance in enumerate(
        explanation.listing.distances if metric.get("metric") != "learned" else ()
    ):
        assert evaluated(distance_formula(explanation, i, "").text) == pytest.approx(
            distance, rel=2e-3, abs=2e-3
        )
    assert all(
        map(
            len,
            (
                explanation.to_text(),
                explanation.to_latex(),
                explanation.to_markdown(),
                explanation.to_frame(),
            ),
        )
    )


NASTY = [
    "<script>x</script>",
    "[red]a[/red]",
    "a|b",
    "$x_1$ & 5%",
    "\x1b[31m",
    r"\input{x}",
    "*b* `c`",
    "é ő 中",
]


@pytest.fixture(scope="module")
def nasty():
    X = pd.DataFrame(
        dict(zip(NASTY, np.resize(NASTY, (8, 9)), strict=True)), index=[*NASTY, "last"]
    )
    model = KNeighborsRegressor(3).fit(X, pd.Series(range(9), name=NASTY[0] + NASTY[3]))
    return model.explain(X[:1])


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_names_and_cells_stay_text(nasty):
    spelled = [name.replace("\x1b", r"\x1b") for name in NASTY]
    assert all(name in nasty.to_text(300) for name in spelled)
    for source in (
        nasty.to_html(),
        MarkdownIt("commonmark").enable("table").render(nasty.to_markdown()),
    ):
        page = Page(source)
        assert all(name in page.text for name in spelled)
        assert not page.tags & {"script", "em", "code", "a"}
    assert list(json.loads(nasty.to_json())["query"]) == NASTY
    assert "\x1b" not in nasty.to_text() + nasty.to_json() + nasty.to_latex()


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")),
    reason="needs pdflatex and pdftotext",
)
def test_the_latex_compiles(nasty, tmp_path):
    tiny = (
        KNeighborsRegressor(2, weights="gaussian", p=3)
        .fit([[1e-20, -1], [3e-20, 2], [0, 5]], [1e20, -2, 3])
        .explain([0, 0])
    )
    for explanation in (explained("houses-minmax"), explained("exercise-4-tie"), tiny, nasty):
        (tmp_path / "x.tex").write_text(explanation.to_latex(), "utf-8")
        done = subprocess.run(
            ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "x.tex"],
            cwd=tmp_path,
            capture_output=True,
        )
        assert done.returncode == 0, done.stdout[-1500:]
    text = subprocess.run(
        ["pdftotext", "x.pdf", "-"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert all(
        name in text for name in ("<script>x</script>", "[red]a[/red]", "a|b", r"\input{x}", "& 5%")
    )


def test_metrics_with_no_parts_are_explained_too():
    X = np.random.default_rng(0).random((30, 30))
    for metric in ("cosine", "canberra", "precomputed"):
        model = KNeighborsRegressor(metric=metric).fit(X, X[:, :2])
        explanation = model.explain(X[3] + 0.1, target=1)
        assert explanation.prediction == model.predict(X[3:4] + 0.1)[0, 1]
        assert "Ranking" in explanation.to_text()


def test_the_command_explains_in_every_format(examples, tmp_path):
    arguments = (
        "explain",
        examples / "houses.csv",
        "-t",
        "HPI",
        "--at",
        "Age=48",
        "--at",
        "Loan=142,000",
        "-k",
        "1-3",
    )
    record = json.loads(run(*arguments, "--format", "json").out)
    assert (
        record["prediction"],
        [each["row"] for each in record["neighbors"]],
        list(record["by_k"]),
    ) == (542 / 3, [10, 4, 8], ["1", "2", "3"])
    for extension, expected in {
        "txt": "542/3",
        "md": r"\frac{542}{3}",
        "tex": r"\frac{542}{3}",
        "html": "542/3",
        "csv": "264",
    }.items():
        run(*arguments, "-o", tmp_path / f"out.{extension}")
        assert expected in (tmp_path / f"out.{extension}").read_text("utf-8")


def test_plots_of_a_second_target_show_that_target():
    figures, plots = pytest.importorskip("matplotlib.figure"), pytest.importorskip("knnreg.plots")
    x = np.arange(10.0)
    model = KNeighborsRegressor(1).fit(x[:, None], pd.DataFrame({"a": x, "b": 100 - x}))
    left, right = figures.Figure().subplots(2)
    plots.plot_neighbors(model, model.explain([3.2], target="b"), ax=left)
    plots.plot_fit(model, ax=right, target="b")
    for ax in (left, right):
        np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 1], 100 - x)
    assert right.lines[0].get_ydata()[0] == 100


def test_plots_draw_the_models_own_numbers(examples, tmp_path):
    figures, plots = pytest.importorskip("matplotlib.figure"), pytest.importorskip("knnreg.plots")
    X = pd.DataFrame({"$x_$": np.arange(40.0)})
    y = np.sin(X["$x_$"] / 5)
    model = KNeighborsRegressorCV([1, 3, 5], weights="uniform", learn=False).fit(X, y)
    figure = figures.Figure()
    axes = figure.subplots(5)
    x, curve = plots.plot_fit(model, [3], axes[0]).lines[0].get_data()
    np.testing.assert_array_equal(curve, model.predict_path(x[:, None], [3])[:, 0])
    np.testing.assert_allclose(
        plots.plot_error(model, axes[1]).lines[0].get_ydata() ** 2,
        -model.cv_results_["mean_test_score"],
    )
    assert plots.plot_neighbors(model, [7.2], 3, axes[2]).collections[1].get_offsets()[
        :, 0
    ].tolist() == [7, 8, 6]
    assert [bar.get_width() for bar in plots.plot_weights(model, axes[3]).patches] == [1]
    assert sorted(
        plots.plot_predictions(model, axes[4]).collections[0].get_offsets()[:, 0]
    ) == sorted(y)
    figure.savefig(tmp_path / "all.png")
    run("tune", examples / "houses.csv", "-t", "HPI", "--plot", tmp_path / "tune.svg")
    assert "<svg" in (tmp_path / "tune.svg").read_text()
