"""A change to the catalog can fail after its request has been answered."""

import contextlib
import errno
import os

import pytest

from harness import oracle
from harness.catalogs import advised, backups, follow
from harness.volume import patch, read_at, read_or_none, wait_until
from shim import CATALOG, READ

pytestmark = pytest.mark.root

PAGE = 8192
OLD, ADDED = oracle.noise(64 << 10), oracle.noise(400 << 10, seed=1)


@pytest.fixture
def worn(volumes, memory):
    """It is unmounted, and its catalog has free pages, which the next large change will read."""
    volume = volumes(source=memory / "source").mount("segment=4K", "parity=10")
    for number in range(300):
        volume.write(f"kept/{number}", OLD)
    junk = [f"junk/{number}" for number in range(1000)]
    for name in junk:
        volume.write(name, 1)
    volume.remount()
    for name in junk:
        (volume.mnt / name).unlink()
    volume.unmount()
    return volume


def append_and_read(volume, before_close=lambda: None):
    """What it then reads from the daemon, or None after EIO."""
    def is_closed():
        with contextlib.suppress(FileNotFoundError):
            return not any(os.readlink(fd).endswith("kept/7")
                           for fd in os.scandir(f"/proc/{volume.daemon.pid}/fd"))

    with open(volume.mnt / "kept/7", "ab", buffering=0) as file:
        file.write(ADDED)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before_close()
    wait_until(is_closed, "the daemon to hear of the close")
    return read_or_none(volume.mnt / "kept/7", 0, len(OLD + ADDED))


def test_one_failed_read_of_the_catalog_serves_no_wrong_byte_and_stops_nothing(worn, shim):
    shim.hurry = 0
    worn.mount(env=shim.env)
    read = append_and_read(worn, lambda: shim.arm(errno.EIO, READ | CATALOG))
    assert shim.struck and read in (OLD + ADDED, None)
    worn.assert_holds({"kept/7": OLD + ADDED, "new": worn.write("new", 1000)})


def assert_names_the_backup(volume, told):
    assert "the catalog is damaged" in told and advised(told)[-1] == str(backups(volume)[-1])


def test_a_change_that_meets_damage_serves_no_wrong_byte_and_blames_no_file(worn):
    worn.assert_clean()
    first_free = int.from_bytes(read_at(worn.catalog, 32, 4), "big")
    patch(worn.catalog, (first_free - 1) * PAGE, b"\xff" * 512)
    worn.mount()
    assert append_and_read(worn) is None
    assert (worn.mnt / "kept/8").read_bytes() == OLD
    assert worn.verify().findings == {}
    for command in "status", "check":
        assert_names_the_backup(worn, worn.ctl(command).stderr)

    worn.unmount(status=2)
    assert "the catalog is damaged" in worn.log and "kept/7" not in worn.log
    assert (worn.source / "kept/7").read_bytes() == OLD + ADDED
    assert_names_the_backup(worn, worn.log)
    for refused in worn.verify(), worn.ctl("status"), worn.ctl("check"):
        assert refused.status == 2 and not refused.findings
        assert_names_the_backup(worn, refused.stderr)
    assert "reelist" in refused.events[0]["message"] and not refused.summary["intact"]
    follow(refused.stderr)
    assert worn.verify().findings == {"kept/7": "modified"}
