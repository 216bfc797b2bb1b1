"""A column counts as what it is: a date, a quantity, a label, a target or a code for missing."""

import datetime as dt
import io
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest
from running import run

from knnreg.io.dates import read_date
from knnreg.io.notation import read_number


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name="t.csv", **columns):
    pd.DataFrame(columns, dtype=object).to_csv(name, index=False)


def predicted(line, column="prediction"):
    return pd.read_csv(io.StringIO(run("predict", *line.split()).out))[column].tolist()


def refusal(line, **options):
    return run("predict", *line.split(), fails=True, **options).err


def month(i):
    return dt.date(2021 + i // 12, i % 12 + 1, 1)


PERIODS = {
    **{
        form: lambda i, form=form: month(i).strftime(form)
        for form in ("%b-%y", "%m/%Y", "%m.%Y", "%Y/%m", "%YM%m", "%Y %b", "%b%Y", "%b '%y", "%Y%m")
    },
    "week": lambda i: f"2022-W{i + 1:02}",
    "week first": lambda i: f"Week {i + 1} 2022",
    "quarter": lambda i: f"{2017 + i // 4}Q{i % 4 + 1}",
    "quarter first": lambda i: f"Q{i % 4 + 1} {2017 + i // 4}",
    "short quarter": lambda i: f"{i % 4 + 1}Q{17 + i // 4}",
    "half year": lambda i: f"{2001 + i // 2}-H{i % 2 + 1}",
    "compact time": lambda i: f"202203{i + 1:02}T000000",
    "compact zoned": lambda i: f"202203{i + 1:02}T1200Z",
    "compact day": lambda i: (dt.date(2021, 12, 8) + dt.timedelta(i)).strftime("%Y%m%d"),
}


@pytest.mark.parametrize("form", PERIODS)
def test_periods_are_dates(form):
    spell = PERIODS[form]
    write(Period=[*map(spell, range(24))], Site="North", Visits=range(100, 340, 10))
    write("q.csv", Period=[spell(24), spell(12)], Site="North")
    assert predicted("t.csv q.csv -t Visits -k 2")[0] == 325
    assert predicted("t.csv q.csv -t Visits -k 3")[1] == 220


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2020-W53", "2020-12-28"),
        ("2022W013", "2022-01-05"),
        ("Q4-99", "1999-10-01"),
        ("H2 2024", "2024-07-01"),
        ("20240304T133015+0530", "2024-03-04 08:00:15"),
    ],
)
def test_a_period_is_its_first_day(text, expected):
    assert read_date(text).values["dmy"] == dt.datetime.fromisoformat(expected)


def test_numbers_that_are_not_all_dates_stay_numbers():
    write(price=[200001, 200010, 250000, 199950], y=[1, 2, 3, 4])
    assert predicted("t.csv -t y -k 1 --at price=240000") == [3]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("$350K", 350e3), ("$1.25M", 1.25e6), ("£2bn", 2e9), ("1.5k €", 1500), ("5 kr", 5)],
)
def test_money_takes_a_suffix(text, expected):
    assert read_number(text).values["point"] == expected


def test_money_with_suffixes_predicts():
    listed = ["$350K", "$420K", "$560K", "$875K", "$1.2M", "$1.4M"]
    write(Listed=listed, Beds=[3, 3, 4, 4, 3, 4], Sold=[345, 410, 555, 860, 1180, 1390])
    assert predicted("t.csv -t Sold -k 1 --scale minmax --at Listed=$1.25M --at Beds=3") == [1180]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2 BHK", "3 BHK", "4 Bedroom", "3 BHK"], "number with a unit"),
        (["2 BHK", "1 RK", "4 Bedroom", "3 BHK", "Studio", "2 BHK"], "number with a unit"),
        (["350K", "1.2M", "900K", "2B"], "number with a unit"),
        (["Rs 45 Lac", "Rs 1.2 Cr", "Rs 80 Lac"], "number with a unit"),
        (["$12/hr", "$15/hr", "$22/hr"], "number with a unit"),
        (["40 km/h", "55 km/h", "90 km/h"], "number with a unit"),
        (["Mar 24", "Apr 24", "May 24"], "part of a date"),
        (["03/24", "04/24", "05/24"], "part of a date"),
    ],
)
def test_an_unreadable_quantity_stops_the_command(cells, message):
    write(size=cells, x=range(len(cells)), y=[i * i for i in range(len(cells))])
    assert message in refusal("t.csv -t y -k 1")
    assert len(predicted("t.csv -t y -k 1 --categorical size")) == len(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "2nd", "3rd", "1st"],
        ["1. Single", "2. Married", "3. Widowed", "1. Single"],
        ["1Story", "1.5Fin", "2.5Unf", "1Story"],
        ["3A", "4B", "5A", "3A"],
        ["36 months", "60 months", "36 months", "36 months"],
        ["1 Elm St", "3 Elm St", "5 Elm St", "1 Elm St"],
    ],
)
def test_codes_that_begin_with_a_number_are_levels(cells):
    write(kind=cells, y=[1, 5, 7, 3])
    assert run("predict", "t.csv", "-ty", "-k1", f"--at=kind={cells[1]}").out.endswith(",5.0\n")


RESALE = [7100000010, 1200000020, 9300000030, 4400000040, 7100000010]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, RESALE) for name in ("id", "policy_no", "PolicyNumber", "Invoice #", "APN")),
        ("house_id", [*RESALE[:4], None]),
        ("Address", ["1 Alder Way", None, "3 Cedar Way", "4 Elm Way", "5 Oak Way"]),
        ("Address", ["1 Alder Way", "2 Ash Way", "3 Cedar Way", "4 Elm Way", "1 Alder Way"]),
        ("Owner", ["Ames", "Bo", None, "Cy", "Di"]),
    ],
)
def test_a_label_does_not_predict(name, cells):
    write(**{name: cells}, sqft=[900, 1000, 1200, 1400, 1500], price=[200, 210, 250, 300, 340])
    assert predicted("t.csv -t price -k 1 --at sqft=1510") == [340]


@pytest.mark.parametrize("name", ["week_no", "atomic_number", "floor no", "grid", "valid"])
def test_a_quantity_with_a_name_like_a_label_predicts(name):
    write(**{name: [1, 2, 3, 9]}, x=0, y=[10, 20, 30, 90])
    assert run("predict", "t.csv", "-ty", "-k1", f"--at={name}=8", "--at=x=0").out[-5:] == "90.0\n"


def test_an_id_that_many_rows_share_is_a_category():
    write(store_id=[1, 2, 900] * 3, y=[10, 20, 60] * 3)
    assert predicted("t.csv -t y -k 6 --at store_id=1") == [25]


@pytest.mark.parametrize("code", [-200, -9999, 9999, 999.9, -999.25, 1e30, 500])
@pytest.mark.parametrize("target", ["CO", "Sensor"])
def test_a_code_for_missing_is_never_averaged(code, target):
    co = [code if i % 10 == 4 else 1 + i / 20 for i in range(60)]
    write(CO=co, Sensor=range(2000, 2600, 10))
    assert "--na=" in refusal(f"t.csv -t {target} -k 2")
    with_code = predicted(f"t.csv -t CO -k 2 --at Sensor=2240 --na={code}")
    assert with_code == [pytest.approx(2.2)]
    assert predicted("t.csv -t CO -k 1 --at Sensor=2240 --na none") == [code]


@pytest.mark.parametrize(
    "cells",
    [
        [-1, 0, 1] * 4,
        [0, 0, 0, *range(1000, 1009)],
        [1, 2, 4, 100] * 3,
        [99, 99, *range(20, 90, 7)],
        [5000, *range(11)],
    ],
)
def test_real_values_are_not_taken_for_codes(cells):
    write(x=cells, y=[i % 5 for i in range(12)])
    assert len(predicted("t.csv -t y -k 1")) == 12


def test_a_code_holds_for_its_column_for_queries_and_in_a_model_file():
    write(age=[99, 99, 3, 4, 5, 6], kg=[99, 20, 30, 40, 98, 60], y=[1, 2, 3, 4, 5, 6])
    run("fit", "t.csv", "-ty", "-k1", "--na", "age=99", "-o", "m.knn")
    assert predicted("m.knn --at age=99 --at kg=41") == [4]
    assert predicted("m.knn --at age= --at kg=99") == [1]
    assert 'no column "agee"' in refusal("t.csv -t y -k 1 --na agee=99")


def test_a_word_may_be_the_code():
    write(x=[1, "unknown", 3, 4], y=[1, 2, "Unknown", 4])
    assert predicted("t.csv -t y -k 1 --na unknown --at x=3.9") == [4]


def test_at_does_not_turn_a_list_into_a_decimal():
    write(x=[1, 3, 4000], y=[10, 20, 30])
    assert "not one number" in refusal("t.csv -t y -k 1 --at x=3,4")
    assert predicted("t.csv -t y -k 1 --at x=3,400") == [30]
    assert predicted("t.csv -t y -k 1 --at x=3,4 --decimal comma") == [20]


@pytest.mark.parametrize("targets", ["-t u -t v", "-t u,v"])
def test_several_targets_are_all_predicted_and_none_predicts(targets):
    write(x=[1, 2, 4, 9], u=[10, 20, 30, 7], v=[5, 6, 9, None])
    assert predicted(f"t.csv {targets} -k 1", "prediction_u") == [20, 10, 20, 30]
    assert predicted(f"t.csv {targets} -k 1 --at x=4", "prediction_v") == [9]
    run("fit", "t.csv", *targets.split(), "-k1", "-o", "m.knn")
    assert "Predicted v at x = 4: 9" in run("explain", "m.knn", "-tv", "--at=x=4").out
    both = run("explain", "t.csv", *targets.split(), "-k1", "--at=x=4", fails=True)
    assert "one target at a time" in both.err


def test_a_labeled_distance_table_is_matched_by_label():
    table = b",A,B,C,D,Y\nB,2,0,5,9,7\nA,0,2,6,10,5\nD,10,9,4,0,20\nC,6,5,0,4,11\n"
    line = "predict - -t Y --metric precomputed -k 1 --at A=3 --at B=1 --at C=4 --at D=8"
    assert run(*line.split(), stdin=table).out.endswith(",7.0\n")


@pytest.mark.parametrize("scale", [0, 2])
def test_decimals_that_float64_cannot_tell_apart_are_refused(scale):
    cells = pl.Series([Decimal(10**18 + i) for i in range(4)], dtype=pl.Decimal(38, scale))
    pl.DataFrame({"c": cells, "y": [0.0, 10, 20, 35]}).write_parquet("t.parquet")
    assert "float64" in refusal("t.parquet t.parquet -t y -k 1")


@pytest.mark.parametrize(
    ("encoding", "city"), [("cp1252", "Malmö"), ("cp1251", "Москва"), ("shift_jis", "東京")]
)
def test_another_encoding_is_read_only_when_it_is_named(encoding, city):
    table = f"city,y\n{city},1\n{city},3\nRome,9\n".encode(encoding)
    assert "line 2 is not in UTF-8" in refusal("- -t y -k 1", stdin=table)
    line = f"predict - -t y -k 2 --encoding {encoding} --at city={city}"
    assert run(*line.split(), stdin=table).out.endswith(f"{city},2.0\n")


@pytest.mark.parametrize("name", ["klingon", "zip", "rot13"])
def test_an_unknown_encoding_is_named(name):
    assert "Unknown --encoding" in refusal(f"- -t y -k 1 --encoding {name}", stdin=b"x,y\n1,2\n")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("rate  y\n 0.5   21.5\n 2.5   12.5\n", "spaces between its cells"),
        ("0.5 6.1 21.5\n0.7 6.4 24.5\n", "spaces between its cells"),
        ("0.5,6.1,21.5\n0.7,6.4,24.5\n", "no header"),
        ("M,0.4,0.4,15\nF,0.3,0.2,7\n", "no header"),
        ('{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n', "JSON"),
        ('[\n {"x": 1, "y": 2}\n]', "JSON"),
        ("% by hand\n@RELATION t\n@attribute x real\n@attribute y real\n@data\n1,2\n", "ARFF"),
    ],
)
def test_another_form_of_text_is_named(table, message):
    assert message in refusal("- -t y -k 1", stdin=table.encode())


@pytest.mark.parametrize("rows", [1, 20_000])
@pytest.mark.parametrize("first", ["term", "x^n"])
def test_text_that_begins_like_zlib_is_text(first, rows):
    write(**{first: ["x^2", "x^3"] * rows}, a=[1.5, 2.5] * rows, y=[1, 2] * rows)
    assert predicted(f"t.csv -t y -k 1 --at a=2.4 --at {first}=x^3") == [2]


@pytest.mark.parametrize("choice", ["--ignore twice", "--columns w"])
def test_an_uncalculated_formula_in_an_unused_column_does_no_harm(choice):
    pd.DataFrame({"w": [1, 2], "twice": ["=A2*2", "=A3*2"], "y": [5, 7]}).to_excel(
        "t.xlsx", index=False, engine="xlsxwriter"
    )
    assert "never calculated" in refusal("t.xlsx -t y -k 1")
    assert predicted(f"t.xlsx -t y -k 1 --at w=2 {choice}") == [7]
