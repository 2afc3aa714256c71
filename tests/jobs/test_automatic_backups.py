"""The backups that clean scrubs keep."""

import os
import shutil
import subprocess

import pytest

from harness.catalogs import advised, backups, ctl, follow, redate
from harness.trees import plant
from harness.volume import rot, run, unmount


def numbers(where):
    return [int(path.name.split("-")[-2]) for path in backups(where)]


def test_each_clean_scrub_keeps_a_backup_in_silence_and_the_oldest_goes(either):
    plant(either.source, {"a": 100})
    made = len(backups(either))
    for _ in range(4):
        result = run("crcfs-verify", "-q", either.source)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert numbers(either) == [made + 2, made + 3, made + 4]
    for backup in backups(either):
        assert ctl("check", backup).summary["files"] == 1 and backup.stat().st_mode & 0o77 == 0


def test_a_scrub_that_runs_out_of_budget_keeps_one_too(saved):
    assert not saved.verify("--max-bytes=1").summary["complete"]
    assert numbers(saved) == [1, 2]


def test_scrubs_of_a_part_keep_one_a_day(saved):
    redate(backups(saved)[0], 1)
    for _ in range(2):
        assert saved.verify(path=saved.source / "a").status == 0
    assert numbers(saved) == [1, 2]


def test_many_scrubs_on_one_day_leave_the_days_before(saved):
    saved.assert_clean()
    for day, backup in enumerate(backups(saved), 1):
        redate(backup, day)
    for _ in range(4):
        saved.assert_clean()
    assert numbers(saved) == [1, 2, 6]
    redate(backups(saved)[-1], 3)
    saved.assert_clean()
    assert numbers(saved) == [2, 6, 7]


def test_no_backup_follows_a_finding_a_private_scrub_or_backups_0(saved):
    for options in ["--read-only"], ["--shard=1/1"]:
        assert saved.verify(*options).status == 0
    rot(saved.source / "a", 0)
    assert saved.verify().status == 1
    rot(saved.source / "a", 0)
    assert saved.set("backups=0").events[0]["backups"] == 0
    saved.assert_clean()
    assert numbers(saved) == [1]


def test_damage_that_no_file_meets_is_reported_and_replaces_no_backup(saved):
    saved.set("backups=1")
    [good] = backups(saved)
    saved.sql("UPDATE scrub_log SET files = files + 1")
    result = saved.verify("-q")
    assert (result.status, result.findings, backups(saved)) == (2, {}, [good])
    assert advised(result.stderr) == ["restore", str(saved.source), str(good)]
    follow(result.stderr)
    saved.assert_clean()


def test_a_restore_of_an_older_backup_does_not_cost_the_newest(saved):
    saved.assert_clean()
    older, newest = (redate(backup, day) for day, backup in enumerate(backups(saved), 1))
    assert ctl("restore", saved.source, older).status == 0
    saved.set("backups=1")
    for _ in range(2):
        assert saved.verify("--max-bytes=1").status == 0
    assert newest in backups(saved) and older not in backups(saved)


def test_the_settings_can_be_given_in_three_ways(unmounted, scratch):
    def settings():
        [event] = unmounted.set().events
        return event["backups"], event["backup_dir"]

    unmounted.verify("--init", "--backups=5", "--backup-dir=one", cwd=scratch)
    assert settings() == (5, f"{scratch}/one") and numbers(scratch / "one") == [1]
    unmounted.mount("backups=2", f"backup_dir={scratch}/two").assert_clean()
    assert settings() == (2, f"{scratch}/two") and numbers(scratch / "two") == [1]
    assert f"the backups in {scratch}/two stay" in unmounted.set("backup_dir=").stderr
    printed = run("crcfs-ctl", "set", unmounted.mnt).stdout.split()
    assert unmounted.set(*printed).status == 0
    assert settings() == (2, f"{unmounted.source}/.crcfs/backups")
    for bad in "backups=-1", "backups=1001", "backups=", f"backup_dir={scratch}/no/such":
        result = unmounted.set(bad)
        assert result.status == 2 and bad.split("=")[0] in result.stderr


def test_backups_may_not_lie_among_the_files_of_any_volume(volume, volumes, scratch):
    other = volumes("other").mount()
    (scratch / "link").symlink_to(volume.source)
    for place in volume.source, volume.mnt, scratch / "link", other.source:
        result = volume.set(f"backup_dir={place}/backups")
        assert result.status == 2 and "volume" in result.stderr
        assert not (place / "backups").exists()

    for place in other.mnt / "backups", other.source / ".crcfs/neighbour":
        assert volume.set("backups=1", f"backup_dir={place}").status == 0
        for _ in range(2):
            volume.assert_clean()
            other.assert_clean()
        assert numbers(place) == [2] and ctl("check", backups(place)[0]).status == 0


def test_volumes_and_their_copies_can_share_a_directory(volumes, scratch):
    one, other, copy, shared = volumes("one"), volumes("other"), volumes("copy"), scratch / "shared"
    for volume in one, other:
        plant(volume.source, {volume.directory.name: 10})
        volume.verify("--init", "--backups=1", f"--backup-dir={shared}")
    (shared / "letter-1-of-2.db").write_text("precious")
    before = set(shared.iterdir())

    shutil.copytree(one.source, copy.source, dirs_exist_ok=True)
    copy.assert_clean()
    assert set(shared.iterdir()) == before and numbers(copy) == [1]
    copy.set(f"backup_dir={shared}")
    for _ in range(2):
        copy.assert_clean()
    assert len(set(shared.iterdir()) - before) == 1 and len(before) == 3
    assert before < set(shared.iterdir())

    for volume in one, other:
        volume.catalog.unlink()
        follow(volume.verify().stderr)
        assert volume.verify("-v").states == {volume.directory.name: "ok"}
        assert volume.set().events[0]["backup_dir"] == str(shared)


def test_the_newest_is_found_though_it_or_its_note_was_deleted(saved):
    for _ in range(2):
        saved.assert_clean()
    saved.catalog.write_bytes(b"ruined" * 1000)
    for lost in backups(saved)[-1], saved.catalog.with_name("newest-backup"):
        lost.unlink()
        assert advised(saved.verify().stderr)[-1] == str(backups(saved)[1])


@pytest.mark.root
def test_an_absent_disk_gets_no_backups_beneath_it_and_stops_nothing(saved, disks, scratch):
    place = scratch / "usb"
    place.mkdir()
    subprocess.run(["mount", "--bind", disks("tmpfs").path, place], check=True)
    try:
        saved.mount(f"backup_dir={place}").assert_clean()
        [backup] = backups(place)
    finally:
        unmount(place)
    assert "nothing is mounted" in saved.remount().assert_clean().stderr
    assert (saved.verify("-q").stderr, os.listdir(place)) == ("", [])
    saved.unmount()
    saved.catalog.unlink()
    told = saved.verify().stderr
    assert str(backup) in told and "is its disk mounted?" in told


@pytest.mark.root
def test_a_backup_leaves_the_catalog_room_to_work_in(volumes, disks):
    disk = disks("tmpfs", 64 << 20)
    volume = volumes(source=disk.path / "source").mount()
    volume.assert_clean()
    (disk.path / "filler").write_bytes(bytes(shutil.disk_usage(disk.path).free - (8 << 20)))
    assert "too little room" in volume.assert_clean().stderr
    assert (volume.verify("-q").stderr, numbers(volume)) == ("", [1])


@pytest.mark.root
def test_root_keeps_another_users_backups_as_that_user(saved, scratch):
    subprocess.run(["chown", "-R", "1234:1234", saved.source], check=True)
    shutil.rmtree(saved.source / ".crcfs/backups")
    saved.catalog.with_name("catalog.db-witness").unlink()
    saved.assert_clean()
    assert numbers(saved) == [1]
    assert {path.stat().st_uid for path in saved.catalog.parent.rglob("*")} == {1234}
    refused = saved.set(f"backup_dir={scratch}")
    assert refused.status == 2 and "as the volume's owner" in refused.stderr


def test_an_in_place_mount_keeps_backups_and_names_them(volumes, unmounted):
    volume = volumes("in-place", source=unmounted.source, mnt=unmounted.source).mount()
    volume.write("a", 10)
    volume.assert_clean()
    volume.unmount()
    [backup] = backups(volume)
    volume.sql("UPDATE record SET size = 11 WHERE size = 10")
    volume.mount()
    for command in ["crcfs-ctl", "check"], ["crcfs-ctl", "status"], ["crcfs-verify"]:
        result = run(*command, volume.mnt)
        told = result.stdout + result.stderr
        assert "unmount" in told and advised(told)[-1] == str(backup), result


def test_no_fresh_catalog_is_made_beside_the_backups_of_a_lost_one(saved):
    saved.catalog.unlink()
    saved.catalog.with_name("volume").unlink()
    for options in [], ["--init"]:
        refused = saved.verify(*options)
        assert refused.status == 2 and "catalog is not there" in refused.stderr
    follow(refused.stderr)
    assert saved.assert_clean().summary["ok"] == 2


@pytest.mark.root
def test_backups_are_not_kept_in_a_bind_mount_of_the_volumes_own_files(saved):
    (share := saved.directory / "share").mkdir()
    subprocess.run(["mount", "--bind", saved.source / "dir", share], check=True)
    try:
        results = [saved.set(f"backup_dir={path}") for path in (share, share / "catalogs")]
    finally:
        unmount(share)
    assert all(result.status == 2 and "inside the volume" in result.stderr for result in results)


def test_a_backup_is_not_made_the_working_catalog(saved):
    [backup] = backups(saved)
    result = saved.verify("--db", backup)
    assert result.status == 2 and "crcfs-ctl restore" in result.stderr
    assert saved.verify("--db", backup, "--read-only").status == 0
