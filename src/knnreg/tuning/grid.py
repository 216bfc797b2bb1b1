"""Predicts a fold for every k, weighting and adjustment, from one search."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.adjust import Adjust
from knnreg.adjustment.adjuster import Adjuster
from knnreg.arrays import Floats
from knnreg.model import Model
from knnreg.neighbors.nearby import Nearby, Question
from knnreg.neighbors.queries import Queries
from knnreg.prediction.comparables import compare
from knnreg.prediction.running import can_run, running_means
from knnreg.prediction.weights import Weighting

FEWEST_FOR_SLOPES = 12  # neighbors, when k is ours to choose


class Grid(NamedTuple):
    ks: Sequence[int]
    schemes: Sequence[Any]
    adjusts: Sequence[Adjust] = (Adjust(),)
    thrifty: bool = False  # skip the slopes where they are known not to help

    @property
    def adjusting(self) -> bool:
        return any(adjust.active for adjust in self.adjusts)

    def adjusts_for(self, weighting: Weighting) -> list[Adjust]:
        skip = self.thrifty and (weighting.k < FEWEST_FOR_SLOPES or weighting.scheme == "distance")
        return [adjust for adjust in self.adjusts if not (skip and adjust.linear)]

    def weightings(self, base: Weighting) -> list[Weighting]:
        return [base._replace(k=k, scheme=scheme) for scheme, k in product(self.schemes, self.ks)]

    def candidates(self) -> list[tuple[Weighting, Adjust]]:
        weightings = self.weightings(Weighting(1, "uniform"))
        return [(each, adjust) for each in weightings for adjust in self.adjusts_for(each)]

    def predict(self, model: Model, queries: Queries) -> Floats:
        """With shape (queries, candidates, targets); NaN for a query with nothing to compare."""
        index = model.index
        weightings = self.weightings(model.sharing_ties().settings.weighting)
        search = model.search(weightings, singly=self.adjusting)._replace(spare=0)
        model.check_room(queries, search)
        blank = np.full((len(self.candidates()), len(model.data.targets)), np.nan)
        read = partial(self._read, weightings, model.adjuster if self.adjusting else None)
        return index.map(queries, Question(search, read, [blank]), model.settings.n_jobs).arrays[0]

    def _read(
        self, weightings: list[Weighting], adjuster: Adjuster | None, nearby: Nearby
    ) -> tuple[Floats]:
        shape = (len(nearby.neighbors.queries), -1, len(nearby.rows.targets))
        parts = []
        step = len(weightings) if adjuster else len(self.ks)
        for start in range(0, len(weightings), step):
            some = weightings[start : start + step]
            if adjuster is None and can_run(some[0], nearby):
                parts.append(running_means(nearby, self.ks, some[0]))
            else:
                means = [c.prediction() for c in compare(nearby, some, adjuster, self.adjusts_for)]
                parts.append(np.transpose(means).reshape(shape))
        return (np.concatenate(parts, axis=1),)
