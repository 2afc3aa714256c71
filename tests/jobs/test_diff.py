"""crcfs-ctl diff."""

import os
import random
import shutil
import subprocess
import time

import pytest

from harness.volume import BUILD, report, rot, run


def make(volume, files, *options):
    for name, data in files.items():
        (volume.source / name).parent.mkdir(parents=True, exist_ok=True)
        (volume.source / name).write_bytes(data)
    assert volume.verify("--init", *options).status == 0
    return volume


def diff(a, b, *options):
    result = report("crcfs-ctl", "diff", *options, a, b)
    return result.status, {(event["result"], event["path"], event.get("to"))
                           for event in result.events if event["type"] == "diff"}


def test_diff_sorts_files_into_kinds_and_reads_none(volumes):
    a = make(volumes("a"), {"same": b"1", "edited": b"2", "old/name": b"3", "gone": b"4",
                            "x": b"5", "empty": b""})
    b = make(volumes("b"), {"same": b"1", "edited": b"6", "new name": b"3", "x/y": b"7",
                            "other empty": b""}, "--segment", "4K", "--sums", "crc64nvme")
    rot(b.source / "same", 0)
    expected = {("different", "edited", None), ("moved", "old/name", "new name"),
                ("only_a", "gone", None), ("only_a", "x", None), ("only_b", "x/y", None),
                ("only_a", "empty", None), ("only_b", "other empty", None)}

    assert diff(a.source, b.source) == (1, expected)
    assert diff(a.mount().mnt, b.mount().source, "-v") == (1, expected | {("same", "same", None)})
    text = run("crcfs-ctl", "diff", a.mnt, b.mnt).stdout
    assert "moved      old/name -> 'new name'\n" in text
    assert text.endswith("1 same, 1 different, 1 moved, 3 only in A, 2 only in B.\n")


def test_duplicates_in_a_renamed_folder_keep_their_names(volumes):
    a = make(volumes("a"), {"d/1": b"x", "d/2": b"x", "d/3": b"x", "d/e": b""})
    b = make(volumes("b"), {"e/0": b"x", "e/1": b"x", "e/2": b"x", "e/9": b"x", "e/e": b""})
    assert diff(a.source, b.source)[1] == {
        ("moved", "d/1", "e/1"), ("moved", "d/2", "e/2"), ("moved", "d/3", "e/0"),
        ("moved", "d/e", "e/e"), ("only_b", "e/9", None)}


def test_a_second_sum_tells_apart_files_with_one_crc32(volumes):
    a = make(volumes("a"), {"f": b"plumless" + bytes(8), "g": b"codding"})
    polynomial = (0xEDB88320 << 1 | 1).to_bytes(7, "little")
    twin = bytes(x ^ y for x, y in zip(b"codding", polynomial))
    b = make(volumes("b"), {"f": b"buckeroo" + bytes(8), "h": twin})
    assert sorted(a.sql("SELECT crc32 FROM file_sums")) == sorted(
        b.sql("SELECT crc32 FROM file_sums"))
    assert diff(a.source, b.source)[1] == {
        ("different", "f", None), ("only_a", "g", None), ("only_b", "h", None)}


def test_files_with_findings_or_no_sums_are_never_the_same(volumes):
    files = {"rotten": b"1", "lost": b"2", "fine": b"3"}
    a, b = make(volumes("a"), {**files, "unread": b"4"}), make(volumes("b"), files)
    rot(b.source / "rotten", 0)
    os.unlink(b.source / "lost")
    b.verify()
    (b.source / "unread").write_bytes(b"4")
    open(b.mount().mnt / "unread").close()
    assert diff(a.source, b.source) == (
        3, {("different", "rotten", None), ("only_a", "lost", None), ("unknown", "unread", None)})


def test_diff_takes_folders_files_and_backups(volumes, scratch):
    a = make(volumes("a"), {"one/f": b"1", "two/f": b"1", "two/g": b"2"})
    assert diff(a.source / "one", a.source / "two") == (1, {("only_b", "g", None)})
    assert diff(a.source / "one/f", a.source / "two/f") == (0, set())
    run("crcfs-ctl", "backup", a.source, scratch / "backup.db")
    assert diff(scratch / "backup.db", a.source) == (0, set())

    empty = make(volumes("empty"), {})
    for pair in ((a.source / "typo", a.source), (a.source / "one", a.source / "one/f"),
                 (empty.source, empty.source), (a.source, scratch)):
        assert diff(*pair) == (2, set())


def test_random_trees_agree_with_a_comparison_of_sets(volumes):
    generator = random.Random(5)

    def tree():
        """Names on either side of the slash, by which directories sort."""
        names = ["a", "a.", "a0", "a b", "é", "\udcff"]
        paths = {"/".join(generator.choices(names, k=generator.randint(1, 3))) for _ in range(150)}
        folders = {path.rsplit("/", up)[0] for path in paths for up in (1, 2) if "/" in path}
        return {path: b"%d" % generator.randrange(40) for path in sorted(paths - folders)}

    x, y = tree(), tree()
    a, b = make(volumes("a"), x), make(volumes("b"), y)
    summary = report("crcfs-ctl", "diff", a.source, b.source).summary
    same = sum(x[path] == y[path] for path in x.keys() & y.keys())
    left, right = ([side[path] for path in side.keys() - other.keys()]
                   for side, other in ((x, y), (y, x)))
    moved = sum(min(left.count(data), right.count(data)) for data in set(left))
    assert summary == {"type": "summary", "same": same, "moved": moved, "unknown": 0,
                       "different": len(x.keys() & y.keys()) - same,
                       "only_a": len(left) - moved, "only_b": len(right) - moved}


@pytest.mark.soak
def test_two_volumes_of_a_million_files_are_compared_in_seconds(volumes, scratch):
    a, b = volumes("a"), volumes("b")
    for folder in range(1000):
        os.makedirs(a.source / f"top/{folder}")
        for number in range(1000):
            with open(f"{a.source}/top/{folder}/file-{number}", "wb", buffering=0) as file:
                file.truncate(folder * 1000 + number + 1)
    subprocess.run([BUILD / "crcfs-verify", "-q", "--init", "--cached", a.source], check=True)
    shutil.copytree(a.catalog.parent, b.catalog.parent)

    def timed(what):
        start = time.monotonic()
        process = subprocess.Popen([BUILD / "crcfs-ctl", "diff", a.source, b.source],
                                   stdout=open(scratch / "output", "wb"))
        usage = os.wait4(process.pid, 0)[2]
        seconds = usage.ru_utime + usage.ru_stime
        print(f"\n{what}: {time.monotonic() - start:.1f} s, {seconds:.1f} s of CPU, "
              f"{usage.ru_maxrss // 1024} MiB")
        assert seconds < 60 and usage.ru_maxrss < 400 * 1024
        with open(scratch / "output") as output:
            return [line for line in output if line[0].isdigit()]

    a.mount()
    os.rename(a.mnt / "top/7", a.mnt / "seven")
    a.write("top/8/file-8", b"changed")
    a.unmount()
    assert timed("a few changes") == ["998999 same, 1 different, 1000 moved.\n"]
    os.rename(a.mount().mnt / "top", a.mnt / "renamed")
    a.unmount()
    assert timed("all moved") == ["0 same, 999999 moved, 1 only in A, 1 only in B.\n"]


def test_a_manifest_in_place_of_a_volume_names_the_command_that_takes_one(volume, scratch):
    volume.write("a", b"123456789")
    (scratch / "bag").mkdir()
    (scratch / "bag/bagit.txt").write_text("BagIt-Version: 1.0\n")
    for manifest in scratch / "all.sfv", volume.mnt / "all.sfv":
        manifest.write_text("a cbf43926\n")
    for manifest in scratch / "all.sfv", volume.mnt / "all.sfv", scratch / "bag":
        for sides in (volume.mnt, manifest), (manifest, volume.mnt):
            result = report("crcfs-ctl", "diff", *sides)
            assert result.status == 2 and not result.events
            assert result.stderr.endswith(f"crcfs-verify --manifest {manifest} {volume.mnt}\n")
    assert report("crcfs-ctl", "diff", volume.mnt / "all.sfv", volume.mnt / "all.sfv").status == 0
