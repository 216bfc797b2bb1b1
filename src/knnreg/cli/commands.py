"""The commands, with their own arguments."""

from functools import partial
from typing import Annotated

import typer

from knnreg.cli import terminal
from knnreg.cli.checks import check_arguments, check_model_file, require_one_k
from knnreg.cli.options import Options, Text, Texts, option, read_ks, split, with_options
from knnreg.errors import SettingError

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
Comparables = Annotated[int, own("N", "How many neighbors are shown in full; 5 by default.")]
ModelFile = Annotated[
    str, own("FILE", "The model file to write, such as houses.knn.", "--output", "-o")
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


def _queries(table: str, queries: str | None, options: Options) -> str | None:
    """One workbook may hold both tables."""
    return table if queries is None and options.query_sheet else queries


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
    require_one_k(options)
    queries = _queries(table, queries, options)
    check_arguments([table, queries], [output], at, interval)
    on_cluster = scheduler is not None or workers is not None
    own_rows = queries is None and not at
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
    row: Annotated[
        int | None, own("N", "Which row of QUERIES, from 1; or else of the table, left out.")
    ] = None,
    leave_out: Annotated[Text, own("ID", "Explain this training row from the others.")] = None,
    interval: Interval = None,
    comparables: Comparables = 5,
    full: Annotated[bool, own(" ", "All the working of a tuned model.", "--full")] = False,
    output: DocumentFile = None,
    form: Document = None,
    plot: Plot = None,
) -> None:
    """Show the working for one query. -k may be a number, a range like 1-5, or a list like 1,3."""
    from knnreg.cli import fitting, predicting, showing
    from knnreg.explain.explainer import Request

    form = showing.document_format(output, form)
    queries = _queries(table, queries, options)
    check_arguments([table, queries], [output, plot], at, interval)
    given = queries is not None or bool(at)
    if not given and row is None and leave_out is None:
        raise SettingError("Give the query with --at NAME=VALUE for each predictor, or in a file.")
    if leave_out is not None and (given or row is not None):
        raise SettingError("--leave-out names the row to explain, so give no other.")
    if plot:
        showing.check_picture(plot)
    fitted = fitting.obtain(table, options, assess=interval is not None)
    ks = read_ks(options.k) if options.k else None
    request = Request(ks, fitted.one_target(options), fitted.excluded, interval, comparables, full)
    fitting.announce(fitted, ks, swamping=False)
    if given:
        sheets = predicting.query_sheets(fitted, queries, at or [], options, batches=False)
        explanation = showing.explain_one(fitted, *next(sheets), row, request)
    else:
        explanation = showing.explain_own(fitted, row, leave_out, request)
    if plot:
        showing.draw_explanation(fitted, explanation, plot)
    showing.deliver_document(
        explanation.blocks(),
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
    from knnreg.evaluation.importance import own_importances
    from knnreg.render.validation import tuning_blocks, tuning_record

    form = showing.document_format(output, form)
    check_arguments([table], [output, plot])
    if options.exclude:
        raise SettingError("Tuning uses every row. To leave some out, use knnreg evaluate.")
    if plot:
        showing.check_picture(plot)
    fitted = fitting.obtain(table, options, tune=True, assess=True)
    if (tuned := fitted.tuned) is None:
        raise SettingError(f"{table} holds a model with stated settings. Tune its table instead.")
    fitting.announce(fitted, swamping=False)
    with terminal.progress("Scrambling each column"):
        importances = own_importances(tuned.model)
    if plot:
        showing.draw_tuning(fitted, importances, plot)
    record = partial(tuning_record, tuned, importances)
    showing.deliver_document(
        list(tuning_blocks(tuned, importances)),
        record,
        lambda: pl.DataFrame(record()["by_k"]),
        form,
        output,
    )


@app.command()
@with_options
def fit(
    options: Options,
    table: TableFile,
    output: ModelFile,
) -> None:
    """Fit a model and save it. The file holds the training rows."""
    from knnreg.cli import fitting

    check_model_file(output, options)
    check_arguments([table], [output])
    fitted = fitting.obtain(table, options, assess=True)
    fitting.announce(fitted)
    fitted.save(output, options)


@app.command()
@with_options
def update(
    options: Options,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model file.")],
    output: ModelFile,
    rows: Annotated[
        Text, typer.Argument(metavar="ROWS", help="A table of rows to add.", show_default=False)
    ] = None,
    drop: Annotated[Texts, own("IDS", "Remove these training rows.")] = None,
) -> None:
    """Add or drop rows. What was chosen stays; the trend and the intervals are refreshed."""
    from knnreg.cli import fitting, known
    from knnreg.io.container import is_model_file

    check_model_file(output, options)
    check_arguments([rows], [output])
    if not is_model_file(model):
        raise SettingError(f"{model} is not a model file. Make one with knnreg fit.")
    if rows is None and not split(drop):
        raise SettingError("Give a table of rows to add, or --drop IDS.")
    fitted = known.update(
        fitting.obtain(model, options, roles=fitting.ROLES), rows, split(drop), options
    )
    fitting.announce(fitted)
    fitted.save(output, options)


@app.command()
@with_options
def evaluate(
    options: Options,
    table: TableOrModel,
    test: Annotated[
        Text,
        typer.Argument(metavar="TEST", help="Rows with known targets.", show_default=False),
    ] = None,
    by: Annotated[
        Text, own("NAME", "Also for each value of this column; a date by quarter.")
    ] = None,
    interval: Annotated[
        float, own("LEVEL", "The level whose coverage is shown; 0.9 by default.")
    ] = 0.9,
    output: DocumentFile = None,
    form: Document = None,
    plot: Plot = None,
) -> None:
    """Measure the errors on a test table, or else by leave-one-out (forward, under --time).

    -k may be a range like 1-5, or a list like 1,3.
    """
    from knnreg.cli import fitting, known, showing
    from knnreg.evaluation.evaluate import evaluate as evaluated
    from knnreg.render.evaluation import Evaluation

    form = showing.document_format(output, form)
    test = _queries(table, test, options)
    check_arguments([table, test], [output, plot], None, interval)
    if plot:
        showing.check_picture(plot)
    fitted = fitting.obtain(table, options, assess=True, roles=fitting.ROLES)
    ks = read_ks(options.k) if options.k else []
    fitting.announce(fitted, ks)
    rows = known.known_rows(fitted, test, by, options)
    target = fitted.one_target(options)
    with (
        fitted.naming(known.row_namer(fitted, rows)),
        terminal.progress("Evaluating", rows.queries.size) as advance,
    ):
        result = Evaluation(**vars(evaluated(fitted.model, rows, interval, ks, target, advance)))
        _ = result.importance  # while the bar still shows
    if plot:
        showing.draw_evaluation(result, plot)
    showing.deliver_document(
        result.blocks(), result.to_dict, lambda: result.to_frame("polars"), form, output
    )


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
    comparables: Annotated[int, own("N", "How many neighbors are listed; 10 by default.")] = 10,
) -> None:
    """Write one offline page: the predictions, their comparables, and how far to trust them."""
    from knnreg.cli import fitting, predicting, reporting, showing
    from knnreg.explain.explainer import Request

    require_one_k(options)
    if not output.lower().endswith((".html", ".htm")):
        raise SettingError(f"A report is a web page, so the name {output} must end in .html.")
    queries = _queries(table, queries, options)
    check_arguments([table, queries], [output], at, interval)
    fitted = fitting.obtain(table, options, assess=True, roles=["id"])
    if fitted.one_target(options):
        raise SettingError("A report is of a model's first target. Fit one to this target alone.")
    fitting.announce(fitted)
    sheets = (
        predicting.query_sheets(fitted, queries, at or [], options, batches=True)
        if queries or at
        else iter(())
    )
    request = Request(excluded=fitted.excluded, level=interval, comparables=comparables)
    showing.deliver(reporting.report(fitted, sheets, request, fitted.roles(options)["id"]), output)
    terminal.say(f"wrote {output}")
