"""Keeps BLAS to one thread while ours are at work.

NumPy and SciPy each bring a pool of threads that spin between calls, and with ours beside them a
fit takes up to three times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_limiting = threading.Lock()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (so that its BLAS is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, and only the thread that set it can lift it.

    So a caller that finds it set leaves it alone.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()
