"""One HTML page that works offline: the validation, and each query with its comparable rows."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import visible
from knnreg.explain import words
from knnreg.explain.working import Step, Working
from knnreg.model import Model
from knnreg.render.comparables import column_shares, leading_columns, query_cell, row_cells
from knnreg.render.validation import (
    Curve,
    error_by_k,
    held_out_grid,
    ranked_weights,
    table_cautions,
)
from knnreg.tuning.assessment import assess_stated
from knnreg.tuning.tuner import Tuned

SHOWN = 10  # training rows for each query; the page holds no others
COLUMNS = 7
MOST_QUERIES = 500


class Entry(NamedTuple):
    title: str
    explanation: Working | None  # None if the query has nothing to compare
    interval: Floats | None = None


def slider_ks(model: Model) -> list[int]:
    k = model.settings.n_neighbors
    steps = {*range(1, 11), 12, 15, 20, 25, 30, 40, 50, 75, 100, k, 2 * k}
    return sorted(each for each in steps if each <= min(max(2 * k, 20), model.data.total))


def report(model: Model, tuned: Tuned | None, entries: Sequence[Entry], level: float | None) -> str:
    from jinja2 import Environment, StrictUndefined

    def finalize(value: Any) -> Any:
        return visible(value) if type(value) is str else value

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=finalize, trim_blocks=True
    )
    template = environment.from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    assessment = tuned.assessment_if_possible() if tuned else assess_stated(model)
    weights, k = ranked_weights(model.index)[:12], model.settings.n_neighbors
    return template.render(
        target=model.data.target_name(),
        summary=words.describe(model),
        held_out=assessment and held_out_grid(assessment),
        held_out_rows=assessment and f"{assessment.rows:,}",
        chart=tuned and _chart(error_by_k(tuned), k),
        weights=[
            (name, words.percent(share), round(100 * share / (weights[0][1] or 1)))
            for name, share in weights
        ],
        cautions=table_cautions(model, assessment),
        level=level and f"{level:.0%}",
        k=k,
        queries=[_query(entry, k) for entry in entries],
    )


def grouped(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else words.number(value, 4, 0)


def _chart(curve: Curve, chosen: int) -> dict[str, Any]:
    """In a drawing 420 wide and 220 high."""
    logs, low, high = np.log(curve.ks), curve.values - curve.errors, curve.values + curve.errors
    x = np.interp(logs, [logs[0] - 1e-9, logs[-1] + 1e-9], [62, 405]).round(1).tolist()

    def heights(values: Any) -> list[float]:
        return np.interp(values, [low.min(), high.max()], [180, 12]).round(1).tolist()

    def points(xs: list[float], values: Floats) -> str:
        return " ".join(f"{a},{b}" for a, b in zip(xs, heights(values), strict=True))

    labeled = [0]
    for i in range(len(x)):
        if x[i] - x[labeled[-1]] > 34:
            labeled.append(i)
    levels, best = np.linspace(low.min(), high.max(), 4), curve.ks.index(chosen)
    return {
        "measure": curve.measure,
        "line": points(x, curve.values),
        "band": f"{points(x, high)} {points(x[::-1], low[::-1])}",
        "chosen": (x[best], heights(curve.values)[best]),
        "across": [(x[i], curve.ks[i]) for i in labeled],
        "up": list(zip(heights(levels), map(grouped, levels), strict=True)),
    }


def _query(entry: Entry, k: int) -> dict[str, Any]:
    e = entry.explanation
    if e is None:
        return {"title": entry.title, "steps": None}
    places = range(min(SHOWN, len(e.steps[-1].places)))
    columns = leading_columns(e, COLUMNS).tolist()
    shares = column_shares(e)
    return {
        "title": entry.title,
        "interval": None if entry.interval is None else " to ".join(map(grouped, entry.interval)),
        "names": [e.fields.title(j) for j in columns],
        "cells": [query_cell(e, j) for j in columns],
        "rows": [
            {
                "label": e.listing.labels[i],
                "cells": [
                    (row_cells(e, np.array([i]), j)[0], words.percent(shares[i, j]))
                    for j in columns
                ],
                "distance": words.number(e.listing.distances[i], 3),
                "target": grouped(e.listing.targets[i]),
            }
            for i in places
        ],
        "adjusted": e.steps[0].adjustments is not None,
        "start": [step.k for step in e.steps].index(k),
        "steps": [_step(e, step, len(places), columns) for step in e.steps],
        "cautions": [
            check.text
            for check in e.checks
            if check.caution and check.kind not in ("boundary", "swamping")
        ],
    }


def _step(e: Working, step: Step, shown: int, columns: list[int]) -> dict[str, Any]:
    """Every figure for the slider is worked out here; the page only picks among them."""
    rest, mean = len(step.places) - shown, step.weights @ e.listing.targets[step.places]
    record: dict[str, Any] = {
        "k": step.k,
        "prediction": grouped(step.prediction),
        "weights": [words.percent(weight) for weight in step.weights[:shown]],
        "adjusted": [grouped(value) for value in step.adjusted[:shown]],
        "rest": f"{rest:,} more neighbors hold {words.percent(step.weights[shown:].sum())} of the "
        "weight."
        if rest > 0
        else "",
        "sums": [],
    }
    if step.adjustments is not None:
        changes = step.weights @ step.adjustments
        beyond = step.prediction - step.weights @ step.adjusted  # held back, or to the median
        parts = [*changes[columns], np.delete(changes, columns).sum() + beyond]
        places = len(record["prediction"].partition(".")[2])
        record["sums"] = [
            f"{mean:,.{places}f}",
            *(f"{part:+z,.{places}f}" for part in parts),
            record["prediction"],
        ]
    return record
