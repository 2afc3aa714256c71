"""Changes to different directories overlap, and nobody sees one half done."""

import itertools
import os
import stat
import subprocess

import pytest

from harness import oracle
from harness.volume import fails_with, rot
from overlap import overlapping
from shim import ANY_CALL, CHANGE, FILES, LOOK

pytestmark = pytest.mark.root

PATIENCE = 20  # seconds, for what takes a fraction of one
OLD, OTHER, NEW = (oracle.noise(1000, seed=seed) for seed in range(3))

# What each does in a directory that holds "file" and "other", and the files that it leaves.
CHANGES = {
    "create": (lambda at: (at / "new").write_bytes(NEW), {"file": OLD, "other": OTHER, "new": NEW}),
    "mkdir": (lambda at: (at / "new").mkdir(), {"file": OLD, "other": OTHER}),
    "unlink": (lambda at: (at / "file").unlink(), {"other": OTHER}),
    "rename": (lambda at: (at / "file").rename(at / "new"), {"new": OLD, "other": OTHER}),
    "replace": (lambda at: (at / "file").rename(at / "other"), {"other": OLD}),
}
each_change = pytest.mark.parametrize("change", CHANGES)


@pytest.fixture
def quiet(volumes, memory, shim):
    shim.hurry = 0
    return volumes(source=memory / "source").mount("nopoll", env=shim.env)


def furnish(volume, shim, *directories):
    """Their files' records are durable afterwards, and the kernel knows of none."""
    for directory in directories:
        volume.write(f"{directory}/file", OLD)
        volume.write(f"{directory}/other", OTHER)
    volume.unmount()
    volume.mount(*volume.options, env=shim.env)
    return [volume.mnt / directory for directory in directories]


def assert_recorded(volume, expected):
    """Before anything reads them, so that sums which were lost cannot be learnt again."""
    volume.unmount()
    recorded = dict(volume.sql("SELECT path, crc32 FROM file_sums"))
    assert recorded == {f"{directory}/{name}": oracle.crc32(data)
                        for directory, files in expected.items() for name, data in files.items()}
    assert set(volume.assert_clean().states.values()) <= {"ok"}


@each_change
def test_a_change_that_waits_for_the_disk_holds_up_none_in_other_directories(quiet, shim, change):
    slow, *others = furnish(quiet, shim, "slow", *CHANGES)
    with overlapping(shim) as request:
        held = request(CHANGES[change][0], slow)
        assert held.run_to(CHANGE | FILES)
        rest = request(lambda: [CHANGES[at.name][0](at) for at in others]
                       and (others[0] / "other").read_bytes())
        rest.go_on()
        assert rest.result(PATIENCE) == OTHER
    held.result()
    assert_recorded(quiet, {"slow": CHANGES[change][1],
                            **{name: files for name, (_, files) in CHANGES.items()}})


def each_moment(volume, shim, change, meanwhile):
    """Runs `meanwhile` beside the change, at each of its calls. Yields the directory each time."""
    for nth in itertools.count(1):
        [directory] = furnish(volume, shim, f"{nth}/below")
        (directory / "file").stat()
        with overlapping(shim) as request:
            changing, other = request(CHANGES[change][0], directory), request(meanwhile, directory)
            held = changing.run_to(ANY_CALL | FILES, nth)
            other.run()
        yield nth, changing, other
        if not held:
            assert nth > 2
            return


@each_change
def test_a_scrub_at_any_moment_of_a_change_finds_nothing(quiet, shim, change):
    expected = {}
    for nth, changing, scrub in each_moment(quiet, shim, change, lambda _: quiet.verify()):
        changing.result()
        assert (scrub.result().status, scrub.result().findings) == (0, {})
        expected[f"{nth}/below"] = CHANGES[change][1]
    assert quiet.ctl("findings", "--history").files == {}
    assert_recorded(quiet, expected)


@each_change
def test_a_directory_can_be_renamed_while_a_change_below_it_is_on_the_disk(quiet, shim, change):
    [below] = furnish(quiet, shim, "top/below")
    with overlapping(shim) as request:
        changing = request(CHANGES[change][0], below)
        assert changing.run_to(CHANGE | FILES)
        moving = request(os.rename, quiet.mnt / "top", quiet.mnt / "moved")
        moving.run()
    changing.result()
    moving.result()
    assert_recorded(quiet, {"moved/below": CHANGES[change][1]})


def test_a_rotten_file_that_is_opened_as_it_is_renamed_keeps_its_sums(quiet, shim):
    for nth in itertools.count(1):
        source, target = furnish(quiet, shim, f"{nth}/from", f"{nth}/to")
        rot(quiet.source / f"{nth}/from/file", 0)
        pin = os.open(source / "file", os.O_PATH)
        with overlapping(shim) as request:
            moving = request(os.rename, source / "file", target / "new")
            reading = request(subprocess.run, ["cat", f"/proc/{os.getpid()}/fd/{pin}"])
            held = moving.run_to(LOOK | FILES, nth)
            reading.run()
        os.close(pin)
        moving.result()
        assert reading.result().returncode == 1
        with fails_with():
            (target / "new").read_bytes()
        if not held:
            break
    assert quiet.verify().findings == {f"{n}/to/new": "corrupt" for n in range(1, nth + 1)}


def test_files_that_are_made_at_once_each_get_their_own_umask(quiet, shim):
    def make(directory, umask):
        subprocess.run(["touch", directory / "new"], umask=umask, check=True)
        return stat.S_IMODE((directory / "new").stat().st_mode)

    first, second = furnish(quiet, shim, "first", "second")
    with overlapping(shim) as request:
        private, public = request(make, first, 0o077), request(make, second, 0o002)
        assert private.run_to(CHANGE | FILES) and public.run_to(CHANGE | FILES)
        private.run()
    assert (private.result(), public.result()) == (0o600, 0o664)


def test_a_file_is_found_elsewhere_while_its_old_name_is_being_taken(quiet, shim):
    old, new = furnish(quiet, shim, "old", "new")
    (quiet.source / "old/file").rename(quiet.source / "new/moved")
    with overlapping(shim) as request:
        making = request((old / "file").write_bytes, NEW)
        reading = request((new / "moved").read_bytes)
        assert making.run_to(CHANGE | FILES) and making.run_to(LOOK | FILES)
        reading.run()
    assert (making.result(), reading.result()) == (len(NEW), OLD)
    quiet.unmount()
    assert quiet.sql("SELECT id FROM record WHERE id NOT IN (SELECT record FROM entry)") == []
    quiet.assert_clean()
