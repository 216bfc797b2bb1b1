"""Test error and interval quality of KNeighborsRegressorCV's defaults on public tables.

The peers' figures come from --reference, a JSON file with, for each table, the test RMSE of a tuned
scikit-learn k-NN ("knn") and of CatBoost ("catboost"), and the score of a constant-width conformal
interval around the former ("knn_interval"), all on the same splits.
"""

import json
import re
from pathlib import Path

import numpy as np
from tables import geometric_mean, parser, read_table, splits, table_names
from timing import timed

from knnreg import KNeighborsRegressorCV

LEVEL = 0.9


def catboost_seconds(table, train):
    from catboost import CatBoostRegressor

    X = table.X.iloc[train].copy()
    X[table.categorical] = X[table.categorical].astype(object).fillna("").astype(str)
    model = CatBoostRegressor(
        verbose=False, allow_writing_files=False, cat_features=table.categorical
    )
    return timed(lambda: model.fit(X, table.y[train]))[0]


def measure(table, options):
    truths, predictions, bounds, ours, theirs = [], [], [], 0, 0
    for train, test in splits(len(table.y)):
        model = KNeighborsRegressorCV(categorical=table.categorical)
        ours += timed(
            lambda model=model, train=train: model.fit(table.X.iloc[train], table.y[train])
        )[0]
        truths.append(table.y[test])
        predictions.append(model.predict(table.X.iloc[test]))
        if options.intervals:
            bounds.append(model.predict_interval(table.X.iloc[test], LEVEL))
        if options.catboost:
            theirs += catboost_seconds(table, train)
    y, predicted = np.concatenate(truths), np.concatenate(predictions)
    result = {"rmse": np.sqrt(np.mean((y - predicted) ** 2)), "seconds": ours, "catboost": theirs}
    if options.intervals:
        low, high = np.concatenate(bounds).T
        misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
        quarters = [np.mean(misses[part] == 0) for part in np.array_split(predicted.argsort(), 4)]
        score = np.mean(high - low + 2 / (1 - LEVEL) * misses)
        result |= {"coverage": np.mean(misses == 0), "quarters": quarters, "score": score}
    return result


def scaling(folder):
    table = read_table(folder, "flights")
    rows = np.random.default_rng(0).permutation(len(table.y))
    for share in (0.1, 0.3, 1):
        some = rows[: int(len(rows) * share)]
        seconds = timed(
            lambda some=some: KNeighborsRegressorCV().fit(table.X.iloc[some], table.y[some])
        )[0]
        print(f"fit on {len(some):,} flights: {seconds:.1f} s")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--reference", type=Path, required=True)
    arguments.add_argument("--intervals", action="store_true", help="also judge 90%% intervals")
    arguments.add_argument(
        "--catboost", action="store_true", help="also time CatBoost's default fit"
    )
    arguments.add_argument(
        "--scaling", action="store_true", help="also time fits on parts of flights"
    )
    options = arguments.parse_args()
    peers, results = json.loads(options.reference.read_text()), {}
    warm = read_table(options.data, "diamonds", 5000)
    KNeighborsRegressorCV().fit(warm.X, warm.y)
    print(
        "| table | RMSE / k-NN's | CatBoost / k-NN's | fit, s | coverage | interval score / "
        "k-NN's |"
    )
    for name in filter(re.compile(options.only).search, table_names(options.data)):
        result = results[name] = measure(read_table(options.data, name, 20_000), options)
        peer = peers[name]
        result["ratio"], result["wins"] = (
            result["rmse"] / peer["knn"],
            result["rmse"] < peer["catboost"],
        )
        cells = (
            f"{result['ratio']:.3f} | {peer['catboost'] / peer['knn']:.3f} | "
            f"{result['seconds']:.1f}"
        )
        if options.intervals:
            result["score"] /= peer["knn_interval"]
            cells += f" | {result['coverage']:.1%} | {result['score']:.3f}"
        print(f"| {name} | {cells} |", flush=True)

    def each(key):
        return [result[key] for result in results.values()]

    print(f"\nRMSE ratio {geometric_mean(each('ratio')):.3f}, worst {max(each('ratio')):.3f}")
    print(
        f"below CatBoost on {sum(each('wins'))} of {len(results)}; fits took "
        f"{sum(each('seconds')):.0f} s"
    )
    if options.catboost:
        print(f"CatBoost's fits took {sum(each('catboost')):.0f} s")
    if options.intervals:
        print(
            f"interval score ratio {geometric_mean(each('score')):.3f}; least coverage "
            f"{min(each('coverage')):.1%}"
        )
        print("coverage by quarter of the predictions:", np.mean(each("quarters"), axis=0).round(3))
    if options.scaling:
        scaling(options.data)


if __name__ == "__main__":
    main()
