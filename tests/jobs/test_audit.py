"""crcfs-ctl audit: when each file was recorded and verified, and what was done to it."""

import datetime
import os
import time

import pytest

from harness import oracle
from harness.fixity import digest, do_import
from harness.healing import history
from harness.oracle import SEGMENT
from harness.repairs import copy_of, wreck
from harness.trees import plant
from harness.volume import rot, run, wait_until

SIZE = 3 * SEGMENT + 100


def crcs(data):
    return {"size": len(data), "crc32": oracle.crc32(data), "crc32c": oracle.crc32c(data)}


def fixity(data):
    return {**crcs(data), "sha256": digest(data)}


def events(volume, kind, path=None):
    return [event for event in volume.ctl("audit", path=path).events if event["type"] == kind]


def changes(volume, path=None):
    return [(event["action"], event["before"], event["after"])
            for event in events(volume, "change", path)]


def seconds(text):
    return datetime.datetime.fromisoformat(text).timestamp()


@pytest.fixture
def archive(either):
    """`data` is what its file holds, and `copy` a tree that has that too."""
    either.set("digests=sha256")
    either.data = plant(either.source, {"file": SIZE})["file"]
    either.verify()
    either.copy = copy_of(either)
    return either


def test_the_first_record_keeps_its_time_while_verification_moves_on(volume):
    start = int(time.time())
    volume.write("file", b"first")
    [first] = events(volume, "file")
    assert start <= seconds(first["recorded"]) <= time.time() and first["verified"] is None
    wait_until(lambda: time.time() > seconds(first["recorded"]) + 1, "the next second")

    data = volume.write("file", b"second")
    os.rename(volume.mnt / "file", volume.mnt / "renamed")
    volume.remount().assert_clean()
    [now] = events(volume, "file")
    assert (now["recorded"], now["crc32"]) == (first["recorded"], oracle.crc32(data))
    assert seconds(now["verified"]) > seconds(now["recorded"])
    volume.unmount()
    assert volume.sql("SELECT recorded, verified FROM file_fixity") == [
        (now["recorded"], now["verified"])]


def test_an_accept_has_the_sums_that_were_given_up_and_the_new_ones(archive):
    (archive.source / "file").write_bytes(b"edited")
    archive.ctl("accept", path=archive.source / "file")
    os.unlink(archive.source / "file")
    archive.ctl("accept", path=archive.source / "file")
    assert changes(archive, archive.source / "file") == [
        ("accepted", fixity(archive.data), fixity(b"edited")),
        ("accepted", fixity(b"edited"), None)]


@pytest.mark.parametrize("harm", [
    lambda path: wreck(path, 0, 2, 3),
    lambda path: os.truncate(path, SEGMENT + 7),
    lambda path: path.write_bytes(path.read_bytes() + b"more"),
    lambda path: path.write_bytes(b""),
    os.unlink,
], ids=["rot", "cut", "grown", "emptied", "removed"])
def test_a_repair_has_the_sums_of_what_was_there(archive, harm):
    path = archive.source / "file"
    harm(path)
    before = crcs(path.read_bytes()) if path.exists() else None
    assert archive.ctl("repair", "--from", archive.copy, path=path).status == 0
    assert changes(archive) == [("repaired", before, fixity(archive.data))]


def test_a_repair_in_two_steps_has_a_line_for_each(archive):
    path, last = archive.source / "file", slice(2 * SEGMENT, 3 * SEGMENT)
    wreck(path, 0, 2)
    wreck(archive.copy / "file", 0)
    found = path.read_bytes()
    assert archive.ctl("repair", "--from", archive.copy, path=path).status == 1
    assert history(archive) == []
    half_mended = path.read_bytes()
    (archive.copy / "file").write_bytes(archive.data)
    assert archive.ctl("repair", "--from", archive.copy).status == 0

    assert changes(archive) == [("repaired", crcs(found[last]), crcs(archive.data[last])),
                                ("repaired", crcs(half_mended), fixity(archive.data))]
    assert [(event["partial"], event["ranges"]) for event in events(archive, "change")] == [
        (True, [{"offset": 2 * SEGMENT, "length": SEGMENT}]),
        (False, [{"offset": 0, "length": SEGMENT}])]


@pytest.mark.parametrize("found_by", ["scrub", "read"])
def test_a_heal_has_them_too(archive, found_by):
    archive.set(f"mirror={archive.copy}", "heal=always")
    wreck(archive.source / "file", 1, 3)
    found = (archive.source / "file").read_bytes()
    if found_by == "read":
        assert ((archive if archive.daemon else archive.mount()).mnt / "file").read_bytes()
    archive.assert_clean()
    assert changes(archive) == [("healed", crcs(found), fixity(archive.data))]
    assert events(archive, "change")[0]["source"] == "mirror"


def test_a_repair_by_an_old_list_has_that_lists_digest(either, scratch):
    plant(either.source, {"file": b"wrong"})
    plant(scratch, {"copy/file": b"right", "list": f"{digest(b'right', 'md5')}  file\n".encode()})
    do_import(either, scratch / "list")
    assert either.ctl("repair", "--state=modified", "--from", scratch / "copy").status == 0
    assert changes(either) == [("repaired", {"size": 5, "md5": digest(b"wrong", "md5")},
                                {**crcs(b"right"), "md5": digest(b"right", "md5")})]


def test_the_sum_that_a_file_was_held_to_outlasts_a_rewrite(volume, scratch):
    plant(volume.source, {"file": b"wrong"})
    plant(scratch, {"list": f"{digest(b'right', 'md5')}  file\n".encode()})
    do_import(volume, scratch / "list")
    volume.write("file", b"other")
    assert changes(volume) == [("rewritten", {"md5": digest(b"right", "md5")}, None)]


def test_to_accept_sums_that_the_catalog_has_lost_leaves_a_line(unmounted):
    data = plant(unmounted.source, {"file": SIZE})["file"]
    unmounted.verify("--init")
    unmounted.sql("DELETE FROM chunk")
    assert unmounted.ctl("accept").status == 0
    assert changes(unmounted) == [("accepted", crcs(data), crcs(data))]
    unmounted.sql("UPDATE record SET size = 1 WHERE total IS NOT NULL")
    assert unmounted.ctl("accept").status == 0
    assert [(event["path"], event["state"]) for event in events(unmounted, "change")] == [
        ("file", "unverifiable")] * 2


def test_a_trail_follows_its_file_and_keeps_to_its_path(volume):
    for name in "a/file", "a/other":
        volume.write(name, SIZE)
        rot(volume.source / name, 0)
        volume.ctl("accept", path=volume.mnt / name)
    os.rename(volume.mnt / "a/file", volume.mnt / "moved")
    assert [(event["path"], event["path_now"])
            for event in events(volume, "change", volume.mnt / "moved")] == [("a/file", "moved")]
    assert len(events(volume, "change", volume.mnt / "a")) == 2
    assert volume.ctl("audit", path=volume.mnt / "typo").status == 2


@pytest.mark.parametrize("held", [False, True])
def test_each_hard_link_has_the_trail_and_none_passes_for_a_rename(unmounted, scratch, held):
    source = unmounted.source
    data = plant(source, {"a": SIZE})["a"]
    os.link(source / "a", source / "b")
    copy = copy_of(unmounted)
    unmounted.verify("--init", *["--no-scan"] * held)
    rot(source / "a", 0)
    (scratch / "list").write_text("".join(f"{digest(data, 'md5')}  {name}\n" for name in "ab"))
    do_import(unmounted, scratch / "list")
    assert unmounted.ctl("repair", "--from", copy, path=source / "b").status == 0
    for name in "ab":
        trail = events(unmounted, "change", source / name)
        assert {(event["action"], event["before"]["size"], event.get("path_now"))
                for event in trail} == {("repaired", SIZE, None)}


def test_every_scrub_is_there_with_what_it_found(either):
    plant(either.source, {"a/one": SIZE, "a/two": 1, "b/three": 1})
    earlier = len(events(either, "scrub"))
    either.verify()
    rot(either.source / "a/one", 0)
    either.verify("--deep", path=either.source / "a")
    either.verify(either.source / "a/two", path=either.source / "b")
    either.verify("--max-bytes=1")
    either.verify("--findings")
    keys = "path", "selective", "deep", "complete", "findings"
    assert [tuple(map(event.get, keys)) for event in events(either, "scrub")[earlier:]] == [
        ("", False, False, True, 0), ("a", False, True, True, 1), ("", True, False, True, 0),
        ("", False, False, False, 1), ("", True, False, True, 1)]
    assert events(either, "scrub")[earlier]["bytes"] == SIZE + 2
    assert "a" not in [event["path"] for event in events(either, "scrub", either.source / "b")]
    assert either.ctl("audit").status == 1


def test_a_restore_keeps_the_trail_and_a_copy_starts_its_own(unmounted, volumes, scratch):
    plant(unmounted.source, {"file": b"old"})
    unmounted.verify("--init")
    run("crcfs-ctl", "backup", unmounted.source, scratch / "backup")
    (unmounted.source / "file").write_bytes(b"newer")
    unmounted.verify()
    unmounted.ctl("accept")
    trail = events(unmounted, "scrub"), changes(unmounted)

    copy = volumes("mirror", source=copy_of(unmounted))
    run("crcfs-ctl", "backup", unmounted.source, copy.source)
    assert (events(copy, "scrub"), changes(copy)) == ([], [])
    assert run("crcfs-ctl", "restore", unmounted.source, scratch / "backup").returncode == 0
    assert (events(unmounted, "scrub"), changes(unmounted)) == trail


def test_the_text_has_all_of_it_and_no_raw_name(unmounted):
    name = "\x1b[31m\udcff"
    plant(unmounted.source, {name: b"old"})
    unmounted.verify("--init", "--digests=sha256")
    (unmounted.source / name).write_bytes(b"newer")
    unmounted.ctl("accept", path=unmounted.source / name)
    text = run("crcfs-ctl", "audit", ".", cwd=unmounted.source).stdout
    assert [line.split()[0] for line in text.splitlines() if line[0] != " "] == [
        "scrub", "ok", "accepted"]
    assert text.index("before") < text.index(digest(b"old")) < text.rindex(digest(b"newer"))
    assert "\x1b" not in text and text.count("$'\\x1b[31m\\xff'") == 2
