import shutil

import numpy as np
import pandas as pd
import pytest
from running import run

from knnreg import load

SCRIPT = "<script>document.title='run'</script>'\""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "who": [f"owner-{i:03}" for i in range(120)],
            SCRIPT: random.random(120).round(4),
            "kind": np.resize([SCRIPT, "b"], 120),
        }
    )
    table.assign(y=(300 + 500 * table[SCRIPT] + random.normal(size=120) * 9).round(1)).to_csv(
        folder / "table.csv", index=False
    )
    pd.DataFrame({SCRIPT: [0.5, None], "kind": [SCRIPT, None]}).to_csv(
        folder / "queries.csv", index=False
    )
    run(
        "fit",
        folder / "table.csv",
        "-t",
        "y",
        "-k",
        4,
        "--adjust",
        "both",
        "--weights",
        "triangular",
        "-o",
        folder / "model.knn",
    )
    run(
        "report",
        folder / "model.knn",
        folder / "queries.csv",
        "--interval",
        0.9,
        "-o",
        folder / "report.html",
    )
    return folder


def test_the_page_holds_only_the_rows_that_it_shows(folder):
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("owner-") == page.count('<tr class="comparable">') == 10
    assert "this query has nothing to compare" in page
    assert "Held-out error" in page


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_slider_works_in_a_browser_with_no_errors_and_no_network(folder):
    playwright = pytest.importorskip("playwright.sync_api")
    expected = load(folder / "model.knn").predict_path(
        {SCRIPT: [0.5], "kind": [SCRIPT]}, [4, 1, 9]
    )[0]
    address, errors, requests = (folder / "report.html").as_uri(), [], []
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        for k, prediction in zip([4, 1, 9], expected, strict=True):
            if k != 4:
                page.fill("input", str(k - 1))
            assert page.inner_text(".k") == str(k)
            assert float(page.inner_text(".prediction")) == pytest.approx(prediction, abs=0.051)
            assert page.locator(".comparable:not(.out)").count() == k
            *parts, total = map(float, page.locator(".sum").all_inner_texts())
            assert sum(parts) == pytest.approx(total, abs=0.3)
        assert SCRIPT in page.inner_text("body")
        assert page.title() == "Predictions of y"
    assert (errors, requests) == ([], [address])
