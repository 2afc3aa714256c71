"""Steps through the mount. Any of them may meet a call that fails."""

import contextlib
import errno
import os

from crash.shim import CHANGE, FILES, READ, SHORT, WRITE
from harness import syscalls
from harness.syscalls import EXCHANGE, KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE
from harness.volume import xattr
from model.record import SEGMENT, SIZE, Change, Record, segments_in
from model.world import DIRECTORIES, Skip

CHANGE_FAULTS = [(errno.ENOSPC, WRITE | CHANGE), (errno.EIO, WRITE | CHANGE), (SHORT, WRITE)]
READ_FAULTS = [(errno.EIO, READ)]


class Outcome:
    error = None
    struck = False


@contextlib.contextmanager
def attempt(world, faults=()):
    """Catches the block's error. Now and then the daemon's calls on the files fail meanwhile."""
    outcome, shim = Outcome(), world.shim
    if armed := faults and world.random.random() < world.fault_rate:
        action, kinds = world.random.choice(faults)
        shim.arm(action, kinds | FILES, lasting=True)
    try:
        yield outcome
    except OSError as error:
        outcome.error = error
    finally:
        shim.disarm()
    if armed and shim.struck:
        outcome.struck = True
        world.counts["failed calls"] += 1
        call = shim.last_struck.split()[0].decode()
        world.note(f"[{errno.errorcode.get(action, 'short')} in {call}]")


@contextlib.contextmanager
def opened(world, name, flags):
    """Gives None if the mount rightly refuses."""
    file, record = world.files[name], world.records[name]
    world.may_learn(name)
    try:
        fd = os.open(world.inside(name), flags)
    except OSError as error:
        world.check_refusal(name, error, ())
        record.found |= record.certainly_bad(file.data) & {SIZE}
        fd = None
    try:
        if fd is not None:
            if not record.undecided:
                record.opened(file)
            if file.cache_is_stale:
                os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
                file.cache_is_stale = record.displaced  # its name may have an inode of its own
        yield fd
    finally:
        if fd is not None:
            os.close(fd)


def read(world):
    """A part, past the kernel's cache; or any amount through it."""
    name = world.pick(world.is_present)
    size, direct = len(world.files[name].data), world.random.random() < 0.8
    whole = not direct and world.random.random() < 0.5
    read_range(world, name, *((0, size + 1) if whole else world.span(size)), direct)


def read_range(world, name, start, end, direct):
    file, record = world.files[name], world.records[name]
    world.note(start, end, "direct" if direct else "cached")
    with opened(world, name, os.O_RDONLY | (os.O_DIRECT if direct else 0)) as fd:
        if fd is None:
            return
        data = b""
        with attempt(world, READ_FAULTS if direct else ()) as outcome:
            while start + len(data) < end and (more := os.pread(fd, end - start - len(data),
                                                                start + len(data))):
                data += more
    if record.undecided:
        return
    record.served(file, start, data)
    world.counts["bytes served"] += len(data)
    segments = segments_in(start + len(data), min(end, len(file.data)))
    if outcome.struck:
        record.disturbed = True
    elif outcome.error:
        world.check_refusal(name, outcome.error, segments)
        if len(segments) == 1:
            record.found |= record.certainly_bad(file.data) & set(segments)
    else:
        assert not segments, "wrong bytes: the file ends early"
    world.check_no_alarm(name)


def ask_sum(world):
    """Of one segment. A damaged one keeps the sum that it should have."""
    name = world.pick(world.is_ordinary)
    file, record = world.files[name], world.records[name]
    size = min([len(file.data), *record.versions])
    if not size:
        raise Skip
    index = world.random.choice(segments_in(0, size))
    world.note(index)
    world.may_learn(name)
    try:
        crc = xattr(world.inside(name), f"user.crc32.segment.{index}")
    except OSError as error:
        # A finding that has yet to be rechecked may keep a segment from getting sums.
        if not (error.errno == errno.EIO and record.disturbed and record.may_lack(index)):
            world.check_refusal(name, error, [index])
    else:
        record.summed(file, index, int(crc, 16))


def is_writable(world, name):
    return world.is_ordinary(name) and not world.records[name].parted


def follow(world, name, intended, done, outcome, torn=None):
    """Checks and records a change, of which `done` has happened; None if nothing has."""
    file, record = world.files[name], world.records[name]
    before, was_unedited = file.data, file.mtime in record.mtimes
    world.changes += 1
    record.attempted(intended, before)
    if outcome.error and not outcome.struck and outcome.error.errno != errno.EOPNOTSUPP:
        world.check_refusal(name, outcome.error, [
            index for index in segments_in(0, len(before))
            if intended.touches(index, before[index * SEGMENT:][:SEGMENT])])
    elif outcome.error:
        world.note("->", errno.errorcode[outcome.error.errno])
    world.load(name)
    assert file.data == (done.apply(before) if done else before), \
        "the disk does not have what the call's result says"
    if done:
        record.changed(done, before, torn)
    if was_unedited or not file.data:
        record.allow_mtime(file.mtime)
    file.cache_is_stale |= bool(outcome.error or outcome.struck)
    world.may_learn(name)
    world.check_no_alarm(name)


def write_at(world, name, fd, start, data):
    size, count = len(world.files[name].data), 0
    with attempt(world, CHANGE_FAULTS) as outcome:
        count = os.pwrite(fd, data, start)
    done = Change(max(size, start + count), start, data[:count]) if count else None
    torn = (start + count) // SEGMENT if count < len(data) and outcome.struck else None
    world.note("wrote", count)
    follow(world, name, Change(max(size, start + len(data)), start, data), done, outcome, torn)


def write(world):
    name = world.pick(lambda name: is_writable(world, name))
    size = len(world.files[name].data)
    start, end = world.span(size)
    appends = size < 6 * SEGMENT and world.random.random() < 0.2
    start, end = (size, size + end - start) if appends else (start, end)
    world.note(start, end, *["appending"] * appends)
    with opened(world, name, os.O_WRONLY | (os.O_APPEND if appends else 0)) as fd:
        if fd is not None:
            write_at(world, name, fd, start, world.random.randbytes(end - start))


def truncate(world):
    name = world.pick(lambda name: is_writable(world, name))
    change = Change(world.size())
    world.note(change.size)
    with opened(world, name, os.O_RDWR) as fd:
        if fd is not None:
            with attempt(world, CHANGE_FAULTS) as outcome:
                os.ftruncate(fd, change.size)
            follow(world, name, change, None if outcome.error else change, outcome)


def allocate(world):
    """Punches, zeroes or reserves. tmpfs refuses to zero."""
    name = world.pick(lambda name: is_writable(world, name))
    size = len(world.files[name].data)
    start, end = world.span(size)
    word, mode = world.random.choice([
        ("reserve", 0), ("punch", PUNCH_HOLE | KEEP_SIZE), ("zero", ZERO_RANGE),
        ("zero within", ZERO_RANGE | KEEP_SIZE)])
    world.note(start, end, word)
    size = size if mode & KEEP_SIZE else max(size, end)
    change = Change(size, start, bytes(max(0, min(end, size) - start) if mode else 0))
    with opened(world, name, os.O_RDWR) as fd:
        if fd is not None:
            with attempt(world, CHANGE_FAULTS) as outcome:
                syscalls.fallocate(fd, mode, start, end - start)
            follow(world, name, change, None if outcome.error else change, outcome)


def fill(world, name, fd):
    world.records[name].settle(world.files[name])
    if size := world.size():
        write_at(world, name, fd, 0, world.random.randbytes(size))


def rewrite(world):
    """Emptying a file works whatever has happened to it, and ends its finding."""
    name = world.pick(lambda name: is_writable(world, name))
    world.may_learn(name)
    with attempt(world, CHANGE_FAULTS) as outcome:
        fd = os.open(world.inside(name), os.O_WRONLY | os.O_TRUNC)
    assert outcome.struck or not outcome.error, outcome.error
    if outcome.error:
        follow(world, name, Change(0), None, outcome)
        return
    with open(fd, "wb", buffering=0):
        follow(world, name, Change(0), Change(0), outcome)
        fill(world, name, fd)


def change_names(world, call, at_risk=None):
    """Returns whether it worked. A kill may cost `at_risk` its sums even if it did not."""
    world.changes += 1
    with attempt(world, CHANGE_FAULTS) as outcome:
        call()
    assert outcome.struck or not outcome.error, outcome.error
    if outcome.error and (record := world.records.get(at_risk)):
        record.provisional |= not record.committed_findings
    return not outcome.error


def create(world):
    name, fds = world.pick(world.is_absent), []
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    if change_names(world, lambda: fds.append(os.open(world.inside(name), flags, 0o644)), name):
        with open(fds[0], "wb", buffering=0):
            world.add(name, Record())
            fill(world, name, fds[0])


def unlink(world):
    name = world.pick(world.is_seen, focus=False)
    if world.is_ordinary(name):
        if change_names(world, lambda: os.unlink(world.inside(name)), name):
            world.drop(name)
        return
    world.changes += 1
    try:
        os.unlink(world.inside(name))
    except OSError as error:
        world.check_refusal(name, error, ())
    else:
        world.drop(name)


def link(world):
    old = world.pick(world.is_movable)
    new = world.pick(world.is_absent, focus=False)
    if change_names(world, lambda: os.link(world.inside(old), world.inside(new)), new):
        world.files[new], world.records[new] = world.files[old], world.records[old]
        world.records[new].unseen = world.records[new].may_be_blank  # so it may have no entry


def rename(world):
    old = world.pick(world.is_movable)
    new = world.pick(lambda name: world.is_absent(name) or world.is_movable(name)
                     and world.files[name] is not world.files[old], focus=False)
    exchange = new in world.files and world.random.random() < 0.5
    world.note(*["exchanging"] * exchange)
    if change_names(world, lambda: syscalls.rename(world.inside(old), world.inside(new),
                                                   EXCHANGE if exchange else 0), new):
        for table in world.files, world.records:
            table[new], table[old] = table[old], table.get(new)
        if not exchange:
            world.drop(old)
        world.focus = new


def swap_directories(world):
    if any(record.unseen for record in world.records.values()):
        raise Skip
    if change_names(world, lambda: syscalls.rename(*map(world.inside, DIRECTORIES), EXCHANGE)):
        swap = str.maketrans(DIRECTORIES, DIRECTORIES[::-1])
        world.files, world.records = ({name.translate(swap): value for name, value in table.items()}
                                      for table in (world.files, world.records))


def touch(world):
    name = world.pick(lambda name: is_writable(world, name))
    file, record = world.files[name], world.records[name]
    world.may_learn(name)
    was_unedited = file.mtime in record.mtimes
    change_names(world, lambda: os.utime(world.inside(name)))
    world.load(name)
    if was_unedited:
        record.allow_mtime(file.mtime)


STEPS = {read: 20, ask_sum: 5, write: 10, truncate: 2, allocate: 6, rewrite: 2, create: 3,
         unlink: 3, link: 1, rename: 2, swap_directories: 0.2, touch: 1}
