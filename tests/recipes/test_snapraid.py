"""docs/recipes/snapraid.md, with SnapRAID on the disks of a mergerfs pool."""

import contextlib
import shutil

import pytest

from harness.recipes import Machine, block, contents
from harness.trees import plant

pytestmark = [pytest.mark.recipes, pytest.mark.root]

PAGE, FILM = "snapraid.md", "films/long.mkv"
SYNC = block(PAGE, "set -eu")


class Array(Machine):
    """The page's machine after its first sync. The film is on the first disk."""

    def __init__(self, volume, pool):
        self.pool, home = pool, volume.directory
        super().__init__(volume, {"/mnt/disk1": pool.branches[0], "/mnt/disk2": pool.branches[1],
                                  "/mnt/parity": home, "/var/lib": home})
        (home / "snapraid.conf").write_text(self.placed(block(PAGE, "exclude", "conf")))
        # Its test of itself, and its search for the disks' UUIDs, take longer than the work.
        self.stand_in("snapraid", f'exec "$real" -c {home}/snapraid.conf --test-skip-self '
                                  '--test-fake-uuid "$@"')
        self.files = {**plant(pool.branches[0], {FILM: 900_000, "films/notes.txt": 100}),
                      **plant(pool.branches[1], {"photos/1.jpg": 400_000})}
        (pool.branches[0] / ".crcfs").mkdir(0o700)
        volume.mount(f"db={home}/nas.db")

    def rot(self, name):
        branch = self.pool.branch_of(self.pool.path / name)
        self.pool.disks[self.pool.branches.index(branch)].rot(branch / name, 300_000)

    def snapraid(self, *arguments):
        return self.command("snapraid", *arguments)

    def assert_both_are_content(self):
        assert self.volume.verify(path=self.volume.mnt).findings == {}
        served = contents(self.volume.mnt)
        assert {name: served[name] for name in served if "snapraid" not in name} == self.files
        for command in ["diff"], ["check"]:
            result = self.snapraid(*command)
            assert result.returncode == 0, result


@pytest.fixture
def array(stores, volumes):
    pool = stores("mergerfs")
    with contextlib.closing(Array(volumes(source=pool.path), pool)) as made:
        made.succeed(block(PAGE, "crcfs-ctl rules"))
        made.succeed(SYNC)
        yield made


def test_neither_program_minds_the_others_files(array):
    for night in range(2):
        array.files[f"night{night}"] = array.volume.write(f"night{night}", 5000)
        array.succeed(SYNC)
        array.assert_both_are_content()
    listed = array.snapraid("list").stdout
    assert FILM in listed and ".crcfs" not in listed
    assert (array.volume.mnt / "snapraid.content").exists()


@pytest.mark.parametrize("name", ["new", FILM], ids=["new", "rewritten"])
def test_rot_since_the_last_sync_is_kept_out_of_the_parity(array, name):
    parity = (array.volume.directory / "snapraid.parity").read_bytes()
    array.volume.write(name, 500_000)
    array.rot(name)
    result = array.run(SYNC)
    assert result.returncode == 1 and "corrupt" in result.stdout
    assert (array.volume.directory / "snapraid.parity").read_bytes() == parity


@pytest.mark.parametrize("state", ["corrupt", "missing"])
def test_snapraid_rebuilds_what_crcfs_finds(array, state):
    if state == "corrupt":
        array.rot(FILM)
    else:
        (array.pool.branches[0] / FILM).unlink()
    assert array.volume.verify().findings == {FILM: state}
    assert array.run(SYNC).returncode == 1
    assert "Nothing to do" in array.snapraid("-e", "fix").stdout
    array.succeed(block(PAGE, "fix -f"))
    assert array.volume.ctl("findings").findings == {}
    array.assert_both_are_content()


def test_snapraid_sees_no_change_in_a_healed_file(array):
    assert array.volume.set("parity=3").status == array.volume.verify().status == 0
    array.rot(FILM)
    assert array.volume.verify().states[FILM] == "healed"
    array.assert_both_are_content()


def test_what_snapraid_finds_and_fixes_raises_no_alarm(array):
    array.rot(FILM)
    assert "Data error" in array.snapraid("-p", "full", "scrub").stderr
    array.succeed(block(PAGE, "-e fix"))
    array.assert_both_are_content()


def test_rot_that_was_synced_is_dropped_from_the_parity_after_a_repair(array):
    array.files[FILM] = array.volume.write(FILM, 500_000)
    array.rot(FILM)
    assert array.snapraid("sync").returncode == 0
    plant(array.root / "backup", array.files)
    assert array.volume.ctl("repair", "--from", array.root / "backup",
                            path=array.volume.mnt / FILM).status == 0
    assert "Data error" in array.snapraid("-p", "full", "scrub").stderr
    array.succeed(block(PAGE, "touch"))
    array.assert_both_are_content()


def test_a_dead_disk_is_rebuilt_and_what_was_not_synced_is_named(array):
    array.volume.write("films/late.mkv", 5000)
    array.volume.unmount()
    array.pool.unmount()
    shutil.rmtree(array.pool.branches[0])
    array.pool.branches[0].mkdir()
    array.pool.mount()
    array.set_fstab(f"nocreate,db={array.volume.directory}/nas.db")

    result = array.run(block(PAGE, "fix -d"))
    assert result.returncode == 1, result
    assert array.volume.ctl("findings").findings == {"films/late.mkv": "missing"}
    assert (array.volume.mnt / FILM).read_bytes() == array.files[FILM]
