"""Crashes a volume under load, again and again, and checks every promise after each recovery."""

import collections
import contextlib
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import oracle
from harness.fixity import digest
from harness.volume import TIMEOUT, is_mounted, patch, read_at, unmount, wait_until, xattr
from load import LOG_SIZE, SEGMENT, Load, survey
from shim import ANY_CALL, ANYWHERE, CHANGE, FILES, STOP, SYNC, WRITE

SUBTREES = "left", "right"
INTENT_KINDS = "bytes", "name", "directory", "subtree", "move"
DURABLE_BELOW = "SELECT durable_below FROM volume"


class FalseAlarm(AssertionError):
    pass


def find_in_image(image, needles):
    """Where each of the needles, which all begin a block, lies."""
    wanted, found = set(needles), {}
    length = len(needles[0])
    with open(image, "rb", buffering=0) as file:
        for at in range(0, image.stat().st_size, 1 << 20):
            data = file.read(1 << 20)
            for offset in range(0, len(data), 4096):
                if data[offset:offset + length] in wanted:
                    found[data[offset:offset + length]] = at + offset
    return [found[needle] for needle in needles]


class Rig:
    """
    The files lie on `disks[0]`. `layer` is the command of a FUSE file system to put between them
    and the volume. With a second disk, the catalog is there. If it is `deep`, the volume keeps
    SHA-256, and each scrub checks that too.
    """

    def __init__(self, volumes, shim, disks, seed, layer=None, deep=False):
        self.shim, self.disks, self.layer, self.deep = shim, disks, layer, deep
        self.random = random.Random(seed)
        self.backing = disks[0].path / "source"
        self.backing.mkdir()
        self.volume = volumes(source=None if layer else self.backing)
        self.catalog = (disks[1].path if disks[1:] else self.backing / ".crcfs") / "catalog.db"
        self.options = [f"segment={SEGMENT}", *([f"db={self.catalog}"] if disks[1:] else [])]
        self.options += ["digests=sha256"] * deep
        self.tally = collections.Counter()
        self.rotten, self.contents, self.durable_below = set(), {}, None
        self.before_recovery = lambda: None
        self.spots = self.populate()

    def __enter__(self):
        if self.layer:
            subprocess.run([*self.layer, self.backing, self.volume.source], check=True)
        self.volume.mount(*self.options, env=self.shim.env)
        self.volume.assert_clean()
        self.check_sums(self.read_disk())
        return self

    def __exit__(self, error, *_):
        self.shim.disarm()
        try:
            if error and self.volume.daemon:
                self.volume.kill()
            self.volume.close()
        finally:
            if self.layer:
                unmount(self.volume.source, lazy=True)

    def populate(self):
        """Returns the place in the image of the first byte of each file that is kept to rot."""
        kept = {}
        for subtree in SUBTREES:
            for number in range(100):
                path = self.backing / subtree / f"d{number % 3}" / f"f{number}"
                size = LOG_SIZE if number == 0 else self.random.randint(64, 5 * SEGMENT)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.random.randbytes(size))
                if number < 16:
                    kept[path.stat().st_ino] = read_at(path, 0, 64)
        self.disks[0].remount()
        return dict(zip(kept, find_in_image(self.disks[0].image, list(kept.values()))))

    def survey(self):
        return survey(self.backing)[1]

    def read_disk(self):
        """Returns the names of each inode, and keeps its content."""
        names, self.contents = self.survey(), {}
        for inode, (name, *_) in names.items():
            with open(f"{self.backing}/{name}", "rb", buffering=0) as file:
                self.contents[inode] = file.read()
        return names

    def set_rot(self, inodes):
        """True rot: the file system knows nothing of it. Other files get their bit back."""
        names = self.survey()
        for inode in inodes ^ self.rotten:
            image, at = self.disks[0].image, self.spots[inode]
            patch(image, at, bytes([read_at(image, at, 1)[0] ^ 1]))
            with open(self.backing / names[inode][0], "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        self.rotten = inodes

    # ---- Crashing ----

    def freeze(self):
        self.volume.daemon.send_signal(signal.SIGSTOP)
        state = os.waitid(os.P_PID, self.volume.daemon.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert state.si_code == os.CLD_STOPPED, self.volume.log

    def write_some_back(self):
        """The kernel may have written any part of the cache by now, data or journal."""
        share = self.random.choice([0, 0.3, 1])
        paths = [f"{self.backing}/{names[0]}" for names in self.survey().values()]
        for path in [*paths, f"{self.catalog}-wal"]:
            if self.random.random() < share and os.path.exists(path):
                with open(path, "rb", buffering=0) as file:
                    start = self.random.choice([0, 0, SEGMENT, 3 * SEGMENT])
                    os.posix_fadvise(file.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        for disk in self.disks:
            if self.random.random() < 0.4:
                with open(disk.path / "unrelated", "ab", buffering=0) as file:
                    file.write(b"x")
                    os.fsync(file.fileno())

    def crash(self, cuts_power):
        self.freeze()
        self.shim.disarm()
        if cuts_power:
            self.write_some_back()
            for disk in self.disks:
                disk.cut_power()
        self.volume.daemon.kill()

    def restart_machine(self, cuts_power):
        self.volume.kill()
        for disk in self.disks if cuts_power else []:
            disk.remount()

    def crash_under_load(self, loads, cuts_power):
        """At a chosen call, or, if that is long in coming, from outside and so at any instant."""
        kinds, most = self.random.choice([
            (ANY_CALL | ANYWHERE, 3000), (WRITE | CHANGE | FILES, 300), (SYNC | ANYWHERE, 80),
            (SYNC | FILES, 20), (0, 1)])
        self.shim.arm(STOP, kinds, self.random.randint(1, most))
        enough = self.shim.calls + self.random.randint(500, 4000)
        stopping = threading.Event()
        with ThreadPoolExecutor() as pool:
            runs = [pool.submit(load.run, stopping) for load in loads]
            try:
                wait_until(lambda: self.shim.struck or self.shim.calls > enough
                           or any(run.done() for run in runs), "the crash")
                for run in runs:
                    assert not run.done(), (run.result(), self.volume.log)
                self.crash(cuts_power)
            finally:
                stopping.set()
                self.volume.daemon.kill()
        for run in runs:
            with contextlib.suppress(OSError):
                run.result(TIMEOUT)
        self.restart_machine(cuts_power)

    def crash_in_recovery(self, cuts_power):
        kinds, most = self.random.choice([(ANY_CALL | FILES, 300), (WRITE | SYNC | ANYWHERE, 25)])
        self.shim.arm(STOP, kinds, self.random.randint(1, most))
        self.volume.start(*self.options, env=self.shim.env)
        wait_until(lambda: self.shim.struck or is_mounted(self.volume.mnt)
                   or self.volume.daemon.poll() is not None, "recovery")
        assert self.volume.daemon.poll() is None, self.volume.log
        self.tally["further crashes in recovery"] += not is_mounted(self.volume.mnt)
        self.crash(cuts_power)
        self.restart_machine(cuts_power)

    def copy_of_catalog(self):
        """SQLite would tidy up what a crash has left, and sees no locks through a FUSE layer."""
        copy = self.disks[0].image.with_name("copy.db")
        shutil.copyfile(self.catalog, copy)
        shutil.copyfile(f"{self.catalog}-wal", f"{copy}-wal")
        return contextlib.closing(sqlite3.connect(copy))

    def take_stock(self):
        with self.copy_of_catalog() as db:
            self.tally.update(f"left a {INTENT_KINDS[kind]} intent"
                              for kind, in db.execute("SELECT DISTINCT kind FROM intent"))
            self.tally["came after a background checkpoint"] += (
                db.execute(DURABLE_BELOW).fetchall() != self.durable_below)

    # ---- Checking ----

    def check_promises(self, loads, names):
        for file in (file for load in loads for file in load.known):
            if file.promised and not file.kept:
                assert file.inode in names, "a file that was synced has gone"
                assert file.honoured_by(self.contents[file.inode]), names[file.inode]

    def check_scrub(self, names):
        report = self.volume.verify(*["--deep"] * self.deep)
        rotten = {name: inode for inode in self.rotten for name in names[inode]}
        if blamed := {name: report.files[name] for name in report.findings if name not in rotten}:
            raise FalseAlarm(blamed)
        missed = self.rotten - {rotten[name] for name in report.findings}
        assert not missed, ("rot was absorbed", [names[inode] for inode in missed], report)
        assert report.status == 1, report
        for name in report.findings:
            assert report.ranges(name)[0][0] == 0 and len(report.ranges(name)) == 1, report
        self.tally["rotten files found"] += len(self.rotten)
        self.tally["files recovered"] += report.summary["recovered"]

    def check_sums(self, names):
        """Of every file, in the catalog; and of a few, with their bytes, through the mount."""
        intact = {links[0]: self.contents[inode] for inode, links in names.items()
                  if inode not in self.rotten}
        with self.copy_of_catalog() as db:
            sums = dict(db.execute("SELECT path, crc32 FROM file_sums"))
            digests = dict(db.execute("SELECT path, sha256 FROM file_fixity"))
            self.durable_below = db.execute(DURABLE_BELOW).fetchall()
        assert {name: sums[name] for name in intact} == {
            name: oracle.crc32(data) for name, data in intact.items()}
        assert {name: digests[name] for name in intact} == {
            name: digest(data) if self.deep else None for name, data in intact.items()}
        for name in self.random.sample(list(intact), 5):
            assert (self.volume.mnt / name).read_bytes() == intact[name], name
            assert xattr(self.volume.mnt / name) == sums[name], name

    def round(self, cuts_power):
        loads = [Load(self.volume.mnt / subtree, self.backing / subtree, self.random.random(),
                      self.contents, self.spots, local=not self.layer) for subtree in SUBTREES]
        for load in loads:
            load.cache_survives = not cuts_power
        self.crash_under_load(loads, cuts_power)
        self.take_stock()
        self.before_recovery()

        # Some findings were open at the crash, and stay; some close; the rest is rot not yet seen.
        self.set_rot({inode for inode in self.spots if self.random.random() < 0.3}
                     or set(self.spots))
        while self.random.random() < 0.25:
            self.crash_in_recovery(cuts_power)
        self.shim.hurry = self.random.choice([1, 15, 60])
        self.volume.mount(*self.options, env=self.shim.env)

        names = self.read_disk()
        self.check_promises(loads, names)
        self.check_scrub(names)
        self.check_sums(names)
        self.tally["crashes under load"] += 1
        self.tally["operations"] += sum(load.operations for load in loads)
