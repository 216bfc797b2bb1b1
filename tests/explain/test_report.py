"""The report, as its readers meet it: in a browser, on paper, and on a phone."""

import json
import re
import shutil
import subprocess
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from judging import houses
from running import run

from knnreg import load

MARKUP = "</script><img src=x onerror=\"document.title='run'\"><!--$title"
SCREENS = ["", "#query-1"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    X, y = houses(random, 190)
    X[MARKUP] = np.resize([MARKUP, "b"], 190)
    X[["lat", "lon"]] = random.uniform([47, 8], [47.1, 8.1], (190, 2)).round(5)
    X["Ref"] = [f"owner-{i:03}" for i in range(190)]
    X.loc[160:162, "Ref"], X.loc[161, "Area"] = [MARKUP, None, "nothing"], np.nan
    X.loc[162, X.columns.drop("Ref")] = np.nan
    X[:160].assign(Price=y[:160]).to_csv(folder / "table.csv", index=False)
    X[160:].to_csv(folder / "queries.csv", index=False)
    model, queries = folder / "model.knn", folder / "queries.csv"
    options = "-t Price --id Ref --geographic lat,lon -k 30 --adjust both --weights triangular"
    run("fit", folder / "table.csv", *options.split(), "-o", model)
    run("report", model, queries, "--interval", 0.985, "-o", folder / "report.html")
    return folder


def data_of(path):
    return json.loads(re.search('"application/json">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser, folder):
    """Opens a screen. No visit may raise an error, or ask for anything but the file itself."""
    address, errors, requests, pages = (folder / "report.html").as_uri(), [], set(), []

    def visit(screen="", **options):
        pages.append(page := browser.new_page(**options))
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        page.goto(address + screen)
        if screen:
            page.click("text=Open or close all")
        return page

    yield visit
    for page in pages:
        page.close()
    assert (errors, requests) == ([], {address})


def amounts(within, selector):
    texts = within.locator(selector).all_text_contents()
    return [Decimal(text.replace(",", "").strip("%") or 0) for text in texts]


@pytest.mark.parametrize("number", [1, 2, 30])
def test_all_that_is_shown_adds_up_to_the_prediction(visit, folder, number):
    page, query = (
        visit(f"#query-{number}"),
        pd.read_csv(folder / "queries.csv")[number - 1 : number],
    )
    comparables = page.locator(".comparable").all()
    assert len(comparables) == 11
    for each in comparables:
        actual, change, adjusted, weight, part = amounts(each, "summary span[class]:not(.quiet)")
        assert sum(amounts(each, "tbody td:last-child")) == change == adjusted - actual
        assert abs(part - weight / 100 * adjusted) <= adjusted / 1000
    assert sum(amounts(page, ".comparable .weight")) == 100
    total = sum(amounts(page, ".comparable .part, .held .part"))
    model = load(folder / "model.knn")
    assert [total] == amounts(page, ".prediction") == [round(model.predict(query)[0])]
    low, high = model.predict_interval(query, 0.985)[0]
    assert f"98.5% range: {low:,.0f} to {high:,.0f}" in page.inner_text(".headline")
    assert page.locator("svg .marker").count() == 10


def test_the_list_can_be_searched_sorted_filtered_and_paged(visit):
    page = visit()
    labels = page.locator(".queries tbody th")
    assert labels.all_inner_texts()[:3] == [MARKUP, "Query 2", "nothing"]
    assert labels.count() == 25
    page.click("text=Next page")
    assert labels.count() == 5
    for order in (sorted, lambda values: sorted(values, reverse=True)):
        page.click("button:text-is('Predicted')")
        assert (shown := amounts(page, "td.amount")) == order(shown)
    page.check("#flagged")
    assert "nothing" in labels.all_inner_texts()
    assert all(page.locator("td.flags").all_inner_texts())
    page.uncheck("#flagged")
    page.fill("#search", "OWNER-17")
    assert labels.count() == 10


def test_markup_stays_text(visit, folder):
    for screen in SCREENS:
        page = visit(screen)
        assert MARKUP in page.inner_text("main")
        assert page.title().endswith("Predictions of Price")
        assert page.locator("img").count() == 0
    assert "<img" not in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("screen", SCREENS)
def test_the_keyboard_reaches_everything(visit, screen):
    page = visit(screen)
    page.reload()
    controls = page.locator("a:visible, button:visible, input:visible, summary:visible")
    reached = set()
    for _ in range(controls.count()):
        page.keyboard.press("Tab")
        reached.add(controls.evaluate_all("all => all.indexOf(document.activeElement)"))
    assert reached == set(range(controls.count()))
    page.locator("summary" if screen else ".queries a").first.press("Enter")
    page.wait_for_selector(".comparable[open]" if screen else "#query h1:focus")


CUT_OFF = """() => [...document.querySelectorAll("main *")].filter((each) => {
    const box = each.getBoundingClientRect(), frame = each.ownerSVGElement?.getBoundingClientRect();
    if (frame) return box.left < frame.left - 1 || box.right > frame.right + 1;
    return box.left < 0 || box.right > innerWidth || each.scrollWidth > each.clientWidth + 1;
}).map((each) => each.outerHTML.slice(0, 80))"""


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize(
    ("medium", "width"), [("screen", 320), ("screen", 700), ("screen", 880), ("print", 680)]
)
def test_nothing_is_cut_off(visit, screen, medium, width):
    page = visit(screen, viewport={"width": width, "height": 600})
    page.emulate_media(media=medium)  # A4, within its margins, is 680 pixels wide
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_paper_has_every_query_or_every_figure_of_one(visit, folder, tmp_path, paper):
    def printed(page):
        page.reload()
        page.pdf(path=tmp_path / "page.pdf", format=paper)
        return subprocess.check_output(["pdftotext", tmp_path / "page.pdf", "-"], text=True).split()

    queries = data_of(folder / "report.html")["queries"]
    assert {each["prediction"] for each in queries if "prediction" in each} <= {*printed(visit())}
    one = {*printed(visit("#query-5"))}
    for each in queries[4]["comparables"]:
        assert {each["actual"], each["part"], *filter(None, each["changes"])} <= one
    assert queries[5]["prediction"] not in one


COLORS = """() => [...document.querySelectorAll("main *")]
    .filter((each) => [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim()))
    .map((each) => {
        let behind = each;
        const paper = () => getComputedStyle(behind).backgroundColor;
        while (paper() === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
        const style = getComputedStyle(each);
        return [each.ownerSVGElement ? style.fill : style.color, paper()];
    })"""


def luminance(color):
    parts = np.array(re.findall(r"\d+", color)[:3], float) / 255
    linear = np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_text_stands_out_in_both_themes(visit, theme):
    for screen in SCREENS:
        for ink, paper in {*map(tuple, visit(screen, color_scheme=theme).evaluate(COLORS))}:
            assert (luminance(paper) < 0.1) == (theme == "dark")
            darker, lighter = sorted([luminance(ink), luminance(paper)])
            assert (lighter + 0.05) / (darker + 0.05) > 4.5


def test_the_page_holds_only_the_rows_that_it_lists_and_says_so(folder, tmp_path):
    pd.read_csv(folder / "queries.csv")[5:6].to_csv(tmp_path / "one.csv", index=False)
    run("report", folder / "model.knn", tmp_path / "one.csv", "-o", tmp_path / "one.html")
    assert (tmp_path / "one.html").read_text("utf-8").count("owner-") == 10 + 1
    assert "only the 10 that it lists" in data_of(tmp_path / "one.html")["contents"]


def test_cautions_are_those_of_the_models_own_k(folder):
    model, queries = load(folder / "model.knn"), pd.read_csv(folder / "queries.csv")
    shown = data_of(folder / "report.html")["queries"]
    assert "The query has no value for Area." in shown[1]["cautions"]
    for i in range(3, 12):
        checks = model.explain(queries[i : i + 1]).checks
        assert shown[i]["cautions"] == [check.text for check in checks if check.caution]


def test_close_amounts_are_told_apart_and_a_tie_is_stated(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1,1000.09\n3,1000.12\n5,1000.2\n62000.5,1000\n")
    run("report", tmp_path / "t.csv", "-t", "y", "-k", 1, "--at", "x=2", "-o", tmp_path / "t.html")
    (query,) = data_of(tmp_path / "t.html")["queries"]
    assert [float(each["actual"].replace(",", "")) for each in query["comparables"]] == [
        1000.09,
        1000.12,
    ]
    assert any("tie for the last place" in text for text in query["cautions"])


def test_too_many_queries_are_refused(folder, tmp_path):
    pd.concat([pd.read_csv(folder / "queries.csv")] * 167).to_csv(tmp_path / "q.csv", index=False)
    result = run(
        "report", folder / "model.knn", tmp_path / "q.csv", "-o", tmp_path / "r.html", fails=True
    )
    assert "at most 5,000 queries" in result.err
