"""The catalog's own damage is neither missed nor blamed on files."""

import contextlib
import os
import random
import shutil
import sqlite3
import subprocess

import pytest

from harness.catalogs import advised, backups, ctl, flip_bit, follow
from harness.trees import plant
from harness.volume import is_mounted, patch, rot, run

# ---- The text of the schema ----


def definitions(catalog):
    """For each table, index and view: the offsets of its type, names and text in the file."""
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        db.execute("VACUUM")  # which leaves no stale copy of a text
        rows = db.execute("SELECT type || name || tbl_name, sql FROM sqlite_schema").fetchall()
    content = catalog.read_bytes()
    for names, sql in rows:
        start = content.index(names.encode())
        text = content.index(sql.encode(), start) if sql else 0
        yield [*range(start, start + len(names)), *range(text, text + len(sql or ""))]


@pytest.mark.parametrize("each", [3, pytest.param(None, marks=pytest.mark.soak)])
def test_a_bit_flipped_anywhere_in_the_schema_is_found(saved, each):
    generator, [backup] = random.Random(1), backups(saved)
    for offsets in list(definitions(backup)):
        for offset in generator.sample(offsets, each) if each else offsets:
            bit = generator.randrange(8)
            flip_bit(backup, offset, bit)
            assert ctl("check", backup).status == 2, (offset, bit)
            flip_bit(backup, offset, bit)
    assert ctl("check", backup).status == 0


@pytest.mark.parametrize("text, where, starts", [
    (b"ero_crc32, sums", "table volume", False), (b"ha384, recorded", "view file_fixity", True)])
def test_a_damaged_definition_blames_no_file_and_replaces_no_backup(saved, text, where, starts):
    [backup] = backups(saved)
    good = backup.read_bytes()
    list(definitions(saved.catalog))
    flip_bit(saved.catalog, saved.catalog.read_bytes().index(text), 1)

    checked, scrubbed = saved.ctl("check"), saved.verify()
    assert checked.status == 2 and where in checked.events[0]["message"]
    assert (scrubbed.status, scrubbed.findings, bool(scrubbed.events)) == (2, {}, starts)
    refused = ctl("backup", saved.source, backup)
    assert (refused.status, backups(saved), backup.read_bytes()) == (2, [backup], good)
    for told in checked.summary["advice"], scrubbed.stderr, refused.stderr:
        assert advised(told) == ["restore", str(saved.source), str(backup)]
    follow(scrubbed.stderr)
    assert saved.assert_clean().summary["ok"] == 2


@pytest.mark.parametrize("offset", [34, 39, 55], ids=["first free page", "free pages", "last root"])
def test_the_list_of_free_pages_is_checked_whatever_the_order_of_the_schema(saved, offset):
    saved.sql("VACUUM")  # which puts the views last
    for views in range(4):
        flip_bit(saved.catalog, offset)
        assert saved.ctl("check").status == 2, views
        flip_bit(saved.catalog, offset)
        assert saved.ctl("check").status == 0
        saved.sql(f"CREATE VIEW own{views} AS SELECT 1")


@pytest.mark.parametrize("offset", [61, 63, 18], ids=["far too new", "older", "mode"])
def test_a_flipped_version_in_the_header_is_damage(saved, offset):
    flip_bit(saved.catalog, offset)
    told = saved.verify().stderr
    assert "damaged" in told and advised(told)[-1] == str(backups(saved)[0])
    assert saved.ctl("check").status == 2


def test_what_a_user_has_added_is_no_damage(saved):
    saved.sql("CREATE VIEW big AS SELECT * FROM file_sums WHERE size > 100")
    saved.sql("CREATE INDEX by_size ON record(size)")
    saved.sql("CREATE TABLE notes AS SELECT 'a' AS path, 'cbf43926' AS chksum")
    saved.sql("ANALYZE")
    saved.assert_clean()
    assert saved.ctl("check").status == 0 and len(backups(saved)) == 2


# ---- Going back in time ----

def change(volume):
    patch(volume.mnt / "a", 0, b"edited")
    os.unlink(volume.mnt / "dir/b")
    assert volume.ctl("accept").status == 0  # which ends with a checkpoint


def damage_the_wal(volume):
    change(volume.mount())
    volume.kill()
    flip_bit(f"{volume.catalog}-wal", 100)


def delete_the_wal(volume):
    change(volume.mount())
    volume.kill()
    os.unlink(f"{volume.catalog}-wal")


def put_an_old_file_back(volume):
    old = volume.catalog.read_bytes()
    change(volume.mount())
    volume.unmount()
    volume.catalog.write_bytes(old)


def put_a_backup_back_by_hand(volume):
    change(volume.mount())
    volume.unmount()
    shutil.copy(backups(volume)[-1], volume.catalog)


@pytest.mark.parametrize("lose", [damage_the_wal, delete_the_wal, put_an_old_file_back,
                                  put_a_backup_back_by_hand])
def test_lost_commits_are_told_as_that_until_the_user_goes_on(saved, scratch, lose):
    plant(saved.source, {"rots": 300})
    saved.assert_clean()
    lose(saved)
    rot(saved.source / "rots", 0)
    kept = backups(saved)

    for command in (["crcfs-verify", "--read-only", saved.source],
                    ["crcfs-verify", saved.source], ["crcfs", saved.source, saved.mnt],
                    ["crcfs-ctl", "check", saved.source], ["crcfs-ctl", "status", saved.source],
                    ["crcfs-ctl", "backup", saved.source, scratch / "backup"]):
        result = run(*command)
        assert (result.returncode, result.stdout) == (2, ""), result
        assert "the catalog went back in time" in result.stderr and str(kept[-1]) in result.stderr
        assert f"crcfs-ctl restore --as-is {saved.source}" in result.stderr
    assert not is_mounted(saved.mnt) and backups(saved) == kept

    assert ctl("restore", "--as-is", saved.source).status == 0
    assert "--state modified" in run("crcfs-verify", saved.source).stdout
    for state in "modified", "missing":
        saved.ctl("accept", "--state", state)
    assert saved.verify().findings == {"rots": "corrupt"}


def test_commits_lost_in_the_first_mount_are_told_too(volume):
    volume.write("a", 10)
    volume.ctl("accept")
    volume.kill()
    flip_bit(f"{volume.catalog}-wal", 100)
    told = volume.verify().stderr
    assert "went back in time" in told
    follow(told)
    assert volume.assert_clean().states == {"a": "new"}


def test_damage_at_any_place_in_the_wal_is_told_or_harmless(saved):
    change(saved.mount())
    saved.kill()
    wal, told = saved.catalog.with_name("catalog.db-wal"), 0
    for offset in range(20, wal.stat().st_size, 8192 + 24):
        flip_bit(wal, offset)
        result = saved.verify("--read-only")
        assert not result.findings and (not result.status or "back in time" in result.stderr)
        told += result.status
        flip_bit(wal, offset)
    assert told > 4 and saved.verify("--read-only").status == 0


def test_a_copy_whose_witness_was_copied_later_raises_no_alarm(saved, volumes):
    copy = volumes("copy")
    for _ in range(2):  # the second time, over a copy that has been used
        subprocess.run(["rsync", "-aI", "--inplace", f"{saved.source}/", copy.source], check=True)
        saved.assert_clean()
        shutil.copy(f"{saved.catalog}-witness", copy.catalog.parent)
        assert copy.verify("--read-only").status == 0
        for _ in range(2):
            assert copy.assert_clean().summary["ok"] == 2


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 5),
                                  lambda path: flip_bit(path, 3)])
def test_a_witness_that_is_lost_or_damaged_says_nothing_and_is_made_again(saved, harm):
    harm(f"{saved.catalog}-witness")
    saved.assert_clean()
    put_an_old_file_back(saved)
    assert "went back in time" in saved.verify().stderr


def test_after_a_restore_later_changes_are_not_first_advised_to_be_repaired(saved):
    change(saved.mount())
    saved.unmount()
    assert ctl("restore", saved.source, backups(saved)[0]).status == 0
    result = saved.verify()
    assert result.findings == {"a": "modified", "dir/b": "missing"}
    assert result.summary["restored_to"] <= result.summary["restored"]
    told = run("crcfs-verify", saved.source).stdout
    assert told.index("went back in time") < told.index("ctl accept") < told.index("ctl repair")
    assert "catalog went back in time" in saved.mount().log

    assert saved.ctl("accept").status == 0
    saved.assert_clean()
    os.unlink(saved.source / "a")
    assert "restored" not in saved.verify().summary


def test_a_loss_is_told_in_a_volume_that_has_been_moved_since(saved, volumes):
    damage_the_wal(saved)
    moved = volumes("moved")
    shutil.copytree(saved.source, moved.source, dirs_exist_ok=True)
    result = run("crcfs-verify", moved.source)
    assert "went back in time" in result.stderr and "are not damaged" in result.stdout


@pytest.mark.root
def test_a_volume_that_went_back_can_be_read_on_a_read_only_disk(disks, volumes):
    disk = disks("tmpfs")
    volume = volumes(source=disk.path / "source")
    files = plant(volume.source, {"a": 100, "dir/b": 200, "same": 300})
    volume.verify("--init")
    damage_the_wal(volume)
    subprocess.run(["mount", "-o", "remount,ro", disk.path], check=True)
    assert (volume.mount("ro").mnt / "same").read_bytes() == files["same"]
    assert "went back in time" in volume.log
