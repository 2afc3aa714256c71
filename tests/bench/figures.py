"""Writes the benchmark's figures into docs/performance.md, and draws its charts.

    figures.py measure [SECTION...]    runs those sections, writes their tables, and draws
    figures.py draw                    only draws

A figure stands in one place: a table of the page, between <!-- table NAME --> and <!-- end -->. The
charts are drawn from those tables, so they cannot disagree with them. tables.py lists both.
BENCH_MACHINE describes the machine, in place of the processor's name.
"""

import fnmatch
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import charts
from bench.results import read_results
from bench.tables import CHARTS, SECTIONS

ROOT = Path(__file__).resolve().parents[2]
PAGE, CHART_DIR = ROOT / "docs/performance.md", ROOT / "docs/charts"


def find_table(page, name):
    found = re.search(rf"<!-- table {name} -->\n(.*?)<!-- end -->", page, re.S)
    if not found:
        raise SystemExit(f"{PAGE} has no <!-- table {name} -->")
    return found


def result_for(results, label, pattern):
    found = [result for result in results
             if fnmatch.fnmatchcase(f"{result.title} | {result.ours} | {result.peer}", pattern)]
    if len(found) != 1:
        raise SystemExit(f"the run has {len(found)} results for the row '{label}', so its section "
                         "is unchanged; the output above says what was not measured")
    return found[0]


def with_results(page, section, results, machine):
    for name, table in section.tables.items():
        rows = [[label, *table.cells(result_for(results, label, pattern))]
                for label, pattern in table.rows.items()]
        rule = ["---" if index == 0 or title == "Peer" else "--:"
                for index, title in enumerate(table.heading)]
        lines = "".join(f"| {' | '.join(row)} |\n" for row in [table.heading, rule, *rows])
        start, end = find_table(page, name).span(1)
        page = f"{page[:start]}{lines}\n*{machine}. {section.method}*\n{page[end:]}"
    return page


def rows_of(page, name):
    """Each as a dictionary by the table's headings, of which the first is "label"."""
    heading, _, *rows = ([cell.strip().replace("`", "") for cell in line.split("|")[1:-1]]
                         for line in find_table(page, name)[1].splitlines() if line[:1] == "|")
    return [dict(zip(["label", *heading[1:]], row)) for row in rows]


def bar_of(row, names_peer):
    """A ratio is "MEDIAN (LOW–HIGH)"; or "LOW–HIGH", whose bar then ends at the low."""
    values = [float(each.replace(",", "")) for each in re.findall(r"[\d.,]+", row["Ratio"])]
    label = f"{re.sub(', (GB/s|seconds)$', '', row['label'])} ({row['Peer']})" if names_peer \
        else row["label"]
    return charts.Bar(label, row["Ratio"].split()[0], values[0], *values[-2:])


def charts_of(page):
    return {f"{name}.svg": charts.draw(chart.title, chart.note, [
        bar_of(row, chart.names_peers) for table in chart.tables for row in rows_of(page, table)])
        for name, chart in CHARTS.items()}


def draw():
    for name, svg in charts_of(PAGE.read_text()).items():
        (CHART_DIR / name).write_text(svg)


def this_machine():
    processor = subprocess.check_output(["lscpu"], text=True, env={**os.environ, "LC_ALL": "C"})
    model = re.search(r"Model name: *(.*)", processor)[1]
    return os.environ.get("BENCH_MACHINE", f"{len(os.sched_getaffinity(0))} cores of {model}")


def measure(names):
    """Each section is written as it ends, so one that fails loses no other's work."""
    for name in names:
        if name not in SECTIONS:
            raise SystemExit(f"'{name}' is not one of: {' '.join(SECTIONS)}")
        for variable in SECTIONS[name].needs:
            if not os.environ.get(variable):
                raise SystemExit(f"the section '{name}' needs {variable}; see {PAGE}")
    for name in names:
        with tempfile.NamedTemporaryFile(prefix="crcfs-results-") as file:
            if subprocess.call(["make", "-C", ROOT, *SECTIONS[name].command],
                               env={**os.environ, "BENCH_RESULTS": file.name}):
                raise SystemExit(f"the section '{name}' failed, and is unchanged")
            results = read_results(Path(file.name))
        PAGE.write_text(with_results(PAGE.read_text(), SECTIONS[name], results, this_machine()))
        draw()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["measure", *names]:
            measure(names or list(SECTIONS))
        case ["draw"]:
            draw()
        case _:
            raise SystemExit(__doc__)
