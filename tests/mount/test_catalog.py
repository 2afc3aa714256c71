"""Where the catalog is, who owns it, and what happens when it is lost, copied or damaged."""

import contextlib
import errno
import itertools
import os
import random
import shutil
import sqlite3
import subprocess

import pytest

from harness.oracle import SEGMENT, crc32
from harness.volume import fails_with, is_mounted, read_at, rot, run, unmount, wait_until, xattr


def refusals(volume, *db):
    """What the mount and the scrub say, having both refused."""
    mount = run("crcfs", *(f"-odb={path}" for path in db), volume.source, volume.mnt)
    scrub = volume.verify("--init", *(f"--db={path}" for path in db))
    assert (mount.returncode, scrub.status, is_mounted(volume.mnt)) == (2, 2, False)
    return mount.stderr, scrub.stderr


def test_the_first_mount_creates_the_catalog_and_says_so(unmounted):
    for said in True, False:
        result = run("crcfs", unmounted.source, unmounted.mnt)
        assert result.returncode == 0 and is_mounted(unmounted.mnt)
        unmounted.write("file", b"123456789")
        unmount(unmounted.mnt)
        assert ("created the catalog" in result.stderr) == said
    unmounted.assert_clean()  # which waits for the daemon
    assert (unmounted.source / ".crcfs").stat().st_mode & 0o777 == 0o700
    shell = subprocess.run(["sqlite3", unmounted.catalog,
                            "SELECT * FROM file_sums WHERE path = 'file';"
                            "SELECT * FROM segment_sums; PRAGMA user_version; PRAGMA journal_mode"],
                           capture_output=True, text=True, check=True)
    assert shell.stdout.split() == ["file|9|cbf43926", "file|0|cbf43926", "5", "wal"]


def test_a_checkpoint_runs_by_itself(volume):
    volume.write("file", b"123456789")
    wait_until(lambda: volume.sql("SELECT * FROM file_sums") == [("file", 9, "cbf43926")],
               "a checkpoint")


def test_the_views_show_null_for_what_is_unknown(unmounted):
    (unmounted.source / "file").write_bytes(bytes([1]) * (300 * SEGMENT + 1))
    volume = unmounted.mount()
    xattr(volume.mnt / "file", "user.crc32.segment.130")
    volume.unmount()
    assert volume.sql("SELECT crc32 FROM file_sums") == [(None,)]
    assert volume.sql("SELECT segment, crc32 FROM segment_sums ORDER BY 1") == [
        (index, crc32(bytes([1]) * SEGMENT) if index == 130 else None) for index in range(301)]


@pytest.mark.parametrize("db, hidden", [
    (None, ".crcfs"), ("sums.db", "sums.db"), ("sums.db", "sums.db-wal")])
def test_the_catalog_is_neither_shown_nor_creatable(unmounted, db, hidden):
    volume = unmounted.mount(*([f"db={unmounted.source / db}"] if db else []))
    volume.write("file", 1)
    assert os.listdir(volume.mnt) == ["file"] and not (volume.mnt / hidden).exists()
    for make in (os.mkdir, lambda path: open(path, "w"), (volume.mnt / "file").rename,
                 lambda path: os.symlink("x", path),
                 lambda path: os.link(volume.mnt / "file", path)):
        with fails_with(errno.EPERM):
            make(volume.mnt / hidden)
    assert volume.assert_clean().summary["files"] == 1


def test_a_deleted_catalog_is_never_replaced_by_a_fresh_one(volume):
    volume.unmount()
    volume.catalog.unlink()
    for message in refusals(volume):
        assert "catalog is not there" in message and "--db" in message
    assert not volume.catalog.exists()


def test_a_mistyped_db_is_refused(unmounted, scratch):
    result = run("crcfs", f"-odb={scratch}/no/such.db", unmounted.source, unmounted.mnt)
    assert result.returncode == 2 and os.listdir(unmounted.source) == []
    unmounted.mount(f"db={scratch}/sums.db").unmount()
    for message in refusals(unmounted, scratch / "typo.db"):
        assert "typo.db" in message and "catalog is not there" in message
    assert not (scratch / "typo.db").exists()


def test_the_marker_remembers_where_the_catalog_is(unmounted, scratch):
    volume = unmounted.mount(f"db={scratch}/old.db")
    data = volume.write("file", 100)
    volume.unmount()
    (scratch / "old.db").rename(scratch / "new.db")
    assert volume.verify("--db", scratch / "new.db").summary["ok"] == 1
    volume.mount(f"db={scratch}/new.db").unmount()
    volume.mount().assert_holds({"file": data})
    assert not volume.catalog.exists()


def test_a_scrub_of_an_absent_disk_changes_no_record(unmounted, scratch):
    volume = unmounted.mount(f"db={scratch}/sums.db")
    volume.write("file", 100)
    volume.unmount()
    before = (scratch / "sums.db").read_bytes()
    volume.source.rename(scratch / "away")
    volume.source.mkdir()
    assert volume.verify().status == 2
    for message in refusals(volume, scratch / "sums.db"):
        assert "is its disk mounted?" in message
    assert (scratch / "sums.db").read_bytes() == before and os.listdir(volume.source) == []


def test_a_volume_that_vanishes_under_its_mount_blames_no_file(unmounted, scratch):
    volume = unmounted.mount(f"db={scratch}/sums.db")
    volume.write("file", 100)
    shutil.rmtree(volume.source / ".crcfs")
    (volume.source / "file").unlink()
    result = volume.verify(path=volume.mnt)
    assert (result.status, result.findings) == (2, {}) and "vanished" in result.stderr


def test_a_copy_may_not_use_the_catalog_of_its_original(volumes, scratch):
    original, copy = volumes("original").mount(f"db={scratch}/sums.db"), volumes("copy")
    data = original.write("file", 100)
    shutil.copytree(original.source, copy.source, dirs_exist_ok=True)
    assert all("copy" in message for message in refusals(copy))
    original.unmount()
    for message in refusals(copy) + refusals(copy, scratch / "sums.db"):
        assert "is a copy of" in message
    shutil.copy(scratch / "sums.db", scratch / "copy.db")
    copy.mount(f"db={scratch}/copy.db").assert_holds({"file": data})


@pytest.mark.parametrize("mounted", [True, False])
def test_a_copy_made_of_hard_links_may_not_use_the_catalog(volume, scratch, mounted):
    volume.write("file", 100)
    subprocess.run(["cp", "-al", volume.source, scratch / "copy"], check=True)
    if not mounted:
        volume.unmount()
    result = volume.verify(path=scratch / "copy")
    assert result.status == 2 and "hard links" in result.stderr
    volume.assert_clean()


def test_a_part_of_a_volume_is_given_no_fresh_catalog_unasked(volumes):
    outer = volumes("outer")
    inner = volumes("inner", source=outer.source / "inner")
    outer.verify("--init")
    inner.start()
    daemon, inner.daemon = inner.daemon, None
    assert daemon.wait(60) == 2 and f"is part of the volume {outer.source}" in inner.log
    (inner.source / ".crcfs").mkdir()
    inner.mount().assert_clean()


@pytest.mark.root
def test_a_bind_mount_of_a_part_is_not_taken_for_a_plain_directory(volume, scratch):
    volume.write("part/file", 100)
    (scratch / "bound").mkdir()
    subprocess.run(["mount", "--bind", volume.mnt / "part", scratch / "bound"], check=True)
    try:
        result = volume.verify("--init", path=scratch / "bound")
    finally:
        unmount(scratch / "bound")
    assert result.status == 2 and "bind mount" in result.stderr
    assert os.listdir(volume.source / "part") == ["file"]


def test_a_mounted_volume_is_not_checked_against_another_catalog_than_was_named(volume, scratch):
    volume.write("file", 100)
    result = volume.verify("--db", scratch / "mistyped.db")
    assert result.status == 2 and "mistyped.db" in result.stderr
    assert volume.verify("--db", volume.catalog).status == 0


def test_accepting_a_directory_sums_again_a_file_with_rotten_segment_sums(volume):
    data = volume.write("file", 3 * SEGMENT)
    volume.unmount()
    volume.sql("UPDATE chunk SET chk = chk + 1")
    assert volume.verify().findings == {"file": "unverifiable"}
    assert volume.ctl("accept").status == 0
    volume.mount().assert_holds({"file": data})


def test_a_renamed_volume_keeps_its_catalog(volumes, scratch):
    old = volumes("old").mount(f"db={scratch}/sums.db")
    old.write("file", 100)
    old.unmount()
    old.source.rename(scratch / "renamed")
    assert volumes("new", source=scratch / "renamed").assert_clean().summary["ok"] == 1


def test_the_catalog_of_another_volume_is_refused(volumes):
    one, other = volumes("one"), volumes("other")
    assert one.verify("--init").status == other.verify("--init").status == 0
    assert all("another volume" in message for message in refusals(one, other.catalog))


def test_a_lost_marker_is_made_again_from_the_catalog(volume):
    volume.write("file", 100)
    volume.unmount()
    rot(volume.source / "file", 0)
    (volume.source / ".crcfs/volume").write_text("garbage")
    assert all("delete that file" in message for message in refusals(volume))
    (volume.source / ".crcfs/volume").unlink()
    assert volume.verify().findings == {"file": "corrupt"}


def test_a_home_that_is_a_link_is_refused(unmounted, scratch):
    (unmounted.source / ".crcfs").symlink_to(scratch)
    assert all("not a directory" in message for message in refusals(unmounted))


def test_a_second_mount_of_a_volume_is_refused(volume, scratch):
    result = run("crcfs", volume.source, scratch)
    assert result.returncode == 2 and f"mounted already, at {volume.mnt}" in result.stderr


def test_a_catalog_from_a_newer_version_is_refused_and_left_alone(volume):
    volume.unmount()
    volume.sql("PRAGMA user_version = 6")
    before = volume.catalog.read_bytes()
    assert all("newer crcfs" in message for message in refusals(volume))
    assert volume.catalog.read_bytes() == before


@pytest.mark.parametrize("content", [b"", b"not a database" * 1000])
def test_a_ruined_catalog_is_refused(volume, content):
    volume.unmount()
    volume.catalog.write_bytes(content)
    assert all("damaged" in message for message in refusals(volume))


@pytest.mark.parametrize("damage", [
    "UPDATE record SET size = size + 1 WHERE size > 1000",
    "UPDATE record SET total = NULL WHERE size > 1000",
    "DELETE FROM record WHERE size > 1000",
    "UPDATE chunk SET sums = zeroblob(length(sums))",
    "UPDATE chunk SET number = 7 WHERE number = 0",
    "DELETE FROM chunk WHERE number = 0",
    "UPDATE entry SET record = record + 1 WHERE name = 'large'",
])
def test_a_rotten_row_is_catalog_damage_and_can_be_accepted(unmounted, damage):
    volume = unmounted.mount("segment=4K")
    files = {"large": volume.write("large", 600_000), "small": volume.write("small", 10)}
    volume.unmount()
    volume.sql(damage)
    volume.mount()
    with fails_with():
        read_at(volume.mnt / "large", 0, 1)
    assert (volume.mnt / "small").read_bytes() == files["small"]
    for _ in range(2):
        result = volume.verify()
        assert (result.status, result.states) == (2, {"large": "unverifiable"})
    assert volume.ctl("accept", path=volume.mnt / "large").status == 0
    volume.assert_holds(files)


def bytes_in_use(catalog):
    """Offsets in the pages of the tree and its sums, leaving out their empty middles."""
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        pages = db.execute("SELECT rootpage FROM sqlite_schema WHERE tbl_name IN "
                           "('record', 'entry', 'chunk', 'volume')").fetchall()
    content = catalog.read_bytes()
    return [offset for page, in pages for offset in range((page - 1) * 8192, page * 8192)
            if any(content[offset - 1:offset + 2])]


def some_bits(catalog):
    generator = random.Random(1)
    return [(offset, generator.randrange(8))
            for offset in generator.choices(bytes_in_use(catalog), k=150)]


def pointers_to_names(catalog):
    """A flip in one of these can put an intact row in the place of another."""
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        (page, rows), = db.execute("SELECT rootpage, (SELECT count(*) FROM entry) "
                                   "FROM sqlite_schema WHERE name = 'entry'")
    first = (page - 1) * 8192 + 8
    return itertools.product(range(first, first + 2 * rows), range(8))


def every_bit(catalog):
    return itertools.product(bytes_in_use(catalog), range(8))


@pytest.mark.parametrize("flips", [some_bits, pointers_to_names,
                                   pytest.param(every_bit, marks=pytest.mark.soak)])
def test_rot_anywhere_in_the_catalog_blames_no_file_and_hides_no_damage(unmounted, flips):
    volume = unmounted.mount("segment=4K")
    for index in range(9):
        volume.write(f"dir{index % 3}/file{index}", 3000 * index)
    volume.unmount()
    rot(volume.source / "dir1/file4", 5000)
    good = volume.catalog.read_bytes()

    statuses = set()
    for offset, bit in flips(volume.catalog):
        rotten = bytearray(good)
        rotten[offset] ^= 1 << bit
        volume.catalog.write_bytes(rotten)
        result = volume.verify("--read-only", "--cached")
        blamed = {path for path, state in result.findings.items() if state != "unverifiable"}
        assert blamed <= {"dir1/file4"} and (blamed or result.status & 2), (offset, result)
        assert result.status & 2 or "new" not in result.states.values(), (offset, result)
        statuses.add(result.status)
    assert 3 in statuses


@pytest.mark.root
def test_a_temporary_directory_that_is_absent_or_full_is_named_as_the_cause(unmounted, disks):
    unmounted.verify("--init")
    full = disks("tmpfs", size=4096)
    for directory in unmounted.directory / "absent", full.path:
        result = unmounted.verify("--read-only", env={**os.environ, "TMPDIR": str(directory)})
        assert result.status == 2 and f"{directory}: cannot hold" in result.stderr, result
