"""The benchmark of the mount and the scrub. Each row runs crcfs and its peers in turn.

Usage: volumes.py [PART...], from: streams trees clients scrubs attribute growth starved healing
archives gpu. BENCH_ROUNDS sets the rounds, and BENCH_DISK a directory on the disk to measure (by
default, the temporary one).
"""

import contextlib
import filecmp
import json
import os
import resource
import statistics
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fixity import archives
from growth import growth, starved
from harness.disks import Disk
from harness.volume import BUILD, run, unmount, xattr
from parity import healing
from measure import (BLOCK, DISK, GIB, MIB, ROUNDS, TMPFS, call, compare, installed, new_volume,
                     seconds, show, touch_memory, write_file)

TREE = Path("/usr/include")
PEER_MOUNTS = {"bindfs": ["--multithreaded"], "mergerfs": ["-o", "cache.files=off,minfreespace=0"]}


@contextlib.contextmanager
def mounted(volume, system, *options):
    """A fresh mount, so that the kernel has nothing of it cached. The store's cache stays warm."""
    if system == "no FUSE":
        yield volume.source
        return
    if system == "crcfs":
        volume.mount(*options)
    else:
        call(system, *PEER_MOUNTS[system], volume.source, volume.mnt)
    try:
        yield volume.mnt
    finally:
        volume.unmount() if system == "crcfs" else unmount(volume.mnt)


def compare_mounts(parent, workload, rows):
    """`workload` yields a figure for each of `rows`: (title, unit, best)."""
    systems = ["crcfs", *filter(installed, PEER_MOUNTS)]
    results = {system: [] for system in systems}
    for _ in range(ROUNDS):
        for system in systems:
            with new_volume(parent) as volume:
                results[system].append(list(workload(volume, system)))
    for index, (title, unit, best) in enumerate(rows):
        show(title, unit, {system: [figures[index] for figures in rounds]
                           for system, rounds in results.items()}, best)


def read_file(path):
    buffer = bytearray(MIB)
    with open(path, "rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
    assert buffer == BLOCK


def crc_of_blocks(size):
    crc = 0
    for _ in range(size // MIB):
        crc = zlib.crc32(BLOCK, crc)
    return f"{crc:08x}"


def fio(path, pattern, *options):
    output = call("fio", "--name=bench", f"--filename={path}", f"--rw={pattern}", "--invalidate=0",
                  "--output-format=json", *options)
    return json.loads(output)["jobs"][0]["write" if "write" in pattern else "read"]


def streams():
    size = GIB // 2
    expected = crc_of_blocks(size)
    patterns = ["randread", "randwrite"] if installed("fio") else []

    def workload(volume, system):
        for options in (), ("direct_writes",):
            with mounted(volume, system, *options) as root:
                (root / "file").unlink(missing_ok=True)
                touch_memory(3 * size)
                yield size / seconds(write_file, root / "file", size) / 1e9
                assert system != "crcfs" or xattr(root / "file") == expected
        with mounted(volume, system) as root:
            touch_memory(2 * size)
            yield size / seconds(read_file, root / "file") / 1e9
        for pattern in patterns:
            with mounted(volume, system) as root:
                touch_memory(size)
                yield fio(root / "file", pattern, "--bs=4k", "--number_ios=15000")["iops"] / 1e3

    compare_mounts(TMPFS, workload, [
        ("Sequential 1 MiB writes, tmpfs", "GB/s", max),
        ("Sequential 1 MiB writes, crcfs with direct_writes, tmpfs", "GB/s", max),
        ("Sequential 1 MiB reads, tmpfs", "GB/s", max),
        *((f"4 KiB {pattern}, tmpfs", "thousands a second", max) for pattern in patterns)])

    with new_volume(TMPFS) as volume, mounted(volume, "crcfs") as root:
        write_file(root / "file", size)
        read_file(root / "file")
        compare("Reading again from the kernel's cache", "GB/s", {
            "crcfs": lambda: size / seconds(read_file, root / "file") / 1e9,
            "no FUSE": lambda: size / seconds(read_file, volume.source / "file") / 1e9})


@contextlib.contextmanager
def ext4_image():
    """The disk's own file system may be any, or lack the journal on which bulk work leans."""
    with tempfile.TemporaryDirectory(dir=DISK, prefix="crcfs-bench-") as directory, \
            contextlib.closing(Disk(Path(directory) / "ext4", "ext4", 4 * GIB)) as disk:
        yield disk.path


@contextlib.contextmanager
def untar_command():
    with tempfile.NamedTemporaryFile(dir=TMPFS) as archive:
        call("tar", "-cf", archive.name, "-C", TREE.parent, TREE.name)
        yield f"tar -xf {archive.name}"


def trees():
    with untar_command() as untar:
        steps = {"Untar": untar,
                 "Read all": f"tar -cf - {TREE.name} | cat >/dev/null",
                 "Overwrite by cp -r": f"cp -r {TREE} .", "rm -r": f"rm -r {TREE.name}"}

        def workload(volume, system):
            for command in steps.values():
                call("sync", "-f", volume.source)
                with mounted(volume, system) as root:
                    yield seconds(call, "sh", "-c", command, cwd=root)
                    copy = root / TREE.name / "stdio.h"
                    assert command.startswith("rm") or filecmp.cmp(copy, TREE / "stdio.h", False)

        def compare_on(parent, store):
            compare_mounts(parent, workload,
                           [(f"{step}, {TREE}, {store}", "seconds", min) for step in steps])

        compare_on(TMPFS, "tmpfs")
        if os.geteuid() == 0:
            with ext4_image() as image:
                compare_on(image, "ext4 in an image")
        else:
            print("\nTrees on ext4 in an image: not measured, as that needs root")
        compare_on(DISK, "the disk of " + DISK)


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def clients():
    """What polling gains and costs with one program, and the case in which it has no part."""
    def untar_in(place):
        call("sh", "-c", untar, cwd=place)

    def alone(*options):
        with new_volume(TMPFS) as volume:
            with mounted(volume, "crcfs", *options) as root:
                elapsed = seconds(untar_in, root)
                without_daemon = children_cpu_seconds()
            return elapsed, children_cpu_seconds() - without_daemon

    def together(volume, system, count=4):
        with mounted(volume, system) as root, ThreadPoolExecutor(count) as pool:
            places = [tempfile.mkdtemp(dir=root) for _ in range(count)]
            yield seconds(lambda: list(pool.map(untar_in, places)))

    with untar_command() as untar:
        polled, unpolled = zip(*((alone(), alone("nopoll")) for _ in range(ROUNDS)))
        for index, unit in enumerate(["seconds", "the daemon's CPU seconds"]):
            show(f"Untar, {TREE}, tmpfs", unit, {
                "crcfs": [figures[index] for figures in polled],
                "nopoll": [figures[index] for figures in unpolled]}, min)
        compare_mounts(TMPFS, together, [(f"Four untars at once, {TREE}, tmpfs", "seconds", min)])


def scrub(volume, *options):
    call(BUILD / "crcfs-verify", "-q", *options, volume.source)


def scrubs():
    size = 2 * GIB
    with new_volume(DISK) as volume:
        path = volume.source / "file"
        write_file(path, size)
        scrub(volume, "--init", "--cached")
        assert volume.sql("SELECT crc32 FROM file_sums") == [(crc_of_blocks(size),)]
        if installed("fio"):
            direct = "--bs=1M", "--direct=1", "--ioengine=libaio", "--iodepth=16", "--readonly"
            compare("Scrub of one large file from the disk", "GB/s", {
                "crcfs-verify": lambda: size / seconds(scrub, volume) / 1e9,
                "fio, O_DIRECT, depth 16": lambda: fio(path, "read", *direct)["bw_bytes"] / 1e9})
        if installed("xxhsum", "xxhash"):
            read_file(path)
            compare("Scrub of one large cached file", "GB/s", {
                "crcfs-verify --cached": lambda: size / seconds(scrub, volume, "--cached") / 1e9,
                "xxhsum -H3": lambda: size / seconds(call, "xxhsum", "-q", "-H3", path) / 1e9})

    if installed("rhash"):
        with new_volume(DISK) as volume:
            call("cp", "-a", TREE, volume.source)
            call("find", volume.source, "-type", "l", "-delete")  # rhash would follow them
            scrub(volume, "--init", "--cached")
            compare(f"Scrub of cached small files, {TREE}", "seconds", {
                "crcfs-verify --cached": lambda: seconds(scrub, volume, "--cached"),
                "rhash --crc32": lambda: seconds(call, "rhash", "--crc32", "-r",
                                                 volume.source / TREE.name)}, min)


def attribute():
    def after_small_writes(path):
        times = []
        with open(path, "r+b", buffering=0) as file:
            for step in range(200):
                os.pwrite(file.fileno(), b"small", step * 1_000_000_007 % (path.stat().st_size - 5))
                times.append(seconds(xattr, path))
        return statistics.median(times) * 1e6

    with new_volume(DISK) as volume, mounted(volume, "crcfs") as root:
        write_file(root / "large", 10 * GIB)
        write_file(root / "small", MIB)
        compare("user.crc32 after a small write", "microseconds", {
            "10 GiB file": lambda: after_small_writes(root / "large"),
            "1 MiB file": lambda: after_small_writes(root / "small")}, min)


def gpu():
    if run("crcfs-sum", "--engine", "gpu", __file__).returncode:
        print("\nScrubs and mounts on the GPU: not measured, as there is none")
        return

    def cpu_seconds(*arguments):
        before = children_cpu_seconds()
        scrub(*arguments)
        return children_cpu_seconds() - before

    size = 16 * GIB
    with new_volume(DISK) as volume:
        write_file(volume.source / "file", size)
        scrub(volume, "--init")
        compare("Scrub from the disk", "CPU seconds per GB", {
            engine: lambda engine=engine: cpu_seconds(volume, "--engine", engine) / size * 1e9
            for engine in ("gpu", "cpu")}, min)

    def many_streams(engine, count=12, size=GIB):
        with new_volume(TMPFS) as volume, ThreadPoolExecutor(count) as pool, \
                mounted(volume, "crcfs", f"engine={engine}", "threads=1") as root:
            paths = [root / str(index) for index in range(count)]
            list(pool.map(write_file, paths, [size] * count))
            return count * size / seconds(lambda: list(pool.map(read_file, paths))) / 1e9

    compare("12 streams reading through a mount with threads=1", "GB/s", {
        engine: lambda engine=engine: many_streams(engine) for engine in ("auto", "gpu", "cpu")})


if __name__ == "__main__":
    PARTS = {part.__name__: part
             for part in (streams, trees, clients, scrubs, attribute, growth, starved, healing,
                          archives, gpu)}
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
