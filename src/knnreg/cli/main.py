"""The commands, and how they end."""

import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from knnreg.cli import terminal
from knnreg.cli.options import Options, Text, Texts, option, read_ks, with_options
from knnreg.errors import KnnregError, QueryError, SettingError

app = typer.Typer(
    help="k-nearest-neighbor regression: predicts a number from the most similar known rows.",
    epilog="Try: knnreg predict examples/houses.csv --target HPI --at Age=48 --at Loan=142000 -k 3",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


own = partial(option, None)  # of one command

FILES = "CSV, TSV, Parquet or Excel; - for standard input."
TableFile = Annotated[str, typer.Argument(metavar="TABLE", help=f"The known rows: {FILES}")]
TableOrModel = Annotated[
    str, typer.Argument(metavar="TABLE|MODEL", help=f"A model file, or the known rows: {FILES}")
]
Queries = Annotated[
    Text,
    typer.Argument(metavar="QUERIES", help="A table of rows to predict.", show_default=False),
]
At = Annotated[Texts, own("NAME=VALUE", "One query, with --at for each predictor.", "--at")]
Interval = Annotated[float | None, own("LEVEL", "Add an interval, such as 0.9.")]
Document = Annotated[Text, own("NAME", "table, markdown, latex, html, json or csv.", "--format")]
DocumentFile = Annotated[
    Text, own("FILE", "Write to a .txt, .md, .tex, .html, .json or .csv file.", "--output", "-o")
]
Plot = Annotated[Text, own("FILE", "Draw a picture: .png, .svg or .pdf.")]


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.write(f"knnreg {version('knnreg')}\n")
        raise typer.Exit


@app.callback()
def start(
    _: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def _check(
    inputs: Sequence[str | None],
    outputs: Sequence[str | None],
    at: Texts = None,
    level: float | None = None,
) -> None:
    """Whatever can be refused is, before any work."""
    from knnreg.io.atomic import check_destination
    from knnreg.io.parquet import parquet_files

    paths = [path for path in inputs if path is not None]
    if paths.count("-") > 1:
        raise SettingError("Only one of the tables can come from standard input.")
    if at and len(paths) > 1 and "=" in paths[1] and not os.path.exists(paths[1]):
        raise SettingError(f"Each value needs an --at of its own, as in --at {paths[1]}.")
    if at and len(paths) > 1:
        raise SettingError("Give either a file of queries or --at, not both.")
    paths = ["/dev/stdin" if path == "-" else path for path in paths]
    for output in filter(None, outputs):
        check_destination(
            output, [file for path in paths for file in parquet_files(path) or [path]]
        )
    if level is not None:
        from knnreg.intervals.conformal import check_level

        check_level(level)


def _queries(table: str, queries: str | None, options: Options) -> str | None:
    """One workbook may hold both tables."""
    return table if queries is None and options.query_sheet else queries


def _single_k(options: Options) -> None:
    if options.k is not None and len(read_ks(options.k)) > 1:
        raise SettingError(
            "Here -k takes one number. To compare several, use knnreg explain or knnreg tune."
        )


@app.command()
@with_options
def predict(
    options: Options,
    table: TableOrModel,
    queries: Queries = None,
    at: At = None,
    output: Annotated[
        Text, own("FILE", "Write to a .csv, .tsv, .json, .parquet or .xlsx file.", "--output", "-o")
    ] = None,
    form: Annotated[
        Text,
        own(
            "NAME",
            "table, csv or json. By default a table on a terminal, and else CSV.",
            "--format",
        ),
    ] = None,
    interval: Interval = None,
    notes: Annotated[
        bool | None,
        own(
            " ",
            "A column of notes on far-off rows. By default, only if there are any.",
            "--notes/--no-notes",
        ),
    ] = None,
    scheduler: Annotated[Text, own("ADDRESS", "Work on this Dask cluster.")] = None,
    workers: Annotated[int | None, own("N", "Work on a local Dask cluster of N processes.")] = None,
) -> None:
    """Predict the target for each query. With no queries, predict each row from the others."""
    from knnreg.cli import fitting, predicting
    from knnreg.io.writing import Results, format_of
    from knnreg.settings import require_one_of

    require_one_of("--format", form, [None, "table", "csv", "tsv", "json"])
    if output and format_of(output) != (form or format_of(output)):
        raise SettingError(
            f"The extension of {output} picks the format, and it is not {form}. Leave --format out."
        )
    _single_k(options)
    queries = _queries(table, queries, options)
    _check([table, queries], [output], at, interval)
    on_cluster, own_rows = scheduler is not None or workers is not None, queries is None and not at
    with Results(output) as results:
        if on_cluster:
            from knnreg.cli.cluster import Request, predict_on_cluster

            gathered = predict_on_cluster(
                Request(table, queries, at or [], interval, scheduler, workers), options, results
            )
        else:
            fitted = fitting.obtain(table, options, assess=interval is not None, as_text=own_rows)
            if own_rows and fitted.file is None:
                raise SettingError(
                    "Give the rows to predict: a file of queries, or --at NAME=VALUE."
                )
            fitting.announce(fitted)
            if own_rows:
                said = "no queries were given, so each row is predicted from the others"
                if fitted.tuned:
                    said += "; they chose the settings, so for an error use knnreg tune"
                terminal.say(said)
            gathered = predicting.Output(fitted.model.data, results)
            sheets = (
                None
                if own_rows
                else predicting.query_sheets(fitted, queries, at or [], options, batches=True)
            )
            predicting.gather(fitted, sheets, interval, gathered)
        gathered.write(output, form, notes)


@app.command()
@with_options
def explain(
    options: Options,
    table: TableOrModel,
    queries: Queries = None,
    at: At = None,
    row: Annotated[int | None, own("N", "Which row of QUERIES, counting from 1.")] = None,
    output: DocumentFile = None,
    form: Document = None,
    plot: Plot = None,
) -> None:
    """Show the working for one query. -k may be a number, a range like 1-5, or a list like 1,3."""
    from knnreg.cli import fitting, predicting, showing
    from knnreg.render.solution import solution

    form = showing.document_format(output, form)
    queries = _queries(table, queries, options)
    _check([table, queries], [output, plot], at)
    if queries is None and not at:
        raise SettingError("Give the query with --at NAME=VALUE for each predictor, or in a file.")
    if plot:
        showing.check_picture(plot)
    fitted, ks = fitting.obtain(table, options), read_ks(options.k) if options.k else None
    target = fitted.one_target(options)
    fitting.announce(fitted, ks, swamping=False)
    sheet, query = next(predicting.query_sheets(fitted, queries, at or [], options, batches=False))
    explanation = showing.explain_one(fitted, sheet, query, row, ks, target)
    if plot:
        showing.draw_explanation(fitted, explanation, plot)
    showing.deliver_document(
        solution(explanation),
        explanation.to_dict,
        lambda: explanation.to_frame("polars"),
        form,
        output,
    )


@app.command()
@with_options
def tune(
    options: Options,
    table: TableFile,
    output: DocumentFile = None,
    form: Document = None,
    plot: Plot = None,
) -> None:
    """Choose k and the distance, and report the error.

    -k and the model's options give candidates.
    """
    import polars as pl

    from knnreg.cli import fitting, showing
    from knnreg.render.validation import tuning_blocks, tuning_record

    form = showing.document_format(output, form)
    _check([table], [output, plot])
    if plot:
        showing.check_picture(plot)
    fitted = fitting.obtain(table, options, tune=True, assess=True)
    if (tuned := fitted.tuned) is None:
        raise SettingError(f"{table} holds a model with stated settings. Tune its table instead.")
    fitting.announce(fitted, swamping=False)
    if plot:
        showing.draw_tuning(fitted, plot)
    record = tuning_record(tuned)
    showing.deliver_document(
        list(tuning_blocks(tuned)),
        lambda: record,
        lambda: pl.DataFrame(record["by_k"]),
        form,
        output,
    )


@app.command()
@with_options
def fit(
    options: Options,
    table: TableFile,
    output: Annotated[
        str, own("FILE", "The model file to write, such as houses.knn.", "--output", "-o")
    ],
) -> None:
    """Fit a model and save it. The file holds the training rows."""
    from knnreg.cli import fitting
    from knnreg.io.model_file import Saved, save_model
    from knnreg.io.writing import EXTENSIONS

    _single_k(options)
    if os.path.splitext(output)[1].lower() in EXTENSIONS:
        raise SettingError(f"{output} names a table, and a model is not one. End its name in .knn.")
    _check([table], [output])
    fitted = fitting.obtain(table, options, assess=True)
    fitting.announce(fitted)
    parameters = fitted.parameters | {"na": list(fitted.conventions.gap_codes.stated)}
    save_model(Saved(fitted.model, fitted.tuned, parameters), output)


@app.command()
@with_options
def report(
    options: Options,
    table: TableOrModel,
    queries: Queries = None,
    at: At = None,
    output: Annotated[
        str, own("FILE", "The page to write; report.html by default.", "--output", "-o")
    ] = "report.html",
    interval: Interval = None,
) -> None:
    """Write one HTML page with the validation results and each query's comparable rows."""
    from knnreg.cli import fitting, predicting, showing

    _single_k(options)
    if not output.lower().endswith((".html", ".htm")):
        raise SettingError(f"A report is a web page, so the name {output} must end in .html.")
    queries = _queries(table, queries, options)
    _check([table, queries], [output], at, interval)
    fitted = fitting.obtain(table, options, assess=True)
    if fitted.one_target(options):
        raise SettingError("A report is of a model's first target. Fit one to this target alone.")
    fitting.announce(fitted)
    sheets = (
        predicting.query_sheets(fitted, queries, at or [], options, batches=True)
        if queries or at
        else iter(())
    )
    showing.write_report(fitted, sheets, interval, output)
    terminal.say(f"wrote {output}")


def main() -> None:
    from knnreg.search.warmup import announcing

    announced: list[bool] = []

    def notice() -> None:
        if not announced:
            terminal.say(
                "compiling the fast search for this machine; this happens once, and takes some "
                "seconds"
            )
        announced.append(True)

    # So that a request to stop, like Ctrl-C, removes any unfinished file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with announcing(notice):
            app(prog_name="knnreg", windows_expand_args=False)  # we expand globs ourselves
    except SystemExit as ending:
        if ending.code == 130:  # Typer's answer to Ctrl-C
            terminal.say("interrupted")
        raise
    except QueryError as error:
        _fail(str(error.in_command("query row {}".format, "row {}".format)))
    except KnnregError as error:
        _fail(error.command_message or str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(
            f"{error.filename}: {error.strerror}."
            if error.filename
            else f"{error.strerror or error}."
        )
    except MemoryError:
        _fail(
            "There is not enough memory. For a table larger than memory, use --workers or "
            "--scheduler."
        )


def _fail(message: str) -> None:
    terminal.say(f"error: {message}")
    sys.exit(1)
