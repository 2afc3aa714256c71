"""Timing, rounds and rows, for the benchmarks of volumes."""

import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
import time
import zlib

from bench.results import Result, spread
from harness import oracle
from harness.volume import Volume

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 5))
DISK = os.environ.get("BENCH_DISK", tempfile.gettempdir())
TMPFS = "/dev/shm"
MIB, GIB = 1 << 20, 1 << 30
BLOCK = oracle.noise(MIB)


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def seconds(action, *arguments, **options):
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def show(title, unit, samples, best=max):
    """`samples` has a list of rounds for each contender, ours first."""
    (ours, our_rounds), *peers = samples.items()
    print(f"\n{title}, {unit}")
    for name, rounds in samples.items():
        print(f"  {name:24} {statistics.median(rounds):9.3f}"
              f"   ({min(rounds):.3f} to {max(rounds):.3f})")
    if peers:
        peer, peer_rounds = best(peers, key=lambda item: statistics.median(item[1]))
        ratios = [a / b if best is max else b / a for a, b in zip(our_rounds, peer_rounds)]
        print(f"  {ours} is {statistics.median(ratios):.2f}x as good as {peer}"
              f" ({min(ratios):.2f} to {max(ratios):.2f})", flush=True)
        medians = {name: statistics.median(rounds) for name, rounds in samples.items()}
        Result(title, ours, peer, medians, spread(ratios)).record()


def compare(title, unit, contenders, best=max):
    rounds = [[measure() for measure in contenders.values()] for _ in range(ROUNDS)]
    show(title, unit, dict(zip(contenders, zip(*rounds))), best)


@contextlib.contextmanager
def new_volume(parent):
    with tempfile.TemporaryDirectory(dir=parent, prefix="crcfs-bench-") as directory:
        yield Volume(directory)


def installed(program, package=None):
    if not shutil.which(program):
        print(f"{program} is absent: apt-get install {package or program}")
    return shutil.which(program)


def write_file(path, size):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    for _ in range(size // MIB):
        os.write(fd, BLOCK)
    os.close(fd)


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


def touch_memory(size):
    """A virtual machine's host takes back free pages. Their first use then outweighs the work."""
    with tempfile.NamedTemporaryFile(dir=TMPFS) as file:
        write_file(file.name, size)
