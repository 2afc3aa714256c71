"""The sums that S3 and Google Cloud Storage ask for, by published values, crcmod and hashlib."""

import base64
import errno
import hashlib
import json
import os
import zlib

import crcmod
import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.volume import fails_with, patch, report, rot, run, xattr

ALL = "sums=crc32:crc32c:crc64nvme"
MIB = 1 << 20
ONES = (1 << 64) - 1
REFERENCES = {
    "crc32": (zlib.crc32, 4),
    "crc32c": (crcmod.mkCrcFun(0x11EDC6F41, 0, True, 0xFFFFFFFF), 4),
    "crc64nvme": (crcmod.mkCrcFun(0x1AD93D23594C93659, 0, True, ONES), 8),
}

PUBLISHED = [
    # Each CRC's check value.
    ("crc32", b"123456789", "cbf43926"),
    ("crc32c", b"123456789", "e3069283"),
    ("crc64nvme", b"123456789", "ae8b14860a799888"),
    # RFC 3720, B.4.
    ("crc32c", bytes(32), "8a9136aa"),
    ("crc32c", b"\xff" * 32, "62a8ab43"),
    ("crc32c", bytes(range(32)), "46dd794e"),
    # The NVM Command Set Specification's 4 KiB blocks.
    ("crc64nvme", bytes(4096), "6482d367eb22b64e"),
    ("crc64nvme", b"\xff" * 4096, "c0ddba7302eca3ac"),
    ("crc64nvme", bytes(range(256)) * 16, "3e729f5f6750449c"),
]


def digest(name, data):
    function, size = REFERENCES[name]
    return function(data).to_bytes(size, "big")


def header(name, data):
    return base64.b64encode(digest(name, data)).decode()


def sums_of(data, names=REFERENCES):
    return {key: value for name in names for key, value in
            ((name, digest(name, data).hex()), (f"{name}_base64", header(name, data)))}


@pytest.fixture
def cloud(unmounted):
    return unmounted.mount(ALL)


def test_published_values_come_from_the_mount_and_from_crcfs_sum(cloud):
    for name, data, value in PUBLISHED:
        assert digest(name, data).hex() == value
        cloud.write("file", data)
        assert xattr(cloud.mnt / "file", f"user.{name}") == value
        assert run("crcfs-sum", "-a", name, cloud.source / "file").stdout.startswith(value)
    cloud.write("file", b"123456789")
    assert [xattr(cloud.mnt / "file", f"user.{name}.base64") for name in REFERENCES] == [
        "y/Q5Jg==", "4waSgw==", "rosUhgp5mIg="]


def test_a_day_of_the_data_engineer(volume):
    """An old volume gains CRC-64/NVME, and a file goes up in parts, each with its header."""
    data, part_size = volume.write("set/train.bin", 11_000_000), 5 << 20
    path = volume.mnt / "set/train.bin"
    with fails_with(errno.ENODATA):
        xattr(path, "user.crc64nvme")
    volume.remount(ALL, "compare").assert_clean()

    before = volume.stats["cpu_bytes"]
    manifest = volume.ctl("export", "--part-size", str(part_size), path=volume.mnt / "set")
    assert (manifest.status, manifest.stderr, volume.stats["cpu_bytes"]) == (0, "", before)
    whole, *parts, multipart = manifest.events
    assert whole == {"type": "file", "path": "train.bin", "size": len(data), **sums_of(data)}
    assert xattr(path, "user.crc64nvme.base64") == whole["crc64nvme_base64"]
    for part in parts:
        first, last = part["offset"], part["offset"] + part["length"] - 1
        assert part["crc32c_base64"] == header("crc32c", data[first:last + 1])
        assert part["crc64nvme"] == xattr(path, f"user.crc64nvme.range.{first}-{last}")
    assert multipart["parts"] == len(parts) == 3

    rows = [json.loads(line) for line in
            run("crcfs-sum", "--compare", "--json", path).stdout.splitlines()]
    assert {row["sum"]: row["value"] for row in rows} == {
        name: xattr(path, f"user.{name}") for name in (*REFERENCES, "xxh3")}
    assert all(row["cpu_gb_per_s"] is not None for row in rows)

    rot(volume.source / "set/train.bin", 1_000_000)
    assert volume.verify().status == 1
    assert xattr(path, "user.crc32c.base64") == whole["crc32c_base64"]


@pytest.mark.parametrize("size, part_size", [
    (0, 1000), (999, 1000), (4 * SEGMENT, 2 * SEGMENT), (300_001, 100_000)])
def test_parts_and_composites_are_as_s3_computes_them(cloud, scratch, size, part_size):
    data = cloud.write("file", size)
    cloud.unmount()
    pieces = [data[at:at + part_size] for at in range(0, max(size, 1), part_size)]
    result = cloud.ctl("export", "--part-size", str(part_size))

    assert result.events[1:-1] == [
        {"type": "part", "path": "file", "number": number + 1, "offset": number * part_size,
         "length": len(piece), **sums_of(piece)} for number, piece in enumerate(pieces)]
    assert result.events[-1] == {"type": "multipart", "path": "file", "parts": len(pieces), **{
        f"{name}_composite":
            f"{header(name, b''.join(digest(name, piece) for piece in pieces))}-{len(pieces)}"
        for name in ("crc32", "crc32c")}}

    (scratch / "list").write_text("".join(json.dumps(event) + "\n" for event in result.events))
    checked = report("crcfs-verify", "--manifest", scratch / "list", cloud.source)
    assert (checked.status, checked.summary["files"]) == (0, 1)


def test_no_part_is_summed_from_damaged_bytes(cloud):
    cloud.write("file", 300_000)
    rot(cloud.source / "file", 100_001)
    result = cloud.ctl("export", "--part-size", "100000")
    assert result.status & 2 and "damaged" in result.stderr
    assert [event["type"] for event in result.events] == ["file"]


def test_every_sum_of_a_range_or_segment_follows_overwrites(cloud):
    path = cloud.mnt / "file"
    cloud.write("file", 3 * SEGMENT + 17)
    patch(path, SEGMENT - 3, oracle.noise(100))
    patch(path, 5 * SEGMENT + 1, b"after a hole")
    data = path.read_bytes()
    for name in REFERENCES:
        for first, last in (0, 0), (5, SEGMENT), (SEGMENT, 3 * SEGMENT - 1), (9, len(data) - 1):
            assert xattr(path, f"user.{name}.range.{first}-{last}") == digest(
                name, data[first:last + 1]).hex()
        assert xattr(path, f"user.{name}.segment.5") == digest(name, data[5 * SEGMENT:]).hex()


def test_ranges_and_segments_come_in_base64_too(cloud):
    path, data = cloud.mnt / "file", cloud.write("file", 2 * SEGMENT + 17)
    for name in REFERENCES:
        for first, last in (0, 0), (5, SEGMENT), (SEGMENT, 2 * SEGMENT - 1), (0, len(data) - 1):
            assert xattr(path, f"user.{name}.range.{first}-{last}.base64") == header(
                name, data[first:last + 1])
        for number in range(3):
            assert xattr(path, f"user.{name}.segment.{number}.base64") == header(
                name, data[number * SEGMENT:(number + 1) * SEGMENT])


@pytest.mark.parametrize("which", ["range.5-4", "range.0-1000", "range.0-", "range", "segment.1",
                                   "segment.x", "segment"])
def test_base64_fails_as_hex_does(cloud, which):
    cloud.write("file", 1000)
    with pytest.raises(OSError) as in_hex:
        xattr(cloud.mnt / "file", f"user.crc32c.{which}")
    with fails_with(in_hex.value.errno):
        xattr(cloud.mnt / "file", f"user.crc32c.{which}.base64")


def test_base64_of_a_range_is_never_summed_from_damaged_bytes(cloud):
    path, data = cloud.mnt / "file", cloud.write("file", 2 * SEGMENT)
    rot(cloud.source / "file", SEGMENT + 5)
    with fails_with():
        xattr(path, f"user.crc32c.range.0-{SEGMENT + 9}.base64")
    assert xattr(path, "user.crc32c.range.1-9.base64") == header("crc32c", data[1:10])


def export_etag(volume, part_size, path=None):
    return volume.ctl("export", "--part-size", str(part_size), "--etag", path=path)


def assert_etag(result, name, data, part_size):
    pieces = [data[at:at + part_size] for at in range(0, max(len(data), 1), part_size)]
    md5s = [hashlib.md5(piece).digest() for piece in pieces]
    _, *parts, multipart = (event for event in result.events if event["path"] == name)
    assert parts == [
        {"type": "part", "path": name, "number": number + 1, "offset": number * part_size,
         "length": len(piece), **sums_of(piece, ["crc32", "crc32c"]), "md5": md5.hex(),
         "md5_base64": base64.b64encode(md5).decode()}
        for number, (piece, md5) in enumerate(zip(pieces, md5s))]
    assert multipart["etag"] == f"{hashlib.md5(b''.join(md5s)).hexdigest()}-{len(pieces)}"


@pytest.mark.parametrize("size, part_size", [
    pytest.param(0, 5 * MIB, id="empty"),
    pytest.param(1000, 5 * MIB, id="one-short-part"),
    pytest.param(5 * MIB, 5 * MIB, id="one-full-part"),
    pytest.param(10 * MIB, 5 * MIB, id="exact-multiple"),
    pytest.param(10 * MIB + 1, 5 * MIB, id="last-part-of-one-byte"),
    pytest.param(11 * MIB, 5 * MIB + 3 * SEGMENT, id="boundaries-inside-slices"),
    pytest.param(11 * MIB, 5 * MIB + 1001, id="boundaries-inside-segments"),
    pytest.param(10 * MIB + 2, 5 * MIB + 1, id="exact-multiple-inside-a-segment")])
def test_the_etag_is_as_s3_computes_it(either, size, part_size):
    data = oracle.noise(size)
    (either.source / "file").write_bytes(data)
    either.assert_clean()
    result = export_etag(either, part_size)
    assert (result.status, result.stderr) == (0, "")
    assert_etag(result, "file", data, part_size)


def test_the_etag_of_a_sparse_file_takes_in_its_holes(volume):
    """The first part begins with a hole, the second is all hole, and the last ends in one."""
    path, part_size = volume.mnt / "file", 5 * MIB + 1001
    volume.write("file", b"")
    patch(path, 2 * MIB + 7, b"in the first part")
    patch(path, 11 * MIB, b"in the third")
    os.truncate(path, 16 * MIB + 5)
    assert (volume.source / "file").stat().st_blocks * 512 < MIB
    result = export_etag(volume, part_size)
    assert result.status == 0
    assert_etag(result, "file", (volume.source / "file").read_bytes(), part_size)


@pytest.mark.parametrize("known", [False, True], ids=["unnoticed", "known"])
def test_a_damaged_file_gets_no_etag_and_the_others_do(volume, known):
    volume.write("bad", 6 * MIB)
    good = volume.write("good", 6 * MIB)
    rot(volume.source / "bad", 6 * MIB - 1)
    if known:
        assert volume.verify().status == 1
    result = export_etag(volume, 5 * MIB)
    assert result.status & 2 and "damaged" in result.stderr
    assert [event["type"] for event in result.events if event["path"] == "bad"] == ["file"]
    assert_etag(result, "good", good, 5 * MIB)
    assert volume.ctl("findings").states == {"bad": "corrupt"}


@pytest.mark.parametrize("part_size, is_taken", [
    (5 * MIB - 1, False), (5 * MIB, True), (5 << 30, True), ((5 << 30) + 1, False)])
def test_a_part_size_that_s3_refuses_is_an_error_only_with_etag(volume, part_size, is_taken):
    volume.write("file", 1000)
    strict = export_etag(volume, part_size)
    lenient = volume.ctl("export", "--part-size", str(part_size))
    assert (strict.status, len(strict.events)) == ((0, 3) if is_taken else (2, 0))
    assert (lenient.status, len(lenient.events)) == (0, 3)
    assert "md5" not in lenient.events[1] and "etag" not in lenient.events[2]
    for result in strict, lenient:
        assert result.stderr == "" if is_taken else "5 MiB to 5 GiB" in result.stderr


def test_more_parts_than_s3_takes_are_an_error_only_with_etag(volume):
    volume.write("file", b"")
    os.truncate(volume.mnt / "file", 10_000 * 5 * MIB)
    most = volume.ctl("export", "--part-size", "5M")
    assert (most.status, most.stderr, most.events[-1]["parts"]) == (0, "", 10_000)

    os.truncate(volume.mnt / "file", 10_000 * 5 * MIB + 1)
    strict, lenient = export_etag(volume, "5M"), volume.ctl("export", "--part-size", "5M")
    assert (strict.status, [event["type"] for event in strict.events]) == (2, ["file"])
    assert (lenient.status, lenient.events[-1]["parts"]) == (0, 10_001)
    for result in strict, lenient:
        assert "10001 parts" in result.stderr and "--part-size 6M or more" in result.stderr
    assert volume.ctl("export", "--part-size", "6M").stderr == ""


def test_etag_needs_a_part_size(volume):
    volume.write("file", 1000)
    result = volume.ctl("export", "--etag")
    assert (result.status, result.events) == (2, []) and "needs --part-size" in result.stderr


def test_an_added_sum_comes_from_checked_bytes_only(volume):
    good, bad = volume.write("good", 3 * SEGMENT), volume.write("bad", 3 * SEGMENT)
    rot(volume.source / "bad", SEGMENT)
    volume.remount(ALL)
    assert "added later" in volume.ctl("export").stderr
    assert volume.verify().findings == {"bad": "corrupt"}

    assert xattr(volume.mnt / "good", "user.crc64nvme") == digest("crc64nvme", good).hex()
    assert xattr(volume.mnt / "bad", "user.crc64nvme.segment.0") == digest(
        "crc64nvme", bad[:SEGMENT]).hex()
    for name in "user.crc64nvme", "user.crc64nvme.segment.1":
        with fails_with():
            xattr(volume.mnt / "bad", name)
    assert volume.ctl("export").files["bad"] == {
        "type": "file", "path": "bad", "size": len(bad), "state": "corrupt",
        **sums_of(bad, ["crc32", "crc32c"])}

    rot(volume.source / "bad", SEGMENT)
    volume.assert_clean()
    assert xattr(volume.mnt / "bad", "user.crc64nvme") == digest("crc64nvme", bad).hex()
