"""The NFS-Ganesha export of docs/recipes/sharing.md, used through libnfs."""

import contextlib
import ctypes
import os
import random
import subprocess

import pytest

from harness import oracle
from harness.nfs import Client, Ganesha, loopback_alone
from harness.oracle import SEGMENT
from harness.recipes import block
from harness.volume import rot, xattr

pytestmark = [pytest.mark.recipes, pytest.mark.root]

# Over NFSv4, libnfs 4.0 cannot send a write of 4 KiB or more, to any file system.
LARGEST_WRITE = {3: 300_000, 4: 3000}


class Export:
    def __init__(self, volume, version):
        exports = block("sharing.md", "EXPORT", "conf")
        self.volume, self.version = volume, version
        self.server = Ganesha(volume.directory / "ganesha", exports.replace(
            "/srv/data", str(volume.mnt)).replace("192.0.2.0/24", "127.0.0.1"))

    def connect(self):
        return contextlib.closing(Client(self.volume.mnt, self.version))

    def put(self, client, name, size):
        """Out of order, as a client's cache may send it."""
        data, step = oracle.noise(size, seed=name), LARGEST_WRITE[self.version]
        offsets = range(0, size, step)
        with client.opened(name, os.O_WRONLY | os.O_CREAT) as handle:
            for offset in random.Random(1).sample(offsets, len(offsets)):
                client.pwrite(handle, offset, data[offset:offset + step])
            client.call("fsync", handle)
        return data

    def assert_holds(self, files):
        self.server.close()
        assert self.volume.assert_clean().summary["ok"] == len(files)
        self.volume.assert_holds(files)


@pytest.fixture(params=[3, 4], ids=["NFSv3", "NFSv4"])
def export(request, unmounted):
    unmounted.source.chmod(0o777)
    with loopback_alone():
        made = Export(unmounted.mount("allow_other"), request.param)
        with contextlib.closing(made.server):
            made.server.start()
            yield made


def test_what_a_client_writes_moves_and_cuts_has_zlibs_sum(export):
    with export.connect() as client:
        sizes = {"empty": 0, "large": 1_500_003, "cut": 100_000, "old é": 10, "gone": 10}
        files = {name: export.put(client, name, size) for name, size in sizes.items()}
        client.call("mkdir", "/folder")
        client.call("rename", "/old é", "/folder/new")
        client.call("truncate", "/cut", ctypes.c_uint64(70_000))
        client.call("unlink", "/gone")
        files |= {"folder/new": files.pop("old é"), "cut": files["cut"][:70_000]}
        del files["gone"]
        for name, data in files.items():
            assert xattr(export.volume.mnt / name) == oracle.crc32(data)
            assert client.read(name) == data
    listing = subprocess.check_output(
        ["nfs-ls", f"nfs://127.0.0.1{export.volume.mnt}?version={export.version}"], text=True)
    assert "large" in listing and ".crcfs" not in listing
    export.assert_holds(files)


def test_a_rotten_segment_gives_an_error_until_it_can_be_healed(export):
    data = export.volume.write("file", 10 * SEGMENT)
    copy = export.volume.directory / "mirror"
    copy.mkdir()
    (copy / "file").write_bytes(data)
    rot(export.volume.source / "file", 5 * SEGMENT)
    with export.connect() as client:
        with client.opened("file") as handle:
            with pytest.raises(OSError):
                client.pread(handle, 5 * SEGMENT, 4096)
            assert "ERR_IO" in (export.server.home / "log").read_text()
            assert client.pread(handle, 6 * SEGMENT, SEGMENT) == data[6 * SEGMENT:7 * SEGMENT]
        assert export.volume.ctl("findings").findings == {"file": "corrupt"}
        assert export.volume.set(f"mirror={copy}", "heal=always").status == 0
        assert client.read("file") == data
    export.assert_holds({"file": data})


@pytest.mark.parametrize("export", [3], indirect=True)  # libnfs cannot recover NFSv4's state
def test_an_open_file_outlasts_a_rename_a_remount_and_the_server(export):
    """Ganesha's handles hold the device number, which another test's mount may take meanwhile."""
    mnt, data = export.volume.mnt, export.volume.write("0", 100_000)
    (mnt / "0").chmod(0o666)
    for attempt in range(1, 10):
        device = mnt.stat().st_dev
        with export.connect() as client:
            handle = client.open(str(attempt - 1), os.O_RDWR)
        (mnt / str(attempt - 1)).rename(mnt / str(attempt))
        export.server.close()
        export.volume.remount()
        export.server.start()
        if mnt.stat().st_dev == device:
            break
    with export.connect() as client:
        assert client.pread(handle, 0, len(data)) == data
        client.pwrite(handle, len(data), b"more")
        client.call("close", handle)
    export.assert_holds({str(attempt): data + b"more"})
