"""The public tables that benchmarks read from their `--data` folder, listed in its index.json."""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold


class RealTable(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    categorical: list[str]
    path: Path
    target: str


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, help="the folder of tables, with its index.json")
    arguments.add_argument("--only", default="", help="a regular expression for the cases to run")
    return arguments


def table_names(folder):
    return list(_index(folder)) if folder else []


def _index(folder):
    """With the tables of any folder within that has an index of its own."""
    return {
        entry["file"].partition(".")[0]: entry
        | {"file": index.parent.relative_to(folder) / entry["file"]}
        for index in [folder / "index.json", *sorted(folder.glob("*/index.json"))]
        for entry in json.loads(index.read_text())
    }


def read_table(folder, name, most_rows=None):
    entry = _index(folder)[name]
    frame = pd.read_csv(
        folder / entry["file"], parse_dates=[entry["time"]] if "time" in entry else None
    )
    if most_rows and len(frame) > most_rows:
        frame = frame.sample(most_rows, random_state=0).reset_index(drop=True)
    y = frame.pop(entry["target"]).to_numpy(float)
    return RealTable(frame, y, entry["categorical"], folder / entry["file"], entry["target"])


def splits(rows):
    """Five shuffled folds; only the first above 2,000 rows."""
    folds = list(KFold(5, shuffle=True, random_state=0).split(np.arange(rows)))
    return folds[:1] if rows > 2000 else folds


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
