"""A prediction as an appraiser's grid, rounded so that every total that is shown adds up."""

from typing import NamedTuple

import numpy as np

from knnreg.arrays import Floats, Ints
from knnreg.distance.placement import EARTH_RADIUS, on_sphere
from knnreg.explain.working import Step, Working

WEIGHT_UNITS = 1000  # tenths of a percent


class Ledger(NamedTuple):
    """Amounts are whole numbers of the last decimal place.

    The arrays have an entry for each comparable and then, if there are more neighbors, one for the
    weighted mean of those.
    """

    places: Ints  # of the comparables in the listing, the heaviest first
    others: int
    targets: Floats
    adjustments: Floats  # (entries, columns); with the target, they add up to `adjusted`
    adjusted: Floats
    weights: Floats  # they add up to WEIGHT_UNITS
    parts: Floats | None  # weight times adjusted, which add up to `center`; None for a median
    center: float
    prediction: float  # it differs if it was held within range

    @classmethod
    def of(cls, e: Working, step: Step, count: int) -> "Ledger":
        order = np.argsort(-step.weights, kind="stable")
        shown, rest = order[:count], order[count:]
        rest = rest[step.weights[rest] > 0]
        weights = step.weights[shown]
        if len(rest):
            weights = np.append(weights, step.weights[rest].sum())

        def entries(values: Floats) -> Floats:
            if not len(rest):
                return values[shown] * 10.0**e.decimals
            mean = step.weights[rest] @ values[rest] / weights[-1]
            return np.concatenate([values[shown], [mean]]) * 10.0**e.decimals

        none = np.zeros((len(order), len(e.schema)))
        adjustments = entries(none if step.adjustments is None else step.adjustments)
        targets = entries(e.listing.targets[step.places])
        adjusted = entries(step.adjusted)
        center, prediction = np.rint(np.array([step.center, step.prediction]) * 10.0**e.decimals)
        parts = apportioned(weights * adjusted, center) if e.settings.statistic == "mean" else None
        targets, adjusted = np.rint(targets), np.rint(adjusted)
        return cls(
            step.places[shown],
            len(rest),
            targets,
            np.array([*map(apportioned, adjustments, adjusted - targets)]),
            adjusted,
            apportioned(weights * WEIGHT_UNITS, WEIGHT_UNITS),
            parts,
            float(center),
            float(prediction),
        )


def apportioned(values: Floats, total: float) -> Floats:
    """Whole numbers that add up to the total. Those that rounding moved most are moved back."""
    rounded = np.rint(values)
    if missing := int(np.clip(total - rounded.sum(), -len(values), len(values))):
        claims = np.where(values == 0, -np.inf, (values - rounded) * np.sign(missing))
        rounded[np.argsort(-claims, kind="stable")[: abs(missing)]] += np.sign(missing)
    return rounded


def amount(units: float, decimals: int, sign: str = "") -> str:
    """From a whole number of the last decimal place. The `sign` is "+" to show that too."""
    if abs(units) >= 1e18 or decimals > 12:
        return f"{units / 10.0**decimals:{sign}.6g}"
    return f"{units / 10**decimals + 0.0:{sign if units else ''},.{decimals}f}"


def rounded_amount(value: float, decimals: int) -> str:
    return amount(float(np.rint(value * 10.0**decimals)), decimals)


def km_in_words(km: float) -> str:
    return "(missing)" if np.isnan(km) else f"{km:,.{2 if km < 10 else 0}f} km"


def kilometers(e: Working, places: Ints) -> Floats:
    """From the query's place to those of some listed rows: (rows, 3), away, east and north."""
    cells = np.vstack([e.query, e.listing.values[places]])[:, list(e.fields.place)]
    latitude, longitude = (cells if e.settings.metric == "haversine" else np.radians(cells)).T
    x, east, z = on_sphere(latitude[1:], longitude[1:] - longitude[0])
    up = x * np.cos(latitude[0]) + z * np.sin(latitude[0])
    north = z * np.cos(latitude[0]) - x * np.sin(latitude[0])
    across = np.hypot(east, north)
    away = EARTH_RADIUS * np.arctan2(across, up)
    scale = away / np.where(across > 0, across, 1)
    return np.column_stack([away, east * scale, north * scale])
