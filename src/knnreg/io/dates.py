"""Reads one cell's text as a date or a time. A month, a quarter or a week is its first day."""

import datetime as dt
import re
from contextlib import suppress
from typing import Any

from knnreg.io.notation import LONGEST, NOTHING, Readings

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
COMPACT_CLOCK = (
    r"(?P<H>[01][0-9]|2[0-4]):?(?P<M>[0-9]{2})(?::?(?P<S>[0-9]{2})(?:[.,](?P<f>[0-9]{1,9}))?)?"
)
ZONE = r" ?(?P<zone>z|utc|gmt|[-+][0-9]{2}(?::?[0-9]{2})?)?"
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
DAY = r"(?P<d>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
NAME = "(?:sept|" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS) + ")"
MONTH = rf"(?P<m>{NAME})\.?"
YEAR = r"(?P<y>[0-9]{4}|[0-9]{2})"
RECENT = r"(?P<y>(?:19|20)[0-9]{2})"  # where little else marks the text as a date
WEEK = r"(?:w|wk|week|cw|kw) ?(?P<week>[0-9]{1,2})"
DAYS = (
    r"(?P<y>[0-9]{4})(?P<by>[-/.])(?P<m>[0-9]{1,2}|[a-z]{3,9})(?P=by)(?P<d>[0-9]{1,2})",
    rf"(?P<either>[0-9]{{1,2}})(?P<by>[-/.]) ?(?P<other>[0-9]{{1,2}})(?P=by) ?{YEAR}",
    rf"{DAY}[-/ ]?{MONTH},?[-/ ]?{YEAR}",
    rf"{MONTH}[-/ ]{DAY},?[-/ ]{YEAR}",
)
FORMATS = (
    *(rf"{WEEKDAY}{day}(?:,?[ t]{CLOCK}{ZONE})?" for day in DAYS),
    rf"{RECENT}(?P<m>[0-9]{{2}})(?P<d>[0-9]{{2}})(?:[ t_]?{COMPACT_CLOCK}{ZONE})?",  # 20240304T1330
    rf"{RECENT}(?P<m>[0-9]{{2}})",  # 202403
    rf"{RECENT}(?:[-/]|[- ]?m)(?P<m>[0-9]{{1,2}})",  # 2024-03, 2024M03
    rf"{RECENT}[-/ ]?{MONTH}",  # 2024 Mar
    rf"(?P<m>[0-9]{{1,2}})[-/]{RECENT}",  # 3/2024
    rf"(?P<m>[0-9]{{2}})\.{RECENT}",  # 03.2024
    rf"{MONTH},?[-/ ]?(?P<y>[0-9]{{4}})",  # March 2024
    rf"{MONTH}(?:[-/]| ?')(?P<y>[0-9]{{2}})",  # Mar-24
    rf"{RECENT}[-/:. ]?q(?P<quarter>[1-4])",  # 2024Q1
    rf"q(?P<quarter>[1-4])[-/, ]{{0,2}}{RECENT}",  # Q1 2024
    r"q(?P<quarter>[1-4])(?:[-/ ]| ?')(?P<y>[0-9]{2})",  # Q1-24
    rf"(?P<quarter>[1-4])q ?{YEAR}",  # 1Q24
    rf"{RECENT}[- ]?h(?P<semester>[12])",  # 2024H1
    rf"h(?P<semester>[12])[- ]{RECENT}",  # H1 2024
    rf"{RECENT}[-/ ]?{WEEK}(?:-?(?P<weekday>[1-7]))?",  # 2024-W09, 2024-W09-1
    rf"{WEEK},?[-/ ]{RECENT}",  # Week 9 2024
)
DATES = [re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in FORMATS]
# A day with no year, or a month with a short one: Mar 24, 24-Mar, 03/24.
PART_OF_A_DATE = re.compile(
    rf"{NAME}\.? [0-9]{{1,2}}|[0-9]{{1,2}}[- ]{NAME}|(?:0[1-9]|1[0-2])/[0-9]{{2}}", re.IGNORECASE
)
TIME_OF_DAY = re.compile(CLOCK, re.IGNORECASE)
DATE_ORDERS = ("dmy", "mdy")


def read_date(text: str) -> Readings:
    if len(text) > LONGEST:
        return NOTHING
    if match := TIME_OF_DAY.fullmatch(text):
        try:
            return Readings(dict.fromkeys(DATE_ORDERS, _clock(match.groupdict())), "duration")
        except ValueError:
            return NOTHING
    match = next(filter(None, (pattern.fullmatch(text) for pattern in DATES)), None)
    if match is None:
        return NOTHING
    parts, values = match.groupdict(), {}
    for order in DATE_ORDERS:
        with suppress(ValueError, OverflowError):
            values[order] = _day(parts, order) + _clock(parts) - _offset(parts.get("zone") or "")
    if parts.get("either") and parts["by"] == "." and "dmy" in values:  # dots put the day first
        values = {"dmy": values["dmy"]}
    return Readings(values, "zoned" if parts.get("zone") else "time") if values else NOTHING


def _day(parts: dict[str, Any], order: str) -> dt.datetime:
    """Two digits are a year from 1969 to 2068."""
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 1900 if year >= 69 else 2000
    if "week" in parts:
        return dt.datetime.fromisocalendar(year, int(parts["week"]), int(parts.get("weekday") or 1))
    if "quarter" in parts:
        return dt.datetime(year, 3 * int(parts["quarter"]) - 2, 1)
    if "semester" in parts:
        return dt.datetime(year, 6 * int(parts["semester"]) - 5, 1)
    if "either" not in parts:
        return dt.datetime(year, _month(parts["m"].lower()), int(parts.get("d", 1)))
    first, second = int(parts["either"]), int(parts["other"])
    return dt.datetime(year, second, first) if order == "dmy" else dt.datetime(year, first, second)


def _month(text: str) -> int:
    if text.isdecimal():
        return int(text)
    return next((i for i, name in enumerate(MONTHS, 1) if name.startswith(text)), 0)


def _clock(parts: dict[str, Any]) -> dt.timedelta:
    hours, minutes, seconds = (int(parts.get(part) or 0) for part in "HMS")
    half = (parts.get("half") or "").lower()
    if minutes > 59 or seconds > 60 or (half and hours > 12):
        raise ValueError("no such time")
    if half:
        hours = hours % 12 + (12 if half == "p" else 0)
    fraction = int((parts.get("f") or "").ljust(6, "0")[:6])
    return dt.timedelta(hours=hours, minutes=minutes, seconds=seconds, microseconds=fraction)


def _offset(zone: str) -> dt.timedelta:
    """From UTC."""
    if not zone[-1:].isdecimal():
        return dt.timedelta()
    digits = zone[1:].replace(":", "")
    offset = dt.timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return -offset if zone[0] == "-" else offset
