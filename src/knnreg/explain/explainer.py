"""Makes an explanation, with the same search and the same weighting as a prediction."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import combinations, islice
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.fields import Fields
from knnreg.errors import DataError, QueryError, SettingError
from knnreg.explain import words
from knnreg.explain.adjustments import by_column
from knnreg.explain.checks import checks_of, positions_of
from knnreg.explain.parts import measure_parts
from knnreg.explain.profile import Profile
from knnreg.explain.working import Interval, Listing, Step, Tie, Working
from knnreg.model import Model
from knnreg.neighbors.nearby import Nearby
from knnreg.neighbors.queries import Queries
from knnreg.neighbors.statistics import weighted_mean, weighted_median
from knnreg.prediction.comparables import compare
from knnreg.prediction.ties import cut
from knnreg.prediction.weights import KERNELS, Weighting, bandwidths
from knnreg.segments import Segments
from knnreg.settings import check_k, is_whole, listed_ks
from knnreg.tables.columns import UNSEEN
from knnreg.tables.frames import is_from
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table, as_table

SMALL = 20  # rows; a table of no more is listed whole
MISSED = 3  # rows listed beyond the neighbors
MOST_SETS = 20  # of neighbors, that a tie's outcomes are listed for
MOST_KS = 1000
DENOMINATOR = 100_000


class Request(NamedTuple):
    """What is to be explained of a query."""

    ks: int | Iterable[int] | None = None
    target: int | str = 0
    excluded: Ints | None = None
    level: float | None = None
    comparables: int = 5
    full: bool = False


def explain(model: Model, profile: Profile, query: Any, request: Request) -> Working:
    query = _as_rows(model, query)
    queries = model.queries(query).excluding(request.excluded)
    if queries.size != 1:
        raise DataError(
            f"An explanation is of one query, and there are {queries.size:,}. Pick one row."
        )
    working = explain_query(model, profile, queries, request, partial(_unseen, query))
    return replace(working, interval=_interval(model, queries, request))


def explain_left_out(model: Model, rows: Ints, request: Request) -> Working:
    """A training row, as a fit without it would predict it."""
    data, excluded = model.data, request.excluded
    if len(rows) != 1:
        raise DataError(f"An explanation is of one row, and {len(rows):,} have that id.")
    (row,) = rows
    queries = model.index.leaving_out(rows).excluding(excluded)
    interval = _interval(model, queries, request)
    if model.adjuster is not None or model.settings.reading.distances:
        ((without, _),) = model.refitted(rows)
    else:  # so that the scaling that is shown is without it too
        others = np.delete(np.arange(len(data)), row)
        check_k(model.settings.n_neighbors, len(data), data.total, data.take(rows).total)
        rest = replace(data, labels=data.row_labels, positions=data.row_positions).take(others)
        without = replace(Model.fit(rest, model.settings), held_out=model.held_out)
        queries = Queries.of(data.values[rows], queries.name_row)
        if excluded is not None:
            queries = queries.excluding(np.flatnonzero(np.isin(others, excluded)))
    label = str(data.row_labels[row])
    try:
        working = explain_query(without, Profile(without.index), queries, request)
    except QueryError as error:
        raise error.in_command(lambda _: f"row {label}", "row {}".format) from None
    actual = float(data.targets[data.target_place(request.target), row])
    return replace(working, interval=interval, left_out=(label, actual))


def _interval(model: Model, queries: Queries, request: Request) -> Interval | None:
    if request.level is None:
        return None
    if request.ks is not None:
        model = model.restated(n_neighbors=sorted_ks(model, request.ks)[-1])
    bounds = model.answer(queries, model.intervals(request.level, queries)).required()[0]
    lower, upper = bounds.reshape(2, -1)[:, model.data.target_place(request.target)].tolist()
    return Interval(request.level, lower, upper)


def explain_query(
    model: Model,
    profile: Profile,
    queries: Queries,
    request: Request,
    unseen: Callable[[Schema, Floats], dict[int, Any]] = lambda *_: {},
) -> Working:
    """With no interval. `unseen` recovers the levels that encoding has lost."""
    if not is_whole(request.comparables) or request.comparables < 1:
        raise SettingError.worded(
            lambda name: f"{name('comparables')} must be 1 or more; got {request.comparables!r}."
        )
    settings = model.settings
    index = model.index
    target = model.data.target_place(request.target)
    wanted = sorted_ks(model, request.ks)
    weightings = [settings.weighting._replace(k=k) for k in wanted]
    search = model.search(weightings, singly=True)
    rows = (
        math.ceil(index.total)
        if index.size <= SMALL
        else max(wanted[-1], settings.surface_rows) + MISSED
    )
    rows = max(rows, search.rows)
    search = search._replace(rows=rows, spare=max(rows - settings.rows_needed, 0))
    (nearby,) = index.gather(queries, search, lambda nearby: nearby, settings.n_jobs)

    steps = [_step(model, nearby, weighting, target) for weighting in weightings]
    last = int(max([steps[-1].places[-1], *(steps[-1].tie.places if steps[-1].tie else ())]))
    listing = _listing(profile, nearby, None if index.size <= SMALL else last + 1 + MISSED, target)
    values = nearby.batch.values[0] if profile.has_columns else np.empty(0)
    fields = index.encoder.fields if profile.has_columns else Fields(Schema(None, ()))
    tuned = settings.lensed or model.held_out is not None
    working = Working(
        model.data.target_name(target),
        target,
        settings,
        words.describe(model, wanted),
        fields,
        values,
        unseen(fields.schema, values),
        index.encoder.geometry.scale if index.encoder.geometry else None,
        profile.parts,
        listing,
        steps,
        positions_of(profile, values, listing.values[steps[-1].places], queries.rule.own),
        [],
        None,
        None,
        request.comparables,
        tuned and index.size > SMALL and len(wanted) == 1 and not request.full,
        profile.decimals[target],
    )
    working.checks.extend(checks_of(profile, working, nearby.batch, queries.rule, target))
    return working


def _listing(profile: Profile, nearby: Nearby, count: int | None, target: int) -> Listing:
    ids = nearby.neighbors.ids[:count]
    rows = nearby.rows.take(ids, values=profile.has_columns)
    numbers = nearby.row_numbers(ids)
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


def _unseen(query: Any, schema: Schema, values: Floats) -> dict[int, Any]:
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
    at = cut(nearby.neighbors, weighting.k)
    places = np.arange(len(adjusted))
    shares = np.ones(len(places)) if neighbors.counts is None else neighbors.counts.copy()
    raw = np.ones(len(places)) if weights is None else weights.astype(float)
    # The weighting keeps its numbers in whichever units are safest. These are the textbook's.
    if at.contested[0] and weighting.ties == "average" and comparables.mixed is None:
        shares[at.start[0] :] *= at.s[0] / at.t[0]
        raw /= at.t[0]
    if weighting.scheme == "distance" and not comparables.mixed:
        with np.errstate(over="ignore"):
            unit = neighbors.distances[0] ** weighting.decay
        raw /= unit if 1e-300 < unit < 1e300 else 1
    adjustments = fraction = tie = None
    if model.adjuster is None or comparables.adjusted is None:
        fraction = _fraction(raw / raw.sum(), adjusted, prediction)
    else:
        parts = by_column(model.adjuster.among(nearby), target, nearby.batch.values[0], comparables)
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
