"""Whoever has to wait says so, and the first SIGTERM stops a tool that waits for its pipe."""

import contextlib
import fcntl
import os
import subprocess
from pathlib import Path

import pytest

from harness.oracle import crc32
from harness.trees import plant
from harness.volume import BUILD, TIMEOUT, is_asleep, is_mounted, rot, run, wait_until

FILES = {f"dir/file-{number}": 10 for number in range(40)}

COMMANDS = [
    "crcfs-verify -v {source}",
    "crcfs-verify -v --json -j 4 {source}",
    "crcfs-verify -v --manifest {manifest} {source}",
    "crcfs-verify {source}/absent",
    "crcfs-ctl status {source}",
    "crcfs-ctl findings {source}",
    "crcfs-ctl export {source}",
    "crcfs-ctl audit {source}",
    "crcfs-ctl import -v {source} {manifest}",
    "crcfs-ctl repair --dry-run {source}",
    "crcfs-ctl backup {source} {directory}/backup",
    "crcfs-ctl check {source}",
    "crcfs-sum -c {manifest}",
    "crcfs-sum -r {source}/dir",
]


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen([BUILD / command[0], *command[1:]], **options) as tool:
        try:
            yield tool
        finally:
            tool.kill()


@contextlib.contextmanager
def full_pipe():
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    yield writer
    os.close(reader)
    os.close(writer)


def await_sleep(tool, *calls):
    def is_in_call():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return any(call in (task / "wchan").read_text() for call in calls
                       for task in Path(f"/proc/{tool.pid}/task").iterdir()) and is_asleep(tool)

    wait_until(lambda: tool.poll() is not None or is_in_call(), f"{tool.args} to block")
    assert tool.poll() is None, tool.args


@pytest.fixture
def damaged(either):
    plant(either.source, FILES)
    either.verify()
    (either.directory / "list.sfv").write_text(run("crcfs-ctl", "export", either.source).stdout)
    rot(either.source / "dir/file-0", 0)
    either.verify()
    return either


@pytest.mark.parametrize("command", COMMANDS)
def test_the_first_sigterm_stops_a_tool_whose_output_nobody_reads(damaged, command):
    words = command.format(source=damaged.source, directory=damaged.directory,
                           manifest=damaged.directory / "list.sfv").split()
    with full_pipe() as pipe, started(words, stdout=pipe, stderr=pipe, cwd=damaged.source) as tool:
        await_sleep(tool, "poll", "pipe_write")
        tool.terminate()
        assert tool.wait(TIMEOUT) in ((-15,) if "-r" in words else (2, 3))
    after = damaged.verify()
    assert (after.findings, after.stderr) == ({"dir/file-0": "corrupt"}, "")


@pytest.mark.parametrize("command", ["audit", "export"])
def test_a_stopped_tool_says_why_its_output_is_short(damaged, command):
    words = ["crcfs-ctl", command, damaged.source]
    with full_pipe() as pipe, started(words, stdout=pipe, stderr=subprocess.PIPE) as tool:
        await_sleep(tool, "poll", "pipe_write")
        tool.terminate()
        assert b"standard output: stopped before" in tool.communicate(timeout=TIMEOUT)[1]


@pytest.mark.parametrize("command", ["crcfs-ctl import . -", "crcfs-verify --manifest - .",
                                     "crcfs-sum -c -"])
def test_the_first_sigterm_stops_a_tool_whose_input_stalls(either, command):
    plant(either.source, {"file": b"content"})
    with started(command.split(), stdin=subprocess.PIPE, cwd=either.source) as tool:
        tool.stdin.write(f"file {crc32(b'content')}\n".encode() * 300 + b"file 1234")
        tool.stdin.flush()
        await_sleep(tool, "pipe_read")
        tool.terminate()
        assert tool.wait(TIMEOUT) in (2, -15)
    either.assert_clean()


def test_a_mount_says_that_it_waits_for_a_scrub(unmounted):
    plant(unmounted.source, {"slow": 16 << 20})
    unmounted.verify("--init", "--no-scan")
    with started(["crcfs-verify", "--rate", "64K", unmounted.source]) as scrub:
        wait_until(lambda: unmounted.sql("SELECT 1 FROM scrub WHERE NOT ended"), "the scrub")
        unmounted.start()
        wait_until(lambda: "waiting" in unmounted.log, "the message")
        scrub.terminate()
        wait_until(lambda: is_mounted(unmounted.mnt), "the mount")
    assert unmounted.log.count(f"for process {scrub.pid} to finish") == 1


def test_a_mount_says_that_it_waits_for_an_owner_that_does_not_answer(unmounted):
    unmounted.verify("--init")
    with open(unmounted.source / ".crcfs/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        unmounted.start()
        wait_until(lambda: "waiting for another process" in unmounted.log, "the message")
    wait_until(lambda: is_mounted(unmounted.mnt), "the mount")
