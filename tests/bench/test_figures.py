"""That the charts of docs/performance.md are its tables', and that a run replaces both."""

from xml.etree import ElementTree

import pytest

from bench import charts
from bench.figures import CHART_DIR, PAGE, charts_of, find_table, rows_of, with_results
from bench.results import Result, read_results
from bench.tables import SECTIONS

SCRUBS = [Result(f"Scrub of {what}", "ours", "peer", {"ours": 1234.5, "peer": 0.04567}, ratio)
          for what, ratio in [("one large file from the disk", [0.5, 0.25, 0.75]),
                              ("one large cached file", [2, 1, 3]),
                              ("cached small files, /usr/include", [1234, 1000, 2000])]]


def test_the_charts_are_those_of_the_page():
    drawn = {path.name: path.read_text() for path in CHART_DIR.iterdir()}
    assert drawn == charts_of(PAGE.read_text()), "run `make charts`"


def test_the_page_has_a_place_for_every_table():
    for section in SECTIONS.values():
        for name, table in section.tables.items():
            assert {row["label"] for row in rows_of(PAGE.read_text(), name)} <= \
                {label.replace("`", "") for label in table.rows}


def test_a_run_replaces_its_table_and_chart_and_nothing_else(scratch, monkeypatch):
    monkeypatch.setenv("BENCH_RESULTS", str(scratch / "results"))
    for result in SCRUBS:
        result.record()
    before = PAGE.read_text()
    after = with_results(before, SECTIONS["scrub"], read_results(scratch / "results"), "An abacus")

    old, new = (find_table(page, "scrub")[1] for page in (before, after))
    assert after == before.replace(old, new)
    assert "| 1,230 | peer | 0.0457 | 0.50 (0.25–0.75) |" in new and "*An abacus. " in new
    assert [name for name, svg in charts_of(after).items() - charts_of(before).items()] == \
        ["jobs.svg"]
    assert ">1,230<" in charts_of(after)["jobs.svg"]


def test_a_run_that_lacks_a_row_is_refused():
    with pytest.raises(SystemExit, match="0 results for the row 'Scrub small files"):
        with_results(PAGE.read_text(), SECTIONS["scrub"], SCRUBS[:2], "An abacus")


@pytest.mark.parametrize("values, lengths", [((0.5, 1, 2), (1, 2, 4)), ((0.1, 10, 100), (1, 1, 2))],
                         ids=["linear", "logarithmic"])
def test_bars_are_to_scale(values, lengths):
    svg = ElementTree.fromstring(charts.draw("<&>", "", [
        charts.Bar("<&>", "", value, value, value) for value in values]))
    widths = [int(each.get("width")) for each in svg if each.get("class") in ("ahead", "behind")]
    assert [width / widths[0] for width in widths] == pytest.approx(lengths, rel=0.02)
