"""A run of quick requests sets the daemon polling, with all but one of its threads standing by."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time

import pytest

from harness.volume import TIMEOUT, io_count, is_asleep, is_mounted, wait_until

PR_CAPBSET_DROP, CAP_SYS_NICE = 24, 23
RUN = "import os, sys\nfor _ in range(2000): os.statvfs(sys.argv[1])\n"


@pytest.fixture
def client():
    """Starts a program that makes a run of requests, and then goes straight on to `script`."""
    started = []

    def start(path, script):
        command = [sys.executable, "-c", f"{RUN}print(flush=True)\n{script}", path]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.stdout.close()


@pytest.mark.parametrize("options", [(), ("nopoll",)])
def test_an_endless_request_after_a_run_holds_up_no_other(unmounted, client, options):
    volume = unmounted.mount("compare", *options)
    volume.write("small", b"123456789")
    volume.write("huge", b"")
    os.truncate(volume.mnt / "huge", 8 << 40)  # XXH3 has to go through all of it

    for _ in range(5):
        before = io_count(volume.daemon, "rchar")
        asker = client(volume.mnt / "huge", "os.getxattr(sys.argv[1], 'user.xxh3')")
        wait_until(lambda: io_count(volume.daemon, "rchar") > before + (10 << 20),
                   "the read to begin")
        other = subprocess.Popen(["getfattr", "-n", "user.crc32", volume.mnt / "small"],
                                 stdout=subprocess.PIPE)
        assert b"cbf43926" in other.communicate(timeout=30)[0]
        asker.kill()
        asker.wait(TIMEOUT)


def test_every_thread_goes_to_sleep_after_a_run(volume, client):
    def rests():
        before = volume.context_switches
        time.sleep(0.3)
        return volume.context_switches == before and is_asleep(volume.daemon)

    assert client(volume.mnt, "").wait(TIMEOUT) == 0
    wait_until(rests, "the daemon to rest", timeout=15)


def test_a_signal_in_the_midst_of_a_run_unmounts_cleanly(unmounted, client):
    for _ in range(5):
        volume = unmounted.mount()
        overlapping = [client(volume.mnt, RUN) for _ in range(4)]  # so that there are many threads
        assert [process.wait(TIMEOUT) for process in overlapping] == [0] * 4
        endless = client(volume.mnt, "while True: os.statvfs(sys.argv[1])")
        volume.daemon.send_signal(signal.SIGTERM)
        assert volume.daemon.wait(30) == 0 and not is_mounted(volume.mnt), volume.log
        volume.daemon = None
        endless.kill()


@pytest.mark.root
@pytest.mark.parametrize("niceness", [-20, 0, 10])
@pytest.mark.parametrize("may_be_less_nice", [True, False])
def test_a_run_leaves_every_thread_its_priority_and_its_cores(unmounted, client, niceness,
                                                              may_be_less_nice):
    def restrict():
        os.setpriority(os.PRIO_PROCESS, 0, niceness)
        assert may_be_less_nice or ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_SYS_NICE) == 0

    def is_as_it_began():
        with contextlib.suppress(ProcessLookupError):
            threads = map(int, os.listdir(f"/proc/{volume.daemon.pid}/task"))
            return all((os.sched_getscheduler(thread), os.getpriority(os.PRIO_PROCESS, thread),
                        os.sched_getaffinity(thread))
                       == (os.SCHED_OTHER, niceness, os.sched_getaffinity(0)) for thread in threads)

    volume = unmounted.mount(preexec_fn=restrict)
    assert client(volume.mnt, RUN).wait(TIMEOUT) == 0
    wait_until(is_as_it_began, "every thread to be as it was", timeout=15)
