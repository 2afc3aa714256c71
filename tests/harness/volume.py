"""A real volume in a temporary directory, driven through the programs as a user would."""

import contextlib
import ctypes
import errno
import json
import os
import signal
import sqlite3
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import oracle

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CRCFS_BUILD", ROOT / "build")).resolve()
FAKE_CUDA = BUILD / "tests" / "fake-cuda"  # a stand-in for the driver, which runs on the CPU

# `make test-gpu` sets this, to send every mount and scrub through the GPU.
ENGINE = os.environ.get("CRCFS_TEST_ENGINE")

TIMEOUT = 120


def run(program, *args, **options):
    """Runs one of the programs. A sanitizer's report fails the test, whatever was expected."""
    options = {"text": True, "errors": "surrogateescape", "timeout": TIMEOUT, **options}
    result = subprocess.run([BUILD / program, *args], capture_output=True, **options)
    assert result.returncode in (0, 1, 2, 3) and "Sanitizer" not in result.stderr, result.stderr
    return result


def wait_until(condition, what, timeout=TIMEOUT):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)


def is_mounted(path):
    with open("/proc/self/mounts", "rb") as mounts:
        wanted = os.fsencode(path).replace(b" ", b"\\040")
        return any(line.split()[1:3] == [wanted, b"fuse.crcfs"] for line in mounts)


def unmount(path, lazy=False):
    if os.geteuid() == 0:
        subprocess.run(["umount", *(["-l"] if lazy else []), path], check=True)
    else:
        subprocess.run(["fusermount3", "-uz" if lazy else "-u", path], check=True)


def unmount_once_unused(path):
    """For a store, which a daemon that was just killed may still be letting go of."""
    wait_until(lambda: not subprocess.run(["umount", path], capture_output=True).returncode,
               f"{path} to be unused", timeout=30)


def cpu_seconds(process):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def is_asleep(process):
    """In every thread. One that waits for a core is not."""
    stats = Path(f"/proc/{process.pid}").glob("task/*/stat")
    return {stat.read_text().rsplit(")", 1)[1].split()[0] for stat in stats} == {"S"}


def io_count(process, name):
    """From /proc/PID/io: such as rchar, the bytes read, or syscw, the calls that write."""
    return int(Path(f"/proc/{process.pid}/io").read_text().split(f"{name}:")[1].split()[0])


def xattr(path, name="user.crc32"):
    return os.getxattr(path, name).decode()


def patch(path, offset, data):
    with open(path, "r+b", buffering=0) as file:
        assert os.pwrite(file.fileno(), data, offset) == len(data)


def read_at(path, offset, size):
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), size, offset)


def read_or_none(path, offset, size):
    try:
        return read_at(path, offset, size)
    except OSError as error:
        assert error.errno == errno.EIO
        return None


def flip(path, offset):
    """Changes one bit, as an editor would: the mtime moves."""
    before = os.stat(path)
    patch(path, offset, bytes([read_at(path, offset, 1)[0] ^ 1]))
    if os.stat(path).st_mtime_ns == before.st_mtime_ns:  # within one tick of the clock
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1000))


@contextlib.contextmanager
def keeping_mtime(path):
    before = os.stat(path)
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def rot(path, offset):
    """Changes one bit, as a disk would: size and mtime stay."""
    with keeping_mtime(path):
        flip(path, offset)


@contextlib.contextmanager
def fails_with(code=errno.EIO):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno == code, caught.value


@dataclass
class Report:
    """What a tool printed under --json."""

    status: int
    events: list
    stderr: str

    @property
    def files(self):
        return {event["path"]: event for event in self.events if event["type"] == "file"}

    @property
    def states(self):
        return {path: event["state"] for path, event in self.files.items()}

    @property
    def findings(self):
        return {path: state for path, state in self.states.items()
                if state not in ("ok", "new", "moved", "recovered", "healed")}

    @property
    def summary(self):
        assert self.events[-1]["type"] == "summary", self
        return self.events[-1]

    def ranges(self, path):
        return [(item["offset"], item["length"]) for item in self.files[path]["ranges"]]


def report(program, *args, **options):
    result = run(program, *args, "--json", **options)
    events = [json.loads(line) for line in result.stdout.split("\n") if line]
    return Report(result.returncode, events, result.stderr)


class Volume:
    """`source` is the backing directory, and `mnt` is where it is mounted."""

    def __init__(self, directory, source=None, mnt=None):
        self.directory = Path(directory)
        self.source = Path(source or self.directory / "source")
        self.mnt = Path(mnt or self.directory / "mnt")
        self.log_path = self.directory / f"{self.mnt.name}.log"
        self.daemon = None
        self.options = ()
        for path in self.directory, self.source, self.mnt:
            path.mkdir(parents=True, exist_ok=True)

    @property
    def catalog(self):
        return self.source / ".crcfs" / "catalog.db"

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def context_switches(self):
        """Of each of the daemon's threads. These stay the same while none of them wakes."""
        return [line for status in Path(f"/proc/{self.daemon.pid}").glob("task/*/status")
                for line in status.read_text().split("\n") if "ctxt_switches" in line]

    def start(self, *options, **popen):
        """Starts the daemon, in the foreground so that its log and exit status can be seen."""
        self.options = options
        if ENGINE and not any(option.startswith("engine=") for option in options):
            options = (*options, f"engine={ENGINE}")
        arguments = [argument for option in options for argument in ("-o", option)]
        with open(self.log_path, "ab") as log:
            self.daemon = subprocess.Popen(
                [BUILD / "crcfs", "-f", *arguments, self.source, self.mnt], stderr=log, **popen)

    def mount(self, *options, **popen):
        self.start(*options, **popen)
        wait_until(lambda: is_mounted(self.mnt) or self.daemon.poll() is not None, "the mount")
        assert self.daemon.poll() is None, self.log
        return self

    def unmount(self, status=0):
        unmount(self.mnt)
        daemon, self.daemon = self.daemon, None
        assert daemon.wait(TIMEOUT) == status and "Sanitizer" not in self.log, self.log

    def remount(self, *options):
        """Also empties the kernel's cache, which would hide the daemon's mistakes."""
        self.unmount()
        return self.mount(*(options or self.options))

    def kill(self):
        self.daemon.send_signal(signal.SIGKILL)
        self.daemon.wait()
        self.daemon = None
        if is_mounted(self.mnt):
            unmount(self.mnt, lazy=True)

    def close(self):
        try:
            if self.daemon and self.daemon.poll() is None and is_mounted(self.mnt):
                self.unmount()
            assert not self.daemon, f"the daemon died:\n{self.log}"
        finally:
            if self.daemon:
                self.kill()

    def write(self, name, data):
        """Writes a file through the mount, and returns its content. `data` may be a size."""
        data = oracle.noise(data, seed=str(name)) if isinstance(data, int) else data
        (self.mnt / name).parent.mkdir(parents=True, exist_ok=True)
        (self.mnt / name).write_bytes(data)
        return data

    def verify(self, *args, path=None, **options):
        engine = ["--engine", ENGINE] if ENGINE else []
        return report("crcfs-verify", *engine, *args, path or self.source, **options)

    def ctl(self, command, *args, path=None):
        return report("crcfs-ctl", command, *args, path or self.source)

    def set(self, *settings):
        return report("crcfs-ctl", "set", self.source, *settings)

    @property
    def status(self):
        [event] = self.ctl("status").events
        return event

    def assert_clean(self):
        result = self.verify()
        assert (result.status, result.findings) == (0, {}), result
        return result

    def assert_holds(self, files):
        """After a remount, each name has this content and its sum, and a scrub finds nothing."""
        self.remount()
        for name, data in files.items():
            assert xattr(self.mnt / name) == oracle.crc32(data), name
            assert (self.mnt / name).read_bytes() == data, name
        self.assert_clean()

    def sql(self, query, *parameters):
        with contextlib.closing(sqlite3.connect(self.catalog)) as db, db:
            return db.execute(query, parameters).fetchall()

    @property
    def stats(self):
        return json.loads(xattr(self.mnt, "user.crcfs.stats"))
