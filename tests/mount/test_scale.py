"""Memory, time per file and the catalog's size, with a million files and a terabyte."""

import ctypes
import os
import subprocess
import time
import zlib
from pathlib import Path

import pytest

from harness import oracle
from harness.volume import BUILD, cpu_seconds, read_at, rot, xattr

MIB, GIB, TIB = 1 << 20, 1 << 30, 1 << 40
BASE_MEMORY, MEMORY_PER_INODE = 128 * MIB, 300
CATALOG_PER_FILE, CATALOG_PER_BYTE = 250, 0.00015
FILE_SIZE = 1000
FAN_UNLIMITED_MARKS, FAN_MARK_ADD, FAN_MODIFY = 0x20, 1, ctypes.c_uint64(2)


def name_of(number):
    return f"{number // 100_000}/{number // 1000:04}/IMG_{number:08}.jpeg"


def content_of(number):
    return b"%09d\n" % number * (FILE_SIZE // 10)


def make_files(root, numbers):
    for number in numbers:
        path = f"{root}/{name_of(number)}"
        if number % 1000 == 0:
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


def measured(*command):
    """Runs a command to success. Returns its output, its CPU seconds and its peak memory."""
    # A child of this process would start with this process's peak.
    result = subprocess.run(["time", "-f", "%U %S %M", *command], capture_output=True, text=True)
    assert result.returncode == 0, result
    user, system, memory = result.stderr.split()[-3:]
    return result.stdout, float(user) + float(system), int(memory) * 1024


def survey(volume, count):
    """Makes, reads and scrubs `count` files. Returns the CPU time per file of each step."""
    costs = {}
    for step, action in ("make", make_files), ("read", read_files):
        volume.mount("nopoll")  # time spent polling would hide growth in the work
        started = time.monotonic()
        action(volume.mnt, range(count))
        costs[step], memory = cpu_seconds(volume.daemon) / count, peak_memory(volume.daemon)
        print(f"\n{count} files, {step}: {costs[step] * 1e6:.0f} us of the daemon's CPU each, "
              f"{time.monotonic() - started:.0f} s in all, {memory / MIB:.1f} MiB")
        assert memory < BASE_MEMORY + MEMORY_PER_INODE * count
        volume.unmount()

    output, seconds, memory = measured(BUILD / "crcfs-verify", "--json", volume.source)
    costs["scrub"] = seconds / count
    print(f"{count} files, scrub: {costs['scrub'] * 1e6:.0f} us of CPU each, "
          f"{memory / MIB:.1f} MiB; catalog {catalog_size(volume) / count:.0f} bytes each")
    assert f'"ok":{count},' in output
    assert memory < BASE_MEMORY
    assert catalog_size(volume) < count * (CATALOG_PER_FILE + CATALOG_PER_BYTE * FILE_SIZE)
    return costs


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


def roomy(disks, volumes, count):
    disk = disks("ext4", size=16 * GIB, mkfs=["-N", str(count * 5 // 4)])
    return volumes(f"volume-{count}", source=disk.path / "source")


@pytest.mark.soak
@pytest.mark.root
def test_a_million_files_cost_no_more_each_than_a_hundred_thousand(disks, volumes):
    few = survey(roomy(disks, volumes, 100_000), 100_000)
    volume = roomy(disks, volumes, 1_000_000)
    many = survey(volume, 1_000_000)
    assert {step: many[step] / few[step] for step in few if many[step] > 1.3 * few[step]} == {}

    memory = memory_with_all_held(volume, 1_000_000)
    print(f"with every inode held: {memory / MIB:.1f} MiB")
    assert memory < BASE_MEMORY + MEMORY_PER_INODE * 1_000_000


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
