"""The `score` method of every estimator."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from knnreg.tables.pairing import check_row_order


class PairedScoreMixin(RegressorMixin):  # type: ignore[misc]
    """scikit-learn's score, with rows paired as they are in `fit`."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of the predictions for X."""
        if not (hasattr(X, "__dask_graph__") and hasattr(y, "__dask_graph__")):
            check_row_order({"X": X, "y": y, "sample_weight": sample_weight})
            return float(super().score(X, y, sample_weight))
        import dask

        from knnreg.cluster.pairing import paired_partitions

        lazy = {"X": self.predict(X), "y": y, "sample_weight": sample_weight}
        parts = dask.compute(*paired_partitions(lazy))
        for part in parts:
            check_row_order(part)
        whole = {role: np.concatenate([part[role] for part in parts]) for role in parts[0]}
        return float(r2_score(whole["y"], whole["X"], sample_weight=whole.get("sample_weight")))
