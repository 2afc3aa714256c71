"""A name that is replaced, outside the mount, by a hard link to another file."""

import os
import shutil
import subprocess

import pytest

from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import fails_with, flip, patch, read_at, rot, xattr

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


def dedupe_twins(volume, whole=False):
    """`other` is wholly recorded, and `file` has had only its head read unless `whole`."""
    data = plant(volume.source, {"other": SIZE})["other"]
    shutil.copy(volume.source / "other", volume.source / "file")
    xattr(volume.mnt / "other")
    xattr(volume.mnt / "file", "user.crc32" if whole else "user.crc32.segment.0")
    link_over(volume)
    volume.remount()
    return data


@pytest.mark.parametrize("how", ["never-read", "same-stamp", "renamed"])
def test_repair_after_a_scrub_leaves_the_file_that_was_linked_over_alone(volume, scratch, how):
    volume.write("file", SIZE)
    shutil.copy(volume.source / "file", scratch)
    data = plant(volume.source, {"other": SIZE})["other"]
    if how == "same-stamp":
        shutil.copystat(volume.source / "file", volume.source / "other")
    if how == "renamed":
        volume.assert_clean()
    volume.unmount()
    link_over(volume)
    other = volume.source / "other"
    if how == "renamed":
        other = other.rename(volume.source / "moved")
    volume.verify(path=volume.source / "file")
    volume.verify()
    volume.ctl("repair", "--from", scratch, path=volume.source / "file")
    assert other.read_bytes() == data


def test_an_alias_does_not_serve_bytes_that_its_inode_is_known_to_have_wrong(volume):
    dedupe_twins(volume)
    rot(volume.source / "other", 30 * SEGMENT)
    with fails_with():
        read_at(volume.mnt / "other", 30 * SEGMENT, 1)
    with fails_with():
        read_at(volume.mnt / "file", 30 * SEGMENT, 1)


def test_an_alias_does_not_learn_the_rot_of_its_inode(volume, scratch):
    data = dedupe_twins(volume)
    for name in "file", "other":
        (scratch / name).write_bytes(data)
    rot(volume.source / "other", 30 * SEGMENT)
    volume.verify()
    volume.ctl("repair", "--from", scratch)
    volume.assert_clean()
    assert (volume.mnt / "file").read_bytes() == data


@pytest.mark.parametrize("whole", [False, True], ids=["partly-recorded", "wholly-recorded"])
@pytest.mark.parametrize("seen", ["listed", "opened"])
def test_a_write_to_one_of_two_deduplicated_names_does_not_blame_the_other(volume, whole, seen):
    dedupe_twins(volume, whole)
    if seen == "listed":
        os.stat(volume.mnt / "file")
    if seen == "opened":
        read_at(volume.mnt / "file", 0, 1)
    patch(volume.mnt / "other", 0, b"changed")
    volume.assert_clean()


def test_a_reader_of_an_alias_can_go_on_after_a_write_to_the_same_name(volume, opened):
    dedupe_twins(volume)
    reader = opened("file", os.O_RDONLY)
    patch(volume.mnt / "file", 30 * SEGMENT, b"changed")
    assert os.pread(reader, 7, 30 * SEGMENT) == b"changed"


def test_touching_an_alias_does_not_get_rot_adopted(unmounted):
    volume = unmounted.mount("outside=adopt")
    dedupe_twins(volume)
    rot(volume.source / "other", 30 * SEGMENT)
    os.utime(volume.mnt / "file", (1, 1))
    with fails_with():
        read_at(volume.mnt / "other", 30 * SEGMENT, 1)


def test_copying_a_tree_does_not_pass_an_alias_for_a_hard_link(volume, scratch):
    data = volume.write("file", SIZE)
    volume.write("other", SIZE)
    link_over(volume)
    assert volume.remount().verify().findings == {"file": "modified"}
    copied = subprocess.run(["cp", "-a", volume.mnt / "other", volume.mnt / "file", scratch])
    assert copied.returncode or (scratch / "file").read_bytes() == data


@pytest.mark.root
def test_a_linked_file_on_a_nested_file_system_can_be_repaired(volume, disks, scratch):
    disk = disks("tmpfs", under=volume.source)
    name = f"{disk.path.name}/file"
    data = volume.write(name, SIZE)
    volume.unmount()
    shutil.copy(volume.source / name, scratch)
    os.link(volume.source / name, disk.path / "link")
    os.truncate(volume.source / name, 100)
    result = volume.ctl("repair", "--from", scratch / "file", path=volume.source / name)
    assert result.status == 0, result.stderr
    assert (volume.source / name).read_bytes() == data


def test_repair_keeps_the_recorded_links_of_a_file_with_another_link(volume, scratch):
    volume.write("a", SIZE)
    os.link(volume.mnt / "a", volume.mnt / "b")
    for name in "ab":
        shutil.copy(volume.source / name, scratch)
    os.link(volume.source / "a", volume.directory / "elsewhere")
    flip(volume.source / "a", 0)
    volume.verify()
    assert volume.ctl("repair", "--state", "modified", "--from", scratch).status == 0
    volume.assert_clean()
    assert os.path.samefile(volume.source / "a", volume.source / "b")


def test_a_file_that_was_linked_over_one_of_two_links_still_reads(volume):
    data = volume.write("twin", SIZE)
    os.link(volume.mnt / "twin", volume.mnt / "file")
    files = plant(volume.source, {"other": SIZE})
    link_over(volume)
    volume.remount()
    for name in "other", "file":
        os.stat(volume.mnt / name)
    assert (volume.mnt / "twin").read_bytes() == data
    assert (volume.mnt / "other").read_bytes() == files["other"]
    assert volume.verify().findings == {"file": "modified"}


def test_a_new_link_joins_the_record_that_has_a_name_on_its_inode(volume):
    volume.write("other", SIZE)
    volume.write("file", SIZE)
    volume.unmount()
    os.rename(volume.source / "other", volume.source / "file")
    assert volume.ctl("accept", path=volume.source / "file").status == 0
    changed = volume.mount().write("file", b"changed")
    os.link(volume.source / "file", volume.source / "link")
    assert (volume.remount().mnt / "link").read_bytes() == changed
    assert volume.verify().findings == {"other": "missing"}
