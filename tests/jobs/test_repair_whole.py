"""Repair of a file that has only the whole-file sum of a manifest."""

import os
import shutil
import signal
import struct
import subprocess

import pytest

from harness import oracle
from harness.oracle import SEGMENT
from harness.repairs import SIZE, killed_repair, repaired, wreck
from harness.trees import plant
from harness.volume import rot, run

TRUE = oracle.noise(SEGMENT) + bytes(2 << 20) + oracle.noise(100)
WRONG = b"what is left of it"


def hold(volume, wrong=WRONG, links=()):
    """Makes d/f disagree with its imported sum. Returns its path, and a good copy of the volume."""
    path, copy = volume.source / "d/f", volume.directory / "copy"
    plant(volume.source, {"d/f": wrong})
    path.chmod(0o640)
    plant(copy, {"d/f": TRUE})
    for name in links:
        os.link(path, volume.source / name)
    plant(volume.directory, {"old.sfv": f"d/f {oracle.crc32(TRUE)}\n".encode()})
    assert run("crcfs-ctl", "import", volume.source, volume.directory / "old.sfv").returncode == 1
    volume.verify()
    return path, copy


def test_it_is_replaced_only_when_asked_for_and_then_has_sums(either):
    path, copy = hold(either)
    result = either.ctl("repair", "--from", copy)
    assert (result.status, repaired(result)) == (1, {}) and "left alone" in result.stderr
    result = either.ctl("repair", "--from", copy, "--dry-run", path=path)
    assert (result.status, repaired(result)["d/f"]["bytes"]) == (1, len(TRUE))
    assert path.read_bytes() == WRONG

    assert either.ctl("repair", "--from", copy, "--state", "modified").status == 0
    view = either.mnt if either.daemon else either.source
    assert ((view / "d/f").read_bytes(), path.stat().st_mode) == (TRUE, 0o100640)
    assert [event["reason"] for event in either.ctl("findings", "--history").events] == ["repaired"]
    rot(path, SEGMENT)
    assert either.verify().ranges("d/f") == [(SEGMENT, SEGMENT)]


def attributes(path):
    return {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("has_acl", ["d/f", "d"])
def test_it_keeps_its_attributes_and_lets_nobody_new_in(unmounted, has_acl):
    unmounted.verify("--init")
    path, copy = hold(unmounted)
    os.setxattr(path, "user.tag", b"kept")
    entry = "u:5:rw,g::-" if has_acl == "d/f" else "d:u:5:rw"
    subprocess.run(["setfacl", "-m", entry, unmounted.source / has_acl], check=True)
    before = attributes(path), path.stat().st_mode
    assert unmounted.ctl("repair", "--from", copy, path=path).status == 0
    assert (path.read_bytes(), (attributes(path), path.stat().st_mode)) == (TRUE, before)


@pytest.mark.root
def test_it_does_not_keep_capabilities_or_set_id_bits(unmounted):
    unmounted.verify("--init")
    path, copy = hold(unmounted)
    path.chmod(0o6750)
    os.setxattr(path, "security.capability", struct.pack("<5I", 0x2000000, 1, 0, 0, 0))
    os.setxattr(path, "user.tag", b"kept")
    assert unmounted.ctl("repair", "--from", copy, path=path).status == 0
    assert (attributes(path), path.stat().st_mode) == ({"user.tag": b"kept"}, 0o100750)


def test_the_mirror_replaces_it_with_no_option(either):
    path, mirror = hold(either)
    either.set(f"mirror={mirror}")
    result = either.ctl("repair", path=path)
    assert (result.status, result.stderr, repaired(result)["d/f"]["source"]) == (0, "", "mirror")
    assert path.read_bytes() == TRUE


def test_a_copy_with_another_sum_changes_nothing(either):
    path, copy = hold(either)
    before = path.stat()
    other = shutil.copytree(copy, either.directory / "other")
    wreck(other / "d/f", 3)
    result = either.ctl("repair", "--from", other, path=path)
    assert (result.status, result.findings) == (1, {"d/f": "modified"})
    assert (path.stat().st_ctime_ns, os.listdir(path.parent)) == (before.st_ctime_ns, ["f"])
    assert either.ctl("repair", "--from", other, "--from", copy / "d/f", path=path).status == 0
    assert path.read_bytes() == TRUE


@pytest.mark.parametrize("name, wrong", [("old/f", WRONG), ("g", bytes(len(TRUE)))],
                         ids=["by-name", "by-size"])
def test_it_is_found_under_another_path_even_if_it_is_missing(either, name, wrong):
    path, copy = hold(either, wrong)
    shutil.rmtree(copy)
    plant(copy, {"decoy/f": SIZE, name: TRUE})
    shutil.rmtree(path.parent)
    either.verify()
    assert either.ctl("repair", "--from", copy).status == 0
    assert path.read_bytes() == TRUE
    either.assert_clean()


@pytest.mark.parametrize("named", ["d/f", "a"])
def test_its_other_names_are_repaired_with_it(either, named):
    path, copy = hold(either, links=["a", "z"])
    result = either.ctl("repair", "--from", copy, path=either.source / named)
    assert (result.status, result.stderr) == (0, "")
    assert (path.stat().st_nlink, (either.source / "z").read_bytes()) == (3, TRUE)
    assert not either.ctl("findings").events
    either.assert_clean()


@pytest.mark.parametrize("call, nth", [("ftruncate", 1), ("fchmod", 1), ("renameat,renameat2", 1),
                                       ("linkat", 1), ("unlinkat", 3)])
def test_a_kill_leaves_the_old_file_or_the_right_one(unmounted, call, nth):
    unmounted.verify("--init")
    path, copy = hold(unmounted, links=["d/g"])
    assert killed_repair(call, nth, "--from", copy, path) == -signal.SIGKILL
    assert path.read_bytes() in (WRONG, TRUE) and unmounted.verify().status == 1
    assert unmounted.ctl("repair", "--from", copy, "--state", "modified").status == 0
    assert {each.name: each.read_bytes() for each in path.parent.iterdir()} == \
        {"f": TRUE, "g": TRUE}
    unmounted.assert_clean()
