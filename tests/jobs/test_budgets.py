"""Scrubs that take several nights, or leave files out."""

import os
import shutil
import subprocess
import time

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import BUILD, keeping_mtime, flip, patch, rot, run, wait_until

MIB = 1 << 20


def night(volume, *options):
    return volume.verify("-v", *options)


def test_nights_take_the_least_recently_attempted_first(either):
    names = [f"d{i % 2}/f{i}" for i in (3, 0, 5, 1, 4, 2)]
    plant(either.source, dict.fromkeys(names, SEGMENT))
    for name in names:
        either.verify(path=either.source / name)
    plant(either.source, {"unseen": SEGMENT})

    for name in ["unseen", *names, "unseen"]:
        result = night(either, "--max-bytes", "64K", "-j1")
        assert (result.status, list(result.files)) == (0, [name])
        assert (result.summary["bytes"], result.summary["complete"]) == (SEGMENT, False)


def test_parallel_readers_starve_no_file(unmounted):
    names = {f"f{i}": SEGMENT for i in range(12)}
    plant(unmounted.source, names)
    unmounted.verify("--init")
    seen = [name for _ in range(6) for name in night(unmounted, "--max-bytes", "128K", "-j8").files]
    assert sorted(seen) == sorted(names)


def test_the_order_holds_for_more_files_than_are_sorted_at_once(unmounted):
    plant(unmounted.source, {"first/f": 1, "third/f": 1, "last/f": 1})
    plant(unmounted.source, {f"many/{i}": 0 for i in range(2200)})
    unmounted.verify("--init", "--cached")
    for name in "first", "many", "third", "last":
        unmounted.verify("--cached", path=unmounted.source / name)

    order = list(night(unmounted, "--older-than", "0", "-j1", "--cached").files)
    assert (len(order), order[0], order[-2:]) == (2203, "first/f", ["third/f", "last/f"])


def test_a_large_file_is_resumed_and_verified_only_at_its_end(either):
    plant(either.source, {"big": 5 * MIB + 7})
    for size in 2 * MIB, 2 * MIB, MIB + 7:
        assert either.ctl("status").events[0]["verified_files"] == 0
        result = night(either, "--max-bytes", "2M")
        assert (result.status, result.summary["bytes"]) == (0, size)
    assert result.summary["complete"] and either.ctl("status").events[0]["verified_files"] == 1
    assert either.ctl("show", path=either.source / "big").events[0]["sums"]["crc32"] == \
        oracle.crc32((either.source / "big").read_bytes())


def test_damage_is_found_on_the_night_that_reaches_it(unmounted):
    plant(unmounted.source, {"big": 3 * MIB})
    unmounted.verify("--init")
    rot(unmounted.source / "big", 2 * MIB + 1)
    nights = [night(unmounted, "--max-bytes", "1M") for _ in range(4)]
    assert [result.status for result in nights] == [0, 0, 1, 1]
    assert nights[3].ranges("big") == [(2 * MIB, SEGMENT)]


def test_a_plain_run_checks_what_a_stopped_one_had_passed(unmounted):
    plant(unmounted.source, {"big": 3 * MIB})
    unmounted.verify("--init")
    night(unmounted, "--max-bytes", "2M")
    rot(unmounted.source / "big", 0)
    result = unmounted.verify()
    assert (result.findings, result.summary["bytes"]) == ({"big": "corrupt"}, 3 * MIB)


def test_an_edit_behind_a_resumed_scrub_is_still_called_modified(unmounted):
    plant(unmounted.source, {"big": 2 * MIB})
    unmounted.verify("--init")
    night(unmounted, "--max-bytes", "1M")
    time.sleep(0.02)  # file times come from a coarser clock
    flip(unmounted.source / "big", 0)
    assert night(unmounted, "--max-bytes", "1M").status == 0
    assert unmounted.verify().findings == {"big": "modified"}


def test_a_resumed_file_is_as_old_as_its_first_night(unmounted):
    plant(unmounted.source, {"big": 2 * MIB})
    night(unmounted, "--init", "--max-bytes", "1M")
    between = time.time()
    wait_until(lambda: int(time.time()) > int(between), "the next second")
    night(unmounted, "--max-bytes", "1M")
    assert 0 < unmounted.sql("SELECT max(verified) FROM record")[0][0] <= between


def test_a_run_that_is_killed_resumes(unmounted):
    plant(unmounted.source, {"big": 16 * MIB})
    unmounted.verify("--init")
    with subprocess.Popen([BUILD / "crcfs-verify", "--rate", "64K", unmounted.source],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as scrub:
        wait_until(lambda: unmounted.sql("SELECT max(resume) FROM record")[0][0], "a checkpoint")
        scrub.kill()

    [(done,)] = unmounted.sql("SELECT max(resume) FROM record")
    result = night(unmounted, "--older-than", "1d")
    assert (result.states, result.summary["bytes"]) == ({"big": "ok"}, 16 * MIB - done)


def test_max_time_ends_a_slow_run_with_progress_made(either):
    plant(either.source, {"big": 4 * MIB})
    first = night(either, "--max-time", "1s", "--rate", "1K", "-j1")
    assert (first.status, first.summary["complete"], first.summary["bytes"]) == (0, False, SEGMENT)
    assert not either.ctl("status").events[0]["last_scrub"]["complete"]
    assert night(either, "--max-time", "1h").summary["bytes"] == 4 * MIB - SEGMENT


def test_rate_is_not_exceeded_by_many_readers(unmounted):
    plant(unmounted.source, {f"f{i}": MIB for i in range(4)})
    started = time.monotonic()
    assert unmounted.verify("--init", "--rate", "8M", "-j8").summary["bytes"] == 4 * MIB
    assert time.monotonic() - started >= 0.5


def test_older_than_takes_only_what_is_due_yet_notices_what_is_gone(either):
    plant(either.source, {"old": 10, "gone": 10, "renamed": 10})
    either.verify()
    idle = night(either, "--older-than", "1d")
    assert (idle.status, idle.summary["files"], idle.summary["complete"]) == (0, 0, True)

    plant(either.source, {"fresh": 10})
    os.unlink(either.source / "gone")
    os.rename(either.source / "renamed", either.source / "moved")
    assert night(either, "--older-than", "1d").states == \
        {"fresh": "new", "gone": "missing", "moved": "moved"}


def replace_keeping_mtime(path, data):
    with keeping_mtime(path):
        path.with_name("draft").write_bytes(data)
        os.rename(path.with_name("draft"), path)


def test_older_than_skips_only_what_a_stat_shows_to_be_as_recorded(either):
    names = ["same", "emptied", "grown", "edited", "replaced", "touched", "linked", "other"]
    plant(either.source, dict.fromkeys(names, 10))
    either.verify()
    os.truncate(either.source / "emptied", 0)
    with keeping_mtime(either.source / "grown"):
        os.truncate(either.source / "grown", 11)
    flip(either.source / "edited", 0)
    replace_keeping_mtime(either.source / "replaced", bytes(10))
    os.utime(either.source / "touched", (1, 1))
    os.unlink(either.source / "linked")
    os.link(either.source / "other", either.source / "linked")

    result = night(either, "--older-than", "30d")
    assert result.findings == {"emptied": "modified", "grown": "modified", "edited": "modified",
                               "replaced": "corrupt", "linked": "modified"}
    assert result.status == 1 and result.states["touched"] == "ok" and "same" not in result.states
    assert "touched" not in night(either, "--older-than", "30d").states


def test_older_than_is_not_misled_by_a_use_of_the_mount_after_an_outside_change(volume):
    for name in "edited", "replaced":
        volume.write(name, 2 * SEGMENT)
    volume.verify()
    verified = time.time()
    wait_until(lambda: time.time() > int(verified) + 1.1, "the next second")
    flip(volume.source / "edited", 0)
    replace_keeping_mtime(volume.source / "replaced", bytes(2 * SEGMENT))
    for name in "edited", "replaced":
        patch(volume.mnt / name, SEGMENT, bytes(SEGMENT))
    assert set(night(volume, "--older-than", "30d").findings) == {"edited", "replaced"}


@pytest.mark.parametrize("fresh", [0, 4])
def test_a_spent_budget_still_notices_a_change_of_size(either, fresh):
    names = [f"f{i}" for i in range(6)]
    plant(either.source, dict.fromkeys(names, 2 * SEGMENT))
    either.verify()
    for name in names[1:]:
        os.truncate(either.source / name, SEGMENT)
    plant(either.source, {f"fresh{i}": 2 * SEGMENT for i in range(fresh)})
    result = night(either, "--max-bytes", "64K", "-j1")
    assert (result.status, result.findings) == (1, dict.fromkeys(names[1:], "modified"))


def test_a_budget_spent_on_new_files_still_tells_the_missing_from_the_moved(either):
    plant(either.source, {"gone": 10, **{f"old{i}": 2 * SEGMENT for i in range(4)}})
    either.verify()
    os.unlink(either.source / "gone")
    for i in range(4):
        os.rename(either.source / f"old{i}", either.source / f"moved{i}")
    plant(either.source, {f"fresh{i}": 2 * SEGMENT for i in range(4)})
    result = night(either, "--max-bytes", "64K", "-j1")
    assert (result.status, result.states) == (1, {"gone": "missing"})
    assert (result.summary["bytes"], result.summary["complete"]) == (SEGMENT, False)


def test_findings_rechecks_those_alone(either):
    plant(either.source, {"healed": 100, "bad": 100, "unnoticed": 100, "d/back": 100, "gone": 100})
    either.verify()
    for name in "healed", "bad":
        rot(either.source / name, 5)
    shutil.rmtree(either.source / "d")
    os.unlink(either.source / "gone")
    either.verify()
    last_scrub = either.ctl("status").events[0]["last_scrub"]

    for name in "healed", "unnoticed":
        rot(either.source / name, 5)
    plant(either.source, {"d/back": 100})
    result = night(either, "--findings")
    assert result.states == {"healed": "ok", "bad": "corrupt", "d/back": "ok", "gone": "missing"}
    assert (result.status, result.summary["bytes"]) == (1, 300)
    assert either.ctl("status").events[0]["last_scrub"] == last_scrub


def test_exclude_skips_paths_in_both_directions(unmounted):
    names = ["a.tmp", "d/b.tmp", "cache/x", "d/cache/y", "top/z", "d/top/z", "d/cached", "gone.tmp"]
    plant(unmounted.source, dict.fromkeys(names, 10))
    unmounted.verify("--init")
    os.unlink(unmounted.source / "gone.tmp")
    shutil.rmtree(unmounted.source / "cache")
    result = night(unmounted, "--exclude", "*.tmp", "--exclude", "cache/", "--exclude", "/top")
    assert (result.status, result.states) == (0, {"d/top/z": "ok", "d/cached": "ok"})

    result = night(unmounted, "--exclude", "*")
    assert result.status == 2 and "nothing was checked" in result.stderr


def test_read_only_finds_damage_and_writes_nothing(unmounted):
    def everything():
        return {path: (path.stat().st_mtime_ns, path.read_bytes())
                for path in unmounted.source.rglob("*") if path.is_file()}

    plant(unmounted.source, {"bad": 100})
    unmounted.verify("--init")
    rot(unmounted.source / "bad", 1)
    plant(unmounted.source, {"fresh": 100})
    before = everything()
    result = unmounted.verify("--read-only")
    assert (result.status, result.states) == (1, {"bad": "corrupt", "fresh": "new"})
    assert everything() == before


def test_read_only_is_refused_where_a_daemon_would_write(volume):
    volume.write("f", 100)
    with keeping_mtime(volume.source / "f"):
        flip(volume.source / "f", 1)
    for path in volume.mnt, volume.source:
        result = volume.verify("--read-only", path=path)
        assert result.status == 2 and "leave out --read-only" in result.stderr
    assert volume.ctl("findings").events == []


@pytest.mark.parametrize("option, value", [
    ("--max-time", "0"), ("--max-time", "soon"), ("--max-bytes", "0"), ("--rate", "0"),
    ("--rate", "-1"), ("--older-than", "1y"), ("--exclude", ""), ("--alert", "/no/such"),
    ("--metrics", "/no/such/x.prom"), ("--metrics", "/tmp")])
def test_a_bad_value_is_refused_by_name(scratch, option, value):
    result = run("crcfs-verify", "--init", option, value, scratch)
    assert result.returncode == 2 and option in result.stderr and not os.listdir(scratch)


def test_a_file_that_is_written_anew_through_the_mount_is_due(volume):
    for name in "rewritten", "left":
        volume.write(name, 100)
    volume.assert_clean()
    volume.write("rewritten", 200)
    assert volume.verify("--older-than=365d", "-v").states == {"rewritten": "ok"}
