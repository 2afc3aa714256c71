"""Disks that really are full. Each test runs again with the shim passing that off as a quota."""

import contextlib
import errno
import itertools
import os

import pytest

from harness import oracle, syscalls
from harness.volume import fails_with, patch, rot, wait_until

pytestmark = pytest.mark.root

KINDS = ["ext4", "xfs", "tmpfs"]


@pytest.fixture(autouse=True, params=["disk", "quota"])
def limit(request, shim, monkeypatch):
    """Under a quota the programs get EDQUOT for ENOSPC, and statvfs() shows them an empty disk."""
    if request.param == "quota":
        shim.quota = True
        for name, value in shim.env.items():
            monkeypatch.setenv(name, value)
    return request.param


@contextlib.contextmanager
def runs_out_of_room(limit):
    """The store's own refusal reaches the caller as it is. The catalog's is always ENOSPC."""
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno in (errno.ENOSPC, *([errno.EDQUOT] if limit == "quota" else []))


def populate(volume, count, size):
    files = {f"f{number}": oracle.noise(size, number) for number in range(count)}
    for name, data in files.items():
        (volume.source / name).write_bytes(data)
    return files


def assert_reads(volume, files):
    for name, data in files.items():
        assert (volume.mnt / name).read_bytes() == data, name


def await_room(volume):
    def can_write():
        with contextlib.suppress(OSError):
            return volume.write("later", 10000)

    wait_until(can_write, "room to be noticed", timeout=30)


@pytest.mark.parametrize("kind", KINDS)
def test_a_full_volume_can_be_mounted_scrubbed_read_and_emptied(disks, memory, volumes, kind,
                                                                limit):
    disk = disks(kind, under=memory)
    volume = volumes(source=disk.path / "source")
    files = populate(volume, 300, 20000)
    assert volume.verify("--init").status == 0
    rot(volume.source / "f0", 0)
    del files["f0"]

    disk.fill()
    assert volume.verify().findings == {"f0": "corrupt"}
    disk.fill()
    volume.mount()
    assert_reads(volume, files)
    assert volume.verify().findings == {"f0": "corrupt"}
    with runs_out_of_room(limit):
        volume.write("more", 8 << 20)
    for name in os.listdir(volume.mnt):
        os.unlink(volume.mnt / name)
    await_room(volume)
    volume.assert_holds({"later": volume.write("later", 10000)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_volume_filled_through_the_mount_recovers_from_a_kill(disks, memory, volumes, kind,
                                                                limit):
    disk = disks(kind, under=memory)
    volume = volumes(source=disk.path / "source")
    files = populate(volume, 50, 20000)
    os.truncate(disk.fill(), os.path.getsize(disk.path / "filler") - (16 << 20))
    volume.mount().assert_clean()
    with runs_out_of_room(limit), open(volume.mnt / "f0", "ab", buffering=0) as file:
        while True:
            file.write(oracle.noise(100001))
    files["f0"] = (volume.source / "f0").read_bytes()
    volume.kill()
    disk.fill()
    assert_reads(volume.mount(), files)
    volume.assert_clean()
    os.unlink(volume.mnt / "f0")
    await_room(volume)


def test_an_allocation_that_runs_out_of_room_hides_no_rot(disks, memory, volumes, limit):
    disk = disks("ext4", under=memory)
    volume = volumes(source=disk.path / "source").mount()
    volume.write("file", 1000)
    rot(volume.source / "file", 0)
    with fails_with(errno.EDQUOT if limit == "quota" else errno.ENOSPC), \
            open(volume.mnt / "file", "r+b") as file:
        syscalls.fallocate(file.fileno(), 0, 0, 1 << 30)
    assert os.path.getsize(volume.source / "file") > 1 << 20
    report = volume.verify()
    assert list(report.findings) == ["file"] and report.ranges("file") == [(0, oracle.SEGMENT)]


def test_deleting_goes_on_while_another_program_takes_all_that_it_frees(disks, memory, volumes):
    disk = disks("tmpfs", 32 << 20, under=memory)
    volume = volumes(source=disk.path / "source")
    files = populate(volume, 1500, 100)
    volume.mount().assert_clean()
    volume.remount()
    for name in files:
        disk.fill()
        patch(volume.mnt / name, 0, b"x")  # a commit of its own, to use up the ballast
        os.unlink(volume.mnt / name)
    volume.assert_holds({})


@pytest.mark.parametrize("ending", ["room", "kill", "unmount"])
def test_a_full_catalog_refuses_changes_until_there_is_room(disks, memory, volumes, ending):
    disk = disks("tmpfs", 4 << 20, under=memory)
    volume = volumes(source=memory / "source")
    files = populate(volume, 50, 5000)
    volume.mount(f"db={disk.path}/catalog.db").assert_clean()
    filler = disk.fill()

    with fails_with(errno.ENOSPC):
        for number in range(100000):
            disk.fill()
            volume.write(f"new{number}", 10)
            patch(volume.mnt / f"f{number % 50}", 0, b"%5d" % number)
    assert "the catalog's disk is full" in volume.log
    files = {path.name: path.read_bytes() for path in volume.source.glob("[fn]*")}
    assert_reads(volume, files)

    if ending == "kill":
        volume.kill()
    elif ending == "unmount":
        volume.unmount()
    if ending != "room":
        disk.fill()
        assert_reads(volume.mount(), files)
    filler.unlink()
    await_room(volume)
    volume.assert_holds(files)


def test_growth_is_refused_until_there_is_room_beyond_the_ballast(disks, memory, volumes):
    disk = disks("tmpfs", under=memory)
    volume = volumes(source=memory / "source")
    volume.mount(f"db={disk.path}/catalog.db").unmount()
    ballast = disk.path / "catalog.db-ballast"
    whole = ballast.stat().st_size
    filler = disk.fill()
    volume.mount()

    os.truncate(filler, filler.stat().st_size - (whole - ballast.stat().st_size) - 8192)
    with fails_with(errno.ENOSPC):
        volume.write("file", 10)
    filler.unlink()
    await_room(volume)
    assert ballast.stat().st_size == whole


def test_a_catalog_with_no_inode_for_its_log_says_that_there_is_no_room(disks, memory, volumes):
    disk = disks("tmpfs", under=memory, options=["nr_inodes=32"])
    volume = volumes(source=disk.path / "source")
    populate(volume, 3, 100)
    assert volume.verify("--init").status == 0
    for number in range(os.statvfs(disk.path).f_favail):
        (disk.path / f"empty{number}").touch()
    result = volume.verify()
    assert result.status == 2 and "No space left" in result.stderr
    for path in disk.path.glob("empty*"):
        path.unlink()
    volume.assert_clean()


def assert_can_be_emptied(volume, disk, names):
    """Whatever is freed is taken at once, so this has only the catalog's own room to go on."""
    for name in names:
        disk.fill()
        os.truncate(volume.mnt / name, 0)
        disk.fill()
        os.unlink(volume.mnt / name)


@pytest.mark.parametrize("kind", KINDS)
def test_retried_writes_into_holes_leave_room_to_delete(disks, memory, volumes, kind):
    disk = disks(kind, under=memory)
    volume = volumes(source=disk.path / "source")
    names = list(populate(volume, 20, 20000))
    volume.mount().write("sparse", b"")
    os.truncate(volume.mnt / "sparse", 1 << 40)
    volume.assert_clean()
    disk.fill()
    volume.remount()

    # Each write ends a chunk of sums of its own, so the catalog grows with each that succeeds.
    offsets = itertools.count((8 << 20) - 4096, 8 << 20)
    for _ in range(30):
        for offset in itertools.islice(offsets, 200):
            with contextlib.suppress(OSError):
                patch(volume.mnt / "sparse", offset, b"x" * 4096)
        volume.ctl("check")  # runs a checkpoint
    assert_can_be_emptied(volume, disk, names[:10])
    volume.unmount()
    disk.fill()
    assert_can_be_emptied(volume.mount(), disk, [*names[10:], "sparse"])
    volume.assert_holds({})


def test_remounts_beside_a_program_that_fills_the_disk_leave_room_to_delete(disks, memory, volumes):
    disk = disks("tmpfs", under=memory)
    volume = volumes(source=disk.path / "source")
    files = populate(volume, 20, 100)
    assert volume.verify("--init").status == 0
    for name in files:
        disk.fill()
        assert_can_be_emptied(volume.mount(), disk, [name])
        volume.unmount()


@pytest.mark.parametrize("reader", ["mount", "scrub"])
def test_recording_more_files_than_fit_leaves_room_to_delete(disks, memory, volumes, reader):
    disk = disks("tmpfs", 16 << 20, under=memory)
    volume = volumes(source=disk.path / "source")
    recorded = populate(volume, 10, 100)
    assert volume.verify("--init").status == 0
    unrecorded = [f"{number:0200}" for number in range(3000)]
    for name in unrecorded:
        (volume.source / name).touch()
    disk.fill()
    volume.mount()

    if reader == "scrub":
        result = volume.verify()
        assert result.status == 2 and "No space left" in result.stderr
    else:
        for name in unrecorded:
            with contextlib.suppress(OSError):
                (volume.mnt / name).read_bytes()
    assert_reads(volume, recorded)
    assert_can_be_emptied(volume, disk, [*recorded, *unrecorded[:5], *unrecorded[-5:]])
    (disk.path / "filler").unlink()
    await_room(volume)
    volume.assert_clean()


def test_a_scrub_that_changes_more_than_the_ballast_holds_is_stored(disks, memory, volumes):
    disk = disks("tmpfs", 4 << 20, under=memory)
    volume = volumes(source=memory / "source")
    files = populate(volume, 4000, 1)
    volume.mount(f"db={disk.path}/catalog.db").assert_clean()
    volume.unmount()
    disk.fill()
    assert volume.mount().assert_clean().summary["ok"] == len(files)
    assert_can_be_emptied(volume, disk, ["f0"])


def test_a_catalog_that_grew_just_before_the_disk_filled_leaves_room_to_delete(disks, memory,
                                                                               volumes):
    disk = disks("tmpfs", 8 << 20, under=memory)
    volume = volumes(source=memory / "source")
    names = [f"{number:0200}" for number in range(2000)]
    for name in names:
        (volume.source / name).write_bytes(b"x")
    volume.mount(f"db={disk.path}/catalog.db").assert_clean()  # all of it is still in the WAL
    for name in names[:100]:
        assert_can_be_emptied(volume, disk, [name])
        os.chmod(volume.mnt / names[-1], 0o600)


def test_a_full_disk_with_small_blocks_kills_nothing(disks, volumes):
    """There the index of the WAL has holes, and a store to its mapping may find no room."""
    disk = disks("ext4", 40 << 20, mkfs=["-b", "1024"])
    volume = volumes(source=disk.path / "source")
    (volume.source / "file").write_bytes(bytes(range(256)) * 1000)
    volume.verify("--init")
    for spare in range(0, 40 << 10, 3 << 10):
        filler = disk.fill()
        os.truncate(filler, filler.stat().st_size - spare)
        volume.assert_clean()
