"""crcfs-ctl set, and the same settings as options."""

import os
import subprocess

import pytest

from harness import oracle
from harness.healing import MIB, packs, parity_dir, protect
from harness.trees import plant
from harness.volume import BUILD, flip, is_mounted, run, xattr


def settings_of(volume):
    [event] = volume.set().events
    return event


def test_the_defaults_are_as_before(either):
    either.verify()
    assert run("crcfs-ctl", "set", either.source).stdout.splitlines() == [
        "parity=0", f"parity_dir={parity_dir(either)}", "mirror=", "heal=auto",
        "sums=crc32:crc32c", "digests=", "compare=no", "outside=refuse", "backups=3",
        f"backup_dir={either.source}/.crcfs/backups"]
    assert not parity_dir(either).exists()


def test_settings_last_and_what_is_printed_can_be_given_back(either):
    name = os.fsdecode(b"it's a, mirror")
    (either.directory / name).mkdir()
    result = run("crcfs-ctl", "set", either.source, "parity=7%", "parity_dir=p/", f"mirror={name}",
                 "heal=no", "sums=crc64nvme", "digests=md5,SHA-256", "compare", "outside=adopt",
                 cwd=either.directory)
    wanted = {"type": "settings", "parity": 7, "parity_dir": str(either.directory / "p"),
              "mirror": str(either.directory / name), "heal": "no", "sums": ["crc32", "crc64nvme"],
              "digests": ["sha256", "md5"], "compare": True, "outside": "adopt",
              "segment_size": 65536, "backups": 3, "backup_dir": f"{either.source}/.crcfs/backups"}
    assert result.returncode == 0 and "crcfs-verify" in result.stderr
    if either.daemon:
        either.kill()
    assert settings_of(either) == wanted

    either.set("parity=0", "parity_dir=", "mirror=", "heal=auto", "sums=crc32", "compare=no",
               "digests=")
    assert settings_of(either)["mirror"] is None
    subprocess.run(["bash", "-c", '"$0" set "$1" ' + result.stdout.replace("\n", " "),
                    BUILD / "crcfs-ctl", either.source], check=True, capture_output=True)
    assert settings_of(either) == wanted


def test_a_mount_and_init_take_them_too(volumes):
    first, second = volumes("first"), volumes("second")
    first.mount("parity=4", "heal=always", f"mirror={second.source}", "parity_dir=p",
                cwd=first.directory).remount("nopoll")
    second.verify("--init", "--parity", "4", "--heal", "always", "--mirror", first.source,
                  "--parity-dir", second.directory / "p")
    for volume, other in (first, second), (second, first):
        assert {"parity": 4, "heal": "always", "mirror": str(other.source),
                "parity_dir": str(volume.directory / "p")}.items() <= settings_of(volume).items()
    assert "--init" in second.verify("--parity=5").stderr
    assert "crcfs-ctl set" in first.verify("--init", "--parity=5").stderr


def test_a_mounted_volume_follows_new_sums_and_outside_at_once(volume):
    data = volume.write("f", 200_000)
    with open(volume.mnt / "f", "r+b", buffering=0) as file:
        assert volume.set("sums=crc64nvme", "outside=adopt").status == 0
        file.write(b"new")
    data = b"new" + data[3:]
    volume.assert_clean()
    assert xattr(volume.mnt / "f", "user.crc64nvme") == oracle.crc64nvme(data)
    flip(volume.source / "f", 0)
    volume.assert_clean()
    volume.assert_holds({"f": (volume.source / "f").read_bytes()})


@pytest.mark.parametrize("setting, cause", [
    ("parity=51", "0 to 50"), ("parity=2.5", "whole percentage"), ("parity=", "0 to 50"),
    ("parity=-1", "0 to 50"), ("heal=yes", "auto, always or no"), ("mirror=~/b", "$HOME"),
    ("mirror=" + "x" * 5000, "too long"), ("mirror=/dev/null", "not a directory"),
    ("parity_dir=/no/such/place", "No such file"), ("parity_dir=/dev/null", "Not a directory"),
    ("parity_dir=source/p", "inside the volume"),
], ids=lambda text: text[:30])
def test_a_bad_value_is_named_and_changes_nothing(unmounted, setting, cause):
    unmounted.verify("--init")
    before = settings_of(unmounted)
    for command in (["crcfs-ctl", "set", "source", "outside=adopt", "heal=no", setting],
                    ["crcfs", "-o", f"heal=no,{setting}", "source", "mnt"],
                    ["crcfs-verify", "--init", "--heal=no", f"--{setting}", "source"]):
        result = run(*command, cwd=unmounted.directory)
        assert result.returncode == 2 and cause in result.stderr, result.stderr
    assert settings_of(unmounted) == before and not is_mounted(unmounted.mnt)


@pytest.mark.parametrize("argument, cause", [("parity", "NAME=VALUE"), ("party=3", "no such"),
                                             ("segment=4K", "fixed")])
def test_what_is_no_setting_is_named(either, argument, cause):
    result = either.set(argument)
    assert result.status == 2 and cause in result.stderr


def test_a_parity_dir_has_one_owner(volumes, scratch):
    first, second, copy = volumes("first"), volumes("second"), volumes("copy")
    shared = scratch / "shared"
    protect(first, {"f": MIB}, "parity=3", f"parity-dir={shared}", f"mirror={second.source}")
    second.verify("--init")
    subprocess.run(["cp", "-aT", first.source, copy.source], check=True)
    before = {pack: pack.read_bytes() for pack in packs(shared)}

    plant(copy.source, {"g": MIB})
    assert "does without" in copy.assert_clean().stderr
    assert (settings_of(copy)["mirror"], copy.status["files_without_parity"]) == (None, 0)
    for other in second, copy:
        result = other.set("parity=3", f"parity_dir={shared}")
        assert result.status == 2 and "another volume" in result.stderr
    assert {pack: pack.read_bytes() for pack in packs(shared)} == before

    os.rename(first.source, moved := first.directory / "moved")
    first.source = moved
    plant(moved, {"h": MIB})
    assert first.assert_clean().stderr == "" and settings_of(first)["parity_dir"] == str(shared)


def test_a_directory_with_a_file_of_the_markers_name_is_refused(either):
    plant(either.directory, {"p/volume": b"somebody's"})
    assert either.set(f"parity_dir={either.directory / 'p'}").status == 2
    assert (either.directory / "p/volume").read_bytes() == b"somebody's"


@pytest.mark.parametrize("moves", [False, True])
def test_parity_goes_to_a_new_directory_by_a_move_or_a_scrub(either, moves):
    either.set("parity=3")
    protect(either, {"f": MIB})
    new = either.directory / "new"
    assert "move its *.pack files" in either.set(f"parity_dir={new}").stderr
    for pack in packs(parity_dir(either)) if moves else []:
        pack.rename(new / pack.name)
    assert either.status["files_without_parity"] == (not moves)
    either.assert_clean()
    assert either.status["files_without_parity"] == 0 and not parity_dir(either).exists()


def test_more_parity_comes_with_a_scrub_and_none_frees_it_at_once(either):
    either.set("parity=3")
    protect(either, {"f": MIB})
    little = either.status["parity_bytes"]
    either.set("parity=20")
    assert either.status["files_without_parity"] == 1
    either.assert_clean()
    assert either.status["parity_bytes"] > 0.2 * MIB > little
    either.set("parity=0")
    assert either.status["parity_bytes"] == 0 and packs(parity_dir(either)) == []
    either.assert_clean()
