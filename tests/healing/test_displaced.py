"""What healing writes over is kept, and xxd puts it back."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness.disks import SECTOR
from harness.healing import MIB, protect, retag
from harness.oracle import SEGMENT, noise
from harness.volume import read_at, run

pytestmark = pytest.mark.root

SIZE = 2 * MIB + 100
DAY = 24 * 3600


def patch_of(volume, name):
    [event] = volume.ctl("show", path=volume.source / name).events
    return Path(event["displaced"]) if "displaced" in event else None


def as_found(volume, name):
    """By the manual's recipe."""
    copy = shutil.copyfile(volume.source / name, volume.directory / "as-found")
    if patch := patch_of(volume, name):
        subprocess.run(["xxd", "-r", patch, copy], check=True)
    return copy.read_bytes()


def test_an_edit_whose_ctime_a_power_cut_took_is_not_lost(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    edit = noise(SECTOR + 5, "edit")
    disk.remount()
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), edit, SEGMENT - 7)
        os.fdatasync(file.fileno())
    disk.cut_power()
    disk.remount()

    # It is `modified` if somebody's sync() has saved the times.
    assert on_disk.verify().states["f"] in ("healed", "modified")
    assert as_found(on_disk, "f") == data[:SEGMENT - 7] + edit + data[SEGMENT - 7 + len(edit):]


@pytest.mark.parametrize("by", ["read", "scrub"])
def test_the_patch_outlasts_a_power_cut_and_a_rename(disk, on_disk, by):
    data = protect(on_disk, {"f": SIZE, "sound": 9}, "parity=3")["f"]
    for offset, size in (0, 1), (SEGMENT - 3, SECTOR), (SIZE - 2, 2):
        disk.rot(on_disk.source / "f", offset, size)
    found = (on_disk.source / "f").read_bytes()
    on_disk.mount()
    if by == "read":
        assert (on_disk.mnt / "f").read_bytes() == data
    else:
        assert on_disk.verify().states == {"f": "healed"}
    disk.cut_power()
    on_disk.kill()
    disk.remount()

    os.rename(on_disk.source / "f", on_disk.source / "g")
    on_disk.verify()
    assert (on_disk.source / "g").read_bytes() == data and as_found(on_disk, "g") == found
    patch = patch_of(on_disk, "g")
    assert f"Displaced   {patch}\n" in run("crcfs-ctl", "show", on_disk.source / "g").stdout
    assert patch.stat().st_size < 3 * SECTOR and patch.stat().st_mode & 0o077 == 0
    assert patch_of(on_disk, "sound") is None


@pytest.mark.parametrize("kind", ["exfat", "mergerfs"])
def test_the_latest_edit_that_always_undid_wins_even_after_a_torn_line(stores, volumes, kind):
    volume = volumes(source=stores(kind).path / "source")
    data = protect(volume, {"f": SIZE}, "parity=3", "heal=always")["f"]
    for size in 5, 100:
        retag(volume.source / "f", 1000, size)
        edited = (volume.source / "f").read_bytes()
        assert volume.verify().states == {"f": "healed"}
        assert (volume.source / "f").read_bytes() == data and as_found(volume, "f") == edited
        with open(patch_of(volume, "f"), "a") as patch:
            patch.write("000003e0: 4")


def test_nothing_is_written_over_that_cannot_be_kept(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    (on_disk.source / ".crcfs/displaced").symlink_to(on_disk.directory)
    disk.rot(path, 0)
    found = path.read_bytes()
    volume = on_disk.mount()
    assert (volume.mnt / "f").read_bytes() == data and path.read_bytes() == found
    assert "cannot be kept in .crcfs/displaced: Not a directory" in volume.log
    assert volume.ctl("findings").files["f"]["mendable"]
    assert volume.ctl("repair").status == 0 and path.read_bytes() == data


def test_a_patch_leaves_room_on_the_disk(disks, volumes):
    disk = disks("tmpfs", 32 * MIB)
    volume = volumes(source=disk.path / "source")
    (volume.directory / "mirror").mkdir()
    data = protect(volume, {"f": 12 * MIB}, "heal=always", f"mirror={volume.directory}/mirror")["f"]
    (volume.directory / "mirror/f").write_bytes(data)
    retag(volume.source / "f", 0, len(data))
    edited = (volume.source / "f").read_bytes()

    assert volume.verify().findings == {"f": "corrupt"}
    assert shutil.disk_usage(disk.path).free > 4 * MIB and as_found(volume, "f") == edited
    assert volume.ctl("repair").status == 0 and (volume.source / "f").read_bytes() == data


def test_a_file_that_cannot_be_written_does_not_grow_its_patch_at_each_read(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    subprocess.run(["chattr", "+i", path], check=True)
    on_disk.assert_clean()
    disk.rot(path, 0, SECTOR)
    volume = on_disk.mount()
    for _ in range(5):
        assert read_at(volume.mnt / "f", 0, SECTOR) == data[:SECTOR]
    assert patch_of(volume, "f").stat().st_size < 3 * SECTOR


def test_a_scrub_that_may_write_deletes_old_patches(disk, on_disk):
    protect(on_disk, {"old": 9, "recent": 9}, "parity=3")
    for name in "old", "recent":
        disk.rot(on_disk.source / name, 0, 9)
    assert on_disk.verify().states == {"old": "healed", "recent": "healed"}
    for name, days in ("old", 91), ("recent", 89):
        os.utime(patch_of(on_disk, name), (0, time.time() - days * DAY))
    assert on_disk.verify("--read-only").status == 0 and patch_of(on_disk, "old")
    on_disk.assert_clean()
    assert patch_of(on_disk, "recent") and not patch_of(on_disk, "old")
