"""The catalog gives back the room of deleted files, unasked."""

import contextlib
import os
import shutil
import sqlite3
import time

import pytest

from harness.catalogs import make_older
from harness.oracle import noise
from harness.trees import plant
from harness.volume import wait_until

KEPT = {f"kept/{number}": noise(10, number) for number in range(20)}


def size_of(volume):
    paths = volume.catalog, volume.catalog.with_name("catalog.db-wal")
    return sum(path.stat().st_size for path in paths if path.exists())


def crowd(volume):
    """Returns a size that the catalog is far above, and should be below without the junk."""
    plant(volume.source, {**KEPT, **{f"junk/{number:0200}": 0 for number in range(2000)}})
    assert volume.verify("--init", "--cached", "--backups=0").status == 0
    assert size_of(volume) > 1 << 20
    return 400 << 10


@pytest.mark.parametrize("older", [False, True])
def test_a_mount_shrinks_its_catalog_and_is_then_idle(unmounted, older):
    def is_idle():
        before = unmounted.context_switches
        time.sleep(2.5)  # more than lies between two checkpoints
        return unmounted.context_switches == before

    small = crowd(unmounted)
    if older:
        make_older(unmounted)
    shutil.rmtree(unmounted.mount().mnt / "junk")
    wait_until(lambda: size_of(unmounted) < small, "the catalog to shrink")
    if not older:
        wait_until(is_idle, "the daemon to rest")
    unmounted.assert_holds(KEPT)
    assert unmounted.ctl("check").status == 0


def test_a_tool_shrinks_the_catalog_before_it_ends(unmounted):
    small = crowd(unmounted)
    shutil.rmtree(unmounted.source / "junk")
    unmounted.verify()
    assert unmounted.ctl("accept").status == 0
    assert unmounted.sql("PRAGMA freelist_count") == [(0,)]
    assert unmounted.sql("SELECT sum(pgsize) FROM dbstat WHERE name <> 'history'")[0][0] < small
    assert unmounted.assert_clean().summary["ok"] == len(KEPT)


@pytest.mark.root
@pytest.mark.parametrize("older", [False, True])
def test_deleting_from_a_full_disk_shrinks_the_catalog(volumes, disks, older):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    small = crowd(volume)
    if older:
        make_older(volume)
    filler = disk.fill()
    shutil.rmtree(volume.mount().mnt / "junk")
    if older:  # which takes room to rewrite
        assert volume.ctl("check").status == 0 and volume.catalog.stat().st_size > small
        os.unlink(filler)
        os.rename(volume.mnt / "kept/0", volume.mnt / "kept/00")
    wait_until(lambda: volume.catalog.stat().st_size < small, "the catalog to shrink")
    volume.remount()
    assert volume.assert_clean().summary["ok"] == len(KEPT) and volume.ctl("check").status == 0


def test_a_query_that_is_left_open_only_puts_it_off(unmounted):
    small = crowd(unmounted)
    unmounted.mount()
    with contextlib.closing(sqlite3.connect(unmounted.catalog, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        before = reader.execute("SELECT * FROM file_sums").fetchall()
        shutil.rmtree(unmounted.mnt / "junk")
        wait_until(lambda: unmounted.sql("PRAGMA page_count")[0][0] * 8192 < small, "the steps")
        assert reader.execute("SELECT * FROM file_sums").fetchall() == before
    unmounted.unmount()
    assert size_of(unmounted) < small


def test_a_damaged_older_catalog_is_not_rewritten(unmounted):
    plant(unmounted.source, KEPT)
    unmounted.verify("--init")
    make_older(unmounted)
    [(page,)] = unmounted.sql("SELECT rootpage FROM sqlite_schema WHERE name = 'scar'")
    with open(unmounted.catalog, "r+b") as catalog:
        os.pwrite(catalog.fileno(), b"\xff" * 8, (page - 1) * 8192)
    checked = unmounted.ctl("check")
    assert not checked.summary["intact"] and "crcfs-ctl restore" in checked.stderr
    assert unmounted.sql("PRAGMA auto_vacuum") == [(0,)]
