import datetime as dt
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.model_selection import KFold

from knnreg import (
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    ModelFileError,
    RadiusNeighborsRegressor,
    SettingError,
    load,
)

FORMAT_1, FORMAT_2 = (Path(__file__).parent / f"format_{n}" for n in (1, 2))


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, random.random(rows) * 3),
            "kind": random.choice(["a", "b", "é", None], rows),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 99, rows), "D"),
        },
        index=[f"house {i}" for i in range(rows)],
    )
    return X, pd.Series(
        np.exp(X["size"].fillna(1) + (X.kind == "a") + random.normal(size=rows) / 9), name="price"
    )


@pytest.mark.parametrize(
    "model",
    [
        KNeighborsRegressor(
            3, missing="allow", weights="optimal", p=np.inf, column_weights={"size": 2}, leaf_size=9
        ),
        KNeighborsRegressor(metric="gower", cyclic={"size": 2.5}, adjust="both"),
        RadiusNeighborsRegressor(2, missing="allow", weights="triweight"),
        KNeighborsRegressorCV(),
        KNeighborsRegressorCV([2, 4], learn=False, scale=["minmax", None], cv=3),
    ],
    ids=str,
)
def test_a_loaded_model_predicts_bit_for_bit(tmp_path, model):
    (X, y), (Q, _) = table(80, 0), table(30, 1)
    model.fit(X, y, np.resize([1, 2.5], 80), np.resize([1, 2, 3], 80)).save(tmp_path / "model.knn")
    loaded = load(tmp_path / "model.knn")
    assert (type(loaded), loaded.get_params()) == (type(model), model.get_params())
    np.testing.assert_array_equal(loaded.predict(Q), model.predict(Q))
    np.testing.assert_allclose(loaded.predict(None), model.predict(None), rtol=1e-9)
    if not isinstance(model, RadiusNeighborsRegressor):
        np.testing.assert_array_equal(loaded.predict_interval(Q), model.predict_interval(Q))
        assert loaded.explain(Q[:1]).to_json() == model.explain(Q[:1]).to_json()
    if isinstance(model, KNeighborsRegressorCV):
        assert (loaded.best_params_, loaded.best_score_) == (model.best_params_, model.best_score_)
        pd.testing.assert_frame_equal(
            pd.DataFrame(loaded.cv_results_), pd.DataFrame(model.cv_results_)
        )


def test_sparse_rows_odd_levels_and_splitters_are_saved(tmp_path):
    sparse = scipy.sparse.random_array((30, 2**20), density=1e-5, random_state=0, format="csr")
    odd = pd.DataFrame(
        {("a", 1): pd.cut([1, 5, 9], 3), 7: pd.Categorical([dt.date(2024, 1, 1), b"x", (1, 2)])}
    )
    for model, X in (
        (KNeighborsRegressor(2), sparse),
        (KNeighborsRegressor(1), odd),
        (KNeighborsRegressorCV(cv=KFold(3)), odd),
    ):
        Y = np.arange(2.0 * X.shape[0]).reshape(-1, 2)
        model.fit(X, Y).save(tmp_path / "model.knn")
        np.testing.assert_array_equal(load(tmp_path / "model.knn").predict(X), model.predict(X))


@pytest.mark.parametrize("name", ["stated", "tuned", "radius", "sparse"])
def test_files_of_format_1_still_open(name):
    """These files were saved once. They must never be made again."""
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    model = load(FORMAT_1 / f"{name}.knn")
    queries = expected["sparse queries" if name == "sparse" else "queries"]
    np.testing.assert_allclose(model.predict(queries), expected[name], rtol=1e-12)
    if name == "tuned":
        np.testing.assert_allclose(
            model.predict_interval(queries), expected["intervals"], rtol=1e-9
        )
        assert model.best_score_ == expected["score"]


@pytest.mark.parametrize("name", ["surface", "ruled"])
def test_a_file_of_format_2_still_opens(name):
    """One has a local surface, and one rules and a carried trend. Never make them again."""
    expected = json.loads((FORMAT_2 / "expected.json").read_text())[name]
    model, queries = load(FORMAT_2 / f"{name}.knn"), expected["queries"]
    np.testing.assert_allclose(model.predict(queries), expected["predictions"], rtol=1e-9)
    np.testing.assert_allclose(model.predict_interval(queries), expected["intervals"], rtol=1e-8)
    assert model.best_score_ == expected["score"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content[:-100], "checksum does not match"),
        (lambda content: content[:10], "cut short"),
        (
            lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:],
            "checksum does not match",
        ),
        (lambda content: content[:8] + b"\3" + content[9:], "format version 3, which is newer"),
        (
            lambda content: content[:12] + (2**40).to_bytes(8, "little") + content[20:],
            "beyond the limits",
        ),
        (lambda content: b"\x80\x04cos\nsystem\n", "not a knnreg model file"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, change, message):
    (tmp_path / "bad.knn").write_bytes(change((FORMAT_1 / "stated.knn").read_bytes()))
    with pytest.raises(ModelFileError, match=message):
        load(tmp_path / "bad.knn")


def test_code_is_never_saved(tmp_path):
    with pytest.raises(SettingError, match="holds only data"):
        KNeighborsRegressor(1, weights=np.exp).fit([[0]], [0]).save(tmp_path / "model.knn")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_process_killed_while_saving_leaves_the_old_file_whole(tmp_path):
    old = (FORMAT_1 / "stated.knn").read_bytes()
    (tmp_path / "model.knn").write_bytes(old)
    script = f"""
import resource, signal
from knnreg.io.model_file import load_model, save_model
saved = load_model({str(FORMAT_1 / "tuned.knn")!r})
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
save_model(saved, "model.knn")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode < 0
    assert sorted(path.stat().st_size for path in tmp_path.iterdir()) == sorted([5000, len(old)])
    assert (tmp_path / "model.knn").read_bytes() == old
