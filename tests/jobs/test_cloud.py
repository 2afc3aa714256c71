"""The sums that S3 and Google Cloud Storage ask for, against published values and crcmod."""

import base64
import errno
import json
import zlib

import crcmod
import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.volume import fails_with, patch, report, rot, run, xattr

ALL = "sums=crc32:crc32c:crc64nvme"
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
    data, part_size = volume.write("set/train.bin", 1_200_000), 8 * SEGMENT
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
