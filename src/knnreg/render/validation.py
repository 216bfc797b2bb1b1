"""What tuning found, as data for plots and as a document."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from knnreg.arrays import Floats
from knnreg.errors import counted, listing
from knnreg.evaluation.importance import Importance, telltale_columns
from knnreg.explain import words
from knnreg.explain.profile import Profile
from knnreg.model import Model
from knnreg.neighbors.index import NeighborIndex
from knnreg.render.document import Block, Grid, Heading, Paragraph
from knnreg.render.importance import importance_blocks, telltale_caution
from knnreg.render.printable import Printable
from knnreg.tuning.assessment import Assessment
from knnreg.tuning.scores import GAMMA, POISSON
from knnreg.tuning.selector import alike_but_for_k
from knnreg.tuning.tuner import Tuned

MEASURES = {
    "neg_mean_squared_error": "RMSE",
    "neg_mean_absolute_error": "MAE",
    "r2": "R²",
    POISSON: "Poisson deviance",
    GAMMA: "gamma deviance",
}


class Curve(NamedTuple):
    """The validation result by k, with the other settings as chosen."""

    measure: str
    ks: list[int]
    values: Floats
    errors: Floats  # standard errors


def error_by_k(tuned: Tuned) -> Curve:
    chosen = tuned.results[tuned.best].settings
    alike = [each for each in tuned.results if alike_but_for_k(each.settings, chosen)]
    alike.sort(key=lambda each: each.settings["n_neighbors"])
    values, errors = np.array([[each.mean, each.error] for each in alike]).T
    measure = MEASURES.get(tuned.scoring, tuned.scoring)
    if tuned.scoring.startswith("neg_"):
        values = np.abs(values)
    if measure == "RMSE":  # the error of a square root, to first order
        values = np.sqrt(values)
        errors = errors / np.maximum(2 * values, 1e-300)
    return Curve(measure, [each.settings["n_neighbors"] for each in alike], values, errors)


def ranked_weights(index: NeighborIndex) -> list[tuple[str, float]]:
    shares = index.encoder.shares(index.data)
    fields = index.encoder.fields
    ranked = sorted(fields.columns, key=lambda j: -shares[j])
    return [(fields.title(j), float(shares[j])) for j in ranked]


def held_out_grid(assessment: Assessment) -> Grid:
    models = {
        "this model": assessment.tuned,
        "plain k-NN, k tuned": assessment.textbook,
        f"the {assessment.constant}": assessment.mean,
    }
    rows = [
        [name, words.number(rmse, 4, 0), words.number(mae, 4, 0), f"{r2:z.3f}"]
        for name, (rmse, mae, r2) in models.items()
    ]
    if assessment.textbook is assessment.tuned:
        del rows[1]
    return Grid(["predicting by", "RMSE", "MAE", "R²"], rows, marked=[0])


class HeldOutErrors(Printable, Assessment):
    """`rows`, and the `rmse`, `mae` and `r2` of `tuned`, `textbook` and `mean`, as a table."""

    def blocks(self) -> list[Block]:
        rows = counted(self.rows, "row")
        lead = Paragraph(f"From {rows}, each predicted by a model tuned without it.")
        return [lead, held_out_grid(self)]


def tuning_blocks(tuned: Tuned, importances: Sequence[Importance]) -> Iterator[Block]:
    model = tuned.model
    curve = error_by_k(tuned)
    assessment = tuned.assessment_if_possible()
    names = listing([model.data.target_name(j) for j in range(len(model.data.targets))])
    yield Paragraph(f"Chosen for {names}: {words.describe(model)}.", tone="result")
    yield Heading("Error by k")
    best = curve.ks.index(model.settings.n_neighbors)
    shown = sorted(
        {
            best,
            *np.linspace(0, len(curve.ks) - 1, min(len(curve.ks), 30)).round().astype(int).tolist(),
        }
    )
    rows = [
        [
            str(curve.ks[i]),
            words.number(curve.values[i], 4, 0),
            words.number(curve.errors[i], 2, 0),
            "chosen" if i == best else "",
        ]
        for i in shown
    ]
    yield Grid(["k", curve.measure, "standard error", ""], rows, left=0, marked=[shown.index(best)])
    yield Paragraph("These rows made the choice, so their best figure flatters it.")
    yield from importance_blocks(importances)
    yield Heading("Held-out error")
    if assessment is None:
        yield Paragraph("There are too few rows to hold some out of the tuning.")
    else:
        yield from HeldOutErrors(**vars(assessment)).blocks()
    if cautions := table_cautions(model, assessment):
        yield Heading("Cautions")
        yield from (Paragraph(caution, tone="caution") for caution in cautions)


def table_cautions(model: Model, assessment: Assessment | None) -> list[str]:
    cautions = Profile(model.index).table_cautions()
    if not model.index.encoder.reading.distances:
        cautions += telltale_caution(telltale_columns(model.data))
    if assessment is None:
        return cautions
    loss = "mae" if assessment.constant == "median" else "rmse"
    if getattr(assessment.tuned, loss) > 0.99 * getattr(assessment.mean, loss):
        cautions.append(
            f"The model is no better than the {assessment.constant}: these columns say little "
            "about the target."
        )
    return cautions


def tuning_record(tuned: Tuned, importances: Sequence[Importance]) -> dict[str, Any]:
    curve, assessment = error_by_k(tuned), tuned.assessment_if_possible()
    points = zip(curve.ks, curve.values.tolist(), curve.errors.tolist(), strict=True)
    return {
        "chosen": tuned.results[tuned.best].settings,
        "settings": words.describe(tuned.model),
        "measure": curve.measure,
        "by_k": [{"k": k, "value": value, "standard_error": error} for k, value, error in points],
        "column_weights": dict(ranked_weights(tuned.model.index)),
        "importance": dict(importances),
        "held_out": assessment
        and {"rows": assessment.rows}
        | {name: getattr(assessment, name)._asdict() for name in ("tuned", "textbook", "mean")},
        "cautions": table_cautions(tuned.model, assessment),
    }
