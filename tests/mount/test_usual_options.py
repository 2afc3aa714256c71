"""The options of mount(8) and mount.fuse3(8)."""

import errno
import mmap
import os
import shutil
import stat
import subprocess

import pytest

from harness.users import BOB, CAROL
from harness.volume import fails_with, flip, is_mounted, run


def described(path):
    found = os.lstat(path)
    return found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)


def shown_options(volume):
    return subprocess.check_output(["findmnt", "-rno", "OPTIONS", "-M", volume.mnt],
                                   text=True).strip().split(",")


def test_options_that_ask_for_what_crcfs_does_anyway_are_accepted(unmounted):
    volume = unmounted.mount(
        "defaults,auto,noauto,user,nouser,users,owner,group,nofail,_netdev,comment=a,x-a,X-a.b=c",
        "silent,loud,relatime,norelatime,strictatime,nostrictatime,lazytime,nolazytime,atime",
        "diratime,nomand,noiversion,symfollow,nonempty,auto_cache,ac_attr_timeout=5,use_ino",
        "readdir_ino,hard_remove,big_writes,atomic_o_trunc,async_read,async,dirsync,exec")
    volume.assert_holds({"file": volume.write("file", 5000)})


@pytest.mark.parametrize("option, reason", [
    ("kernel_cache", "outside the mount"), ("writeback_cache", "lag"), ("direct_io", "O_DIRECT"),
    ("noforget", "memory"), ("remember=30", "memory"), ("modules=iconv", "no modules"),
    ("subdir=/a", "--bind"), ("user_id=0", "uid="), ("drop_privileges", "fstab"),
    ("setuid=nobody", "fstab"), ("mand", "locks"), ("iversion", "count"),
    ("blksize=4096", "blkdev"), ("uid=me", "numeric"), ("uid=4294967295", "numeric"),
    ("gid=-1", "numeric"), ("gid", "needs a value"), ("umask=8", "octal"), ("fmask=1000", "octal"),
    ("dmask=-1", "octal"), ("attr_timeout=-1", "seconds"), ("entry_timeout=nan", "seconds"),
    ("negative_timeout=1.2.3", "seconds"), ("ac_attr_timeout=.", "seconds"),
    ("max_read=big", "size"), ("max_read=4G", "no limit")])
def test_a_refusal_names_the_option_and_the_reason(unmounted, option, reason):
    result = run("crcfs", "-o", option, unmounted.source, unmounted.mnt)
    assert result.returncode == 2 and f"crcfs: {option.split('=')[0]}: " in result.stderr
    assert reason in result.stderr
    assert os.listdir(unmounted.source) == [] and not is_mounted(unmounted.mnt)


@pytest.mark.parametrize("size, shown", [
    ("64K", ["max_read=65536"]), ("8192", ["max_read=8192"]), ("0", [])])
def test_max_read_takes_a_size(unmounted, size, shown):
    volume = unmounted.mount(f"max_read={size}")
    assert [option for option in shown_options(volume) if "max_read" in option] == shown
    volume.assert_holds({"file": volume.write("file", 300_000)})


@pytest.mark.parametrize("options, file_mode, dir_mode", [
    ("uid=12,gid=34", 0o600, 0o1700), ("uid=12,gid=34,umask=027", 0o750, 0o1750),
    ("fmask=133,umask=077,gid=34,uid=12", 0o644, 0o1700), ("uid=12,gid=34,dmask=0", 0o600, 0o1777)])
def test_owner_and_mode_are_shown_as_given_and_not_stored(unmounted, options, file_mode, dir_mode):
    volume = unmounted.mount(options)
    (volume.mnt / "dir").mkdir(0o1700)
    (volume.mnt / "dir/file").touch(0o600)
    for _ in range(2):
        assert os.listdir(volume.mnt / "dir") == ["file"]
        assert described(volume.mnt / "dir") == (12, 34, dir_mode)
        assert described(volume.mnt / "dir/file") == (12, 34, file_mode)
        volume.remount()
    assert subprocess.check_output(["stat", "-c", "%u%.0w", volume.mnt / "dir"]) == b"12\n"
    assert described(volume.source / "dir/file") == (os.geteuid(), os.getegid(), 0o600)


@pytest.mark.root
def test_the_kernel_goes_by_what_is_shown_and_not_by_an_acl(unmounted):
    (unmounted.source / "file").write_bytes(b"text")
    subprocess.run(["setfacl", "-m", f"u:{BOB.uid}:r", unmounted.source / "file"], check=True)
    file = unmounted.mount(f"allow_other,uid={CAROL.uid},fmask=137").mnt / "file"
    CAROL.do(file.write_bytes, b"new")
    with fails_with(errno.EACCES):
        BOB.do(file.read_bytes)
    assert os.listxattr(file) == []
    unmounted.assert_holds({"file": b"new"})


@pytest.mark.root
@pytest.mark.parametrize("option", ["uid=0", "gid=0", "umask=022"])
def test_no_program_runs_as_the_owner_that_is_shown(unmounted, option):
    program = shutil.copy(shutil.which("id"), unmounted.source / "id")
    BOB.own(program)
    os.chmod(program, 0o6755)
    volume = unmounted.mount("allow_other", option, "suid", "dev")
    assert CAROL.do(subprocess.check_output, [volume.mnt / "id"]) == \
        CAROL.do(subprocess.check_output, ["id"])
    assert described(volume.mnt / "id")[2] == 0o755
    assert {"nosuid", "nodev"} < set(shown_options(volume))


@pytest.mark.root
def test_the_owner_that_is_shown_leaves_no_set_id_program_on_the_store(unmounted):
    def edit():
        with open(unmounted.mnt / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:3] = b"new"
        os.chmod(unmounted.mnt / "plain", 0o6755)

    for name, mode in ("mapped", 0o6755), ("plain", 0o644):
        (unmounted.source / name).write_bytes(b"old")
        (unmounted.source / name).chmod(mode)
    unmounted.mount(f"allow_other,uid={CAROL.uid},gid={CAROL.gid}")
    CAROL.do(edit)
    assert {described(unmounted.source / name) for name in ("mapped", "plain")} == {(0, 0, 0o755)}
    unmounted.assert_holds({"mapped": b"new"})


@pytest.mark.parametrize("seconds, cached", [("0", False), ("3600.5", True)])
def test_timeouts_decide_whether_an_outside_change_shows(unmounted, seconds, cached):
    for name in "changed", "removed":
        (unmounted.source / name).touch(0o600)
    volume = unmounted.mount(*(f"{kind}_timeout={seconds}"
                               for kind in ("attr", "entry", "negative")))

    def seen():
        return [described(volume.mnt / "changed")[2] == 0o600, (volume.mnt / "removed").exists(),
                not (volume.mnt / "added").exists()]

    assert seen() == [True] * 3
    (volume.source / "changed").chmod(0o644)
    (volume.source / "removed").rename(volume.source / "added")
    assert seen() == [cached] * 3


def test_long_timeouts_hide_no_change_of_content(unmounted):
    volume = unmounted.mount("attr_timeout=3600,entry_timeout=3600,negative_timeout=3600")
    assert not (volume.mnt / "file").exists()
    data = volume.write("file", 5000)
    assert (volume.mnt / "file").read_bytes() == data
    flip(volume.source / "file", 0)
    with fails_with(errno.EIO):
        (volume.mnt / "file").read_bytes()
