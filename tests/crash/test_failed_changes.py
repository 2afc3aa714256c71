"""A change that fails, or that a kill cuts off, is no rewrite of the damage in its range."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.oracle import SEGMENT, noise
from harness.syscalls import KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE, fallocate
from harness.volume import fails_with, patch, read_at, rot, wait_until
from shim import CHANGE, FILES, SHORT, STOP, WRITE

pytestmark = pytest.mark.root

MIB = 1 << 20
SIZE = 3 * SEGMENT
BAD = SEGMENT  # where the damaged segment starts
NEW = noise(SIZE, "new")

# Each would replace all of the damaged segment.
CHANGES = {
    "write": lambda fd: os.pwrite(fd, NEW[:SEGMENT], BAD),
    "wider-write": lambda fd: os.pwrite(fd, NEW, 0),
    "punch": lambda fd: fallocate(fd, PUNCH_HOLE | KEEP_SIZE, BAD, SEGMENT),
    "truncate": lambda fd: os.ftruncate(fd, BAD),
    "empty": lambda fd: os.ftruncate(fd, 0),
}

with_and_without_a_kill = pytest.mark.parametrize("killed", [False, True], ids=["alive", "killed"])


@pytest.fixture
def rotten(volumes, memory, shim):
    """A volume on tmpfs, with rot that is not yet found. No checkpoint comes by itself."""
    shim.hurry = 0
    volume = volumes(source=memory / "source").mount(env=shim.env)
    volume.write("file", SIZE)
    volume.assert_clean()
    rot(volume.source / "file", BAD + SEGMENT - 1)
    return volume


@pytest.fixture
def corrupt(rotten):
    assert rotten.verify().findings == {"file": "corrupt"}
    return rotten


def apply(volume, change):
    with open(volume.mnt / "file", "r+b", buffering=0) as file:
        return change(file.fileno())


def restart(volume, killed):
    volume.kill() if killed else volume.unmount()
    volume.mount()


def assert_is_corrupt(volume, offset=BAD):
    with fails_with():
        read_at(volume.mnt / "file", offset, SEGMENT)
    report = volume.verify()
    assert (report.findings, report.ranges("file")) == ({"file": "corrupt"}, [(offset, SEGMENT)])


@with_and_without_a_kill
def test_a_zeroing_that_the_store_does_not_offer_leaves_the_finding(corrupt, killed):
    with fails_with(errno.EOPNOTSUPP):
        apply(corrupt, lambda fd: fallocate(fd, ZERO_RANGE, BAD, SEGMENT))
    restart(corrupt, killed)
    assert_is_corrupt(corrupt)


@with_and_without_a_kill
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_fails_leaves_the_finding(corrupt, shim, change, killed):
    shim.arm(errno.ENOSPC, WRITE | CHANGE | FILES)
    with fails_with(errno.ENOSPC):
        apply(corrupt, CHANGES[change])
    restart(corrupt, killed)
    assert_is_corrupt(corrupt)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_that_fails_hides_no_rot_that_was_not_yet_found(rotten, shim, change):
    shim.arm(errno.ENOSPC, WRITE | CHANGE | FILES)
    with fails_with(errno.ENOSPC):
        apply(rotten, CHANGES[change])
    assert_is_corrupt(rotten.remount())


@with_and_without_a_kill
def test_a_write_that_stops_short_of_the_damage_leaves_the_finding(corrupt, shim, killed):
    shim.arm(SHORT, WRITE | FILES)
    assert apply(corrupt, CHANGES["write"]) == SEGMENT // 2
    restart(corrupt, killed)
    with fails_with():
        read_at(corrupt.mnt / "file", BAD, SEGMENT)
    assert corrupt.verify().findings == {"file": "corrupt"}


@pytest.mark.parametrize("change", CHANGES)
def test_a_kill_just_before_a_change_reaches_the_store_leaves_the_finding(corrupt, shim, change):
    shim.arm(STOP, WRITE | CHANGE | FILES)
    with ThreadPoolExecutor() as pool:
        pool.submit(apply, corrupt, CHANGES[change])
        try:
            wait_until(lambda: shim.struck, "the change")
        finally:
            corrupt.kill()
    assert_is_corrupt(corrupt.mount())


LANDED = {
    **CHANGES,
    "write-twice": lambda fd: (CHANGES["write"](fd), os.pwrite(fd, NEW[-SEGMENT:], BAD)),
    "write-and-patch": lambda fd: (CHANGES["write"](fd), os.pwrite(fd, b"patch", BAD + 100)),
    "empty-and-fill": lambda fd: (os.ftruncate(fd, 0), os.pwrite(fd, NEW, 0)),
}


@pytest.mark.parametrize("change", LANDED)
def test_a_rewrite_that_reached_the_store_before_a_kill_ends_the_finding(corrupt, change):
    apply(corrupt, LANDED[change])
    corrupt.kill()
    data = (corrupt.source / "file").read_bytes()
    corrupt.assert_clean()
    corrupt.mount().assert_holds({"file": data})


@pytest.mark.parametrize("change", ["zero", "zero-and-extend", "allocate", "write"])
def test_a_change_that_finds_the_disk_full_hides_no_rot(disks, memory, volumes, change):
    """Each needs room for a hole that lies before the rot."""
    disk, hole = disks("ext4", under=memory), 8 * MIB
    volume = volumes(source=disk.path / "source").mount(f"db={memory}/catalog.db")
    volume.write("file", b"")
    patch(volume.mnt / "file", hole, noise(SEGMENT))
    volume.assert_clean()
    rot(volume.source / "file", hole)
    damaged = read_at(volume.source / "file", hole, SEGMENT)
    disk.fill()

    with fails_with(errno.ENOSPC):
        apply(volume, {
            "zero": lambda fd: fallocate(fd, ZERO_RANGE, 0, hole + SEGMENT),
            "zero-and-extend": lambda fd: fallocate(fd, ZERO_RANGE, 0, 2 * hole),
            "allocate": lambda fd: fallocate(fd, 0, 0, 2 * hole),
            "write": lambda fd: os.pwrite(fd, NEW[:2 * SEGMENT], hole - SEGMENT),
        }[change])
    assert read_at(volume.source / "file", hole, SEGMENT) == damaged
    assert_is_corrupt(volume.remount(), hole)


def test_a_failed_attempt_to_make_a_missing_file_anew_leaves_it_missing(rotten, shim):
    (rotten.source / "file").unlink()
    assert rotten.verify().findings == {"file": "missing"}
    rotten.unmount()
    rotten.mount(env=shim.env)
    shim.arm(errno.EIO, CHANGE | FILES, lasting=True)
    with fails_with():
        (rotten.mnt / "file").write_bytes(b"new")
    shim.disarm()
    rotten.kill()
    assert rotten.verify().findings == {"file": "missing"}


@pytest.fixture
def mounted(volumes, memory, shim):
    """Mounts a volume on tmpfs, where no checkpoint comes by itself."""
    shim.hurry = 0
    return lambda *options: volumes(source=memory / "source").mount(*options, env=shim.env)


@pytest.mark.parametrize("size", [3 * SEGMENT, 2 * MIB], ids=["small", "large"])
def test_a_touch_through_the_mount_and_a_kill_get_no_rot_adopted(mounted, size):
    volume = mounted("outside=adopt")
    volume.write("file", size)
    volume.assert_clean()
    rot(volume.source / "file", 100)
    os.utime(volume.mnt / "file", (5, 5))
    volume.kill()
    assert volume.verify().findings == {"file": "corrupt"}


def test_a_short_write_over_a_bad_tail_reads_back_after_a_sync_and_a_kill(mounted, shim):
    volume = mounted()
    data = volume.write("file", 2 * SEGMENT + 1000)
    volume.assert_clean()
    rot(volume.source / "file", 2 * SEGMENT)
    assert volume.verify().findings == {"file": "corrupt"}

    new = noise(4 * SEGMENT, "new")
    shim.arm(SHORT, WRITE | FILES)
    with open(volume.mnt / "file", "r+b", buffering=0) as file:
        count = os.pwrite(file.fileno(), new, 2 * SEGMENT)
        os.fsync(file.fileno())
    assert 1000 < count < len(new)
    volume.kill()
    assert (volume.mount().mnt / "file").read_bytes() == data[:2 * SEGMENT] + new[:count]


def test_rot_that_a_read_has_reported_outlasts_a_kill(mounted):
    volume = mounted()
    volume.write("file", 64 * SEGMENT)
    volume.assert_clean()
    rot(volume.source / "file", 41 * SEGMENT)
    with open(volume.mnt / "file", "r+b", buffering=0) as file:
        for index in 0, 8, 40:  # the last intent is padded over the rot
            os.pwrite(file.fileno(), b"x", index * SEGMENT)
    with fails_with():
        read_at(volume.mnt / "file", 41 * SEGMENT, SEGMENT)
    volume.kill()
    assert volume.verify().findings == {"file": "corrupt"}


def test_a_missing_file_that_is_made_anew_and_deleted_is_not_missing_after_a_kill(rotten):
    (rotten.source / "file").unlink()
    assert rotten.verify().findings == {"file": "missing"}
    wait_until(lambda: not (rotten.mnt / "file").exists(), "the kernel to forget the name")
    rotten.write("file", b"new")
    (rotten.mnt / "file").unlink()
    rotten.kill()
    rotten.assert_clean()
