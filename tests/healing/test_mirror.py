"""Healing from a copy of the tree, which may be anything but helpful."""

import concurrent.futures
import errno
import os
import shutil
import signal
import subprocess

import pytest

from harness import oracle
from harness.disks import SECTOR
from harness.healing import MIB, mirror_of, protect, retag
from harness.oracle import SEGMENT
from harness.users import ALICE, STAFF
from harness.volume import fails_with, is_mounted, patch, read_at, run, unmount, wait_until


def mirrored(volume, files, *settings):
    files = protect(volume, files, "heal=always", *settings)
    mirror = mirror_of(volume)
    assert volume.set(f"mirror={mirror}").status == 0
    return files, mirror


def times(directory):
    return {path: (path.stat().st_ctime_ns, path.stat().st_atime_ns)
            for path in directory.rglob("*") if path.is_file()}


def test_any_amount_is_healed_and_the_mirror_is_left_alone(unmounted):
    name = os.fsdecode(b"d/\xff\n")
    files, mirror = mirrored(unmounted, {name: 3 * MIB, "linked": 100})
    os.link(unmounted.source / "linked", unmounted.source / "a-new-name")
    (mirror / "a-new-name").write_bytes(b"of another age" * 10)
    unmounted.assert_clean()
    before = times(mirror)
    retag(unmounted.source / name, 0, 3 * MIB)
    retag(unmounted.source / "linked", 0)
    result = unmounted.verify()
    assert (result.status, [event["source"] for event in result.files.values()]) == (
        0, ["mirror", "mirror"])
    assert {name: (unmounted.source / name).read_bytes() for name in files} == files
    assert times(mirror) == before


def test_parity_and_a_damaged_mirror_heal_what_neither_can_alone(unmounted):
    files, mirror = mirrored(unmounted, {"f": 128 * SECTOR}, "parity=3")
    retag(unmounted.source / "f", 0, 10 * SECTOR)
    retag(mirror / "f", 7 * SECTOR, 20 * SECTOR)
    assert unmounted.verify().files["f"]["source"] == "parity+mirror"
    assert (unmounted.source / "f").read_bytes() == files["f"]


def test_repair_uses_the_mirror_with_no_option_and_a_copy_beside_it(unmounted):
    files, mirror = mirrored(unmounted, {"f": MIB, "d/gone": MIB})
    copy = mirror_of(unmounted, "copy")
    unmounted.set("heal=no")
    retag(unmounted.source / "f", 0, 2 * SEGMENT)
    retag(mirror / "f", 0)
    retag(copy / "f", SEGMENT)
    shutil.rmtree(unmounted.source / "d")
    unmounted.verify()
    assert unmounted.ctl("repair").ranges("f") == [(0, SEGMENT)]
    assert unmounted.ctl("repair", "--from", copy).status == 0
    assert {name: (unmounted.source / name).read_bytes() for name in files} == files


def replace_with_link(path, target):
    os.rename(path, target)
    os.symlink(target, path)


@pytest.mark.parametrize("spoil", [
    lambda mirror: (mirror / "d/f").write_bytes(oracle.noise(MIB, "older")),
    lambda mirror: os.truncate(mirror / "d/f", 10),
    lambda mirror: os.unlink(mirror / "d/f"),
    lambda mirror: (os.unlink(mirror / "d/f"), os.mkfifo(mirror / "d/f")),
    lambda mirror: replace_with_link(mirror / "d/f", mirror / "elsewhere"),
    lambda mirror: replace_with_link(mirror / "d", mirror / "elsewhere"),
], ids=["older", "short", "lacking", "fifo", "link", "linked-directory"])
def test_a_mirror_that_lacks_the_bytes_changes_nothing(unmounted, spoil):
    _, mirror = mirrored(unmounted, {"d/f": MIB})
    spoil(mirror)
    retag(unmounted.source / "d/f", 0)
    damaged = (unmounted.source / "d/f").read_bytes()
    with fails_with():
        (unmounted.mount().mnt / "d/f").read_bytes()
    assert unmounted.verify().findings == {"d/f": "corrupt"} and "mirror" not in unmounted.log
    assert (unmounted.source / "d/f").read_bytes() == damaged


def test_an_absent_mirror_is_logged_once_and_used_when_it_is_back(unmounted):
    data, latest = protect(unmounted, {"f": MIB})["f"], unmounted.directory / "latest"
    mirror = mirror_of(unmounted, "monday")
    volume = unmounted.mount(f"mirror={latest}", "heal=always")
    retag(volume.source / "f", 0)
    for _ in range(3):
        with fails_with():
            (volume.mnt / "f").read_bytes()
    assert volume.log.count("cannot heal from this mirror: No such file") == 1
    latest.symlink_to(mirror)
    assert (volume.mnt / "f").read_bytes() == (volume.source / "f").read_bytes() == data


def test_whoever_sets_a_mirror_that_is_not_there_is_told(either):
    result = either.set(f"mirror={either.directory / 'typo'}")
    assert result.status == 0 and result.stderr.count("typo: cannot heal from this mirror") == 1


def test_a_mirror_in_the_mount_is_refused(unmounted):
    protect(unmounted, {"copy/f": 10})
    (unmounted.directory / "link").symlink_to(unmounted.mnt)
    for mirror in unmounted.mnt / "copy", unmounted.directory / "link", unmounted.source:
        result = run("crcfs", "-o", f"mirror={mirror}", unmounted.source, unmounted.mnt)
        assert result.returncode == 2 and "inside its mount" in result.stderr
        assert not is_mounted(unmounted.mnt)
    result = unmounted.mount().set(f"mirror={unmounted.directory}/link/copy")
    assert result.status == 2 and "inside its mount" in result.stderr


@pytest.mark.root
def test_roots_groups_do_not_open_another_users_mirror(unmounted):
    _, mirror = mirrored(unmounted, {"f": 100})
    ALICE.own(unmounted.directory, unmounted.source, *unmounted.source.rglob("*"))
    retag(unmounted.source / "f", 0)
    os.chown(mirror / "f", 0, STAFF)
    (mirror / "f").chmod(0o640)
    assert unmounted.verify(extra_groups=[STAFF]).findings == {"f": "corrupt"}
    (mirror / "f").chmod(0o644)
    assert unmounted.verify().states == {"f": "healed"}


@pytest.fixture
def hanging(scratch):
    """Shows a directory through a server that `stop()` freezes, and `go_on()` thaws."""
    point, servers = scratch / "hanging", []

    def show(directory):
        point.mkdir()
        servers.append(subprocess.Popen(["bindfs", "-f", directory, point]))
        wait_until(lambda: os.path.ismount(point), "bindfs")
        return point

    show.stop = lambda: servers[0].send_signal(signal.SIGSTOP)
    show.go_on = lambda: servers[0].send_signal(signal.SIGCONT)
    yield show
    show.go_on()
    unmount(point, lazy=True)
    servers[0].terminate()
    servers[0].wait()


@pytest.mark.root
def test_a_hung_mirror_holds_up_no_other_file_nor_the_unmount(unmounted, hanging):
    bad = [f"bad{i}" for i in range(24)]
    files = protect(unmounted, {"sound": MIB, **dict.fromkeys(bad, 100)}, "heal=always")
    # The search for leaks at exit stops every thread, and would wait for those in the mirror.
    env = {**os.environ, "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"}
    volume = unmounted.mount(f"mirror={hanging(mirror_of(unmounted))}", env=env)
    for name in bad:
        retag(volume.source / name, 0)

    def read(name):
        try:
            return read_at(volume.mnt / name, 0, 100)
        except OSError as error:
            return error.errno

    hanging.stop()
    with concurrent.futures.ThreadPoolExecutor(len(bad)) as pool:
        reads = [pool.submit(read, name) for name in bad]
        wait_until(lambda: "does not answer" in volume.log, "the mirror to be given up")
        assert (volume.mnt / "sound").read_bytes() == files["sound"]
        patch(volume.mnt / "sound", 0, b"written")
        assert not all(read.done() for read in reads)
    assert {read.result() for read in reads} == {errno.EIO}
    assert volume.verify().findings == dict.fromkeys(bad, "corrupt")
    assert volume.log.count("does not answer") == 1

    volume.remount()
    hanging.go_on()
    assert [read(name) for name in bad] == [files[name] for name in bad]
    volume.assert_clean()
