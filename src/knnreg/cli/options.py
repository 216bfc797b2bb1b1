"""The options that the commands share, and how their text is read."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, TypeAlias

import typer

from knnreg.errors import SettingError, option_for, quoted

TABLE = "The table"
DISTANCE = "The model"
RULES = "Rules for comparables"
TUNING = "Choosing settings (without -k)"
FILES = "Reading files"
MOST_KS = 10_000


def option(panel: str | None, metavar: str | None, text: str, *names: str) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False
    )


Text: TypeAlias = str | None
Texts: TypeAlias = list[str] | None


@dataclass(frozen=True)
class Options:
    """A list may be given by repeating its option, or with commas."""

    target: Annotated[
        Texts, option(TABLE, "NAME", "The column to predict, or several.", "--target", "-t")
    ] = None
    columns: Annotated[Texts, option(TABLE, "NAMES", "Predict from only these columns.")] = None
    ignore: Annotated[Texts, option(TABLE, "NAMES", "Do not predict from these columns.")] = None
    id: Annotated[Text, option(TABLE, "NAME", "The column that labels the rows.", "--id")] = None
    categorical: Annotated[Texts, option(TABLE, "NAMES", "Treat these columns as categories.")] = (
        None
    )
    ordered: Annotated[Texts, option(TABLE, "NAME=A,B,C", "Levels in rank order.")] = None
    cyclic: Annotated[Texts, option(TABLE, "NAME=PERIOD", "A column that wraps, like hour=24.")] = (
        None
    )
    geographic: Annotated[
        Texts, option(TABLE, "LAT,LON", "Columns that are a place, in degrees.")
    ] = None
    count: Annotated[
        Text, option(TABLE, "NAME", "How many times each row is repeated.", "--count")
    ] = None
    exposure: Annotated[
        Text, option(TABLE, "NAME", "Weighs the chosen rows; the target is a rate.")
    ] = None
    missing: Annotated[Text, option(TABLE, "RULE", "allow (the default) or error.")] = None

    k: Annotated[
        Text,
        option(
            DISTANCE,
            "K",
            "Neighbors, under the textbook rule. Without it, everything is chosen by validation.",
            "-k",
            "--neighbors",
        ),
    ] = None
    scale: Annotated[
        Texts, option(DISTANCE, "NAME", "none, minmax, standard, sample or robust.")
    ] = None
    weights: Annotated[
        Texts,
        option(
            DISTANCE,
            "NAME",
            "uniform, distance, rank, optimal, or a kernel: triangular, cubic, epanechnikov, "
            "biweight, triweight, cosine, gaussian.",
        ),
    ] = None
    decay: Annotated[
        float | None, option(DISTANCE, "POWER", "--weights distance is 1 / d^POWER.")
    ] = None
    metric: Annotated[
        Texts,
        option(
            DISTANCE,
            "NAME",
            "euclidean, manhattan, minkowski, chebyshev, gower, hamming, cosine and others.",
        ),
    ] = None
    p: Annotated[
        Texts, option(DISTANCE, "P", "The power of the Minkowski distance.", "--p", "-p")
    ] = None
    ties: Annotated[
        Text, option(DISTANCE, "RULE", "average (the default), all, first or error.")
    ] = None
    statistic: Annotated[Text, option(DISTANCE, "NAME", "mean or median, of the neighbors.")] = None
    column_weights: Annotated[
        Texts, option(DISTANCE, "NAME=W", "A column's weight in the distance.")
    ] = None
    adjust: Annotated[Text, option(DISTANCE, "HOW", "With -k: linear, additive or both.")] = None
    algorithm: Annotated[
        Text, option(DISTANCE, "NAME", "auto, kd_tree, ball_tree, brute, or the approximate hnsw.")
    ] = None
    recall: Annotated[float | None, option(DISTANCE, "SHARE", "For hnsw; 0.95 by default.")] = None
    jobs: Annotated[int | None, option(DISTANCE, "N", "Threads; all cores by default.")] = None

    match: Annotated[
        Texts, option(RULES, "NAMES", "A neighbor has the query's value in these.")
    ] = None
    within: Annotated[
        Texts,
        option(RULES, "NAME=AMOUNT", "A neighbor's greatest gap: days for a date, km for a place."),
    ] = None
    time: Annotated[
        Text, option(RULES, "NAME", "A neighbor is earlier, and validation runs forward.")
    ] = None
    exclude: Annotated[Texts, option(RULES, "IDS", "These rows are nobody's neighbor.")] = None

    cv: Annotated[Text, option(TUNING, "loo|N", "Leave-one-out (the default), or N folds.")] = None
    groups: Annotated[Text, option(TUNING, "NAME", "Keep each group within one fold.")] = None
    scoring: Annotated[
        Text, option(TUNING, "NAME", "mse (the default), mae, r2, poisson or gamma.")
    ] = None
    one_se: Annotated[
        bool, option(TUNING, " ", "Take the largest k within one standard error.", "--one-se")
    ] = False
    no_learn: Annotated[bool, option(TUNING, " ", "Tune the textbook rule only.", "--no-learn")] = (
        False
    )

    sheet: Annotated[Text, option(FILES, "NAME", "The table's sheet in a workbook.", "--sheet")] = (
        None
    )
    query_sheet: Annotated[Text, option(FILES, "NAME", "The queries' sheet in a workbook.")] = None
    decimal: Annotated[
        Text, option(FILES, "point|comma", "The decimal mark, if it is in doubt.")
    ] = None
    dates: Annotated[Text, option(FILES, "dmy|mdy", "The order of dates, if it is in doubt.")] = (
        None
    )
    na: Annotated[
        Texts,
        option(
            FILES, "CODE", "A code for missing, as in --na=-999 or --na Age=99; or none.", "--na"
        ),
    ] = None
    encoding: Annotated[
        Text,
        option(FILES, "NAME", "Of text files, such as cp1252. UTF-8 by default.", "--encoding"),
    ] = None

    def given(self) -> list[str]:
        return [
            each.name
            for each in fields(self)
            if getattr(self, each.name) not in (None, []) and getattr(self, each.name) is not False
        ]


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of `Options` in place of the command's first parameter."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(Options).parameters.values()
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(Options(**{each.name: arguments.pop(each.name) for each in shared}), **arguments)

    wrapper.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in [*own, *shared]}
    return wrapper


def split(values: Texts, whole: Callable[[str], object] = lambda _: False) -> list[str]:
    """At commas, except in a value that is known `whole`."""
    return [
        part.strip()
        for value in values or ()
        for part in ([value] if whole(value) else value.split(","))
        if part.strip()
    ]


def assignments(values: Texts, name: str) -> dict[str, str]:
    pairs = [value.rpartition("=") for value in values or ()]
    for column, _, value in pairs:
        if not column or not value:
            raise SettingError(
                f"{option_for(name)} needs NAME=VALUE; got {quoted(column or value)}."
            )
    return {column: value for column, _, value in pairs}


def number(text: str, name: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise SettingError(f"{option_for(name)} needs a number; got {quoted(text)}.") from None
    return int(value) if value.is_integer() else value


def read_ks(text: str) -> list[int]:
    """Such as 3, 1-5 or 1,3."""
    ks: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*(-?[0-9]{1,12})\s*(?:(?:-|\.\.|:)\s*([0-9]{1,12})\s*)?", part)
        some = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not some or len(ks) + len(some) > MOST_KS:
            raise SettingError(
                f"-k must be a whole number, or up to {MOST_KS:,} as in 1-5 or 1,3; got "
                f"{quoted(text)}."
            )
        ks += some
    return sorted(set(ks))
