"""A catalog of each released format opens, whole. The files in formats/ never change."""

import gzip
import hashlib
import os
from pathlib import Path

import pytest

from harness.oracle import crc32
from harness.volume import rot

MTIME = 1_700_000_000
SIZES = {"empty": 0, "dir/small": 9, "dir/sub/large": 600_000, "rotten": 10_000, "\udcff\n": 5000}
FILES = {name: hashlib.shake_128(os.fsencode(name)).digest(size) for name, size in SIZES.items()}
FILES["sparse"] = bytes(2_000_000) + b"end"


def plant(root):
    """The tree that the catalogs describe. They also have "gone", whose finding is closed."""
    for name, data in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
        os.utime(root / name, (MTIME, MTIME))
    os.link(root / "dir/small", root / "link")


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("formats/*.db.gz")),
                         ids=lambda path: path.name)
def test_a_released_catalog_keeps_its_sums_findings_and_settings(unmounted, stored):
    volume = unmounted
    plant(volume.source)
    volume.catalog.parent.mkdir()
    volume.catalog.write_bytes(gzip.decompress(stored.read_bytes()))

    assert volume.ctl("check").status & 2 == 0
    assert volume.ctl("findings", "--history").states == {"gone": "missing", "rotten": "corrupt"}
    [status] = volume.ctl("status").events
    assert status["segment_size"] == 4096
    assert status["sums"] == ["crc32", "crc32c", "crc64nvme", "xxh3"]
    assert sorted(row for row, in volume.sql("SELECT crc32 FROM file_sums")) == sorted(
        map(crc32, [*FILES.values(), FILES["dir/small"]]))

    assert volume.assert_clean().summary["ok"] == len(FILES)
    rot(volume.source / "dir/sub/large", 550_000)
    assert volume.verify().ranges("dir/sub/large") == [(134 * 4096, 4096)]
