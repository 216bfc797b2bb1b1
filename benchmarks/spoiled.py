"""Error and coverage of KNeighborsRegressorCV's defaults on public tables, spoiled in five ways.

Each cell has the median absolute error over the clean table's, and the coverage of 90% intervals.
Under "extreme" the test rows are the latest, or else the highest in the main numeric column.
"Carried" is the RMSE there over that of the same settings with no trend carried on.
"""

import re
import warnings

import numpy as np
from sklearn.base import clone
from tables import geometric_mean, parser, read_table, splits, table_names

from knnreg import KNeighborsRegressorCV


def fit(table, rows, y=None):
    y = table.y if y is None else y
    return KNeighborsRegressorCV(categorical=table.categorical).fit(table.X.iloc[rows], y[rows])


def judge(model, queries, y):
    low, high = model.predict_interval(queries, 0.9).T
    return np.median(np.abs(model.predict(queries) - y)), np.mean((low <= y) & (y <= high))


def spoil(table):
    (train, test), random = splits(len(table.y))[0], np.random.default_rng(0)
    queries, y, clean = table.X.iloc[test], table.y[test], fit(table, train)
    typo, ranked = table.y.copy(), table.X.columns[np.argsort(-clean.column_weights_)]
    typo[random.choice(train[table.y[train] != 0])] *= 100
    blank = queries.assign(**{ranked[0]: queries[ranked[0]].mask(np.ones(len(test), bool))})
    found = {
        "clean": judge(clean, queries, y),
        "typo": judge(fit(table, train, typo), queries, y),
        "copies": judge(fit(table, np.tile(train, 2)), queries, y),
        "gaps": judge(clean, blank, y) if len(ranked) > 1 else (np.nan, np.nan),
        "order": judge(fit(table, random.permutation(train)), queries, y),
    }
    numbers = [name for name in ranked if name not in table.categorical]
    along = [*table.X.select_dtypes("datetime"), *numbers][0]
    past, beyond = np.split(table.X[along].argsort(kind="stable").to_numpy(), [len(train)])
    model, queries, y = fit(table, past), table.X.iloc[beyond], table.y[beyond]
    level = clone(model.best_estimator_)
    level.set_params(adjust=level.adjust and level.adjust | {"carry": False})
    level.fit(table.X.iloc[past], table.y[past])
    with_carry, without = (np.mean((each.predict(queries) - y) ** 2) for each in (model, level))
    return found | {"extreme": judge(model, queries, y)}, (with_carry / without) ** 0.5


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=2000, help="the most rows of each table")
    options, results, carried = arguments.parse_args(), [], []
    warnings.filterwarnings("ignore", "Row .* mistyped")
    print("| table | clean | typo | copies | gaps | order | extreme | carried |")
    for name in filter(re.compile(options.only).search, table_names(options.data)):
        found, gain = spoil(read_table(options.data, name, options.rows))
        errors, covered = np.transpose([*found.values()])
        carried.append(gain)
        results.append(((errors + 1e-12) / (errors[0] + 1e-12), covered))
        cells = (f"{error:.2f} {share:.0%}" for error, share in zip(*results[-1], strict=True))
        print(f"| {name} | {' | '.join(cells)} | {gain:.2f} |", flush=True)
    by_way = [way[:, ~np.isnan(way[0])] for way in np.transpose(results)]
    means = (f"{geometric_mean(way[0]):.2f} {way[1].mean():.0%}" for way in by_way)
    print(f"| mean | {' | '.join(means)} | {geometric_mean(carried):.2f} |")
    worst = (f"{way[0].max():.2f} {way[1].min():.0%}" for way in by_way)
    print(f"| worst | {' | '.join(worst)} | {max(carried):.2f} |")


if __name__ == "__main__":
    main()
