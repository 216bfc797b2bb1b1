"""Test error, intervals and time of KNeighborsRegressorCV's defaults on public tables.

--reference is a JSON file with each table's test RMSE under default CatBoost ("catboost"), on the
same splits. --save writes our figures, and --against compares with those of another release.
"""

import json
import re
from pathlib import Path

import numpy as np
from tables import geometric_mean, parser, read_table, splits, table_names
from timing import timed

from knnreg import KNeighborsRegressorCV

LEVEL = 0.9
FLOOR = 0.5  # a ratio counts as at least this, so that no single table carries the mean


def catboost_seconds(table, train):
    from catboost import CatBoostRegressor

    X = table.X.iloc[train].copy()
    X[table.categorical] = X[table.categorical].astype(object).fillna("").astype(str)
    for name in X.select_dtypes("datetime"):
        X[name] = (X[name] - X[name].min()).dt.days
    model = CatBoostRegressor(
        verbose=False, allow_writing_files=False, cat_features=table.categorical
    )
    return timed(lambda: model.fit(X, table.y[train]))[0]


def fitted(table, train):
    """With its first interval, since a release may put work off until then."""
    model = KNeighborsRegressorCV(categorical=table.categorical)
    model.fit(table.X.iloc[train], table.y[train]).predict_interval(table.X[:1], LEVEL)
    return model


def one_split(table, train, test, catboost):
    seconds, model = timed(lambda: fitted(table, train))
    queries, y = table.X.iloc[test], table.y[test]
    low, high = model.predict_interval(queries, LEVEL).T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return {
        "squared": np.mean((model.predict(queries) - y) ** 2),
        "reported": model.assess().tuned.rmse ** 2,
        "coverage": np.mean(misses == 0),
        "score": np.mean(high - low + 2 / (1 - LEVEL) * misses),
        "fit": seconds,
        "batch": min(timed(lambda: model.predict(queries))[0] for _ in range(3)),
        "row": min(timed(lambda row=queries[:1]: model.predict(row))[0] for _ in range(15)),
        "catboost": catboost_seconds(table, train) if catboost else 0.0,
    }


def measure(table, catboost):
    folds = splits(len(table.y))
    each = [one_split(table, train, test, catboost) for train, test in folds]
    sizes = [len(test) for _, test in folds]
    result = {key: np.average([one[key] for one in each], weights=sizes) for key in each[0]}
    result |= {key: sum(one[key] for one in each) for key in ("fit", "catboost")}
    return result | {"rmse": result["squared"] ** 0.5, "reported": result["reported"] ** 0.5}


def summarize(results, earlier):
    def each(key):
        return np.array([result[key] for result in results.values()])

    ratios = each("ratio")
    print(
        f"\nRMSE over CatBoost's: mean {geometric_mean(np.maximum(ratios, FLOOR)):.3f}, median "
        f"{np.median(ratios):.3f}, worst {ratios.max():.3f}, wins {(ratios < 1).sum()}"
    )
    print(f"coverage: mean {each('coverage').mean():.1%}, least {each('coverage').min():.1%}")
    print(f"reported over test RMSE: {geometric_mean(each('reported') / each('rmse')):.3f}")
    print(
        f"fit and one interval: {each('fit').sum():.0f} s; CatBoost {each('catboost').sum():.0f} s"
    )
    for key in ("rmse", "score", "fit", "batch", "row") if earlier else ():
        ratios = {name: results[name][key] / earlier[name][key] for name in results}
        worst = max(ratios, key=ratios.get)
        mean = geometric_mean(ratios.values())
        print(
            f"{key} over the other release's: mean {mean:.3f}, worst {ratios[worst]:.3f} ({worst})"
        )


def random_splits(folder):
    tables = {name: read_table(folder, name, 20_000) for name in table_names(folder)}
    for name in sorted(tables, key=lambda name: -len(tables[name].y))[:5]:
        rows, covered = len(tables[name].y), []
        for seed in range(10):
            test, train = np.split(np.random.default_rng(seed).permutation(rows), [rows // 5])
            covered.append(one_split(tables[name], train, test, False)["coverage"])
        print(f"{name}: ten random splits cover {min(covered):.1%} to {max(covered):.1%}")


def scaling(folder):
    table = read_table(folder, "flights")
    rows = np.random.default_rng(0).permutation(len(table.y))
    for share in (0.03, 0.1, 0.3, 1):
        some = rows[: int(len(rows) * share)]
        print(f"{len(some):,} flights: {timed(lambda some=some: fitted(table, some))[0]:.1f} s")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--reference", type=Path, required=True)
    arguments.add_argument("--save", type=Path)
    arguments.add_argument("--against", type=Path)
    arguments.add_argument("--catboost", action="store_true", help="time CatBoost's default fit")
    arguments.add_argument(
        "--splits", action="store_true", help="split the largest tables ten ways"
    )
    arguments.add_argument("--scaling", action="store_true", help="time fits on parts of flights")
    options = arguments.parse_args()
    peers, results = json.loads(options.reference.read_text()), {}
    fitted(read_table(options.data, "diamonds", 5000), np.arange(5000))
    print("| table | RMSE / CatBoost's | reported / test | coverage | fit, s |")
    for name in filter(re.compile(options.only).search, table_names(options.data)):
        result = results[name] = measure(read_table(options.data, name, 20_000), options.catboost)
        result["ratio"] = result["rmse"] / peers[name]["catboost"]
        print(
            f"| {name} | {result['ratio']:.3f} | {result['reported'] / result['rmse']:.2f} | "
            f"{result['coverage']:.1%} | {result['fit']:.1f} |",
            flush=True,
        )
    if results:
        summarize(results, options.against and json.loads(options.against.read_text()))
    if options.save:
        options.save.write_text(json.dumps(results))
    if options.splits:
        random_splits(options.data)
    if options.scaling:
        scaling(options.data)


if __name__ == "__main__":
    main()
