"""Another user can check what they may read, learns nothing else, and changes nothing."""

import errno
import json
import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress

import pytest

import harness.volume
from harness import oracle
from harness.places import CHECK, CONNECT, DOOR_FLAGS, RECEIVE, RECORD, SEND, SHOW, knock
from harness.trees import plant
from harness.users import BOB, CAROL, STAFF, share_programs
from harness.volume import TIMEOUT, fails_with, flip, report, rot, run, wait_until

pytestmark = pytest.mark.root

SEGMENT = 1 << 16


@pytest.fixture
def volume(unmounted, scratch, monkeypatch):
    share_programs(scratch, monkeypatch)
    return unmounted.mount("allow_other")


def carol(*command):
    return CAROL.do(report, *command)


def everything(volume):
    """Of an unmounted volume: its files, and the catalog's rows about them."""
    with closing(sqlite3.connect(volume.catalog)) as db:
        rows = [line for line in db.iterdump() if not line.startswith('INSERT INTO "setting')]
    return rows, {path: path.read_bytes() for path in volume.source.glob("[!.]*")}


@pytest.mark.parametrize("where", ["mnt", "source"])
def test_a_reader_gets_the_answers_that_root_gets(volume, where):
    volume.set("digests=sha256")
    for name in "a", "dir/b", "dir/sub/c", os.fsdecode(b"\xff\n"):
        volume.write(name, oracle.noise(200_000, seed=ascii(name)))
    volume.write("empty", b"")
    rot(volume.source / "dir/b", SEGMENT)
    volume.verify()
    top = getattr(volume, where)
    for command in [("show", top / "a", top / "dir/b"), ("export", top / "dir/b"),
                    *(("export", "--format", form, top) for form in ("json", "csv", "sum", "tag"))]:
        hers, roots = CAROL.do(run, "crcfs-ctl", *command), run("crcfs-ctl", *command)
        assert (hers.returncode, hers.stderr) == (roots.returncode, roots.stderr)
        assert sorted(hers.stdout.split("\n")) == sorted(roots.stdout.split("\n")) != [""]
    hers, roots = carol("crcfs-verify", "-v", top), volume.verify("-v")
    assert (hers.status, hers.files) == (1, roots.files)
    assert hers.summary["bytes"] == roots.summary["bytes"]


@pytest.mark.parametrize("seed", range(3))
def test_a_reader_finds_what_a_scrub_then_finds(volume, seed):
    chance = random.Random(seed)
    harms = [rot, flip, os.truncate, lambda path, offset: os.truncate(path, offset + (3 << 20)),
             lambda path, offset: None]
    for number in range(15):
        size = chance.choice([1, SEGMENT, 200_000, (2 << 20) + 5])
        volume.write(f"f{number}", size)
        (volume.mnt / f"f{number}").read_bytes()  # a good copy in the cache must not hide anything
        harms[number % len(harms)](volume.source / f"f{number}", chance.randrange(size))
    hers, roots = carol("crcfs-verify", volume.mnt), volume.verify()
    assert len(roots.findings) == 12 and (hers.status, hers.files) == (1, roots.files)
    assert "tell the volume's owner" in hers.stderr


@pytest.mark.parametrize("outside", ["refuse", "adopt"])
def test_a_readers_jobs_change_nothing(volume, outside):
    volume.set("parity=10", f"outside={outside}")
    data = {name: volume.write(name, 200_000)
            for name in ("good", "rotten", "edited", "cut", "restored", "missing")}
    volume.set("heal=no")
    rot(volume.source / "restored", 0)
    volume.verify()
    volume.set("heal=always")
    volume.unmount()
    rot(volume.source / "restored", 0)
    rot(volume.source / "rotten", 0)
    flip(volume.source / "edited", 0)
    os.truncate(volume.source / "cut", 0)
    os.unlink(volume.source / "missing")
    plant(volume.source, {"new": 10})
    volume.mount("allow_other").unmount()
    before = everything(volume)

    volume.mount("allow_other")
    result = carol("crcfs-verify", "-v", volume.mnt)
    edit = "modified" if outside == "refuse" else "new"
    assert result.status == 3 and "could not check" in result.stderr
    assert result.states == {"good": "ok", "rotten": "corrupt", "restored": "ok",
                             "edited": edit, "cut": edit, "new": "new"}
    exported = carol("crcfs-ctl", "export", volume.mnt).files
    assert exported["cut"]["crc32"] == oracle.crc32(data["cut"])
    assert len(carol("crcfs-ctl", "show", *volume.mnt.iterdir()).events) == 5
    volume.unmount()
    assert everything(volume) == before


def test_all_else_is_refused_and_the_refusal_says_whose_it_is(volume, scratch):
    volume.write("file", 10)
    rot(volume.source / "file", 0)
    volume.verify()
    out = scratch / "out"
    out.mkdir()
    (scratch / "metrics").mkdir()
    CAROL.own(out, scratch / "metrics", volume.mnt / "file")
    (out / "list.sfv").write_text("file 12345678\n")
    for command in ["accept @", "repair @", "set @ parity=5", "set @", "rules @", "status @",
                    "findings @", "audit @", "check @", f"backup @ {out}/copy", f"bag @ {out}/bag",
                    f"import @ {out}/list.sfv", f"salvage @/file {out}/file",
                    "export --format json --part-size 5M @", "--deep @", "--max-time 1h @",
                    "--older-than 0 @", "--init @", "--shard 1/2 @",
                    f"--metrics {scratch}/metrics/m @"]:
        program = "crcfs-verify" if command.startswith("-") else "crcfs-ctl"
        result = CAROL.do(run, program, *command.replace("@", str(volume.mnt)).split())
        assert result.returncode == 2 and "who mounted the volume" in result.stderr, result
    assert os.listdir(out) == ["list.sfv"] and volume.verify().findings == {"file": "corrupt"}


def test_a_reader_learns_no_name_or_sum_beyond_their_rights(volume):
    sums = {name: oracle.crc32(volume.write(name, 1000)) for name in (
        "open", "private", "write-only", "staff", "shut/secret-1", "blind/secret-2",
        "no-entry/listed", "secret-missing")}
    os.link(volume.mnt / "open", volume.mnt / "shut/secret-link")
    os.symlink("shut/secret-1", volume.mnt / "symlink")
    os.mkfifo(volume.mnt / "fifo")
    os.chown(volume.mnt / "staff", 0, STAFF)
    for name, mode in {"private": 0o600, "write-only": 0o622, "staff": 0o640, "shut": 0o700,
                       "blind": 0o711, "no-entry": 0o744}.items():
        (volume.mnt / name).chmod(mode)
    rot(volume.source / "open", 0)
    os.unlink(volume.source / "secret-missing")
    volume.verify()

    for command in ("crcfs-verify", "-v"), ("crcfs-ctl", "export"):
        result = carol(*command, volume.mnt)
        assert (result.status, list(result.files)) == (3, ["open"]) and "secret" not in str(result)
        assert [line.split(": ")[1] for line in result.stderr.split("\n") if "denied" in line] == [
            str(volume.mnt / name)
            for name in ("blind", "no-entry", "private", "shut", "staff", "write-only")]
    assert "secret" not in str(carol("crcfs-ctl", "show", volume.mnt / "open"))

    for name in "private", "write-only", "symlink", "shut/secret-1", "shut/absent":
        result = carol("crcfs-ctl", "show", volume.mnt / name)
        assert not result.events and result.stderr.endswith(f"{name}: Permission denied\n")
    gone, never = (carol("crcfs-ctl", "show", volume.mnt / name).stderr.replace(name, "")
                   for name in ("secret-missing", "never-there"))
    assert gone == never != ""

    for user, name in (CAROL, "blind/secret-2"), (BOB, "staff"):
        [event] = user.do(report, "crcfs-ctl", "show", volume.mnt / name).events
        assert event["sums"]["crc32"] == sums[name]


def test_only_a_descriptor_for_reading_proves_anything(volume):
    data = volume.write("file", 10)
    volume.write("write-only", 10)
    (volume.mnt / "write-only").chmod(0o622)

    def scenario():
        fd = os.open(volume.mnt / "file", DOOR_FLAGS)
        assert json.loads(knock(fd, RECORD))["crc32"] == oracle.crc32(data)
        for offset in 5, 1 << 62, (1 << 64) - 1:
            assert json.loads(knock(fd, CHECK, offset))["state"] == "ok"
        for command in CONNECT, SEND, RECEIVE:
            with fails_with(errno.EPERM):
                knock(fd, command)
        for action in lambda: os.read(fd, 1), lambda: os.fsync(fd):
            with fails_with(errno.EBADF):
                action()
        with fails_with(errno.EISDIR):
            knock(os.open(volume.mnt, os.O_RDONLY), SHOW)
        with fails_with(errno.EACCES):
            os.open(volume.mnt / "write-only", DOOR_FLAGS)
        for flags, code in (os.O_PATH, errno.EBADF), (os.O_WRONLY, errno.ENOTTY):
            for command in SHOW, RECORD, CHECK:
                with fails_with(code):
                    knock(os.open(volume.mnt / "write-only", DOOR_FLAGS | flags), command)

    CAROL.do(scenario)


def test_a_descriptor_stays_that_of_its_file_when_another_takes_the_name(volume):
    data = volume.write("file", 10)
    secret = volume.write("secret", 10)
    fd = os.open(volume.mnt / "file", DOOR_FLAGS)
    try:
        os.rename(volume.mnt / "file", volume.mnt / "moved")
        os.rename(volume.mnt / "secret", volume.mnt / "file")
        assert json.loads(CAROL.do(knock, fd, RECORD))["crc32"] == oracle.crc32(data)
        assert oracle.crc32(data) != oracle.crc32(secret)
    finally:
        os.close(fd)


def test_a_reader_takes_no_slot_and_does_not_keep_the_daemon_from_stopping(volume):
    volume.write("slow", 16 << 20)
    command = [harness.volume.BUILD / "crcfs-verify", "--rate", "64K", volume.mnt / "slow"]

    def holds_file(tool):
        with suppress(FileNotFoundError):
            return any(os.path.realpath(f"/proc/{tool.pid}/fd/{fd}").endswith("/slow")
                       for fd in range(3, 8))

    tools = [subprocess.Popen(command, user=CAROL.uid, stderr=subprocess.DEVNULL,
                              stdout=subprocess.DEVNULL) for _ in range(20)]
    try:
        wait_until(lambda: all(map(holds_file, tools)), "the readers")
        volume.assert_clean()
        daemon, volume.daemon = volume.daemon, None
        daemon.terminate()
        assert daemon.wait(TIMEOUT) == 0
    finally:
        for tool in tools:
            tool.terminate()
        assert {tool.wait(TIMEOUT) for tool in tools} == {2}


def test_writes_through_the_mount_raise_no_alarm(volume):
    volume.write("file", 3 << 20)
    script = "while :; do head -c 2500000 /dev/urandom 1<>file; : >file; done"
    with subprocess.Popen(["sh", "-c", script], cwd=volume.mnt, start_new_session=True) as writer:
        try:
            results = CAROL.do(lambda: [volume.verify(path=volume.mnt) for _ in range(20)])
        finally:
            os.killpg(writer.pid, 9)
    wait_until(lambda: subprocess.run(["pgrep", "-g", str(writer.pid), "-r", "R,S,D"]).returncode,
               "the writer to end")
    assert [(result.status, result.stderr) for result in results] == [(0, "")] * 20


def test_holes_are_passed_over_and_still_checked(volume):
    with open(volume.mnt / "sparse", "wb") as file:
        file.truncate(1 << 40)
        os.pwrite(file.fileno(), b"data", 1 << 39)
    assert carol("crcfs-verify", volume.mnt).summary["ok"] == 1
    rot(volume.source / "sparse", 1 << 38)
    subprocess.run(["fallocate", "-p", "-o", str(1 << 39), "-l", "64K", volume.source / "sparse"],
                   check=True)
    assert carol("crcfs-verify", volume.mnt).ranges("sparse") == [(1 << 38, SEGMENT),
                                                                  (1 << 39, SEGMENT)]


def test_a_file_with_many_bad_ranges_can_be_shown(unmounted, scratch, monkeypatch):
    share_programs(scratch, monkeypatch)
    volume = unmounted.mount("allow_other", "segment=4K")
    volume.write("file", 1000 * 8192)
    for number in range(1000):
        rot(volume.source / "file", number * 8192)
    assert len(carol("crcfs-verify", volume.mnt).ranges("file")) == 1000
    volume.verify()
    [event] = carol("crcfs-ctl", "show", volume.mnt / "file").events
    assert sum(event["ranges"][-1].values()) == 999 * 8192 + 4096


def test_an_ignored_file_is_no_error(volume, scratch):
    (scratch / "rules").write_text("ignore cache/\nignore /secret-pattern\n")
    volume.write("cache/old", 10)
    run("crcfs-ctl", "rules", volume.mnt, scratch / "rules")
    for name in "kept", "cache/new":
        volume.write(name, 10)
    rot(volume.source / "cache/old", 0)
    (volume.mnt / "cache/shut").mkdir(0o700)
    result = carol("crcfs-verify", "-v", volume.mnt)
    assert (result.status, result.summary["files"]) == (0, 1)
    assert result.states == {"kept": "ok", "cache": "ignored"}
    exported = carol("crcfs-ctl", "export", volume.mnt)
    assert (exported.status, list(exported.files)) == (0, ["kept"])
    assert "ignored" in CAROL.do(run, "crcfs-ctl", "show", volume.mnt / "cache/new").stdout


def test_a_damaged_catalog_is_not_blamed_on_the_file(volume):
    volume.write("file", 1 << 20)
    volume.unmount()
    volume.sql("DELETE FROM chunk")
    volume.mount("allow_other")
    result = carol("crcfs-verify", volume.mnt)
    assert (result.status, result.states) == (2, {"file": "unverifiable"})


@pytest.mark.parametrize("mounted", [False, True])
def test_a_volume_that_is_not_shared_is_shut_and_says_how_to_open_it(volume, mounted):
    volume.write("file", 10)
    volume.unmount()
    if mounted:
        volume.mount()
    result = carol("crcfs-ctl", "show", volume.source / "file")
    assert (result.status, result.events) == (2, []) and "allow_other" in result.stderr


@pytest.mark.parametrize("size", [5, 0])
def test_a_file_put_in_the_place_of_a_private_one_does_not_give_its_sums(volume, size):
    def replace():
        old = os.stat(volume.source / "team/pin")
        os.rename(volume.source / "team/pin", volume.source / "team/away")
        (volume.source / "team/pin").write_bytes(b"x" * size)
        os.utime(volume.source / "team/pin", ns=(old.st_atime_ns, old.st_mtime_ns))

    def ask():
        os.chmod(path, 0o600)  # which gives the record her ownership
        with fails_with(errno.EIO):  # parity must not give her the old bytes
            path.read_bytes()
        with fails_with(errno.EIO):
            os.getxattr(path, "user.crc32")
        return [run("crcfs-ctl", command, path) for command in ("show", "export")]

    path, secret = volume.mnt / "team/pin", oracle.crc32(volume.write("team/pin", b"4711\n"))
    path.chmod(0o600)
    path.parent.chmod(0o777)
    volume.set("parity=10")
    volume.verify()
    volume.unmount()
    CAROL.do(replace)
    for _ in range(2):
        volume.mount("allow_other")
        for result in CAROL.do(ask):
            assert result.returncode == 2 and "withheld" in result.stderr, result
            assert secret not in result.stdout.lower()
        assert secret in run("crcfs-ctl", "show", path).stdout
        volume.unmount()
    volume.mount("allow_other").ctl("accept", path=path)
    assert carol("crcfs-ctl", "export", path).files["pin"]["crc32"] == oracle.crc32(b"x" * size)


def test_a_restored_copy_keeps_its_sums_for_its_readers(volume, scratch):
    sums = {name: oracle.crc32(volume.write(name, 100)) for name in ("same", "asked", "scrubbed")}
    for name in sums:
        (volume.mnt / name).chmod(0o644 if name == "same" else 0o600)
    volume.unmount()
    for name in sums:
        shutil.copy2(volume.source / name, volume.source / "copy")
        (volume.source / "copy").chmod(0o644)
        os.rename(volume.source / "copy", volume.source / name)
    volume.mount("allow_other")
    assert carol("crcfs-verify", volume.mnt).summary["ok"] == 3
    assert list(carol("crcfs-ctl", "export", volume.mnt).files) == ["same"]
    assert CAROL.do(os.getxattr, volume.mnt / "asked", "user.crc32").decode() == sums["asked"]
    volume.assert_clean()
    exported = carol("crcfs-ctl", "export", volume.mnt).files
    assert {name: file["crc32"] for name, file in exported.items()} == sums


def test_a_reader_reports_what_they_found_and_not_a_finding_that_is_out_of_date(volume):
    for name in "back", "restored":
        volume.write(name, 1000)
    os.rename(volume.source / "back", volume.directory / "away")
    rot(volume.source / "restored", 0)
    assert volume.verify().findings == {"back": "missing", "restored": "corrupt"}
    os.rename(volume.directory / "away", volume.source / "back")
    rot(volume.source / "restored", 0)
    result = carol("crcfs-verify", "-v", volume.mnt)
    assert (result.status, result.states) == (0, {"back": "ok", "restored": "ok"})
    assert "stays on record as corrupt until" in result.stderr
    assert carol("crcfs-ctl", "export", volume.mnt / "back").status == 0


def test_a_good_file_is_read_once_for_all_its_names(volume):
    volume.write("a", 1000)
    os.link(volume.mnt / "a", volume.mnt / "b")
    assert carol("crcfs-verify", volume.mnt).summary["bytes"] == 1000


def test_an_export_lists_files_that_are_being_replaced(volume):
    volume.write("file", 10)
    script = "while :; do echo new >.next; mv .next file; done"
    with subprocess.Popen(["sh", "-c", script], cwd=volume.mnt, start_new_session=True) as writer:
        try:
            results = CAROL.do(lambda: [report("crcfs-ctl", "export", volume.mnt / "file")
                                        for _ in range(100)])
        finally:
            os.killpg(writer.pid, 9)
    wait_until(lambda: subprocess.run(["pgrep", "-g", str(writer.pid), "-r", "R,S,D"]).returncode,
               "the writer to end")
    assert {(each.status, each.stderr, *each.files) for each in results} == {(0, "", "file")}


def test_a_volume_inside_another_is_passed_over(volume):
    volume.write("file", 10)
    plant(volume.directory / "inner", {"theirs": 10})
    assert run("crcfs-verify", "--init", volume.directory / "inner").returncode == 0
    os.rename(volume.directory / "inner", volume.source / "inner")
    result = carol("crcfs-verify", "-v", volume.mnt)
    assert (result.status, result.states) == (0, {"file": "ok"})
    assert "inner: skipped: it is a volume of its own" in result.stderr
    assert "status" not in CAROL.do(run, "crcfs-ctl", "show", volume.mnt).stderr
