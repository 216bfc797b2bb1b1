"""Gets a model from the command line: from a model file, from stated settings, or by tuning."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from knnreg.arrays import Ints
from knnreg.caching import cached
from knnreg.cli import terminal
from knnreg.cli.choices import (
    column_weights_for,
    conventions_of,
    encoding_of,
    for_file,
    only_one,
    roles_of,
    settings_of,
    tuning_parameters,
)
from knnreg.cli.options import Options, read_ks, split
from knnreg.errors import DataError, QueryError, SettingError, counted, listing, option_for, quoted
from knnreg.explain import words
from knnreg.explain.profile import Profile
from knnreg.io.container import is_model_file
from knnreg.io.conventions import Conventions
from knnreg.io.reading import read_sheet
from knnreg.io.sheet import Wanted, key
from knnreg.io.training_file import TrainingFile, read_training
from knnreg.model import Model
from knnreg.settings import check_k
from knnreg.tables.cells import coded
from knnreg.tables.schema import Schema

if TYPE_CHECKING:
    from knnreg.tuning.folds import Splits
    from knnreg.tuning.plan import Plan
    from knnreg.tuning.tuner import Tuned

FOR_TUNING = ("cv", "groups", "scoring", "one_se", "no_learn")
ROLES = ("id", "count", "exposure")
FOR_QUERY_FILES = ("query_sheet", "decimal", "dates", "na", "encoding")
FOR_A_SAVED_MODEL = ("target", "k", "weights", "decay", "ties", "jobs", "exclude", *FOR_QUERY_FILES)


@dataclass
class Fitted:
    model: Model
    conventions: Conventions
    file: TrainingFile | None = None
    tuned: "Tuned | None" = None
    parameters: dict[str, Any] = field(default_factory=dict)  # of the estimator, if it is tuned
    excluded: Ints | None = None

    def excluding(self, options: Options) -> "Fitted":
        return replace(self, excluded=self.model.excluded(split(options.exclude) or None))

    @cached
    def profile(self) -> Profile:
        return Profile(self.model.index)

    def roles(self, options: Options) -> dict[str, str | None]:
        """The columns of ids, counts and exposure, whose names a model file keeps."""
        if self.file is not None:
            given = self.file.roles
            return {"id": self.file.label, "count": given.count, "exposure": given.exposure}
        saved = self.parameters.get("roles")
        saved = saved if isinstance(saved, dict) else {}
        names = {role: getattr(options, role) or saved.get(role) for role in ROLES}
        return {role: name if isinstance(name, str) else None for role, name in names.items()}

    def save(self, path: str, options: Options) -> None:
        from knnreg.io.model_file import Saved, save_model

        codes = list(dict.fromkeys(self.conventions.gap_codes.stated))
        parameters = self.parameters | {"na": codes, "roles": self.roles(options)}
        with terminal.progress("Saving"):
            save_model(Saved(self.model, self.tuned, parameters), path)

    def name_row(self, row: int) -> str:
        labels = self.model.data.labels
        if self.file is None:
            return f"row {row if labels is None else labels[row]}"
        return f"{self.file.sheet.unit} {self.file.sheet.line_of(int(self.file.rows[row]))}"

    @contextmanager
    def naming(self, name_query: Any) -> Iterator[None]:
        """Errors speak of lines in files, where Python's speak of positions."""
        try:
            yield
        except QueryError as error:
            raise error.in_command(name_query, self.name_row) from None

    def one_target(self, options: Options) -> int:
        """For a document that shows one: the one that is named, or else the model's first."""
        known = [key(str(name)) for name in self.model.data.target_names or ()]
        named = split(options.target, lambda name: key(name) in known)
        if len(named) > 1:
            raise SettingError(
                "This shows one target at a time. Name the others in --ignore, or fit a model to "
                "them all and then name one."
            )
        return known.index(key(named[0])) if named and known else 0

    def query_conventions(self, *, typed: bool = False) -> Conventions:
        """A typed number has a decimal point. Where the table has commas, that is in doubt."""
        stated, evident = self.conventions.stated, self.conventions.evident
        if typed and "comma" not in stated | evident:
            stated = stated | {"point"}
        expected = evident | {"point"} if typed else evident
        return Conventions(stated, expected, gap_codes=self.conventions.gap_codes)


def obtain(
    path: str,
    options: Options,
    *,
    tune: bool = False,
    assess: bool = False,
    as_text: bool = False,
    roles: Sequence[str] = (),
) -> Fitted:
    """With `assess`, a tuned model also gets its held-out errors. `as_text` keeps cells as text.

    The `roles` are options that the command can use even with a saved model.
    """
    if is_model_file(path):
        return _load(path, options, roles).excluding(options)
    return _fit(path, options, tune=tune, assess=assess, as_text=as_text).excluding(options)


def _fit(path: str, options: Options, *, tune: bool, assess: bool, as_text: bool) -> Fitted:
    conventions = conventions_of(options)
    tuning = tune or options.k is None
    if not tuning and (extra := [name for name in options.given() if name in FOR_TUNING]):
        raise SettingError(
            f"{option_for(extra[0])} is for choosing settings, and -k states them. Leave one out, "
            "or use knnreg tune."
        )
    if not split(options.target):
        if path.lower().endswith(".knn"):
            os.stat(path)  # a model file that is not there is the likelier fault
        raise SettingError("Name the column to predict with --target.")
    if metrics := {"mahalanobis", "seuclidean"} & {name.lower() for name in split(options.metric)}:
        raise SettingError(
            f"--metric {min(metrics)} needs variances that only Python can give. Use --scale "
            "standard, or fit the model in Python and save it."
        )
    first = roles_of(options, None)
    names = [*first.names, *(options.target or ())]
    text = None if as_text else first.text
    wanted = Wanted(
        names,
        options.sheet,
        keep_text=text,
        encoding=encoding_of(options),
        only_named=bool(first.columns),
        ignored=[name for name in first.ignore if key(name) not in map(key, first.ruled)],
    )
    with terminal.reading(path):
        sheet = read_sheet(path, wanted)
    roles = roles_of(options, sheet)
    for name, _, _ in (each.rpartition("=") for each in split(options.na) if "=" in each):
        sheet.require(name)
    if tuning:
        from knnreg.tuning.plan import Plan

        parameters = tuning_parameters(options, sheet)
        with terminal.progress("Reading"):
            file = read_training(sheet, roles, Plan.of(parameters).reading(), conventions)
        _require_radians(file, options)
        parameters["categorical"] = file.categorical or None
        parameters["column_weights"] = column_weights_for(parameters["column_weights"], file)
        tuned = run_tuning(file, Plan.of(parameters), options, assess=assess)
        return Fitted(tuned.model, conventions, file, tuned, parameters)
    settings = settings_of(options, sheet)
    with terminal.progress("Reading"):
        file = read_training(sheet, roles, settings.reading, conventions)
    _require_radians(file, options)
    for k in read_ks(options.k or ""):
        check_k(k, len(file.data), file.data.total)
    settings = replace(for_file(settings, file), categorical=file.categorical or None)
    with terminal.progress("Fitting"):
        return Fitted(Model.fit(file.data, settings, name_row=file.name_row), conventions, file)


def _require_radians(file: TrainingFile, options: Options) -> None:
    if "haversine" in map(str.lower, split(options.metric)):
        latitudes = abs(file.data.values[:, 0])
        if latitudes.max() > 1.571:
            raise DataError(
                f"{file.name_row(int(latitudes.argmax()))}: --metric haversine needs latitude, "
                "then longitude, in radians. For degrees, use --geographic LAT,LON."
            )


def _load(path: str, options: Options, roles: Sequence[str]) -> Fitted:
    from knnreg.io.model_file import load_model

    if fixed := [name for name in options.given() if name not in (*FOR_A_SAVED_MODEL, *roles)]:
        raise SettingError(
            f"{path} is a fitted model, so {option_for(fixed[0])} cannot change it. Fit the table "
            "again."
        )
    with terminal.progress("Loading"):
        model, tuned, parameters = load_model(path)
    known = [str(name) for name in model.data.target_names or ()]
    for target in split(options.target, lambda name: key(name) in map(key, known)):
        if known and key(target) not in map(key, known):
            raise SettingError(
                f"{path} predicts {listing([*map(quoted, known)])}, not {quoted(target)}."
            )
    changes = {
        "n_neighbors": options.k and read_ks(options.k)[-1],
        "weights": only_one(options.weights, "weights"),
        "decay": options.decay,
        "ties": options.ties,
        "n_jobs": options.jobs,
    }
    restated = model.restated(
        **{name: value for name, value in changes.items() if value is not None}
    )
    unchanged = restated.settings.weighting == model.settings.weighting
    given = parameters if isinstance(parameters, dict) else {}
    if isinstance(codes := given.get("na"), list):
        options = replace(options, na=[*map(str, codes), *(options.na or ())])
    return Fitted(restated, conventions_of(options), None, tuned if unchanged else None, given)


def _splits(file: TrainingFile, plan: "Plan", options: Options) -> "Splits":
    from knnreg.tuning import folds

    count = None if options.cv in (None, "loo") else int(options.cv or 0)
    if file.groups is None:
        return folds.by_default(file.data, count, plan)
    if options.time:
        raise SettingError("Folds can follow --groups or --time, but not both.")
    return folds.grouped(file.data, coded(file.groups).codes, count)


def run_tuning(file: TrainingFile, plan: "Plan", options: Options, *, assess: bool) -> "Tuned":
    from knnreg.tuning.selection import STEPS
    from knnreg.tuning.tuner import SET_ASIDE, tune, tunings

    data, splits = file.data, _splits(file, plan, options)
    count = tunings(data, plan, splits) if plan.learn or assess else 1
    with terminal.progress("Tuning", count * (STEPS if plan.learn else 1)) as advance:
        tuned = tune(data, plan, splits, advance)
        if assess:
            tuned.assessment_if_possible()
    for row in tuned.set_aside:
        terminal.say(f"warning: {file.name_row(row)}: {SET_ASIDE}. To use it, pass --no-learn.")
    return tuned


def roles_in_words(schema: Schema, labels: list[str], unweighted: Sequence[str]) -> str:
    titles = [schema.title(j) for j in range(len(schema))]
    groups = {
        "predictors": [title for title in titles if title not in unweighted],
        "categories": [
            title
            for title, each in zip(titles, schema.columns, strict=True)
            if each.kind == "category"
        ],
        "row labels, not predictors": [name or "the unnamed first column" for name in labels],
    }
    return "".join(
        f"; {name}: {listing(some) if len(some) < 9 else len(some)}"
        for name, some in groups.items()
        if some
    )


def announce(fitted: Fitted, ks: list[int] | None = None, *, swamping: bool = True) -> None:
    """The settings line, and whatever else was decided about the table."""
    model, file, schema = fitted.model, fitted.file, fitted.model.data.schema
    line = ("chose " if fitted.tuned and file else "") + words.describe(model, ks)
    line += roles_in_words(schema, file.labels if file else [], file.unweighted if file else [])
    if file and len(file.rows) < len(file.sheet):
        line += (
            f"; left out {counted(len(file.sheet) - len(file.rows), 'row')} with no "
            f"{' or no '.join(file.roles.targets)}"
        )
    terminal.say(line)
    if swamping and (found := fitted.profile.swamping()):
        terminal.say(
            f"warning: {found} If that is not meant, pass --scale minmax or --scale standard."
        )
