"""Each event counts once, against the disk that it was on, however its finding ends."""

import os
import subprocess
import tarfile
import time

import pytest

from harness.healing import protect, retag
from harness.oracle import SEGMENT
from harness.past import DAY, damaged_days_ago, put_row, rows
from harness.repairs import SIZE, copy_of, record, wreck
from harness.trees import plant
from harness.volume import ROOT, flip, run


def counts(volume):
    return {disk["disk"]: (disk["found"], disk["healed"]) for disk in volume.status["damage"]}


def mount_of(path, column="TARGET"):
    return subprocess.check_output(["findmnt", "-nvo", column, "-T", path], text=True).split()[-1]


def test_a_finding_counts_once_however_often_it_is_seen_and_edits_do_not(either):
    record(either, {"f": SIZE, "edited": 10, "gone": 10})
    backup, disk = copy_of(either), mount_of(either.source)
    flip(either.source / "edited", 0)
    (either.source / "gone").unlink()
    for segment in 0, 2:
        wreck(either.source / "f", segment)
        either.verify()
    os.rename(either.source / "f", either.directory / "away")
    either.verify()
    os.rename(either.directory / "away", either.source / "f")
    either.verify()
    assert "f" not in either.ctl("repair", "--from", backup).findings
    assert counts(either) == {disk: (1, 0)}
    wreck(either.source / "f", 0)
    either.verify()
    assert counts(either) == {disk: (2, 0)}


@pytest.mark.root
def test_damage_that_a_read_or_a_scrub_heals_counts_against_its_device(disks, volumes):
    disk = disks("ext4")
    volume = volumes(source=disk.path / "source")
    files = protect(volume, {"read": SIZE, "scrubbed": SIZE}, "parity=10")
    for name in files:
        disk.rot(volume.source / name, 5)
        disk.rot(volume.source / name, 3 * SEGMENT)
    assert (volume.mount().mnt / "read").read_bytes() == files["read"]
    volume.assert_clean()
    volume.unmount()

    status = volume.status
    [damage] = status["damage"]
    device = mount_of(disk.path, "SOURCE")
    assert counts(volume) == {str(disk.path): (2, 2)} and damage["device"] == device
    assert (status["verdict"], status["next"][0]["command"]) == ("watch", f"smartctl -a {device}")


@pytest.mark.root
def test_a_pool_s_damage_stays_with_the_disk_that_had_the_file(stores, volumes):
    store = stores("mergerfs")
    volume = volumes(source=store.path / "source")
    for branch, names in zip(store.branches, ("a", "bc")):
        (branch / "source").mkdir(exist_ok=True)
        for name in names:
            (branch / "source" / name).write_bytes(bytes(range(256)))
    volume.verify("--init")
    for name in "abc":
        retag(store.branch_of(volume.source / name) / "source" / name, 0)
    volume.verify()
    (volume.source / "b").unlink()
    volume.ctl("accept")
    assert [(disk["disk"], disk["device"], disk["found"]) for disk in volume.status["damage"]] == [
        (str(store.branches[n]), mount_of(store.branches[n], "SOURCE"), n + 1) for n in (1, 0)]


def test_days_fall_into_their_months_and_only_recent_ones_warn(unmounted):
    record(unmounted, {"f": 10}, "--init")
    past = {40: 3, 100: 5, 300: 1, 500: 9}
    for days, found in past.items():
        damaged_days_ago(unmounted, days, "/mnt/disk", found, healed=1)
    [disk] = unmounted.status["damage"]
    assert len(disk["months"]) == 12 and (disk["found"], disk["healed"]) == (9, 3)
    assert {month["month"]: month["found"] for month in disk["months"] if month["found"]} == {
        time.strftime("%Y-%m", time.gmtime(time.time() - days * DAY)): found
        for days, found in past.items() if days < 365}
    assert unmounted.status["verdict"] == "safe"
    damaged_days_ago(unmounted, 20, "/mnt/other", 1)
    assert unmounted.status["verdict"] == "watch" and "/mnt/other" in unmounted.status["reason"]


def test_the_table_is_bounded(unmounted):
    record(unmounted, {"f": SIZE}, "--init")
    unmounted.sql("WITH RECURSIVE d(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM d LIMIT 5000) "
                  "INSERT INTO incident SELECT n, '', '', 1, 0, 0, 0 FROM d")
    wreck(unmounted.source / "f", 0)
    unmounted.verify()
    assert unmounted.sql("SELECT count(*), max(day) > 5000 FROM incident") == [(4096, 1)]


def test_an_upgraded_volume_keeps_its_past_damage_on_no_known_disk(unmounted):
    with tarfile.open(ROOT / "tests/mount/formats/3-history.tar.gz") as archive:
        archive.extractall(unmounted.source)
    unmounted.ctl("status")
    for row in rows(unmounted, "SELECT * FROM history"):
        for serial in row["serial"], row["serial"] + 100:  # as if it had been healed in two goes
            put_row(unmounted, "history",
                    {**row, "serial": serial, "first_seen": int(time.time()) - 60 * DAY})
    assert counts(unmounted) == {None: (1, 1)}

    plant(unmounted.source, {"later": 100})
    unmounted.verify()
    retag(unmounted.source / "later", 0)
    unmounted.verify()
    after = counts(unmounted)
    assert after[None] == (1, 1) and after[mount_of(unmounted.source)][0] == 1


def test_the_counts_outlast_a_restore_and_stay_out_of_another_tree(unmounted, volumes):
    record(unmounted, {"f": SIZE}, "--init")
    other, saved = volumes("other", source=copy_of(unmounted)), unmounted.directory / "saved.db"
    assert run("crcfs-ctl", "backup", unmounted.source, saved).returncode == 0
    wreck(unmounted.source / "f", 0)
    unmounted.verify()
    before = counts(unmounted)
    run("crcfs-ctl", "backup", unmounted.source, other.source)
    assert run("crcfs-ctl", "restore", unmounted.source, saved).returncode < 2
    unmounted.verify()
    assert before and counts(unmounted) == before and counts(other) == {}
