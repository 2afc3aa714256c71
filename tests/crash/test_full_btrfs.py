"""A full btrfs, where even overwriting needs room; and its quota, the one that is not imitated."""

import errno
import os
import subprocess

import pytest

from harness.trees import plant
from harness.volume import fails_with, rot
from test_full_disk import assert_reads, await_room

pytestmark = pytest.mark.root


def fill(filler, refusal):
    with open(filler, "ab", buffering=0) as file:
        for size in 1 << 20, 4096, 4096:
            with fails_with(refusal):
                while file.write(bytes(size)):
                    pass
            os.fsync(file.fileno())


@pytest.mark.parametrize("when", ["before the mount", "while mounted"])
@pytest.mark.parametrize("refusal", [errno.ENOSPC, errno.EDQUOT], ids=["disk", "quota"])
def test_a_full_volume_can_be_read_and_emptied(disks, memory, volumes, refusal, when):
    disk = disks("btrfs", under=memory)
    if refusal == errno.EDQUOT:
        subprocess.run(["btrfs", "quota", "enable", disk.path], check=True)
        subprocess.run(["btrfs", "qgroup", "limit", "40M", disk.path], check=True)
    volume = volumes(source=disk.path / "source")
    files = plant(volume.source, {f"f{number}": 20000 for number in range(100)})
    rotten = plant(volume.source, {"rotten": 20000})
    assert volume.verify("--init").status == 0
    rot(volume.source / "rotten", 0)

    if when == "while mounted":
        volume.mount()
    fill(disk.path / "filler", refusal)
    if when == "before the mount":
        volume.mount()
    assert_reads(volume, files)
    with fails_with(errno.EIO):
        (volume.mnt / "rotten").read_bytes()
    for name in *rotten, *files:
        os.unlink(volume.mnt / name)
    assert "the catalog's disk is full" in volume.log
    assert refusal == errno.EDQUOT or "cannot write to the lock" not in volume.log

    (disk.path / "filler").unlink()
    await_room(volume)
    volume.assert_holds({"later": volume.write("later", 10000)})
