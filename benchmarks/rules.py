"""Prediction under rules for comparables, on 300,000 rows with 10,000 queries; and `partial_fit`.

The rule's column has no weight in the distance, so nothing but the rule brings its rows together.
"First" includes building the index. scikit-learn filters and searches once for each different
window: it is timed on at most 100 of those, and scaled up.
"""

import re

import numpy as np
import pandas as pd
from sklearn import neighbors
from tables import parser
from timing import timed

from knnreg import KNeighborsRegressor, KNeighborsRegressorCV

ROWS, QUERIES, K = 300_000, 10_000, 10


def cases(share, random):
    """For each rule: its settings, its columns for rows and queries, and who passes."""
    count = ROWS + QUERIES
    levels, numbers = random.integers(0, round(1 / share), count), random.random(count)
    days = np.r_[numbers[:ROWS], random.uniform(0.5, 1.5, QUERIES) * share]
    places = random.uniform(-0.5, 0.5, (count, 2))
    reach, degrees = 1 - (1 - share) ** 0.5, 0.512 if share == 0.5 else (share / np.pi) ** 0.5
    return {
        "match": ({"match": "u"}, levels[:, None], lambda x, q: x[:, 0] == q[0]),
        "within": (
            {"within": {"u": reach}},
            numbers[:, None],
            lambda x, q: abs(x[:, 0] - q) <= reach,
        ),
        "km": (
            {"within": {"u": 111.195 * degrees}, "geographic": ("u", "v")},
            places,
            lambda x, q: np.square(x - q).sum(axis=1) <= degrees**2,
        ),
        "time": ({"time": "u"}, days[:, None], lambda x, q: x[:, 0] < q[0]),
        "exclude": (
            {},
            np.r_[numbers[:ROWS], [0] * QUERIES][:, None],
            lambda x, _: x[:, 0] < share,
        ),
    }


def ours(X, y, options, exclude=None):
    weights = dict.fromkeys({"u", "v"} & {*X}, 0)
    times = []
    for _ in range(3):
        model = KNeighborsRegressor(K, column_weights=weights, **options).fit(X[:ROWS], y)
        times.append([timed(lambda m=model: m.predict(X[ROWS:], exclude=exclude))[0] for _ in "ab"])
    return np.min(times, axis=0)


def filtering(X, y, keys, passes):
    windows, which = np.unique(keys[ROWS:], axis=0, return_inverse=True)

    def run():
        for i, window in enumerate(windows[:100]):
            rows, queries = passes(keys[:ROWS], window), X[ROWS:][which.ravel() == i]
            algorithm = "brute" if len(queries) < 100 else "auto"
            model = neighbors.KNeighborsRegressor(min(K, rows.sum()), algorithm=algorithm)
            model.fit(X[:ROWS][rows], y[rows]).predict(queries)

    return timed(run)[0] * max(len(windows) / 100, 1)


def updating(X, y):
    KNeighborsRegressorCV().fit(X[:500], y[:500])
    fresh, model = timed(lambda: KNeighborsRegressorCV().fit(X[: ROWS - 3000], y[:-3000]))
    update, _ = timed(lambda: model.partial_fit(X[ROWS - 3000 : ROWS], y[-3000:]))
    print(f"\nadding 3,000 rows: {update:.1f} s, {update / fresh:.2f} of a fresh fit")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--columns", type=int, default=6)
    options, random = arguments.parse_args(), np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(ROWS + QUERIES, options.columns))).add_prefix("x")
    y = (np.sin(X.x0) * X.x1 + X.sum(axis=1))[:ROWS].to_numpy() + random.normal(size=ROWS)
    print("| rule | admits | first, over no rule | later | scikit-learn over our first |")
    for share in (0.5, 0.03, 0.001):
        for name, (rule, keys, passes) in cases(share, random).items():
            if not re.search(options.only, name):
                continue
            exclude = np.flatnonzero(keys[:ROWS, 0] >= share) if name == "exclude" else None
            whole = X.assign(**dict(zip("uv", keys.T, strict=False)))
            plain, times = ours(whole, y, {}), ours(whole, y, rule, exclude)
            first, later = times / plain
            ahead = filtering(X.to_numpy(), y, keys, passes) / times[0]
            print(f"| {name} | {share:g} | {first:.1f} | {later:.1f} | {ahead:,.1f} |", flush=True)
    if re.search(options.only, "update"):
        updating(X, y)


if __name__ == "__main__":
    main()
