"""Comparison mode: XXH3 beside the CRCs."""

import errno
import os
import subprocess

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.volume import fails_with, keeping_mtime, patch, read_at, rot, run, xattr

# Each CRC's polynomial, with its highest term, in the order that its bits pass through the CRC.
CRC32 = 0xEDB88320 << 1 | 1
CRC32C = 0x82F63B78 << 1 | 1


def xxhsum(data):
    printed = subprocess.run(["xxhsum", "-H3"], input=data, capture_output=True, check=True)
    words = printed.stdout.decode().replace("XXH3_", "").split()
    return next(word for word in words if len(word) == 16)


def product(a, b):
    result = 0
    for bit in range(b.bit_length()):
        result ^= (a << bit) * (b >> bit & 1)
    return result


def damage_unseen(path, offset, polynomial):
    """Adds a multiple of a CRC's polynomial, which leaves that CRC as it was."""
    before = path.read_bytes()
    old = int.from_bytes(before[offset:offset + 9], "little")
    with keeping_mtime(path):
        patch(path, offset, (old ^ polynomial).to_bytes(9, "little"))
    after = path.read_bytes()
    assert after != before and oracle.crc32(after) == oracle.crc32(before)


@pytest.fixture
def comparing(unmounted):
    return unmounted.mount("compare")


def test_xxh3_equals_xxhsum_after_every_kind_of_change(comparing):
    path = comparing.mnt / "file"
    comparing.write("file", b"123456789")
    assert xattr(path, "user.xxh3") == "72dcb18b67a17dff"

    def punch():
        subprocess.run(["fallocate", "-p", "-o", "65536", "-l", "131072", path], check=True)

    for change in (lambda: patch(path, 9, oracle.noise(2_500_000)),
                   lambda: patch(path, 70_000, b"inside"),
                   lambda: damage_unseen(path, 500, product(CRC32, CRC32C)),
                   punch,
                   lambda: os.truncate(path, 3_000_000),
                   lambda: patch(path, 3_100_001, b"after a hole"),
                   lambda: os.truncate(path, 1000),
                   lambda: os.truncate(path, 0)):
        change()
        data = (comparing.source / "file").read_bytes()
        assert xattr(path, "user.xxh3") == xxhsum(data)
        assert xattr(path) == oracle.crc32(data)
    comparing.assert_clean()


def test_xxh3_of_a_segment_or_a_range(comparing):
    data = comparing.write("file", 1_300_000)
    path = comparing.mnt / "file"
    assert xattr(path, "user.xxh3.segment.2") == xxhsum(data[2 * SEGMENT:3 * SEGMENT])
    assert xattr(path, "user.xxh3.range.70000-1200000") == xxhsum(data[70_000:1_200_001])
    with fails_with(errno.ENODATA):
        xattr(path, "user.xxh3.range.0-1300000")


def test_xxh3_is_read_once_and_never_listed(unmounted):
    volume = unmounted.mount("compare", "list_xattrs")
    data = volume.write("file", 300_000)
    assert xattr(volume.mnt / "file", "user.xxh3") == xxhsum(data)
    volume.remount()
    assert xattr(volume.mnt / "file", "user.xxh3") == xxhsum(data)
    assert volume.stats["cpu_bytes"] + volume.stats["gpu_bytes"] == 0
    listed = os.listxattr(volume.mnt / "file")
    assert "user.crc32" in listed and "user.xxh3" not in listed


def test_xxh3_is_never_taken_from_damaged_bytes(comparing):
    comparing.write("file", 300_000)
    rot(comparing.source / "file", 200_000)
    with fails_with():
        xattr(comparing.mnt / "file", "user.xxh3")


@pytest.mark.parametrize("compare", [True, False])
def test_only_xxh3_sees_damage_that_leaves_both_crcs_unchanged(unmounted, compare):
    (unmounted.source / "file").write_bytes(oracle.noise(3 * SEGMENT))
    assert unmounted.verify("--init", *["--compare"] * compare).status == 0
    damage_unseen(unmounted.source / "file", SEGMENT + 100, product(CRC32, CRC32C))

    for _ in range(2):
        scrub, status = unmounted.verify(), unmounted.ctl("status").events[0]
        if compare:
            assert scrub.findings == {"file": "corrupt"}
            assert scrub.ranges("file") == [(SEGMENT, SEGMENT)]
            assert status["compare"]["disagreements"] == 1
        else:
            assert scrub.status == 0 and "compare" not in status


def test_a_read_fails_on_damage_that_leaves_crc32_unchanged(unmounted):
    volume = unmounted.mount("compare", "sums=crc32")
    data = volume.write("file", 3 * SEGMENT)
    volume.write("plain", SEGMENT)
    damage_unseen(volume.source / "file", 2 * SEGMENT + 7, CRC32)
    rot(volume.source / "plain", 5)
    volume.remount()

    for name, offset in ("file", 2 * SEGMENT), ("plain", 0):
        with fails_with():
            read_at(volume.mnt / name, offset, 10)
    assert read_at(volume.mnt / "file", 0, 10) == data[:10]
    assert volume.stats["compare"]["disagreements"] == 1


def test_status_times_each_hash_over_writes_and_scrubs(comparing):
    comparing.write("file", 16 * SEGMENT)
    written = comparing.stats["compare"]["hashes"]
    comparing.assert_clean()
    comparing.unmount()
    comparing.assert_clean()

    hashes = comparing.ctl("status").events[0]["compare"]["hashes"]
    assert list(hashes) == ["crc32", "crc32c", "xxh3"]
    for name, figures in hashes.items():
        assert figures["bytes"] == written[name]["bytes"] + 2 * 16 * SEGMENT
        assert figures["nanoseconds"] > written[name]["nanoseconds"] > 0
    text = run("crcfs-ctl", "status", comparing.source).stdout
    assert "0 segments passed one sum and failed another" in text and text.count("GB/s") == 3


def test_the_mode_holds_until_nocompare_and_keeps_no_stale_xxh3(comparing):
    path = comparing.mnt / "file"
    data = comparing.write("file", 2 * SEGMENT + 10)
    assert xattr(comparing.remount("rw").mnt / "file", "user.xxh3") == xxhsum(data)

    comparing.remount("nocompare")
    with fails_with(errno.ENODATA):
        xattr(path, "user.xxh3")
    patch(path, 5, b"changed")
    patch(path, len(data), b"appended")

    comparing.remount("compare")
    assert xattr(path, "user.xxh3") == xxhsum(path.read_bytes())
    comparing.assert_clean()


def test_compare_needs_init(unmounted):
    result = run("crcfs-verify", "--compare", unmounted.source)
    assert result.returncode == 2 and "--init" in result.stderr
