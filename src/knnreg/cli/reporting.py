"""`knnreg report`: predicts the queries, explains each, and writes the page."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from knnreg.cli import terminal
from knnreg.cli.fitting import Fitted
from knnreg.cli.predicting import asking, encoded
from knnreg.errors import DataError, counted, visible
from knnreg.evaluation.importance import own_importances
from knnreg.explain import words
from knnreg.explain.explainer import Request, explain
from knnreg.io.sheet import Sheet
from knnreg.io.training_file import read_labels
from knnreg.model import Model
from knnreg.render.report.page import page
from knnreg.render.report.queries import MOST_QUERIES, Entry, QueryData
from knnreg.render.report.trust import trust_data
from knnreg.tables.schema import ALL
from knnreg.tables.table import Table
from knnreg.tuning.assessment import assess_stated


def report(
    fitted: Fitted, queries: Iterator[tuple[Sheet, Table]], request: Request, label: str | None
) -> str:
    model = fitted.model
    tuned = fitted.tuned
    sheets = _within_limit(queries)
    with terminal.progress("Scrambling each column"):
        importances = own_importances(model)
    gathered = QueryData(model, fitted.profile, [each.name for each in importances])
    with terminal.progress("Explaining", sum(len(sheet) for sheet, _ in sheets)) as advance:
        for sheet, table in sheets:
            for entry in _entries(fitted, sheet, table, request, label):
                gathered.add(entry)
                advance()
    assessment = tuned.assessment_if_possible() if tuned else assess_stated(model)
    data: dict[str, Any] = trust_data(model, assessment, importances, request.level)
    target = visible(model.data.target_name())
    data |= gathered.data() | {
        "title": f"Predictions of {target}",
        "target": target,
        "k": model.settings.n_neighbors,
        "level": request.level and words.level(request.level),
        "lead": data["sentences"][0],
        "contents": (
            f"Of the known rows, this file holds only the {len(gathered.rows):,} that it lists as "
            "comparables, and the unnamed dots of its picture."
        ),
    }
    if fitted.excluded is not None:
        data["method"].append(f"Excluded as comparables: {counted(len(fitted.excluded), 'row')}.")
    return page(data["title"], data)


def _within_limit(queries: Iterator[tuple[Sheet, Table]]) -> Sequence[tuple[Sheet, Table]]:
    sheets, rows = [], 0
    for sheet, table in queries:
        sheets.append((sheet, table))
        if (rows := rows + len(sheet)) > MOST_QUERIES:
            raise DataError(
                f"A report holds at most {MOST_QUERIES:,} queries, and {sheet.source} has more. "
                "Use knnreg predict."
            )
    return sheets


def _entries(
    fitted: Fitted, sheet: Sheet, table: Table, request: Request, label: str | None
) -> Iterator[Entry]:
    model = fitted.model
    queries = encoded(fitted, table)
    k = fitted.model.settings.n_neighbors
    with fitted.naming(sheet.name_row if sheet.unit else lambda _: "the query"):
        answers = model.answer(queries, asking(model, request.level))
    *bounds, predictions, _ = (each.reshape(len(sheet), -1) for each in answers.arrays)
    notes = fitted.profile.notes(queries, answers, k)
    labels = [None] * len(sheet)
    if name := label and sheet.find(label):
        labels = read_labels(sheet, name).tolist()
    ks = sorted({1, max(k // 4, 1), max(k // 2, 1), k, min(2 * k, int(model.index.total))})
    (path,) = model.sharing_ties().answer(queries, partial(Model.path, ks=ks)).arrays
    path = path.reshape(len(sheet), len(ks), -1)[..., 0]
    request = request._replace(level=None)
    for row, values in enumerate(queries.values(ALL)):
        working = None
        if not np.isnan(predictions[row, 0]):
            working = explain(model, fitted.profile, table.take(np.array([row])), request)
        by_k = {k: value for k, value in zip(ks, path[row], strict=True) if not np.isnan(value)}
        ends = bounds[0][row].reshape(2, -1)[:, 0] if bounds else None
        yield Entry(labels[row], values, working, notes.get(row, []), ends, by_k)
