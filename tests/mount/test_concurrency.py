"""Everything at once. Run these under ThreadSanitizer too: a report of its fails the unmount."""

import contextlib
import mmap
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import oracle, syscalls
from harness.oracle import SEGMENT, noise
from harness.volume import fails_with, patch, read_at, rot, xattr

# Long enough for a periodic checkpoint to fall into the midst of the work.
SECONDS = 2.5


def together(*steps, seconds=SECONDS):
    """Repeats each step(rng) in a thread of its own, for that long and for a few turns."""
    deadline, turns, failed = time.monotonic() + seconds, [0] * len(steps), threading.Event()

    def repeat(index):
        rng = random.Random(index)
        try:
            while not failed.is_set() and (min(turns) < 3 or time.monotonic() < deadline):
                steps[index](rng)
                turns[index] += 1
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(len(steps)) as pool:
        list(pool.map(repeat, range(len(steps))))


def read_past_cache(path, size):
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        with mmap.mmap(-1, size) as buffer:
            return buffer[:os.preadv(fd, [buffer], 0)]
    finally:
        os.close(fd)


def test_files_overwritten_in_place_while_scrubs_run_are_never_blamed(volume):
    sizes = [100, SEGMENT, 3 * SEGMENT + 1, 3 << 20]
    files = {str(size): bytearray(volume.write(str(size), size)) for size in sizes}
    volume.remount()

    def overwriter(name):
        def overwrite(rng):
            offset = rng.choice([0, rng.randrange(len(files[name]))])
            data = rng.randbytes(min(len(files[name]) - offset, rng.choice([10, 200_000])))
            files[name][offset:offset + len(data)] = data
            patch(volume.mnt / name, offset, data)

        return overwrite

    together(*map(overwriter, files), *[lambda _: volume.assert_clean()] * 2)
    volume.assert_holds(files)


def test_readers_and_sums_see_one_write_or_another_and_never_a_mixture(volume):
    versions = [noise(2 * SEGMENT - 4096, seed) for seed in range(4)]
    sums = {oracle.crc32(version) for version in versions}
    path = volume.mnt / "file"
    volume.write("file", versions[0])

    def write(rng):
        fd = os.open(path, os.O_WRONLY | os.O_DIRECT)  # so that it arrives as one request
        with mmap.mmap(-1, len(versions[0])) as buffer:
            buffer[:] = rng.choice(versions)
            os.pwrite(fd, buffer, 0)
        os.close(fd)

    def read(_):
        assert read_past_cache(path, len(versions[0])) in versions

    def ask(_):
        assert xattr(path) in sums

    together(write, write, read, read, ask, seconds=1)
    volume.assert_holds({"file": (volume.source / "file").read_bytes()})


def test_many_first_readers_record_a_file_once(unmounted):
    files = {str(number): noise(20 * SEGMENT + number, number) for number in range(10)}
    for name, data in files.items():
        (unmounted.source / name).write_bytes(data)
        os.link(unmounted.source / name, unmounted.source / f"{name}.link")
    volume = unmounted.mount()

    def read(rng):
        name = rng.choice(list(files))
        path, offset = volume.mnt / (name + rng.choice(["", ".link"])), rng.randrange(20 * SEGMENT)
        assert read_at(path, offset, 1000) == files[name][offset:offset + 1000]
        if rng.random() < 0.1:
            assert xattr(path) == oracle.crc32(files[name])

    together(*[read] * 4, lambda _: volume.assert_clean(), seconds=0.5)
    volume.assert_holds(files)
    assert volume.assert_clean().summary["files"] == len(files)


def test_a_file_that_is_replaced_by_rename_can_always_be_read(volume):
    versions = [noise(size, size) for size in (10, 5000, 100_000)]
    volume.write("config", versions[0])

    def replace(rng):
        name = f"new-{threading.get_ident()}"
        volume.write(name, rng.choice(versions))
        os.rename(volume.mnt / name, volume.mnt / "config")

    def read(_):
        assert (volume.mnt / "config").read_bytes() in versions

    together(replace, replace, read, read, lambda _: volume.assert_clean(), seconds=1)


class Tenant:
    """Changes files of its own in every way, through directory descriptors, and keeps a model."""

    def __init__(self, name, directories):
        self.places = [(fd, f"{name}{number}") for fd in directories for number in range(3)]
        self.files = {}  # hard links share a bytearray

    def __call__(self, rng):
        place, other = rng.sample(self.places, 2)
        path, other_path = (f"/proc/self/fd/{fd}/{name}" for fd, name in (place, other))
        if place not in self.files:
            self.files[place] = bytearray(rng.randbytes(rng.choice([0, 100, 150_000])))
            with open(path, "xb") as file:
                file.write(self.files[place])
            return

        data, action = self.files[place], rng.randrange(8)
        if action == 0:
            offset, piece = rng.randrange(len(data) + 1), rng.randbytes(rng.randrange(1, 70_000))
            data[offset:offset + len(piece)] = piece
            patch(path, offset, piece)
        elif action == 1:
            size = rng.randrange(200_000)
            data[:] = data[:size].ljust(size, b"\0")
            os.truncate(path, size)
        elif action == 2 and self.files.get(other) is not data:
            os.rename(path, other_path)
            self.files[other] = self.files.pop(place)
        elif action == 3 and other in self.files:
            syscalls.rename(path, other_path, syscalls.EXCHANGE)
            self.files[place], self.files[other] = self.files[other], data
        elif action == 3:
            os.stat(path)  # as ln does: docs/compatibility.md says why
            os.link(path, other_path)
            self.files[other] = data
        elif action == 4:
            os.unlink(path)
            del self.files[place]
        elif action == 5:
            os.utime(path, (0, rng.randrange(1 << 30)))
        else:
            assert xattr(path, "user.crcfs.state") == "ok"
            assert xattr(path) == oracle.crc32(data)
            assert read_past_cache(path, len(data) + 4096) == data


@pytest.mark.parametrize("seconds", [2 * SECONDS, pytest.param(120, marks=pytest.mark.soak)])
def test_a_mixed_load_loses_nothing_and_only_the_rotten_file_is_blamed(volume, seconds):
    volume.write("a/rotten", 3 * SEGMENT)
    (volume.mnt / "b/inner").mkdir(parents=True)
    volume.remount()
    rot(volume.source / "a/rotten", SEGMENT)
    assert volume.verify().findings == {"a/rotten": "corrupt"}
    directories = [os.open(volume.mnt / name, os.O_PATH) for name in ("a", "b", "b/inner")]
    tenants = [Tenant(name, directories) for name in "pqr"]

    def move_directories(_):
        syscalls.rename(volume.mnt / "a", volume.mnt / "b", syscalls.EXCHANGE)
        time.sleep(0.02)

    def browse(_):
        for fd in directories:
            for entry in os.scandir(f"/proc/self/fd/{fd}"):
                if entry.name not in ("rotten", "inner"):
                    with contextlib.suppress(FileNotFoundError), open(entry, "rb") as file:
                        state = xattr(file.fileno(), "user.crcfs.state")
                        assert state == "ok" or os.fstat(file.fileno()).st_nlink == 0
                        file.read(SEGMENT)

    def read_rotten(_):
        with fails_with():
            read_at(f"/proc/self/fd/{directories[0]}/rotten", SEGMENT, 1)
        assert volume.stats["findings"] == 1
        time.sleep(0.02)

    def scrub(_):
        result = volume.verify()
        assert result.status == 1, result
        assert {os.path.basename(path) for path in result.findings} == {"rotten"}, result

    try:
        together(*tenants, move_directories, browse, read_rotten, scrub, scrub, seconds=seconds)
        os.unlink("rotten", dir_fd=directories[0])
        files = {os.path.relpath(f"{os.readlink(f'/proc/self/fd/{fd}')}/{name}", volume.mnt): data
                 for tenant in tenants for (fd, name), data in tenant.files.items()}
    finally:
        for fd in directories:
            os.close(fd)
    volume.assert_holds(files)
    assert volume.assert_clean().summary["files"] == len(set(map(id, files.values())))


def test_an_unmount_waits_for_a_checkpoint_that_is_letting_go_of_deleted_files(volume):
    """The daemon takes its snapshot after 2 s, and then pauses for 0.2 s."""
    began = time.monotonic()
    for number in range(10):
        volume.write(str(number), 10)
        os.unlink(volume.mnt / str(number))
    time.sleep(max(0, began + 2.1 - time.monotonic()))
    assert volume.remount().assert_clean().summary["files"] == 0
