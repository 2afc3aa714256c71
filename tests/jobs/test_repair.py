"""From a finding to a good file: show, repair and salvage."""

import os
import random
import shutil
import signal
import subprocess
import zlib

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.repairs import SIZE, copy_of, record, repaired, stamp, wreck
from harness.trees import plant
from harness.users import ALICE, share_programs
from harness.volume import (BUILD, fails_with, flip, keeping_mtime, patch, read_at, report, rot,
                            run, unmount, xattr)


def test_two_damaged_copies_make_a_whole_file(either):
    data = record(either, {"d/f": SIZE})["d/f"]
    path, first, second = either.source / "d/f", copy_of(either, "a"), copy_of(either, "b")
    before = stamp(path), path.stat().st_ino
    wreck(path, 0, 2, 4)
    wreck(first / "d/f", 0, 1)
    wreck(second / "d/f", 2, 3, 4)
    assert either.verify().findings == {"d/f": "corrupt"}

    result = either.ctl("repair", "--from", first, "--from", second)
    assert (result.status, repaired(result)["d/f"]["bytes"]) == (0, 2 * SEGMENT + 100)
    assert (path.read_bytes(), (stamp(path), path.stat().st_ino)) == (data, before)
    assert [event["reason"] for event in either.ctl("findings", "--history").events] == ["repaired"]
    either.assert_clean()


def test_what_no_copy_has_stays_a_finding_and_untouched(unmounted):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    path, copy = unmounted.source / "f", copy_of(unmounted)
    before = stamp(path)
    wreck(path, 1, 3)
    patch(copy / "f", 3 * SEGMENT, b"other damage")
    damaged = path.read_bytes()

    result = unmounted.ctl("repair", "--from", copy / "f", path=path)
    assert (result.status, result.ranges("f")) == (1, [(3 * SEGMENT, SEGMENT)])
    assert not repaired(result)["f"]["complete"] and "salvage" in result.stderr
    assert (path.read_bytes(), stamp(path)) == (data[:3 * SEGMENT] + damaged[3 * SEGMENT:], before)


def test_a_live_mount_reads_it_at_once_even_by_an_open_descriptor(volume):
    data = volume.write("f", SIZE)
    copy = copy_of(volume)
    wreck(volume.source / "f", 1, 3)
    with open(volume.mnt / "f", "rb", buffering=0) as file:
        with fails_with():
            os.pread(file.fileno(), 10, SEGMENT)
        assert "crcfs-ctl repair" in volume.log
        assert volume.ctl("repair", "--from", copy, path=volume.mnt).status == 0
        assert os.pread(file.fileno(), SIZE, 0) == data
    assert xattr(volume.mnt / "f", "user.crcfs.state") == "ok"
    volume.assert_holds({"f": data})


def test_bad_bytes_that_were_served_do_not_outlive_a_repair(unmounted):
    volume = unmounted.mount("on_error=log")
    data = volume.write("f", SIZE)
    rot(volume.source / "f", 7)
    assert (volume.mnt / "f").read_bytes() != data
    assert volume.ctl("repair").status == 0
    assert (volume.mnt / "f").read_bytes() == data


def test_a_copy_may_be_read_through_the_same_mount(volume):
    data = volume.write("f", SIZE)
    volume.write("twin", data)
    wreck(volume.source / "f", 0)
    wreck(volume.source / "twin", 1)
    assert volume.ctl("repair", "--from", volume.mnt / "twin", path=volume.mnt / "f").status == 0
    assert (volume.mnt / "f").read_bytes() == data


def test_missing_files_come_back_with_their_folders(either):
    files = plant(either.source, {"a/b/f": SIZE, "a/empty": 0, os.fsdecode(b"a/\xff\n"): 9})
    os.chmod(either.source / "a/b/f", 0o440)
    os.chmod(either.source / "a/b", 0o750)
    either.verify()
    copy, before = copy_of(either), {name: stamp(either.source / name) for name in files}
    view = either.mnt if either.daemon else either.source
    assert (view / "a/b/f").exists()
    shutil.rmtree(either.source / "a")
    assert either.verify().summary["missing"] == 3

    assert either.ctl("repair", "--from", copy).status == 0
    assert {name: (view / name).read_bytes() for name in files} == files
    assert {name: stamp(either.source / name) for name in files} == before
    assert (either.source / "a/b").stat().st_mode & 0o777 == 0o750
    assert either.assert_clean().summary["ok"] == 3


def test_a_missing_file_comes_back_whole_or_not_at_all(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    copy = copy_of(unmounted)
    wreck(copy / "f", 2)
    os.unlink(unmounted.source / "f")
    result = unmounted.ctl("repair", "--from", copy, path=unmounted.source / "f")
    assert (result.status, result.states, repaired(result)) == (1, {"f": "missing"}, {})
    assert os.listdir(unmounted.source) == [".crcfs"]


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 5)])
def test_a_huge_sparse_file_comes_back_sparse(unmounted, harm):
    path, copy = unmounted.source / "f", unmounted.directory / "copy"
    for target in path, copy:
        target.write_bytes(b"beginning")
        os.truncate(target, 1 << 40)
        patch(target, 1 << 39, b"middle")
    unmounted.verify("--init")
    harm(path)
    assert unmounted.ctl("repair", "--from", copy, path=path).status == 0
    assert (path.stat().st_size, read_at(path, 1 << 39, 6)) == (1 << 40, b"middle")
    assert path.stat().st_blocks < 1024
    unmounted.assert_clean()


@pytest.mark.parametrize("size", [0, SEGMENT + 5, SIZE, SIZE + 3 * SEGMENT])
def test_an_edit_is_undone_only_when_asked_for(either, size):
    data = record(either, {"f": SIZE})["f"]
    path, copy = either.source / "f", copy_of(either)
    before = stamp(path)
    flip(path, 3)
    os.truncate(path, size)
    edited = path.read_bytes()
    either.verify()

    result = either.ctl("repair", "--from", copy)
    assert (result.status, path.read_bytes()) == (1, edited) and "left alone" in result.stderr
    asked = {"path": path} if size else {}
    result = either.ctl("repair", "--from", copy, *([] if size else ["--state=modified"]), **asked)
    assert (result.status, path.read_bytes(), stamp(path)) == (0, data, before)
    if either.daemon:
        assert (either.mnt / "f").read_bytes() == data
    rot(path, 3)
    assert either.verify().findings == {"f": "corrupt"}


def test_an_edit_is_not_half_undone(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    path, copy = unmounted.source / "f", copy_of(unmounted)
    wreck(copy / "f", 3)
    path.write_bytes(edited := oracle.noise(SIZE + 1))
    assert unmounted.ctl("repair", "--from", copy, path=path).status == 1
    assert path.read_bytes() == edited


def test_an_edit_made_after_the_rot_is_not_undone_unasked(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    path, copy = unmounted.source / "f", copy_of(unmounted)
    wreck(path, 0)
    unmounted.verify()
    flip(path, 2 * SEGMENT)
    edited = path.read_bytes()
    assert unmounted.ctl("repair", "--from", copy, "--state", "corrupt").status == 1
    assert path.read_bytes() == edited


def test_dry_run_and_state_hold_back(unmounted):
    record(unmounted, {"bad": SIZE, "d/gone": 10}, "--init")
    copy = copy_of(unmounted)
    wreck(unmounted.source / "bad", 1)
    shutil.rmtree(unmounted.source / "d")
    findings = unmounted.verify().findings

    result = unmounted.ctl("repair", "--from", copy, "--dry-run")
    assert (result.status, set(repaired(result))) == (1, {"bad", "d/gone"})
    assert unmounted.verify().findings == findings and not (unmounted.source / "d").exists()
    result = unmounted.ctl("repair", "--from", copy, "--state", "missing")
    assert (result.status, result.findings) == (1, {"bad": "corrupt"})


def test_a_flipped_bit_needs_no_copy_wherever_it_is(either):
    data = record(either, {"f": SIZE})["f"]
    path = either.source / "f"
    with keeping_mtime(path):
        for offset, bit in (0, 0), (2 * SEGMENT - 1, 7), (2 * SEGMENT + 999, 3), (SIZE - 1, 7):
            patch(path, offset, bytes([data[offset] ^ 1 << bit]))
    result = either.ctl("repair", path=path)
    assert (result.status, repaired(result)["f"]["corrected_bits"]) == (0, 4)
    assert path.read_bytes() == data


def test_one_sum_alone_corrects_no_bit(unmounted):
    record(unmounted, {"f": SIZE}, "--init", "--sums", "crc32")
    rot(unmounted.source / "f", 5)
    result = unmounted.ctl("repair", path=unmounted.source / "f")
    assert (result.status, repaired(result)) == (1, {})


def test_none_of_10000_multi_bit_damages_is_miscorrected(unmounted):
    size, count, rng = 4096, 10_000, random.Random(1)
    data = record(unmounted, {"f": size * (count + 100)}, "--init", "--segment", "4K")["f"]
    damaged = bytearray()
    for index in range(count + 100):
        segment = data[index * size:(index + 1) * size]
        error = sum(1 << bit for bit in rng.sample(range(8 * size), rng.choice([2, 3, 4, 9, 40])))
        if index >= count:  # one bit plus CRC-32's own polynomial, which it cannot see
            error = 1 << rng.randrange(8 * size) ^ 0x1DB710641 << rng.randrange(8 * size - 33)
        damaged += (int.from_bytes(segment, "little") ^ error).to_bytes(size, "little")
    path = unmounted.source / "f"
    with keeping_mtime(path):
        path.write_bytes(damaged)

    result = unmounted.ctl("repair", path=path)
    assert (result.status, repaired(result), result.ranges("f")) == (1, {}, [(0, len(data))])
    assert path.read_bytes() == damaged


def test_a_copy_that_matches_only_one_sum_is_not_used(unmounted):
    data = record(unmounted, {"f": 100}, "--init")["f"]
    forged = (int.from_bytes(data, "little") ^ 0x1DB710641).to_bytes(100, "little")
    assert zlib.crc32(forged) == zlib.crc32(data)
    plant(unmounted.directory, {"forged": forged})
    wreck(unmounted.source / "f", 0)
    result = unmounted.ctl("repair", "--from", unmounted.directory / "forged",
                           path=unmounted.source / "f")
    assert (result.status, repaired(result)) == (1, {})


@pytest.mark.parametrize("call, nth", [("utimensat", 2), ("utimensat", 3), ("utimensat", 4),
                                       ("linkat", 1), ("ftruncate", 1), ("fchmod", 1)])
def test_a_killed_repair_is_finished_by_the_next(unmounted, call, nth):
    files = record(unmounted, {"bad": SIZE, "gone": SIZE}, "--init")
    copy, before = copy_of(unmounted), {name: stamp(unmounted.source / name) for name in files}
    wreck(unmounted.source / "bad", 0, 2)
    os.unlink(unmounted.source / "gone")
    unmounted.verify()

    killed = subprocess.run(["strace", "-o", os.devnull, f"--inject={call}:signal=KILL:when={nth}",
                             BUILD / "crcfs-ctl", "repair", "--from", copy, unmounted.source],
                            capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed
    assert unmounted.verify().findings.items() <= {"bad": "corrupt", "gone": "missing"}.items()
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert {name: (unmounted.source / name).read_bytes() for name in files} == files
    assert {name: stamp(unmounted.source / name) for name in files} == before
    unmounted.assert_clean()


def test_the_daemon_keeps_what_a_killed_tool_had_repaired(volume):
    data = volume.write("f", SIZE)
    path, copy = volume.source / "f", copy_of(volume)
    before = stamp(path)
    wreck(path, 0, 2)
    killed = subprocess.run(["strace", "-o", os.devnull, "-P", copy / "f",
                             "--inject=pread64:signal=KILL:when=2", BUILD / "crcfs-ctl", "repair",
                             "--from", copy, path], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed
    volume.remount()
    assert (volume.ctl("findings").ranges("f"), stamp(path)) == ([(2 * SEGMENT, SEGMENT)], before)
    assert volume.ctl("repair", "--from", copy).status == 0
    volume.assert_holds({"f": data})


def test_segments_that_the_disk_reads_only_at_times_are_salvaged_and_repaired(unmounted):
    data = record(unmounted, {"f": SIZE}, "--init")["f"]
    path, copy, out = unmounted.source / "f", copy_of(unmounted), unmounted.directory / "out"
    failing = ["strace", "-o", os.devnull, "-P", path, "--inject=pread64:error=EIO:when=1..2"]
    result = subprocess.run([*failing, BUILD / "crcfs-ctl", "salvage", path, out],
                            capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.returncode, out.read_bytes()) == (1, data)
    assert unmounted.ctl("findings").states == {"f": "unreadable"}

    result = subprocess.run([*failing, BUILD / "crcfs-ctl", "repair", "--from", copy, path],
                            capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 0 and result.stdout.startswith(b"repaired   unreadable")
    assert path.read_bytes() == data


@pytest.mark.root
def test_an_owner_repairs_files_that_are_read_only(unmounted, scratch, monkeypatch):
    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, unmounted.source)

    def as_owner():
        files = plant(unmounted.source, {"bad": SIZE, "gone": SIZE})
        copy = copy_of(unmounted)
        unmounted.verify("--init")
        wreck(unmounted.source / "bad", 1)
        for name in files:
            os.chmod(unmounted.source / name, 0o444)
        unmounted.verify()
        os.unlink(unmounted.source / "gone")
        assert len(unmounted.verify().findings) == 2
        assert unmounted.ctl("repair", "--from", copy).status == 0
        return files

    for name, data in ALICE.do(as_owner).items():
        path = unmounted.source / name
        assert (path.read_bytes(), stamp(path)[1:3]) == (data, (0o100444, ALICE.uid))


@pytest.fixture
def pool(scratch):
    branch, pool = scratch / "branch", scratch / "pool"
    for path in branch, pool:
        path.mkdir()
    subprocess.run(["mergerfs", "-o", "minfreespace=0", branch, pool], check=True)
    yield pool
    unmount(pool)


@pytest.mark.root
def test_a_missing_file_comes_back_on_mergerfs(pool, volumes):
    volume = volumes(source=pool / "source")
    data = record(volume, {"d/f": SIZE}, "--init")["d/f"]
    copy, before = copy_of(volume), stamp(volume.source / "d/f")
    os.unlink(volume.source / "d/f")
    assert volume.ctl("repair", "--from", copy, path=volume.source / "d/f").status == 0
    assert ((volume.source / "d/f").read_bytes(), stamp(volume.source / "d/f")) == (data, before)
    assert not list(volume.source.glob(".crcfs/draft*"))
    volume.assert_clean()


@pytest.mark.parametrize("found", [b"", b"other bytes"])
def test_a_file_that_failed_an_import_is_not_called_repaired(unmounted, found):
    unmounted.verify("--init")
    plant(unmounted.source, {"f": found})
    plant(unmounted.directory, {"old.sfv": f"f {oracle.crc32(b'true')}\n".encode()})
    imported = run("crcfs-ctl", "import", unmounted.source, unmounted.directory / "old.sfv")
    result = unmounted.ctl("repair", path=unmounted.source / "f")
    assert (imported.returncode, result.status, repaired(result)) == (1, 1, {})
    assert "whole-file sum" in result.stderr


def test_a_read_only_mount_repairs_nothing(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    rot(unmounted.source / "f", 1)
    result = unmounted.mount("ro").ctl("repair", path=unmounted.mnt / "f")
    assert result.status == 3 and "Read-only" in result.stderr


def test_a_copy_of_less_than_the_root_is_pointed_out(unmounted):
    record(unmounted, {"d/f": SIZE}, "--init")
    copy = copy_of(unmounted)
    wreck(unmounted.source / "d/f", 1)
    result = run("crcfs-ctl", "repair", "--from", copy / "d", unmounted.source / "d/f")
    assert result.returncode == 0 and f"such as {copy}/d/d/f;" in result.stderr
    wreck(unmounted.source / "d/f", 1)
    result = run("crcfs-ctl", "repair", "--dry-run", "--from", copy, unmounted.source / "d/f")
    assert "can repair" in result.stdout and not result.stderr


def test_a_copy_that_is_not_there_is_named(unmounted):
    result = run("crcfs-ctl", "repair", "--from", "/no/such", unmounted.source)
    assert result.returncode == 2 and "--from: /no/such" in result.stderr


@pytest.mark.parametrize("size", [SEGMENT + 5, SIZE, SIZE + (2 << 20)])
def test_salvage_copies_what_is_there_and_lists_what_is_bad(either, size):
    record(either, {"f": SIZE})
    path, out = either.source / "f", either.directory / "out"
    wreck(path, 0)
    with keeping_mtime(path):
        os.truncate(path, size)
        patch(path, size - 1, read_at(path, size - 1, 1) if size <= SIZE else b"!")

    result = report("crcfs-ctl", "salvage", path, out)
    assert (result.status, out.read_bytes()) == (1, path.read_bytes())
    assert result.events[0]["ranges"] == either.verify().files["f"]["ranges"]
    assert result.events[0]["ranges"][0]["offset"] == 0


def test_salvage_overwrites_nothing(either):
    data = record(either, {"f": SIZE})["f"]
    result = run("crcfs-ctl", "salvage", either.source / "f", either.source / "f")
    assert result.returncode == 2 and "overwrites nothing" in result.stderr
    assert (either.source / "f").read_bytes() == data


def test_salvage_may_write_into_the_same_mount(volume):
    data = volume.write("f", 3 << 20)
    assert run("crcfs-ctl", "salvage", volume.mnt / "f", volume.mnt / "out").returncode == 0
    volume.assert_holds({"out": data})


def test_show_marks_each_segment(either):
    data = oracle.noise(2 * SEGMENT) + bytes(SEGMENT) + b"tail"
    record(either, {"f": data})
    rot(either.source / "f", SEGMENT)
    either.verify()
    result = either.ctl("show", path=either.source / "f")
    [event] = result.events
    assert (result.status, event["state"], event["map"]) == (1, "corrupt", ".X_.")
    assert (event["size"], event["sums"]["crc32"]) == (len(data), oracle.crc32(data))
    text = run("crcfs-ctl", "show", either.source / "f").stdout
    assert ".X_.\n" in text and oracle.crc32(data) in text
    assert either.ctl("show").status == 2


def test_show_fits_a_huge_file_on_a_page(volume):
    volume.write("f", b"x")
    os.truncate(volume.mnt / "f", 1 << 40)
    [event] = volume.ctl("show", path=volume.mnt / "f").events
    assert (event["map"], event["segments_per_cell"]) == ("." + "_" * 1023, 1 << 14)


def test_repair_adopts_nothing_under_outside_adopt(unmounted):
    volume = unmounted.mount("outside=adopt")
    data = volume.write("file", 1000)
    rot(volume.source / "file", 5)
    os.utime(volume.source / "file", (1, 1))
    assert volume.ctl("repair", "--dry-run", path=volume.source / "file").status == 1
    assert volume.ctl("repair", path=volume.source / "file").status == 0
    volume.assert_holds({"file": data})


@pytest.mark.parametrize("old, new", [("d/f", "g"), ("d", "e")])
def test_a_file_that_was_moved_outside_is_repaired_under_its_new_name(either, old, new):
    data = record(either, {"d/f": SIZE})["d/f"]
    (either.source / old).rename(either.source / new)
    path = either.source / "d/f".replace(old, new)
    rot(path, 0)
    assert either.ctl("repair", path=path).status == 0
    assert path.read_bytes() == data
