"""The benchmark of the mount and the scrub. Each row runs crcfs and its peers in turn.

Usage: volumes.py [PART...], from: streams trees clients disk scrubs attribute growth starved
healing room archives exporting gpu. BENCH_ROUNDS sets the rounds, and BENCH_DISK a directory on the
disk to measure (by default, the temporary one).
"""

import json
import os
import resource
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

from fixity import archives, exporting
from growth import growth, starved
from harness.volume import BUILD, run, xattr
from measure import (DISK, GIB, MIB, TMPFS, call, compare, crc_of_blocks, installed, new_volume,
                     read_file, seconds, write_file)
from mounts import CRCFS, TREE, clients, disk, mounted, streams, trees
from parity import healing, room


def read_directly(path):
    """In bytes a second."""
    output = call("fio", "--name=bench", f"--filename={path}", "--rw=read", "--invalidate=0",
                  "--output-format=json", "--bs=1M", "--direct=1", "--ioengine=libaio",
                  "--iodepth=16", "--readonly")
    return json.loads(output)["jobs"][0]["read"]["bw_bytes"]


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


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
            compare("Scrub of one large file from the disk", "GB/s", {
                "crcfs-verify": lambda: size / seconds(scrub, volume) / 1e9,
                "fio, O_DIRECT, depth 16": lambda: read_directly(path) / 1e9})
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

    with new_volume(DISK) as volume, mounted(volume, CRCFS):
        root = volume.mnt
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
                mounted(volume, [*CRCFS, "-o", f"engine={engine},threads=1"]):
            paths = [volume.mnt / str(index) for index in range(count)]
            list(pool.map(write_file, paths, [size] * count))
            return count * size / seconds(lambda: list(pool.map(read_file, paths))) / 1e9

    compare("12 streams reading through a mount with threads=1", "GB/s", {
        engine: lambda engine=engine: many_streams(engine) for engine in ("auto", "gpu", "cpu")})


if __name__ == "__main__":
    PARTS = {part.__name__: part
             for part in (streams, trees, clients, disk, scrubs, attribute, growth, starved,
                          healing, room, archives, exporting, gpu)}
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
