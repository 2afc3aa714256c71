"""What the store knows of an inode besides its stat."""

import os
import stat
import subprocess

import pytest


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
