"""Parts of volumes.py: whether work grows faster than its job, and whom a starved scrub delays."""

import contextlib
import os
import statistics
import subprocess
import sys
import time

from harness import oracle
from harness.trees import plant
from harness.volume import BUILD, keeping_mtime
from measure import ROUNDS, TMPFS, call, new_volume, seconds, show

SMALL_SEGMENT = 4096


def timed_scrub(volume, status, *options):
    start = time.perf_counter()
    result = subprocess.run([BUILD / "crcfs-verify", "-q", *options, volume.source],
                            capture_output=True)
    assert result.returncode == status, result
    return time.perf_counter() - start


def with_links(volume, count):
    plant(volume.source, {"file": 100})
    for number in range(1, count):
        os.link(volume.source / "file", volume.source / str(number))
    return timed_scrub(volume, 0, "--init"), timed_scrub(volume, 0)


def with_bad_ranges(volume, count):
    path = volume.source / "file"
    data = plant(volume.source, {"file": 2 * count * SMALL_SEGMENT})["file"]
    timed_scrub(volume, 0, "--init", "--segment", str(SMALL_SEGMENT))
    with keeping_mtime(path), open(path, "r+b") as file:
        for offset in range(0, len(data), 2 * SMALL_SEGMENT):
            os.pwrite(file.fileno(), bytes([data[offset] ^ 1]), offset)
    return timed_scrub(volume, 1), timed_scrub(volume, 1)


def with_levels(volume, count):
    for depth in range(1, count + 1):
        (volume.source / ("d/" * depth)).mkdir()
    plant(volume.source, {"d/" * count + "file": 100})
    try:
        return timed_scrub(volume, 0, "--init"), timed_scrub(volume, 0)
    finally:
        call("rm", "-r", volume.source / "d")  # too deep for Python's recursion


def growth():
    """Each row is the time for one link, range or level, which should not grow with their count."""
    def each_costs(workload, count):
        with new_volume(TMPFS) as volume:
            return [figure / count * 1e6 for figure in workload(volume, count)]

    for workload, things, counts in [(with_links, "hard links", (20_000, 2_000)),
                                     (with_bad_ranges, "bad ranges", (4_000, 400)),
                                     (with_levels, "levels", (800, 80))]:
        rounds = [{count: each_costs(workload, count) for count in counts} for _ in range(ROUNDS)]
        for index, which in enumerate(["First", "Second"]):
            show(f"{which} scrub with many {things}, tmpfs", "microseconds for each",
                 {f"{count:,} {things}": [costs[count][index] for costs in rounds]
                  for count in counts}, min)


@contextlib.contextmanager
def running(*commands):
    programs = [subprocess.Popen(command) for command in commands]
    try:
        yield programs
    finally:
        for program in programs:
            program.kill()
            program.wait()


def starved():
    """The scrub has the service's priority, so it can lose its CPU while it holds a lock."""
    busy_loops = [[sys.executable, "-c", "while True: pass"]] * len(os.sched_getaffinity(0))

    def open_times(volume, with_scrub):
        scrub = ["chrt", "--idle", "0", "nice", "-19", "ionice", "-c3", BUILD / "crcfs-verify",
                 "-q", volume.source / "scrubbed"]
        times = []
        volume.mount()
        with running(*[scrub] * with_scrub) as scrubs:
            time.sleep(0.1)  # under the load, it might not even start
            with running(*busy_loops):
                deadline = time.monotonic() + 5
                while time.monotonic() < deadline and all(each.poll() is None for each in scrubs):
                    times.append(seconds(
                        lambda: os.close(os.open(volume.mnt / "other", os.O_RDONLY))))
                    time.sleep(0.005)
        volume.unmount()
        return max(times) * 1e3, statistics.mean(times) * 1e3

    with new_volume(TMPFS) as volume:
        content = oracle.noise(100)
        plant(volume.source, {f"scrubbed/{number // 1000}/{number}": content
                              for number in range(100_000)} | {"other": content})
        timed_scrub(volume, 0, "--init")
        beside, alone = zip(*((open_times(volume, True), open_times(volume, False))
                              for _ in range(ROUNDS)))
    for index, which in enumerate(["Slowest", "Mean"]):
        show(f"{which} open in 5 s, with a busy loop on each core", "milliseconds", {
            "beside an idle scrub": [figures[index] for figures in beside],
            "no scrub": [figures[index] for figures in alone]}, min)
