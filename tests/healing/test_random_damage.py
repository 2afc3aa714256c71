"""Random damage: all that is within the tolerance is healed, and nothing beyond it does harm.

One *damage* is all that is done to one file before it is looked at again. harness/tolerance.py
says what must become of it. Under heal=auto it is planted in the image of an unmounted disk, and
under heal=always through the file, with the mtime put back.
"""

import collections
import itertools
import os
import random
import shutil

import pytest

from harness.healing import MIB, history, packs, parity_dir, protect
from harness.tolerance import (BLOCK, EITHER, HEALED, LOST, STRIPE, Tolerance, applied, block_of,
                               ceil_div, overwrite, rot_image, scrambled)
from harness.volume import fails_with, patch, read_at, read_or_none

pytestmark = pytest.mark.root

SEED = int(os.environ.get("CRCFS_SEED", 1))
HEALABLE = int(os.environ.get("CRCFS_HEALABLE", 10000))
UNHEALABLE = int(os.environ.get("CRCFS_UNHEALABLE", 10000))

SEGMENTS = 4096, 65536, 16384, 65536, 262144, 4096, MIB
PERCENTS = 3, 1, 10, 50, 2, 3, 25, 5, 33, 3, 7
BYSTANDERS = 3


# ---- Files: each shape gives a size, and the pieces that are written. The rest is holes. ----

def dense(rng, size):
    return size, {0: rng.randbytes(size - 1) + bytes([rng.randint(1, 255)])}


def tiny(rng):
    return dense(rng, rng.choice([1, 2, BLOCK - 1, BLOCK, BLOCK + 1, rng.randint(1, 3 * BLOCK)]))


def small(rng):
    return dense(rng, rng.randint(BLOCK, 40 * BLOCK))


def wide(rng):
    """Of one codeword and up to four, often just where another begins."""
    return dense(rng, rng.choice([rng.randint(1, 3) * 128 * BLOCK + rng.randint(-1, 1),
                                  rng.randint(40 * BLOCK, 2 * MIB)]))


def islands(rng, size, starts):
    pieces = {at: rng.choice([rng.randbytes, rng.randbytes, bytes])(
        min(rng.randint(1, 50 * BLOCK), size - at)) for at in starts}
    pieces.pop(size - 1, None)
    return size, {**pieces, size - 1: b"\xff"}


def sparse(rng):
    size = rng.randint(BLOCK, 3 * MIB)
    return islands(rng, size, [rng.randrange(size) for _ in range(rng.randint(1, 4))])


def striped(rng, stripes=2):
    """With data on both sides of the ends of stripes."""
    size = (stripes - 1) * STRIPE + rng.randint(1, MIB)
    size, pieces = islands(rng, size, [rng.randrange(size) for _ in range(8)])
    for at in range(STRIPE - 9 * BLOCK, size - 9 * BLOCK, STRIPE):
        pieces[at] = rng.randbytes(min(20 * BLOCK, size - at))
    return size, pieces


def thrice_striped(rng):
    """Too large to be checked whole when a program meets its damage."""
    return striped(rng, 3)


def full_stripe(rng):
    return dense(rng, STRIPE + rng.randint(1, MIB))


class Subject:
    def __init__(self, path, shape, rng, segment, percent):
        self.path, self.name, self.shape = path, path.name, shape.__name__
        self.settings, self.written = (segment, percent), set()
        size, pieces = shape(rng)
        with open(path, "wb") as file:
            file.truncate(size)
        for at, piece in pieces.items():
            patch(path, at, piece)
            self.written.update(range(at // BLOCK, ceil_div(at + len(piece), BLOCK)))
        self.take(path.read_bytes())

    def take(self, data):
        self.data, self.tolerance = data, Tolerance(data, *self.settings)
        self.mtime = self.path.stat().st_mtime_ns

    def block(self, number):
        return block_of(self.data, number)

    def anywhere(self, rng):
        """Mostly in a block that has data."""
        if rng.random() < 0.15:
            return rng.randrange(len(self.data))
        number = rng.choice(rng.choice(self.tolerance.codewords).blocks)
        return number * BLOCK + rng.randrange(len(self.block(number)))

    def damage_of(self, pieces):
        blocks = {}
        for at, piece in pieces:
            piece = piece[:len(self.data) - at]
            for number in range(at // BLOCK, ceil_div(at + len(piece), BLOCK)):
                start = max(at, number * BLOCK)
                part = piece[start - at:(number + 1) * BLOCK - at]
                block = blocks.setdefault(number, bytearray(self.block(number)))
                block[start % BLOCK:start % BLOCK + len(part)] = part
        return {number: bytes(block) for number, block in blocks.items()
                if block != self.block(number)}


# ---- Damage: `most` is about the number of blocks to take ----

def sectors(rng, file, most):
    """Zeroed, garbled, or with what was meant for another place."""
    size = rng.choice([512, BLOCK])
    return file.damage_of(
        (file.anywhere(rng) // size * size, rng.choice(
            [bytes(size), rng.randbytes(size), file.block(file.anywhere(rng) // BLOCK)[:size]]))
        for _ in range(rng.randint(1, most)))


def run(rng, file, most):
    fill = rng.choice([bytes, rng.randbytes, lambda size: b"\xff" * size])
    return file.damage_of([(file.anywhere(rng), fill(rng.randint(1, most * BLOCK)))])


def flips(rng, file, places):
    return file.damage_of((at, bytes([file.data[at] ^ 1 << rng.randrange(8)])) for at in places)


def scattered_bits(rng, file, most):
    return flips(rng, file, [file.anywhere(rng) for _ in range(rng.randint(1, 2 * most))])


def a_bit_in_each_segment(rng, file, _):
    places = [file.anywhere(rng) for _ in range(30)]
    return flips(rng, file, {at // file.tolerance.segment: at for at in places}.values())


def the_end(rng, file, most):
    last = len(file.block((len(file.data) - 1) // BLOCK))
    size = min(len(file.data), rng.choice([rng.randint(1, last), rng.randint(1, most * BLOCK)]))
    return file.damage_of([(len(file.data) - size, rng.randbytes(size))])


def to_the_brim(rng, file, _):
    return file.tolerance.brim(rng)


def one_too_many(rng, file, _):
    return file.tolerance.brim(rng, [rng.choice(file.tolerance.codewords)], extra=1)


WITHIN = sectors, run, scattered_bits, a_bit_in_each_segment, the_end, to_the_brim
BEYOND = sectors, run, scattered_bits, the_end, one_too_many


def is_within(verdicts):
    return set(verdicts.values()) == {HEALED}


def is_beyond(verdicts):
    return LOST in verdicts.values()


class Batch:
    """A volume of files to damage, and a few bystanders."""

    def __init__(self, volume, disk, rng, tally, number, shapes, heal):
        self.volume, self.disk, self.rng, self.tally, self.heal = volume, disk, rng, tally, heal
        self.segment = SEGMENTS[number % len(SEGMENTS)]
        self.percent = PERCENTS[number % len(PERCENTS)]
        shutil.rmtree(volume.source)
        volume.source.mkdir()
        self.all = [Subject(volume.source / f"f{index}", shape, rng, self.segment, self.percent)
                    for index, shape in enumerate([small] * BYSTANDERS + shapes)]
        self.files = self.all[BYSTANDERS:]
        self.damages, self.verdicts = {}, {}

    def protect(self):
        protect(self.volume, {}, f"segment={self.segment}", f"parity={self.percent}",
                f"heal={self.heal}")
        assert self.volume.status["files_without_parity"] == 0

    def choose(self, file, kinds, wanted, reach=1, base=None):
        """Draws damages until one is as wanted. Some files have none such."""
        spare = sum(word.spare for word in file.tolerance.codewords)
        for _ in range(40):
            kind = self.rng.choice(kinds)
            damage = {**kind(self.rng, file, min(reach * spare + reach - 1, 1024)), **(base or {})}
            if self.heal == "auto":  # a hole has no place in the image
                damage = {number: damage[number] for number in file.written.intersection(damage)}
            if wanted(file.tolerance.judge(damage)):
                self.damages[file] = damage
                file.kind = kind.__name__
                return

    def plant(self):
        self.verdicts = {file: file.tolerance.judge(self.damages[file]) for file in self.damages}
        by_path = {file.path: damage for file, damage in self.damages.items()}
        rot_image(self.disk, by_path) if self.heal == "auto" else overwrite(by_path)
        for file, damage in self.damages.items():
            assert file.path.read_bytes() == applied(file.data, damage) != file.data
            self.tally.update(["damages", f"heal={self.heal}", f"kind {file.kind}",
                               f"shape {file.shape}"])
            self.tally["bad blocks"] += len(damage)

    def write_into(self, file, number):
        """Into a part of a block, so that the rest of its segment is needed."""
        size = len(file.block(number))
        at = self.rng.randrange(size)
        piece = self.rng.randbytes(self.rng.randint(1, min(size - at, size - 1)))
        patch(self.volume.mnt / file.name, number * BLOCK + at, piece)
        return number * BLOCK + at, piece


def shapes_for(rng, count, number, heal, soak):
    shapes = rng.choices([tiny, small, wide, sparse], [3, 5, 1, 1], k=count)
    if soak and number % 10 in (3, 4):
        shapes[0] = full_stripe
    elif soak and number % 10 == 5 and heal == "auto":
        shapes[0] = thrice_striped
    elif number % 10 == 0:
        shapes[0] = striped
    return shapes


@pytest.fixture
def batches(disks, volumes, request):
    disk = disks("ext4", 512 * MIB, under=disks("tmpfs", 1024 * MIB).path)
    volume, tally = volumes(source=disk.path / "source"), collections.Counter()
    rng = random.Random(f"{SEED} {request.node.name}")
    soak = request.node.get_closest_marker("soak")

    def make(count, size):
        for number in itertools.count():
            if tally["damages"] >= count:
                print(dict(sorted(tally.items())))
                return
            heal = "always" if number % 3 == 1 else "auto"
            yield Batch(volume, disk, rng, tally, number, shapes_for(rng, size, number, heal, soak),
                        heal)

    return make


# ---- Within the tolerance ----

def heal_by_read(batch, file):
    at = batch.rng.choice(list(batch.damages[file])) * BLOCK
    assert read_at(batch.volume.mnt / file.name, at, BLOCK) == file.data[at:at + BLOCK], file.name
    assert (batch.volume.mnt / file.name).read_bytes() == file.data, file.name


def heal_by_write(batch, file):
    roomy = [number for number in batch.damages[file] if len(file.block(number)) > 1]
    if not roomy:
        return heal_by_read(batch, file)
    at, piece = batch.write_into(file, batch.rng.choice(roomy))
    file.take(file.data[:at] + piece + file.data[at + len(piece):])
    assert (batch.volume.mnt / file.name).read_bytes() == file.data, file.name


def assert_restored(files):
    for file in files:
        assert file.path.read_bytes() == file.data, file.name
        assert file.path.stat().st_mtime_ns == file.mtime, file.name


def heal_all(batch):
    volume, rng = batch.volume, batch.rng
    ways = {file: rng.choice([heal_by_read, heal_by_write, None]) for file in batch.damages}
    volume.mount()
    for file, way in ways.items():
        batch.tally[way.__name__ if way else "heal_by_scrub"] += 1
        if way:
            way(batch, file)
            assert_restored([file])
    if rng.random() < 0.5:
        volume.unmount()

    result = volume.verify()
    assert (result.status, result.states) == (
        0, {file.name: "healed" for file, way in ways.items() if not way})
    volume.close()
    batch.disk.remount()
    assert_restored(batch.all)
    assert {(path, state) for path, state, _ in history(volume)} == {
        (file.name, "healed") for file in batch.files}
    assert volume.status["files_without_parity"] == 0


@pytest.mark.parametrize("count, size", [(180, 30),
                                         pytest.param(HEALABLE, 100, marks=pytest.mark.soak)])
def test_damage_within_the_tolerance_is_healed(batches, count, size):
    for batch in batches(count, size):
        batch.protect()
        for _ in range(2):  # what has been healed must be as well protected as before
            batch.damages.clear()
            for file in batch.files:
                batch.choose(file, WITHIN, is_within)
            batch.plant()
            heal_all(batch)


# ---- Beyond it ----

def stored_parity(volume):
    """The one pack, and where in it the parity of each name's stripes is."""
    [pack] = packs(parity_dir(volume))
    places = collections.defaultdict(dict)
    for name, number, start, length in volume.sql(
            "SELECT path, number, start, length FROM file_record JOIN stripe USING (record)"):
        places[name][number] = slice(start, start + length)
    return pack, places


def note_harm(file, places, before, after):
    for word in file.tolerance.codewords:
        old, new = before[places[word.stripe]], after[places[word.stripe]]
        size = BLOCK if len(word.blocks) > 1 else len(file.block(word.blocks[0]))
        word.harmed = old != new
        word.intact = sum(old[at:at + size] == new[at:at + size] for at in word.places)


def too_much(batch, _):
    batch.protect()
    for file in batch.files:
        batch.choose(file, BEYOND, is_beyond, reach=3)


def with_pack(batch, harm):
    """The damage would mostly be healed, but for what `harm` does to the parity."""
    batch.protect()
    pack, places = stored_parity(batch.volume)
    before = pack.read_bytes()
    after = bytearray(before)
    harm(after, [place for file in batch.files for place in places[file.name].values()])
    pack.write_bytes(after)
    for file in batch.files:
        note_harm(file, places[file.name], before, after)
        batch.choose(file, WITHIN, is_beyond)


def garbled(batch, _):
    def harm(pack, places):
        for place in places:
            start = batch.rng.choice([place.start, batch.rng.randrange(place.start, place.stop)])
            stop = batch.rng.choice([place.stop, batch.rng.randint(start + 1, place.stop)])
            pack[start:stop] = batch.rng.choice([bytes, batch.rng.randbytes])(stop - start)

    with_pack(batch, harm)


def truncated(batch, _):
    def harm(pack, places):
        place = batch.rng.choice(sorted(places)[:len(places) // 4])
        del pack[batch.rng.randrange(place.start, place.stop):]

    with_pack(batch, harm)


def variation(batch, file):
    """Other content for a few of its blocks, or for many. No segment begins or ends being zeros."""
    blocks = [number for number in file.tolerance.codeword_of if file.block(number).strip(b"\0")]
    chosen = batch.rng.sample(blocks, min(batch.rng.choice([1, 1, 2, 300]), len(blocks)))
    return {number: bytes([file.block(number)[0] % 255 + 1]) +
            batch.rng.randbytes(len(file.block(number)) - 1) for number in chosen}


def choose_misleading(batch, file, former):
    """The parity is sound, and decodes to bytes that are not the file's. Some writes are lost."""
    file.tolerance.former = former
    number = batch.rng.choice(list(former))
    wrong = batch.rng.choice([former[number], scrambled(batch.rng, file.block(number))])
    batch.choose(file, [sectors, scattered_bits], is_beyond, base={number: wrong})


def stale(batch, shim):
    batch.protect()
    shim.hurry = 0  # so that the mount never gets round to making parity
    batch.volume.mount(env=shim.env)
    for file in batch.files:
        changes = variation(batch, file)
        former = {number: file.block(number) for number in changes}
        for number, block in changes.items():
            patch(batch.volume.mnt / file.name, number * BLOCK, block)
        file.take(bytes(applied(file.data, changes)))
        choose_misleading(batch, file, former)
    batch.volume.unmount()


def foreign(batch, _):
    """Each file has the parity of a twin, which may differ from it in just one block."""
    twins = {file: variation(batch, file) for file in batch.files}
    for file, changes in twins.items():
        with open(file.path.with_suffix(".twin"), "wb") as twin:
            twin.truncate(len(file.data))
            for number in file.written:
                os.pwrite(twin.fileno(), changes.get(number, file.block(number)), number * BLOCK)
    batch.protect()
    pack, places = stored_parity(batch.volume)
    stored = bytearray(pack.read_bytes())
    for file, changes in twins.items():
        for stripe, place in places[file.name].items():
            other = places[f"{file.name}.twin"][stripe]
            assert other.stop - other.start == place.stop - place.start
            stored[place] = stored[other]
        choose_misleading(batch, file, changes)
    pack.write_bytes(stored)


def check_reads(batch):
    for file in batch.all:
        verdicts, every = batch.verdicts.get(file, {}), range(0, len(file.data), batch.segment)
        lost = [at for at in verdicts if verdicts[at] == LOST]
        for at in {at for some in (lost, list(verdicts), every)
                   for at in batch.rng.sample(some, min(len(some), 6))}:
            right = file.data[at:at + batch.segment]
            allowed = {HEALED: [right], LOST: [None], EITHER: [right, None]}
            got = read_or_none(batch.volume.mnt / file.name, at, batch.segment)
            assert got in allowed[verdicts.get(at, HEALED)], (file.name, at)
            batch.tally["reads refused" if got is None else "reads served"] += 1


def check_writes(batch):
    for file, damage in batch.damages.items():
        roomy = [number for number in damage if len(file.block(number)) > 1 and
                 batch.verdicts[file][file.tolerance.segment_of(number)] == LOST]
        if roomy:
            with fails_with():
                batch.write_into(file, batch.rng.choice(roomy))
            batch.tally["writes refused"] += 1


def check_scrub(batch):
    result = batch.volume.verify()
    assert (result.status, result.findings) == (1, {file.name: "corrupt" for file in batch.damages})
    for file, verdicts in batch.verdicts.items():
        told = {at for offset, length in result.ranges(file.name)
                for at in range(offset, offset + length, batch.segment)}
        assert {at for at in verdicts if verdicts[at] == LOST} <= told <= set(verdicts), file.name
        assert "mendable" not in result.files[file.name], file.name


def check_disk(batch):
    """Each bad segment is as it was planted, or right. Under heal=always it is all or nothing."""
    assert_restored(file for file in batch.all if file not in batch.damages)
    for file, damage in batch.damages.items():
        found, left = file.path.read_bytes(), set()
        for at, verdict in batch.verdicts[file].items():
            healed = found[at:at + batch.segment] == file.data[at:at + batch.segment]
            if batch.heal == "always" or verdict != EITHER:
                assert healed == (batch.heal == "auto" and verdict == HEALED), (file.name, at)
            left.update([] if healed else file.tolerance.blocks_in(at))
        assert found == applied(file.data, {number: damage[number] for number in left & {*damage}})
        assert file.path.stat().st_mtime_ns == file.mtime, file.name


@pytest.mark.parametrize("count, size", [(20, 20),
                                         pytest.param(UNHEALABLE / 5, 100, marks=pytest.mark.soak)])
@pytest.mark.parametrize("cause", [too_much, stale, truncated, garbled, foreign])
def test_damage_that_cannot_be_healed_is_refused_and_left_alone(batches, shim, cause, count, size):
    for batch in batches(count, size):
        cause(batch, shim)
        batch.plant()
        batch.volume.mount()
        for check in batch.rng.sample([check_reads, check_writes, check_scrub], 3):
            check(batch)
        batch.volume.unmount()
        batch.disk.remount()
        check_disk(batch)


def test_zeros_that_a_first_scrub_meets_are_in_no_codeword(disk, on_disk):
    """With them there would be 33 codewords, and one of those would have all this damage."""
    data = random.Random(1).randbytes(256 * BLOCK).ljust(33 * 128 * BLOCK, b"\0")
    path = on_disk.source / "f"
    protect(on_disk, {"f": data}, "parity=3")
    damage = {33 * row: bytes(BLOCK) for row in range(8)}
    assert is_within(Tolerance(data, 65536, 3).judge(damage))
    rot_image(disk, {path: damage})
    assert on_disk.verify().states == {"f": "healed"} and path.read_bytes() == data
