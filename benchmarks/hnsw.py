"""Our HNSW beside faiss's own, at equal recall, and beside our exact scan."""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from race import synthetic
from tables import parser
from timing import best_time, timed

from knnreg import KNeighborsRegressor

K, QUERIES = 10, 10_000
FIRST_ANSWER = """
import sys, numpy, knnreg
model = knnreg.load(sys.argv[1])
model.predict(numpy.zeros((1, model.n_features_in_)))
"""


def factors(rows, columns):
    """A noisy linear image of 16 factors, as embeddings are of far fewer than their columns."""
    random, size = np.random.default_rng(0), rows + QUERIES
    points = random.normal(size=(size, 16)) @ random.normal(size=(16, columns))
    points += random.normal(size=points.shape) / 2
    return points[:rows], random.normal(size=rows), points[rows:]


def recall(found, truth):
    return (found[:, :, None] == truth[:, None]).sum() / truth.size


def rival(degree, data, truth, wanted):
    """Its times to build and to answer, at the least effort that reaches the recall."""
    X, y, Q = data
    index = faiss.IndexHNSWFlat(X.shape[1], degree)
    building, queries = timed(lambda: index.add(X.astype(np.float32)))[0], Q.astype(np.float32)
    index.hnsw.efSearch = K
    while recall(index.search(queries, K)[1], truth) < wanted and index.hnsw.efSearch < 1000:
        index.hnsw.efSearch += max(1, index.hnsw.efSearch // 16)
    return building, best_time(lambda: y[index.search(queries, K)[1]].mean(axis=1), least=4)


def compare(name, data):
    X, y, Q = data
    exact = KNeighborsRegressor(K).fit(X, y)
    truth = exact.kneighbors(Q, return_distance=False)
    building, model = timed(partial(KNeighborsRegressor(K, algorithm="hnsw").fit, X, y))
    reached = recall(model.kneighbors(Q, return_distance=False), truth)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.knn"))
        command = [sys.executable, "-c", FIRST_ANSWER, path]
        loading = timed(partial(subprocess.run, command, check=True))[0]
    answering = best_time(partial(model.predict, Q), least=4)
    print(f"{name}: recall {reached:.3f}, reported {model.recall_:.3f}")
    print(f"  built in {building:.1f} s, answers in {answering:.2f} s, loads in {loading:.1f} s")
    print(f"  our exact search: {best_time(partial(exact.predict, Q)) / answering:.1f}")
    for degree in (16, 32):
        built, answered = rival(degree, data, truth, reached)
        print(f"  faiss, M = {degree}: {built / building:.2f} and {answered / answering:.2f}")


def main():
    only = parser(__doc__).parse_args().only
    X, y, Q = factors(20_000, 128)
    KNeighborsRegressor(K, algorithm="hnsw").fit(X, y).predict(Q)
    for name, make in {
        "factors 400,000 x 128": partial(factors, 400_000, 128),
        "factors 100,000 x 384": partial(factors, 100_000, 384),
        "factors 1,000,000 x 32": partial(factors, 1_000_000, 32),
        "clustered 300,000 x 24": partial(synthetic, "clustered", 300_000, 24, QUERIES),
    }.items():
        if re.search(only, name):
            compare(name, make())


if __name__ == "__main__":
    main()
