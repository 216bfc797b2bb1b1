"""The examples in the README and the manual run, and print what they are shown to."""

import doctest
import re
import shlex
from pathlib import Path

import pytest
from running import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(console|python)", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```console\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        for example in block.split("$ knnreg ")[1:]:
            command, *shown = example.splitlines()
            result = run(*shlex.split(command))
            printed = " ".join((result.err + result.out).split())
            assert [line for line in shown if " ".join(line.split()) not in printed] == []
    assert doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", (page.parent / target).read_text("utf-8"), re.MULTILINE
            )
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
