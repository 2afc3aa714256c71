"""Command lines, good and bad."""

import os
import signal

import pytest

from harness.volume import is_mounted, run, xattr

PROGRAMS = ["crcfs", "crcfs-verify", "crcfs-ctl", "crcfs-sum"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_help_and_version(program):
    assert run(program, "--help").stdout.startswith(f"Usage: {program} ")
    version = run(program, "--version")
    assert version.returncode == 0 and "CPU kernel: " in version.stdout
    for arguments in [], ["--no-such-option"]:
        result = run(program, *arguments)
        assert result.returncode == 2 and "--help" in result.stderr and not result.stdout


@pytest.mark.parametrize("option, named", [
    ("segment=3K", "power of two"), ("segment=2M", "power of two"), ("segment", "needs a value"),
    ("sums=md5", "crc32c"), ("sums=crc32:", "crc32c"), ("engine=tpu", "auto, cpu or gpu"),
    ("threads=0", "threads"), ("on_error=panic", "eio"), ("outside=maybe", "refuse"),
    ("db=", "needs a value"), ("nocreate", "--init"),
    ("no_such_option", "unknown option(s): `-o no_such_option'\n")])
def test_a_bad_mount_option_is_named_and_leaves_nothing_behind(unmounted, option, named):
    result = run("crcfs", "-o", option, unmounted.source, unmounted.mnt)
    assert result.returncode == 2 and named in result.stderr
    assert os.listdir(unmounted.source) == [] and not is_mounted(unmounted.mnt)


@pytest.mark.parametrize("source, mountpoint, cause", [
    ("absent", "mnt", "No such file"), ("source", "absent", "No such file"),
    ("file", "mnt", "Not a directory"), ("source", "source/inner", "inside the source")])
def test_a_bad_path_is_named(unmounted, source, mountpoint, cause):
    (unmounted.directory / "file").touch()
    (unmounted.source / "inner").mkdir()
    result = run("crcfs", source, mountpoint, cwd=unmounted.directory)
    assert result.returncode == 2 and cause in result.stderr
    assert os.listdir(unmounted.source) == ["inner"]


@pytest.mark.parametrize("command", [
    "crcfs-verify -j 0 .", "crcfs-verify --engine x .", "crcfs-verify --segment 4K .",
    "crcfs-verify --init --segment 5K .", "crcfs-verify --init --read-only .", "crcfs-ctl bogus .",
    "crcfs-ctl status", "crcfs-ctl accept --state ok .", "crcfs-ctl status --max-age soon ."])
def test_a_bad_command_line_exits_2(scratch, command):
    result = run(*command.split(), cwd=scratch)
    assert result.returncode == 2 and "--help" in result.stderr and os.listdir(scratch) == []


def test_settings_hold_until_they_are_given_again(unmounted):
    volume = unmounted.mount("segment=8K", "sums=crc32")
    volume.write("file", b"123456789")
    volume.unmount()
    refused = run("crcfs", "-o", "segment=64K", volume.source, volume.mnt)
    assert refused.returncode == 2 and "fixed when the catalog was created" in refused.stderr
    assert xattr(volume.mount().mnt / "file", "user.crcfs.segment_size") == "8192"
    assert volume.ctl("status").events[0]["sums"] == ["crc32"]
    assert xattr(volume.remount("sums=crc32c").mnt / "file", "user.crc32c") == "e3069283"


def test_a_sum_that_was_off_for_a_while_is_never_stale(volume):
    volume.write("file", b"old")
    volume.remount("sums=crc32")
    with open(volume.mnt / "file", "r+b") as file:
        file.write(b"123456789")
    assert xattr(volume.remount("sums=crc32c").mnt / "file", "user.crc32c") == "e3069283"
    volume.assert_clean()


def test_a_signal_unmounts_cleanly_with_files_open(volume):
    fd = os.open(volume.mnt / "file", os.O_WRONLY | os.O_CREAT)
    os.write(fd, b"123456789")
    daemon, volume.daemon = volume.daemon, None
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait(60) == 0 and not is_mounted(volume.mnt)
    os.closerange(fd, fd + 1)
    assert volume.verify("-v").states == {"file": "ok"}
