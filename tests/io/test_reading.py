"""A file as people save it gives the result of a clean one, or a message that names the cause."""

import codecs
import datetime as dt
import gzip
import io
import json

import polars as pl
import pytest
import xlsxwriter
from running import run

from knnreg.io import delimited

HEADER = ["Area", "Loan", "Rate", "Sold", "Street", "Price"]
ROWS = [
    [72.5, 142000, 0.05, dt.date(2024, 3, 4), "Élm", 264],
    [101.25, 1234500, 0.125, dt.date(2024, 3, 25), "Oak", 139],
    [None, 950, 0.07, dt.date(2023, 12, 1), "Oak", 231],
    [88.0, 60000, 0.0, dt.date(2024, 1, 13), "Ash, upper", 150],
    [64.75, 98000, 0.03, dt.date(2024, 7, 7), "Élm", 216],
]


def text(rows=ROWS, header=HEADER, separator=",", gap="", **spell):
    def cell(name, value):
        written = gap if value is None else str(spell.get(name.strip().title(), str)(value))
        return f'"{written}"' if separator in written else written

    lines = [header, *([cell(*pair) for pair in zip(header, row, strict=False)] for row in rows)]
    return "".join(separator.join(line) + "\n" for line in lines)


def workbook(rows, sheets=("Sales",)):
    out = io.BytesIO()
    with xlsxwriter.Workbook(out, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Prices from the register")
        for name in sheets:
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if cell == "#DIV/0!":
                        sheet.write_formula(i, j, "=1/0", None, cell)
                    else:
                        sheet.write(i, j, cell)
    return out.getvalue()


def parquet():
    pl.DataFrame(ROWS, HEADER, orient="row").write_parquet(out := io.BytesIO())
    return out.getvalue()


def german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


CLEAN = text()
SAME = {
    "semicolons": text(separator=";"),
    "tabs": text(separator="\t"),
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": text(separator="\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("É", "E\u0301", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n \n") + ",,,,,\n" * 3,
    "title": "Price,,,,,\nSales in 2024; by street\n\n" + CLEAN,
    "separator line": "sep=;\n" + text(separator=";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "spaces": text(separator=" , ").replace("Ash, upper", '"Ash, upper"'),
    "names in another case": text(header=[f" {name.upper()} " for name in HEADER]),
    "columns reversed": text([row[::-1] for row in ROWS], HEADER[::-1]),
    "index column": text([[i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "names": text([[f"No {i} High St", *row] for i, row in enumerate(ROWS)], ["Address", *HEADER]),
    "currency and percent": text(Loan="${:,}".format, Rate=lambda rate: f"{rate * 100:g}%"),
    "decimal commas": text(
        separator=";", Area=german, Loan=lambda loan: german(loan) + " €", Rate=german
    ),
    "spaced thousands": text(Loan=lambda loan: f"{loan:,}".replace(",", "\u202f")),
    "scientific": text(Loan="{:.5E}".format),
    "NA": text(gap="NA"),
    "error cell": text(gap="#DIV/0!"),
    "dash": text(gap="-"),
    "day first": text(Sold="{:%d/%m/%Y}".format),
    "month first": text(Sold="{0.month}/{0.day}/{0:%y} 12:00 AM".format),
    "dotted dates": text(Sold="{:%d.%m.%Y}".format),
    "month names": text(Sold="{:%B %d, %Y}".format),
    "short month names": text(Sold="{:%d-%b-%y}".format),
    "timestamps": text(Sold="{}T00:00:00.000".format),
    "gzip": gzip.compress(CLEAN.encode()),
    "parquet": parquet(),
    "excel": workbook([HEADER, *ROWS]),
    "excel, with a title and gaps": workbook(
        [["Sales"], [], *([None, *row] for row in [HEADER, *ROWS[:2], [], *ROWS[2:]])]
    ),
    "excel, with an error cell": workbook(
        [HEADER, *(["#DIV/0!" if cell is None else cell for cell in row] for row in ROWS)]
    ),
    "excel, with late text": workbook(
        [HEADER, *ROWS[:-1], ["64.75", "$98,000", "0.03", "7 Jul 2024", " Élm ", "216"]]
    ),
}


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def predictions(table, queries, *options, **how):
    out = run(
        "predict",
        table,
        queries,
        "-t",
        "price",
        "-k",
        "3",
        "--weights",
        "triangular",
        "--format",
        "json",
        *options,
        **how,
    ).out
    return [record["prediction"] for record in json.loads(out)]


@pytest.mark.parametrize("variant", SAME)
def test_the_same_result_as_a_clean_file(tmp_path, variant):
    clean = saved(tmp_path / "clean.csv", CLEAN)
    other = saved(tmp_path / "other.dat", SAME[variant])
    expected = pytest.approx(predictions(clean, clean), rel=1e-12)
    assert predictions(other, clean) == expected
    assert predictions(clean, other) == expected
    assert predictions("-", clean, stdin=other.read_bytes()) == expected


TOTALS = [326.5, 1535450, 0.275, None, None, 1000]
MESSAGES = {
    "totals": (text([*ROWS, TOTALS]), "line 7 looks like a row of totals"),
    "labeled totals": (
        text([*ROWS, [None, None, None, None, "Total", 1001]]),
        "line 7 looks like a row of totals",
    ),
    "totals above an average": (
        text([*ROWS, [*[None] * 4, "Total", 1000], [*[None] * 4, "Average", 200]]),
        "line 7 looks like a row of totals",
    ),
    "totals above a note": (
        text([*ROWS, TOTALS]) + ",,,,From the register,\n",
        "line 7 looks like a row of totals",
    ),
    "subtotals": (
        "Region,Price\nN,10\nN,12\nN Total,22\nS,15\nS,17\nS Total,32\nW,9\n",
        "line 4 looks like a row of totals",
    ),
    "numbers with units": (
        "x,Price\n" + "".join(f"{n}00 sq ft,{n}\n" for n in range(3, 9)) + "1500,2\n",
        'line 2, column "x": "300 sq ft" is a number with a unit',
    ),
    "excel totals": (workbook([HEADER, *ROWS, TOTALS]), "row 7 looks like a row of totals"),
    "units": (
        text([["m²", "USD", "%", "date", None, "k$"], *ROWS]),
        'line 2, column "Price": "k$" is not a number. If the row holds units',
    ),
    "long row": (CLEAN.replace("142000", "142,000"), "line 2 has 7 cells, but the header has 6"),
    "short row": (CLEAN.replace("950,", ""), "line 4 has 5 cells, but the header has 6"),
    "footnote": (CLEAN + "\nSource: the register\n", "line 8 has 1 cell"),
    "open quote": (CLEAN.replace('upper"', "upper"), "line 5: a quoted cell does not end"),
    "repeated name": (
        CLEAN.replace("Rate", "Loan"),
        'line 1: columns 2 and 3 are both named "Loan"',
    ),
    "unnamed column": (
        CLEAN.replace("Rate", ""),
        "line 2 has a value in column 3, which has no name",
    ),
    "a word": (
        CLEAN.replace("60000", "about 60k"),
        'line 5, column "Loan": "about 60k" is not a number. Fix the cell, or pass --categorical '
        "Loan",
    ),
    "a word after a cell of two lines": (
        CLEAN.replace("Oak", '"O\nak"').replace("60000", "x"),
        'line 7, column "Loan"',
    ),
    "a word in excel": (
        workbook([HEADER, *ROWS[:3], [88, "lots", *ROWS[3][2:]]]),
        'row 5, column "Loan": "lots"',
    ),
    "case": (
        CLEAN.replace("Oak", "oak", 1),
        'line 4, column "Street": "Oak" differs only by case or punctuation from "oak"',
    ),
    "thousands or decimals": (
        "x;Price\n142.000;1\n95.500;2\n1.250;3\n",
        'line 2, column "x": "142.000" is ambiguous: it could be 142 or 142000. Pass --decimal',
    ),
    "thousands among commas": ("x,Price\n896,1\n1.656,2\n1.329,4\n", '"1.656" is ambiguous'),
    "both marks": (
        "x;Price\n1,5;1\n2.5;2\n3;4\n",
        'line 3, column "x": "2.5" is not written in the same way',
    ),
    "percent and not": (
        "x,Price\n5%,1\n7,2\n3%,4\n",
        'line 3, column "x": "7" is not written in the same way',
    ),
    "day or month": (
        "x,Price\n03/04/2024,1\n05/06/2024,2\n01/01/2024,4\n",
        "could be 3 April 2024 or 4 March 2024. Pass --dates dmy or --dates mdy",
    ),
    "no such day": (
        "x,Price\n2024-02-30,1\n2024-02-01,2\n2024-02-03,4\n",
        'line 2, column "x": "2024-02-30" is not a date',
    ),
    "infinite": ("x,Price\n1.5,1\ninf,2\n3,4\n", 'line 3, column "x"'),
    "long integers": ("x,Price\n9007199254740993,1\n2,2\n3,4\n", "precision would be lost"),
    "no target": ("x,Prize\n1,2\n", 'no column "price". Did you mean "Prize"?'),
    "no rows": ("x,Price\n", "has a header but no rows"),
    "empty": ("", "is empty"),
    "binary": (bytes(range(256)) * 4, "other.dat is not"),
    "damaged gzip": (SAME["gzip"][:-12], "damaged gzip"),
    "damaged parquet": (SAME["parquet"][:-12], "cannot be read as Parquet"),
    "damaged excel": (SAME["excel"][:-300], "cannot be opened as a workbook"),
    "two sheets": (workbook([HEADER, *ROWS], ["2023", "2024"]), "Name one with --sheet"),
}


@pytest.mark.parametrize("fault", MESSAGES)
def test_a_message_that_names_the_cause(tmp_path, fault):
    content, message = MESSAGES[fault]
    assert (
        message
        in run(
            "predict", saved(tmp_path / "other.dat", content), "-t", "price", "-k", "1", fails=True
        ).err
    )


@pytest.mark.parametrize(
    ("fault", "options", "at", "expected"),
    [
        ("thousands or decimals", ["--decimal", "comma"], "x=90000", 2),
        ("thousands or decimals", ["--decimal", "point"], "x=90000", 1),
        ("day or month", ["--dates", "dmy"], "x=2024-04-15", 1),
        ("day or month", ["--dates", "mdy"], "x=2024-04-15", 2),
    ],
)
def test_an_option_settles_a_doubt(tmp_path, fault, options, at, expected):
    table = saved(tmp_path / "table.csv", MESSAGES[fault][0])
    assert predictions(table, f"--at={at}", "-k", "1", *options) == [expected]


def test_a_row_of_separators_is_no_training_row_but_is_a_query(tmp_path):
    clean = saved(tmp_path / "clean.csv", CLEAN)
    gappy = saved(tmp_path / "gappy.csv", CLEAN.replace("\n", "\n,,,,,\n", 1))
    assert predictions(gappy, gappy) == [None, *predictions(clean, clean)]


def test_a_named_sheet(tmp_path):
    book = saved(tmp_path / "book.xlsx", MESSAGES["two sheets"][0])
    clean = saved(tmp_path / "clean.csv", CLEAN)
    assert predictions(book, clean, "--sheet", "2024") == predictions(clean, clean)


def test_a_late_oddity_in_a_long_file_is_not_lost(tmp_path):
    lines = "".join(f"{i},a,{i}\n" for i in range(5000))
    table = saved(
        tmp_path / "table.csv", f'x,kind,Price\n{lines}"12,345.5",é,-1\n'.encode("cp1252")
    )
    assert predictions(table, "--at=x=12345", "--at=kind=é", "-k1", "--encoding=cp1252") == [-1]
    assert "line 5002 is not in UTF-8" in run("fit", table, "-tPrice", "-ox.knn", fails=True).err


def test_batches_are_read_alike_wherever_they_are_cut(tmp_path, monkeypatch):
    table = saved(tmp_path / "table.csv", "x,Price\n1,10\n1000,20\n")
    lines = ["1,5;plain", '1.000;"two\nlines"', '2;5" wide', '999;"a ""quote"""'] * 30
    queries = saved(tmp_path / "queries.csv", ("x;note\r\n" + "\r\n".join(lines)).encode("utf-16"))
    for size in (34, 64, 150):
        monkeypatch.setattr(delimited, "BLOCK", size)
        assert predictions(table, queries, "-k", "1") == [10, 20, 10, 20] * 30
    saved(queries, "x;note\n" + "\n".join([*lines, "2.5;late"]))
    assert (
        'line 152, column "x": "2.5"'
        in run("predict", table, queries, "-t", "price", "-k", "1", fails=True).err
    )


@pytest.mark.parametrize("cell", ["€250000", "✓", "≥5", "Москва", "e\u0301 €"])
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path, cell):
    table = saved(tmp_path / "table.csv", "x,Price\n1,10\n")
    for padding in ("", "0"):
        queries = saved(tmp_path / "queries.csv", f"City,x\n{cell},2{padding}\n")
        assert cell in run("predict", table, queries, "-t", "price", "-k", "1").out


def test_a_real_level_called_total_is_a_level(tmp_path):
    lines = [f"{brand},{price}" for price in (17, 19, 23, 31) for brand in ("Esso", "Total")]
    table = saved(tmp_path / "table.csv", "\n".join(["Brand,Price", *lines]))
    assert predictions(table, "--at=brand=Total", "-k", "1") == [22.5]


def test_a_true_number_among_text_in_excel_keeps_its_value(tmp_path):
    rows = [["x", "w", "Price"], [1.125, "1,5", 1], ["-", "1,5", 2], [3.375, "1,5", 4]]
    book = saved(tmp_path / "book.xlsx", workbook(rows))
    assert predictions(book, "--at=x=3.3", "--at=w=1,5", "-k", "1") == [4]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["District", "Price"])
        sheet.merge_range(1, 0, 2, 0, "North")
        sheet.merge_range(3, 0, 4, 0, "South")
        sheet.write_column(1, 1, [10, 20, 50, 90])
    assert predictions(tmp_path / "book.xlsx", "--at=district=South", "-k", "1") == [70]


def test_a_file_cut_at_commas_keeps_its_points_beside_a_table_with_decimal_commas(tmp_path):
    table = saved(tmp_path / "table.csv", "Area;Price\n96,5;100\n1500;900\n2,5;7\n")
    queries = saved(tmp_path / "queries.csv", "Ref,Area\na,2.125\nb,96.375\n")
    assert predictions(table, queries, "-k", "1") == [7, 100]
    typed = run("predict", table, "--at=Area=1.500", "-t", "price", "-k", "1", fails=True)
    assert "ambiguous" in typed.err


def test_the_folders_of_a_partitioned_table_are_columns(tmp_path):
    root = tmp_path / "run=1" / "sales"
    for city, x, price in (("a", 1, 10), ("b", 1.0, 20), ("c%20d", 1.0, 30)):
        (root / f"city={city}").mkdir(parents=True)
        pl.DataFrame({"x": [x, x], "Price": price}).write_parquet(root / f"city={city}/0.parquet")
    assert predictions(root, root, "-k", "1") == [10, 10, 20, 20, 30, 30]
    assert predictions(root / "*/*.parquet", "--at=x=1", "--at=city=c d", "-k", "1") == [30]


def test_the_queries_may_be_a_sheet_of_the_same_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        known, new = book.add_worksheet("Known"), book.add_worksheet("New")
        known.write_column(0, 0, ["x", 1, 5])
        known.write_column(0, 1, ["Price", 10, 50])
        new.write_column(0, 0, ["x", 4])
    assert predictions(tmp_path / "book.xlsx", "--query-sheet=New", "-k", "1") == [50]
