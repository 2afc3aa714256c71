"""Judging a mount by its backing directory, for work whose outcome the test does not know."""

import os
from pathlib import Path

from harness import oracle
from harness.volume import xattr


def assert_same_as_source(volume):
    """
    After a remount every file has a record already, reads as it is on the disk, and has zlib's sum
    of that; and a scrub finds nothing. Returns how many files there are.
    """
    volume.remount()
    assert volume.assert_clean().states == {}
    count = 0
    for directory, _, names in os.walk(volume.mnt):
        for path in (Path(directory, name) for name in names):
            backing = volume.source / path.relative_to(volume.mnt)
            if not backing.is_symlink() and backing.is_file():
                data = backing.read_bytes()
                assert (xattr(path), path.read_bytes() == data) == (oracle.crc32(data), True), path
                count += 1
    return count
