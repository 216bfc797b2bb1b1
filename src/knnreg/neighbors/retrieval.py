"""One machine's work on a question: search a batch, lead from points to rows, and record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from knnreg.arrays import Floats
from knnreg.caching import cached
from knnreg.distance.encoder import Encoder
from knnreg.distance.space import QueryPoints
from knnreg.errors import QueryError
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.nearby import Batch, Question
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.queries import Queries
from knnreg.neighbors.rows import TrainingRows
from knnreg.search.contract import OPEN, Finder, Neighborhoods, Quota

Progress = Callable[[int], None]  # hears how many more queries are done


@dataclass(frozen=True)
class Retrieval:
    encoder: Encoder
    training: TrainingRows
    queries: Queries
    question: Question
    answers: Answers
    progress: Progress | None

    @cached
    def _barred(self) -> Floats | None:
        return self.queries.rule.left_out(counted=self.question.search.counted)

    def sample(self, some: slice) -> tuple[QueryPoints, Quota]:
        batch, quota = self._fetch(some)
        return batch.points, quota

    def answer(self, finder: Finder, some: slice) -> Iterator[None]:
        batch, quota = self._fetch(some)
        search = self.question.search
        errors = []
        for found in finder.find(batch.points, quota):
            served = [np.empty(0, int)]
            try:
                points = self._finite(found, batch)
                for nearby in self.training.at(points, batch, search):
                    self.answers.record(nearby, self.question)
                    served.append(nearby.neighbors.queries)
            except QueryError as error:  # queries come in any order; the earliest is reported
                errors.append(error)
            if sum(map(len, served)) < len(found.queries):
                unserved = np.setdiff1d(found.queries, np.concatenate(served))
                self.answers.too_few(batch.positions[unserved], search.least)
            if self.progress:
                self.progress(len(found.queries))
            yield
        if errors:
            raise min(errors, key=lambda error: error.query)
        if self.progress:  # the copies, and those with nothing to compare
            self.progress(some.stop - some.start - len(batch.positions))

    def _fetch(self, some: slice) -> tuple[Batch, Quota]:
        search, radius = self.question.search, self.question.search.radius
        distinct = self.training.duplicates is not None and np.ndim(radius) == 0
        batch = Batch.of(self.queries, some, self.encoder, distinct=distinct)
        batch = self.answers.comparable(batch)
        amounts = np.full(len(batch.positions), float(search.rows))
        if radius is not None:
            amounts[:] = self.encoder.searched(
                radius[batch.positions] if np.ndim(radius) else radius
            )
        elif self._barred is not None:
            amounts += self._barred[batch.positions]
        keys = self.training.keys
        gate = OPEN if keys is None else self.queries.rule.gate(keys, batch.values)
        return batch, Quota(amounts, radius is not None, self.training.point_counts, gate)

    def _finite(self, found: Neighborhoods, batch: Batch) -> Neighbors:
        """A row that shares no column with the query has no distance. Any other must have one."""
        distances = self.encoder.reported(found.distances)
        points = Neighbors(found.queries, found.segments, found.points, distances).answered()
        if distances.max(initial=0) < np.inf:
            return points
        finite, recipe = np.isfinite(distances), self.encoder.settings.recipe
        if recipe and not (recipe.shared and len(batch.points.blanks)):
            raise QueryError(
                "Distances from {query} overflow float64. Use smaller units, or a larger p.",
                int(batch.positions[points.segments.spread(points.queries)[~finite]].min()),
            )
        return points.keeping(finite)
