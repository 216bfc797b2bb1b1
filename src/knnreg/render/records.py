"""An explanation as plain records: for JSON, and for data frames."""

import json
from importlib.util import find_spec
from typing import Any

from knnreg.arrays import Floats
from knnreg.errors import SettingError
from knnreg.explain.working import Step, Working
from knnreg.render.comparables import column_shares


def _named(e: Working, values: Any) -> dict[str, Any]:
    return {e.schema.title(j): value for j, value in enumerate(values)}


def _by_field(e: Working, parts: Floats) -> dict[str, float]:
    return {e.fields.title(j): float(parts[j]) for j in e.fields.columns}


def neighbor_records(e: Working, step: Step, *, detailed: bool) -> list[dict[str, Any]]:
    rows, shares, records = e.listing, column_shares(e), []
    for i, weight in zip(step.places.tolist(), step.weights.tolist(), strict=True):
        record: dict[str, Any] = {
            "row": int(rows.rows[i]),
            "label": rows.labels[i],
            "distance": float(rows.distances[i]),
            "target": float(rows.targets[i]),
            "weight": weight,
        }
        if step.adjustments is not None:
            record["adjusted"] = float(step.adjusted[i])
        if detailed:
            record["values"] = _named(e, e.schema.decode(rows.values[i]))
        if detailed and e.parts:
            record["distance_shares"] = _by_field(e, shares[i])
            record["trend_share"] = float(shares[i, -1])
        if detailed and step.adjustments is not None:
            record["adjustments"] = _by_field(e, step.adjustments[i])
        records.append(record)
    return records


def _step_record(e: Working, step: Step) -> dict[str, Any]:
    tie = step.tie and {
        "rows": e.listing.rows[step.tie.places].tolist(),
        "places": step.tie.free,
        "rule": e.settings.ties,
        "outcomes" if step.tie.exhaustive else "outcome_range": step.tie.outcomes,
        "with_all": step.tie.with_all,
    }
    return {
        "k": step.k,
        "prediction": step.prediction,
        "fraction": None if step.fraction is None else str(step.fraction),
        "neighbors": neighbor_records(e, step, detailed=False),
        "tie": tie,
    }


def as_record(e: Working) -> dict[str, Any]:
    rows = e.listing
    return {
        "prediction": e.prediction,
        **({} if e.interval is None else {"interval": e.interval._asdict()}),
        "k": e.steps[-1].k,
        "target": e.target,
        "settings": e.summary,
        "query": _named(e, e.schema.decode(e.query)),
        "neighbors": neighbor_records(e, e.steps[-1], detailed=True),
        "held_back": e.steps[-1].held_back,
        "by_k": {str(step.k): _step_record(e, step) for step in e.steps},
        "ranking": [
            {"row": row, "distance": distance}
            for row, distance in zip(rows.rows.tolist(), rows.distances.tolist(), strict=True)
        ],
        "positions": [
            each._asdict() | {"column": e.schema.title(each.column)} for each in e.positions
        ],
        "checks": [check._asdict() for check in e.checks],
    }


def as_json(e: Working) -> str:
    return json.dumps(as_record(e), indent=2, default=str)


def as_frame(e: Working, library: str) -> Any:
    rows = []
    for record in neighbor_records(e, e.steps[-1], detailed=True):
        row = {
            name: value
            for name, value in record.items()
            if not isinstance(value, dict) and name != "trend_share"
        }
        # A column that is called "weight", say, must not take the place of ours.
        row |= {
            f"{name} (value)" if name in row else name: value
            for name, value in record["values"].items()
        }
        for group, word in (("distance_shares", "share"), ("adjustments", "adjustment")):
            row |= {f"{name} ({word})": value for name, value in record.get(group, {}).items()}
        rows.append(row)
    return frame_of(rows, library)


def frame_of(rows: list[dict[str, Any]], library: str) -> Any:
    if library not in ("pandas", "polars"):
        raise SettingError(f'library must be "pandas" or "polars"; got {library!r}.')
    if find_spec(library) is None:
        raise SettingError('pandas is not installed. Install it, or use to_frame("polars").')
    if library == "polars":
        import polars as pl

        return pl.DataFrame(rows, infer_schema_length=None)
    import pandas as pd

    return pd.DataFrame(rows)
