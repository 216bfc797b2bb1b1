"""What the options say of a table's columns, and of the model's settings or candidates."""

import codecs
from dataclasses import replace
from typing import Any

from knnreg.cli.options import Options, assignments, number, read_ks, split
from knnreg.errors import SettingError, option_for, quoted
from knnreg.io.conventions import Conventions
from knnreg.io.dates import DATE_ORDERS
from knnreg.io.gap_codes import GapCodes
from knnreg.io.notation import DECIMAL_MARKS
from knnreg.io.sheet import Sheet, key
from knnreg.io.training_file import Roles, TrainingFile
from knnreg.settings import Settings, require_one_of

SCORINGS = {
    "mse": "neg_mean_squared_error",
    "rmse": "neg_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "r2": "r2",
    "poisson": "neg_mean_poisson_deviance",
    "gamma": "neg_mean_gamma_deviance",
}


def conventions_of(options: Options) -> Conventions:
    require_one_of("--decimal", options.decimal, [None, *DECIMAL_MARKS])
    require_one_of("--dates", options.dates, [None, *DATE_ORDERS])
    stated = {each for each in (options.decimal, options.dates) if each}
    return Conventions(stated, gap_codes=GapCodes(split(options.na)))


def encoding_of(options: Options) -> str:
    name = options.encoding or "utf-8"
    try:
        "x".encode(name)  # unlike a lookup, this refuses codecs that are not for text
    except (LookupError, ValueError):
        raise SettingError(
            f"Unknown --encoding {quoted(name)}. Some names are utf-8, cp1252 and shift_jis."
        ) from None
    return codecs.lookup(name).name


def column_weights_for(
    given: dict[str, float] | None, file: TrainingFile
) -> dict[str, float] | None:
    return (given or {}) | dict.fromkeys(file.unweighted, 0.0) or None


def for_file(settings: Settings, file: TrainingFile) -> Settings:
    """A column that is there for a rule alone has no weight, and no say in the scaling."""
    if not file.unweighted:
        return settings
    schema, scale = file.data.schema, settings.scale
    kinds = {c.kind for j, c in enumerate(schema.columns) if schema.title(j) not in file.unweighted}
    if scale == "auto" and kinds <= {"number", "boolean", "empty"}:
        scale = None
    weights = column_weights_for(settings.column_weights, file)
    return replace(settings, scale=scale, column_weights=weights)


def roles_of(options: Options, sheet: Sheet | None) -> Roles:
    def names(values: list[str] | None) -> list[str]:
        return split(values, lambda value: sheet is not None and sheet.find(value) is not None)

    place = split(options.geographic)
    if not {*map(key, place)} & {*map(key, _within(options))}:
        place = []
    return Roles(
        names(options.target),
        names(options.columns),
        names(options.ignore),
        options.id,
        names(options.categorical),
        {
            name: split([levels])
            for name, _, levels in (each.partition("=") for each in options.ordered or ())
        },
        options.count,
        options.exposure,
        options.groups,
        [*names(options.match), *_within(options), *filter(None, [options.time]), *place],
    )


def _within(options: Options) -> dict[str, str]:
    return assignments(split(options.within, lambda value: value.count("=") == 1), "within")


def only_one(values: list[str] | None, name: str) -> str | None:
    listed = split(values)
    if len(listed) > 1:
        raise SettingError(
            f"With -k, {option_for(name)} takes one value. To choose among several, use "
            "knnreg tune."
        )
    return listed[0].lower() if listed else None


def _scale(name: str) -> str | None:
    return None if name.lower() == "none" else name.lower().replace("-", "")


def _fixed(options: Options, sheet: Sheet) -> dict[str, Any]:
    """The settings that are never tuned."""

    def by_column(name: str) -> dict[str, float] | None:
        given = assignments(
            split(getattr(options, name), lambda value: value.count("=") == 1), name
        )
        return {
            sheet.require(column): number(value, name) for column, value in given.items()
        } or None

    return {
        "missing": options.missing or "allow",
        "ties": options.ties or "average",
        **({"statistic": options.statistic.lower()} if options.statistic else {}),
        "algorithm": options.algorithm or "auto",
        "recall": 0.95 if options.recall is None else options.recall,
        "n_jobs": options.jobs,
        "decay": 1 if options.decay is None else options.decay,
        "match": [
            sheet.require(name)
            for name in split(options.match, lambda value: sheet.find(value) is not None)
        ]
        or None,
        "within": by_column("within"),
        "time": options.time and sheet.require(options.time),
        "cyclic": by_column("cyclic"),
        "column_weights": by_column("column_weights"),
        "geographic": [sheet.require(name) for name in split(options.geographic)] or None,
    }


def settings_of(options: Options, sheet: Sheet) -> Settings:
    p = only_one(options.p, "p")
    metric = only_one(options.metric, "metric") or "minkowski"
    if p and metric != "minkowski":
        raise SettingError(
            f"--p belongs to the Minkowski distance, and --metric is {metric}. Leave one out."
        )
    return Settings(
        **_fixed(options, sheet),
        n_neighbors=read_ks(options.k or "")[-1],
        weights=only_one(options.weights, "weights")
        or ("distance" if options.decay else "uniform"),
        metric=metric,
        p=number(p or "2", "p"),
        scale=_scale(only_one(options.scale, "scale") or "auto"),
        adjust=None if options.adjust == "none" else options.adjust,
    )


def tuning_parameters(options: Options, sheet: Sheet) -> dict[str, Any]:
    """As `KNeighborsRegressorCV` would be given them."""
    if options.adjust:
        raise SettingError(
            "--adjust goes with -k. Tuning tries adjustments itself, unless --no-learn."
        )
    require_one_of("--scoring", options.scoring or "mse", SCORINGS)
    cv = options.cv or "loo"
    if cv != "loo" and not (cv.isascii() and cv.isdecimal() and len(cv) < 10 and int(cv) > 1):
        raise SettingError(f"--cv must be loo, or a number of folds from 2 up; got {quoted(cv)}.")
    candidates: dict[str, list[Any]] = {
        "n_neighbors": read_ks(options.k) if options.k else [],
        "weights": [name.lower() for name in split(options.weights)],
        "metric": [name.lower() for name in split(options.metric)],
        "p": [number(p, "p") for p in split(options.p)],
        "scale": [_scale(name) for name in split(options.scale)],
    }
    return {
        **_fixed(options, sheet),
        **{name: some if len(some) > 1 else some[0] for name, some in candidates.items() if some},
        "cv": cv if cv == "loo" else int(cv),
        "learn": not options.no_learn,
        "scoring": SCORINGS[options.scoring or "mse"],
        "one_standard_error": options.one_se,
    }
