"""Which columns matter, in words."""

from collections.abc import Iterator, Sequence

from knnreg.errors import counted, listing, quoted
from knnreg.evaluation.importance import Importance
from knnreg.render.document import Block, Grid, Heading

MOST_SHOWN = 15


def growth_in_words(growth: float) -> str:
    return f"{growth:+,.0%}" if growth >= 0.005 else "none"


def importance_blocks(importances: Sequence[Importance]) -> Iterator[Block]:
    if not importances:
        return
    rows = [[name, growth_in_words(growth)] for name, growth in importances[:MOST_SHOWN]]
    if rest := importances[MOST_SHOWN:]:
        most = growth_in_words(rest[0].growth)
        rows.append(
            [counted(len(rest), "other column"), most if most == "none" else f"up to {most}"]
        )
    yield Heading("Which columns matter")
    yield Grid(["column", "growth in RMSE when it is scrambled"], rows)


def telltale_caution(names: Sequence[str]) -> Iterator[str]:
    if names:
        yield (
            f"{listing([*map(quoted, names)])} {'each ' if len(names) > 1 else ''}alone "
            f"predict{'' if len(names) > 1 else 's'} the target almost perfectly. A column that is "
            "worked out from the target, or known only after it, must be left out."
        )
