"""The nearest rows side by side with the query, in their own units, and their adjustments."""

from collections.abc import Iterator, Sequence

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import counted
from knnreg.explain import words
from knnreg.explain.working import Step, Working
from knnreg.render.document import Block, Grid, Heading, Paragraph
from knnreg.render.ledger import WEIGHT_UNITS, Ledger, amount, kilometers, km_in_words
from knnreg.tables.times import DAY, TIME_KINDS

MOST_COLUMNS = 12


def column_shares(e: Working) -> Floats:
    """(rows, columns + 1): each column's share of the distance, and last that of the trend."""
    shares = np.zeros((len(e.listing.rows), len(e.schema) + 1))
    for part, each in zip(e.parts, e.listing.shares.T, strict=True):
        shares[:, part.column] += each
    return shares


def leading_columns(e: Working, most: int) -> Ints:
    """Those that matter most: by weight, by share of the distances and by adjustment."""
    width = len(e.schema)
    step = e.steps[-1]
    columns = np.array(e.fields.columns, int)
    if len(columns) <= min(most, 6):
        return columns
    sizes = [step.weights @ column_shares(e)[step.places, :width], np.zeros(width)]
    for part in e.parts:
        if part.column >= 0:
            sizes[1][part.column] += part.weight
    if step.adjustments is not None:
        sizes.append(2 * step.weights @ np.abs(step.adjustments))
    overall = np.sum([size / (size.sum() or 1) for size in sizes], axis=0)[columns]
    return columns[np.argsort(-overall, kind="stable")[:most]]


def _cells(e: Working, values: Floats, columns: Sequence[int]) -> str:
    return ", ".join(words.cell(e.schema.columns[j].decode(values[j])) for j in columns)


def row_cells(e: Working, places: Ints, field: int) -> list[str]:
    """A place is given by how far off it is."""
    if field in e.fields.place:
        return [km_in_words(km) for km in kilometers(e, places)[:, 0].tolist()]
    return [_cells(e, values, [field]) for values in e.listing.values[places]]


def query_cell(e: Working, field: int) -> str:
    if field in e.unseen:
        return f"{e.unseen[field]} (unseen)"
    return _cells(e, e.query, e.fields.members(field))


def comparison_blocks(e: Working) -> Iterator[Block]:
    step, shares = e.steps[-1], column_shares(e)
    places = step.places[: e.comparables]
    columns = leading_columns(e, MOST_COLUMNS)
    if not len(columns):
        return
    overall = step.weights @ shares[step.places]
    overall /= overall.sum() or 1  # an exact match has no distance to share out
    rows = [
        [
            e.fields.title(j),
            query_cell(e, j),
            *row_cells(e, places, j),
            words.percent(overall[j]),
        ]
        for j in columns
    ]
    blank = [""] * (len(places) + 1)
    if rest := len(e.fields.columns) - len(columns):
        rows.append(
            [
                counted(rest, "other column"),
                *blank,
                words.percent(np.delete(overall[:-1], columns).sum()),
            ]
        )
    if overall[-1]:
        rows.append(["the trend's estimate", *blank, words.percent(overall[-1])])
    rows.append([e.target, "", *(words.typed(e.listing.targets[i]) for i in places), ""])
    header = ["column", "query", *(f"row {e.listing.labels[i]}" for i in places), "share"]
    yield Heading("Comparable rows")
    yield Grid(
        header if e.parts else header[:-1],
        [row if e.parts else row[:-1] for row in rows],
        marked=[len(rows) - 1],
    )
    if e.parts:
        yield Paragraph(
            "The share is the column's part in the distance, averaged over the neighbors."
        )


def _brief_cells(e: Working, places: Ints, field: int) -> list[str]:
    """A column's title, the query's cell and some rows', short enough to fit a terminal."""
    title = e.fields.title(field)
    ours = query_cell(e, field)
    theirs = row_cells(e, places, field)
    if field in e.fields.place:
        return ["place", "here", *theirs]
    days = (e.listing.values[places, field] - e.query[field]) / DAY
    if e.schema.columns[field].kind in TIME_KINDS and (np.abs(days[days != 0]) >= 1).all():
        theirs = [f"{gap:+,.0f} d" if gap else ours for gap in days.tolist()]
    return [title, ours, *("same" if cell == ours else cell for cell in theirs)]


def ledger_blocks(e: Working, step: Step, most: int) -> Iterator[Block]:
    """With the values and adjustments of at most `most` columns."""
    ledger = Ledger.of(e, step, e.comparables)
    columns = leading_columns(e, most)
    header = ["row", "query", *(e.listing.labels[i] for i in ledger.places)]
    if ledger.others:
        header.append(f"{ledger.others:,} more")

    def line(name: str, amounts: Floats, sign: str = "") -> list[str]:
        return [name, "", *(amount(each, e.decimals, sign) for each in amounts)]

    rows = [line(e.target, ledger.targets)]
    for j in columns.tolist():
        cells = _brief_cells(e, ledger.places, j)
        rows.append(cells + [""] * (len(header) - len(cells)))
        if ledger.adjustments[:, j].any():
            rows.append(line("", ledger.adjustments[:, j], "+"))
    rest = np.delete(ledger.adjustments, columns, axis=1)
    if count := int(rest.any(axis=0).sum()):
        rows.append(line(counted(count, "other"), rest.sum(axis=1), "+"))
    marked = [len(rows)]
    if step.adjustments is not None:
        rows.append(line("adjusted", ledger.adjusted))
    rows.append(["weight", "", *(f"{each / WEIGHT_UNITS:.1%}" for each in ledger.weights)])
    center = amount(ledger.center, e.decimals)
    if ledger.parts is not None:
        rows.append(line("part", ledger.parts))
    yield Heading("Comparable rows")
    yield Grid(header, rows, marked=marked)
    said = [] if step.adjustments is None else ["Under each value is the adjustment for it."]
    if ledger.others:
        said.append("The last column is the weighted mean of the rest.")
    if ledger.parts is None:
        said.append(f"The weighted median of them all is {center}.")
    else:
        said.append(f"A part is the weight times the amount above it; they add up to {center}.")
    if ledger.prediction != ledger.center:
        said.append(f"That is held within range, at {amount(ledger.prediction, e.decimals)}.")
    yield Paragraph(" ".join(said))
