"""Makes an explanation, with the same search and the same weighting as a prediction."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import DataError, SettingError
from knnreg.explain import words
from knnreg.explain.checks import checks_of, positions_of
from knnreg.explain.explanation import Explanation, Listing, Step, Tie
from knnreg.explain.parts import measure_parts
from knnreg.model import Model
from knnreg.prediction.mean import weighted_mean
from knnreg.prediction.neighbors import Neighbors
from knnreg.prediction.ties import cut
from knnreg.prediction.weights import KERNELS, Weighting, bandwidths
from knnreg.retrieval import check_k
from knnreg.sources import Batch
from knnreg.tables.columns import UNSEEN
from knnreg.tables.frames import is_from
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table, as_table, is_sparse
from knnreg.training import Lookup

SMALL = 20  # rows; a table of no more is listed whole
MISSED = 3  # rows listed beyond the neighbors
MOST_SETS = 20  # of neighbors, that a tie's outcomes are listed for
MOST_KS = 1000
DENOMINATOR = 100_000


def explain(
    model: Model, query: Any, ks: int | Iterable[int] | None = None, target: int | str = 0
) -> Explanation:
    query, settings = _as_rows(model, query), model.settings
    source = model.source(query)
    if source.size != 1:
        raise DataError(
            f"An explanation is of one query, and there are {source.size:,}. Pick one row."
        )
    if isinstance(target, str) and target in (model.data.target_names or ()):
        target = list(model.data.target_names or ()).index(target)
    if isinstance(target, str) or target not in range(len(model.data.targets)):
        raise SettingError(
            f"target must be a name, or 0 to {len(model.data.targets) - 1}; got {target!r}."
        )
    wanted = sorted_ks(model, ks)
    weightings = [settings.weighting._replace(k=k) for k in wanted]
    want, rows = model.want(weightings, own=None), len(model.data)
    reach = math.ceil(model.data.total) if rows <= SMALL else want.least + MISSED
    want, lookup = want._replace(rows=max(want.rows, reach)), model.training.by_row()
    found: list[tuple[Neighbors, Batch]] = []
    model.search(source, want, lookup, lambda nearby, batch: found.append((nearby, batch)))
    ((nearby, batch),) = found

    steps = [_step(model, nearby, weighting, batch, lookup, target) for weighting in weightings]
    last = int(steps[-1].places[-1] if steps[-1].tie is None else steps[-1].tie.places[-1])
    listed = nearby.ids if rows <= SMALL else nearby.ids[: last + 1 + MISSED]
    data, sparse = model.data, is_sparse(model.data.values)
    query_values = np.empty(0) if sparse or settings.metric == "precomputed" else batch.values[0]
    parts, gaps, shares = measure_parts(model, batch, listed)
    listing = Listing(
        listed if data.positions is None else data.positions[listed],
        [str(label) for label in (listed if data.labels is None else data.labels[listed]).tolist()],
        data.values[listed] if len(query_values) else np.empty((len(listed), 0)),
        data.targets[target, listed],
        nearby.distances[: len(listed)],
        gaps,
        shares,
        len(listed) == rows,
    )
    schema = data.schema if len(query_values) else Schema(None, ())
    geometry = words.geometry_of(model)
    positions = positions_of(model, query_values, listing.values[steps[-1].places])
    explanation = Explanation(
        words.target_name(model, target),
        settings,
        words.describe(model, wanted),
        schema,
        query_values,
        _unseen(schema, query, query_values),
        geometry.scale if geometry else None,
        parts,
        listing,
        steps,
        positions,
        [],
    )
    explanation.checks.extend(checks_of(model, explanation, batch, target))
    return explanation


def _as_rows(model: Model, query: Any) -> Any:
    if model.settings.radius is not None:
        raise SettingError("Only a model that chooses k rows can explain itself.")
    if is_from("pandas", "Series", query):
        query = query.to_dict() if model.data.schema.names else query.tolist()
    if isinstance(query, np.ndarray) and query.ndim < 2:
        query = query.reshape(1, -1)
    elif not (isinstance(query, Mapping | Table) or hasattr(query, "shape")) or np.isscalar(query):
        row: Any = (
            list(query) if isinstance(query, Iterable) and not isinstance(query, str) else [query]
        )
        query = row if row and (np.ndim(row[0]) or isinstance(row[0], Mapping)) else [row]
    return query


def _unseen(schema: Schema, query: Any, values: Floats) -> dict[int, Any]:
    unseen = [j for j in np.flatnonzero(values == UNSEEN).tolist() if schema.columns[j].levels]
    if not unseen:
        return {}
    columns = as_table(query, "query").matched_to(schema.names, len(schema)).columns
    return {j: columns[j].tolist()[0] for j in unseen}


def sorted_ks(model: Model, ks: Any) -> list[int]:
    given = [model.settings.n_neighbors] if ks is None else ks if isinstance(ks, Iterable) else [ks]
    wanted = set()
    for k in given:
        check_k(k, model.data)
        wanted.add(int(k))
        if len(wanted) > MOST_KS:
            raise SettingError(f"An explanation covers at most {MOST_KS:,} values of k.")
    if not wanted:
        raise SettingError("ks is empty. Give at least one k.")
    return sorted(wanted)


def _step(
    model: Model, nearby: Neighbors, weighting: Weighting, batch: Batch, lookup: Lookup, target: int
) -> Step:
    (neighbors, weights), targets, slopes = model.comparables(nearby, weighting, batch, lookup)
    means = [weighted_mean(neighbors.segments, each, weights)[0] for each in targets]
    prediction, adjusted = float(model.held_in_range(np.array(means))[target]), targets[target]
    at, places = cut(nearby, weighting.k), np.arange(len(adjusted))
    shares = np.ones(len(places)) if neighbors.counts is None else neighbors.counts.copy()
    raw = np.ones(len(places)) if weights is None else weights.astype(float)
    # The weighting keeps its numbers in whichever units are safest. These are the textbook's.
    if at.contested[0] and weighting.ties == "average":
        shares[at.start[0] :] *= at.s[0] / at.t[0]
        raw /= at.t[0]
    if weighting.scheme == "distance" and neighbors.distances[0] > 1e-300:
        raw /= neighbors.distances[0]
    adjustments, adjust = None, model.settings.adjustment
    if adjust.active and model.adjuster is not None:
        own = slopes[target]
        shifts = model.adjuster.by_column(
            target, adjust, batch.values[0], neighbors.ids, None if own is None else own[0]
        )
        adjustments = _apportioned(shifts, adjusted - lookup.targets[target, neighbors.ids])
    tie = (
        _tie(model, nearby, weighting, batch, lookup, target)
        if at.contested[0] and at.stop[0] - at.start[0] > 1
        else None
    )
    fraction = None if adjust.active else _fraction(raw / raw.sum(), adjusted, prediction)
    h = float(bandwidths(nearby, weighting)[0]) if weighting.scheme in KERNELS else None
    return Step(
        weighting.k, prediction, fraction, places, shares, raw, h, adjusted, adjustments, tie
    )


def _apportioned(shifts: Floats, changes: Floats) -> Floats:
    """Each neighbor's change in the target's own units, split in proportion to its shifts."""
    totals = shifts.sum(axis=1)
    return (
        shifts * np.divide(changes, totals, out=np.zeros(len(totals)), where=totals != 0)[:, None]
    )


def _tie(
    model: Model, nearby: Neighbors, weighting: Weighting, batch: Batch, lookup: Lookup, target: int
) -> Tie:
    at = cut(nearby, weighting.k)
    tied, free = np.arange(at.start[0], at.stop[0]), float(at.s[0])
    (everyone, weights), targets, _ = model.comparables(
        nearby, weighting._replace(ties="all"), batch, lookup
    )
    values, weights = targets[target], np.ones(len(everyone.ids)) if weights is None else weights

    def outcome(chosen: Ints) -> float:
        places = np.append(np.arange(at.start[0]), chosen)
        return float(weights[places] / weights[places].sum() @ values[places])

    outcomes, exhaustive = [], False
    if nearby.counts is None and lookup.exposure is None and not model.settings.adjustment.active:
        s, by_target = round(free), tied[values[tied].argsort()]
        exhaustive = len(tied) <= MOST_SETS and math.comb(len(tied), s) <= MOST_SETS
        sets = combinations(tied, s) if exhaustive else (by_target[:s], by_target[-s:])
        outcomes = sorted({float(f"{outcome(np.array(each)):.13g}") for each in sets})
    return Tie(tied, free, outcomes, exhaustive, outcome(tied))


def _fraction(weights: Floats, targets: Floats, prediction: float) -> Fraction | None:
    if len(weights) > 200:
        return None
    total = Fraction(0)
    for weight, target in zip(weights.tolist(), targets.tolist(), strict=True):
        simple = Fraction(weight).limit_denominator(DENOMINATOR)
        if abs(simple - weight) > 4e-15:
            return None
        total += simple * Fraction(repr(target))
    simple_enough = total.denominator <= DENOMINATOR and abs(total.numerator) < 10**12
    return (
        total
        if simple_enough and math.isclose(total, prediction, rel_tol=1e-12, abs_tol=1e-15)
        else None
    )
