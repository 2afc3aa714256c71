"""The scripts of docs/recipes/, as the pages have them.

Those that need more programs are in tests/recipes, tests/samba and tests/cloud.
"""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

from harness.recipes import PAGES, Machine, block, contents
from harness.steps import section, steps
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


@pytest.fixture
def nas(unmounted, machine):
    """After the steps of the NAS recipe, with the options of its fstab line."""
    root = machine.root
    (root / "etc").mkdir()
    plant(unmounted.source, {**FILES, "scans/1.pdf": 100, "films/.thumbnails/1.png": 100})
    machine.places |= {"/etc/crcfs-nas.rules": root / "etc/rules", "/etc/cron.hourly": root / "etc",
                       "/etc/cron.weekly": root / "etc"}
    machine.stand_in("mail", f'{{ echo "$*"; cat; }} >{root}/part && mv {root}/part {root}/mail')
    machine.stand_in("apt-get", "true")
    options = machine.placed(block("nas.md", "fuse.crcfs", "fstab")).split()[3]
    machine.set_fstab(options.replace("allow_other,", ""))  # that needs root
    for step in steps(section(PAGES / "nas.md", "Set it up")):
        if step.file:
            Path(machine.placed(step.file)).write_text(machine.placed(step.text))
        elif step.language == "sh":
            machine.succeed(step.text)
    return unmounted


def test_a_nas_mails_damage_and_shows_it_but_not_what_its_rules_allow(nas, machine):
    mail, hourly, weekly = (machine.root / name
                            for name in ("mail", "etc/crcfs-status", "etc/crcfs-scrubs"))
    assert nas.status["files_without_parity"] == 0 and machine.command(weekly).returncode == 0
    for name in "scans/1.pdf", "films/.thumbnails/1.png":
        (nas.source / name).write_bytes(b"edited")
    (nas.source / "notes.txt").unlink()
    assert nas.verify(path=nas.mnt).findings == {"notes.txt": "missing"}
    wait_until(mail.exists, "the mail")
    subject, body = mail.read_text().splitlines()
    assert subject == f"-s crcfs: damage on {os.uname().nodename} root"
    assert body.startswith("missing /") and body.rstrip().endswith("/notes.txt")
    assert machine.command(hourly).returncode == 0
    assert "notes.txt" in (machine.root / "var/lib/crcfs/nas.html").read_text()


def test_the_status_page_keeps_no_old_news_when_status_fails(nas, machine):
    page = machine.root / "var/lib/crcfs/nas.html"
    assert "<title>Not known" not in page.read_text()
    machine.close()
    assert machine.command(machine.root / "etc/crcfs-status").returncode != 0
    assert "<title>Not known" in page.read_text()


def test_a_nas_that_loses_its_system_disk_keeps_its_newest_sums(nas, machine):
    nas.write("late", 100)
    assert nas.verify(path=nas.mnt).status == 0
    machine.close()
    shutil.rmtree(machine.root / "var/lib/crcfs")
    machine.succeed(block("nas.md", "ctl restore"))
    (nas.source / "late").unlink()
    assert nas.verify().findings == {"late": "missing"}


def test_the_alert_program_fails_if_its_mail_lacks_the_findings(machine):
    machine.stand_in("mail", "cat")
    result = machine.run(block("nas.md", "mail -s"), input="not JSON")
    assert result.returncode != 0 and "parse error" in result.stderr


@pytest.mark.parametrize("recipe", ["--init", "repair"])
def test_nothing_is_written_where_the_pool_failed_to_mount(unmounted, machine, recipe):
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
