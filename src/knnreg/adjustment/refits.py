"""Which rows a trend is fitted without, to predict the training rows themselves."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Flags, Ints
from knnreg.tables.dataset import Dataset

ONE_BY_ONE, FOLDS = 100, 10  # rows, and how many folds a larger table is left out in
GROWTH = 4  # from one of the earliest forward folds to the next


class Refits(NamedTuple):
    folds: Ints  # of each row
    forward: bool

    @classmethod
    def of(cls, data: Dataset, time: int | None) -> "Refits":
        """A small table gives up one row, or one time, at once. Row order has no part in them."""
        if time is None:
            ranks = np.lexsort((data.order.argsort(), *data.targets)).argsort()
            return cls(ranks if len(ranks) <= ONE_BY_ONE else ranks % FOLDS, forward=False)
        times = data.weighted.values[:, time]
        ends = times = np.sort(times[~np.isnan(times)])
        if len(times) > ONE_BY_ONE:
            step = len(times) // FOLDS
            early = [GROWTH**i - 1 for i in range(15) if GROWTH**i < step]
            ends = times[[*early, *(step * np.arange(1, FOLDS) - 1)]]
        return cls(np.unique(ends).searchsorted(data.values[:, time]), forward=True)

    def hidden(self, fold: int) -> Flags:
        return self.folds >= fold if self.forward else self.folds == fold
