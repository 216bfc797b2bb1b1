"""Our own parsers give a result or a clear error, and nothing else."""

import contextlib
import datetime as dt
import hashlib
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from running import run

from knnreg import KnnregError, load
from knnreg.io.container import CHECKSUM, PREAMBLE
from knnreg.io.dates import read_date
from knnreg.io.notation import read_number

PIECES = [
    *"0123456789,.-+eE%$€() '/:;=\"\t\r\n",
    "12",
    "000",
    "2024",
    "Mar",
    "T",
    "Z",
    "pm",
    "NA",
    "inf",
    "x",
    "y",
    "é",
    "٣",
    "\0",
    "\u2212",
    "999999999999999999999",
]
junk = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=1500)
@given(junk | st.text(max_size=12))
def test_any_text_is_a_number_or_a_date_or_neither(text):
    assert all(isinstance(value, int | float) for value in read_number(text).values.values())
    assert all(
        isinstance(value, dt.datetime | dt.timedelta) for value in read_date(text).values.values()
    )


@given(
    st.decimals(-(10**9), 10**9, places=2),
    st.sampled_from(["{:,}", "{}", "${:,}", "{:,} €", "{:E}"]),
)
def test_a_number_reads_back_under_its_own_convention(number, form):
    text = form.format(number)
    assert read_number(text).values["point"] == float(number)
    assert read_number(text.translate(str.maketrans(",.", ".,"))).values["comma"] == float(number)
    assert read_number(f"{number}%").values["point"] == float(number / Decimal(100))


@given(
    st.datetimes(dt.datetime(1000, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %I:%M:%S.%f %p", "%a, %d %b %Y %H:%M:%S.%f"]
    ),
)
def test_a_date_reads_back(moment, form):
    assert read_date(moment.strftime(form)).values["dmy"] == moment


def ends_well(*arguments, **options):
    result = run(*arguments, fails=None, **options)
    assert (
        result.out
        if result.code == 0
        else result.err.splitlines()[-1].startswith("knnreg: error: ")
    )


@settings(max_examples=300)
@given(
    st.lists(
        st.lists(junk | st.sampled_from(["1", "2.5", "a", ""]), min_size=2, max_size=2), max_size=5
    )
)
def test_any_table_is_predicted_or_refused(rows):
    table = "x,y\n1,1\n2,4\n" + "\n".join(map(",".join, rows))
    ends_well("predict", "-", "-t", "y", "-k", "1", stdin=table.encode())


@settings(max_examples=200)
@given(junk, junk, junk)
def test_any_query_is_predicted_or_refused(number, date, extra):
    table = b"x,day,y\n1,2024-01-01,1\n2,2024-01-09,4\n"
    ends_well(
        "predict",
        "-",
        "-t",
        "y",
        "-k",
        "1",
        f"--at=x={number}",
        f"--at=day={date}",
        *[f"--at={extra}"] * (len(extra) > 9),
        stdin=table,
    )


MODEL = (Path(__file__).parent / "format_1" / "tuned.knn").read_bytes()
LENGTH = PREAMBLE.unpack_from(MODEL)[2]
TEXT = MODEL[PREAMBLE.size : PREAMBLE.size + LENGTH]


def all_places(node, path=()):
    yield path
    children = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node[:17])
        if isinstance(node, list)
        else ()
    )
    for key, child in children:
        yield from all_places(child, (*path, key))


PLACES = [path for path in all_places(json.loads(TEXT)) if 0 < len(path) < 13]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=400)
@given(
    st.sampled_from(PLACES),
    st.sampled_from(
        [
            None,
            0,
            -1,
            3,
            10**15,
            0.5,
            "x",
            [],
            [[]],
            {"dict": []},
            {"array": ["<f8", [2**40]]},
            True,
        ]
    ),
)
def test_a_model_file_with_a_right_checksum_and_wrong_contents_is_used_or_refused(
    tmp_path_factory, path, value
):
    node = document = json.loads(TEXT)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    text = json.dumps(document).encode()
    text += b" " * (-(PREAMBLE.size + len(text)) % 8)
    content = (
        MODEL[:12]
        + len(text).to_bytes(8, "little")
        + text
        + MODEL[PREAMBLE.size + LENGTH : -CHECKSUM]
    )
    file = tmp_path_factory.getbasetemp() / "fuzzed.knn"
    file.write_bytes(content + hashlib.sha256(content).digest())
    with contextlib.suppress(KnnregError):
        model = load(file)
        assert np.size(model.predict({"size": [1.5], "kind": ["a"], "sold": ["2024-02-01"]})) == 1
