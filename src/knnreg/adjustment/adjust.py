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
    limit: float | None = None  # residual deviations, to which the trend's differences are held
    carry: bool = False  # trends go on past the training range, where held-out rows bear that out
    floor: float | None = None  # no prediction is below this share of the least or the mean target

    @classmethod
    def of(cls, setting: Any) -> "Adjust":
        if isinstance(setting, str | None) and setting in NAMED:
            return NAMED[setting]
        if isinstance(setting, Mapping) and setting.keys() <= set(cls._fields):
            adjust = cls(**setting)
            if adjust.surface is not None:
                adjust = adjust._replace(surface=Surface.of(adjust.surface))
            powers = np.ravel(0 if adjust.power is None else adjust.power)
            shares = np.array([adjust.additive, *powers, adjust.floor or 0])
            sizes = np.array(
                [1 if each is None else each for each in (adjust.linear, adjust.limit)]
            )
            if (
                {shares.dtype.kind, sizes.dtype.kind} <= set("if")
                and ((shares >= 0) & (shares <= 1)).all()
                and ((sizes > 0) & (sizes < np.inf)).all()
                and isinstance(adjust.carry, bool)
            ):
                return adjust
        raise SettingError(
            f'Unknown adjust {setting!r}. The choices are None, "linear", "additive", "both", or a '
            'dict of "additive" (0 to 1), "linear" (a ridge above 0), "power" (0 to 1), '
            '"limit" (above 0), "carry" (True or False) and "floor" (0 to 1).'
        )

    @property
    def active(self) -> bool:
        return bool(self.additive or self.linear or self.surface or self.carry or self.floor)

    def setting(self) -> dict[str, Any]:
        setting = {"additive": self.additive, "linear": self.linear, "power": self.power}
        extras = {"limit": self.limit, "carry": self.carry, "floor": self.floor}
        setting |= {name: value for name, value in extras.items() if value}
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
