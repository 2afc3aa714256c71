"""digests=: where a digest comes from, what drops it, and where it shows."""

import base64
import errno
import hashlib
import os
import random
import subprocess
import threading

import pytest

from harness import oracle
from harness.fixity import collide, digest, recorded
from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import fails_with, flip, patch, rot, run, xattr

MIB = 1 << 20
ALL = "sha256", "sha512", "sha1", "md5"


@pytest.fixture
def archive(unmounted):
    return unmounted.mount("digests=sha256")


def test_each_digest_is_an_attribute_a_column_and_a_line_of_show(unmounted):
    volume = unmounted.mount(f"digests={':'.join(ALL)}", "sums=crc64nvme:crc32c", "list_xattrs")
    data = volume.write("file", 100_000)
    wanted = {"crc32": oracle.crc32(data), "crc32c": oracle.crc32c(data),
              "crc64nvme": oracle.crc64nvme(data), **{name: digest(data, name) for name in ALL}}
    assert {name: xattr(volume.mnt / "file", name) for name in os.listxattr(volume.mnt / "file")
            } == {f"user.{name}": value for name, value in wanted.items()}
    for name in ALL:
        assert base64.b64decode(xattr(volume.mnt / "file", f"user.{name}.base64")) == (
            hashlib.new(name, data).digest())
    assert volume.ctl("show", path=volume.mnt / "file").events[0]["sums"] == wanted
    assert {name: recorded(volume, name)["file"] for name in wanted} == wanted


@pytest.mark.parametrize("digests", [["sha512"], ["sha1"], ["md5"], ["sha512", "md5"]])
def test_the_view_finds_each_among_any_others(unmounted, digests):
    plant(unmounted.source, {"file": b"123456789"})
    unmounted.verify("--init", "--sums=crc64nvme", f"--digests={':'.join(digests)}")
    shell = subprocess.run(["sqlite3", "-readonly", unmounted.catalog, "PRAGMA trusted_schema = 0",
                            f"SELECT crc32c, crc64nvme, {', '.join(ALL)} FROM file_fixity"],
                           capture_output=True, text=True)
    assert shell.stdout.strip().split("|") == [
        "", "ae8b14860a799888",
        *(digest(b"123456789", name) if name in digests else "" for name in ALL)], shell.stderr


def test_a_users_own_attribute_is_left_alone_unless_the_volume_has_that_digest(archive):
    data = archive.write("file", b"content")
    path = archive.mnt / "file"
    for name in "user.md5", "user.sha256", "user.sha256.source", "user.SHA256", "user.sha-256":
        os.setxattr(path, name, b"mine")
    assert sorted(os.listxattr(path)) == [
        "user.SHA256", "user.md5", "user.sha-256", "user.sha256.source"]
    assert {xattr(path, name) for name in os.listxattr(path)} == {"mine"}
    assert xattr(path, "user.sha256") == digest(data)
    archive.set("digests=none")
    assert xattr(path, "user.sha256") == "mine"
    with fails_with(errno.ENODATA):
        xattr(path, "user.sha256.base64")


def preallocate(source, target):
    """As Windows copies to a share."""
    with open(target, "wb", buffering=0) as file:
        file.truncate(source.stat().st_size)
        file.write(source.read_bytes())


COPIERS = {
    "cp": lambda *paths: subprocess.run(["cp", "--sparse=always", *paths], check=True),
    "rsync": lambda *paths: subprocess.run(["rsync", "--preallocate", *paths], check=True),
    "dd": lambda source, target: subprocess.run(
        ["dd", f"if={source}", f"of={target}", "bs=12345", "status=none"], check=True),
    "preallocate": preallocate,
}


@pytest.mark.parametrize("copier", COPIERS)
def test_a_file_that_is_copied_in_has_its_digests_with_no_read(unmounted, scratch, copier):
    files = plant(scratch, {"empty": 0, "small": 10, "large": 5 * MIB + 1,
                            "holes": bytes(MIB) + b"data" + bytes(2 * MIB)})
    volume = unmounted.mount("digests=sha256:md5")
    volume.write("small", b"is replaced")
    for name in files:
        COPIERS[copier](scratch / name, volume.mnt / name)
    for name in "sha256", "md5":
        assert recorded(volume, name) == {path: digest(data, name) for path, data in files.items()}


def test_many_writers_at_once_each_get_their_own(archive):
    files = {f"file{number}": oracle.noise(3 * MIB + number, number) for number in range(6)}
    writers = [threading.Thread(target=archive.write, args=item) for item in files.items()]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert recorded(archive) == {name: digest(data) for name, data in files.items()}


def test_a_file_that_is_still_being_written_has_the_digest_of_what_it_holds(archive):
    with open(archive.mnt / "log", "wb", buffering=0) as log:
        for count in range(1, 4):
            log.write(b"line\n" * 100_000)
            before = archive.stats["cpu_bytes"]
            assert xattr(archive.mnt / "log", "user.sha256") == digest(b"line\n" * 100_000 * count)
            assert archive.stats["cpu_bytes"] == before


def test_a_huge_hole_does_not_hold_its_writer_up(archive):
    archive.write("sparse", b"start")
    with open(archive.mnt / "grown", "wb") as file:
        file.truncate(1 << 40)
    with open(archive.mnt / "sparse", "wb") as file:
        file.seek(1 << 40)
        file.write(b"end")
    assert recorded(archive) == {"sparse": None, "grown": None}


@pytest.mark.parametrize("change", [
    lambda path: patch(path, 5, b"x"),
    lambda path: patch(path, 0, collide(path.read_bytes())),
    lambda path: patch(path, 3 * SEGMENT, b"appended"),
    lambda path: os.truncate(path, SEGMENT),
    lambda path: os.truncate(path, 4 * SEGMENT),
    lambda path: subprocess.run(["fallocate", "-p", "-l", "4096", path], check=True),
], ids=["overwrite", "same CRCs", "append", "shrink", "grow", "punch"])
def test_any_change_drops_a_digest_and_a_scrub_makes_the_new_one(archive, change):
    archive.write("file", 3 * SEGMENT)
    change(archive.remount().mnt / "file")
    assert (recorded(archive), archive.status["files_without_digests"]) == ({"file": None}, 1)
    archive.assert_clean()
    assert recorded(archive) == {"file": digest((archive.source / "file").read_bytes())}
    assert archive.status["files_without_digests"] == 0


def test_names_modes_and_times_leave_it(archive):
    data = archive.write("file", 1000)
    os.chmod(archive.remount().mnt / "file", 0o600)
    os.utime(archive.mnt / "file")
    os.rename(archive.mnt / "file", archive.mnt / "renamed")
    os.link(archive.mnt / "renamed", archive.mnt / "link")
    open(archive.mnt / "link", "r+b").close()
    assert recorded(archive) == dict.fromkeys(["renamed", "link"], digest(data))


@pytest.mark.parametrize("seed", range(4))
def test_a_digest_is_never_that_of_other_bytes(archive, seed):
    chance, path = random.Random(seed), archive.mnt / "file"
    for _ in range(25):
        content = bytearray()
        with open(path, "wb", buffering=0) as file:
            end = 0
            for _ in range(chance.randrange(8)):
                size = chance.choice([1, 5000, SEGMENT, 400_000])
                offset = max(0, end + chance.choice([0, 0, 0, 0, 7, SEGMENT, -1, -size]))
                if chance.random() < 0.2:
                    file.truncate(offset := offset + chance.choice([0, size]))
                    content = content[:offset].ljust(offset, b"\0")
                    continue
                data, end = chance.randbytes(size), offset + size
                os.pwrite(file.fileno(), data, offset)
                content = content.ljust(offset, b"\0")
                content[offset:end] = data
                if chance.random() < 0.2:
                    assert xattr(path, "user.sha256") == digest(content)
        assert xattr(path, "user.sha256") == digest(content)
    assert archive.verify("--deep").status == 0


def test_a_digest_that_is_asked_for_is_read_once_and_kept(archive):
    data = plant(archive.source, {"file": 3 * MIB})["file"]
    for _ in range(2):
        assert xattr(archive.mnt / "file", "user.sha256") == digest(data)
        assert archive.stats["cpu_bytes"] == len(data)
    assert recorded(archive) == {"file": digest(data)}


def test_one_pass_gives_new_files_their_sums_and_digests(unmounted):
    files = plant(unmounted.source, {"empty": 0, "small": 1, "large": 9 * MIB + 5, "sparse": b"x"})
    os.truncate(unmounted.source / "sparse", 3 * MIB)
    files["sparse"] = b"x".ljust(3 * MIB, b"\0")
    result = unmounted.verify("--init", "--digests=sha256", "-j4")
    assert result.summary["cpu_bytes"] + result.summary["gpu_bytes"] == sum(
        map(len, files.values()))
    assert recorded(unmounted) == {name: digest(data) for name, data in files.items()}


def test_a_damaged_file_keeps_its_digest_and_never_gets_a_new_one(archive):
    data = archive.write("file", 3 * SEGMENT)
    rot(archive.source / "file", SEGMENT)
    archive.remount("digests=sha256:md5")
    for _ in range(2):
        assert xattr(archive.mnt / "file", "user.sha256") == digest(data)
        with fails_with():
            xattr(archive.mnt / "file", "user.md5")
        assert archive.verify("--deep").ranges("file") == [(SEGMENT, SEGMENT)]
    assert recorded(archive, "md5") == {"file": None}

    rot(archive.source / "file", SEGMENT)
    assert xattr(archive.mnt / "file", "user.md5") == digest(data, "md5")


def test_serving_damage_does_not_give_it_a_digest(volume):
    volume.write("file", 3 * SEGMENT)
    rot(volume.source / "file", 0)
    volume.remount("digests=sha256", "on_error=log")
    assert len((volume.mnt / "file").read_bytes()) == 3 * SEGMENT
    with fails_with():
        xattr(volume.mnt / "file", "user.sha256")


@pytest.mark.parametrize("asked_by", ["scrub", "attribute"])
def test_a_file_that_is_healed_on_the_way_gets_the_true_digest(unmounted, asked_by):
    data = plant(unmounted.source, {"file": 3 * MIB})["file"]
    unmounted.verify("--init", "--parity=10", "--heal=always")
    rot(unmounted.source / "file", MIB + 5)
    unmounted.mount("digests=sha256")
    if asked_by == "scrub":
        assert unmounted.verify().states == {"file": "healed"}
    else:
        assert xattr(unmounted.mnt / "file", "user.sha256") == digest(data)
    assert recorded(unmounted) == {"file": digest(data)}


def test_an_edit_that_is_adopted_or_accepted_gets_its_own(archive):
    for name in "accepted", "adopted":
        archive.write(name, 1000)
        flip(archive.source / name, 0)
    edited = {name: digest((archive.source / name).read_bytes())
              for name in os.listdir(archive.mnt)}
    assert archive.ctl("accept", path=archive.mnt / "accepted").status == 0
    assert recorded(archive)["accepted"] == edited["accepted"]
    assert xattr(archive.remount("outside=adopt").mnt / "adopted", "user.sha256") == (
        edited["adopted"])


def test_scrubs_within_a_budget_come_to_every_digest(unmounted):
    files = plant(unmounted.source, {f"file{number}": 3 * MIB for number in range(4)})
    unmounted.verify("--init")
    unmounted.set("digests=sha256")
    for _ in range(4):
        result = unmounted.verify("--max-bytes=7M", "-j4")
        assert result.status == 0 and result.summary["cpu_bytes"] <= 8 * MIB
    assert recorded(unmounted) == {name: digest(data) for name, data in files.items()}


def test_a_file_that_is_larger_than_the_budget_is_still_scrubbed_and_is_told_of(unmounted):
    plant(unmounted.source, {"file": 5 * MIB})
    unmounted.verify("--init", "--no-scan", "--digests=sha256")
    results = [unmounted.verify("--max-bytes=2M") for _ in range(3)]
    assert [result.status for result in results] == [0, 0, 0]
    assert "one unbroken reading" in results[-1].stderr
    assert (unmounted.status["verified_files"], recorded(unmounted)) == (1, {"file": None})


def test_a_digest_that_is_damaged_in_the_catalog_is_not_blamed_on_the_file(archive):
    archive.write("file", 1000)
    archive.unmount()
    archive.sql("UPDATE record SET digests = x'01' || randomblob(32) WHERE digests IS NOT NULL")
    assert archive.verify("--deep").states == {"file": "unverifiable"}
    archive.sql("UPDATE record SET digests = NULL")
    assert archive.ctl("check").status == 2


@pytest.mark.parametrize("arguments, cause", [
    (["--init", "--digests=sha3"], "sha256, sha512, sha1 and md5"),
    (["--init", "--digests=crc32"], "sha256, sha512, sha1 and md5"),
    (["--init", "--sums=sha256"], "goes in the setting digests"),
    (["--digests=md5"], "go with --init"),
    (["--no-scan"], "goes with --init"),
    (["--init", "--no-scan", "--deep"], "cannot go with --no-scan"),
    (["--unlisted"], "go with --manifest"),
])
def test_a_bad_option_names_its_cause(unmounted, arguments, cause):
    result = run("crcfs-verify", *arguments, unmounted.source)
    assert result.returncode == 2 and cause in result.stderr
    assert os.listdir(unmounted.source) == []


def test_sum_is_still_short_for_sums(unmounted):
    assert unmounted.verify("--init", "--sum", "crc64nvme").status == 0
    assert unmounted.status["sums"] == ["crc32", "crc64nvme"]
