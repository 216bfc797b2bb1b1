"""A job waits for the compiler only when that pays; another process does the rest."""

import os
import subprocess
import sys

import pytest

from knnreg.search import rehearsal, warmup
from knnreg.search.kernels import jit  # noqa: F401  (so that even small jobs try the kernels)


@pytest.fixture
def started(monkeypatch):
    """The kinds for which a rehearsal is asked, in a process that has spent nothing yet."""
    kinds = []
    monkeypatch.delenv("KNNREG_COMPILE")
    monkeypatch.setattr(warmup, "_spent", type(warmup._spent)(float))
    monkeypatch.setattr(rehearsal, "start", lambda kind, _: kinds.append(kind))
    return kinds


def waits(seconds):
    with warmup.trying_kernels(seconds, "kd_tree 2.0"):
        warmup.before_compiling("cache")
        return True
    return False


def test_a_small_job_neither_waits_nor_starts_anything(started):
    assert not waits(0.1)
    assert not started


def test_a_middling_job_carries_on_until_such_jobs_have_cost_as_much_as_the_wait(started):
    assert [waits(3) for _ in range(3)] == [False, False, True]
    assert set(started) == {"kd_tree 2.0"}


def test_a_large_job_waits(started):
    assert waits(60)


def test_a_kernel_that_the_rehearsal_did_not_bring_is_waited_for(started, monkeypatch):
    monkeypatch.setattr(rehearsal, "has_ended", lambda *_: True)
    assert not waits(0.1)
    assert waits(3)
    assert not started


def test_no_process_is_started_against_the_users_wish(started, monkeypatch):
    monkeypatch.setenv("KNNREG_COMPILE", "wait")
    assert waits(3)
    assert not started


def test_a_program_that_is_not_an_interpreter_is_not_run_again(started, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/app/valuer")
    assert waits(3)
    assert not started


def test_another_process_fills_the_cache_and_only_one_does(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(rehearsal, "_started", {})
    stem = str(tmp_path / "kernels")
    rehearsal.start(warmup.SURFACES, stem)
    first = rehearsal._started[warmup.SURFACES]
    rehearsal.start(warmup.SURFACES, stem)
    assert rehearsal._started[warmup.SURFACES] is first
    first[1].join(120)
    assert len(list(tmp_path.rglob("kriging.*.nbc"))) == 2
    assert rehearsal.has_ended(warmup.SURFACES, stem)


def test_a_cache_that_cannot_be_written_starts_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(rehearsal, "_started", {})
    rehearsal.start(warmup.SURFACES, os.fspath(tmp_path / "absent" / "kernels"))
    assert not rehearsal._started


def test_a_rehearsal_leaves_a_real_job_nothing_to_compile():
    script = """
import gc, numba, numpy as np
from knnreg import KNeighborsRegressor, KNeighborsRegressorCV
from knnreg.search import rehearsal
def versions():
    kernels = [each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher]
    return {(each, types) for each in kernels for types in each.overloads}
for kind in ("surfaces", "kd_tree 1.0", "line 1.0"):
    rehearsal.rehearse(kind)
rehearsed, X = versions(), np.random.default_rng(0).random((2100, 6)).round(2)
KNeighborsRegressor(p=1).fit(X[:, :1], X[:, 1]).predict(X[:, :1])
X[::7, 0] = np.nan
KNeighborsRegressorCV(p=1, categorical=[5]).fit(X[:200], X[:200, 1])
for algorithm in ("auto", "brute"):
    KNeighborsRegressor(p=1, missing="allow", algorithm=algorithm).fit(X, X[:, 1]).predict(X)
assert rehearsed and versions() == rehearsed, versions() - rehearsed
"""
    subprocess.run([sys.executable, "-c", script], check=True)
