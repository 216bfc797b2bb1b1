"""How functions are compiled and cached."""

import contextlib
import functools
import gc
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from knnreg.search import warmup

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime (_nrt) there is no allocation, and no reference counting in hot loops.
OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
HELPER_OPTIONS = {**OPTIONS, "no_cpython_wrapper": True}
INLINE_OPTIONS = {**HELPER_OPTIONS, "forceinline": True}


def _digest_of_sources() -> str:
    here = Path(__file__).parent
    package = here.parents[1]
    others = [here.parent / "contract.py", package / "segments.py"]
    others += [package / "distance" / f"{name}.py" for name in ("minkowski", "rounding", "space")]
    sources = [*sorted(here.glob("*.py")), *others]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


_DIGEST = _digest_of_sources()


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time, so no fault in it may fail the work.

    Its files are pickles, and unpickling damaged bytes can raise an exception of any type.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Numba's own method first loads all that compiling needs, which takes as long again.
            loaded = self._load_overload(sig, target_context)
            # Two processes that save at the same moment may give one file to two signatures.
            return loaded if loaded.signature.args == tuple(sig) else None
        except Exception:
            return None  # so Numba compiles the kernel, and saves it over any damaged file

    def save_overload(self, sig: Any, data: Any) -> None:
        for _ in range(2):
            with contextlib.suppress(Exception):
                super().save_overload(sig, data)
                return
            # A damaged index stops every save, and a save that stopped halfway leaves the index
            # naming a file of other code. An empty index cures both.
            with contextlib.suppress(OSError):
                self.flush()


def kernel(function: Function) -> Function:
    """An entry point from Python, cached on disk where there is a folder to write to."""
    # Numba notices only changes to a kernel's own file; the name carries the other files.
    function.__qualname__ += f"_{_DIGEST}"
    compiled = numba.njit(nogil=True, **OPTIONS)(function)
    with contextlib.suppress(RuntimeError, OSError):  # raised when no cache folder is writable
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)


def prepared(compiled: Any, *arguments: Any) -> Callable[[], Any]:
    """A kernel bound to its arguments, whose types need then never be looked up again."""
    version = compiled.overloads.get(tuple(map(numba.typeof, arguments)))
    if version is None:
        raise warmup.NotCompiledError
    return functools.partial(version.entry_point, *arguments)


def _unspecialized(compiled: Any) -> Any:
    """Numba would compile it afresh for each constant, and each width of integer, it is given."""
    template = compiled.get_call_template
    types: Any = numba.types

    def general(kind: Any) -> Any:
        if type(kind) in (types.Tuple, types.UniTuple):
            return types.BaseTuple.from_types([general(each) for each in kind])
        return types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind)

    compiled.get_call_template = lambda args, kws: template(tuple(map(general, args)), kws)
    return compiled


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, _unspecialized(numba.njit(**HELPER_OPTIONS)(function)))


def inline(function: Function) -> Function:
    """A helper for hot loops, which costs no call."""
    return cast(Function, _unspecialized(numba.njit(**INLINE_OPTIONS)(function)))


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Numba raises this event only after it has looked in the cache and found nothing."""

    collecting = False

    def on_start(self, started: Any) -> None:
        dispatcher = started.data["dispatcher"]
        if dispatcher.py_func.__qualname__.endswith(_DIGEST):
            folder = dispatcher._cache.cache_path
            warmup.before_compiling(folder and str(Path(folder, _DIGEST)))
            self.collecting = gc.isenabled()
            gc.disable()  # collections would take a sixth of the time

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST) and self.collecting:
            self.collecting = False
            gc.enable()


event.register("numba:compile", _CompilationListener())
