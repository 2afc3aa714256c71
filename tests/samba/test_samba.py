"""The share of docs/recipes/sharing.md, used by Samba's own client. `make test-samba` runs it."""

import calendar
import contextlib
import os
import re

import pytest

from harness import oracle
from harness.samba import Samba
from harness.trees import plant
from harness.users import ALICE
from harness.volume import ROOT, rot, xattr

pytestmark = [pytest.mark.samba, pytest.mark.root]

MIB = 1 << 20


class Share:
    """A mount that smbd serves, and `local`, the directory that the client works in."""

    def __init__(self, volume):
        recipe = (ROOT / "docs/recipes/sharing.md").read_text()
        section, = re.findall(r"```ini\n(.*?)```", recipe, re.DOTALL)
        self.volume, self.local = volume, volume.directory / "local"
        self.server = Samba(volume.directory / "samba",
                            section.replace("/srv/data", str(volume.mnt)), ALICE)
        self.local.mkdir()

    def attempt(self, *commands):
        result = self.server.client("data", "; ".join(commands), self.local)
        return result.returncode, result.stdout + result.stderr

    def do(self, *commands):
        """smbclient's exit status tells only of the last command, and not of every kind."""
        status, output = self.attempt(*commands)
        assert status == 0 and "NT_STATUS_" not in output, output
        return output

    def put(self, name, size):
        data = oracle.noise(size, seed=f"{ascii(name)}{size}")
        (self.local / "sent").write_bytes(data)
        self.do(f'put sent "{name}"')
        return data

    def get(self, name):
        (self.local / "got").unlink(missing_ok=True)
        self.do(f'get "{name}" got')
        return (self.local / "got").read_bytes()

    def remount(self):
        self.server.close()
        self.volume.remount()
        self.server.start()

    def assert_holds(self, files):
        """These are all the files, and each had its sum before anything read it again."""
        self.server.close()
        assert self.volume.assert_clean().summary["ok"] == len(files)
        assert tree(self.volume.mnt) == files
        self.volume.assert_holds(files)


def tree(root):
    return {str(path.relative_to(root)): path.read_bytes()
            for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def share(unmounted):
    ALICE.own(unmounted.source)
    made = Share(unmounted.mount("allow_other"))
    with contextlib.closing(made.server):
        made.server.start()
        yield made


def test_the_server_has_loopback_alone(share):
    links = share.server.run("ip", "-brief", "link", "show", "up").stdout.splitlines()
    assert [line.split()[0] for line in links] == ["lo"]
    assert share.server.addresses() == ["127.0.0.1:445"]


def test_files_of_any_size_come_back_and_have_zlibs_sum(share):
    files = {f"f{size}": share.put(f"f{size}", size) for size in (0, 1, 70000, 40 * MIB + 3)}
    for name, data in files.items():
        assert xattr(share.volume.mnt / name) == oracle.crc32(data)
        assert (share.volume.source / name).stat().st_uid == ALICE.uid
    share.remount()
    assert {name: share.get(name) for name in files} == files
    assert ".crcfs" not in share.do("ls")
    share.assert_holds(files)


def test_files_and_directories_can_be_renamed_overwritten_and_deleted(share):
    share.do("mkdir old", "mkdir empty")
    moved, winner = share.put("moved", 100000), share.put("winner", 5000)
    for name in "shrunk", "grown", "loser", "deleted":
        share.put(name, 200000)
    share.remount()
    shrunk, grown = share.put("shrunk", 10), share.put("grown", 3 * MIB)
    share.do("rename moved old/file", "rename old new", "rename winner loser -f", "del deleted",
             "rmdir empty")
    assert share.get("new/file") == moved
    assert sorted(os.listdir(share.volume.mnt)) == ["grown", "loser", "new", "shrunk"]
    share.assert_holds({"new/file": moved, "loser": winner, "shrunk": shrunk, "grown": grown})


def test_a_tree_can_be_copied_in_and_out_and_removed(share):
    files = plant(share.local, {f"tree/d{i % 3}/e{i % 4}/f{i}": 7001 * i for i in range(40)})
    (share.local / "back").mkdir()
    share.do("recurse", "prompt", "mput tree", "lcd back", "mget tree")
    assert tree(share.local / "back") == files
    share.do("deltree tree/d0")
    share.assert_holds({name: data for name, data in files.items() if "/d0/" not in name})


def test_a_copy_made_by_the_server_has_its_sum(share):
    data = share.put("file", 3 * MIB + 1)
    share.do("scopy file copy")
    share.assert_holds({"file": data, "copy": data})


@pytest.mark.parametrize("name, other_case", [
    ("Read Me.txt", "READ ME.TXT"),
    ("Ärger ζώο 日本語 🎵", "äRGER ΖΏΟ 日本語 🎵"),
], ids=["ascii", "unicode"])
def test_a_name_in_another_letter_case_is_the_same_file(share, name, other_case):
    first = share.put(name, 1000)
    assert share.get(other_case) == first
    second = share.put(other_case, 2000)
    assert name in share.do("ls") and tree(share.volume.mnt) == {name: second}
    share.do(f'rename "{name}" "{other_case}"')
    share.assert_holds({other_case: second})


def test_dos_attributes_and_times_last_and_raise_no_alarm(share):
    data = share.put("file", 100000)
    share.do("utimes file 2001:02:03-04:05:06 -1 2011:12:13-14:15:16 -1", "setmode file +rhs")
    share.remount()
    info = share.do("allinfo file")
    assert re.search(r"create_time: +Sat Feb +3 04:05:06 2001", info), info
    assert re.search(r"write_time: +Tue Dec 13 14:15:16 2011", info), info
    assert "attributes: RHSA" in info
    written = calendar.timegm((2011, 12, 13, 14, 15, 16))
    assert (share.volume.source / "file").stat().st_mtime == written
    share.assert_holds({"file": data})


def test_an_alternate_stream_follows_its_file_and_leaves_the_sum_alone(share):
    data, stream = share.put("file", 100000), share.put("file:note", 1000)
    share.do("rename file renamed")
    share.remount()
    assert "stream: [:note:$DATA], 1000 bytes" in share.do("allinfo renamed")
    assert share.get("renamed:note") == stream
    share.assert_holds({"renamed": data})


@pytest.mark.parametrize("size, offset", [(1000, 500), (20 * MIB, 0), (20 * MIB, 9 * MIB + 70000),
                                          (20 * MIB, 20 * MIB - 1)])
def test_a_rotten_file_gives_an_error_and_no_wrong_byte(share, size, offset):
    data, sound = share.put("file", size), share.put("sound", 1000)
    rot(share.volume.source / "file", offset)
    share.remount()

    status, output = share.attempt("get file got")
    got = (share.local / "got").read_bytes()
    assert status != 0 and "NT_STATUS_" in output, output
    assert len(got) <= offset and data.startswith(got)
    assert share.volume.ctl("findings").findings == {"file": "corrupt"}
    assert share.get("sound") == sound
    share.assert_holds({"file": share.put("file", 5000), "sound": sound})


def test_attributes_hide_no_rot_and_deleting_ends_the_finding(share):
    share.put("file", 100000)
    rot(share.volume.source / "file", 0)
    share.do("utimes file -1 -1 2011:12:13-14:15:16 -1", "setmode file +h")
    share.put("file:note", 10)
    assert share.volume.verify().findings == {"file": "corrupt"}
    share.do("del file")
    share.assert_holds({})
