"""A result that prints as text, and shows as HTML in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from knnreg.render.document import Block
from knnreg.render.formats import render


class Printable(ABC):
    @abstractmethod
    def blocks(self) -> Sequence[Block]: ...

    def to_text(self, width: int = 80) -> str:
        return render(self.blocks(), "text", width)

    def to_markdown(self) -> str:
        return render(self.blocks(), "markdown")

    def to_latex(self, *, standalone: bool = True) -> str:
        """A whole document or, if not `standalone`, a part that needs amsmath."""
        return render(self.blocks(), "latex" if standalone else "latex part")

    def to_html(self) -> str:
        return render(self.blocks(), "html")

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()
