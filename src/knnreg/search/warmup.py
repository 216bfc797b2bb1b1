"""Decides when the kernels are worth waiting for.

Loading them takes about half a second, and compiling them, once for each install, about ten. So
jobs run in NumPy until they have cost about as much as the load. After that they use any kernel
that is ready or cached. One that is not is compiled by another process, while NumPy carries on.
A job waits for the compiler only once NumPy has cost, or would cost, as much as that wait.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

LOADING, COMPILING = 0.5, 8.0  # seconds
SURFACES = "surfaces"

_spent: defaultdict[str | None, float] = defaultdict(float)
_declining: ContextVar[bool] = ContextVar("declining", default=False)
_wanted: ContextVar[str | None] = ContextVar("wanted", default=None)
_notice: ContextVar[Callable[[], None] | None] = ContextVar("notice", default=None)


class NotCompiledError(Exception):
    """A job that will not wait reached a kernel that would have to be compiled."""


@contextmanager
def trying_kernels(seconds: float, kind: str | None = None) -> Iterator[bool]:
    """Whether to try the kernels on a job that NumPy would take this long over.

    If they are only worth it when compiled already, and are not, the block is left early. Each
    `kind` (see `rehearsal.py`) has to earn its own kernels. Those of no kind are quick to compile.
    """
    _spent[kind] += seconds
    earned = _spent[kind] > LOADING
    if not earned and "knnreg.search.kernels.jit" not in sys.modules:
        yield False
        return
    aside = kind if earned and _may_compile_aside() else None
    waiting = _spent[kind] > (COMPILING if aside else LOADING)
    with _setting(_wanted, aside), _setting(_declining, not waiting), suppress(NotCompiledError):
        yield True
        _spent[kind] = 0.0 if waiting else _spent[kind] - seconds  # the kernels did the job


def expect_surfaces() -> None:
    """NumPy cannot fit them, so their kernels are compiled while the work before them is done."""
    from knnreg.search.rehearsal import fit_a_surface

    with if_compiled(SURFACES if _may_compile_aside() else None):
        fit_a_surface()


@contextmanager
def if_compiled(aside: str | None = None) -> Iterator[None]:
    """The block is left at the first kernel that would have to be compiled."""
    with _setting(_wanted, aside), _setting(_declining, True), suppress(NotCompiledError):
        yield


@contextmanager
def announcing(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` before each kernel that a job waits for."""
    with _setting(_notice, notice):
        yield


def before_compiling(stem: str | None) -> None:
    """`stem` names this version of the kernels in their cache, if they have one."""
    declining = _declining.get()
    if stem and (kind := _wanted.get()):
        from knnreg.search import rehearsal

        if rehearsal.has_ended(kind, stem):
            declining = False
        else:
            rehearsal.start(kind, stem)
    if declining:
        raise NotCompiledError
    announce()


def announce() -> None:
    if notice := _notice.get():
        notice()


def _may_compile_aside() -> bool:
    """In a frozen or embedded program, the executable is not an interpreter."""
    interpreter = os.path.basename(sys.executable or "").lower().startswith("python")
    return interpreter and os.environ.get("KNNREG_COMPILE") != "wait"


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
