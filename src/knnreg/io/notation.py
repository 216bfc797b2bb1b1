"""Reads one cell's text as a number, in each of the ways that it might be meant."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from knnreg.arrays import Floats

GAPS = {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n"}
NUMERIC_GAPS = {"-", "\u2013", "\u2014", "--", "?", ".", "none", "missing"}  # these may be levels
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0_]{2,12}[!?]|#N/[ADV]|#NV|Err:\d+")
TRUTHS = {"true": True, "false": False}
LONGEST = 80  # characters in a number or a date

CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|Rs\.?)"
# Powers of ten. They count only beside a currency: alone, K may be kelvins and M meters.
MULTIPLES = {"k": 3, "m": 6, "mm": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9}
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf"(?: ?(?P<multiple>(?i:{'|'.join(MULTIPLES)})))??"
    rf" ?(?P<after>%|{CURRENCY})?(?P<close>[-)])?"
)
WITH_UNIT = re.compile(
    rf"[-+<>~]? ?(?:{CURRENCY} ?)?(?P<number>[0-9]+(?:[.,][0-9]+)*)\+? ?"
    r"(?P<unit>/?[^\W\d_]{1,12}(?:(?:\.? |[./])[^\W\d_]{1,6})?[.²³23]?|°[CF]?)"
)
MOST_UNITS = 3  # in one column, as in 3 BHK, 4 Bedroom and 1 RK
# These begin with a number, and measure nothing: 12 Elm Road; seats 3A and 3B; 1st and 2nd; and
# several kinds of code in one word, such as 1Story, 1.5Fin and 2.5Unf.
CODE = re.compile(r"[0-9.]+[A-Z][a-z]{2}")
STREET = re.compile(
    r"(?i)[a-z] (st|street|rd|road|ave?|avenue|way|ln|lane|dr|drive|ct|court|pl|place|blvd)\.?$"
)
NUMBERINGS = ({"a", "b"}, {"st", "nd"}, {"nd", "rd"})


def _digits(point: str, groupings: str) -> re.Pattern[str]:
    return re.compile(rf"(?=.*[0-9])({groupings}|[0-9]*)(?:[{point}]([0-9]*))?")


THOUSANDS = "[1-9][0-9]{0,2}(?:[%s' ][0-9]{3})+"
LAKHS = "[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
DECIMAL_MARKS = {
    "point": _digits(".", THOUSANDS % "," + "|" + LAKHS),
    "comma": _digits(",", THOUSANDS % "."),
}
PLAIN_SIGNS = str.maketrans("\u2212\u2013\u2019", "--'")


class Readings(NamedTuple):
    values: dict[str, Any]  # by the convention under which the text means each
    unit: str = ""  # a currency or "%"; for dates, which of the kinds of time


NOTHING = Readings({})


def is_gap(text: str) -> bool:
    text = text.strip()
    return text.casefold() in GAPS or bool(SPREADSHEET_ERROR.fullmatch(text))


def read_number(text: str) -> Readings:
    """Integers stay integers, so that one too long for a float is noticed."""
    if text.lstrip("+-").casefold() in ("inf", "infinity") and text[1] not in "+-":
        return Readings(dict.fromkeys(DECIMAL_MARKS, float(text)))
    match = len(text) <= LONGEST and NUMBER.fullmatch(text.translate(PLAIN_SIGNS))
    if not match:
        return NOTHING
    signs = "".join(match[part] or "" for part in ("open", "sign", "inner", "close"))
    if signs not in ("", "+", "-", "()") or (match["before"] and match["after"]):
        return NOTHING
    sign = "-" if signs in ("-", "()") else ""
    unit = match["before"] or match["after"] or ""
    exponent = int((match["exponent"] or "e0")[1:]) - (2 if unit == "%" else 0)
    if match["multiple"]:
        if unit in ("", "%"):
            return NOTHING
        exponent += MULTIPLES[match["multiple"].casefold()]
    values: dict[str, Any] = {}
    for mark, pattern in DECIMAL_MARKS.items():
        if parts := pattern.fullmatch(match["digits"]):
            whole = sign + (re.sub(r"\D", "", parts[1]) or "0")
            values[mark] = (
                float(f"{whole}.{parts[2] or 0}e{exponent}") if parts[2] or exponent else int(whole)
            )
    return Readings(values, unit) if values else NOTHING


def with_unit(texts: Sequence[str], rows: Floats) -> str | None:
    """One of the texts, if most rows hold a number with a unit. `rows` counts those with each.

    Two different numbers lose nothing as categories, so it takes three.
    """
    bare = 0.0
    by_unit = defaultdict[str, float](float)
    by_number = dict[str, str]()
    for text, count in zip(texts, rows.tolist(), strict=True):
        if read_number(text).values:
            bare += count
        elif (match := WITH_UNIT.fullmatch(text)) and not STREET.search(text):
            by_unit[match["unit"].casefold()] += count
            by_number.setdefault(match["number"], text)
    if len(by_number) < 3 or any(run <= by_unit.keys() for run in NUMBERINGS):
        return None
    if len(by_unit) > 2 and all(map(CODE.match, by_number.values())):
        return None
    measured = bare + sum(sorted(by_unit.values())[-MOST_UNITS:])
    return next(iter(by_number.values())) if measured >= 0.75 * rows.sum() else None
