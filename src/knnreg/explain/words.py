"""Numbers, cells and settings as a reader would write them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from knnreg.distance.conditions import Conditions
from knnreg.errors import counted, listing
from knnreg.model import Model
from knnreg.tables.schema import Schema

DISTANCES = {1: "Manhattan", 2: "Euclidean", math.inf: "Chebyshev"}
SCALINGS = {
    None: "no scaling",
    "minmax": "min-max scaling",
    "standard": "standard scaling",
    "sample": "standard scaling with n - 1",
    "robust": "robust scaling",
}
TIES = {
    "average": "tied rows share the last places",
    "all": "tied rows all count",
    "first": "the earliest tied rows count",
    "error": "a tie is an error",
}


def number(value: float, digits: int = 4, decimals: int = 2) -> str:
    """To at least `digits` significant digits and `decimals` places. Only rounding leaves zeros."""
    if not math.isfinite(value) or not value:
        return "0" if not value else str(value)
    size = math.floor(math.log10(abs(value)))
    if not -5 <= size < 15:
        return f"{value:.{digits}g}"
    text = f"{value:.{max(digits - 1 - size, min(decimals, 14 - size))}f}"
    exact = math.isclose(float(text), value, rel_tol=1e-13)
    return text.rstrip("0").rstrip(".") if exact and "." in text else text


def typed(value: float) -> str:
    """A number from the data, as it was typed."""
    return f"{value:.15g}" if abs(value) >= 1e9 else f"{value + 0.0:.10g}"


def distinct(values: Sequence[float], digits: int = 4) -> list[str]:
    """With enough digits that different values look different."""
    for more in range(digits, 17):
        texts = [number(value, more) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, 3, 0)


def percent(share: float) -> str:
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.985 < share < 0.9995 else f"{share:.0%}"


def level(share: float) -> str:
    return f"{100 * share:.10g}%"


def cell(value: Any) -> str:
    if value is None:
        return "(missing)"
    return typed(value) if isinstance(value, float) else str(value)


def distance_name(model: Model) -> str:
    settings, recipe = model.settings, model.settings.recipe
    if not isinstance(settings.metric, str):
        return "custom"
    if recipe and recipe.scaled and not (recipe.shared or recipe.squared):
        name = DISTANCES.get(settings.power, f"Minkowski (p = {settings.power:g})")
        return f"learned {name}" if settings.lensed else name
    return (
        settings.metric.capitalize()
        if settings.metric in ("gower", "hamming", "mahalanobis")
        else settings.metric
    )


def conditions_in_words(conditions: Conditions, schema: Schema) -> list[str]:
    wordings = {
        "match": "with the same {name}",
        "time": "with an earlier {name}",
        "days": "within {amount} days in {name}",
        "place": "within {amount} km",
    }
    return [
        wordings.get(each.kind, "within {amount} in {name}").format(
            name=schema.title(each.columns[0]), amount=typed(each.amount)
        )
        for each in conditions.each
    ]


def describe(model: Model, ks: Sequence[int] | None = None) -> str:
    """The settings in one line."""
    settings = model.settings
    geometry = model.index.encoder.geometry
    adjust = model.settings.adjustment
    reach = f"k = {', '.join(map(str, ks or [settings.n_neighbors]))}"
    parts = [reach if settings.radius is None else f"radius {settings.radius:g}"]
    inverse = "inverse-distance" if settings.decay == 1 else f"1 / d^{settings.decay:g}"
    scheme = inverse if settings.weights == "distance" else settings.weights
    parts += [
        f"{scheme if isinstance(scheme, str) else 'custom'} weights",
        f"{distance_name(model)} distance",
    ]
    if geometry and geometry.recipe.scaled and not settings.lensed:
        parts.append(SCALINGS[geometry.scale])
    if adjust.active:
        named = {"an additive trend": adjust.additive, "local slopes": adjust.linear}
        ways = [name for name, used in named.items() if used]
        if adjust.surface:
            share = percent(adjust.surface.share)
            ways.append(
                f"a local surface through the nearest {adjust.surface.rows} ({share} of the weight)"
            )
        if ways:
            parts.append(f"neighbors adjusted by {listing(ways)}")
        if model.learned and any(carry.slopes.any() for carry in model.learned.carries):
            parts.append("trends carried on past the training range")
    if conditions := model.index.encoder.conditions:
        parts.append(f"only rows {listing(conditions_in_words(conditions, model.data.schema))}")
    counts = model.data.counts
    if counts is not None and not np.isin(counts, (0, 1)).all():
        parts.append("rows repeated by their counts")
    if model.data.exposure is not None:
        parts.append("neighbors weighted by exposure (the target is a rate per unit of it)")
    if settings.statistic == "median":
        parts.append("the median in place of the mean")
    if settings.radius is None:
        parts.append(TIES[settings.ties])
    if model.index.graph is not None:
        parts.append(f"approximate search with recall {model.index.graph.recall:.3f}")
    return ", ".join([*parts, counted(model.index.size, "training row")])
