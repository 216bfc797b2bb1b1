"""Reads SciPy's sparse matrices, without making them dense."""

from typing import Any, TypeAlias

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import DataError, DataTypeError
from knnreg.segments import Segments
from knnreg.tables.numbers import CellError, read_numbers
from knnreg.tables.schema import unusable
from knnreg.tables.table import check_shape, is_sparse

Sparse: TypeAlias = Any  # a `scipy.sparse.csr_array` of float64, sorted, with no entry repeated


def read_sparse(data: Any, role: str, *, graph: bool = False) -> Sparse:
    """A copy. In a `graph` of distances, a stored 0 is a neighbor and an absent entry is not."""
    import scipy.sparse

    if graph and is_sparse(data) and data.format not in ("csr", "csc", "coo", "lil"):
        raise DataTypeError(
            f"Sparse matrix in {data.format!r} format is not supported due to its handling of "
            "explicit zeros. Use CSR."
        )
    if data.ndim != 2:
        raise DataError(f"Expected a 2D table for {role}. Reshape your data.")
    check_shape(role, *data.shape)
    matrix = scipy.sparse.csr_array(data, copy=True)
    matrix.sum_duplicates()

    def cell(entry: int) -> str:
        row = matrix.indptr.searchsorted(entry, "right") - 1
        return f"{role} row {row}, column {matrix.indices[entry]}"

    try:
        matrix.data = read_numbers(matrix.data).astype(np.float64) if matrix.nnz else np.empty(0)
    except CellError as error:
        raise DataError(f"{cell(error.row)}: {error.reason}") from None
    finite = np.isfinite(matrix.data)
    if not finite.all():
        entry = finite.argmin()
        raise unusable(matrix.data[entry], cell(int(entry)), "sparse")
    if not graph:
        matrix.eliminate_zeros()
    return matrix


def row_sums(matrix: Sparse, values: Floats, operation: np.ufunc = np.add) -> Floats:
    """Reduce a value for each entry to one for each row; 0 for an empty row."""
    segments, sums = Segments(matrix.indptr), np.zeros(matrix.shape[0])
    if len(values):
        sums[segments.lengths > 0] = segments.without_empty().reduce(operation, values)
    return sums


def lengths(matrix: Sparse, p: float) -> Floats:
    """Each row's distance from 0, worked in a unit of its own so that no power overflows."""
    sizes = np.abs(matrix.data)
    units = 2.0 ** (np.frexp(row_sums(matrix, sizes, np.maximum))[1] - 1)
    totals = row_sums(matrix, (sizes / Segments(matrix.indptr).spread(units)) ** p)
    return units * totals ** (1 / p)
