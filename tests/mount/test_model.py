"""After any sequence of operations, content and sums equal those of a model in memory."""

import errno
import mmap
import os
import shutil
import tempfile

import pytest

from harness import oracle, syscalls
from harness.volume import Volume, xattr

pytest.importorskip("hypothesis")
from hypothesis import HealthCheck, settings, strategies as st  # noqa: E402
from hypothesis.stateful import (  # noqa: E402
    RuleBasedStateMachine, initialize, invariant, precondition, rule)

SEGMENT = 4096
CHUNK = 128 * SEGMENT  # the catalog stores this many segments in a row

names = st.sampled_from(["a", "b", "c", "x/a", "x/b", "y/a"])
picks = st.integers(0, 99)
near = st.sampled_from([0, 0, 0, -1, 1, -1000, 1000])
positions = st.builds(
    lambda chunks, segments, extra: max(0, chunks * CHUNK + segments * SEGMENT + extra),
    st.sampled_from([0, 0, 0, 1, 2, 6]), st.integers(-2, 4), near)
lengths = positions.map(lambda length: max(length, 1))
has_files = precondition(lambda self: self.files)


class Mount(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.volume = Volume(os.path.realpath(tempfile.mkdtemp(prefix="crcfs-test-")))
        self.files = {}  # hard links share one bytearray
        self.held = []  # descriptors that keep a file's state alive, with its content
        self.serial = 0

    def noise(self, size):
        self.serial += 1
        return oracle.noise(size, self.serial)

    def pick(self, index):
        name = sorted(self.files)[index % len(self.files)]
        return self.volume.mnt / name, self.files[name]

    def release(self):
        for fd, content in self.held:
            assert os.pread(fd, len(content) + 1, 0) == content
            os.close(fd)
        self.held = []

    @initialize(size=positions, hole=positions, sums=st.sampled_from(["crc32", "crc32c:crc64nvme"]))
    def start_with_a_file_that_has_no_sums(self, size, hole, sums):
        for directory in "xy":
            (self.volume.source / directory).mkdir()
        self.files["x/old"] = bytearray(hole) + self.noise(size)
        with open(self.volume.source / "x/old", "wb") as file:
            file.truncate(hole)
            file.seek(hole)
            file.write(self.files["x/old"][hole:])
        self.volume.mount(f"segment={SEGMENT}", f"sums={sums}")

    @rule(name=names, size=positions)
    def rewrite(self, name, size):
        self.files.setdefault(name, bytearray())[:] = self.volume.write(name, self.noise(size))

    @has_files
    @rule(index=picks, offset=positions, length=lengths,
          access=st.sampled_from([os.O_WRONLY, os.O_RDWR, os.O_WRONLY | os.O_APPEND]))
    def write(self, index, offset, length, access):
        path, content = self.pick(index)
        data = self.noise(length)
        fd = os.open(path, access)
        assert os.pwrite(fd, data, offset) == length
        os.close(fd)
        offset = len(content) if access & os.O_APPEND else offset
        content.extend(bytes(max(0, offset - len(content))))
        content[offset:offset + length] = data

    @has_files
    @rule(index=picks, offset=positions, length=st.integers(1, 3 * SEGMENT))
    def write_through_a_mapping(self, index, offset, length):
        path, content = self.pick(index)
        if offset < len(content):
            data = self.noise(min(length, len(content) - offset))
            with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
                mapping[offset:offset + len(data)] = content[offset:offset + len(data)] = data
                mapping.flush()

    @has_files
    @rule(index=picks, size=positions)
    def truncate(self, index, size):
        path, content = self.pick(index)
        os.truncate(path, size)
        content[:] = content[:size].ljust(size, b"\0")

    @has_files
    @rule(index=picks, offset=positions, length=lengths, mode=st.sampled_from([
        0, syscalls.KEEP_SIZE, syscalls.PUNCH_HOLE | syscalls.KEEP_SIZE,
        syscalls.ZERO_RANGE, syscalls.ZERO_RANGE | syscalls.KEEP_SIZE]))
    def allocate(self, index, offset, length, mode):
        path, content = self.pick(index)
        with open(path, "r+b") as file:
            try:
                syscalls.fallocate(file.fileno(), mode, offset, length)
            except OSError as error:  # tmpfs cannot zero a range
                assert error.errno == errno.EOPNOTSUPP and mode & syscalls.ZERO_RANGE
                return
        if not mode & syscalls.KEEP_SIZE:
            content[:] = content.ljust(offset + length, b"\0")
        if mode & ~syscalls.KEEP_SIZE:
            content[offset:offset + length] = bytes(len(content[offset:offset + length]))

    @has_files
    @rule(index=picks, name=names)
    def link(self, index, name):
        path, content = self.pick(index)
        if name not in self.files:
            os.link(path, self.volume.mnt / name)
            self.files[name] = content

    @has_files
    @rule(index=picks, name=names, exchange=st.booleans())
    def rename(self, index, name, exchange):
        path, content = self.pick(index)
        old, replaced = str(path.relative_to(self.volume.mnt)), self.files.get(name)
        exchange &= replaced is not None
        syscalls.rename(path, self.volume.mnt / name, syscalls.EXCHANGE if exchange else 0)
        self.files[name] = content
        if exchange:
            self.files[old] = replaced
        elif replaced is not content:
            del self.files[old]

    @rule(at_once=st.booleans())
    def swap_the_directories(self, at_once):
        x, y, z = (self.volume.mnt / name for name in "xyz")
        if at_once:
            syscalls.rename(x, y, syscalls.EXCHANGE)
        else:
            for old, new in (x, z), (y, x), (z, y):
                old.rename(new)
        swap = str.maketrans("xy", "yx")
        self.files = {name.translate(swap): content for name, content in self.files.items()}

    @has_files
    @rule(index=picks)
    def unlink(self, index):
        path, _ = self.pick(index)
        path.unlink()
        del self.files[str(path.relative_to(self.volume.mnt))]

    @has_files
    @rule(index=picks)
    def hold_open(self, index):
        path, content = self.pick(index)
        self.held.append((os.open(path, os.O_RDONLY), content))

    @has_files
    @rule(index=picks, offset=positions, length=lengths)
    def read(self, index, offset, length):
        path, content = self.pick(index)
        piece = content[offset:offset + length]
        with open(path, "rb") as file:
            assert os.pread(file.fileno(), length, offset) == piece
        if piece:
            name = f"user.crc32.range.{offset}-{offset + len(piece) - 1}"
            assert xattr(path, name) == oracle.crc32(piece)

    @rule(crash=st.booleans())
    def remount(self, crash):
        self.release()
        self.volume.kill() if crash else self.volume.unmount()
        self.volume.mount(*self.volume.options)

    @rule()
    def scrub(self):
        self.volume.assert_clean()

    @invariant()
    def sums_match(self):
        for name, content in self.files.items():
            if not name.endswith("old"):  # asking would record it, and it is to stay partly unknown
                assert xattr(self.volume.mnt / name) == oracle.crc32(content), name

    def teardown(self):
        try:
            self.release()
            if self.volume.daemon:
                self.volume.assert_holds(self.files)
                self.volume.unmount()
                self.check_the_views()
        finally:
            self.volume.close()
            shutil.rmtree(self.volume.directory)

    def check_the_views(self):
        assert set(self.volume.sql("SELECT * FROM file_sums")) == {
            (name, len(content), oracle.crc32(content)) for name, content in self.files.items()}
        assert set(self.volume.sql("SELECT * FROM segment_sums")) == {
            (name, at // SEGMENT, oracle.crc32(content[at:at + SEGMENT]))
            for name, content in self.files.items() for at in range(0, len(content), SEGMENT)}
        assert self.volume.sql("SELECT count(*) FROM record WHERE id NOT IN "
                               "(SELECT record FROM entry)") == [(0,)]


def model_case(examples, steps):
    class Case(Mount.TestCase):
        pass

    Case.settings = settings(max_examples=examples, stateful_step_count=steps, deadline=None,
                             derandomize=True, database=None,
                             suppress_health_check=list(HealthCheck))
    return Case


TestModel = model_case(examples=20, steps=40)
TestModelAtLength = pytest.mark.soak(model_case(examples=600, steps=80))
