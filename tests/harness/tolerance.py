"""What parity must heal and what it cannot, worked out from the stated tolerance alone.

A *damage* maps the numbers of a file's blocks to the bytes that they are to have instead.
"""

import collections
import os

from harness.volume import keeping_mtime, patch, wait_until

BLOCK, CODEWORD, STRIPE = 4096, 128, 64 << 20

HEALED, LOST, EITHER = "healed", "lost", "either"


def ceil_div(a, b):
    return -(-a // b)


def block_of(data, number):
    return data[number * BLOCK:(number + 1) * BLOCK]


def applied(data, damage):
    result = bytearray(data)
    for number, block in damage.items():
        result[number * BLOCK:number * BLOCK + len(block)] = block
    return result


class Codeword:
    """Its parity blocks begin at `places` in what is stored for its stripe."""

    def __init__(self, stripe, blocks, places):
        self.stripe, self.blocks, self.places = stripe, blocks, places
        self.spare = self.intact = len(places)
        self.harmed = False


class Tolerance:
    """Of a file with this content. Its parity is that of the content with `former` applied."""

    def __init__(self, data, segment, percent):
        self.data, self.segment, self.former = data, segment, {}
        self.codewords, zeros = [], bytes(segment)
        for stripe, start in enumerate(range(0, len(data), STRIPE)):
            blocks = [number for at in range(start, min(start + STRIPE, len(data)), segment)
                      if not zeros.startswith(data[at:at + segment])
                      for number in self.blocks_in(at)]
            width = ceil_div(len(blocks), CODEWORD)
            for column in range(width):
                spare = ceil_div(ceil_div(len(blocks), width) * percent, 100)
                self.codewords.append(Codeword(stripe, blocks[column::width], [
                    (row * width + column) * BLOCK for row in range(spare)]))
        self.codeword_of = {number: word for word in self.codewords for number in word.blocks}

    def blocks_in(self, at):
        return range(at // BLOCK, ceil_div(min(at + self.segment, len(self.data)), BLOCK))

    def segment_of(self, number):
        return number * BLOCK // self.segment * self.segment

    def brim(self, rng, words=None, extra=0):
        """A damage that takes from each codeword just as many blocks as it can spare."""
        return {number: scrambled(rng, block_of(self.data, number))
                for word in words or self.codewords
                for number in rng.sample(word.blocks, min(word.spare + extra, len(word.blocks)))}

    def judge(self, damage):
        """What becomes of each bad segment, by its offset.

        A segment needs no parity if it should be all zeros, or is wrong in just one bit. Healing
        the latter may bring a codeword back within its tolerance, but that is not promised.
        """
        bad, bits = collections.defaultdict(list), collections.Counter()
        for number, block in damage.items():
            difference = (int.from_bytes(block, "big") ^
                          int.from_bytes(block_of(self.data, number), "big"))
            assert difference
            bad[self.segment_of(number)].append(number)
            bits[self.segment_of(number)] += 2 if difference & difference - 1 else 1

        at_most = collections.Counter(map(self.codeword_of.get, {*damage, *self.former}))
        at_least = collections.Counter(
            self.codeword_of.get(number) for number, block in damage.items()
            if bits[self.segment_of(number)] > 1 and block != self.former.get(number))

        def verdict(at):
            words = [self.codeword_of.get(number) for number in bad[at]]
            if bits[at] == 1 or words[0] is None:
                return HEALED
            if any(number in self.former for number in bad[at]) or any(
                    at_least[word] > word.intact for word in words):
                return LOST
            sure = not any(number in self.former for number in self.blocks_in(at)) and all(
                at_most[word] <= word.spare and not word.harmed for word in words)
            return HEALED if sure else EITHER

        return {at: verdict(at) for at in bad}


def scrambled(rng, piece):
    """Of the same length, and wrong in more than one bit."""
    return bytes([piece[0] ^ 0x81]) + rng.randbytes(len(piece) - 1)


def rot_image(disk, damages):
    """Plants a damage for each path in the unmounted image, so that none of their times move."""
    places = {disk.place_of(path, number * BLOCK): block
              for path, damage in damages.items() for number, block in damage.items()}
    disk.unmount()
    with open(disk.image, "r+b", buffering=0) as image:
        for place, block in places.items():
            assert os.pwrite(image.fileno(), block, place) == len(block)
    disk.mount()


def overwrite(damages):
    """Plants a damage for each path as a program would, which puts the mtime back."""
    for path, damage in damages.items():
        before = path.stat()
        with keeping_mtime(path):
            for number, block in damage.items():
                patch(path, number * BLOCK, block)
        times = before.st_atime_ns, before.st_mtime_ns
        wait_until(lambda: path.stat().st_ctime_ns != before.st_ctime_ns
                   or os.utime(path, ns=times), "the clock to tick")
