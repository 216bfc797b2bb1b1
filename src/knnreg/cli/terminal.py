"""Everything that reaches the screen: notes, progress and tables."""

import codecs
import io
import os
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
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


class _Bar:
    def __init__(self, label: str, total: int | None) -> None:
        self.label, self.total, self.completed = label, total, 0
        self.since, self.ended = time.monotonic(), threading.Event()

    def advance(self, steps: int = 1) -> None:
        self.completed += steps

    def draw_until_ended(self) -> None:
        if self.ended.wait(PATIENCE):
            return
        from rich.console import Console
        from rich.live import Live

        _accept_any_text(sys.stderr)
        console = Console(stderr=True)
        with Live(
            get_renderable=self._line, console=console, transient=True, redirect_stdout=False
        ):
            self.ended.wait()

    def _line(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        amount = f"{self.completed:,} rows" if self.completed else ""
        if self.total:
            amount = f"{min(self.completed / self.total, 1):.0%}"
        line = Table.grid(padding=(0, 1))
        bar = ProgressBar(self.total, self.completed, width=30)
        line.add_row(self.label, bar, amount, f"{time.monotonic() - self.since:.0f} s")
        return line


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yields a function that advances a bar. With no `total`, its steps are rows.

    It shows only on a terminal, and only for long work.
    """
    if not sys.stderr.isatty():
        yield lambda steps=1: None
        return
    bar = _Bar(label, total)
    drawing = threading.Thread(target=bar.draw_until_ended, daemon=True)
    drawing.start()
    try:
        yield bar.advance
    finally:
        bar.ended.set()
        drawing.join()


def reading(path: str) -> AbstractContextManager[Any]:
    """No bar is drawn over what is being typed."""
    return nullcontext() if path == "-" and sys.stdin.isatty() else progress("Reading")
