"""Each call on the files or the catalog goes wrong in turn. docs/crashes.md gives the method."""

import errno
import itertools
import os
import shutil

import pytest

from harness import oracle, syscalls
from harness.volume import (TIMEOUT, fails_with, is_mounted, keeping_mtime, patch, rot, unmount,
                            wait_until, xattr)
from shim import (ANY_CALL, ANYWHERE, CATALOG, CHANGE, FILES, READ, SHORT, SYNC, WRITE)

pytestmark = pytest.mark.root

SEGMENT = 4096
ORIGINAL = {name: oracle.noise(size, name) for name, size in [
    ("a", 5 * SEGMENT + 100), ("b", 300), ("dir/c", 2 * SEGMENT), ("rotten", 2 * SEGMENT)]}
NEW = oracle.noise(3 * SEGMENT, "new")

# The action, the calls that it strikes, and whether all later calls fail too.
FAULTS = {
    "eio": (errno.EIO, ANY_CALL, False),
    "enospc": (errno.ENOSPC, WRITE | CHANGE | SYNC, False),
    "short": (SHORT, WRITE, False),
    "lasting-eio": (errno.EIO, ANY_CALL, True),
    "lasting-enospc": (errno.ENOSPC, WRITE | CHANGE, True),
}


# The kernel may split a write. If a later part fails, the caller hears of it as a short count.
short_counts = []


def write(root, name, offset, flags=0, sync=False):
    with open(os.open(root / name, os.O_WRONLY | flags), "wb", buffering=0) as file:
        rest = NEW
        while rest:
            rest = rest[os.pwrite(file.fileno(), rest, offset + len(NEW) - len(rest)):]
            if rest:
                short_counts.append(len(NEW) - len(rest))
        if sync:
            os.fsync(file.fileno())


def allocate(root, mode, offset, length):
    with open(root / "a", "r+b") as file:
        syscalls.fallocate(file.fileno(), mode, offset, length)


def make_unnamed_and_link(root):
    with open(os.open(root, os.O_TMPFILE | os.O_WRONLY), "wb") as file:
        file.write(NEW)
        file.flush()
        syscalls.name_file(file.fileno(), root / "dir/new")


# Each runs on a plain directory too, which gives the right answer.
OPERATIONS = {
    "read": lambda root: (root / "a").read_bytes(),
    "list": lambda root: sorted(os.listdir(root / "dir")),
    "create": lambda root: write(root, "dir/new", 0, os.O_CREAT),
    "tmpfile": make_unnamed_and_link,
    "append": lambda root: write(root, "b", len(ORIGINAL["b"])),
    "overwrite": lambda root: write(root, "a", 100),
    "overwrite-aligned": lambda root: write(root, "a", SEGMENT),
    "overwrite-sync": lambda root: write(root, "a", 4 * SEGMENT, sync=True),
    "rewrite": lambda root: write(root, "a", 0, os.O_TRUNC),
    "truncate": lambda root: os.truncate(root / "a", SEGMENT + 7),
    "punch": lambda root: allocate(root, syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, 9, 3 * SEGMENT),
    "allocate": lambda root: allocate(root, 0, 0, 9 * SEGMENT),
    "touch": lambda root: os.utime(root / "a", (1, 1)),
    "link": lambda root: os.link(root / "a", root / "dir/link"),
    "unlink": lambda root: os.unlink(root / "a"),
    "mkdir": lambda root: os.mkdir(root / "dir/inner"),
    "rename-rotten": lambda root: os.rename(root / "rotten", root / "dir/rotten"),
    "rename-over": lambda root: os.rename(root / "a", root / "dir/c"),
    "exchange": lambda root: syscalls.rename(root / "a", root / "dir", syscalls.EXCHANGE),
    "move-directory": lambda root: os.rename(root / "dir", root / "moved"),
}


def populate(root):
    shutil.rmtree(root, ignore_errors=True)
    (root / "dir").mkdir(parents=True)
    for name, data in ORIGINAL.items():
        (root / name).write_bytes(data)


def content(root):
    return {str(path.relative_to(root)): path.is_file() and path.read_bytes()
            for path in root.rglob("*") if ".crcfs" not in path.parts}


class Bench:
    """A small volume, made anew for each fault, in which one file has rot that is not yet found."""

    def __init__(self, volume, shim):
        self.volume, self.shim = volume, shim
        shim.hurry = 0  # so that the calls come in the same order each time

    def reset(self):
        self.shim.disarm()
        populate(self.volume.source)
        assert self.volume.verify("--init", "--segment", str(SEGMENT)).status == 0
        rot(self.volume.source / "rotten", SEGMENT)

    def mount(self):
        return self.volume.mount(env=self.shim.env)

    def stop(self):
        """Returns the daemon's exit status."""
        if is_mounted(self.volume.mnt):
            unmount(self.volume.mnt)
        daemon, self.volume.daemon = self.volume.daemon, None
        status = daemon.wait(TIMEOUT)
        self.shim.disarm()
        assert status in (0, 2) and "Sanitizer" not in self.volume.log, self.volume.log
        return status

    def assert_blames_only_rot(self):
        report = self.volume.verify()
        found = {os.path.basename(path): (state, report.ranges(path))
                 for path, state in report.findings.items()}
        assert (report.status, found) == (1, {"rotten": ("corrupt", [(SEGMENT, SEGMENT)])}), (
            self.shim.last_struck, report, self.volume.log[-2000:])

    def operate(self, name, arm):
        """The fault may also strike in the checkpoint that follows, or as the catalog closes."""
        reference = self.volume.directory / "reference"
        populate(reference)
        rot(reference / "rotten", SEGMENT)
        expected = OPERATIONS[name](reference)
        self.mount()
        short_counts.clear()
        arm()
        try:
            result, error = OPERATIONS[name](self.volume.mnt), None
        except OSError as caught:
            result, error = None, caught.errno
        struck_meanwhile = self.shim.struck
        status = self.stop()

        context = self.shim.last_struck, error, status
        if error:
            assert self.shim.struck and error in (errno.EIO, errno.ENOSPC, errno.EROFS), context
        else:
            assert (result, content(self.volume.source)) == (expected, content(reference)), context
        if struck_meanwhile in (WRITE | FILES, CHANGE | FILES) and self.shim.action != SHORT:
            assert error == self.shim.action or (short_counts and not error), context
        if self.shim.struck == SYNC | FILES:
            assert error or status, context

    def recover(self, _, arm):
        self.mount()
        for name in "overwrite", "append", "create", "rename-rotten", "move-directory":
            OPERATIONS[name](self.volume.mnt)
        self.volume.kill()
        before = content(self.volume.source)
        arm()
        self.volume.start(env=self.shim.env)
        wait_until(lambda: is_mounted(self.volume.mnt) or self.volume.daemon.poll() is not None,
                   "the mount")
        self.stop()
        assert content(self.volume.source) == before

    def scrub(self, _, arm):
        arm()
        report = self.volume.verify("-j", "1", env=self.shim.env)
        self.shim.disarm()
        assert report.status != 0, (self.shim.last_struck, report)
        assert all(state == "unreadable" for path, state in report.findings.items()
                   if path != "rotten"), (self.shim.last_struck, report)

    def strike(self, name, fault, nth):
        """False if there is no nth call."""
        action, calls, lasting = FAULTS[fault]
        self.reset()
        {"recover": self.recover, "scrub": self.scrub}.get(name, self.operate)(
            name, lambda: self.shim.arm(action, calls | ANYWHERE, nth, lasting))
        self.assert_blames_only_rot()
        return self.shim.struck

    def strike_in_turn(self, name, fault, first=1, stride=1):
        return sum(1 for _ in itertools.takewhile(
            lambda nth: self.strike(name, fault, nth), itertools.count(first, stride)))


@pytest.fixture
def bench(volumes, memory, shim):
    return Bench(volumes(source=memory / "source"), shim)


SCENES = ["scrub", "recover", *OPERATIONS]


@pytest.mark.parametrize("fault, stride", [
    ("eio", 37), ("enospc", 23), ("short", 23), ("lasting-eio", 53), ("lasting-enospc", 23)])
def test_some_faults_reach_the_caller_and_get_nothing_blamed(bench, fault, stride):
    assert sum(bench.strike_in_turn(name, fault, 1 + 7 * index % stride, stride)
               for index, name in enumerate(SCENES)) >= 5


@pytest.mark.soak
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", SCENES)
def test_every_fault_reaches_the_caller_and_gets_nothing_blamed(bench, name, fault):
    stride = int(os.environ.get("CRCFS_FAULT_STRIDE", 1))
    print(name, fault, "struck", bench.strike_in_turn(name, fault, stride=stride), "calls")


def test_a_short_write_leaves_sums_that_match_the_disk(bench, shim):
    bench.reset()
    volume = bench.mount()
    shim.arm(SHORT, WRITE | FILES)
    with open(volume.mnt / "a", "r+b", buffering=0) as file:
        count = os.pwrite(file.fileno(), NEW, SEGMENT)
    expected = ORIGINAL["a"][:SEGMENT] + NEW[:count] + ORIGINAL["a"][SEGMENT + count:]
    assert count % SEGMENT and xattr(volume.mnt / "a") == oracle.crc32(expected)
    assert bench.stop() == 0 and (volume.source / "a").read_bytes() == expected
    bench.assert_blames_only_rot()


@pytest.mark.parametrize("error", [errno.EIO, errno.EROFS])
@pytest.mark.parametrize("by_application", [False, True])
def test_data_lost_to_a_failed_sync_is_not_called_damage(bench, shim, by_application, error):
    bench.reset()
    shim.hurry = 0 if by_application else 50
    volume = bench.mount()
    shim.arm(error, SYNC | FILES)
    if by_application:
        with pytest.raises(OSError):
            write(volume.mnt, "a", 0, sync=True)
    else:
        patch(volume.mnt / "a", 0, b"lost")
    wait_until(lambda: "read-only until" in volume.log, "the log line", timeout=30)
    with fails_with(errno.EROFS):
        patch(volume.mnt / "b", 0, b"x")
    assert (volume.mnt / "b").read_bytes() == ORIGINAL["b"]
    assert bench.stop() == 2

    with keeping_mtime(volume.source / "a"):
        patch(volume.source / "a", 0, ORIGINAL["a"])
    bench.assert_blames_only_rot()


def test_a_change_whose_intent_cannot_be_synced_is_refused(bench, shim):
    bench.reset()
    volume = bench.mount()
    before = content(volume.source)
    shim.arm(errno.EIO, SYNC | CATALOG, lasting=True)
    for name in "overwrite", "unlink", "move-directory":
        with fails_with():
            OPERATIONS[name](volume.mnt)
    assert (volume.mnt / "a").read_bytes() == ORIGINAL["a"]
    assert bench.stop() == 2 and content(volume.source) == before
    bench.assert_blames_only_rot()


def test_what_the_disk_will_not_read_is_unreadable_until_it_does(bench, shim):
    bench.reset()
    volume = bench.mount()
    shim.arm(errno.EIO, READ | FILES, lasting=True)
    with fails_with():
        (volume.mnt / "b").read_bytes()
    assert xattr(volume.mnt / "b", "user.crcfs.state") == "unreadable"
    assert xattr(volume.mnt / "b") == oracle.crc32(ORIGINAL["b"])
    report = volume.verify()
    assert (report.status, report.findings) == (1, dict.fromkeys(ORIGINAL, "unreadable"))
    assert report.ranges("a") == [(0, len(ORIGINAL["a"]))]
    shim.disarm()
    assert (volume.mnt / "b").read_bytes() == ORIGINAL["b"]
    bench.assert_blames_only_rot()


def test_one_failed_read_is_tried_again(bench, shim):
    bench.reset()
    volume = bench.mount()
    shim.arm(errno.EIO, READ | FILES)
    assert (volume.mnt / "a").read_bytes() == ORIGINAL["a"] and shim.struck
    assert volume.ctl("findings").findings == {}
