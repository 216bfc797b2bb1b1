"""The errors that a user can cause. All are `ValueError`s."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Self

LISTED = 10  # the most items that a message names
CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029\ud800-\udfff]")
NameRow = Callable[[int], str]
OPTIONS = {"n_neighbors": "-k", "k": "-k", "sample_weight": "--count"}


def option_for(setting: str) -> str:
    """The command's option for a setting, which may have a value, as in `missing="allow"`."""
    name, _, value = setting.replace('"', "").partition("=")
    return f"{OPTIONS.get(name, '--' + name.replace('_', '-'))} {value}".rstrip()


class KnnregError(ValueError):
    """Something in the data or the settings must change; the message says what."""

    command_message: str | None = None  # where the command spells a setting otherwise

    @classmethod
    def worded(cls, write: Callable[[Callable[[str], str]], str], *arguments: Any) -> Self:
        """`write` makes the message, given a function that spells a setting for its reader."""
        error = cls(write(str), *arguments)
        error.command_message = write(option_for)
        return error


class SettingError(KnnregError, TypeError):
    """A setting has no meaning, or contradicts the data or another setting."""


class DataError(KnnregError):
    """A table, a cell or a target cannot be used."""


class DataTypeError(DataError, TypeError):
    """The data is of a type that cannot be used."""


class QueryError(DataError):
    """One query has no answer.

    The message is a template with the fields `{query}` and `{rows}`, so that the command can speak
    of lines in a file where Python speaks of positions.
    """

    def __init__(self, template: str, query: int, rows: Sequence[int] = ()) -> None:
        super().__init__(template, query, rows)
        self.template, self.query, self.rows = template, query, rows

    def at(self, query: int) -> "QueryError":
        moved = type(self)(self.template, query, self.rows)
        moved.command_message = self.command_message
        return moved

    def in_command(self, name_query: NameRow, name_row: NameRow) -> DataError:
        return DataError(self._filled(self.command_message or self.template, name_query, name_row))

    def _filled(self, template: str, name_query: NameRow, name_row: NameRow) -> str:
        named = [name_row(row) for row in self.rows[:LISTED]]
        rows = listing(named) if len(self.rows) <= LISTED else ", ".join(named) + " and others"
        return template.replace("{rows}", rows).replace("{query}", name_query(self.query))

    def __str__(self) -> str:
        return self._filled(self.template, "query row {}".format, "row {}".format)


class TieError(QueryError):
    """Rows tie for the last of the k places, under `ties="error"`."""


class NoExposureError(QueryError):
    """Some queries, given as `rows`, have only neighbors with an exposure of 0."""


class ModelFileError(KnnregError):
    """A file is not a model that this release can open."""


class MissingExtraError(KnnregError, ImportError):
    """A feature needs a library that is not installed."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(
            f'{feature} needs the extra "{extra}". In knnreg\'s folder, run: pip install '
            f'".[{extra}]"'
        )


def listing(items: Sequence[str]) -> str:
    """Items for a message: "a, b and c", cut short if there are many."""
    shown = list(items[:LISTED])
    if rest := len(items) - len(shown):
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def quoted(name: object) -> str:
    """A column's name or a cell for a message: text in quotes, anything else as it prints."""
    text = str(name) if len(str(name)) <= 80 else str(name)[:77] + "..."
    return f'"{text}"' if isinstance(name, str) else text


def visible(text: str) -> str:
    """With control characters spelled out, so that none can act on a terminal or hide text."""
    return CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
