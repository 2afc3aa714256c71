"""The nightly scrub's own command line, at the priority that its unit gives it."""

import configparser
import contextlib
import os
import shlex
import subprocess
from pathlib import Path

from harness.inbox import Inbox
from harness.trees import plant
from harness.volume import BUILD, ROOT, rot, wait_until

MIB = 1 << 20
IDLE = (19, os.SCHED_IDLE, "idle")


def service_command(path, more_options=""):
    """As systemd would start it."""
    unit = configparser.RawConfigParser()
    unit.read(ROOT / "tools/install/crcfs-scrub@.service")
    service = unit["Service"]
    name, value = shlex.split(service["Environment"])[0].split("=", 1)
    line = service["ExecStart"].replace(f"${name}", f"{value} {more_options}")
    return ["nice", "-n", service["Nice"], "chrt", f"--{service['CPUSchedulingPolicy']}", "0",
            "ionice", "-c", service["IOSchedulingClass"],
            *(word.replace("@BINDIR@", str(BUILD)).replace("%f", str(path))
              for word in line.split())]


def priority(thread):
    """Raises ProcessLookupError if the thread has gone."""
    io = subprocess.run(["ionice", "-p", str(thread)], capture_output=True, text=True).stdout
    return os.getpriority(os.PRIO_PROCESS, thread), os.sched_getscheduler(thread), io.strip()


def threads(process):
    """The priority of each, and how many bytes it has read."""
    found = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            read = int((task / "io").read_text().split()[1])
            found.append((priority(int(task.name)), read))
    return found


def test_the_service_passes_on_a_sound_volume_and_fails_on_damage(either):
    plant(either.source, {"file": 100_000})
    path = either.mnt if either.daemon else either.source
    assert subprocess.run(service_command(path)).returncode == 0
    assert either.ctl("status").events[0]["verified_files"] == 1

    (either.source / "file").unlink()
    result = subprocess.run(service_command(path), capture_output=True, text=True)
    assert result.returncode == 1 and f"missing    {path}/file" in result.stdout


def test_the_service_fails_while_the_volume_is_not_mounted(unmounted):
    unmounted.verify("--init")
    result = subprocess.run(service_command(unmounted.mnt), capture_output=True, text=True)
    assert result.returncode == 2 and "mount that and its disk" in result.stderr


def test_idle_priority_reaches_the_daemons_readers_and_no_other_thread(unmounted):
    plant(unmounted.source, {"file": 64 * MIB})
    daemon = unmounted.mount().daemon
    own = priority(daemon.pid)

    def readers():
        return [level for level, read in threads(daemon) if read >= 2 * MIB]

    with subprocess.Popen(service_command(unmounted.mnt, "-j 2 --rate 4M")) as scrub:
        wait_until(lambda: len(readers()) == 2, "both readers to read")
        during = readers()
        scrub.terminate()
    assert during == [IDLE, IDLE]
    unmounted.ctl("status")
    assert {level for level, _ in threads(daemon)} == {own}


def test_an_idle_scrubs_finding_leaves_alerts_at_the_daemons_priority(unmounted):
    inbox = Inbox(unmounted.directory, then='ionice >"$0.tmp"; mv "$0.tmp" "$0.priority"')
    told = unmounted.directory / "alert.priority"
    unmounted.mount(f"alert={inbox.program}").write("file", 1000)
    rot(unmounted.source / "file", 0)
    assert subprocess.run(service_command(unmounted.mnt)).returncode == 1
    wait_until(told.exists, "the alert")
    assert told.read_text().strip() == priority(unmounted.daemon.pid)[2] != "idle"
