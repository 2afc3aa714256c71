"""Steps in the backing directory, behind the mount's back.

A file whose names have changed here has them changed no further until a scrub has run. What a chain
of such changes comes to depends on the order in which crcfs meets the names.
"""

import os

from harness import syscalls
from harness.syscalls import KEEP_SIZE, PUNCH_HOLE
from model import inside
from model.record import SEGMENT, Record
from model.world import NAMES, Skip


def stamp(world, name, mtime=None):
    """Sets the mtime; by default to one that no file has had, however coarse the clock is."""
    world.clock += 10 ** 9
    os.utime(world.outside(name), ns=(0, mtime or world.clock))


def changed_in_place(world, name, mtime=None):
    stamp(world, name, mtime)
    world.load(name)
    world.expire(name)
    for record in world.records_of(name):
        record.disturbed |= bool(record.versions)


def damage(world, name, spans):
    size = len(world.files[name].data)
    with open(world.outside(name), "r+b", buffering=0) as disk:
        fd = disk.fileno()
        for start, end in ((start, min(end, size)) for start, end in spans if start < size):
            how = world.random.choice(["flip", "overwrite", "punch"])
            world.note(f"({how} {start} {end})")
            if how == "flip":
                os.pwrite(fd, bytes([os.pread(fd, 1, start)[0] ^ 1]), start)
            elif how == "overwrite":
                os.pwrite(fd, world.random.randbytes(end - start), start)
            else:
                syscalls.fallocate(fd, PUNCH_HOLE | KEEP_SIZE, start, end - start)


def rot(world):
    """Size and mtime stay."""
    name = world.pick(world.is_present)
    file = world.files[name]
    damage(world, name, [world.span(len(file.data))])
    changed_in_place(world, name, file.mtime)


def edit(world):
    """Of all the segments, of some, or of none: a touch."""
    name, share = world.pick(world.is_present), world.random.choice([0, 0.3, 0.6, 1])
    damage(world, name, [(at, at + SEGMENT) for at in range(0, len(world.files[name].data), SEGMENT)
                         if world.random.random() < share])
    changed_in_place(world, name)


def resize(world):
    name, size = world.pick(world.is_present), world.size()
    world.note(size)
    os.truncate(world.outside(name), size)
    changed_in_place(world, name)


def make(world, name, record, data, mtime=None):
    with open(world.outside(name), "xb") as disk:
        disk.write(data)
    stamp(world, name, mtime)
    world.add(name, record)
    world.expire(name)


def plant(world):
    """A file that crcfs has never read, or is about to read a part of."""
    if not any(map(world.is_free, NAMES)):
        world.note("has no room, so unlink")
        inside.unlink(world)
        return
    name, size = world.pick(world.is_free), world.size()
    world.note(size)
    make(world, name, Record(), world.random.randbytes(size))
    if world.random.random() < 0.7:
        world.note("and read")
        start = world.random.randrange(size // SEGMENT + 1) * SEGMENT
        inside.read_range(world, name, start, start + SEGMENT, direct=True)


def may_part(world, name):
    return world.is_seen(name) and not (world.is_fresh_copy and len(world.links(name)) > 1)


def put_back(world):
    """The recorded content, into the same inode or a new one, with its mtime or without."""
    name = world.pick(lambda name: name in world.records and world.records[name].disturbed
                      and world.records[name].versions)
    record = world.records[name]
    data = record.content(world.random)
    mtime = world.random.choice([None, *record.mtimes[-1:] * 2])
    world.note("with its mtime" if mtime else "with a new mtime")
    if name in world.files and not record.displaced and (
            not may_part(world, name) or world.random.random() < 0.7):
        with open(world.outside(name), "wb") as disk:
            disk.write(data)
        changed_in_place(world, name, mtime)
    elif name not in world.files or may_part(world, name):
        world.note("as a new file")
        put_new_file(world, name, data, mtime)
    else:
        raise Skip


def take_away(world, name):
    was_present = name in world.files
    record = world.part(name)
    if was_present:
        os.unlink(world.outside(name))
    return record


def put_new_file(world, name, data, mtime=None):
    make(world, name, take_away(world, name), data, mtime)


def replace(world):
    """By another file, as an editor saves it."""
    name = world.pick(lambda name: may_part(world, name)
                      or name in world.records and name not in world.files)
    size = world.size()
    world.note(size)
    put_new_file(world, name, world.random.randbytes(size))


def remove(world):
    name = world.pick(lambda name: may_part(world, name), focus=False)
    world.records[name].parted = True
    take_away(world, name)
    world.expire(name)


def is_traceable(world, name):
    """The catalog knows its inode, if it knows the file at all."""
    return (world.is_movable(name) and not world.is_fresh_copy
            and len(world.records_of(name)) == 1)


def add_name(world, call):
    old = world.pick(lambda name: is_traceable(world, name))
    new = world.pick(world.is_free, focus=False)
    call(world.outside(old), world.outside(new))
    world.files[new], world.records[new] = world.files[old], world.records[old]
    world.records[new].unseen = True
    world.expire(new)
    return old, new


def link(world):
    add_name(world, os.link)


def move(world):
    old, world.focus = add_name(world, os.rename)
    world.vacated[old] = world.records[old]
    world.drop(old)
    world.expire(old)


def link_over(world):
    """ln -f OTHER NAME"""
    name = world.pick(lambda name: may_part(world, name))
    file, any_size = world.files[name], world.random.random() < 0.3
    other = world.pick(
        lambda other: is_traceable(world, other) and world.files[other] is not file
        and (any_size or len(world.files[other].data) == len(file.data)), focus=False)
    record = take_away(world, name)
    os.link(world.outside(other), world.outside(name))
    world.files[name] = world.files[other]
    world.records[other].unseen = world.records[other].disturbed = record.displaced = True
    record.mtimes = []
    world.expire(name)


STEPS = {rot: 3, edit: 6, resize: 0.7, plant: 8, put_back: 8, replace: 0.5, remove: 0.5, link: 0.5,
         move: 0.7, link_over: 1}
