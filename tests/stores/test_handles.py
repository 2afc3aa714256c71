"""File handles, as an NFS server uses them: each leads to its own file, or to none."""

import errno
import os
import random

import pytest

from harness.syscalls import handle_of, open_handle
from harness.trees import plant
from harness.volume import fails_with, run

pytestmark = pytest.mark.root

STALE = "stale"


@pytest.fixture(params=["ext4", "btrfs", "mergerfs", "exfat"])
def volume(request, stores, volumes):
    return volumes(source=stores(request.param).path / "source").mount()


def evict():
    for _ in range(2):
        with open("/proc/sys/vm/drop_caches", "w") as control:
            control.write("2")


def follow(volume, handle):
    """A file's content, a directory's path, or STALE."""
    try:
        fd = open_handle(volume.mnt, handle)
    except OSError as error:
        assert error.errno == errno.ESTALE
        return STALE
    try:
        if os.path.isdir(fd):
            return os.path.relpath(os.readlink(f"/proc/self/fd/{fd}"), volume.mnt)
        return os.read(fd, 1000)
    finally:
        os.close(fd)


def make(volume, names):
    return {name: handle_of(volume.mnt / name) for name in names
            if volume.write(name, name.encode())}


def follow_all(volume, handles):
    return {name: follow(volume, handle) for name, handle in handles.items()}


def test_those_of_deleted_files_are_stale_and_the_rest_work(volume):
    handles = make(volume, [f"d{n % 7}/f{n}" for n in range(200)])
    deleted = set(random.Random(1).sample(sorted(handles), 100))
    for name in deleted:
        os.unlink(volume.mnt / name)
    expected = {name: STALE if name in deleted else name.encode() for name in handles}
    for disturb in evict, volume.remount:
        disturb()
        others = make(volume, [*deleted, *(f"d0/other{n}" for n in range(100))])
        assert not set(others.values()) & set(handles.values())
        assert follow_all(volume, handles) == expected
        for name in others:
            os.unlink(volume.mnt / name)


def test_they_follow_renames_and_directories_find_their_parents(volume):
    handles = make(volume, ["a/b/c/file"])
    (volume.mnt / "a/b/empty").mkdir()
    handles |= {name: handle_of(volume.mnt / name) for name in ("a/b/c", "a/b/empty", ".")}
    (volume.mnt / "x").mkdir()
    os.rename(volume.mnt / "a/b", volume.mnt / "x/y")
    os.rename(volume.mnt / "x/y/c/file", volume.mnt / "a/renamed")
    for disturb in evict, volume.remount:
        disturb()
        assert follow_all(volume, handles) == {
            "a/b/c/file": b"a/b/c/file", "a/b/c": "x/y/c", "a/b/empty": "x/y/empty", ".": "."}
        assert handle_of(volume.mnt / "a/renamed") == handles["a/b/c/file"]

    evict()
    with open(open_handle(volume.mnt, handles["a/b/c/file"], os.O_WRONLY), "wb") as file:
        file.write(b"written")
    volume.assert_holds({"a/renamed": b"writtenile"})


def test_one_that_was_taken_before_the_file_had_a_record_lasts_once_it_has(volume):
    plant(volume.source, {name: name.encode() for name in ("d/read", "d/scrubbed", "e/unread")})
    names = "d", "d/read", "d/scrubbed"
    held = [os.open(volume.mnt / name, os.O_PATH) for name in names]  # other tests evict too
    handles = {name: handle_of(volume.mnt / name) for name in names}
    unread = handle_of(volume.mnt / "e/unread")
    (volume.mnt / "d/read").read_bytes()
    assert volume.verify(path=volume.source / "d").status == 0
    for fd in held:
        os.close(fd)
    for disturb in evict, volume.remount:
        disturb()
        assert follow_all(volume, handles) == {
            "d": "d", "d/read": b"d/read", "d/scrubbed": b"d/scrubbed"}
        assert follow(volume, unread) in (STALE, b"e/unread")


def test_none_repeats_after_a_crash(volume):
    old = make(volume, ["old"])
    volume.remount()
    lost = make(volume, [f"lost{n}" for n in range(50)])
    volume.kill()
    volume.mount()
    later = make(volume, [f"later{n}" for n in range(50)])
    assert not set(later.values()) & set(lost.values())
    evict()
    assert follow(volume, old["old"]) == b"old"
    assert all(found in (STALE, name.encode()) for name, found in follow_all(volume, lost).items())


def test_none_repeats_after_a_restore(volume, scratch):
    replaced = make(volume, ["replaced"])
    assert run("crcfs-ctl", "backup", volume.source, scratch / "backup.db").returncode == 0
    os.unlink(volume.mnt / "replaced")
    volume.write("replaced", b"another!")
    forgotten = make(volume, [f"forgotten{n}" for n in range(50)])
    volume.unmount()
    assert run("crcfs-ctl", "restore", volume.source, scratch / "backup.db").returncode == 0
    volume.mount()
    make(volume, [f"later{n}" for n in range(50)])
    evict()
    assert set(follow_all(volume, forgotten | replaced).values()) == {STALE}


@pytest.mark.parametrize("adopter", [None, "read", "scrub"])
def test_a_file_that_takes_a_name_outside_the_mount_does_not_take_its_handles(volume, adopter):
    handles = make(volume, ["log"])
    volume.remount("outside=adopt")
    plant(volume.source, {"new": b"another"})
    os.rename(volume.source / "new", volume.source / "log")
    if adopter == "read":
        assert (volume.mnt / "log").read_bytes() == b"another"
    if adopter == "scrub":
        volume.assert_clean()
    assert follow(volume.remount(), handles["log"]) == STALE


def test_one_follows_a_rename_outside_the_mount_once_the_file_is_seen(disks, volumes):
    volume = volumes(source=disks("ext4").path / "source").mount()
    handles = make(volume, ["moved"])
    os.rename(volume.remount().source / "moved", volume.source / "elsewhere")
    assert (volume.mnt / "elsewhere").exists()
    evict()
    assert follow(volume, handles["moved"]) == b"moved"


def test_a_directory_below_a_mount_inside_the_source_finds_its_parents(disks, unmounted):
    inner = disks("tmpfs", under=unmounted.source).path.name
    volume = unmounted.mount()
    make(volume, [f"{inner}/dir/file", *(f"padding{n}" for n in range(300))])
    handle = handle_of(volume.mnt / inner / "dir")
    assert follow(volume.remount(), handle) == f"{inner}/dir"


def test_a_handle_of_another_volume_is_stale(volumes):
    one, other = volumes("one").mount(), volumes("other").mount()
    handles = make(one, ["file"])
    make(other, ["file"])
    with fails_with(errno.ESTALE):
        open_handle(other.mnt, handles["file"])
