"""Puts a table in one order before anything is learned, and what was chosen back in the user's.

Gradient descent magnifies rounding, so even the order of the terms of a sum would show in it.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from knnreg.adjustment.inputs import Layout
from knnreg.arrays import Floats, Ints
from knnreg.distance.column_weights import read_weights
from knnreg.distance.encoder import Encoder, training_row
from knnreg.tables.dataset import Dataset
from knnreg.tables.order import column_order, with_sorted_levels
from knnreg.tables.schema import Schema
from knnreg.tables.table import is_sparse
from knnreg.tuning.folds import Split, Splits
from knnreg.tuning.plan import Plan
from knnreg.tuning.selector import Result


@dataclass(frozen=True)
class Arrangement:
    data: Dataset
    plan: Plan
    splits: Splits
    rows: Ints  # where each is in the user's table
    columns: Ints | None  # likewise; None if they have not moved

    @classmethod
    def of(cls, given: Dataset, plan: Plan, splits: Splits) -> "Arrangement":
        rows: Ints = np.arange(len(given))
        if not plan.learn or is_sparse(given.values) or plan.reading().distances:
            return cls(given, plan, splits, rows, None)
        for settings in plan.geometries():  # an error must name the user's row
            if not settings.lensed:
                Encoder.fit(given, settings, None, training_row)
        if plan.base.ties != "first":
            rows = given.order
        schema, values = with_sorted_levels(given.schema, given.values[rows])
        data = replace(given.take(rows, values=False), schema=schema, values=values, labels=rows)
        if callable(plan.scoring):
            plan = replace(plan, scoring=partial(_score_as_given, plan.scoring, given))
        if splits is not None:
            places = rows.argsort()
            splits = [Split(*(np.sort(places[part]) for part in split)) for split in splits]
        if not _columns_may_move(plan):
            return cls(data, plan, splits, rows, None)
        columns = column_order(schema, values, data.targets)
        names = schema.names and tuple(schema.names[j] for j in columns)
        moved = Schema(names, tuple(schema.columns[j] for j in columns.tolist()))
        data = replace(data, schema=moved, values=values.take(columns, axis=1))
        return cls(data, _for_columns(plan, schema, moved, columns), splits, rows, columns)

    def split_as_given(self, split: Split) -> Split:
        return Split(np.sort(self.rows[split.train]), self.rows[split.test])

    def result_as_given(self, result: Result) -> Result:
        if self.columns is None:
            return result
        columns, settings = self.columns.tolist(), dict(result.settings)
        places = self.columns.argsort().tolist()
        if (weights := settings.get("column_weights")) is not None:
            settings["column_weights"] = [weights[j] for j in places]
        if parameters := settings.get("metric_params"):
            settings["metric_params"] = parameters = dict(parameters)
            if "effects" in parameters:
                parameters["effects"] = [parameters["effects"][j] for j in places]
            if "ignored" in parameters:
                parameters["ignored"] = [columns[j] for j in parameters["ignored"]]
        if surface := settings.get("adjust", {}).get("surface"):
            layout = {name: [columns[j] for j in surface[name]] for name in Layout._fields}
            settings["adjust"] = settings["adjust"] | {"surface": surface | layout}
        return result._replace(settings=settings)


def _columns_may_move(plan: Plan) -> bool:
    """A function of the user's, or a metric's own parameters, may know them by position."""
    recipes = [settings.recipe for settings in plan.geometries()]
    return not plan.base.metric_params and all(
        recipe and recipe.embedding != "globe" for recipe in recipes
    )


def _for_columns(plan: Plan, schema: Schema, moved: Schema, columns: Ints) -> Plan:
    base, places = plan.base, columns.argsort().tolist()

    def name(column: Any, setting: str) -> Any:
        place = places[schema.place(column, setting)]
        return moved.names[place] if moved.names else place

    changes: dict[str, Any] = {}
    if base.column_weights is not None:
        weights = read_weights(schema, base.column_weights, "column_weights")
        changes["column_weights"] = weights[columns].tolist()
    if base.cyclic:
        changes["cyclic"] = {name(each, "cyclic"): period for each, period in base.cyclic.items()}
    if base.geographic is not None:
        changes["geographic"] = [name(each, "geographic") for each in base.geographic]
    if base.match is not None:
        matched = [places[j] for j in schema.places(base.match, "match")]
        changes["match"] = [moved.names[j] if moved.names else j for j in matched]
    if base.within:
        changes["within"] = {name(each, "within"): amount for each, amount in base.within.items()}
    if base.time is not None:
        changes["time"] = name(base.time, "time")
    return replace(plan, base=replace(base, **changes))


def _score_as_given(scoring: Any, given: Dataset, rows: Dataset, predictions: Floats) -> float:
    assert rows.labels is not None
    order = rows.labels.argsort()
    return float(scoring(given.take(rows.labels[order]), predictions[order]))
