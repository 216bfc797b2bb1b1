"""`knnreg predict` on a Dask cluster.

A folder or glob of Parquet files is sharded over the workers. Any other table, or a model file, is
fitted here and sent to them. Either way the queries are read here, and sent out a batch at a time.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import knnreg.distributed  # noqa: F401  (says which extra to install, if Dask is missing)

# isort: split
import dask
import numpy as np
import polars as pl
from distributed import Client, KilledWorker, LocalCluster

from knnreg.arrays import Floats
from knnreg.cli import fitting, predicting, terminal
from knnreg.cli.options import Options, flag, read_ks
from knnreg.distributed.cluster import broadcast, shared
from knnreg.distributed.sharded import Question, Sharded
from knnreg.errors import DataError, KnnregError, SettingError, counted
from knnreg.explain import words
from knnreg.explain.profile import Profile
from knnreg.io.conventions import Conventions
from knnreg.io.parquet import Part, parquet_files, parts_of, reading_parquet
from knnreg.io.query_file import titles
from knnreg.io.sheet import Sheet
from knnreg.io.training_file import Roles, read_training
from knnreg.io.writing import Results
from knnreg.model import Model
from knnreg.tables.dataset import Dataset, Reading
from knnreg.tables.table import Table

SHARD_CELLS = 1 << 24  # a larger file is cut into several shards
SAMPLED_QUERIES = 2000


class Request(NamedTuple):
    table: str
    queries: str | None
    at: Sequence[str]
    level: float | None
    scheduler: str | None
    workers: int | None


@contextmanager
def connected(request: Request) -> Iterator[Client]:
    if request.scheduler is not None and request.workers is not None:
        raise SettingError("Give either --scheduler or --workers, not both.")
    if request.workers is not None and request.workers < 1:
        raise SettingError(f"--workers must be 1 or more; got {request.workers}.")
    logging.getLogger("distributed").setLevel(
        logging.CRITICAL
    )  # errors come back, and are said once
    if request.workers is not None:
        # A Dask port runs code for whoever reaches it, so none is opened beyond this machine.
        options = {
            "host": "127.0.0.1",
            "dashboard_address": "127.0.0.1:0",
            "silence_logs": logging.CRITICAL,
        }
        with (
            LocalCluster(
                n_workers=request.workers,
                threads_per_worker=1,
                scheduler_kwargs={"dashboard": False},
                **options,
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client
        return
    try:
        client = Client(request.scheduler, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise KnnregError(
            f"There is no Dask scheduler to be reached at {request.scheduler}: {error}"
        ) from None
    with client:
        if not client.nthreads():
            raise KnnregError(
                f"The scheduler at {request.scheduler} has no workers. Start some with: dask "
                f"worker {request.scheduler}"
            )
        yield client


def predict_on_cluster(request: Request, options: Options, results: Results) -> predicting.Output:
    if request.queries is None and not request.at:
        raise SettingError(
            "On a cluster, give the rows to predict: a file of queries, or --at NAME=VALUE."
        )
    files = parquet_files(request.table)
    try:
        with connected(request) as client:
            fitted, ask = _sharded(files, request, options) if files else _copied(request, options)
            output = predicting.Output(fitted.model.data, results)
            waiting = deque[tuple[Sheet, Any]]()
            with terminal.progress("Predicting", None) as advance:

                def collect(keep: int) -> None:
                    while len(waiting) > keep:
                        sheet, future = waiting.popleft()
                        with fitted.naming(sheet.name_row):
                            output.add(sheet, future.result())
                        advance(len(sheet))

                for sheet, table in predicting.query_sheets(
                    fitted, request.queries, request.at, options, batches=True
                ):
                    fitted.model.source(table).values(
                        slice(None)
                    )  # a bad cell is named by its line
                    batch = client.scatter([[replace(table, row_namer=None)]], hash=False)[0]
                    waiting.append((sheet, client.compute(ask(dask.delayed(batch)[0]))))
                    collect(2 * sum(client.nthreads().values()))
                collect(0)
            return output
    except KilledWorker:
        raise KnnregError(
            "Workers died, probably for want of memory. Add workers, or use smaller files."
        ) from None


def _copied(request: Request, options: Options) -> tuple[fitting.Fitted, Callable[[Any], Any]]:
    fitted = fitting.obtain(request.table, options, assess=request.level is not None)
    fitting.announce(fitted)
    model = broadcast(fitted.model)
    return fitted, lambda batch: dask.delayed(_answer)(model, batch, request.level)


def _answer(model: Model, table: Table, level: float | None) -> predicting.Answers:
    profile = model.notes.setdefault("profile", Profile(model, len(table)))
    source = predicting.table_source(model, table)
    return predicting.answer(model, source, level, profile, lenient=True)


def _sharded(
    files: list[str], request: Request, options: Options
) -> tuple[fitting.Fitted, Callable[[Any], Any]]:
    unsupported = [
        flag(name)
        for name in options.given()
        if name in ("cv", "groups", "time", "scoring", "one_se")
    ]
    if unsupported or request.level is not None:
        raise SettingError(
            f"{[*unsupported, '--interval'][0]} needs a table that fits one machine. Fit a sample, "
            "and use the model file."
        )
    if options.target is None:
        raise SettingError("Name the column to predict with --target.")
    with reading_parquet(request.table):
        parts = parts_of(files, request.table)
    pieces = [piece for part in parts for piece in _pieces(part)]
    if not pieces:
        raise DataError(f"{request.table} has no rows.")
    sheet = pieces[0]._replace(rows=min(pieces[0].rows, 10_000)).sheet()
    conventions = fitting.conventions_of(options)
    settings = fitting.settings_of(
        replace(
            options,
            k=options.k or "1",
            scale=options.scale or (None if options.k or options.metric else ["standard"]),
        ),
        sheet,
    )
    head = read_training(sheet, fitting.roles_of(options, sheet), settings.reading, conventions)
    schema = head.data.schema
    categories = [
        schema.title(j) for j, each in enumerate(schema.columns) if each.kind == "category"
    ]
    roles = replace(head.roles, columns=titles(schema), categorical=categories)
    reading = shared((roles, settings.reading, conventions))
    with terminal.progress("Indexing", 1):
        sharded = Sharded.fit([dask.delayed(_read)(piece, reading) for piece in pieces], settings)
        k = read_ks(options.k)[-1] if options.k else sharded.choose_k(None, SAMPLED_QUERIES)[0]
    question = Question([settings.weighting._replace(k=k)], lenient=True)
    sharded.check(question.weightings)
    line = (
        words.describe(sharded.scout, [k], sharded.rows)
        + f" in {counted(len(sharded.shards), 'shard')}"
    )
    if left_out := sum(piece.rows for piece in pieces) - sharded.rows:
        line += f"; left out {counted(left_out, 'row')} with no {' or '.join(head.roles.targets)}"
    terminal.say(
        ("" if options.k else "chose ")
        + line
        + fitting.roles_in_words(sharded.scout.data.schema, head.labels)
    )
    scout = replace(
        sharded.scout,
        training=replace(sharded.scout.training, data=replace(sharded.scout.data, labels=None)),
    )
    return fitting.Fitted(scout, conventions), lambda batch: dask.delayed(_noted)(
        sharded.answers([batch], question)[0]
    )


class Piece(NamedTuple):
    """Some rows of a Parquet file."""

    part: Part
    start: int
    rows: int

    def sheet(self) -> Sheet:
        with reading_parquet(self.part.path):
            frame = self.part.scan().slice(self.start, self.rows).collect()
        return self.part.sheet(frame, self.part.path, self.start)


def _pieces(part: Part) -> list[Piece]:
    with reading_parquet(part.path):
        scan = part.scan()
        rows = scan.select(pl.len()).collect().item()
        step = max(1, SHARD_CELLS // len(scan.collect_schema()))
    return [Piece(part, start, min(step, rows - start)) for start in range(0, rows, step)]


def _read(piece: Piece, how: tuple[Roles, Reading, Conventions]) -> Dataset | None:
    sheet, (roles, reading, conventions) = piece.sheet(), how
    if any(sheet.cells[sheet.require(name)].null_count() == len(sheet) for name in roles.targets):
        return None
    data = read_training(sheet, roles, reading, deepcopy(conventions)).data
    return replace(data, labels=None, positions=None)


def _noted(predictions: Floats) -> predicting.Answers:
    unanswered = np.flatnonzero(np.isnan(predictions[:, 0, 0])).tolist()
    return predicting.Answers(predictions, dict.fromkeys(unanswered, predicting.NO_ANSWER))
