"""How far a model can be trusted, in plain words; and last, its method."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from knnreg.arrays import Floats, evenly
from knnreg.errors import counted, listing, visible
from knnreg.evaluation.importance import Importance
from knnreg.explain import words
from knnreg.explain.profile import Profile
from knnreg.model import Model
from knnreg.render.importance import MOST_SHOWN, growth_in_words
from knnreg.render.ledger import rounded_amount
from knnreg.render.report.scales import round_step
from knnreg.render.validation import table_cautions
from knnreg.tuning.assessment import Assessment

MOST_POINTS, SIDE = 1000, 1000  # in the picture, whose coordinates are whole numbers up to SIDE


def trust_data(
    model: Model,
    assessment: Assessment | None,
    importances: Sequence[Importance],
    level: float | None,
) -> dict[str, Any]:
    shown = partial(rounded_amount, decimals=Profile(model.index).decimals[0])
    sentences, picture = ["There are too few known rows to test the predictions on."], None
    if assessment is not None and len(assessment.calibration.rows):
        actual = assessment.calibration.rows.targets[0]
        predicted = assessment.calibration.predictions[:, 0]
        sentences = list(_sentences(model, actual, predicted, shown))
        picture = _picture(actual, predicted)
    if level is not None:
        sentences.append(
            f"Each range is set to hold the actual value {words.level(level)} of the time, for "
            "queries like the known rows. Trust a flagged one less."
        )
    most = max([each.growth for each in importances], default=0)
    return {
        "sentences": [*map(visible, sentences)],
        "picture": picture,
        "importance": [
            [visible(name), growth_in_words(growth), round(max(growth, 0) / (most or 1), 3)]
            for name, growth in importances[:MOST_SHOWN]
        ],
        "cautions": [*map(visible, table_cautions(model, assessment))],
        "method": [*map(visible, _method(model, assessment, shown))],
    }


def _sentences(
    model: Model, actual: Floats, predicted: Floats, shown: Callable[[float], str]
) -> Iterator[str]:
    misses, name = np.abs(predicted - actual), model.data.target_name()

    def within(share: float) -> str:
        text = shown(float(np.quantile(misses, share)))
        if (actual > 0).all():
            return f"{text} (or {words.percent(float(np.quantile(misses / actual, share)))})"
        return text

    yield (
        f"Tested on {counted(len(actual), 'row')} whose {name} it had not seen, half of the "
        f"predictions were off by at most {within(0.5)}, and nine in ten by at most {within(0.9)}."
    )
    always = np.median(np.abs(model.data.weighted.targets[0].mean() - actual))
    yield f"Always guessing the average would be off by more than {shown(always)} half of the time."
    bias = float(np.mean(predicted - actual))
    if abs(bias) > 2 * np.std(predicted - actual) / len(actual) ** 0.5:
        yield f"On average they were too {'high' if bias > 0 else 'low'}, by {shown(abs(bias))}."
    else:
        yield "The predictions leaned neither high nor low."


def _picture(actual: Floats, predicted: Floats) -> dict[str, Any] | None:
    pairs = np.column_stack([actual, predicted])[evenly(len(actual), MOST_POINTS)]
    if not 0 < (span := float(np.ptp(pairs))) < math.inf:
        return None
    low, step = pairs.min() - span / 25, round_step(span / 2)
    span, decimals = span * 27 / 25, max(-math.floor(math.log10(step)), 0)
    ticks = np.arange(math.ceil(low / step), math.floor((low + span) / step) + 1) * step
    return {
        "side": SIDE,
        "points": np.rint((pairs - low) / span * SIDE).astype(int).tolist(),
        "ticks": [[round((t - low) / span * SIDE), rounded_amount(t, decimals)] for t in ticks],
    }


def _method(
    model: Model, assessment: Assessment | None, shown: Callable[[float], str]
) -> Iterator[str]:
    settings, encoder = model.settings, model.index.encoder
    steps = (
        f"For each query, the most similar of {counted(model.index.size, 'known row')} are found"
    )
    if encoder.conditions is not None:
        rules = words.conditions_in_words(encoder.conditions, encoder.schema)
        steps += f", among those {listing(rules)}"
    if model.adjusting:
        steps += ". Each is adjusted for the ways in which it differs from the query"
    yield f"{steps}. The prediction is their weighted {settings.statistic}."
    yield f"In full: k-nearest-neighbor regression with {words.describe(model)}."
    if assessment is not None and model.data.flat:
        rmse, mae, r2 = assessment.tuned
        yield (
            f"On {counted(assessment.rows, 'held-out row')}, the root mean square error is "
            f"{shown(rmse)}, the mean absolute error {shown(mae)}, and R² {r2:z.3f}."
        )
