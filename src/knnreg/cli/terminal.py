"""Everything that reaches the screen: notes, progress and tables."""

import codecs
import io
import os
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from knnreg.errors import visible

PATIENCE = 1.0  # seconds before a progress bar appears
DEFAULT_COLUMNS = 100
PLAIN_SPELLINGS = {
    "\N{SQUARE ROOT}": "sqrt",
    "\N{GREEK CAPITAL LETTER PHI}": "Phi",
    "\N{GREEK SMALL LETTER PI}": "pi",
    "\N{MULTIPLICATION SIGN}": "x",
    "\N{ALMOST EQUAL TO}": "~",
    "\N{HORIZONTAL ELLIPSIS}": "...",
    "\N{SUPERSCRIPT TWO}": "^2",
}


def _spell_plainly(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    escaped = character.encode("ascii", "backslashreplace").decode()
    return PLAIN_SPELLINGS.get(character, escaped), error.start + 1


codecs.register_error("knnreg.plain", _spell_plainly)


def _accept_any_text(stream: IO[str]) -> None:
    """Characters that the stream's encoding lacks are spelled in ASCII from now on."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="knnreg.plain")


def say(text: str) -> None:
    """One line, unless a terminal would break it in the middle of a word."""
    line = f"knnreg: {visible(text)}"
    if sys.stderr.isatty():
        line = textwrap.fill(
            line,
            _columns(sys.stderr),
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    _accept_any_text(sys.stderr)
    print(line, file=sys.stderr, flush=True)


def width() -> int:
    return _columns(sys.stdout)


def _columns(terminal: IO[str]) -> int:
    try:
        return os.get_terminal_size(terminal.fileno()).columns or DEFAULT_COLUMNS
    except (OSError, ValueError):  # Windows' NUL says that it is a terminal, but has no size
        return DEFAULT_COLUMNS


def write(text: str) -> None:
    """In UTF-8 whatever the locale, like every file that we write, unless to a terminal."""
    if sys.stdout.isatty():
        _accept_any_text(sys.stdout)
        sys.stdout.write(text)
    else:
        sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


class _Screen:
    """Control characters in a cell must not reach a terminal, even as CSV."""

    def write(self, data: bytes) -> None:
        lines = ["\t".join(map(visible, line.split("\t"))) for line in data.decode().split("\n")]
        write("\n".join(lines))


def results_stream() -> Any:
    return _Screen() if sys.stdout.isatty() else sys.stdout.buffer


def show(blocks: Sequence[Any], columns: int = 100) -> None:
    from rich.console import Console

    from knnreg.render.formats import render, renderables

    if sys.stdout.isatty():
        _accept_any_text(sys.stdout)
        Console().print(*renderables(blocks), sep="\n")
    else:
        write(render(blocks, "text", columns) + "\n")


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Yields a function that advances a bar.

    It shows only on a terminal, and only for long work.
    """
    if not sys.stderr.isatty():
        yield lambda steps=1: None
        return
    from rich import progress as bars
    from rich.console import Console

    _accept_any_text(sys.stderr)
    amount = bars.TaskProgressColumn() if total else bars.TextColumn("{task.completed:,.0f} rows")
    columns = bars.TextColumn(label), bars.BarColumn(), amount, bars.TimeElapsedColumn()
    bar = bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task, timer = bar.add_task(label, total=total), threading.Timer(PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda steps=1: bar.advance(task, steps)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
