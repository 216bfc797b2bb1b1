"""What a model file holds: the rows, the settings, what was learned, and no index but a graph.

The names in this document are the file format. Renaming a field elsewhere must not change them.
"""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knnreg.adjustment.carry import Carry
from knnreg.adjustment.inputs import Spreads, Standards
from knnreg.adjustment.learned import Learned
from knnreg.adjustment.link import Link
from knnreg.adjustment.slopes import Axes, Winsor
from knnreg.adjustment.terms import Term
from knnreg.adjustment.trend import Trend
from knnreg.adjustment.twins import Twins
from knnreg.distance.lens import Warp
from knnreg.errors import MissingExtraError, SettingError
from knnreg.intervals.conformal import Calibration
from knnreg.intervals.widths import FEATURES
from knnreg.io.container import damaged, read_document, write_document
from knnreg.model import Model
from knnreg.neighbors.index import LocalIndex
from knnreg.neighbors.queries import Queries
from knnreg.search.graph import Graph
from knnreg.settings import STATISTICS, Settings
from knnreg.tables.columns import KINDS, Column
from knnreg.tables.dataset import Dataset
from knnreg.tables.schema import Schema
from knnreg.tables.sparse import read_sparse
from knnreg.tables.table import is_sparse
from knnreg.tuning.assessment import Assessment, Errors
from knnreg.tuning.selector import Result
from knnreg.tuning.tuner import Tuned

SETTINGS = (
    *("n_neighbors", "radius", "weights", "ties", "n_jobs", "algorithm", "recall", "adjust"),
    *("metric", "p", "metric_params", "scale", "missing", "unexposed", "statistic"),
    *("categorical", "column_weights", "cyclic", "geographic", "match", "within", "time", "decay"),
)
# These are saved as lists, in this order.
LAYOUTS: dict[Any, tuple[str, ...]] = {
    Link: ("power", "shift", "unit", "low", "high"),
    Term: ("knots", "is_category", "period"),
    Warp: ("column", "knots", "heights"),
    Winsor: ("low", "high", "center", "deviation"),
    Spreads: ("target", "estimate", "residual", "effects"),
    Carry: ("edges", "spans", "bends", "slopes", "reaches", "doubts", "tried", "bounds"),
    Twins: ("columns", "twins", "middles", "spreads"),
    Graph: ("links", "layers", "degree", "in_bytes", "checksum", "k", "effort", "recall"),
    Errors: ("rmse", "mae", "r2"),
    Result: ("settings", "by_fold", "mean", "deviation", "error", "seconds"),
}
ROW_DATA = ("targets", "flat", "target_names", "counts", "exposure", "labels", "positions")


class Saved(NamedTuple):
    model: Model
    tuned: Tuned | None = None
    parameters: dict[str, Any] | None = None  # of the estimator, where they are not the settings


def _listed(record: Any) -> list[Any]:
    return [getattr(record, name) for name in LAYOUTS[type(record)]]


def _record(kind: Any, listed: Sequence[Any]) -> Any:
    return kind(**dict(zip(LAYOUTS[kind], listed, strict=True)))


def save_model(saved: Saved, path: str | os.PathLike[str]) -> None:
    model, tuned, data = saved.model, saved.tuned, saved.model.data
    if not isinstance(model.index, LocalIndex):
        raise SettingError("A sharded model cannot be saved: no one machine holds its rows.")
    values, columns = data.values, data.schema.columns
    if is_sparse(values):
        columns = ()
        values = {
            "data": values.data,
            "indices": values.indices,
            "indptr": values.indptr,
            "width": values.shape[1],
        }
    document = {
        "settings": {name: getattr(model.settings, name) for name in SETTINGS},
        "parameters": saved.parameters,
        "names": data.schema.names,
        "columns": [[column.kind, list(column.levels), column.origin] for column in columns],
        "values": values,
        "rows": {name: getattr(data, name) for name in ROW_DATA},
        "learned": model.learned and _learned_document(model.learned),
        "graph": model.index.graph and _listed(model.index.graph),
        "tuning": tuned and _tuning_document(tuned),
    }
    write_document(document, path)


def _learned_document(learned: Learned) -> dict[str, Any]:
    return {
        "links": [_listed(link) for link in learned.links],
        "terms": [_listed(term) for term in learned.trends[0].terms] if learned.trends else [],
        "trends": [[trend.heights, trend.mean] for trend in learned.trends],
        "warps": [_listed(warp) for warp in learned.warps],
        "axes": [learned.axes.columns, _listed(learned.axes.winsor), learned.axes.matrix],
        "carries": [_listed(carry) for carry in learned.carries],
        "twins": [_listed(carry.twins) for carry in learned.carries],
        "deviations": list(learned.deviations),
        "floors": list(learned.floors),
        "standards": learned.standards
        and {
            "winsor": _listed(learned.standards.winsor),
            "ranks": [_listed(each) for each in learned.standards.ranks],
            "spreads": [_listed(each) for each in learned.standards.spreads],
        },
    }


def _tuning_document(tuned: Tuned) -> dict[str, Any]:
    assessment = tuned.assessment_if_possible()
    return {
        "results": [_listed(result) for result in tuned.results],
        "best": tuned.best,
        "scoring": tuned.scoring,
        "count_unit": tuned.count_unit,
        "assessment": assessment
        and {
            "evidence": [assessment.calibration.features, assessment.calibration.rows.targets.T],
            "assurance": assessment.calibration.assurance,
            "worths": assessment.calibration.worths,
            "numbers": assessment.calibration.numbers,
            "rows": assessment.rows,
            "constant": assessment.constant,
            "score": assessment.score,
            "errors": [
                _listed(each) for each in (assessment.tuned, assessment.textbook, assessment.mean)
            ],
        },
    }


def load_model(path: str | os.PathLike[str]) -> Saved:
    document = read_document(path)
    try:
        return _read(document)
    except MissingExtraError:
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        AssertionError,
    ) as error:
        raise damaged(path, f"its parts do not fit together ({str(error).rstrip('.')})") from None


def _read(document: dict[str, Any]) -> Saved:
    given = {"unexposed": "drop" if document["tuning"] else "keep"} | document["settings"]
    settings = Settings(**{name: given[name] for name in SETTINGS if name in given})
    data = _read_data(document, gaps=settings.reading.gaps)
    learned = document["learned"] and _read_learned(document["learned"], data)
    graph = _record(Graph, document["graph"]) if document.get("graph") else None
    _require(graph is None or graph.is_sound(), "graph")
    model = Model.fit(data, settings, learned, graph=graph)
    tuning = document["tuning"]
    if learned:  # whatever is amiss in what was learned shows now, not at some later prediction
        trial = model.restated(n_neighbors=1, weights="uniform", ties="average")
        trial.answer(Queries.of(data.values[-1:]), Model.predictions)
    if tuning is None:
        return Saved(model, None, document["parameters"])
    assessment = tuning["assessment"] and _read_assessment(tuning["assessment"], data)
    results = [
        _record(Result, [dict(each), by_fold, *map(float, rest)])
        for each, by_fold, *rest in tuning["results"]
    ]
    forms = {(each.by_fold.shape, type(each.settings["n_neighbors"])) for each in results}
    _require(len(forms) == 1, "scores")
    _require(all(each.settings.keys() <= set(SETTINGS) for each in results), "candidates")
    _require(results[tuning["best"]].settings["n_neighbors"] == settings.n_neighbors, "tuning")
    unit = float(tuning.get("count_unit", 1))
    _require(0 < unit <= 1, "tuning")
    tuned = Tuned(
        model, results, tuning["best"], str(tuning["scoring"]), assessment or None, (), unit
    )
    return Saved(tuned.model, tuned, document["parameters"])


def _read_assessment(document: dict[str, Any], data: Dataset) -> Assessment:
    features, actual = document["evidence"]
    shape = len(actual), len(data.targets)
    _require(features.shape == (*shape, FEATURES) and actual.shape == shape, "calibration")
    document = {"assurance": 0, "worths": None, "constant": "mean"} | document  # as in format 1
    assurance, worths = float(document["assurance"]), document["worths"]
    _require(worths is None or worths.shape == (shape[1], len(data.schema)), "calibration")
    _require(document["constant"] in STATISTICS, "assessment")
    _require(0 <= assurance < 10, "calibration")
    numbers = document.get("numbers")
    rows = int(document.get("rows", len(actual)))
    _require(numbers is None or numbers.shape == shape[:1], "calibration")
    held = Dataset(data.schema, None, actual.T)
    calibration = Calibration(features, held, assurance, worths, numbers)
    tuned, textbook, mean = (_record(Errors, each) for each in document["errors"])
    return Assessment(
        calibration, document["score"], tuned, textbook, mean, rows, document["constant"]
    )


def _require(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(part)


def _read_data(document: dict[str, Any], *, gaps: bool) -> Dataset:
    """Kernels trust the shapes of these arrays, so all are checked."""
    columns = tuple(
        Column(kind, tuple(levels), origin) for kind, levels, origin in document["columns"]
    )
    _require(all(len(set(each.levels)) == len(each.levels) for each in columns), "levels")
    _require(
        all(type(each.origin) is int and abs(each.origin) < 2**63 for each in columns), "times"
    )
    schema = Schema(document["names"], columns)
    values = document["values"]
    rows = document["rows"]
    if isinstance(values, dict):
        schema = Schema.of_numbers(None, int(values["width"]))
    shape = (rows["targets"].shape[1], len(schema))
    if isinstance(values, dict):
        from scipy.sparse import csr_array

        values = csr_array((values["data"], values["indices"], values["indptr"]), shape=shape)
        values.check_format()
        values = read_sparse(values, "X", graph=True)
    else:
        _require(
            values.dtype == float
            and not (np.isinf(values) if gaps else ~np.isfinite(values)).any(),
            "values",
        )
        for j, column in enumerate(columns):
            codes = values[:, j] if column.kind in ("category", "ordered") else np.empty(0)
            _require(
                not ((codes < 0) | (codes >= len(column.levels)) | (codes % 1 > 0)).any(), "levels"
            )
    data = Dataset(schema, values, **{name: rows[name] for name in ROW_DATA})
    _require(values.shape == shape and min(shape) and schema.kinds <= set(KINDS), "columns")
    _require(schema.names is None or len(set(schema.names)) == len(schema), "names")
    _require(
        data.targets.ndim == 2
        and data.targets.dtype == float
        and data.targets.size
        and np.isfinite(data.targets).all(),
        "targets",
    )
    for each in (data.counts, data.exposure, data.labels, data.positions):
        _require(each is None or each.shape == shape[:1], "rows")
    for each in (data.counts, data.exposure):
        _require(
            each is None or (each.dtype == float and ((each >= 0) & (each <= 1e100)).all()),
            "weights",
        )
    return data


def _read_learned(document: dict[str, Any], data: Dataset) -> Learned:
    links = [_record(Link, link) for link in document["links"]]
    terms = [_record(Term, term) for term in document["terms"]]
    trends: Sequence[Trend] = [
        Trend(links[i], terms, heights, mean)
        for i, (heights, mean) in enumerate(document["trends"])
    ]
    slots = sum(term.slots for term in terms)
    _require(len(links) == len(data.targets) and len(trends) in (0, len(links)), "trends")
    _require(
        all(trend.heights.shape == (slots,) and len(terms) == len(data.schema) for trend in trends),
        "terms",
    )
    carries = [_record(Carry, carry) for carry in document.get("carries", ())]  # none in format 1
    shapes = [(2, len(data.schema))] * 7 + [(2,)]
    _require(all([part.shape for part in _listed(each)] == shapes for each in carries), "carries")
    for i, listed in enumerate(document.get("twins", ())):
        carries[i] = carries[i]._replace(twins=_record(Twins, listed))
        carries[i].twins.support(data.values[:1])  # fails if its parts do not fit together
    columns, winsor, matrix = document["axes"]
    standards = None
    if given := document.get("standards"):  # format 1 has no surfaces
        standards = Standards(
            _record(Winsor, given["winsor"]),
            [_record(Warp, each) for each in given["ranks"]],
            [_record(Spreads, each) for each in given["spreads"]],
        )
    return Learned(
        links,
        trends,
        [_record(Warp, warp) for warp in document["warps"]],
        Axes(columns, _record(Winsor, winsor), matrix),
        standards,
        carries,
        [float(each) for each in document.get("deviations", ())],
        [float(each) for each in document.get("floors", ())],
    )
