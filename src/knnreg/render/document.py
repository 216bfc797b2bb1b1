"""A document as a few kinds of block, which every format knows how to write."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias


class Formula(NamedTuple):
    """Arithmetic, written twice. It holds only numbers and signs, never a user's text."""

    text: str
    latex: str


Cell: TypeAlias = str | Formula


class Heading(NamedTuple):
    text: str


class Paragraph(NamedTuple):
    text: str
    formula: Formula | None = None  # follows the text
    tone: str = ""  # "result", "note" or "caution"


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: int = 1  # columns that are aligned left; the others hold numbers
    marked: Sequence[int] = ()  # rows to stress


Block: TypeAlias = Heading | Paragraph | Grid


class Notation(NamedTuple):
    times: str
    about: str
    dots: str
    root: str
    fraction: str
    square: str
    power: str
    largest: str

    def over(self, numerator: str, denominator: str) -> str:
        if self is TEXT:
            numerator, denominator = (
                f"({each})" if set(each[1:]) & set("+-×/ ") else each
                for each in (numerator, denominator)
            )
        return self.fraction.format(numerator, denominator)


TEXT = Notation("×", "≈", "…", "√({})", "{}/{}", "{}²", "{}^{}", "max({})")
LATEX = Notation(
    r" \times ",
    r"\approx",
    r"\dots",
    r"\sqrt{{{}}}",
    r"\frac{{{}}}{{{}}}",
    "{}^2",
    "{}^{{{}}}",
    r"\max({})",
)


def formula(write: Callable[[Notation], str]) -> Formula:
    return Formula(write(TEXT), write(LATEX))
