"""Memory, time per file and the catalog's size, with a million files and a terabyte."""

import ctypes
import os
import signal
import subprocess
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import pytest

from bench.results import Result
from harness import oracle
from harness.volume import BUILD, cpu_seconds, read_at, rot, xattr

MIB, GIB, TIB = 1 << 20, 1 << 30, 1 << 40
BASE_MEMORY, MEMORY_PER_INODE = 128 * MIB, 300
CATALOG_PER_FILE, CATALOG_PER_BYTE = 250, 0.00015
FILE_SIZE, DIRECTORY = 1000, 1000  # bytes in a file, and files in a directory
MANY = int(os.environ.get("CRCFS_SCALE_FILES", 1_000_000))  # a multiple of ten directories
FEW = MANY // 10
FAN_UNLIMITED_MARKS, FAN_MARK_ADD, FAN_MODIFY = 0x20, 1, ctypes.c_uint64(2)


def name_of(number):
    return f"{number // 100_000}/{number // DIRECTORY:04}/IMG_{number:08}.jpeg"


def content_of(number):
    return b"%09d\n" % number * (FILE_SIZE // 10)


def make_files(root, numbers):
    for number in numbers:
        path = f"{root}/{name_of(number)}"
        if number % DIRECTORY == 0:
            os.makedirs(os.path.dirname(path))
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        os.write(fd, content_of(number))
        os.close(fd)


def read_files(root, numbers):
    for number in numbers:
        fd = os.open(f"{root}/{name_of(number)}", os.O_RDONLY)
        assert os.read(fd, 2 * FILE_SIZE) == content_of(number)
        os.close(fd)


def catalog_size(volume):
    """The database with its log. The ballast beside them does not grow with the volume."""
    paths = (Path(f"{volume.catalog}{suffix}") for suffix in ("", "-wal"))
    return sum(path.stat().st_size for path in paths if path.exists())


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def start_measuring(*command):
    # A child of this process would start with this process's peak.
    return subprocess.Popen(["time", "-f", "%U %S %M", *command], text=True, process_group=0,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def measurement(process):
    """Waits for its success. Returns its output, its CPU seconds and its peak memory."""
    output, errors = process.communicate()
    assert process.returncode == 0, (output, errors)
    user, system, memory = errors.split()[-3:]
    return output, float(user) + float(system), int(memory) * 1024


def measured(*command):
    return measurement(start_measuring(*command))


class Cost(NamedTuple):
    """Of one step, on one volume."""

    seconds: float  # of CPU
    memory: int


def unmount_with_cost(volume):
    cost = Cost(cpu_seconds(volume.daemon), peak_memory(volume.daemon))
    volume.unmount()
    return cost


def use_in_turn(action, large, smalls):
    """Does a directory of a small volume, then one of the large, and so on through all of them."""
    small_costs = []
    large.mount("nopoll")  # time spent polling would hide growth in the work
    for index, small in enumerate(smalls):
        small.mount("nopoll")
        for start in range(0, FEW, DIRECTORY):
            for volume, first in (small, start), (large, index * FEW + start):
                action(volume.mnt, range(first, first + DIRECTORY))
        small_costs.append(unmount_with_cost(small))
    return unmount_with_cost(large), small_costs


def start_scrub(volume):
    return start_measuring(BUILD / "crcfs-verify", "--json", volume.source)


def cost_of_scrub(scrub, count):
    output, *cost = measurement(scrub)
    assert f'"ok":{count},' in output
    return Cost(*cost)


def scrub_in_turn(large, smalls):
    """The large scrub is paused during each small one, and then runs for as long as that took."""
    small_costs, scrub = [], start_scrub(large)
    for small in smalls:
        os.killpg(scrub.pid, signal.SIGSTOP)
        started = time.monotonic()
        try:
            small_costs.append(cost_of_scrub(start_scrub(small), FEW))
        finally:
            os.killpg(scrub.pid, signal.SIGCONT)
        time.sleep(time.monotonic() - started)
    return cost_of_scrub(scrub, MANY), small_costs


def memory_with_all_held(volume, count):
    """The daemon's peak with every inode in the kernel, which a watch keeps from evicting it."""
    libc = ctypes.CDLL(None)
    watcher = libc.fanotify_init(FAN_UNLIMITED_MARKS, os.O_RDONLY)
    volume.mount()
    try:
        for number in range(count):
            path = os.fsencode(f"{volume.mnt}/{name_of(number)}")
            assert libc.fanotify_mark(watcher, FAN_MARK_ADD, FAN_MODIFY, -1, path) == 0
        return peak_memory(volume.daemon)
    finally:
        os.close(watcher)
        volume.unmount()


def show(title, few, many):
    print(f"{title}: {few:.1f} and {many:.1f}, {many / few:.2f} times")
    Result(title, "many", "few", {"few": few, "many": many}, [many / few]).record()


def roomy(disks, volumes, count):
    disk = disks("ext4", size=16 * GIB, mkfs=["-N", str(count * 5 // 4)])
    return volumes(f"on-{disk.path.name}", source=disk.path / "source")


@pytest.mark.soak
@pytest.mark.root
def test_a_million_files_cost_no_more_each_than_a_hundred_thousand(disks, volumes):
    """One volume of a million, beside ten of a hundred thousand. They take turns, so both sides do
    the same work in the same minutes, and a change in the machine's speed falls on both."""
    large = roomy(disks, volumes, MANY)
    smalls = [roomy(disks, volumes, FEW) for _ in range(MANY // FEW)]
    steps = {"make": use_in_turn(make_files, large, smalls),
             "read": use_in_turn(read_files, large, smalls),
             "scrub": scrub_in_turn(large, smalls)}
    held = memory_with_all_held(smalls[0], FEW), memory_with_all_held(large, MANY)

    print(f"\nVolumes of {FEW:,} files, and then one of {MANY:,}")
    growth = {}
    for step, (many, tenths) in steps.items():
        few = Cost(sum(cost.seconds for cost in tenths), max(cost.memory for cost in tenths))
        growth[step] = many.seconds / few.seconds
        show(f"{step}, µs of CPU a file", few.seconds / MANY * 1e6, many.seconds / MANY * 1e6)
        show(f"{step}, MiB", few.memory / MIB, many.memory / MIB)
        for cost, count in (few, FEW), (many, MANY):
            assert cost.memory < BASE_MEMORY + (0 if step == "scrub" else MEMORY_PER_INODE * count)
    catalogs = catalog_size(smalls[0]) / FEW, catalog_size(large) / MANY
    show("catalog, bytes for each file", *catalogs)
    show("every inode held, MiB", *(memory / MIB for memory in held))

    assert {step: times for step, times in growth.items() if times > 1.3} == {}
    assert max(catalogs) < CATALOG_PER_FILE + CATALOG_PER_BYTE * FILE_SIZE
    assert held[1] < BASE_MEMORY + MEMORY_PER_INODE * MANY


@pytest.mark.soak
@pytest.mark.root
def test_sql_finds_one_path_among_half_a_million_in_a_second(disks, volumes):
    volume = roomy(disks, volumes, 500_000)
    make_files(volume.source, range(500_000))
    _, _, memory = measured(BUILD / "crcfs-verify", "--init", "-q", volume.source)
    assert memory < BASE_MEMORY
    for view in "file_sums", "segment_sums":
        query = f"SELECT crc32 FROM {view} WHERE path = '{name_of(456_789)}'"
        output, seconds, _ = measured("sqlite3", volume.catalog, query)
        print(f"\n{view}: {seconds:.2f} s of CPU")
        assert output.strip() == oracle.crc32(content_of(456_789))
        assert seconds < 1


@pytest.mark.soak
def test_sums_of_large_files_take_little_of_the_catalog_and_of_memory(volume):
    volume.unmount()
    empty = catalog_size(volume)
    volume.mount()
    block = oracle.noise(MIB)
    with open(volume.mnt / "large", "wb") as file:
        for _ in range(8 * 1024):
            file.write(block)
    memory = peak_memory(volume.daemon)
    volume.unmount()
    share = (catalog_size(volume) - empty) / (8 * GIB)
    print(f"\n8 GiB: catalog {share:.4%}, daemon {memory / MIB:.1f} MiB")
    assert share < CATALOG_PER_BYTE and memory < BASE_MEMORY


def test_the_catalog_takes_under_250_bytes_for_each_file(volume):
    volume.unmount()
    empty = catalog_size(volume)
    make_files(volume.mount().mnt, range(2000))
    volume.unmount()
    assert volume.assert_clean().summary["ok"] == 2000
    assert catalog_size(volume) - empty < 2000 * CATALOG_PER_FILE


BLOCKS = {offset: oracle.noise(5000, offset) for offset in (0, 5 * GIB - 77, TIB - 5000)}


def sum_of_sparse_terabyte():
    """By zlib's own arithmetic, which Python's module does not offer."""
    combine = ctypes.CDLL("libz.so.1").crc32_combine64
    combine.argtypes = ctypes.c_ulong, ctypes.c_ulong, ctypes.c_int64
    combine.restype = ctypes.c_ulong
    ones, value, end = 0xFFFFFFFF, 0, 0
    for offset, data in BLOCKS.items():
        value = zlib.crc32(data, combine(value ^ ones, 0, offset - end) ^ ones)
        end = offset + len(data)
    return f"{value:08x}"


def make_sparse_terabyte(path):
    with open(path, "wb", buffering=0) as file:
        for offset, data in BLOCKS.items():
            os.pwrite(file.fileno(), data, offset)


def test_a_sparse_terabyte_is_summed_scrubbed_and_copied_without_reading_its_holes(volume):
    make_sparse_terabyte(volume.mnt / "written")
    make_sparse_terabyte(volume.source / "found")
    subprocess.run(["cp", volume.mnt / "written", volume.mnt / "copy"], check=True, timeout=60)
    volume.remount()
    for name in "written", "found", "copy":
        assert xattr(volume.mnt / name) == sum_of_sparse_terabyte()
        assert (volume.source / name).stat().st_blocks * 512 < MIB
        for offset, data in BLOCKS.items():
            assert read_at(volume.mnt / name, offset, len(data)) == data
    summary = volume.assert_clean().summary
    assert summary["bytes"] == 3 * TIB
    assert summary["cpu_bytes"] + summary["gpu_bytes"] < 16 * MIB
    volume.unmount()
    assert catalog_size(volume) < MIB

    rot(volume.source / "copy", 700 * GIB)
    assert volume.verify().ranges("copy") == [(700 * GIB, oracle.SEGMENT)]


@pytest.mark.soak
def test_a_sparse_terabyte_takes_little_memory_and_time(volume):
    make_sparse_terabyte(volume.mnt / "sparse")
    assert xattr(volume.mnt / "sparse") == sum_of_sparse_terabyte()
    daemon = peak_memory(volume.daemon)
    volume.unmount()
    _, seconds, scrub = measured(BUILD / "crcfs-verify", volume.source)
    print(f"\n1 TiB: daemon {daemon / MIB:.1f} MiB, scrub {scrub / MIB:.1f} MiB and "
          f"{seconds:.2f} s of CPU, catalog {catalog_size(volume)} bytes")
    assert max(daemon, scrub) < BASE_MEMORY and seconds < 5
