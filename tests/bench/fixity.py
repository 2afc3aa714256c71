"""Part of volumes.py: digests and manifests, on cached files, beside the programs that archives
use."""

import contextlib
import os
import random
import subprocess
import tempfile
from pathlib import Path

from harness.volume import BUILD, xattr
from measure import (BLOCK, DISK, GIB, MIB, TMPFS, call, compare, installed, new_volume, seconds,
                     touch_memory, write_file)

TWO_CORES = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]


def make_headers(tree):
    call("cp", "-a", "/usr/include", tree)
    call("find", tree, "-type", "l", "-delete")  # rhash would follow them


def make_photos(tree):
    chance = random.Random(1)
    for number in range(250):
        path = tree / str(number // 50) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((BLOCK * 7)[:chance.randrange(MIB, 7 * MIB)])


@contextlib.contextmanager
def tree_of(make):
    with tempfile.TemporaryDirectory(dir=DISK, prefix="crcfs-bench-") as directory:
        tree = Path(directory) / "tree"
        make(tree)
        os.sync()
        sizes = [path.stat().st_size for path in tree.rglob("*") if path.is_file()]
        name = make.__name__.removeprefix("make_")
        yield tree, f"{name}, {len(sizes):,} files, {sum(sizes) / MIB:,.0f} MiB"


def one_file():
    with tempfile.NamedTemporaryFile(dir=DISK) as file:
        write_file(file.name, 2 * GIB)
        os.sync()
        compare("SHA-256 of one cached file of 2 GiB", "GB/s", {
            name: lambda command=command: 2 * GIB / seconds(call, *command, file.name) / 1e9
            for name, command in [("crcfs-sum", [BUILD / "crcfs-sum", "-a", "sha256"]),
                                  ("openssl dgst", ["openssl", "dgst", "-sha256"])]})


def checking(tree, label):
    sums, known = tree.with_name("SHA256SUMS"), tree.with_name("known")
    sums.write_bytes(call("rhash", "--sha256", "-r", ".", cwd=tree))
    known.write_bytes(call("hashdeep", "-c", "sha256", "-l", "-r", ".", cwd=tree))
    commands = {
        "crcfs-verify --manifest": [BUILD / "crcfs-verify", "-q", "--cached", "--manifest", sums,
                                    "."],
        "sha256sum -c": ["sha256sum", "--quiet", "-c", sums],
        "rhash -c": ["rhash", "--sha256", "--skip-ok", "-c", sums],
        "hashdeep -j2": ["hashdeep", "-j2", "-c", "sha256", "-a", "-k", known, "-l", "-r", "."]}
    compare(f"Checking a SHA-256 list on two cores: {label}", "seconds", {
        name: lambda command=command: seconds(call, *TWO_CORES, *command, cwd=tree)
        for name, command in commands.items()}, min)


def copying(tree, label):
    def timed(volume, then=lambda: None):
        touch_memory(2 * GIB)
        return seconds(call, "cp", "-r", tree, volume.mnt) + seconds(then)

    def with_digests():
        """The clock stops at the digest of a file that is written after them all. An export, which
        reads nothing, then fails unless each has its own."""
        with new_volume(DISK) as volume, contextlib.closing(volume.mount("digests=sha256")):
            elapsed = timed(volume, lambda: volume.write("last", 1) and
                            xattr(volume.mnt / "last", "user.sha256"))
            call(BUILD / "crcfs-ctl", "export", "--sum", "sha256", volume.mnt)
        return elapsed

    def with_rhash(where):
        with new_volume(DISK) as volume, contextlib.closing(volume.mount()):
            return timed(volume, lambda: call("rhash", "--sha256", "-r",
                                              getattr(volume, where) / tree.name))

    for where, place in ("mnt", "the mount"), ("source", "the backing directory"):
        title = f"Copying in, until each SHA-256 is known: {label}; rhash reads {place}"
        compare(title, "seconds", {"digests=sha256": with_digests,
                                   "none, then rhash": lambda: with_rhash(where)}, min)


def exporting():
    """The files are cut down to nothing once they have sums, so an export that read any would
    fail."""
    print("\nExport of SHA-256 lines from an unmounted volume, tmpfs")
    for count in 10_000, 250_000, 1_000_000:
        with new_volume(TMPFS) as volume:
            paths = [volume.source / str(number // 1000) / str(number) for number in range(count)]
            for path in paths:
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(b"x")
            call(BUILD / "crcfs-verify", "-q", "--init", "--digests=sha256", volume.source)
            for path in paths:
                os.truncate(path, 0)
            result = subprocess.run(["/usr/bin/time", "-f", "%e %M", BUILD / "crcfs-ctl", "export",
                                     "--sum", "sha256", volume.source],
                                    capture_output=True, check=True)
            elapsed, peak = result.stderr.split()
            assert result.stdout.count(b"\n") == count
            print(f"  {count:9,} files   {float(elapsed):6.2f} s",
                  f"  {int(peak) / 1024:5.1f} MiB at most", flush=True)


def archives():
    if not all([installed(program) for program in ("openssl", "rhash", "hashdeep", "time")]):
        return
    one_file()
    for make in make_headers, make_photos:
        with tree_of(make) as (tree, label):
            checking(tree, label)
            copying(tree, label)
