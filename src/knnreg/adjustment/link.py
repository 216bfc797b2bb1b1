"""The scale on which adjustments add up: the target itself, its square root or its logarithm."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats

POWERS: tuple[float, ...] = (1.0, 0.5, 0.0)
COMPOUNDED = 5.0  # ranges of the training targets


class Link(NamedTuple):
    power: float  # 0 for the logarithm
    shift: float  # added first, so that the targets are positive
    unit: float  # then divided by, so that no square overflows
    low: float  # the range of the training targets
    high: float

    @classmethod
    def of(cls, targets: Floats, power: float) -> "Link":
        low, high = float(targets.min()), float(targets.max())
        unit = max(abs(low), abs(high)) or 1.0
        typical = float(np.abs(targets / unit).mean()) or 1.0
        shift = 0.0 if power == 1 or low > 0 else 0.05 * typical * unit - low
        return cls(power, shift, unit, low, high)

    def forward(self, targets: Floats) -> Floats:
        """A row with no weight may have a target outside the range. It is held at the edge."""
        scaled = (np.clip(targets, self.low, self.high) + self.shift) / self.unit
        return scaled if self.power == 1 else scaled**self.power if self.power else np.log(scaled)

    def back(self, values: Floats) -> Floats:
        """Values far outside the range of the targets are held near it."""
        low, high = self.forward(np.array([self.low, self.high]))
        values = np.clip(values, low - (high - low) / 5, high + (high - low) / 5)
        if self.power != 1:
            values = np.maximum(values, 0) ** (1 / self.power) if self.power else np.exp(values)
        return values * self.unit - self.shift

    def carried(self, targets: Floats, shifts: Floats) -> Floats:
        """As `moved`, but what compounds stops within a few ranges of the training targets."""
        moved = self.moved(targets, shifts)
        if self.power == 1:
            return moved
        return np.minimum(moved, self.high + COMPOUNDED * (self.high - self.low))

    def moved(self, targets: Floats, shifts: Floats) -> Floats:
        """By shifts on this scale, with no regard for the range of the training targets."""
        if self.power == 1:
            return targets + shifts * self.unit
        # A shift compounds here, so it is held to the breadth of that range.
        breadth = np.ptp(self.forward(np.array([self.low, self.high])))
        shifts = np.clip(shifts, -breadth, breadth)
        scaled = np.maximum(targets + self.shift, 0) / self.unit
        if self.power:
            moved = np.maximum(scaled**self.power + shifts, 0) ** (1 / self.power)
        else:
            moved = scaled * np.exp(shifts)
        return np.where(shifts == 0, targets, moved * self.unit - self.shift)
