"""Damage is put right by whoever meets it, and an edit is never undone."""

import concurrent.futures
import errno
import mmap
import os
import stat
import struct

import pytest

from crash.shim import CATALOG, FILES, HOLD, READ, SYNC, WRITE
from harness import oracle
from harness.disks import SECTOR
from harness.healing import MIB, history, mirror_of, protect, retag
from harness.inbox import Inbox
from harness.oracle import SEGMENT
from harness.volume import fails_with, flip, patch, read_at, report, run, wait_until, xattr

pytestmark = pytest.mark.root

SIZE = 2 * MIB + 100  # five codewords, each with four parity blocks at 3%
ONE_SEGMENT = [{"offset": SEGMENT, "length": SEGMENT}]


def test_a_read_heals_a_bad_sector_and_tells_of_it_once(disk, on_disk):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    inbox, before = Inbox(on_disk.directory), path.stat().st_mtime_ns
    volume = on_disk.mount(f"alert={inbox.program}")
    disk.rot(path, SEGMENT + SECTOR, SECTOR)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        parts = pool.map(lambda at: read_at(volume.mnt / "f", at, SECTOR),
                         range(SEGMENT, 2 * SEGMENT, SECTOR))
    assert b"".join(parts) == data[SEGMENT:2 * SEGMENT]
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (data, before)
    assert xattr(volume.mnt / "f", "user.crcfs.state") == "ok"
    assert volume.verify().states == {}
    volume.unmount()

    assert inbox.read() == [{"type": "file", "path": "f", "state": "healed", "ranges": ONE_SEGMENT,
                             "source": "parity", "volume": str(volume.mnt)}]
    assert volume.log.count("\n") == 1 and "healed bytes 65536-131071, from parity" in volume.log
    assert history(volume) == [("f", "healed", "healed")] and volume.status["healed"] == 1


@pytest.mark.parametrize("mounted", [False, True])
def test_a_scrub_heals_and_exits_clean_but_says_so_even_when_quiet(disk, on_disk, mounted):
    files = protect(on_disk, {"f": SIZE, "tiny": 9, "sound": 5000}, "parity=3")
    inbox, metrics = Inbox(on_disk.directory), on_disk.directory / "scrub.prom"
    if mounted:
        on_disk.mount()
    disk.rot(on_disk.source / "f", SEGMENT)
    disk.rot(on_disk.source / "tiny", 0, 9)

    result = run("crcfs-verify", "-q", "--alert", inbox.program, "--metrics", metrics, "source",
                 cwd=disk.path)
    assert (result.returncode, result.stderr) == (0, "")
    assert sorted(result.stdout.splitlines()) == [
        "healed     source/f  bytes 65536-131071  from parity",
        "healed     source/tiny  bytes 0-8  from parity"]
    assert sorted((event["path"], event["state"]) for event in inbox.read()) == [
        ("f", "healed"), ("tiny", "healed")]
    assert 'state="healed"} 2\n' in metrics.read_text()
    assert f'crcfs_healed{{scrub="scrub",path="{on_disk.source}"}} 2\n' in metrics.read_text()
    values = dict(line.rsplit(" ", 1) for line in metrics.read_text().splitlines())
    labels = f'{{scrub="scrub",path="{on_disk.source}"}}'
    assert values[f"crcfs_files_without_parity{labels}"] == "0"
    assert int(values[f"crcfs_parity_bytes{labels}"]) == on_disk.status["parity_bytes"] > 0
    assert {name: (on_disk.source / name).read_bytes() for name in files} == files
    assert on_disk.assert_clean().summary["ok"] == 3

    disk.rot(on_disk.source / "f", 0)  # the healing's own writes have not put the file in doubt
    assert on_disk.verify().states == {"f": "healed"}


@pytest.mark.parametrize("change", ["write", "append", "truncate", "sum"])
def test_whatever_needs_the_rest_of_a_bad_segment_heals_it_first(disk, on_disk, change):
    data = protect(on_disk, {"f": SIZE}, "parity=3")["f"]
    volume, path = on_disk.mount(), on_disk.mnt / "f"
    disk.rot(volume.source / "f", SIZE - 50, 50)
    if change == "write":
        patch(path, SIZE - 90, b"new")
        data = data[:-90] + b"new" + data[-87:]
    elif change == "append":
        volume.set("heal=no")
        assert volume.verify().findings == {"f": "corrupt"}
        volume.set("heal=auto")
        patch(path, SIZE, b"new")
        data += b"new"
    elif change == "truncate":
        os.truncate(path, SIZE - 10)
        data = data[:-10]
    else:
        assert xattr(path, f"user.crc32.range.{SIZE - 60}-{SIZE - 1}") == oracle.crc32(data[-60:])
    assert history(volume) == [("f", "healed", "healed")]
    volume.assert_holds({"f": data})


def test_rot_is_healed_after_a_write_elsewhere_has_made_the_parity_stale(disk, on_disk):
    data = protect(on_disk, {"f": SIZE}, "parity=3")["f"]
    volume = on_disk.mount()
    disk.rot(volume.source / "f", SEGMENT, SECTOR)
    patch(volume.mnt / "f", 5 * SEGMENT, b"tag")
    patch(volume.mnt / "f", SIZE, b"more")
    os.chmod(volume.mnt / "f", 0o600)
    os.link(volume.mnt / "f", volume.mnt / "link")
    os.rename(volume.mnt / "f", volume.mnt / "g")
    os.unlink(volume.mnt / "link")
    assert volume.verify().states == {"g": "healed"}
    volume.assert_holds({"g": data[:5 * SEGMENT] + b"tag" + data[5 * SEGMENT + 3:] + b"more"})


def test_what_is_beyond_the_parity_is_a_finding_and_the_rest_is_healed(disk, on_disk):
    data, path = protect(on_disk, {"f": 8 * MIB}, "parity=1")["f"], on_disk.source / "f"
    for row in range(3):  # of one codeword, which has two blocks of parity
        disk.rot(path, row * SEGMENT)
    with open(path, "rb") as file:
        bad = file.read(3 * SEGMENT)
    result = on_disk.verify()
    assert (result.status, result.ranges("f")) == (1, [(0, 3 * SEGMENT)])
    assert "mendable" not in result.files["f"] and path.read_bytes() == bad + data[3 * SEGMENT:]

    volume = on_disk.mount()
    with fails_with():
        read_at(volume.mnt / "f", 0, 10)
    disk.rot(path, 5 * MIB + 3 * SECTOR)
    assert read_at(volume.mnt / "f", 5 * MIB, SEGMENT) == data[5 * MIB:5 * MIB + SEGMENT]
    assert path.read_bytes() == bad + data[3 * SEGMENT:]


def handled_outside(volume, path):
    """Ways in which the ctime that an edit has moved might come to be forgotten."""
    return {
        "plainly": lambda: None,
        "opened": lambda: os.close(os.open(volume.mnt / path.name, os.O_RDONLY)),
        "chmod": lambda: os.chmod(volume.mnt / path.name, 0o640),
        "written": lambda: patch(volume.mnt / path.name, SIZE, b"more"),
        "renamed": lambda: (os.rename(volume.mnt / path.name, volume.mnt / "away"),
                            os.rename(volume.mnt / "away", volume.mnt / path.name)),
        "linked": lambda: (os.link(volume.mnt / path.name, volume.mnt / "link"),
                           os.unlink(volume.mnt / "link")),
    }


@pytest.mark.parametrize("then", handled_outside(None, None))
def test_an_edit_that_kept_the_mtime_is_served_as_recorded_but_never_undone(on_disk, then):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    inbox = Inbox(on_disk.directory)
    volume = on_disk.mount(f"alert={inbox.program}")
    retag(path, SEGMENT)
    handled_outside(volume, path)[then]()
    edited = path.read_bytes()
    volume.remount()

    assert (volume.mnt / "f").read_bytes()[:SIZE] == data
    with fails_with():
        patch(volume.mnt / "f", SEGMENT + 500, b"x")
    result = volume.verify()
    assert (result.status, result.files["f"]["mendable"], path.read_bytes()) == (1, True, edited)
    assert "repair can mend it" in run("crcfs-ctl", "findings", volume.source).stdout
    wait_until(inbox.read, "the alert")
    assert [(event["state"], event["mendable"]) for event in inbox.read()] == [("corrupt", True)]

    assert volume.ctl("repair").status == 0 and path.read_bytes()[:SIZE] == data


@pytest.mark.parametrize("named_in", ["mnt", "source"])
@pytest.mark.parametrize("command", ["accept", "repair"])
def test_a_file_that_is_open_follows_an_accept_or_a_repair(on_disk, command, named_in):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    volume = on_disk.mount(*(["heal=no", "on_error=log"] if command == "repair" else []))
    with open(volume.mnt / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        retag(path, SEGMENT)
        edited = path.read_bytes()
        before, after = (data, edited) if command == "accept" else (edited, data)
        assert mapped[:] == before
        result = volume.ctl(command, path=getattr(volume, named_in) / "f")
        assert (result.status, len(result.events), result.stderr) == (0, 1, "")
        assert mapped[:] == after
        mapped[SEGMENT + 500] = after[SEGMENT + 500]  # so all of that page is written back
        mapped.flush()
    volume.assert_holds({"f": after})


def test_a_clean_scrub_ends_the_doubt_that_a_new_ctime_raises(disk, on_disk):
    protect(on_disk, {"doubted": SIZE, "cleared": SIZE}, "parity=3")
    for name in "doubted", "cleared":
        os.chmod(on_disk.source / name, 0o600)
    assert on_disk.verify(path=on_disk.source / "cleared").status == 0
    for name in "doubted", "cleared":
        disk.rot(on_disk.source / name, 0)
    assert on_disk.verify().states == {"doubted": "corrupt", "cleared": "healed"}


def test_a_file_made_through_the_mount_is_healed_with_no_scrub_before(disk, on_disk):
    mirror = on_disk.directory / "mirror"
    volume = on_disk.mount(f"mirror={mirror}")
    data = volume.write("d/f", SIZE)
    os.utime(volume.mnt / "d/f", (1, 1))
    os.rename(volume.mnt / "d/f", volume.mnt / "d/g")
    mirror_of(volume)
    volume.remount()
    disk.rot(volume.source / "d/g", 0, MIB)
    assert (volume.mnt / "d/g").read_bytes() == (volume.source / "d/g").read_bytes() == data


@pytest.mark.parametrize("heal", ["auto", "always"])
@pytest.mark.parametrize("rotten_first", [False, True])
def test_an_edit_that_moved_the_mtime_is_left_alone(unmounted, heal, rotten_first):
    protect(unmounted, {"f": SIZE}, "parity=3", "heal=no")
    path = unmounted.source / "f"
    if rotten_first:
        retag(path, 0)
        unmounted.verify()
    flip(path, SEGMENT)
    edited, volume = path.read_bytes(), unmounted.mount(f"heal={heal}")
    if rotten_first:
        read_at(volume.mnt / "f", 0, 10)
    else:
        with fails_with():
            read_at(volume.mnt / "f", SEGMENT, 10)
    assert volume.verify().findings == {"f": "corrupt" if rotten_first else "modified"}
    assert path.read_bytes() == edited


@pytest.mark.parametrize("by", ["read", "scrub"])
def test_always_writes_back_a_file_that_can_be_made_whole_and_no_other(unmounted, by):
    files = protect(unmounted, {"whole": SIZE, "part": SIZE}, "parity=3", "heal=always")
    source, volume = unmounted.source, unmounted.mount()
    for name in "whole", "part":
        retag(source / name, SEGMENT + SECTOR)
        retag(source / name, MIB)
    for row in range(5):
        retag(source / "part", MIB + (1 + 5 * row) * SECTOR + 4 * SECTOR)
    part = (source / "part").read_bytes()

    if by == "read":
        for name in "whole", "part":
            assert read_at(volume.mnt / name, SEGMENT, SEGMENT) == files[name][SEGMENT:2 * SEGMENT]
    else:
        assert volume.verify().states == {"whole": "healed", "part": "corrupt"}
    assert {name: (source / name).read_bytes() for name in files} == {**files, "part": part}


def test_always_heals_a_large_file_in_the_background(unmounted):
    path = unmounted.source / "f"
    path.write_bytes(data := oracle.noise(MIB))
    os.truncate(path, 1 << 30)
    protect(unmounted, {}, "parity=3", "heal=always")
    volume = unmounted.mount()
    retag(path, 0)
    assert read_at(volume.mnt / "f", 0, MIB) == data
    wait_until(lambda: history(volume), "the healing")
    assert read_at(path, 0, MIB) == data


@pytest.mark.parametrize("how", ["heal=no", "--read-only", "--shard=1/1", "ro"])
def test_nothing_is_written_where_healing_is_off(disk, on_disk, how):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    disk.rot(path, 0)
    rotten = path.read_bytes()
    if how == "heal=no":
        with fails_with():
            (on_disk.mount(how).mnt / "f").read_bytes()
    elif how == "ro":
        assert (on_disk.mount(how).mnt / "f").read_bytes() == data
    result = on_disk.verify(*[how] * how.startswith("--"))
    assert (result.status, result.findings, path.read_bytes()) == (1, {"f": "corrupt"}, rotten)
    if how == "heal=no":
        assert on_disk.ctl("repair").status == 0 and path.read_bytes() == data


def test_on_error_log_serves_the_true_bytes_where_they_can_be_had(on_disk):
    data = protect(on_disk, {"f": SIZE}, "parity=3")["f"]
    retag(on_disk.source / "f", 0)
    assert (on_disk.mount("on_error=log").mnt / "f").read_bytes() == data


def test_an_edit_by_a_mapping_that_was_dirty_at_the_first_read_is_not_undone(on_disk):
    path = on_disk.source / "f"
    path.write_bytes(oracle.noise(SIZE))
    volume = on_disk.mount(f"mirror={on_disk.directory / 'mirror'}")
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:5] = b"first"
        (volume.mnt / "f").read_bytes()
        mirror_of(volume)
        mapped[:5] = b"later"
    assert volume.verify().status == 1 and read_at(path, 0, 5) == b"later"


@pytest.mark.parametrize("kind, options", [("tmpfs", []), ("ext4", ["lazytime"])])
def test_nothing_is_written_back_where_a_write_can_leave_the_ctime(disks, volumes, kind, options):
    disk = disks(kind, options=options)
    volume = volumes(source=disk.path / "source")
    protect(volume, {"f": SIZE}, "parity=3")
    if kind == "tmpfs":
        with open(volume.source / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:5] = mapped[:5][::-1]
    else:
        disk.rot(volume.source / "f", 0)
    edited = (volume.source / "f").read_bytes()
    assert volume.verify().findings == {"f": "corrupt"}
    assert (volume.source / "f").read_bytes() == edited


@pytest.mark.parametrize("job", ["scrub", "repair"])
def test_an_edit_during_a_mending_keeps_its_mtime_and_its_bytes(disk, on_disk, shim, job):
    protect(on_disk, {"f": SIZE}, "parity=3", "heal=no")
    path, volume = on_disk.source / "f", on_disk.mount(env=shim.env)
    disk.rot(path, 0)
    assert volume.verify().findings == {"f": "corrupt"}
    volume.set("heal=auto")
    shim.hurry = 0  # so the next sync of the catalog is the one that announces the mending
    volume.unmount()
    volume.mount(env=shim.env)
    shim.arm(HOLD, SYNC | CATALOG)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(volume.verify if job == "scrub" else lambda: volume.ctl("repair"))
        wait_until(lambda: shim.waiting[0], "the sync")
        patch(path, MIB, b"an edit")
        edited = path.read_bytes(), path.stat().st_mtime_ns
        shim.waiting[0] = 0
    assert running.result().status & 1 and volume.verify().findings == {"f": "corrupt"}
    assert (path.read_bytes(), path.stat().st_mtime_ns) == edited


def test_a_scrub_raises_no_alarm_about_what_a_read_is_healing(disk, on_disk, shim):
    data, path = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.source / "f"
    shim.hurry = 0  # so the next sync of a file is the healing's
    volume = on_disk.mount(env=shim.env)
    disk.rot(path, 0)
    shim.arm(HOLD, SYNC | FILES)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reading = pool.submit(read_at, volume.mnt / "f", 0, 10)
        wait_until(lambda: shim.waiting[0], "the sync")
        scrubbing = pool.submit(volume.verify)
        concurrent.futures.wait([scrubbing], timeout=1)
        shim.waiting[0] = 0
    assert (reading.result(), scrubbing.result().status, path.read_bytes()) == (data[:10], 0, data)
    assert history(volume) == [("f", "healed", "healed")]


def test_a_finding_is_told_though_the_daemon_died_before_it_could_try_healing(on_disk, shim):
    protect(on_disk, {"f": SIZE}, "parity=3")
    inbox = Inbox(on_disk.directory)
    retag(on_disk.source / "f", 0, MIB)
    volume = on_disk.mount(f"alert={inbox.program}", env=shim.env)
    shim.arm(HOLD, READ | FILES, nth=10)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(volume.verify, "-j1")
        wait_until(lambda: shim.waiting[0] and volume.sql("SELECT * FROM finding"), "the finding")
        volume.kill()
    assert inbox.read() == []
    assert volume.mount(f"alert={inbox.program}").verify().status == 1
    volume.remount().verify()
    volume.unmount()
    assert [event["state"] for event in inbox.read()] == ["corrupt"]


def test_a_file_beyond_healing_is_not_read_whole_at_each_failure(disk, on_disk, shim):
    protect(on_disk, {"f": 48 * MIB}, "parity=1")
    for row in range(3):
        disk.rot(on_disk.source / "f", row * 96 * SECTOR)
    volume = on_disk.mount(env=shim.env)
    with fails_with():
        read_at(volume.mnt / "f", 0, 10)
    assert shim.file_bytes_read < 24 * MIB


def test_salvage_has_the_true_bytes_where_they_can_be_had(on_disk):
    data, out = protect(on_disk, {"f": SIZE}, "parity=3")["f"], on_disk.directory / "out"
    retag(on_disk.source / "f", SEGMENT)
    [event] = report("crcfs-ctl", "salvage", on_disk.source / "f", out).events
    assert (event["ranges"], event["healed"], out.read_bytes()) == ([], ONE_SEGMENT, data)
    assert "can mend the original" in run("crcfs-ctl", "salvage", on_disk.source / "f",
                                          f"{out}2").stdout
    assert on_disk.verify().files["f"]["mendable"]
    on_disk.set("parity=0")
    assert "mendable" not in on_disk.ctl("findings").files["f"]


@pytest.mark.parametrize("kind", ["exfat", "bindfs"])
def test_a_store_whose_ctime_tells_nothing_is_served_but_not_written(stores, volumes, kind):
    store = stores(kind, options=["--ctime-from-mtime"] if kind == "bindfs" else [])
    volume = volumes(source=store.path / "source")
    data, path = protect(volume, {"f": SIZE}, "parity=3")["f"], volume.source / "f"
    retag(path, 0)
    edited = path.read_bytes()
    store.remount()
    assert (volume.mount().mnt / "f").read_bytes() == data
    assert volume.verify().findings == {"f": "corrupt"} and path.read_bytes() == edited
    volume.set("heal=always")
    assert volume.verify().states == {"f": "healed"} and path.read_bytes() == data


def test_rot_on_a_disk_of_a_pool_is_healed(stores, volumes):
    store = stores("mergerfs")
    volume = volumes(source=store.path / "source")
    data = protect(volume, {"f": SIZE}, "parity=3")["f"]
    branch = store.branch_of(volume.source / "f")
    store.disks[store.branches.index(branch)].rot(branch / "source/f", MIB)
    assert volume.verify().states == {"f": "healed"}
    assert (branch / "source/f").read_bytes() == data


def spoil_sectors(disk, data, *offsets):
    """btrfs has sums of its own, and so gives EIO for these, as a failing disk would."""
    disk.unmount()
    image = disk.image.read_bytes()
    for offset in offsets:
        patch(disk.image, image.index(data[offset:offset + 64]), b"spoilt")
    disk.mount()


@pytest.mark.parametrize("by", ["read", "scrub"])
def test_sectors_that_give_eio_are_written_back_even_beside_an_edit(disks, volumes, by):
    disk = disks("btrfs", 128 * MIB)
    volume = volumes(source=disk.path / "source")
    data, path = protect(volume, {"f": SIZE}, "parity=3")["f"], volume.source / "f"
    retag(path, MIB)
    edited = path.read_bytes()
    spoil_sectors(disk, data, SECTOR, SIZE - 100)
    with fails_with():
        read_at(path, SECTOR, 1)

    if by == "read":
        assert (volume.mount().mnt / "f").read_bytes() == data
    result = volume.verify()
    assert (result.ranges("f"), path.read_bytes()) == ([(MIB, SEGMENT)], edited)
    assert {state for _, state, _ in history(volume)} == {"healed"}


def test_an_edit_in_a_sector_that_gives_eio_is_undone_only_on_request(disks, volumes):
    disk = disks("btrfs", 128 * MIB)
    volume = volumes(source=disk.path / "source")
    data, path = protect(volume, {"f": SIZE}, "parity=3", "heal=always")["f"], volume.source / "f"
    patch(path, SECTOR, b"an edit")
    spoil_sectors(disk, path.read_bytes(), SECTOR)

    assert volume.verify().findings == {"f": "unreadable"}
    with fails_with():
        read_at(path, SECTOR, 1)
    assert volume.ctl("repair", path=path).status == 0 and path.read_bytes() == data


def test_salvage_loses_only_the_sectors_that_cannot_be_read(disks, volumes):
    disk = disks("btrfs", 128 * MIB)
    volume, out = volumes(source=disk.path / "source"), disk.path.parent / "out"
    data = protect(volume, {"f": SIZE})["f"]
    spoil_sectors(disk, data, SEGMENT + SECTOR, SIZE - 100)
    [event] = report("crcfs-ctl", "salvage", volume.source / "f", out).events
    assert event["unreadable"] == [{"offset": SEGMENT + SECTOR, "length": SECTOR},
                                   {"offset": SIZE - 100, "length": 100}]
    assert out.read_bytes() == (data[:SEGMENT + SECTOR] + bytes(SECTOR) +
                                data[SEGMENT + 2 * SECTOR:-100] + bytes(100))


def test_bytes_that_cannot_be_written_back_are_served_all_the_same(disk, on_disk, shim):
    data = protect(on_disk, {"f": SIZE}, "parity=3")["f"]
    volume = on_disk.mount(env=shim.env)
    disk.rot(volume.source / "f", 0)
    shim.arm(errno.ENOSPC, WRITE | FILES, lasting=True)
    assert (volume.mnt / "f").read_bytes() == data
    assert "cannot write its healed bytes back: No space" in volume.log
    assert volume.ctl("findings").files["f"]["mendable"]
    shim.disarm()
    assert volume.verify().states == {"f": "healed"}


def test_a_program_keeps_its_privileges(disk, on_disk):
    path, capability = on_disk.source / "ping", struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)
    path.write_bytes(oracle.noise(SIZE))
    os.chmod(path, 0o4755)
    os.setxattr(path, "security.capability", capability)
    protect(on_disk, {}, "parity=3")
    disk.rot(path, 0)
    assert on_disk.verify().states == {"ping": "healed"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o4755
    assert os.getxattr(path, "security.capability") == capability


@pytest.mark.parametrize("year, harm", [(2300, "rot"), (2300, "loss"), (1500, "loss"),
                                        (100_000, "loss"), (1969, "loss")])
def test_any_mtime_is_kept(disks, volumes, year, harm):
    volume = volumes(source=disks("tmpfs").path / "source")
    path, mtime = volume.source / "f", (year - 1970) * 31_556_952 * 10**9 + 123_456_789
    path.write_bytes(b"small")
    os.utime(path, ns=(0, mtime))
    protect(volume, {}, "parity=3", "heal=no")
    retag(path, 0) if harm == "rot" else path.unlink()
    assert volume.ctl("repair", path=path).status == 0
    assert (path.read_bytes(), path.stat().st_mtime_ns) == (b"small", mtime)
    volume.assert_clean()
