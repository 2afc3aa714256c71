"""The rules `adopt`, `noparity` and `protect`."""

import os
import shutil

import pytest

from crash.shim import Shim
from harness.healing import MIB, parity_dir, space
from harness.oracle import crc32
from harness.repairs import SIZE, copy_of, record
from harness.rules import give_rules, recorded
from harness.trees import plant
from harness.volume import fails_with, flip, rot, wait_until, xattr

OTHERS = {f"other/{number}": 1 for number in range(8)}


@pytest.fixture
def inbox(either):
    give_rules(either, "adopt /inbox/", "protect /inbox/signed/")
    record(either, {**OTHERS, **{f"{folder}/{name}": SIZE for name in ("a", "b")
                                 for folder in ("inbox", "inbox/signed", "archive")}})
    return either


def test_changes_are_adopted_in_one_folder_and_findings_in_the_rest(inbox):
    for folder in "inbox", "inbox/signed", "archive":
        flip(inbox.source / folder / "a", 5)
        os.unlink(inbox.source / folder / "b")
    assert inbox.verify().findings == {"inbox/signed/a": "modified", "inbox/signed/b": "missing",
                                       "archive/a": "modified", "archive/b": "missing"}
    assert inbox.sql("SELECT crc32 FROM file_sums WHERE path = 'inbox/a'") == [
        (crc32((inbox.source / "inbox/a").read_bytes()),)]


def test_rot_is_still_found_there(inbox):
    rot(inbox.source / "inbox/a", 5)
    assert inbox.verify().findings == {"inbox/a": "corrupt"}


def test_the_rule_adopts_no_finding_that_is_open(inbox):
    flip(inbox.source / "archive/a", 5)
    os.unlink(inbox.source / "archive/b")
    findings = inbox.verify().findings
    give_rules(inbox, "adopt *")
    assert inbox.verify().findings == findings == {"archive/a": "modified", "archive/b": "missing"}


def test_a_protected_link_keeps_an_edit_from_being_adopted(inbox):
    os.link(inbox.source / "inbox/a", inbox.source / "archive/link")
    inbox.assert_clean()
    flip(inbox.source / "inbox/a", 5)
    assert inbox.verify(path=inbox.source / "inbox/a").findings == {"inbox/a": "modified"}

    os.link(inbox.source / "archive/a", inbox.source / "inbox/link")
    inbox.verify()
    os.unlink(inbox.source / "inbox/link")
    assert len(inbox.verify().findings) == 1


def test_a_read_adopts_by_the_name_that_the_file_has_now(volume):
    give_rules(volume, "adopt /inbox/")
    for name in "inbox/leaves", "comes":
        volume.write(name, SIZE)
    os.rename(volume.mnt / "inbox/leaves", volume.mnt / "left")
    os.rename(volume.source / "comes", volume.source / "inbox/came")
    for name in "left", "inbox/came":
        flip(volume.source / name, 5)
    assert xattr(volume.mnt / "inbox/came") == crc32((volume.source / "inbox/came").read_bytes())
    with fails_with():
        (volume.mnt / "left").read_bytes()


def test_an_absent_disk_is_not_adopted_and_hides_no_other_loss(either):
    give_rules(either, "adopt /other/")
    record(either, {**OTHERS, "lost": 1, "kept": 1})
    backup = copy_of(either)
    shutil.rmtree(either.source / "other")
    os.unlink(either.source / "lost")
    result = either.verify()
    assert (result.status, result.findings) == (3, {"lost": "missing"})
    assert either.ctl("repair", "--state=missing", "--from", backup).status == 0
    assert recorded(either) == {*OTHERS, "lost", "kept"}
    either.assert_clean()


def test_accept_takes_no_unseen_loss_of_a_protected_file(inbox):
    for name in "inbox/b", "archive/b":
        os.unlink(inbox.source / name)
    assert [event["path"] for event in inbox.ctl("accept").events] == ["inbox/b"]
    assert inbox.verify().findings == {"archive/b": "missing"}


def test_noparity_files_are_summed_and_give_their_parity_back(either):
    either.set("parity=10")
    record(either, {"rips/a": 8 * MIB, "photo": MIB})
    before = space(parity_dir(either))
    give_rules(either, "noparity /rips/")
    plant(either.source, {"rips/b": 8 * MIB})
    either.assert_clean()
    assert space(parity_dir(either)) < before / 4
    assert (either.status["files_without_parity"], either.status["summed_files"]) == (0, 3)

    rot(either.source / "rips/b", 5)
    assert either.verify().findings == {"rips/b": "corrupt"}
    give_rules(either)
    either.verify()
    assert either.status["files_without_parity"] == 1


def test_parity_that_can_end_a_finding_is_not_given_up(either):
    either.set("parity=10", "heal=no")
    record(either, {"file": MIB})
    rot(either.source / "file", 5)
    rot(either.source / "file", 50)
    give_rules(either, "noparity *")
    assert either.verify().findings == {"file": "corrupt"}
    assert either.ctl("repair").status == 0


def test_the_mount_makes_no_parity_for_them_and_comes_to_rest(unmounted, scratch):
    unmounted.mount("parity=10")
    give_rules(unmounted, "noparity /rip", "ignore /cache")
    for name in "rip", "photo", "moved":
        unmounted.write(name, MIB)
    os.rename(unmounted.mnt / "moved", unmounted.mnt / "cache")
    unmounted.unmount()
    assert len(unmounted.sql("SELECT * FROM due")) == 3

    shim = Shim.below(scratch)
    shim.hurry = 1000
    unmounted.mount(env=shim.env)
    wait_until(lambda: not unmounted.sql("SELECT * FROM due"), "all to be tended")
    assert unmounted.sql("SELECT path FROM stripe JOIN file_record USING (record)") == [("photo",)]


def test_a_small_folders_losses_are_not_adopted_when_most_of_the_volume_has_gone(either):
    give_rules(either, "adopt /inbox/")
    record(either, {**OTHERS, "inbox/a": 1, "kept": 1})
    for folder in "other", "inbox":
        shutil.rmtree(either.source / folder)
    assert either.verify().status == 3
    assert "inbox/a" in recorded(either)
