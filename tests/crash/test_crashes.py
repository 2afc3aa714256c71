"""kill -9 and power cuts at random instants. docs/crashes.md gives the method."""

import contextlib
import math
import os
import sqlite3

import pytest

from rig import FalseAlarm, Rig

pytestmark = pytest.mark.root

SEED = int(os.environ.get("CRCFS_SEED", 1))
KILLS = int(os.environ.get("CRCFS_KILLS", 1000))
POWER_CUTS = int(os.environ.get("CRCFS_POWER_CUTS", 300))

# btrfs would answer rot with EIO by itself, and leave crcfs nothing to find.
STORES = {
    "ext4": {"kinds": ["ext4"]},
    "xfs": {"kinds": ["xfs"], "deep": True},
    "btrfs": {"kinds": ["btrfs"], "options": ["nodatasum", "max_inline=0"]},
    "ext4-writeback": {"kinds": ["ext4"], "options": ["data=writeback"]},
    "ext4-catalog-apart": {"kinds": ["ext4", "ext4"]},
    "xfs-catalog-apart": {"kinds": ["xfs", "ext4"]},
    "mergerfs": {"kinds": ["ext4"], "layer": ["mergerfs", "-o", "use_ino,minfreespace=1M"]},
    "bindfs": {"kinds": ["ext4"], "layer": ["bindfs"]},
}


@pytest.fixture
def rigs(volumes, disks, memory, shim, request):
    def make(kinds, options=(), layer=None, deep=False):
        made = [disks(kind, 320 << 20, under=memory, options=options) for kind in kinds]
        return Rig(volumes, shim, made, f"{SEED} {request.node.name}", layer, deep)

    return lambda store: make(**STORES[store])


def survive(rig, rounds, cuts_power):
    with rig:
        for _ in range(math.ceil(rounds)):
            rig.round(cuts_power)
    print(dict(sorted(rig.tally.items())))


@pytest.mark.parametrize("store", ["ext4", "xfs"])
def test_kills_raise_no_alarm_and_hide_no_rot(rigs, store):
    survive(rigs(store), 8, cuts_power=False)


@pytest.mark.parametrize("store", ["ext4", "xfs", "ext4-catalog-apart"])
def test_power_cuts_raise_no_alarm_and_hide_no_rot(rigs, store):
    survive(rigs(store), 6, cuts_power=True)


def test_a_store_that_caches_sizes_by_name_gets_no_hard_link_blamed(rigs):
    with rigs("bindfs") as rig:
        volume = rig.volume
        volume.write("first", 100)
        os.link(volume.mnt / "first", volume.mnt / "second")
        with open(volume.mnt / "first", "ab", buffering=0) as file:
            for name in "first", "second":
                os.stat(volume.source / name)
            file.write(b"more")
        volume.kill()
        volume.mount().assert_clean()


@pytest.mark.parametrize("cuts_power", [False, True])
def test_without_intents_the_same_crashes_raise_false_alarms(rigs, cuts_power):
    def erase_intents():
        with contextlib.closing(sqlite3.connect(rig.catalog)) as db, db:
            db.execute("DELETE FROM intent")

    rig = rigs("ext4")
    rig.before_recovery = erase_intents
    with pytest.raises(FalseAlarm):
        survive(rig, 50, cuts_power)


@pytest.mark.soak
@pytest.mark.parametrize("store, share", [
    ("ext4", 0.5), ("xfs", 0.5), ("btrfs", 0.05), ("mergerfs", 0.025), ("bindfs", 0.025)])
def test_many_kills(rigs, store, share):
    survive(rigs(store), KILLS * share, cuts_power=False)


@pytest.mark.soak
@pytest.mark.parametrize("store, share", [
    ("ext4", 0.25), ("xfs", 0.25), ("ext4-catalog-apart", 0.25), ("xfs-catalog-apart", 0.25),
    ("ext4-writeback", 0.1), ("btrfs", 0.1)])
def test_many_power_cuts(rigs, store, share):
    survive(rigs(store), POWER_CUTS * share, cuts_power=True)
