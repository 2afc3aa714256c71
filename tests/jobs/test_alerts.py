"""How a finding gets to somebody who is not watching: alerts, metrics and exit statuses."""

import json
import os
import re
import shutil
import subprocess
import time

import pytest

from harness.inbox import Inbox
from harness.oracle import SEGMENT
from harness.trees import plant
from harness.volume import fails_with, rot, run, wait_until


def has_ended(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def samples(path):
    if not shutil.which("promtool"):
        pytest.skip("needs promtool, which `make setup lint` installs")
    with open(path) as page:
        check = subprocess.run(["promtool", "check", "metrics"], stdin=page, capture_output=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")
    lines = [line.rpartition(" ") for line in path.read_text().split("\n") if line[:1] == "c"]
    return {series: float(value) for series, _, value in lines}


def test_the_mount_tells_of_a_finding_once_however_often_it_is_read(unmounted):
    inbox, name = Inbox(unmounted.directory), "$(touch x); it's\n"
    volume = unmounted.mount(f"alert=./{inbox.program.name}", cwd=unmounted.directory)
    volume.write(name, 2 * SEGMENT)
    rot(volume.source / name, SEGMENT)
    for _ in range(3):
        with fails_with():
            (volume.mnt / name).read_bytes()
    wait_until(inbox.read, "the alert")
    volume.unmount()
    assert inbox.read() == [{"type": "file", "path": name, "state": "corrupt",
                             "ranges": [{"offset": SEGMENT, "length": SEGMENT}],
                             "volume": str(volume.mnt)}]


def test_a_stuck_program_holds_up_no_read_and_is_killed_with_its_children(unmounted):
    inbox = Inbox(unmounted.directory, then='sleep 600 & echo $! >>"$0.pids"; wait')
    pids = inbox.program.with_suffix(".pids")
    volume = unmounted.mount(f"alert={inbox.program}", "alert_timeout=1s")
    for name in "first", "second":
        volume.write(name, 10)
        rot(volume.source / name, 0)
        with fails_with():
            (volume.mnt / name).read_bytes()
        wait_until(lambda: name == "second" or "was killed after" in volume.log, "the time limit")
    volume.unmount()
    assert volume.log.count("was killed after") == 2
    for pid in pids.read_text().split() if pids.exists() else []:
        wait_until(lambda: has_ended(pid), "the program's child to end")


def test_a_scrub_tells_only_of_its_new_findings(either):
    inbox = Inbox(either.directory, then="echo chatter")
    plant(either.source, dict.fromkeys(["old", "rotten", "cut", "d/gone", "good"], 100))
    assert either.verify("--alert", inbox.program).status == 0
    assert not inbox.path.exists()

    rot(either.source / "old", 0)
    either.verify()
    rot(either.source / "rotten", 0)
    os.truncate(either.source / "cut", 1)
    shutil.rmtree(either.source / "d")
    results = [either.verify("--alert", inbox.program) for _ in range(2)]
    assert results[0].status == 1 and results[0].files == results[1].files
    assert sorted((event["path"], event["state"]) for event in inbox.read()) == \
        [("cut", "modified"), ("d/gone", "missing"), ("rotten", "corrupt")]


def test_an_alert_that_fails_is_trouble(unmounted):
    plant(unmounted.source, {"f": 10})
    unmounted.verify("--init")
    rot(unmounted.source / "f", 0)
    result = unmounted.verify("--alert", "false")
    assert result.status == 3 and "exited with status 1" in result.stderr


def test_a_mount_refuses_an_alert_that_could_never_run(unmounted):
    result = run("crcfs", "-o", "alert=mail root", unmounted.source, unmounted.mnt)
    assert result.returncode == 2 and "alert: 'mail root'" in result.stderr


def test_metrics_are_valid_and_count_findings_that_were_not_rechecked(either):
    odd = os.fsdecode(b'"\\\n\xff')
    plant(either.source, {"d/bad": 100, "d/good": 50, f"{odd}/f": 7})
    either.verify()
    rot(either.source / "d/bad", 0)
    either.verify()
    page = either.directory / "nightly.prom"
    page.write_text("old")
    with open(page) as old:
        result = run("crcfs-verify", "--json", "--older-than", "1d", "--metrics", page,
                     either.source / "d", either.source / "d", either.source / odd)
        assert old.read() == "old"
    assert [json.loads(line)["type"] for line in result.stdout.splitlines()] == ["file", "summary"]

    values, labels = samples(page), f'{{scrub="nightly",path="{either.source}/d"}}'
    assert (values["crcfs_findings" + labels], values["crcfs_size_bytes" + labels]) == (1, 150)
    assert values['crcfs_scrub_exit_status{scrub="nightly"}'] == result.returncode == 1
    assert values['crcfs_scrub_checked_bytes{scrub="nightly"}'] == 0
    assert values['crcfs_scrub_files{scrub="nightly",state="corrupt"}'] == 1
    assert page.stat().st_mode & 0o777 == 0o644 and not list(page.parent.glob("*.prom.*"))


def test_metrics_say_so_when_the_volume_has_gone(unmounted):
    page = unmounted.directory / "nightly.prom"
    assert unmounted.verify("--metrics", page).status == 2
    assert samples(page)['crcfs_scrub_exit_status{scrub="nightly"}'] == 2


def test_max_age_tells_when_scrubs_have_stopped(either):
    plant(either.source, {"f": 10})
    either.verify()
    verified = int(time.time())
    assert either.ctl("status", "--max-age", "1h").status == 0
    wait_until(lambda: int(time.time()) > verified, "the next second")
    result = either.ctl("status", "--max-age", "0")
    assert result.status == 2 and "run crcfs-verify" in result.stderr


def test_history_keeps_how_each_finding_ended(volume):
    names = "restored", "accepted", "repaired", "rewritten", "deleted", "open"
    for name in names:
        volume.write(name, 10)
        rot(volume.source / name, 0)
    volume.verify()
    rot(volume.source / "restored", 0)
    volume.verify("--findings")
    volume.ctl("accept", path=volume.mnt / "accepted")
    volume.ctl("repair", path=volume.mnt / "repaired")
    volume.write("rewritten", 20)
    os.unlink(volume.mnt / "deleted")
    volume.unmount()

    assert volume.ctl("findings").states == {"open": "corrupt"}
    result = volume.ctl("findings", "--history")
    assert [(event["path"], event.get("reason", "open")) for event in result.events] == \
        list(zip(names, names))
    text = run("crcfs-ctl", "findings", "--history", volume.source / "deleted").stdout
    assert re.fullmatch(r"corrupt .*/deleted  bytes 0-9 .*; closed \S+Z: deleted\)\n", text)
