"""
Several users on one mount, and a daemon that is not root.

The `top` fixture runs a test in a mount and then in a plain directory, so that what is expected of
the mount is known to be what the store does.
"""

import contextlib
import errno
import os
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from harness import oracle, syscalls
from harness.users import (ALICE, BOB, CAP_DAC_OVERRIDE, CAP_FOWNER, CAROL, STAFF, User, in_child,
                           let_users_mount, share_programs)
from harness.volume import fails_with, patch, rot, xattr

pytestmark = pytest.mark.root

NET_RAW = bytes.fromhex("01000002" "00200000" + "00" * 12)


@pytest.fixture(params=["mount", "store"])
def top(request, unmounted):
    unmounted.source.chmod(0o1777)
    if request.param == "store":
        yield unmounted.source
        return
    yield unmounted.mount("allow_other", "suid").mnt
    unmounted.assert_clean()


def make(path, mode, uid=0, gid=0, directory=False):
    path.mkdir() if directory else path.write_bytes(b"content")
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def create(path, mode=0o666):
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))


def mode_of(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


def owner_of(path):
    return os.lstat(path).st_uid, os.lstat(path).st_gid


def setfacl(*args):
    subprocess.run(["setfacl", *args], check=True)


def test_what_a_user_makes_is_theirs_under_their_umask(top):
    def make_each():
        os.umask(0o027)
        create(top / "file")
        os.mkdir(top / "dir")
        os.mkfifo(top / "fifo")
        os.symlink("file", top / "link")

    ALICE.do(make_each)
    create(top / "root's")
    for name, mode in ("file", 0o640), ("dir", 0o750), ("fifo", 0o640), ("link", 0o777):
        assert (owner_of(top / name), mode_of(top / name)) == ((ALICE.uid, ALICE.gid), mode)
    assert owner_of(top / "root's") == (0, 0)


def test_modes_owners_and_the_sticky_bit_are_enforced(top):
    file = make(top / "file", 0o640, ALICE.uid, STAFF)
    assert BOB.do(file.read_bytes) == b"content"
    for user, code, action, *args in [
        (CAROL, errno.EACCES, file.read_bytes),
        (BOB, errno.EACCES, file.write_bytes, b""),
        (BOB, errno.EACCES, os.truncate, file, 0),
        (BOB, errno.EACCES, os.utime, file),
        (BOB, errno.EACCES, os.setxattr, file, "user.note", b""),
        (BOB, errno.EPERM, file.chmod, 0o666),
        (BOB, errno.EPERM, file.unlink),
        (BOB, errno.EPERM, file.rename, top / "taken"),
        (ALICE, errno.EPERM, os.chown, file, BOB.uid, -1),
        (ALICE, errno.EPERM, os.chown, file, -1, CAROL.gid),
        (ALICE, errno.EPERM, os.mknod, top / "device", stat.S_IFCHR, os.makedev(1, 3)),
    ]:
        with fails_with(code):
            user.do(action, *args)
    ALICE.do(os.chown, file, -1, ALICE.gid)
    with fails_with(errno.EACCES):
        BOB.do(file.read_bytes)


@pytest.mark.parametrize("others", [0, 100])
def test_a_supplementary_group_gives_entry_and_a_set_gid_directory_its_group(top, others):
    member = replace(ALICE, groups=(*range(100, 100 + others), STAFF))
    team = make(top / "team", 0o2770, 0, STAFF, directory=True)
    member.do(create, team / "file", 0o2755)
    member.do(os.mkdir, team / "dir")
    assert (owner_of(team / "file"), mode_of(team / "file")) == ((ALICE.uid, STAFF), 0o2755)
    assert (owner_of(team / "dir"), mode_of(team / "dir")) == ((ALICE.uid, STAFF), 0o2755)
    with fails_with(errno.EACCES):
        CAROL.do(create, team / "outsider's")
    team.chmod(0o2777)
    CAROL.do(create, team / "outsider's", 0o2755)
    assert mode_of(team / "outsider's") == 0o755


def test_a_capability_counts_as_it_does_for_a_backup_program(top):
    restorer = replace(CAROL, capabilities=(CAP_DAC_OVERRIDE, CAP_FOWNER))
    home = make(top / "home", 0o700, ALICE.uid, ALICE.gid, directory=True)
    restorer.do((home / "file").write_bytes, b"restored")
    restorer.do(os.mkdir, home / "dir")
    restorer.do(os.setxattr, home, "system.posix_acl_default", bytes.fromhex(
        "02000000" "01000700ffffffff" "04000500ffffffff" "20000000ffffffff"))
    assert owner_of(home / "file") == (CAROL.uid, CAROL.gid)
    with fails_with(errno.EACCES):
        CAROL.do(create, home / "another")


def test_an_acl_grants_and_its_mask_follows_the_mode(top):
    file = make(top / "file", 0o600, ALICE.uid, ALICE.gid)
    ALICE.do(setfacl, "-m", f"u:{CAROL.uid}:rw", file)
    assert mode_of(file) == 0o660
    CAROL.do(file.write_bytes, b"Carol's")
    with fails_with(errno.EACCES):
        BOB.do(file.read_bytes)
    ALICE.do(file.chmod, 0o640)
    assert CAROL.do(file.read_bytes) == b"Carol's"
    with fails_with(errno.EACCES):
        CAROL.do(file.write_bytes, b"")
    ALICE.do(setfacl, "-b", file)
    with fails_with(errno.EACCES):
        CAROL.do(file.read_bytes)


def test_a_default_acl_is_inherited_and_outranks_the_umask(top):
    shared = make(top / "shared", 0o755, ALICE.uid, ALICE.gid, directory=True)
    ALICE.do(setfacl, "-d", "-m", f"u:{CAROL.uid}:rwx,o::-", shared)
    ALICE.do(create, shared / "file")
    ALICE.do(os.mkdir, shared / "dir")
    assert (mode_of(shared / "file"), mode_of(shared / "dir")) == (0o660, 0o770)
    CAROL.do((shared / "file").write_bytes, b"Carol's")
    CAROL.do(create, shared / "dir/file")
    assert mode_of(shared / "dir/file") == 0o660


def test_setting_an_acl_clears_set_gid_unless_the_owner_is_in_the_group(top):
    for user, mode in (ALICE, 0o2755), (CAROL, 0o755):
        file = make(top / str(user.uid), 0o2755, user.uid, STAFF)
        acl = bytes.fromhex("02000000" "01000700ffffffff" "0200040007000000" "04000500ffffffff"
                            "10000500ffffffff" "20000500ffffffff")
        user.do(os.setxattr, file, "system.posix_acl_access", acl)
        assert mode_of(file) == mode


def through(flags, action):
    def change(path):
        fd = os.open(path, flags)
        action(fd)
        os.close(fd)

    return change


CHANGES = {
    "write": through(os.O_WRONLY, lambda fd: os.write(fd, b"x")),
    "read-write": through(os.O_RDWR, lambda fd: os.write(fd, b"x")),
    "O_TRUNC": through(os.O_WRONLY | os.O_TRUNC, lambda fd: None),
    "ftruncate": through(os.O_WRONLY, lambda fd: os.ftruncate(fd, 1)),
    "fallocate": through(os.O_WRONLY, lambda fd: syscalls.fallocate(fd, 0, 0, 100)),
    "truncate": lambda path: os.truncate(path, 1),
}


def test_changing_a_file_clears_its_set_id_bits_unless_root_does_it(top):
    found, expected = {}, {}
    for name, change in CHANGES.items():
        for user, before, after in ((ALICE, 0o6777, 0o777), (ALICE, 0o2666, 0o2666),
                                    (CAROL, 0o2777, 0o777), (None, 0o6777, 0o6777)):
            case = f"{name} by {user and user.uid} of {before:o}"
            file = make(top / case, before, BOB.uid, STAFF)
            user.do(change, file) if user else change(file)
            found[case], expected[case] = oct(mode_of(file)), oct(after)
    assert found == expected


def test_a_direct_write_clears_set_id_bits_too(unmounted):
    unmounted.source.chmod(0o1777)
    file = unmounted.mount("allow_other", "suid", "direct_writes").mnt / "file"

    def fill():
        with open(file, "wb", 0) as writer:
            os.chmod(file, 0o6777)
            writer.write(b"x")

    ALICE.do(fill)
    assert mode_of(file) == 0o777


def test_changing_a_file_or_its_owner_drops_its_capabilities(top):
    for name, change in {**CHANGES, "chown": lambda path: os.chown(path, -1, STAFF)}.items():
        file = make(top / name, 0o755, ALICE.uid, ALICE.gid)
        os.setxattr(file, "security.capability", NET_RAW)
        assert os.getxattr(file, "security.capability") == NET_RAW
        ALICE.do(change, file)
        with fails_with(errno.ENODATA):
            os.getxattr(file, "security.capability")


def test_root_clears_set_id_bits_too_if_it_lacks_the_capability(top):
    for name in "write", "read-write", "ftruncate", "fallocate", "truncate":
        file = make(top / name, 0o6777, BOB.uid, STAFF)
        User(0, 0).do(CHANGES[name], file)
        assert mode_of(file) == 0o777, name


def test_a_chown_that_changes_nothing_clears_set_id_bits_only_for_the_owner(top):
    file = make(top / "file", 0o6755, ALICE.uid, ALICE.gid)
    with contextlib.suppress(PermissionError):
        CAROL.do(os.chown, file, -1, -1)
    assert mode_of(file) == 0o6755
    ALICE.do(os.chown, file, -1, -1)
    assert mode_of(file) == 0o755


def test_a_file_made_with_no_name_belongs_to_its_maker(top):
    def make_and_name(path):
        syscalls.name_file(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), path)

    home = make(top / "home", 0o755, ALICE.uid, ALICE.gid, directory=True)
    ALICE.do(make_and_name, home / "file")
    assert ((home / "file").stat().st_uid, mode_of(home / "file")) == (ALICE.uid, 0o644)
    with fails_with(errno.EACCES):
        CAROL.do(make_and_name, home / "another")


def test_a_new_owner_clears_set_id_bits(top):
    file = make(top / "file", 0o6755)
    os.chown(file, ALICE.uid, -1)
    assert mode_of(file) == 0o755


def test_a_user_cannot_take_the_blocks_reserved_for_root(disks, volumes):
    disk = disks("ext4", mkfs=["-m", "40"])
    volume = volumes(source=disk.path / "source").mount("allow_other")
    volume.mnt.chmod(0o777)
    with fails_with(errno.ENOSPC):
        ALICE.do(volume.write, "Alice's", bytes(45 << 20))
    volume.assert_holds({"root's": volume.write("root's", 5 << 20)})


# ---- A daemon that is not root ----

@pytest.fixture
def as_alice(scratch, unmounted, monkeypatch):
    """Runs scenario(volume) as Alice, on a mount of her own."""
    def run(scenario):
        let_users_mount(scratch)
        ALICE.become()
        try:
            scenario(unmounted.mount())
        finally:
            unmounted.close()

    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, unmounted.source, unmounted.mnt)
    return lambda scenario: in_child(run, scenario)


def test_a_user_can_mount_scrub_and_find_rot(as_alice):
    def scenario(volume):
        volume.assert_holds({name: volume.write(name, 100_000) for name in ("good", "dir/bad")})
        rot(volume.source / "dir/bad", 70_000)
        with fails_with(errno.EIO):
            (volume.mnt / "dir/bad").read_bytes()
        assert volume.verify(path=volume.mnt).findings == {"dir/bad": "corrupt"}

    as_alice(scenario)


def test_a_users_daemon_changes_a_file_that_has_capabilities_and_drops_them(as_alice, unmounted):
    def scenario(volume):
        for name, change in CHANGES.items():
            change(volume.mnt / name)
            assert os.listxattr(volume.source / name) == [], name
        volume.assert_clean()

    for name in CHANGES:
        file = make(unmounted.source / name, 0o755, ALICE.uid, ALICE.gid)
        os.setxattr(file, "security.capability", NET_RAW)
    as_alice(scenario)


def test_a_users_daemon_writes_part_of_a_file_that_may_not_be_read(as_alice):
    def scenario(volume):
        data, file = volume.write("file", 100_000), volume.mnt / "file"
        file.chmod(0o200)
        volume.remount()
        through(os.O_WRONLY, lambda fd: os.pwrite(fd, b"new", 70_000))(file)
        os.truncate(file, 90_000)
        for action in file.read_bytes, lambda: xattr(file), lambda: os.open(file, os.O_RDWR):
            with fails_with(errno.EACCES):
                action()
        assert mode_of(file) == mode_of(volume.source / "file") == 0o200

        result = volume.verify()
        assert (result.status, result.findings) == (2, {})
        file.chmod(0o600)
        volume.assert_holds({"file": data[:70_000] + b"new" + data[70_003:90_000]})

    as_alice(scenario)


def test_a_users_daemon_lets_many_at_once_open_a_file_that_may_not_be_read(as_alice):
    def scenario(volume):
        file = volume.mnt / "log"
        create(file, 0o200)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(through(os.O_WRONLY, lambda fd: None), [file] * 2000))
        assert mode_of(volume.source / "log") == 0o200

    as_alice(scenario)


def test_a_users_daemon_fills_a_file_that_was_made_read_only(as_alice):
    def scenario(volume):
        data, file = oracle.noise(100_000), volume.mnt / "file"
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o444), "wb", 0) as writer:
            writer.write(data + b"surplus")
            writer.truncate(len(data))
            os.fsync(writer.fileno())
        for action in lambda: patch(file, 0, b"x"), lambda: os.truncate(file, 0):
            with fails_with(errno.EACCES):
                action()
        assert os.access(file, os.R_OK) and not os.access(file, os.W_OK)
        volume.assert_holds({"file": data})

    as_alice(scenario)


def test_a_users_daemon_runs_a_program_that_may_not_be_read(as_alice):
    def scenario(volume):
        with open("/bin/true", "rb") as program:
            volume.write("true", program.read())
        (volume.mnt / "true").chmod(0o100)
        volume.remount()
        subprocess.run([volume.mnt / "true"], check=True)
        with fails_with(errno.EACCES):
            (volume.mnt / "true").read_bytes()
        assert mode_of(volume.source / "true") == 0o100

    as_alice(scenario)


def test_a_users_daemon_keeps_serving_an_open_file_whose_directory_is_shut(as_alice):
    def scenario(volume):
        data = volume.write("dir/file", 1000)
        with open(volume.mnt / "dir/file", "ab", 0) as file:
            (volume.mnt / "dir").chmod(0)
            file.write(b"more")
            os.fchmod(file.fileno(), 0o600)
            assert os.fstat(file.fileno()).st_size == 1004
            with fails_with(errno.EACCES):
                (volume.mnt / "dir/file").read_bytes()
        (volume.mnt / "dir").chmod(0o700)
        volume.assert_holds({"dir/file": data + b"more"})

    as_alice(scenario)


def test_a_users_daemon_grants_no_reading_of_a_file_that_is_open_for_writing(as_alice):
    def scenario(volume):
        file = volume.mnt / "file"
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o200), "wb"):
            with fails_with(errno.EACCES):
                file.read_bytes()

    as_alice(scenario)
