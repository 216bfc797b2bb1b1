"""Tuning on first use, on wide and tied tables, and on shards; and many calls of `partial_fit`."""

import os
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from tables import parser, read_table
from timing import peak_megabytes, timed

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV
from knnreg.distributed import DaskKNeighborsRegressor

CATBOOST = """
import sys, pandas, catboost
X = pandas.read_csv(sys.argv[1])
y = X.pop("y")
catboost.CatBoostRegressor(verbose=False, allow_writing_files=False, cat_features=["c"]).fit(X, y)
"""


def tuning(X, y):
    return timed(lambda: KNeighborsRegressorCV().fit(X, y))[0]


def wait_for_rehearsals(folder):
    """They go on compiling after the command that started them has ended."""
    while len(list(folder.rglob("*.begun"))) > len(list(folder.rglob("*.ended"))):
        time.sleep(0.2)


def first_use(random, _):
    """The medians of five rounds, each from an empty cache."""
    table = pd.DataFrame(random.random((3000, 4))).add_prefix("x")
    table["c"] = random.choice(list("abcde"), 3000)
    table["y"] = table.x0 * table.x1 + (table.c == "a") + random.normal(size=3000) / 10
    rounds = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            table.to_csv(path := Path(folder, "table.csv"), index=False)
            environment = os.environ | {"NUMBA_CACHE_DIR": folder, "KNNREG_COMPILE": ""}
            run = partial(subprocess.run, env=environment, check=True, capture_output=True)
            fit = [sys.executable, "-m", "knnreg", "fit", path, "-t", "y", "-o", f"{path}.knn"]
            cold = timed(partial(run, fit))[0]
            wait_for_rehearsals(Path(folder))
            script = [sys.executable, "-c", CATBOOST, path]
            rounds.append([cold, *(timed(partial(run, each))[0] for each in (fit, script))])
            wait_for_rehearsals(Path(folder))
    cold, warm, peer = np.median(rounds, axis=0)
    print(f"first use: {cold:.1f} s, and {warm:.1f} s once compiled; CatBoost {peer:.1f} s")


def wide(random, _):
    for columns in (1000, 20_000):
        X = random.normal(size=(100, columns))
        work = partial(tuning, X, 3 * X[:, 0] + X[:, 1] + random.normal(size=100))
        megabytes = peak_megabytes(work)
        print(f"100 x {columns:,}: {work():.1f} s, {megabytes:.0f} MB more")


def ties(random, _):
    tied = pd.DataFrame({name: random.choice(list("pqrs"), 100_000) for name in "ab"})
    y = 2 * (tied.a == "p") + (tied.b == "q") + random.normal(size=100_000)
    for name, X in (("tied", tied), ("distinct", tied.assign(c=random.random(100_000)))):
        model = KNeighborsRegressor(10).fit(X, y)
        interval = timed(partial(model.predict_interval, X[:1000]))[0]
        print(
            f"{name} rows: tuning {tuning(X, y):.1f} s, a stated model's intervals {interval:.2f} s"
        )


def parts(random, _):
    def add(calls):
        model = KNeighborsRegressor()
        for call in range(calls):
            model.partial_fit({"c": [f"{call}-{i}" for i in range(100)]}, random.random(100))
        model.predict({"c": ["0-0"]})

    times = [timed(partial(add, calls))[0] for calls in (100, 1000)]
    print(f"partial_fit with new levels: 100 calls {times[0]:.2f} s, 1,000 calls {times[1]:.2f} s")


def shards(random, folder):
    X, y, categorical, *_ = read_table(folder, "flights")
    test, train = np.split(random.permutation(len(y)), [5000])
    rows, targets = X.iloc[train].reset_index(drop=True), pd.Series(y[train])
    local = KNeighborsRegressorCV(categorical=categorical).fit(rows, targets)
    sharded = DaskKNeighborsRegressor(None, learn=True, categorical=categorical)
    sharded.fit(*(dd.from_pandas(each, npartitions=4) for each in (rows, targets)))
    ours, theirs = (model.evaluate(X.iloc[test], y[test]) for model in (sharded, local))
    print(f"flights on shards: {ours.rmse / theirs.rmse:.3f} of one machine's RMSE", end="")
    print(f", and intervals cover {ours.coverage:.1%}")


def main():
    options, random = parser(__doc__).parse_args(), np.random.default_rng(0)
    tuning(random.random((3000, 3)), random.random(3000))
    for case in (first_use, wide, ties, parts, *([shards] if options.data else [])):
        if re.search(options.only, case.__name__):
            case(random, options.data)


if __name__ == "__main__":
    main()
