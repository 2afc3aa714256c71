"""Volumes that the programs of format 1 have left, cleanly and in a crash.

formats/1-*.tar.gz are two that leave() made. The long tests build those programs from this
repository's history, so that the volume is no copy, and they can be shown a newer one.
"""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tarfile
from pathlib import Path

import pytest

import harness.volume
from harness.oracle import crc32, noise
from harness.volume import ROOT, patch, rot, run, xattr

RELEASE = "50fe4aa"
ENDINGS = "unmounted", "killed"
BEFORE = {name: noise(9000, name) for name in ("dir/patched", "dir/renamed", "gone", "rotten")}
AFTER = {"dir/patched": b"patch" + BEFORE["dir/patched"][5:], "moved": BEFORE["dir/renamed"],
         "fresh": b"fresh"}


def leave(volume, ending):
    volume.mount("segment=4K")
    for name, data in BEFORE.items():
        volume.write(name, data)
    rot(volume.source / "rotten", 5000)
    assert volume.verify().states == {"rotten": "corrupt"}
    volume.write("fresh", AFTER["fresh"])
    os.rename(volume.mnt / "dir/renamed", volume.mnt / "moved")
    os.unlink(volume.mnt / "gone")
    patch(volume.mnt / "dir/patched", 0, b"patch")
    volume.kill() if ending == "killed" else volume.unmount()


def format_of(volume):
    """By a copy, since SQLite would empty the WAL that a crash has left."""
    copy = shutil.copytree(volume.catalog.parent, volume.directory / "copy", dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(copy / "catalog.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def assert_is_whole(volume, ending):
    assert volume.verify("--read-only").findings == {"rotten": "corrupt"}
    assert volume.catalog.with_name("catalog.db-wal").exists() == (ending == "killed")
    assert format_of(volume) == 1

    result = volume.mount().verify()
    assert (result.findings, result.ranges("rotten")) == ({"rotten": "corrupt"}, [(4096, 4096)])
    assert (result.states.get("dir/patched") == "recovered") == (ending == "killed")
    assert xattr(volume.mnt / "rotten") == crc32(BEFORE["rotten"])
    rot(volume.source / "rotten", 5000)
    volume.assert_holds({**AFTER, "rotten": BEFORE["rotten"]})
    volume.unmount()
    assert volume.ctl("check").status == 0 and format_of(volume) == 2


def unpack(ending, source):
    with tarfile.open(Path(__file__).parent / f"formats/1-{ending}.tar.gz") as archive:
        for member in archive:
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
            archive.extract(member, source)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_stored_volume_is_upgraded_whole(unmounted, ending):
    unpack(ending, unmounted.source)
    assert_is_whole(unmounted, ending)


@pytest.mark.root
def test_a_volume_is_upgraded_on_a_full_disk(disks, volumes):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    unpack("unmounted", volume.source)
    volume.catalog.with_name("catalog.db-ballast").write_bytes(bytes(2 << 20))
    disk.fill()
    assert (volume.mount().mnt / "moved").read_bytes() == AFTER["moved"]
    os.unlink(volume.mnt / "moved")


def test_the_views_work_where_the_schema_is_not_trusted(unmounted):
    unpack("unmounted", unmounted.source)
    (unmounted.source / "unread").write_bytes(noise(130 * 4096))
    with open(unmounted.mount().mnt / "unread", "rb"):
        pass
    unmounted.unmount()
    shell = subprocess.run(
        ["sqlite3", "-readonly", unmounted.catalog, "PRAGMA trusted_schema = OFF",
         "SELECT crc32 FROM segment_sums WHERE path = 'moved' AND segment = 1",
         "SELECT count(*), count(crc32) FROM segment_sums WHERE path = 'unread'",
         "SELECT crc32 FROM file_sums WHERE path = 'moved'"], capture_output=True, text=True)
    assert shell.stdout.split() == [crc32(AFTER["moved"][4096:8192]), "130|0",
                                    crc32(AFTER["moved"])], shell.stderr


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Inside `with released():` the harness runs the old programs."""
    tree = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE])
    subprocess.run(["tar", "-xC", tree], input=archive, check=True)
    subprocess.run(["make", "-sC", tree, f"-j{os.cpu_count()}", "BUILD=build", "NVCC="], check=True)

    @contextlib.contextmanager
    def running():
        with pytest.MonkeyPatch.context() as swap:
            swap.setattr(harness.volume, "BUILD", tree / "build")
            yield

    yield running
    shutil.rmtree(tree)


@pytest.mark.soak
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_volume_is_upgraded_in_place_and_then_refused_unharmed(released, unmounted, ending):
    with released():
        leave(unmounted, ending)
    assert_is_whole(unmounted, ending)

    before = unmounted.catalog.read_bytes()
    with released():
        for command in ["crcfs", unmounted.source, unmounted.mnt], ["crcfs-verify", "."]:
            result = run(*command, cwd=unmounted.source)
            assert result.returncode == 2 and "newer crcfs" in result.stderr
    assert unmounted.catalog.read_bytes() == before
    unmounted.assert_clean()
