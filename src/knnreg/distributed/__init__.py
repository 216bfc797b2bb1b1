"""The estimator for training sets that no one machine holds. It needs the extra "dask"."""

from knnreg.estimators.sharded import DaskKNeighborsRegressor

__all__ = ["DaskKNeighborsRegressor"]
