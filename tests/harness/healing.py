"""What the tests of parity, mirrors and healing share."""

import os

from harness.repairs import copy_of
from harness.trees import plant
from harness.volume import keeping_mtime, patch, read_at, wait_until

MIB = 1 << 20


def protect(volume, files, *settings):
    """Plants files in a new volume, and scrubs it with these settings. Returns the contents."""
    files = plant(volume.source, files)
    assert volume.verify("--init", *(f"--{setting}" for setting in settings)).status == 0
    return files


def retag(path, offset, size=100):
    """Changes bytes and puts the mtime back, as a tag editor does. The ctime moves."""
    with keeping_mtime(path):
        patch(path, offset, bytes(byte ^ 0x5A for byte in read_at(path, offset, size)))


def mirror_of(volume, name="mirror"):
    return copy_of(volume, name)


def packs(directory):
    return sorted(directory.glob("*.pack"))


def parity_dir(volume):
    return volume.source / ".crcfs/parity"


def space(directory):
    return sum(os.stat(pack).st_blocks * 512 for pack in packs(directory))


def history(volume):
    """Of findings that have ended, as (path, state, reason)."""
    return [(event["path"], event["state"], event["reason"])
            for event in volume.ctl("findings", "--history").events if "closed" in event]


def await_parity(volume):
    wait_until(lambda: volume.status["files_without_parity"] == 0, "the mount to make parity")
