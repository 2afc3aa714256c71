"""The rclone scripts of docs/recipes/cloud.md, against MinIO. `make test-cloud` runs them."""

import hashlib
import os

import pytest

from harness import oracle
from harness.recipes import block
from harness.trees import plant
from harness.volume import keeping_mtime, rot

pytestmark = pytest.mark.cloud

MIB = 1 << 20
IN_PARTS = ("--s3-upload-cutoff", "5M")
AWKWARD = ["new\nline", "carriage\rreturn", "a\ttab", "del\x7f", "back\\slash", "back\\n", "#hash",
           "*star", " leading", "trailing ", "two  spaces", "-", "deadbeef00", "a:b", "MD5 (x) = y",
           "é/日本語", 'quote"', "full／width"]


class Tree:
    def __init__(self, volume, bucket):
        self.volume, self.bucket = volume, bucket
        bucket.shell.environment["RCLONE_S3_UPLOAD_CUTOFF"] = "5M"
        assert volume.set("digests=md5").status == 0
        self.files = plant(volume.mnt, {"films/big": 6 * MIB, "small": 300_000, "empty": 0})
        assert self.upload().returncode == 0

    def upload(self, directory=None):
        return self.bucket.shell.run(block("cloud.md", "# tree-upload"),
                                     directory or self.volume.mnt, self.bucket.remote)

    def run_audit(self, *options):
        return self.bucket.shell.run(block("cloud.md", "# tree-audit"), self.volume.mnt,
                                     self.bucket.remote, *options)

    def audit(self, *options):
        """The lines that differ."""
        result = self.run_audit(*options)
        lines = {line for line in result.stdout.split("\n") if line.startswith(("<", ">"))}
        assert result.returncode == (1 if lines else 0), result
        return lines


@pytest.fixture
def tree(volume, bucket):
    return Tree(volume, bucket)


def line(side, data, name):
    return f"{side} {hashlib.md5(data).hexdigest()}  {name}"


def test_a_tree_with_awkward_names_goes_up_and_passes_both_audits(volume, bucket, tree):
    tree.files |= plant(volume.mnt, dict.fromkeys(AWKWARD, 100))
    os.link(volume.mnt / "small", volume.mnt / "hard")
    os.symlink("small", volume.mnt / "soft")
    assert tree.upload().returncode == 0
    assert bucket.contents() == {**tree.files, "hard": tree.files["small"]}

    before = volume.remount().stats["cpu_bytes"]
    assert tree.audit() == tree.audit("--download") == set()
    assert volume.stats["cpu_bytes"] == before


def test_changes_follow_and_so_do_files_that_were_never_read(volume, bucket, tree):
    (volume.mnt / "empty").unlink()
    del tree.files["empty"]
    tree.files |= plant(volume.mnt, {"small": b"rewritten"}) | plant(volume.source, {"new": 99})
    with open(volume.mnt / "films/big", "r+b") as file:
        file.write(b"patched")
    tree.files["films/big"] = b"patched" + tree.files["films/big"][7:]
    assert tree.upload().returncode == 0
    assert volume.verify(path=volume.mnt / "films/big").status == 0
    assert (bucket.contents(), tree.audit()) == (tree.files, set())


@pytest.mark.parametrize("options", [(), ("--download",)], ids=["listed", "downloaded"])
def test_the_audit_catches_altered_missing_and_extra_objects(bucket, tree, options):
    altered = oracle.noise(len(tree.files["small"]))
    bucket.put("small", altered)
    bucket.rclone("deletefile", f"{bucket.remote}/films/big")
    bucket.put("films/extra", b"extra")
    assert tree.audit(*options) == {
        line("<", tree.files["small"], "small"), line(">", altered, "small"),
        line("<", tree.files["films/big"], "films/big"), line(">", b"extra", "films/extra")}


def test_only_a_download_sees_past_the_note_on_a_multipart_object(volume, bucket, tree):
    good, bad = tree.files["films/big"], oracle.noise(6 * MIB)
    note = bucket.aws("head-object", "--key", "films/big")["Metadata"]
    bucket.put("films/big", bad, *IN_PARTS, "--s3-disable-checksum",
               *(f"--header-upload=X-Amz-Meta-{name}: {value}" for name, value in note.items()),
               "--ignore-checksum")
    assert tree.audit() == set()
    assert tree.audit("--download") == {line("<", good, "films/big"), line(">", bad, "films/big")}

    bucket.rclone("copyto", "--ignore-times", volume.mnt / "films/big",
                  f"{bucket.remote}/films/big")
    assert tree.audit("--download") == set()


def test_an_object_with_no_md5_passes_only_by_download(bucket, tree):
    bucket.put("films/big", tree.files["films/big"], *IN_PARTS, "--s3-disable-checksum")
    assert tree.audit() == {line("<", tree.files["films/big"], "films/big"),
                            f"> {' ' * 32}  films/big"}
    assert tree.audit("--download") == set()


def test_a_file_with_no_recorded_md5_does_not_pass(volume, tree):
    with open(volume.mnt / "small", "r+b") as file:
        file.seek(100_000)
        file.write(b"patched")
    assert tree.audit() == {"< no MD5 yet  small", line(">", tree.files["small"], "small")}


def test_a_name_that_is_not_utf8_shows_on_both_sides(volume, tree):
    volume.write("bad\udcff", b"data")
    assert tree.upload().returncode == 0
    assert tree.audit() == {line("<", b"data", "bad\ufffd"), line(">", b"data", "bad\udcff")}


@pytest.mark.parametrize("program", ["crcfs-ctl", "jq", "rclone", "sort"])
def test_an_audit_whose_step_fails_does_not_pass(bucket, tree, program):
    bucket.shell.stand_in(program, '"$real" "$@"; exit 2')
    assert tree.run_audit().returncode != 0


@pytest.mark.parametrize("name", ["small", "films/big"])
def test_a_new_version_that_is_damaged_does_not_replace_the_old(volume, bucket, tree, name):
    size = len(volume.write(name, oracle.noise(len(tree.files[name]))))
    rot(volume.source / name, size - 1)
    added = plant(volume.mnt, {"sound": 100})
    volume.remount()
    result = tree.upload()
    assert result.returncode != 0 and "input/output error" in result.stderr
    assert (bucket.contents(), bucket.unfinished()) == (tree.files | added, [])


def test_the_audit_judges_by_the_catalog_and_not_by_the_disk(volume, tree):
    rot(volume.source / "small", 0)
    assert tree.audit() == set()
    assert volume.ctl("findings").files == {}


def rot_in_place(path):
    rot(path, 100_000)


def empty_in_place(path):
    with keeping_mtime(path):
        os.truncate(path, 0)


def cut_short(path):
    os.truncate(path, 65536)


@pytest.mark.parametrize("damage", [rot_in_place, empty_in_place, cut_short, os.unlink])
def test_the_object_of_a_damaged_file_stays_and_repairs_it(volume, bucket, tree, damage):
    damage(volume.source / "small")
    volume.remount()
    if damage is rot_in_place:  # nothing else would read it
        assert volume.verify().findings == {"small": "corrupt"}
    assert tree.upload().returncode != 0
    assert (bucket.contents(), tree.audit()) == (tree.files, set())

    fetched = volume.directory / "fetched"
    bucket.rclone("copyto", f"{bucket.remote}/small", fetched / "small")
    assert volume.ctl("repair", "--from", fetched, path=volume.mnt / "small").status == 0
    assert tree.upload().returncode == 0
    volume.assert_holds(tree.files)


def test_nothing_goes_up_but_through_a_mount(volume, bucket, tree):
    rot(volume.source / "small", 0)
    os.utime(volume.source / "small")
    volume.unmount()
    for directory in volume.source, volume.mnt:
        result = tree.upload(directory)
        assert result.returncode == 2 and "not in a crcfs mount" in result.stderr
    assert bucket.contents() == tree.files
