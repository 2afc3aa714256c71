"""crcfs-ctl export, checked by the programs that its formats are for."""

import csv
import io
import json
import shutil
import subprocess

import pytest

from harness import oracle
from harness.fixity import digest, export
from harness.trees import plant
from harness.volume import BUILD, rot

NAMES = ["plain.txt", "dir/é", "magnet:?x", "magnet:?xt=urn:md5:a&dn=b", "CRC32 (x) =",
         "MD5 (x) = y", "MD5(x)= abc", "-", "*star", " leading", "#hash", ";semicolon", "a,b",
         "%%%% x", "-----BEGIN PGP SIGNATURE-----", "deadbeef  x", "x deadbeef", "\udcff"]
ONE_LINE = [*NAMES, "trailing ", "back\\slash", "\x1b[31m"]
ANY = [*ONE_LINE, "new\nline", "return\r"]


@pytest.fixture
def archive(unmounted):
    return unmounted.mount("digests=sha256:md5")


@pytest.mark.parametrize("options, command, names", [
    (["--format=sum"], ["sha256sum", "--strict", "-c"], ANY),
    (["--format=sum", "--sum=md5"], ["md5sum", "--strict", "-c"], ANY),
    (["--sum=sha256"], ["rhash", "-c"], NAMES),
    (["--sum=crc32c"], [BUILD / "crcfs-sum", "-c"], ANY),
    (["--format=sfv"], ["rhash", "-c"], NAMES),
    (["--format=sfv"], ["cksfv", "-f"], NAMES),
    (["--format=sfv"], [BUILD / "crcfs-sum", "-c"], NAMES),
    (["--format=tag"], ["cksum", "--strict", "-c"], ANY),
    (["--format=tag", "--sum=md5"], ["md5sum", "--strict", "-c"], ANY),
    (["--format=tag", "--sum=crc32,crc32c,md5"], ["rhash", "-c"], NAMES),
    (["--format=tag"], [BUILD / "crcfs-sum", "-c"], ANY),
    (["--format=hashdeep"], ["hashdeep", "-l", "-r", ".", "-a", "-k"], ONE_LINE),
    (["--format=hashdeep"], [BUILD / "crcfs-sum", "-c"], ONE_LINE),
], ids=lambda value: "" if value in (NAMES, ONE_LINE, ANY) else " ".join(map(str, value))[-24:])
def test_a_program_accepts_it_and_catches_damage_to_any_file(archive, scratch, options, command,
                                                             names):
    def status():
        return subprocess.run([*command, scratch / "list"], cwd=archive.mnt.with_name("copy"),
                              stdin=subprocess.DEVNULL, capture_output=True).returncode

    plant(archive.mnt, dict.fromkeys(names, 100))
    copy = shutil.copytree(archive.mnt, archive.mnt.with_name("copy"))
    before = archive.stats["cpu_bytes"]
    result = export(archive.mnt, *options)
    assert (result.returncode, result.stderr, archive.stats["cpu_bytes"]) == (0, b"", before)
    (scratch / "list").write_bytes(result.stdout)
    assert status() == 0
    for name in names:
        rot(copy / name, 0)
        assert status() == 1, name
        rot(copy / name, 0)


def test_json_has_the_digests(archive):
    data = archive.write("file", 100)
    line = json.loads(export(archive.mnt, "--json").stdout)
    assert (line["sha256"], line["md5"]) == (digest(data), digest(data, "md5"))
    assert {"sha256_base64", "md5_base64"} < set(line)


def test_what_a_format_cannot_give_is_left_out_aloud(archive):
    plant(archive.mnt, {"fine": 1, "new\nline": 1, "changed": 1})
    with open(archive.remount().mnt / "changed", "ab") as file:
        file.write(b"more")
    result = export(archive.mnt, "--format=hashdeep")
    assert result.returncode == 2 and result.stdout.count(b"\n") == 3
    assert b"hashdeep cannot hold" in result.stderr and b"left out 1 file for" in result.stderr

    result = export(archive.mnt, "--sum=sha1")
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"digests=sha256:sha1:md5" in result.stderr


@pytest.mark.parametrize("options, cause", [
    (["--format=xml"], "hashdeep or csv"), (["--sum=md5,sha1"], "holds one sum"),
    (["--format=hashdeep", "--sum=sha512"], "sha256, sha1, md5"),
    (["--format=sfv", "--sum=md5"], "from crc32"), (["--json", "--sum=md5"], "every sum")])
def test_a_bad_option_names_its_cause(scratch, options, cause):
    result = export(scratch, *options)
    assert result.returncode == 2 and cause.encode() in result.stderr


def report_of(volume):
    result = export(volume.mnt, "--format=csv")
    return result.returncode, list(csv.DictReader(io.StringIO(result.stdout.decode("utf-8-sig"))))


def test_the_report_has_every_file_with_its_sums_times_and_state(archive):
    files = plant(archive.mnt, {'good, "one".txt': 100, "bad.txt": 100})
    archive.verify()
    rot(archive.source / "bad.txt", 0)
    archive.verify()
    plant(archive.source, {"unread.txt": 5})
    open(archive.mnt / "unread.txt").close()
    status, rows = report_of(archive)
    assert status == 1 and list(rows[0]) == [
        "path", "size", "crc32", "crc32c", "sha256", "md5", "recorded", "verified", "state"]

    trail = archive.ctl("audit").files
    assert rows == [
        {"path": name, "size": "100", "crc32": oracle.crc32(files[name]),
         "crc32c": oracle.crc32c(files[name]), "sha256": digest(files[name]),
         "md5": digest(files[name], "md5"), "recorded": trail[name]["recorded"],
         "verified": trail[name]["verified"], "state": state}
        for name, state in zip(sorted(files), ["corrupt", "ok"])] + [
        {**dict.fromkeys(rows[0], ""), "path": "unread.txt", "size": "5", "state": "new",
         "recorded": trail["unread.txt"]["recorded"]}]
