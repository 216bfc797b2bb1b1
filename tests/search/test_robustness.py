"""The search survives fork, threads, Ctrl-C, a read-only install and a plain processor."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from paths import forced

import knnreg
from knnreg import KNeighborsRegressor

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
SETUP = """
import sys, numpy as np
from knnreg.model import Model
from knnreg.settings import Settings
from knnreg.tables.dataset import Examples, Reading, read_dataset
def fit(rows, columns, **settings):
    X = np.random.default_rng(0).random((rows, columns))
    data = read_dataset(Examples(X, X[:, 0]), Reading())
    return Model.fit(data, Settings(n_neighbors=1, **settings)), X
def predict(model, X):
    return model.answer(model.queries(X), Model.predictions).required()[0]
"""


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", SETUP + script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_small_jobs_do_not_load_the_compiler():
    assert (
        python(
            "model, X = fit(500, 4); predict(model, X); print({'numba', 'sklearn', 'scipy'} & "
            "set(sys.modules))"
        )
        == "set()\n"
    )


def test_calls_from_several_threads_share_one_model():
    random = np.random.default_rng(0)
    X, Q = random.random((20_000, 6)), random.random((8, 2000, 6))
    with forced("auto"), ThreadPoolExecutor(8) as pool:
        model = KNeighborsRegressor().fit(X, X[:, 0])
        together = list(pool.map(model.predict, Q))
        np.testing.assert_array_equal(
            together, [KNeighborsRegressor().fit(X, X[:, 0]).predict(each) for each in Q]
        )


@posix
def test_a_forked_child_can_predict():
    script = """
import os
model, X = fit(60_000, 3, n_jobs=2)
predict(model, X)
if os.fork() == 0:
    models = model, fit(60_000, 3, n_jobs=2)[0]
    os._exit(int(any((predict(each, X) != X[:, 0]).any() for each in models)))
print(os.wait()[1])
"""
    assert python(script) == "0\n"


@posix
def test_ctrl_c_stops_a_long_search_and_leaves_the_model_usable():
    script = """
model, X = fit(400_000, 40, p=1, algorithm="brute", n_jobs=2)
predict(model, X[:200])
print("ready", flush=True)
try:
    predict(model, np.random.default_rng(1).random(X.shape))  # for several minutes
except KeyboardInterrupt:
    print((predict(model, X[:9]) == X[:9, 0]).all())
"""
    with subprocess.Popen(
        [sys.executable, "-c", SETUP + script],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "True\n"
        finally:
            process.kill()


def test_a_read_only_install_on_a_processor_with_no_special_instructions(tmp_path):
    # A file where each cache folder would go keeps even root from writing there.
    shutil.copytree(
        Path(knnreg.__file__).parent,
        tmp_path / "knnreg",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    blocked = str(tmp_path / "knnreg" / "py.typed" / "cache")
    script = """
import knnreg
from knnreg.search.kernels.integers import DIGITS
model, X = fit(20_000, 24, algorithm="brute")
Q = np.random.default_rng(1).random((2000, 24))
nearest = [np.square(X - query).sum(axis=1).argmin() for query in Q[:100]]
print(knnreg.__file__, DIGITS, (predict(model, Q)[:100] == X[nearest, 0]).all())
"""
    out = python(
        script,
        PYTHONPATH=str(tmp_path),
        HOME=blocked,
        XDG_CACHE_HOME=blocked,
        NUMBA_CACHE_DIR=blocked,
        NUMBA_CPU_NAME="generic",
    )
    assert out == f"{tmp_path / 'knnreg' / '__init__.py'} 2 True\n"
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_index_turns_to_float64_when_float32_cannot_tell_rows_apart():
    random = np.random.default_rng(0)
    X = random.random((20_000, 3)) + 1e9 * random.integers(0, 2, (20_000, 1))
    with forced("kd_tree"):
        model = KNeighborsRegressor(1, algorithm="kd_tree").fit(X, X[:, 0])
        np.testing.assert_array_equal(model.predict(X), X[:, 0])
    assert model._model.index.searcher._index.current.precision is np.float64
