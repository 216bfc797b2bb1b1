"""Collects the answers to a question, in the order of the queries."""

from dataclasses import dataclass, field

import numpy as np

from knnreg.arrays import Array, Ints
from knnreg.errors import NoExposureError, QueryError
from knnreg.neighbors.nearby import ANY, Batch, Nearby, Question

TOO_FEW = "There are too few comparable rows for {query}: "


@dataclass
class Answers:
    """A query with no answer is not an error here. Whoever needs every one asks for them so."""

    arrays: list[Array]
    failures: list[QueryError] = field(default_factory=list)  # the first of each chunk

    @classmethod
    def blank(cls, size: int, question: Question) -> "Answers":
        return cls([blank[None].repeat(size, axis=0) for blank in question.blanks])

    def required(self) -> list[Array]:
        if self.failures:
            raise min(self.failures, key=lambda failure: failure.query)
        return self.arrays

    def include(self, part: "Answers", positions: Ints) -> None:
        """The answers for the queries at these positions."""
        for array, values in zip(self.arrays, part.arrays, strict=True):
            array[positions] = values
        self.failures += [each.at(int(positions[each.query])) for each in part.failures]

    def comparable(self, batch: Batch) -> Batch:
        """Without the queries that have nothing to compare."""
        blank = batch.encoder.blank(batch.points)
        if blank is None:
            return batch
        self._fail(TOO_FEW + "it has no value to compare.", batch.positions[blank])
        return batch.take(np.flatnonzero(~blank))

    def too_few(self, positions: Ints, least: float) -> None:
        if least == ANY and len(positions):
            self._fail(TOO_FEW + "none passes the rules.", positions)
        elif least and len(positions):
            self._fail(TOO_FEW + f"fewer than {least:,} can be compared with it.", positions)

    def record(self, nearby: Nearby, question: Question) -> None:
        neighbors, batch, least = nearby.neighbors, nearby.batch, question.search.least
        if least and not (enough := neighbors.hold(least)).all():
            self.too_few(batch.positions[neighbors.queries[~enough]], least)
            neighbors = neighbors.keeping(neighbors.segments.spread(enough))
        while len(neighbors.queries):
            try:
                results = question.read(nearby._replace(neighbors=neighbors))
            except NoExposureError as error:
                self._fail(error.template, batch.positions[list(error.rows)])
                exposed = ~np.isin(neighbors.queries, error.rows)
                neighbors = neighbors.keeping(neighbors.segments.spread(exposed))
                continue
            except QueryError as error:
                raise error.at(int(batch.positions[error.query])) from None
            for array, values in zip(self.arrays, results, strict=True):
                if batch.copies is None:
                    array[batch.positions.take(neighbors.queries)] = values
                else:
                    repeats, positions = batch.copies.rows_at(neighbors.queries)
                    array[positions] = repeats.spread(values)
            return

    def _fail(self, template: str, positions: Ints) -> None:
        self.failures.append(QueryError(template, int(positions.min())))
