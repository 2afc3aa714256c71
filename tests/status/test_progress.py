"""A scrub that is running, as status sees it. Each is held back by its rate, and then stopped."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest

from harness.past import verified_days_ago
from harness.repairs import record
from harness.trees import plant
from harness.volume import BUILD, run, wait_until

MIB = 1 << 20
RATE = 16384
FILES = {"dir/a": 2 * MIB, "dir/b": 3 * MIB, "other/c": 4 * MIB}


@contextlib.contextmanager
def scrubbing(volume, *options, path=None, **popen):
    """Yields what status says of it, once it has read something."""
    seen = []

    def has_begun():
        seen[:] = volume.status["scrubs"]
        return seen and seen[0]["bytes"]

    with subprocess.Popen([BUILD / "crcfs-verify", "--rate", str(RATE), *options,
                           path or volume.source], stdout=subprocess.DEVNULL, **popen) as scrub:
        try:
            wait_until(has_begun, "the scrub")
            yield seen[0]
        finally:
            scrub.send_signal(signal.SIGTERM)


@pytest.mark.parametrize("recorded", [True, False], ids=["again", "first"])
def test_a_quiet_scrub_has_a_total_and_a_time_left(either, recorded):
    (record if recorded else lambda volume, files: plant(volume.source, files))(either, FILES)
    if not recorded:
        either.verify("--max-bytes", "1")
    with scrubbing(either, "-q") as scrub:
        assert (scrub["total_bytes"], scrub["estimated"]) == (9 * MIB, True)
        assert 0 < scrub["bytes_per_second"] <= RATE
        assert scrub["seconds_left"] == pytest.approx(
            (9 * MIB - scrub["bytes"]) / scrub["bytes_per_second"], rel=0.02)
        assert scrub["percent"] == scrub["bytes"] * 100 // (9 * MIB)
        text = run("crcfs-ctl", "status", either.source).stdout
        assert "\nScrubbing   [" in text and "of about 9.0 MiB" in text
        assert "crcfs-verify" not in text
    assert either.status["scrubs"] == []


def test_a_scrub_at_a_terminal_has_counted_for_itself(either):
    plant(either.source, FILES)
    near, far = pty.openpty()
    with scrubbing(either, stderr=far) as scrub:
        assert (scrub["total_bytes"], scrub["estimated"]) == (9 * MIB, False)
    os.close(near)
    os.close(far)


@pytest.mark.parametrize("options, total", [
    (["--max-bytes", "5M"], 5 * MIB), (["--older-than", "30d"], 3 * MIB),
    (["--exclude", "dir"], 4 * MIB)], ids=["bytes", "age", "exclude"])
def test_the_total_is_of_what_this_run_will_read(unmounted, options, total):
    record(unmounted, FILES, "--init")
    os.link(unmounted.source / "dir/b", unmounted.source / "dir/link")
    unmounted.assert_clean()
    verified_days_ago(unmounted, "dir/b", 31)
    with scrubbing(unmounted, *options) as scrub:
        assert scrub["total_bytes"] == total


def test_the_time_left_is_no_more_than_the_budget(unmounted):
    record(unmounted, FILES, "--init")
    with scrubbing(unmounted, "--max-time", "200") as scrub:
        assert 0 < scrub["seconds_left"] <= 200


def test_a_scrub_shows_only_where_it_reads(volume):
    record(volume, FILES)
    with scrubbing(volume, path=volume.mnt / "dir") as scrub:
        assert scrub["total_bytes"] == 5 * MIB
        for name, count in {"dir": 1, "dir/a": 1, "other": 0}.items():
            assert len(volume.ctl("status", path=volume.mnt / name).events[0]["scrubs"]) == count


def test_the_total_includes_files_that_were_added_outside(unmounted):
    record(unmounted, {"old": 4 * MIB}, "--init")
    plant(unmounted.source, FILES)
    with scrubbing(unmounted, "--max-time", "4h") as scrub:
        assert scrub["total_bytes"] == 13 * MIB
