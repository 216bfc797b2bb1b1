"""The columns as a reader counts them: a place's latitude and longitude are one."""

from collections.abc import Sequence
from dataclasses import dataclass

from knnreg.arrays import Floats
from knnreg.tables.schema import Schema


@dataclass(frozen=True)
class Fields:
    """A field is known by its first column. Arrays still have an entry for every column."""

    schema: Schema
    place: Sequence[int] = ()

    @property
    def columns(self) -> list[int]:
        return [j for j in range(len(self.schema)) if j not in self.place[1:]]

    def members(self, column: int) -> Sequence[int]:
        return self.place if column in self.place else [column]

    def title(self, column: int) -> str:
        return ", ".join(map(self.schema.title, self.members(column)))

    def pooled(self, parts: Floats) -> Floats:
        """With the longitude's part, on the last axis, moved to the latitude."""
        return self._dealt(parts, [1, 0])

    def halved(self, parts: Floats) -> Floats:
        """With a place's part dealt evenly to its columns."""
        return self._dealt(parts, [0.5, 0.5])

    def _dealt(self, parts: Floats, shares: list[float]) -> Floats:
        if self.place:
            parts = parts.copy()
            parts[..., self.place] = parts[..., self.place].sum(axis=-1, keepdims=True) * shares
        return parts
