"""overlayfs, with its upper directory in the mount."""

import contextlib
import os
import subprocess

import pytest

from harness import oracle
from harness.volume import unmount

pytestmark = pytest.mark.root


@contextlib.contextmanager
def overlay(volume, lower):
    merged, upper, work = volume.directory / "merged", volume.mnt / "upper", volume.mnt / "work"
    for path in merged, upper, work:
        path.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "overlay", "overlay", merged, "-o",
                    f"lowerdir={lower},upperdir={upper},workdir={work}"], check=True)
    try:
        yield merged
    finally:
        unmount(merged)


@pytest.fixture
def lower(scratch):
    (scratch / "lower/dir").mkdir(parents=True)
    for name in "edited", "dir/moved", "removed":
        (scratch / "lower" / name).write_bytes(oracle.noise(200_000, seed=name))
    return scratch / "lower"


def test_files_that_are_copied_up_have_their_sums(volume, lower):
    with overlay(volume, lower) as merged:
        with open(merged / "edited", "ab") as file:
            file.write(b"more")
        os.rename(merged / "dir/moved", merged / "arrived")
        (merged / "removed").unlink()
        (merged / "new").write_bytes(b"123456789")
    volume.assert_holds({"upper/edited": (lower / "edited").read_bytes() + b"more",
                         "upper/arrived": (lower / "dir/moved").read_bytes(),
                         "upper/new": b"123456789"})
    with overlay(volume, lower) as merged:
        assert sorted(os.listdir(merged)) == ["arrived", "dir", "edited", "new"]
        assert os.listdir(merged / "dir") == []


def test_a_file_with_no_name_can_be_made_in_the_overlay(volume, lower):
    with overlay(volume, lower) as merged:
        with open(os.open(merged, os.O_TMPFILE | os.O_RDWR), "r+b", buffering=0) as file:
            file.write(b"123456789")
            os.link(f"/proc/self/fd/{file.fileno()}", merged / "named", src_dir_fd=file.fileno())
    volume.assert_holds({"upper/named": b"123456789"})
