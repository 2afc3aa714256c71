"""Which bytes of a salvaged copy can be trusted, and that a dry run is one."""

import os
import re

import pytest

from harness.healing import protect, retag
from harness.oracle import SEGMENT, crc32
from harness.repairs import SIZE, copy_of, record, wreck
from harness.trees import plant
from harness.volume import flip, keeping_mtime, read_at, report, rot, run

DRY = "This was a dry run: nothing was changed.\n"


def salvage(volume, true):
    """Returns the untrusted ranges of "f", having seen that all else in the copy is `true`."""
    out = volume.directory / "out"
    [event] = report("crcfs-ctl", "salvage", volume.source / "f", out).events
    copy, expected = bytearray(out.read_bytes()), bytearray(true[:event["bytes"]])
    untrusted = [(r["offset"], r["offset"] + r["length"], r["holds"]) for r in event["untrusted"]]
    for start, end, _ in untrusted:
        expected[start:end] = copy[start:end]
    assert copy == expected
    out.unlink()
    return untrusted, event.get("lost")


def salvage_text(volume):
    return run("crcfs-ctl", "salvage", volume.source / "f", volume.directory / "text").stdout


def test_a_sound_file_has_no_untrusted_byte(unmounted):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    assert salvage(unmounted, data) == ([], None)
    assert salvage_text(unmounted).endswith("; all is good.\n")


def test_an_edit_and_an_addition_are_told_apart(either):
    data = record(either, {"f": SIZE})["f"]
    flip(either.source / "f", SEGMENT + 1)
    with open(either.source / "f", "ab") as file:
        file.write(b"more")
    assert salvage(either, data) == (
        [(SEGMENT, 2 * SEGMENT, "mismatch"), (SIZE, SIZE + 4, "added")], None)
    text = salvage_text(either)
    assert re.findall(r"^(\w+) +bytes (\d+)-(\d+)", text, re.MULTILINE) == [
        ("modified", str(SEGMENT), str(2 * SEGMENT - 1)), ("added", str(SIZE), str(SIZE + 3))]
    assert "do not trust the 64.0 KiB listed above" in text


@pytest.mark.parametrize("size", [SEGMENT, SEGMENT + 5])
def test_what_was_cut_off_is_lost_and_no_range_of_the_copy(unmounted, size):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    os.truncate(unmounted.source / "f", size)
    assert salvage(unmounted, data) == ([(SEGMENT, size, "mismatch")] * (size > SEGMENT),
                                        {"offset": size, "length": SIZE - size})
    text = salvage_text(unmounted)
    assert f"lost       bytes {size}-{SIZE - 1}" in text and "all is good" not in text


def test_bytes_that_had_no_sums_are_not_called_good(unmounted):
    size = 64 * SEGMENT + 7
    data = plant(unmounted.source, {"f": size})["f"]
    unmounted.verify("--init", "--max-bytes", str(2 * SEGMENT))
    rot(unmounted.source / "f", 10 * SEGMENT)
    assert salvage(unmounted, data) == ([(2 * SEGMENT, size, "unrecorded")], None)


def test_a_file_that_was_read_here_and_there_has_each_gap_listed(unmounted):
    data = plant(unmounted.source, {"f": 64 * SEGMENT})["f"]
    read_at(unmounted.mount().mnt / "f", 30 * SEGMENT, 1)
    assert salvage(unmounted, data) == (
        [(0, 30 * SEGMENT, "unrecorded"), (31 * SEGMENT, 64 * SEGMENT, "unrecorded")], None)


def test_all_of_a_file_that_differs_from_its_manifest_is_suspect(unmounted):
    data = plant(unmounted.source, {"f": SIZE})["f"]
    unmounted.verify("--init", "--no-scan")
    rot(unmounted.source / "f", 5)
    run("crcfs-ctl", "import", unmounted.source, "-", input=f"f {crc32(data)}\n")
    assert salvage(unmounted, data) == ([(0, SIZE, "suspect")], None)
    assert salvage_text(unmounted).endswith("do not trust any of it.\n")


def test_a_healed_tail_is_kept_when_the_file_has_grown(unmounted):
    data = protect(unmounted, {"f": SIZE}, "parity=10")["f"]
    retag(unmounted.source / "f", SIZE - 50, 10)
    with keeping_mtime(unmounted.source / "f"), open(unmounted.source / "f", "ab") as file:
        unmounted.verify()
        file.write(b"more")
    assert salvage(unmounted, data) == ([(SIZE, SIZE + 4, "added")], None)


def test_a_dry_repair_says_that_it_changed_nothing(either):
    record(either, {"f": SIZE})
    command = "crcfs-ctl", "repair", "--from", copy_of(either), either.source / "f"
    wreck(either.source / "f", 1)
    before = (either.source / "f").read_bytes()
    assert run(*command, "--dry-run").stdout.endswith(DRY)
    assert report(*command, "--dry-run").stderr.endswith(DRY)
    assert (either.source / "f").read_bytes() == before
    assert "dry run" not in run(*command).stdout


def test_a_dry_import_says_so_and_does_not_even_heal(unmounted):
    protect(unmounted, {"f": SIZE}, "parity=10", "heal=always")
    retag(unmounted.source / "f", SEGMENT)
    before = (unmounted.source / "f").read_bytes()
    result = run("crcfs-ctl", "import", "--dry-run", "--sum", "sha256", unmounted.source, "-",
                 input=f"{'0' * 64}  f\n")
    assert result.stdout.endswith(DRY) and (unmounted.source / "f").read_bytes() == before
