"""Races fit + predict on numeric arrays against the fastest of seven peers, and checks our answers.

Each table is run with six pairs of k and distance; one of a million rows with two, unless --full.
"""

import itertools
import warnings
from functools import partial

import numpy as np
from peers import PEERS, knnreg
from scipy.spatial.distance import cdist
from tables import parser, read_table
from timing import Scoreboard, best_time, peak_megabytes, timed

COLUMNS = (1, 2, 3, 8, 16, 32)
ROWS = (10_000, 100_000, 1_000_000)
SEARCHES = ((1, 2), (10, 1), (100, 2), (1, 1), (10, 2), (100, 1))  # k and p


def synthetic(kind, rows, columns, queries, seed=0):
    random, size = np.random.default_rng(seed), (rows + queries, columns)
    if kind == "uniform":
        points = random.random(size)
    elif kind == "clustered":
        centers = random.normal(size=(50, columns)) * 10
        which = random.integers(0, 50, size[0])
        points = centers[which] + random.normal(size=size) * random.uniform(0.3, 3, 50)[which, None]
    else:
        points = random.integers(1, 6, size).astype(float)
    return points[:rows], random.normal(size=rows), points[rows:]


def real(folder, name):
    table = read_table(folder, name)
    X = table.X.drop(columns=table.categorical).to_numpy(float)
    order = np.random.default_rng(0).permutation(len(X))
    X, y, cut = ((X - X.mean(axis=0)) / X.std(axis=0))[order], table.y[order], len(X) * 4 // 5
    return np.ascontiguousarray(X[:cut]), y[:cut], np.ascontiguousarray(X[cut:])


def queries_for(rows, columns):
    """A tenth of the rows and at least 10,000, or 2,000 where the peers must scan a large table."""
    return 2000 if columns >= 16 and rows > 10_000 else max(10_000, rows // 10)


def cells(folder, full):
    sets = [
        (
            f"{kind} {rows:,} x {columns}",
            partial(synthetic, kind, rows, columns, queries_for(rows, columns)),
        )
        for columns, rows, kind in itertools.product(COLUMNS, ROWS, ("uniform", "clustered"))
    ]
    sets += [
        (f"ratings 200,000 x {d}", partial(synthetic, "ratings", 200_000, d, 20_000))
        for d in (3, 5, 8)
    ]
    sets += [
        (name, partial(real, folder, name))
        for name in ("california", "diamonds", "flights")
        if folder
    ]
    for i, (name, make) in enumerate(sets):
        turn = 2 * i + i // 6
        some = (SEARCHES[turn % 6], SEARCHES[(turn + 1) % 6])
        for k, p in SEARCHES if full or "1,000,000" not in name else some:
            yield f"{name}, k={k}, p={p}", make, k, p


def check(X, y, Q, k, p, predictions):
    """Against every distance, for a sample of the queries, sharing out ties."""
    for i in range(0, len(Q), len(Q) // 8):
        distances = cdist(Q[i : i + 1], X, "minkowski", p=p)[0]
        cutoff = np.partition(distances, k - 1)[k - 1]
        tied = np.abs(distances - cutoff) <= 1e-13 * (1 + cutoff)
        nearer = (distances < cutoff) & ~tied
        expected = (y[nearer].sum() + (k - nearer.sum()) * y[tied].mean()) / k
        np.testing.assert_allclose(predictions[i], expected, rtol=1e-9, atol=1e-12)


def fastest_peer(X, y, Q, k, p, peers=PEERS):
    """A pilot on a fiftieth of the queries drops the peers that are over twice the best."""
    estimates, pilot = {}, Q[: max(len(Q) // 50, 100)]
    for name, peer in peers.items():
        try:
            fitting, predict = timed(partial(peer, X, y, k, p))
        except (NotImplementedError, ImportError):
            continue
        estimates[name] = fitting
        if fitting < 2 * min([*[t for n, t in estimates.items() if n != name], np.inf]):
            asking = timed(partial(predict, pilot[:20]))[0]
            if asking < 0.5:
                asking = timed(partial(predict, pilot))[0]
                if asking < 0.02:  # too short to extrapolate from
                    asking = timed(partial(predict, Q))[0] * len(pilot) / len(Q)
            else:
                asking *= len(pilot) / 20
            estimates[name] += asking * len(Q) / len(pilot)
        else:
            estimates[name] = np.inf
    times = {
        name: best_time(lambda name=name: peers[name](X, y, k, p)(Q), least=1 + (estimate < 1))
        for name, estimate in estimates.items()
        if estimate < 2 * min(estimates.values())
    }
    return min(times.items(), key=lambda item: item[1])


def run_cell(board, case, data, k, p):
    X, y, Q = data

    def ours():
        return knnreg(X, y, k, p)(Q)

    check(X, y, Q, k, p, ours())
    seconds = best_time(ours)
    peer, theirs = fastest_peer(X, y, Q, k, p)
    memory = [peak_megabytes(work) for work in (ours, lambda: PEERS[peer](X, y, k, p)(Q))]
    board.add(case, seconds, peer, theirs, "{:.0f} / {:.0f}".format(*memory))


def warm_up():
    for columns, p in itertools.product((1, 2, 16), (1, 2)):
        X, y, Q = synthetic("uniform", 30_000, columns, 6000)
        knnreg(X, y, 5, p)(Q)
    for peer in PEERS.values():
        try:
            peer(X[:500], y[:500], 5, 2)(Q[:500])
        except ImportError:
            print(f"{peer.__name__} is not installed, and takes no part.")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--full", action="store_true", help="every k and distance in every cell")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    board = Scoreboard(options.only, "peak MB, ours / theirs")
    for case, make, k, p in cells(options.data, options.full):
        if board.wants(case):
            run_cell(board, case, make(), k, p)
    board.summarize()


if __name__ == "__main__":
    main()
