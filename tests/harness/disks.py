"""File systems of a test's own, to fill, to cut the power of, and to rot. They need root.

    def test_something(disks, volumes):
        disk = disks("xfs")
        volume = volumes(source=disk.path / "source").mount()
"""

import contextlib
import errno
import fcntl
import os
import struct
import subprocess
from pathlib import Path

from harness.volume import patch, unmount_once_unused, wait_until

MIB = 1 << 20

# Each with the smallest size that it accepts or is of use at. Images are sparse.
_FORMATS = {
    "ext4": (64 * MIB, ["mkfs.ext4", "-q", "-b", "4096", "-I", "256", "-m", "0"]),
    "xfs": (320 * MIB, ["mkfs.xfs", "-q"]),
    "btrfs": (256 * MIB, ["mkfs.btrfs", "-q"]),
}
_SHUTDOWN, _NO_LOG_FLUSH = 0x8004587D, 2
_FIEMAP, _FIEMAP_SYNC = 0xC020660B, 1
SECTOR = 4096


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stderr}"


class Disk:
    """A mounted file system at `path`: ext4, xfs or btrfs in an image, or tmpfs."""

    def __init__(self, path, kind, size=None, options=(), mkfs=()):
        self.path, self.kind, self.options = Path(path), kind, list(options)
        self.image = None if kind == "tmpfs" else Path(f"{path}.img")
        self.mounted = False
        self.path.mkdir(parents=True)
        if self.image:
            smallest, command = _FORMATS[kind]
            with open(self.image, "wb") as image:
                image.truncate(size or smallest)
            _run(*command, *mkfs, self.image)
        else:
            self.options += [f"size={size or 64 * MIB}", "mode=755"]
        self.mount()

    def mount(self, *options):
        options = ",".join([*self.options, *options, *(["loop"] if self.image else [])])
        _run("mount", "-t", self.kind, "-o", options, self.image or "tmpfs", self.path)
        self.mounted = True

    def is_attached(self):
        """By sysfs, since losetup would open the device and so could keep it attached."""
        for device in Path("/sys/block").iterdir():
            with contextlib.suppress(OSError):
                if (device / "loop/backing_file").read_text().rstrip("\n") == str(self.image):
                    return True
        return False

    def unmount(self):
        """Its cache lives as long as its loop device, and a new mount would bring that back."""
        unmount_once_unused(self.path)
        self.mounted = False
        wait_until(lambda: not self.is_attached(), f"{self.image} to be detached")

    def remount(self, *options):
        """Empties its page cache, and replays its journal after cut_power()."""
        self.unmount()
        self.mount(*options)

    def close(self):
        if self.mounted:
            self.unmount()

    def cut_power(self):
        """Nothing more reaches the image, and all I/O fails until remount()."""
        fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # The call stops whichever file system holds the directory.
            assert self.image and self.mounted
            assert os.fstat(fd).st_dev != os.stat(self.path.parent).st_dev
            fcntl.ioctl(fd, _SHUTDOWN, struct.pack("I", _NO_LOG_FLUSH))
        finally:
            os.close(fd)

    def place_of(self, path, offset):
        """Where in the image a byte of a file is, on ext4 or XFS."""
        request = bytearray(struct.pack("QQIIII", offset, 1, _FIEMAP_SYNC, 0, 1, 0) + bytes(56))
        with open(path, "rb") as file:
            fcntl.ioctl(file, _FIEMAP, request)
        assert self.kind in ("ext4", "xfs") and struct.unpack_from("I", request, 20) == (1,)
        logical, physical = struct.unpack_from("QQ", request, 32)
        return physical + offset - logical

    def rot(self, path, offset, size=100):
        """Changes bytes of a file behind its file system's back, so that none of its times move."""
        with open(path, "rb", buffering=0) as file:
            end = offset + size
            while offset < end:
                length = min(end - offset, SECTOR - offset % SECTOR)
                wrong = bytes(byte ^ 0xA5 for byte in os.pread(file.fileno(), length, offset))
                patch(self.image, self.place_of(path, offset), wrong)
                offset += length
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def fill(self):
        """Takes all the free space, and returns the file to delete to get it back."""
        assert self.mounted
        filler = self.path / "filler"
        with open(filler, "ab", buffering=0) as file:
            for size in MIB, 4096, 4096:
                try:
                    while file.write(bytes(size)):
                        pass
                except OSError as error:
                    assert error.errno == errno.ENOSPC
                os.fsync(file.fileno())  # gives back what was reserved and not needed
        return filler
