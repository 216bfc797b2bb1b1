"""`knnreg predict`: one prediction for each query, in order, a batch at a time."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np
import polars as pl

from knnreg.arrays import Floats, Ints
from knnreg.cli import terminal
from knnreg.cli.choices import encoding_of
from knnreg.cli.fitting import Fitted
from knnreg.cli.options import Options
from knnreg.errors import DataError, counted, quoted, visible
from knnreg.explain import words
from knnreg.io.query_file import read_queries, titles, typed_sheet
from knnreg.io.reading import read_sheets
from knnreg.io.sheet import Sheet, Wanted
from knnreg.io.writing import Results, write_file, write_stream
from knnreg.model import Ask, Model
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.index import LocalIndex
from knnreg.neighbors.nearest import with_surroundings
from knnreg.neighbors.queries import Queries
from knnreg.neighbors.retrieval import Progress
from knnreg.render.document import Grid, Paragraph
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import ALL
from knnreg.tables.table import Table

BATCH_CELLS = 1 << 20
MOST_SHOWN = 50


def query_sheets(
    fitted: Fitted, path: str | None, at: Sequence[str], options: Options, *, batches: bool
) -> Iterator[tuple[Sheet, Table]]:
    schema = fitted.model.data.schema
    conventions = fitted.query_conventions(typed=bool(at))
    if at:
        file = fitted.file
        sheets: Any = [typed_sheet(at, schema, file.sheet.cells.columns if file else ())]
        for name in [name for name in file.labels if name in sheets[0].cells] if file else ():
            terminal.say(
                f"warning: {quoted(name)} labels the rows, so its "
                "value plays no part. To predict from it, name it in --columns."
            )
    else:
        cells = len(schema)
        if not isinstance(fitted.model.index, LocalIndex):  # a batch travels with its neighbors
            cells *= 1 + fitted.model.settings.rows_needed // 16
        batch = max(1024, BATCH_CELLS // cells) if batches else None
        wanted = Wanted(titles(schema), options.query_sheet, batch, queries=True)
        sheets = read_sheets(path or "", wanted._replace(encoding=encoding_of(options)))
    rows = 0
    for sheet in sheets:
        if len(sheet):
            rows += len(sheet)
            yield sheet, read_queries(sheet, schema, conventions)
    if not rows:
        raise DataError(f"{path} has a header but no rows to predict.")


@dataclass
class Noted:
    """Predictions, with bounds if a level is given, and notes on the rows that need one."""

    columns: Floats  # (rows, 1 or 3, targets)
    notes: dict[int, str]

    @classmethod
    def of(cls, answers: Answers, fitted: Fitted, queries: Queries) -> "Noted":
        *bounds, predictions, _ = answers.arrays
        shape = queries.size, -1, len(fitted.model.data.targets)
        columns = np.hstack([each.reshape(shape) for each in (predictions, *bounds)])
        notes = fitted.profile.notes(queries, answers, fitted.model.settings.n_neighbors)
        return cls(columns, {row: first for row, (first, *_) in notes.items()})


def asking(model: Model, level: float | None, queries: Queries | None = None) -> Ask:
    ask = Model.predictions if level is None else model.intervals(level, queries)
    return lambda each: with_surroundings(ask(each))


def encoded(fitted: Fitted, table: Table) -> Queries:
    """Every cell is read now, and only once."""
    return Queries.of(fitted.model.queries(table).values(ALL), table.row).excluding(fitted.excluded)


def answer(fitted: Fitted, queries: Queries, level: float | None, progress: Progress) -> Answers:
    return fitted.model.answer(queries, asking(fitted.model, level, queries), progress)


def _own_rows(fitted: Fitted, level: float | None, advance: Progress) -> Noted:
    """Rows with a target are predicted from the others; those with none, from all of them."""
    file, model = fitted.file, fitted.model
    assert file is not None
    blank: Ints = np.setdiff1d(np.arange(len(file.sheet)), file.rows)
    parts = [(file.rows, model.queries(None).excluding(fitted.excluded))]
    if len(blank):
        parts.append((blank, encoded(fitted, file.predictors.take(blank))))
    shape = len(file.sheet), 1 if level is None else 3, len(model.data.targets)
    whole = Noted(np.empty(shape), {})
    for rows, queries in parts:
        with fitted.naming(lambda query, rows=rows: file.sheet.name_row(int(rows[query]))):
            some = Noted.of(answer(fitted, queries, level, advance), fitted, queries)
        whole.columns[rows] = some.columns
        whole.notes |= {int(rows[query]): note for query, note in some.notes.items()}
    return whole


class Output:
    """Gathers the answers beside their queries' own cells, and writes them all at the end."""

    def __init__(self, data: Dataset, results: Results) -> None:
        self.data, self.results = data, results
        self.added: list[str] = []
        self.flagged, self.first_flag = 0, ""

    def add(self, sheet: Sheet, answers: Noted) -> None:
        data, kinds = self.data, ("prediction", "lower", "upper")[: answers.columns.shape[1]]
        suffixes = (
            [""]
            if len(data.targets) == 1
            else [f"_{data.target_name(j)}" for j in range(len(data.targets))]
        )
        columns = {
            kind + suffix: pl.Series(
                np.ascontiguousarray(answers.columns[:, i, j]), nan_to_null=True
            )
            for j, suffix in enumerate(suffixes)
            for i, kind in enumerate(kinds)
        }
        rows = sorted(answers.notes)
        columns["note"] = pl.repeat(None, len(sheet), dtype=pl.String, eager=True)
        if rows:
            columns["note"] = columns["note"].scatter(rows, [answers.notes[row] for row in rows])
            self.first_flag = (
                self.first_flag or f"{sheet.name_row(rows[0])}: {answers.notes[rows[0]]}"
            )
            self.flagged += len(rows)
        self.added = [_unused(name, sheet.original.columns) for name in columns]
        self._note_types(sheet)
        added = pl.DataFrame(dict(zip(self.added, columns.values(), strict=True)))
        self.results.add(sheet.original.hstack(added))

    def _note_types(self, sheet: Sheet) -> None:
        """Only CSV and `--at` leave it open whether a cell is text."""
        results, schema = self.results, self.data.schema
        results.text.add(self.added[-1])
        if sheet.unit and not sheet.delimiter:
            results.text.update(sheet.original.columns)
        if self.results.rows:
            return
        for title, column in zip(titles(schema), schema.columns, strict=True):
            is_text = any(isinstance(level, str) for level in column.levels)
            (results.text if is_text else results.numbers).add(sheet.require(title))

    def write(self, path: str | None, form: str | None, notes: bool | None) -> None:
        if not (self.flagged if notes is None else notes):
            self.results.dropped.add(self.added[-1])
        if self.added[0] not in ("prediction", f"prediction_{self.data.target_name()}"):
            terminal.say(
                f'the queries have a column "prediction" already, so ours is "{self.added[0]}"'
            )
        if self.flagged:
            terminal.say(
                f"warning: {self.first_flag}"
                + (f"; {counted(self.flagged, 'row')} have a note" if self.flagged > 1 else "")
            )
        if path:
            with terminal.progress("Writing"):
                write_file(self.results, path)
        elif (form or ("table" if sys.stdout.isatty() else "csv")) == "table":
            self._show(whole=form == "table")
        else:
            write_stream(self.results, terminal.results_stream(), form or "csv")

    def _show(self, *, whole: bool) -> None:
        """The first rows, unless all are asked for; and on a terminal, the columns that fit."""
        batches = self.results.batches()
        frame = pl.concat(batches) if whole else next(batches).head(MOST_SHOWN)

        def shown(name: str, cell: Any) -> str:
            if cell is None:
                return ""
            return words.number(cell, 5, 0) if name in self.added[:-1] else words.cell(cell)

        cells = {
            name: [shown(name, cell) for cell in frame[name].to_list()] for name in frame.columns
        }
        widths = {
            name: 2 + max(len(visible(text)) for text in (name, *texts))
            for name, texts in cells.items()
        }
        own = [name for name in cells if name not in self.added]
        while own and sys.stdout.isatty() and sum(widths.values()) > terminal.width():
            del widths[own.pop()]
        rows = list(zip(*(cells[name] for name in widths), strict=True))
        blocks: list[Any] = [Grid(list(widths), rows, left=0)]
        if frame.height < self.results.rows or len(widths) < frame.width:
            part = (
                f"{frame.height:,} of {counted(self.results.rows, 'row')} and {len(widths)} of "
                f"{frame.width} columns"
            )
            blocks.append(Paragraph(f"Showing {part}. For all, use -o FILE."))
        terminal.show(blocks, sum(widths.values()) + 2)


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = (f"{name}_{i}" for i in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def gather(
    fitted: Fitted,
    queries: Iterator[tuple[Sheet, Table]] | None,
    level: float | None,
    output: Output,
) -> None:
    if queries is None:
        assert fitted.file is not None
        with terminal.progress("Predicting", len(fitted.file.sheet)) as advance:
            output.add(fitted.file.sheet, _own_rows(fitted, level, advance))
        return
    with terminal.progress("Predicting") as advance:
        for sheet, table in queries:
            rows = encoded(fitted, table)
            with fitted.naming(sheet.name_row if sheet.unit else lambda _: "the query"):
                answers = answer(fitted, rows, level, advance)
                if not sheet.unit:  # a typed query must have an answer
                    answers.required()
            output.add(sheet, Noted.of(answers, fitted, rows))
