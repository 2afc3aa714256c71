"""What must hold on every kind of store. docs/compatibility.md has the results."""

import concurrent.futures
import contextlib
import errno
import os
import shutil
import threading

import pytest

from harness.oracle import SEGMENT, crc32, noise
from harness.stores import KINDS
from harness.trees import plant
from harness.volume import fails_with, flip, patch, read_at, rot, wait_until, xattr

pytestmark = pytest.mark.root

SIZE = 3 * SEGMENT + 7
NAMES = "top", "a/one", "a/two", "a/deep/three", "b/four"


@pytest.fixture(params=KINDS)
def store(request, stores):
    return stores(request.param)


@pytest.fixture
def volume(store, volumes):
    return volumes(source=store.path / "source").mount()


@pytest.fixture
def files(store, volume):
    """Written through the mount, before a reboot."""
    files = {name: volume.write(name, SIZE) for name in NAMES}
    for name in files:  # some stores count whole seconds, and an edit must show
        os.utime(volume.mnt / name, (1_700_000_000, 1_700_000_000))
    reboot(store, volume)
    return files


def reboot(store, volume):
    if volume.daemon:
        volume.unmount()
    store.remount()
    volume.mount()


def assert_holds(store, volume, files):
    reboot(store, volume)
    on_disk = {str(path.relative_to(volume.source)) for path in volume.source.rglob("*")
               if path.is_file() and ".crcfs" not in path.parts}
    assert on_disk == set(files)
    for name, data in files.items():
        assert (volume.source / name).read_bytes() == data, name
    volume.assert_holds(files)


def test_writes(store, volume, files):
    mnt = volume.mnt
    patch(mnt / "top", SEGMENT - 2, b"over")
    files["top"] = files["top"][:SEGMENT - 2] + b"over" + files["top"][SEGMENT + 2:]
    with open(mnt / "a/one", "ab") as file:
        file.write(b"more")
    files["a/one"] += b"more"
    os.truncate(mnt / "a/two", 1000)
    os.truncate(mnt / "a/two", 2 * SEGMENT)
    files["a/two"] = files["a/two"][:1000] + bytes(2 * SEGMENT - 1000)
    files["b/four"] = volume.write("b/four", b"shorter")
    volume.write("b/new", SIZE + 1)
    os.rename(mnt / "b/new", mnt / "a/deep/three")
    files["a/deep/three"] = noise(SIZE + 1, "b/new")
    os.rename(mnt / "a", mnt / "b/a")
    files = {name.replace("a/", "b/a/", 1): data for name, data in files.items()}
    for name, data in files.items():
        assert xattr(mnt / name) == crc32(data), name
    assert volume.assert_clean().states == {}

    with open(mnt / "top", "rb") as file:
        os.unlink(mnt / "top")
        assert volume.assert_clean().states == {}
        assert file.read() == files.pop("top")
    assert volume.assert_clean().states == {}
    assert_holds(store, volume, files)


def test_a_tree_that_has_just_been_read_can_be_removed(store, volume):
    for _ in range(50):
        volume.write("dir/file", 100)
        (volume.mnt / "dir/file").read_bytes()
        os.unlink(volume.mnt / "dir/file")
        os.rmdir(volume.mnt / "dir")
    assert_holds(store, volume, {})


@pytest.mark.parametrize("by", ["rmdir", "rename"])
def test_removing_a_directory_waits_for_a_close_that_is_on_its_way(volume, by):
    volume.write("dir/file", 100)
    (volume.mnt / "other").mkdir()
    with open(volume.mnt / "dir/file", "rb") as file:
        os.unlink(volume.mnt / "dir/file")
        closer = threading.Timer(0.05, file.close)
        closer.start()
        if by == "rmdir":
            os.rmdir(volume.mnt / "dir")
        else:
            os.rename(volume.mnt / "other", volume.mnt / "dir")
        closer.join()
    assert [path.name for path in volume.mnt.rglob("*")] == ["other" if by == "rmdir" else "dir"]


@pytest.mark.parametrize("store", ["bindfs"], indirect=True)
def test_only_a_few_removals_wait_for_a_close_at_a_time(store, volume):
    folders = [volume.mnt / f"{i}/dir" for i in range(8)]
    with contextlib.ExitStack() as files, concurrent.futures.ThreadPoolExecutor(8) as pool:
        for folder in folders:
            folder.mkdir(parents=True)
            files.enter_context(open(folder / "file", "wb"))
            os.unlink(folder / "file")
        removals = [pool.submit(os.rmdir, folder) for folder in folders]
        wait_until(lambda: sum(removal.done() for removal in removals) >= 4, "the refusals")
        files.close()
    assert 0 < sum(not removal.exception() for removal in removals) <= 4


@pytest.mark.parametrize("store", ["bindfs"], indirect=True)
@pytest.mark.parametrize("name", ["file", ".fuse_hidden0000000100000001"])
def test_a_directory_that_does_not_become_empty_is_not_removed(store, volume, name):
    data = plant(volume.source, {f"dir/{name}": 100})[f"dir/{name}"]
    with fails_with(errno.ENOTEMPTY):
        os.rmdir(volume.mnt / "dir")
    assert (volume.mnt / "dir" / name).read_bytes() == data


def test_files_that_were_there_before(store, volumes):
    volume = volumes(source=store.path / "source")
    if store.kind == "overlayfs":  # so that the first change copies them up
        store.unmount()
        files = plant(store.lower / "source", {name: SIZE for name in NAMES})
        store.mount()
    else:
        files = plant(volume.source, {name: SIZE for name in NAMES})
    volume.mount()
    assert (volume.mnt / "top").read_bytes() == files["top"]
    assert volume.assert_clean().states == {name: "new" for name in NAMES[1:]}
    with open(volume.mnt / "top", "rb", buffering=0) as reader:
        patch(volume.mnt / "top", 0, b"mine")
        files["top"] = b"mine" + files["top"][4:]
        os.posix_fadvise(reader.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert reader.read() == files["top"]
    os.rename(volume.mnt / "a/one", volume.mnt / "b/one")
    files["b/one"] = files.pop("a/one")
    assert_holds(store, volume, files)


def test_outside_changes(store, volume, files):
    flip(volume.source / "top", SEGMENT)
    os.truncate(volume.source / "a/one", SIZE - 11)
    os.unlink(volume.source / "a/two")
    os.utime(volume.source / "b/four")
    files.update(plant(volume.source, {"b/added": 100}))
    expected = {"top": "modified", "a/one": "modified", "a/two": "missing"}
    assert volume.verify().states == {**expected, "b/added": "new"}
    for name in "top", "a/one":
        with fails_with(errno.EIO):
            (volume.mnt / name).read_bytes()
    reboot(store, volume)
    assert volume.verify().states == expected

    assert volume.ctl("accept").status == 0
    del files["a/two"]
    assert_holds(store, volume, {name: (volume.source / name).read_bytes() for name in files})


def test_a_rename_outside_the_mount(store, volume, files):
    volume.unmount()
    os.rename(volume.source / "a/one", volume.source / "b/renamed")
    store.remount()
    followed = {"b/renamed": "moved"}
    lost = {"a/one": "missing", "b/renamed": "new"}  # its inode numbers are made up
    assert volume.verify().states == (lost if store.kind == "exfat" else followed)


def test_rot(store, volume, files):
    rot(volume.source / "a/one", SEGMENT + 5)
    with fails_with(errno.EIO):
        (volume.mnt / "a/one").read_bytes()
    assert read_at(volume.mnt / "a/one", 2 * SEGMENT, 99) == files["a/one"][2 * SEGMENT:][:99]
    with fails_with(errno.EIO):
        patch(volume.mnt / "a/one", SEGMENT + 100, b"x")
    os.rename(volume.mnt / "a/one", volume.mnt / "b/one")
    rot(volume.source / "top", SIZE - 1)
    for _ in range(2):
        result = volume.verify()
        assert (result.status, result.states) == (1, {"b/one": "corrupt", "top": "corrupt"})
        assert result.ranges("b/one") == [(SEGMENT, SEGMENT)]
        assert result.ranges("top") == [(3 * SEGMENT, 7)]
        reboot(store, volume)


def test_repair(store, volume, files, scratch):
    plant(scratch / "backup", files)
    rot(volume.source / "top", 5)
    rot(volume.source / "top", 6)
    os.truncate(volume.source / "b/four", 10)
    shutil.rmtree(volume.source / "a")
    assert volume.verify().status == 1
    for path in volume.source / "b/four", volume.source:
        result = volume.ctl("repair", "--from", scratch / "backup", path=path)
        assert result.status == 0, result
    assert {(volume.source / name).stat().st_mtime for name in files} == {1_700_000_000}
    assert_holds(store, volume, files)


def test_a_kill(store, volume, files):
    rot(volume.source / "b/four", 0)
    files["fresh"] = volume.write("fresh", SIZE)
    os.rename(volume.mnt / "a/two", volume.mnt / "two")
    files["two"] = files.pop("a/two")
    os.unlink(volume.mnt / "a/deep/three")
    del files["a/deep/three"]
    with open(volume.mnt / "top", "r+b", buffering=0) as file:
        file.write(b"in flight")
        files["top"] = b"in flight" + files["top"][9:]
        volume.kill()
        try:
            file.close()
        except OSError as error:
            assert error.errno == errno.ENOTCONN
    assert volume.mount().verify().findings == {"b/four": "corrupt"}
    rot(volume.source / "b/four", 0)
    assert_holds(store, volume, files)
