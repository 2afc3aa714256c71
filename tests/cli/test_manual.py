"""The manual's links lead to files and headings that exist, and its names survive rendering."""

import html
import re
import subprocess

import pytest

from harness.volume import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def render(page):
    return subprocess.run(["lowdown", "--out-no-smarty", page], check=True, capture_output=True,
                          encoding="utf-8").stdout


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number after one that repeats."""
    found = set()
    for heading in re.findall(r"<h\d[^>]*>(.*?)</h\d>", render(page)):
        text = html.unescape(re.sub(r"<.*?>", "", heading))
        anchor = plain = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        found.add(anchor)
    return found


def broken_links(page):
    for link in re.findall(r'<(?:a href|img src)="(?!\w+:)(.*?)"', render(page)):
        path, _, anchor = html.unescape(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or anchor and anchor not in anchors(target):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_links_of_a_page_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_wrong_file_picture_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `top`, again\n\n[a](#the-top-again) [b](page.md) [c](https://invalid)\n"
                    "[d](gone.md) ![e](gone.svg) [f](page.md#gone) `[g](in-code.md)`\n")
    assert list(broken_links(page)) == ["gone.md", "gone.svg", "page.md#gone"]


def test_the_readme_leads_to_every_page():
    linked = {ROOT / path for path in re.findall(r'<a href="([^"#]+)', render(PAGES[0]))}
    assert [page for page in PAGES[1:] if page not in linked] == []


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.[13].md")), ids=lambda page: page.name)
def test_a_man_page_keeps_the_underscores_of_names(page):
    """Outside backticks, lowdown takes the middle of files_without_parity for emphasis."""
    text = re.sub(r"<.*?>", "", render(page))
    assert {name for name in re.findall(r"\w+_\w+", page.read_text()) if name not in text} == set()
