"""Adds and drops training rows under the settings that were chosen already."""

from dataclasses import replace

import numpy as np

from knnreg.arrays import Ints
from knnreg.distance.meridian import in_one_piece
from knnreg.errors import DataError
from knnreg.intervals.conformal import Calibration
from knnreg.intervals.widths import PREDICTION
from knnreg.model import Model
from knnreg.segments import FULL
from knnreg.tables.dataset import Dataset, join
from knnreg.tables.hashing import row_hashes
from knnreg.tables.table import is_sparse
from knnreg.tuning.assessment import MOST_HELD, with_worths
from knnreg.tuning.screening import COPIED, wild_rows
from knnreg.tuning.tuner import Tuned


def changed(model: Model, new: Dataset | None, dropped: Ints | None) -> Dataset:
    """The rows that stay, under the labels that they had, and then the new ones."""
    data = model.data
    if model.settings.reading.distances:
        raise DataError("Precomputed distances cannot be updated. Fit them again.")
    if new is not None:
        model.index.encoder.points(new.values)  # so that an error counts among the new rows
        if data.exposure is not None and new.exposure is None:
            raise DataError("The model's rows have an exposure, so the new rows need one too.")
    if dropped is not None:
        data = replace(data, labels=data.row_labels, positions=None)
        data = data.take(np.setdiff1d(np.arange(len(data)), dropped))
    data = data if new is None else join([data, new])
    if not len(data):
        raise DataError("Every row would be dropped.")
    k, total = model.settings.n_neighbors, model.settings.kept(data).total
    if model.settings.radius is None and total < k * FULL:
        raise DataError(
            f"The model takes {k:,} neighbors, and {total:g} would be left. Fit afresh."
        )
    return data


def updated(tuned: Tuned, new: Dataset | None, dropped: Ints | None = None) -> Tuned:
    """The trend is fitted afresh, and the new rows join those that intervals are calibrated on."""
    model, assessment = tuned.chosen, tuned.assessment_if_possible()
    settings = model.settings
    added = 0 if new is None else len(new)
    if new is not None and new.counts is not None:
        new = replace(new, counts=new.counts / tuned.count_unit)
    data = settings.kept(changed(model, new, dropped))
    first, wild = len(data) - added, []
    if settings.learns:
        wild = [row for row in wild_rows(data).tolist() if row >= first] if added else []
        data = in_one_piece(data, settings.geographic)
    if wild:
        data = data.without(np.isin(np.arange(len(data)), wild))
    refitted = Model.fit(data, settings)
    if assessment is not None:
        calibration = _without(assessment.calibration, dropped)
        # What the former model learned owes nothing to the new rows, so they are held out of it.
        learned = model.learned and model.learned.fixed()
        former = refitted if learned is None else Model.fit(data, settings, learned)
        calibration = _with(calibration, former.sharing_ties(), _unseen(data, first))
        assessment = replace(assessment, calibration=with_worths(calibration, refitted))
    return replace(tuned, chosen=refitted, assess=assessment, set_aside=wild)


def _without(calibration: Calibration, dropped: Ints | None) -> Calibration:
    numbers = calibration.numbers
    if dropped is None or numbers is None:
        return calibration
    kept = np.flatnonzero(~np.isin(numbers, dropped))
    return replace(
        calibration,
        features=calibration.features[kept],
        rows=calibration.rows.take(kept),
        numbers=numbers[kept] - dropped.searchsorted(numbers[kept]),
    )


def _unseen(data: Dataset, first: int) -> Ints:
    """Some of the new rows, but no copy of another, unless equal rows are common anyway."""
    rows: Ints = np.arange(first, len(data))
    if len(rows) and not is_sparse(data.values):
        hashes = row_hashes(np.hstack([data.values, data.targets.T]))
        if len(np.unique(hashes[:first])) > first * (1 - COPIED):
            _, codes, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            rows = rows[counts[codes[first:]] == 1]
    return rows[data.take(rows).sample(MOST_HELD, np.random.default_rng(0))] if len(rows) else rows


def _with(calibration: Calibration, model: Model, rows: Ints) -> Calibration:
    """The newest rows are kept: as many as there were, or MOST_HELD."""
    if not len(rows):
        return calibration
    queries = model.index.leaving_out(rows)
    question = model.error_features(model.available(queries))
    (features,) = model.index.map(queries, question, model.settings.n_jobs).arrays
    answered = ~np.isnan(features[:, 0, PREDICTION])
    rows, numbers = rows[answered], calibration.numbers
    if numbers is None:
        numbers = np.full(len(calibration.rows), -1)
    held = join([calibration.rows, model.data.take(rows, values=False)])
    kept = np.arange(len(held))[-max(len(calibration.rows), MOST_HELD) :]
    return replace(
        calibration,
        features=np.concatenate([calibration.features, features[answered]])[kept],
        rows=held.take(kept),
        numbers=np.append(numbers, rows)[kept],
    )
