"""Finds training rows by what their user calls them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from knnreg.arrays import Array, Flags, Ints
from knnreg.errors import SettingError
from knnreg.tables.cells import objects


def listed_labels(labels: Any) -> Array:
    """From one label, or any collection of them."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        labels = [labels]
    if hasattr(labels, "__array__"):
        listed = np.asarray(labels).ravel()
    else:
        listed = objects(list(labels))
        if all(isinstance(each, int | np.integer) for each in listed):
            listed = np.array(listed.tolist())
    if listed.dtype == bool:
        raise SettingError("Name rows by their labels, not by flags: X.index[flags] gives those.")
    return listed


def find_labels(labels: Array, wanted: Array) -> tuple[Ints, Flags]:
    """The rows that have any wanted label, and which of those some row has.

    Labels of different types are compared as they print, so "7" finds row 7.
    """
    if labels.dtype.kind == "M":
        wanted = wanted.astype(labels.dtype)
    elif not (labels.dtype.kind in "iuf" and wanted.dtype.kind in "iuf"):
        ours, theirs = ([str(each) for each in some.tolist()] for some in (labels, wanted))
        asked, known = set(theirs), set(ours)
        rows = np.flatnonzero([each in asked for each in ours])
        return rows, np.array([each in known for each in theirs], bool)
    return np.flatnonzero(np.isin(labels, wanted)), np.isin(wanted, labels)
