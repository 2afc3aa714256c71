"""One slow request holds up nothing else. Here it never ends, so no test compares times."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from harness import oracle
from harness.trees import plant
from harness.volume import cpu_seconds, wait_until
from overlap import overlapping
from shim import FILES, LOOK, WATCH

pytestmark = pytest.mark.root

TIB = 1 << 40
PATIENCE = 20  # seconds, for what takes a fraction of one


@pytest.fixture
def summing(request, volumes, memory):
    """
    A mount that has been asked for the XXH3 of 4 TiB, and then to write to that file. With the
    parameter "signalled", the program that asked has since had a signal that it handles.
    """
    volume = volumes(source=memory / "source").mount("compare", "nopoll")
    volume.write("other", 1000)
    volume.write("huge", b"")
    os.truncate(volume.mnt / "huge", 4 * TIB)
    programs = []

    def start(statement):
        """Returns when nothing but the statement is left to do."""
        code = ("import os, signal; signal.signal(signal.SIGUSR1, lambda *_: None); "
                f"fd = os.open('huge', os.O_RDWR); print(flush=True); {statement}")
        programs.append(subprocess.Popen([sys.executable, "-c", code], cwd=volume.mnt,
                                         stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        with programs[-1].stdout as ready:
            assert ready.readline()
        return programs[-1]

    try:
        asker = start("os.getxattr(fd, 'user.xxh3')")
        before = cpu_seconds(volume.daemon)
        wait_until(lambda: cpu_seconds(volume.daemon) > before + 0.1 or asker.poll() is not None,
                   "the sum to begin")
        if getattr(request, "param", None) == "signalled":
            asker.send_signal(signal.SIGUSR1)
        with contextlib.suppress(subprocess.TimeoutExpired):  # the write itself may wait
            start("os.pwrite(fd, b'x', 0)").wait(0.5)
        yield volume
    finally:
        if volume.daemon:
            volume.kill()
        for program in programs:
            program.wait()


def test_checkpoints_go_on_while_a_huge_file_is_summed_and_written(summing):
    expected = [(oracle.crc32(summing.write("other", 2000)),)]
    wait_until(lambda: summing.sql("SELECT crc32 FROM file_sums WHERE path = 'other'") == expected,
               "the new sum to reach the catalog", timeout=PATIENCE)


def test_a_scrub_ends_while_a_huge_file_is_summed_and_written(summing):
    report = summing.verify(path=summing.source / "other", timeout=PATIENCE)
    assert (report.status, report.summary["ok"]) == (0, 1)


@pytest.mark.parametrize("summing", ["undisturbed", "signalled"], indirect=True)
def test_sigterm_ends_the_daemon_while_a_huge_file_is_summed_and_written(summing):
    summing.daemon.send_signal(signal.SIGTERM)
    assert summing.daemon.wait(PATIENCE) == 0, summing.log
    summing.assert_clean()


FILES_IN_COPY = 400


@pytest.fixture
def copy(volumes, memory, shim):
    """A copy of a volume, half of whose files are linked. "a" and "b" have unrecorded links."""
    original = volumes(source=memory / "source")
    names = list(plant(original.source, {f"dir/{number}": 10 for number in range(FILES_IN_COPY)}))
    for name in names[::2]:
        os.link(original.source / name, original.source / f"{name}-link")
    plant(original.source, {name: name.encode() for name in ("a", "b", "plain")})
    assert original.verify("--init").status == 0
    for name in "ab":
        os.link(original.source / name, original.source / f"{name}-link")

    copy = volumes("copy", source=memory / "copy")
    subprocess.run(["cp", "-aT", original.source, copy.source], check=True)
    shim.hurry = 0
    return copy.mount("nopoll", env=shim.env)


def test_a_copy_is_not_searched_for_hard_links_again_at_each_mount(copy, shim):
    assert (copy.mnt / "a-link").read_bytes() == b"a"
    copy.unmount()
    plant(copy.source, {"new": b"new"})
    os.link(copy.source / "new", copy.source / "new-link")

    shim.arm(WATCH, LOOK | FILES, FILES_IN_COPY // 4)
    copy.mount(env=shim.env)
    assert (copy.mnt / "b-link").read_bytes() == b"b"
    assert (copy.mnt / "new-link").read_bytes() == b"new"
    assert not shim.struck, f"looked at files {FILES_IN_COPY // 4 - shim.countdown} times"


def test_other_files_open_while_a_copy_is_searched_for_hard_links(copy, shim):
    with overlapping(shim) as request:
        link, plain = (request((copy.mnt / name).read_bytes) for name in ("a-link", "plain"))
        link.run_to(LOOK | FILES, FILES_IN_COPY // 4)
        for _ in range(10):  # one record is bound at a time, and that much an open may wait for
            plain.run()
            if plain.go_on():
                break
            link.run_to(LOOK | FILES)
        assert plain.result(PATIENCE) == b"plain"
    assert link.result() == b"a"
