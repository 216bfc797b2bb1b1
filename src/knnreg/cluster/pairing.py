"""Dask's collections as lists of partitions, in which the rows of X and y stay together.

A shuffle (behind a merge, a sort or a new index) leaves rows in the order in which they arrive, and
Dask's optimizer gives each collection a shuffle of its own, for only the columns that it needs. So
collections whose rows belong together are never optimized apart.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed

from knnreg.errors import DataError, DataTypeError

SHUFFLE_TASK = re.compile(r"shuffle|hash-?join", re.IGNORECASE)


def is_array(collection: Any) -> bool:
    return hasattr(type(collection), "chunks")  # a data frame may have a column of that name


def check_collection(collection: Any, role: str) -> None:
    if not dask.is_dask_collection(collection) or not hasattr(collection, "to_delayed"):
        raise DataTypeError(f"{role} must be a Dask data frame, series or array.")


def partitions(collection: Any) -> list[Delayed]:
    """Each holds whole rows."""
    if is_array(collection):
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(collection.to_delayed(optimize_graph=False).ravel())
    return list(collection.to_delayed(optimize_graph=False))


def paired_partitions(arguments: Mapping[str, Any]) -> list[Delayed]:
    """For each partition, a dict of the same rows of every argument that is not None, by role."""
    given = {role: each for role, each in arguments.items() if each is not None}
    for role, collection in given.items():
        check_collection(collection, role)
    parts = {role: partitions(collection) for role, collection in given.items()}
    frames = [role for role, collection in given.items() if not is_array(collection)]
    leader = (frames or list(given))[0]  # arrays can be cut to fit a frame, but not the reverse
    for role, collection in given.items():
        if is_array(collection) or is_array(given[leader]):
            _check_shuffled_together(role, leader, parts)
        if is_array(collection) and not _is_cut_alike(collection, given[leader]):
            parts[role] = partitions(_recut(collection, role, leader, parts))
        if len(parts[role]) != len(parts[leader]):
            raise DataError(
                f"{role} must be partitioned as {leader} is. Take both from one data frame."
            )
    if len(frames) == len(given) and (pruned := _pruned(given, parts)):
        return pruned
    return [
        dask.delayed(_by_role)(*rows, roles=tuple(given))
        for rows in zip(*parts.values(), strict=True)
    ]


def _by_role(*rows: Any, roles: Sequence[str]) -> dict[str, Any]:
    return dict(zip(roles, rows, strict=True))


def _pruned(frames: Mapping[str, Any], parts: Mapping[str, list[Delayed]]) -> list[Delayed] | None:
    """Partitions that read only the columns in use; None if that would split a shuffle in two."""
    first, *others = frames.values()
    joined = first.map_partitions(
        _by_role,
        *others,
        roles=tuple(frames),
        meta=first._meta,
        enforce_metadata=False,
        clear_divisions=True,
    )
    # Unlike optimize, simplify does not merge small files, which it does by the columns read.
    pruned = partitions(joined.simplify())
    before = set().union(*map(_shuffles, parts.values()))
    return pruned if len(_shuffles(pruned)) <= len(before) else None


def _shuffles(parts: Sequence[Delayed]) -> set[str]:
    """The names of the steps that shuffle rows on the way to these partitions."""
    names = {key[0] for key in parts[0].dask if isinstance(key, tuple)}
    return {name for name in names if SHUFFLE_TASK.search(name)}


def _check_shuffled_together(role: str, leader: str, parts: Mapping[str, list[Delayed]]) -> None:
    """An array is optimized as it is made from a frame, and has no index to check its order by."""
    own, leading = _shuffles(parts[role]), _shuffles(parts[leader])
    if own and leading and not (own <= leading or leading <= own):
        raise DataError(
            f"{leader} and {role} come from separate runs of a merge, sort or shuffle, which leave "
            "their rows in different orders. Pass the columns of the data frame, without .values "
            "or .to_dask_array(), or call .persist() on the frame before making arrays of it."
        )


def _is_cut_alike(array: Any, leader: Any) -> bool:
    """Sizes that are not known yet are compared when the partitions are read."""
    sizes = array.chunks[0]
    if not is_array(leader):
        return len(sizes) == leader.npartitions and bool(np.isnan(sizes).any())
    leading = leader.chunks[0]
    if np.isnan(sizes).any() or np.isnan(leading).any():
        return len(sizes) == len(leading)
    return bool(sizes == leading)


def _recut(array: Any, role: str, leader: str, parts: Mapping[str, list[Delayed]]) -> Any:
    """The array in partitions of the same sizes as the leader's."""
    sizes = dask.compute(*map(dask.delayed(len), parts[leader]))
    if np.isnan(array.shape[0]):
        array = array.copy().compute_chunk_sizes()
    if array.shape[0] != sum(sizes):
        raise DataError(
            f"{leader} has {sum(sizes):,} rows but {role} has {array.shape[0]:,}. Give one for "
            "each row."
        )
    return array.rechunk({0: sizes})
