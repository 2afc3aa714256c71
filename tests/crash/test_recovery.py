"""Crashes at chosen instants, and what recovery costs."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from harness import oracle, syscalls
from harness.volume import patch, rot, wait_until
from shim import FILES, STOP, SYNC, WATCH

pytestmark = pytest.mark.root

MIB = 1 << 20


@pytest.fixture
def held(volumes, memory, shim):
    """A volume that takes a checkpoint only when it is scrubbed or unmounted."""
    shim.hurry = 0
    return volumes(source=memory / "source").mount(env=shim.env)


def recorded(volume, count, size):
    names = [f"f{number}" for number in range(count)]
    for name in names:
        volume.write(name, size)
    volume.assert_clean()
    return names


def rewrite_until_wide(volume, names):
    for name in names:
        volume.write(name, oracle.noise(100, f"new {name}"))
    assert volume.sql("SELECT 1 FROM intent WHERE kind IN (2, 3)")


def test_recovery_reads_only_what_was_in_flight(held, shim):
    names = recorded(held, 200, 10000)
    held.write("large", 32 * MIB)
    held.write("log", 32 * MIB + 5)
    held.assert_clean()
    patch(held.mnt / "large", 20 * MIB, b"x")
    patch(held.mnt / "log", 32 * MIB + 5, b"appended")
    held.write("fresh", 8 * MIB)
    os.rename(held.mnt / names.pop(), held.mnt / "renamed")
    rewrite_until_wide(held, names[:40])
    held.kill()

    shim.file_bytes_read = 0
    held.mount(env=shim.env)
    print("recovery read", shim.file_bytes_read, "bytes")
    assert 0 < shim.file_bytes_read <= oracle.SEGMENT + 2 * 41 * 4096
    assert held.assert_clean().states == {
        **dict.fromkeys(["large", "log", *names[:40]], "recovered"), "fresh": "new"}

    held.unmount()
    shim.file_bytes_read = 0
    held.mount(env=shim.env)
    assert shim.file_bytes_read == 0


def test_an_idle_mount_does_no_io_and_never_wakes(volumes, memory, shim):
    def activity():
        process = Path(f"/proc/{volume.daemon.pid}")
        return shim.calls, (process / "io").read_text(), volume.context_switches

    def is_still_for(seconds):
        before = activity()
        time.sleep(seconds)
        return activity() == before

    shim.hurry = 100
    volume = volumes(source=memory / "source").mount(env=shim.env)
    names = recorded(volume, 40, 10000)
    patch(volume.mnt / names[0], 0, b"x")
    os.unlink(volume.mnt / names[1])
    with open(volume.mnt / names[2], "r+b", buffering=0) as still_open:
        still_open.write(b"x")
        wait_until(lambda: not volume.sql("SELECT 1 FROM intent"), "the intents to retire")
        wait_until(lambda: is_still_for(1.5), "150 s of rest, by the daemon's clock", timeout=15)


CTIME_CHANGES = {
    "chmod": lambda path: os.chmod(path, 0o600),
    "touch": os.utime,
    "rename": lambda path: os.rename(path, path.with_name("renamed")),
    "link": lambda path: os.link(path, path.with_name("linked")),
    "truncate-to-its-size": lambda path: os.truncate(path, 5000),
}


@pytest.mark.parametrize("change", CTIME_CHANGES)
def test_a_new_ctime_beside_bulk_writes_does_not_hide_rot(held, shim, change):
    names = recorded(held, 30, 5000)
    rotten = names.pop()
    rot(held.source / rotten, 0)
    open(held.mnt / rotten).close()  # the record takes the ctime, as if the rot had been real
    held.unmount()
    held.mount(env=shim.env)
    rewrite_until_wide(held, names)
    CTIME_CHANGES[change](held.mnt / rotten)
    held.kill()
    assert list(held.verify().findings.values()) == ["corrupt"]


def test_an_overwrite_beside_bulk_writes_hides_no_rot_in_other_segments(held):
    held.write("rotten", 4 * oracle.SEGMENT)
    names = recorded(held, 30, 5000)
    rot(held.source / "rotten", 0)
    rewrite_until_wide(held, names)
    patch(held.mnt / "rotten", 3 * oracle.SEGMENT, b"x")
    held.kill()
    assert held.verify().findings == {"rotten": "corrupt"}


def test_a_name_made_where_a_moved_file_was_is_not_called_modified(held):
    recorded(held, 1, 5000)
    os.rename(held.source / "f0", held.source / "moved")
    (held.mnt / "moved").read_bytes()
    wait_until(lambda: not (held.mnt / "f0").exists(), "the kernel to forget the name")
    held.write("f0", 100)
    held.kill()
    held.assert_clean()


def test_a_checkpoint_syncs_a_deleted_file_that_is_still_open(held, shim):
    """A power cut can undo the deletion, and then its sums count."""
    recorded(held, 1, 5000)
    with open(held.mnt / "f0", "r+b", buffering=0) as file:
        file.write(b"x")
        os.unlink(held.mnt / "f0")
        shim.arm(WATCH, SYNC | FILES)
        held.verify()
    assert shim.last_struck.endswith(b"f0 (deleted)")


def test_a_checkpoint_syncs_a_file_again_once_it_has_a_name(held, shim):
    """A store need not keep what is synced of a file that no name leads to."""
    with open(os.open(held.mnt, os.O_TMPFILE | os.O_WRONLY, 0o644), "wb", buffering=0) as file:
        file.write(b"x")
        held.assert_clean()
        syscalls.name_file(file.fileno(), held.mnt / "file")
        shim.arm(WATCH, SYNC | FILES, 2)  # the directory comes first
        held.assert_clean()
    assert shim.last_struck.endswith(b"/file")


def crash_in_bulk_work(volume):
    """Much of it is known only to wide intents."""
    names = recorded(volume, 80, 5000)
    rewrite_until_wide(volume, names[:30])
    for name in names[30:60]:
        os.unlink(volume.mnt / name)
    rewrite_until_wide(volume, names[60:])
    volume.kill()


def test_a_crashed_volume_can_be_checked_and_mounted_read_only(held):
    crash_in_bulk_work(held)
    assert held.verify("--read-only").status == 0
    held.mount("ro")
    assert (held.mnt / "f79").read_bytes() == oracle.noise(100, "new f79")


def test_a_copy_of_a_crashed_volume_recovers(held, volumes):
    crash_in_bulk_work(held)
    copy = volumes("copy")
    subprocess.run(["cp", "-aT", held.source, copy.source], check=True)
    copy.assert_clean()


@pytest.mark.parametrize("copied", [False, True])
def test_a_directory_renamed_at_the_crash_keeps_its_sums(held, volumes, shim, copied):
    held.write("old/rotten", 5000)
    held.assert_clean()
    rot(held.source / "old/rotten", 0)
    shim.arm(STOP, SYNC | FILES)
    with subprocess.Popen(["mv", held.mnt / "old", held.mnt / "new"]):
        wait_until(lambda: shim.struck, "the sync that follows the rename")
        held.daemon.kill()
    held.kill()
    volume = volumes("copy") if copied else held
    if copied:
        subprocess.run(["cp", "-aT", held.source, volume.source], check=True)
    assert volume.verify().findings == {"new/rotten": "corrupt"}


@pytest.mark.parametrize("removal", [os.unlink, lambda path: os.rename(path.with_name("f1"), path)],
                         ids=["unlink", "rename-over"])
def test_a_power_cut_never_brings_back_a_damaged_file(volumes, disks, memory, shim, removal):
    disk = disks("ext4", under=memory, options=["commit=600"])
    shim.hurry = 0
    volume = volumes(source=disk.path / "source").mount(f"db={memory}/catalog.db", env=shim.env)
    recorded(volume, 3, 5000)
    rot(volume.source / "f0", 0)
    damaged = (volume.source / "f0").read_bytes()
    assert volume.verify().findings == {"f0": "corrupt"}
    subprocess.run(["sync", "-f", disk.path], check=True)
    removal(volume.mnt / "f0")
    patch(volume.mnt / "f2", 0, b"x")  # its intent takes the removal into the catalog
    disk.cut_power()
    volume.kill()
    disk.remount()
    assert damaged not in [path.read_bytes() for path in volume.source.glob("f*")]
    volume.assert_clean()
