"""Keeps BLAS to one thread while we fit.

Our matrices are small. NumPy and SciPy each bring a pool of threads that spin between calls, and
with ours beside them a fit takes up to three times as long.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_callers = 0  # the limit is the whole process's, so the last to leave lifts it
_limit: Any = None


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (so that its BLAS is found too)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _callers, _limit
    controller = _controller()
    with _lock:
        _limit = _limit if _callers else controller.limit(limits=1, user_api="blas")
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.restore_original_limits()
