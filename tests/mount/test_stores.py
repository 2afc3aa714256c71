"""The same work on each kind of backing store, and what is peculiar to some."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from harness import syscalls
from harness.oracle import SEGMENT
from harness.users import ALICE, BOB, STAFF
from harness.volume import fails_with, patch, read_at, rot, unmount

pytestmark = pytest.mark.root

POOLS = {"mergerfs": "cache.files=off,use_ino", "mergerfs-cached": "cache.files=partial,use_ino"}
BRANCHES = "first", "second"


@pytest.fixture
def pool(scratch, volumes):
    """Makes a volume on a mergerfs pool of two directories."""
    path, made = scratch / "pool", []

    def make(options):
        branches = [scratch / name for name in BRANCHES]
        for directory in path, *branches:
            directory.mkdir()
        subprocess.run(["mergerfs", "-o", f"{options},allow_other,minfreespace=1M,"
                        "category.create=rand", ":".join(map(str, branches)), path], check=True)
        made.append(volumes(source=path / "source"))
        return made[-1]

    yield make
    for volume in made:
        try:
            volume.close()
        finally:
            unmount(path, lazy=True)


@pytest.fixture(params=["ext4", "xfs", "btrfs", "tmpfs", *POOLS])
def volume(request, disks, volumes, pool):
    if request.param in POOLS:
        return pool(POOLS[request.param]).mount("allow_other")
    return volumes(source=disks(request.param).path / "source").mount("allow_other")


def change_content(volume, files):
    data = bytearray(files["a/edited"])
    with open(volume.mnt / "a/edited", "r+b", buffering=0) as file:
        data[SEGMENT - 5:SEGMENT + 5] = b"0123456789"
        os.pwrite(file.fileno(), b"0123456789", SEGMENT - 5)
        data[1000:9000] = bytes(8000)
        syscalls.fallocate(file.fileno(), syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, 1000, 8000)
        data += bytes(10 * SEGMENT) + b"end"
        os.pwrite(file.fileno(), b"end", len(data) - 3)
        os.fsync(file.fileno())
    files["a/edited"] = data


def change_names(volume, files):
    os.link(volume.mnt / "a/linked", volume.mnt / "b/link")
    files["b/link"] = files["a/linked"]
    os.rename(volume.mnt / "a/moved", volume.mnt / "b/replaced")
    files["b/replaced"] = files.pop("a/moved")
    os.rename(volume.mnt / "a", volume.mnt / "b/inside")
    for name in [name for name in files if name.startswith("a/")]:
        files[f"b/inside/{name[2:]}"] = files.pop(name)
    patch(volume.mnt / "b/link", 0, b"both")
    files["b/link"] = files["b/inside/linked"] = b"both" + files["b/link"][4:]


def use_after_unlink(volume, files):
    with open(volume.mnt / "b/unlinked", "r+b", buffering=0) as file:
        os.unlink(volume.mnt / "b/unlinked")
        file.write(b"new")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 1 << 20, 0) == b"new" + files.pop("b/unlinked")[3:]
        assert os.fstat(file.fileno()).st_size == 3 * SEGMENT + 7
        assert volume.assert_clean().states == {}


def test_ordinary_work_is_kept_and_rot_is_found(volume, scratch):
    names = "a/edited", "a/linked", "a/moved", "a/rotten", "b/replaced", "b/unlinked"
    files = {name: volume.write(name, 3 * SEGMENT + 7) for name in names}
    volume.remount()
    for step in change_content, change_names, use_after_unlink:
        step(volume, files)
    for branch in filter(Path.exists, (scratch / name for name in BRANCHES)):
        (branch / "source/b").mkdir(parents=True, exist_ok=True)  # a later copy would lose set-gid
    os.chown(volume.mnt / "b", 0, STAFF)
    (volume.mnt / "b").chmod(0o2777)
    files["b/Alice's"] = ALICE.do(volume.write, "b/Alice's", 10)
    st = (volume.source / "b/Alice's").stat()
    assert (st.st_uid, st.st_gid) == (ALICE.uid, STAFF)
    assert volume.assert_clean().states == {}
    volume.assert_holds(files)

    rotten = "b/inside/rotten"
    rot(volume.source / rotten, SEGMENT)
    with fails_with(errno.EIO):
        (volume.mnt / rotten).read_bytes()
    assert read_at(volume.mnt / rotten, 2 * SEGMENT, 100) == files[rotten][2 * SEGMENT:][:100]
    volume.unmount()
    result = volume.verify()
    assert (result.states, result.ranges(rotten)) == ({rotten: "corrupt"}, [(SEGMENT, SEGMENT)])


def test_a_users_write_clears_set_id_bits_and_roots_does_not(volume):
    def write(path, flags):
        with open(os.open(path, flags), "wb", buffering=0) as file:
            file.write(b"x")

    found, expected = {}, {}
    for user, mode in (ALICE, 0o777), (BOB, 0o777), (None, 0o6777):
        for flags in os.O_WRONLY, os.O_RDWR:
            name = f"by {user and user.uid} with flags {flags}"
            volume.write(name, 10)
            BOB.own(volume.mnt / name)
            (volume.mnt / name).chmod(0o6777)
            user.do(write, volume.mnt / name, flags) if user else write(volume.mnt / name, flags)
            found[name] = oct((volume.source / name).stat().st_mode & 0o7777)
            expected[name] = oct(mode)
    assert found == expected
    volume.assert_clean()


def test_a_deleted_file_is_still_checked_on_a_store_with_no_birth_times(disks, volumes):
    volume = volumes(source=disks("ext4", mkfs=["-I", "128"]).path / "source").mount()
    data = volume.write("file", 2 * SEGMENT)
    volume.remount()
    rot(volume.source / "file", SEGMENT)
    held = os.open(volume.mnt / "file", os.O_PATH)
    try:
        os.unlink(volume.mnt / "file")
        assert read_at(f"/proc/self/fd/{held}", 0, 100) == data[:100]
        with fails_with(errno.EIO):
            read_at(f"/proc/self/fd/{held}", SEGMENT, 100)
    finally:
        os.close(held)


def btrfs(*args):
    subprocess.run(["btrfs", "-q", "subvolume", *args], check=True)


def test_subvolumes_and_snapshots_that_repeat_inode_numbers_stay_apart(disks, volumes):
    volume = volumes(source=disks("btrfs").path / "source")
    for name in "one", "two":
        btrfs("create", volume.source / name)
    volume.mount()
    files = {name: volume.write(name, 1000) for name in ("one/file", "two/file", "one/dir/gone")}
    volume.remount()
    btrfs("snapshot", volume.source / "one", volume.source / "snapshot")
    files["snapshot/file"], files["snapshot/dir/gone"] = files["one/file"], files["one/dir/gone"]
    twins = "one/file", "two/file", "snapshot/file"
    assert len({(volume.source / name).stat().st_ino for name in twins}) == 1
    assert len({(volume.mnt / name).stat().st_ino for name in twins}) == 3
    assert volume.assert_clean().states == {"snapshot/file": "new", "snapshot/dir/gone": "new"}

    files["one/file"] = volume.write("one/file", 2000)
    os.unlink(volume.mnt / "one/dir/gone")
    del files["one/dir/gone"]
    with fails_with(errno.EXDEV):
        os.rename(volume.mnt / "one/file", volume.mnt / "two/file")
    volume.assert_holds(files)
    rot(volume.source / "snapshot/file", 0)
    assert volume.verify().states == {"snapshot/file": "corrupt"}


def test_file_systems_mounted_inside_the_source_are_part_of_the_volume(disks, volumes, unmounted):
    inner = [disks("tmpfs", under=unmounted.source).path.name for _ in range(2)]
    volume = unmounted.mount()
    files = {f"{name}/dir/file": volume.write(f"{name}/dir/file", 1000) for name in inner}
    assert len({(volume.mnt / name).stat().st_ino for name in files}) == 2
    assert os.statvfs(volume.mnt / inner[0]).f_blocks != os.statvfs(volume.mnt).f_blocks
    volume.assert_holds(files)
    rot(volume.source / inner[1] / "dir/file", 0)
    assert volume.verify().states == {f"{inner[1]}/dir/file": "corrupt"}


def test_a_store_that_numbers_each_name_apart_gets_no_hard_link_and_no_false_alarm(pool):
    volume = pool("use_ino,inodecalc=path-hash").mount()
    volume.write("file", 1000)
    with fails_with(errno.EPERM):
        os.link(volume.mnt / "file", volume.mnt / "link")
    assert "use_ino" in volume.log and os.listdir(volume.mnt) == ["file"]
    volume.assert_holds({"file": volume.write("file", 2000)})


def test_a_file_that_a_pool_moves_to_another_branch_keeps_its_sums(scratch, pool):
    volume = pool(POOLS["mergerfs"]).mount()
    files = {name: volume.write(name, 1000) for name in ("good", "bad")}
    volume.unmount()
    for name in files:
        here, there = sorted((scratch / branch / "source" for branch in ("first", "second")),
                             key=lambda branch: not (branch / name).exists())
        there.mkdir(exist_ok=True)
        subprocess.run(["rsync", "-a", "--remove-source-files", here / name, there], check=True)
    rot(volume.source / "bad", 0)
    assert volume.mount().verify().states == {"bad": "corrupt"}
    assert (volume.mnt / "good").read_bytes() == files["good"]
