"""Writes results as CSV, JSON, Parquet or Excel. The query's own cells go back as they came."""

import datetime as dt
import io
import tempfile
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import IO, Any, Self

import polars as pl

from knnreg.caching import cached
from knnreg.errors import DataError, SettingError
from knnreg.io.atomic import replacing

EXTENSIONS = {".csv": "csv", ".tsv": "tsv", ".json": "json", ".parquet": "parquet", ".xlsx": "xlsx"}
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767
# Excel counts a February 29 in 1900, so programs disagree on the two months before this.
EXCEL_FIRST_DAY, EXCEL_LAST_DAY = dt.date(1900, 3, 1), dt.date(9999, 12, 31)
WHOLE = r"^(0|-?[1-9][0-9]{0,14})$"
PLAIN = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?$"
SHORTEST = r"^-?(0|[1-9][0-9]{0,14})(\.([0-9]{0,19}[1-9]|0))?$"  # unlike 1.10 or 12E3
FORMULA = r"^[\s]*[-+=@]"
SIGNED_NUMBER = r"^\s*[-+][$€£0-9.,%\s]*([eE][-+]?[0-9]+)?$"


def format_of(path: str) -> str:
    extension = Path(path).suffix.lower()
    if extension not in EXTENSIONS:
        raise SettingError(f"The extension of {path} must be one of {', '.join(EXTENSIONS)}.")
    return EXTENSIONS[extension]


class Results:
    """Batches of results, held on disk until the last is in. Only then are their columns known."""

    def __init__(self, beside: str | None = None) -> None:
        self._beside = beside and Path(beside).resolve().parent
        self._file: IO[bytes] | None = None  # it has no name, so nothing can leave it behind
        self._ends = [0]  # of the batches in it
        self._last: pl.DataFrame | None = None
        self.dropped: set[str] = set()
        self.text: set[str] = set()  # the columns that are known to be text
        self.numbers: set[str] = set()  # those that were used as numbers
        self.rows = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._file:
            self._file.close()

    def add(self, batch: pl.DataFrame) -> None:
        if self._last is not None:
            self._file = self._file or tempfile.TemporaryFile(dir=self._beside)  # noqa: SIM115
            self._file.write(self._last.write_ipc(None, compression="lz4").getvalue())
            self._ends.append(self._file.tell())
        self._last = batch
        self.rows += batch.height

    def batches(self) -> Iterator[pl.DataFrame]:
        for start, end in pairwise(self._ends):
            assert self._file is not None
            self._file.seek(start)
            yield self._kept(pl.read_ipc(self._file.read(end - start)))
        if self._last is not None:
            yield self._kept(self._last)

    def _kept(self, frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select([column for column in frame if column.name not in self.dropped])

    @cached
    def _types(self) -> dict[str, type[pl.DataType]]:
        """A column that was read as text becomes numbers only if that changes none of its cells."""
        patterns: dict[str, list[str]] = {}
        for batch in self.batches():
            for column in batch:
                if column.dtype == pl.String and column.name not in self.text:
                    decimal = PLAIN if column.name in self.numbers else SHORTEST
                    fitting = patterns.get(column.name, [WHOLE, decimal])
                    patterns[column.name] = [
                        each for each in fitting if column.str.contains(each).all()
                    ]
        return {
            name: pl.Int64 if WHOLE in fitting else pl.Float64
            for name, fitting in patterns.items()
            if fitting
        }

    def typed_batches(self) -> Iterator[pl.DataFrame]:
        types = self._types
        for batch in self.batches():
            yield pl.DataFrame(
                {column.name: column.cast(types.get(column.name, column.dtype)) for column in batch}
            )


def write_stream(results: Results, file: IO[bytes], form: str) -> None:
    if form == "json":
        opening = b"[\n"
        for batch in results.typed_batches():
            if batch.height:
                rows = pl.DataFrame({column.name: _for_json(column) for column in batch})
                file.write(opening + rows.write_ndjson().encode().rstrip().replace(b"\n", b",\n"))
                opening = b",\n"
        file.write(b"[]\n" if opening == b"[\n" else b"\n]\n")
        return
    for i, batch in enumerate(results.batches()):
        text = io.BytesIO()
        for_csv(batch).write_csv(
            text, include_header=i == 0, separator="\t" if form == "tsv" else ","
        )
        file.write(text.getvalue())


def for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    names = _inert(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(
        {name: _inert(flat(column)) for name, column in zip(names, frame, strict=True)}
    )


def _for_json(column: pl.Series) -> pl.Series:
    return column if _json_holds(column.dtype) else flat(column)


def _json_holds(dtype: Any) -> bool:
    """Polars has no JSON for bytes, or for keys that are not text."""
    if isinstance(dtype, pl.List | pl.Array):
        return _json_holds(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return all(_json_holds(field.dtype) for field in dtype.fields)
    if hasattr(dtype, "key"):  # a map
        return dtype.key == pl.String and _json_holds(dtype.value)
    return dtype != pl.Binary


def flat(column: pl.Series) -> pl.Series:
    """As text, if no cell of a CSV file or a workbook can hold its type."""
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if column.dtype.is_nested() or column.dtype == pl.Duration:
        return pl.Series(
            [None if cell is None else str(cell) for cell in column.to_list()], dtype=pl.String
        )
    return (
        column.cast(pl.String) if column.dtype.base_type() in (pl.Categorical, pl.Enum) else column
    )


def _inert(column: pl.Series) -> pl.Series:
    """A spreadsheet would run text like =A1 from a CSV file, unless an apostrophe comes first."""
    if column.dtype != pl.String:
        return column
    risky = column.str.contains(FORMULA)
    if not risky.any():
        return column
    return ("'" + column).zip_with(
        (risky & ~column.str.contains(SIGNED_NUMBER)).fill_null(False), column
    )


def write_file(results: Results, path: str) -> None:
    form = format_of(path)
    writers: dict[str, Callable[[Results, Path], None]] = {
        "parquet": _write_parquet,
        "xlsx": _write_excel,
    }
    with replacing(path) as draft:
        if form in writers:
            writers[form](results, draft)
        else:
            with draft.open("wb") as file:
                write_stream(results, file, form)


def _write_parquet(results: Results, path: Path) -> None:
    from polars.io.plugins import register_io_source

    schema = next(results.typed_batches()).schema
    try:
        register_io_source(lambda *_: results.typed_batches(), schema=schema).sink_parquet(path)
    except pl.exceptions.PolarsError as error:  # as which it reports a full disk
        raise OSError(str(error).partition("\n")[0]) from None


def _excel_cells(column: pl.Series) -> list[Any]:
    """With text in place of each value that Excel would change."""
    if column.dtype.is_integer():  # it keeps 15 digits
        fits = column.cast(pl.Float64).abs() < 10**15
        texts = column.cast(pl.String)
    elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
        return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f%:z").to_list()
    elif column.dtype in (pl.Date, pl.Datetime):
        fits = column.cast(pl.Date).is_between(EXCEL_FIRST_DAY, EXCEL_LAST_DAY)
        texts = column.dt.to_string("%F" if column.dtype == pl.Date else "%FT%T%.f")
    else:
        return column.to_list()
    values = pl.select(pl.when(fits).then(column)).to_series().to_list()
    return [text if value is None else value for value, text in zip(values, texts, strict=True)]


def _write_excel(results: Results, path: Path) -> None:
    import xlsxwriter

    names = next(results.batches()).columns
    if results.rows > EXCEL_ROWS or len(names) > EXCEL_COLUMNS:
        raise DataError(
            f"An Excel sheet cannot hold {results.rows:,} rows of {len(names):,} cells. Write CSV "
            "or Parquet."
        )
    options = {
        "constant_memory": True,
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "nan_inf_to_errors": True,
    }
    try:
        with xlsxwriter.Workbook(path, options) as book:
            sheet, row = book.add_worksheet("predictions"), 1
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            styles = {
                pl.Date: "yyyy-mm-dd",
                pl.Datetime: "yyyy-mm-dd hh:mm:ss",
                pl.Time: "hh:mm:ss",
            }
            formats = {
                kind: book.add_format({"num_format": style}) for kind, style in styles.items()
            }
            sheet.write_row(0, 0, names, book.add_format({"bold": True}))
            sheet.set_column(0, len(names) - 1, 14)
            for batch in results.typed_batches():
                columns = [flat(column) for column in batch]
                by_column = [formats.get(column.dtype.base_type()) for column in columns]
                for cells in zip(*map(_excel_cells, columns), strict=True):
                    for j, cell in enumerate(cells):
                        if cell is not None and sheet.write(row, j, cell, by_column[j]):
                            raise DataError(
                                f"Row {row} has a cell of over {EXCEL_CHARACTERS:,} characters. "
                                "Write CSV or Parquet."
                            )
                    row += 1
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
