"""Pictures of a fitted model.

Each function draws on a Matplotlib `ax`, or a new one, and returns it.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from knnreg.arrays import Floats, evenly
from knnreg.errors import MissingExtraError, SettingError, visible
from knnreg.evaluation.evaluate import Evaluated
from knnreg.evaluation.importance import Importance, own_importances
from knnreg.explain import words
from knnreg.explain.explainer import Request, explain, sorted_ks
from knnreg.explain.profile import Profile
from knnreg.explain.working import Working
from knnreg.model import Model
from knnreg.neighbors.queries import Queries
from knnreg.render.comparables import leading_columns
from knnreg.render.validation import error_by_k, ranked_weights
from knnreg.tables.times import TIME_KINDS
from knnreg.tuning.tuner import Tuned

try:
    from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter
except ImportError:
    raise MissingExtraError.of("A plot", "plot") from None

__all__ = [
    "plot_breakdown",
    "plot_error",
    "plot_fit",
    "plot_importance",
    "plot_neighbors",
    "plot_predictions",
    "plot_weights",
]

BLUE, ORANGE, GRAY = "#2166ac", "#d95f02", "#a8adb3"
MOST_POINTS = 3000


def _model(fitted: Any) -> Model:
    if isinstance(fitted, Tuned):
        return fitted.model
    return fitted if isinstance(fitted, Model) else fitted._fitted()


def _text(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as mathematics."""
    shown = visible(text)
    return (shown if len(shown) <= 60 else shown[:59] + "…").replace("$", r"\$")


def _axes(ax: Any, title: str, x: str, y: str) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.set_title(_text(title), loc="left", fontsize="medium", fontweight="bold")
    ax.set(xlabel=_text(x), ylabel=_text(y))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _ticks(axis: Any, model: Model, j: int) -> None:
    """In the column's own terms, where its numbers are codes or microseconds."""
    column = model.data.schema.columns[j]
    if column.kind in TIME_KINDS:
        axis.set_major_locator(MaxNLocator(4))
        axis.set_major_formatter(FuncFormatter(lambda value, _: str(column.decode(value))[:16]))
    elif column.levels:
        codes = range(0, len(column.levels), math.ceil(len(column.levels) / 8))
        axis.set_ticks(codes, [_text(str(column.levels[code]))[:14] for code in codes])


def _legend(ax: Any) -> None:
    """Under the axes, where it hides no point."""
    ax.legend(
        fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False
    )


def _some(model: Model) -> slice:
    return evenly(len(model.data), MOST_POINTS)


def plot_neighbors(fitted: Any, query: Any, k: int | None = None, ax: Any = None) -> Any:
    """A query among the training rows: against the target, or in the two leading predictors."""
    model = _model(fitted)
    e = (
        query
        if isinstance(query, Working)
        else explain(model, Profile(model.index), query, Request(k))
    )
    leading = [j for field in leading_columns(e, len(e.schema)) for j in e.fields.members(field)]
    known = [j for j in leading if not np.isnan(e.query[j])]
    columns = ([j for j in known if e.schema.columns[j].kind != "category"] or known)[:2]
    if not columns:
        raise SettingError("This model has no columns to draw.")
    step = e.steps[-1]
    values = model.data.values[_some(model)]
    two = len(columns) == 2
    title = f"Predicted {e.target}: {words.number(e.prediction)} (k = {step.k})"
    ax = _axes(
        ax, title, e.schema.title(columns[0]), e.schema.title(columns[1]) if two else e.target
    )
    near, targets = e.listing.values[step.places], e.listing.targets[step.places]
    x = near[:, columns[0]]
    y = near[:, columns[1]] if two else targets
    at = e.query[columns[0]], e.query[columns[1]] if two else e.prediction
    known_targets = model.data.targets[e.target_place, _some(model)]
    others = values[:, columns[1]] if two else known_targets
    ax.scatter(
        values[:, columns[0]],
        others,
        28 if len(values) < 100 else 8,
        GRAY,
        linewidths=0,
        label="training rows",
    )
    for ends in list(zip(x, y, strict=True))[:30]:
        ax.plot(*zip(at, ends, strict=True), color=BLUE, linewidth=0.8, alpha=0.5)
    sizes = 15 + 75 * step.weights / step.weights.max()
    ax.scatter(x, y, sizes, BLUE, edgecolors="white", zorder=3, label="neighbors, sized by weight")
    ax.scatter(
        *at,
        220,
        ORANGE,
        marker="*",
        edgecolors="white",
        zorder=4,
        label="query" if two else "prediction",
    )
    if two and len(model.data) <= 20:
        for row, target in zip(values, known_targets, strict=True):
            ax.annotate(
                words.typed(target),
                row[columns],
                (6, 4),
                textcoords="offset points",
                fontsize="small",
            )
    for axis, j in zip((ax.xaxis, ax.yaxis), columns, strict=False):
        _ticks(axis, model, j)
    ax.margins(0.08)
    _legend(ax)
    return ax


def plot_fit(
    fitted: Any, ks: int | Iterable[int] | None = None, ax: Any = None, *, target: int | str = 0
) -> Any:
    """The fitted curve of a model with one predictor, for each k."""
    model = _model(fitted)
    schema, wanted = model.data.schema, sorted_ks(model, ks)
    if len(schema) != 1 or schema.kinds & {"category", "boolean"}:
        raise SettingError(
            "A fitted curve can be drawn only for a model with one numeric predictor."
        )
    place = model.data.target_place(target)
    x, name = model.data.values[:, 0], model.data.target_name(place)
    low, high = np.nanmin(x), np.nanmax(x)
    grid = np.linspace(low - (high - low) / 20, high + (high - low) / 20, 801)
    answers = model.sharing_ties().answer(Queries.of(grid[:, None]), partial(Model.path, ks=wanted))
    curves = answers.arrays[0].reshape(len(grid), len(wanted), -1)
    ax = _axes(ax, "Fitted curve", schema.title(0), name)
    ax.scatter(
        x[_some(model)],
        model.data.targets[place, _some(model)],
        28 if len(x) < 100 else 8,
        GRAY,
        linewidths=0,
    )
    for k, curve in zip(wanted, curves[..., place].T, strict=True):
        ax.plot(grid, curve, drawstyle="steps-mid", linewidth=1.4, label=f"k = {k}")
    _ticks(ax.xaxis, model, 0)
    _legend(ax)
    return ax


def plot_error(fitted: Any, ax: Any = None) -> Any:
    """The validation error of a `KNeighborsRegressorCV` against k, with one standard error."""
    if not isinstance(fitted, Tuned) and not hasattr(fitted, "_tuned"):
        raise SettingError("Error against k needs a fitted KNeighborsRegressorCV.")
    tuned = fitted if isinstance(fitted, Tuned) else fitted._tuned
    measure, ks, values, errors = error_by_k(tuned)
    ax = _axes(ax, "Validation error by k", "k", measure)
    k = tuned.model.settings.n_neighbors
    ax.fill_between(
        ks,
        values - errors,
        values + errors,
        color=BLUE,
        alpha=0.15,
        linewidth=0,
        label="one standard error",
    )
    ax.plot(ks, values, ".-", color=BLUE)
    ax.scatter(k, values[ks.index(k)], 70, ORANGE, zorder=3, label=f"chosen: k = {k}")
    if max(ks) > 10 * min(ks):
        ax.set_xscale("log")
        ax.set_xticks(
            [
                each
                for each in (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)
                if min(ks) <= each <= max(ks)
            ]
        )
        ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(ax)
    return ax


def plot_weights(fitted: Any, ax: Any = None) -> Any:
    """The columns with the largest shares of the distance."""
    ax = _axes(ax, "Column weights", "share of the distance", "")
    return _bars(ax, ranked_weights(_model(fitted).index))


def plot_importance(fitted: Any, ax: Any = None) -> Any:
    """How much the error grows when each column is scrambled, for a model or an evaluation."""
    found: list[Importance] = fitted
    if not isinstance(fitted, list):
        found = (
            fitted.importance if isinstance(fitted, Evaluated) else own_importances(_model(fitted))
        )
    if not found:
        raise SettingError("There are too few columns or rows to tell which columns matter.")
    ax = _axes(ax, "Which columns matter", "growth in RMSE when scrambled", "")
    return _bars(ax, [(name, max(growth, 0)) for name, growth in found])


def _bars(ax: Any, ranked: list[tuple[str, float]]) -> Any:
    names, shares = zip(*ranked[:15][::-1], strict=True)
    ax.barh(range(len(names)), shares, color=BLUE, tick_label=[_text(name[:24]) for name in names])
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return ax


def plot_breakdown(evaluation: Evaluated, ax: Any = None) -> Any:
    """An evaluation's error in each group or, if it has none, for each k."""
    if not evaluation.by:
        errors = [each.figures.mse for each in evaluation.by_k.values()]
        ax = _axes(ax, "Error by k", "k", "MSE")
        ax.plot(list(evaluation.by_k), errors, ".-", color=BLUE)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return ax
    largest = sorted(evaluation.by, key=lambda name: -evaluation.by[name].rows)[:25]
    groups = {name: each for name, each in evaluation.by.items() if name in largest and each.rows}
    ratios = evaluation.median_ratio is not None
    ax = _axes(ax, "By group", "median of prediction / actual" if ratios else "bias", "")
    values = [each.median_ratio if ratios else each.bias for each in groups.values()]
    ax.axvline(1 if ratios else 0, color=GRAY, linewidth=1)
    ax.scatter(values, range(len(groups)), color=BLUE, zorder=3)
    ax.set_yticks(range(len(groups)), [_text(name[:24]) for name in groups])
    ax.invert_yaxis()
    return ax


def plot_predictions(fitted: Any, ax: Any = None) -> Any:
    """Held-out predictions against the actual targets, for a model or an evaluation."""
    if isinstance(fitted, Evaluated):
        name = fitted.model.data.target_name(fitted.target)
        pairs = np.array(fitted.outcomes[:2])
    else:
        held_out = _model(fitted).calibration()
        name = _model(fitted).data.target_name()
        pairs = np.array([held_out.rows.targets[0], held_out.predictions[:, 0]])
    pairs = pairs[:, ~np.isnan(pairs[1])]
    if not pairs.size:
        raise SettingError("No row has a prediction to draw.")
    actual, predicted = pairs[:, evenly(pairs.shape[1], MOST_POINTS)]
    ax = _axes(ax, "Held-out predictions", f"actual {name}", f"predicted {name}")
    ends: Floats = np.array(
        [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    )
    ax.plot(ends, ends, color=GRAY, linewidth=1)
    ax.scatter(actual, predicted, 28 if len(actual) < 100 else 10, BLUE, alpha=0.5, linewidths=0)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax
