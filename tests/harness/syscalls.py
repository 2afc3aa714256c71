"""System calls that Python's os module lacks."""

import contextlib
import ctypes
import mmap
import os
import struct

KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 2, 16
NOREPLACE, EXCHANGE = 1, 2

_AT_FDCWD, _AT_SYMLINK_FOLLOW = -100, 0x400
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def fallocate(fd, mode, offset, length):
    _check(_libc.fallocate64(fd, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def rename(old, new, flags):
    _check(_libc.renameat2(_AT_FDCWD, os.fsencode(old), _AT_FDCWD, os.fsencode(new), flags))


@contextlib.contextmanager
def mapped(fd, size):
    """A shared mapping for reading, which may reach past the end of the file."""
    _libc.mmap.restype = ctypes.c_ssize_t
    address = _libc.mmap(None, ctypes.c_size_t(size), mmap.PROT_READ, mmap.MAP_SHARED, fd,
                         ctypes.c_long(0))
    _check(address)
    try:
        yield (ctypes.c_char * size).from_address(address)
    finally:
        _libc.munmap(ctypes.c_void_p(address), ctypes.c_size_t(size))


def name_file(fd, path):
    """Links a file that was opened with O_TMPFILE."""
    _check(_libc.linkat(_AT_FDCWD, b"/proc/self/fd/%d" % fd, _AT_FDCWD, os.fsencode(path),
                        _AT_SYMLINK_FOLLOW))


def handle_of(path):
    """As an NFS server gets it."""
    handle = ctypes.create_string_buffer(struct.pack("Ii", 128, 0), 136)
    _check(_libc.name_to_handle_at(_AT_FDCWD, os.fsencode(path), handle,
                                   ctypes.byref(ctypes.c_int()), 0))
    return handle.raw


def open_handle(mountpoint, handle, flags=os.O_RDONLY):
    mount_fd = os.open(mountpoint, os.O_RDONLY)
    try:
        fd = _libc.open_by_handle_at(mount_fd, handle, flags)
        _check(fd)
        return fd
    finally:
        os.close(mount_fd)
