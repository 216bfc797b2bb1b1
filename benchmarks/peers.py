"""Each rival as a function from (X, y, Q, k, p) to predictions, on all cores."""

import os

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def mean_of(y, rows):
    return y[rows] if rows.ndim == 1 else y[rows].mean(axis=1)


def knnreg(X, y, Q, k, p, algorithm="auto"):
    from knnreg import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, algorithm=algorithm).fit(X, y).predict(Q)


def scikit_learn(X, y, Q, k, p):
    from sklearn.neighbors import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, n_jobs=-1).fit(X, y).predict(Q)


def intelex(X, y, Q, k, p):
    from sklearnex.neighbors import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, n_jobs=-1).fit(X, y).predict(Q)


def ckdtree(X, y, Q, k, p):
    from scipy.spatial import cKDTree

    # Midpoint splits build faster than the default, and search as fast.
    return mean_of(y, cKDTree(X, balanced_tree=False).query(Q, k, p=p, workers=-1)[1])


def pykdtree(X, y, Q, k, p):
    from pykdtree.kdtree import KDTree

    if p != 2:
        raise NotImplementedError
    tree = KDTree(np.ascontiguousarray(X, float))
    return mean_of(y, tree.query(np.ascontiguousarray(Q, float), k, sqr_dists=True)[1])


def pynanoflann(X, y, Q, k, p):
    from pynanoflann import KDTree

    if p not in (1, 2):
        raise NotImplementedError
    tree = KDTree(n_neighbors=k, metric=f"l{p}")
    tree.fit(np.ascontiguousarray(X, float))
    return mean_of(y, tree.kneighbors(np.ascontiguousarray(Q, float), n_jobs=CORES)[1])


def faiss(X, y, Q, k, p):
    import faiss

    metric = {1: faiss.METRIC_L1, 2: faiss.METRIC_L2, np.inf: faiss.METRIC_Linf}.get(p)
    rows = faiss.knn(
        np.ascontiguousarray(Q, np.float32),
        np.ascontiguousarray(X, np.float32),
        k,
        faiss.METRIC_Lp if metric is None else metric,
        metric_arg=p,
    )[1]
    return mean_of(y, rows)


PEERS = {
    peer.__name__: peer for peer in (pykdtree, pynanoflann, ckdtree, intelex, faiss, scikit_learn)
}
