"""Each rival as a function that fits (X, y, k, p) and returns a function that predicts.

All use every core. One that cannot do the job raises NotImplementedError.
"""

import os

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def mean_of(y, rows):
    return y[rows] if rows.ndim == 1 else y[rows].mean(axis=1)


def knnreg(X, y, k, p, algorithm="auto"):
    from knnreg import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, algorithm=algorithm).fit(X, y).predict


def scikit_learn(X, y, k, p):
    from sklearn.neighbors import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, n_jobs=-1).fit(X, y).predict


def intelex(X, y, k, p):
    from sklearnex.neighbors import KNeighborsRegressor

    return KNeighborsRegressor(k, p=p, n_jobs=-1).fit(X, y).predict


def ckdtree(X, y, k, p):
    from scipy.spatial import cKDTree

    # Midpoint splits build faster than the default, and search as fast.
    tree = cKDTree(X, balanced_tree=False)
    return lambda Q: mean_of(y, tree.query(Q, k, p=p, workers=-1)[1])


def pykdtree(X, y, k, p):
    from pykdtree.kdtree import KDTree

    if p != 2 or X.shape[1] > 127:
        raise NotImplementedError
    tree = KDTree(X)
    return lambda Q: mean_of(y, tree.query(Q, k, sqr_dists=True)[1])


def pynanoflann(X, y, k, p):
    from pynanoflann import KDTree

    tree = KDTree(n_neighbors=k, metric=f"l{p}")
    tree.fit(X)
    return lambda Q: mean_of(y, tree.kneighbors(Q, n_jobs=CORES)[1])


def faiss(X, y, k, p):
    import faiss

    rows, metric = np.ascontiguousarray(X, np.float32), {1: faiss.METRIC_L1, 2: faiss.METRIC_L2}[p]
    return lambda Q: mean_of(y, faiss.knn(np.ascontiguousarray(Q, np.float32), rows, k, metric)[1])


def matrix_product(X, y, k, p):
    """In float32, and in blocks of at most 64 MB."""
    if p != 2:
        raise NotImplementedError
    rows, step = X.astype(np.float32), max(1, 2**24 // len(X))
    halves = np.einsum("ij,ij->i", rows, rows) / 2

    def nearest(queries):
        table = queries.astype(np.float32) @ rows.T
        np.subtract(halves, table, out=table)
        return table.argmin(axis=1) if k == 1 else table.argpartition(k - 1)[:, :k]

    return lambda Q: np.concatenate(
        [mean_of(y, nearest(Q[start : start + step])) for start in range(0, len(Q), step)]
    )


PEERS = {
    peer.__name__: peer
    for peer in (pykdtree, pynanoflann, ckdtree, intelex, faiss, scikit_learn, matrix_product)
}
