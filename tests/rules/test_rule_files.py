"""The text of the rules: what a pattern matches, and what becomes of a bad line."""

import os
import random
import shutil
import subprocess
import unicodedata

import pytest

from harness.rules import give_rules, recorded
from harness.trees import plant
from harness.volume import report, run

RULES = "# Caches\nignore  *.tmp   # of editors\n\nadopt\t/in box/\nprotect /in box/\\#1\n"
PARSED = [(2, "ignore", "*.tmp"), (4, "adopt", "/in box/"), (5, "protect", "/in box/\\#1")]


@pytest.fixture
def empty(unmounted):
    unmounted.verify("--init")
    return unmounted


def rules_of(volume):
    [event] = volume.ctl("rules").events
    return [(rule["line"], rule["action"], rule["pattern"]) for rule in event["rules"]]


def load(volume, content):
    (volume.directory / "rules").write_bytes(content)
    return run("crcfs-ctl", "rules", volume.source, volume.directory / "rules")


def protected(volume, names, *lines):
    give_rules(volume, *lines)
    plant(volume.source, dict.fromkeys(names, b"x"))
    return {name for name, state in volume.verify("-v").states.items() if state != "ignored"}


def test_rules_are_kept_as_they_were_written(either):
    assert run("crcfs-ctl", "rules", either.source).stdout == ""
    assert load(either, RULES.encode()).stdout == RULES
    if either.daemon:
        either.remount()
    assert run("crcfs-ctl", "rules", either.source).stdout == RULES
    assert rules_of(either) == PARSED
    assert "have been removed" in run("crcfs-ctl", "rules", either.source, os.devnull).stderr
    assert rules_of(either) == []


@pytest.mark.parametrize("saved", [
    RULES.replace("\n", "\r\n"), RULES.replace("\n", "\r"), "\ufeff" + RULES, RULES.rstrip(),
    RULES.replace("\n", " \t\n"), RULES.replace("\n", "\n  "), RULES.replace("adopt", "ADOPT"),
    RULES.replace("\nadopt", "\n\ufeffadopt")])
def test_a_file_as_an_editor_saves_it_gives_the_same_rules(empty, saved):
    assert load(empty, saved.encode()).returncode == 0
    assert rules_of(empty) == PARSED


@pytest.mark.parametrize("line, cause", [
    ("skip *.tmp", "skip is not an action"), ("*.tmp", "is not an action"),
    ("ignore", "needs a pattern"), ("ignore # nothing", "needs a pattern"),
    ("ignore #recycle/", "write \\# in a name"), ("ignore /Disc #2", "write \\# in a name"),
    ("ignore !keep", "use the action protect"), ('ignore "My Files"', "is in quotes"),
    ("ignore cache\\thumbs", "put / between names"), ("ignore cache\\", "stray backslash"),
    ("ignore ../cache", "cannot leave the volume"), ("ignore ~/cache", "top of the volume"),
    ("ignore *.tmp *.bak", "a line of its own"), ("ignore *.tmp,*.bak", "a line of its own"),
    ("ignore /a/ /b/", "a line of its own"), ("ignore *.{tmp,bak}", "only a shell"),
    ("ignore \u201cMy Files\u201d", "is in quotes"), ('ignore "My Files"/', "is in quotes"),
    ("ignore = cache", "stray sign"), ("ignore cache\u00a0", "no-break space"),
    ("ignore [abc", "with no ]"), ("ignore\u00a0cache", "no-break space"),
    ("ignore \u00a0cache", "no-break space"), ("ignore \x1b[2J", "control character")])
def test_a_bad_line_is_refused_by_its_number_and_the_old_rules_stay(empty, line, cause):
    load(empty, RULES.encode())
    result = load(empty, f"log /a\n\n{line}\nlog /b\n".encode())
    assert result.returncode == 2 and "line 3: " in result.stderr and cause in result.stderr
    assert rules_of(empty) == PARSED


@pytest.mark.parametrize("content, cause", [
    (RULES.encode("utf-16"), "UTF-16"), (b"log a\n" * 1001, "line 1001: "),
    (b"#" * (128 * 1024 + 1), "128.0 KiB")], ids=["utf-16", "many", "long"])
def test_what_cannot_be_rules_is_refused(empty, content, cause):
    result = load(empty, content)
    assert result.returncode == 2 and cause in result.stderr


def test_rules_at_their_limits_can_be_read_back(either):
    content = (b"log \xff" + b"x" * 120 + b"\n") * 1000
    assert load(either, content.ljust(128 * 1024, b"#")).returncode == 0
    assert len(rules_of(either)) == 1000


def test_a_file_that_is_absent_or_endless_is_refused(empty):
    for file, cause in ("/absent", "No such file"), ("/dev/zero", "longer"), ("/", "directory"):
        result = run("crcfs-ctl", "rules", empty.source, file)
        assert result.returncode == 2 and cause in result.stderr


def test_a_pattern_with_the_volumes_own_path_gets_a_warning(volume):
    for top in volume.source, volume.mnt:
        assert f"leave out {top}" in load(volume, f"ignore {top}/cache/".encode()).stderr


def test_rules_that_are_given_to_a_folder_are_said_to_be_the_volumes(volume):
    (volume.mnt / "folder").mkdir()
    result = run("crcfs-ctl", "rules", volume.mnt / "folder", "-", input=RULES)
    assert "for all of this volume" in result.stderr


def test_the_last_match_wins_even_inside_an_ignored_folder(empty):
    names = "a", "cache/a", "cache/deep/keep", "cache/deep/keep.tmp", "cache/b/x", "other/keep"
    assert protected(empty, names, "ignore /cache/", "protect keep*", "ignore *.tmp",
                     "log /cache/b") == {"a", "cache/deep/keep", "cache/b/x", "other/keep"}


def test_names_are_bytes_and_accents_match_in_either_form(empty):
    names = "café/a", unicodedata.normalize("NFD", "café/b"), "cafe/c", os.fsdecode(b"\xff/d"), "#e"
    assert protected(empty, names, "ignore café/", os.fsdecode(b"ignore \xff"),
                     "ignore \\#e") == {"cafe/c"}


def test_patterns_match_what_they_would_in_gitignore(empty, scratch):
    rng = random.Random(1)
    folders = "a", "b", "ab", ".c"
    names = sorted({"/".join([*rng.choices(folders, k=rng.randrange(4)), leaf])
                    for leaf in ("x", "x.t", "a.t", "ba", "y z") for _ in range(12)})
    globs = *folders, "x", "*", "**", "**", "*.t", "?", "[ab]*", "[!a]", "a**", "y\\ z", "y z"
    plant(empty.source, dict.fromkeys(names, b""))
    subprocess.run(["git", "init", "-q", "--bare", scratch / "git"], check=True)
    sizes = set()
    for _ in range(60):
        patterns = [rng.choice(["", "", "/"]) + "/".join(rng.choices(globs, k=rng.randint(1, 3)))
                    + rng.choice(["", "", "/"]) for _ in range(rng.randint(1, 2))]
        patterns = [pattern.replace("a**/", "a*/") for pattern in patterns]  # git's own quirk
        (scratch / "patterns").write_text("\n".join(patterns))
        kept = subprocess.run(["git", "--git-dir", scratch / "git", "--work-tree=.", "ls-files",
                               "-oz", "-X", scratch / "patterns"], cwd=empty.source, check=True,
                              capture_output=True, text=True).stdout.split("\0")
        expected = set(names) & set(kept)
        assert protected(empty, [], *(f"ignore {p}" for p in patterns)) == expected, patterns
        sizes.add(len(expected))
    assert len(sizes) > 15


def test_show_names_the_rule(volume):
    give_rules(volume, "# first", "log /seed/", "ignore *.tmp")
    for name in "seed/a", "b.tmp", "plain":
        volume.write(name, b"x")
    events = report("crcfs-ctl", "show", *(volume.mnt / name
                                           for name in ("seed/a", "b.tmp", "plain"))).events
    assert [(event["state"], event.get("rule")) for event in events] == [
        ("ok", {"line": 2, "action": "log", "pattern": "/seed/", "in_force": True}),
        ("ignored", {"line": 3, "action": "ignore", "pattern": "*.tmp", "in_force": True}),
        ("ok", None)]
    assert "ignore '*.tmp', on line 3" in run("crcfs-ctl", "show", volume.mnt / "b.tmp").stdout


def test_lost_rules_stop_the_mount_and_the_scrub_until_they_are_given_again(empty):
    give_rules(empty, "ignore /cache/")
    plant(empty.source, {"cache/a": 10, "b": 10})
    empty.sql("UPDATE rules SET text = 'ignore /cachf/'")
    for result in (run("crcfs", empty.source, empty.mnt), run("crcfs-verify", empty.source),
                   run("crcfs-ctl", "rules", empty.source)):
        assert result.returncode == 2 and "give them again" in result.stderr
    give_rules(empty, "ignore /cache/")
    empty.assert_clean()
    assert recorded(empty) == {"b"}


def test_a_copy_of_the_tree_is_judged_without_adopt_and_ignore(empty, volumes):
    give_rules(empty, "noparity *", "ignore /cache/", "adopt /inbox/")
    plant(empty.source, {"inbox/a": 10, "b": 10})
    empty.assert_clean()
    copy = volumes("copy")
    shutil.copy2(empty.source / "b", copy.source)
    assert run("crcfs-ctl", "backup", empty.source, copy.source).returncode == 0
    assert copy.verify().findings == {"inbox/a": "missing"}
    assert [action for _, action, _ in rules_of(copy)] == ["noparity", "protect", "protect"]


def test_a_restored_catalog_has_the_rules(empty):
    give_rules(empty, RULES)
    assert run("crcfs-ctl", "backup", empty.source, empty.directory / "saved.db").returncode == 0
    empty.catalog.write_bytes(b"ruined")
    assert run("crcfs-ctl", "restore", empty.source, empty.directory / "saved.db").returncode == 0
    assert rules_of(empty) == PARSED
