"""Repair finds files in a copy by their sums, and says when the copy is at the wrong level."""

import os
import shutil

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.repairs import SIZE, copy_of, record, repaired, total_below, traced_repair, wreck
from harness.trees import plant
from harness.volume import rot


def test_files_are_found_after_their_folder_or_they_were_renamed(either):
    files = record(either, {"new/bad": SIZE, "new/gone": SIZE, "new/renamed": SIZE, "decoy": SIZE})
    copy = copy_of(either)
    old = (copy / "new").rename(copy / os.fsdecode(b"old\xff"))
    (old / "renamed").rename(copy / "elsewhere")
    plant(copy, {"new/gone": oracle.noise(SIZE, seed="another file")})
    wreck(either.source / "new/bad", 1, 4)
    for name in "gone", "renamed":
        os.unlink(either.source / "new" / name)
    either.verify()

    result = either.ctl("repair", "--from", copy)
    assert (result.status, result.stderr) == (0, "")
    assert repaired(result)["new/renamed"]["found_as"] == "elsewhere"
    assert {name: (either.source / name).read_bytes() for name in files} == files
    either.assert_clean()


def test_found_files_may_be_damaged_elsewhere(either):
    data = record(either, {"f": SIZE})["f"]
    copy = either.directory / "copy"
    plant(copy, {"a": data, "b": data, "decoy": SIZE})
    wreck(copy / "a", 0, 3)
    wreck(copy / "b", 1, 4)
    os.unlink(either.source / "f")
    assert either.ctl("repair", "--from", copy, path=either.source / "f").status == 0
    assert (either.source / "f").read_bytes() == data


def test_a_found_file_may_have_a_flipped_bit_in_the_very_segment(unmounted):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    copy = unmounted.directory / "copy"
    plant(copy, {"decoy": SIZE, "renamed": data})
    rot(copy / "renamed", SEGMENT + 5)
    wreck(unmounted.source / "f", 1)
    result = unmounted.ctl("repair", "--from", copy, path=unmounted.source / "f")
    assert (result.status, repaired(result)["f"]["corrected_bits"]) == (0, 1)
    assert (unmounted.source / "f").read_bytes() == data


def test_a_search_follows_no_link_and_takes_no_near_match(unmounted):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    copy, outside = unmounted.directory / "copy", unmounted.directory / "outside"
    plant(outside, {"f": data})
    plant(copy, {"near/f": data})
    wreck(copy / "near/f", 2)
    (copy / "dir").symlink_to(outside)
    (copy / "file").symlink_to(outside / "f")
    os.mkfifo(copy / "pipe")
    os.unlink(unmounted.source / "f")
    result = unmounted.ctl("repair", "--from", copy, path=unmounted.source / "f")
    assert (result.status, result.findings) == (1, {"f": "missing"})


def test_a_copy_is_not_searched_while_it_has_the_bytes_where_expected(unmounted):
    record(unmounted, {"d/f": SIZE, "other/g": SIZE}, "--init")
    copy = copy_of(unmounted)
    wreck(unmounted.source / "d/f", 1)
    status, totals = traced_repair(unmounted, "--from", copy, unmounted.source / "d/f",
                                   calls="pread64,getdents64")
    assert (status, total_below(totals, copy)) == (0, SEGMENT)


@pytest.mark.parametrize("names", ["kept", "changed"])
def test_many_files_of_one_size_are_not_read_again_for_each(unmounted, names):
    count, size = 150, 1000
    record(unmounted, {f"new/{number}": size for number in range(count)}, "--init")
    copy = copy_of(unmounted)
    old = (copy / "new").rename(copy / "old")
    if names == "changed":
        for path in list(old.iterdir()):
            path.rename(old / f"x{path.name}")
    lost = range(count) if names == "changed" else (7, 70, 140)
    for number in lost:
        os.unlink(unmounted.source / f"new/{number}")
    unmounted.verify()

    status, totals = traced_repair(unmounted, "--from", copy, unmounted.source,
                                   calls="pread64,getdents64")
    assert status == 0 and 0 < totals.pop(str(old)) < 2 * 24 * count  # one listing
    assert total_below(totals, copy) <= 2 * len(lost) * size


@pytest.mark.parametrize("given, status", [("", 0), ("nas/d", 0), ("nas/d/e", 0), ("nas/x", 1)])
def test_the_level_that_would_match_is_named(either, given, status):
    record(either, {"d/e/f": SIZE, "x/y": 10})
    copy = copy_of(either, "backup/nas")
    wreck(either.source / "d/e/f", 1)
    result = either.ctl("repair", "--from", copy.parent / given, path=either.source / "d/e/f")
    assert result.status == status and f"the volume's root, as {copy} does\n" in result.stderr


def test_a_copy_of_one_folder_is_called_that(unmounted):
    record(unmounted, {"d/e/f": SIZE}, "--init")
    copy = shutil.copytree(unmounted.source / "d", unmounted.directory / "copy")
    wreck(unmounted.source / "d/e/f", 1)
    result = unmounted.ctl("repair", "--from", copy, path=unmounted.source / "d/e/f")
    assert result.status == 0 and "mirrors its folder d\n" in result.stderr
