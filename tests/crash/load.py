"""A mixed load, which knows at each instant which bytes it has been promised."""

import collections
import os
import random
from dataclasses import dataclass, field
from pathlib import Path

from harness import syscalls

SEGMENT = 4096
FOREVER = 1 << 62
LOG_SIZE = (1 << 20) + 2 * SEGMENT  # too large for a wide intent

_NOISE = random.Random(0).randbytes(1 << 20)


def survey(root):
    """The directories below `root`, and the names of each inode of a file."""
    dirs, names = [""], collections.defaultdict(list)
    for directory in dirs:
        for entry in sorted(os.scandir(f"{root}/{directory}"), key=lambda entry: entry.name):
            if entry.is_file():
                names[entry.inode()].append(directory + entry.name)
            elif entry.name != ".crcfs":
                dirs.append(f"{directory}{entry.name}/")
    return dirs, names


@dataclass(eq=False)
class File:
    data: bytearray
    names: int = 0
    inode: int = None
    kept: bool = False  # its first bytes are never written, and it never loses its last name
    promised: bytes = None
    unsettled: list = field(default_factory=list)  # ranges written to since the promise
    linkable: bool = False  # made with no name, and not yet given one

    def promise(self):
        self.promised, self.unsettled = bytes(self.data), []

    def honoured_by(self, found):
        """Whether `found` has each promised byte that has not been written to since."""
        at = 0
        for start, end in [*sorted(self.unsettled), (len(self.promised), FOREVER)]:
            start = min(start, len(self.promised))
            if start > at and found[at:start] != self.promised[at:start]:
                return False
            at = max(at, end)
        return True


class Load:
    """
    Works on one subtree, through `mnt`. `backing` is the same subtree, on the disk itself,
    and `contents` what each inode there holds.

    A store that is not `local` may lack fallocate and exchange. It has no birth times either, so a
    file that is renamed or touched just before a crash may lose its sums: kept files stay put.
    """

    def __init__(self, mnt, backing, seed, contents, kept_inodes, local):
        self.mnt, self.backing, self.random = Path(mnt), Path(backing), random.Random(seed)
        self.local = local
        self.files, self.known, self.open_files = {}, set(), []
        self.cache_survives = False
        self.operations = 0
        dirs, names = survey(backing)
        self.dirs = [Path(directory) for directory in dirs]
        for inode, links in names.items():
            data = contents[inode]
            file = File(bytearray(data), len(links), inode, inode in kept_inodes, promised=data)
            self.known.add(file)
            self.files.update((Path(name), file) for name in links)

    def run(self, stopping):
        steps = [
            (self.create, 10), (self.append, 10), (self.overwrite, 10), (self.truncate, 5),
            (self.allocate, 5), (self.rewrite, 4), (self.link, 4), (self.unlink, 5),
            (self.rename, 8), (self.rename_over, 3), (self.replace, 4), (self.exchange, 4),
            (self.change_attributes, 6), (self.make_directory, 2), (self.move_directory, 2),
            (self.remove_directory, 2), (self.sync, 3), (self.hold_open, 2), (self.write_held, 5),
            (self.bulk_create, 1), (self.bulk_rewrite, 2), (self.bulk_remove, 1),
            (self.bulk_rename, 1), (self.hold_unnamed, 2), (self.name_held, 3),
        ]
        # Each run leaves some kinds out, so that the syncs of one do not always hide another.
        steps = self.random.sample(steps, self.random.randint(4, len(steps)))
        try:
            while not stopping.is_set():
                self.random.choices(*zip(*steps))[0]()
                self.operations += 1
        finally:
            for _, handle in self.open_files:
                try:
                    handle.close()
                except OSError:
                    pass  # the daemon has been killed

    # ---- Choices ----

    def noise(self, size=None):
        size = size or self.random.choice([1, 100, SEGMENT, 5000, 3 * SEGMENT, 30000])
        start = self.random.randrange(len(_NOISE) - size)
        return _NOISE[start:start + size]

    def fresh_name(self, directory=None):
        return (directory or self.random.choice(self.dirs)) / f"n{self.random.getrandbits(40):x}"

    def some(self, count, wanted):
        names = [name for name, file in self.files.items() if wanted(file)]
        return self.random.sample(names, min(count, len(names)))

    def plain(self, count=1):
        return self.some(count, lambda file: not file.kept)

    def movable(self, count=1):
        return self.some(count, lambda file: self.local or not file.kept)

    def removable(self, count=1):
        return self.some(count, lambda file: not file.kept or file.names > 1)

    def offset_in(self, file):
        offset = self.random.randint(0, min(len(file.data) + SEGMENT, 100000))
        return offset - offset % self.random.choice([1, SEGMENT])

    # ---- Content ----

    def open(self, name, flags=0):
        return open(os.open(self.mnt / name, os.O_RDWR | flags), "r+b", buffering=0)

    def settle(self, file):
        if self.cache_survives and not file.kept:
            file.promise()

    def write(self, file, handle, offset, data):
        file.unsettled.append((offset, offset + len(data)))
        if os.pwrite(handle.fileno(), data, offset) < len(data):
            raise OSError("a short write")
        file.data.extend(bytes(max(0, offset - len(file.data))))
        file.data[offset:offset + len(data)] = data
        self.settle(file)

    def resize(self, name, size):
        file = self.files[name]
        file.unsettled.append((size, FOREVER))
        os.truncate(self.mnt / name, size)
        file.data[:] = file.data[:size].ljust(size, b"\0")
        self.settle(file)

    def create(self, name=None):
        name = name or self.fresh_name()
        with self.open(name, os.O_CREAT | os.O_EXCL) as handle:
            file = self.files[name] = File(bytearray(), 1, (self.backing / name).stat().st_ino)
            self.known.add(file)
            self.write(file, handle, 0, self.noise())
        return name

    def append(self):
        for name in self.some(1, lambda file: not file.kept or len(file.data) >= LOG_SIZE):
            file = self.files[name]
            if len(file.data) > LOG_SIZE + 100000:
                self.resize(name, LOG_SIZE)
            with self.open(name) as handle:
                self.write(file, handle, len(file.data), self.noise())

    def overwrite(self):
        for name in self.plain():
            with self.open(name) as handle:
                for _ in range(self.random.randint(1, 3)):
                    file = self.files[name]
                    self.write(file, handle, self.offset_in(file), self.noise())

    def truncate(self):
        for name in self.plain():
            self.resize(name, self.offset_in(self.files[name]))

    def allocate(self):
        for name in self.plain() if self.local else []:
            file = self.files[name]
            start, length = self.offset_in(file), len(self.noise())
            punches = self.random.random() < 0.7
            with self.open(name) as handle:
                file.unsettled.append((start, start + length))
                syscalls.fallocate(handle.fileno(), punches and syscalls.PUNCH_HOLE
                                   | syscalls.KEEP_SIZE, start, length)
            if punches:
                file.data[start:start + length] = bytes(len(file.data[start:start + length]))
            else:
                file.data[:] = file.data.ljust(start + length, b"\0")
            self.settle(file)

    def rewrite(self, count=1):
        """Half the time as `cp -p` can: neither size nor mtime shows it."""
        for name in self.plain(count):
            file, before = self.files[name], (self.backing / name).stat()
            disguised = self.random.random() < 0.5
            data = self.noise(len(file.data) if disguised else None)
            file.unsettled.append((0, FOREVER))
            with self.open(name, os.O_TRUNC) as handle:
                file.data.clear()
                self.write(file, handle, 0, data)
                if disguised:
                    os.utime(handle.fileno(), ns=(before.st_atime_ns, before.st_mtime_ns))

    def hold_open(self):
        for name in self.plain():
            self.open_files.append((self.files[name], self.open(name)))
        if len(self.open_files) > 6:
            self.open_files.pop(0)[1].close()

    def hold_unnamed(self):
        if self.local and len(self.open_files) <= 6:
            file, handle = File(bytearray(), linkable=True), self.open(".", os.O_TMPFILE)
            self.open_files.append((file, handle))
            self.write(file, handle, 0, self.noise())

    def name_held(self):
        for file, handle in [item for item in self.open_files if item[0].linkable][:1]:
            name = self.fresh_name()
            syscalls.name_file(handle.fileno(), self.mnt / name)
            file.linkable, file.names, file.inode = False, 1, (self.backing / name).stat().st_ino
            self.files[name] = file
            self.known.add(file)

    def write_held(self):
        """The file may have lost its name by now."""
        if self.open_files:
            file, handle = self.random.choice(self.open_files)
            self.write(file, handle, self.offset_in(file), self.noise())

    def sync(self):
        for name in self.plain():
            with self.open(name) as handle:
                self.random.choice([os.fsync, os.fdatasync])(handle.fileno())
            if self.files[name].promised is None:
                for directory in name.parents:
                    fd = os.open(self.mnt / directory, os.O_RDONLY)
                    try:
                        os.fsync(fd)
                    finally:
                        os.close(fd)
            self.files[name].promise()

    def change_attributes(self):
        for name in self.movable(3):
            if self.random.random() < 0.7:
                os.chmod(self.mnt / name, self.random.choice([0o600, 0o644]))
            else:
                os.utime(self.mnt / name)

    # ---- Names ----

    def lose(self, name):
        file = self.files.pop(name)
        file.names -= 1
        if not file.names:
            self.known.remove(file)

    def link(self):
        for name in self.movable():
            new = self.fresh_name()
            os.link(self.mnt / name, self.mnt / new)
            self.files[new] = self.files[name]
            self.files[new].names += 1

    def unlink(self, count=1):
        for name in self.removable(count):
            if len(self.files) > 60 and (not self.files[name].kept or self.files[name].names > 1):
                self.lose(name)
                os.unlink(self.mnt / name)

    def move(self, old, new):
        if new in self.files:
            self.lose(new)
        os.rename(self.mnt / old, self.mnt / new)
        self.files[new] = self.files.pop(old)

    def rename(self, count=1):
        for name in self.movable(count):
            self.move(name, self.fresh_name())

    def rename_over(self):
        for old, new in zip(self.movable(), self.removable()):
            if self.files[old] is not self.files[new] and len(self.files) > 60:
                self.move(old, new)

    def replace(self):
        for name in self.plain():
            self.move(self.create(self.fresh_name(name.parent)), name)

    def follow(self, moves):
        def moved(path):
            return next((new / path.relative_to(old) for old, new in moves
                         if path.parts[:len(old.parts)] == old.parts), path)

        self.files = {moved(name): file for name, file in self.files.items()}
        self.dirs = [moved(directory) for directory in self.dirs]

    def exchange(self):
        a, b = self.random.sample(self.movable(4) + self.dirs[1:][-3:], 2)
        if self.local and a not in b.parents and b not in a.parents:
            syscalls.rename(self.mnt / a, self.mnt / b, syscalls.EXCHANGE)
            self.follow([(a, b), (b, a)])

    def make_directory(self):
        if len(self.dirs) < 10:
            self.dirs.append(self.fresh_name())
            os.mkdir(self.mnt / self.dirs[-1])

    def move_directory(self):
        old, new = self.random.choice(self.dirs), self.fresh_name()
        if old not in new.parents:
            os.rename(self.mnt / old, self.mnt / new)
            self.follow([(old, new)])

    def remove_directory(self):
        directory = self.random.choice(self.dirs)
        inside = [name for name in self.files if name.parent == directory]
        if (len(self.dirs) > 3 and not any(directory in other.parents for other in self.dirs)
                and (self.local or not any(self.files[name].kept for name in inside))):
            self.dirs.remove(directory)
            for name in inside:
                self.move(name, self.fresh_name())
            os.rmdir(self.mnt / directory)

    # ---- Enough of one kind to reach wide intents ----

    def bulk_create(self):
        for _ in range(max(0, 110 - len(self.files))):
            self.create()

    def bulk_rewrite(self):
        self.rewrite(60)

    def bulk_remove(self):
        self.unlink(60)

    def bulk_rename(self):
        self.rename(30)
