"""Fills the cache of kernels from another process, by running a made-up job there.

A kind of job is "surfaces", or a search and its power, as in "kd_tree 2.0". The process sees none
of the user's data, and ends by itself.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from knnreg.search import warmup

CLAIM = 120  # seconds for which one process's attempt keeps others from making the same
HEAD_START = 1.5  # seconds, after which a rehearsal would finish before we could

_started: dict[str, tuple[float, threading.Thread]] = {}


def start(kind: str, stem: str) -> None:
    """`stem` begins the names of files in the cache, for this version of the kernels."""
    claim = Path(f"{stem} {kind}.begun")
    command = [sys.executable, "-P", "-m", __name__, kind, stem]
    paths = os.pathsep.join(map(str, sys.path))
    environment = os.environ | {"PYTHONPATH": paths, "KNNREG_COMPILE": "wait"}
    nowhere = subprocess.DEVNULL
    with suppress(OSError):  # then the jobs compile for themselves, once that pays
        if claim.exists() and abs(time.time() - claim.stat().st_mtime) < CLAIM:
            return
        claim.touch()
        process = subprocess.Popen(
            command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment
        )
        waiter = threading.Thread(target=process.wait, daemon=True)
        waiter.start()
        _started[kind] = time.monotonic(), waiter


def has_ended(kind: str, stem: str) -> bool:
    """Then a kernel that is still missing is a rarer one, such as a rule's, and will not come."""
    return os.path.exists(f"{stem} {kind}.ended")


def finish(kind: str) -> None:
    """Wait for a rehearsal that is well under way."""
    since, waiter = _started.get(kind, (0.0, None))
    if waiter is not None and waiter.is_alive() and time.monotonic() - since > HEAD_START:
        warmup.announce()
        waiter.join(warmup.COMPILING)


def fit_a_surface() -> None:
    """A job that compiles these for itself starts with `krige`, so that comes last."""
    from knnreg.search.kernels import kriging

    def covariance() -> kriging.Covariance:
        return kriging.Covariance(np.ones(1), np.ones(1), np.ones(1), np.ones(4))

    def sites() -> kriging.Sites:
        return kriging.Sites(np.ones((1, 1)), np.ones((1, 1)), np.zeros((1, 1), np.int64))

    pulls, room = np.ones((1, 2)), kriging.room_for(sites())
    kriging.differentiate(covariance(), sites(), pulls, pulls, (covariance(), sites()), room)
    kriged = kriging.Kriged(np.empty((1, 1)), np.empty((1, 1)), np.empty(1))
    kriging.krige(covariance(), sites(), np.ones((1, 1)), np.ones((1, 1)), kriged, room)


def search(algorithm: str, p: float) -> None:
    """A job that waits for these ends with the merge's kernel, so that comes first."""
    from knnreg.distance.minkowski import NUMBER, Metric
    from knnreg.distance.space import QueryPoints
    from knnreg.search.contract import Quota, Space
    from knnreg.search.merge import merge
    from knnreg.search.planner import Planner

    columns = 1 if algorithm == "line" else 8
    points = np.random.default_rng(0).random((2000, columns))
    zeros = np.zeros(columns)
    metric = Metric(p, np.full(columns, NUMBER), zeros + 1, zeros, zeros, zeros, np.empty(0))
    space = Space(points, metric, zeros > 0)
    queries = QueryPoints(points, metric.factors[None])
    quota = Quota(np.ones(len(points)))
    merge(space, queries, quota, np.arange(len(points)), np.arange(len(points)))
    for each in ["auto"] if algorithm == "line" else [algorithm, "brute"]:
        Planner(space, each).neighborhoods(queries, quota, 1)


def rehearse(kind: str) -> None:
    if kind == warmup.SURFACES:
        return fit_a_surface()
    warmup.LOADING = 0.0
    algorithm, p = kind.split()
    return search(algorithm, float(p))


if __name__ == "__main__":
    _, wanted, prefix = sys.argv
    if wanted != warmup.SURFACES and hasattr(os, "nice"):  # NumPy stands in for the others
        os.nice(19)
    rehearse(wanted)
    Path(f"{prefix} {wanted}.ended").touch()
