"""What healing writes over is kept, and xxd puts it back."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness.disks import SECTOR
from harness.healing import MIB, mirror_of, protect, retag
from harness.oracle import SEGMENT, noise
from harness.trees import plant
from harness.users import ALICE, share_programs
from harness.volume import read_at, run

pytestmark = pytest.mark.root

SIZE = 2 * MIB + 100
DAY = 24 * 3600


def patches_of(volume, name):
    [event] = volume.ctl("show", path=volume.source / name).events
    return sorted(Path(event["displaced"]).iterdir()) if "displaced" in event else []


def as_found(volume, name):
    """By the manual's recipe, at the last finding."""
    copy = shutil.copyfile(volume.source / name, volume.directory / "as-found")
    for patch in patches_of(volume, name)[-1:]:
        subprocess.run(["xxd", "-r", patch, copy], check=True)
    return copy.read_bytes()


def age(patch, days):
    for path in patch, patch.parent:
        os.utime(path, (0, time.time() - days * DAY))


@contextlib.contextmanager
def immutable(volume, name):
    """A scrub ends the doubt that the new ctime raises."""
    subprocess.run(["chattr", "+i", volume.source / name], check=True)
    volume.assert_clean()
    yield
    subprocess.run(["chattr", "-i", volume.source / name], check=True)


def test_an_edit_whose_ctime_a_power_cut_took_is_not_lost(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    edit = noise(SECTOR + 5, "edit")
    disk.remount()
    with open(path, "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), edit, SEGMENT - 7)
        os.fdatasync(file.fileno())
    disk.cut_power()
    disk.remount()

    # It is `modified` if somebody's sync() has saved the times.
    assert on_disk.verify().states["f"] in ("healed", "modified")
    assert as_found(on_disk, "f") == data[:SEGMENT - 7] + edit + data[SEGMENT - 7 + len(edit):]


@pytest.mark.parametrize("by", ["read", "scrub"])
def test_the_patch_outlasts_a_power_cut_and_a_rename(disk, on_disk, by):
    data = protect(on_disk, {"f": SIZE, "sound": 9}, "parity=3")["f"]
    for offset, size in (0, 1), (SEGMENT - 3, SECTOR), (SIZE - 2, 2):
        disk.rot(on_disk.source / "f", offset, size)
    found = (on_disk.source / "f").read_bytes()
    on_disk.mount()
    if by == "read":
        assert (on_disk.mnt / "f").read_bytes() == data
    else:
        assert on_disk.verify().states == {"f": "healed"}
    disk.cut_power()
    on_disk.kill()
    disk.remount()

    os.rename(on_disk.source / "f", on_disk.source / "g")
    on_disk.verify()
    assert (on_disk.source / "g").read_bytes() == data and as_found(on_disk, "g") == found
    [patch] = patches_of(on_disk, "g")
    assert f"Displaced   {patch.parent}\n" in run("crcfs-ctl", "show", on_disk.source / "g").stdout
    assert patch.stat().st_size < 3 * SECTOR and patch.stat().st_mode & 0o077 == 0
    assert not patches_of(on_disk, "sound")


@pytest.mark.parametrize("kind", ["exfat", "mergerfs"])
def test_an_edit_comes_back_without_the_damage_of_another_day(stores, volumes, kind):
    volume = volumes(source=stores(kind).path / "source")
    data = protect(volume, {"f": SIZE}, "parity=3", "heal=always")["f"]
    for offset in MIB, 1000:
        retag(volume.source / "f", offset)
        edited = (volume.source / "f").read_bytes()
        assert volume.verify().states == {"f": "healed"}
        assert (volume.source / "f").read_bytes() == data and as_found(volume, "f") == edited
        time.sleep(1)  # findings are dated by the second
    assert len(patches_of(volume, "f")) == 2


def test_a_patch_that_was_cut_short_anywhere_is_completed(disk, on_disk):
    data, path = protect(on_disk, {"f": 2 * SEGMENT}, "parity=3")["f"], on_disk.source / "f"
    with immutable(on_disk, "f"):
        disk.rot(path, SEGMENT + 0x1230, 32)
        found = path.read_bytes()
        assert on_disk.verify().findings == {"f": "corrupt"}
        [patch] = patches_of(on_disk, "f")
        whole = patch.read_bytes()
        for length in range(len(whole) // 2 + 4):
            patch.write_bytes(whole[:length] + bytes(length % 2 * 7))
            on_disk.verify()
            copy = on_disk.directory / "copy"
            copy.write_bytes(data)
            subprocess.run(["xxd", "-r", patch, copy], check=True)
            assert copy.read_bytes() == found, length


def test_patches_stay_with_their_file_through_a_restore_but_not_a_rewrite(disk, on_disk):
    def heal(name):
        disk.rot(on_disk.source / name, 0, 9)
        assert on_disk.verify().states == {name: "healed"}
        return patches_of(on_disk, name)

    protect(on_disk, {"kept": 9}, "parity=3")
    kept, saved, ids = heal("kept"), on_disk.directory / "saved.db", set()
    assert kept and run("crcfs-ctl", "backup", on_disk.source, saved).returncode == 0
    for name in "first", "second":
        plant(on_disk.source, {name: 9})
        on_disk.verify()
        ids.add(on_disk.sql("SELECT max(id) FROM record")[0])
        assert not patches_of(on_disk, name) and heal(name)
        os.unlink(on_disk.source / name)
        assert run("crcfs-ctl", "restore", on_disk.source, saved).returncode == 0
        assert patches_of(on_disk, "kept") == kept
    assert len(ids) == 1

    on_disk.mount().write("kept", 5)
    assert not patches_of(on_disk, "kept") and kept[0].exists()


def test_a_patch_reaches_past_4_gib(disk, on_disk):
    path, copy, offset = on_disk.source / "f", on_disk.directory / "copy", 4096 * MIB + SECTOR
    data = noise(SEGMENT)
    with open(path, "wb") as file:
        file.seek(offset)
        file.write(data)
    protect(on_disk, {}, "parity=3")
    disk.rot(path, offset + 7, 100)
    found = read_at(path, offset, SEGMENT)

    assert on_disk.verify().states == {"f": "healed"} and read_at(path, offset, SEGMENT) == data
    [patch] = patches_of(on_disk, "f")
    subprocess.run(["cp", "--sparse=always", path, copy], check=True)
    subprocess.run(["xxd", "-r", patch, copy], check=True)
    assert read_at(copy, offset, SEGMENT) == found != data


@pytest.mark.parametrize("healer", ["owner", "root"])
def test_a_user_gets_her_edit_back_whoever_healed_it(scratch, unmounted, monkeypatch, healer):
    def heal():
        return unmounted.verify().states

    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, unmounted.source)
    ALICE.do(protect, unmounted, {"f": SIZE}, "parity=3", "heal=always")
    retag(unmounted.source / "f", 1000)
    edited = (unmounted.source / "f").read_bytes()
    assert (heal() if healer == "root" else ALICE.do(heal)) == {"f": "healed"}
    assert ALICE.do(as_found, unmounted, "f") == edited != (unmounted.source / "f").read_bytes()


def test_nothing_is_written_over_that_cannot_be_kept(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    (on_disk.source / ".crcfs/displaced").symlink_to(on_disk.directory)
    disk.rot(path, 0)
    found = path.read_bytes()
    volume = on_disk.mount()
    assert (volume.mnt / "f").read_bytes() == data and path.read_bytes() == found
    assert "cannot be kept in .crcfs/displaced: Not a directory" in volume.log
    assert volume.ctl("findings").files["f"]["mendable"]
    assert volume.ctl("repair").status == 0 and path.read_bytes() == data


def test_patches_leave_room_on_the_disk_and_no_edit_half_undone(disks, volumes):
    disk = disks("tmpfs", 32 * MIB)
    volume = volumes(source=disk.path / "source")
    sizes = {"large": 4 * MIB, **{f"small{i}": MIB // 4 for i in range(30)}}
    files = protect(volume, sizes, "heal=always")
    volume.set(f"mirror={mirror_of(volume)}")
    edited = {}
    for name, size in sizes.items():
        retag(volume.source / name, 0, size)
        edited[name] = (volume.source / name).read_bytes()

    result = volume.verify("-j1")
    assert result.states["large"] == "corrupt" and "healed" in result.states.values()
    assert len(result.findings) > 1
    assert "cannot be kept in .crcfs/displaced: No space" in result.stderr
    assert shutil.disk_usage(disk.path).free > 7 * MIB
    for name in sizes:
        now = edited[name] if name in result.findings else files[name]
        assert (volume.source / name).read_bytes() == now and as_found(volume, name) == edited[name]
    assert volume.ctl("repair").status == 0
    assert {name: (volume.source / name).read_bytes() for name in sizes} == files


def test_large_damage_is_healed_on_a_disk_that_has_room(disks, volumes):
    volume = volumes(source=disks("tmpfs", 96 * MIB).path / "source")
    data = protect(volume, {"f": 8 * MIB}, "heal=always")["f"]
    volume.set(f"mirror={mirror_of(volume)}")
    retag(volume.source / "f", 0, len(data))
    assert volume.verify().states == {"f": "healed"}


def test_the_same_bytes_again_renew_a_patch_and_do_not_grow_it(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    with immutable(on_disk, "f"):
        disk.rot(path, 0, SECTOR)
        volume = on_disk.mount()
        for _ in range(3):
            assert read_at(volume.mnt / "f", 0, SECTOR) == data[:SECTOR]
            [patch] = patches_of(volume, "f")
            assert patch.stat().st_size < 3 * SECTOR and patch.stat().st_mtime > time.time() - DAY
            age(patch, 91)


def test_a_scrub_deletes_old_patches_unless_a_finding_is_open(disk, on_disk):
    protect(on_disk, {"old": 9, "recent": 9, "gone": 9}, "parity=3")
    for name in "old", "recent":
        disk.rot(on_disk.source / name, 0, 9)
    assert on_disk.verify().states == {"old": "healed", "recent": "healed"}
    [old], [recent] = patches_of(on_disk, "old"), patches_of(on_disk, "recent")
    age(old, 91)
    age(recent, 89)
    assert on_disk.verify("--read-only").status == 0 and old.exists()
    os.unlink(on_disk.source / "gone")
    assert on_disk.verify().findings == {"gone": "missing"} and old.exists()
    assert on_disk.ctl("repair").status == 0
    on_disk.assert_clean()
    assert recent.exists() and not old.parent.exists()
