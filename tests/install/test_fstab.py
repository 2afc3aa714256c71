"""fstab lines, through the real mount(8), with crcfs under /usr/local."""

import os
import subprocess

import pytest

from harness.users import ALICE, CAROL, bind, in_child, let_users_mount, share_programs
from harness.volume import is_mounted, unmount, xattr

pytestmark = pytest.mark.root


def mount(*arguments):
    return subprocess.run(["mount", *arguments], capture_output=True, text=True)


@pytest.fixture
def boot(scratch, monkeypatch):
    """Calls check(table) in a mount namespace of its own, with a table that has the volume."""
    share_programs(scratch, monkeypatch)

    def scenario(volume, options, check):
        let_users_mount(scratch)
        bind(scratch / "bin", "/usr/local/bin")
        paths = (str(path).replace(" ", "\\040") for path in (volume.source, volume.mnt))
        table = scratch / "fstab"
        table.write_text(f"{' '.join(paths)} fuse.crcfs {options} 0 0\n")
        try:
            check(table)
        finally:
            if is_mounted(volume.mnt):
                unmount(volume.mnt)

    return lambda *arguments: in_child(scenario, *arguments)


@pytest.mark.parametrize("mnt", ["a mountpoint", "a source"], ids=["elsewhere", "in place"])
def test_mount_all_mounts_a_line_with_the_usual_options_once(boot, volumes, scratch, mnt):
    volume = volumes(source=scratch / "a source", mnt=scratch / mnt)

    def check(table):
        for _ in range(2):
            result = mount("-a", "--fstab", table)
            assert (result.returncode, result.stderr) == (0, "")
        volume.write("file", b"123456789")
        assert CAROL.do(xattr, volume.mnt / "file") == "cbf43926"
        source, kind, options = subprocess.check_output(
            ["findmnt", "-rno", "SOURCE,FSTYPE,OPTIONS", "-M", volume.mnt], text=True).split()
        assert (source.replace("\\x20", " "), kind) == (str(volume.source), "fuse.crcfs")
        assert "noatime" in options

    assert volume.verify("--init").status == 0
    boot(volume, "defaults,nofail,_netdev,noatime,nocreate,allow_other,x-systemd.automount,"
                 "x-systemd.requires-mounts-for=/mnt", check)
    assert volume.assert_clean().summary["ok"] == 1


def test_a_line_with_nocreate_fails_while_the_disk_is_away(boot, unmounted):
    def check(table):
        result = mount("--fstab", table, unmounted.mnt)
        assert result.returncode != 0 and "has no catalog" in result.stderr
        assert not is_mounted(unmounted.mnt)

    boot(unmounted, "nocreate", check)
    assert os.listdir(unmounted.source) == []


def test_a_remount_is_refused_with_what_to_do_and_changes_nothing(boot, unmounted):
    def check(table):
        assert mount("--fstab", table, unmounted.mnt).returncode == 0
        result = mount("--fstab", table, "-o", "remount,ro", unmounted.mnt)
        assert result.returncode != 0 and "unmount, and mount again" in result.stderr
        unmounted.write("file", b"123456789")

    boot(unmounted, "defaults", check)
    assert unmounted.assert_clean().summary["ok"] == 1


def test_a_line_with_noauto_and_user_waits_for_its_user(boot, unmounted):
    def use():
        result = mount(unmounted.mnt)
        assert result.returncode == 0, result.stderr
        unmounted.write("file", b"123456789")
        assert xattr(unmounted.mnt / "file") == "cbf43926"
        unmount(unmounted.mnt)

    def check(table):
        assert mount("-a", "--fstab", table).returncode == 0 and not is_mounted(unmounted.mnt)
        bind(table, "/etc/fstab")  # a user may name no other
        ALICE.do(use)

    ALICE.own(unmounted.source, unmounted.mnt)
    boot(unmounted, "noauto,user", check)
    assert ALICE.do(lambda: unmounted.assert_clean().summary["ok"]) == 1


def flags_of(path):
    return os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)


@pytest.mark.parametrize("flags", [[], ["nosuid", "nodev", "noexec"]], ids=["none", "all"])
def test_a_line_keeps_the_restrictions_of_the_store(boot, disks, volumes, flags):
    def check(table):
        assert mount("--fstab", table, volume.mnt).returncode == 0
        assert flags_of(volume.mnt) == flags_of(volume.source)

    volume = volumes(source=disks("tmpfs", options=flags).path)
    boot(volume, "defaults", check)
    volume.assert_clean()
