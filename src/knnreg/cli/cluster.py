"""`knnreg predict` on a Dask cluster.

A folder or glob of Parquet files is sharded over the workers. Any other table, or a model file, is
fitted here and sent to them. Either way the queries are read here, and sent out a batch at a time.
"""

import logging
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple

import knnreg.cluster  # noqa: F401  (says which extra to install, if Dask is missing)

# isort: split
import dask
import polars as pl
from distributed import Client, KilledWorker, LocalCluster

from knnreg.arrays import Floats, Ints
from knnreg.cli import choices, fitting, predicting, terminal
from knnreg.cli.options import Options
from knnreg.cluster.index import ShardedIndex
from knnreg.cluster.lazy import answerer
from knnreg.cluster.learning import fit_on_shards
from knnreg.cluster.partitions import Partitions
from knnreg.cluster.scheduling import shared
from knnreg.errors import DataError, KnnregError, SettingError, counted, option_for
from knnreg.explain import words
from knnreg.io.conventions import Conventions
from knnreg.io.parquet import Part, parquet_files, parts_of, reading_parquet
from knnreg.io.query_file import titles
from knnreg.io.sheet import Sheet
from knnreg.io.training_file import Roles, read_training
from knnreg.io.writing import Results
from knnreg.neighbors.queries import Queries
from knnreg.tables.dataset import Dataset, Reading
from knnreg.tables.schema import ALL
from knnreg.tuning.plan import Plan
from knnreg.tuning.tuner import SET_ASIDE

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
    # Errors come back, and are said once.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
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
            if files:
                fitted = _sharded(files, request.table, options)
            else:
                fitted = fitting.obtain(request.table, options, assess=request.level is not None)
                fitting.announce(fitted)
            model, waiting = fitted.model, deque[tuple[Sheet, Queries, Any]]()
            answer = answerer(model, predicting.asking(model, request.level)(model))
            barred = None if fitted.excluded is None else shared(fitted.excluded)
            output = predicting.Output(model.data, results)
            with terminal.progress("Predicting") as advance:

                def collect(keep: int) -> None:
                    while len(waiting) > keep:
                        sheet, queries, future = waiting.popleft()
                        with fitted.naming(sheet.name_row):
                            answers = future.result()
                        output.add(sheet, predicting.Noted.of(answers, fitted, queries))
                        advance(len(sheet))

                for sheet, table in predicting.query_sheets(
                    fitted, request.queries, request.at, options, batches=True
                ):
                    values = predicting.encoded(fitted, table).values(ALL)
                    there = dask.delayed(_queries)(client.scatter([values], hash=False)[0], barred)
                    here = _queries(values, fitted.excluded)
                    waiting.append((sheet, here, client.compute(answer([there])[0])))
                    collect(2 * sum(client.nthreads().values()))
                collect(0)
            return output
    except KilledWorker:
        raise KnnregError(
            "Workers died, probably for want of memory. Add workers, or use smaller files."
        ) from None


def _queries(values: Floats, excluded: Ints | None) -> Queries:
    return Queries.of(values).excluding(excluded)


def _sharded(files: list[str], path: str, options: Options) -> fitting.Fitted:
    for name in options.given():
        if name in ("cv", "groups"):
            raise SettingError(
                f"{option_for(name)} needs a table that fits one machine. Fit a sample, and use "
                "the model file."
            )
    if options.target is None:
        raise SettingError("Name the column to predict with --target.")
    with reading_parquet(path):
        pieces = [piece for part in parts_of(files, path) for piece in _pieces(part)]
    if not pieces:
        raise DataError(f"{path} has no rows.")
    sheet = pieces[0]._replace(rows=min(pieces[0].rows, 10_000)).sheet()
    conventions, plan = choices.conventions_of(options), None
    if options.k:
        settings = choices.settings_of(options, sheet)
    else:
        parameters = choices.tuning_parameters(options, sheet)
        if options.no_learn:
            parameters = {"weights": "uniform", "max_queries": SAMPLED_QUERIES} | parameters
        plan = Plan.of(parameters)
        settings, *others = plan.geometries()
        if others and options.no_learn:
            raise SettingError("Shards have one distance: give one --metric, --p and --scale.")
    head = read_training(sheet, choices.roles_of(options, sheet), settings.reading, conventions)
    roles = replace(
        head.roles,
        columns=[name for name in titles(head.data.schema) if name not in head.unweighted],
        categorical=head.categorical,
    )
    settings = choices.for_file(settings, head)
    if plan is not None:
        plan = replace(plan, base=replace(plan.base, column_weights=settings.column_weights))
    if options.exclude and head.label is None:
        raise SettingError("On shards, --exclude needs a column of ids. Name it with --id.")
    roles = replace(roles, label=head.label if options.exclude else None)
    how = shared((roles, settings.reading, conventions))
    with terminal.progress("Indexing"):
        table = Partitions.read([dask.delayed(_read)(piece, how) for piece in pieces], settings)
        model, tuned = fit_on_shards(table, settings, plan)
    index = model.index
    assert isinstance(index, ShardedIndex)
    for row in tuned.set_aside if tuned else ():
        terminal.say(f"warning: training row {row + 1:,}: {SET_ASIDE}. To use it, pass --no-learn.")
    line = f"{words.describe(model)} in {counted(len(index.shards), 'shard')}"
    if left_out := sum(piece.rows for piece in pieces) - index.size:
        line += f"; left out {counted(left_out, 'row')} with no {' or no '.join(roles.targets)}"
    line += fitting.roles_in_words(index.data.schema, head.labels, head.unweighted)
    terminal.say(f"chose {line}" if plan else line)
    return fitting.Fitted(model, conventions).excluding(options)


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
    return replace(data, labels=data.labels if roles.label else None, positions=None)
