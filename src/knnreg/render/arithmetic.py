"""The sums of a hand calculation, written out."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from knnreg.explain import words
from knnreg.explain.working import Part, Step, Working
from knnreg.render.document import Formula, Notation, formula


def bracketed(text: str) -> str:
    return f"({text})" if text.startswith("-") else text


def scaled_value(part: Part, value: float, scale: str | None) -> str:
    return (
        words.number((value - part.origin) / part.spread)
        if scale and part.spread
        else words.typed(value)
    )


def simple(value: float, notation: Notation) -> str:
    """As a fraction if it is a simple one that no short decimal equals."""
    exact = Fraction(value).limit_denominator(50)
    if (
        abs(exact - value) < 1e-14
        and exact.denominator > 1
        and value < 1
        and (exact.numerator == 1 or 100 % exact.denominator)
    ):
        return notation.fraction.format(exact.numerator, exact.denominator)
    return words.number(value)


def alike(weights: Sequence[float], notation: Notation) -> list[str]:
    """As fractions only if that leaves no decimals beside them."""
    texts = {float(weight): simple(weight, notation) for weight in weights}
    decimals = any("." in text for text in texts.values())
    return [words.number(weight) if decimals else texts[weight] for weight in weights]


def distance_formula(explanation: Working, i: int, result: str) -> Formula:
    """For row i of the listing."""
    settings, rows = explanation.settings, explanation.listing
    recipe, p = settings.recipe, settings.power
    assert recipe is not None
    counted = [
        (part, gap)
        for part, gap in zip(explanation.parts, rows.gaps[i], strict=True)
        if not math.isnan(gap)
    ]
    least = min(part.weight for part in explanation.parts) if recipe.averaged else 1.0
    weights = [part.weight / least for part, _ in counted]
    lone = (
        len(counted) == 1
        and weights == [1]
        and not (recipe.shared or recipe.squared or recipe.averaged)
    )

    def write(notation: Notation) -> str:
        terms = []
        for (part, gap), weight in zip(counted, weights, strict=True):
            q, x = explanation.query[part.column], rows.values[i, part.column]
            plain = part.kind == "number" and part.spread > 0 and not math.isnan(q - x)
            if plain:
                q_text, x_text = (scaled_value(part, each, explanation.scale) for each in (q, x))
                term = (
                    f"({q_text}-{bracketed(x_text)})"
                    if p == 2 and not lone
                    else f"|{q_text}-{bracketed(x_text)}|"
                )
            else:
                term = words.number(gap)
            if p not in (1, np.inf) and not lone:
                term = (
                    notation.square.format(term)
                    if p == 2
                    else notation.power.format(term, f"{p:g}")
                )
            terms.append(
                term
                if weight == 1 or p == np.inf
                else f"{words.number(weight)}{notation.times}{term}"
            )
        total = (
            notation.largest.format(", ".join(terms))
            if p == np.inf and not lone
            else " + ".join(terms)
        )
        everything = sum(part.weight for part in explanation.parts)
        if recipe.averaged:
            total = notation.over(total, words.number(sum(weights)))
        elif recipe.shared and len(counted) < len(explanation.parts):
            scaling_up = notation.over(words.number(everything), words.number(sum(weights)))
            total = f"{scaling_up}{notation.times}({total})"
        if p not in (1, np.inf) and not lone and not recipe.squared:
            total = (
                notation.root.format(total)
                if p == 2
                else notation.power.format(f"({total})", f"(1/{p:g})")
            )
        return result if total == result else f"{total} = {result}"

    return formula(write)


def mean_formula(step: Step) -> Formula:
    """The weighted sum, then the exact fraction where there is one, then the rounded value."""
    counting = np.flatnonzero(step.raw_weights > 0)
    weights, targets = step.raw_weights[counting], step.adjusted[counting]
    mean = step.prediction - step.held_back
    rounded = words.number(mean)
    show = words.typed if step.adjustments is None else words.number
    exact = math.isclose(float(rounded), mean, rel_tol=1e-13)
    shown = np.r_[:3, -1] if len(counting) > 12 else np.arange(len(counting))

    def write(notation: Notation) -> str:
        if len(counting) == 1:
            return show(targets[0])
        *factors, total = alike([*weights[shown], weights.sum()], notation)
        values = [bracketed(show(targets[i])) for i in shown]
        terms = [
            value if factor == "1" else f"{factor}{notation.times}{value}"
            for factor, value in zip(factors, values, strict=True)
        ]
        if len(shown) < len(counting):
            terms.insert(3, notation.dots)
        plus = "+" if (weights == 1).all() else " + "
        written = notation.over(plus.join(terms), total)
        if step.fraction is not None and step.fraction.denominator > 1:
            written += " = " + notation.fraction.format(
                step.fraction.numerator, step.fraction.denominator
            )
        return f"{written} {'=' if exact else notation.about} {rounded}"

    return formula(write)


WEIGHT_FORMULAS = {
    "distance": Formula("1/d", r"1/d"),
    "triangular": Formula("1 - d/h", r"1 - d/h"),
    "cubic": Formula("(1 - d/h)³", r"(1 - d/h)^3"),
    "epanechnikov": Formula("1 - (d/h)²", r"1 - (d/h)^2"),
    "biweight": Formula("(1 - (d/h)²)²", r"(1 - (d/h)^2)^2"),
    "triweight": Formula("(1 - (d/h)²)³", r"(1 - (d/h)^2)^3"),
    "cosine": Formula("cos(π/2 × d/h)", r"\cos(\frac{\pi}{2} d/h)"),
    "gaussian": Formula(
        "exp(-(z d/h)²/2), z = Φ⁻¹(1 - 1/(2k+2))",
        r"\exp(-(z\,d/h)^2/2),\ z = \Phi^{-1}(1 - \frac{1}{2k+2})",
    ),
    "rank": Formula("k + 1 - rank", r"k + 1 - \mathrm{rank}"),
}
