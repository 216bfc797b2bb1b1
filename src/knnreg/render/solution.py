"""Lays an explanation out in the order of a hand calculation."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from knnreg.arrays import Ints
from knnreg.distance.scaling import SCALES
from knnreg.errors import counted, listing
from knnreg.explain import words
from knnreg.explain.working import Step, Working
from knnreg.render.arithmetic import (
    WEIGHT_FORMULAS,
    alike,
    distance_formula,
    mean_formula,
    scaled_value,
    simple,
)
from knnreg.render.comparables import MOST_COLUMNS, comparison_blocks, ledger_blocks, query_cell
from knnreg.render.document import TEXT, Block, Cell, Grid, Heading, Paragraph, formula
from knnreg.render.ledger import rounded_amount

MOST_ROWS = 20  # in any one table
MOST_PARTS = 6  # for which a distance's arithmetic is written out
BRIEF_COLUMNS = 5
TIE_MATTERS = 0.05  # of the weight
ORIGINS = {"minmax": "minimum", "standard": "mean", "sample": "mean", "robust": "median"}
RULES = {
    "average": "Each counts {share}, which gives the mean over every valid choice.",
    "all": "All of them count in full.",
    "first": "The earliest in the table are taken.",
}


def solution(explanation: Working) -> list[Block]:
    e = explanation
    by_hand = 0 < len(e.parts) <= MOST_PARTS and not e.settings.lensed
    blocks: list[Block] = [
        Paragraph(headline(e), tone="result"),
        *_beside_the_headline(e, words.number),
        Heading("Settings"),
        Paragraph(e.summary + "."),
    ]
    if by_hand:
        blocks += [*_scaling(e), *_distances(e)]
    blocks += _ranking(e)
    if (not by_hand or not e.listing.complete) and e.steps[-1].adjustments is None:
        blocks += comparison_blocks(e)
    for step in e.steps:
        blocks += _step(e, step)
    return [*blocks, *check_blocks(e)]


def summary(e: Working) -> list[Block]:
    """One screen: the value, its range, the comparables, and whatever calls for care."""
    shown = partial(rounded_amount, decimals=e.decimals)
    step = e.steps[-1]
    blocks: list[Block] = [Paragraph(f"Predicted {e.target}: {shown(e.prediction)}", tone="result")]
    blocks += _beside_the_headline(e, shown)
    blocks += ledger_blocks(e, step, BRIEF_COLUMNS)
    return blocks + [Paragraph(text, tone="caution") for text in cautions(e)]


def cautions(e: Working) -> list[str]:
    """Those that a reader of the comparables alone should have."""
    found = [check.text for check in e.checks if check.caution or check.kind == "missing"]
    step = e.steps[-1]
    if step.tie is not None and step.weights[step.tie.places[0] :].sum() > TIE_MATTERS:
        found.append(tie_words(e, step))
    return found


def _beside_the_headline(e: Working, shown: Callable[[float], str]) -> Iterator[Block]:
    if e.interval is not None:
        level, lower, upper = e.interval
        yield Paragraph(f"{words.level(level)} interval: {shown(lower)} to {shown(upper)}")
    if e.left_out is not None:
        label, actual = e.left_out
        yield Paragraph(f"This is row {label}, left out. Its own {e.target} is {shown(actual)}.")


def headline(e: Working) -> str:
    cells = [f"{e.fields.title(j)} = {query_cell(e, j)}" for j in e.fields.columns[:MOST_PARTS]]
    place = f" at {', '.join(cells)}" if 0 < len(e.schema) <= MOST_PARTS else ""
    return f"Predicted {e.target}{place}: {words.number(e.prediction)} (k={e.steps[-1].k})"


def shown_rows(e: Working) -> Ints:
    """Places in the listing: in the table's own order if that is all there."""
    places = np.arange(min(len(e.listing.rows), MOST_ROWS))
    return (
        places[e.listing.rows[places].argsort()]
        if e.listing.complete and len(places) == len(e.listing.rows)
        else places
    )


def _scaling(e: Working) -> Iterator[Block]:
    parts = [part for part in e.parts if part.kind == "number" and part.spread > 0]
    if e.scale is None or not parts:
        return
    origin, spread = ORIGINS[e.scale], SCALES[e.scale].description
    yield Heading("Scaling")
    divisor = {"standard": "n", "sample": "n - 1"}.get(e.scale)
    note = f" The standard deviation divides by {divisor}." if divisor else ""
    yield Paragraph(
        f"Each number becomes (value - {origin}) / {spread}, both taken from the training "
        f"rows.{note}"
    )
    rows = [
        [origin, *(words.number(part.origin, 6) for part in parts)],
        [spread, *(words.number(part.spread, 6) for part in parts)],
    ]
    for label, values in [
        *((e.listing.labels[i], e.listing.values[i]) for i in shown_rows(e)),
        ("query", e.query),
    ]:
        cells = [values[part.column] for part in parts]
        rows.append(
            [
                label,
                *(
                    "(missing)" if np.isnan(cell) else scaled_value(part, cell, e.scale)
                    for part, cell in zip(parts, cells, strict=True)
                ),
            ]
        )
    yield Grid(["row", *(part.name for part in parts)], rows, marked=[len(rows) - 1])


def _distances(e: Working) -> Iterator[Block]:
    yield Heading("Distances")
    notes = {
        "category": "A category adds 0 if it matches and 1 if it does not.",
        "cyclic": "A cyclic gap is taken the shorter way round.",
        "place": "The gap between places is the great-circle distance"
        + ("." if e.scale or e.settings.metric == "haversine" else ", in km."),
        "time": "A gap in time is divided by the column's spread."
        if e.scale
        else "A gap in time is in days.",
    }
    said = [notes[kind] for kind in dict.fromkeys(part.kind for part in e.parts) if kind in notes]
    places = shown_rows(e)
    if np.isnan(e.listing.gaps).any():
        said.append("Only the columns that both rows have count.")
    elif any(
        np.isnan(e.listing.values[places, part.column] - e.query[part.column]).any()
        for part in e.parts
        if part.kind != "category"
    ):
        said.append("Across a missing number, the gap is that to a random value of the column.")
    if len(e.parts) > 1:
        said.insert(0, f"The terms are for {listing([part.name for part in e.parts])}.")
    if said:
        yield Paragraph(" ".join(said))
    results = words.distinct(e.listing.distances[places].tolist())
    rows: list[list[Cell]] = [
        [e.listing.labels[i], distance_formula(e, i, result)]
        for i, result in zip(places, results, strict=True)
    ]
    yield Grid(["row", "distance from the query"], rows, left=2)


def _ranking(e: Working) -> Iterator[Block]:
    rows, count = e.listing, len(e.steps[-1].places)
    places = np.arange(len(rows.rows))
    if len(places) > MOST_ROWS:
        places = np.unique(np.r_[places[: MOST_ROWS - 5], places[count - 1 : count + 3]])
    ranks = rows.distances.searchsorted(rows.distances[places]) + 1
    distances = words.distinct(rows.distances[places].tolist())
    tied = rows.distances.searchsorted(rows.distances[places], "right") > ranks
    table = [
        [
            f"{rank}=" if equal else str(rank),
            rows.labels[i],
            distance,
            words.typed(rows.targets[i]),
            "neighbor" if i < count else "",
        ]
        for i, rank, equal, distance in zip(places, ranks, tied, distances, strict=True)
    ]
    for gap in np.flatnonzero(np.diff(places) > 1):
        table.insert(gap + 1, ["…", "", "", "", ""])
    yield Heading("Ranking")
    yield Grid(["rank", "row", "distance", e.target, f"k = {e.steps[-1].k}"], table, left=2)


def _step(e: Working, step: Step) -> Iterator[Block]:
    yield Heading(f"Prediction with k = {step.k}")
    if step.tie is not None:
        yield Paragraph(tie_words(e, step), tone="note")
    scheme, shown = e.settings.weights, step.places[:MOST_ROWS]
    if scheme == "distance" and e.listing.distances[0] == 0:
        yield Paragraph("Rows that match the query exactly take all the weight.")
    elif scheme == "distance" and e.settings.decay != 1:
        decay = words.typed(e.settings.decay)
        yield Paragraph(
            "A neighbor's weight is",
            formula(lambda n: n.fraction.format(1, n.power.format("d", decay))),
        )
    elif scheme in WEIGHT_FORMULAS:
        bandwidth = (
            ""
            if step.bandwidth is None
            else f"With h = {words.number(step.bandwidth, 6)}, the distance of the next row, a"
        )
        yield Paragraph(f"{bandwidth or 'A'} neighbor's weight is", WEIGHT_FORMULAS[str(scheme)])
    if surface := e.settings.adjustment.surface:
        yield Paragraph(
            f"The nearest {step.k} share {words.percent(1 - surface.share)} of the weight by that "
            f"rule. The rest follows a surface through the nearest {surface.rows}, which gives "
            "less to rows that repeat each other."
        )
    if (step.raw_weights != 1).any() or step.adjustments is not None:
        columns = {
            "row": [e.listing.labels[i] for i in shown],
            "distance": words.distinct(e.listing.distances[shown].tolist()),
        }
        if (step.shares != 1).any():
            columns["counts"] = [simple(share, TEXT) for share in step.shares[:MOST_ROWS]]
        columns["weight"] = alike(step.raw_weights[:MOST_ROWS].tolist(), TEXT)
        columns["of total"] = [words.percent(weight) for weight in step.weights[:MOST_ROWS]]
        header = [*columns, e.target]
        cells = [*columns.values(), [words.typed(y) for y in e.listing.targets[shown]]]
        if step.adjustments is not None:
            header = [*header, "adjusted"]
            cells = [*cells, [words.number(y, 4, 0) for y in step.adjusted[:MOST_ROWS]]]
        yield Grid(header, list(zip(*cells, strict=True)))
        if rest := len(step.places) - len(shown):
            yield Paragraph(
                f"Another {counted(rest, 'neighbor')} hold "
                f"{words.percent(step.weights[MOST_ROWS:].sum())} of the weight."
            )
    if step.adjustments is not None:
        yield from ledger_blocks(e, step, MOST_COLUMNS)
    tone = "" if step.held_back else "result"
    if e.settings.statistic == "median":
        yield from _median(e, step, tone)
    else:
        yield Paragraph(f"{e.target} =", mean_formula(step), tone)
    if step.held_back:
        end = "smallest" if step.held_back > 0 else "largest"
        held = f"{e.target} = {words.number(step.prediction)}"
        yield Paragraph(f"That is beyond the {end} training target, so {held}", tone="result")


def _median(e: Working, step: Step, tone: str) -> Iterator[Block]:
    """The targets around the middle, in order."""
    order = np.argsort(step.adjusted, kind="stable")
    order = order[step.weights[order] > 0]
    running = step.weights[order].cumsum()
    first = max(int(running.searchsorted(0.5)) - MOST_ROWS // 2, 0)
    rows = [
        [e.listing.labels[step.places[i]], words.number(step.adjusted[i]), words.percent(total)]
        for i, total in zip(order, running, strict=True)
    ]
    yield Paragraph(
        "In order, the median is where the weight passes a half, or midway between two rows if it "
        "stops exactly there."
    )
    name = e.target if step.adjustments is None else "adjusted"
    yield Grid(["row", name, "weight so far"], rows[first : first + MOST_ROWS])
    yield Paragraph(f"{e.target} = {words.number(step.center)}", tone=tone)


def tie_words(e: Working, step: Step) -> str:
    tie = step.tie
    assert tie is not None
    labels = [e.listing.labels[i] for i in tie.places[:11]]
    places = "place" if tie.free <= 1 else f"{words.number(tie.free)} places"
    who = f"Rows {listing(labels)}" if len(tie.places) <= 10 else counted(len(tie.places), "row")
    share = simple(tie.free / len(tie.places), TEXT) if tie.outcomes else "in part"
    text = f"{who} tie for the last {places}. {RULES[e.settings.ties].format(share=share)}"
    if tie.outcomes:
        values = [words.number(outcome) for outcome in tie.outcomes]
        options = " or ".join(filter(None, [", ".join(values[:-1]), values[-1]]))
        if not tie.exhaustive and len(values) > 1:
            options = f"anything from {values[0]} to {values[-1]}"
        text += (
            f" Exactly {counted(step.k, 'neighbor')} could give {options}, so the prediction is "
            "not unique."
            if len(values) > 1
            else f" Every choice gives {options}."
        )
    return f"{text} Including them all gives {words.number(tie.with_all)}."


def check_blocks(e: Working) -> Iterator[Block]:
    if e.checks:
        yield Heading("Checks")
    for check in e.checks:
        yield Paragraph(check.text, tone="caution" if check.caution else "note")
    positions = sorted(e.positions, key=lambda each: not each.verdict.endswith("range"))[:8]
    if positions:
        yield Paragraph("Column by column, with the number of neighbors on each side of the query:")
        rows = []
        for each in positions:
            value, low, high = (
                words.cell(e.schema.columns[each.column].decode(number))
                for number in (e.query[each.column], each.low, each.high)
            )
            sides = f"{each.below}/{each.equal}/{each.above}"
            rows.append(
                [
                    e.schema.title(each.column),
                    value,
                    f"{low} to {high}",
                    each.verdict,
                    sides,
                ]
            )
        yield Grid(["column", "query", "range", "position", "below/at/above"], rows, left=4)
