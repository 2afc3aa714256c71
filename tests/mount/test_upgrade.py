"""Volumes that the programs of the earlier formats have left, cleanly and in a crash.

formats/N-*.tar.gz are what leave() made with each, and 3-history what leave_history() did.
The long tests build those programs from this repository's history, so that the volume is no copy,
and they can be shown a newer one.
"""

import contextlib
import gzip
import hashlib
import os
import shutil
import sqlite3
import subprocess
import tarfile
from pathlib import Path

import pytest

import harness.volume
from harness.healing import history, retag
from harness.oracle import crc32, noise
from harness.trees import plant
from harness.volume import ROOT, patch, rot, run, xattr

RELEASES = {1: "50fe4aa", 2: "5aedbbf", 3: "ab825de", 4: "2953adb"}
FORMAT = 5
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


def leave_history(volume):
    """With a finding that was accepted, a healing, and a file that is held to an SFV."""
    plant(volume.source, {"accepted": b"old", "healed": BEFORE["rotten"]})
    volume.verify("--init", "--segment=4K", "--parity=50", "--heal=always")
    plant(volume.source, {"accepted": b"newer", "held": b"wrong"})
    volume.ctl("accept", path=volume.source / "accepted")
    run("crcfs-ctl", "import", volume.source, "-", input=f"held {crc32(b'right')}\n")
    rot(volume.source / "healed", 5000)
    assert volume.verify().states == {"healed": "healed", "held": "modified"}


def format_of(volume):
    """By a copy, since SQLite would empty the WAL that a crash has left."""
    copy = shutil.copytree(volume.catalog.parent, volume.directory / "copy", dirs_exist_ok=True)
    with contextlib.closing(sqlite3.connect(copy / "catalog.db")) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def assert_is_whole(volume, old, ending):
    assert volume.verify("--read-only").findings == {"rotten": "corrupt"}
    assert volume.catalog.with_name("catalog.db-wal").exists() == (ending == "killed")
    assert format_of(volume) == old

    result = volume.mount().verify()
    assert (result.findings, result.ranges("rotten")) == ({"rotten": "corrupt"}, [(4096, 4096)])
    assert (result.states.get("dir/patched") == "recovered") == (ending == "killed")
    assert xattr(volume.mnt / "rotten") == crc32(BEFORE["rotten"])
    rot(volume.source / "rotten", 5000)
    volume.assert_holds({**AFTER, "rotten": BEFORE["rotten"]})
    volume.unmount()
    assert volume.ctl("check").status == 0 and format_of(volume) == FORMAT
    assert volume.sql("PRAGMA auto_vacuum") == [(2,)]


def unpack(old, ending, source):
    with tarfile.open(Path(__file__).parent / f"formats/{old}-{ending}.tar.gz") as archive:
        for member in archive:
            member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
            archive.extract(member, source)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("old", RELEASES)
def test_a_stored_volume_is_upgraded_whole(unmounted, old, ending):
    unpack(old, ending, unmounted.source)
    assert_is_whole(unmounted, old, ending)


@pytest.mark.root
@pytest.mark.parametrize("old", RELEASES)
def test_an_old_volume_gains_parity_by_one_scrub_and_then_heals(disks, volumes, old):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    unpack(old, "unmounted", volume.source)
    assert volume.set("parity=3").status == 0
    rot(volume.source / "rotten", 5000)
    volume.assert_clean()
    assert volume.status["files_without_parity"] == 0

    files = {**AFTER, "rotten": BEFORE["rotten"]}
    for name in files:
        disk.rot(volume.source / name, 0, 5)
    assert volume.verify().states == dict.fromkeys(files, "healed")
    assert {name: (volume.source / name).read_bytes() for name in files} == files


def test_an_old_history_is_in_the_trail_and_old_files_gain_digests(unmounted):
    unpack(3, "history", unmounted.source)
    trail = unmounted.ctl("audit")
    assert [(event["path"], event["action"], event["before"], event["after"])
            for event in trail.events if event["type"] == "change"] == [
        ("accepted", "accepted", None, None), ("healed", "healed", None, None)]
    assert {event["recorded"] for event in trail.files.values()} == {None}

    unmounted.set("digests=md5")
    assert unmounted.verify("--deep").findings == {"held": "modified"}
    assert unmounted.sql("SELECT path, crc32, md5 FROM file_fixity ORDER BY 1") == [
        ("accepted", crc32(b"newer"), hashlib.md5(b"newer").hexdigest()),
        ("healed", crc32(BEFORE["rotten"]), hashlib.md5(BEFORE["rotten"]).hexdigest()),
        ("held", crc32(b"right"), None)]
    (unmounted.source / "held").write_bytes(b"right")
    unmounted.assert_clean()
    assert unmounted.ctl("check").status == 0


def test_a_catalog_of_the_first_format_keeps_its_sums_findings_and_history(unmounted):
    def contents():
        return [unmounted.sql(query) for query in (
            "SELECT hex(path), size, crc32 FROM file_sums ORDER BY 1",
            "SELECT hex(path), segment, crc32 FROM segment_sums ORDER BY 1, 2",
            "SELECT * FROM finding",
            "SELECT serial, state, ranges, first_seen, path, reason, closed FROM history")]

    unmounted.catalog.parent.mkdir()
    stored = Path(__file__).parent / "formats/1.db.gz"
    unmounted.catalog.write_bytes(gzip.decompress(stored.read_bytes()))
    before = contents()
    assert all(before) and format_of(unmounted) == 1

    told = unmounted.ctl("findings", "--history")
    assert told.states == {"gone": "missing", "rotten": "corrupt"}
    assert (format_of(unmounted), contents()) == (FORMAT, before)
    assert unmounted.ctl("check").summary["intact"]


def assert_old_finding_is_left(volume):
    """The old programs did not note whether a program had made the difference."""
    path, mirror = volume.source / "rotten", volume.directory / "mirror"
    mirror.mkdir()
    (mirror / "rotten").write_bytes(BEFORE["rotten"])
    found = path.read_bytes()
    assert volume.set(f"mirror={mirror}").status == 0
    assert (volume.mount().mnt / "rotten").read_bytes() == BEFORE["rotten"] != found
    result = volume.verify()
    assert (result.findings, result.files["rotten"]["mendable"]) == ({"rotten": "corrupt"}, True)
    assert (path.read_bytes(), history(volume)) == (found, [])

    volume.set("heal=always")
    assert volume.verify().states == {"rotten": "healed"} and path.read_bytes() == BEFORE["rotten"]


@pytest.mark.parametrize("old", [1, 2])
def test_an_old_finding_is_not_written_back_unasked(unmounted, old):
    unpack(old, "unmounted", unmounted.source)
    [(mtime,)] = unmounted.sql("SELECT mtime FROM record JOIN finding ON record = id")
    os.utime(unmounted.source / "rotten", ns=(mtime, mtime))  # an archive rounds it
    assert_old_finding_is_left(unmounted)


@pytest.mark.root
@pytest.mark.parametrize("old", RELEASES)
def test_a_volume_is_upgraded_on_a_full_disk(disks, volumes, old):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    unpack(old, "unmounted", volume.source)
    volume.catalog.with_name("catalog.db-ballast").write_bytes(bytes(2 << 20))
    disk.fill()
    assert (volume.mount().mnt / "moved").read_bytes() == AFTER["moved"]
    os.unlink(volume.mnt / "moved")


def test_the_views_work_where_the_schema_is_not_trusted(unmounted):
    unpack(1, "unmounted", unmounted.source)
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


@pytest.fixture(scope="module", params=RELEASES)
def released(tmp_path_factory, request):
    """Inside `with released():` the harness runs the programs of `released.format`."""
    tree = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASES[request.param]])
    subprocess.run(["tar", "-xC", tree], input=archive, check=True)
    subprocess.run(["make", "-sC", tree, f"-j{os.cpu_count()}", "BUILD=build", "NVCC="], check=True)

    @contextlib.contextmanager
    def running():
        with pytest.MonkeyPatch.context() as swap:
            swap.setattr(harness.volume, "BUILD", tree / "build")
            yield

    running.format = request.param
    yield running
    shutil.rmtree(tree)


@pytest.mark.soak
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_volume_is_upgraded_in_place_and_then_refused_unharmed(released, unmounted, ending):
    with released():
        leave(unmounted, ending)
    assert_is_whole(unmounted, released.format, ending)

    before = unmounted.catalog.read_bytes()
    with released():
        for command in ["crcfs", unmounted.source, unmounted.mnt], ["crcfs-verify", "."]:
            result = run(*command, cwd=unmounted.source)
            assert result.returncode == 2 and "newer crcfs" in result.stderr
    assert unmounted.catalog.read_bytes() == before
    unmounted.assert_clean()


@pytest.mark.soak
def test_an_edit_that_the_old_programs_have_seen_is_not_undone(released, unmounted):
    """In place, where the ctime that they took from the edited file is still the file's."""
    with released():
        unmounted.mount("segment=4K").write("rotten", BEFORE["rotten"])
        unmounted.unmount()
        retag(unmounted.source / "rotten", 5000)
        assert unmounted.verify().states == {"rotten": "corrupt"}
    assert_old_finding_is_left(unmounted)


def test_a_users_view_that_has_a_new_tables_name_is_named(unmounted):
    unpack(4, "unmounted", unmounted.source)
    unmounted.sql("CREATE VIEW timeline AS SELECT path FROM file_sums")
    result = unmounted.verify()
    assert result.status == 2 and "view timeline already exists" in result.stderr
    unmounted.sql("DROP VIEW timeline")
    assert unmounted.verify().findings == {"rotten": "corrupt"}
