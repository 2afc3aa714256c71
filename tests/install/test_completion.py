"""Bash completion, through a real interactive bash."""

import os
import re
import subprocess

import pytest

from harness.volume import BUILD, ROOT, run

TAB, INSERT_ALL, TO_START = "\t", "\x1b*", "\x01"


@pytest.fixture
def press(scratch):
    """Types a line and a key, and returns the words of the line as it then is."""
    (scratch / "a file").touch()

    def press(line, key):
        keys = f". '{ROOT}/tools/install/completion.bash'\n{line}{key}{TO_START}printf '%s\\n' \n"
        return subprocess.run(
            ["bash", "--norc", "-i"], input=keys, capture_output=True, text=True, cwd=scratch,
            start_new_session=True, env={"PATH": f"{BUILD}:{os.environ['PATH']}", "TERM": "dumb",
                                         "INPUTRC": "/dev/null", "HISTFILE": ""}
        ).stdout.splitlines()

    return press


@pytest.fixture
def offers(press):
    return lambda line: set(press(line, INSERT_ALL)[line.count(" "):])


def listed_options(*command):
    entries = [line for line in run(*command, "--help").stdout.splitlines()
               if line.lstrip().startswith("-")]
    return {word.rstrip(",") for entry in entries for word in entry.strip().split("  ")[0].split()
            if word.startswith("-")}


def listed_commands():
    return {line.split()[0] for line in run("crcfs-ctl", "--help").stdout.split("\n\n")[1]
            .splitlines()}


@pytest.mark.parametrize("program", ["crcfs", "crcfs-verify", "crcfs-sum"])
def test_options_are_exactly_those_of_help(offers, program):
    assert {"--help"} < offers(f"{program} -") == listed_options(program)


def test_commands_and_their_options_are_exactly_those_of_help(offers):
    assert {"repair"} < offers("crcfs-ctl ") - {"--help", "--version"} == listed_commands()
    for command in listed_commands():
        assert offers(f"crcfs-ctl {command} -") == listed_options("crcfs-ctl", command)


def test_mount_options_are_exactly_those_of_help(offers):
    specs = re.findall(r"^  -o (\S+)", run("crcfs", "--help").stdout, re.M)
    listed = {word for spec in specs for word in re.findall(r"\w+=?", re.sub("=.*", "=", spec))}
    assert {"nocompare", "db="} < offers("crcfs -o ") == listed


@pytest.mark.parametrize("line", [
    "crcfs-sum --engine", "crcfs-sum -a", "crcfs-sum --sums", "crcfs-verify --init --sums",
    "crcfs-ctl export --format", "crcfs-ctl accept --state", "crcfs-ctl repair --state"])
def test_the_programs_take_every_value_that_is_offered(offers, scratch, line):
    def is_refused(value):
        return "--help" in run(*line.split(), value, scratch / "absent").stderr

    values = offers(f"{line} ")
    assert len(values) > 1 and is_refused("nonsense")
    assert not [value for value in values if is_refused(value)]


@pytest.mark.parametrize("line, last", [
    ("crcfs-ctl sal", "salvage"),
    ("crcfs-ctl repair --from a", "a file"),
    ("crcfs-verify --db=a", "--db=a file"),
    ("crcfs-verify --json a", "a file"),
    ("crcfs-verify --max-time a", "a"),
    ("crcfs-verify --engine=g", "--engine=gpu"),
    ("crcfs-sum -a crc32,x", "crc32,xxh3"),
    ("crcfs -o ro,nocr", "ro,nocreate"),
    ("crcfs -o db=x,ou\ta", "db=x,outside=adopt"),
    ("crcfs -o sums=crc32:crc6", "sums=crc32:crc64nvme"),
    ("crcfs -o ro,db=a", "ro,db=a file"),
    ("crcfs -o ro a", "a file"),
])
def test_a_tab_finishes_the_word(press, line, last):
    assert press(line, TAB)[-1] == last


def test_set_offers_the_settings_and_their_values(press, offers):
    assert {"parity=", "mirror=", "outside="} < offers("crcfs-ctl set . ")
    assert press("crcfs-ctl set . heal=al", "\t")[-1] == "heal=always"
