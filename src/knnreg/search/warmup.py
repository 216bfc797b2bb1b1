"""Decides when the kernels are worth waiting for.

Loading them takes about half a second, and compiling them, once for each install, several seconds.
So jobs run in NumPy until they have cost about as much as the load. After that a small job uses
any kernel that is ready or cached, but still never waits for one to compile.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

BUDGET = 0.5  # seconds

_spent: defaultdict[object, float] = defaultdict(float)
_declining: ContextVar[bool] = ContextVar("declining", default=False)
_notice: ContextVar[Callable[[], None] | None] = ContextVar("notice", default=None)


class NotCompiledError(Exception):
    """A small job reached a kernel that would have to be compiled."""


@contextmanager
def trying_kernels(seconds: float, kind: object = None) -> Iterator[bool]:
    """Whether to try the kernels on a job that NumPy would take this long over.

    If they are only worth it when compiled already, and are not, the block is left early. Each
    `kind` of distance has kernels of its own, and so has to earn them itself.
    """
    if _spent[kind] + seconds > BUDGET:
        _spent[kind] = 0.0
        yield True
        return
    _spent[kind] += seconds
    if "knnreg.search.kernels.jit" not in sys.modules:
        yield False
        return
    with if_compiled():
        yield True
        _spent[kind] -= seconds  # the kernels did the job


@contextmanager
def if_compiled() -> Iterator[None]:
    """The block is left at the first kernel that would have to be compiled."""
    token = _declining.set(True)
    try:
        with suppress(NotCompiledError):
            yield
    finally:
        _declining.reset(token)


def before_compiling() -> None:
    if _declining.get():
        raise NotCompiledError
    if notice := _notice.get():
        notice()


@contextmanager
def announcing(notice: Callable[[], None]) -> Iterator[None]:
    """Call `notice` before each kernel that has to be compiled."""
    token = _notice.set(notice)
    try:
        yield
    finally:
        _notice.reset(token)
