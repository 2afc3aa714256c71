"""Mounting in place, and read-only."""

import errno
import os
import subprocess

import pytest

from harness import oracle
from harness.volume import fails_with, patch, rot, run, xattr


@pytest.fixture
def in_place(volumes, scratch):
    return volumes(source=scratch / "data", mnt=scratch / "data")


def test_a_directory_can_be_mounted_on_itself(in_place):
    volume = in_place
    (volume.source / "old").write_bytes(b"123456789")
    volume.mount()
    assert xattr(volume.mnt / "old") == "cbf43926"
    files = {"old": b"123456789", "moved/new": volume.write("dir/new", 200_000)}
    volume.remount()
    os.rename(volume.mnt / "dir", volume.mnt / "moved")
    assert sorted(os.listdir(volume.mnt)) == ["moved", "old"]
    volume.assert_holds(files)
    volume.unmount()

    assert (volume.source / "moved/new").read_bytes() == files["moved/new"]
    rot(volume.source / "old", 0)
    volume.mount()
    with fails_with(errno.EIO):
        (volume.mnt / "old").read_bytes()
    assert volume.verify().findings == {"old": "corrupt"}


def test_a_mount_in_place_recovers_from_a_crash(in_place):
    data = in_place.mount().write("file", 200_000)
    in_place.remount()
    patch(in_place.mnt / "file", 0, b"new")
    in_place.kill()
    in_place.mount().assert_holds({"file": b"new" + data[3:]})


def test_a_mount_in_place_is_refused_a_second_time(in_place):
    result = run("crcfs", in_place.mount().source, in_place.mnt)
    assert result.returncode == 2 and "already" in result.stderr


def assert_read_only(volume, files):
    file = volume.mnt / "good"
    for action in (lambda: file.write_bytes(b""), file.unlink, lambda: file.chmod(0o600),
                   lambda: (volume.mnt / "new").mkdir(), lambda: os.setxattr(file, "user.a", b"")):
        with fails_with(errno.EROFS):
            action()
    for name in "good", "unrecorded":
        assert (volume.mnt / name).read_bytes() == files[name]
        assert xattr(volume.mnt / name) == oracle.crc32(files[name])
    with fails_with(errno.EIO):
        (volume.mnt / "bad").read_bytes()
    assert volume.verify(path=volume.mnt).findings == {"bad": "corrupt"}


def fill(volume):
    volume.mount()
    files = {name: volume.write(name, 100_000) for name in ("good", "bad")}
    volume.unmount()
    rot(volume.source / "bad", 0)
    (volume.source / "unrecorded").write_bytes(b"123456789")
    return {**files, "unrecorded": b"123456789"}


def test_a_read_only_mount_checks_and_keeps_its_findings(unmounted):
    files = fill(unmounted)
    assert_read_only(unmounted.mount("ro"), files)
    unmounted.unmount()
    assert unmounted.ctl("findings").findings == {"bad": "corrupt"}


@pytest.mark.root
def test_remounting_a_read_only_mount_for_writing_changes_no_file(unmounted):
    files = fill(unmounted)
    subprocess.run(["mount", "-i", "-o", "remount,rw", unmounted.mount("ro").mnt], check=True)
    assert_read_only(unmounted, files)


@pytest.mark.root
@pytest.mark.parametrize("crashed", [False, True], ids=["clean", "crashed"])
def test_a_read_only_medium_is_checked_with_nothing_written(disks, volumes, crashed):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    files = fill(volume)
    if crashed:
        patch(volume.mount().mnt / "good", 0, b"new")
        files["good"] = b"new" + files["good"][3:]
        volume.kill()
    disk.remount("ro")

    result = run("crcfs", volume.source, volume.mnt)
    assert result.returncode == 2 and "-o ro" in result.stderr
    assert_read_only(volume.mount("ro"), files)
