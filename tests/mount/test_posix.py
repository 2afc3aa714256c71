"""What one user's programs expect of any file system."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import random
import resource
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import oracle, syscalls
from harness.oracle import SEGMENT, noise
from harness.users import in_child
from harness.volume import fails_with, patch, read_at, rot, wait_until, xattr

PAGE = mmap.PAGESIZE


def descriptors(volume):
    """Of files and directories. Its threads may still be opening others as they start."""
    count = 0
    for entry in os.scandir(f"/proc/{volume.daemon.pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(entry).startswith("/")
    return count


def limited_to(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def test_locks_hold_between_processes_and_across_hard_links(volume, opened):
    volume.write("a", 1000)
    os.link(volume.mnt / "a", volume.mnt / "b")
    volume.remount()

    def lock_b(how, *where):
        in_child(lambda: how(opened("b", os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB, *where))

    fd = opened("a", os.O_RDWR)
    fcntl.lockf(fd, fcntl.LOCK_EX, 100, 0)
    fcntl.flock(fd, fcntl.LOCK_SH)
    with fails_with(errno.EAGAIN):
        lock_b(fcntl.lockf, 10, 95)
    with fails_with(errno.EAGAIN):
        lock_b(fcntl.flock)
    lock_b(fcntl.lockf, 10, 100)
    opened.close()
    lock_b(fcntl.lockf, 10, 95)
    lock_b(fcntl.flock)


def test_more_waiters_for_a_lock_than_the_daemon_has_threads_all_get_it(volume):
    volume.write("counter", b"0")

    def count(_):
        with open(volume.mnt / "counter", "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.pwrite(file.fileno(), b"%d" % (int(file.read()) + 1), 0)

    with ThreadPoolExecutor(40) as pool:
        list(pool.map(count, range(200)))
    volume.assert_holds({"counter": b"200"})


def test_a_shared_mapping_is_seen_by_other_processes_and_summed(volume, opened):
    data = bytearray(volume.write("mapped", 3 * SEGMENT + 100))
    with mmap.mmap(opened("mapped", os.O_RDWR | os.O_APPEND), 0) as mapping:
        opened.close()
        for offset in 0, SEGMENT - 2, len(data) - 5:
            mapping[offset:offset + 5] = data[offset:offset + 5] = b"hello"
        assert in_child((volume.mnt / "mapped").read_bytes) == data
        mapping.flush()
        assert xattr(volume.mnt / "mapped") == oracle.crc32(data)
        mapping[PAGE:PAGE + 4] = data[PAGE:PAGE + 4] = b"late"
    assert xattr(volume.mnt / "mapped") == oracle.crc32(data)
    volume.assert_holds({"mapped": data})


@pytest.mark.parametrize("access", [os.O_WRONLY, os.O_RDWR])
def test_appenders_never_overwrite_each_other(volume, opened, access):
    def append(fd, writer):
        for number in range(100):
            os.write(fd, b"%d %03d %s\n" % (writer, number, b"x" * 500))

    fds = [opened("log", access | os.O_CREAT | os.O_APPEND) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(append, fds, range(4)))
    opened.close()
    data = (volume.mnt / "log").read_bytes()
    assert sorted(data.splitlines()) == [b"%d %03d %s" % (writer, number, b"x" * 500)
                                         for writer in range(4) for number in range(100)]
    volume.assert_holds({"log": data})


def test_direct_io_mixes_with_cached_io(volume, opened):
    data = bytearray(volume.write("file", 3 << 20))
    cached, direct = opened("file", os.O_RDONLY), opened("file", os.O_RDWR | os.O_DIRECT)
    assert os.pread(cached, len(data), 0) == data
    for offset, size in (0, PAGE), (SEGMENT - 512, 1024), (PAGE, 2 << 20), (len(data), PAGE):
        with mmap.mmap(-1, size) as aligned:
            aligned[:] = data[offset:offset + size] = noise(size, offset)
            assert os.pwrite(direct, aligned, offset) == size
        assert os.pread(cached, len(data) + 1, 0) == data
    with mmap.mmap(-1, 4 << 20) as aligned:
        assert os.preadv(direct, [aligned], 0) == len(data) and aligned[:len(data)] == data
    opened.close()
    volume.assert_holds({"file": data})


@pytest.mark.root
@pytest.mark.parametrize("flags, write_flags, options", [
    (os.O_WRONLY | os.O_SYNC, 0, ()),
    (os.O_RDWR | os.O_DSYNC, 0, ()),
    (os.O_WRONLY, os.RWF_DSYNC, ()),
    (os.O_RDWR, os.RWF_SYNC, ()),
    (os.O_WRONLY, 0, ("sync",)),
], ids=["O_SYNC", "O_DSYNC", "RWF_DSYNC", "RWF_SYNC", "sync-mount"])
@pytest.mark.parametrize("writes", [(), ("direct_writes",)], ids=["cached", "direct"])
def test_a_synchronous_write_survives_a_power_cut(
        disks, volumes, flags, write_flags, options, writes):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source").mount(*options, *writes)
    data = noise(100_000)
    fd = os.open(volume.mnt / "file", flags | os.O_CREAT)
    os.pwritev(fd, [data], 0, write_flags)
    disk.cut_power()
    os.close(fd)
    volume.kill()
    disk.remount()
    volume.mount().assert_holds({"file": data})


def test_holes_stay_holes_and_can_be_found(volume, opened):
    fd = opened("sparse", os.O_RDWR | os.O_CREAT)
    data = bytearray(64 * SEGMENT)
    os.ftruncate(fd, len(data))
    data[8 * SEGMENT:12 * SEGMENT] = noise(4 * SEGMENT)
    os.pwrite(fd, data[8 * SEGMENT:12 * SEGMENT], 8 * SEGMENT)
    syscalls.fallocate(fd, syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE, 9 * SEGMENT, 2 * SEGMENT)
    data[9 * SEGMENT:11 * SEGMENT] = bytes(2 * SEGMENT)

    assert os.lseek(fd, 0, os.SEEK_DATA) == 8 * SEGMENT
    assert os.lseek(fd, 8 * SEGMENT, os.SEEK_HOLE) == 9 * SEGMENT
    assert os.lseek(fd, 9 * SEGMENT, os.SEEK_DATA) == 11 * SEGMENT
    assert os.lseek(fd, 20 * SEGMENT + 1, os.SEEK_HOLE) == 20 * SEGMENT + 1
    for offset, whence in (12 * SEGMENT, os.SEEK_DATA), (len(data), os.SEEK_HOLE):
        with fails_with(errno.ENXIO):
            os.lseek(fd, offset, whence)
    assert os.fstat(fd).st_blocks * 512 < 3 * SEGMENT
    opened.close()
    volume.assert_holds({"sparse": data})


@pytest.mark.parametrize("size", [1000, 2 << 20])
@pytest.mark.parametrize("removal", ["unlink", "rename"])
def test_an_open_file_works_after_losing_its_name(volume, opened, removal, size):
    before = descriptors(volume)
    data = volume.write("dir/file", size)
    fd = opened("dir/file", os.O_RDWR)
    if removal == "rename":
        volume.write("other", 10)
        os.rename(volume.mnt / "other", volume.mnt / "dir/file")
    os.unlink(volume.mnt / "dir/file")
    os.rmdir(volume.mnt / "dir")
    assert os.listdir(volume.source) == [".crcfs"]

    os.pwrite(fd, b"new", 5)
    os.ftruncate(fd, 900)
    os.fchmod(fd, 0o600)
    os.setxattr(fd, "user.note", b"kept")
    os.fsync(fd)
    data = data[:5] + b"new" + data[8:900]
    st = os.fstat(fd)
    assert (st.st_nlink, st.st_size, stat.S_IMODE(st.st_mode)) == (0, 900, 0o600)
    assert xattr(fd) == oracle.crc32(data) and xattr(fd, "user.note") == "kept"
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
    assert read_at(f"/proc/self/fd/{fd}", 0, 1000) == data
    assert volume.assert_clean().summary["files"] == 0

    opened.close()
    wait_until(lambda: descriptors(volume) <= before, "the daemon to let go of it")
    volume.unmount()
    assert volume.sql("SELECT count(*) FROM record WHERE size > 0") == [(0,)]


def test_a_file_made_with_no_name_is_summed_and_can_be_given_one(volume, opened):
    data = noise(3 * SEGMENT + 5)
    named, dropped = (opened(".", os.O_TMPFILE | os.O_RDWR) for _ in range(2))
    for fd in named, dropped:
        os.write(fd, data)
        assert (xattr(fd), os.fstat(fd).st_nlink) == (oracle.crc32(data), 0)
    assert os.listdir(volume.mnt) == []

    syscalls.name_file(named, volume.mnt / "file")
    os.write(named, b"more")
    assert os.path.samestat(os.fstat(named), os.stat(volume.mnt / "file"))
    opened.close()
    volume.unmount()
    assert volume.sql("SELECT * FROM file_sums") == [
        ("file", len(data) + 4, oracle.crc32(data + b"more"))]
    assert volume.ctl("check").status == 0
    volume.mount().assert_holds({"file": data + b"more"})


def test_a_file_made_with_no_name_can_be_given_one_after_it_is_closed(volume, opened):
    data, before = noise(2 * SEGMENT), descriptors(volume)
    with open(os.open(volume.mnt, os.O_TMPFILE | os.O_WRONLY, 0o644), "wb") as file:
        file.write(data)
        held = opened(f"/proc/self/fd/{file.fileno()}", os.O_PATH)
        while_open = descriptors(volume)
    wait_until(lambda: descriptors(volume) < while_open, "the release")

    syscalls.name_file(held, volume.mnt / "file")
    wait_until(lambda: descriptors(volume) <= before, "the daemon to let go of it")
    opened.close()
    volume.unmount()
    assert volume.sql("SELECT * FROM file_sums") == [("file", len(data), oracle.crc32(data))]


@pytest.mark.parametrize("removal", ["unlink", "rename over"])
def test_a_file_that_is_opened_after_losing_its_name_is_still_checked(volume, opened, removal):
    data = volume.write("file", 2 * SEGMENT)
    volume.write("other", 1)
    volume.remount()
    rot(volume.source / "file", SEGMENT)
    on_its_way = f"/proc/self/fd/{opened('file', os.O_PATH)}"
    if removal == "unlink":
        os.unlink(volume.mnt / "file")
    else:
        os.rename(volume.mnt / "other", volume.mnt / "file")

    assert read_at(on_its_way, 0, 100) == data[:100]
    with fails_with(errno.EIO):
        read_at(on_its_way, SEGMENT, 100)
    volume.assert_clean()


def test_rename_flags(volume):
    files = {name: volume.write(name, 1000) for name in ("a", "b", "dir/c")}
    volume.remount()
    a, b, directory = (volume.mnt / name for name in ("a", "b", "dir"))
    with fails_with(errno.EEXIST):
        syscalls.rename(a, b, syscalls.NOREPLACE)
    with fails_with(errno.ENOENT):
        syscalls.rename(a, volume.mnt / "none", syscalls.EXCHANGE)
    with fails_with(errno.ENOTEMPTY):
        (volume.mnt / "empty").mkdir()
        os.rename(volume.mnt / "empty", directory)
    syscalls.rename(a, b, syscalls.EXCHANGE)
    syscalls.rename(b, directory, syscalls.EXCHANGE)
    syscalls.rename(a, volume.mnt / "new", syscalls.NOREPLACE)
    volume.assert_holds({"new": files["b"], "dir": files["a"], "b/c": files["dir/c"]})


def test_other_attributes_pass_through(volume):
    volume.write("dir/file", 10)
    value = noise(2000)
    for name in "dir/file", "dir", "":
        path = volume.mnt / name
        os.setxattr(path, "user.empty", b"")
        os.setxattr(path, "user.value", value, os.XATTR_CREATE)
        with fails_with(errno.EEXIST):
            os.setxattr(path, "user.value", b"", os.XATTR_CREATE)
        with fails_with(errno.ENODATA):
            os.setxattr(path, "user.absent", b"", os.XATTR_REPLACE)
        assert os.getxattr(path, "user.value") == os.getxattr(volume.source / name, "user.value")
        assert (os.getxattr(path, "user.value"), os.getxattr(path, "user.empty")) == (value, b"")
        assert sorted(os.listxattr(path)) == sorted(os.listxattr(volume.source / name))
        os.removexattr(path, "user.value")
        for call in os.getxattr, os.removexattr:
            with fails_with(errno.ENODATA):
                call(path, "user.value")
    volume.assert_clean()


def test_special_files_times_and_long_names_are_as_on_the_store(volume):
    long_name = "n" * 255
    volume.write(long_name, 10)
    os.mkfifo(volume.mnt / "fifo", 0o640)
    os.mknod(volume.mnt / "socket", stat.S_IFSOCK | 0o600)
    os.symlink("t" * 1000, volume.mnt / "link")
    with fails_with(errno.ENAMETOOLONG):
        volume.write(long_name + "n", 10)
    assert os.readlink(volume.mnt / "link") == "t" * 1000
    for name in long_name, "fifo", "socket", "link":
        times = (-1_000_000_001, 4_000_000_000_123_456_789)
        os.utime(volume.mnt / name, ns=times, follow_symlinks=False)
        shown, stored = os.lstat(volume.mnt / name), os.lstat(volume.source / name)
        assert (shown.st_atime_ns, shown.st_mtime_ns) == times
        assert shown[:2] + shown[3:] == stored[:2] + stored[3:]  # all but the device
    volume.assert_clean()


@pytest.mark.root
def test_statfs_reports_the_store(disks, volumes):
    volume = volumes(source=disks("tmpfs", 32 << 20).path).mount()
    shown, stored = os.statvfs(volume.mnt), os.statvfs(volume.source)
    assert shown.f_blocks * shown.f_frsize == 32 << 20
    assert (shown.f_files, shown.f_namemax) == (stored.f_files, stored.f_namemax)
    volume.write("file", 8 << 20)
    assert (shown.f_bavail - os.statvfs(volume.mnt).f_bavail) * shown.f_frsize >= 7 << 20


def test_there_can_be_more_files_and_directories_than_descriptors(unmounted):
    volume = unmounted.mount(**limited_to(256))
    files = {f"{number}/file": volume.write(f"{number}/file", 10) for number in range(600)}
    for number in range(600):
        os.link(volume.mnt / f"{number}/file", volume.mnt / f"{number}/link")
        os.unlink(volume.mnt / f"{number}/link")
    assert all((volume.mnt / name).read_bytes() == data for name, data in files.items())
    assert volume.assert_clean().summary["ok"] == 600


def test_a_daemon_that_runs_out_of_descriptors_refuses_opens_and_loses_nothing(unmounted):
    volume = unmounted.mount()
    files = {str(number): volume.write(str(number), 10) for number in range(100)}
    volume.unmount()
    volume.mount(**limited_to(64))
    fds = []
    with fails_with(errno.EMFILE):
        for name in files:
            fds.append(os.open(volume.mnt / name, os.O_WRONLY | os.O_APPEND))
    for name, fd in zip(files, fds):
        os.write(fd, b"more")
        files[name] += b"more"
    for fd in fds:
        os.close(fd)
    volume.assert_holds(files)


def test_a_large_directory_is_listed_whole_and_can_be_sought_in(unmounted):
    names = {b"%d" % number + b"x" * (number % 250) for number in range(5000)}
    for name in names:
        os.mknod(os.path.join(bytes(unmounted.source), name))
    volume = unmounted.mount()

    libc = ctypes.CDLL(None)
    libc.opendir.restype = libc.readdir64.restype = ctypes.c_void_p
    libc.telldir.restype = ctypes.c_long
    stream = ctypes.c_void_p(libc.opendir(bytes(volume.mnt)))

    def next_name():
        entry = libc.readdir64(stream)
        return entry and ctypes.string_at(entry + 19)  # d_name

    try:
        listing = [(libc.telldir(stream), next_name()) for _ in range(len(names) + 2)]
        assert next_name() is None
        assert {name for _, name in listing} == names | {b".", b".."}
        for position, name in random.Random(1).sample(listing, 100):
            libc.seekdir(stream, ctypes.c_long(position))
            assert next_name() == name
        volume.write("late", 1)
        libc.rewinddir(stream)
        assert b"late" in iter(next_name, None)
    finally:
        libc.closedir(stream)


def test_removing_entries_while_listing_skips_none(unmounted):
    for number in range(1500):
        os.mknod(unmounted.source / f"{number:0100}")
    volume = unmounted.mount()
    with os.scandir(volume.mnt) as entries:
        for entry in entries:
            assert entry.inode() == entry.stat().st_ino
            os.unlink(entry)
    assert os.listdir(volume.source) == [".crcfs"]


def test_a_program_can_be_run_and_is_busy_meanwhile(volume):
    with open("/bin/cat", "rb") as program:
        data = volume.write("cat", program.read())
    (volume.mnt / "cat").chmod(0o755)
    volume.remount()
    with subprocess.Popen([volume.mnt / "cat"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as cat:
        with fails_with(errno.ETXTBSY):
            patch(volume.mnt / "cat", 0, data[:1])
        os.unlink(volume.mnt / "cat")
        assert cat.communicate(b"alive")[0] == b"alive"


def descend(fd, depth):
    """Makes a chain of directories, and returns a descriptor of the last in place of `fd`."""
    for _ in range(depth):
        os.mkdir("d", dir_fd=fd)
        fd, above = os.open("d", os.O_PATH, dir_fd=fd), fd
        os.close(above)
    return fd


def evict_directories(volume):
    """The daemon keeps descriptors of the latest few only."""
    for number in range(200):
        (volume.mnt / f"evict/{number}/below").mkdir(parents=True)


@pytest.mark.root
def test_a_tree_can_be_far_deeper_than_a_path_is_long(disks, volumes):
    def small_stacks():
        resource.setrlimit(resource.RLIMIT_STACK, (512 << 10, 512 << 10))

    volume = volumes(source=disks("tmpfs").path).mount(preexec_fn=small_stacks)
    bottom = descend(os.open(volume.mnt, os.O_PATH), 4000)
    try:
        evict_directories(volume)
        with open(os.open("file", os.O_RDWR | os.O_CREAT, dir_fd=bottom), "wb", 0) as file:
            file.write(b"123456789")
            assert xattr(file.fileno()) == "cbf43926"
    finally:
        os.close(bottom)
    volume.unmount()

    bottom = os.open(volume.mount(preexec_fn=small_stacks).mnt, os.O_PATH)
    try:
        for _ in range(4):
            bottom, above = os.open("d/" * 1000, os.O_PATH, dir_fd=bottom), bottom
            os.close(above)
        assert read_at(f"/proc/self/fd/{bottom}/file", 0, 10) == b"123456789"
    finally:
        os.close(bottom)
    assert volume.assert_clean().summary["ok"] == 1


def test_a_deep_directory_whose_top_was_moved_outside_the_mount_is_stale_at_once(volume):
    bottom = descend(os.open(volume.mnt, os.O_PATH), 60)
    try:
        evict_directories(volume)
        os.rename(volume.source / "d", volume.source / "moved")
        with fails_with(errno.ESTALE):
            os.mkdir("new", dir_fd=bottom)
    finally:
        os.close(bottom)
    (volume.mnt / "moved" / ("d/" * 59) / "new").mkdir()
