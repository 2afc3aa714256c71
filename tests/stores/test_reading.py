"""A scrub reads the disk, by the device's own counter, or says that it may not have."""

import mmap
import os
import subprocess

import pytest

from harness.oracle import crc32, noise
from harness.volume import fails_with, patch, rot, run, unmount, xattr

pytestmark = pytest.mark.root

SIZE = 4 << 20
LONG_AGO = 10**18

STORES = {
    "ext4": ("ext4", []),
    "ext4-journalled": ("ext4", ["data=journal"]),
    "xfs": ("xfs", []),
    "btrfs": ("btrfs", []),
    "btrfs-compressed": ("btrfs", ["compress-force=zlib"]),
    "exfat": ("exfat", []),
    "overlayfs": ("overlayfs", []),
    "bindfs": ("bindfs", []),
    "mergerfs": ("mergerfs", []),
    "mergerfs-cached": ("mergerfs", ["cache.files=auto-full"]),
}


@pytest.fixture(params=STORES)
def store(request, stores):
    kind, options = STORES[request.param]
    return stores(kind, options=options)


@pytest.fixture
def volume(store, volumes):
    return volumes(source=store.path / "source").mount()


def test_every_scrub_reads_a_cached_file_from_the_device(store, volume, scratch):
    data = volume.write("file", noise(SIZE).hex().encode())  # which compresses to SIZE at best
    (scratch / "list.sfv").write_text(f"file {crc32(data)}\n")
    for mounted, options in (True, []), (False, []), (False, ["--manifest", scratch / "list.sfv"]):
        if volume.daemon and not mounted:
            volume.unmount()
        assert (volume.source / "file").read_bytes() == data
        before = store.bytes_read()
        result = volume.verify(*options)
        compressed = "compress-force=zlib" in store.disks[0].options if store.disks else False
        assert store.bytes_read() - before >= (SIZE if compressed else 2 * SIZE)
        assert (result.status, result.summary["ok"], result.summary["maybe_cached"]) == (0, 1, 0)


def test_a_file_that_was_shortened_by_a_few_bytes_is_modified(volume):
    data = volume.write("file", 200_000)
    os.truncate(volume.source / "file", len(data) - 11)
    result = volume.verify()
    assert (result.status, result.states, result.stderr) == (1, {"file": "modified"}, "")
    patch(volume.source / "file", len(data) - 11, data[-11:])
    volume.assert_clean()


@pytest.mark.parametrize("kind", ["ext4", "btrfs", "overlayfs", "bindfs", "mergerfs"])
def test_a_scrub_leaves_access_times_alone(stores, volumes, scratch, kind):
    store = stores(kind)
    volume = volumes(source=store.path / "source").mount()
    names = "good", "rotten", "short"
    listing = "".join(f"{name} {crc32(volume.write(name, 200_000))}\n" for name in names)
    (scratch / "list.sfv").write_text(listing)
    volume.unmount()
    rot(volume.source / "rotten", 5)
    os.truncate(volume.source / "short", 199_989)
    paths = [(store.branch_of(volume.source / name) / "source" if store.branches
              else volume.source) / name for name in names]
    for path in paths:
        os.utime(path, ns=(LONG_AGO, path.stat().st_mtime_ns))
    for options in [], ["--cached"], ["--manifest", scratch / "list.sfv"]:
        assert volume.verify(*options).status == 1
        assert [path.stat().st_atime_ns for path in paths] == [LONG_AGO] * 3, options


def test_the_summary_says_when_a_store_hides_its_disk(disks, volumes):
    covered = disks("ext4").path / "covered"
    covered.mkdir()
    subprocess.run(["bindfs", covered, covered], check=True)
    try:
        volume = volumes(source=covered / "source")
        (volume.source / "file").write_bytes(noise(10_000))
        assert volume.verify("--init").summary["maybe_cached"] == 1
        result = run("crcfs-verify", volume.source)
        assert result.returncode == 0 and "1 file may have come from a cache" in result.stdout
        assert "cache" not in run("crcfs-verify", "--cached", volume.source).stdout
    finally:
        unmount(covered)


def test_the_summary_counts_what_btrfs_keeps_in_memory(disks, volumes):
    volume = volumes(source=disks("btrfs", options=["compress-force=zlib"]).path / "source")
    for name, data in ("inline", b"tiny"), ("mapped", b"text" * SIZE), ("plain", noise(SIZE)):
        (volume.source / name).write_bytes(data)
    with open(volume.source / "mapped", "rb") as file:
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapping:
            assert mapping[:] == b"text" * SIZE
            assert volume.verify("--init").summary["maybe_cached"] == 2


@pytest.mark.parametrize("kind", ["bindfs", "mergerfs"])
def test_rot_in_the_image_is_found_behind_a_good_copy_in_the_cache(stores, volumes, kind):
    store = stores(kind)
    volume = volumes(source=store.path / "source").mount()
    data = volume.write("file", 100_000)
    volume.remount()
    assert (volume.source / "file").read_bytes() == data
    image = store.disks[store.branches.index(store.branch_of(volume.source / "file"))].image
    patch(image, image.read_bytes().index(data[:4096]), bytes([data[0] ^ 1]))
    assert (volume.source / "file").read_bytes() == data

    assert volume.verify().states == {"file": "corrupt"}
    assert xattr(volume.mnt / "file") == crc32(data)
    with fails_with():
        (volume.mnt / "file").read_bytes()
