"""The working, with a method for each form that it can take."""

from typing import Any

from knnreg.explain.working import Working
from knnreg.render.document import Block
from knnreg.render.printable import Printable
from knnreg.render.records import as_frame, as_json, as_record, neighbor_records
from knnreg.render.solution import solution, summary


class Explanation(Printable, Working):
    """How a prediction came about. It prints as text, and shows as HTML in a notebook.

    `prediction` and `neighbors` are for the largest k that was asked for; `by_k` has each.
    """

    @property
    def neighbors(self) -> list[dict[str, Any]]:
        """Nearest first. The weights add up to 1."""
        return neighbor_records(self, self.steps[-1], detailed=True)

    def to_dict(self) -> dict[str, Any]:
        return as_record(self)

    def to_json(self) -> str:
        return as_json(self)

    def to_frame(self, library: str = "pandas") -> Any:
        """The neighbors as a data frame of "pandas" or "polars", with their cells."""
        return as_frame(self, library)

    def blocks(self) -> list[Block]:
        return summary(self) if self.brief else solution(self)
