"""crcfs-verify, and the reports of crcfs-ctl, mounted and not."""

import base64
import os
import pty
import shutil
import signal
import subprocess

import pytest

from harness.oracle import SEGMENT, crc32, noise
from harness.volume import BUILD, flip, keeping_mtime, report, rot, run, xattr

ODD_NAMES = ["new\nline", "\x1b[31mred", "back\\slash", "it's \"so\"", "🐈",
             "\udcff\udcfe", "-dash", "%s$(x)"]


@pytest.fixture(params=["through the mount", "by the source", "unmounted"])
def place(request, volume):
    """A volume with four files, and one of the ways to name it."""
    for name, size in {"a": 10, "dir/b": 3 * SEGMENT, "dir/sub/c": 3_000_000, "empty": 0}.items():
        volume.write(name, size)
    if request.param == "unmounted":
        volume.unmount()
    return volume.mnt if request.param == "through the mount" else volume.source


def test_a_clean_volume_exits_0_with_one_summary(volume, place):
    result = volume.verify(path=place)
    assert (result.status, result.files, result.stderr) == (0, {}, "")
    assert {key: result.summary[key] for key in ("files", "ok", "bytes", "complete")} == {
        "files": 4, "ok": 4, "bytes": 10 + 3 * SEGMENT + 3_000_000, "complete": True}
    assert result.summary["cpu_bytes"] + result.summary["gpu_bytes"] == result.summary["bytes"]
    quiet = run("crcfs-verify", "-q", place)
    assert quiet.stdout + quiet.stderr == ""
    assert set(volume.verify("-v", path=place).states.values()) == {"ok"}


def test_damage_is_named_with_its_ranges_on_every_run(volume, place):
    for offset in SEGMENT, 2 * SEGMENT, 2_999_999:
        rot(volume.source / "dir/sub/c", offset)
    for options in [], ["-j", "1"], ["--cached"]:
        result = volume.verify(*options, path=place)
        assert (result.status, result.states) == (1, {"dir/sub/c": "corrupt"})
        assert result.ranges("dir/sub/c") == [(SEGMENT, 2 * SEGMENT),
                                              (45 * SEGMENT, 3_000_000 % SEGMENT)]
    text = run("crcfs-verify", "-q", place)
    assert text.returncode == 1
    assert f"{place}/dir/sub/c  bytes 65536-196607, 2949120-2999999" in text.stdout


def test_a_path_limits_the_scrub_and_its_exit_status(volume, place):
    rot(volume.source / "a", 0)
    assert volume.verify(path=place / "a").status == 1
    result = volume.verify("-v", path=place / "dir")
    assert (result.status, set(result.files)) == (0, {"dir/b", "dir/sub/c"})
    assert report("crcfs-verify", place / "dir", place / "dir/b", place / "a").summary["files"] == 3


def test_a_path_that_matches_nothing_exits_2(volume, place):
    result = volume.verify(path=place / "dir/nothing")
    assert result.status == 2 and "nothing was checked" in result.stderr
    rot(volume.source / "a", 0)
    assert report("crcfs-verify", place / "a", place / "nothing").status == 3


def test_each_file_of_a_vanished_folder_is_missing(volume, place):
    shutil.rmtree(volume.source / "dir")
    assert volume.verify(path=volume.source / "dir/b").findings == {"dir/b": "missing"}
    for _ in range(2):
        result = volume.verify(path=place)
        assert (result.status, result.states) == (1, {"dir/b": "missing", "dir/sub/c": "missing"})
    assert volume.ctl("accept", path=volume.source / "dir").status == 0
    assert volume.assert_clean().summary["files"] == 2


def test_status_and_findings_report_without_reading(volume, place):
    assert volume.ctl("status", path=place).events[0]["last_scrub"] is None
    flip(volume.source / "dir/b", 0)
    assert volume.ctl("findings", path=place).status == 0
    volume.verify(path=place)
    result = volume.ctl("status", path=place)
    [status] = result.events
    assert result.status == 1 and status["last_scrub"]["complete"]
    counts = {"files": 4, "summed_files": 4, "verified_files": 3, "findings": 1}
    assert {key: status[key] for key in counts} == counts
    assert volume.ctl("status", path=place / "dir/sub").status == 0
    assert volume.ctl("findings", path=place).findings == {"dir/b": "modified"}
    assert run("crcfs-ctl", "findings", "-0", place).stdout == f"{place}/dir/b\0"
    assert "Findings    1" in run("crcfs-ctl", "status", place).stdout


def test_init_records_a_directory_without_mounting_it(unmounted):
    (unmounted.source / "file").write_bytes(noise(10_000))
    refused = unmounted.verify()
    assert refused.status == 2 and "--init" in refused.stderr
    assert os.listdir(unmounted.source) == ["file"]

    result = unmounted.verify("--init", "--segment", "4K", "--sums", "crc32")
    assert (result.status, result.states) == (0, {"file": "new"})
    assert unmounted.verify("--init").summary["ok"] == 1
    assert unmounted.sql("SELECT * FROM file_sums") == [("file", 10_000, crc32(noise(10_000)))]
    rot(unmounted.source / "file", 5000)
    assert unmounted.verify().ranges("file") == [(4096, 4096)]


def test_a_scrub_notes_the_time_and_leaves_the_file_alone(volume):
    volume.write("file", 100)
    os.utime(volume.mnt / "file", (1, 2))
    before = (volume.source / "file").stat()
    volume.assert_clean()
    after = (volume.source / "file").stat()
    assert (after.st_atime, after.st_mtime, after.st_ctime_ns) == (1, 2, before.st_ctime_ns)
    assert xattr(volume.mnt / "file", "user.crcfs.verified").endswith("Z")


def test_a_rewrite_through_the_mount_that_restores_the_mtime_is_ok(volume):
    volume.write("file", b"before")
    volume.assert_clean()
    with keeping_mtime(volume.mnt / "file"):
        volume.write("file", b"after!")
    volume.assert_holds({"file": b"after!"})


@pytest.mark.parametrize("made", ["mnt", "source"])
def test_hard_links_are_read_once_and_a_finding_lists_them_all(volume, made):
    volume.write("0", SEGMENT)
    for name in "123456789":
        os.link(getattr(volume, made) / "0", getattr(volume, made) / name)
    assert volume.assert_clean().summary["bytes"] == SEGMENT
    rot(volume.source / "5", 0)
    [event] = volume.verify().files.values()
    assert sorted(item["path"] for item in [event, *event["links"]]) == list("0123456789")


def test_odd_names_are_exact_in_json_and_harmless_in_text(volume):
    for name in ODD_NAMES:
        volume.write(f"{name}/{name}", b"content")
        rot(volume.source / name / name, 0)
    paths = sorted(os.fsencode(f"{name}/{name}") for name in ODD_NAMES)
    assert paths == sorted(
        base64.b64decode(event["path_base64"]) if "path_base64" in event else event["path"].encode()
        for event in volume.verify().files.values())

    lines = run("crcfs-verify", ".", cwd=volume.mnt, errors="strict").stdout.splitlines()
    words = [line[11:].split("  bytes")[0] for line in lines if line.startswith("corrupt")]
    assert "\x1b" not in "".join(lines) + volume.log and len(words) == len(ODD_NAMES)
    subprocess.run(["bash", "-c", f"'{BUILD}/crcfs-ctl' accept {' '.join(words)}"],
                   cwd=volume.mnt, check=True)
    volume.assert_clean()
    volume.unmount()
    assert paths == sorted(path for path, in volume.sql(
        "SELECT CAST(path AS BLOB) FROM file_sums WHERE typeof(path) = 'text'"))


def test_a_nested_volume_is_left_to_its_own_scrub(volumes):
    outer = volumes("outer")
    inner = volumes("inner", source=outer.source / "inner")
    (inner.source / "file").write_bytes(b"inner")
    assert inner.verify("--init").status == 0
    result = outer.verify("--init")
    assert result.summary["files"] == 0 and "volume of its own" in result.stderr
    both = report("crcfs-verify", "-v", outer.source, inner.source)
    assert both.files["file"]["volume"] == str(inner.source) and both.summary["files"] == 1


def test_reading_a_nested_volume_does_not_make_it_ours_but_copying_it_in_does(volume, volumes):
    inner = volumes("inner", source=volume.source / "inner")
    (inner.source / ".crcfs").mkdir()
    inner.mount().write("file", b"inner")
    inner.unmount()
    subprocess.run(["cp", "-a", volume.mnt / "inner", volume.mnt / "copy"], check=True)
    inner.mount().write("file", b"changed")
    inner.unmount()
    rot(volume.source / "copy/file", 0)
    assert volume.verify().findings == {"copy/file": "corrupt"}


def test_a_terminal_gets_a_progress_bar(volume):
    volume.write("file", 4 << 20)
    master, slave = pty.openpty()
    command = [BUILD / "crcfs-verify", "--rate", "4M", "-j", "1", volume.mnt]
    with subprocess.Popen(command, stdout=slave, stderr=slave) as scrub:
        os.close(slave)
        shown = b""
        while b"Checked" not in shown:
            shown += os.read(master, 4096)
    os.close(master)
    assert scrub.returncode == 0 and b"%" in shown and b"B/s" in shown and b" left" in shown


@pytest.mark.parametrize("stop", ["signal, mounted", "signal, unmounted", "unmount"])
def test_a_scrub_that_is_stopped_says_so_and_exits_2(volume, stop):
    volume.write("a", 10)
    volume.write("b", 8 << 20)
    if stop == "signal, unmounted":
        volume.unmount()
    command = [BUILD / "crcfs-verify", "-v", "-j", "1", "--rate", "64K",
               volume.source / "a", volume.source / "b"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as scrub:
        assert scrub.stdout.readline().startswith("ok")
        assert volume.ctl("status").status == 0
        volume.unmount() if stop == "unmount" else scrub.send_signal(signal.SIGINT)
        assert "Stopped after" in scrub.stdout.read()
    assert scrub.returncode == 2
    assert volume.ctl("status").events[0]["verified_files"] == 1


def test_a_cached_scrub_has_as_many_readers_as_the_process_has_cores(unmounted, scratch):
    def threads_started(cores):
        subprocess.run(["strace", "-fo", scratch / "trace", "-e", "trace=clone,clone3",
                        BUILD / "crcfs-verify", "--cached", "--engine", "cpu", *cores,
                        unmounted.source], env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},
                       preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
                       check=True, capture_output=True)
        return (scratch / "trace").read_text().count("CLONE_THREAD")

    (unmounted.source / "file").write_bytes(b"data")
    unmounted.verify("--init")
    assert threads_started([]) == threads_started(["-j", "1"]) < threads_started(["-j", "2"])
