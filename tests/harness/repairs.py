"""What the tests of repair share."""

import collections
import os
import re
import shutil
import subprocess

from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import BUILD, keeping_mtime, patch

SIZE = 4 * SEGMENT + 100


def wreck(path, *segments):
    with keeping_mtime(path):
        for segment in segments:
            patch(path, segment * SEGMENT + 10, b"far more than one bit")


def record(volume, files, *options):
    files = plant(volume.source, files)
    assert volume.verify(*options).status == 0
    return files


def copy_of(volume, name="copy"):
    """It keeps symbolic links, but no hard links."""
    return shutil.copytree(volume.source, volume.directory / name, symlinks=True,
                           ignore=lambda *_: [".crcfs"])


def repaired(result):
    return {event["path"]: event for event in result.events if event["type"] == "repaired"}


def stamp(path):
    status = os.stat(path)
    return status.st_mtime_ns, status.st_mode, status.st_uid, status.st_gid


def traced_repair(volume, *args, calls="pread64"):
    """Of an unmounted volume. Returns the exit status, and the calls' results, summed by path."""
    log = volume.directory / "trace"
    result = subprocess.run(["strace", "-o", log, "-y", "-s0", "-e", f"trace={calls}",
                             BUILD / "crcfs-ctl", "repair", *args], capture_output=True,
                            env={"ASAN_OPTIONS": "detect_leaks=0"})
    totals = collections.Counter()
    for path, count in re.findall(r"^\w+\(\d+<(.*?)>.* = (\d+)$", log.read_text(), re.MULTILINE):
        totals[path] += int(count)
    return result.returncode, totals


def total_below(totals, directory):
    return sum(count for path, count in totals.items()
               if path.startswith(f"{directory}/") and "/.crcfs/" not in path)


def killed_repair(call, nth, *args, on=None):
    """Only the calls `on` one path count, if that is given."""
    return subprocess.run(["strace", "-o", os.devnull, *(["-P", on] if on else []),
                           f"--inject={call}:signal=KILL:when={nth}", BUILD / "crcfs-ctl", "repair",
                           *args], capture_output=True).returncode
