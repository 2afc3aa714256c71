"""Damage of each kind that disks do, at random. docs/crashes.md gives the method."""

import collections
import os
import random

import pytest

from harness import oracle
from harness.volume import keeping_mtime, read_or_none

pytestmark = pytest.mark.root

SEED = int(os.environ.get("CRCFS_SEED", 1))
DAMAGES = int(os.environ.get("CRCFS_DAMAGES", 10000))
BATCH, BYSTANDERS = 125, 10
SECTOR, BLOCK = 512, 4096


def splice(data, at, piece):
    return (data[:at] + piece + data[at + len(piece):])[:len(data)]


def flip_bit(rng, data, _):
    at = rng.randrange(len(data))
    return splice(data, at, bytes([data[at] ^ 1 << rng.randrange(8)]))


def zero_sector(rng, data, _):
    return splice(data, rng.randrange(0, len(data), SECTOR), bytes(SECTOR))


def swap_blocks(rng, data, _):
    a, b = rng.sample(range(0, len(data) - BLOCK + 1, BLOCK), 2)
    return splice(splice(data, a, data[b:b + BLOCK]), b, data[a:a + BLOCK])


def stale_block(rng, data, earlier):
    at = rng.randrange(0, len(data), BLOCK)
    return splice(data, at, earlier[at:at + BLOCK])


def truncate(rng, data, _):
    size = rng.randrange(len(data))
    return data[:rng.choice([0, size, size - size % BLOCK])]


KINDS = flip_bit, zero_sector, swap_blocks, stale_block, truncate


def put(path, data):
    with keeping_mtime(path):
        path.write_bytes(data)


def bad_segments(good, damaged, segment):
    return {at for at in range(0, len(good), segment)
            if good[at:at + segment] != damaged[at:at + segment]}


def check_reads(volume, files, damaged, segment):
    for name, good in files.items():
        bad = bad_segments(good, damaged.get(name, good), segment)
        cut = len(damaged.get(name, good)) != len(good)
        for at in range(0, len(good), segment):
            expected = None if cut or at in bad else good[at:at + segment]
            assert read_or_none(volume.mnt / name, at, segment) == expected, (name, at)


def check_scrub(volume, files, damaged, segment):
    report = volume.verify()
    assert report.status == 1 and report.findings == {
        name: "corrupt" if len(data) == len(files[name]) else "modified"
        for name, data in damaged.items()}
    for name, data in damaged.items():
        assert bad_segments(files[name], data, segment) == {
            at for offset, length in report.ranges(name)
            for at in range(offset - offset % segment, offset + length, segment)}, name


def inject_batch(volume, rng, segment, tally):
    """Each file is written twice through the mount, so that it has blocks to go stale."""
    files, earlier, damaged = {}, {}, {}
    for number in range(BATCH + BYSTANDERS):
        name, size = f"f{number}", rng.randint(2 * BLOCK, 4 * segment)
        earlier[name] = volume.write(name, rng.randbytes(size))
        files[name] = rng.randbytes(size)
        with open(volume.mnt / name, "r+b") as file:
            file.write(files[name])
    volume.unmount()

    for number, name in enumerate(rng.sample(list(files), BATCH)):
        kind = KINDS[number % len(KINDS)]
        while damaged.get(name, files[name]) == files[name]:
            damaged[name] = kind(rng, files[name], earlier[name])
        put(volume.source / name, damaged[name])
        tally[kind.__name__] += 1

    volume.mount()
    for check in rng.sample([check_reads, check_scrub], 2):  # either may be the first to meet it
        check(volume, files, damaged, segment)
    assert dict(volume.sql("SELECT path, crc32 FROM file_sums")) == {
        name: oracle.crc32(data) for name, data in files.items()}

    for name in damaged:
        put(volume.source / name, files[name])
    volume.assert_clean()


@pytest.mark.parametrize("count", [2 * BATCH, pytest.param(DAMAGES, marks=pytest.mark.soak)])
@pytest.mark.parametrize("segment", [4096, 65536])
def test_all_damage_is_found_and_no_wrong_byte_is_read(volumes, memory, segment, count):
    volume = volumes(source=memory / "source").mount(f"segment={segment}")
    rng, tally = random.Random(f"{SEED} {segment}"), collections.Counter()
    while tally.total() < count / 2:
        inject_batch(volume, rng, segment, tally)
    print(dict(tally))
