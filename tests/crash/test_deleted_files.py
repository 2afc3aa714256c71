"""A file that is opened as it loses its last name, or afterwards, is still checked."""

import errno
import itertools
import os
from pathlib import Path

import pytest

from harness.volume import rot
from overlap import overlapping
from shim import FILES, LOOK

pytestmark = pytest.mark.root

REPLACEMENT = b"the replacement"


def rename_over(path):
    path.with_name("spare").write_bytes(REPLACEMENT)
    path.with_name("spare").rename(path)


each_removal = pytest.mark.parametrize("remove", [os.unlink, rename_over])
each_size = pytest.mark.parametrize("size", [1000, 2 << 20], ids=["small", "large"])


@pytest.fixture
def quiet(volumes, memory, shim):
    shim.hurry = 0
    return volumes(source=memory / "source").mount("nopoll", env=shim.env)


def make_rotten(volume, shim, size):
    volume.write("file", size)
    volume.unmount()
    rot(volume.source / "file", 0)
    return volume.mount(*volume.options, env=shim.env).mnt / "file"


def assert_serves_no_rot(read):
    try:
        assert read()[:100] == REPLACEMENT, "the rotten file was read"
    except OSError as error:
        assert error.errno in (errno.EIO, errno.ENOENT, errno.ESTALE)


@each_size
@each_removal
def test_an_open_that_races_the_last_unlink_reads_no_rot(quiet, shim, remove, size):
    for nth in itertools.count(1):
        path = make_rotten(quiet, shim, size)
        path.stat()
        with overlapping(shim) as request:
            opening, removal = request(open, path, "rb"), request(remove, path)
            held = opening.run_to(LOOK | FILES, nth)
            removal.run()
        removal.result()

        def read():
            with opening.result() as file:
                return file.read()

        assert_serves_no_rot(read)
        if not held:
            break
    assert nth > 1


@each_size
@each_removal
@pytest.mark.parametrize("flags", [os.O_PATH, os.O_RDONLY], ids=["O_PATH", "O_RDONLY"])
@pytest.mark.parametrize("scrubbed", [False, True], ids=["at-once", "after-a-scrub"])
def test_a_deleted_file_that_is_opened_again_reads_no_rot(quiet, shim, remove, size, flags,
                                                          scrubbed):
    path = make_rotten(quiet, shim, size)
    fd = os.open(path, flags)
    try:
        remove(path)
        if scrubbed:
            quiet.assert_clean()
        for _ in range(2):
            assert_serves_no_rot(Path(f"/proc/self/fd/{fd}").read_bytes)
    finally:
        os.close(fd)
