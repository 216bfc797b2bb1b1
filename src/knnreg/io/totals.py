"""Notices a row of totals or averages, which would otherwise pass for a training row."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from knnreg.arrays import Flags, Floats, Ints
from knnreg.errors import DataError
from knnreg.io.sheet import Sheet
from knnreg.tables.cells import Cells

TOTAL = r"(?i)^\s*((grand )?totals?|sum)\s*:?\s*$"
SUBTOTAL = r"(?i)^\s*sub-? ?totals?\s*:?\s*$"
SUMMARY = r"(?i)(^\s*|\s)((sub-? ?)?totals?|sum|average|mean|avg\.?)\s*:?\s*$|^\s*totals? "
FOOT = 3  # rows


def refuse_totals(sheet: Sheet, targets: Floats, predictors: Sequence[Cells]) -> None:
    """Rows with no target are left out anyway, so only the others are looked at."""
    rows = np.flatnonzero(~np.isnan(targets))
    if len(rows) < 3:
        return
    if suspects := [*_by_label(sheet, targets, rows), *_by_numbers(targets, rows, predictors)]:
        raise DataError(
            f"{sheet.name_row(min(suspects))} looks like a row of totals or subtotals. Delete it "
            "or, if it is a real row, give it another label or move it among the others."
        )


def _by_label(sheet: Sheet, targets: Floats, rows: Ints) -> Iterator[int]:
    """A word like Total may also be a real level, so most such words need numbers to match."""
    present, summaries = ~np.isnan(targets), np.zeros(len(targets), bool)
    for column in sheet.original:
        if column.dtype.base_type() not in (pl.String, pl.Categorical):
            continue
        texts = (column if column.dtype == pl.String else column.unique()).cast(pl.String)
        if not texts.str.contains(SUMMARY).any():
            continue
        texts = column.cast(pl.String)
        summaries |= _matching(texts, SUMMARY) & present
        yield from np.flatnonzero(_matching(texts, SUBTOTAL) & present).tolist()
        totals = np.flatnonzero(_matching(texts, TOTAL) & present).tolist()
        if len(totals) == 1 and totals[0] in (rows[0], *rows[-FOOT:]):
            yield totals[0]
    if summaries.any():
        yield from _summing_up(targets, summaries)


def _matching(texts: pl.Series, pattern: str) -> Flags:
    return texts.str.contains(pattern).fill_null(False).to_numpy()


def _summing_up(targets: Floats, summaries: Flags) -> list[int]:
    """Those that sum up the rows since the last such row, or all rows, if most of them do."""
    rows = np.flatnonzero(summaries)
    plain = ~summaries & ~np.isnan(targets)
    with np.errstate(all="ignore"):
        sums, counts = np.where(plain, targets, 0).cumsum(), plain.cumsum()
        spans = (
            (np.diff(sums[rows], prepend=0), np.diff(counts[rows], prepend=0)),
            (sums[-1], counts[-1]),
        )
        matched = np.zeros(len(rows), bool)
        for total, count in spans:
            is_total = np.isclose(targets[rows], total, 1e-6, 0)
            is_mean = np.isclose(targets[rows], total / count, 5e-3, 0)
            matched |= (is_total | is_mean) & (count > 1)
    return rows[matched].tolist() if matched.mean() >= 0.5 else []


def _by_numbers(targets: Floats, rows: Ints, predictors: Sequence[Cells]) -> Iterator[int]:
    """With no label, a first or last row in which every number is the sum of its column."""
    numeric = [
        cells for cells in predictors if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf"
    ]
    for row, fewest in ((int(rows[0]), 7), (int(rows[-1]), 4)):
        enough = len(rows) >= fewest and np.count_nonzero(targets[rows]) > 3
        if enough and all(_is_sum(column, row) for column in (targets, *numeric)):
            yield row


def _is_sum(column: Floats, row: int) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        rest = np.nansum(column, dtype=float) - column[row]
        return bool(np.isnan(column[row]) or abs(column[row] - rest) <= abs(rest) * 1e-6)
