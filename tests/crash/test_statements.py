"""What a small file costs in SQL. These are counts, and so the same on any machine."""

import subprocess

import pytest

from harness.trees import plant

pytestmark = pytest.mark.root

FILES = 1000

# For each file: the statements that a request may wait for, and all, up to the end of the unmount.
STEPS = [
    ("cp -a ../tree .", 1, 4),
    ("cat tree/* >/dev/null", 3, 3),
    ("cp -r ../tree .", 3, 6),
    ("rm -r tree", 5, 11),
]


def test_a_small_file_costs_a_few_statements_and_no_request_waits_for_most_changes(
        volumes, memory, shim):
    shim.hurry = 0
    volume = volumes(source=memory / "source")
    plant(volume.mnt.parent / "tree", {str(number): 3000 for number in range(FILES)})
    for command, in_requests, in_all in STEPS:
        volume.mount("nopoll", env=shim.env)
        shim.statements = shim.statements_in_requests = 0
        subprocess.run(command, shell=True, cwd=volume.mnt, check=True)
        waited_for = shim.statements_in_requests
        volume.unmount()
        print(command, waited_for / FILES, shim.statements / FILES)
        assert 1 <= waited_for // FILES <= in_requests, command
        assert shim.statements // FILES <= in_all, command
