"""Parquet and Excel files, as their own libraries write them."""

import datetime as dt
import io
import json
import uuid
import zipfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from running import run

from knnreg import KNeighborsRegressor
from knnreg.io.reading import read_sheet
from knnreg.io.sheet import Wanted

LINE = pd.DataFrame({"a": np.arange(1001) / 1000, "y": np.arange(1001) / 10})
GRADES = ["lo", "mid", "hi", "top"]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predictions(line, **options):
    out = run("predict", *line.split(), **options).out
    return pd.read_csv(io.StringIO(out))["prediction"].tolist()


def refusal(line):
    return run("predict", *line.split(), fails=True).err


def read(path):
    return read_sheet(path, Wanted(["y"]))


def save(frame, path, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_parquet(path, **options)


def graded(grades, y, levels=GRADES):
    return pd.DataFrame({"g": pd.Categorical(grades, levels, ordered=True), "y": y})


@pytest.mark.parametrize("table", ["f", "f/**/*.parquet", "f/*", "f/**"])
@pytest.mark.parametrize("hidden", ["_temporary/0/p", ".ipynb_checkpoints/p", "_p", "sub/.p"])
def test_hidden_folders_and_files_are_not_data(hidden, table):
    save(LINE, "f/part-0.parquet")
    save(LINE.assign(y=0.0), f"f/{hidden}.parquet")
    Path("f/_SUCCESS").touch()
    assert len(read(table)) == len(LINE)
    assert predictions(f"{table} -t y -k 1 --at a=0.5") == [50]


@pytest.mark.parametrize("table", ["f/_mine", "f/_mine/*.parquet", "*/_mine/*", "f/_m*"])
def test_a_hidden_folder_that_is_named_is_read(table):
    save(LINE, "f/_mine/p.parquet")
    assert len(read(table)) == len(LINE)
    assert "skipped" in refusal("f -t y -k 1")


def test_a_partition_may_start_with_an_underscore():
    save(LINE, "f/_run=1/p[0].parquet")
    assert read("f").cells["_run"].unique().to_list() == [1]


def test_dates_in_folder_names_are_dates():
    days = [dt.date(2024, month, 1) for month in range(1, 13)]
    frame = pd.DataFrame({"day": days * 2, "y": list(range(10, 130, 10)) * 2})
    frame.to_parquet("t", partition_cols=["day"])
    assert predictions("t -t y -k 1 --at day=2024-03-02") == [30]


@pytest.mark.parametrize(
    "values",
    [
        [1, -20, None],
        [0.5, 1.0, 1e-7, None],
        [True, False],
        [dt.date(1885, 6, 1), None],
        [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 10, 30, 0, 5)],
        [dt.datetime(2024, 1, 1, 10, tzinfo=dt.UTC), None],
        ["1", "a=b/c"],
        ["007", "8"],
        ["1.1", "1.10"],
        ["2024-02-30", "2024-02-28"],
    ],
    ids=str,
)
def test_folder_names_keep_their_type(values):
    pq.write_to_dataset(pa.table({"c": values, "y": range(len(values))}), "t", ["c"])
    column = read("t").cells.sort("y")["c"]
    assert column.to_list() == values
    assert column.dtype == pl.Series(values).dtype


def test_ordered_levels_keep_their_order():
    save(graded(["lo", "lo", "hi", "hi", "top", "top"], [1.0, 1, 3, 3, 9, 9]), "t.parquet")
    assert predictions("t.parquet -t y -k 2 --at g=mid") == [2]


@pytest.mark.parametrize("compression", [None, "snappy", "gzip", "zstd", "lz4", "brotli"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_unused_levels_are_kept(compression, version):
    levels = [f"é{i}" for i in range(300, 0, -1)]
    frame = graded([None, "é5", "é200"], [1, 2, 3], levels)
    save(frame, "t.parquet", compression=compression, data_page_version=version, row_group_size=1)
    column = read("t.parquet").cells["g"]
    assert column.dtype == pl.Enum(levels)
    assert column.to_list() == [None, "é5", "é200"]


@pytest.mark.parametrize(
    ("levels", "dtype"), [(["lo", "top"], pl.Enum(GRADES)), (["top", "lo"], pl.Categorical)]
)
def test_files_share_an_order_only_if_they_agree(levels, dtype):
    save(graded(["top"], [1], levels), "t/0.parquet")
    save(graded(["hi"], [2]), "t/1.parquet")
    assert read("t").cells["g"].dtype == dtype


def test_shards_are_read_as_the_whole_table_is():
    for rate, y in (("1", 10.0), ("1.5", 20.0), ("9", 90.0)):
        save(graded(["lo", "hi", "top"], [y, y + 2, y + 8]), f"t/rate={rate}/p.parquet")
    save(graded(["hi"], [0.0]), "t/_temporary/rate=1.5/p.parquet")
    line = "t -t y -k 2 --at g=mid --at rate=1.5 --scale none --metric manhattan"
    assert predictions(f"{line} --workers 1", process=True) == predictions(line) == [21]


def test_a_stored_index_is_not_a_predictor():
    dd.from_pandas(LINE, 2).to_parquet("t")
    dd.from_pandas(pd.DataFrame({"a": [0.1, 0.5, 0.9]}), 1).to_parquet("q")
    assert predictions("t q -t y -k 1") == [10, 50, 90]


@pytest.mark.parametrize(
    ("frame", "index"),
    [
        (LINE, []),
        (LINE.iloc[[5, 1, 2]], ["__index_level_0__"]),
        (LINE.assign(u=1, v="w").set_index(["u", "v"]), ["u", "v"]),
    ],
)
def test_a_sheet_names_its_stored_index(frame, index):
    save(frame, "t.parquet")
    assert read("t.parquet").stored_index == index


ZONE = pa.timestamp("us", "+05:30")
ODD_COLUMNS = {
    "period": pd.period_range("2024-01", periods=3, freq="M"),
    "interval": pd.interval_range(0, 3),
    "offset": pa.array([0, 1, None], ZONE),
    "offsets": pa.array([[{"t": 0}], [], None], pa.list_(pa.struct({"t": ZONE}))),
    "offset map": pa.array([[("t", 0)], [], None], pa.map_(pa.string(), ZONE)),
    "uuid": pa.array([uuid.UUID(int=i << 120).bytes for i in (200, 201, 202)], pa.uuid()),
    "binary": pa.array([b"\xff", b"", None]),
    "binaries": pa.array([[b"\xff"], [], None]),
    "map": pa.array([[(1, b"\xff")], [], None], pa.map_(pa.int8(), pa.binary())),
    "json": pa.array(["{}", "1", None], pa.json_()),
    "jsons": pa.ListArray.from_arrays([0, 1, 1, 2], pa.array(["{}", "1"], pa.json_())),
    "null": pa.nulls(3),
}


@pytest.mark.parametrize("kind", ODD_COLUMNS)
def test_a_column_of_any_type_does_no_harm(kind, capfd):
    column, others = ODD_COLUMNS[kind], {"x": [1.0, 2, 4], "y": [1.0, 2, 3]}
    if isinstance(column, pa.Array):
        pq.write_table(pa.table({"c": column} | others), "t.parquet")
    else:
        save(pd.DataFrame({"c": column} | others), "t.parquet")
    line = ["predict", "t.parquet", "t.parquet", "-t", "y", "-k", "1"]
    assert predictions("t.parquet -t y -k 1 --ignore c") == [2, 1, 2]
    for extension in ("csv", "json", "parquet", "xlsx"):
        run(*line, "--ignore", "c", "-o", f"out.{extension}")
    run(*line, "--ignore", "c", "--format", "table")
    assert len(json.loads(Path("out.json").read_text())) == 3
    run(*line, fails=None)
    assert capfd.readouterr().err == ""


def test_uuids_are_text_and_offsets_keep_their_instant():
    pq.write_table(pa.table({name: ODD_COLUMNS[name] for name in ("uuid", "offset")}), "t.parquet")
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    assert read("t.parquet").cells.row(0) == (str(uuid.UUID(int=200 << 120)), epoch)


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ns"]
)
def test_a_period_is_the_time_at_which_it_begins(frequency):
    periods = pd.PeriodIndex(["1950-03-07", None, "2024-05-15 10:20:30"], freq=frequency)
    save(pd.DataFrame({"c": periods}), "t.parquet")
    starts = read("t.parquet").cells["c"].to_numpy()
    np.testing.assert_array_equal(starts, periods.start_time.to_numpy())


@pytest.mark.parametrize(
    "times",
    [
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.date_range("2024-01-01T00:00+05:30", periods=3, freq="MS"),
    ],
)
def test_arrow_periods_and_offsets_are_times_in_python(times):
    frame = pd.DataFrame({"c": times})
    model = KNeighborsRegressor(1).fit(pa.Table.from_pandas(frame), [1, 2, 3])
    assert model.predict(frame).tolist() == [1, 2, 3]


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_times_keep_their_year(store_schema):
    times = [dt.datetime(1500, 1, 1), dt.datetime(2024, 1, 1, 1), dt.datetime(9999, 12, 31)]
    table = pa.table({"s": [{"c": 1}] * 3, "c": times, "y": [1, 2, 3]})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": store_schema}
    pq.write_table(table, "t.parquet", **options)
    assert read("t.parquet").cells["c"].to_list() == times
    assert predictions("t.parquet t.parquet -t y -k 1 --ignore s") == [1, 2, 3]


def with_xlsxwriter(path, rows):
    """A pair is a formula and its result."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            for j, cell in enumerate(row):
                if isinstance(cell, tuple):
                    sheet.write_formula(i, j, cell[0], None, cell[1])
                else:
                    sheet.write(i, j, cell)


def with_openpyxl(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def rewrite(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize("write", [with_xlsxwriter, with_openpyxl])
@pytest.mark.parametrize(
    ("rows", "cell"),
    [
        ([["w", "y"], [1, "=A2*10"], [2, "=A3*10"]], "B2"),
        ([["w", "y"], [1, 10], ["=A2+1", 20]], "A3"),
        ([["w", "y"], [1, 10], [2, 20], ["=A3+1", "=A4*10"]], "A4"),
        ([["w", "y", '="v"'], [1, 10, 3], [2, 20, 4]], "C1"),
    ],
)
def test_formulas_that_were_never_calculated_are_refused(write, rows, cell):
    write("t.xlsx", rows)
    assert f"cell {cell}: this formula" in refusal("t.xlsx -t y -k 1 --at w=4")


def test_a_calculated_zero_is_a_zero():
    with_xlsxwriter("t.xlsx", [["w", "y"], [0, ("=A2*10", 0)], [2, ("=A3*10", 20)]])
    assert predictions("t.xlsx -t y -k 1 --at w=0") == [0]
    with_xlsxwriter("t.xlsx", [["w", "y"], [0, "=A2*10"], [2, 20]])
    rewrite("t.xlsx", b' fullCalcOnLoad="1"', b"")  # as when Excel saves it
    assert predictions("t.xlsx -t y -k 1 --at w=0") == [0]


def test_a_calculated_empty_text_is_a_gap():
    with_xlsxwriter("t.xlsx", [["w", "y"], [0, ('=""', "gone")], [2, 20]])
    rewrite("t.xlsx", b"<v>gone</v>", b"<v></v>")
    assert predictions("t.xlsx -t y -k 1 --at w=0") == [20]


@pytest.mark.parametrize("write", [with_xlsxwriter, with_openpyxl])
def test_formulas_that_play_no_part_are_gaps(write):
    write("t.xlsx", [["=TODAY()"], ["w", "y", None, "=1"], [1, 10, "=SUM(B:B)"], [2, 20]])
    write("q.xlsx", [["w", "twice"], [2, "=2*A2"]])
    assert run("predict", "t.xlsx", "q.xlsx", "-t", "y", "-k", "1").out.split()[1] == "2,,20.0"


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_if_it_is_named(state):
    book = openpyxl.Workbook()
    for sheet, y in ((book.active, 99), (book.create_sheet("shown"), 10)):
        sheet.append(["w", "y"])
        sheet.append([1, y])
    book["Sheet"].sheet_state = state
    book.save("t.xlsx")
    assert predictions("t.xlsx -t y -k 1 --at w=1") == [10]
    assert predictions("t.xlsx -t y -k 1 --at w=1 --sheet Sheet") == [99]


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (dt.date(1885, 6, 1), "1885-06-01"),
        (dt.datetime(1900, 1, 1, 12), "1900-01-01T12:00:00"),
        (np.datetime64("12000-01-01"), "+12000-01-01"),
        (dt.datetime(2024, 1, 1, tzinfo=dt.UTC), "2024-01-01T00:00:00+00:00"),
        (dt.date(1900, 3, 1), dt.datetime(1900, 3, 1)),
        (dt.datetime(9999, 12, 31), dt.datetime(9999, 12, 31)),
        (10**15, str(10**15)),
        (10**15 - 1, 10**15 - 1),
    ],
    ids=str,
)
def test_what_excel_cannot_hold_is_written_as_text(value, cell):
    Path("t.csv").write_text("x,y\n1,1\n2,2\n")
    column = np.array([value]) if isinstance(value, np.datetime64) else [value]
    pl.DataFrame({"x": [1.0], "c": column}).write_parquet("q.parquet")
    run("predict", "t.csv", "q.parquet", "-t", "y", "-k", "1", "-o", "out.xlsx")
    assert openpyxl.load_workbook("out.xlsx").active["B2"].value == cell
