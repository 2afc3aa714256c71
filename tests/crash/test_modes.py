"""A daemon that is not root gets past a file's mode without undoing a chmod through the mount."""

import itertools
import os
import shutil
import stat

import pytest

from harness.oracle import SEGMENT
from harness.users import ALICE, in_child, let_users_mount, share_programs
from harness.volume import BUILD, rot
from overlap import overlapping
from shim import CHANGE, FILES, LOOK

pytestmark = pytest.mark.root


@pytest.fixture
def as_alice(scratch, volumes, memory, shim, monkeypatch):
    """Runs scenario(volume) as Alice, on a mount of her own that is under the shim."""
    def run(scenario):
        let_users_mount(scratch)
        ALICE.become()
        try:
            scenario(volume.mount("nopoll", env=shim.env))
        finally:
            volume.close()

    volume = volumes(source=memory / "source")
    share_programs(scratch, monkeypatch)
    shutil.copy(BUILD / "tests/shim.so", scratch / "bin")
    shim.env["LD_LIBRARY_PATH"] += f"{os.pathsep}{scratch}/bin"
    shim.hurry = 0
    ALICE.own(volume.directory, volume.source, volume.mnt, shim.env["SHIM_CONTROL"])
    return lambda scenario: in_child(run, scenario)


def assert_chmod_stands(volume, shim, prepare, action, old, new):
    """
    A chmod begins at each call of `action` in turn. It reaches the store at the worst time: when
    the daemon has changed the mode for its own ends, if it ever does.
    """
    def mode():
        return stat.S_IMODE((volume.source / "file").stat().st_mode)

    calls = LOOK | CHANGE | FILES
    for nth in itertools.count(1):
        prepare()
        os.chmod(volume.mnt / "file", old)
        with overlapping(shim) as request:
            acting, chmod = request(action), request(os.chmod, volume.mnt / "file", new)
            is_last = not acting.run_to(calls, nth) or mode() != old
            chmod.run_to(CHANGE | FILES, may_block=True)
            while mode() == old and acting.run_to(calls, may_block=True):
                pass
            chmod.run()
        chmod.result()
        assert oct(mode()) == oct(new)
        acting.result()
        if is_last:
            return


def test_opening_a_file_that_may_not_be_read_undoes_no_chmod(as_alice, shim):
    def scenario(volume):
        def open_to_write():
            os.close(os.open(volume.mnt / "file", os.O_WRONLY))

        volume.write("file", 1000)
        assert_chmod_stands(volume, shim, lambda: None, open_to_write, 0o200, 0o220)

    as_alice(scenario)


def test_repairing_a_file_that_may_not_be_written_undoes_no_chmod(as_alice, shim):
    def scenario(volume):
        def damage():
            os.chmod(volume.mnt / "file", 0o644)
            rot(volume.source / "file", 0)
            assert volume.verify().findings == {"file": "corrupt"}

        def repair():
            assert volume.ctl("repair").status == 0

        data = volume.write("file", SEGMENT)
        assert_chmod_stands(volume, shim, damage, repair, 0o444, 0o440)
        assert (volume.mnt / "file").read_bytes() == data

    as_alice(scenario)
