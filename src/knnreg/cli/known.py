"""`knnreg evaluate` and `knnreg update`: a model meets more rows whose targets are known."""

from dataclasses import replace

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.cli import terminal
from knnreg.cli.choices import encoding_of
from knnreg.cli.fitting import Fitted
from knnreg.cli.options import Options, split
from knnreg.cli.predicting import encoded
from knnreg.errors import DataError, NameRow, SettingError, counted, quoted
from knnreg.evaluation.evaluate import Known
from knnreg.evaluation.groups import Groups, groups_of, groups_of_cells
from knnreg.io.interpret import interpret
from knnreg.io.known_file import Extras, read_known
from knnreg.io.query_file import titles
from knnreg.io.reading import read_sheet
from knnreg.io.sheet import Sheet, Wanted, find_name
from knnreg.model import Model
from knnreg.tables.columns import NUMBERS
from knnreg.tables.dataset import Dataset, Examples, read_dataset, read_weights
from knnreg.tables.hashing import row_hashes
from knnreg.tables.table import Table
from knnreg.tuning.tuner import SET_ASIDE
from knnreg.tuning.updating import changed, updated


def _read(fitted: Fitted, path: str, options: Options) -> tuple[Sheet, Examples, Floats]:
    data, roles = fitted.model.data, fitted.roles(options)
    targets = [str(name) for name in data.target_names or split(options.target)]
    if len(targets) != len(data.targets):
        raise SettingError("This model does not know its target's name. Give it with --target.")
    for name, weights in (("count", data.counts), ("exposure", data.exposure)):
        if weights is not None and not np.isin(weights, (0, 1)).all() and not roles[name]:
            raise SettingError(f"This model's rows have a {name}. Name its column with --{name}.")
    extras = Extras(targets, roles["id"], roles["count"], roles["exposure"])
    wanted = Wanted([*titles(data.schema), *extras.names], options.query_sheet, queries=True)
    with terminal.reading(path):
        sheet = read_sheet(path, wanted._replace(encoding=encoding_of(options)))
        return sheet, *read_known(sheet, data.schema, extras, fitted.query_conventions())


def known_rows(fitted: Fitted, test: str | None, by: str | None, options: Options) -> Known:
    target = fitted.one_target(options)
    if test is None:
        known = Known.of_own(fitted.model, target)
        groups = None if by is None else _own_groups(fitted, by)
        return known._replace(queries=known.queries.excluding(fitted.excluded), groups=groups)
    sheet, (X, _, counts, exposure), targets = _read(fitted, test, options)
    masses = np.ones(len(sheet))
    for weights in filter(None, [counts, exposure]):
        masses = masses * np.asarray(read_weights(weights, weights.role, len(sheet)))
    groups = None if by is None else groups_of_cells(_column(fitted, sheet, by))
    labels = np.arange(1, len(sheet) + 1) if X.labels is None else X.labels
    return Known(encoded(fitted, X), targets[:, target], masses, labels, groups)


def row_namer(fitted: Fitted, known: Known) -> NameRow:
    """For the rows that are scored."""

    def name(place: int) -> str:
        queries = known.scored().queries
        own = queries.rule.own
        return queries.name_row(place) if own is None else fitted.name_row(int(own[place]))

    return name


def _column(fitted: Fitted, sheet: Sheet, given: str) -> Table:
    name, schema = sheet.require(given), fitted.model.data.schema
    known = find_name(name, titles(schema), "the model")
    is_category = known and schema.columns[titles(schema).index(known)].kind == "category"
    cells = interpret(
        sheet, {name: "category" if is_category else None}, fitted.query_conventions()
    )
    return Table("--by", (name,), [cells[name]], None, sheet.name_row)


def _own_groups(fitted: Fitted, by: str) -> Groups:
    data, file = fitted.model.data, fitted.file
    if (name := find_name(by, titles(data.schema), "the model")) is not None:
        place = titles(data.schema).index(name)
        return groups_of(data.schema.columns[place], data.values[:, place])
    targets = [data.target_name(j) for j in range(len(data.targets))]
    if (name := find_name(by, targets, "the model")) is not None:
        return groups_of(NUMBERS, data.targets[targets.index(name)])
    if file is None:
        raise SettingError(f"--by names {quoted(by)}, which is not among the model's predictors.")
    return groups_of_cells(_column(fitted, file.sheet, by).take(file.rows))


def update(fitted: Fitted, path: str | None, drop: list[str], options: Options) -> Fitted:
    model, new = fitted.model, None
    name_row: NameRow = str
    dropped = model.excluded(drop or None)
    if path is not None:
        new, name_row = _new_rows(fitted, path, options)
        if fitted.roles(options)["id"]:
            _refuse_repeats(model.data, new, dropped, name_row)
    if (last := _last_number(fitted)) is not None:  # so that a dropped row's is never given again
        fitted = replace(fitted, parameters=fitted.parameters | {"last_number": last})
    added, gone = 0 if new is None else len(new), 0 if dropped is None else len(dropped)
    if fitted.tuned is None:
        with terminal.progress("Updating"):
            fitted = replace(fitted, model=Model.fit(changed(model, new, dropped), model.settings))
    else:
        with terminal.progress("Updating"):
            tuned = updated(fitted.tuned, new, dropped)
        fitted = replace(fitted, model=tuned.model, tuned=tuned)
        for row in tuned.set_aside:
            terminal.say(f"warning: {name_row(row - model.index.size + gone)}: {SET_ASIDE}.")
    terminal.say(f"added {counted(added, 'row')} and dropped {gone:,}")
    return fitted


def _new_rows(fitted: Fitted, path: str, options: Options) -> tuple[Dataset, NameRow]:
    data = fitted.model.data
    sheet, examples, targets = _read(fitted, path, options)
    rows = np.flatnonzero(~np.isnan(targets).any(axis=1))
    if blank := len(sheet) - len(rows):
        terminal.say(f"left out {counted(blank, 'row')} with no target")
    examples = Examples(*(None if each is None else each.take(rows) for each in examples))
    new = read_dataset(examples, fitted.model.settings.reading, data)
    if new.labels is None and data.labels is not None:
        if label := fitted.roles(options)["id"]:
            raise DataError(f"{sheet.source} has no column {quoted(label)}, which labels the rows.")
        if (last := _last_number(fitted)) is not None:
            new = replace(new, labels=last + 1 + rows)
    return new, examples.X.row


def _last_number(fitted: Fitted) -> int | None:
    """The highest that a row has ever had, if the rows are known by number."""
    labels = fitted.model.data.labels
    saved = fitted.parameters.get("last_number")
    if labels is None or labels.dtype.kind not in "iu":
        return None
    return max(int(labels.max()), saved if isinstance(saved, int) else 0)


def _refuse_repeats(data: Dataset, new: Dataset, dropped: Ints | None, name_row: NameRow) -> None:
    """An id may come again, as for a house sold twice, but not with all the same cells."""
    if data.labels is None or new.labels is None:
        return

    def identities(rows: Dataset) -> list[tuple[str, int]]:
        hashes = row_hashes(np.hstack([rows.values, rows.targets.T])).tolist()
        return [*zip(map(str, np.asarray(rows.labels).tolist()), hashes, strict=True)]

    staying = np.setdiff1d(np.arange(len(data)), [] if dropped is None else dropped)
    known = set(identities(data.take(staying)))
    for row, identity in enumerate(identities(new)):
        if identity in known:
            raise DataError(f"{name_row(row)}: {quoted(identity[0])} is in the model already.")
