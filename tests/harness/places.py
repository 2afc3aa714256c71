"""Running the tools from elsewhere: through bind mounts, and in other namespaces. Needs root."""

import ctypes
import os
import struct
from dataclasses import dataclass
from pathlib import Path

from harness import users
from harness.volume import report, run

_CLONE_NEWUSER, _CLONE_NEWPID, _CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
_MNT_DETACH, _MS_RDONLY, _MS_REMOUNT, _MS_BIND = 2, 1, 32, 1 << 12

# As in fs/jobs/owner/door.h.
DOOR_FLAGS = os.O_RDONLY | os.O_SYNC | os.O_ASYNC | os.O_NONBLOCK
PARCEL = 16 * 1024 - 8
CONNECT, SEND, RECEIVE, SHOW, RECORD, CHECK = (
    direction << 30 | PARCEL << 16 | 0xcf << 8 | number
    for direction, number in [(1, 1), (1, 2), (3, 3), (2, 5), (2, 6), (3, 7)])
TICKET = 0xcf << 8 | 8


def knock(fd, command, number=0, data=b""):
    parcel = bytearray(struct.pack("Q", number) + data).ljust(PARCEL, b"\0")
    libc = ctypes.CDLL(None, use_errno=True)
    count = libc.ioctl(fd, ctypes.c_ulong(command),
                       (ctypes.c_char * PARCEL).from_buffer(parcel))
    if count < 0:
        raise OSError(ctypes.get_errno(), "ioctl")
    return bytes(parcel[8:8 + count])


def enter_network_namespace():
    users.call_libc("unshare", _CLONE_NEWNET)


@dataclass
class Container:
    """Has its own mounts, network and processes, and of the volume only `bound`, at `point`.

    With a `user` it runs as that. If `rootless`, they are root in a user namespace of their own.
    """

    volume: object
    bound: Path
    point: Path
    user: users.User = None
    rootless: bool = False
    read_only: bool = False

    def __post_init__(self):
        self.point.parent.mkdir(parents=True, exist_ok=True)
        self.point.mkdir(exist_ok=True) if self.bound.is_dir() else self.point.touch()

    def _enter(self):
        users.enter_mount_namespace()
        users.bind(self.bound, self.point)
        if self.read_only:
            users.call_libc("mount", None, bytes(self.point), None,
                            _MS_REMOUNT | _MS_BIND | _MS_RDONLY, None)
        users.call_libc("umount2", bytes(self.volume.mnt), _MNT_DETACH)
        users.call_libc("mount", b"tmpfs", bytes(self.volume.directory), b"tmpfs", 0, None)
        users.call_libc("unshare", _CLONE_NEWNET | _CLONE_NEWPID)
        os.chdir("/")

    def _start(self, action, args):
        users.call_libc("mount", b"proc", b"/proc", b"proc", 0, None)
        if self.user:
            self.user.become()
        if self.rootless:
            users.call_libc("unshare", _CLONE_NEWUSER)
            Path("/proc/self/uid_map").write_text(f"0 {self.user.uid} 1")
        return action(*args)

    def do(self, action, *args):
        return users.in_child(lambda: (self._enter(), users.in_child(self._start, action, args))[1])

    def run(self, *command):
        return self.do(run, *command)

    def report(self, *command):
        return self.do(report, *command)
