"""Repair brings back hard links, symbolic links and empty directories."""

import os
import shutil
import signal
import subprocess
import time

import pytest

from harness.oracle import SEGMENT
from harness.repairs import (SIZE, copy_of, killed_repair, record, repaired, total_below,
                             traced_repair, wreck)
from harness.trees import plant
from harness.users import ALICE
from harness.volume import patch, wait_until


def link(volume, first, *others):
    data = plant(volume.source, {first: SIZE})[first]
    for name in others:
        (volume.source / name).parent.mkdir(exist_ok=True)
        os.link(volume.source / first, volume.source / name)
    return data


def families(root):
    names = {}
    for path in sorted(root.rglob("*")):
        if path.is_file() and ".crcfs" not in path.parts:
            names.setdefault(path.stat().st_ino, []).append(str(path.relative_to(root)))
    return sorted(names.values())


def shape(root):
    return {str(path.relative_to(root)): (path.lstat().st_mode,
                                          path.is_symlink() and os.readlink(path))
            for path in [root, *root.rglob("*")]}


def recreated(result):
    return {event["path"]: event["kind"] for event in result.events if event["type"] == "recreated"}


@pytest.mark.parametrize("noticed", [True, False], ids=["scrubbed", "named"])
def test_names_that_shared_an_inode_share_one_again(either, noticed):
    data = link(either, "d/a", "d/b", "d/e/c")
    link(either, "stays", "d/partner")
    plant(either.source, {"d/twin": data})
    shutil.copystat(either.source / "d/a", either.source / "d/twin")
    either.assert_clean()
    copy, before = copy_of(either), families(either.source)
    shutil.rmtree(either.source / "d")
    if noticed:
        either.verify()

    result = either.ctl("repair", "--from", copy, path=either.source / "d")
    assert (result.status, result.stderr, families(either.source)) == (0, "", before)
    assert repaired(result)["d/partner"]["linked_to"] == "stays"
    assert {event["reason"] for event in either.ctl("findings", "--history").events} == {"repaired"}
    if either.daemon:
        patch(either.mnt / "d/b", 0, b"x")
        assert (either.mnt / "d/e/c").read_bytes() == b"x" + data[1:]
    either.assert_clean()


@pytest.mark.parametrize("lost", [["a"], ["b"], ["a", "b"], ["a/x"], ["a/x", "b/y"],
                                  ["b/y", "a/x"], ["a", "b/x"]], ids="+".join)
def test_links_of_a_copied_folder_are_not_mixed_with_the_originals(unmounted, lost):
    link(unmounted, "a/x", "a/y")
    time.sleep(0.02)  # past the clock's tick
    subprocess.run(["cp", "-a", unmounted.source / "a", unmounted.source / "b"], check=True)
    unmounted.verify("--init")
    copy = copy_of(unmounted)
    for name in lost:
        time.sleep(0.02)
        subprocess.run(["rm", "-r", unmounted.source / name], check=True)
    unmounted.verify()
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert families(unmounted.source) == [["a/x", "a/y"], ["b/x", "b/y"]]


@pytest.mark.parametrize("copied", [None, "-a", "-aH"])
def test_a_name_is_not_linked_to_a_file_that_is_only_alike(unmounted, copied):
    source, copy = unmounted.source, unmounted.directory / "copy"
    data = link(unmounted, "a/f", "a/g")
    time.sleep(0.02)
    subprocess.run(["cp", "-a", source / "a", source / "c"], check=True)
    unmounted.verify("--init")
    if copied:
        subprocess.run(["rsync", copied, f"{source}/", copy], check=True)
    os.unlink(source / "c/f")
    unmounted.verify()
    os.unlink(source / "c/g")
    unmounted.ctl("accept", path=source / "c/g")
    time.sleep(0.02)
    os.link(source / "a/f", source / "a/h")
    assert unmounted.ctl("repair", *(["--from", copy] if copied else [])).status == 0
    assert families(source) == [["a/f", "a/g", "a/h"], ["c/f"]]
    assert (source / "c/f").read_bytes() == data


def test_twins_that_changed_within_one_tick_of_the_clock_are_not_joined(unmounted):
    source = unmounted.source
    link(unmounted, "a/f", "a/g")
    subprocess.run(["cp", "-a", source / "a", source / "c"], check=True)

    def touch_both():
        for name in ["a/f", "c/f"] * 2:  # the first change after a stat may get a finer time
            os.chmod(source / name, 0o644)
        return (source / "a/f").stat().st_ctime_ns == (source / "c/f").stat().st_ctime_ns

    wait_until(touch_both, "one ctime for both")
    unmounted.verify("--init")
    copy = copy_of(unmounted)
    for name in "a", "c":
        shutil.rmtree(source / name)
    unmounted.verify()
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert families(source) == [["a/f", "a/g"], ["c/f", "c/g"]]


def test_a_copy_that_has_two_names_apart_outweighs_their_ctime(unmounted):
    data = link(unmounted, "a", "b")
    unmounted.verify("--init")
    copy = copy_of(unmounted)
    os.link(copy / "a", copy / "partner")
    os.unlink(unmounted.source / "a")
    unmounted.verify()
    assert "linked_to" in repaired(unmounted.ctl("repair", "--dry-run"))["a"]
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert families(unmounted.source) == [["a"], ["b"]]
    assert (unmounted.source / "a").read_bytes() == data


def test_a_copy_with_hard_links_joins_names_that_are_repaired_one_by_one(unmounted):
    link(unmounted, "d/a", "d/b")
    unmounted.verify("--init")
    copy = unmounted.directory / "copy"
    subprocess.run(["cp", "-a", unmounted.source, copy], check=True)
    shutil.rmtree(unmounted.source / "d")
    unmounted.verify()
    for name in "d/a", "d/b":
        assert unmounted.ctl("repair", "--from", copy, path=unmounted.source / name).status == 0
    assert families(unmounted.source) == [["d/a", "d/b"]]


def test_a_name_whose_other_link_is_there_needs_no_copy(either):
    link(either, "a", "b")
    either.assert_clean()
    os.unlink(either.source / "a")
    either.verify()
    assert repaired(either.ctl("repair", "--dry-run"))["a"]["linked_to"] == "b"
    assert families(either.source) == [["b"]]
    assert either.ctl("repair").status == 0
    assert families(either.source) == [["a", "b"]]
    either.assert_clean()


@pytest.mark.parametrize("path, after", [("", [["a", "b"]]), ("a", [["a"], ["b"]])])
def test_a_name_is_not_linked_to_rotten_bytes(either, path, after):
    data = link(either, "a", "b")
    either.assert_clean()
    copy = copy_of(either)
    os.unlink(either.source / "a")
    either.verify()
    wreck(either.source / "b", 2)
    assert either.ctl("repair", "--from", copy, path=either.source / path).status == 0
    assert ((either.source / "a").read_bytes(), families(either.source)) == (data, after)


def test_a_kill_after_a_link_raises_no_alarm(unmounted):
    link(unmounted, "a", "b")
    unmounted.verify("--init")
    os.unlink(unmounted.source / "a")
    unmounted.verify()
    assert killed_repair("fsync", 1, unmounted.source, on=unmounted.source) == -signal.SIGKILL
    assert families(unmounted.source) == [["a", "b"]]
    unmounted.assert_clean()


@pytest.mark.parametrize("harm", ["missing", "beyond-repair", "dry-run"])
def test_a_file_is_read_once_however_many_names_it_has(unmounted, harm):
    link(unmounted, "a", *"bcdef")
    unmounted.verify("--init")
    copy = copy_of(unmounted)
    if harm == "missing":
        for name in "abcdef":
            os.unlink(unmounted.source / name)
    else:
        wreck(unmounted.source / "a", 1)
    if harm == "beyond-repair":
        wreck(copy / "a", 1)
        for name in "bcdef":
            os.unlink(copy / name)
            os.link(copy / "a", copy / name)
    unmounted.verify()

    status, totals = traced_repair(unmounted, "--from", copy, unmounted.source,
                                   *(["--dry-run"] if harm == "dry-run" else []))
    assert status == (harm != "missing")
    assert SIZE <= total_below(totals, unmounted.source) < 3 * SIZE
    most = {"missing": SIZE, "dry-run": SEGMENT, "beyond-repair": 2 * SIZE}[harm]
    assert 0 < total_below(totals, copy) <= most


def furnished(volume):
    folder = volume.source / "d"
    plant(folder, {"f": SEGMENT, "g": 10, "sub/h": 10})
    (folder / "empty/deeper").mkdir(parents=True)
    for name, target in ("link", "f"), ("sub/out", "/no/such"), ("empty/\udcff", "../\udcfe"):
        (folder / name).symlink_to(target)
    for name, mode in ("", 0o751), ("sub", 0o750), ("empty", 0o711):
        (folder / name).chmod(mode)
    volume.assert_clean()
    return folder, copy_of(volume), shape(folder)


@pytest.mark.parametrize("name", ["d", "renamed"])
def test_symbolic_links_and_empty_directories_come_back(either, name):
    folder, copy, before = furnished(either)
    (copy / "d").rename(copy / name)
    plant(copy / name, {"deleted since/file": 10})
    (copy / "deleted link").symlink_to("d")
    (copy / "deleted folder").mkdir()
    shutil.rmtree(folder)
    either.verify()

    foreseen = recreated(either.ctl("repair", "--from", copy, "--dry-run"))
    assert len(foreseen) == 5 and not folder.exists()
    result = either.ctl("repair", "--from", copy)
    assert (result.status, recreated(result), shape(folder)) == (0, foreseen, before)
    assert sorted(os.listdir(either.source)) == [".crcfs", "d"]
    either.assert_clean()


def test_a_folder_that_is_there_gets_only_its_files(either):
    folder, copy, _ = furnished(either)
    for name in "f", "link":
        os.unlink(folder / name)
    either.verify()
    result = either.ctl("repair", "--from", copy)
    assert (result.status, recreated(result), (folder / "link").is_symlink()) == (0, {}, False)


def test_a_folder_that_files_were_moved_from_is_not_taken_for_theirs(unmounted):
    record(unmounted, {"old/f": 100, "old/g": 200}, "--init")
    (unmounted.source / "old/link").symlink_to("elsewhere")
    copy = copy_of(unmounted)
    (unmounted.source / "new").mkdir()
    for name in "fg":
        (unmounted.source / "old" / name).rename(unmounted.source / "new" / name)
    unmounted.verify()
    shutil.rmtree(unmounted.source / "new")
    assert unmounted.ctl("repair", "--from", copy, path=unmounted.source / "new").status == 0
    assert sorted(os.listdir(unmounted.source / "new")) == ["f", "g"]


@pytest.mark.parametrize("twins, strangers", [(1, 0), (2, 2)])
def test_a_folder_that_has_twins_of_its_files_is_not_taken_for_theirs(unmounted, twins, strangers):
    files = record(unmounted, {f"mine/{i}": 100 + i for i in range(twins)}, "--init")
    folder, other = unmounted.source / "mine", unmounted.directory / "copy/other"
    plant(other, {os.path.basename(name): data for name, data in files.items()})
    plant(other, {f"sub/{i}": 10 for i in range(strangers)})
    (other / "link").symlink_to("elsewhere")
    other.chmod(0o777)
    shutil.rmtree(folder)
    result = unmounted.ctl("repair", "--from", other.parent, path=folder)
    assert (result.status, recreated(result), folder.stat().st_mode) == (0, {}, 0o40700)


def test_a_tree_that_comes_back_bare_is_mentioned_once(unmounted):
    record(unmounted, {"d/f": 100, "d/sub/g": 200}, "--init", "--parity=3")
    shutil.rmtree(unmounted.source / "d")
    result = unmounted.ctl("repair", path=unmounted.source / "d")
    assert (result.status, result.stderr.count("repair it again with --from")) == (0, 1)
    assert "--from" not in unmounted.ctl("repair").stderr


@pytest.mark.parametrize("first", ["parity", "one file", "killed"])
def test_a_later_repair_completes_a_folder_and_only_once(unmounted, first):
    record(unmounted, {}, "--init", "--parity=3")
    folder, copy, before = furnished(unmounted)
    shutil.rmtree(folder)
    unmounted.verify()
    if first == "parity":
        assert sorted(repaired(unmounted.ctl("repair"))) == ["d/g", "d/sub/h"]
    elif first == "one file":
        assert unmounted.ctl("repair", "--from", copy, path=folder / "g").status == 0
    else:
        killed_repair("fchmod", 1, "--from", copy, unmounted.source)
    assert folder.is_dir() and not (folder / "link").is_symlink()

    foreseen = recreated(unmounted.ctl("repair", "--from", copy, "--dry-run"))
    result = unmounted.ctl("repair", "--from", copy)
    assert (result.status, recreated(result), shape(folder)) == (0, foreseen, before)
    (folder / "link").unlink()
    assert recreated(unmounted.ctl("repair", "--from", copy)) == {}
    unmounted.assert_clean()


@pytest.mark.root
def test_a_bare_folder_gets_its_owner_later_but_keeps_a_mode_that_it_was_given(either):
    record(either, {"d/f": 100, "d/sub/g": 200})
    either.set("parity=3")
    either.assert_clean()
    copy, folder = copy_of(either), either.source / "d"
    os.chown(copy / "d", ALICE.uid, -1)
    shutil.rmtree(folder)
    assert either.ctl("repair", path=folder).status == 0
    (folder / "sub").chmod(0o770)

    result = either.ctl("repair", "--from", copy)
    assert (result.status, result.stderr) == (0, "")
    assert (folder.stat().st_uid, folder.stat().st_mode) == (ALICE.uid, (copy / "d").stat().st_mode)
    assert (folder / "sub").stat().st_mode == 0o40770


@pytest.mark.parametrize("name", ["d", "renamed"])
def test_the_mirror_completes_a_folder_as_a_copy_does(either, name):
    folder, mirror, before = furnished(either)
    (mirror / "d").rename(mirror / name)
    either.set(f"mirror={mirror}")
    shutil.rmtree(folder)
    either.verify()
    result = either.ctl("repair")
    assert (result.status, result.stderr, shape(folder)) == (0, "", before)
    assert {event["source"] for event in repaired(result).values()} == {"mirror"}


def test_a_link_in_the_copy_takes_no_recorded_name_and_leads_nothing_out(either):
    files = record(either, {"d/a": 10, "d/sub/f": 20, "d/z": 30})
    copy, outside = copy_of(either), either.directory / "outside"
    outside.mkdir()
    for name in "sub", "z":
        (copy / "d" / name).rename(copy / name)
        (copy / "d" / name).symlink_to(outside / "" if name == "sub" else outside / "z")
    shutil.rmtree(either.source / "d")
    result = either.ctl("repair", "--from", copy, path=either.source / "d")
    assert (result.status, recreated(result), os.listdir(outside)) == (0, {}, [])
    assert {name: (either.source / name).read_bytes() for name in files} == files


@pytest.mark.root
def test_a_link_gets_its_owner_and_its_target_does_not(unmounted):
    record(unmounted, {"d/f": 10}, "--init")
    copy, target = copy_of(unmounted), unmounted.directory / "target"
    target.touch()
    (copy / "d/link").symlink_to(target)
    os.lchown(copy / "d/link", ALICE.uid, -1)
    shutil.rmtree(unmounted.source / "d")
    assert unmounted.ctl("repair", "--from", copy, path=unmounted.source / "d").status == 0
    assert ((unmounted.source / "d/link").lstat().st_uid, target.stat().st_uid) == (ALICE.uid, 0)
