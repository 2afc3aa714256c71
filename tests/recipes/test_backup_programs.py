"""docs/recipes/restic-borg.md, with both programs."""

import contextlib
import os

import pytest

from harness.recipes import Machine, block, contents
from harness.trees import plant
from harness.volume import io_count

pytestmark = [pytest.mark.recipes, pytest.mark.root]

PAGE, FILM, SIZE = "restic-borg.md", "films/long.mkv", 3_000_000


class Backups(Machine):
    """Each method runs a block of the page. A subclass has the words that tell which."""

    def __init__(self, volume, disk):
        super().__init__(volume, {"/root/backup-password": volume.directory / "password"})
        self.disk = disk
        self.files = plant(volume.mount().mnt, {FILM: SIZE, "papers/tax é.pdf": 5000})
        os.setxattr(volume.mnt / FILM, "user.title", b"Long")
        # borg always reads the newest file again, in case it changed within one tick of the clock.
        self.files |= plant(volume.mnt, {"notes.txt": 100})
        self.exports = block(PAGE, self.INIT).splitlines(keepends=True)[0]
        self.succeed(block(PAGE, "urandom"))
        self.succeed(block(PAGE, self.INIT))

    def night(self):
        return self.run(block(PAGE, self.NIGHT))

    def mend(self):
        return self.run(self.exports + block(PAGE, self.MEND))

    def restore_all(self):
        """Returns what the check of it said, and where the files now are."""
        result = self.run(self.exports + block(PAGE, self.RESTORE))
        return result, self.root / "mnt/new" / self.volume.mnt.relative_to("/")

    def count(self):
        return len(self.succeed(self.exports + self.LIST).stdout.splitlines())

    def rot(self, name):
        self.volume.unmount()
        self.disk.rot(self.volume.source / name, 2_000_000)
        self.volume.mount()


class Restic(Backups):
    INIT, NIGHT, MEND, RESTORE = "restic init", "restic backup", "--include", "--target /mnt/new"
    LIST, INCOMPLETE = "restic list -q snapshots", 3


class Borg(Backups):
    INIT, NIGHT, MEND, RESTORE = "borg init", "borg create", "cd /var/tmp", "cd /mnt/new"
    LIST, INCOMPLETE = "borg list --short", 1


@pytest.fixture(params=[Restic, Borg], ids=["restic", "borg"])
def backups(request, disks, volumes):
    disk = disks("ext4")
    with contextlib.closing(request.param(volumes(source=disk.path / "source"), disk)) as made:
        result = made.night()
        assert result.returncode == 0, result
        yield made


def test_rot_in_a_file_that_is_backed_up_stays_out_and_is_mended(backups):
    """That it stays out shows that the program knew the file again after a remount."""
    backups.rot(FILM)
    assert backups.night().returncode == 0
    assert io_count(backups.volume.daemon, "rchar") < SIZE
    assert backups.volume.verify().findings == {FILM: "corrupt"}
    assert backups.night().returncode == 1
    assert backups.count() > 1, "the day's earlier backup was pruned"

    result = backups.mend()
    assert result.returncode == 0 and "repaired" in result.stdout, result
    backups.volume.assert_holds(backups.files)


def test_rot_in_a_new_file_fails_the_backup_and_is_left_out(backups):
    backups.volume.write("new.mkv", SIZE)
    backups.rot("new.mkv")
    result = backups.night()
    assert result.returncode == backups.INCOMPLETE
    assert "new.mkv" in result.stderr and "input/output error" in result.stderr.lower()
    assert backups.count() == 2

    result, restored = backups.restore_all()
    assert result.returncode == 1 and contents(restored) == backups.files
    assert backups.volume.ctl("findings", path=restored).findings == {"new.mkv": "missing"}


def test_a_restore_has_healed_bytes_attributes_and_sums(backups):
    backups.files["new.mkv"] = backups.volume.write("new.mkv", SIZE)
    assert backups.volume.set("parity=3").status == backups.volume.verify().status == 0
    backups.rot("new.mkv")
    result = backups.night()
    assert result.returncode == 0 or "changed while we backed it up" in result.stderr, result
    assert backups.volume.status["healed"] == 1
    backups.volume.unmount()
    assert backups.night().returncode == 2  # or the next restore would be of an empty directory

    result, restored = backups.restore_all()
    assert result.returncode == 0 and f"{len(backups.files)} ok" in result.stdout + result.stderr
    assert contents(restored) == backups.files
    assert os.listxattr(restored / FILM) == ["user.title"]
