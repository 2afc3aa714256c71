"""A dry run and a salvage only look: they leave no sum, and no finding that a rule would spare."""

import pytest

from harness.repairs import record
from harness.trees import plant
from harness.volume import patch, run


@pytest.mark.parametrize("offset", [0, 200_000], ids=["in place", "longer"])
def test_an_edit_is_still_adopted_afterwards(either, offset):
    record(either, {"scan": 200_000})
    assert run("crcfs-ctl", "rules", either.source, "-", input="adopt scan\n").returncode == 0
    scan, copy = either.source / "scan", either.directory / "copy"
    patch(scan, offset, b"edited")

    assert "yet to be adopted" in run("crcfs-ctl", "repair", "--dry-run", scan).stderr
    assert "do not trust any of it" in run("crcfs-ctl", "salvage", scan, copy).stdout
    assert copy.read_bytes() == scan.read_bytes()
    assert either.ctl("findings").findings == {} and either.verify().status == 0


def test_a_second_salvage_trusts_no_more_than_the_first(unmounted):
    unmounted.verify("--init", "--no-scan")
    files = plant(unmounted.source, {"file": 200_000})
    for copy in unmounted.directory / "first", unmounted.directory / "second":
        result = run("crcfs-ctl", "salvage", unmounted.source / "file", copy)
        assert "do not trust any of it" in result.stdout and copy.read_bytes() == files["file"]
