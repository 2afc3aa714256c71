"""`--shard K/N` divides a scrub exactly, and `--merge` puts it together or says what is absent."""

import collections
import fcntl
import json
import os
import random
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import oracle
from harness.trees import plant
from harness.volume import (BUILD, Report, flip, keeping_mtime, patch, report, rot, run,
                            wait_until)

SEGMENT = 4096
MIB = 1 << 20


def record(volume, files):
    files = plant(volume.source, files)
    assert volume.verify("--init", "--segment", "4K").status == 0
    return files


def run_shard(volume, number, count, *args, paths=None):
    """Its Report also has `file`, where the output was saved."""
    result = run("crcfs-verify", "--json", f"--shard={number}/{count}", *args,
                 *(paths or [volume.source]))
    shard = Report(result.returncode, [json.loads(line) for line in result.stdout.splitlines()],
                   result.stderr)
    shard.file = volume.directory / f"{number}-of-{count}.json"
    shard.file.write_text(result.stdout)
    return shard


def run_shards(volume, count, *args, paths=None):
    """Several at a time, as on a cluster."""
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda number: run_shard(volume, number, count, *args, paths=paths),
                             range(1, count + 1)))


def merge(shards, *args):
    return report("crcfs-verify", "--merge", *args, *(shard.file for shard in shards))


def outcome(result):
    """All that a scrub says, but for the order, and which of a file's names comes first."""
    lines = sorted((sorted([event["path"], *(link["path"] for link in event.get("links", []))]),
                    event["state"], json.dumps(event.get("ranges")), event.get("volume"))
                   for event in result.events if event["type"] == "file")
    summary = {key: value for key, value in result.summary.items() if key != "cpu_bytes"}
    return result.status, lines, summary


def assert_like_one_scrub(volume, count, *args, paths=None):
    merged = merge(run_shards(volume, count, *args, paths=paths))
    whole = report("crcfs-verify", "--read-only", *args, *(paths or [volume.source]))
    assert outcome(merged) == outcome(whole), merged.stderr
    return merged


def differing_ranges(old, new):
    """The segments of `old` that `new` does not have, and the difference in their sizes."""
    bad = [(at, min(at + SEGMENT, len(old))) for at in range(0, len(old), SEGMENT)
           if old[at:at + SEGMENT] != new[at:min(at + SEGMENT, len(old))]]
    joined = []
    for start, end in bad + [(len(old), len(new))] * (len(new) > len(old)):
        if joined and joined[-1][1] == start:
            start = joined.pop()[0]
        joined.append((start, end))
    return [(start, end - start) for start, end in joined]


class Tree:
    """A random tree, changed at random behind the catalog's back, and what a scrub should say."""

    def __init__(self, volume, seed):
        self.volume, self.root, self.random = volume, volume.source, random.Random(seed)
        names = [f"{self.random.choice(['', 'a/', 'a.b/', 'a/c/'])}f{i}" for i in range(24)]
        self.recorded = {name: self.create(name) for name in names}
        self.states, self.ranges = {}, {}
        assert volume.verify("--init", "--segment", "4K").status == 0

    def create(self, name):
        size = self.random.choice([0, 1, SEGMENT, 30_000, 30_000, 200_000, 1_500_000])
        size += self.random.randrange(3 * SEGMENT) if size > SEGMENT else 0
        if size < MIB or self.random.random() < 0.5:
            return plant(self.root, {name: size})[name]
        plant(self.root, {name: 0})
        os.truncate(self.root / name, 3 * size)
        for _ in range(3):
            patch(self.root / name, self.random.randrange(3 * size - 9000), oracle.noise(9000))
        return (self.root / name).read_bytes()

    def expect(self, name, state):
        self.states[name] = state
        self.ranges[name] = differing_ranges(self.recorded[name], (self.root / name).read_bytes())

    def spoil(self, name, change=rot, state="corrupt"):
        size = len(self.recorded[name])
        for offset in self.random.sample(range(size), min(size, self.random.choice([1, 2, 40]))):
            change(self.root / name, offset)
        if size:
            self.expect(name, state)

    def edit(self, name):
        self.spoil(name, flip, "modified")

    def resize(self, name):
        size = len(self.recorded[name])
        smaller = size and self.random.random() < 0.5
        if smaller:
            os.truncate(self.root / name, self.random.randrange(size))
        else:
            patch(self.root / name, size, oracle.noise(self.random.randrange(1, 100_000)))
        if size:
            self.expect(name, "modified")
        else:
            self.states[name] = None  # it had no sums to differ from

    def remove(self, name):
        (self.root / name).unlink()
        self.states[name] = "missing"

    def move(self, name):
        (self.root / name).rename(self.root / f"moved-{name.replace('/', '-')}")
        self.states[f"moved-{name.replace('/', '-')}"] = "moved"

    def link(self, name):
        os.link(self.root / name, self.root / f"{name}-link")

    def add_beside(self, name):
        self.states[f"{name}-new"] = "new" if self.create(f"{name}-new") else None

    def touch(self, name):
        os.utime(self.root / name, (1e9, 1e9))

    def restore(self, name):
        """All of it, or one half."""
        data = self.recorded[name]
        start, end = self.random.choice([(0, None), (0, len(data) // 2), (len(data) // 2, None)])
        with keeping_mtime(self.root / name):
            patch(self.root / name, start, data[start:end])
        self.expect(name, "corrupt")
        if not self.ranges[name]:
            del self.states[name], self.ranges[name]

    def change(self):
        names = self.random.sample(list(self.recorded), 20)
        for name in names[:5]:
            self.spoil(name)
        self.remove(names[5])
        self.volume.verify()  # those are now open findings
        for name in names[:4]:
            self.restore(name)
        for name in names[6:]:
            self.random.choice([self.spoil, self.edit, self.resize, self.remove, self.move,
                                self.link, self.add_beside, self.touch])(name)


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.soak)
                                               for seed in range(6, 150))])
def test_merged_shards_say_what_one_scrub_says_and_what_was_done(unmounted, seed):
    tree = Tree(unmounted, seed)
    tree.change()
    merged = assert_like_one_scrub(unmounted, tree.random.choice([1, 2, 3, 7, 16]))
    unsure = {name for name, state in tree.states.items() if not state}
    assert ({name: state for name, state in merged.states.items() if name not in unsure}
            == {name: state for name, state in tree.states.items() if state})
    assert {name: merged.ranges(name) for name in tree.ranges} == tree.ranges


def test_each_byte_and_each_missing_file_is_in_exactly_one_shard(unmounted):
    sizes = {"huge": 3 * MIB + 5, "d/tail": 1, **{f"d/{i}": 5000 * i + 1 for i in range(12)}}
    files = record(unmounted, {**sizes, "gone": 9, "lost/a": 0, "lost/b": 50_000})
    os.link(unmounted.source / "huge", unmounted.source / "same")
    for name in sizes:
        with keeping_mtime(unmounted.source / name):
            patch(unmounted.source / name, 0, files[name].translate(bytes(range(255, -1, -1))))
    (unmounted.source / "gone").unlink()
    shutil.rmtree(unmounted.source / "lost")

    seen, missing = collections.defaultdict(list), []
    for shard in run_shards(unmounted, 9):
        for event in shard.events[:-1]:
            if event["state"] == "missing":
                missing.append(event["path"])
            else:
                seen[event["path"]] += shard.ranges(event["path"])
    assert sorted(missing) == ["gone", "lost/a", "lost/b"] and seen.keys() == sizes.keys()
    for name, ranges in seen.items():
        ends = [offset + length for offset, length in ranges]
        assert [offset for offset, _ in ranges] == [0, *ends[:-1]] and ends[-1] == sizes[name]
        assert all(end % SEGMENT == 0 for end in ends[:-1])


@pytest.mark.parametrize("huge", [oracle.noise, bytes])
def test_one_huge_file_among_small_ones_is_shared_out_to_within_a_segment(unmounted, huge):
    files = record(unmounted, {"m": huge(5 * MIB), **{f"{c}{i}": 999 * i for c in "az"
                                                      for i in range(20)}})
    total = sum(map(len, files.values()))
    shards = run_shards(unmounted, 6)
    read = [shard.summary["cpu_bytes"] for shard in shards]
    assert sum(read) == total and all(abs(part - total / 6) < 2 * SEGMENT for part in read)
    assert merge(shards).summary["files"] == merge(shards).summary["ok"] == len(files)


def test_holes_weigh_nothing(unmounted):
    plant(unmounted.source, {"dense": 4 * MIB, "sparse": 0})
    os.truncate(unmounted.source / "sparse", 1 << 40)
    patch(unmounted.source / "sparse", 1 << 30, oracle.noise(12 * MIB))
    record(unmounted, {})
    shards = run_shards(unmounted, 4)
    assert all(abs(shard.summary["cpu_bytes"] - 4 * MIB) < 2 * SEGMENT for shard in shards)
    assert merge(shards).summary["bytes"] == (1 << 40) + 4 * MIB


@pytest.mark.parametrize("files", [{}, {"one": 5}, {"a": 0, "b": 0, "c": 2 * SEGMENT}])
def test_there_may_be_more_shards_than_files(unmounted, files):
    record(unmounted, files)
    merged = assert_like_one_scrub(unmounted, 7)
    assert (merged.status, merged.summary["files"]) == (0, len(files))


def test_a_file_with_only_an_imported_sum_is_not_split(unmounted):
    record(unmounted, {})
    plant(unmounted.source, {"file": 300_000})
    manifest = unmounted.directory / "old.sfv"
    manifest.write_text("file 12345678\n")
    assert run("crcfs-ctl", "import", unmounted.source, manifest).returncode == 1
    assert [shard.summary["files"] for shard in run_shards(unmounted, 3)] == [0, 1, 0]
    assert assert_like_one_scrub(unmounted, 3).ranges("file") == [(0, 300_000)]


def test_a_finding_that_another_shard_sees_restored_leaves_the_merge_clean(unmounted):
    record(unmounted, {"a": 50_000, "z": 200_000})
    rot(unmounted.source / "z", 199_999)
    assert unmounted.verify().status == 1
    rot(unmounted.source / "z", 199_999)
    assert assert_like_one_scrub(unmounted, 5).status == 0


def test_a_split_file_keeps_its_other_names_and_its_bytes_that_are_not_text(unmounted):
    name = os.fsdecode(b"caf\xe9\n")
    plant(unmounted.source, {name: 100_000})
    os.link(unmounted.source / name, unmounted.source / "link")
    record(unmounted, {})
    rot(unmounted.source / name, 70_000)
    line, _ = assert_like_one_scrub(unmounted, 4).events
    assert (line["path_base64"], line["links"]) == ("Y2Fm6Qo=", [{"path": "link"}])


def test_paths_and_exclusions_narrow_shards_as_they_do_one_scrub(volumes):
    one, other = volumes("one"), volumes("other")
    for volume in one, other:
        record(volume, {"d/big": 300_000, "d/e/f": 9000, "d/x.tmp": 9000, "d/y.tmp": 5, "out": 5})
        rot(volume.source / "d/x.tmp", 0)
        volume.verify()
        rot(volume.source / "d/big", 200_000)
        (volume.source / "d/y.tmp").unlink()
        (volume.source / "out").unlink()
    paths = [one.source / "d", other.source / "d/big", one.source / "d/e", other.source / "out"]
    summary = assert_like_one_scrub(one, 4, "--exclude", "*.tmp", paths=paths).summary
    assert (summary["ok"], summary["corrupt"], summary["missing"]) == (1, 3, 1)
    nothing = assert_like_one_scrub(other, 3, "--exclude", "*", paths=[other.source / "d/e"])
    assert nothing.status == 2


def test_a_moved_directory_and_a_damaged_record_are_reported_once(unmounted):
    record(unmounted, {"old/big": 200_000, "old/small": 1, "rotten": 123_456})
    (unmounted.source / "old").rename(unmounted.source / "new")
    unmounted.sql("UPDATE record SET chk = chk + 1 WHERE size = 123456")
    merged = assert_like_one_scrub(unmounted, 4)
    assert merged.states == {"new/big": "moved", "new/small": "moved", "rotten": "unverifiable"}


def test_damaged_sums_in_some_parts_make_the_whole_file_unverifiable(unmounted):
    record(unmounted, {"file": 2 * MIB})
    unmounted.sql("UPDATE chunk SET chk = chk + 1 WHERE number > 1")
    merged = merge(run_shards(unmounted, 4))
    assert (merged.status, merged.states) == (2, {"file": "unverifiable"})
    assert (merged.summary["files"], merged.summary["ok"]) == (1, 0)


def test_shards_adopt_edits_and_never_rot_where_the_volume_says_so(unmounted):
    record(unmounted, {name: 200_000 for name in ("edited", "gone", "grown", "rotten")})
    unmounted.mount("outside=adopt").unmount()
    flip(unmounted.source / "edited", 199_999)
    (unmounted.source / "gone").unlink()
    patch(unmounted.source / "grown", 200_000, oracle.noise(300_000))
    rot(unmounted.source / "rotten", 100_000)
    merged = merge(run_shards(unmounted, 8))
    assert (merged.status, merged.findings) == (1, {"rotten": "corrupt"})
    assert (merged.summary["files"], merged.summary["bytes"]) == (3, 900_000)


def test_a_file_that_goes_while_a_shard_runs_is_an_error(unmounted):
    record(unmounted, {f"{i:0200}": 0 for i in range(100)})
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)  # so that it cannot run far ahead of us
    with open(reader, "rb", buffering=0) as output, subprocess.Popen(
            [BUILD / "crcfs-verify", "-v", "-j1", "--shard=1/1", unmounted.source], stdout=writer,
            stderr=subprocess.PIPE, text=True) as shard:
        os.close(writer)
        output.read(1)
        (unmounted.source / f"{99:0200}").unlink()
        output.readall()
        assert shard.wait() == 2 and "has gone since it was listed" in shard.stderr.read()


def contents(root):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
            for path in root.rglob("*")}


def test_shards_see_what_a_killed_daemon_left_in_the_wal_and_write_nothing(unmounted):
    volume = unmounted.mount("segment=4K")
    volume.write("file", 200_000)
    assert volume.verify().status == 0
    volume.kill()
    assert volume.catalog.with_name("catalog.db-wal").stat().st_size
    rot(volume.source / "file", 150_000)
    before = contents(volume.source)
    with open(volume.source / ".crcfs/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)  # as another shard does while it starts
        assert assert_like_one_scrub(volume, 4).states == {"file": "corrupt"}
    assert contents(volume.source) == before


@pytest.mark.root
def test_machines_may_differ_in_devices_inodes_listing_order_and_holes(unmounted, disks):
    plant(unmounted.source, {"sparse": 100_000})
    os.truncate(unmounted.source / "sparse", 3 * MIB)
    os.link(unmounted.source / "sparse", unmounted.source / "a-link")
    record(unmounted, {f"f{i}": 3000 * i for i in range(30)})
    rot(unmounted.source / "f20", 0)
    disk = disks("tmpfs")
    subprocess.run(["cp", "-a", unmounted.source, disk.path / "copy"], check=True)
    with keeping_mtime(disk.path / "copy/sparse"):
        patch(disk.path / "copy/sparse", MIB, bytes(MIB))
    subprocess.run(["mount", "-o", "remount,ro", disk.path], check=True)
    roots = [unmounted.source, disk.path / "copy"]
    assert os.listdir(roots[0]) != os.listdir(roots[1])
    merged = merge([run_shard(unmounted, k, 4, paths=[roots[k % 2]]) for k in range(1, 5)])
    assert outcome(merged) == outcome(unmounted.verify("--read-only")), merged.stderr


@pytest.fixture
def three(unmounted):
    """The shards of a clean volume. Each has lines before its summary."""
    record(unmounted, {"a": 10_000, "big": 200_000, "z": 10_000})
    return run_shards(unmounted, 3)


def assert_incomplete(merged, *messages):
    assert merged.status == 2 and not merged.summary["complete"], merged
    assert all(message in merged.stderr for message in messages), merged.stderr


def test_a_merge_names_the_shards_that_are_absent(three):
    assert merge(three[::-1]).status == 0
    assert_incomplete(merge(three[:2]), "shard 3 of 3 is absent")
    assert_incomplete(merge(three[2:]), "shards 1-2 of 3 are absent")
    three[1].file.unlink()
    merged = merge(three)
    assert_incomplete(merged, "2-of-3.json: No such file", "shard 2 of 3 is absent")
    assert merged.summary["ok"] == 2  # not the file that was checked in part


def test_findings_are_reported_although_a_shard_is_absent(unmounted, three):
    rot(unmounted.source / "big", 0)
    merged = merge(run_shards(unmounted, 3)[:2])
    assert (merged.status, merged.states) == (3, {"big": "corrupt"})


def test_output_that_has_lost_or_gained_anything_is_refused(three):
    text = three[0].file.read_text()
    lines = text.splitlines(keepends=True)
    for spoilt in ("", lines[0], text[:40], text[:-1], text[:-20], lines[-1], lines[0] + text,
                   text + text, "noise\n" + text, "\0" * len(lines[0]) + lines[-1], "null\n",
                   text.replace('"number":1', '"number":4')):
        three[0].file.write_text(spoilt)
        assert_incomplete(merge(three), "1-of-3.json: ", "shard 1 of 3 is absent")


def test_a_shard_given_twice_stands_in_for_no_other(three):
    assert_incomplete(merge([three[0], three[1], three[1]]), "give each once", "shard 3 of 3")


def test_a_shard_of_another_count_is_refused(unmounted, three):
    assert_incomplete(merge([*three[:2], run_shard(unmounted, 3, 4)]), "is one of 4 shards")


@pytest.mark.parametrize("change", ["tree", "sums", "volume", "exclusions"])
def test_a_shard_that_saw_something_else_is_refused(unmounted, three, change):
    if change == "tree":
        plant(unmounted.source, {"more": 1})
    elif change == "sums":
        flip(unmounted.source / "a", 0)
        unmounted.verify()
        assert unmounted.ctl("accept").status == 0
    elif change == "volume":
        shutil.rmtree(unmounted.source / ".crcfs")
        record(unmounted, {})
    three[2] = run_shard(unmounted, 3, 3, *["--exclude", "none"] * (change == "exclusions"))
    assert_incomplete(merge(three), "saw another catalog", "shard 3 of 3 is absent")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_shard_that_was_cut_short_is_absent(unmounted, ending):
    record(unmounted, {"a": 1, "minutes": 3 * MIB})
    three = run_shards(unmounted, 3)
    with open(three[0].file, "w") as output, subprocess.Popen(
            [BUILD / "crcfs-verify", "--json", "-v", "-j1", "--rate=4K", "--shard=1/3",
             unmounted.source], stdout=output) as shard:
        wait_until(lambda: three[0].file.stat().st_size, "its first file")
        shard.send_signal(ending)
    assert_incomplete(merge(three), "shard 1 of 3 is absent")


def test_trouble_in_a_shard_is_trouble_in_the_merge(unmounted, three):
    merged = merge(run_shards(unmounted, 2, paths=[unmounted.source, unmounted.source / "typo"]))
    assert merged.status == 2 and "could not check all of its share" in merged.stderr


def test_quiet_shards_can_be_merged_into_text_or_into_silence(unmounted, three):
    files = [shard.file for shard in run_shards(unmounted, 3, "-q")]
    quiet = run("crcfs-verify", "--merge", "-q", *files)
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")
    rot(unmounted.source / "big", 0)
    rot(unmounted.source / "big", 199_999)
    run_shards(unmounted, 3, "-q")
    lines = run("crcfs-verify", "--merge", *files, cwd=unmounted.source).stdout.splitlines()
    assert lines[0] == "corrupt    big  bytes 0-4095, 196608-199999"
    assert lines[1].startswith("Checked 3 files") and lines[1].endswith(": 2 ok, 1 corrupt.")


def test_a_merge_of_nothing_that_is_a_shard_fails(unmounted):
    for path, message in (unmounted.source, "not a regular file"), (__file__, "not the summary"):
        result = run("crcfs-verify", "--merge", path)
        assert (result.returncode, result.stdout) == (2, "") and message in result.stderr


def test_a_mounted_volume_is_refused(volume):
    for path in volume.mnt, volume.source:
        result = run("crcfs-verify", "--shard", "1/2", path)
        assert result.returncode == 2 and "give --shard a snapshot" in result.stderr


@pytest.mark.parametrize("value", ["", "3", "0/4", "5/4", "1/0", "-1/4", "1/", "/4", "1/2/3",
                                   "a/b", "1/1000001", "1/99999999999999999999"])
def test_a_bad_shard_is_a_usage_error(scratch, value):
    result = run("crcfs-verify", f"--shard={value}", scratch)
    assert result.returncode == 2 and "is not K/N" in result.stderr


def test_options_that_make_no_sense_for_a_shard_or_a_merge_are_refused(scratch):
    for option in ("--init", "--findings", "--max-time=1h", "--max-bytes=1G", "--older-than=1d",
                   f"--metrics={scratch}/m.prom", "--alert=/bin/true"):
        for mode in "--shard=1/2", "--merge":
            result = run("crcfs-verify", mode, option, scratch)
            message = f"{option.split('=')[0]} cannot go with {mode.split('=')[0]}"
            assert result.returncode == 2 and message in result.stderr
    assert "--shard cannot go" in run("crcfs-verify", "--merge", "--shard=1/2", scratch).stderr
    assert os.listdir(scratch) == []
