"""nosuid, nodev and noexec of the store. The mounts say suid and dev, as mount.fuse3 does."""

import errno
import os
import shutil
import stat
import subprocess

import pytest

from harness.users import CAROL
from harness.volume import fails_with

pytestmark = pytest.mark.root

AS_FROM_FSTAB = "allow_other", "dev", "suid", "exec"


def furnish(directory):
    for name, mode in ("plain", 0o755), ("set-uid", 0o4755):
        shutil.copy(shutil.which("id"), directory / name)
        (directory / name).chmod(mode)
    os.mknod(directory / "zero", stat.S_IFCHR | 0o644, os.stat("/dev/zero").st_rdev)


def runs_as(program):
    return int(CAROL.do(subprocess.check_output, [program, "-u"]))


def allowed_in(directory):
    tries = {"exec": lambda: runs_as(directory / "plain") == CAROL.uid,
             "suid": lambda: runs_as(directory / "set-uid") == 0,
             "dev": lambda: open(directory / "zero", "rb").close() is None}

    def works(attempt):
        try:
            return attempt()
        except PermissionError:
            return False

    return {name for name, attempt in tries.items() if works(attempt)}


@pytest.mark.parametrize("option, allowed", [
    ("rw", {"exec", "suid", "dev"}), ("nosuid", {"exec", "dev"}), ("nodev", {"exec", "suid"}),
    ("noexec", {"dev"})])
@pytest.mark.parametrize("nested", [False, True], ids=["the store", "inside the source"])
def test_the_mount_allows_what_the_disk_allows(disks, volumes, option, allowed, nested):
    source = disks("tmpfs", options=[] if nested else [option]).path / "a source"
    volume = volumes(source=source)
    place = disks("tmpfs", under=source, options=[option]).path if nested else source
    furnish(place)
    volume.mount(*AS_FROM_FSTAB)
    assert allowed_in(volume.mnt / place.relative_to(source)) == allowed_in(place) == allowed


def test_a_noexec_disk_inside_the_source_stops_only_its_own_programs(disks, volumes):
    volume = volumes(source=disks("tmpfs").path)
    inner = disks("tmpfs", under=volume.source, options=["noexec"]).path
    furnish(inner)
    furnish(volume.source)
    volume.mount(*AS_FROM_FSTAB)
    assert allowed_in(volume.mnt) == {"exec", "suid", "dev"}
    with fails_with(errno.EACCES):
        runs_as(volume.mnt / inner.name / "plain")
    assert (volume.mnt / inner.name / "plain").read_bytes() == (inner / "plain").read_bytes()


def test_a_disk_that_is_mounted_inside_later_keeps_its_restrictions(disks, volumes):
    volume = volumes(source=disks("tmpfs").path).mount(*AS_FROM_FSTAB)
    inner = disks("tmpfs", under=volume.source, options=["nosuid", "nodev"]).path
    furnish(inner)
    assert runs_as(volume.mnt / inner.name / "plain") == CAROL.uid
    with fails_with(errno.EACCES):
        runs_as(volume.mnt / inner.name / "set-uid")
    with fails_with(errno.ENXIO):
        open(volume.mnt / inner.name / "zero", "rb")
