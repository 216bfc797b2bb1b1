"""The time to write a report on a 20-column table, its size, and the time to open it."""

import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from timing import timed


def knnreg(*arguments):
    subprocess.run([sys.executable, "-m", "knnreg", *map(str, arguments)], check=True)


def opening(path):
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        return timed(lambda: (page.goto(path.as_uri()), page.wait_for_selector(".queries a")))[0]


def main(folder):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(100, 20, (25_000, 20)).round(1)).add_prefix("x")
    prices = table @ random.uniform(50, 300, 20) + 20 * table.x0 * table.x1
    table["price"] = (prices * random.lognormal(0, 0.03, len(table))).round(-2)
    table[5000:].to_csv(folder / "table.csv", index=False)
    knnreg("fit", folder / "table.csv", "-t", "price", "-o", folder / "model.knn")
    for count in (2000, 5000):
        queries, path = folder / "queries.csv", folder / "report.html"
        table[:count].to_csv(queries, index=False)
        write = partial(knnreg, "report", folder / "model.knn", queries, "--interval", 0.9)
        seconds, size = timed(partial(write, "-o", path))[0], path.stat().st_size / 1e6
        print(f"{count:,} queries: {seconds:.0f} s, {size:.1f} MB, opens in {opening(path):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
