"""
Other projects' file system tests, each followed by a remount and a scrub.

PJDFSTEST names a built copy of pjdfstest. FSX and FSSTRESS name those programs of xfstests, unless
they are on PATH.
"""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.compare import assert_same_as_source

pytestmark = [pytest.mark.soak, pytest.mark.root]


def program(name):
    path = os.environ.get(name.upper()) or shutil.which(name)
    return path or pytest.skip(f"needs {name}, from xfstests, on PATH or in ${name.upper()}")


@pytest.fixture
def disk(disks):
    """In memory, where the suites' many syncs are quick."""
    return disks("ext4", 4 << 30, under=disks("tmpfs", 4 << 30).path, options=["nodev"])


@pytest.fixture
def shared(disk, volumes):
    return volumes(source=disk.path / "source").mount("allow_other")


def run_pjdfstest(suite, top):
    """Returns the line of each check, by script and number."""
    def run_script(script):
        name = f"{script.parent.name}-{script.stem}"
        (top / name).mkdir(parents=True)
        output = subprocess.run(["sh", script], cwd=top / name, capture_output=True, text=True)
        return {f"{name}:{match[1]}": match[0]
                for match in re.finditer(r"^(?:not )?ok (\d+).*", output.stdout, re.M)}

    with ThreadPoolExecutor(8) as pool:  # they sleep a lot
        results = pool.map(run_script, sorted(suite.glob("tests/*/*.t")))
    return {check: line for result in results for check, line in result.items()}


def failures(checks):
    return {check: line for check, line in checks.items() if line.startswith("not")}


def test_pjdfstest_fails_nothing_that_the_store_passes(disk, shared, scratch, monkeypatch):
    suite = Path(os.environ.get("PJDFSTEST") or pytest.skip("needs pjdfstest, in $PJDFSTEST"))

    # It asks df for the file system's type, and leaves checks out for one that it does not know.
    (scratch / "df").write_text("#!/bin/sh\necho device ext4\n")
    (scratch / "df").chmod(0o755)
    monkeypatch.setenv("PATH", f"{scratch}:{os.environ['PATH']}")

    ours, native = (run_pjdfstest(suite.resolve(), top / "run") for top in (shared.mnt, disk.path))
    print(f"\npjdfstest: {len(failures(ours))} of {len(ours)} checks fail; "
          f"on the store, {len(failures(native))}", *failures(ours).items(), sep="\n")
    assert ours.keys() == native.keys() and len(ours) > 8000
    assert failures(ours).keys() <= failures(native).keys()
    assert_same_as_source(shared)


@pytest.mark.parametrize("operations, options", [
    (1_000_000, []),
    (5000, ["-l", "20000000", "-o", "1500000", "-c", "50"]),
    (20_000, ["-Z", "-r", "4096", "-w", "4096", "-t", "4096", "-R", "-W"]),
], ids=["mixed", "large", "direct"])
def test_fsx_reads_back_what_it_wrote(shared, scratch, operations, options):
    result = subprocess.run(
        [program("fsx"), "-q", "-S", "1", "-N", str(operations), "-P", scratch, *options,
         shared.mnt / "file"], capture_output=True, text=True)
    assert f"All {operations} operations completed A-OK" in result.stdout, result.stdout[-4000:]
    assert assert_same_as_source(shared) == 1


def test_scrubs_beside_fsstress_find_nothing(shared):
    # Its `sync` would flush every file system of the machine.
    command = [program("fsstress"), "-d", shared.mnt, "-p", "8", "-n", "5000", "-s", "1",
               "-f", "sync=0"]
    scrubs = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as stress:
        try:
            while stress.poll() is None:
                result = shared.verify(timeout=None)
                assert (result.status, result.findings) == (0, {}), result
                scrubs += 1
        finally:
            stress.terminate()
    assert stress.returncode == 0 and scrubs > 1
    files = assert_same_as_source(shared)
    print(f"\nfsstress: {scrubs} scrubs beside it, {files} files left")
    assert files > 1000
