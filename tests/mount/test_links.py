"""A name that is replaced, outside the mount, by a hard link to another file."""

import os
import shutil

import pytest

from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import fails_with, flip, patch, rot, xattr

SIZE = 40 * SEGMENT


def record_segment(volume, name, index):
    xattr(volume.mnt / name, f"user.crc32.segment.{index}")


def link_over(volume):
    """`ln -f other file`"""
    os.link(volume.source / "other", volume.source / "link")
    os.rename(volume.source / "link", volume.source / "file")


OTHER_IS_RECORDED = {
    "wholly": lambda volume: xattr(volume.mnt / "other"),
    "in-the-same-part": lambda volume: record_segment(volume, "other", 0),
    "in-another-part": lambda volume: record_segment(volume, "other", 20),
}


@pytest.mark.parametrize("how", OTHER_IS_RECORDED)
@pytest.mark.parametrize("rotten", [True, False], ids=["with-a-finding", "without"])
def test_a_partly_recorded_file_is_not_taken_for_the_file_linked_over_it(volume, how, rotten):
    files = plant(volume.source, {"file": SIZE, "other": SIZE})
    record_segment(volume, "file", 0)
    OTHER_IS_RECORDED[how](volume)
    if rotten:
        rot(volume.source / "file", 0)
        with fails_with():
            xattr(volume.mnt / "file", "user.crc32.range.0-10")
        assert xattr(volume.mnt / "file", "user.crcfs.state") == "corrupt"
    volume.unmount()
    link_over(volume)
    for _ in range(2):
        assert list(volume.verify().findings) == ["file"]
    history = volume.ctl("findings", "--history").events
    assert [event for event in history if "reason" in event] == []

    (volume.source / "file").unlink()
    plant(volume.source, {"file": files["file"]})
    volume.assert_clean()
    volume.mount().assert_holds(files)


@pytest.mark.parametrize("before", ["nothing", "remount", "scrub", "other-read", "other-open"])
def test_a_name_linked_to_another_recorded_file_does_not_read_while_that_one_does(
        volume, opened, before):
    volume.write("file", SIZE)
    data = volume.write("other", SIZE)
    volume.assert_clean()
    link_over(volume)
    if before != "nothing":
        volume.remount()
    if before == "scrub":
        assert volume.verify().findings == {"file": "modified"}
    elif before == "other-read":
        assert (volume.mnt / "other").read_bytes() == data
    elif before == "other-open":
        assert os.read(opened("other", os.O_RDONLY), 100) == data[:100]

    for _ in range(2):
        with fails_with():
            (volume.mnt / "file").read_bytes()
        assert (volume.mnt / "other").read_bytes() == data
    assert volume.verify().findings == {"file": "modified"}


def test_a_name_linked_to_another_recorded_file_reads_once_it_is_accepted(volume):
    volume.write("file", SIZE)
    data = volume.write("other", SIZE)
    link_over(volume)
    assert volume.remount().verify().findings == {"file": "modified"}
    assert volume.ctl("accept").status == 0
    assert (volume.mnt / "file").read_bytes() == data
    volume.assert_holds(dict.fromkeys(["file", "other"], volume.write("file", b"changed")))


@pytest.mark.parametrize("flags", [os.O_WRONLY, os.O_WRONLY | os.O_TRUNC])
def test_a_name_linked_to_another_recorded_file_cannot_overwrite_that_one(volume, flags):
    volume.write("file", SIZE)
    data = volume.write("other", SIZE)
    link_over(volume)
    with fails_with():
        os.open(volume.remount().mnt / "file", flags)
    os.unlink(volume.mnt / "file")
    volume.assert_holds({"other": data})


@pytest.mark.parametrize("recorded", [True, False], ids=["recorded", "never-read"])
def test_repairing_a_name_leaves_the_file_that_was_linked_over_it_alone(either, scratch, recorded):
    files = plant(either.source, {"file": SIZE})
    either.assert_clean()
    shutil.copy(either.source / "file", scratch)
    files |= plant(either.source, {"other": SIZE})
    if recorded:
        either.assert_clean()
    link_over(either)
    assert either.ctl("repair", "--from", scratch, path=either.source / "file").status == 0
    assert {name: (either.source / name).read_bytes() for name in files} == files
    either.assert_clean()


@pytest.mark.parametrize("written", ["file", "other"])
def test_partly_recorded_twins_that_are_linked_outside_can_be_written(volume, written):
    data = plant(volume.source, {"file": SIZE})["file"]
    shutil.copy(volume.source / "file", volume.source / "other")
    record_segment(volume, "file", 0)
    record_segment(volume, "other", 20)
    link_over(volume)
    volume.remount()
    if written == "other":
        volume.assert_clean()
    patch(volume.mnt / written, 0, b"x")
    volume.assert_holds(dict.fromkeys(["file", "other"], b"x" + data[1:]))


def test_a_link_that_was_made_a_copy_keeps_its_sums_though_another_makes_up_the_count(volume):
    data = volume.write("a", SIZE)
    os.link(volume.mnt / "a", volume.mnt / "b")
    volume.unmount()
    os.link(volume.source / "a", volume.source / "c")
    (volume.source / "b").unlink()
    (volume.source / "b").write_bytes(data)
    changed = volume.mount().write("a", b"changed")
    volume.assert_holds({"a": changed, "b": data, "c": changed})


def test_an_edit_through_a_link_that_is_outside_the_volume_is_repaired_here_only(volume, scratch):
    data = volume.write("file", SIZE)
    shutil.copy(volume.source / "file", scratch)
    os.link(volume.source / "file", volume.directory / "elsewhere")
    flip(volume.directory / "elsewhere", 0)
    edited = (volume.directory / "elsewhere").read_bytes()
    assert volume.ctl("repair", "--from", scratch, path=volume.source / "file").status == 0
    assert (volume.directory / "elsewhere").read_bytes() == edited
    volume.assert_holds({"file": data})
