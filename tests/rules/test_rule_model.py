"""Random use of a mount whose rules keep changing, with rot, kills and files that stay open.

Whatever the rules have been: a program reads what it wrote or what the disk holds, a strict read
gives no rotten byte, and once the rules are gone a scrub blames just the files that have rotted.
"""

import errno
import os
import random
from dataclasses import dataclass, field

import pytest

from harness.rules import give_rules
from harness.volume import rot

SEGMENT = 4096
FOLDERS = "a", "b", "c"
ACTIONS = "protect", "noparity", "log", "adopt", "ignore"


@dataclass(eq=False)
class File:
    data: bytearray = field(default_factory=bytearray)  # as the disk has it
    rotten: set = field(default_factory=set)  # segments that had sums, and have not been replaced
    ever_rotten: bool = False
    fds: list = field(default_factory=list)


class World:
    def __init__(self, volume, seed):
        self.volume, self.random = volume, random.Random(seed)
        self.files, self.actions, self.serial = {}, dict.fromkeys(FOLDERS, "protect"), 0
        for folder in FOLDERS:
            (volume.mnt / folder).mkdir()

    def new_name(self):
        self.serial += 1
        return f"{self.random.choice(FOLDERS)}/{self.serial}"

    def action(self, name):
        return self.actions[name[0]]

    def may_fail(self, name):
        names = [other for other, file in self.files.items() if file is self.files[name]]
        return self.files[name].ever_rotten and any(self.action(n) != "log" for n in names)

    def descriptor(self, name):
        """An old one or a new one. Some of the file's others are closed."""
        fds = self.files[name].fds
        while fds and self.random.random() < 0.6:
            os.close(fds.pop())
        if not fds or self.random.random() < 0.3:
            fds.append(os.open(self.volume.mnt / name, os.O_RDWR))
        return fds[-1]

    def close_all(self):
        for file in self.files.values():
            while file.fds:
                os.close(file.fds.pop())

    def create(self, _):
        name = self.new_name()
        self.files[name] = File(bytearray(self.volume.write(name, 3 * SEGMENT + 100)))

    def write(self, name):
        file, fd = self.files[name], self.descriptor(name)
        offset = self.random.randrange(len(file.data) + 100)
        data = self.random.randbytes(self.random.choice([1, 100, 2 * SEGMENT]))
        data = data[:os.pwrite(fd, data, offset)]
        file.data[len(file.data):] = bytes(max(0, offset - len(file.data)))
        file.data[offset:offset + len(data)] = data
        file.rotten -= {index for index in file.rotten if offset <= index * SEGMENT
                        and min((index + 1) * SEGMENT, len(file.data)) <= offset + len(data)}

    def truncate(self, name):
        file, fd = self.files[name], self.descriptor(name)
        size = self.random.randrange(5 * SEGMENT)
        os.ftruncate(fd, size)
        file.data = file.data[:size].ljust(size, b"\0")
        file.rotten = {index for index in file.rotten if index * SEGMENT < size}

    def read(self, name):
        file, fd = self.files[name], self.descriptor(name)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        data = b""
        while more := os.pread(fd, 1 << 20, len(data)):
            data += more
        assert data == file.data, name
        assert not file.rotten or self.action(name) in ("log", "ignore"), name

    def rename(self, name):
        os.rename(self.volume.mnt / name, self.volume.mnt / (new := self.new_name()))
        self.files[new] = self.files.pop(name)

    def link(self, name):
        os.link(self.volume.mnt / name, self.volume.mnt / (new := self.new_name()))
        self.files[new] = self.files[name]

    def change_rules(self, _):
        self.actions[self.random.choice(FOLDERS)] = self.random.choice(ACTIONS)
        give_rules(self.volume, *(f"{action} /{name}/" for name, action in self.actions.items()))

    def scrub(self, _):
        result = self.volume.verify()
        assert result.status in (0, 1), result
        assert all(self.files[name].ever_rotten for name in result.findings), result

    def rot(self, name):
        file = self.files[name]
        if self.action(name) == "ignore" or not file.data or file.ever_rotten:
            return
        self.scrub(name)
        offset = self.random.randrange(len(file.data))
        self.close_all()
        self.volume.unmount()
        rot(self.volume.source / name, offset)
        self.volume.mount()
        file.data[offset] ^= 1
        file.rotten, file.ever_rotten = {offset // SEGMENT}, True

    def kill(self, name):
        self.scrub(name)  # recovery would take the disk's word for rot that nobody has seen
        if not any(file.rotten and self.action(n) == "ignore" for n, file in self.files.items()):
            self.close_all()
            self.volume.kill()
            self.volume.mount()

    def step(self):
        steps = {self.create: 2, self.write: 12, self.truncate: 2, self.read: 8, self.rename: 4,
                 self.link: 1, self.change_rules: 4, self.scrub: 1, self.rot: 1.5, self.kill: 0.5}
        [step] = self.random.choices(list(steps), steps.values()) if self.files else [self.create]
        name = self.random.choice(sorted(self.files) or [None])
        print(step.__name__, name, self.actions)
        try:
            step(name)
        except OSError as error:
            assert error.errno == errno.EIO and self.may_fail(name), name


def play(volume, seed, steps):
    world = World(volume.mount(f"segment={SEGMENT}"), seed)
    try:
        for _ in range(steps):
            world.step()
    finally:
        world.close_all()
    give_rules(volume)
    blamed = {world.files[name] for name in volume.remount().verify().findings}
    for name, file in world.files.items():
        assert (volume.source / name).read_bytes() == file.data, name
        assert bool(file.rotten) <= (file in blamed) <= file.ever_rotten, name


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_rules_launders_rot_or_raises_a_false_alarm(unmounted, seed):
    play(unmounted, seed, 150)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(4, 200))
def test_nor_does_a_long_one(unmounted, seed):
    play(unmounted, seed, 300)
