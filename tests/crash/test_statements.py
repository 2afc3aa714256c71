"""What a small file costs in SQL. These are counts, and so the same on any machine."""

import subprocess

import pytest

from harness.trees import plant
from harness.volume import is_asleep, wait_until

pytestmark = pytest.mark.root

FILES, AT_A_TIME = 1000, 20

# A command for the whole tree, and the same for some of its files. Then, for each file: the
# statements that a request may wait for, and all, up to the end of the unmount.
STEPS = [
    ("cp -a ../tree .", 'cd ../tree && cp -a "$@" "$OLDPWD"', 1, 4),
    ("cat tree/* >/dev/null", 'cat "$@" >/dev/null', 3, 3),
    ("cp -r ../tree .", 'cd ../tree && cp "$@" "$OLDPWD"', 3, 6),
    ("rm -r tree", 'rm "$@"', 5, 11),
]


@pytest.fixture
def volume(volumes, memory, shim):
    shim.hurry = 0
    volume = volumes(source=memory / "source")
    plant(volume.mnt.parent / "tree", {str(number): 3000 for number in range(FILES)})
    return volume


def run_in_step_with_the_clerk(volume, command):
    """Where that is kept off the CPU, a request may have to do its work."""
    for first in range(0, FILES, AT_A_TIME):
        names = map(str, range(first, first + AT_A_TIME))
        subprocess.run(["sh", "-c", command, "sh", *names], cwd=volume.mnt, check=True)
        wait_until(lambda: is_asleep(volume.daemon), "the daemon to rest")


def test_a_small_file_costs_a_few_statements(volume, shim):
    for command, _, _, in_all in STEPS:
        volume.mount("nopoll", env=shim.env)
        shim.statements = 0
        subprocess.run(command, shell=True, cwd=volume.mnt, check=True)
        volume.unmount()
        assert 1 <= shim.statements // FILES <= in_all, command


def test_no_request_waits_for_most_changes(volume, shim):
    for _, command, in_requests, in_all in STEPS:
        volume.mount("nopoll", env=shim.env)
        shim.statements = shim.statements_in_requests = 0
        run_in_step_with_the_clerk(volume, command)
        waited_for = shim.statements_in_requests
        volume.unmount()
        print(command, waited_for / FILES, shim.statements / FILES)
        assert 1 <= waited_for // FILES <= in_requests, command
        assert shim.statements // FILES <= in_all, command
