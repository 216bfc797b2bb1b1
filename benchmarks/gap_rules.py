"""Compares rules for the distance across a missing number, by the error of a 10-neighbor mean.

Columns are standardized. Cells are removed at random, or mostly where the value is high. The last
column is the share of queries that find a row with no values at all among their neighbors.
"""

import numpy as np
import pandas as pd
from tables import geometric_mean, parser, read_table, splits, table_names

K = 10

# The squared gap when only the row's cell is missing, only the query's, and both.
RULES = {
    "expected gap (knnreg)": (lambda q: q * q + 1, lambda x: 2, 2),
    "expected gap on both sides": (lambda q: q * q + 1, lambda x: x * x + 1, 2),
    "mean, and a missing flag": (lambda q: q * q + 1, lambda x: x * x + 1, 0),
    "mean": (lambda q: q * q, lambda x: x * x, 0),
    "the gap of a random pair": (lambda q: 2, lambda x: 2, 2),
    "a full mismatch": (lambda q: 25, lambda x: 25, 25),
    "shared columns only": (lambda q: 0, lambda x: 0, 0),
}


def squared_distances(rule, X, Q):
    row_missing, query_missing, both = RULES[rule]
    total, shared = np.zeros((len(Q), len(X))), np.zeros((len(Q), len(X)))
    for x, q in zip(X.T[:, None, :], Q.T[:, :, None], strict=True):
        lost = np.where(np.isnan(q), np.where(np.isnan(x), both, query_missing(x)), row_missing(q))
        total += np.where(np.isnan(x - q), lost, (x - q) ** 2)
        shared += ~np.isnan(x - q)
    if rule == "shared columns only":
        return np.where(shared > 0, total / np.maximum(shared, 1), np.inf)
    return total


def with_gaps(X, share, informative, random):
    ranks = pd.DataFrame(X).rank(pct=True).to_numpy()
    chance = share * (3 * ranks**2 if informative else 1)
    return np.where(random.random(X.shape) < chance, np.nan, X)


def main():
    folder = parser(__doc__).parse_args().data
    patterns = {"10% random": (0.1, False), "30% random": (0.3, False), "10% high": (0.1, True)}
    errors, magnets = {}, {}
    for name in table_names(folder):
        table = read_table(folder, name, 2001)
        numbers = table.X.drop(columns=table.categorical).select_dtypes(exclude="datetime")
        numbers = numbers.to_numpy(float)
        if numbers.shape[1] < 3:
            continue
        for pattern, (share, informative) in patterns.items():
            X = with_gaps(numbers, share, informative, np.random.default_rng(0))
            for train, test in splits(len(X)):
                Z = (X - np.nanmean(X[train], 0)) / np.maximum(np.nanstd(X[train], 0), 1e-300)
                rows = np.vstack([Z[train], np.full(Z.shape[1], np.nan)])
                for rule in RULES:
                    distances = squared_distances(rule, rows, Z[test])
                    nearest = distances[:, :-1].argsort(axis=1)[:, :K]
                    misses = table.y[train][nearest].mean(axis=1) - table.y[test]
                    errors.setdefault((rule, pattern), []).append((name, np.mean(misses**2)))
                    drawn = (distances < distances[:, -1:]).sum(axis=1) < K
                    magnets.setdefault(rule, []).append(drawn.mean())
    rmse = {key: pd.DataFrame(runs).groupby(0)[1].mean() ** 0.5 for key, runs in errors.items()}
    ours = next(iter(RULES))
    print("| rule |", " | ".join(patterns), "| empty row is a neighbor |")
    for rule in RULES:
        ratios = [geometric_mean(rmse[rule, each] / rmse[ours, each]) for each in patterns]
        cells = " | ".join(f"{ratio:.3f}" for ratio in ratios)
        print(f"| {rule} | {cells} | {np.mean(magnets[rule]):.1%} |")


if __name__ == "__main__":
    main()
