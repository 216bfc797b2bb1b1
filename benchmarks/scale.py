"""Memory, and work that is larger than one process: streaming, shards and several workers."""

import json
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
from race import synthetic, warm_up
from tables import parser
from timing import best_time, timed

from knnreg import KNeighborsRegressor

LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def model_memory():
    """What a fitted and indexed model holds, over the float64 size of its X and y."""
    cases = [("uniform", columns, None) for columns in (1, 2, 8, 32)]
    for kind, columns, spread in [*cases, ("ratings", 8, None), ("clustered", 3, 1e7)]:
        X, y, Q = synthetic(kind, 200_000, columns, 20_000)
        if spread:  # so far apart that the index must turn to float64
            X, Q = (each + spread * (each[:, :1] > 0) for each in (X, Q))
        KNeighborsRegressor().fit(X, y).predict(Q)  # so that no compiling is counted
        tracemalloc.start()
        model = KNeighborsRegressor().fit(X, y)
        model.predict(Q)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        print(
            f"model on {kind} x {columns}{', far apart' * bool(spread)}: "
            f"{held / (X.nbytes + y.nbytes):.2f} of its data"
        )


def working_memory():
    X, y, Q = synthetic("uniform", 100_000, 4, 4_000_000)
    model = KNeighborsRegressor(10).fit(X, y)
    model.predict(Q[:10_000])
    for count in (250_000, 4_000_000):
        tracemalloc.start()
        predictions = model.predict(Q[:count])
        peak = tracemalloc.get_traced_memory()[1] - predictions.nbytes
        tracemalloc.stop()
        print(f"working memory for {count:,} queries: {peak / 2**20:.1f} MB")


PEAK = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "knnreg", *sys.argv[1:]], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def streaming():
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "table.csv"), Path(folder, "out.csv")
        X, y, Q = synthetic("uniform", 100_000, 4, 10_000_000)
        pl.DataFrame(X.round(5)).with_columns(y=y).write_csv(table)
        for count in (1_000_000, 10_000_000):
            pl.DataFrame(Q[:count].round(5)).write_csv(queries := Path(folder, "queries.csv"))
            command = [
                sys.executable,
                "-c",
                PEAK,
                "predict",
                table,
                queries,
                "-t",
                "y",
                "-k",
                "5",
                "-o",
                out,
            ]
            seconds, peak = timed(
                lambda command=command: json.loads(subprocess.check_output(command))
            )
            print(f"the command on {count:,} queries: peak {peak:.0f} MB, {seconds:.1f} s")


def _table(rows, chunk, seed):
    import dask.array as da

    X = da.random.default_rng(seed).random((rows, 8), chunks=(chunk, 8))
    return X, X.sum(axis=1)


def beyond_one_worker():
    from distributed import Client, LocalCluster

    from knnreg.distributed import DaskKNeighborsRegressor

    X, y = _table(16_000_000, 500_000, 0)
    with LocalCluster(n_workers=5, memory_limit="1100MB", **LOCAL) as cluster, Client(cluster):
        fitting, model = timed(lambda: DaskKNeighborsRegressor().fit(X, y))
        Q = np.random.default_rng(1).random((1000, 8))
        asking, predictions = timed(lambda: model.predict(Q))
    expected = (
        KNeighborsRegressor()
        .fit(X.compute(scheduler="threads"), y.compute(scheduler="threads"))
        .predict(Q)
    )
    np.testing.assert_allclose(predictions, expected, rtol=1e-9)
    print(
        f"{(X.nbytes + y.nbytes) / 1e6:,.0f} MB of rows on five workers of 1,100 MB: fit "
        f"{fitting:.1f} s, "
        f"index and 1,000 queries {asking:.1f} s"
    )


def two_workers():
    from distributed import Client, LocalCluster

    from knnreg.distributed import DaskKNeighborsRegressor

    Q, (X, y) = _table(400_000, 25_000, 1)[0], _table(2_000_000, 500_000, 0)
    whole = KNeighborsRegressor(10).fit(X.compute(), y.compute())
    seconds = {}
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, **LOCAL) as cluster, Client(cluster):
            for name, model in (
                ("sharded", DaskKNeighborsRegressor(10).fit(X, y)),
                ("copied", whole),
            ):
                lazy = model.predict(Q)
                lazy[:50_000].compute()
                seconds[name, workers] = best_time(lazy.compute)
    for name in ("sharded", "copied"):
        one, two = seconds[name, 1], seconds[name, 2]
        print(
            f"400,000 queries on 2,000,000 x 8, {name}: one worker {one:.1f} s, two {two:.1f} s, "
            f"{one / two:.2f} times as fast"
        )


if __name__ == "__main__":
    only = parser(__doc__).parse_args().only
    warm_up()
    for each in (model_memory, working_memory, streaming, beyond_one_worker, two_workers):
        if only in each.__name__:
            each()
