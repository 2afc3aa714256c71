"""docs/recipes/nas.md and restoring.md, from the first night to a repaired file."""

import os
import shutil
import statistics
import subprocess
import time

import pytest

from harness.inbox import Inbox
from harness.oracle import SEGMENT
from harness.recipes import block
from harness.trees import plant
from harness.volume import BUILD, fails_with, keeping_mtime, patch, rot, run, wait_until

MIB = 1 << 20


def test_from_nightly_scrubs_to_repaired_files(unmounted):
    nas, inbox = unmounted, Inbox(unmounted.directory)
    files = plant(nas.source, {"films/long.mkv": 7 * MIB, "photos/1.jpg": MIB, "photos/2.jpg": MIB,
                               "papers/tax.pdf": 5000, "tapes/only.dv": MIB})
    backup = shutil.copytree(nas.source, nas.directory / "backup")
    shutil.rmtree(backup / "tapes")
    metrics = nas.directory / "nightly.prom"
    nas.mount(f"alert={inbox.program}")

    def nights(count):
        return [run("crcfs-verify", "-q", "--max-bytes", "4M", "--rate", "1G", "--metrics", metrics,
                    "--exclude", "*.part", nas.mnt) for _ in range(count)]

    assert [(night.returncode, night.stdout + night.stderr) for night in nights(3)] == [(0, "")] * 3
    status = nas.ctl("status", "--max-age", "30d", path=nas.mnt)
    assert (status.status, status.events[0]["verified_files"]) == (0, len(files))

    rot(nas.source / "photos/1.jpg", 1234)
    shutil.rmtree(nas.source / "papers")
    for name in "films/long.mkv", "tapes/only.dv":
        with keeping_mtime(nas.source / name):
            patch(nas.source / name, 9 * SEGMENT, bytes(4096))
    last = nights(4)[-1]
    assert last.returncode == 1 and "crcfs-ctl repair" in last.stdout
    assert f'crcfs_findings{{scrub="nightly",path="{nas.mnt}"}} 4\n' in metrics.read_text()
    wait_until(lambda: len(inbox.read()) == 4, "the alerts")
    assert "  .........X......" in run("crcfs-ctl", "show", nas.mnt / "films/long.mkv").stdout
    with fails_with():
        (nas.mnt / "films/long.mkv").read_bytes()

    assert set(nas.ctl("repair", path=nas.mnt).findings) == \
        {"films/long.mkv", "papers/tax.pdf", "tapes/only.dv"}
    assert set(nas.ctl("repair", "--from", backup, path=nas.mnt).findings) == {"tapes/only.dv"}
    saved = run("crcfs-ctl", "salvage", nas.mnt / "tapes/only.dv", nas.directory / "saved.dv")
    assert f"bytes {9 * SEGMENT}-{10 * SEGMENT - 1}" in saved.stdout
    assert nas.ctl("accept", path=nas.mnt / "tapes/only.dv").status == 0

    files["tapes/only.dv"] = (nas.directory / "saved.dv").read_bytes()
    assert {name: (nas.mnt / name).read_bytes() for name in files} == files
    assert nights(1)[0].returncode == 0
    nas.assert_holds(files)


def test_a_dead_disk_that_held_the_marker_is_restored_from_a_backup(unmounted):
    nas, db = unmounted, f"db={unmounted.directory}/nas.db"
    files = plant(nas.source, {"dead/1.jpg": MIB, "dead/2.jpg": 5000, "alive/tax.pdf": 5000})
    backup = shutil.copytree(nas.source, nas.directory / "backup")
    assert nas.mount(db).verify().status == 0
    nas.unmount()
    for name in "dead", ".crcfs":
        shutil.rmtree(nas.source / name)

    refused = run("crcfs", "-o", f"nocreate,{db}", nas.source, nas.mnt)
    assert refused.returncode == 2 and "make an empty one" in refused.stderr
    (nas.source / ".crcfs").mkdir(0o700)
    assert nas.mount("nocreate", db).verify("--max-bytes", "1").states == \
        {"dead/1.jpg": "missing", "dead/2.jpg": "missing"}
    assert nas.ctl("repair", "--from", backup, path=nas.mnt).status == 0
    assert {name: (nas.mnt / name).read_bytes() for name in files} == files


@pytest.mark.root
@pytest.mark.parametrize("dead", [0, 1])
def test_the_recipes_pool_restores_a_dead_disks_files_to_the_new_disk(stores, volumes, dead):
    options = block("nas.md", "fuse.mergerfs", "fstab").split()[3].split(",")
    pool = stores("mergerfs", options=[name for name in options if name.startswith("category.")])
    files = [plant(branch, {f"photos/{disk}-{n}.jpg": 2 * MIB for n in range(4)})
             for disk, branch in enumerate(pool.branches)]
    nas = volumes("nas", source=pool.path)
    backup = shutil.copytree(nas.source, nas.directory / "backup")
    db = f"db={nas.directory}/nas.db"
    assert nas.mount(db, "parity=3").verify().status == 0
    nas.unmount()
    pool.unmount()
    for folder in list(pool.branches[dead].iterdir()):
        shutil.rmtree(folder)
    pool.mount()

    (nas.source / ".crcfs").mkdir(0o700, exist_ok=True)
    assert nas.mount("nocreate", db).verify("--max-time", "1s").status == 1
    assert nas.ctl("repair", "--from", backup, path=nas.mnt).status == 0
    assert nas.verify().status == 0
    nas.unmount()
    assert len([name for name in files[dead] if (pool.branches[dead] / name).exists()]) >= 3


@pytest.mark.soak
def test_reads_keep_half_their_speed_beside_a_scrub(volume):
    def read_rate():
        for path in volume.mnt / "film", volume.source / "film":
            with open(path, "rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        started, buffer = time.monotonic(), bytearray(MIB)
        with open(volume.mnt / "film", "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
        return 256 / (time.monotonic() - started)

    def rate_beside_scrub():
        with subprocess.Popen([BUILD / "crcfs-verify", "-v", volume.mnt / "first",
                               volume.mnt / "archive"], stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as scrub:
            scrub.stdout.readline()
            rate = read_rate()
            assert scrub.poll() is None, "the scrub ended before the read did"
            scrub.terminate()
        return rate

    for name, size in ("first", 1), ("film", 256), ("archive", 2048):
        with open(volume.mnt / name, "wb") as file:
            file.writelines([os.urandom(MIB)] * size)
    volume.remount()
    pairs = [(read_rate(), rate_beside_scrub()) for _ in range(7)]
    alone, beside = (statistics.median(rates) for rates in zip(*pairs))
    print(f"\nalone {alone:.0f} MiB/s, beside a scrub {beside:.0f} MiB/s")
    assert beside >= alone / 2
