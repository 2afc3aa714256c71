"""A volume, and beside it the model: which file and which record each name has."""

import contextlib
import copy
import errno
import os
from collections import Counter

from harness.volume import xattr
from model.record import SEGMENT

DIRECTORIES = "xy"
NAMES = ["a", "b", "c", "x/a", "x/b", "y/a", "y/b"]
FINDINGS = ("corrupt", "modified", "missing", "unreadable")

# A wide intent takes 16 waits, and no step waits more than twice.
CHANGES_BEFORE_BULK = 8


class Skip(Exception):
    """No name suits the step."""


class File:
    """An inode of the backing directory."""

    def __init__(self):
        self.data, self.mtime = b"", 0
        self.cache_is_stale = False


class World:
    def __init__(self, volume, shim, random, fault_rate):
        self.volume, self.shim, self.random, self.fault_rate = volume, shim, random, fault_rate
        self.files = {}  # by name, as on the disk
        self.records = {}  # by name; one with no file is missing
        self.vacated = {}  # the old names of files that were moved outside since the last scrub
        self.is_fresh_copy = False  # so the catalog knows no inode
        self.changes = 0  # through the mount, since the last commit
        self.clock = 10 ** 18
        self.pins = []
        self.focus = None
        self.log = []
        self.counts = Counter()
        for directory in DIRECTORIES:
            (volume.source / directory).mkdir()

    def mount(self):
        self.volume.mount(f"segment={SEGMENT}", env=self.shim.env)

    def inside(self, name):
        return f"{self.volume.mnt}/{name}"

    def outside(self, name):
        return f"{self.volume.source}/{name}"

    def note(self, *words):
        self.log[-1] += "".join(f" {word}" for word in words)

    # Choices

    def pick(self, suits, focus=True):
        """Mostly the name of the step before, since faults take several steps on one file."""
        if focus and self.focus and self.random.random() < 0.8 and suits(self.focus):
            name = self.focus
        else:
            names = [name for name in NAMES if suits(name)]
            if not names:
                raise Skip
            name = self.random.choice(names)
        self.focus = name if focus else self.focus
        self.note(name)
        return name

    def size(self):
        """Few, so that files often have the same."""
        return self.random.choice([0, 100, SEGMENT, 2 * SEGMENT + 100, 4 * SEGMENT, 4 * SEGMENT,
                                   4 * SEGMENT, 6 * SEGMENT - 100])

    def span(self, size):
        """A range that starts in a file of this size or just past it; mostly whole segments."""
        choice = self.random.choice
        start = choice([0, self.random.randrange(min(size // SEGMENT, 6) + 2)]) * SEGMENT
        end = start + choice([1, 1, 1, 2, 3]) * SEGMENT
        return start + choice([0, 0, 0, 1, 1000]), end - choice([0, 0, 0, 1, 1000])

    def is_present(self, name):
        return name in self.files

    def is_absent(self, name):
        return name not in self.files and name not in self.vacated

    def is_free(self, name):
        return name not in self.records and name not in self.vacated

    def is_seen(self, name):
        """Present, and the catalog has caught up with its names."""
        return name in self.files and not self.records[name].unseen

    def is_decided(self, name):
        return name in self.files and not self.records[name].undecided

    def is_ordinary(self, name):
        return self.is_decided(name) and not self.records[name].displaced

    def is_movable(self, name):
        return self.is_seen(name) and self.is_ordinary(name)

    def links(self, name):
        return [other for other, file in self.files.items() if file is self.files[name]]

    def records_of(self, name):
        """Of its inode. There are several if a name has been displaced."""
        return list(dict.fromkeys(self.records[other] for other in self.links(name)))

    # Following the disk

    def load(self, name):
        file = self.files[name]
        with open(self.outside(name), "rb", buffering=0) as disk:
            file.data, file.mtime = disk.read(), os.fstat(disk.fileno()).st_mtime_ns
        return file

    def add(self, name, record):
        self.files[name], self.records[name] = File(), record
        return self.load(name)

    def drop(self, name):
        self.files.pop(name, None)
        self.records.pop(name, None)

    def part(self, name):
        """The name is about to lose its inode outside the mount, and keeps its sums."""
        record = self.records[name]
        if name in self.files:
            # A new file with its number, born in the same tick of the clock, would pass for it.
            self.pins.append(os.open(self.outside(name), os.O_PATH))
            for other in self.records_of(name):
                other.unseen = True
            del self.files[name]
            if any(self.records[other] is record for other in self.files):
                record = self.records[name] = copy.deepcopy(record)
                record.found = set()
                record.undecided |= not record.is_complete  # it may yet learn from the others
        record.unseen = record.disturbed = True
        return record

    def unpin(self):
        while self.pins:
            os.close(self.pins.pop())

    def expire(self, name):
        """Has the kernel look the name up again, as it would a second later."""
        if name in self.files:
            self.files[name].cache_is_stale = True
        if self.volume.daemon:
            with contextlib.suppress(OSError):  # always, for a directory cannot be linked
                os.link(self.volume.mnt, self.inside(name))

    def may_learn(self, name):
        for record in self.records_of(name):
            record.may_learn(self.files[name])

    def give_up(self, name):
        for record in self.records_of(name):
            record.undecided = True

    # Commits and kills

    def commit(self):
        self.changes = 0
        for record in self.records.values():
            record.commit()

    def killed(self):
        for record, name in {record: name for name, record in self.records.items()}.items():
            file = self.files.get(name)
            record.killed(file, self.changes > CHANGES_BEFORE_BULK)
            if self.changes:
                record.undecided |= record.unseen  # recovery may have taken the change for ours
                if file:
                    record.allow_mtime(file.mtime)
            if file and record.may_be_blank and len(self.links(name)) > 1:
                record.unseen = True
        self.review()
        self.commit()

    # After each step

    def review(self):
        for name, record in self.records.items():
            file = self.files.get(name)
            if file and record.displaced and len(records := self.records_of(name)) > 1:
                others = [other for other in records if other is not record]
                if record.undecided or record.may_match(file.data) or not all(
                        record.differs_from(other) for other in others):
                    self.give_up(name)  # the records may rightly become one
                for other in others:
                    # Ours may decide for both.
                    other.undecided |= other.may_be_blank or not other.is_complete
            if file and not file.data and record.may_be_blank:
                record.may_learn(file)  # to know of an empty file is to have recorded it
            record.review_findings(file.data if file else b"")

    def check_states(self):
        for name, record in self.records.items():
            if record.found and self.is_movable(name):
                state = xattr(self.inside(name), "user.crcfs.state")
                assert state in FINDINGS, \
                    f"laundered: {name} is {state}, though {sorted(record.found)} are still bad"

    def check_no_alarm(self, name):
        if not self.records[name].disturbed:
            state = xattr(self.inside(name), "user.crcfs.state")
            assert state not in FINDINGS, f"false alarm: it is {state}, and was never disturbed"

    def check_refusal(self, name, error, segments):
        """The mount may refuse only what may be damaged."""
        self.note("->", errno.errorcode[error.errno])
        assert error.errno == errno.EIO, error
        assert self.records[name].may_differ(self.files[name].data, segments), \
            "false alarm: EIO for bytes that are as recorded"
