"""Times every feature against the nearest thing in scikit-learn, faiss or Polars."""

import atexit
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import peers
import polars as pl
import scipy.sparse
from race import fastest_peer, synthetic, warm_up
from sklearn import neighbors as sk
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from tables import parser, read_table
from timing import Scoreboard, best_time

import knnreg
from knnreg import KNeighborsRegressor, KNeighborsRegressorCV, RadiusNeighborsRegressor
from knnreg.io.conventions import Conventions
from knnreg.io.interpret import interpret
from knnreg.io.reading import read_sheet
from knnreg.io.sheet import Wanted
from knnreg.io.writing import Results, write_file

SK = "scikit-learn"
FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)


def fit_predict(model, X, y, Q):
    return lambda: model.fit(X, y).predict(Q)


def one_hot_pipeline(table):
    numeric = [name for name in table.X if name not in table.categorical]
    steps = [
        ("numbers", make_pipeline(SimpleImputer(), MinMaxScaler()), numeric),
        ("levels", OneHotEncoder(handle_unknown="ignore"), table.categorical),
    ]
    # Dense columns are several times quicker than the sparse ones that it would choose.
    return make_pipeline(
        ColumnTransformer(steps, sparse_threshold=0), sk.KNeighborsRegressor(n_jobs=-1)
    )


def split(table, most_queries=10_000):
    order = np.random.default_rng(0).permutation(len(table.y))
    queries, rows = np.split(order, [min(len(order) // 5, most_queries)])
    return table.X.iloc[rows], table.y[rows], table.X.iloc[queries]


def mixed(board, options):
    for name in ("ames", "diamonds", "flights"):
        table = read_table(options.data, name)
        X, y, Q = split(table)
        theirs = one_hot_pipeline(table)
        ours = KNeighborsRegressor(missing="allow", categorical=table.categorical)
        board.race(
            f"mixed: {name}, pandas", fit_predict(ours, X, y, Q), SK, fit_predict(theirs, X, y, Q)
        )
        if name != "flights":
            board.race(
                f"mixed: {name}, Polars",
                fit_predict(ours, pl.from_pandas(X), y, pl.from_pandas(Q)),
                SK,
                fit_predict(theirs, X, y, Q),
            )


def one_row(board, options):
    X, y, Q = synthetic("clustered", 100_000, 8, 1)
    ours, theirs = KNeighborsRegressor().fit(X, y), sk.KNeighborsRegressor().fit(X, y)
    board.race("one row: array", partial(ours.predict, Q), SK, partial(theirs.predict, Q))
    for name in ("diamonds", "ames", "flights"):
        table = read_table(options.data, name)
        X, y, Q = split(table, 1)
        ours = KNeighborsRegressor(missing="allow", categorical=table.categorical).fit(X, y)
        theirs = one_hot_pipeline(table).fit(X, y)
        board.race(
            f"one row: {name}, pandas",
            partial(ours.predict, Q),
            "its pipeline",
            partial(theirs.predict, Q),
        )
    numbers = X.drop(columns=table.categorical).to_numpy(float)
    plain = sk.KNeighborsRegressor().fit(numbers, y)
    board.race(
        "one row: explain on flights",
        lambda: ours.explain(Q),
        "20 array rows",
        lambda: [plain.predict(numbers[:1] + 0.5) for _ in range(20)],
    )


def metrics(board, options):
    X, y, Q = synthetic("clustered", 20_000, 12, 3000)
    gappy = [
        np.where(np.random.default_rng(0).random(each.shape) < 0.1, np.nan, each) for each in (X, Q)
    ]
    places = [
        np.random.default_rng(rows).uniform(-1.5, 1.5, (rows, 2)) * [1, 2]
        for rows in (20_000, 3000)
    ]
    sparse = [
        scipy.sparse.random_array((rows, 20_000), density=0.002, rng=rows, format="csr")
        for rows in (20_000, 3000)
    ]
    flags = [np.random.default_rng(rows).random((rows, 40)) < 0.3 for rows in (20_000, 3000)]
    cases = {
        "cosine": ({"metric": "cosine"}, X, Q),
        "correlation": ({"metric": "correlation"}, X, Q),
        "haversine": ({"metric": "haversine"}, *places),
        "mahalanobis": ({"metric": "mahalanobis", "metric_params": {"V": np.cov(X.T)}}, X, Q),
        "seuclidean": ({"metric": "seuclidean", "metric_params": {"V": X.var(axis=0)}}, X, Q),
        "nan_euclidean": ({"metric": "nan_euclidean"}, *gappy),
        "chebyshev": ({"metric": "chebyshev"}, X, Q),
        "p=3": ({"p": 3}, X, Q),
        "ball tree": ({"algorithm": "ball_tree"}, X, Q),
        "hamming": ({"metric": "hamming"}, *flags),
        "jaccard": ({"metric": "jaccard"}, *flags),
        "yule": ({"metric": "yule"}, flags[0], flags[1][:300]),
        "canberra": ({"metric": "canberra"}, X, Q),
        "canberra, 3 columns": ({"metric": "canberra"}, X[:, :3], Q[:, :3]),
        "braycurtis": ({"metric": "braycurtis"}, abs(X), abs(Q)),
        "callable": ({"metric": lambda a, b: abs(a - b).sum()}, X[:2000], Q[:100]),
        "precomputed": (
            {"metric": "precomputed"},
            *np.random.default_rng(0).random((2, 3000, 3000)),
        ),
        "sparse cosine": ({"metric": "cosine"}, *sparse),
        "sparse euclidean": ({}, *sparse),
        "sparse manhattan": ({"p": 1}, sparse[0], sparse[1][:300]),
    }
    for name, (settings, rows, queries) in cases.items():
        ours = KNeighborsRegressor(**settings)
        theirs = sk.KNeighborsRegressor(**settings, n_jobs=-1)
        targets = y[: rows.shape[0]]
        board.race(
            f"metric: {name}",
            fit_predict(ours, rows, targets, queries),
            SK,
            fit_predict(theirs, rows, targets, queries),
        )
    for columns, radius in ((3, 0.05), (16, 0.9)):
        data = synthetic("uniform", 50_000, columns, 5000)
        ours = RadiusNeighborsRegressor(radius)
        theirs = sk.RadiusNeighborsRegressor(radius, n_jobs=-1)
        board.race(
            f"metric: radius, {columns} columns",
            fit_predict(ours, *data),
            SK,
            fit_predict(theirs, *data),
        )


def tuning(board, options):
    table = read_table(options.data, "california")
    ks = range(1, 51)
    folds = KFold(5, shuffle=True, random_state=0)
    ours = KNeighborsRegressorCV(ks, weights="uniform", cv=folds, learn=False)
    pipeline = make_pipeline(StandardScaler(), sk.KNeighborsRegressor())
    theirs = GridSearchCV(
        pipeline,
        {"kneighborsregressor__n_neighbors": ks},
        cv=folds,
        scoring="neg_mean_squared_error",
    )
    board.race(
        "tuning: k = 1..50, 5 folds, california",
        partial(ours.fit, table.X, table.y),
        "GridSearchCV",
        partial(theirs.fit, table.X, table.y),
    )
    if hasattr(theirs, "cv_results_"):
        np.testing.assert_allclose(
            ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-9
        )


def methods(board, options):
    for rows in (2000, 20_000, 200_000):
        X, y, Q = synthetic("clustered", rows, 5, rows // 4)
        frames = {
            "pandas": [pd.DataFrame(each).rename(columns=str) for each in (X, Q)],
            "Polars": [pl.DataFrame(each) for each in (X, Q)],
        }
        cases = {
            "kneighbors": lambda model, X=X, y=y, Q=Q: model.fit(X, y).kneighbors(Q),
            "leave-one-out": lambda model, X=X, y=y: model.fit(X, y).predict(None),
            **{
                name: lambda model, X=X, y=y, Q=Q: model.fit(X, y).predict(Q)
                for name, (X, Q) in frames.items()
            },
        }
        for name, work in cases.items():
            ours = KNeighborsRegressor(10, weights="distance")
            theirs = sk.KNeighborsRegressor(10, weights="distance", n_jobs=-1)
            board.race(
                f"method: {name}, {rows:,} rows", partial(work, ours), SK, partial(work, theirs)
            )
        _extras(board, X, y, Q)


def _extras(board, X, y, Q):
    """Features that scikit-learn lacks, against what its users write in their place."""
    ours = KNeighborsRegressor(10)
    theirs = sk.KNeighborsRegressor(10, n_jobs=-1)
    size = f"{len(X):,} rows"

    def in_parts():
        model = KNeighborsRegressor(10)
        for part in np.array_split(np.arange(len(X)), 10):
            model.partial_fit(X[part], y[part])
        return model.predict(Q)

    def their_interval():
        width = np.quantile(abs(theirs.fit(X, y).predict(None) - y), 0.9)
        return theirs.predict(Q)[:, None] + [-width, width]

    def our_round_trip():
        ours.fit(X, y).save(FOLDER / "model.knn")
        return knnreg.load(FOLDER / "model.knn").predict(Q[:100])

    def their_round_trip():
        (FOLDER / "model.pickle").write_bytes(pickle.dumps(theirs.fit(X, y)))
        return pickle.loads((FOLDER / "model.pickle").read_bytes()).predict(Q[:100])

    board.race(
        f"method: partial_fit in 10, {size}", in_parts, "one fit", fit_predict(theirs, X, y, Q)
    )
    board.race(
        f"method: interval, {size}",
        lambda: ours.fit(X, y).predict_interval(Q),
        "constant width",
        their_interval,
    )
    board.race(f"method: fit, save, load, {size}", our_round_trip, "pickle", their_round_trip)


def files(board, options):
    frame = pl.read_csv(options.data / "flights.csv.gz").sample(
        1_000_000, with_replacement=True, seed=0
    )
    numbers = pl.DataFrame(np.random.default_rng(0).normal(size=(1_000_000, 8)).round(5))
    for name, table in (("flights", frame), ("numbers", numbers)):
        table.write_csv(path := FOLDER / f"{name}.csv")

        def read(path=path, table=table):
            sheet = read_sheet(str(path), Wanted(table.columns[-1:], keep_text=()))
            return interpret(sheet, dict.fromkeys(table.columns), Conventions())

        board.race(
            f"file: read 1,000,000 rows of {name}", read, "Polars", partial(pl.read_csv, path)
        )
        texts = {name: pl.Categorical for name, kind in table.schema.items() if kind == pl.String}
        if texts:
            coding = partial(pl.read_csv, path, schema_overrides=texts)
            board.race(f"file: read and code {name}", read, "Polars, to categories", coding)

    def write():
        with Results() as results:
            results.add(frame)
            write_file(results, str(FOLDER / "out.csv"))

    board.race(
        "file: write 1,000,000 rows of flights",
        write,
        "Polars",
        partial(frame.write_csv, FOLDER / "out.csv"),
    )


SCRIPT = """
import sys, pandas as pd
from sklearn.neighbors import KNeighborsRegressor
table, queries = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
model = KNeighborsRegressor(n_jobs=-1).fit(table.drop(columns="y"), table.y)
queries.assign(prediction=model.predict(queries)).to_csv(sys.argv[3], index=False)
"""


def command(board, options):
    def python(*arguments):
        return partial(
            subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True
        )

    houses = Path(__file__).parents[1] / "examples" / "houses.csv"
    ours = python(
        "-m",
        "knnreg",
        "predict",
        houses,
        *["-t", "HPI", "--at", "Age=48", "--at", "Loan=142000", "-k", "3"],
    )
    board.race(
        "command: the house table",
        ours,
        "importing pandas and scikit-learn",
        python("-c", "import pandas, sklearn.neighbors"),
    )
    for rows in (50_000, 500_000):
        X, y, Q = synthetic("clustered", rows, 6, rows)
        pl.DataFrame(X.round(5)).with_columns(y=y).write_csv(table := FOLDER / "table.csv")
        pl.DataFrame(Q.round(5)).write_csv(queries := FOLDER / "queries.csv")
        ours = python(
            "-m", "knnreg", "predict", table, queries, "-t", "y", "-k", 5, "-o", FOLDER / "out.csv"
        )
        board.race(
            f"command: {rows:,} rows and queries",
            ours,
            "a script",
            python("-c", SCRIPT, table, queries, FOLDER / "out.csv"),
        )


def first_use(board, options):
    for columns in (3, 8, 32):
        script = (
            "import os, tempfile, time; os.environ['NUMBA_CACHE_DIR'] = (folder := "
            "tempfile.TemporaryDirectory()).name;"
            "import numpy as np; from knnreg import KNeighborsRegressor as K; X = "
            f"np.random.default_rng(0).random((50_000, {columns}));"
            "start = time.perf_counter(); K().fit(X, X[:, 0]).predict(X[:5000]); "
            "print(time.perf_counter() - start)"
        )
        wait = float(subprocess.check_output([sys.executable, "-c", script]))
        importing = best_time(
            partial(subprocess.run, [sys.executable, "-c", "import sklearn.neighbors"])
        )
        board.add(
            f"first use: {columns} columns, empty cache",
            wait,
            "10 imports of scikit-learn",
            10 * importing,
        )


def wide(board, options):
    sets = {
        f"clustered 50,000 x {columns}": partial(synthetic, "clustered", 50_000, columns, 3000)
        for columns in (100, 384, 768)
    }
    sets["uniform 50,000 x 256"] = partial(synthetic, "uniform", 50_000, 256, 3000)
    if options.embeddings:
        vectors = np.load(options.embeddings)
        sets[f"embeddings {len(vectors) - 3000:,} x {vectors.shape[1]}"] = lambda: (
            vectors[3000:],
            vectors[3000:, 0],
            vectors[:3000],
        )
    for name, make in sets.items():
        if board.wants(case := f"wide: {name}"):
            X, y, Q = (each.astype(np.float32) for each in make())
            ours = best_time(fit_predict(KNeighborsRegressor(10), X, y, Q), least=3)
            rivals = {peer: peers.PEERS[peer] for peer in ("intelex", "faiss", "matrix_product")}
            board.add(case, ours, *fastest_peer(X, y, Q, 10, 2, rivals))


def shapes(board, options):
    """Jobs at the edges of what race.py covers, against the fastest of its peers."""
    random = np.random.default_rng(5)

    def normal(rows, columns, queries, change=lambda points: points):
        points = random.permutation(change(random.normal(size=(rows + queries, columns))))
        return points[:rows], random.normal(size=rows), points[rows:]

    cases = {
        "150 x 4, 50 queries": (5, 150, 4, 50),
        "1,000 x 10, 1,000 queries": (5, 1000, 10, 1000),
        "8,000 x 2, 8,000 queries": (5, 8000, 2, 8000),
        "100 x 4, 500,000 queries": (5, 100, 4, 500_000),
        "1,000,000 x 4, 10 queries": (5, 1_000_000, 4, 10),
        "700,000 x 5, 20 queries": (5, 700_000, 5, 20),
        "20,000 x 768, 20 queries": (5, 20_000, 768, 20),
        "2,000 x 1,500, 400 queries": (5, 2000, 1500, 400),
        "200,000 x 20, 200 queries": (5, 200_000, 20, 200),
        "3,000 x 2,000, 300 queries": (5, 3000, 2000, 300),
        "50,000 x 4, k=1,000": (1000, 50_000, 4, 3000),
        "float32 100,000 x 5": (5, 100_000, 5, 20_000, np.float32),
        "lognormal 100,000 x 6": (5, 100_000, 6, 20_000, lambda points: np.exp(3 * points)),
        "binary 30,000 x 64": (5, 30_000, 64, 3000, lambda points: (points > 1) * 1.0),
        "random walk 200,000 x 10": (5, 200_000, 10, 20_000, partial(np.cumsum, axis=0)),
    }
    for name, (k, *shape) in cases.items():
        if board.wants(case := f"shape: {name}"):
            X, y, Q = normal(*shape)
            ours = best_time(fit_predict(KNeighborsRegressor(k), X, y, Q), least=3)
            board.add(case, ours, *fastest_peer(X, y, Q, k, 2))


def auto(board, options):
    for kind, rows, columns, k, p in [
        ("uniform", 100_000, 3, 10, 2),
        ("uniform", 20_000, 6, 10, 2),
        ("uniform", 100_000, 8, 1, 2),
        ("uniform", 100_000, 8, 100, 2),
        ("uniform", 100_000, 8, 10, 1),
        ("uniform", 100_000, 12, 10, 2),
        ("uniform", 10_000, 16, 10, 1),
        ("clustered", 100_000, 8, 10, 2),
        ("clustered", 100_000, 16, 10, 1),
        ("clustered", 100_000, 32, 10, 2),
    ]:
        X, y, Q = synthetic(kind, rows, columns, 10_000)
        times = {
            name: best_time(
                fit_predict(KNeighborsRegressor(k, p=p, algorithm=name), X, y, Q), least=3
            )
            for name in ("auto", "kd_tree", "ball_tree", "brute")
            if name != "ball_tree" or kind == "clustered"
        }
        best = min(times.keys() - {"auto"}, key=times.get)
        board.add(
            f"auto: {kind} {rows:,} x {columns}, k={k}, p={p}", times["auto"], best, times[best]
        )


GROUPS = {
    "mixed": mixed,
    "one row": one_row,
    "metric": metrics,
    "tuning": tuning,
    "method": methods,
    "file": files,
    "command": command,
    "first use": first_use,
    "wide": wide,
    "shape": shapes,
    "auto": auto,
}
NEED_DATA = ("mixed", "one row", "tuning", "file")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("groups", nargs="*", help=f"some of: {', '.join(GROUPS)}")
    arguments.add_argument("--embeddings", type=Path, help="a .npy file of sentence embeddings")
    options = arguments.parse_args()
    warnings.simplefilter("ignore")
    warm_up()
    board = Scoreboard(options.only)
    for name in options.groups or GROUPS:
        if options.data or name not in NEED_DATA:
            GROUPS[name](board, options)


if __name__ == "__main__":
    main()
