"""When the backing files' access times move."""

import os

import pytest

from harness.users import ALICE, in_child, let_users_mount, share_programs
from harness.volume import run, unmount

pytestmark = pytest.mark.root

LONG_AGO = 1000


@pytest.fixture
def strict(disks, volumes):
    """A volume whose store records every access."""
    return volumes(source=disks("ext4", options=["strictatime"]).path / "source")


def age(path):
    os.utime(path, ns=(LONG_AGO, os.stat(path).st_mtime_ns))


def has_moved(path):
    return os.stat(path).st_atime_ns != LONG_AGO


@pytest.mark.parametrize("options, moved", [
    ("rw", {"dir", "dir/file"}), ("noatime", set()), ("nodiratime", {"dir/file"}),
    ("noatime,atime", {"dir", "dir/file"}), ("nodiratime,diratime", {"dir", "dir/file"})])
def test_reading_moves_only_the_times_that_the_options_allow(strict, options, moved):
    names = "dir", "dir/file"
    data = strict.mount().write("dir/file", 100_000)
    for name in names:
        age(strict.source / name)
    strict.remount(options)
    assert os.listdir(strict.mnt / "dir") == ["file"]
    assert (strict.mnt / "dir/file").read_bytes() == data
    assert {name for name in names if has_moved(strict.source / name)} == moved


def test_a_program_can_list_a_directory_with_o_noatime(strict):
    strict.mount().write("dir/file", 5)
    age(strict.source / "dir")
    fd = os.open(strict.mnt / "dir", os.O_RDONLY | os.O_NOATIME)
    names = os.listdir(fd)
    os.close(fd)
    assert names == ["file"] and not has_moved(strict.source / "dir")


@pytest.mark.parametrize("new", [False, True], ids=["opened", "created"])
def test_checking_what_a_write_keeps_is_no_access(strict, new):
    strict.mount()
    if not new:
        strict.write("file", 5)
    with open(os.open(strict.mnt / "file", os.O_WRONLY | os.O_CREAT), "wb", buffering=0) as file:
        file.write(bytes(100_000))
        age(strict.source / "file")
        os.pwrite(file.fileno(), b"middle", 5000)
    os.truncate(strict.mnt / "file", 70_000)
    assert not has_moved(strict.source / "file")


def test_noatime_holds_for_the_handle_that_created_a_file(strict):
    with open(strict.mount("noatime").mnt / "file", "w+b", buffering=0) as file:
        file.write(bytes(100_000))
        age(strict.source / "file")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 100_000, 0) == bytes(100_000)
    assert not has_moved(strict.source / "file")


def test_a_users_noatime_mount_still_reads_what_is_not_theirs(unmounted, scratch, monkeypatch):
    def use():
        assert run("crcfs", "-o", "noatime", unmounted.source, unmounted.mnt).returncode == 0
        try:
            return [path.read_bytes() for path in (unmounted.mnt / "dir").iterdir()]
        finally:
            unmount(unmounted.mnt)
            unmounted.ctl("status")

    share_programs(scratch, monkeypatch)
    (unmounted.source / "dir").mkdir()
    (unmounted.source / "dir/file").write_bytes(b"root's")
    ALICE.own(unmounted.source, unmounted.mnt)
    assert in_child(lambda: (let_users_mount(scratch), ALICE.do(use))[1]) == [b"root's"]
