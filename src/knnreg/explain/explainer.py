"""Makes an explanation, with the same search and the same weighting as a prediction."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import combinations, islice
from typing import Any

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.fields import Fields
from knnreg.errors import DataError, SettingError
from knnreg.explain import words
from knnreg.explain.adjustments import by_column
from knnreg.explain.checks import checks_of, positions_of
from knnreg.explain.parts import measure_parts
from knnreg.explain.profile import Profile
from knnreg.explain.working import Listing, Step, Tie, Working
from knnreg.model import Model
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.statistics import weighted_mean, weighted_median
from knnreg.prediction.comparables import compare
from knnreg.prediction.ties import cut
from knnreg.prediction.weights import KERNELS, Weighting, bandwidths
from knnreg.segments import Segments
from knnreg.settings import check_k, listed_ks
from knnreg.tables.columns import UNSEEN
from knnreg.tables.frames import is_from
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table, as_table

SMALL = 20  # rows; a table of no more is listed whole
MISSED = 3  # rows listed beyond the neighbors
MOST_SETS = 20  # of neighbors, that a tie's outcomes are listed for
MOST_KS = 1000
DENOMINATOR = 100_000


def explain(
    model: Model,
    profile: Profile,
    query: Any,
    ks: int | Iterable[int] | None = None,
    target: int | str = 0,
) -> Working:
    query, settings, index = _as_rows(model, query), model.settings, model.index
    queries, names = model.queries(query), list(model.data.target_names or ())
    if queries.size != 1:
        raise DataError(
            f"An explanation is of one query, and there are {queries.size:,}. Pick one row."
        )
    if isinstance(target, str) and target in names:
        target = names.index(target)
    if isinstance(target, str) or target not in range(len(model.data.targets)):
        raise SettingError(
            f"target must be a name, or 0 to {len(model.data.targets) - 1}; got {target!r}."
        )
    wanted = sorted_ks(model, ks)
    weightings = [settings.weighting._replace(k=k) for k in wanted]
    search = model.search(weightings, singly=True)
    rows = (
        math.ceil(index.total)
        if index.size <= SMALL
        else max(search.least, settings.surface_rows) + MISSED
    )
    rows = max(rows, search.rows)
    search = search._replace(rows=rows, spare=max(rows - settings.rows_needed, 0))
    (nearby,) = index.gather(queries, search, lambda nearby: nearby, settings.n_jobs)

    steps = [_step(model, nearby, weighting, target) for weighting in weightings]
    last = int(max([steps[-1].places[-1], *(steps[-1].tie.places if steps[-1].tie else ())]))
    listing = _listing(profile, nearby, None if index.size <= SMALL else last + 1 + MISSED, target)
    values = nearby.batch.values[0] if profile.has_columns else np.empty(0)
    fields = index.encoder.fields if profile.has_columns else Fields(Schema(None, ()))
    working = Working(
        model.data.target_name(target),
        settings,
        words.describe(model, wanted),
        fields,
        values,
        _unseen(fields.schema, query, values),
        index.encoder.geometry.scale if index.encoder.geometry else None,
        profile.parts,
        listing,
        steps,
        positions_of(profile, values, listing.values[steps[-1].places]),
        [],
    )
    working.checks.extend(checks_of(profile, working, nearby.batch, target))
    return working


def _listing(profile: Profile, nearby: Nearby, count: int | None, target: int) -> Listing:
    ids = nearby.neighbors.ids[:count]
    rows, numbers = nearby.rows.take(ids, values=profile.has_columns), nearby.row_numbers(ids)
    values = rows.values if profile.has_columns else np.empty((len(ids), 0))
    return Listing(
        numbers if rows.positions is None else rows.positions,
        [str(label) for label in (numbers if rows.labels is None else rows.labels).tolist()],
        values,
        rows.targets[target],
        nearby.neighbors.distances[:count],
        *measure_parts(profile.parts, nearby.batch, values),
        len(ids) == profile.index.size,
    )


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
    wanted = listed_ks(islice(given, MOST_KS + 1))
    if len(wanted) > MOST_KS:
        raise SettingError(f"An explanation covers at most {MOST_KS:,} values of k.")
    for k in wanted:
        check_k(k, model.index.size, model.index.total)
    return sorted(set(map(int, wanted)))


def _step(model: Model, nearby: Nearby, weighting: Weighting, target: int) -> Step:
    comparables = list(compare(nearby, [weighting], model.adjusting))[target]
    neighbors, weights, adjusted = comparables.neighbors, comparables.weights, comparables.targets
    prediction = float(comparables.prediction()[0])
    at, places = cut(nearby.neighbors, weighting.k), np.arange(len(adjusted))
    shares = np.ones(len(places)) if neighbors.counts is None else neighbors.counts.copy()
    raw = np.ones(len(places)) if weights is None else weights.astype(float)
    # The weighting keeps its numbers in whichever units are safest. These are the textbook's.
    if at.contested[0] and weighting.ties == "average" and comparables.mixed is None:
        shares[at.start[0] :] *= at.s[0] / at.t[0]
        raw /= at.t[0]
    if weighting.scheme == "distance" and neighbors.distances[0] > 1e-300 and not comparables.mixed:
        raw /= neighbors.distances[0]
    adjustments = fraction = tie = None
    if model.adjuster is None or comparables.adjusted is None:
        fraction = _fraction(raw / raw.sum(), adjusted, prediction)
    else:
        parts = by_column(model.adjuster, target, nearby.batch.values[0], comparables)
        adjustments = nearby.batch.encoder.fields.pooled(parts)
    if at.contested[0] and at.stop[0] - at.start[0] > 1:
        tie = _tie(model, nearby, weighting, target)
    h = float(bandwidths(nearby.neighbors, weighting)[0]) if weighting.scheme in KERNELS else None
    center = float(comparables.center()[0])
    return Step(
        weighting.k,
        prediction,
        center,
        fraction,
        places,
        shares,
        raw,
        h,
        adjusted,
        adjustments,
        tie,
    )


def _tie(model: Model, nearby: Nearby, weighting: Weighting, target: int) -> Tie:
    at = cut(nearby.neighbors, weighting.k)
    tied, free = np.arange(at.start[0], at.stop[0]), float(at.s[0])
    everyone = list(compare(nearby, [weighting._replace(ties="all")], model.adjusting))[target]
    values = everyone.targets
    weights = np.ones(len(values)) if everyone.weights is None else everyone.weights

    def outcome(chosen: Ints) -> float:
        places = np.append(np.arange(at.start[0]), chosen)
        statistic = weighted_median if everyone.median else weighted_mean
        one = Segments.of_lengths(np.array([len(places)]))
        return float(statistic(one, values[places], weights[places])[0])

    outcomes, exhaustive = [], False
    if nearby.neighbors.counts is None and nearby.rows.exposure is None and not model.adjusting:
        s, by_target = round(free), tied[values[tied].argsort()]
        exhaustive = len(tied) <= MOST_SETS and math.comb(len(tied), s) <= MOST_SETS
        sets = combinations(tied, s) if exhaustive else (by_target[:s], by_target[-s:])
        outcomes = sorted({float(f"{outcome(np.array(each)):.13g}") for each in sets})
    return Tie(tied, free, outcomes, exhaustive, float(everyone.center()[0]))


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
