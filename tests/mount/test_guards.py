"""Another user gains nothing through the daemon."""

import errno
import json
import os
import socket
import stat

import pytest

from harness.oracle import crc32
from harness.users import ALICE, CAROL, in_child, let_users_mount, share_programs
from harness.volume import fails_with, rot, xattr

pytestmark = pytest.mark.root


@pytest.fixture
def volume(unmounted, scratch, monkeypatch):
    share_programs(scratch, monkeypatch)
    return unmounted.mount("allow_other", "list_xattrs")


def ask_daemon(address, request):
    """The events with which the daemon at `address` answers."""
    events = []
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"\0{address}")
        try:
            connection.sendall(json.dumps(request).encode() + b"\n")
        except BrokenPipeError:
            pass
        try:
            events.extend(json.loads(line) for line in connection.makefile())
        except ConnectionResetError:
            pass
    return events


def test_the_socket_refuses_another_user_what_it_does_for_root(volume):
    volume.write("secret", 1000)
    rot(volume.source / "secret", 0)
    assert volume.verify().findings == {"secret": "corrupt"}
    address = xattr(volume.mnt, "user.crcfs.socket")
    request = {"job": "accept", "paths": [{"path": ""}]}

    assert [event["type"] for event in CAROL.do(ask_daemon, address, request)] == ["error"]
    for path in volume.mnt, volume.source:
        for result in (CAROL.do(lambda: volume.ctl("accept", path=path)),
                       CAROL.do(lambda: volume.ctl("findings", path=path))):
            assert result.status == 2 and "secret" not in str(result) and "root" in result.stderr
    assert volume.verify().findings == {"secret": "corrupt"}

    assert ask_daemon(address, request)[-1] == {"type": "exit", "status": 0}
    volume.assert_clean()


def test_refused_connections_take_no_room_from_root(volume):
    address = xattr(volume.mnt, "user.crcfs.socket")
    volume.write("file", 10)

    def crowd():
        connections = [socket.socket(socket.AF_UNIX) for _ in range(50)]
        os.seteuid(CAROL.uid)
        for connection in connections:
            connection.connect(f"\0{address}")
        os.seteuid(0)
        volume.assert_clean()

    in_child(crowd)


def test_the_catalog_is_out_of_reach(volume):
    volume.mnt.chmod(0o777)
    mine = volume.mnt / "mine"
    CAROL.do(mine.write_bytes, b"")
    with fails_with(errno.EACCES):
        CAROL.do(volume.catalog.read_bytes)
    home = volume.mnt / ".crcfs"
    for code, action, *args in [(errno.ENOENT, os.listdir, home), (errno.ENOENT, os.rmdir, home),
                                (errno.ENOENT, os.rename, home, volume.mnt / "out"),
                                (errno.EPERM, os.mkdir, home), (errno.EPERM, os.symlink, "x", home),
                                (errno.EPERM, os.link, mine, home),
                                (errno.EPERM, os.rename, mine, home)]:
        with fails_with(code):
            CAROL.do(action, *args)
    assert os.listdir(volume.mnt) == ["mine"]


def test_attributes_say_nothing_of_a_file_that_cannot_be_read(volume):
    volume.write("secret", 1000)
    file = volume.mnt / "secret"
    os.setxattr(file, "user.note", b"private")
    os.setxattr(file, "trusted.note", b"private")
    file.chmod(0o622)
    for name in ("crc32", "crc32c", "crc32.base64", "crc32.segment.0", "crc32.range.0-0", "xxh3",
                 "crcfs.state", "crcfs.verified", "note"):
        with fails_with(errno.EACCES):
            CAROL.do(xattr, file, f"user.{name}")
    with fails_with(errno.ENODATA):
        CAROL.do(xattr, file, "trusted.note")
    assert "trusted.note" in set(os.listxattr(file)) - set(CAROL.do(os.listxattr, file))

    file.chmod(0o644)
    assert CAROL.do(xattr, file, "user.crc32.range.0-0") == xattr(file, "user.crc32.range.0-0")


def snapshot(directory):
    return {path: (path.stat()[:7], path.stat().st_ctime_ns, path.is_file() and path.read_bytes())
            for path in (directory, *directory.rglob("*"))}


def attempt(*actions):
    """What each action gives, leaving out those that fail."""
    results = []
    for action in actions:
        try:
            results.append(action())
        except OSError:
            pass
    return results


@pytest.mark.parametrize("swapped", ["dir", "dir/file"])
def test_a_link_swapped_into_the_source_is_never_followed(volume, scratch, swapped):
    vault = scratch / "vault"
    (vault / "dir").mkdir(parents=True)
    (vault / "dir/file").write_bytes(b"secret")
    os.setxattr(vault / "dir/file", "user.note", b"secret")
    (vault / "dir/secret").write_bytes(b"secret")
    vault.chmod(0o700)
    before = snapshot(vault)
    volume.mnt.chmod(0o777)

    def swap_and_try():
        volume.write("dir/file", b"mine")
        directory = os.open(volume.mnt / "dir", os.O_PATH)
        file = f"/proc/self/fd/{os.open(volume.mnt / 'dir/file', os.O_PATH)}"
        for number in range(200):  # so that the daemon has to find the directory again
            (volume.mnt / f"others/{number}/below").mkdir(parents=True)
        os.rename(volume.source / swapped, volume.source / "aside")
        os.symlink(vault / swapped, volume.source / swapped)
        return attempt(
            lambda: open(file, "rb").read(),
            lambda: os.getxattr(file, "user.note"),
            lambda: xattr(file),
            lambda: os.listdir(f"/proc/self/fd/{directory}"),
            lambda: (volume.mnt / "dir/file").read_bytes(),
            lambda: open(file, "wb").close(),
            lambda: os.truncate(file, 1),
            lambda: os.chmod(file, 0o666),
            lambda: os.utime(file),
            lambda: os.setxattr(file, "user.note", b"mine"),
            lambda: os.link(file, "link", dst_dir_fd=directory),
            lambda: os.mkdir("new", dir_fd=directory),
            lambda: os.rename("secret", volume.mnt / "taken", src_dir_fd=directory),
            lambda: os.unlink("file", dir_fd=directory))

    results = repr(CAROL.do(swap_and_try))
    assert "secret" not in results and crc32(b"secret") not in results
    assert not [path for path in volume.verify("-v").files if "secret" in path]
    assert snapshot(vault) == before


def test_a_users_shared_mount_makes_no_set_id_file_of_hers_for_another(scratch, unmounted,
                                                                       monkeypatch):
    """Such a daemon cannot give files away, so all that it makes belongs to its own user."""
    def scenario():
        let_users_mount(scratch)
        unmounted.mount("allow_other", user=ALICE.uid, group=ALICE.gid, extra_groups=[])
        try:
            for user in ALICE, CAROL:
                user.do(os.open, unmounted.mnt / f"opened-{user.uid}", os.O_CREAT, 0o6755)
                user.do(os.mknod, unmounted.mnt / f"made-{user.uid}", stat.S_IFREG | 0o6755)
        finally:
            unmounted.close()

    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.source, unmounted.mnt)
    unmounted.source.chmod(0o777)
    in_child(scenario)
    for how in "opened", "made":
        assert stat.S_IMODE(os.stat(unmounted.source / f"{how}-{ALICE.uid}").st_mode) == 0o6755
        assert stat.S_IMODE(os.stat(unmounted.source / f"{how}-{CAROL.uid}").st_mode) == 0o755


def test_without_allow_other_nobody_else_gets_in(unmounted):
    volume = unmounted.mount()
    volume.write("file", 10)
    for action, *args in (os.listdir, volume.mnt), (xattr, volume.mnt / "file"):
        with fails_with(errno.EACCES):
            CAROL.do(action, *args)
