"""What the store knows of an inode besides its stat."""

import errno
import fcntl
import os
import stat
import subprocess

import pytest

from harness.volume import fails_with

FS_IOC_GETVERSION, FS_IOC_SETFLAGS, FS_IOC_FSGETXATTR = 0x80087601, 0x40086602, 0x801C581F


def output(*command, cwd):
    return subprocess.check_output(command, cwd=cwd, text=True)


def test_statx_gives_the_birth_time_and_all_else_as_the_store_does(volume):
    volume.write("dir/file", 5000)
    os.symlink("dir", volume.mnt / "link")
    os.link(volume.mnt / "dir/file", volume.mnt / "twin")
    os.utime(volume.mnt / "twin", ns=(1_000_000_001, -2_000_000_002))
    names = ["dir", "dir/file", "link"]
    if os.geteuid() == 0:
        os.mknod(volume.mnt / "device", stat.S_IFCHR, os.makedev(300, 70_000))
        os.chown(volume.mnt / "twin", 12, 34)
        names.append("device")

    def described(root):
        return output("stat", "-c", "%n %w %x %y %z %f %h %u %g %i %s %b %t %T", *names, cwd=root)

    assert " - " not in described(volume.source)
    assert described(volume.mnt) == described(volume.source)
    assert described(volume.remount().mnt) == described(volume.source)


@pytest.mark.root
def test_a_store_with_no_birth_times_shows_none(disks, volumes):
    volume = volumes(source=disks("ext4", mkfs=["-I", "128"]).path / "source").mount()
    volume.write("file", 5)
    assert output("stat", "-c", "%w %s", "file", cwd=volume.mnt) == "- 5\n"


def extended_flags(path):
    fd = os.open(path, os.O_RDONLY)
    try:
        return fcntl.ioctl(fd, FS_IOC_FSGETXATTR, bytes(28))
    finally:
        os.close(fd)


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_lsattr_shows_the_flags_of_the_store(disks, volumes, kind):
    volume = volumes(source=disks(kind).path / "source").mount()
    names = ["dir", "dir/file", "plain"]
    for name in names[1:]:
        volume.write(name, 5)
    output("chattr", "+dA", *names[:2], cwd=volume.source)
    shown = output("lsattr", "-d", *names, cwd=volume.mnt)
    assert shown == output("lsattr", "-d", *names, cwd=volume.source) and shown.count("dA") == 2
    for name in names[:2]:
        flags = extended_flags(volume.mnt / name)
        assert any(flags[:4]) and flags[:4] == extended_flags(volume.source / name)[:4]


@pytest.mark.parametrize("name", [".", "file"])
@pytest.mark.parametrize("command", [FS_IOC_SETFLAGS, FS_IOC_GETVERSION])
def test_other_ioctls_are_refused(volume, opened, name, command):
    volume.write("file", 5)
    with fails_with(errno.ENOTTY):
        fcntl.ioctl(opened(name, os.O_RDONLY), command, bytes(8))
