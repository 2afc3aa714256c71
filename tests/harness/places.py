"""Running the tools from elsewhere: through bind mounts, and in other namespaces. Needs root."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness import users
from harness.volume import report, run

_CLONE_NEWUSER, _CLONE_NEWPID, _CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
_MNT_DETACH, _MS_RDONLY, _MS_REMOUNT, _MS_BIND = 2, 1, 32, 1 << 12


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
