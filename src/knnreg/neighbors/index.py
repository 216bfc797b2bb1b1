"""Maps a function over the neighbors of batches of queries."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from knnreg.arrays import Array, Flags, Floats, Ints
from knnreg.caching import cached
from knnreg.distance.duplicates import Duplicates, collapse
from knnreg.distance.encoder import Encoder, training_row
from knnreg.distance.pairwise import measure_for
from knnreg.distance.summary import ArraySummary, Summary
from knnreg.errors import DataError, NoExposureError, SettingError, listing, quoted
from knnreg.neighbors.answers import Answers
from knnreg.neighbors.nearby import Batch, Nearby, Question, Search
from knnreg.neighbors.neighbors import Neighbors
from knnreg.neighbors.queries import NO_RULE, Queries, Rule
from knnreg.neighbors.retrieval import Progress, Retrieval
from knnreg.neighbors.rows import TrainingRows
from knnreg.search.contract import Job, Searcher, Space
from knnreg.search.graph import Approximation, Graph
from knnreg.search.measured import Measured
from knnreg.search.planner import TREES, Planner
from knnreg.tables.cells import objects
from knnreg.tables.dataset import Dataset
from knnreg.tables.row_labels import find_labels, listed_labels
from knnreg.tables.schema import ALL

Piece = TypeVar("Piece")

RADIUS_GUESS = 64  # points within a radius, for sizing the first chunk
CROWD = 400  # rows at one point
FIRST = np.zeros(1, np.intp)


class NeighborIndex(ABC):
    encoder: Encoder
    data: Dataset  # the training rows or, where no machine holds them all, a sample
    size: int  # the number of training rows
    total: float  # of their counts
    lowest: Floats  # of each target
    summary: Summary  # of their columns
    graph: Graph | None = None  # if the search is approximate

    @abstractmethod
    def map(
        self,
        queries: Queries,
        question: Question,
        n_jobs: int | None = None,
        progress: Progress | None = None,
    ) -> Answers:
        """The question is read on the threads, or the workers, that do the search."""

    @abstractmethod
    def left_out(self, size: int, seed: int, *, quick: bool = False) -> tuple[Dataset, Queries]:
        """About this many training rows, and the same as queries that may not use themselves."""

    def rows_named(self, labels: Any) -> Ints:
        """The training rows with these labels, or with these positions if they have none."""
        wanted = listed_labels(labels)
        rows, found = self.find_labels(wanted)
        if not found.all():
            unknown = listing([quoted(each) for each in wanted[~found][:20].tolist()])
            raise DataError(f"No training row has the id {unknown}.")
        return rows

    def find_labels(self, wanted: Array) -> tuple[Ints, Flags]:
        """The rows that have any of them, and which of them some row has."""
        return find_labels(self.data.row_labels, wanted)

    def leaving_out(self, rows: Ints) -> Queries:
        """Some training rows as queries that may not use themselves."""
        raise DataError("A sharded model has no leave-one-out. Give the rows to predict.")

    def gather(
        self,
        queries: Queries,
        search: Search,
        function: Callable[[Nearby], Piece],
        n_jobs: int | None = None,
    ) -> list[Piece]:
        """What the function gives for each chunk of queries. Those with too few rows are errors."""

        def read(nearby: Nearby) -> tuple[Any]:
            return (objects([function(nearby)]).repeat(len(nearby.neighbors.queries)),)

        answers = self.map(queries, Question(search, read, [np.array(None)]), n_jobs)
        (pieces,) = answers.required() if search.least else answers.arrays
        return list({id(piece): piece for piece in pieces if piece is not None}.values())


@dataclass
class LocalIndex(NeighborIndex):
    """All the training rows, on this machine."""

    encoder: Encoder
    training: TrainingRows
    searcher: Searcher
    graph: Graph | None = None

    def __post_init__(self) -> None:
        self.data = self.training.data
        self.size, self.total = len(self.data), self.data.total
        self._narrowed: tuple[Ints, LocalIndex] | None = None

    @classmethod
    def build(
        cls,
        data: Dataset,
        encoder: Encoder,
        points: Any,
        algorithm: str = "auto",
        approximation: Approximation | None = None,
        excluded: Ints | None = None,
    ) -> "LocalIndex":
        """The `approximation` is for "hnsw". Under a rule, the search is always exact."""
        rule, keys = Rule(encoder.conditions, excluded), None
        duplicates, geometry = None, encoder.geometry
        if rule.narrows:
            keys = rule.keys(data.values)
            algorithm = "auto" if algorithm == "hnsw" else algorithm
        if not (encoder.sparse or encoder.reading.distances):
            points, keys, duplicates = _distinct(points, keys, always=algorithm == "hnsw")
        training = TrainingRows(data, duplicates, keys)
        if geometry is None:
            return cls(encoder, training, _searcher_of_rows(encoder, points, algorithm))
        space = Space(points, geometry.metric, geometry.gappy)
        if algorithm != "hnsw" or approximation is None:
            return cls(encoder, training, Planner(space, algorithm))
        from knnreg.search.hnsw import Hnsw

        searcher = Hnsw(space, approximation)
        return cls(encoder, training, searcher, searcher.graph)

    @cached
    def lowest(self) -> Floats:
        return self.data.targets.min(axis=1)

    @cached
    def summary(self) -> Summary:
        return ArraySummary(self.data.values, self.data.counts)

    def left_out(self, size: int, seed: int, *, quick: bool = False) -> tuple[Dataset, Queries]:
        rows = self.data.sample(size, np.random.default_rng(seed), quick=quick)
        return self.data.take(rows), self.leaving_out(rows)._replace(rough=True)

    def leaving_out(self, rows: Ints) -> Queries:
        values, counts = self.data.values, self.data.counts
        return Queries(
            len(rows),
            lambda some: values[rows[some]],
            lambda position: training_row(int(rows[position])),
            Rule(own=rows, own_counts=None if counts is None else counts[rows]),
        )

    def map(
        self,
        queries: Queries,
        question: Question,
        n_jobs: int | None = None,
        progress: Progress | None = None,
    ) -> Answers:
        if queries.rough and question.search.singly and self.training.duplicates is not None:
            return self._map_roughly(queries, question, n_jobs)
        queries = queries.under(self.encoder.conditions)
        rule, question = queries.rule, question.under(queries.rule)
        index = self if rule.excluded is None else self._without(rule.excluded)
        search = question.search
        training = index.training if search.counted else index.training.uncounted
        if queries.size == 1 and rule is NO_RULE and search.radius is None:
            values = queries.values(ALL)
            if answers := self._one(values, queries, question, training):
                return answers
            queries = queries._replace(values=lambda _: values)
        if rule.own is not None and queries.points is None and not queries.altered:
            queries = queries._replace(points=self.encoder.left_out(self.data, rule.own))
        answers = Answers.blank(queries.size, question)
        k, spare_points = RADIUS_GUESS, 0
        if search.radius is None:
            rows = search.rows if rule.own is None else search.rows + 1
            k = training.points_for(rows)
            spare_points = k - training.points_for(rows - search.spare) if search.spare else 0
        work = Retrieval(self.encoder, training, queries, question, answers, progress)
        job = Job(
            queries.size,
            k,
            work.answer,
            work.sample,
            n_jobs,
            search.spare,
            rule.narrows,
            spare_points,
        )
        index.searcher.run(job)
        return answers

    def _map_roughly(self, queries: Queries, question: Question, n_jobs: int | None) -> Answers:
        """Queries that leave nothing out are equal, and so are answered once."""
        assert queries.rule.own is not None
        crowded = self.training.twins(queries.rule.own) >= CROWD
        answers = Answers.blank(queries.size, question)
        for places in filter(len, [np.flatnonzero(crowded), np.flatnonzero(~crowded)]):
            some = queries.take(places)._replace(rough=False)
            if crowded[places[0]]:
                some = some._replace(rule=some.rule._replace(own=None, own_counts=None))
            answers.include(self.map(some, question, n_jobs), places)
        return answers

    def _without(self, excluded: Ints) -> "LocalIndex":
        """The same points, with one more key. The latest such index is kept."""
        narrowed = self._narrowed
        if narrowed is None or not np.array_equal(narrowed[0], excluded):
            points = self.encoder.points(self.data.values)
            index = LocalIndex.build(self.data, self.encoder, points, excluded=excluded)
            narrowed = self._narrowed = excluded, index
        return narrowed[1]

    def _one(
        self, values: Any, queries: Queries, question: Question, training: TrainingRows
    ) -> Answers | None:
        """The same steps with no batches, for an ordinary query. None for any other."""
        encoder, searcher = self.encoder, self.searcher
        if type(searcher) is not Planner:
            return None
        points = encoder.queries(values, queries.name_row)
        if len(points.blanks) or encoder.blank(points) is not None:
            return None
        found = searcher.one(points.points, question.search.rows, training.point_counts)
        if found is None or not (distances := encoder.reported(found.distances))[-1] < np.inf:
            return None
        nearest = Neighbors(found.queries, found.segments, found.points, distances)
        (nearby,) = training.at(nearest, Batch(values, points, FIRST, encoder), question.search)
        try:
            return Answers(list(question.read(nearby)), [])
        except NoExposureError:
            return None


def _distinct(
    points: Floats, keys: Floats | None, *, always: bool
) -> tuple[Floats, Floats | None, Duplicates | None]:
    """Rows are one point only if their keys are equal too."""
    if keys is None:
        points, duplicates = collapse(points, always=always)
        return points, None, duplicates
    both, duplicates = collapse(np.hstack([points, keys]))
    if duplicates is not None:
        points, keys = map(np.ascontiguousarray, np.hsplit(both, [points.shape[1]]))
    return points, keys, duplicates


def _searcher_of_rows(encoder: Encoder, rows: Any, algorithm: str) -> Searcher:
    """For sparse rows, given distances, and the metrics that measure every pair."""
    settings, (count, columns) = encoder.settings, rows.shape
    width = 1 + rows.nnz // count if encoder.sparse else columns
    if settings.recipe is not None:
        from knnreg.search.sparse import SparseSearch

        return SparseSearch(rows, settings.power)
    if not encoder.reading.distances:
        threaded = not callable(settings.metric) and settings.metric != "pyfunc"
        return Measured(measure_for(settings, rows), count, width, threaded)
    if count != columns:
        raise DataError(f"Precomputed matrix must be square. Input is a {count}x{columns} matrix.")
    if algorithm in TREES:
        raise SettingError(f'Metric "precomputed" not valid for algorithm="{algorithm}".')
    return Measured(None, count, width, True)
