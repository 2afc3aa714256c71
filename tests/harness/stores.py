"""The kinds of store that people keep their files on, each on disks of the test's own.

    def test_something(stores, volumes):
        store = stores("mergerfs")
        volume = volumes(source=store.path / "source").mount()
"""

import os
import subprocess
from pathlib import Path

from harness.volume import unmount_once_unused

KINDS = "ext4", "xfs", "btrfs", "tmpfs", "exfat", "overlayfs", "bindfs", "mergerfs"


def _run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stderr}"
    return result.stdout.strip()


class Store:
    """Mounted at `path`. `branches` are the directories beneath it, if it has any."""

    def __init__(self, path, kind, disks, options=(), **how):
        self.kind, self.path, self.command, self.branches = kind, Path(path), None, []
        self.disks, self.loop, self.mounted = [], None, False
        if kind in ("ext4", "xfs", "btrfs", "tmpfs"):
            self.disks = [disks(kind, options=options, **how)]
            self.path = self.disks[0].path
            return
        self.path.mkdir()
        if kind != "exfat":
            self.disks = [disks("ext4", **how) for _ in range(2 if kind == "mergerfs" else 1)]
            self.branches = [disk.path / "branch" for disk in self.disks]
            for branch in self.branches:
                branch.mkdir()
        self.command = getattr(self, f"_{kind}")(list(options))
        self.mount()

    def _exfat(self, options):
        image = Path(f"{self.path}.img")
        with open(image, "wb") as file:
            file.truncate(64 << 20)
        _run("mkfs.exfat", image)
        self.loop = _run("losetup", "--find", "--show", image)
        return ["mount.exfat-fuse", "-o", ",".join(["rw", *options]), self.loop]

    def _overlayfs(self, options):
        self.lower, work = self.disks[0].path / "lower", self.disks[0].path / "work"
        for directory in self.lower, work:
            directory.mkdir()
        layers = [f"lowerdir={self.lower}", f"upperdir={self.branches[0]}", f"workdir={work}"]
        return ["mount", "-t", "overlay", "-o", ",".join(layers + options), "overlay"]

    def _bindfs(self, options):
        return ["bindfs", *options, self.branches[0]]

    def _mergerfs(self, options):
        usual = ["allow_other", "use_ino", "cache.files=off", "minfreespace=1M"]
        return ["mergerfs", "-o", ",".join(usual + options), ":".join(map(str, self.branches))]

    def mount(self):
        _run(*self.command, self.path)
        self.mounted = True

    def unmount(self):
        unmount_once_unused(self.path)
        self.mounted = False

    def remount(self):
        """As a reboot does: what was only in memory, such as made-up inode numbers, is gone."""
        if not self.command:
            return self.disks[0].remount() if self.disks[0].image else None
        self.unmount()
        self.mount()

    def close(self):
        if self.mounted:
            self.unmount()
        if self.loop:
            _run("losetup", "--detach", self.loop)

    def bytes_read(self):
        """By its block devices' own counters."""
        numbers = [os.stat(self.loop).st_rdev] if self.loop else []
        stats = [Path(f"/sys/dev/block/{os.major(n)}:{os.minor(n)}/stat") for n in numbers]
        for disk in self.disks:
            device = _run("findmnt", "-nro", "SOURCE", "-M", disk.path)
            stats.append(Path("/sys/class/block", Path(device).name, "stat"))
        return sum(512 * int(stat.read_text().split()[2]) for stat in stats)

    def branch_of(self, path):
        """Of a pool: the first branch that has `path`."""
        inside = path.relative_to(self.path)
        return next(branch for branch in self.branches if (branch / inside).exists())
