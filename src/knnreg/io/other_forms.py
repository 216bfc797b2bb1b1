"""Says what a text file is, when none of its lines is the header of a delimited table."""

import re
from collections.abc import Sequence

from knnreg.errors import DataError, quoted
from knnreg.io.notation import read_number
from knnreg.io.sheet import HEAD, header_score

FORMS = {
    "JSON or JSON Lines": re.compile(r'\s*(\{\s*"[^"]*"\s*:|\[\s*[{\[])'),
    "ARFF": re.compile(r"(?i)(\s*%.*\n)*+\s*@relation\s"),
    "XML or HTML": re.compile(r"(?i)\s*<(\?xml|!doctype|html|table)"),
    "in LIBSVM's format": re.compile(r"[-+.0-9e]+( [0-9]+:[-+.0-9e]+)+\s*\n"),
}


def refuse_other_forms(text: str, header: Sequence[str], names: Sequence[str], source: str) -> None:
    """`header` is the line that is most like one, though it has none of the `names`."""
    for form, pattern in FORMS.items():
        if pattern.match(text):
            raise DataError(f"{source} is {form}. Convert it to CSV, TSV, Parquet or Excel.")
    lines = [line.replace('"', "").split() for line in text.split("\n", HEAD)[:HEAD]]
    numbers = [cell for line in lines for cell in line[:2] if read_number(cell).values]
    has_names = any(header_score(line, names)[0] for line in lines)
    if len(header) == 1 and len(header[0].split()) > 1 and (has_names or numbers):
        raise DataError(
            f"{source} has only spaces between its cells. Separate them by commas, semicolons or "
            "tabs, under a header of names."
        )
    if 2 * sum(bool(read_number(cell.strip()).values) for cell in header) >= len(header):
        raise DataError(
            f"{source} has no column {quoted(names[0])}, and seems to have no header: it begins "
            "with numbers. Add a first line that names the columns."
        )
