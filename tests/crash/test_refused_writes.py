"""The kernel caches a write before it asks the daemon. What that refuses must not be read back."""

import errno
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import oracle
from harness.volume import TIMEOUT, fails_with, io_count, wait_until
from shim import FILES, WRITE

OLD = oracle.noise(100_000, "old")
PLACES = [(8192, 4096), (8200, 100), (4000, 20_000), (len(OLD) - 50, 100), (len(OLD), 5000),
          (2 * 65536, 8192)]


@pytest.fixture
def volume(unmounted, shim):
    unmounted.mount(env=shim.env).write("f", OLD)
    return unmounted


def refuse(shim, fd, offset, length):
    assert os.pread(fd, len(OLD), 0) == OLD
    shim.arm(errno.ENOSPC, WRITE | FILES, lasting=True)
    with fails_with(errno.ENOSPC):
        os.pwrite(fd, b"Z" * length, offset)
    shim.disarm()


@pytest.mark.parametrize("offset, length", PLACES)
def test_the_next_open_reads_none_of_it(volume, shim, offset, length):
    with open(volume.mnt / "f", "r+b") as file:
        refuse(shim, file.fileno(), offset, length)
        assert (volume.mnt / "f").read_bytes() == OLD


@pytest.mark.parametrize("offset, length", PLACES)
def test_an_open_file_loses_it_and_does_not_grow_over_it(volume, shim, offset, length):
    with open(volume.mnt / "f", "r+b") as file:
        fd = file.fileno()
        for _ in range(3):
            refuse(shim, fd, offset, length)
            wait_until(lambda: os.pread(fd, len(OLD), 0) == OLD, "the pages to go", timeout=15)
        os.pwrite(fd, b"end", 200_000)
        assert os.pread(fd, 300_000, 0) == OLD.ljust(200_000, b"\0") + b"end"


def test_a_mapping_that_could_not_be_written_back_is_not_read_by_the_next_open(volume, shim):
    with open(volume.mnt / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[8192:8200] = b"Z" * 8
        shim.arm(errno.ENOSPC, WRITE | FILES, lasting=True)
        with fails_with(errno.ENOSPC):
            mapped.flush()
        shim.disarm()
    assert (volume.mnt / "f").read_bytes() == OLD


def test_more_programs_than_threads_can_try_again_and_again(volume, shim):
    def insist(name):
        with open(volume.mnt / name, "r+b", buffering=0) as file:
            for _ in range(200):
                with fails_with(errno.ENOSPC):
                    os.pwrite(file.fileno(), b"Z", 5000)

    files = {f"f{number}": volume.write(f"f{number}", OLD) for number in range(40)}
    shim.arm(errno.ENOSPC, WRITE | FILES, lasting=True)
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(insist, files, timeout=TIMEOUT))
    shim.disarm()
    volume.assert_holds(files)


def test_a_page_is_not_dropped_again_for_a_program_that_keeps_trying(volume, shim):
    """Each drop could wait for the next try, and so for ever if the daemon were being stopped."""
    tries = 1000
    with open(volume.mnt / "f", "r+b") as file:
        shim.arm(errno.ENOSPC, WRITE | FILES, lasting=True)
        before = io_count(volume.daemon, "syscw")
        for _ in range(tries):
            with fails_with(errno.ENOSPC):
                os.pwrite(file.fileno(), b"Z", 5000)
        # A reply is one call, and a drop another.
        assert io_count(volume.daemon, "syscw") - before < 1.5 * tries
        shim.disarm()
