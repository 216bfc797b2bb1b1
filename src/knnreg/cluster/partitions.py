"""The training rows on their workers, under one schema, before any index is built."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed

from knnreg.arrays import Floats, Ints
from knnreg.cluster.scheduling import KeepShardsHome, current_client, shared
from knnreg.distance.conditions import Conditions
from knnreg.errors import DataError, SettingError, quoted
from knnreg.settings import Settings
from knnreg.tables.dataset import Dataset, join
from knnreg.tables.recoding import merge_schemas, recoded


class Outline(NamedTuple):
    """What the client knows of a partition."""

    first: Dataset  # its first row
    rows: int
    total: float
    lowest: Floats


@dataclass(frozen=True)
class Partitions:
    parts: Sequence[Delayed]
    outlines: Sequence[Outline]
    first: Dataset  # one row, with the schema of them all

    @classmethod
    def read(cls, parts: Sequence[Delayed], settings: Settings) -> "Partitions":
        """Each part gives a `Dataset` with a schema of its own, or None if it has no rows."""
        if settings.recipe is None or settings.learns or settings.algorithm == "hnsw":
            raise SettingError(
                "A sharded model needs an exact search, no stated adjustment, and a metric that "
                f"the trees support; got algorithm={quoted(settings.algorithm)}, "
                f"adjust={settings.adjust!r} and metric={quoted(settings.metric)}."
            )
        if client := current_client():
            client.register_plugin(KeepShardsHome())
        stated = shared(settings)
        parts = dask.persist(*(dask.delayed(_kept)(part, stated) for part in parts))
        outlines = dask.compute(*map(dask.delayed(_outline), parts))
        parts = [part for part, outline in zip(parts, outlines, strict=True) if outline]
        outlines = [outline for outline in outlines if outline]
        if not any(outline.total for outline in outlines):
            raise DataError("There are no rows in X: every partition is empty, or has no weight.")
        schema = merge_schemas([outline.first.schema for outline in outlines])
        Conditions.of(schema, settings)  # refuses here what every worker would
        first, common = recoded(outlines[0].first, schema), shared(schema)
        return cls(
            dask.persist(*(dask.delayed(recoded)(p, common) for p in parts)), outlines, first
        )

    @property
    def starts(self) -> list[int]:
        """The number of each one's first row and, last, the number of rows."""
        return np.cumsum([0, *(outline.rows for outline in self.outlines)]).tolist()

    def sample(self, rows: int, seed: int) -> tuple[Dataset, Ints]:
        """About so many rows, and their numbers."""
        share = rows / self.starts[-1]
        pairs = zip(self.parts, self.starts, strict=False)
        return gathered(
            [dask.delayed(sample_of)(part, start, share, seed) for part, start in pairs]
        )

    def changed(self, change: Callable[[Dataset, int], Dataset]) -> "Partitions":
        """By a function of each one's rows and the number of its first."""
        pairs = zip(self.parts, self.starts, strict=False)
        there = shared(change)
        parts = dask.persist(*(dask.delayed(_changed)(there, part, start) for part, start in pairs))
        return replace(
            self, parts=parts, outlines=dask.compute(*map(dask.delayed(_outline), parts))
        )


def sample_of(data: Dataset, start: int, share: float, seed: int) -> tuple[Dataset, Ints]:
    random = np.random.default_rng([seed, start])
    rows = data.sample(int(np.ceil(share * len(data))), random, quick=True)
    return data.take(rows), rows + start


def gathered(samples: Sequence[Delayed]) -> tuple[Dataset, Ints]:
    parts, numbers = zip(*dask.compute(*samples), strict=True)
    rows = join(parts)
    if not len(rows):
        raise DataError("exposure is zero in every row. Some row needs weight.")
    return rows, np.concatenate(numbers)


def _changed(change: Callable[[Dataset, int], Dataset], data: Dataset, start: int) -> Dataset:
    return change(data, start)


def _kept(data: Dataset | None, settings: Settings) -> Dataset | None:
    return None if data is None else settings.kept(data)


def _outline(data: Dataset | None) -> Outline | None:
    if data is None:
        return None
    return Outline(data.take(np.arange(1)), len(data), data.total, data.targets.min(axis=1))
