"""Very large cases get the same answers as small ones, for work in proportion."""

import os
import resource
import subprocess

import pytest

from harness.oracle import SEGMENT, noise
from harness.syscalls import KEEP_SIZE, PUNCH_HOLE, fallocate
from harness.trees import plant
from harness.volume import fails_with, keeping_mtime, read_at, rot, xattr
from shim import FILES, LOOK, WATCH

pytestmark = pytest.mark.root

MIB = 1 << 20
SMALL_SEGMENT = 4096
DEEP_FILE = "d/" * 1100 + "file"


def test_a_synced_write_among_5000_bad_ranges_reads_back_after_a_kill(volumes, memory, shim):
    shim.hurry = 0
    volume = volumes(source=memory / "source").mount("segment=4K", env=shim.env)
    bad = range(0, 2 * 5000 * SMALL_SEGMENT, 2 * SMALL_SEGMENT)
    data = volume.write("file", bad.stop)
    volume.assert_clean()
    with keeping_mtime(volume.source / "file"), open(volume.source / "file", "r+b") as file:
        for offset in bad:
            os.pwrite(file.fileno(), bytes([data[offset] ^ 1]), offset)
    assert volume.verify("-j", "1").findings == {"file": "corrupt"}

    # A bad segment, and a good one between two that are bad.
    written = {offset: noise(SMALL_SEGMENT, offset)
               for offset in (bad[4500], bad[4700] + SMALL_SEGMENT)}
    with open(volume.mnt / "file", "r+b") as file:
        for offset, block in written.items():
            os.pwrite(file.fileno(), block, offset)
        os.fsync(file.fileno())
    volume.kill()

    volume.mount()
    for offset, block in written.items():
        assert read_at(volume.mnt / "file", offset, SMALL_SEGMENT) == block
    for index in 0, 4499, 4501, 4700, 4701, 4999:
        with fails_with():
            read_at(volume.mnt / "file", bad[index], SMALL_SEGMENT)


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))


@pytest.fixture
def deep(volumes, memory):
    """A volume with more levels than few_descriptors() allows descriptors."""
    volume = volumes(source=memory / "source")
    for directory in reversed((volume.source / DEEP_FILE).parents):
        directory.mkdir(exist_ok=True)
    plant(volume.source, {DEEP_FILE: 1000})
    return volume


@pytest.mark.parametrize("mounted", [False, True], ids=["offline", "mounted"])
def test_a_scrub_reaches_the_bottom_of_a_deep_tree_with_few_descriptors(deep, mounted):
    if mounted:
        deep.mount(preexec_fn=few_descriptors)
    report = deep.verify(*([] if mounted else ["--init"]), preexec_fn=few_descriptors)
    assert (report.status, report.summary["new"]) == (0, 1), report
    rot(deep.source / DEEP_FILE, 0)
    assert deep.verify(preexec_fn=few_descriptors).findings == {DEEP_FILE: "corrupt"}


def test_recovery_reaches_the_bottom_of_a_deep_tree_with_few_descriptors(deep, shim):
    small = plant(deep.source, {f"{number}/file": 100 for number in range(60)})
    plant(deep.source, {"large": 2 << 20})  # a small one would be summed again for its ctime
    shim.hurry = 0
    assert deep.mount(env=shim.env).verify("--exclude", "/d").status == 0
    rot(deep.source / "large", 0)

    # Recovery has to search all that this bulk work covers for the file that has lost its name.
    for name in small:
        os.unlink(deep.mnt / name)
    assert deep.sql("SELECT 1 FROM intent WHERE kind = 3"), "no intent covers a subtree"
    deep.kill()
    os.rename(deep.source / "large", deep.source / DEEP_FILE)

    deep.mount(preexec_fn=few_descriptors)
    with fails_with():
        read_at(deep.mnt / DEEP_FILE, 0, 1)
    assert deep.verify(path=deep.source / DEEP_FILE).findings == {DEEP_FILE: "corrupt"}


def test_a_scrub_of_a_touched_and_partly_recorded_file_keeps_to_its_budget(volumes, memory, shim):
    shim.hurry = 0
    volume = volumes(source=memory / "source").mount(env=shim.env)
    plant(volume.source, {"file": 64 * MIB})
    xattr(volume.mnt / "file", "user.crc32.segment.0")
    os.utime(volume.source / "file", (5, 5))
    read = []
    for _ in range(17):
        before = shim.file_bytes_read
        volume.verify("--max-bytes", "8M")
        read.append((shim.file_bytes_read - before) // MIB)
    assert 0 < max(read) <= 9, str(read)
    assert volume.ctl("status").events[0]["verified_files"] == 1


def test_recovery_takes_no_step_for_each_unknown_segment_of_a_hole(volumes, memory, shim):
    shim.hurry = 0
    volume = volumes(source=memory / "source").mount(env=shim.env)
    plant(volume.source, {"file": SEGMENT})
    os.truncate(volume.source / "file", 1 << 48)
    xattr(volume.mnt / "file", "user.crc32.segment.0")
    volume.unmount()
    volume.mount(env=shim.env)
    os.utime(volume.source / "file", (5, 5))
    with open(volume.mnt / "file", "r+b") as file:
        fallocate(file.fileno(), PUNCH_HOLE | KEEP_SIZE, SEGMENT, (1 << 48) - SEGMENT)
    volume.kill()
    assert xattr(volume.mount().mnt / "file", "user.crcfs.state") == "recovered"


def test_listing_snapshots_looks_at_each_name_only_a_few_times(volumes, memory, shim):
    volume = volumes(source=memory / "source")
    plant(volume.source, {f"0/{number}": 10 for number in range(20)})
    for number in range(1, 31):
        if number == 30:
            volume.verify("--init")
        subprocess.run(["cp", "-al", volume.source / "0", volume.source / str(number)], check=True)
    volume.mount(env=shim.env)
    shim.arm(WATCH, LOOK | FILES, 5 * 20 * 31)
    subprocess.run(["du", "-s", volume.mnt], check=True, capture_output=True)
    assert shim.countdown < 4 * 20 * 31 and not shim.struck
