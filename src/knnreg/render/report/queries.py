"""Each query's prediction and comparables, as the text that the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import visible
from knnreg.explain import words
from knnreg.explain.profile import Profile
from knnreg.explain.working import Working
from knnreg.model import Model
from knnreg.render.comparables import column_shares
from knnreg.render.ledger import (
    WEIGHT_UNITS,
    Ledger,
    amount,
    kilometers,
    km_in_words,
    rounded_amount,
)
from knnreg.render.report.scales import round_step, written
from knnreg.render.solution import cautions

MOST_QUERIES = 5000
PLACE_DECIMALS = 5
WIDE = 2.0  # times the usual width of a range


class Entry(NamedTuple):
    label: str | None
    values: Floats
    working: Working | None  # None if the query has no answer
    notes: list[str]
    bounds: Floats | None
    by_k: dict[int, float]


@dataclass
class QueryData:
    """Gathers the entries. A training row is kept once, and only if some query lists it."""

    model: Model
    profile: Profile
    ranked: Sequence[str]  # the titles of the columns that matter most, which come first
    queries: list[dict[str, Any]] = field(default_factory=list)
    rows: dict[int, int] = field(default_factory=dict)  # from a training row to its place below
    labels: list[str] = field(default_factory=list)
    row_values: list[Floats] = field(default_factory=list)
    query_values: list[Floats] = field(default_factory=list)
    unseen: list[dict[int, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.fields, self.decimals = self.model.index.encoder.fields, self.profile.decimals[0]
        ranks = {title: rank for rank, title in enumerate(self.ranked)}
        columns = self.fields.columns if self.profile.has_columns else []
        self.columns = sorted(columns, key=lambda j: ranks.get(self.fields.title(j), len(ranks)))
        self.positive = bool(self.model.index.lowest[0] > 0)

    def add(self, entry: Entry) -> None:
        label = visible((entry.label or "").strip()) or f"Query {len(self.queries) + 1}"
        query: dict[str, Any] = {"label": label, "flags": [*map(visible, entry.notes)]}
        if (e := entry.working) is not None:
            shown = partial(rounded_amount, decimals=self.decimals)
            query |= self._traced(e)
            query["byK"] = [[k, shown(value)] for k, value in entry.by_k.items()]
            if e.steps[-1].held_back:
                query["flags"].append("held within the range of the known rows")
            if entry.bounds is not None:
                low, high = entry.bounds.tolist()
                relative = self.positive and e.prediction > 0
                width = (high - low) / e.prediction if relative else high - low
                query["range"] = f"{shown(low)} to {shown(high)}"
                query["width"] = width
                query["widthText"] = f"{width:,.0%}" if relative else shown(width)
        self.queries.append(query)
        self.query_values.append(entry.values)
        self.unseen.append({} if e is None else e.unseen)

    def _traced(self, e: Working) -> dict[str, Any]:
        step, shown = e.steps[-1], partial(amount, decimals=self.decimals)
        ledger, comparables = Ledger.of(e, step, e.comparables), []
        for i, weight in enumerate(ledger.weights.tolist()):
            each: dict[str, Any] = {
                "actual": shown(ledger.targets[i]),
                "weight": f"{weight / WEIGHT_UNITS:.1%}",
            }
            if ledger.parts is not None:
                each["part"] = shown(ledger.parts[i])
            if step.adjustments is not None:
                changes = ledger.adjustments[i, self.columns].tolist()
                each["changes"] = [shown(one, sign="+") if one else "" for one in changes]
                each["change"] = shown(ledger.adjusted[i] - ledger.targets[i], sign="+")
                each["adjusted"] = shown(ledger.adjusted[i])
            comparables.append(each)
        shares = column_shares(e)[:, self.columns] if step.adjustments is None and e.parts else None
        for each, place in zip(comparables, ledger.places.tolist(), strict=False):
            each["row"] = self._row(e, place)
            if shares is not None:
                each["shares"] = [words.percent(share) if share else "" for share in shares[place]]
        if ledger.others:
            comparables[-1]["others"] = f"{ledger.others:,} more"
        held = ledger.prediction - ledger.center
        return {
            "value": e.prediction,
            "prediction": shown(ledger.prediction),
            "center": shown(ledger.center),
            "held": shown(held, sign="+") if held else None,
            "comparables": comparables,
            "cautions": [*map(visible, cautions(e))],
            "map": _map(e, ledger.places, comparables) if e.fields.place else None,
        }

    def _row(self, e: Working, place: int) -> int:
        row = int(e.listing.rows[place])
        if row not in self.rows:
            self.rows[row] = len(self.labels)
            label = visible(e.listing.labels[place].strip())
            numbered = self.model.data.labels is None or self.model.data.labels.dtype.kind in "iu"
            self.labels.append(f"Row {label or row + 1}" if numbered or not label else label)
            self.row_values.append(e.listing.values[place].copy())
        return self.rows[row]

    def data(self) -> dict[str, Any]:
        cells, count = self._cells(), len(self.queries)
        widths = [query["width"] for query in self.queries if "width" in query]
        usual, widest = np.quantile(widths or [0], [0.5, 1]).tolist()
        for query, own, unseen in zip(self.queries, cells, self.unseen, strict=False):
            for j, level in unseen.items():
                own[self.columns.index(j)] = visible(str(level))
            query["cells"] = own
            if "width" in query:
                query["bar"] = round(query["width"] / (min(widest, 2 * WIDE * usual) or 1), 3)
                if query["width"] > WIDE * usual:
                    query["flags"].append("unusually wide range")
        return {
            "columns": [visible(self.fields.title(j)) for j in self.columns],
            "place": self.columns.index(self.fields.place[0]) if self.fields.place else None,
            "queries": self.queries,
            "rows": [*zip(self.labels, cells[count:], strict=True)],
        }

    def _cells(self) -> list[list[str]]:
        """Of the queries, and then of the training rows."""
        every, schema = [*self.query_values, *self.row_values], self.model.data.schema
        if not every or not self.columns:
            return [[] for _ in every]
        values, by_field = np.array(every), []
        for column in self.columns:
            least = PLACE_DECIMALS if column in self.fields.place else 2
            members = [
                written(schema.columns[j], values[:, j], least) for j in self.fields.members(column)
            ]
            by_field.append([", ".join(parts) for parts in zip(*members, strict=True)])
        return [list(row) for row in zip(*by_field, strict=True)]


def _map(e: Working, places: Ints, comparables: list[dict[str, Any]]) -> dict[str, Any] | None:
    """From -1 to 1, east and north. Each comparable is told how far off it is."""
    found = kilometers(e, places)
    placed = np.flatnonzero(~np.isnan(found[:, 0])).tolist()
    if not placed:
        return None
    for i in placed:
        comparables[i]["km"] = km_in_words(found[i, 0])
    points = np.vstack([[0, 0], found[placed, 1:]])
    points -= (points.min(axis=0) + points.max(axis=0)) / 2
    reach = max(float(points.max()), 0.05)
    query, *others = (points / reach).round(3).tolist()
    scale = round_step(reach)
    return {
        "query": query,
        "points": [[i + 1, *point] for i, point in zip(placed, others, strict=True)],
        "scale": [round(scale / reach, 3), f"{scale:,g} km"],
    }
