"""Runs the command, within this process or as one of its own."""

import contextlib
import io
import signal
import subprocess
import sys
from typing import NamedTuple

import pytest

from knnreg.cli.main import main


class Result(NamedTuple):
    code: int
    out: str
    err: str


def run(*arguments, fails=False, stdin=b"", process=False, **options):
    arguments = [str(each) for each in arguments]
    if process:
        done = subprocess.run(
            [sys.executable, "-m", "knnreg", *arguments],
            input=stdin,
            capture_output=True,
            **options,
        )
        result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    else:
        out = io.TextIOWrapper(io.BytesIO(), "utf-8")
        err = io.StringIO()
        handler = signal.getsignal(signal.SIGTERM)
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
        ):
            patch.setattr(sys, "argv", ["knnreg", *arguments])
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            with pytest.raises(SystemExit) as ended:
                main()
        signal.signal(signal.SIGTERM, handler)
        out.flush()
        result = Result(ended.value.code, out.buffer.getvalue().decode(), err.getvalue())
    assert "Traceback" not in result.err
    assert fails is None or bool(result.code) == fails, result.err
    return result
