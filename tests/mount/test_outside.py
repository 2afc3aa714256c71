"""What happens to the backing directory without the mount: edits, renames, deletions, copies."""

import os
import shutil
import subprocess

import pytest

from harness.oracle import SEGMENT, crc32, noise
from harness.volume import fails_with, flip, patch, rot, wait_until, xattr


def copy_volume(source, destination, *flags):
    subprocess.run(["cp", *flags, f"{source.source}/.", destination.source], check=True)
    return destination


def test_a_touch_or_a_new_inode_is_no_finding(volume):
    files = {name: volume.write(name, 1000) for name in ("touched", "replaced")}
    os.utime(volume.source / "touched", (5, 5))
    shutil.copy(volume.source / "replaced", volume.source / "new")
    (volume.source / "new").rename(volume.source / "replaced")
    assert volume.assert_clean().states == {}
    volume.assert_holds(files)
    rot(volume.source / "touched", 0)
    assert volume.verify().findings == {"touched": "corrupt"}


def test_an_outside_edit_stays_modified_after_writes_through_the_mount(volume):
    volume.write("file", 3 * SEGMENT)
    flip(volume.source / "file", 0)
    patch(volume.mnt / "file", 2 * SEGMENT, b"x")
    assert volume.verify().findings == {"file": "modified"}


def test_moved_files_and_folders_are_followed_and_reported_once(volume):
    files = {name: volume.write(name, 1000) for name in ("z/file", "folder/sub/file")}
    volume.unmount()
    (volume.source / "z/file").rename(volume.source / "a")
    (volume.source / "folder").rename(volume.source / "z/renamed")
    assert volume.assert_clean().states == {"a": "moved", "z/renamed/sub/file": "moved"}
    assert volume.assert_clean().states == {}
    volume.mount().assert_holds({"a": files["z/file"],
                                 "z/renamed/sub/file": files["folder/sub/file"]})


@pytest.mark.parametrize("old, new", [("dir/file", "other"), ("dir", "other")])
def test_a_file_that_rots_and_is_renamed_is_checked_against_its_old_sums(volume, old, new):
    volume.write("dir/file", 1000)
    rot(volume.source / "dir/file", 0)
    (volume.source / old).rename(volume.source / new)
    name = "dir/file".replace(old, new)
    with fails_with():
        (volume.mnt / name).read_bytes()
    assert volume.verify().findings == {name: "corrupt"}


def test_a_new_file_with_a_reused_inode_number_is_not_taken_for_a_move(volume):
    volume.write("old", b"old content")
    volume.unmount()
    before = (volume.source / "old").stat()
    (volume.source / "old").unlink()
    (volume.source / "new").write_bytes(b"new content")
    os.utime(volume.source / "new", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert volume.verify().states == {"old": "missing", "new": "new"}


@pytest.mark.parametrize("how", ["put back", "moved back", "created", "parent removed"])
def test_a_missing_finding_closes(volume, scratch, how):
    data = volume.write("dir/file", 1000)
    shutil.move(volume.source / "dir/file", scratch / "away")
    assert volume.verify().findings == {"dir/file": "missing"}
    volume.remount()
    if how == "put back":
        (volume.source / "dir/file").write_bytes(data)
    elif how == "moved back":
        shutil.move(scratch / "away", volume.source / "dir/elsewhere")
    elif how == "created":
        volume.write("dir/file", b"another")
    else:
        (volume.mnt / "dir").rmdir()
    volume.assert_clean()


def test_a_missing_file_that_comes_back_different_is_modified(volume):
    volume.write("file", b"original")
    (volume.source / "file").unlink()
    assert volume.verify().findings == {"file": "missing"}
    (volume.source / "file").write_bytes(b"impostor")
    assert volume.verify().findings == {"file": "modified"}


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("other", path)])
def test_a_file_replaced_by_another_kind_of_thing_is_missing(volume, make):
    volume.write("file", 10)
    volume.write("other", 10)
    (volume.source / "file").unlink()
    make(volume.source / "file")
    assert volume.verify().findings == {"file": "missing"}


def test_one_lost_hard_link_is_missing_and_the_other_is_fine(volume):
    volume.write("a", 1000)
    os.link(volume.mnt / "a", volume.mnt / "b")
    (volume.source / "b").unlink()
    assert volume.verify().findings == {"b": "missing"}
    patch(volume.mnt / "a", 0, b"x")
    assert volume.verify().findings == {"b": "missing"}


def test_a_hard_link_that_was_made_a_copy_outside_keeps_its_own_sums(volume):
    data = volume.write("a", 1000)
    os.link(volume.mnt / "a", volume.mnt / "b")
    volume.unmount()
    (volume.source / "b").unlink()
    (volume.source / "b").write_bytes(data)
    volume.mount().assert_holds({"a": volume.write("a", b"changed"), "b": data})


def test_files_that_were_hard_linked_outside_share_their_sums_if_they_agree(volume):
    for name, data in {"a": b"same", "twin": b"same", "other": b"else"}.items():
        volume.write(name, data)
    for name in "twin", "other":
        (volume.source / name).unlink()
        os.link(volume.source / "a", volume.source / name)
    assert volume.verify().findings == {"other": "modified"}
    assert volume.ctl("accept").status == 0
    volume.write("a", b"changed")
    volume.assert_holds(dict.fromkeys(["a", "twin", "other"], b"changed"))


def test_a_copy_with_coarse_times_reports_only_what_was_damaged_on_the_way(volume, volumes):
    for index in range(20):
        volume.write(f"dir{index % 3}/{index}", 1000 * index)
    volume.unmount()
    copy = copy_volume(volume, volumes("copy"), "-a")
    flip(copy.source / "dir1/7", 5)
    for path in copy.source.glob("dir*/*"):
        os.utime(path, (0, path.stat().st_mtime // 2 * 2))
    assert list(copy.verify().states) == ["dir1/7"]
    volume.assert_clean()


@pytest.mark.parametrize("flags, follows", [("-a", True), ("-r", False)])
def test_links_in_a_copy_share_sums_only_if_they_share_an_inode(volume, volumes, flags, follows):
    data = volume.write("a", 2 * SEGMENT)
    for name in "bc":
        os.link(volume.mnt / "a", volume.mnt / name)
    volume.unmount()
    copy = copy_volume(volume, volumes("copy"), flags).mount()
    changed = copy.write("b", b"changed")
    copy.assert_holds({"b": changed, **dict.fromkeys("ac", changed if follows else data)})


@pytest.fixture
def copy_with_unrecorded_links(volume, volumes):
    """Of each file's two names, one was never seen. Either may be listed first."""
    files = {f"dir/{index}": volume.write(f"dir/{index}", 3 * SEGMENT) for index in range(20)}
    volume.unmount()
    for name in files:
        os.link(volume.source / name, volume.source / f"{name}-link")
    return copy_volume(volume, volumes("copy"), "-a"), files


def test_an_unrecorded_link_in_a_copy_hides_no_damage_from_a_scrub(copy_with_unrecorded_links):
    copy, files = copy_with_unrecorded_links
    for name in files:
        rot(copy.source / name, SEGMENT)
    assert list(copy.verify().findings.values()) == ["corrupt"] * len(files)
    sums = dict(copy.sql("SELECT path, crc32 FROM file_sums"))
    assert {name: sums[name] for name in files} == {name: crc32(files[name]) for name in files}


def test_an_unrecorded_link_in_a_copy_is_checked_by_the_old_sums(copy_with_unrecorded_links):
    copy, files = copy_with_unrecorded_links
    rot(copy.source / "dir/0", SEGMENT)
    shutil.move(copy.source / "dir/1", copy.source / "dir/gone")  # no reason to refuse the others
    copy.mount()
    with fails_with():
        (copy.mnt / "dir/0-link").read_bytes()
    assert xattr(copy.mnt / "dir/0-link") == crc32(files["dir/0"])


def test_a_write_to_an_unrecorded_link_in_a_copy_is_no_finding(copy_with_unrecorded_links):
    copy, _ = copy_with_unrecorded_links
    data = copy.mount().write("dir/0-link", b"changed")
    copy.assert_holds({"dir/0": data, "dir/0-link": data})


def test_a_touch_of_an_unrecorded_link_in_a_copy_launders_nothing(copy_with_unrecorded_links):
    copy, _ = copy_with_unrecorded_links
    rot(copy.source / "dir/0", SEGMENT)
    os.utime(copy.mount("outside=adopt").mnt / "dir/0-link", (5, 5))
    assert list(copy.verify().findings.values()) == ["corrupt"]


def test_a_renamed_unrecorded_link_in_a_copy_keeps_the_sums(copy_with_unrecorded_links):
    copy, _ = copy_with_unrecorded_links
    rot(copy.source / "dir/0", SEGMENT)
    os.rename(copy.mount().mnt / "dir/0-link", copy.mnt / "renamed")
    os.unlink(copy.remount().mnt / "dir/0")
    assert copy.verify().findings == {"renamed": "corrupt"}


def test_a_link_made_just_before_a_crash_shares_its_sums_in_a_copy(volume, volumes):
    volume.write("dir/file", 3 * SEGMENT)
    os.link(volume.remount().mnt / "dir/file", volume.mnt / "link")
    volume.kill()
    copy = copy_volume(volume, volumes("copy"), "-a").mount()
    copy.assert_holds(dict.fromkeys(["link", "dir/file"], copy.write("link", b"changed")))


def test_a_dead_mount_in_a_copy_keeps_no_other_link_from_opening(volume, volumes):
    volume.write("dir/file", 100)
    volume.unmount()
    copy = copy_volume(volume, volumes("copy"), "-a")
    (copy.source / "new").write_bytes(b"new")
    os.link(copy.source / "new", copy.source / "link")
    dead = volumes("dead", mnt=copy.source / "dir").mount()
    dead.daemon.kill()
    dead.daemon.wait()
    try:
        assert (copy.mount().mnt / "link").read_bytes() == b"new"
    finally:
        dead.kill()


def test_a_name_linked_outside_to_an_open_unsummed_file_keeps_its_sums(volume):
    data = volume.write("name", 3 * SEGMENT)
    (volume.source / "other").write_bytes(noise(len(data)))
    (volume.source / "name").unlink()
    os.link(volume.source / "other", volume.source / "name")
    with open(volume.mnt / "other", "rb"):
        volume.verify(path=volume.source / "name")
    assert volume.verify().findings == {"name": "modified"}


def test_adopt_follows_edits_and_removals_but_never_rot(unmounted):
    volume = unmounted.mount("outside=adopt")
    for name in "read", "asked", "grown", "scrubbed", "removed", "rotten":
        volume.write(name, 2 * SEGMENT)
    volume.unmount()
    for name in "read", "asked", "scrubbed":
        flip(volume.source / name, SEGMENT)
    patch(volume.source / "grown", 2 * SEGMENT, b"more")
    (volume.source / "removed").unlink()
    rot(volume.source / "rotten", 0)

    volume.mount()  # the setting holds
    for name in "read", "grown":
        assert (volume.mnt / name).read_bytes() == (volume.source / name).read_bytes()
    assert xattr(volume.mnt / "asked") == crc32((volume.source / "asked").read_bytes())
    assert volume.verify().findings == {"rotten": "corrupt"}
    assert volume.log.count("adopted") == 5
    os.utime(volume.source / "rotten")
    rot(volume.source / "scrubbed", 0)
    assert volume.verify().findings == {"rotten": "corrupt", "scrubbed": "corrupt"}

    volume.remount("outside=refuse")
    flip(volume.source / "read", 0)
    assert volume.verify().findings["read"] == "modified"


def test_a_file_that_was_never_read_may_change_outside(unmounted):
    (unmounted.source / "download").write_bytes(b"part")
    volume = unmounted.mount()
    os.close(os.open(volume.mnt / "download", os.O_RDONLY))
    (volume.source / "download").write_bytes(b"part and the rest")
    assert (volume.mnt / "download").read_bytes() == b"part and the rest"
    volume.assert_clean()


def test_an_open_file_that_is_replaced_outside_keeps_its_own_sums(volume):
    data = volume.write("file", 1000)
    with open(volume.mnt / "file", "r+b", buffering=0) as old:
        (volume.source / "new").write_bytes(data)
        (volume.source / "new").rename(volume.source / "file")
        volume.assert_clean()
        old.write(b"to the old inode")
        assert xattr(old.fileno()) == crc32(b"to the old inode" + data[16:])
    volume.assert_holds({"file": data})


@pytest.mark.parametrize("old, new", [("dir/file", "dir/file.bak"), ("dir", "dir.bak")])
def test_a_name_keeps_its_sums_when_its_file_is_moved_aside_and_replaced(volume, old, new):
    volume.write("dir/file", b"original")
    volume.unmount()
    (volume.source / old).rename(volume.source / new)
    (volume.source / "dir").mkdir(exist_ok=True)
    (volume.source / "dir/file").write_bytes(b"an impostor")
    aside = "dir/file".replace(old, new)
    assert volume.verify(path=volume.source / new).states == {aside: "moved"}
    assert volume.verify().states == {"dir/file": "modified"}


def test_a_name_that_is_linked_outside_to_an_unread_file_keeps_its_sums(volume):
    volume.write("recorded", b"mine")
    (volume.source / "unread").write_bytes(b"else")
    os.close(os.open(volume.mnt / "unread", os.O_RDONLY))
    volume.unmount()
    (volume.source / "recorded").unlink()
    os.link(volume.source / "unread", volume.source / "recorded")
    assert volume.verify(path=volume.source / "recorded").status == 1
    assert volume.ctl("accept").status == 0
    volume.mount().write("unread", b"changed")
    volume.assert_holds(dict.fromkeys(["recorded", "unread"], b"changed"))


@pytest.mark.parametrize("removed, kept", ["ab", "ba"])
def test_removing_the_hard_link_that_was_recorded_launders_nothing(volume, removed, kept):
    (volume.source / "a").write_bytes(b"was there before")
    os.link(volume.mnt / "a", volume.mnt / "b")
    (volume.mnt / "a").read_bytes()
    rot(volume.source / "a", 0)
    (volume.mnt / removed).unlink()
    with fails_with():
        (volume.mnt / kept).read_bytes()
    assert volume.verify().findings == {kept: "corrupt"}


@pytest.mark.parametrize("held_open", [False, True])
@pytest.mark.parametrize("mode", [os.O_WRONLY, os.O_RDWR])
@pytest.mark.parametrize("outside", [b"one two ", b""])
def test_an_append_goes_to_the_end_of_a_file_that_was_adopted(unmounted, held_open, mode, outside):
    volume = unmounted.mount("outside=adopt")
    volume.write("log", b"one ")
    if not held_open:
        (volume.source / "log").write_bytes(outside)
    with open(os.open(volume.mnt / "log", os.O_APPEND | mode), "wb", buffering=0) as log:
        if held_open:
            (volume.source / "log").write_bytes(outside)
        log.write(b"three ")
        log.write(b"four")
    assert (volume.mnt / "log").read_bytes() == outside + b"three four"
    volume.assert_holds({"log": outside + b"three four"})


def test_a_file_that_was_edited_before_its_first_read_is_not_adopted_when_it_rots(unmounted):
    (unmounted.source / "file").write_bytes(b"content")
    volume = unmounted.mount("outside=adopt")
    os.close(os.open(volume.mnt / "file", os.O_RDONLY))
    flip(volume.source / "file", 0)
    (volume.mnt / "file").read_bytes()
    rot(volume.source / "file", 1)
    assert volume.verify().findings == {"file": "corrupt"}


def test_a_partly_read_file_that_is_modified_and_put_back_is_clean(unmounted):
    data, path = noise(40 * SEGMENT, seed="true"), unmounted.source / "file"
    path.write_bytes(data)
    volume = unmounted.mount()
    xattr(volume.mnt / "file", "user.crc32.segment.0")
    path.write_bytes(noise(len(data), seed="false"))
    flip(path, 0)
    assert volume.verify("-j", "1").findings == {"file": "modified"}
    path.write_bytes(data)
    volume.assert_clean()
    volume.assert_holds({"file": data})


def test_a_change_of_size_is_logged_with_the_byte_where_it_starts(volume):
    volume.write("file", 1000)
    patch(volume.source / "file", 1000, b"more")
    with fails_with():
        open(volume.mnt / "file", "rb")
    assert "modified, from byte 1000;" in volume.log


def test_a_truncation_under_an_open_file_is_no_early_end_once_its_size_has_been_seen(volume):
    volume.write("file", 3 * SEGMENT)
    with open(volume.mnt / "file", "rb", buffering=0) as file:
        os.truncate(volume.source / "file", 0)
        wait_until(lambda: os.fstat(file.fileno()).st_size == 0, "the new size")
        with fails_with():
            file.read(100)


def test_accepting_absences_takes_in_no_file_that_has_come_back_damaged(volume, scratch):
    for name in "gone", "back":
        volume.write(name, 1000)
        shutil.move(volume.source / name, scratch / name)
    assert volume.verify().findings == {"gone": "missing", "back": "missing"}
    shutil.copy2(scratch / "back", volume.source)
    rot(volume.source / "back", 0)
    assert volume.ctl("accept", "--state", "missing").status == 1
    assert volume.verify().findings == {"back": "corrupt"}
