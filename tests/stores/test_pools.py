"""mergerfs, with a mover at work and disks that die."""

import errno
import json
import os
import shutil
import subprocess

import pytest

from harness.oracle import SEGMENT, crc32
from harness.syscalls import handle_of, open_handle
from harness.trees import plant
from harness.volume import BUILD, fails_with, flip, patch, rot, run, wait_until, xattr

pytestmark = pytest.mark.root

SIZE = 5 * SEGMENT + 100
OPTIONS = {"uncached": [], "cached": ["cache.files=partial"], "by-path": ["inodecalc=path-hash"]}


@pytest.fixture(params=OPTIONS)
def pool(request, stores):
    """Its source is on the second branch alone, so that new files go there."""
    pool = stores("mergerfs", options=OPTIONS[request.param])
    pool.first, pool.second = (branch / "source" for branch in pool.branches)
    pool.second.mkdir()
    return pool


@pytest.fixture
def volume(pool, volumes):
    return volumes(source=pool.path / "source").mount()


def rsync(name, origin, target):
    target.mkdir(exist_ok=True)
    subprocess.run(["rsync", "-a", "--remove-source-files", origin / name, target], check=True)


def move_whole(pool):
    pool.first.mkdir(exist_ok=True)
    subprocess.run(["mv", pool.second / ".crcfs", pool.first], check=True)


MOVERS = {
    "mv": move_whole,
    "rsync": lambda pool: rsync(".crcfs", pool.second, pool.first),
    "database": lambda pool: rsync(".crcfs/catalog.db", pool.second, made(pool.first / ".crcfs")),
    "log": lambda pool: rsync(".crcfs/catalog.db-wal", pool.second, made(pool.first / ".crcfs")),
}


def made(directory):
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@pytest.mark.parametrize("mover", MOVERS)
def test_no_sum_is_lost_when_a_mover_takes_the_catalog(pool, volume, mover):
    files = {"before": volume.write("before", SIZE)}
    volume.assert_clean()
    MOVERS[mover](pool)
    files["after"] = volume.write("after", SIZE)
    patch(volume.mnt / "before", 0, b"changed")
    files["before"] = b"changed" + files["before"][7:]
    second = run("crcfs", volume.source, made(volume.directory / "second"))
    assert second.returncode == 2 and "mounted already" in second.stderr
    volume.unmount()
    assert "have been put back" in volume.log

    assert volume.ctl("check").status == 0
    assert xattr(volume.mount().mnt / "before", "user.crcfs.verified")
    rot(volume.source / "after", 0)
    assert volume.verify("-v").states == {"before": "ok", "after": "corrupt"}
    assert not list(volume.source.glob(".crcfs/*-copy")) + list(volume.source.glob(".crcfs/*-res*"))


def test_what_was_synced_before_a_kill_outlasts_the_mover(pool, volume):
    data = volume.write("file", SIZE)
    volume.assert_clean()
    move_whole(pool)
    patch(volume.mnt / "file", 0, b"changed")
    volume.kill()
    volume.mount().assert_holds({"file": b"changed" + data[7:]})


def test_a_catalog_that_is_moved_away_and_back_is_noticed(pool, volume):
    volume.assert_clean()
    rsync(".crcfs", pool.second, pool.first)
    rsync(".crcfs", pool.first, pool.second)
    volume.write("file", SIZE)
    volume.unmount()
    assert volume.verify("-v").states == {"file": "ok"}


def test_an_idle_mount_notices_that_a_mover_has_deleted_what_it_copied_earlier(stores, volumes):
    pool = stores("mergerfs", options=["category.create=ff"])
    first, second = (branch / "source" for branch in pool.branches)
    volume = volumes(source=pool.path / "source").mount()
    shutil.copytree(first, second)
    volume.write("file", SIZE)
    volume.assert_clean()
    for path in filter(os.path.isfile, (first / ".crcfs").iterdir()):
        path.unlink()
    wait_until(lambda: "have been put back" in volume.log, "the rescue")
    volume.kill()
    assert volume.verify("-v").states == {"file": "ok"}


def test_an_old_copy_of_the_catalog_is_replaced_at_the_unmount(pool, volume):
    shutil.copytree(pool.second / ".crcfs", volume.directory / "on the way")
    volume.write("file", SIZE)
    volume.assert_clean()
    shutil.copytree(volume.directory / "on the way", pool.first / ".crcfs")
    shutil.rmtree(pool.second / ".crcfs")
    volume.unmount()
    assert volume.verify("-v").states == {"file": "ok"}


def test_a_catalog_that_cannot_be_put_back_stops_changes_with_an_error(disks, volumes):
    volume = volumes(source=disks("ext4").path / "source").mount()
    data = volume.write("file", SIZE)
    volume.assert_clean()
    shutil.copytree(volume.source / ".crcfs", volume.source / "copy")
    shutil.rmtree(volume.source / ".crcfs")
    os.rename(volume.source / "copy", volume.source / ".crcfs")
    for change in lambda: patch(volume.mnt / "file", 0, b"x"), lambda: volume.write("new", 1):
        with fails_with(errno.EIO):
            change()
    assert "cannot be put back" in volume.log
    volume.unmount(status=2)
    volume.mount().assert_holds({"file": data})


def test_a_rescue_that_a_crash_cut_short_is_finished(unmounted):
    volume = unmounted.mount()
    data = volume.write("file", SIZE)
    volume.unmount()
    os.rename(volume.catalog, f"{volume.catalog}-rescued")
    for suffix in "", "-wal":
        volume.catalog.with_name(f"catalog.db{suffix}").write_bytes(b"a mover's half" * 1000)
    assert volume.verify("-v", "--read-only").states == {"file": "ok"}
    assert volume.verify("-v").states == {"file": "ok"}
    volume.mount().assert_holds({"file": data})


class Move:
    """A copy to the branch that is searched first, stopped half way."""

    def __init__(self, pool, name, copied=2 * SEGMENT + 10):
        self.origin, self.target = pool.second / name, made(pool.first) / name
        self.target.write_bytes(self.origin.read_bytes()[:copied])

    def finish(self):
        patch(self.target, 0, self.origin.read_bytes())
        shutil.copystat(self.origin, self.target)
        self.origin.unlink()


@pytest.mark.parametrize("outside", ["refuse", "adopt"])
@pytest.mark.parametrize("copied", [0, 2 * SEGMENT + 10])
def test_a_file_reads_right_all_through_a_move(pool, volume, outside, copied):
    data = volume.write("file", SIZE)
    volume.remount(f"outside={outside}")
    with open(volume.mnt / "file", "rb", buffering=0) as early:
        move = Move(pool, "file", copied)
        assert early.read() == data
    volume.remount()
    with open(volume.mnt / "file", "rb", buffering=0) as file:
        assert os.fstat(file.fileno()).st_size == SIZE and file.read() == data
        assert xattr(volume.mnt / "file") == crc32(data)
        assert volume.assert_clean().states == {}
        for mode in "r+b", "wb":
            with fails_with(errno.EBUSY):
                open(volume.mnt / "file", mode)
        for change, argument in (os.chmod, 0o600), (os.rename, volume.mnt / "other"):
            with fails_with(errno.EBUSY):
                change(volume.mnt / "file", argument)
        move.finish()

        patch(volume.mnt / "file", 0, b"changed")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), SIZE, 0) == b"changed" + data[7:]
    assert volume.ctl("findings", "--history").states == {}
    rot(volume.source / "file", SIZE - 1)
    assert volume.verify().states == {"file": "corrupt"}


def test_half_of_a_file_with_no_record_is_neither_served_nor_recorded(pool, volume):
    files = plant(pool.second, {"file": SIZE})
    move = Move(pool, "file")
    with fails_with(errno.EBUSY):
        (volume.mnt / "file").read_bytes()
    result = volume.assert_clean()
    assert result.states == {} and "another disk of the pool" in result.stderr
    move.finish()
    volume.assert_holds(files)


def test_a_file_handle_outlasts_a_move(pool, volume):
    data = volume.write("file", SIZE)
    handle = handle_of(volume.mnt / "file")
    volume.assert_clean()
    rsync("file", pool.second, pool.first)
    with open(open_handle(volume.mnt, handle), "rb") as file:
        assert file.read() == data
    assert handle_of(volume.mnt / "file") == handle


def test_a_move_that_ends_with_wrong_bytes_is_found(pool, volume):
    volume.write("file", SIZE)
    move = Move(pool, "file")
    volume.assert_clean()
    move.finish()
    rot(move.target, 0)
    assert volume.verify().states == {"file": "corrupt"}


def test_a_file_on_two_branches_is_written_and_checked_as_the_pool_shows_it(pool, volume):
    data = volume.write("file", SIZE)
    shutil.copy2(pool.second / "file", made(pool.first))
    volume.remount()
    os.truncate(volume.mnt / "file", 1000)
    patch(volume.mnt / "file", 0, b"x")
    volume.assert_holds({"file": b"x" + data[1:1000]})
    flip(pool.first / "file", 5)
    assert volume.verify().states == {"file": "modified"}


@pytest.mark.parametrize("name", ["file", ".dotted"])
def test_a_scrub_passes_over_the_temporary_file_of_rsync(pool, volume, name):
    files = {name: volume.write(name, SIZE)}
    temporary = made(pool.first) / f".{name.lstrip('.')}.Ab12Cd"
    for size in SEGMENT + 5, SIZE:
        temporary.write_bytes(files[name][:size])
        assert volume.assert_clean().states == {}
    shutil.copystat(pool.second / name, temporary)
    os.rename(temporary, pool.first / name)
    os.unlink(pool.second / name)
    volume.assert_holds(files)


def test_a_temporary_file_that_was_read_is_not_missed_but_another_is(stores, volumes):
    pool = stores("mergerfs")
    first, second = (made(branch / "source") for branch in pool.branches)
    volume = volumes(source=pool.path / "source").mount()
    files = plant(second, {"file": SIZE, ".file.backup": 10})
    plant(first, {".file.Ab12Cd": files["file"]})
    for name in *files, ".file.Ab12Cd":
        (volume.mnt / name).read_bytes()
    shutil.copystat(second / "file", first / ".file.Ab12Cd")
    os.rename(first / ".file.Ab12Cd", first / "file")
    for name in files:
        os.unlink(second / name)
    plant(second, {"reuses": 100, "numbers": 100})
    assert volume.verify().findings == {".file.backup": "missing"}


def test_a_new_file_that_gets_a_moved_ones_inode_number_is_not_taken_for_it(stores, volumes):
    pool = stores("mergerfs", options=["category.create=ff"])
    first, second = (branch / "source" for branch in pool.branches)
    volume = volumes(source=pool.path / "source").mount("entry_timeout=600", "attr_timeout=600")
    files = {"film": volume.write("film", SIZE)}
    number = (first / "film").stat().st_ino
    volume.assert_clean()
    rsync("film", first, second)
    files["new"] = volume.write("new", 100)
    assert (first / "new").stat().st_ino == number
    assert (volume.mnt / "film").read_bytes() == files["film"]
    volume.assert_holds(files)


def test_a_catalog_made_while_a_disk_was_away_does_not_hide_the_real_one(pool, volume, scratch):
    volume.write("file", SIZE)
    volume.unmount()
    os.rename(pool.second, pool.branches[1] / "away")
    made(pool.first)
    pool.remount()
    volume.mount().unmount()
    os.rename(pool.branches[1] / "away", pool.second)
    pool.remount()
    result = volume.verify()
    assert result.status == 2 and f"{pool.second}/.crcfs" in result.stderr
    shutil.rmtree(pool.first / ".crcfs")
    assert volume.verify("-v").states == {"file": "ok"}


def test_a_pool_may_have_a_writeback_cache(stores, volumes):
    pool = stores("mergerfs", options=["cache.files=partial", "cache.writeback=true"])
    volume = volumes(source=pool.path / "source").mount()
    files = {"dir/file": volume.write("dir/file", SIZE)}
    volume.assert_clean()
    volume.assert_holds(files)


def test_a_finding_names_its_disk(pool, volumes, scratch):
    alert = scratch / "alert"
    alert.write_text(f"#!/bin/sh\ncd {scratch} && cat >told.new && mv told.new told\n")
    alert.chmod(0o755)
    volume = volumes(source=pool.path / "source").mount(f"alert={alert}")
    volume.write("file", SIZE)
    rot(pool.second / "file", 0)
    disk = str(pool.branches[1])
    assert volume.verify().files["file"]["disk"] == disk
    assert volume.ctl("findings").files["file"]["disk"] == disk
    assert f"bytes 0-65535  on {disk}\n" in run("crcfs-verify", volume.source).stdout
    assert f"corrupt, from byte 0, on {disk};" in volume.log
    wait_until((scratch / "told").exists, "the alert")
    assert json.loads((scratch / "told").read_text())["disk"] == disk


def test_the_directories_of_a_dead_disk_are_restored(pool, volume, scratch):
    files = plant(pool.first, {"films/old/one": SIZE, "films/two": 10, "shared/three": 10})
    files |= plant(pool.second, {"shared/four": 10})
    volume.assert_clean()
    volume.unmount()
    plant(scratch / "backup", files)
    shutil.rmtree(pool.first)
    (made(pool.first) / "shared").mkdir()
    shutil.move(pool.second / "shared/four", pool.first / "shared")  # away from the catalog
    os.rmdir(pool.second / "shared")
    pool.remount()
    assert volume.mount().verify().summary["missing"] == 3
    result = volume.ctl("repair", "--from", scratch / "backup")
    assert result.status == 0, result
    volume.assert_holds(files)


@pytest.mark.parametrize("kind", ["mergerfs", "bindfs", "exfat", "overlayfs", "nested"])
def test_only_the_stores_own_disks_are_synced(stores, volumes, unmounted, scratch, kind):
    store = stores("mergerfs", under=unmounted.source) if kind == "nested" else stores(kind)
    volume = unmounted if kind == "nested" else volumes(source=store.path / "source")
    plant(store.path / "source", {"dir/file": 100})
    trace = scratch / "trace"
    run("/usr/bin/strace", "-fyo", trace, "-e", "trace=sync,syncfs,fsync",
        BUILD / "crcfs-verify", "--init", volume.source,
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}, check=True)
    calls = trace.read_text()
    beneath = {"exfat": store.loop, "overlayfs": store.path}.get(kind) or store.branch_of(
        store.path / "source")
    assert " sync(" not in calls
    assert any("sync" in line and f"<{beneath}" in line for line in calls.split("\n")), calls
