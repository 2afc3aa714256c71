"""Parity is made, kept current, checked, and given back."""

import os
import shutil
import stat
import subprocess
import time

import pytest

from harness import oracle
from harness.disks import SECTOR
from harness.healing import MIB, await_parity, history, packs, parity_dir, protect, retag, space
from harness.trees import plant
from harness.users import ALICE, share_programs
from harness.volume import fails_with, patch, read_at, run, wait_until

STRIPE = 64 * MIB


def coverage(volume):
    status = volume.status
    return status["files_without_parity"], status["parity_bytes"]


def extents(volume):
    return volume.sql("SELECT number, pack, start FROM stripe ORDER BY record, number")


def heals(volume, name, *offsets):
    """Whether a scrub puts these sectors right, with heal=always."""
    path = volume.source / name
    before = [read_at(path, offset, SECTOR) for offset in offsets]
    for offset in offsets:
        retag(path, offset, SECTOR)
    result = volume.verify(path=path)
    after = [read_at(path, offset, SECTOR) for offset in offsets]
    assert (result.status == 0) == (after == before)
    return after == before


def sparse(path, size, *islands):
    with open(path, "wb") as file:
        file.truncate(size)
    for offset in islands:
        patch(path, offset, oracle.noise(min(MIB, size - offset), offset))


@pytest.mark.parametrize("size", [8 * MIB, 8 * MIB + 1, 8 * MIB + 513 * 1024, STRIPE + 1])
def test_three_percent_costs_at_most_three_and_a_half(unmounted, size):
    protect(unmounted, {"f": size}, "parity=3")
    lacking, cost = coverage(unmounted)
    assert lacking == 0 and 0.03 * size < cost <= space(parity_dir(unmounted)) <= 0.035 * size
    [shown] = unmounted.ctl("show", path=unmounted.source / "f").events
    assert (shown["parity_bytes"], shown["has_parity"]) == (cost, True)


def test_holes_empty_files_and_further_names_need_none(unmounted):
    sparse(unmounted.source / "sparse", 1 << 40, 5 * SECTOR, 1 << 39)
    sparse(unmounted.source / "hole", 1 << 30)
    os.link(unmounted.source / "sparse", unmounted.source / "link")
    protect(unmounted, {"empty": 0, "zeros": bytes(MIB)}, "parity=3", "heal=always")
    lacking, cost = coverage(unmounted)
    assert lacking == 0 and cost == packs(parity_dir(unmounted))[0].stat().st_size < 0.06 * 2 * MIB
    assert heals(unmounted, "sparse", 0, 6 * SECTOR, 1 << 39, 1 << 38)


def test_small_files_share_a_pack_that_only_the_owner_can_read(unmounted):
    protect(unmounted, {f"d{i % 7}/f{i}": 1 + i for i in range(500)}, "parity=1")
    [pack] = parity_dir(unmounted).iterdir()
    assert coverage(unmounted) == (0, sum(1 + i + 8 for i in range(500)))
    assert [stat.S_IMODE(path.stat().st_mode) for path in (pack, pack.parent)] == [0o600, 0o700]


@pytest.mark.parametrize("segment", ["4K", "1M"])
@pytest.mark.parametrize("percent", [1, 50])
def test_a_run_of_the_stated_share_is_healed_with_any_segment_size(unmounted, segment, percent):
    protect(unmounted, {"f": 3 * MIB + 7}, f"segment={segment}", f"parity={percent}", "heal=always")
    blocks = 3 * 256 * percent // 100
    assert heals(unmounted, "f", *range(MIB - SECTOR, MIB + (blocks - 1) * SECTOR, SECTOR))


def test_a_scrub_reads_a_file_once_to_sum_it_and_make_its_parity(unmounted, shim):
    plant(unmounted.source, {"f": STRIPE + MIB})
    assert unmounted.verify("--init", "--parity=3", env=shim.env).status == 0
    assert coverage(unmounted)[0] == 0 and shim.file_bytes_read <= STRIPE + MIB + SECTOR


def test_a_small_write_redoes_one_stripe_and_a_rename_none(unmounted):
    sparse(unmounted.source / "f", 3 * STRIPE, 0, STRIPE, 2 * STRIPE)
    protect(unmounted, {}, "parity=3", "heal=always")
    before, volume = extents(unmounted), unmounted.mount()
    os.rename(volume.mnt / "f", volume.mnt / "g")
    assert coverage(volume)[0] == 0
    patch(volume.mnt / "g", STRIPE + 5, b"new")
    assert coverage(volume)[0] == 1
    volume.assert_clean()
    assert [old == new for old, new in zip(before, extents(volume))] == [True, False, True]
    assert coverage(volume)[0] == 0 and heals(volume, "g", STRIPE)

    os.truncate(volume.mnt / "g", MIB)
    volume.assert_clean()
    assert len(extents(volume)) == 1 and coverage(volume)[0] == 0


def test_scrubs_with_a_small_budget_make_all_of_it_between_them(unmounted):
    protect(unmounted, {"f": 5 * MIB})
    unmounted.set("parity=3", "heal=always")
    while not unmounted.verify("--max-bytes=2M").summary["complete"] and coverage(unmounted)[0]:
        pass
    assert coverage(unmounted)[0] == 0 and heals(unmounted, "f", 0)


def test_the_mount_makes_it_for_a_quiet_file_and_then_rests(unmounted, shim):
    volume = unmounted.mount("parity=3", "heal=always", env=shim.env)
    volume.write("f", 3 * MIB)
    volume.write("d/small", 100)
    assert coverage(volume) == (2, 0)
    volume.unmount()  # what is due outlasts this

    shim.hurry = 100
    volume.mount(env=shim.env)
    await_parity(volume)
    patch(volume.mnt / "f", 3 * MIB, b"more")
    await_parity(volume)

    def rests():
        before = shim.calls, volume.context_switches
        time.sleep(0.7)  # over a minute, to the daemon
        return (shim.calls, volume.context_switches) == before

    wait_until(rests, "the mount to rest")
    assert heals(volume, "f", 3 * MIB) and heals(volume, "d/small", 0)


def test_a_file_that_got_its_name_late_is_still_due_for_parity(unmounted):
    volume = unmounted.mount("parity=10")
    with open(os.open(volume.mnt, os.O_TMPFILE | os.O_WRONLY), "wb", buffering=0) as file:
        file.write(oracle.noise(MIB))
        subprocess.run(["ln", "-L", f"/proc/{os.getpid()}/fd/{file.fileno()}", volume.mnt / "late"],
                       check=True)
        wait_until(lambda: volume.sql("SELECT * FROM due"), "a checkpoint")
    volume.unmount()
    assert volume.sql("SELECT path FROM file_record JOIN due USING (record)") == [("late",)]


@pytest.mark.soak
def test_a_file_that_never_goes_quiet_is_not_read_again_and_again(unmounted, shim):
    plant(unmounted.source, {"quiet": 100})
    volume = unmounted.mount("parity=3", env=shim.env)
    volume.write("log", 4 * MIB)
    (volume.mnt / "quiet").read_bytes()
    with open(volume.mnt / "log", "ab", buffering=0) as log:
        wait_until(lambda: log.write(b"line") and coverage(volume)[0] == 1, "the other's parity")
    assert shim.file_bytes_read < MIB


def test_space_comes_back_when_files_go(unmounted, shim):
    protect(unmounted, {"large": 8 * MIB, **{f"f{i}": 1000 for i in range(400)}}, "parity=10",
            "heal=always")
    volume, directory = unmounted.mount(), parity_dir(unmounted)
    os.unlink(volume.mnt / "large")
    for i in range(1, 400, 2):
        os.unlink(volume.mnt / f"f{i}")
    wait_until(lambda: len(volume.sql("SELECT * FROM stripe")) == 200, "the parity to go")
    volume.assert_clean()
    assert space(directory) < 220_000 and coverage(volume) == (0, 200 * 1008)
    assert heals(volume, "f398", 0)

    volume.unmount()
    for i in range(0, 400, 2):
        os.unlink(volume.source / f"f{i}")
    volume.verify()
    assert volume.ctl("accept").status == 0 and volume.verify().status == 0
    assert packs(directory) == []


def garble(pack):
    patch(pack, pack.stat().st_size // 2, b"garbled")


@pytest.mark.parametrize("mounted", [False, True])
@pytest.mark.parametrize("harm", [garble, lambda pack: os.truncate(pack, 100), os.unlink,
                                  lambda pack: shutil.rmtree(pack.parent)])
def test_a_scrub_makes_again_what_was_lost_and_blames_no_file(unmounted, harm, mounted):
    if mounted:
        unmounted.mount("parity=3", "heal=always")
    protect(unmounted, {"f": MIB}, *([] if mounted else ["parity=3", "heal=always"]))
    [pack], before = packs(parity_dir(unmounted)), extents(unmounted)
    harm(pack)
    assert coverage(unmounted)[0] == (harm is not garble)

    result = unmounted.assert_clean()
    assert (result.states, result.stderr) == ({}, "") and extents(unmounted) != before
    assert coverage(unmounted)[0] == 0
    assert heals(unmounted, "f", *range(0, 8 * SECTOR, SECTOR))


def test_a_rotten_sector_of_parity_costs_only_that_sector(unmounted):
    protect(unmounted, {"f": 128 * SECTOR}, "parity=3", "heal=always")
    patch(packs(parity_dir(unmounted))[0], 0, bytes(SECTOR))
    assert heals(unmounted, "f", 0, SECTOR, 99 * SECTOR)
    assert heals(unmounted, "f", 0, SECTOR, 2 * SECTOR, 99 * SECTOR)


def test_no_parity_is_made_of_damage(unmounted):
    data = protect(unmounted, {"f": MIB})["f"]
    retag(unmounted.source / "f", 0)
    unmounted.set("parity=3", "heal=always")
    assert unmounted.verify().findings == {"f": "corrupt"} and coverage(unmounted) == (1, 0)
    with fails_with():
        (unmounted.mount().mnt / "f").read_bytes()
    patch(unmounted.mnt / "f", 0, data[:65536])
    unmounted.assert_clean()
    assert coverage(unmounted)[0] == 0


@pytest.mark.parametrize("option", ["--read-only", "--shard=1/1"])
def test_a_scrub_that_writes_nothing_makes_none(unmounted, option):
    protect(unmounted, {"f": MIB})
    unmounted.set("parity=3")
    assert unmounted.verify(option).status == 0 and not parity_dir(unmounted).exists()


def test_a_small_file_that_is_missing_comes_back_from_its_parity_when_asked(unmounted):
    files = protect(unmounted, {"small": SECTOR, "large": MIB}, "parity=3", "heal=always")
    for name in files:
        os.unlink(unmounted.source / name)
    assert unmounted.verify().findings == {"small": "missing", "large": "missing"}
    assert unmounted.ctl("repair").findings == {"large": "missing"}
    assert (unmounted.source / "small").read_bytes() == files["small"]


@pytest.mark.root
def test_a_full_parity_disk_is_a_warning_and_no_finding(unmounted, disks, shim):
    disk = disks("tmpfs", MIB)
    protect(unmounted, {"f": MIB}, "parity=3", "heal=always", f"parity-dir={disk.path / 'p'}")
    filler = disk.fill()
    plant(unmounted.source, {"g": MIB, "h": MIB})
    result = unmounted.verify("-q")
    assert result.status == 0 and result.stderr.count("No space left on device") == 1
    assert coverage(unmounted)[0] == 2 and heals(unmounted, "f", 0)

    shim.hurry = 200
    volume = unmounted.mount(env=shim.env)
    data = volume.write("i", MIB)
    wait_until(lambda: "No space left" in volume.log, "the mount to try")
    assert (volume.mnt / "i").read_bytes() == data
    filler.unlink()
    await_parity(volume)
    assert volume.log.count("No space left") == 1
    volume.unmount()


@pytest.mark.root
def test_parity_waits_for_its_own_disk_and_is_there_when_that_comes_back(unmounted, disks):
    disk = disks("ext4")
    (link := unmounted.directory / "link").symlink_to(disk.path)
    protect(unmounted, {"f": MIB}, "parity=3", "heal=always", f"parity-dir={link / 'p'}")
    disk.unmount()
    result = unmounted.mount(f"parity_dir={link / 'p'}").verify()
    assert result.status == 0 and f"nothing is mounted at {disk.path}" in result.stderr
    assert coverage(unmounted) == (1, 0) and os.listdir(disk.path) == []
    disk.mount()
    assert coverage(unmounted)[0] == 0 and heals(unmounted, "f", 0)
    unmounted.unmount()


def test_a_copy_of_the_volume_has_its_parity(unmounted, volumes):
    protect(unmounted, {"f": MIB}, "parity=3", "heal=always")
    copy = volumes("copy")
    subprocess.run(["cp", "-aT", unmounted.source, copy.source], check=True)
    assert coverage(copy) == coverage(unmounted) and heals(copy, "f", 0)


def test_a_backup_keeps_its_own_parity_and_none_of_the_originals_places(unmounted, volumes):
    elsewhere, copy = unmounted.directory / "elsewhere", volumes("copy")
    protect(unmounted, {"f": MIB}, "parity=3", "heal=always", f"parity-dir={elsewhere}",
            f"mirror={copy.source}")
    for night in range(2):
        subprocess.run(["rsync", "-a", "--exclude=.crcfs", f"{unmounted.source}/", copy.source],
                       check=True)
        assert run("crcfs-ctl", "backup", unmounted.source, copy.source).returncode == 0
        [settings] = copy.set().events
        assert (settings["mirror"], settings["parity_dir"]) == (None, str(parity_dir(copy)))
        assert coverage(copy)[0] == (night == 0)
        copy.assert_clean()
    assert heals(copy, "f", 0) and coverage(unmounted)[0] == 0


def test_a_restored_catalog_finds_the_parity_made_since(unmounted):
    protect(unmounted, {"f": MIB})
    backup = unmounted.directory / "backup.db"
    assert run("crcfs-ctl", "backup", unmounted.source, backup).returncode == 0
    unmounted.set("parity=3", "heal=always")
    unmounted.assert_clean()
    assert run("crcfs-ctl", "restore", unmounted.source, backup).returncode == 0
    assert heals(unmounted, "f", 0) and history(unmounted) == [("f", "healed", "healed")]


@pytest.mark.root
def test_roots_scrub_leaves_parity_that_the_owner_can_use(unmounted, scratch, monkeypatch):
    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, unmounted.source)
    ALICE.do(lambda: (protect(unmounted, {"f": MIB}), unmounted.set("parity=3", "heal=always"))[0])
    unmounted.assert_clean()
    assert ALICE.do(lambda: heals(unmounted, "f", 0))
