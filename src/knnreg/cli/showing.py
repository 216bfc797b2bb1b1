"""`knnreg explain`, `tune` and `report`: documents and pictures."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from knnreg.arrays import evenly
from knnreg.cli import terminal
from knnreg.cli.fitting import Fitted
from knnreg.errors import SettingError
from knnreg.evaluation.importance import Importance
from knnreg.explain.explainer import Request, explain, explain_left_out
from knnreg.io.atomic import replacing
from knnreg.io.sheet import Sheet
from knnreg.render.evaluation import Evaluation
from knnreg.render.explanation import Explanation
from knnreg.render.formats import render
from knnreg.tables.table import Table

DOCUMENTS = {
    ".txt": "table",
    ".md": "markdown",
    ".tex": "latex",
    ".html": "html",
    ".json": "json",
    ".csv": "csv",
}
PICTURES = (".png", ".svg", ".pdf")
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>knnreg</title>
<body style="font-family: system-ui; max-width: 60rem; margin: 1rem auto; padding: 0 1rem">
<style>:root { color-scheme: light dark }</style>
"""


def document_format(path: str | None, form: str | None) -> str:
    from knnreg.settings import require_one_of

    form = "table" if form == "text" else form
    require_one_of("--format", form or "table", DOCUMENTS.values())
    if path is not None and form is None and Path(path).suffix.lower() not in DOCUMENTS:
        raise SettingError(f"The extension of {path} must be one of {', '.join(DOCUMENTS)}.")
    return form or (DOCUMENTS[Path(path).suffix.lower()] if path else "table")


def check_picture(path: str) -> None:
    import knnreg.plots  # noqa: F401  (fails now, before any work, if Matplotlib is missing)

    if Path(path).suffix.lower() not in PICTURES:
        raise SettingError(f"The extension of {path} must be one of {', '.join(PICTURES)}.")


def deliver(text: str, path: str | None) -> None:
    if path is None:
        terminal.write(text)
        return
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def deliver_document(
    blocks: Sequence[Any],
    record: Callable[[], Any],
    frame: Callable[[], Any],
    form: str,
    path: str | None,
) -> None:
    if form == "json":
        deliver(json.dumps(record(), indent=2, default=str) + "\n", path)
    elif form == "csv":
        from knnreg.io.writing import for_csv

        deliver(for_csv(frame()).write_csv(), path)
    elif form == "table" and path is None:
        terminal.show(blocks)
    else:
        text = render(blocks, "text", 100) + "\n" if form == "table" else render(blocks, form)
        deliver(PAGE + text if form == "html" else text, path)


@terminal.progress("Drawing")
def draw(path: str, painters: Sequence[Callable[[Any], Any]]) -> None:
    import warnings

    from matplotlib.figure import Figure

    figure = Figure((5.6 * len(painters), 4.2), dpi=130, layout="constrained")
    for paint, ax in zip(
        painters, figure.subplots(1, len(painters), squeeze=False)[0], strict=True
    ):
        paint(ax)
    with replacing(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(draft, format=Path(path).suffix[1:].lower())


def explain_one(
    fitted: Fitted, sheet: Sheet, table: Table, row: int | None, request: Request
) -> Explanation:
    if row is None and len(sheet) > 1:
        raise SettingError(
            f"{sheet.source} has {len(sheet):,} queries. Pick one with --row, or use knnreg report."
        )
    if row is not None and not 1 <= row <= len(sheet):
        raise SettingError(f"--row must be from 1 to {len(sheet):,}; got {row}.")
    place = (row or 1) - 1
    query = table.take(np.array([place]))
    name = sheet.name_row(place) if sheet.unit else "the query"
    with fitted.naming(lambda _: name), terminal.progress("Explaining"):
        return Explanation(**vars(explain(fitted.model, fitted.profile, query, request)))


def explain_own(
    fitted: Fitted, row: int | None, label: str | None, request: Request
) -> Explanation:
    """A training row, by its label or by its place in the table."""
    model, data = fitted.model, fitted.model.data
    if row is None:
        rows = model.index.rows_named([label])
    elif not len(rows := np.flatnonzero(data.row_positions == row - 1)):
        raise SettingError(f"--row is {row}, but the table has no such row with a target.")
    with fitted.naming(lambda _: fitted.name_row(int(rows[0]))), terminal.progress("Explaining"):
        return Explanation(**vars(explain_left_out(model, rows, request)))


def draw_explanation(fitted: Fitted, explanation: Explanation, path: str) -> None:
    from knnreg.plots import plot_fit, plot_neighbors

    model = fitted.model
    ks = [step.k for step in explanation.steps]
    target = explanation.target_place
    painters: list[Callable[[Any], Any]] = [lambda ax: plot_neighbors(model, explanation, ax=ax)]
    if len(model.data.schema) == 1 and not model.data.schema.kinds & {"category", "boolean"}:
        painters.append(lambda ax: plot_fit(model, ks[evenly(len(ks), 6)], ax, target=target))
    draw(path, painters)


def draw_tuning(fitted: Fitted, importances: list[Importance], path: str) -> None:
    from knnreg.plots import plot_error, plot_importance, plot_predictions

    tuned = fitted.tuned
    painters = [partial(plot_error, tuned)]
    if importances:
        painters.append(partial(plot_importance, importances))
    if tuned and tuned.assessment_if_possible():
        painters.append(partial(plot_predictions, tuned))
    draw(path, painters)


def draw_evaluation(evaluation: Evaluation, path: str) -> None:
    from knnreg.plots import plot_breakdown, plot_importance, plot_predictions

    plots: list[Callable[..., Any]] = [plot_predictions]
    if evaluation.by or len(evaluation.by_k) > 1:
        plots.append(plot_breakdown)
    if evaluation.importance:
        plots.append(plot_importance)
    draw(path, [partial(plot, evaluation) for plot in plots])
