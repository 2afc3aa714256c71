"""Looking at a volume's catalog and its backups, and doing to them what a disk might."""

import contextlib
import os
import re
import shlex
import sqlite3
import subprocess

from harness.volume import BUILD, TIMEOUT, report


def ctl(*args, **options):
    return report("crcfs-ctl", *args, **options)


def backups(volume_or_directory):
    """Oldest first."""
    home = getattr(volume_or_directory, "source", None)
    directory = home / ".crcfs/backups" if home else volume_or_directory
    return sorted(directory.glob("*"), key=lambda path: path.name.split("-")[-2])


def redate(backup, day):
    """Makes it look as if it was made on that day of January 2001."""
    return backup.rename(backup.with_name(re.sub(r"\d{8}T", f"200101{day:02}T", backup.name)))


def advised(text):
    """The first command in a message that restores, as the arguments of crcfs-ctl."""
    return shlex.split(re.search(r"crcfs-ctl (restore .*?)( ; |$)", text, re.MULTILINE)[1])


def follow(text):
    subprocess.run([BUILD / "crcfs-ctl", *advised(text)], check=True, timeout=TIMEOUT)


def make_older(volume):
    """Its pages are then laid out as in a catalog from before format 5."""
    with contextlib.closing(sqlite3.connect(volume.catalog)) as db:
        db.executescript("PRAGMA auto_vacuum = NONE; VACUUM")


def flip_bit(path, offset, bit=0):
    with open(path, "r+b", buffering=0) as file:
        [byte] = os.pread(file.fileno(), 1, offset)
        os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), offset)
