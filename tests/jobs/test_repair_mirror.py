"""Repair searches the mirror as it does a copy, but trusts it less."""

import contextlib
import os
import shutil
import subprocess

import pytest

from harness.healing import retag
from harness.repairs import SIZE, copy_of, record, repaired
from harness.trees import plant
from harness.users import ALICE, in_child, let_users_mount, share_programs
from harness.volume import BUILD


def lose_renamed(volume, mirror):
    """Loses the file f, which the mirror has only as old/f."""
    data = record(volume, {"f": SIZE}, "--init")["f"]
    plant(mirror, {"old/f": data})
    assert volume.set(f"mirror={mirror}").status == 0
    os.unlink(volume.source / "f")
    volume.verify()
    return data


def test_a_renamed_file_is_found_and_no_level_is_suggested(unmounted):
    data = lose_renamed(unmounted, unmounted.directory / "mirror")
    result = unmounted.ctl("repair")
    event = repaired(result)["f"]
    assert (result.stderr, event["source"], event["found_as"]) == ("", "mirror", "old/f")
    assert (result.status, (unmounted.source / "f").read_bytes()) == (0, data)


def test_no_link_below_its_root_is_followed(unmounted):
    record(unmounted, {"d/f": SIZE}, "--init")
    outside, mirror = copy_of(unmounted), unmounted.directory / "mirror"
    (outside / "d").chmod(0o777)
    mirror.mkdir()
    (mirror / "d").symlink_to(outside / "d")
    unmounted.set(f"mirror={mirror}")
    shutil.rmtree(unmounted.source / "d")
    assert unmounted.ctl("repair", path=unmounted.source / "d").findings == {"d/f": "missing"}
    assert unmounted.ctl("repair", "--from", outside / "d/f").status == 0
    assert (unmounted.source / "d").stat().st_mode == 0o40700


@pytest.mark.root
def test_root_searches_it_with_the_rights_of_the_volumes_owner(unmounted):
    mirror = unmounted.directory / "mirror"
    lose_renamed(unmounted, mirror)
    ALICE.own(unmounted.directory, unmounted.source, *unmounted.source.rglob("*"))
    (mirror / "old").chmod(0o700)
    assert unmounted.ctl("repair").findings == {"f": "missing"}
    (mirror / "old").chmod(0o755)
    assert unmounted.ctl("repair").status == 0


@pytest.mark.root
def test_root_opens_no_path_that_another_users_daemon_names(unmounted, scratch, monkeypatch):
    def scenario():
        let_users_mount(scratch)
        with contextlib.closing(unmounted.mount(user=ALICE.uid, group=ALICE.gid, extra_groups=[])):
            result = unmounted.ctl("repair", path=unmounted.source)
            assert result.findings == {"f": "missing"}
            assert result.stderr.count("give it with --from") == 1
            assert ALICE.do(lambda: unmounted.ctl("repair").status) == 0

    lose_renamed(unmounted, unmounted.directory / "mirror")
    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, *unmounted.directory.rglob("*"))
    in_child(scenario)


def test_one_that_hangs_in_a_search_is_given_up(unmounted):
    mirror = unmounted.directory / "mirror"
    lose_renamed(unmounted, mirror)
    result = subprocess.run(
        ["strace", "-f", "-o", os.devnull, "-P", mirror / "old",
         "--inject=getdents64:delay_enter=14s:when=1", BUILD / "crcfs-ctl", "repair",
         unmounted.source], capture_output=True, text=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert (result.returncode, result.stderr.count("going on without it")) == (1, 1)


def test_a_finding_stops_promising_a_repair_that_has_failed(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    mirror = copy_of(unmounted)
    unmounted.set(f"mirror={mirror}")
    retag(unmounted.source / "f", 0)
    assert unmounted.verify().files["f"]["mendable"]
    shutil.rmtree(mirror)
    assert unmounted.ctl("repair").status == 1
    assert "mendable" not in unmounted.ctl("findings").files["f"]
