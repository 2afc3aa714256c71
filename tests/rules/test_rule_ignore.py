"""The rule `ignore`."""

import errno
import os
import shutil
import subprocess

import pytest

from harness.oracle import SEGMENT, crc32
from harness.repairs import SIZE, record, wreck
from harness.rules import give_rules, recorded, state
from harness.trees import plant
from harness.volume import fails_with, flip, patch, read_at, report, rot, run, xattr


@pytest.fixture
def volume(volume):
    give_rules(volume, "ignore /cache/", "ignore *.part")
    (volume.mnt / "cache").mkdir()
    return volume


def test_an_ignored_file_gets_no_record_and_may_be_changed_anywhere(volume):
    volume.write("kept", 100)
    volume.write("cache/written", SIZE)
    plant(volume.source, {"cache/deep/planted": SIZE, "a.part": 10})
    for name in "cache/written", "cache/deep/planted", "a.part":
        assert (volume.mnt / name).read_bytes() == (volume.source / name).read_bytes()
        flip(volume.source / name, 5)
        os.truncate(volume.source / name, 9)
        assert (volume.mnt / name).read_bytes() == (volume.source / name).read_bytes()
        assert state(volume, name) == "ignored"
        with fails_with(errno.ENODATA):
            xattr(volume.mnt / name)

    result = volume.verify("-v")
    assert result.states == {"kept": "ok", "cache": "ignored", "a.part": "ignored"}
    assert (result.status, result.summary["files"], result.summary["ignored"]) == (0, 1, 2)
    assert recorded(volume) == {"kept"}


def test_an_ignored_file_behaves_as_on_the_store(volume, scratch):
    def exercise(path):
        fd = os.open(path, os.O_RDWR | os.O_CREAT)
        os.pwrite(fd, b"far", 3 * SEGMENT + 7)
        os.posix_fallocate(fd, 0, 5 * SEGMENT)
        os.ftruncate(fd, 4 * SEGMENT + 1)
        os.fsync(fd)
        data = os.lseek(fd, 0, os.SEEK_DATA)
        os.close(fd)
        with open(path, "ab") as file:
            file.write(b"end")
        subprocess.run(["fallocate", "-p", "-o", "0", "-l", "4096", path], check=True)
        direct = subprocess.run(["dd", f"if={path}", "iflag=direct", "bs=4096", "skip=47"],
                                capture_output=True, check=True).stdout
        return data <= 3 * SEGMENT + 7, direct, path.read_bytes()

    assert exercise(volume.mnt / "cache/file") == exercise(scratch / "plain")


def test_appends_from_both_sides_lose_nothing(volume, opened):
    fd = opened("cache/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for turn in b"a", b"b":
        os.write(fd, turn)
        with open(volume.source / "cache/log", "ab") as file:
            file.write(b"-")
    assert (volume.source / "cache/log").read_bytes() == b"a-b-"


def test_a_scrub_does_not_enter_an_ignored_folder(volume):
    plant(volume.source, {"cache/secret/a": 1, "kept": 1})
    volume.unmount()
    trace = volume.directory / "trace"
    subprocess.run(["strace", "-fo", trace, "-e", "trace=%file",
                    *run("crcfs-verify", volume.source).args], capture_output=True)
    assert '"kept"' in trace.read_text() and "secret" not in trace.read_text()


def test_a_scrub_of_nothing_but_ignored_paths_says_that_nothing_was_checked(volume):
    volume.write("kept", 1)
    result = run("crcfs-verify", volume.mnt / "cache")
    assert result.returncode == 2 and "nothing was checked" in result.stderr
    assert run("crcfs-verify", volume.mnt / "cache", volume.mnt / "kept").returncode == 0


@pytest.mark.parametrize("how", ["rename", "link", "rename its folder", "drop the rule"])
def test_a_file_that_stops_being_ignored_while_open_is_protected_from_then_on(volume, opened, how):
    fd = opened("cache/file", os.O_RDWR | os.O_CREAT)
    os.write(fd, b"a" * SIZE)
    name = {"rename its folder": "kept/file", "drop the rule": "cache/file"}.get(how, "kept")
    {"rename": lambda: os.rename(volume.mnt / "cache/file", volume.mnt / name),
     "link": lambda: os.link(volume.mnt / "cache/file", volume.mnt / name),
     "rename its folder": lambda: os.rename(volume.mnt / "cache", volume.mnt / "kept"),
     "drop the rule": lambda: give_rules(volume)}[how]()
    assert volume.verify().states == {name: "new"}
    os.pwrite(fd, b"b", 10)
    os.write(fd, b"c")
    opened.close()
    volume.assert_holds({name: b"a" * 10 + b"b" + b"a" * (SIZE - 11) + b"c"})


def test_a_record_follows_writes_and_gains_no_finding(volume):
    data = volume.write("file", SIZE)
    for name in "edited", "gone":
        volume.write(name, SIZE)
    for name in "file", "edited", "gone":
        os.rename(volume.mnt / name, volume.mnt / "cache" / name)
    patch(volume.mnt / "cache/file", 7, b"new")
    os.truncate(volume.source / "cache/edited", 10)
    os.unlink(volume.source / "cache/gone")
    with open(volume.mnt / "cache/edited", "ab") as file:
        file.write(b"more")
    assert (volume.mnt / "cache/edited").read_bytes()[10:] == b"more"
    volume.remount().assert_clean()
    assert volume.status["findings"] == 0

    give_rules(volume)
    assert volume.verify().findings == {"cache/edited": "modified", "cache/gone": "missing"}
    assert xattr(volume.mnt / "cache/file") == crc32(data[:7] + b"new" + data[10:])


@pytest.mark.parametrize("setting", ["refuse", "adopt"])
@pytest.mark.parametrize("visit", ["read", "write", "append", "truncate", "touch"])
def test_a_stay_in_an_ignored_folder_does_not_launder_rot(volume, visit, setting):
    volume.set(f"outside={setting}")
    volume.write("file", SIZE)
    rot(volume.source / "file", SIZE - 10)
    volume.remount()
    os.rename(volume.mnt / "file", path := volume.mnt / "cache/file")
    if visit == "append":
        with open(path, "ab") as file:
            file.write(b"x")
    else:
        {"read": path.read_bytes, "write": lambda: patch(path, SIZE - 50, b"x"),
         "truncate": lambda: os.truncate(path, SIZE - 5), "touch": path.touch}[visit]()
    assert path.read_bytes() == (volume.source / "cache/file").read_bytes()
    os.rename(path, volume.mnt / "file")
    with fails_with():
        read_at(volume.mnt / "file", SIZE - 10, 1)
    assert list(volume.verify().findings) == ["file"]


def test_no_rule_or_rename_ends_a_finding(volume):
    data = volume.write("rotten", SIZE)
    volume.write("gone", 1)
    wreck(volume.source / "rotten", 1)
    os.unlink(volume.source / "gone")
    assert volume.verify().status == 1
    os.rename(volume.mnt / "rotten", volume.mnt / "cache/rotten")
    assert "stays open for 2 files" in give_rules(volume, "ignore /cache/", "ignore gone").stderr

    assert volume.verify().findings == {"cache/rotten": "corrupt", "gone": "missing"}
    with fails_with():
        (volume.mnt / "cache/rotten").read_bytes()
    (volume.source / "cache/rotten").write_bytes(data)
    assert volume.verify(path=volume.mnt / "cache").status == 0
    assert volume.ctl("accept", "--state=missing").status == 0
    assert recorded(volume) == {"cache/rotten"}


def test_only_accept_drops_a_record(either):
    record(either, {"cache/a": 10, "cache/b": 10, "cache/gone": 10, "rotten": 10, "kept": 10})
    rot(either.source / "rotten", 0)
    assert "still has sums for 3 files" in give_rules(either, "ignore cache/").stderr
    os.unlink(either.source / "cache/gone")
    assert either.verify().findings == {"rotten": "corrupt"}
    assert len(recorded(either)) == 5
    assert (either.status["files"], either.status["ignored_files"]) == (2, 3)

    assert either.ctl("accept", path=either.source / "cache/a").status == 0
    assert either.ctl("accept", "--state=ignored").findings == {"rotten": "corrupt"}
    assert recorded(either) == {"rotten", "kept"}


def test_a_protected_name_protects_all_the_links_of_a_file(volume):
    volume.write("kept", SIZE)
    os.link(volume.mnt / "kept", volume.mnt / "cache/inside")
    os.link(volume.source / "kept", volume.source / "cache/outside")
    patch(volume.remount().mnt / "cache/outside", 0, b"followed")
    volume.assert_clean()
    wreck(volume.source / "kept", 2)
    for name in "cache/inside", "cache/outside":
        with fails_with():
            (volume.remount().mnt / name).read_bytes()


def test_a_link_that_is_put_over_an_ignored_record_raises_no_alarm(volume):
    data = volume.write("kept", SIZE)
    volume.write("old", SIZE)
    os.rename(volume.mnt / "old", volume.mnt / "cache/old")
    volume.unmount()
    os.unlink(volume.source / "cache/old")
    os.link(volume.source / "kept", volume.source / "cache/old")
    assert (volume.mount().mnt / "cache/old").read_bytes() == data
    volume.assert_holds({"kept": data})


def test_manifests_leave_ignored_files_out_but_check_those_that_they_list(volume):
    volume.write("kept", b"kept")
    volume.write("stale", b"old")
    os.rename(volume.mnt / "stale", volume.mnt / "cache/stale")
    plant(volume.source, {"cache/stale": b"newer", "a.part": b"part"})
    exported = run("crcfs-ctl", "export", volume.mnt)
    assert (exported.returncode, "is left out" in exported.stderr) == (0, True)
    assert "kept" in exported.stdout and "stale" not in exported.stdout

    bagged = run("crcfs-ctl", "bag", volume.mnt, volume.directory / "bag")
    assert (bagged.returncode, "left out of the bag" in bagged.stderr) == (0, True)
    assert [name for _, _, names in os.walk(volume.directory / "bag/data") for name in names] == [
        "kept"]

    result = report("crcfs-ctl", "import", volume.mnt, "-",
                    input=f"cache/stale {crc32(b'newer')}\na.part {crc32(b'other')}\n")
    assert (result.status, result.states.get("a.part")) == (1, "modified")
    assert result.states.get("cache/stale", "ignored") == "ignored"
    volume.assert_clean()


def test_shards_skip_what_one_scrub_skips(unmounted):
    unmounted.verify("--init")
    give_rules(unmounted, "ignore /cache/")
    record(unmounted, {"a": 10, "b": 10, "cache/c": 10})
    outputs = [unmounted.directory / f"{number}.json" for number in (1, 2)]
    for number, output in enumerate(outputs, 1):
        output.write_text(run("crcfs-verify", "--json", "-v", f"--shard={number}/2",
                              unmounted.source).stdout)
    merged = report("crcfs-verify", "-v", "--merge", *outputs)
    assert (merged.status, merged.summary["ignored"]) == (0, 1)
    assert merged.states == unmounted.verify("-v").states


@pytest.mark.parametrize("held_open", [False, True])
def test_a_download_that_is_linked_stays_protected_on_another_inode(volume, opened, held_open):
    data = volume.write("cache/file", SIZE)
    if held_open:
        opened("cache/file", os.O_RDONLY)
    os.link(volume.mnt / "cache/file", volume.mnt / "kept")
    opened.close()
    volume.unmount()
    volume.assert_clean()
    shutil.copy2(volume.source / "kept", moved := volume.directory / "moved")
    for name in "kept", "cache/file":
        os.unlink(volume.source / name)
        os.link(moved, volume.source / name)
    moved.unlink()

    patch(volume.mount().mnt / "cache/file", 0, b"new")
    volume.assert_holds({"kept": b"new" + data[3:]})


def test_a_crash_does_not_launder_rot_that_a_write_has_passed_over(volume):
    volume.write("file", SIZE)
    os.rename(volume.mnt / "file", volume.mnt / "cache/file")
    volume.unmount()
    rot(volume.source / "cache/file", 5)
    patch(volume.mount().mnt / "cache/file", 100, b"beside")
    volume.kill()
    give_rules(volume.mount())
    assert list(volume.verify().findings) == ["cache/file"]


def test_status_doubts_only_a_rename_that_may_bring_ignored_files_out(volume):
    give_rules(volume, "ignore /app/cache/", "ignore *.tmp")
    for name in "app/cache/file", "app/kept", "other/kept":
        volume.write(name, 10)
    volume.assert_clean()
    os.rename(volume.mnt / "other", volume.mnt / "renamed")
    assert volume.status["verdict"] == "safe"
    os.rename(volume.mnt / "app", volume.mnt / "moved")
    assert volume.status["verdict"] == "unknown"
