"""A tool that is stopped in the middle of a job must not harm the volume's owner."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.trees import plant
from harness.volume import BUILD, TIMEOUT, report, wait_until

MIB = 1 << 20
FILES = 10


@pytest.fixture
def large(unmounted):
    """A volume whose catalog takes many steps to copy."""
    plant(unmounted.source, {f"d0/f{number}": 10 for number in range(FILES)})
    unmounted.verify("--init")
    unmounted.sql("CREATE TABLE padding AS SELECT zeroblob(?)", 24 * MIB)
    return unmounted


@contextlib.contextmanager
def stopped_backup(volume, dest):
    """A backup that has been stopped with part of the catalog copied."""
    def copied():
        with contextlib.suppress(OSError):
            return sum(fd.stat().st_size for fd in Path(f"/proc/{tool.pid}/fd").iterdir()
                       if fd.readlink().parent == dest.parent)

    def has_stopped():
        return Path(f"/proc/{tool.pid}/stat").read_text().rsplit(")", 1)[1].split()[0] in "TZ"

    dest.parent.mkdir()
    for _ in range(20):
        with subprocess.Popen([BUILD / "crcfs-ctl", "backup", volume.source, dest],
                              stdout=subprocess.DEVNULL) as tool:
            while not copied() and tool.poll() is None:
                pass
            tool.send_signal(signal.SIGSTOP)
            try:
                wait_until(lambda: tool.returncode is not None or has_stopped(), "it to stop")
                if 0 < (copied() or 0) < 20 * MIB:
                    yield tool
                    return
            finally:
                tool.send_signal(signal.SIGCONT)
    pytest.fail("each backup ended before it could be stopped")


def assert_ends_well(tool, dest):
    tool.send_signal(signal.SIGCONT)
    assert tool.wait(TIMEOUT) == 0
    assert report("crcfs-ctl", "check", dest).summary["intact"]


def test_a_stopped_backup_does_not_let_the_wal_grow(large, scratch):
    volume, dest = large.mount(), scratch / "backups" / "catalog"
    with stopped_backup(volume, dest) as tool:
        for number in range(2500):  # each takes commits of its own
            os.rename(volume.mnt / f"d{number}", volume.mnt / f"d{number + 1}")
            assert os.path.getsize(f"{volume.catalog}-wal") < 48 * MIB
        assert_ends_well(tool, dest)
    volume.assert_clean()


def test_a_stopped_backup_does_not_hold_up_the_next(large, scratch):
    volume, dest = large.mount(), scratch / "backups" / "catalog"
    with stopped_backup(volume, dest) as tool:
        volume.write("later", 10)
        assert report("crcfs-ctl", "backup", volume.mnt, scratch / "next").status == 0
        assert report("crcfs-ctl", "check", scratch / "next").summary["files"] == FILES + 1
        assert_ends_well(tool, dest)


def test_a_stopped_backup_does_not_keep_a_scrub_from_letting_go_of_the_volume(large, scratch):
    plant(large.source, {"slow": 16 * MIB})
    with subprocess.Popen([BUILD / "crcfs-verify", "-v", "--rate", "64K", large.source],
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as scrub:
        try:
            wait_until(lambda: large.sql("SELECT 1 FROM scrub WHERE NOT ended"), "the scrub")
            with stopped_backup(large, scratch / "backups" / "catalog") as tool:
                scrub.terminate()
                scrub.communicate(timeout=TIMEOUT)
                large.mount()
                tool.send_signal(signal.SIGCONT)
                assert tool.wait(TIMEOUT) == 2
        finally:
            scrub.kill()
    assert not os.listdir(scratch / "backups")
