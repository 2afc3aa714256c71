"""Bags against bagit-python, and the fixity report in a real spreadsheet."""

import gzip
import os
import subprocess
from xml.etree import ElementTree

import pytest

from harness.fixity import check, do_import, export
from harness.trees import plant
from harness.volume import report, rot

pytestmark = pytest.mark.archive

NAMES = ["plain.txt", "dir/é", "dir/e\u0301 decomposed", "100% sure", "new\nline", "return\r.txt",
         " leading", "*star", "#hash", "back\\slash", "two  spaces", "😀"]


def bagit(*arguments):
    return subprocess.run([os.environ["BAGIT"], "--quiet", *arguments], capture_output=True,
                          text=True)


@pytest.mark.parametrize("options", [[], ["--sum=md5,sha1,sha256,sha384"]])
def test_bagit_python_accepts_our_bag_and_catches_damage(volume, scratch, options):
    plant(volume.mnt, {**dict.fromkeys(NAMES, 100), "empty": 0})
    assert report("crcfs-ctl", "bag", *options, volume.mnt, scratch / "bag").status == 0
    assert (scratch / "bag/bagit.txt").read_text().startswith("BagIt-Version: 1.0\n")
    result = bagit("--validate", scratch / "bag")
    assert result.returncode == 0, result.stderr
    for name in "data/100% sure", "bag-info.txt":
        rot(scratch / "bag" / name, 30)
        assert bagit("--validate", scratch / "bag").returncode == 1
        rot(scratch / "bag" / name, 30)


def test_a_bag_of_bagit_pythons_is_checked_and_imported(unmounted):
    bag = unmounted.source / "bag"
    plant(bag, dict.fromkeys([*NAMES, "a%25b"], 100))
    assert bagit("--md5", "--sha256", bag).returncode == 0
    result = check(bag)
    assert (result.status, result.stderr) == (0, "")

    rot(bag / "data/new\nline", 0)
    unmounted.verify("--init", "--no-scan")
    assert do_import(unmounted, bag).findings == {"bag/data/new\nline": "modified"}
    assert {path for path, state in unmounted.verify().states.items() if state == "new"} == {
        "bag/tagmanifest-md5.txt", "bag/tagmanifest-sha256.txt"}


GNUMERIC = "{http://www.gnumeric.org/v10.dtd}"
TEXT = "60"


def test_a_spreadsheet_shows_every_name_as_text(volume, scratch):
    plain = ["report.txt", "Größe.bin", "README", 'a,"b".txt', "a;b.txt", "dir/IMG_0001.jpg"]
    tempting = ["=1+1", "=HYPERLINK(A1).txt", "+1", "-1", "@SUM(A1)", "007", "1e5", "2024-01-02",
                "1/2", "MAR1", "Jan 2020", "TRUE", "50%", "$5", "12:30", "'quoted", "#REF!", " x"]
    unprintable = {"\udcff.txt": "$'\\xff.txt'", "\t=1": "$'\\x09=1'", "a\nb": "$'a\\nb'"}
    plant(volume.mnt, dict.fromkeys([*plain, *tempting, *unprintable], 1))
    (scratch / "report.csv").write_bytes(export(volume.mnt, "--format=csv").stdout)
    subprocess.run(["ssconvert", scratch / "report.csv", scratch / "report.gnumeric"], check=True,
                   capture_output=True,
                   env={**os.environ, "HOME": str(scratch), "LC_ALL": "C.UTF-8"})

    sheet = ElementTree.fromstring(gzip.decompress((scratch / "report.gnumeric").read_bytes()))
    cells = [cell for cell in sheet.iter(f"{GNUMERIC}Cell") if cell.get("Col") == "0"]
    assert {cell.get("ValueType") for cell in cells} == {TEXT}
    assert sorted(cell.text for cell in cells) == sorted(
        ["path", *plain, *(f"./{name}" for name in tempting), *unprintable.values()])
