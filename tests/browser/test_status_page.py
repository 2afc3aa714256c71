"""The page of `crcfs-ctl status --html`, as Chromium draws it."""

import os
import re
import shutil

import pytest

from harness.healing import protect
from harness.past import damaged_days_ago, verified_days_ago
from harness.volume import flip, run

pytestmark = pytest.mark.browser

# Each with what the page is to show for it.
HOSTILE = {
    "<img src=x onerror=alert(1)><script>alert(2)": None,
    "\"'><style>*{display:none}<!-- &lt; %s%n": None,
    "line\nbreak\x1b[2J\udcff\udcc0": r"line\x0abreak\x1b[2J\xff\xc0",
    "photo\u202egpj.exe \u05e9\u05dc\u05d5\u05dd \U0001f4f7":
        "photo\\xe2\\x80\\xaegpj.exe \u05e9\u05dc\u05d5\u05dd \U0001f4f7",
    "/".join(["W" * 250] * 8): None,
}
DISK = "/mnt/</bdi></h3><iframe src=//x>" + "M" * 300
ELEMENTS = set("article b bdi br dd div dl dt h1 h2 h3 header i li main mark ol p pre section span "
               "table tbody td time tr".split())


@pytest.fixture(scope="module")
def browser():
    # Here, so that the other targets can collect this file without Selenium.
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync",
                 "disable-background-networking", "disable-component-update",
                 *(["no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@pytest.fixture
def hostile(volumes):
    volume = volumes("<svg onload=alert(3)> '\u202e\n\udcff")
    protect(volume, {**dict.fromkeys(HOSTILE, 100), "old": 300_000, "fresh": 600_000}, "parity=3")
    for name in HOSTILE:
        flip(volume.source / name, 0)
    volume.verify()
    verified_days_ago(volume, "old", 20)
    damaged_days_ago(volume, 0, DISK, 8, healed=6, device="/dev/<b>`x`")
    damaged_days_ago(volume, 100, DISK, 4, healed=4, device="/dev/old")
    damaged_days_ago(volume, 200, "/mnt/disk2", 2)
    return volume


def show(browser, volume, width=1000, scheme="light"):
    page = volume.directory.parent / "status.html"
    page.write_text(run("crcfs-ctl", "status", "--html", volume.source).stdout, "ascii")
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia",
                            {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
    browser.get(page.as_uri())


def each(browser, selector, expression="e.innerText"):
    return browser.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)


def test_hostile_names_stay_text_and_nothing_runs_or_loads(browser, hostile):
    show(browser, hostile)
    assert sorted(each(browser, "[data-part=findings] bdi")) == sorted(
        shown or name for name, shown in HOSTILE.items())
    assert DISK in each(browser, ".disk h3")[0]
    assert each(browser, ".top bdi")[0].endswith(r"alert(3)> '\xe2\x80\xae\x0a\xff/source")
    assert set(each(browser, "body *", "e.localName")) <= ELEMENTS
    assert not [name for names in each(browser, "*", "e.getAttributeNames()") for name in names
                if name.startswith("on") or name in ("src", "href")]
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_the_page_says_what_the_json_does(browser, hostile):
    show(browser, hostile)
    status = hostile.status
    assert each(browser, "h1, header p") == ["Action needed", f"{status['reason']}."]
    assert each(browser, "pre") == [step["command"] for step in status["next"]]
    assert each(browser, ".tiles b") == ["879.4 KiB", "99%", "100%", "5"]
    assert each(browser, ".plot td") == [
        str(month["found"] or "") for disk in status["damage"] for month in disk["months"]]


def test_the_charts_are_drawn_to_scale(browser, hostile):
    show(browser, hostile)
    fresh, old, bad = each(browser, "[data-part=coverage] .bar:first-of-type td", "e.offsetWidth")
    assert fresh / old == pytest.approx(2, rel=0.02) and 4 < bad < 20
    assert each(browser, ".plot div", "[e.className, e.offsetHeight]") == [
        ["healed", 36], ["bad", 18], ["healed", 54], ["bad", 18]]


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    red, green, blue = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
                        for c in channels]
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


BACKGROUND = """(() => { for (let at = e;; at = at.parentElement) {
    const colour = getComputedStyle(at).backgroundColor;
    if (colour != 'rgba(0, 0, 0, 0)') return colour; } })()"""


@pytest.mark.parametrize("width, scheme", [(320, "light"), (320, "dark"), (1200, "light")])
def test_all_of_it_fits_and_can_be_read(browser, hostile, width, scheme):
    show(browser, hostile, width, scheme)
    assert not any(each(browser, "html, .card, .row, pre, .columns td",
                        "e.scrollWidth > e.clientWidth && e.outerHTML"))
    assert (luminance(each(browser, "body", BACKGROUND)[0]) < 0.1) == (scheme == "dark")
    for pair in each(browser, "body *:not(:empty)", f"[getComputedStyle(e).color, {BACKGROUND}]"):
        dark, light = sorted(map(luminance, pair))
        assert (light + 0.05) / (dark + 0.05) >= 4.5, pair  # WCAG's level AA
