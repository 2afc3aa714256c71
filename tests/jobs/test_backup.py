"""backup, restore and check, and the backup administrator's night."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import subprocess
import threading

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.volume import BUILD, TIMEOUT, fails_with, report, rot, run, xattr


def ctl(*args, **options):
    return report("crcfs-ctl", *args, **options)


def rsync(source, dest, *options):
    subprocess.run(["rsync", "-aH", *options, f"{source}/", dest], check=True)


def fill(volume):
    return {name: volume.write(name, size) for name, size in
            {"a": 9, "dir/big": 3 * SEGMENT + 5, "dir/sub/c": 1000, "empty": 0}.items()}


def sums_in(catalog):
    with contextlib.closing(sqlite3.connect(f"file:{catalog}?mode=ro", uri=True)) as db:
        return dict(db.execute("SELECT path, crc32 FROM file_sums"))


def tree_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(params=["mounted", "unmounted"])
def filled(request, volume):
    volume.files = fill(volume)
    if request.param == "unmounted":
        volume.unmount()
    return volume


@pytest.fixture
def saved(volume, scratch):
    """An unmounted volume, with a backup."""
    volume.files, volume.backup = fill(volume), scratch / "backup.db"
    assert ctl("backup", volume.mnt, volume.backup).status == 0
    volume.unmount()
    return volume


def test_a_night_of_the_backup_administrator(volume, scratch):
    files, copy = fill(volume), scratch / "copy"
    rsync(volume.mnt, copy)
    rot(copy / "dir/big", SEGMENT + 1)
    assert ctl("backup", volume.mnt, copy).status == 0

    before = tree_of(copy)
    checked = report("crcfs-verify", "--read-only", copy)
    assert (checked.status, checked.states) == (1, {"dir/big": "corrupt"})
    assert checked.ranges("dir/big") == [(SEGMENT, SEGMENT)]
    assert tree_of(copy) == before

    os.rename(volume.mnt / "dir/sub", volume.mnt / "sub")
    files["a"] = volume.write("a", b"changed")
    changes = ctl("diff", copy, volume.mnt)
    assert [(event["result"], event["path"]) for event in changes.events[:-1]] == [
        ("different", "a"), ("moved", "dir/sub/c")]

    rsync(volume.mnt, copy, "--checksum", "--delete", "--exclude=/.crcfs")
    assert ctl("backup", volume.mnt, copy).status == 0
    assert report("crcfs-verify", "--read-only", copy).summary["ok"] == 4
    assert ctl("diff", copy, volume.mnt).status == 0
    (copy / "all.sfv").write_text(run("crcfs-ctl", "export", volume.mnt).stdout)
    subprocess.run(["cksfv", "-q", "-g", copy / "all.sfv"], check=True)

    volume.unmount()
    shutil.rmtree(volume.source / ".crcfs")
    rot(volume.source / "a", 0)
    assert ctl("restore", volume.source, copy).status == 0
    assert volume.verify().findings == {"a": "corrupt"}


def test_a_backup_is_one_file_that_sqlite_reads(filled, scratch):
    (scratch / "backups").mkdir()
    dest = scratch / "backups" / "catalog"
    for _ in range(2):
        result = ctl("backup", filled.source, dest)
        assert (result.status, result.events[0]["bytes"]) == (0, dest.stat().st_size)
    assert sums_in(dest) == {name: oracle.crc32(data) for name, data in filled.files.items()}
    assert os.listdir(dest.parent) == ["catalog"] and dest.stat().st_mode & 0o77 == 0
    assert ctl("check", dest).summary == {
        "type": "summary", "files": 4, "unverifiable": 0, "intact": True}


def test_a_backup_can_go_into_the_mount_that_it_is_of(unmounted, volumes):
    in_place = volumes("in-place", source=unmounted.source, mnt=unmounted.source).mount()
    in_place.write("a", 100)
    assert ctl("backup", in_place.mnt, in_place.mnt / "catalog.bak").status == 0
    assert list(sums_in(in_place.mnt / "catalog.bak")) == ["a"]
    in_place.assert_clean()


@pytest.mark.root
def test_a_full_disk_leaves_the_last_backup_as_it_was(volume, disks):
    disk = disks("tmpfs")
    dest = disk.path / "backup.db"
    assert ctl("backup", volume.mnt, dest).status == 0
    disk.fill()
    before = sorted(os.listdir(disk.path)), dest.read_bytes()
    volume.write("later", 10)
    result = ctl("backup", volume.mnt, dest)
    assert result.status == 2 and "No space left" in result.stderr
    assert (sorted(os.listdir(disk.path)), dest.read_bytes()) == before
    assert volume.ctl("check").status == 0


def test_a_backup_waits_for_a_reader_that_holds_back_its_last_changes(volume, scratch):
    with contextlib.closing(sqlite3.connect(volume.catalog, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM file_sums").fetchall()
        volume.write("later", 10)
        backup = subprocess.Popen([BUILD / "crcfs-ctl", "backup", volume.mnt, scratch / "b.db"],
                                  stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert b"waiting for another program" in backup.stderr.readline()
    backup.communicate()
    assert backup.returncode == 0 and "later" in sums_in(scratch / "b.db")


def test_backups_taken_beside_writers_are_whole(volume, scratch):
    stop = threading.Event()

    def churn():
        for count in range(100_000):
            volume.write(f"{count % 7}/{count:0100}", 10)
            if stop.is_set():
                break

    settled = volume.write("settled", 2 * SEGMENT)
    writer = threading.Thread(target=churn)
    writer.start()
    try:
        for _ in range(4):
            assert ctl("backup", volume.mnt, scratch / "backup.db").status == 0
            assert sums_in(scratch / "backup.db")["settled"] == oracle.crc32(settled)
    finally:
        stop.set()
        writer.join()
    volume.assert_clean()


def test_a_file_just_overwritten_is_still_checked_in_the_copy(volume, scratch):
    names = [f"dir/{number}" for number in range(60)]
    for size in 100, 200:
        for name in names:
            volume.write(name, size)
        assert ctl("check", volume.mnt).status == 0
    for name in names:
        volume.write(name, 300)
    rsync(volume.mnt, scratch / "copy")
    assert ctl("backup", volume.mnt, scratch / "copy").status == 0
    for name in names:
        rot(scratch / "copy" / name, 5)
    checked = report("crcfs-verify", "--read-only", scratch / "copy")
    assert checked.findings == dict.fromkeys(names, "corrupt")


def test_a_file_lost_from_the_copy_of_a_busy_directory_is_missing(volume, scratch):
    stop, busy, copy = threading.Event(), threading.Event(), scratch / "copy"
    names = [f"dir/{number}" for number in range(60)]

    def churn():
        for count, name in enumerate(itertools.cycle(names)):
            volume.write("dir/draft", 10)
            os.rename(volume.mnt / "dir/draft", volume.mnt / name)
            if count > len(names):
                busy.set()
            if stop.is_set():
                break

    for name in "dir/lost", *names:
        volume.write(name, 10)
    rsync(volume.mnt, copy)
    os.unlink(copy / "dir/lost")
    assert volume.ctl("check").status == 0
    writer = threading.Thread(target=churn)
    writer.start()
    try:
        assert busy.wait(TIMEOUT)
        for _ in range(10):
            assert ctl("backup", volume.mnt, copy).status == 0
            checked = report("crcfs-verify", "--read-only", copy)
            assert (checked.status, checked.findings.get("dir/lost")) == (1, "missing")
    finally:
        stop.set()
        writer.join()


def test_the_copy_of_an_adopting_volume_adopts_nothing(unmounted, scratch):
    volume, copy = unmounted.mount("outside=adopt"), scratch / "copy"
    fill(volume)
    rsync(volume.mnt, copy)
    assert ctl("backup", volume.mnt, copy).status == 0
    os.truncate(copy / "dir/big", 5)
    os.unlink(copy / "a")
    for options in ["--read-only"], []:
        checked = report("crcfs-verify", *options, copy)
        assert checked.findings == {"dir/big": "modified", "a": "missing"}
    assert volume.ctl("status").events[0]["outside"] == "adopt"


def test_a_backup_in_the_wrong_direction_can_be_undone(saved, scratch):
    copy = scratch / "copy"
    rsync(saved.source, copy, "--exclude=/.crcfs")
    for _ in range(2):
        assert "replaced" not in ctl("backup", saved.source, copy).events[0]
    saved.mount().write("later", 10)
    saved.unmount()
    rot(saved.source / "later", 0)

    kept = ctl("backup", copy, saved.source).events[0]["replaced"]
    assert ctl("backup", copy, saved.source).status == 0
    assert ctl("restore", saved.source, kept).status == 0
    assert saved.verify().findings == {"later": "corrupt"}


def test_a_copied_marker_never_leads_to_the_originals_catalog(unmounted, scratch):
    original, copy = scratch / "elsewhere.db", scratch / "copy"
    volume = unmounted.mount(f"db={original}")
    fill(volume)
    assert ctl("backup", volume.mnt, scratch / "backup.db").status == 0
    volume.unmount()
    rsync(volume.source, copy)
    inode = original.stat().st_ino

    refused = ctl("restore", copy, scratch / "backup.db")
    assert refused.status == 2 and "is a copy of" in refused.stderr
    assert ctl("backup", volume.source, copy).status == 0
    assert report("crcfs-verify", copy).summary["ok"] == 4
    assert original.stat().st_ino == inode
    volume.assert_clean()


def test_a_torn_copy_of_a_live_catalog_is_replaced(volume, scratch):
    fill(volume)
    rsync(volume.source, scratch / "copy")
    assert (scratch / "copy/.crcfs/catalog.db-wal").exists()
    volume.write("later", 10)
    rsync(volume.mnt, scratch / "copy")
    assert ctl("backup", volume.mnt, scratch / "copy").status == 0
    assert report("crcfs-verify", "--read-only", scratch / "copy").summary["ok"] == 5


def test_backup_overwrites_nothing_but_a_backup(filled, volumes, scratch):
    other = volumes("other")
    (other.source / "a").write_text("another volume")
    other.verify("--init")
    (scratch / "letter").write_text("precious")
    (scratch / "unrelated").mkdir()
    before = tree_of(other.source)

    for dest, cause in ((scratch / "letter", "is no backup"),
                        (other.catalog, "working catalog"),
                        (filled.catalog, "working catalog"),
                        (other.source, "another volume"),
                        (scratch / "unrelated", "no copy of that tree"),
                        (filled.source, "destination itself"),
                        (scratch / "absent" / "file", "No such file")):
        result = ctl("backup", filled.source, dest)
        assert result.status == 2 and cause in result.stderr, (dest, result)
    assert (scratch / "letter").read_text() == "precious"
    assert tree_of(other.source) == before and not os.listdir(scratch / "unrelated")
    filled.assert_clean()


@pytest.mark.parametrize("damage, blamed", [
    ("UPDATE record SET size = 10 WHERE size = 9", ["a"]),
    ("DELETE FROM record WHERE size = 9", ["a"]),
    ("UPDATE chunk SET length = 2", ["dir/big"]),
    ("DELETE FROM chunk", ["dir/big"]),
    ("UPDATE entry SET name = 'b' WHERE name = 'a'", ["b"]),
    ("INSERT INTO scrub VALUES ('x', 1, 1, 1, 1, 1, 1)", []),
])
def test_check_finds_damage_which_then_replaces_no_backup(saved, damage, blamed):
    good = saved.backup.read_bytes()
    assert saved.ctl("check").status == 0
    saved.sql(damage)

    result = saved.ctl("check")
    assert (result.status, result.summary["intact"]) == (2, False)
    assert result.states == dict.fromkeys(blamed, "unverifiable")
    assert ctl("backup", saved.source, saved.backup).status == 2
    assert saved.backup.read_bytes() == good


def test_check_of_a_mount_finds_a_broken_index(saved):
    (page,), = saved.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'record_by_inode'")
    rot(saved.catalog, page * 8192 - 2)
    result = run("crcfs-ctl", "check", saved.mount().mnt)
    assert result.returncode == 2
    assert "record_by_inode" in result.stdout and "crcfs-ctl restore" in result.stdout


def test_a_ruined_backup_inside_a_volume_does_not_pass_for_that_volume(saved):
    (saved.source / "backup.db").write_bytes(bytes(100) + saved.backup.read_bytes()[100:])
    for name in "backup.db", "typo.db":
        assert saved.ctl("check", path=saved.source / name).status == 2


LOSSES = {
    "deleted": lambda volume: volume.catalog.unlink(),
    "zeroed": lambda volume: volume.catalog.write_bytes(bytes(50_000)),
    "cut short": lambda volume: os.truncate(volume.catalog, 20_000),
    "bad row": lambda volume: volume.sql("UPDATE record SET size = 10 WHERE size = 9"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_restore_replaces_a_lost_catalog_and_keeps_what_was_there(saved, loss):
    LOSSES[loss](saved)
    told = run("crcfs-verify", saved.source)
    assert told.returncode == 2 and "crcfs-ctl restore" in told.stderr + told.stdout
    old = saved.catalog.read_bytes() if saved.catalog.exists() else None
    rot(saved.source / "dir/big", 0)

    result = ctl("restore", saved.source / "dir", saved.backup)
    assert result.status == 0
    if old:
        with open(result.events[0]["replaced"], "rb") as replaced:
            assert replaced.read() == old
    saved.mount()
    assert xattr(saved.mnt / "dir/big") == oracle.crc32(saved.files["dir/big"])
    with fails_with():
        (saved.mnt / "dir/big").read_bytes()
    assert saved.verify().findings == {"dir/big": "corrupt"}


def test_a_restore_can_be_undone_even_after_a_crash(saved):
    saved.mount().write("later", 10)
    saved.assert_clean()
    saved.kill()
    replaced = ctl("restore", saved.source, saved.backup).events[0]["replaced"]
    assert "later" not in sums_in(saved.catalog)
    assert ctl("restore", saved.source, replaced).events[0]["replaced"] != replaced
    assert saved.assert_clean().summary["ok"] == 5


def test_restore_moves_a_catalog_whose_disk_has_died(unmounted, scratch):
    (scratch / "ssd").mkdir()
    volume = unmounted.mount(f"db={scratch}/ssd/catalog.db")
    fill(volume)
    assert ctl("backup", volume.mnt, scratch / "backup.db").status == 0
    volume.unmount()
    shutil.rmtree(scratch / "ssd")

    lost = ctl("restore", volume.source, scratch / "backup.db")
    assert lost.status == 2 and "--db" in lost.stderr
    assert ctl("restore", volume.source, scratch / "backup.db", "--db",
               scratch / "new.db").status == 0
    assert volume.assert_clean().summary["ok"] == 4
    assert volume.ctl("status").events[0]["catalog"] == str(scratch / "new.db")


def test_restore_refuses_what_would_do_harm(saved, volumes, scratch):
    other = volumes("other")
    other.verify("--init")
    assert ctl("backup", other.source, scratch / "other.db").status == 0
    shutil.copy(saved.backup, scratch / "damaged.db")
    with contextlib.closing(sqlite3.connect(scratch / "damaged.db")) as db, db:
        db.execute("DELETE FROM chunk")
    before = saved.catalog.read_bytes(), sorted(os.listdir(saved.catalog.parent))

    for backup, cause in ((scratch / "other.db", "another volume"),
                          (scratch / "damaged.db", "damaged"),
                          (saved.source / "a", "is no backup"),
                          (other.source / "typo.db", "No such file"),
                          (scratch / "typo.db", "No such file")):
        result = ctl("restore", saved.source, backup)
        assert result.status == 2 and cause in result.stderr, (backup, result)
    assert (saved.catalog.read_bytes(), sorted(os.listdir(saved.catalog.parent))) == before

    saved.mount()
    for path in saved.mnt, saved.source:
        result = ctl("restore", path, saved.backup)
        assert result.status == 2 and "unmount" in result.stderr
    saved.assert_clean()


@pytest.mark.root
def test_a_catalog_restored_by_root_stays_its_owners(saved):
    subprocess.run(["chown", "-R", "1234:1234", saved.source], check=True)
    (saved.catalog.parent / "volume").unlink()
    assert ctl("restore", saved.source, saved.backup).status == 0
    assert {path.stat().st_uid for path in saved.catalog.parent.iterdir()} == {1234}
