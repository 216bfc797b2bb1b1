"""An evaluation as a document, as a record and as a data frame."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from knnreg.errors import counted, listing
from knnreg.evaluation.evaluate import SMALL, Candidate, Evaluated
from knnreg.evaluation.figures import RATIOS, Figures
from knnreg.explain import words
from knnreg.render.document import Block, Grid, Heading, Notation, Paragraph, formula
from knnreg.render.importance import importance_blocks, telltale_caution
from knnreg.render.printable import Printable
from knnreg.render.records import frame_of

METHODS = {
    "test": "from the test table",
    "leave-one-out": "each predicted from the others",
    "forward": "each predicted from earlier rows alone",
}
BASELINES = {"nearest": "the nearest row", "mean": "the mean"}
HEADINGS = {"rmse": "RMSE", "mae": "MAE", "bias": "bias", "r2": "R²", "coverage": "covered"}
RATIO_HEADINGS = dict(zip(RATIOS, ("median ratio", "COD", "PRD", "PRB"), strict=True))
MOST_GROUPS = 200


class Evaluation(Printable, Evaluated):
    """Errors on known rows: `rows`, `unpredicted`, `mse`, `rmse`, `mae`, `bias`, `r2`, `coverage`
    and, if every actual value is positive, `median_ratio`, `cod`, `prd` and `prb`.

    `by` and `baselines` have the same for each group and simple rule. It prints as tables.
    """

    def to_dict(self) -> dict[str, Any]:
        record = _record(self) | {
            "by": {name: _record(each) for name, each in self.by.items()},
            "baselines": {name: _record(each) for name, each in self.baselines.items()},
            "method": self.method,
            "level": self.level,
            "k": self.model.settings.n_neighbors,
            "unscored": self.unscored,
            "importance": dict(self.importance),
            "cautions": list(self._cautions()),
        }
        if self.by_k:
            record["by_k"] = {str(k): _record(each.figures) for k, each in self.by_k.items()}
        return record

    def to_frame(self, library: str = "pandas") -> Any:
        """A row for the model, then for each k, group and baseline."""
        kinds: dict[str, dict[str, Figures]] = {
            "model": {"all": self},
            "k": {str(k): each.figures for k, each in self.by_k.items()},
            "group": self.by,
            "baseline": self.baselines,
        }
        rows = [
            {"kind": kind, "name": name, **_record(figures)}
            for kind, some in kinds.items()
            for name, figures in some.items()
        ]
        return frame_of(rows, library)

    def blocks(self) -> list[Block]:
        k = self.model.settings.n_neighbors
        name = self.model.data.target_name(self.target)
        lead = f"{name} in {counted(self.rows, 'row')}, {METHODS[self.method]}"
        if self.mse is not None and self.rmse is not None:
            lead += (
                f": RMSE {words.number(self.rmse, 4, 0)} (MSE {words.number(self.mse)}), k = {k}"
            )
        blocks: list[Block] = [Paragraph(lead + ".", tone="result")]
        if self.unscored:
            blocks.append(
                Paragraph(
                    f"Not scored, for having no target or weight, or being excluded: "
                    f"{counted(self.unscored, 'row')}."
                )
            )
        for each, candidate in self.by_k.items():
            blocks += self._working(each, candidate)
        if len(self.by_k) > 1:
            blocks += self._by_k()
        baselines = {BASELINES[name]: each for name, each in self.baselines.items()}
        blocks += [
            Heading("Errors"),
            *self._grids("predicting by", {"this model": self} | baselines),
        ]
        if self.coverage is not None:
            level = words.level(self.level)
            note = f'"Covered" is the share that lie within their {level} interval.'
            if self.method != "test":
                note += " Intervals are calibrated on the whole table, so this is no test of them."
            blocks.append(Paragraph(note))
        if self.by:
            shown = dict(list(self.by.items())[:MOST_GROUPS])
            blocks += [Heading("By group"), *self._grids("group", shown)]
            if rest := len(self.by) - len(shown):
                blocks.append(
                    Paragraph(f"Another {counted(rest, 'group')} are in the CSV and JSON.")
                )
        blocks += importance_blocks(self.importance)
        if cautions := [Paragraph(text, tone="caution") for text in self._cautions()]:
            blocks += [Heading("Cautions"), *cautions]
        return blocks

    def _cautions(self) -> Iterator[str]:
        if self.unpredicted:
            missed = np.isnan(self.outcomes.predicted)
            assert self.known.labels is not None
            labels = listing([str(each) for each in self.known.labels[missed].tolist()])
            yield (
                f"{counted(self.unpredicted, 'row')} had no comparable row, and so no prediction: "
                f"{labels}."
            )
        if self.method != "test" and self.model.held_out is not None:
            yield (
                "These rows chose the settings, which flatters the figures. A test table, or the "
                "held-out error of the tuning, does not."
            )
        yield from telltale_caution(self.telltales)

    def _grids(self, title: str, figures: dict[str, Figures]) -> Iterator[Grid]:
        """The ratio figures have a table of their own, so that both fit a screen."""
        counts = {"rows": "rows"} | ({"unpredicted": "none"} if self.unpredicted else {})
        for headings in (counts | HEADINGS, RATIO_HEADINGS):
            names = [name for name in headings if getattr(self, name) is not None]
            rows = [
                [label, *(_shown(name, getattr(each, name)) for name in names)]
                for label, each in figures.items()
            ]
            if names and (headings is not RATIO_HEADINGS or self.rows > SMALL):
                yield Grid([title, *(headings[name] for name in names)], rows)

    def _by_k(self) -> Iterator[Block]:
        ks, best = list(self.by_k), self.model.settings.n_neighbors
        rows = [
            [
                str(k),
                *(_shown(name, getattr(each.figures, name)) for name in ("mse", "rmse", "mae")),
                "lowest" if k == best else "",
            ]
            for k, each in self.by_k.items()
        ]
        yield Heading("Error by k")
        yield Grid(["k", "MSE", "RMSE", "MAE", ""], rows, left=0, marked=[ks.index(best)])

    def _working(self, k: int, candidate: Candidate) -> Iterator[Block]:
        if candidate.neighbors is None or (mse := candidate.figures.mse) is None:
            return
        actual, _, masses, _ = self.outcomes
        errors, rows = candidate.predicted - actual, []
        assert self.known.labels is not None
        for i, label in enumerate(self.known.labels.tolist()):
            numbers = (candidate.predicted[i], actual[i], errors[i], errors[i] ** 2)
            cells = ["" if np.isnan(each) else words.number(each) for each in numbers]
            neighbors = ", ".join(candidate.neighbors[i]) or "none"
            tie = " (tie)" if len(candidate.neighbors[i]) > k else ""
            rows.append([str(label), neighbors + tie, *cells])
        answered = ~np.isnan(errors)
        total = float(masses[answered] @ errors[answered] ** 2)
        count = masses[answered].sum()

        def mean(n: Notation) -> str:
            exact = np.isclose(float(words.number(mse)), mse, rtol=1e-12, atol=0)
            quotient = n.over(words.number(total), words.number(count))
            return f"{quotient} {'=' if exact else n.about} {words.number(mse)}"

        yield Heading(f"k = {k}")
        yield Grid(["row", "neighbors", "prediction", "actual", "error", "squared"], rows, left=2)
        yield Paragraph("MSE =" if (masses == 1).all() else "Weighted MSE =", formula(mean))


def _record(figures: Figures) -> dict[str, Any]:
    record = {each.name: getattr(figures, each.name) for each in fields(Figures)}
    if figures.median_ratio is None:
        return {name: value for name, value in record.items() if name not in RATIOS}
    return record


def _shown(name: str, value: float | None) -> str:
    if value is None:
        return ""
    if name in ("mse", "rmse", "mae", "bias"):
        return words.number(value, 4, 2 if name == "mse" else 0)
    forms = {"rows": ",", "unpredicted": ",", "coverage": ".1%", "cod": ".1f"}
    return format(value, forms.get(name, "z.3f"))
