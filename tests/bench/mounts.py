"""The mount beside bindfs and mergerfs, which check nothing: rates, and the daemons' CPU time."""

import contextlib
import filecmp
import json
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, NamedTuple

from bench.results import Result, spread
from harness.disks import Disk
from harness.volume import BUILD, cpu_seconds, unmount, wait_until, xattr
from measure import (DISK, GIB, MIB, ROUNDS, TMPFS, call, compare, crc_of_blocks, installed,
                     new_volume, read_file, seconds, touch_memory, write_file)

TREE = Path("/usr/include")
SIZE = GIB // 2
REQUESTS = 15000

CRCFS = [BUILD / "crcfs", "-f"]
OURS = {"crcfs": CRCFS}
PEERS = {"bindfs": ["bindfs", "-f", "--multithreaded"],
         "mergerfs": ["mergerfs", "-f", "-o", "cache.files=off,use_ino,minfreespace=0"]}
DIRECT = {"direct_writes": [*CRCFS, "-o", "direct_writes"]}

# The other ways in which crcfs can wait for requests. A user's mount has the first by default.
LISTENERS = {"no CAP_SYS_NICE": ["setpriv", "--bounding-set=-sys_nice", *CRCFS],
             "nopoll": [*CRCFS, "-o", "nopoll"]}


class Step(NamedTuple):
    title: str
    work: Callable  # given the mountpoint, returns the seconds that it took
    operations: int
    operation: str
    memory: int  # that it will use for the first time
    also: dict = {}  # further contenders, for this step alone


@contextlib.contextmanager
def mounted(volume, command):
    """A fresh mount, so that the kernel has nothing of it cached. The store's cache stays warm."""
    with open(volume.log_path, "ab") as log:
        daemon = subprocess.Popen([*command, volume.source, volume.mnt], stderr=log)
    wait_until(volume.mnt.is_mount, "the mount")
    try:
        yield daemon
    finally:
        unmount(volume.mnt)
        assert daemon.wait() == 0, volume.log


def measure(volume, command, step):
    call("sync", "-f", volume.source)
    with mounted(volume, command) as daemon:
        touch_memory(step.memory)
        before = cpu_seconds(daemon)
        try:
            return step.work(volume.mnt), cpu_seconds(daemon) - before
        except subprocess.CalledProcessError as error:
            raise SystemExit(f"{step.title} failed on {command}: {error}")


def report(step, store, samples):
    """`samples` has, for each contender, the elapsed and the CPU seconds of each round."""
    times = {name: [elapsed for elapsed, _ in rounds] for name, rounds in samples.items()}
    peer = min(times.keys() & PEERS, key=lambda name: statistics.median(times[name]), default=None)
    print(f"\n{step.title}, {store}: operations a second, and the daemon's CPU for each "
          f"({step.operation})")
    rates = {name: step.operations / statistics.median(rounds) for name, rounds in times.items()}
    cpu = {name: statistics.median(cpu for _, cpu in rounds) / step.operations * 1e6
           for name, rounds in samples.items()}
    for name in samples:
        line = f"  {name:16} {rates[name]:8.0f} {cpu[name]:8.0f} µs"
        if peer and name not in PEERS:
            ratio = spread([theirs / ours for ours, theirs in zip(times[name], times[peer])])
            line += "   {:.2f}x as good as {peer} ({:.2f} to {:.2f})".format(*ratio, peer=peer)
            Result(f"{step.title}, {store}", name, peer, rates, ratio, cpu).record()
        print(line, flush=True)


def compare_on(store, parent, steps, ours):
    """Each contender takes the steps on a volume of its own, and they take each in turn."""
    commands = {**ours, **{name: PEERS[name] for name in filter(installed, PEERS)}}
    samples = [{name: [] for name in {**commands, **step.also}} for step in steps]
    for _ in range(ROUNDS):
        with contextlib.ExitStack() as stack:
            volumes = {name: stack.enter_context(new_volume(parent)) for name in commands}
            for step, figures in zip(steps, samples):
                for name, command in commands.items():
                    figures[name].append(measure(volumes[name], command, step))
                for name, command in step.also.items():
                    with new_volume(parent) as volume:
                        figures[name].append(measure(volume, command, step))
    for step, figures in zip(steps, samples):
        report(step, store, figures)


def compare_on_each_store(steps):
    """The disk's own file system may be any, so ext4 is an image."""
    if os.geteuid() != 0:
        print("\nOn ext4, and with CAP_SYS_NICE: not measured, as those need root")
        compare_on("tmpfs", TMPFS, steps, OURS)
        return
    compare_on("tmpfs", TMPFS, steps, {**OURS, **LISTENERS})
    with tempfile.TemporaryDirectory(dir=DISK, prefix="crcfs-bench-") as directory, \
            contextlib.closing(Disk(Path(directory) / "ext4", "ext4", 6 * GIB)) as disk:
        compare_on("ext4", disk.path, steps, OURS)


def streams():
    expected = crc_of_blocks(SIZE)

    def write(root):
        elapsed = seconds(write_file, root / "file", SIZE)
        is_ours = any(root.parent.glob("*/.crcfs"))
        assert not is_ours or xattr(root / "file") == expected
        return elapsed

    def scattered(kind):
        def work(root):
            output = call("fio", "--name=bench", f"--filename={root / 'file'}", f"--rw=rand{kind}",
                          "--invalidate=0", "--output-format=json", "--bs=4k",
                          f"--number_ios={REQUESTS}")
            return REQUESTS / json.loads(output)["jobs"][0][kind]["iops"]
        return Step(f"Random 4 KiB {kind}s", work, REQUESTS, kind, SIZE)

    compare_on_each_store([
        Step("1 MiB writes", write, SIZE // MIB, "write", 3 * SIZE, DIRECT),
        Step("1 MiB reads", lambda root: seconds(read_file, root / "file"), SIZE // MIB, "read",
             2 * SIZE),
        *map(scattered, ["read", "write"] if installed("fio") else [])])

    with new_volume(TMPFS) as volume, mounted(volume, CRCFS):
        write_file(volume.mnt / "file", SIZE)
        read_file(volume.mnt / "file")
        compare("Reading again from the kernel's cache", "GB/s", {
            "crcfs": lambda: SIZE / seconds(read_file, volume.mnt / "file") / 1e9,
            "no FUSE": lambda: SIZE / seconds(read_file, volume.source / "file") / 1e9})


@contextlib.contextmanager
def tree_in_memory():
    """A directory with a copy of the tree and an archive of it; and how many entries that has."""
    with tempfile.TemporaryDirectory(dir=TMPFS, prefix="crcfs-bench-") as directory:
        call("cp", "-a", TREE, directory)
        names = call("tar", "-cvf", "archive", TREE.name, cwd=directory)
        yield Path(directory), len(names.splitlines())


def shell(command, root):
    elapsed = seconds(call, "sh", "-c", command, cwd=root)
    copy = root / TREE.name / "stdio.h"
    assert command.startswith("rm") or filecmp.cmp(copy, TREE / "stdio.h", False)
    return elapsed


@contextlib.contextmanager
def tree_steps():
    with tree_in_memory() as (home, entries):
        commands = {"Untar": f"tar -xf {home}/archive",
                    "Read all": f"tar -cf - {TREE.name} | cat >/dev/null",
                    "Overwrite by cp -r": f"cp -r {home / TREE.name} .",
                    "rm -r": f"rm -r {TREE.name}"}
        yield [Step(title, lambda root, command=command: shell(command, root), entries, "entry",
                    SIZE) for title, command in commands.items()]


def trees():
    with tree_steps() as steps:
        compare_on_each_store(steps)


def disk():
    """The same, on whatever file system BENCH_DISK has."""
    with tree_steps() as steps:
        compare_on(f"the disk of {DISK}", DISK, steps, OURS)


def clients(count=4):
    def together(root):
        places = [Path(tempfile.mkdtemp(dir=root)) for _ in range(count)]
        with ThreadPoolExecutor(count) as pool:
            return seconds(lambda: list(pool.map(shell, [untar] * count, places)))

    with tree_in_memory() as (home, entries):
        untar = f"tar -xf {home}/archive"
        compare_on_each_store(
            [Step(f"{count} untars at once", together, count * entries, "entry", 3 * SIZE)])
