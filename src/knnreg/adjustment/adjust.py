"""The `adjust` setting."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.surface import Surface
from knnreg.errors import SettingError

RIDGE = 0.03


class Adjust(NamedTuple):
    """The `adjust` setting in full."""

    additive: float = 0.0  # the share of the trend's differences that is applied
    linear: float | None = None  # the ridge of the local slopes; None for no slopes
    power: Any = None  # of the link, or one for each target; None to choose it
    surface: Surface | None = None

    @classmethod
    def of(cls, setting: Any) -> "Adjust":
        if isinstance(setting, str | None) and setting in NAMED:
            return NAMED[setting]
        if isinstance(setting, Mapping) and setting.keys() <= set(cls._fields):
            adjust = cls(**setting)
            if adjust.surface is not None:
                adjust = adjust._replace(surface=Surface.of(adjust.surface))
            powers = np.ravel(0 if adjust.power is None else adjust.power)
            numbers = np.array(
                [adjust.additive, *powers, 1 if adjust.linear is None else adjust.linear]
            )
            if (
                numbers.dtype.kind in "if"
                and 0 <= numbers[:-1].min() <= numbers[:-1].max() <= 1
                and 0 < numbers[-1] < np.inf
            ):
                return adjust
        raise SettingError(
            f'Unknown adjust {setting!r}. The choices are None, "linear", "additive", "both", or a '
            'dict of "additive" (0 to 1), "linear" (a ridge above 0) and "power" (0 to 1).'
        )

    @property
    def active(self) -> bool:
        return bool(self.additive or self.linear or self.surface)

    def setting(self) -> dict[str, Any]:
        setting = {"additive": self.additive, "linear": self.linear, "power": self.power}
        return setting if self.surface is None else setting | {"surface": self.surface.setting()}

    def powers(self, targets: int) -> list[float | None]:
        if np.ndim(self.power) and len(self.power) != targets:
            raise SettingError(f'adjust["power"] needs one entry for each of {targets} targets.')
        return list(self.power) if np.ndim(self.power) else [self.power] * targets


NAMED: dict[str | None, Adjust] = {
    None: Adjust(),
    "linear": Adjust(0.0, RIDGE),
    "additive": Adjust(1.0),
    "both": Adjust(1.0, RIDGE),
}
