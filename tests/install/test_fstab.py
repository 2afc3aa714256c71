"""fstab lines, through the real mount(8), with crcfs under /usr/local."""

import errno
import os
import stat
import subprocess
from pathlib import Path

import pytest

from harness.users import (ALICE, BOB, CAROL, bind, enter_mount_namespace, in_child,
                           let_users_mount, share_programs)
from harness.volume import TIMEOUT, fails_with, is_mounted, patch, run, unmount, wait_until, xattr

pytestmark = pytest.mark.root


def mount(*arguments):
    return subprocess.run(["mount", *arguments], capture_output=True, text=True, timeout=TIMEOUT)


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


@pytest.mark.parametrize("more", ["rw", "default_permissions"])
def test_a_daemon_with_no_privileges_serves_tools_and_users(boot, volumes, scratch, more):
    def check(table):
        for _ in range(2):
            result = mount("-a", "--fstab", table)
            assert (result.returncode, result.stderr) == (0, "")
        volume.write("secret", b"123456789")
        (volume.mnt / "secret").chmod(0o600)
        with fails_with(errno.EACCES):
            CAROL.do((volume.mnt / "secret").read_bytes)
        BOB.do(os.mknod, volume.mnt / "program", stat.S_IFREG | 0o6755)
        BOB.do((volume.mnt / "made").touch)
        with fails_with(errno.EACCES):
            CAROL.do((volume.mnt / "other").touch)
        made = os.stat(volume.source / "program")
        assert (made.st_uid, stat.S_IMODE(made.st_mode)) == (0, 0o755)
        for path in volume.mnt, volume.source:
            assert volume.verify(path=path).summary["ok"] == 3
        second = subprocess.run(["/usr/local/bin/crcfs", volume.source, scratch / "bin"],
                                capture_output=True, text=True)
        assert f"mounted already, at '{volume.mnt}'" in second.stderr

    volume = volumes(mnt=scratch / "a mountpoint")
    assert volume.verify("--init").status == 0
    os.chown(volume.source, 0, BOB.groups[0])
    volume.source.chmod(0o775)
    boot(volume, f"drop_privileges,allow_other,fsname={volume.source},{more}", check)
    volume.assert_clean()


def test_a_daemon_with_no_privileges_can_be_another_user(boot, unmounted):
    def check(table):
        assert mount("--fstab", table, unmounted.mnt).returncode == 0
        ALICE.do(unmounted.write, "file", b"123456789")
        assert CAROL.do(xattr, unmounted.mnt / "file") == "cbf43926"
        assert unmounted.verify(path=unmounted.mnt).summary["ok"] == 1

    ALICE.own(unmounted.source)
    boot(unmounted, "drop_privileges,setuid=nobody,allow_other", check)
    assert ALICE.do(lambda: unmounted.assert_clean().summary["ok"]) == 1


def assert_fails(result, volume, cause):
    assert result.returncode != 0 and cause in result.stderr
    assert f"umount {volume.mnt}\n" in result.stderr


def assert_refused(boot, volume, options, cause):
    boot(volume, f"drop_privileges,{options}",
         lambda table: assert_fails(mount("--fstab", table, volume.mnt), volume, cause))


@pytest.mark.parametrize("source, options", [
    ("mnt", "rw"), ("mnt/below", "rw"), ("link/below", "rw"), ("source", "db={}/link/db"),
    ("source", "alert={}/mnt/program")])
def test_dropping_privileges_never_waits_for_itself(boot, volumes, scratch, source, options):
    (scratch / "mnt").mkdir()
    (scratch / "link").symlink_to("mnt")
    volume = volumes(source=scratch / source, mnt=scratch / "mnt")
    assert_refused(boot, volume, options.format(scratch), "is covered by the mount")


def test_dropping_privileges_never_waits_for_a_remembered_catalog(boot, unmounted):
    assert unmounted.verify("--init", "--db", unmounted.mnt / "db").status == 0
    assert_refused(boot, unmounted, "rw", "db: is covered by the mount")


def test_dropping_privileges_tells_how_to_clear_up_after_a_mistake(boot, unmounted):
    assert_refused(boot, unmounted, "segment=3K", "power of two")


def test_dropping_privileges_needs_the_restrictions_spelled_out(boot, disks, volumes):
    def check(table):
        assert_fails(mount("--fstab", table, volume.mnt), volume, "add nosuid,nodev to the options")
        unmount(volume.mnt)
        assert mount("--fstab", table, "-o", "nosuid,nodev", volume.mnt).returncode == 0
        assert flags_of(volume.mnt) == flags_of(volume.source)

    volume = volumes(source=disks("tmpfs", options=["nosuid", "nodev"]).path)
    boot(volume, "drop_privileges", check)
    volume.assert_clean()


@pytest.mark.parametrize("call", [
    lambda top: os.chmod(top, 0o777), os.listdir, lambda top: os.stat(top / "file"),
    lambda top: (top / "new").touch(), lambda top: os.setxattr(top, "user.a", b"")],
    ids=["chmod", "list", "stat", "create", "setxattr"])
def test_a_call_that_comes_before_the_daemon_is_checked_too(unmounted, scratch, call):
    def is_refused():
        try:
            CAROL.become()
            call(unmounted.mnt)
        except PermissionError:
            return True

    def scenario():
        enter_mount_namespace()
        fd = os.open("/dev/fuse", os.O_RDWR)
        subprocess.run(["mount", "-i", "-t", "fuse.crcfs", "crcfs", unmounted.mnt, "-o",
                        f"fd={fd},rootmode=40000,user_id=0,group_id=0,allow_other,nosuid,nodev"],
                       pass_fds=[fd], check=True)
        if (early := os.fork()) == 0:
            os.close(fd)
            os._exit(0 if is_refused() else 1)
        wait_until(lambda: "fuse" in Path(f"/proc/{early}/wchan").read_text(), "the call to wait")
        started = run("crcfs", unmounted.source, f"/dev/fd/{fd}", pass_fds=[fd])
        os.close(fd)
        status = os.waitpid(early, 0)[1]
        unmount(unmounted.mnt)
        return started.stderr if started.returncode else status

    (unmounted.source / "file").touch()
    unmounted.source.chmod(0o700)
    assert in_child(scenario) == 0
    unmounted.assert_clean()


def test_a_write_through_root_with_no_privileges_disarms_a_program(boot, volumes, scratch):
    def check(table):
        subprocess.run(["mergerfs", "-o", "use_ino,allow_other,minfreespace=1M,cache.files=off",
                        branch, volume.source], check=True)
        try:
            assert mount("--fstab", table, volume.mnt).returncode == 0
            CAROL.do(patch, volume.mnt / "program", 0, b"new")
            unmount(volume.mnt)
            volume.assert_clean()
        finally:
            unmount(volume.source, lazy=True)

    volume, branch = volumes(), scratch / "branch"
    branch.mkdir()
    (branch / "program").write_bytes(b"old")
    (branch / "program").chmod(0o4777)
    boot(volume, "drop_privileges,allow_other,nosuid,nodev", check)
    assert (branch / "program").read_bytes() == b"new"
    assert stat.S_IMODE((branch / "program").stat().st_mode) == 0o777
