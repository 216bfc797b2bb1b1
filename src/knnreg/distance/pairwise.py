"""Metrics that are not Minkowski distances, as functions from queries to a table of distances."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.distance.metrics import BOOLEAN_METRICS, DistanceSettings
from knnreg.errors import DataError, SettingError
from knnreg.tables.table import is_sparse

Measure = Callable[[Any], Floats]


class Agreement(NamedTuple):
    """Counts of columns, for each pair of a query and a row. Any number but 0 is true."""

    both: Floats
    query: Floats  # that are true in the query
    row: Floats
    columns: int

    @property
    def differ(self) -> Floats:
        return self.query + self.row - 2 * self.both


def _yule(c: Agreement) -> tuple[Floats, Floats]:
    crossed = (c.query - c.both) * (c.row - c.both)
    return 2 * crossed, crossed + c.both * (c.columns - c.both - c.differ)


# Each as a numerator and a denominator.
RATIOS: dict[str, Callable[[Agreement], tuple[Any, Any]]] = {
    "dice": lambda c: (c.differ, c.query + c.row),
    "jaccard": lambda c: ((differ := c.differ), differ + c.both),
    "rogerstanimoto": lambda c: (2 * (differ := c.differ), differ + c.columns),
    "russellrao": lambda c: (c.columns - c.both, c.columns),
    "sokalmichener": lambda c: RATIOS["rogerstanimoto"](c),
    "sokalsneath": lambda c: ((twice := 2 * c.differ), twice + c.both),
    "yule": _yule,
}


def measure_for(settings: DistanceSettings, rows: Any) -> Measure:
    metric = settings.metric
    parameters = dict(settings.metric_params or {})
    if metric in BOOLEAN_METRICS:
        truths = np.ascontiguousarray(rows.T != 0, np.float32 if rows.shape[1] < 2**24 else float)
        return partial(_boolean, metric, truths, truths.sum(axis=0, dtype=float))
    if metric == "pyfunc":
        metric = parameters.pop("func", None)
        if not callable(metric):
            raise SettingError('metric="pyfunc" needs a function in metric_params["func"].')
    if isinstance(metric, str):
        return partial(_by_name, metric, rows)
    if hasattr(metric, "pairwise"):
        return partial(_by_object, metric, rows)
    return partial(_by_function, partial(metric, **parameters), rows)


def _boolean(name: str, truths: Floats, row_totals: Floats, queries: Floats) -> Floats:
    flags = (queries != 0).astype(truths.dtype)
    both = (flags @ truths).astype(float)
    counts = Agreement(both, flags.sum(axis=1, dtype=float)[:, None], row_totals, len(truths))
    numerators, denominators = RATIOS[name](counts)
    return numerators / np.maximum(denominators, 1)  # 0 / 0 is between rows that agree


def _by_name(name: str, rows: Floats, queries: Floats) -> Floats:
    from scipy.spatial.distance import cdist

    table = cdist(queries, rows, name)
    for empty in np.flatnonzero(~queries.any(axis=1)):
        table[empty, ~rows.any(axis=1)] = 0  # 0 / 0, between rows that agree
    return table


def _by_object(metric: Any, rows: Any, queries: Any) -> Floats:
    precision = np.float32 if type(metric).__name__.endswith("32") else np.float64
    table = metric.pairwise(queries.astype(precision), rows.astype(precision, copy=False))
    return _checked(np.asarray(table, np.float64))


def _by_function(function: Callable[[Any, Any], float], rows: Any, queries: Any) -> Floats:
    if is_sparse(rows):
        each = [[part[[i]] for i in range(part.shape[0])] for part in (queries, rows)]
        return _checked(np.array([[function(q, x) for x in each[1]] for q in each[0]], np.float64))
    from scipy.spatial.distance import cdist

    rows = rows.view()
    rows.flags.writeable = False  # they are the model's own
    return _checked(cdist(queries, rows, function))


def _checked(table: Floats) -> Floats:
    usable = table >= 0
    if not usable.all():
        query, row = np.argwhere(~usable)[0]
        raise DataError(
            f"The metric gave {table[query, row]} for training row {row}. Distances must be 0 or "
            "more."
        )
    return table


def check_distances(matrix: Any, name_row: Callable[[int], str]) -> None:
    if matrix.min() < 0:
        row = (matrix < 0).nonzero()[0][0]
        raise DataError(
            f"Negative values in data passed to precomputed distance matrix, in {name_row(row)}."
        )
