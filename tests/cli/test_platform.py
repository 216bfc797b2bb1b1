"""Odd terminals and a faulty compile cache do not fail the work."""

import errno
import io
import os
import signal
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from knnreg.cli.main import main
from knnreg.search.kernels.jit import kernel


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True

    def fileno(self):
        return 99


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("explain t.csv -t y -k 1 --at a=1 --at 高=3", "sqrt"),
        ("predict t.csv -t y -k 1", "prediction"),
        ("predict t.csv -t y -k 1 --format csv", "é"),
    ],
)
def test_a_cp1252_terminal_with_no_size(line, expected, tmp_path, monkeypatch):
    def no_size(*_):
        raise OSError(errno.EBADF, "The handle is invalid")

    (tmp_path / "t.csv").write_text("name,a,高,y\né,1,2,3\nb,2,4,5\nc,4,1,9\n", encoding="utf-8")
    out, err = Terminal(io.BytesIO(), "cp1252"), Terminal(io.BytesIO(), "cp1252")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path)
        patch.setattr(os, "get_terminal_size", no_size)
        patch.setattr(signal, "signal", lambda *_: None)
        patch.setattr(sys, "argv", ["knnreg", *line.split()])
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        with pytest.raises(SystemExit) as ended:
            main()
    out.flush()
    assert not ended.value.code, err.buffer.getvalue()
    assert expected in out.buffer.getvalue().decode("cp1252")


@pytest.fixture
def fresh_kernel(tmp_path, monkeypatch):
    """Makes the same kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def make():
        def double(x):
            return 2 * x

        return kernel(double)

    return make


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda content: content[:-40], lambda _: b"garbage" * 9]
)
def test_a_damaged_compile_cache_is_rebuilt(fresh_kernel, tmp_path, suffix, damage):
    fresh_kernel()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    assert fresh_kernel()(2) == 4
    rebuilt = fresh_kernel()
    assert rebuilt(3) == 6
    assert rebuilt.stats.cache_hits


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_compile_cache_that_cannot_be_written_is_done_without(fresh_kernel, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert fresh_kernel()(2) == 4
