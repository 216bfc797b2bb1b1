"""Tells the columns that label rows, and so say nothing of the target, from those that predict."""

import re

import numpy as np

from knnreg.tables.cells import Cells, Coded

# These match a name as lowercase words, with a space between.
ID = re.compile(r"(.* )?(id|uuid|guid)")
SERIAL = re.compile(
    r"ref|reference|pid|apn|sku|serial|name|(.* )?address"
    r"|(?!.*(hour|day|week|month|quarter|year|period|cycle|floor|room|bed|bath)s? )(.* )(no|nr|#)"
    r"|(policy|claim|invoice|account|acct|order|serial|customer|client|contract|case|record|ref"
    r"|reference|parcel|ticket|member|employee|patient|loan|listing|mls|transaction|id|row)"
    r" ?(no|nr|num|number|code|key|ref|id)"
)
ROW_NUMBER = re.compile(r"index|row|obs|observation|rownames|#|no")


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=#)", " ", name)
    return " ".join(re.split(r"[\s_.-]+", spaced.casefold())).strip()


def _whole_numbers(cells: Cells) -> np.ndarray | None:
    """Those that are there, if all are whole."""
    if not isinstance(cells, np.ndarray) or cells.dtype.kind not in "iuf":
        return None
    present = cells[~np.isnan(cells)]
    return present if (present == np.floor(present)).all() else None


def is_label(name: str, cells: Cells) -> bool:
    """Text that differs in nearly every row, or what is named like an identifier and mostly does.

    Blank cells are not counted, and an identifier may come again, as for a house sold twice.
    """
    words = _words(name)
    named = ID.fullmatch(words) or SERIAL.fullmatch(words)
    if isinstance(cells, Coded) and not cells.ordered:
        distinct = len(cells.levels)
        filled = int(np.count_nonzero(cells.codes >= 0))
        needed = 0.5 if named else 0.9
    elif (named or ROW_NUMBER.fullmatch(words)) and (numbers := _whole_numbers(cells)) is not None:
        distinct, filled = len(np.unique(numbers)), len(numbers)
        needed = 0.5 if named else 1
    else:
        return False
    return distinct > 1 and distinct >= needed * filled and 2 * filled >= len(cells)


def is_code(name: str, cells: Cells) -> bool:
    """An id that many rows share, such as a store's, is a category and not a quantity."""
    return bool(ID.fullmatch(_words(name))) and _whole_numbers(cells) is not None
