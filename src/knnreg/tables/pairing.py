"""Rows are paired by position. These rules act where labels show that positions would mislead."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from knnreg.arrays import Array, Floats
from knnreg.errors import DataError, quoted
from knnreg.tables.cells import objects
from knnreg.tables.columns import Column
from knnreg.tables.frames import is_from
from knnreg.tables.schema import Schema
from knnreg.tables.table import Table


def check_row_order(arguments: Mapping[str, Any]) -> None:
    """Refuse pandas arguments, given by role, that have the same labels in different orders.

    Pairing them by label would be a guess too: an index that was reset after a shuffle has the same
    labels as the shuffled one, and there it is the positions that are right.
    """
    distinct: dict[str, Any] = {}
    for role, index in _indexes(arguments):
        if any(index.equals(earlier) for earlier in distinct.values()):
            continue
        for other, earlier in distinct.items():
            if _is_reordering(index, earlier):
                raise DataError(
                    f"{other} and {role} have the same index labels in a different order, so it is "
                    "unclear which rows belong together. To pair them by label, put them in one "
                    f"order, as with {role}.loc[{other}.index]. To pair them by position, pass "
                    f"{role}.to_numpy()."
                )
        distinct[role] = index


def _indexes(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for role, given in arguments.items():
        if is_from("pandas", "DataFrame", given) or is_from("pandas", "Series", given):
            yield role, given.index
        elif isinstance(given, Mapping):
            yield from _indexes({f"{role}[{quoted(name)}]": cells for name, cells in given.items()})


def _is_reordering(index: Any, other: Any) -> bool:
    if len(index) != len(other):
        return False
    codes, _ = index.to_flat_index().append(other.to_flat_index()).factorize()
    first, second = np.split(codes, 2)
    return not np.array_equal(first, second) and np.array_equal(np.sort(first), np.sort(second))


def columns_in_row_order(distances: Table, labels: Any) -> Table:
    """Column j must hold the distances to row j, so columns named after the rows follow them."""
    if distances.names is None or labels is None or len(distances) != distances.width:
        return distances
    for spelled in (_itself, str):  # a file's header is text, even where its labels are numbers
        names = {spelled(name): name for name in distances.names}
        rows = [spelled(label) for label in labels]
        if len(names) == distances.width and names.keys() == set(rows):
            return distances.matched_to(tuple(names[row] for row in rows), distances.width)
    return distances


def _itself(label: Hashable) -> Hashable:
    return label


def check_targets_left_out(
    schema: Schema, values: Floats, names: Sequence[Hashable], targets: Floats
) -> None:
    """A name alone proves nothing: last year's price may predict this year's."""
    predictors = schema.names or ()
    for name, target in zip(names, targets, strict=True):
        if name not in predictors:
            continue
        place = predictors.index(name)
        if np.array_equal(_cells(schema.columns[place], values[:, place]), target):
            raise DataError(
                f"The target {quoted(name)} is also a column of X, so it would be predicted from "
                f"itself. Leave it out of X, as with X.drop(columns=[{quoted(name)}]) in pandas."
            )


def _cells(column: Column, values: Floats) -> Array:
    if not column.levels:
        return values
    codes = np.nan_to_num(values, nan=-1).astype(np.intp)
    return objects([*column.levels, None])[codes]
