"""
Other projects' file system tests, each followed by a remount and a scrub.

PJDFSTEST names a built copy of pjdfstest. FSX and FSSTRESS name those programs of xfstests, unless
they are on PATH.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import oracle
from harness.volume import xattr

pytestmark = [pytest.mark.soak, pytest.mark.root]


def program(name):
    path = os.environ.get(name.upper()) or shutil.which(name)
    return path or pytest.skip(f"needs {name}, from xfstests, on PATH or in ${name.upper()}")


@pytest.fixture
def disk(disks):
    return disks("ext4", size=4 << 30, options=["nodev"])


@pytest.fixture
def shared(disk, volumes):
    return volumes(source=disk.path / "source").mount("allow_other")


def assert_same_as_source(volume):
    """Every file reads as it is on the disk, with zlib's sum of that. Returns how many."""
    volume.remount()
    count = 0
    for directory, _, names, fd in os.fwalk(volume.mnt):
        inside = Path(directory).relative_to(volume.mnt)
        for name in names:
            backing = volume.source / inside / name
            if backing.is_file() and not backing.is_symlink():
                data = backing.read_bytes()
                assert xattr(f"{directory}/{name}") == oracle.crc32(data), backing
                assert Path(directory, name).read_bytes() == data, backing
                count += 1
    assert volume.assert_clean().states == {}
    return count


def run_pjdfstest(suite, directory):
    """Returns how many checks ran, and the failures by script and number."""
    directory.mkdir()
    count, failures = 0, {}
    for script in sorted(suite.glob("tests/*/*.t")):
        output = subprocess.run(["sh", script], cwd=directory, capture_output=True, text=True)
        for verdict, number, why in re.findall(r"^(ok|not ok) (\d+)(.*)", output.stdout, re.M):
            count += 1
            if verdict != "ok":
                failures[f"{script.parent.name}/{script.name}:{number}"] = why
    return count, failures


def test_pjdfstest_fails_nothing_that_the_store_passes(disk, shared):
    suite = Path(os.environ.get("PJDFSTEST") or pytest.skip("needs pjdfstest, in $PJDFSTEST"))
    count, failures = run_pjdfstest(suite.resolve(), shared.mnt / "run")
    native_count, native_failures = run_pjdfstest(suite.resolve(), disk.path / "native")
    print(f"\npjdfstest: {len(failures)} of {count} checks fail; "
          f"on the store, {len(native_failures)} of {native_count}")
    assert count == native_count > 8000
    assert {check: why for check, why in failures.items() if check not in native_failures} == {}
    assert_same_as_source(shared)


@pytest.mark.parametrize("operations, options", [
    (1_000_000, []),
    (50_000, ["-l", "20000000", "-o", "1500000", "-c", "50"]),
    (50_000, ["-Z", "-r", "4096", "-w", "4096", "-t", "4096", "-R", "-W"]),
], ids=["mixed", "large", "direct"])
def test_fsx_reads_back_what_it_wrote(shared, scratch, operations, options):
    result = subprocess.run(
        [program("fsx"), "-q", "-S", "1", "-N", str(operations), "-P", scratch, *options,
         shared.mnt / "file"], capture_output=True, text=True)
    assert f"All {operations} operations completed A-OK" in result.stdout, result.stdout[-4000:]
    assert assert_same_as_source(shared) == 1


def test_scrubs_beside_fsstress_find_nothing(shared):
    # Its `sync` would flush every file system of the machine.
    command = [program("fsstress"), "-d", shared.mnt, "-p", "8", "-n", "10000", "-s", "1",
               "-f", "sync=0"]
    scrubs = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as stress:
        try:
            while stress.poll() is None:
                shared.assert_clean()
                scrubs += 1
        finally:
            stress.terminate()
    assert stress.returncode == 0 and scrubs > 1
    files = assert_same_as_source(shared)
    print(f"\nfsstress: {scrubs} scrubs beside it, {files} files left")
    assert files > 1000
