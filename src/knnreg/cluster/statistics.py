"""One schema and one geometry for all the partitions, from figures that each one reports."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from knnreg.arrays import Array, Flags, Floats
from knnreg.caching import cached
from knnreg.distance.summary import (
    ArraySummary,
    Extent,
    Moments,
    between,
    merge_extents,
    merge_moments,
    quantile_places,
)
from knnreg.errors import DataError
from knnreg.tables.columns import Column
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import Schema

SIGN = np.uint64(1 << 63)


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    if len({(schema.names, len(schema)) for schema in schemas}) > 1:
        raise DataError("The partitions do not all have the same columns, in the same order.")
    columns = []
    for j, each in enumerate(zip(*(schema.columns for schema in schemas), strict=True)):
        filled = [column for column in each if column.kind != "empty"] or [each[0]]
        kinds = {column.kind for column in filled}
        kind = "number" if kinds == {"number", "boolean"} else filled[0].kind
        ranked_alike = kind != "ordered" or len({column.levels for column in filled}) == 1
        if (len(kinds) > 1 and kinds != {"number", "boolean"}) or not ranked_alike:
            raise DataError(
                f"The partitions disagree on what {schemas[0].label(j)} holds. Give it one type."
            )
        levels = dict.fromkeys(level for column in filled for level in column.levels)
        columns.append(Column(kind, tuple(levels), min(column.origin for column in filled)))
    return Schema(schemas[0].names, tuple(columns))


def recoded(data: Dataset, schema: Schema) -> Dataset:
    """The same rows under a schema that has all the partitions' levels and their earliest times."""
    values = data.values
    for j, (own, common) in enumerate(zip(data.schema.columns, schema.columns, strict=True)):
        if own.kind != "empty" and (own.levels != common.levels or own.origin != common.origin):
            values = values.copy() if values is data.values else values
            if own.levels:
                codes = np.append(common.encode(np.fromiter(own.levels, object)), np.nan)
                values[:, j] = codes[np.nan_to_num(values[:, j], nan=-1).astype(np.intp)]
            values[:, j] += own.origin - common.origin
    return replace(data, schema=schema, values=values)


Summarize = Callable[[Any], ArraySummary]  # of one partition


def _figure(part: Any, summarize: Summarize, name: str) -> Any:
    return getattr(summarize(part), name)


def _keys(values: Floats) -> Array:
    """Unsigned integers in the order of the floats."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(bits & SIGN, ~bits, bits | SIGN)


def _tallies(part: Any, summarize: Summarize, prefixes: Array, shift: int) -> Floats:
    """For each wanted place and coordinate, the weight on each next byte after its prefix."""
    data, tallies = summarize(part), np.zeros((*prefixes.shape, 256))
    for j, column in enumerate(data.points.T):
        present = ~np.isnan(column)
        keys = _keys(column[present]) >> shift
        weights = None if data.counts is None else data.counts[present]
        for i, prefix in enumerate(prefixes[:, j]):
            match = keys >> 8 == prefix
            tallies[i, j] = np.bincount(
                (keys[match] & 255).astype(np.intp),
                weights if weights is None else weights[match],
                256,
            )
    return tallies


class ShardedSummary:
    """A `Summary` of all the partitions. No rows leave their workers."""

    def __init__(self, parts: Sequence[Any], summarize: Summarize) -> None:
        self.parts, self.summarize = parts, summarize

    def _each(self, function: Any, *arguments: Any) -> Any:
        task = dask.delayed(function)
        shared = [
            dask.delayed(argument, traverse=False) for argument in (self.summarize, *arguments)
        ]
        return dask.compute(*(task(part, *shared) for part in self.parts))

    @cached
    def gappy(self) -> Flags:
        return np.any(self._each(_figure, "gappy"), axis=0)

    @cached
    def extent(self) -> Extent:
        return merge_extents(self._each(_figure, "extent"))

    @cached
    def moments(self) -> Moments:
        return merge_moments(self._each(_figure, "moments"))

    @cached
    def quartiles(self) -> Floats:
        """Exact: the four values that they rest on are found one byte at a time."""
        parts, places = zip(
            *(quantile_places(self.moments.total, share) for share in (0.25, 0.75)), strict=True
        )
        left = np.array([place + step for place in places for step in (0, 1)])
        prefixes = np.zeros(left.shape, np.uint64)
        for shift in range(56, -8, -8):
            tallies = np.sum(self._each(_tallies, prefixes, shift), axis=0)
            running, last = tallies.cumsum(axis=2), 255 - (tallies[..., ::-1] > 0).argmax(axis=2)
            digits = np.minimum((running <= left[..., None]).sum(axis=2), last)
            left = left - np.take_along_axis(running - tallies, digits[..., None], 2)[..., 0]
            prefixes = prefixes << 8 | digits.astype(np.uint64)
        values = np.where(prefixes & SIGN, prefixes ^ SIGN, ~prefixes).view(np.float64)
        return np.array([between(values[2 * i], values[2 * i + 1], parts[i]) for i in range(2)])
