"""The attributes give the standard sums of what was written."""

import errno
import mmap
import os
import signal
import subprocess

import pytest

from harness import oracle
from harness.oracle import SEGMENT, crc32, noise
from harness.volume import TIMEOUT, fails_with, patch, rot, wait_until, xattr

TIB = 1 << 40


def test_attributes_give_the_published_check_values(unmounted):
    volume = unmounted.mount("sums=crc32c:crc64nvme")
    volume.write("digits", b"123456789")
    assert {name: xattr(volume.mnt / "digits", f"user.{name}") for name in [
        "crc32", "crc32c", "crc64nvme", "crc32.base64", "crc32c.base64", "crc64nvme.base64",
        "crcfs.state", "crcfs.segment_size"]} == {
        "crc32": "cbf43926", "crc32c": "e3069283", "crc64nvme": "ae8b14860a799888",
        "crc32.base64": "y/Q5Jg==", "crc32c.base64": "4waSgw==", "crc64nvme.base64": "rosUhgp5mIg=",
        "crcfs.state": "ok", "crcfs.segment_size": "65536"}


@pytest.mark.parametrize("segment", ["4K", "64k", "1MiB"])
def test_the_sum_does_not_depend_on_segment_size_or_write_order(unmounted, segment):
    volume = unmounted.mount(f"segment={segment}")
    data = noise(2_500_001)
    with open(volume.mnt / "backward", "wb", buffering=0) as file:
        for offset in reversed(range(0, len(data), 300_007)):
            os.pwrite(file.fileno(), data[offset:offset + 300_007], offset)
    files = {"backward": data, "empty": volume.write("empty", b""),
             "whole": volume.write("whole", data)}
    volume.assert_holds(files)


def test_the_sum_is_current_as_soon_as_write_returns(volume):
    data = b""
    with open(volume.mnt / "log", "ab", buffering=0) as log:
        for size in 1, 100, SEGMENT - 101, 1, 3 * SEGMENT:
            data += noise(size)
            log.write(noise(size))
            assert xattr(log.fileno()) == crc32(data)
    assert xattr(volume.mnt / "log", "user.crc32c") == oracle.crc32c(data)


def test_writes_through_a_mapping_are_summed(volume):
    volume.write("file", bytes(3 * SEGMENT))
    with open(volume.mnt / "file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[SEGMENT - 2:SEGMENT + 2] = b"edge"
        data = mapping[:]
    assert xattr(volume.mnt / "file") == crc32(data)
    volume.assert_holds({"file": data})


def test_segments_and_ranges_have_sums(volume):
    data, path = volume.write("file", 3 * SEGMENT + 77), volume.mnt / "file"
    for index in range(4):
        piece = data[index * SEGMENT:(index + 1) * SEGMENT]
        assert xattr(path, f"user.crc32.segment.{index}") == crc32(piece)
    ends = [0, 1, SEGMENT - 1, SEGMENT, 2 * SEGMENT + 5, 3 * SEGMENT, len(data) - 1]
    for first, last in ((a, b) for a in ends for b in ends if a <= b):
        assert xattr(path, f"user.crc32.range.{first}-{last}") == crc32(data[first:last + 1])
    assert xattr(path, "user.crc32c.range.5-70000") == oracle.crc32c(data[5:70001])


def test_a_range_reads_only_its_two_end_segments(volume):
    volume.write("file", 40 * SEGMENT)
    before = volume.stats
    xattr(volume.mnt / "file", f"user.crc32.range.7-{39 * SEGMENT + 7}")
    assert sum(volume.stats[key] - before[key] for key in ("cpu_bytes", "gpu_bytes")) == 2 * SEGMENT


@pytest.mark.parametrize("name", [
    "crc64nvme", "xxh3", "crc32.segment.1", "crc32.segment.-1", "crc32.segment.", "crc32.range.0-9",
    "crc32.range.5-4", "crc32.range.1", "crc32.range.0-99999999999999999999", "crc32.other",
    "crcfs.verified", "crcfs.stats", "crcfs.other"])
def test_an_attribute_that_does_not_apply_is_absent(volume, name):
    volume.write("file", b"123456789")
    with fails_with(errno.ENODATA):
        xattr(volume.mnt / "file", f"user.{name}")


def test_only_regular_files_have_sums(volume):
    (volume.mnt / "dir").mkdir()
    with fails_with(errno.ENODATA):
        xattr(volume.mnt / "dir")


def test_files_that_were_there_before_work_at_once(unmounted):
    files = {"asked": noise(200_000, 1), "read": noise(300_000, 2), "edited": noise(400_000, 3)}
    for name, data in files.items():
        (unmounted.source / name).write_bytes(data)
    volume = unmounted.mount()
    assert xattr(volume.mnt / "read", "user.crcfs.state") == "new"
    assert (volume.mnt / "read").read_bytes() == files["read"]
    assert xattr(volume.mnt / "read", "user.crcfs.state") == "ok"
    assert xattr(volume.mnt / "asked") == crc32(files["asked"])
    patch(volume.mnt / "edited", 100_000, b"new")
    files["edited"] = files["edited"][:100_000] + b"new" + files["edited"][100_003:]
    volume.assert_holds(files)
    assert {name: (volume.source / name).read_bytes() for name in files} == files


def test_a_damaged_file_keeps_its_recorded_sum(volume):
    data = volume.write("file", 2 * SEGMENT)
    rot(volume.source / "file", 5)
    assert volume.verify().findings == {"file": "corrupt"}
    assert xattr(volume.mnt / "file") == crc32(data)
    assert xattr(volume.mnt / "file", "user.crc32.segment.0") == crc32(data[:SEGMENT])
    assert xattr(volume.mnt / "file", "user.crcfs.state") == "corrupt"
    with fails_with():
        xattr(volume.mnt / "file", "user.crc32.range.10-20")


@pytest.mark.parametrize("copy", [["cp", "-a"], ["rsync", "-aHAX"]])
@pytest.mark.parametrize("listed", [[], ["list_xattrs"]])
def test_a_wrong_sum_that_is_copied_in_changes_nothing(unmounted, scratch, copy, listed):
    volume = unmounted.mount(*listed)
    original, path = scratch / "file", volume.mnt / "file"
    original.write_bytes(b"123456789")
    os.setxattr(original, "user.crc32", b"deadbeef")
    os.setxattr(original, "user.colour", b"blue")
    subprocess.run([*copy, original, volume.mnt], check=True)
    assert xattr(path) == "cbf43926" and xattr(path, "user.colour") == "blue"
    sums = ["user.crc32", "user.crc32c"] if listed else []
    assert sorted(os.listxattr(path)) == ["user.colour", *sums]
    assert xattr(volume.source / "file") == "deadbeef"


def test_a_terabyte_of_holes_is_summed_scrubbed_and_copied_as_holes(volume, volumes):
    # 2**32 - 1 more zero bytes leave a CRC-32 as it is, so zlib can check this.
    period = (1 << 32) - 1
    with open(volume.mnt / "sparse", "wb") as file:
        file.write(b"head")
        file.seek(4 + 256 * period + 1000)
        file.write(b"tail")
    expected = crc32(b"head" + bytes(1000) + b"tail")
    subprocess.run(["cp", volume.mnt / "sparse", volume.mnt / "copy"], check=True, timeout=120)
    subprocess.run(["cp", volume.source / "sparse", volume.source / "unrecorded"], check=True)
    assert volume.assert_clean().summary["bytes"] > 2.99 * TIB
    volume.remount()
    for name in "sparse", "copy", "unrecorded":
        assert xattr(volume.mnt / name) == expected
        assert (volume.source / name).stat().st_blocks < 1000
    volume.unmount()
    empty = volumes("empty")
    empty.verify("--init")
    assert volume.catalog.stat().st_size == empty.catalog.stat().st_size


def test_every_block_goes_through_the_pipeline(volume):
    data = volume.write("file", 20 * SEGMENT)
    assert volume.stats["cpu_bytes"] + volume.stats["gpu_bytes"] == len(data)
    assert (volume.remount().mnt / "file").read_bytes() == data
    assert volume.stats["cpu_bytes"] + volume.stats["gpu_bytes"] >= len(data)


def test_a_program_that_waits_for_a_sum_can_be_killed(unmounted):
    volume = unmounted.mount("compare")
    volume.write("huge", b"")
    os.truncate(volume.mnt / "huge", 8 * TIB)  # XXH3 has to go through all of it
    with subprocess.Popen(["getfattr", "-n", "user.xxh3", volume.mnt / "huge"]) as asker:
        wait_until(lambda: volume.stats["cpu_bytes"] > 0, "the read to begin")
        asker.terminate()
        assert asker.wait(TIMEOUT) == -signal.SIGTERM


def test_a_stored_socket_address_does_not_make_a_directory_pass_for_a_mount(volume):
    with fails_with(errno.EPERM):
        os.setxattr(volume.mnt, "user.crcfs.socket", b"crcfs-0")
    os.setxattr(volume.source, "user.crcfs.socket", b"crcfs-0")
    volume.assert_holds({})
