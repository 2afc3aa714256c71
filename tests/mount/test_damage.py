"""No wrong byte is served, and nothing turns damage into the truth."""

import mmap
import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import syscalls
from harness.oracle import SEGMENT, crc32, noise
from harness.volume import fails_with, flip, keeping_mtime, patch, read_at, rot, xattr

BAD = 2 * SEGMENT + 123


@pytest.fixture
def data(volume):
    """The content that "file" had, before a bit of its third segment rotted."""
    content = volume.write("file", 5 * SEGMENT + 99)
    volume.unmount()
    rot(volume.source / "file", BAD)
    volume.mount()
    return content


def assert_still_corrupt(volume, name="file"):
    volume.remount()
    with fails_with():
        read_at(volume.mnt / name, BAD, 1)
    result = volume.verify()
    assert (result.status, result.findings) == (1, {name: "corrupt"})
    assert result.ranges(name) == [(2 * SEGMENT, SEGMENT)]


def test_only_the_bad_segment_fails(volume, data):
    for offset in range(0, len(data), 4096):
        if offset // SEGMENT == 2:
            with fails_with():
                read_at(volume.mnt / "file", offset, 4096)
        else:
            assert read_at(volume.mnt / "file", offset, 4096) == data[offset:offset + 4096]


def test_a_finding_is_logged_once_with_the_command_that_resolves_it(volume, data):
    for _ in range(3):
        with fails_with():
            (volume.mnt / "file").read_bytes()
    [line] = [line for line in volume.log.splitlines() if "corrupt" in line]
    assert f"crcfs-ctl accept {volume.mnt}/file" in line
    assert volume.stats["findings"] == 1


def test_every_way_of_reading_is_checked(volume, data):
    with open(volume.mnt / "file", "rb") as file, open(volume.mnt / "copy", "wb") as copy:
        for transfer in (lambda: os.copy_file_range(file.fileno(), copy.fileno(), 10, BAD),
                         lambda: os.sendfile(copy.fileno(), file.fileno(), BAD, 10)):
            with fails_with():
                transfer()
    fd = os.open(volume.mnt / "file", os.O_RDONLY | os.O_DIRECT)
    with fails_with():
        os.preadv(fd, [mmap.mmap(-1, 4 * SEGMENT)], 0)
    os.close(fd)
    mapped = f"import mmap, sys; mmap.mmap(0, 0, prot=mmap.PROT_READ)[{BAD}]"
    with open(volume.mnt / "file", "rb") as file:
        reader = subprocess.run([sys.executable, "-c", mapped], stdin=file)
    assert reader.returncode == -signal.SIGBUS


def test_the_finding_is_the_same_after_scrubs_and_remounts(volume, data):
    first = volume.verify().files
    seen = volume.ctl("findings").files["file"]["first_seen"]
    assert volume.verify().files == first
    assert_still_corrupt(volume)
    assert volume.ctl("findings").files["file"]["first_seen"] == seen
    assert xattr(volume.mnt / "file") == crc32(data)


@pytest.mark.parametrize("found_first", [False, True])
@pytest.mark.parametrize("change", [
    lambda fd: os.pwrite(fd, b"x", BAD + 10),
    lambda fd: os.pwrite(fd, bytes(SEGMENT), BAD),
    lambda fd: os.pwrite(fd, bytes(SEGMENT + 5), SEGMENT),
    lambda fd: os.ftruncate(fd, BAD + 10),
    lambda fd: syscalls.fallocate(fd, syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, BAD + 10, 8192),
], ids=["inside", "from", "into", "truncate", "punch"])
def test_a_change_that_keeps_part_of_a_bad_segment_is_refused(volume, data, change, found_first):
    if found_first:
        volume.verify()
    before = (volume.source / "file").read_bytes()
    with open(volume.mnt / "file", "r+b") as file, fails_with():
        change(file.fileno())
    assert (volume.source / "file").read_bytes() == before
    assert_still_corrupt(volume)


@pytest.mark.parametrize("found_first", [False, True])
def test_touch_chmod_rename_and_writes_elsewhere_launder_nothing(volume, data, found_first):
    if found_first:
        volume.verify()
    path = volume.mnt / "file"
    os.utime(path)
    path.chmod(0o600)
    patch(path, 10, b"elsewhere")
    patch(path, len(data), b"appended")
    (volume.mnt / "a").mkdir()
    path.rename(volume.mnt / "a/moved")
    (volume.mnt / "a").rename(volume.mnt / "b")
    assert_still_corrupt(volume, "b/moved")


def test_an_append_does_not_launder_a_bad_tail(volume):
    data = volume.write("log", 1000)
    rot(volume.source / "log", 10)
    with open(volume.mnt / "log", "ab") as log:
        log.write(b"more")
    assert xattr(volume.mnt / "log") == crc32(data + b"more")
    assert volume.verify().status == 1


def test_corrupt_never_turns_into_modified(volume, data):
    volume.verify()
    os.utime(volume.source / "file", (1, 1))
    assert_still_corrupt(volume)


@pytest.mark.parametrize("how", ["byte", "segment", "file", "truncate", "delete"])
def test_rewriting_or_deleting_the_bad_bytes_closes_the_finding(volume, data, how):
    assert volume.verify().status == 1
    path, files = volume.mnt / "file", {"file": data}
    if how == "byte":
        patch(path, BAD, data[BAD:BAD + 1])
    elif how == "segment":
        patch(path, 2 * SEGMENT, noise(SEGMENT))
        files["file"] = data[:2 * SEGMENT] + noise(SEGMENT) + data[3 * SEGMENT:]
    elif how == "file":
        files["file"] = volume.write("file", b"short")
    elif how == "truncate":
        os.truncate(path, SEGMENT + 1)
        files["file"] = data[:SEGMENT + 1]
    else:
        path.unlink()
        files = {}
    assert volume.ctl("findings").status == 0
    assert volume.ctl("findings", "--history").files["file"]["reason"] in ("rewritten", "deleted")
    volume.assert_holds(files)


@pytest.mark.parametrize("check", ["read", "scrub"])
@pytest.mark.parametrize("new_inode", [False, True])
def test_a_file_put_back_from_a_backup_reads_again(volume, data, check, new_inode):
    assert volume.verify().status == 1
    (volume.source / ("restored" if new_inode else "file")).write_bytes(data)
    if new_inode:
        (volume.source / "restored").rename(volume.source / "file")
    if check == "scrub":
        volume.assert_clean()
    assert (volume.mnt / "file").read_bytes() == data
    assert volume.ctl("findings").status == 0


def test_an_edit_under_a_live_mount_fails_the_next_read(volume):
    data = volume.write("file", 3 * SEGMENT)
    assert (volume.mnt / "file").read_bytes() == data
    flip(volume.source / "file", SEGMENT)
    with fails_with():
        (volume.mnt / "file").read_bytes()
    assert volume.verify().findings == {"file": "modified"}


@pytest.mark.parametrize("size", [0, SEGMENT, 3 * SEGMENT - 1, 4 * SEGMENT])
def test_a_file_whose_size_changed_outside_fails_at_open(volume, size):
    volume.write("file", 3 * SEGMENT)
    with keeping_mtime(volume.source / "file"):
        os.truncate(volume.source / "file", size)
    for flags in os.O_RDONLY, os.O_WRONLY | os.O_APPEND:
        with fails_with():
            os.open(volume.mnt / "file", flags)
    assert volume.verify().findings == {"file": "modified"}
    volume.assert_holds({"file": volume.write("file", b"written anew")})


def test_a_truncation_under_an_open_file_is_no_early_end(volume):
    volume.write("file", 9 * SEGMENT)
    with open(volume.remount().mnt / "file", "rb", buffering=0) as file:
        os.truncate(volume.source / "file", SEGMENT)
        with fails_with():
            os.pread(file.fileno(), 10, 8 * SEGMENT)


@pytest.mark.parametrize("start, end", [(1, 3), (0, 5), (3, 5)])
def test_a_hole_where_data_was_is_not_skipped_by_copiers(volume, scratch, start, end):
    volume.write("file", 5 * SEGMENT)
    with keeping_mtime(volume.source / "file"), open(volume.source / "file", "r+b") as file:
        syscalls.fallocate(file.fileno(), syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, start * SEGMENT,
                           (end - start) * SEGMENT)
    volume.remount()
    copy = subprocess.run(["cp", volume.mnt / "file", scratch], capture_output=True, text=True)
    assert "Input/output error" in copy.stderr
    assert volume.verify().ranges("file") == [(start * SEGMENT, (end - start) * SEGMENT)]


def test_bytes_that_appear_in_a_hole_are_damage(volume):
    volume.write("file", b"")
    os.truncate(volume.mnt / "file", 1 << 30)
    rot(volume.source / "file", 1 << 29)
    assert volume.verify().ranges("file") == [(1 << 29, SEGMENT)]


def test_on_error_log_serves_the_bad_bytes_and_keeps_the_finding(volume, data):
    volume.remount("on_error=log")
    assert (volume.mnt / "file").read_bytes() == (volume.source / "file").read_bytes() != data
    assert volume.ctl("findings").findings == {"file": "corrupt"}
    volume.options = ()
    assert_still_corrupt(volume)


def test_accept_makes_the_present_content_the_truth(volume, data):
    with fails_with():
        (volume.mnt / "file").read_bytes()
    result = volume.ctl("accept", path=volume.mnt / "file")
    assert result.status == 0
    assert result.events == [{"type": "accepted", "path": "file", "state": "corrupt"}]
    present = (volume.source / "file").read_bytes()
    assert (volume.mnt / "file").read_bytes() == present != data
    volume.assert_holds({"file": present})


def test_accepting_a_directory_takes_in_only_what_was_found_and_asked_for(volume):
    for name in "corrupt", "modified", "gone/missing", "unseen":
        volume.write(name, 100)
    rot(volume.source / "corrupt", 0)
    flip(volume.source / "modified", 0)
    shutil.rmtree(volume.source / "gone")
    assert len(volume.verify().findings) == 3
    rot(volume.source / "unseen", 0)
    result = volume.ctl("accept", "--state", "missing")
    assert (result.status, result.findings) == (1, {"corrupt": "corrupt", "modified": "modified"})
    assert volume.ctl("accept").status == 0
    assert volume.verify().findings == {"unseen": "corrupt"}
