"""The rule `log`: programs with redundancy of their own can read a damaged file, and mend it."""

import functools
import hashlib
import http.server
import io
import mmap
import os
import subprocess
import threading

import pytest

from harness.healing import history
from harness.oracle import SEGMENT, crc32
from harness.repairs import SIZE, copy_of, wreck
from harness.rules import give_rules, state
from harness.volume import fails_with, patch, read_at, report, run, xattr

BLOCK = 16384


@pytest.fixture
def data(volume):
    give_rules(volume, "log /seed/")
    return volume.write("seed/file", SIZE)


def damage(volume, how, name="seed/file"):
    {"rot": lambda path: wreck(path, 1, 4),
     "edit": lambda path: patch(path, SEGMENT + 5, b"an outside edit"),
     "cut": lambda path: os.truncate(path, SEGMENT + 5),
     "emptied": lambda path: os.truncate(path, 0),
     "grown": lambda path: patch(path, SIZE, b"more")}[how](volume.source / name)
    volume.remount()


DAMAGES = "rot", "edit", "cut", "emptied", "grown"


@pytest.mark.parametrize("how", DAMAGES)
def test_damaged_bytes_are_served_there_and_nowhere_else(volume, data, how):
    volume.write("other", data)
    for name in "seed/file", "other":
        damage(volume, how, name)
    assert (volume.mnt / "seed/file").read_bytes() == (volume.source / "seed/file").read_bytes()
    subprocess.run(["cp", "--sparse=always", volume.mnt / "seed/file", volume.directory],
                   check=True)
    assert (volume.directory / "file").read_bytes() == (volume.source / "seed/file").read_bytes()
    with fails_with():
        (volume.mnt / "other").read_bytes()
    assert set(volume.ctl("findings").findings) == {"seed/file", "other"}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("how", DAMAGES)
def test_small_writes_of_the_right_bytes_end_the_finding(volume, data, opened, how, order):
    damage(volume, how)
    volume.verify()
    fd = opened("seed/file", os.O_RDWR)
    for offset in range(0, SIZE, BLOCK)[::order]:
        if os.pread(fd, BLOCK, offset)[:SIZE - offset] != data[offset:offset + BLOCK]:
            assert state(volume, "seed/file") in ("corrupt", "modified")
            os.pwrite(fd, data[offset:offset + BLOCK], offset)
    os.ftruncate(fd, SIZE)
    assert state(volume, "seed/file") == "ok"
    opened.close()
    volume.assert_holds({"seed/file": data})


def test_a_write_over_damage_succeeds_and_only_that_segment_stays_bad(volume, data):
    damage(volume, "rot")
    new = os.urandom(2 * SEGMENT)
    patch(volume.mnt / "seed/file", SEGMENT + 100, new)
    result = volume.remount().verify()
    assert (result.findings, result.ranges("seed/file")) == (
        {"seed/file": "corrupt"}, [(SEGMENT, SEGMENT), (4 * SEGMENT, 100)])
    assert read_at(volume.mnt / "seed/file", SEGMENT + 100, len(new)) == new
    assert xattr(volume.mnt / "seed/file", "user.crc32.segment.1") == crc32(
        data[SEGMENT:2 * SEGMENT])


@pytest.mark.parametrize("ending", ["unmount", "kill"])
@pytest.mark.parametrize("change", ["write", "append", "truncate"])
def test_healing_never_undoes_such_a_write(volume, data, change, ending):
    mirror = copy_of(volume)
    damage(volume, "rot")
    volume.verify()
    path = volume.mnt / "seed/file"
    {"write": lambda: patch(path, SEGMENT + 100, b"mine"),
     "append": lambda: patch(path, SIZE, b"mine"),
     "truncate": lambda: os.truncate(path, SEGMENT + 100)}[change]()
    getattr(volume, ending)()
    written = (volume.source / "seed/file").read_bytes()
    assert written != data and (change == "truncate" or b"mine" in written)

    volume.mount(f"mirror={mirror}", "heal=always", "outside=adopt")
    assert path.read_bytes() == written
    assert list(volume.verify().findings) == ["seed/file"]
    assert "name it" in run("crcfs-ctl", "repair", volume.mnt).stderr
    assert (volume.source / "seed/file").read_bytes() == written

    data += b"mine" if change == "append" else b""  # that much its sums have followed
    (mirror / "seed/file").write_bytes(data)
    assert volume.ctl("repair", path=path).status == 0
    volume.assert_holds({"seed/file": data})


def test_the_sums_follow_an_append_to_a_bad_segment_and_later_writes(volume, data):
    wreck(volume.source / "seed/file", 4)
    volume.remount().verify()
    first, more = os.urandom(SEGMENT), os.urandom(2 * SEGMENT)
    for offset, new in (SIZE, more[:10]), (0, first), (SIZE + 10, more[10:]):
        patch(volume.mnt / "seed/file", offset, new)
    assert volume.verify().ranges("seed/file") == [(4 * SEGMENT, SEGMENT)]
    patch(volume.mnt / "seed/file", 4 * SEGMENT, data[4 * SEGMENT:])
    volume.assert_holds({"seed/file": first + data[SEGMENT:] + more})


@pytest.mark.parametrize("leniency", ["log", "ignore", "on_error=log"])
def test_pages_that_a_mapping_writes_back_do_not_launder_rot(volume, data, leniency):
    give_rules(volume, *([] if "=" in leniency else [f"{leniency} /seed/"]))
    wreck(volume.source / "seed/file", 0)
    volume.remount(*([leniency] if "=" in leniency else []))
    new = os.urandom(2 * SEGMENT)
    with open(volume.mnt / "seed/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[100:100 + len(new)] = new
        mapped.flush()
    give_rules(volume)
    assert volume.verify().ranges("seed/file") == [(0, SEGMENT)]
    assert read_at(volume.source / "seed/file", 100, len(new)) == new


def test_an_open_file_is_strict_as_soon_as_its_rule_has_gone(volume, data, opened):
    damage(volume, "rot")
    fd = opened("seed/file", os.O_RDONLY)
    assert os.pread(fd, 100, SEGMENT) != data[SEGMENT:SEGMENT + 100]
    give_rules(volume)
    with fails_with():
        os.pread(fd, 100, SEGMENT)


def test_what_can_be_healed_is_healed_before_it_is_read_or_written(volume, data):
    volume.set(f"mirror={copy_of(volume)}", "heal=always")
    damage(volume, "rot")
    patch(volume.mnt / "seed/file", SEGMENT + 100, b"mine")
    volume.assert_holds({"seed/file": data[:SEGMENT + 100] + b"mine" + data[SEGMENT + 104:]})
    assert history(volume) == [("seed/file", "healed", "healed")]


def test_a_protected_link_keeps_damage_from_being_served_until_it_goes(volume, data, opened):
    os.link(volume.mnt / "seed/file", volume.mnt / "library")
    damage(volume, "rot")
    fd = opened("seed/file", os.O_RDWR)
    with fails_with():
        os.pread(fd, 1, SEGMENT)
    with fails_with():
        os.pwrite(fd, b"x", SEGMENT)
    os.unlink(volume.mnt / "library")
    assert os.pread(fd, 1, SEGMENT) == data[SEGMENT:SEGMENT + 1]


def test_damage_that_was_served_is_not_left_in_the_cache_for_a_stricter_rule(volume, data):
    damage(volume, "rot")
    (volume.mnt / "seed/file").read_bytes()
    os.rename(volume.mnt / "seed/file", volume.mnt / "file")
    with fails_with():
        (volume.mnt / "file").read_bytes()


def test_a_file_that_is_held_to_a_list_can_be_mended_too(volume, data):
    (volume.source / "seed/held").write_bytes(b"wrong" + data[5:])
    assert report("crcfs-ctl", "import", volume.mnt, "-",
                  input=f"seed/held {crc32(data)}\n").status == 1
    patch(volume.mnt / "seed/held", 0, data[:2])
    assert volume.verify().findings == {"seed/held": "modified"}
    patch(volume.mnt / "seed/held", 2, data[2:5])
    volume.assert_holds({"seed/held": data})


@pytest.mark.parametrize("how", DAMAGES)
def test_par2_repairs_a_file(volume, data, how):
    par2 = functools.partial(subprocess.run, cwd=volume.mnt / "seed", check=True,
                             capture_output=True)
    par2(["par2", "create", "-b16", "-c16", "-n1", "file"])
    damage(volume, how)
    assert volume.verify().status == 1
    par2(["par2", "repair", "-p", "file.par2"])
    volume.assert_holds({"seed/file": data})


def bencode(value):
    if isinstance(value, dict):
        return b"d%se" % b"".join(bencode(key) + bencode(value[key]) for key in sorted(value))
    value = value.encode() if isinstance(value, str) else value
    return b"i%de" % value if isinstance(value, int) else b"%d:%s" % (len(value), value)


@pytest.fixture
def web_seed(data):
    class Seed(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
            first, last = int(first), int(last or SIZE - 1)
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{SIZE}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            return io.BytesIO(data[first:last + 1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Seed) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/file"
        server.shutdown()


@pytest.mark.parametrize("how", ["rot", "cut"])
def test_a_torrent_client_rechecks_a_file_and_mends_it(volume, data, web_seed, how):
    pieces = b"".join(hashlib.sha1(data[at:at + BLOCK]).digest() for at in range(0, SIZE, BLOCK))
    (volume.directory / "torrent").write_bytes(bencode({
        "url-list": web_seed,
        "info": {"name": "file", "length": SIZE, "piece length": BLOCK, "pieces": pieces,
                 "private": 1}}))
    damage(volume, how)
    subprocess.run(["aria2c", "--no-conf", "--check-integrity", "--seed-time=0",
                    "--enable-dht=false", "--interface=lo", "--no-proxy=127.0.0.1",
                    "-d", volume.mnt / "seed", "-T", volume.directory / "torrent"],
                   check=True, capture_output=True, timeout=60)
    assert state(volume, "seed/file") == "ok"
    volume.assert_holds({"seed/file": data})
