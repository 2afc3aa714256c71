"""The scripts of docs/recipes/, as the pages have them.

Those that need more programs are in tests/recipes, tests/samba and tests/cloud.
"""

import contextlib
import os
import shutil

import pytest

from harness.recipes import Machine, block, contents
from harness.trees import plant
from harness.volume import TIMEOUT, is_mounted, rot, wait_until

FILES = {"films/long.mkv": 300_000, "papers/tax.pdf": 5000, "notes.txt": 100}


@pytest.fixture
def machine(unmounted):
    with contextlib.closing(Machine(unmounted)) as made:
        yield made


@pytest.fixture
def files(volume):
    return plant(volume.mnt, FILES)


def back_up(machine):
    return machine.run(block("backups.md", "rsync -aH"))


def test_a_backup_deletes_only_what_was_deleted_through_the_mount(volume, machine, files):
    copy = machine.root / "backup/nas"
    assert back_up(machine).returncode == 0
    (volume.mnt / "notes.txt").unlink()
    del files["notes.txt"]
    assert (back_up(machine).returncode, contents(copy)) == (0, files)

    (volume.source / "papers/tax.pdf").unlink()
    assert "missing" in back_up(machine).stdout
    assert contents(copy) == files

    volume.unmount()
    assert back_up(machine).returncode != 0
    assert contents(copy) == files


def test_a_backup_that_meets_damage_keeps_the_old_copy_and_its_sums(volume, machine, files):
    copy = machine.root / "backup/nas"
    assert back_up(machine).returncode == 0
    volume.write("films/long.mkv", 400_000)
    rot(volume.source / "films/long.mkv", 200_000)
    volume.remount()
    result = back_up(machine)
    assert result.returncode != 0 and "Input/output error" in result.stderr
    assert contents(copy) == files
    assert volume.verify("--read-only", path=copy).status == 0


def test_a_backup_goes_on_when_a_file_has_vanished(volume, machine, files):
    machine.stand_in("rsync", '"$real" "$@" && exit 24')
    assert back_up(machine).returncode == 0
    assert set(volume.ctl("export", path=machine.root / "backup/nas").files) == set(files)


def test_nothing_is_mounted_until_the_catalog_is_restored(volume, machine, files):
    saved, restore = machine.root / "backup/nas-catalog.db", block("backups.md", "ctl restore")
    assert machine.run(block("backups.md", "backup /srv/nas /backup/nas-")).returncode == 0
    volume.unmount()
    shutil.rmtree(volume.source / ".crcfs")
    rot(volume.source / "notes.txt", 0)

    away = saved.rename(machine.root / "away")
    assert (machine.run(restore).returncode, machine.calls) == (2, [])
    away.rename(saved)
    assert machine.run(restore).returncode == 1
    assert volume.ctl("findings", path=volume.mnt).states == {"notes.txt": "corrupt"}


@pytest.mark.parametrize("damaged", [[], ["notes.txt"]], ids=["sound", "damaged"])
def test_a_volume_moves_with_its_sums(volume, machine, files, damaged):
    for name in damaged:
        rot(volume.source / name, 0)
    result = machine.run(block("moving.md", "umount"))
    assert (result.returncode, is_mounted(volume.mnt)) == (len(damaged), False), result
    daemon, volume.daemon = volume.daemon, None
    assert daemon.wait(TIMEOUT) == 0
    assert contents(machine.root / "mnt/new") == contents(volume.source)
    assert volume.verify("-v", path=machine.root / "mnt/new").states == {
        name: "corrupt" if name in damaged else "ok" for name in files}


@pytest.mark.parametrize("last", range(4))
def test_a_move_stops_at_the_step_that_fails(machine, last):
    steps = ["crcfs-verify", "umount", "rsync", "crcfs-ctl"]
    for step in steps:
        machine.watch(step, f"exit {2 if step == steps[last] else 0}")
    assert machine.run(block("moving.md", "umount")).returncode != 0
    assert machine.calls == steps[:last + 1]


def test_a_nas_is_set_up_and_mails_its_findings(unmounted, machine):
    nas, db = unmounted, machine.root / "var/lib/crcfs/nas.db"
    program, mail = machine.root / "usr/local/bin/crcfs-mail", machine.root / "mail"
    plant(nas.source, FILES)
    program.write_text(block("nas.md", "mail -s"))
    machine.stand_in("mail", f'{{ echo "$*"; cat; }} >{mail}.part && mv {mail}.part {mail}')
    machine.set_fstab(f"nocreate,db={db},alert={program}")

    result = machine.run(block("nas.md", "--init"))
    assert result.returncode == 0, result
    assert machine.calls == ["systemctl", "mount", "mount", "systemctl"] and db.exists()
    assert nas.verify(path=nas.mnt).status == 0
    rot(nas.source / "notes.txt", 0)
    assert nas.verify(path=nas.mnt).status == 1
    wait_until(mail.exists, "the mail")
    subject, body = mail.read_text().splitlines()
    assert subject == f"-s crcfs: damage on {os.uname().nodename} root"
    assert body.startswith("corrupt /") and body.rstrip().endswith("/notes.txt")


def test_the_alert_program_fails_if_its_mail_lacks_the_findings(machine):
    machine.stand_in("mail", "cat")
    result = machine.run(block("nas.md", "mail -s"), input="not JSON")
    assert result.returncode != 0 and "parse error" in result.stderr


@pytest.mark.parametrize("recipe", ["--init", "repair"])
def test_nothing_is_written_where_the_pool_failed_to_mount(unmounted, machine, recipe):
    (machine.root / "usr/local/bin/crcfs-mail").touch()
    machine.watch("mount", "exit 32")
    assert machine.run(block("nas.md", recipe)).returncode == 32
    assert (machine.calls.count("mount"), os.listdir(unmounted.source)) == (1, [])


def test_a_dead_disk_is_filled_from_the_backup(unmounted, machine):
    nas, db = unmounted, f"db={machine.root}/nas.db"
    files = plant(nas.mount(db).mnt, FILES)
    assert back_up(machine).returncode == 0
    nas.unmount()
    for name in "films", ".crcfs":
        shutil.rmtree(nas.source / name)
    machine.set_fstab(f"nocreate,{db}")
    result = machine.run(block("nas.md", "repair"))
    assert result.returncode == 0, result
    assert contents(nas.mnt) == files
