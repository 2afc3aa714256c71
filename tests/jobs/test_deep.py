"""crcfs-verify --deep, on changes that both of the default CRCs miss."""

import os
import subprocess
import sys

import pytest

from harness.fixity import digest, export, recorded, tamper
from harness.healing import history
from harness.oracle import SEGMENT
from harness.repairs import copy_of
from harness.trees import plant
from harness.volume import ROOT, fails_with, patch, report, run, xattr

SIZE = (2 << 20) + 100


@pytest.fixture
def tampered(unmounted):
    """Has the finding. `data` is what the file should hold, and `copy` a tree that has that."""
    volume = unmounted
    volume.data = plant(volume.source, {"file": SIZE, "other": 10})["file"]
    volume.verify("--init", "--digests=sha256", "--parity=50", "--heal=always")
    volume.copy = copy_of(volume)
    tamper(volume.source / "file", SEGMENT + 5)
    volume.assert_clean()
    result = volume.verify("--deep")
    assert (result.status, result.findings) == (1, {"file": "corrupt"})
    assert result.ranges("file") == [(0, SIZE)]
    return volume


def test_matching_crcs_do_not_end_it_and_nothing_heals_it(tampered):
    found = (tampered.source / "file").read_bytes()
    tampered.mount(f"mirror={tampered.copy}", "outside=adopt")
    for _ in range(2):
        with fails_with():
            (tampered.mnt / "file").read_bytes()
        with fails_with():
            patch(tampered.mnt / "file", 0, bytes(SEGMENT))
        assert xattr(tampered.mnt / "file", "user.sha256") == digest(tampered.data)
        assert tampered.verify().findings == {"file": "corrupt"}
        os.utime(tampered.source / "file")
        tampered.kill()
        tampered.mount("digests=")
        tampered.set("digests=sha256")
    assert (tampered.source / "file").read_bytes() == found
    assert digest(tampered.data).encode() in export(tampered.mnt, "--sum=sha256").stdout
    assert tampered.ctl("findings").files["file"]["last_verified"]


@pytest.mark.parametrize("ending", ["restored", "repaired", "rewritten", "accepted"])
def test_what_ends_it(tampered, ending):
    data = tampered.data
    tampered.mount()
    if ending == "restored":
        tamper(tampered.source / "file", SEGMENT + 5)
    elif ending == "repaired":
        assert tampered.ctl("repair", "--from", tampered.copy).status == 0
    elif ending == "rewritten":
        data = tampered.write("file", b"new")
    else:
        data = (tampered.source / "file").read_bytes()
        assert tampered.ctl("accept").status == 0
    assert tampered.verify("--deep").status == 0
    assert history(tampered) == [("file", "corrupt", ending)]
    assert recorded(tampered)["file"] == digest(data)
    tampered.assert_holds({"file": data})


def test_repair_takes_no_copy_that_only_has_the_crcs(tampered):
    tamper(tampered.copy / "file", 0)
    result = tampered.ctl("repair", "--from", tampered.copy)
    assert result.status == 1 and "differs from its digest" in result.stderr


@pytest.mark.parametrize("asked_by", ["scrub", "attribute", "import"])
def test_a_second_digest_is_not_made_of_bytes_that_fail_the_first(unmounted, asked_by):
    data = plant(unmounted.source, {"file": SIZE})["file"]
    unmounted.verify("--init", "--digests=sha256")
    copy = copy_of(unmounted)
    tamper(unmounted.source / "file")
    unmounted.mount("digests=sha256:md5")
    if asked_by == "scrub":
        unmounted.verify()
    elif asked_by == "import":
        run("crcfs-ctl", "import", unmounted.mnt, "-", input=f"{digest(data, 'md5')}  file\n")
    else:
        with fails_with():
            xattr(unmounted.mnt / "file", "user.md5")
    assert unmounted.ctl("findings").states == {"file": "corrupt"}
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert recorded(unmounted, "md5") == {"file": digest(data, "md5")}
    assert unmounted.status["verified_files"] == 1


def test_a_digest_that_the_budget_has_no_room_for_does_not_pass_for_checked(unmounted):
    plant(unmounted.source, {"file": 3 << 20})
    unmounted.verify("--init", "--digests=sha256")
    first, second = (unmounted.verify("--deep", "--max-bytes=2M") for _ in range(2))
    assert (first.status, second.status, second.summary["without_digest"]) == (0, 2, 1)
    assert [event["without_digest"] for event in unmounted.ctl("audit").events
            if event["type"] == "scrub"] == [0, 0, 1]


def test_a_backup_of_the_catalog_does_not_make_a_copy_forget_its_own(unmounted, volumes):
    plant(unmounted.source, {"file": SIZE})
    unmounted.verify("--init", "--digests=md5")
    copy = volumes("backup", source=copy_of(unmounted))
    run("crcfs-ctl", "backup", unmounted.source, copy.source)
    tamper(copy.source / "file")
    assert copy.verify("--deep").findings == {"file": "corrupt"}
    assert run("crcfs-ctl", "backup", unmounted.source, copy.source).returncode == 0
    assert copy.verify().findings == {"file": "corrupt"}

    copy.ctl("accept")
    assert [event["result"] for event in report("crcfs-ctl", "diff", unmounted.source, copy.source)
            .events if event["type"] == "diff"] == ["different"]


def test_it_works_on_a_snapshot_and_in_shards(unmounted, scratch):
    plant(unmounted.source, {"large": 4 * SIZE, "small": 100})
    unmounted.verify("--init", "--digests=sha1")
    tamper(unmounted.source / "large", 3 * SIZE)
    assert unmounted.verify("--deep", "--read-only").findings == {"large": "corrupt"}
    for number in 1, 2, 3:
        (scratch / f"{number}.json").write_text(
            run("crcfs-verify", "--deep", "--json", f"--shard={number}/3", unmounted.source).stdout)
    assert report("crcfs-verify", "--merge", *scratch.glob("*.json")).findings == {
        "large": "corrupt"}
    assert unmounted.ctl("findings").status == 0


def test_it_says_how_many_files_had_no_digest_to_check(unmounted):
    plant(unmounted.source, {"one": 1, "two": 2})
    unmounted.verify("--init")
    assert unmounted.verify("--deep").summary["without_digest"] == 2
    assert "2 files had no digest" in run("crcfs-verify", "--deep", unmounted.source).stdout
    unmounted.set("digests=md5")
    unmounted.verify()
    assert unmounted.verify("--deep").summary["without_digest"] == 0


def test_a_writer_that_keeps_the_crcs_raises_no_alarm(unmounted):
    volume = unmounted.mount("digests=sha256")
    volume.write("file", 4 * SIZE)
    script = ("import sys; from harness.fixity import tamper\n"
              "while True:\n"
              f"    tamper(sys.argv[1], 0); tamper(sys.argv[1], {3 * SIZE}); print(flush=True)")
    with subprocess.Popen([sys.executable, "-B", "-c", script, volume.mnt / "file"],
                          stdout=subprocess.PIPE, cwd=ROOT / "tests") as writer:
        try:
            writer.stdout.readline()
            assert [volume.verify("--deep").status for _ in range(10)] == [0] * 10
        finally:
            writer.kill()
    assert volume.verify("--deep").status == 0
    assert recorded(volume) == {"file": digest((volume.source / "file").read_bytes())}
