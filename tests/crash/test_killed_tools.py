"""A tool that works on a catalog's files is killed at each call that changes one."""

import itertools
import os
import subprocess

import pytest

from harness.catalogs import backups, ctl, make_older
from harness.trees import plant
from harness.volume import BUILD, report, wait_until
from shim import ANYWHERE, CHANGE, STOP, SYNC, WRITE

pytestmark = pytest.mark.root

ANY_CHANGE = WRITE | CHANGE | SYNC | ANYWHERE


@pytest.fixture
def saved(volumes, memory):
    volume = volumes(source=memory / "source")
    plant(volume.source, {"a": 10})
    volume.verify("--init")
    return volume


@pytest.fixture
def temporary(shim, memory):
    (memory / "tmp").mkdir()
    shim.env["TMPDIR"] = str(memory / "tmp")
    return memory / "tmp"


def kills(shim, program, *args, kinds=CHANGE | SYNC | ANYWHERE, stride=1, before=lambda: None):
    """Yields after each kill, until the program gets to its end."""
    for nth in itertools.count(1, stride):
        before()
        shim.arm(STOP, kinds, nth)
        with subprocess.Popen([BUILD / program, *args], env=shim.env,
                              stdout=subprocess.DEVNULL) as tool:
            wait_until(lambda: shim.last_struck or tool.poll() is not None, "the call")
            tool.kill()
        shim.disarm()
        if not shim.struck:
            assert tool.returncode == 0 and nth > 3 * stride
            return
        yield nth


def rewinder(volume):
    """Puts the home back as it is now. The marker stays, or the volume would be a copy."""
    home = volume.catalog.parent
    contents = {path: path.read_bytes() for path in home.glob("catalog.db*")}

    def rewind():
        for path in home.glob("catalog.db*"):
            path.unlink()
        for path, content in contents.items():
            path.write_bytes(content)

    return rewind


def litter(*directories):
    return [path for directory in directories for path in directory.rglob(".crcfs-copy-*")]


def test_a_killed_restore_leaves_the_old_catalog_or_the_new(saved, shim, temporary):
    [backup] = backups(saved)
    saved.mount("backups=0").write("later", 10)
    saved.assert_clean()
    saved.kill()  # so the old catalog needs its WAL

    outcomes = set()
    for _ in kills(shim, "crcfs-ctl", "restore", saved.source, backup, before=rewinder(saved)):
        assert saved.catalog.exists() and not litter(saved.source)
        outcome = saved.verify("-v").states
        outcomes.add(outcome.pop("later"))
        assert outcome == {"a": "ok"}
        if "new" in outcomes:
            [replaced] = saved.catalog.parent.glob("*.replaced-*Z")
            assert ctl("check", replaced).summary["files"] == 2
    assert outcomes == {"ok", "new"} and not litter(temporary)


def test_a_killed_scrub_leaves_only_whole_backups(saved, shim):
    saved.set("backups=1")
    for _ in kills(shim, "crcfs-verify", saved.source):
        assert backups(saved) and not litter(saved.source)
        assert ctl("check", backups(saved)[-1]).status == 0
    assert len(backups(saved)) == 1


@pytest.mark.parametrize("kind", ["tmpfs", "bindfs"])
def test_what_a_killed_tool_leaves_is_removed_by_the_next(saved, shim, stores, disks, kind):
    """bindfs has no files without names."""
    place = disks(kind).path if kind == "tmpfs" else stores(kind).path
    shim.env["TMPDIR"] = str(place)
    was_left = False
    for _ in kills(shim, "crcfs-ctl", "backup", saved.source, place / "backup", kinds=ANY_CHANGE):
        was_left |= bool(litter(place))
        assert not (place / "backup").exists() or ctl("check", place / "backup").status == 0
        (place / "backup").unlink(missing_ok=True)
    assert was_left == (kind == "bindfs") and not litter(place)

    for _ in kills(shim, "crcfs-ctl", "check", place / "backup"):
        pass
    assert report("crcfs-ctl", "check", saved.source, env=shim.env).status == 0
    assert os.listdir(place) == ["backup"]


@pytest.mark.parametrize("older", [False, True])
def test_a_kill_while_the_catalog_shrinks_loses_nothing(saved, shim, older):
    plant(saved.source, {f"kept/{number}": 10 for number in range(300)})
    saved.sql("CREATE TABLE padding AS SELECT zeroblob(1500000)")
    saved.verify("--init", "--backups=0")
    if older:
        make_older(saved)
    saved.sql("DROP TABLE padding")
    large = saved.catalog.stat().st_size
    for _ in kills(shim, "crcfs-ctl", "set", saved.source, kinds=ANY_CHANGE, stride=7,
                   before=rewinder(saved)):
        assert saved.ctl("check").summary == {
            "type": "summary", "files": 301, "unverifiable": 0, "intact": True}
        assert saved.catalog.stat().st_size < large / 3
    assert saved.assert_clean().summary["ok"] == 301
