"""Disks that are away for a while, and folders that go as a whole."""

import ctypes
import os
import shutil
import struct
import subprocess

import pytest

from harness.trees import plant
from harness.volume import rot, run

pytestmark = pytest.mark.root

DAY = 86400


@pytest.fixture
def adopting(unmounted):
    """Ten files stay, and three are in "disk"."""
    plant(unmounted.source, {f"stay/{n}": 100 for n in range(10)})
    plant(unmounted.source, {f"disk/dir/{n}": 100 for n in range(3)})
    unmounted.mount("outside=adopt").assert_clean()
    unmounted.unmount()
    return unmounted


def take_away(volume, name):
    """By copying, so that no inode number can bring the records back."""
    shutil.copytree(volume.source / name, volume.directory / "away")
    shutil.rmtree(volume.source / name)


def bring_back(volume, name):
    shutil.copytree(volume.directory / "away", volume.source / name)
    shutil.rmtree(volume.directory / "away")


def age_vanished(volume, seconds):
    """Seals each row again, as docs/format.md describes."""
    xxhash = ctypes.CDLL("libxxhash.so.0")
    xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64

    def xxh3(data, seed=0):
        return xxhash.XXH3_64bits_withSeed(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed))

    for parent, name, record, since, _ in volume.sql("SELECT * FROM vanished"):
        columns = struct.pack("<qQqq", parent, xxh3(name.encode(), 3), record, since - seconds)
        volume.sql("UPDATE vanished SET since = ?, chk = ? WHERE record = ?", since - seconds,
                   ctypes.c_int32(xxh3(columns)).value, record)


@pytest.mark.parametrize("days, state", [(0, "corrupt"), (29, "corrupt"), (31, "new")])
def test_the_sums_of_adopted_removals_are_kept_for_30_days(adopting, days, state):
    take_away(adopting, "disk")
    assert adopting.assert_clean().summary["files"] == 10
    assert adopting.sql("SELECT count(*) FROM file_sums") == [(10,)]
    age_vanished(adopting, days * DAY)
    adopting.assert_clean()
    assert adopting.sql("SELECT count(*) FROM record WHERE size") == [(10 if days > 30 else 13,)]

    bring_back(adopting, "disk")
    rot(adopting.source / "disk/dir/1", 0)
    assert adopting.verify().states["disk/dir/1"] == state
    assert adopting.sql("SELECT * FROM vanished") == [] and adopting.ctl("check").status == 0


def test_hard_links_that_come_back_as_a_copy_are_checked(adopting):
    os.link(adopting.source / "disk/dir/0", adopting.source / "disk/link")
    adopting.assert_clean()
    subprocess.run(["cp", "-a", adopting.source / "disk", adopting.directory / "away"], check=True)
    shutil.rmtree(adopting.source / "disk")
    adopting.assert_clean()
    assert adopting.verify(path=adopting.source / "disk").status == 2
    os.rename(adopting.directory / "away", adopting.source / "disk")
    rot(adopting.source / "disk/link", 0)
    assert set(adopting.verify().findings.values()) == {"corrupt"}


def test_kept_sums_follow_a_rename_of_their_folder_and_another_spelling(adopting):
    plant(adopting.source, {"disk/é/è": 100})
    adopting.assert_clean()
    take_away(adopting, "disk")
    adopting.assert_clean()
    bring_back(adopting, "disk")
    os.rename(adopting.source / "disk/é/è", adopting.source / "disk/é/e\u0300")
    os.rename(adopting.source / "disk/é", adopting.source / "disk/e\u0301")
    os.rename(adopting.mount().mnt / "disk", adopting.mnt / "films")
    names = "films/dir/1", "films/e\u0301/e\u0300"
    for name in names:
        rot(adopting.source / name, 0)
    assert adopting.verify().findings == dict.fromkeys(names, "corrupt")


def test_what_a_scrub_has_held_back_from_adopting_can_be_repaired(adopting):
    shutil.copytree(adopting.source, adopting.directory / "backup")
    shutil.rmtree(adopting.source / "stay")
    assert "repair --state missing" in adopting.verify().stderr
    result = adopting.ctl("repair", "--state", "missing", "--from", adopting.directory / "backup")
    assert result.status == 0 and adopting.assert_clean().summary["ok"] == 13


def test_another_file_at_a_vanished_ones_name_is_new(adopting):
    take_away(adopting, "disk")
    adopting.assert_clean()
    adopting.mount("outside=refuse")
    files = plant(adopting.source, {"disk/dir/0": 50})
    files["disk/dir/1"] = adopting.write("disk/dir/1", b"x" * 100)
    adopting.assert_holds(files)
    assert adopting.sql("SELECT name FROM vanished") == [("2",)]


def test_nothing_is_adopted_when_over_half_of_the_files_vanish(adopting):
    take_away(adopting, "stay")
    plant(adopting.source, {f"added/{n}": 1 for n in range(20)})
    result = adopting.verify()
    assert (result.status, result.findings) == (2, {})
    assert "10 of its 13 files have vanished" in result.stderr and "accept" in result.stderr
    assert adopting.sql("SELECT count(*) FROM file_sums WHERE path LIKE 'stay/%'") == [(10,)]

    accepted = adopting.ctl("accept")
    assert accepted.status == 0 and len(accepted.events) == 10
    assert adopting.assert_clean().summary["files"] == 23


@pytest.mark.parametrize("mountpoint", ["stays", "goes"])
def test_nothing_is_adopted_when_a_mount_inside_the_source_vanishes(adopting, disks, mountpoint):
    disk = disks("ext4", under=adopting.source)
    plant(disk.path, {"dir/file": 100, "other": 100})
    adopting.assert_clean()
    disk.unmount()
    if mountpoint == "goes":
        disk.path.rmdir()
    os.unlink(adopting.source / "stay/0")
    for _ in range(2):
        result = adopting.verify("--exclude", "*.img")
        assert (result.status, result.findings) == (2, {})
        assert f"{disk.path}: files have vanished with the file system" in result.stderr
    assert adopting.sql("SELECT * FROM vanished") == []

    disk.path.mkdir(exist_ok=True)
    disk.mount()
    rot(disk.path / "dir/file", 0)
    os.unlink(disk.path / "other")
    result = adopting.verify("--exclude", "*.img")
    assert (result.status, result.states) == (1, {f"{disk.path.name}/dir/file": "corrupt"})


def test_accept_ends_the_wait_for_a_mount(adopting, disks):
    disk = disks("tmpfs", under=adopting.source)
    plant(disk.path, {"file": 100})
    adopting.assert_clean()
    disk.unmount()
    assert adopting.verify().status == 2
    assert adopting.ctl("accept", path=disk.path).status == 0
    plant(disk.path, {"later": 100})
    adopting.assert_clean()
    os.unlink(disk.path / "later")
    adopting.assert_clean()


def test_a_vanished_folder_is_one_line_of_text_and_a_line_of_json_for_each_file(volume):
    names = [f"gone/{n % 3}/{n}" for n in range(100)] + ["single/file", "loose"]
    plant(volume.source, dict.fromkeys(names, 10))
    volume.assert_clean()
    for folder in "gone", "single":
        shutil.rmtree(volume.source / folder)
    os.unlink(volume.source / "loose")

    result = volume.verify()
    assert result.states == dict.fromkeys(names, "missing")
    assert result.files["gone/1/4"]["folder"] == "gone" and "folder" not in result.files["loose"]
    for command in ["crcfs-verify"], ["crcfs-ctl", "findings"]:
        lines = run(*command, ".", cwd=volume.source).stdout.split("\n")
        missing = sorted(line.split("  (")[0] for line in lines if line.startswith("missing"))
        assert missing == ["missing    gone  the whole folder, with 100 files", "missing    loose",
                           "missing    single/file"]
    assert run("crcfs-verify", "-v", volume.source).stdout.count("missing  ") == len(names)
    assert run("crcfs-ctl", "findings", "-0", volume.source).stdout.count("\0") == len(names)
    assert volume.log.count("missing") == 3


def test_a_new_snapshot_is_not_taken_for_an_expired_one(disks, volumes):
    def subvolume(*args):
        subprocess.run(["btrfs", "-q", "subvolume", *args], check=True, cwd=volume.source)

    volume = volumes(source=disks("btrfs").path / "source")
    subvolume("create", "live")
    volume.mount()
    for name in "live/dir/changed", "live/dir/deleted", "live/same":
        volume.write(name, 5000)
    subvolume("snapshot", "-r", "live", "monday")
    subvolume("snapshot", "-r", "live", "daily.0")
    volume.assert_clean()

    volume.write("live/dir/changed", 6000)
    os.unlink(volume.mnt / "live/dir/deleted")
    volume.unmount()
    subvolume("delete", "monday")
    subvolume("snapshot", "-r", "live", "tuesday")
    os.rename(volume.source / "daily.0", volume.source / "daily.1")
    inside = "dir/changed", "dir/deleted", "same"
    assert volume.verify().states == {
        **{f"monday/{name}": "missing" for name in inside},
        **{f"daily.1/{name}": "moved" for name in inside},
        "tuesday/dir/changed": "new", "tuesday/same": "new"}
