"""The working behind one prediction, as data."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.fields import Fields
from knnreg.settings import Settings
from knnreg.tables.schema import Schema


class Part(NamedTuple):
    """One term of the distance."""

    name: str
    column: int  # negative for the estimate of the trend
    kind: str  # "number", "category", "cyclic", "place", "time" or "transformed"
    weight: float
    origin: float  # a scaled value is (value - origin) / spread
    spread: float


@dataclass(frozen=True)
class Listing:
    """Training rows, nearest first: all of a small table, else the neighbors and a few more."""

    rows: Ints  # their positions in the training table
    labels: list[str]
    values: Floats  # encoded: `Schema.decode` gives the cells
    targets: Floats
    distances: Floats
    gaps: Floats  # (rows, parts), scaled but not weighted; NaN where a part does not count
    shares: Floats  # (rows, parts), of the distance raised to the power p
    complete: bool  # these are all the rows


class Tie(NamedTuple):
    """Rows that tie for the last places."""

    places: Ints  # in the listing
    free: float  # the places left for them
    outcomes: list[float]  # what exactly k rows could give: all the values, or the two extremes
    exhaustive: bool  # whether `outcomes` has them all
    with_all: float


@dataclass(frozen=True)
class Step:
    """The prediction for one k. The arrays have an entry for each neighbor."""

    k: int
    prediction: float
    center: float  # the weighted mean or median, before it is held within range
    fraction: Fraction | None  # its exact value, if that is a simple one
    places: Ints  # in the listing
    shares: Floats  # of a place: below 1 in a tie, above it for a repeated row
    raw_weights: Floats  # the share, times the weight by distance or rank, times any exposure
    bandwidth: float | None  # h, for a kernel
    adjusted: Floats  # the targets, after any adjustment
    adjustments: Floats | None  # (neighbors, columns), with a place's under its latitude
    tie: Tie | None

    @property
    def weights(self) -> Floats:
        return self.raw_weights / self.raw_weights.sum()

    @property
    def held_back(self) -> float:
        """What it took to keep an adjusted prediction within the range of the training targets."""
        change = self.prediction - self.center
        return change if abs(change) > 1e-9 * np.abs(self.adjusted).max() else 0.0


class Check(NamedTuple):
    kind: str
    caution: bool
    text: str


class Position(NamedTuple):
    """Where the query lies in one numeric column, and on which side its neighbors do."""

    column: int
    verdict: str
    low: float
    high: float
    below: int
    equal: int
    above: int


class Interval(NamedTuple):
    level: float
    lower: float
    upper: float


@dataclass(frozen=True, repr=False)
class Working:
    """How a prediction came about.

    `prediction` is for the largest k that was asked for; `by_k` has each.
    """

    target: str
    target_place: int  # among the model's targets
    settings: Settings
    summary: str  # the settings in words
    fields: Fields
    query: Floats  # encoded
    unseen: dict[int, Any]  # by column, the query's levels that no training row has
    scale: str | None
    parts: list[Part]
    listing: Listing
    steps: list[Step]
    positions: list[Position]
    checks: list[Check]
    interval: Interval | None
    left_out: tuple[str, float] | None  # the label and target of the query, if it is a training row
    comparables: int  # how many neighbors are shown in full
    brief: bool  # to lead with the comparables, and leave the rest of the working out
    decimals: int  # to which amounts of the target are shown

    @property
    def prediction(self) -> float:
        return self.steps[-1].prediction

    @property
    def by_k(self) -> dict[int, Step]:
        return {step.k: step for step in self.steps}

    @property
    def schema(self) -> Schema:
        return self.fields.schema
