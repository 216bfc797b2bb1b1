"""The training rows as numbers: all that a model keeps of its data, and all that is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.errors import DataError, SettingError, counted
from knnreg.tables.frames import is_from
from knnreg.tables.order import column_order, row_order, with_sorted_levels
from knnreg.tables.pairing import check_row_order, check_targets_left_out, columns_in_row_order
from knnreg.tables.schema import Schema, infer_schema
from knnreg.tables.sparse import read_sparse
from knnreg.tables.table import Names, Table, as_columns, as_table, check_width, is_sparse

MAX_ROWS = 2**30  # an index numbers its slots with 32-bit integers


class Examples(NamedTuple):
    """The arguments of `fit`, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    exposure: Any = None


class Reading(NamedTuple):
    """What the settings imply for reading a table."""

    categorical: Any = None  # True for every column
    gaps: bool = False
    distances: bool = False  # the cells are precomputed distances


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    values: Any  # (rows, columns), with NaN for gaps: an array, or a `Sparse`
    targets: Floats  # (targets, rows)
    flat: bool = True  # y was one flat column, so predictions are too
    target_names: Names = None
    counts: Floats | None = None  # how many times each row is repeated
    exposure: Floats | None = None
    labels: Array | None = None  # what the user calls each row; None for its position
    positions: Ints | None = None  # among a file's rows, if some of those were left out

    def __len__(self) -> int:
        return self.targets.shape[1]

    @property
    def total(self) -> float:
        return len(self) if self.counts is None else float(self.counts.sum())

    @property
    def masses(self) -> Floats | None:
        """The weight of each row in a mean over the table."""
        if self.counts is None or self.exposure is None:
            return self.exposure if self.counts is None else self.counts
        return self.counts * self.exposure

    @property
    def row_masses(self) -> Floats:
        masses = self.masses
        return np.ones(len(self)) if masses is None else masses

    @property
    def row_labels(self) -> Array:
        return np.arange(len(self)) if self.labels is None else self.labels

    @property
    def row_positions(self) -> Ints:
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def weighted(self) -> "Dataset":
        """Without the rows that have no weight."""
        masses = self.masses
        return self if masses is None or masses.all() else self.take(np.flatnonzero(masses))

    def without(self, rows: Flags) -> "Dataset":
        """These rows keep their positions, but count for nothing."""
        counts = 1.0 if self.counts is None else self.counts
        return replace(self, counts=np.where(rows, 0.0, counts))

    @property
    def typical_count(self) -> int:
        """How many of the k places a row usually fills."""
        counts = self.counts
        return 1 if counts is None else max(1, int(min(counts[counts > 0].mean(), 2**40)))

    @cached
    def order(self) -> Ints:
        """The rows, in an order that does not depend on the one that they came in."""
        weights = [each for each in (self.counts, self.exposure) if each is not None]
        if self.values is None or is_sparse(self.values):
            return np.lexsort((*weights, *self.targets))
        schema, values = with_sorted_levels(self.schema, self.values)
        columns = column_order(schema, values, self.targets)
        return row_order(values, columns, [*weights, *self.targets])

    def sample(self, size: int, random: np.random.Generator, *, quick: bool = False) -> Ints:
        """Up to this many of the rows that have weight, in order.

        They are the same rows however the table is sorted, unless the sample must be `quick`.
        """
        masses = self.masses
        rows: Ints = np.arange(len(self)) if masses is None else np.flatnonzero(masses)
        if size >= len(rows):
            return rows
        if not quick:
            rows = self.order if masses is None else self.order[masses[self.order] > 0]
        return np.sort(random.choice(rows, size, replace=False))

    def thinned(self, size: int) -> "Dataset":
        """A sample that is always the same."""
        rows = self.sample(size, np.random.default_rng(0))
        return self if len(rows) == len(self) else self.take(rows)

    def require_weight(self) -> None:
        if self.masses is not None and not self.masses.any():
            raise DataError(
                "sample_weight or exposure is zero in every row. Some row needs weight."
            )

    def target_name(self, target: int = 0) -> str:
        if self.target_names:
            return str(self.target_names[target])
        return "y" if self.flat else f"y{target + 1}"

    def target_place(self, target: int | str) -> int:
        names = list(self.target_names or ())
        if isinstance(target, str) and target in names:
            return names.index(target)
        if isinstance(target, str) or target not in range(len(self.targets)):
            raise SettingError(
                f"target must be a name, or 0 to {len(self.targets) - 1}; got {target!r}."
            )
        return target

    def take(self, rows: Ints, *, values: bool = True) -> "Dataset":
        return replace(
            self,
            values=self.values[rows] if values and self.values is not None else None,
            targets=self.targets.take(rows, axis=1),
            counts=None if self.counts is None else self.counts[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
            labels=None if self.labels is None else self.labels[rows],
            positions=None if self.positions is None else self.positions[rows],
        )


def read_dataset(examples: Examples, reading: Reading, earlier: Dataset | None = None) -> Dataset:
    """With `earlier` rows, the codes of these agree with theirs, so the two can be joined."""
    X, y, sample_weight, exposure = examples
    if y is None:
        raise DataError("Fitting requires y to be passed, but the target y is None.")
    check_row_order(examples._asdict())
    labels = None
    if is_sparse(X):
        values = read_sparse(X, "X", graph=reading.distances)
        schema = Schema.of_numbers(None, values.shape[1])
        check_width(len(schema), len(earlier.schema if earlier else schema))
    else:
        table = as_table(X, "X")
        if reading.distances:
            row_labels = X.index if is_from("pandas", "DataFrame", X) else table.labels
            table = columns_in_row_order(table, row_labels)
        schema, table = _schema_of(table, reading, earlier)
        values = schema.values(table, gaps=reading.gaps)
        labels = None if table.labels is None else np.array(table.labels)
    rows = values.shape[0]
    if rows > MAX_ROWS:
        raise DataError(f"X has {rows:,} rows, and the limit is {MAX_ROWS:,}.")
    table, flat = as_columns(y, "y")
    if earlier:
        _check_joinable(earlier, values, table.width)
        table = table.matched_to(None if flat else earlier.target_names, table.width, exact=True)
    name = getattr(y, "name", None) if flat else None
    targets = np.ascontiguousarray(_numbers(table, rows).T)
    if earlier is None:
        check_targets_left_out(schema, values, table.names or [name] * len(targets), targets)
    return Dataset(
        schema,
        values,
        targets,
        flat,
        (name,) if isinstance(name, str) and name else table.names,
        read_weights(sample_weight, "sample_weight", rows),
        read_weights(exposure, "exposure", rows),
        labels,
    )


def join(parts: Sequence[Dataset]) -> Dataset:
    """Rows that were read one part after another, as one table."""
    first, last = parts[0], parts[-1]
    if len(parts) == 1:
        return first

    def joined(name: str, default: Any) -> Any:
        given = [getattr(part, name) for part in parts]
        start = 0
        if all(each is None for each in given):
            return None
        for i, part in enumerate(parts):
            if given[i] is None:
                given[i] = default(start, len(part))
            start += len(part)
        alike = len({each.dtype for each in given}) == 1
        return np.concatenate(given, dtype=None if alike else object)

    if is_sparse(first.values):
        from scipy.sparse import vstack
    else:
        vstack = np.vstack
    return replace(
        first,
        schema=last.schema,
        positions=None,
        values=None if first.values is None else vstack([part.values for part in parts]),
        targets=np.hstack([part.targets for part in parts]),
        counts=joined("counts", lambda _, rows: np.ones(rows)),
        exposure=joined("exposure", lambda _, rows: np.ones(rows)),
        labels=joined("labels", lambda start, rows: np.arange(start, start + rows)),
    )


def read_weights(given: Any, role: str, rows: int) -> Floats | None:
    if given is None:
        return None
    table, _ = as_columns(np.full(rows, given) if np.isscalar(given) else given, role)
    if table.width != 1:
        raise DataError(f"{role} must be one number for each row; it has {table.width} columns.")
    weights = _numbers(table, rows)[:, 0]
    outside = (weights < 0) | (weights > 1e100)
    if outside.any():
        row = outside.argmax()
        raise DataError(
            f"{table.cell(int(row), 0)} is {weights[row]:g}; it must be from 0 to 1e100."
        )
    return weights


def _schema_of(table: Table, reading: Reading, earlier: Dataset | None) -> tuple[Schema, Table]:
    if earlier:
        table = table.matched_to(earlier.schema.names, len(earlier.schema), exact=True)
    shape = earlier.schema if earlier else Schema.of_numbers(table.names, table.width)
    if reading.categorical is True:
        categorical = set(range(table.width))
    else:
        categorical = set(shape.places(reading.categorical, "categorical"))
    categorical |= set(shape.of_kind("category"))
    schema, table = infer_schema(table, categorical)
    return earlier.schema.joined(schema) if earlier else schema, table


def _numbers(table: Table, rows: int) -> Floats:
    if len(table) != rows:
        raise DataError(
            f"X has {counted(rows, 'row')} but {table.role} has {len(table):,}: inconsistent "
            "numbers of samples. Give one for each row."
        )
    return Schema.of_numbers(table.names, table.width).values(table)


def _check_joinable(earlier: Dataset, values: Any, targets: int) -> None:
    if targets != len(earlier.targets):
        raise DataError(
            f"y has {counted(targets, 'column')}, but the earlier rows had {len(earlier.targets)}."
        )
    if is_sparse(values) != is_sparse(earlier.values):
        raise DataError("X must be sparse in every call to partial_fit, or in none.")
