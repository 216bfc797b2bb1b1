"""The candidates that tuning scored, as scikit-learn's `cv_results_`."""

from typing import Any

import numpy as np

from knnreg.tuning.selector import Result


def results_table(results: list[Result], *, by_split: bool) -> dict[str, Any]:
    """A setting is named if it is k or the weights, or if it differs between candidates."""
    settings = [result.settings for result in results]
    first = results[0].settings
    varying = {name for each in settings for name in each if each[name] != first.get(name)}
    names = sorted(varying | {"n_neighbors", "weights"})
    by_fold = np.array([each.by_fold for each in results])
    means = np.array([each.mean for each in results])
    table: dict[str, Any] = {
        "params": [{name: each[name] for name in names if name in each} for each in settings]
    }
    for name in names:
        values = np.fromiter((each.get(name) for each in settings), object, len(settings))
        mask = [name not in each for each in settings]
        table[f"param_{name}"] = np.ma.array(
            values.astype(int) if name == "n_neighbors" else values, mask=mask
        )
    if by_split:
        table |= {f"split{i}_test_score": scores for i, scores in enumerate(by_fold.T)}
    unmeasured = np.full(len(results), np.nan)
    errors = np.array([result.error for result in results])
    return table | {
        "mean_test_score": means,
        "std_test_score": np.array([result.deviation for result in results]),
        "sem_test_score": errors,
        "rank_test_score": (np.sort(-means).searchsorted(-means) + 1).astype(np.int32),
        "mean_fit_time": unmeasured,  # one fit and one search serve many candidates
        "std_fit_time": unmeasured,
        "mean_score_time": np.array([result.seconds for result in results]),
        "std_score_time": unmeasured,
    }
