"""Verification times, findings and history stay with the tree that they were seen in."""

import os
import shutil
import subprocess

import pytest

from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import fails_with, flip, patch, read_at, report, rot

FILES = {"a": 9, "dir/big": 3 * SEGMENT + 5, "dir/sub/c": 1000}


def copy_files(original, copy, *options):
    subprocess.run(["rsync", "-aH", "--exclude=/.crcfs", *options, f"{original.source}/",
                    copy.source], check=True)


def back_up(original, dest):
    result = report("crcfs-ctl", "backup", original.source, dest)
    assert (result.status, result.stderr) == (0, ""), result


def restore(volume, backup):
    assert report("crcfs-ctl", "restore", volume.source, backup).status == 0


def status(volume):
    return volume.ctl("status").events[0]


def findings(volume):
    return {event["path"]: event["state"] for event in volume.ctl("findings").events}


def history(volume):
    return volume.sql("SELECT path, reason FROM history")


def due(volume):
    return volume.verify("-v", "--older-than", "30d").states


@pytest.fixture
def original(volumes):
    volume = volumes("original")
    plant(volume.source, FILES)
    assert volume.verify("--init").status == 0
    return volume


@pytest.fixture
def copy(volumes, original):
    volume = volumes("copy")
    copy_files(original, volume)
    back_up(original, volume.source)
    return volume


def test_a_copy_starts_unverified(copy):
    rot(copy.source / "a", 0)
    assert status(copy)["verified_files"] == 0 and not status(copy).get("last_scrub")
    for name in FILES:
        open(copy.mount().mnt / name).close()
        copy.unmount()
    assert due(copy) == {"a": "corrupt", "dir/big": "ok", "dir/sub/c": "ok"}


def test_a_copy_has_none_of_the_originals_findings_or_history(original, copy):
    for name in "a", "dir/big":
        rot(original.source / name, 0)
    original.verify()
    rot(original.source / "a", 0)
    assert original.verify().findings == {"dir/big": "corrupt"} and history(original)
    back_up(original, copy.source)
    assert (findings(copy), history(copy)) == ({}, [])


def test_a_finding_that_stands_in_for_sums_goes_to_the_copy(original, copy):
    plant(original.source, {"partly": 8 << 20})
    read_at(original.mount().mnt / "partly", 0, 1)
    original.unmount()
    flip(original.source / "partly", 0)
    flip(original.source / "partly", 7 << 20)
    with fails_with():
        read_at(original.mount().mnt / "partly", 0, 1)
    original.unmount()
    copy_files(original, copy)
    back_up(original, copy.source)
    assert findings(copy) == {"partly": "modified"}


def test_later_backups_keep_what_the_copy_has_seen(original, copy):
    for name in "a", "dir/big":
        rot(copy.source / name, 0)
    copy.verify()
    rot(copy.source / "a", 0)
    copy.verify()
    before = copy.ctl("findings", "--history").events, status(copy)["last_scrub"]
    assert len(before[0]) == 2

    original.verify()
    for _ in range(2):
        back_up(original, copy.source)
    assert (copy.ctl("findings", "--history").events, status(copy)["last_scrub"]) == before
    assert due(copy) == {"dir/big": "corrupt"}


def test_a_verification_is_kept_only_for_the_bytes_that_were_verified(original, copy):
    copy.assert_clean()
    original.mount().write("a", b"changed")
    original.unmount()
    back_up(original, copy.source)
    assert status(copy)["verified_files"] == 2
    assert due(copy) == {"a": "modified"}


def test_a_finding_ends_when_a_new_version_is_copied_over_its_file(original, copy):
    rot(copy.source / "a", 0)
    copy.verify()
    original.mount().write("a", b"changed")
    original.unmount()
    copy_files(original, copy)
    back_up(original, copy.source)
    assert (findings(copy), history(copy)) == ({}, [("a", "replaced")])
    assert due(copy) == {"a": "ok"}


def test_a_damaged_file_that_the_original_no_longer_has_keeps_its_sums(original, copy):
    for name in "dir/big", "dir/sub/c":
        rot(copy.source / name, 0)
    copy.verify()
    shutil.rmtree(original.mount().mnt / "dir")
    original.unmount()
    for _ in range(2):
        back_up(original, copy.source)
    assert copy.ctl("check").status == 0
    assert copy.verify().findings == {"dir/big": "corrupt", "dir/sub/c": "corrupt"}
    for name in "dir/big", "dir/sub/c":
        rot(copy.source / name, 0)
    assert copy.assert_clean().summary["ok"] == 3


def test_one_verified_name_does_not_vouch_for_a_link_that_the_copy_broke(original, copy):
    os.link(original.source / "a", original.source / "link")
    original.assert_clean()
    copy.assert_clean()
    shutil.copy2(original.source / "link", copy.source / "link")
    rot(copy.source / "link", 0)
    back_up(original, copy.source)
    open(copy.mount().mnt / "link").close()
    assert due(copy)["link"] == "corrupt"


def test_a_volume_copied_with_its_catalog_starts_unverified(original, volumes):
    copy = volumes("copy")
    subprocess.run(["cp", "-aT", original.source, copy.source], check=True)
    rot(copy.source / "a", 0)
    assert status(copy)["verified_files"] == 0 and not status(copy).get("last_scrub")
    copy.mount()
    for name in FILES:
        open(copy.mnt / name).close()
    assert due(copy) == {"a": "corrupt", "dir/big": "ok", "dir/sub/c": "ok"}
    assert due(copy) == {"a": "corrupt"}
    assert due(original) == {}


def test_a_restore_from_a_copy_brings_none_of_its_evidence(original, copy):
    rot(copy.source / "a", 0)
    copy.verify()
    original.catalog.unlink()
    restore(original, copy.source)
    assert findings(original) == {} and status(original)["verified_files"] == 0


def test_a_restore_keeps_what_was_found_since_the_backup(original, scratch):
    back_up(original, scratch / "backup.db")
    rot(original.source / "a", 0)
    original.verify()
    restore(original, scratch / "backup.db")
    assert due(original) == {"a": "corrupt"}


def test_a_volumes_own_backup_brings_back_its_evidence(original, scratch):
    rot(original.source / "a", 0)
    original.verify()
    back_up(original, scratch / "backup.db")
    original.catalog.unlink()
    restore(original, scratch / "backup.db")
    assert due(original) == {"a": "corrupt"}


def test_a_corrupt_file_is_not_adopted_after_a_restore(unmounted, scratch):
    volume = unmounted.mount("outside=adopt")
    volume.write("file", 40 * SEGMENT)
    back_up(volume, scratch / "saved")
    patch(volume.mnt / "file", 0, b"changed")
    volume.unmount()
    rot(volume.source / "file", 30 * SEGMENT)
    assert volume.verify().findings == {"file": "corrupt"}
    restore(volume, scratch / "saved")
    assert volume.ctl("findings").findings == {"file": "corrupt"}
    assert volume.verify().findings == {"file": "corrupt"}
