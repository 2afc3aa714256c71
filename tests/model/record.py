"""What the catalog may hold for one file, worked out from the promises and not from crcfs.

The promises leave crcfs some freedom: it may read ahead, and a kill may lose the latest sums. So a
segment has a set of possible contents, in which None stands for "no sums yet". A step widens the
sets by all that crcfs may do. What crcfs then says must fit one of the possibilities, and rules out
the others.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass

SEGMENT = 4096
SIZE = -1  # among the numbers of bad segments: the file has the wrong size


def split(data):
    return [data[at:at + SEGMENT] for at in range(0, len(data), SEGMENT)]


def segments_in(start, end):
    return range(start // SEGMENT, -(-end // SEGMENT)) if start < end else range(0)


@dataclass
class Change:
    """The file gets this size, and then these bytes at `start`."""

    size: int
    start: int = 0
    data: bytes = b""

    def apply(self, old, base=0, limit=None):
        """To `old`, which lies at `base` in the file and may grow to `limit` bytes."""
        length = min(self.size - base, limit or self.size)
        new = bytearray(old[:length].ljust(length, b"\0"))
        first, end = max(self.start, base), min(self.start + len(self.data), base + length)
        if first < end:
            new[first - base:end - base] = self.data[first - self.start:end - self.start]
        return bytes(new)

    def apply_to_segment(self, index, old):
        return self.apply(old, index * SEGMENT, SEGMENT)

    def keeps_part_of(self, index, old):
        base = index * SEGMENT
        end = min(base + len(old), self.size)
        return base < end and not (self.start <= base and end <= self.start + len(self.data))

    def touches(self, index, old):
        return (index in segments_in(self.start, self.start + len(self.data))
                or len(old) != min(SEGMENT, self.size - index * SEGMENT))


class Record:
    """Hard links share one."""

    def __init__(self):
        self.versions = {}  # for each size that it may have, a set for each segment
        self.mtimes = []  # those that crcfs may take for the recorded one
        self.found = set()  # the segments that certainly have a finding
        self.disturbed = False  # something has happened that could give it a finding
        self.displaced = False  # its name was made a link to another file, outside the mount
        self.unseen = False  # its names have changed outside the mount, and no scrub has run since
        self.parted = False  # likewise, and a link that has left may still share its sums
        self.undecided = False  # the promises allow too much to follow, so nothing is demanded
        self.commit()

    # What is known

    @property
    def may_be_blank(self):
        return not self.versions or any(all(None in values for values in version)
                                        for version in self.versions.values())

    @property
    def is_complete(self):
        """Every segment is recorded, and with one possible content."""
        return not self.undecided and len(self.versions) == 1 and all(
            len(values) == 1 and None not in values
            for version in self.versions.values() for values in version)

    def may_lack(self, index):
        return any(None in version[index] for version in self.versions.values())

    def may_match(self, data):
        return self.may_be_blank or len(data) in self.versions and all(
            None in values or piece in values
            for values, piece in zip(self.versions[len(data)], split(data)))

    def may_differ(self, data, segments=None):
        """In size, or in these segments. One with no sums may be refused if any other differs."""
        if self.displaced or self.undecided or self.versions.keys() - {len(data)}:
            return True
        version = self.versions.get(len(data), [])
        suspects = {index for index, (values, piece) in enumerate(zip(version, split(data)))
                    if values - {None, piece}}
        return bool(suspects) and (segments is None or any(
            index in suspects or None in values
            for index, values in enumerate(version) if index in segments))

    def differs_from(self, other):
        """Certainly, in size or in a segment that both have recorded."""
        return not self.may_be_blank and (other.may_be_blank or all(
            any(not ours & theirs and None not in ours | theirs
                for ours, theirs in zip(self.versions[size], other.versions[size]))
            for size in self.versions.keys() & other.versions.keys()))

    def certainly_bad(self, data):
        if self.undecided or self.may_be_blank:
            return set()
        return set.intersection(*(
            {index for index, values in enumerate(version)
             if not any(value is None or data.startswith(value, index * SEGMENT)
                        for value in values)} | ({SIZE} if size != len(data) else set())
            for size, version in self.versions.items()))

    def content(self, random):
        """As a good backup would have it. Segments that were never read get noise."""
        size = random.choice(sorted(self.versions))
        return b"".join(
            random.choice(sorted(values - {None})
                          or [random.randbytes(min(SEGMENT, size - index * SEGMENT))])
            for index, values in enumerate(self.versions[size]))

    # What crcfs may do

    def allow_mtime(self, mtime):
        if mtime not in self.mtimes:
            self.mtimes.append(mtime)

    def may_learn(self, file):
        """crcfs has had the file open. It learns nothing from one that is edited and differs."""
        if self.may_be_blank:
            self.versions.setdefault(len(file.data), [{None} for _ in split(file.data)])
            for values in self.versions[len(file.data)]:
                values.add(None)
        version = self.versions.get(len(file.data))
        if version is not None and (file.mtime in self.mtimes or self.may_match(file.data)):
            self.allow_mtime(file.mtime)
            for values, piece in zip(version, split(file.data)):
                if None in values:
                    values.add(piece)

    def settle(self, file):
        """All of the file is recorded as it is now."""
        self.versions = {len(file.data): [{piece} for piece in split(file.data)]}
        self.mtimes, self.found = [file.mtime], set()
        self.disturbed = self.displaced = self.undecided = False

    def changed(self, change, before, torn=None):
        """A change goes into the recorded bytes, so whatever it keeps of damage stays damage."""
        for version in self.versions.values():
            for index, values in enumerate(version):
                self.past[index] |= values
        old = self.versions[len(before)] if change.size else []
        was_blank = before and self.may_be_blank
        pieces, new = split(before), []
        for index in segments_in(0, change.size):
            values, piece = (old[index], pieces[index]) if index < len(old) else (set(), b"")
            if change.touches(index, piece):
                now = change.apply_to_segment(index, piece)
                if not change.keeps_part_of(index, piece):
                    is_gap = was_blank and not piece and not any(now)  # may stay without sums too
                    values = {now, None} if is_gap else {now}
                else:
                    kept = values if index == torn and self.disturbed else set()
                    # Of a write that stopped inside a segment, only the disk knows the rest.
                    from_disk = None in values or index == torn and index not in self.found
                    values = kept | ({now} if from_disk else set()) | {
                        value and change.apply_to_segment(index, value) for value in values}
            new.append(values)
        self.versions = {change.size: new}

    def attempted(self, change, before):
        """Whether or not it works, a segment that holds a change's own bytes may be called good."""
        self.written = True
        for index, piece in enumerate(split(before)[:len(segments_in(0, change.size))]):
            if not change.keeps_part_of(index, piece):
                own = change.apply_to_segment(index, piece)
                self.past[index].add(own)
                if own == piece and len(before) in self.versions:
                    self.versions[len(before)][index].add(own)

    def review_findings(self, data):
        """A finding may end once the bytes may be right."""
        if self.found:
            self.found &= self.certainly_bad(data)
        self.committed_findings &= self.found

    # What crcfs has said

    def opened(self, file):
        size = len(file.data)
        assert size in self.versions, \
            f"wrong bytes: it opens with {size} bytes, and has {sorted(self.versions)} recorded"
        self.versions = {size: self.versions[size]}

    def served(self, file, offset, data):
        version, pieces = self.versions[len(file.data)], split(file.data)
        for index in segments_in(offset, offset + len(data)):
            values = version[index]
            assert None in values or pieces[index] in values, \
                f"wrong bytes: segment {index} is served, and differs from its record"
            values &= {None, pieces[index]} if self.disturbed else {pieces[index]}
        assert data == file.data[offset:offset + len(data)], "wrong bytes: not those on the disk"

    def summed(self, file, index, crc):
        fitting = {}
        for size, version in self.versions.items():
            if index < len(version):
                values = version[index]
                candidates = values | set(split(file.data)[index:index + 1] * (None in values))
                same = {value for value in candidates if value and zlib.crc32(value) == crc}
                if same:
                    version[index] = values & (same | {None}) if self.disturbed else same
                    fitting[size] = version
        assert fitting, f"wrong sum: segment {index} has that of bytes that are not its own"
        self.versions = fitting

    def reported(self, file, ranges):
        """A scrub has read it all, and gives these ranges as bad."""
        assert self.may_differ(file.data), "false alarm: it has its recorded content"
        if not self.displaced and list(self.versions) == [len(file.data)]:
            blamed = {index for start, length in ranges
                      for index in segments_in(start, start + length)}
            for index, (values, piece) in enumerate(zip(self.versions[len(file.data)],
                                                        split(file.data))):
                if index not in blamed:
                    values &= {None, piece}
                    assert values, f"laundered: segment {index} differs, and is not reported"
                elif None not in values:
                    values.discard(piece)
                    assert values, f"false alarm: segment {index} has its recorded content"
        self.found = self.certainly_bad(file.data)

    def repaired(self, before, after):
        """Whatever a repair changes, it changes to recorded bytes."""
        changed = [(index, piece) for index, piece in enumerate(split(after))
                   if not before.startswith(piece, index * SEGMENT)]
        assert before == after or len(after) in self.versions and all(
            piece in self.versions[len(after)][index] for index, piece in changed), \
            f"repair wrote bytes that are not the file's, in {[index for index, _ in changed]}"

    # Kills

    def commit(self):
        """The catalog on the disk has all of the above, and no intent."""
        self.committed_findings = set(self.found)
        self.provisional = self.may_be_blank
        self.written = False
        self.past = defaultdict(set)  # what else each segment may go back to
        for version in self.versions.values():
            for index, values in enumerate(version):
                if None in values:
                    self.past[index].add(None)

    def killed(self, file, in_bulk):
        """docs/crashes.md, "What a crash costs". `file` is None if it is missing."""
        self.found = set(self.committed_findings)
        in_flight = self.written or in_bulk and not self.found
        if in_flight and (not file or self.versions.keys() - {len(file.data)}):
            self.undecided = True
        pieces = split(file.data) if file else []
        for version in self.versions.values():
            for index, values in enumerate(version):
                if in_flight and not self.undecided:
                    if values - {None, pieces[index]}:
                        values |= {value for value in self.past[index]
                                   if value and len(value) == len(pieces[index])}
                    if index not in self.found:
                        values.add(pieces[index])
                if self.provisional or None in self.past[index]:
                    values.add(None)
