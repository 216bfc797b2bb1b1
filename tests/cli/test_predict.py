import io
import json
import os
import subprocess
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from running import run

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, load

WORKED = json.loads((Path(__file__).parents[1] / "reference" / "worked_examples.json").read_text())
AT = ["--target", "HPI", "--at", "Age=48", "--at", "Loan=142000"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


def frame(result):
    return pd.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize("example", WORKED, ids=lambda example: example["id"])
def test_worked_example(example):
    table = pd.DataFrame(example["X"], columns=example["columns"]).assign(
        **{example["target"]: example["y"]}
    )
    at = [
        f"--at={name}={value}"
        for name, value in zip(example["columns"], example["query"], strict=True)
    ]
    scale = ["--scale", example["scale"]] if example["scale"] else []

    def predict(*options, **how):
        return run(
            "predict",
            "-",
            "-t",
            example["target"],
            *at,
            *scale,
            *options,
            stdin=table.to_csv(index=False).encode(),
            **how,
        )

    for k, expected in example["predictions"].items():
        assert frame(predict("-k", k)).prediction[0] == pytest.approx(
            float(Fraction(expected)), rel=1e-14
        )
    for rule, expected in example.get("by_tie_rule", {}).items():
        if rule == "error":
            assert "line 2 and line 3 tie" in predict("-k", 1, "--ties", rule, fails=True).err
        else:
            assert frame(predict("-k", 1, "--ties", rule)).prediction[0] == expected


def test_the_house_table_needs_no_heavy_library(examples):
    result = run(
        "predict",
        examples / "houses.csv",
        *AT,
        "-k",
        3,
        process=True,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert result.out == "Age,Loan,prediction\n48,142000,180.66666666666666\n"
    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert "polars" in imported
    assert not imported & {"numba", "sklearn", "scipy", "pandas"}


def test_the_settings_are_stated_and_swamping_is_noticed(examples):
    settings, warning = run("predict", examples / "houses.csv", *AT, "-k", 3).err.splitlines()
    assert "k = 3, uniform weights, Euclidean distance, no scaling" in settings
    assert "Loan swamps Age" in warning
    assert "--scale" in warning
    assert (
        "swamps"
        not in run("predict", examples / "houses.csv", *AT, "-k", 3, "--scale", "standard").err
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*AT, "-k", 12], "is 12, but there are 11 training rows"),
        ([*AT, "-k", 0], "is 0, but"),
        ([*AT, "-k", "1-3"], "takes one number"),
        ([*AT, "-k", 3, "--weights", "near"], "Unknown weights"),
        ([*AT, "-k", 3, "--cv", 5], "--cv is for choosing settings"),
        ([*AT, "--interval", 90], "between 0 and 1"),
        ([*AT, "-k", 3, "--interval", 0.99], "too few rows for an interval"),
        ([*AT, "-o", "out.doc"], "extension"),
        ([*AT, "--at", "Age=50"], "twice"),
        (["-t", "HPI", "--at", "Age=48"], 'no value for "Loan"'),
        (["-t", "HPI", "--at", "Agee=48"], 'Did you mean "Age"'),
        (["-t", "HPI", "--at", "Age=old", "--at", "Loan=1"], '"old" is not a number'),
        (["-t", "HPI", "--at", "Age=", "--at", "Loan="], "no value to compare"),
        (["nowhere.csv", "-t", "HPI"], "nowhere.csv: No such file"),
        (["--at", "Age=48"], "--target"),
    ],
)
def test_bad_input_exits_with_its_cause(examples, arguments, message):
    result = run("predict", examples / "houses.csv", *arguments, fails=True)
    assert message in result.err
    assert not result.out


def test_every_query_keeps_its_row_and_rows_with_no_target_are_counted(tmp_path):
    (tmp_path / "table.csv").write_text("name,x,kind,y\nA,1,a,10\nB,2,b,20\nC,3,a,\nD,4,b,40\n")
    (tmp_path / "queries.csv").write_text("id,kind,x\n1,A,1\n2,,\n3,z,2\n4,b,90\n")
    result = run("predict", tmp_path / "table.csv", tmp_path / "queries.csv", "-t", "y", "-k", 1)
    assert "row labels, not predictors: name; left out 1 row with no y" in result.err
    assert result.out.splitlines()[1:] == [
        "1,A,1,10.0,",
        "2,,,,no prediction: too few comparable rows",
        "3,z,2,20.0,unseen level of kind",
        "4,b,90,40.0,far outside the training range of x",
    ]
    assert frame(
        run("predict", tmp_path / "table.csv", "-t", "y", "-k", 1)
    ).prediction.tolist() == [20, 40, 10, 20]


def test_options_reach_the_model(examples):
    penguins = pd.read_csv(examples / "penguins.csv")
    X, y = penguins.drop(columns=["body_mass_g", "year", "bill_depth_mm"]), penguins.body_mass_g
    X["island"] = pd.Categorical(X.island, ["Dream", "Torgersen", "Biscoe"], ordered=True)
    options = {
        "p": 1,
        "scale": "robust",
        "weights": "rank",
        "cyclic": {"bill_length_mm": 10},
        "column_weights": {"sex": 3},
    }
    model = KNeighborsRegressor(4, missing="allow", **options).fit(
        X, y, penguins.year, penguins.bill_depth_mm
    )
    flags = (
        "-k 4 --p 1 --scale robust --weights rank --cyclic bill_length_mm=10 --column-weights "
        "SEX=3 --count year --exposure bill_depth_mm --ordered island=dream,Torgersen,Biscoe"
    )
    result = run("predict", examples / "penguins.csv", "-t", "body_mass_g", *flags.split())
    np.testing.assert_allclose(frame(result).prediction, model.predict(None))


def test_without_k_the_command_is_the_cv_estimator_and_its_model_file_opens_in_python(
    examples, tmp_path
):
    penguins = pd.read_csv(examples / "penguins.csv")[::3]
    penguins.to_parquet(table := tmp_path / "penguins.parquet")
    X, y = penguins.drop(columns="body_mass_g"), penguins.body_mass_g
    expected = KNeighborsRegressorCV().fit(X, y)
    run("fit", table, "-t", "body_mass_g", "-o", tmp_path / "penguins.knn")
    result = frame(run("predict", tmp_path / "penguins.knn", table, "--interval", 0.8))
    np.testing.assert_allclose(result.prediction, expected.predict(X), rtol=1e-9)
    np.testing.assert_allclose(
        result[["lower", "upper"]], load(tmp_path / "penguins.knn").predict_interval(X, 0.8)
    )
    assert (
        "cannot change it"
        in run("predict", tmp_path / "penguins.knn", table, "--scale", "none", fails=True).err
    )


@pytest.mark.parametrize(
    "folds",
    [["--groups", "island"], ["--time", "year"], ["--cv", 3, "--one-se", "--scoring", "mae"]],
    ids=str,
)
def test_tune_reports_an_error_beside_two_baselines(examples, folds):
    record = json.loads(
        run(
            "tune",
            examples / "penguins.csv",
            "-t",
            "body_mass_g",
            "--no-learn",
            "--format",
            "json",
            *folds,
        ).out
    )
    assert record["chosen"]["n_neighbors"] in [each["k"] for each in record["by_k"]]
    assert record["held_out"]["tuned"] == record["held_out"]["textbook"]
    assert 250 < record["held_out"]["tuned"]["rmse"] < record["held_out"]["mean"]["rmse"]
    assert sum(record["column_weights"].values()) == pytest.approx(1)


QUERIES = 'zip,note,Age,Loan\n00123,=1+1,48,"$142,000"\n00456,"{=A1}",-5,60000\n'


@pytest.mark.parametrize("extension", ["csv", "json", "parquet", "xlsx"])
def test_cells_come_back_as_they_were_and_never_as_formulas(examples, tmp_path, extension):
    out = tmp_path / f"out.{extension}"
    run(
        "predict",
        examples / "houses.csv",
        "-",
        "-t",
        "HPI",
        "-k",
        1,
        "-o",
        out,
        "--no-notes",
        stdin=QUERIES.encode(),
    )
    expected = [["00123", "=1+1", 48, "$142,000", 264], ["00456", "{=A1}", -5, "60000", 256]]
    if extension == "csv":
        assert out.read_text().splitlines()[1:] == [
            '00123,\'=1+1,48,"$142,000",264.0',
            "00456,{=A1},-5,60000,256.0",
        ]
    elif extension == "xlsx":
        with warnings.catch_warnings(action="ignore"):
            assert CalamineWorkbook.from_path(out).get_sheet_by_index(0).to_python()[1:] == expected
    else:
        assert [list(row) for row in getattr(pl, f"read_{extension}")(out).rows()] == expected
    assert list(tmp_path.iterdir()) == [out]


def test_an_input_is_never_overwritten(examples, tmp_path):
    (table := tmp_path / "houses.csv").write_bytes((examples / "houses.csv").read_bytes())
    (tmp_path / "link.csv").symlink_to(table)
    assert (
        "also an input" in run("predict", table, *AT, "-o", tmp_path / "link.csv", fails=True).err
    )
    assert table.read_bytes() == (examples / "houses.csv").read_bytes()


@pytest.fixture(scope="module")
def long_queries(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "queries.csv"
    pl.DataFrame(
        {"Age": np.arange(700_000) % 41 + 20, "Loan": np.arange(700_000) % 200_000 + 18_000}
    ).write_csv(path)
    return path


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_a_long_file_streams_in_order(examples, long_queries, tmp_path, extension):
    run(
        "predict",
        examples / "houses.csv",
        long_queries,
        "-t",
        "HPI",
        "-k",
        2,
        "-o",
        tmp_path / f"out.{extension}",
    )
    result = getattr(pl, f"read_{extension}")(tmp_path / f"out.{extension}")
    houses = pl.read_csv(examples / "houses.csv")
    assert result.drop("prediction").equals(pl.read_csv(long_queries))
    np.testing.assert_array_equal(
        result["prediction"],
        KNeighborsRegressor(2)
        .fit(houses.drop("HPI"), houses["HPI"])
        .predict(result.drop("prediction")),
    )


def test_a_late_bad_cell_leaves_the_old_output(examples, long_queries, tmp_path):
    (out := tmp_path / "out.csv").write_text("old")
    result = run(
        "predict",
        examples / "houses.csv",
        "-",
        "-t",
        "HPI",
        "-k",
        2,
        "-o",
        out,
        stdin=long_queries.read_bytes() + b"30,lots\n",
        fails=True,
    )
    assert 'line 700002, column "Loan"' in result.err
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "old")


@posix
@pytest.mark.parametrize("extension", ["csv", "parquet", "xlsx"])
def test_a_full_disk_leaves_no_output(examples, tmp_path, extension):
    import resource

    arguments = (
        "predict",
        examples / "penguins.csv",
        "-t",
        "body_mass_g",
        "-k",
        2,
        "-o",
        tmp_path / f"out.{extension}",
    )
    result = run(
        *arguments,
        process=True,
        fails=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert "File too large" in result.err.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@posix
def test_ctrl_c_leaves_no_output(examples, long_queries, tmp_path):
    script = """
import signal, knnreg.cli.main, knnreg.io.writing as writing, knnreg.io.delimited as delimited
signal.signal(signal.SIGINT, signal.default_int_handler)
delimited.BLOCK, step, calls = 10_000, getattr(writing.Results, "{0}"), []
def interrupted(*arguments):
    calls.append(1)
    if len(calls) == 3:
        signal.raise_signal(signal.SIGINT)
    return step(*arguments)
setattr(writing.Results, "{0}", interrupted)
knnreg.cli.main.main()
"""
    arguments = [examples / "houses.csv", long_queries, "-t", "HPI", "-k", "2", "-o"]
    for step in ("add", "_kept"):  # while it predicts, and while it writes
        command = [sys.executable, "-c", script.format(step), "predict", *arguments]
        done = subprocess.run([*command, tmp_path / "out.csv"], capture_output=True, text=True)
        assert (done.returncode, done.stderr.splitlines()[-1]) == (130, "knnreg: interrupted")
        assert not list(tmp_path.iterdir())


@posix
def test_a_terminal_gets_a_table_a_progress_bar_and_no_escapes_from_cells(examples, tmp_path):
    import pty

    (tmp_path / "queries.csv").write_text("Age,Loan,who\n48,142000,[red]\x1b]0;x\x07\n")
    ours, theirs = pty.openpty()
    script = (
        "import time, knnreg.cli.main as m, knnreg.cli.predicting as p; answer = p.answer; "
        "p.answer = lambda *a, **k: time.sleep(1.5) or answer(*a, **k); m.main()"
    )
    command = [
        sys.executable,
        "-c",
        script,
        "predict",
        examples / "houses.csv",
        tmp_path / "queries.csv",
        "-t",
        "HPI",
        "-k",
        "3",
    ]
    subprocess.run(
        command, stdout=theirs, stderr=theirs, check=True, env=os.environ | {"TERM": "xterm"}
    )
    os.write(theirs, b"end")
    screen = ""
    while not screen.endswith("end"):
        screen += os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours), os.close(theirs)
    assert "Predicting" in screen
    assert "180.67" in screen
    assert r"[red]\x1b]0;x\x07" in screen


def test_a_large_job_says_when_it_must_compile(examples, long_queries, tmp_path):
    arguments = (
        "predict",
        long_queries,
        long_queries,
        "-t",
        "Age",
        "-k",
        1,
        "-o",
        tmp_path / "out.csv",
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert [
        run(*arguments, process=True, env=environment).err.count("compiling") for _ in range(2)
    ] == [1, 0]


@pytest.mark.parametrize("folder", ["data", "data/more"])
def test_all_the_public_tables(shared, folder):
    for entry in json.loads((shared / folder / "index.json").read_text()):
        result = run("predict", shared / folder / entry["file"], "-t", entry["target"], "-k", 5)
        assert "row labels" not in result.err
        predictions = frame(result).prediction
        assert (len(predictions), predictions.isna().sum()) == (entry["rows"], 0)


def test_text_that_only_resembles_numbers_stays_text(tmp_path):
    (table := tmp_path / "table.csv").write_text("x,y\n1,1\n2,2\n")
    (queries := tmp_path / "queries.csv").write_text("x,version,code,n\n1.50,1.10,12E3,2.5\n")
    command = ["-t", "y", "-k", "1", "--format", "json"]
    (record,) = json.loads(run("predict", table, queries, *command).out)
    assert record == {"x": 1.5, "version": "1.10", "code": "12E3", "n": 2.5, "prediction": 1.5}
    pl.DataFrame({"x": [1], "code": ["123"]}).write_parquet(queries := tmp_path / "q.parquet")
    assert json.loads(run("predict", table, queries, *command).out)[0]["code"] == "123"


def test_a_query_whose_neighbors_have_no_exposure_keeps_its_row(tmp_path):
    (table := tmp_path / "table.csv").write_text("x,n,y\n1,0,1\n2,1,2\n3,1,4\n")
    (queries := tmp_path / "queries.csv").write_text("x\n1\n3\n")
    out = run("predict", table, queries, "-t", "y", "-k", "1", "--exposure", "n").out
    assert out.splitlines()[1:] == ["1,,no prediction: too few comparable rows", "3,4.0,"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "--at", "x=1", "z=2"], "needs an --at of its own"),
        (["predict", "--metric", "haversine"], "line 3: --metric haversine needs"),
        (["predict", "--metric", "mahalanobis"], "Use --scale standard"),
        (["fit", "-o", "model.csv"], "End its name in .knn"),
        (["report", "-o", "report.pdf"], "must end in .html"),
    ],
)
def test_a_slip_is_refused_with_the_way_out(tmp_path, arguments, message):
    (table := tmp_path / "table.csv").write_text("x,z,y\n40,0,1\n52,1,2\n")
    assert message in run(arguments[0], table, *arguments[1:], "-t", "y", "-k", "1", fails=True).err


def test_the_table_on_standard_input_is_not_overwritten(tmp_path):
    (table := tmp_path / "table.csv").write_text("x,y\n1,1\n2,2\n")
    with table.open() as file:
        arguments = ["predict", "-", "-t", "y", "-k", "1", "-o", table]
        command = [sys.executable, "-m", "knnreg", *arguments]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True)
    assert "is also an input" in done.stderr
    assert table.read_text() == "x,y\n1,1\n2,2\n"
