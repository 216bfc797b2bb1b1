"""What a careful analyst would check before trusting a prediction."""

from collections.abc import Iterator

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.summary import ArraySummary
from knnreg.errors import counted, listing
from knnreg.explain import words
from knnreg.explain.profile import CONCENTRATED, FAR, Profile, concentration
from knnreg.explain.working import Check, Position, Working
from knnreg.model import Model
from knnreg.neighbors.nearby import Batch
from knnreg.neighbors.nearest import k_nearest
from knnreg.neighbors.queries import Queries, Rule
from knnreg.segments import FULL

EDGE = 0.1  # of the range; a query this near an end, with few rows beyond it, is near the boundary
FEW_BEYOND = 0.05
INTERIOR = "interior"


def positions_of(
    profile: Profile, query: Floats, neighbors: Floats, own: Ints | None
) -> list[Position]:
    """A query that is a training row, its `own`, has no part in the ranges."""
    positions, summary, data = [], profile.index.summary, profile.index.data
    if own is not None and profile.numeric:
        others = data.without(np.isin(np.arange(len(data)), own))
        summary = ArraySummary(others.values, others.counts)
    for j in profile.numeric:
        value = query[j]
        low = summary.extent.low[j]
        high = summary.extent.high[j]
        ordered = profile.sorted_sample[:, j]
        if np.isnan(value) or np.isnan(low):
            continue
        few, edge = max(1, FEW_BEYOND * len(ordered)), EDGE * (high - low)
        if not low <= value <= high:
            verdict = "below the range" if value < low else "above the range"
        elif value - low < edge and (ordered < value).sum() <= few:
            verdict = "near the lower boundary"
        elif high - value < edge and (ordered > value).sum() <= few:
            verdict = "near the upper boundary"
        else:
            verdict = INTERIOR
        sides = (
            int(side.sum())
            for side in (neighbors[:, j] < value, neighbors[:, j] == value, neighbors[:, j] > value)
        )
        positions.append(Position(j, verdict, float(low), float(high), *sides))
    return positions


def checks_of(
    profile: Profile, explanation: Working, batch: Batch, rule: Rule, target: int
) -> Iterator[Check]:
    step, rows, schema = explanation.steps[-1], explanation.listing, explanation.schema
    targets = rows.targets[step.places]
    low, high, mean = (
        words.number(float(each)) for each in (targets.min(), targets.max(), step.weights @ targets)
    )
    average = "average" if step.adjustments is None else "unadjusted average"
    if len(targets) > 1:
        yield Check(
            "range",
            False,
            f"The {average}, {mean}, lies between the smallest and the largest neighbor, {low} and "
            f"{high}.",
        )
    if step.held_back:
        yield Check(
            "held",
            True,
            "The adjustments led outside the range of the training targets, so the prediction is "
            "held at its end.",
        )
    if step.shares.sum() < step.k * FULL:
        found = counted(len(targets), "row")
        yield Check("few", True, f"The rules leave only {found}, where k is {step.k}.")
    yield from _position_checks(explanation)
    for j in explanation.unseen:
        if j in profile.counting:
            yield Check(
                "unseen",
                True,
                f"No training row has the query's level of {schema.title(j)}, so it differs from "
                "them all.",
            )
    if gaps := [schema.title(j) for j in np.flatnonzero(np.isnan(explanation.query))]:
        yield Check("missing", False, f"The query has no value for {listing(gaps)}.")
    yield from _distance_checks(profile, explanation, batch)
    if swamping := profile.swamping():
        if len(profile.index.data) == profile.index.size:
            query = Queries.of(batch.values, rule=rule)
            swamping += " " + _under_scaling(profile.min_max_scaled, explanation, query, target)
        yield Check("swamping", True, swamping)


def _position_checks(explanation: Working) -> Iterator[Check]:
    schema, positions, k = explanation.schema, explanation.positions, explanation.steps[-1].k
    edges = [each for each in positions if each.verdict != INTERIOR]
    if positions and not edges:
        span = "range of every column" if len(positions) > 1 else "range"
        yield Check("position", False, f"The query is interior: well within the training {span}.")
    # Neighbors that all share the query's value lie on neither side, so nothing can bias them.
    edges = [each for each in edges if each.below or each.above]
    for verdict in dict.fromkeys(each.verdict for each in edges):
        some = [each for each in edges if each.verdict == verdict]
        text = f"The query is {verdict} of {listing([schema.title(each.column) for each in some])}."
        if len(some) == 1:
            text += (
                f" With k = {k}, its neighbors number {some[0].below} below it and {some[0].above} "
                "above it."
            )
        outside = verdict.endswith("range")
        if not outside and explanation.steps[-1].adjustments is not None:
            text += " Where they lie mostly on one side, more rests on their adjustments."
        elif not outside:
            text += " Where they lie mostly on one side, a trend biases their average."
        elif explanation.settings.adjustment.carry:
            text += " A trend is carried on there only if held-out rows bore it out."
        else:
            text += " An average of neighbors cannot extrapolate."
        yield Check("outside" if outside else "boundary", outside or len(positions) < 6, text)


def _distance_checks(profile: Profile, explanation: Working, batch: Batch) -> Iterator[Check]:
    nearest = float(explanation.listing.distances[0])
    usual = profile.usual_distance
    if nearest > FAR * usual > 0:
        yield Check(
            "far",
            True,
            f"The neighbors are unusually far: the nearest is at {words.number(nearest)}, while "
            f"nearly every training row has another within {words.number(usual)}.",
        )
    elif batch.encoder.geometry is not None and profile.index.size >= 20:
        typical = profile.typical_distance(batch.points)
        if nearest > CONCENTRATED * typical > 0 and len(profile.counting) > 3:
            yield Check("concentration", True, concentration(nearest / typical))


def _under_scaling(scaled: Model, explanation: Working, query: Queries, target: int) -> str:
    data, step = scaled.data, explanation.steps[-1]
    row = int(scaled.index.map(query, k_nearest(1)).arrays[1][0, 0])
    before = words.typed(explanation.listing.targets[0])
    after = words.typed(data.targets[target, row])
    if (row if data.positions is None else data.positions[row]) == explanation.listing.rows[0]:
        text = "Min-max scaling keeps the same nearest row"
    else:
        text = (
            f"Min-max scaling moves the nearest row from {explanation.target} {before} to {after}"
        )
    if step.k > 1 and step.adjustments is None:
        kept = ("weights", "decay", "statistic", "ties")
        own = {name: getattr(explanation.settings, name) for name in kept}
        scaled = scaled.restated(n_neighbors=step.k, **own).sharing_ties()
        (prediction,) = scaled.answer(query, Model.predictions).arrays
        text += f", and gives {words.number(float(prediction.ravel()[target]))} for k = {step.k}"
    return text + "."
