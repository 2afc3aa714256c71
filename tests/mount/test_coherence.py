"""Readers and mappings see what another handle writes, whether or not it bypasses the cache."""

import mmap
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import syscalls
from harness.oracle import SEGMENT, noise
from harness.volume import wait_until

PAGE = mmap.PAGESIZE
FILL = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

# A thread would seldom race with the reader, since they take turns at the interpreter.
TRICKLE = "import os, sys\nwhile piece := sys.stdin.buffer.read({}): os.write(1, piece)"


@pytest.fixture(params=[(), ("direct_writes",)], ids=["cached", "direct"])
def volume(request, unmounted):
    return unmounted.mount(*request.param)


def trickle(volume, data, fd, piece=100):
    """Starts a program that writes `data` to `fd` in small pieces."""
    (volume.directory / "data").write_bytes(data)
    with open(volume.directory / "data", "rb") as source:
        command = [sys.executable, "-c", TRICKLE.format(piece)]
        return subprocess.Popen(command, stdin=source, stdout=fd)


@pytest.mark.parametrize("opens", [
    (FILL, os.O_RDONLY), (FILL, os.O_RDWR), (FILL | os.O_APPEND, os.O_RDONLY),
    (os.O_RDONLY | os.O_CREAT, FILL),
], ids=["filling", "read-write", "appending", "reader-first"])
def test_a_reader_that_follows_a_growing_file_gets_exactly_what_was_written(volume, opened, opens):
    data, seen = noise(1_000_000), bytearray()
    fds = [opened("log", flags) for flags in opens]
    writer, reader = fds if opens[0] & os.O_WRONLY else reversed(fds)
    with trickle(volume, data, writer) as writing:
        while writing.poll() is None:
            seen += os.read(reader, SEGMENT)
    assert seen + os.read(reader, len(data)) == data


def test_a_copy_of_a_growing_file_has_no_wrong_byte_by_default(unmounted):
    path, data = unmounted.mount().mnt / "log", noise(1_000_000)
    with open(path, "wb", 0) as writer, open(path, "rb") as reader, \
            open(unmounted.directory / "copy", "w+b", 0) as copy:
        with trickle(unmounted, data, writer) as writing:
            while writing.poll() is None:
                os.sendfile(copy.fileno(), reader.fileno(), None, SEGMENT)
        os.sendfile(copy.fileno(), reader.fileno(), None, len(data))
        assert os.pread(copy.fileno(), len(data), 0) == data


def test_a_mapping_that_follows_a_growing_file_sees_no_wrong_byte_by_default(unmounted):
    path, data = unmounted.mount().mnt / "log", noise(PAGE)  # one page, so never a SIGBUS
    for _ in range(6):
        with open(path, "wb", 0) as writer, open(path, "rb") as reader:
            writer.write(data[:1])
            with syscalls.mapped(reader.fileno(), PAGE) as page, \
                    trickle(unmounted, data[1:], writer, piece=1) as writing:
                while writing.poll() is None:
                    size = os.fstat(reader.fileno()).st_size
                    assert page[:size] == data[:size]


def test_cached_readers_and_mappings_see_each_write_of_a_write_only_handle(volume, opened):
    writer, reader = opened("file", FILL), opened("file", os.O_RDWR)
    data = bytearray(noise(SEGMENT + 10))
    os.write(writer, data)
    rng = random.Random(1)
    with mmap.mmap(reader, SEGMENT) as mapping:
        for _ in range(200):
            at = rng.randrange(SEGMENT)
            mapping[at] = data[at] = rng.randrange(256)  # a dirty page, which must not be lost
            offset = rng.choice([len(data), max(at - 50, 0), rng.randrange(len(data))])
            piece = rng.randbytes(rng.choice([1, 100, 2 * PAGE]))
            data[offset:offset + len(piece)] = piece
            os.pwrite(writer, piece, offset)
            assert os.pread(reader, len(data) + 1, 0) == data and mapping[:] == data[:SEGMENT]
    opened.close()
    volume.assert_holds({"file": data})


def test_a_racing_read_leaves_no_old_page_behind_a_write(volume, opened):
    writer, reader = opened("file", FILL), opened("file", os.O_RDONLY)
    os.write(writer, noise(4 * PAGE))

    def write():
        for number in range(1500):
            os.pwrite(writer, b"%8d" % number, PAGE)
            assert os.pread(reader, 8, PAGE) == b"%8d" % number

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            os.pread(reader, 4 * PAGE, 0)
        writing.result()


def test_a_file_is_cached_again_once_its_writer_has_gone(volume):
    data = volume.write("file", 4 * SEGMENT)

    def bytes_checked_by_a_read():
        before = volume.stats["cpu_bytes"]
        assert (volume.mnt / "file").read_bytes() == data
        return volume.stats["cpu_bytes"] - before

    wait_until(lambda: bytes_checked_by_a_read() == 0, "a read from the cache", timeout=10)
