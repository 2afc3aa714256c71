"""What status concludes, and that its advice works when it is pasted."""

import os
import shutil
import subprocess

import pytest

from harness.healing import protect, retag
from harness.past import DAY, damaged_days_ago, put_row, rot_unseen, rows, verified_days_ago
from harness.repairs import copy_of, record
from harness.trees import plant
from harness.volume import BUILD, fails_with, flip, rot, run, wait_until

FILES = {"a": 100_000, "dir/b": 200_000, "dir/c": 300_000}
TITLES = {"safe": "Safe", "pending": "Good so far", "watch": "Watch a disk",
          "unknown": "Not known", "findings": "Action needed"}


def verdict(volume, *options, path=None):
    """Of the JSON, having seen that the text and the page say the same."""
    path = path or volume.source
    result = volume.ctl("status", *options, path=path)
    [event] = result.events
    text, page = (run("crcfs-ctl", "status", *options, *how, path) for how in ([], ["--html"]))
    title = TITLES[event["verdict"]]
    assert text.stdout.startswith(f"{title}: {event['reason'][:20]}")
    assert f"<h1>{title}</h1>" in page.stdout
    assert all(f" {step['command']}\n" in text.stdout for step in event["next"])
    assert result.status == text.returncode == page.returncode
    return event["verdict"]


def paste_next(volume, **names):
    return paste(volume.status["next"][0]["command"], **names)


def paste(command, **names):
    for placeholder, value in names.items():
        command = command.replace(placeholder, str(value))
    return subprocess.run(["bash", "-c", command], cwd="/", capture_output=True,
                          env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"}).returncode


def give_rules(volume, text):
    assert run("crcfs-ctl", "rules", volume.source, "-", input=text).returncode == 0


def test_the_advice_leads_from_nothing_known_to_safe_with_parity(volumes):
    volume = volumes("it's \"$HOME\" `a`\n\udcff")
    plant(volume.source, FILES)
    volume.verify("--init", "--no-scan")
    assert verdict(volume) == "unknown"
    assert paste_next(volume) == 0 and verdict(volume) == "safe"
    assert paste_next(volume) == 0 and volume.status["files_without_parity"] == 3
    assert paste_next(volume) == 0
    status = volume.status
    assert (status["verdict"], status["next"]) == ("safe", [])
    assert (status["with_parity_files"], status["with_parity_bytes"]) == (3, 600_000)


def test_files_written_through_the_mount_are_not_safe_until_verified(volume):
    volume.write("first", 1000)
    assert verdict(volume) == "unknown"
    volume.assert_clean()
    assert verdict(volume) == "safe"
    volume.write("second", 1000)
    assert verdict(volume) == "pending"
    assert paste_next(volume) == 0 and verdict(volume) == "safe"


def test_a_budget_that_ends_between_files_does_not_pass_for_a_whole_scrub(unmounted):
    plant(unmounted.source, {name: 65536 for name in "abc"})
    unmounted.verify("--init", "--no-scan")
    for left in 2, 1, 0, 0:
        unmounted.verify("--max-bytes", "64K")
        status = unmounted.status
        assert status["verified_files"] == status["files"] == 3 - left
        assert status["last_round"]["unrecorded"] == left
        assert verdict(unmounted) == ("unknown" if left else "safe")


def test_a_scrub_of_a_part_vouches_for_that_part_alone(unmounted):
    plant(unmounted.source, FILES)
    unmounted.verify("--init", "--no-scan")
    unmounted.verify(path=unmounted.source / "dir")
    assert verdict(unmounted, path=unmounted.source / "dir") == "safe"
    assert verdict(unmounted) == verdict(unmounted, path=unmounted.source / "a") == "unknown"
    unmounted.verify("--exclude", "a")
    assert verdict(unmounted) == "unknown"
    unmounted.verify(path=unmounted.source / "a")
    assert verdict(unmounted, path=unmounted.source / "a") == "safe"


def test_files_are_grouped_by_age_and_an_overdue_one_is_a_doubt(unmounted):
    ages = {"now": 0, "week": 3, "month": 20, "quarter": 40}
    record(unmounted, {name: 1000 + days for name, days in ages.items()}, "--init")
    for name, days in ages.items():
        verified_days_ago(unmounted, name, days)
    assert [tuple(group.values()) for group in unmounted.status["verified_by_age"]] == [
        (1, 1, 1000), (7, 1, 1003), (30, 1, 1020), (90, 1, 1040), (None, 0, 0)]
    assert verdict(unmounted) == "safe" and verdict(unmounted, "--max-age", "35d") == "unknown"

    verified_days_ago(unmounted, "quarter", 400)
    assert verdict(unmounted) == "unknown" and unmounted.ctl("status").status == 0
    assert paste_next(unmounted) == 0 and verdict(unmounted) == "safe"
    verified_days_ago(unmounted, "now", -400)  # by a wrong clock
    assert verdict(unmounted) == "pending"


def test_a_tree_that_no_scrub_has_walked_for_long_is_a_doubt(unmounted):
    record(unmounted, FILES, "--init")
    [row] = rows(unmounted, "SELECT * FROM round")
    put_row(unmounted, "round", {**row, "started": row["started"] - 50 * DAY})
    assert verdict(unmounted) == "unknown"


def test_a_scrub_that_met_errors_is_a_doubt(unmounted):
    record(unmounted, FILES, "--init")
    failing = ["strace", "-fo", os.devnull, "-P", unmounted.source / "dir",
               "--inject=getdents64:error=EIO"]
    assert subprocess.run([*failing, BUILD / "crcfs-verify", unmounted.source], capture_output=True,
                          env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 2
    assert verdict(unmounted) == "unknown"
    assert paste_next(unmounted) == 0 and verdict(unmounted) == "safe"


def test_a_copy_of_a_safe_volume_is_not_known_to_be(unmounted, volumes):
    record(unmounted, FILES, "--init")
    copy = volumes("copy")
    subprocess.run(["cp", "-a", f"{unmounted.source}/.", copy.source], check=True)
    assert (verdict(unmounted), verdict(copy)) == ("safe", "unknown")


@pytest.mark.parametrize("table", ["record", "incident"])
def test_a_damaged_catalog_is_never_safe(unmounted, table):
    record(unmounted, FILES, "--init")
    damaged_days_ago(unmounted, 100, "/mnt/disk", 1)
    assert verdict(unmounted) == "safe"
    which = "WHERE size = 100000" if table == "record" else ""
    unmounted.sql(f"UPDATE {table} SET chk = chk + 1 {which}")
    assert verdict(unmounted) == "unknown"
    assert unmounted.status["next"][0]["command"].split()[1] == "check"


def test_the_gravest_findings_are_named_and_the_advice_loses_no_edit(either):
    record(either, {**{f"edited/{n}": 100 for n in range(6)}, "gone": 100, "rotten": 100})
    backup = copy_of(either)
    for n in range(6):
        flip(either.source / f"edited/{n}", 0)
    (either.source / "gone").unlink()
    retag(either.source / "rotten", 0)
    either.verify()

    status = either.status
    assert verdict(either) == "findings"
    assert status["reason"] == "1 file is corrupt, 1 is missing and 6 are modified"
    assert [file["path"] for file in status["first_findings"]] == [
        "rotten", "gone", "edited/0", "edited/1", "edited/2"]
    assert "and 3 more\n" in run("crcfs-ctl", "status", either.source).stdout
    for step in status["next"]:
        if step["command"].startswith("crcfs"):
            paste(step["command"], BACKUP=backup)
    assert either.verify().findings == {
        "rotten": "corrupt", **{f"edited/{n}": "modified" for n in range(6)}}


def test_damage_that_parity_can_mend_needs_no_backup_and_leaves_a_warning(unmounted):
    protect(unmounted, FILES, "parity=10")
    unmounted.set("heal=no")
    rot_unseen(unmounted, "a")
    unmounted.verify()
    assert len([step for step in unmounted.status["next"] if "repair" in step["command"]]) == 2
    assert unmounted.ctl("repair", "--dry-run").status == 1
    assert not [step for step in unmounted.status["next"] if "BACKUP" in step["command"]]
    assert paste_next(unmounted) == 0 and verdict(unmounted) == "watch"
    [elsewhere] = unmounted.ctl("status", path=unmounted.source / "dir").events
    assert "the volume had damage once" in elsewhere["reason"]
    assert str(unmounted.source / "dir") not in elsewhere["next"][0]["command"]


def test_no_repair_is_advised_for_what_may_be_an_edit(unmounted):
    protect(unmounted, FILES, "parity=10")
    retag(unmounted.source / "a", 0)
    assert "with crcfs-ctl repair; or keep" in run("crcfs-verify", unmounted.source).stdout
    status = unmounted.status
    assert status["maybe_edited"] == 1 and status["first_findings"][0]["maybe_edited"]
    assert not [step for step in status["next"] if "repair" in step["command"]]
    assert "may have written it\n" in run("crcfs-ctl", "status", unmounted.source).stdout


@pytest.mark.parametrize("meeting, cure", [
    ("read", "restore"), ("scrub", "accept"), ("nightly", "restore"), ("check", "accept"),
    ("backup", "check")])
def test_damage_that_was_met_in_the_catalog_is_remembered(unmounted, meeting, cure):
    record(unmounted, FILES, "--init")
    [chunk] = rows(unmounted, "SELECT * FROM chunk LIMIT 1")
    unmounted.sql("UPDATE chunk SET sums = zeroblob(length(sums)) WHERE record = ?",
                  chunk["record"])
    if meeting == "read":
        unmounted.mount()
        with fails_with():
            for name in FILES:
                (unmounted.mnt / name).read_bytes()
        unmounted.unmount()
    else:
        tool = {"scrub": ["crcfs-verify"], "nightly": ["crcfs-verify", "--older-than", "30d"]}
        copy = [unmounted.directory / "copy.db"] if meeting == "backup" else []
        assert run(*tool.get(meeting, ["crcfs-ctl", meeting]), unmounted.source,
                   *copy).returncode == 2
    assert verdict(unmounted) == "unknown" and unmounted.ctl("status").status == 2
    unmounted.verify("--older-than", "30d")
    assert unmounted.status["reason"] == "the catalog is damaged"

    if cure == "restore":
        assert paste(unmounted.status["next"][1]["command"]) == 0
    elif cure == "accept":
        assert unmounted.ctl("accept").status == 0
    else:
        put_row(unmounted, "chunk", chunk)
        assert paste_next(unmounted) == 0
    assert not unmounted.status["met_damage"]
    assert unmounted.verify().status == 0 and verdict(unmounted) == "safe"


@pytest.mark.parametrize("moved", ["cache/file", "cache"])
def test_what_is_moved_from_an_ignored_name_is_a_doubt(volume, moved):
    give_rules(volume, "ignore /cache/\n")
    plant(volume.mnt, {"kept": 100, "cache/file": 100, "cache/other": 100})
    volume.verify()
    (volume.mnt / "cache/other").rename(volume.mnt / "cache/renamed")
    assert verdict(volume) == "safe"
    (volume.mnt / moved).rename(volume.mnt / "moved")
    assert verdict(volume) == "unknown"
    assert paste_next(volume) == 0 and verdict(volume) == "safe"
    assert volume.status["verified_files"] == (3 if moved == "cache" else 2)


def test_what_a_scrub_of_a_part_left_unrecorded_is_a_doubt_of_the_whole(unmounted):
    record(unmounted, {"dir/old": 100, "dir0/old": 100}, "--init")
    plant(unmounted.source, {f"dir/{name}": 65536 for name in "abc"})
    unmounted.verify("--max-bytes", "64K", path=unmounted.source / "dir")
    assert verdict(unmounted) == "unknown" and "2 files" in unmounted.status["reason"]
    assert verdict(unmounted, path=unmounted.source / "dir0") == "safe"
    assert paste_next(unmounted) == 0 and verdict(unmounted) == "safe"


@pytest.mark.parametrize("part", ["", "dir"])
def test_a_scrub_that_was_killed_is_a_doubt(unmounted, part):
    record(unmounted, {"dir/large": 8 << 20}, "--init")
    with subprocess.Popen([BUILD / "crcfs-verify", "--rate", "16K",
                           unmounted.source / part]) as scrub:
        wait_until(lambda: any(seen["bytes"] for seen in unmounted.status["scrubs"]), "the scrub")
        running = unmounted.status["verdict"]
        scrub.kill()
    assert running == "safe" and "killed" in unmounted.status["reason"]
    assert paste_next(unmounted) == 0 and verdict(unmounted) == "safe"


def test_nightly_scrubs_settle_a_restore(unmounted):
    record(unmounted, {name: 65536 for name in "abc"}, "--init")
    assert run("crcfs-ctl", "restore", unmounted.source,
               unmounted.status["backup"]["file"]).returncode == 0
    for name in "ab":
        verified_days_ago(unmounted, name, 31)
    seen = []
    for _ in range(3):
        unmounted.verify("--older-than", "30d", "--max-bytes", "64K")
        seen.append(unmounted.status["verdict"])
    assert (seen[0], seen[-1]) == ("unknown", "safe")


def test_a_new_file_does_not_call_for_a_scrub_of_all(unmounted):
    protect(unmounted, FILES, "parity=3")
    unmounted.mount().write("new", 100_000)
    unmounted.unmount()
    [step] = unmounted.status["next"]
    assert "--older-than" in step["command"]


def test_no_scrub_is_advised_where_it_would_change_nothing(unmounted):
    plant(unmounted.source, {"cache/file": 100})
    unmounted.verify("--init", "--no-scan", "--parity", "3")
    assert unmounted.ctl("status", "--max-age", "45d").status == 2
    give_rules(unmounted, "ignore cache/\n")
    assert paste_next(unmounted) == 0
    for path in unmounted.source, unmounted.source / "cache":
        result = unmounted.ctl("status", "--max-age", "45d", path=path)
        assert (result.status, result.events[0]["next"]) == (0, [])


def test_backups_that_fail_or_vanish_call_for_a_step(unmounted):
    protect(unmounted, FILES, "parity=3")
    backups = unmounted.source / ".crcfs/backups"
    shutil.rmtree(backups)
    assert "backs up" in unmounted.status["next"][0]["why"]
    backups.touch()
    assert paste_next(unmounted) == 0 and unmounted.status["backup_failed"]
    backups.unlink()
    assert paste_next(unmounted) == 0 and unmounted.status["next"] == []


def test_rules_take_files_out_of_coverage_but_not_findings(unmounted):
    protect(unmounted, {**FILES, "cache/old": 10, "cache/bad": 20}, "parity=0")
    verified_days_ago(unmounted, "cache/old", 400)
    rot(unmounted.source / "cache/bad", 0)
    unmounted.verify(path=unmounted.source / "cache/bad")
    give_rules(unmounted, "ignore cache/\nnoparity dir/\n")
    assert verdict(unmounted) == "findings"

    unmounted.ctl("accept", path=unmounted.source / "cache/bad")
    unmounted.set("parity=3")
    unmounted.assert_clean()
    [status] = unmounted.ctl("status", "--max-age", "1d").events
    assert [status[key] for key in ("files", "ignored_files", "noparity_files", "with_parity_files",
                                    "files_without_parity", "rules")] == [3, 1, 2, 1, 0, 2]
    assert status["longest_wait"] < DAY


def test_files_that_a_rule_no_longer_ignores_are_a_doubt(unmounted):
    plant(unmounted.source, FILES)
    unmounted.verify("--init", "--no-scan")
    give_rules(unmounted, "ignore dir/\n")
    assert unmounted.verify().summary["ignored"] == 1
    assert verdict(unmounted) == "safe" and "rules ignore" in unmounted.status["reason"]
    give_rules(unmounted, "")
    assert verdict(unmounted) == "unknown"


def test_the_newest_backup_is_named_and_a_restore_is_a_doubt(unmounted):
    unmounted.verify("--init", "--no-scan")
    assert unmounted.status["backup"] is None
    record(unmounted, FILES)
    backup = unmounted.status["backup"]["file"]
    assert backup in run("crcfs-ctl", "status", unmounted.source).stdout

    unmounted.mount().write("a", b"a change that the backup does not know")
    unmounted.unmount()
    assert run("crcfs-ctl", "restore", unmounted.source, backup).returncode == 0
    assert verdict(unmounted) == "unknown"
    assert paste_next(unmounted) == 1
    step = unmounted.status["next"][0]
    assert "accept" in step["why"] and "repair" not in step["why"] + step["command"]


def test_the_released_lines_are_still_there(unmounted):
    record(unmounted, FILES, "--init")
    lines = run("crcfs-ctl", "status", unmounted.source).stdout.split("\n")
    assert {"Mounted     no", "Recorded    3 files, 585.9 KiB", "Summed      3 files, 585.9 KiB",
            "Parity      none", "Findings    0", f"Volume      {unmounted.source}"} < set(lines)
    assert {"Path", "Catalog", "Sums", "Verified", "Unscrubbed", "Last scrub", "Engine"} < {
        line[:12].strip() for line in lines}


def test_a_page_is_written_even_if_a_volume_is_not_there(unmounted, scratch):
    record(unmounted, FILES, "--init")
    result = run("crcfs-ctl", "status", "--html", unmounted.source, scratch / "absent")
    assert result.returncode == 2 and "<title>Not known" in result.stdout
    assert result.stdout.index("<h1>Not known") < result.stdout.index("<h1>Safe")
    result = run("crcfs-ctl", "status", "--html", "--json", unmounted.source)
    assert (result.returncode, result.stdout) == (2, "")
