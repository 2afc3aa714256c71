"""A partly recorded file gets the rest of its sums only from the content that was recorded."""

import contextlib
import errno
import os
import shutil
import subprocess

import pytest

from harness import syscalls
from harness.oracle import SEGMENT, noise
from harness.trees import plant
from harness.volume import fails_with, flip, patch, read_at, rot, xattr

MIB = 1 << 20
SIZE = 8 * MIB


def partly_record(volume, offset):
    """Only one MiB of "file" gets sums. A read would take the kernel's read-ahead with it."""
    data = plant(volume.source, {"file": SIZE})["file"]
    shutil.copy2(volume.source / "file", volume.directory / "original")
    xattr(volume.mnt / "file", f"user.crc32.range.{offset}-{offset + MIB - 1}")
    return data


def put_back(volume):
    subprocess.run(["cp", "-p", volume.directory / "original", volume.source / "file"], check=True)


def punch(path, offset):
    with open(path, "r+b") as file:
        syscalls.fallocate(file.fileno(), syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, offset, MIB)


@contextlib.contextmanager
def perhaps_refused():
    """The edit may be noticed at any point."""
    try:
        yield
    except OSError as error:
        assert error.errno == errno.EIO


@pytest.fixture(params=[(0, 4 * MIB), (7 * MIB, 0)], ids=["hole-after", "hole-before"])
def restored(request, volume):
    """The content of a file that was edited and punched outside, scrubbed, and put back."""
    recorded_at, hole_at = request.param
    data = partly_record(volume, recorded_at)
    flip(volume.source / "file", recorded_at + 100)
    punch(volume.source / "file", hole_at)
    assert volume.verify("-j", "1").findings == {"file": "modified"}
    put_back(volume)
    return data


def test_a_file_that_was_punched_outside_is_clean_once_it_is_put_back(volume, restored):
    volume.assert_clean()
    volume.assert_holds({"file": restored})


def test_repair_changes_no_byte_of_a_file_that_was_punched_outside_and_put_back(volume, restored):
    volume.verify()
    result = volume.ctl("repair")
    assert (volume.source / "file").read_bytes() == restored
    assert result.status == 0


FIRST_USES = {
    "read": lambda volume, _: read_at(volume.mnt / "file", 0, SEGMENT),
    "read-while-open": lambda _, fd: os.pread(fd, SEGMENT, 0),
    "sum": lambda volume, _: xattr(volume.mnt / "file", "user.crc32.segment.0"),
    "scrub": lambda volume, _: volume.verify("-j", "1"),
    "part-of-a-scrub": lambda volume, _: volume.verify("--max-bytes", "1M"),
}


@pytest.mark.parametrize("use", FIRST_USES)
@pytest.mark.parametrize("added", [b"", b"more"], ids=["same-size", "grown"])
def test_an_edited_file_whose_unread_part_is_used_first_is_clean_once_it_is_put_back(
        volume, opened, use, added):
    data = partly_record(volume, SIZE - MIB)
    fd = opened("file", os.O_RDONLY)
    if use != "read-while-open":
        opened.close()
    flip(volume.source / "file", 100)
    flip(volume.source / "file", SIZE - 100)
    patch(volume.source / "file", SIZE, added)
    with perhaps_refused():
        FIRST_USES[use](volume, fd)
    opened.close()
    assert volume.verify().findings == {"file": "modified"}

    put_back(volume)
    volume.assert_clean()
    volume.assert_holds({"file": data})


@pytest.mark.parametrize("read_first", [False, True])
def test_a_partly_recorded_file_that_was_only_touched_gets_all_its_sums(volume, read_first):
    data = partly_record(volume, SIZE - MIB)
    os.utime(volume.source / "file", (5, 5))
    if read_first:
        assert (volume.mnt / "file").read_bytes() == data
    volume.assert_clean()
    rot(volume.source / "file", 0)
    report = volume.verify()
    assert (report.findings, report.ranges("file")) == ({"file": "corrupt"}, [(0, SEGMENT)])


def test_repair_makes_no_mixture_of_a_partly_recorded_file_and_its_edit(volume, scratch):
    path = volume.source / "file"
    plant(volume.source, {"file": 40 * SEGMENT})
    shutil.copy2(path, scratch)
    xattr(volume.mnt / "file", "user.crc32.segment.0")
    for offset in 0, 30 * SEGMENT:
        flip(path, offset)
    edited = path.read_bytes()
    result = volume.ctl("repair", "--from", scratch, path=path)
    assert (result.status, path.read_bytes()) == (1, edited) and "cannot be undone" in result.stderr
    shutil.copy2(scratch / "file", path)
    volume.assert_clean()


def test_repair_does_not_mix_versions_of_a_partly_recorded_file_that_was_corrupt(volume, scratch):
    data = plant(volume.source, {"file": 40 * SEGMENT})["file"]
    shutil.copy(volume.source / "file", scratch)
    xattr(volume.mnt / "file", f"user.crc32.range.0-{2 * SEGMENT - 1}")
    rot(volume.source / "file", 0)
    with fails_with():
        read_at(volume.mnt / "file", 0, 1)
    edited = noise(40 * SEGMENT, seed="edited")
    (volume.source / "file").write_bytes(edited)
    volume.ctl("repair", "--from", scratch, path=volume.source / "file")
    assert (volume.source / "file").read_bytes() in (data, edited)
