"""How a command starts and ends."""

import atexit
import gc
import os
import signal
import sys

from knnreg.cli import terminal
from knnreg.cli.commands import app
from knnreg.errors import KnnregError, QueryError


def main() -> None:
    from knnreg.search.warmup import announcing

    announced: list[bool] = []

    def notice() -> None:
        if not announced:
            terminal.say("compiling for this machine; this happens once, and takes some seconds")
        announced.append(True)

    # Our garbage is arrays, which need no collector; its passes would add a tenth to a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # So that a request to stop, like Ctrl-C, removes any unfinished file.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        with announcing(notice):
            app(prog_name="knnreg", windows_expand_args=False)  # we expand globs ourselves
    except SystemExit as ending:
        if ending.code == 130:  # Typer's answer to Ctrl-C
            terminal.say("interrupted")
        raise
    except QueryError as error:
        _fail(str(error.in_command("query row {}".format, "row {}".format)))
    except KnnregError as error:
        _fail(error.command_message or str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(
            f"{error.filename}: {error.strerror}."
            if error.filename
            else f"{error.strerror or error}."
        )
    except MemoryError:
        _fail(
            "There is not enough memory. For a table larger than memory, use --workers or "
            "--scheduler."
        )


def _fail(message: str) -> None:
    terminal.say(f"error: {message}")
    sys.exit(1)
