"""The nearest rows side by side with the query, in their own units, and their adjustments."""

from collections.abc import Iterator, Sequence

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.errors import counted
from knnreg.explain import words
from knnreg.explain.working import Step, Working
from knnreg.render.document import Block, Grid, Heading, Paragraph

BESIDE = 3  # neighbors that fit beside the query on a terminal
MOST_COLUMNS = 12


def column_shares(e: Working) -> Floats:
    """(rows, columns + 1): each column's share of the distance, and last that of the trend."""
    shares = np.zeros((len(e.listing.rows), len(e.schema) + 1))
    for part, each in zip(e.parts, e.listing.shares.T, strict=True):
        shares[:, part.column] += each
    return shares


def leading_columns(e: Working, most: int) -> Ints:
    """Those that matter most: by weight, by share of the distances and by adjustment."""
    width, step, columns = len(e.schema), e.steps[-1], np.array(e.fields.columns, int)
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


def row_cell(e: Working, place: int, field: int) -> str:
    return _cells(e, e.listing.values[place], e.fields.members(field))


def query_cell(e: Working, field: int) -> str:
    if field in e.unseen:
        return f"{e.unseen[field]} (unseen)"
    return _cells(e, e.query, e.fields.members(field))


def comparison_blocks(e: Working) -> Iterator[Block]:
    step, shares = e.steps[-1], column_shares(e)
    places, columns = step.places[:BESIDE], leading_columns(e, MOST_COLUMNS)
    if not len(columns):
        return
    overall = step.weights @ shares[step.places]
    overall /= overall.sum() or 1  # an exact match has no distance to share out
    rows = [
        [
            e.fields.title(j),
            query_cell(e, j),
            *(row_cell(e, i, j) for i in places),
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


def adjustment_blocks(e: Working, step: Step) -> Iterator[Block]:
    if step.adjustments is None:
        return
    shown, targets = slice(BESIDE), e.listing.targets[step.places]
    sizes = step.weights @ np.abs(step.adjustments)
    columns = np.argsort(-sizes, kind="stable")[: min(8, np.count_nonzero(sizes))]

    def line(name: str, values: Floats, *, signed: bool = True) -> list[str]:
        cells = [*values[shown].tolist(), float(step.weights @ values)]
        return [
            name,
            *(words.signed(cell) if signed else words.number(cell, 4, 0) for cell in cells),
        ]

    rows = [
        line(e.target, targets, signed=False),
        *(line(e.fields.title(j), step.adjustments[:, j]) for j in columns),
    ]
    if rest := int(np.count_nonzero(sizes)) - len(columns):
        rows.append(
            line(
                counted(rest, "other column"),
                np.delete(step.adjustments, columns, axis=1).sum(axis=1),
            )
        )
    rows.append(line("adjusted", step.adjusted, signed=False))
    yield Paragraph("Each neighbor is adjusted for the ways in which it differs from the query.")
    header = ["", *(f"row {e.listing.labels[i]}" for i in step.places[shown]), "weighted mean"]
    yield Grid(header, rows, marked=[len(rows) - 1])
