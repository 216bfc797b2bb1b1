"""Reads one cell's text as a number or a date, in each of the ways that it might be meant."""

import datetime as dt
import re
from typing import Any, NamedTuple

GAPS = {"", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n"}
NUMERIC_GAPS = {"-", "\u2013", "\u2014", "--", "?", ".", "none", "missing"}  # these may be levels
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0_]{2,12}[!?]|#N/[ADV]|#NV|Err:\d+")
TRUTHS = {"true": True, "false": False}
LONGEST = 80  # characters in a number or a date

CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?)"
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{CURRENCY})? ?(?P<inner>[-+(])?"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf" ?(?P<after>%|{CURRENCY})?(?P<close>[-)])?"
)
WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]* ?([^\W\d_]{1,12}(?:\.? [^\W\d_]{1,6})?[.²³2]?|°[CF]?)")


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
    sign, unit = "-" * (signs in ("-", "()")), match["before"] or match["after"] or ""
    exponent = int((match["exponent"] or "e0")[1:]) - 2 * (unit == "%")
    values: dict[str, Any] = {}
    for mark, pattern in DECIMAL_MARKS.items():
        if parts := pattern.fullmatch(match["digits"]):
            whole = sign + (re.sub(r"\D", "", parts[1]) or "0")
            values[mark] = (
                float(f"{whole}.{parts[2] or 0}e{exponent}") if parts[2] or exponent else int(whole)
            )
    return Readings(values, unit) if values else NOTHING


MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
CLOCK = (
    r"(?P<H>[0-9]{1,2}):(?P<M>[0-9]{2})(?::(?P<S>[0-9]{2})(?:[.,](?P<f>[0-9]{1,9}))?)?"
    r" ?(?P<half>[ap])?(?:\.?m\.?)?"
)
AFTER_DATE = rf"(?:,?[ t]{CLOCK} ?(?P<zone>z|utc|gmt|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)?)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
DAY = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
MONTH = r"(?P<m>[a-z]{3,9})\.?"
YEAR = r"(?P<y>[0-9]{4}|[0-9]{2})"
DATES = [
    re.compile(WEEKDAY + pattern + AFTER_DATE, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<y>[0-9]{4})(?P<by>[-/.])(?P<m>[0-9]{1,2}|[a-z]{3,9})(?P=by)(?P<d>[0-9]{1,2})",
        rf"(?P<either>[0-9]{{1,2}})(?P<by>[-/.]) ?(?P<other>[0-9]{{1,2}})(?P=by) ?{YEAR}",
        rf"{DAY}[-/ ]?{MONTH},?[-/ ]?{YEAR}",
        rf"{MONTH}[-/ ]{DAY},?[-/ ]{YEAR}",
        r"(?P<y>(?:19|20)[0-9]{2})-(?P<m>0[1-9]|1[0-2])",
        rf"{MONTH}[-/ ](?P<y>[0-9]{{4}})",
    )
]
TIME_OF_DAY = re.compile(CLOCK, re.IGNORECASE)
DATE_ORDERS = ("dmy", "mdy")


def read_date(text: str) -> Readings:
    if len(text) > LONGEST:
        return NOTHING
    if match := TIME_OF_DAY.fullmatch(text):
        elapsed = _clock(match)
        return (
            NOTHING
            if elapsed is None
            else Readings(dict.fromkeys(DATE_ORDERS, elapsed), "duration")
        )
    match = next(filter(None, (pattern.fullmatch(text) for pattern in DATES)), None)
    if match is None:
        return NOTHING
    parts, values = match.groupdict(), {}
    for order in DATE_ORDERS:
        day, month = parts.get("d") or "1", parts.get("m")
        if month is None:
            day, month = (parts["either"], parts["other"])[:: 1 if order == "dmy" else -1]
        if moment := _moment(match, int(day), month.lower()):
            values[order] = moment
    if parts.get("either") and parts["by"] == "." and "dmy" in values:  # dots put the day first
        values = {"dmy": values["dmy"]}
    return Readings(values, "zoned" if parts["zone"] else "time") if values else NOTHING


def _clock(match: re.Match[str]) -> dt.timedelta | None:
    hours, minutes, seconds = (int(match[part] or 0) for part in "HMS")
    if minutes > 59 or seconds > 60 or (match["half"] and hours > 12):
        return None
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "p")
    fraction = int((match["f"] or "").ljust(6, "0")[:6])
    return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds, microseconds=fraction)


def _moment(match: re.Match[str], day: int, month: str) -> dt.datetime | None:
    """A time with a zone comes back in UTC. Two digits are a year from 1969 to 2068."""
    year, clock = int(match["y"]), _clock(match)
    if len(match["y"]) == 2:
        year += 1900 if year >= 69 else 2000
    number = (
        int(month)
        if month.isdecimal()
        else next((i for i, name in enumerate(MONTHS, 1) if name.startswith(month)), 0)
    )
    zone = (match["zone"] or "").replace(":", "")
    offset = (
        int(zone[0] + "1") * (int(zone[1:3]) * 60 + int(zone[3:] or 0))
        if zone[-1:].isdecimal()
        else 0
    )
    try:
        return (
            None
            if clock is None
            else dt.datetime(year, number, day) + clock - dt.timedelta(minutes=offset)
        )
    except (ValueError, OverflowError):
        return None
