"""BagIt: reading bags that are put together by hand, and making them. tests/archive has more."""

import os
import shutil
import signal
import stat
import subprocess

import pytest

from harness.fixity import check, digest, do_import, export, recorded, tamper
from harness.trees import plant
from harness.volume import BUILD, report, rot, run

PAYLOAD = {"a.txt": b"first", "dir/é 100%": b"second", "new\nline": b"", "a%0Ab": b"third"}
ENCODED = {"dir/é 100%": "dir/é 100%25", "new\nline": "new%0Aline", "a%0Ab": "a%250Ab"}


def declaration(version="1.0", encoding="UTF-8"):
    return f"BagIt-Version: {version}\nTag-File-Character-Encoding: {encoding}\n"


def manifest(name):
    return "".join(f"{digest(data, name)}  data/{ENCODED.get(path, path)}\n"
                   for path, data in PAYLOAD.items())


def make_bag(path):
    plant(path / "data", PAYLOAD)
    plant(path, {"bagit.txt": declaration().encode(), "bag-info.txt": b"Payload-Oxum: 16.4\n",
                 "manifest-md5.txt": manifest("md5").encode(),
                 "manifest-sha512.txt": manifest("sha512").encode(),
                 "tagmanifest-sha1.txt":
                     f"{digest(manifest('md5').encode(), 'sha1')} manifest-md5.txt\n".encode()})
    return path


@pytest.fixture
def bag(scratch):
    return make_bag(scratch / "bag")


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def test_each_file_is_checked_once_for_all_the_manifests(bag):
    result = check(bag, "-v")
    assert (result.status, result.stderr, result.summary["files"]) == (0, "", len(PAYLOAD) + 1)
    assert set(result.states) == {*(f"data/{name}" for name in PAYLOAD), "manifest-md5.txt"}
    assert run("crcfs-sum", "-c", bag).returncode == 0

    (bag / "manifest-sha512.txt").write_text(
        manifest("sha512").replace(digest(b"first", "sha512"), digest(b"", "sha512")))
    assert check(bag).findings == {"data/a.txt": "modified"}


@pytest.mark.parametrize("harm, findings", [
    (lambda bag: rot(bag / "data/a.txt", 0), {"data/a.txt": "modified"}),
    (lambda bag: os.unlink(bag / "data/a.txt"), {"data/a.txt": "missing"}),
    (lambda bag: plant(bag, {"data/dir/extra": 1, "notes.txt": 1}), {"data/dir/extra": "unlisted"}),
    (lambda bag: plant(bag, {"data/.crcfs/volume": 1}), {"data/.crcfs/volume": "unlisted"}),
    (lambda bag: os.symlink("a.txt", bag / "data/link"), {"data/link": "unlisted"}),
    (lambda bag: append(bag / "manifest-md5.txt", "\n"), {"manifest-md5.txt": "modified"}),
])
def test_a_payload_that_is_not_as_listed_is_a_finding(bag, harm, findings):
    harm(bag)
    result = check(bag)
    assert (result.status, result.stderr, result.findings) == (1, "", findings)


@pytest.mark.parametrize("directory", ["", "data"])
@pytest.mark.parametrize("other, findings", [(b"here", []), (b"gone", ["missing"])])
def test_a_file_is_not_taken_for_another_that_is_listed_in_its_other_form(scratch, directory,
                                                                          other, findings):
    bag = scratch / "bag"
    lines = f"{digest(other, 'md5')}  data/e\u0301\n{digest(b'here', 'md5')}  data/\u00e9\n"
    plant(bag, {"bagit.txt": declaration().encode(), "manifest-md5.txt": lines.encode(),
                "data/\u00e9": b"here"})
    result = check(bag, bag / directory)
    assert result.findings == {os.path.relpath("data/e\u0301", directory or "."): state
                               for state in findings}
    assert (result.status, result.stderr) == (len(findings), "")


SHA512 = digest(b"first", "sha512")


@pytest.mark.parametrize("name, text, cause", [
    ("bagit.txt", None, "no bagit.txt"),
    ("bagit.txt", "\ufeff" + declaration(), "byte-order mark"),
    ("bagit.txt", declaration("2.0"), "version 2.0"),
    ("bagit.txt", declaration(encoding="Klingon"), "Klingon"),
    ("bagit.txt", "BagIt-Version: 1.0\n", "two lines"),
    ("bag-info.txt", "payload-oxum : 15.4\n", "payload's is 16.4"),
    ("manifest-sha512.txt", manifest("sha512").split("\n", 1)[1], "each must list every file"),
    ("manifest-sha512.txt", manifest("sha512") + f"{SHA512}  data/a.txt", "a second time"),
    ("manifest-sha512.txt", manifest("sha512") + f"{SHA512}  data/../../x", "line 5: data/../"),
    ("manifest-sha512.txt", manifest("sha512") + f"{SHA512}  bagit.txt", "inside data/"),
    ("manifest-sha512.txt", manifest("sha512") + "abc  data/a.txt", "128 hex digits"),
    ("manifest-sha1.txt", "prose\n" * 10_000, "too many bad lines"),
    ("tagmanifest-sha512.txt", f"{SHA512}  /etc/passwd", "inside the bag"),
    ("fetch.txt", "http://example.org/x - ../x\n", "inside data/"),
    ("fetch.txt", "http://example.org/x 5 data/other\n", "in no manifest"),
], ids=lambda value: str(value)[:20])
def test_a_bag_that_is_not_valid_says_why(bag, name, text, cause):
    (bag / name).unlink() if text is None else (bag / name).write_text(text)
    result = check(bag)
    assert result.status == 2 and cause in result.stderr and result.stderr.count("\n") <= 101


def test_a_tag_file_that_is_a_link_or_a_pipe_is_not_opened(bag):
    os.symlink("manifest-md5.txt", bag / "tagmanifest-md5.txt")
    os.mkfifo(bag / "fetch.txt")
    result = check(bag)
    assert (result.status, result.stderr.count("not a regular file")) == (2, 2)


@pytest.mark.parametrize("encoding", ["UTF-8", "UTF-16", "ISO-8859-1"])
def test_an_old_bag_has_its_own_encoding_and_leaves_percent_signs(scratch, encoding):
    files = plant(scratch / "bag/data", {"é%25": b"one", "new\nline": b"two"})
    lines = "".join(f"{digest(data, 'md5')} *./data/{name.replace(chr(10), '%0A')}\r\n"
                    for name, data in files.items())
    plant(scratch / "bag", {"bagit.txt": declaration("0.97", encoding).encode(),
                            "manifest-md5.txt": lines.encode(encoding), "manifest-blake3.txt": 1})
    result = check(scratch / "bag")
    assert (result.status, result.summary["ok"]) == (0, 2) and "blake3" in result.stderr


@pytest.mark.parametrize("layout", ["the bag", "below", "a copy", "its payload"])
def test_a_bag_is_imported_wherever_its_files_are(either, bag, layout):
    prefix = {"below": "bags/one/data/", "its payload": ""}.get(layout, "data/")
    if layout == "its payload":
        shutil.copytree(bag / "data", either.source, dirs_exist_ok=True)
    else:
        own = make_bag((either.source / prefix).parent)
        bag = bag if layout == "a copy" else own
    rot(either.source / prefix / "a.txt", 0)
    plant(either.source, {f"{prefix}extra": 1})

    result = report("crcfs-ctl", "import", either.source, bag)
    assert (result.status, result.stderr) == (1, "")
    assert result.findings == {f"{prefix}a.txt": "modified", f"{prefix}extra": "unlisted"}
    for name in "md5", "sha512":
        assert recorded(either, name).items() >= {
            prefix + path: digest(data, name) for path, data in PAYLOAD.items()}.items()


# ---- crcfs-ctl bag ----

def make(volume, dest, *options, path=None):
    return report("crcfs-ctl", "bag", *options, path or volume.source, dest)


def test_a_bag_has_the_files_with_their_modes_times_and_holes(either, scratch, volumes):
    files = plant(either.source, {**PAYLOAD, "large": (3 << 20) + 1, "sparse": b"x"})
    os.truncate(either.source / "sparse", 8 << 20)
    os.chmod(either.source / "a.txt", 0o4640)
    os.chmod(either.source / "dir", 0o750)
    os.mkdir(either.source / "empty")
    os.symlink("a.txt", either.source / "link")
    result = make(either, scratch / "bag")
    assert result.status == 0 and "link: left out" in result.stderr
    assert result.events == [{"type": "bagged", "bag": str(scratch / "bag"), "files": len(files),
                              "bytes": 16 + (11 << 20) + 1, "digests": ["sha512"]}]

    data = scratch / "bag/data"
    assert sorted(os.listdir(data)) == sorted({*(name.split("/")[0] for name in files), "empty"})
    for name in files:
        assert (data / name).read_bytes() == (either.source / name).read_bytes()
        assert (data / name).stat().st_mtime_ns == (either.source / name).stat().st_mtime_ns
    assert [stat.S_IMODE((data / name).stat().st_mode) for name in ("a.txt", "dir")] == [
        0o640, 0o750]
    assert (data / "sparse").stat().st_blocks <= 4096
    assert check(scratch / "bag").summary["ok"] == len(files) + 3
    assert do_import(either, scratch / "bag").summary["ok"] == len(files)


@pytest.mark.parametrize("harm, state", [(lambda path: rot(path, 2 << 20), "corrupt"),
                                         (tamper, "corrupt"), (os.unlink, "missing")])
def test_no_bag_is_made_of_a_tree_with_damage_that_nobody_had_seen(either, scratch, harm, state):
    plant(either.source, {"a": 1, "file": 3 << 20, "z": 1})
    either.set("digests=md5")
    either.verify()
    harm(either.source / "file")
    for _ in range(2):
        result = make(either, scratch / "bag", "--sum=sha256")
        assert (result.status, result.findings) == (1, {"file": state})
        assert "no bag was made" in result.stderr and not (scratch / "bag").exists()


def test_damage_that_can_be_healed_is_not_in_the_bag(unmounted, scratch):
    data = plant(unmounted.source, {"file": 3 << 20})["file"]
    unmounted.verify("--init", "--parity=10", "--heal=always")
    rot(unmounted.source / "file", 2 << 20)
    assert make(unmounted, scratch / "bag", path=unmounted.source / "file").status == 0
    assert (scratch / "bag/data/file").read_bytes() == data
    assert check(scratch / "bag").status == 0


def test_a_folder_that_is_only_named_like_a_home_is_payload(unmounted, scratch):
    plant(unmounted.source, {"file": 1, "dir/.crcfs/file": 1})
    unmounted.verify("--init")
    assert make(unmounted, scratch / "bag").status == 0
    assert sorted(os.listdir(scratch / "bag/data")) == ["dir", "file"]
    for directory in scratch / "bag", unmounted.source:
        assert check(scratch / "bag", directory).status == 0


def test_a_volume_inside_is_not_left_out_unremarked(unmounted, volumes, scratch):
    plant(unmounted.source, {"file": 1, "inner/file": 1})
    volumes("inner", source=unmounted.source / "inner").verify("--init")
    unmounted.verify("--init")
    result = make(unmounted, scratch / "bag")
    assert result.status == 2 and "inner: the bag would lack" in result.stderr
    assert not (scratch / "bag").exists()
    assert b"inner: is a volume of its own" in export(unmounted.source).stderr


def test_what_cannot_be_bagged_is_refused_and_nothing_is_lost(volume, scratch):
    volume.write("dir/file", 1)
    plant(scratch, {"taken/mine": b"mine"})
    os.mkdir(scratch / "empty")
    os.mkdir(volume.mnt / "nothing")
    for path, dest, cause in [("dir", scratch / "taken", "not empty"),
                              ("dir", volume.source / "dir/bag", "is inside"),
                              ("nothing", scratch / "empty", "no file")]:
        result = make(volume, dest, path=volume.mnt / path)
        assert result.status == 2 and cause in result.stderr
    assert make(volume, volume.mnt / "bag", path=volume.mnt / "dir").status == 0

    volume.write("dir/\udcff", b"x")
    result = make(volume, scratch / "empty", path=volume.mnt / "dir")
    assert result.status == 2 and "UTF-8" in result.stderr
    assert (os.listdir(scratch / "empty"), os.listdir(scratch / "taken")) == ([], ["mine"])
    volume.assert_clean()


@pytest.mark.root
def test_a_full_disk_leaves_no_bag(unmounted, disks):
    plant(unmounted.source, {"file": 40 << 20})
    unmounted.verify("--init", "--no-scan")
    dest = disks("tmpfs", 16 << 20).path / "bag"
    result = make(unmounted, dest)
    assert result.status == 2 and "No space" in result.stderr and not dest.exists()


def test_a_bag_that_was_cut_short_does_not_pass_for_one(unmounted, scratch):
    plant(unmounted.source, PAYLOAD)
    unmounted.verify("--init")
    killed = subprocess.run(["strace", "-o", os.devnull, "-P", scratch / "bag",
                             "--inject=syncfs:signal=KILL", BUILD / "crcfs-ctl", "bag",
                             unmounted.source, scratch / "bag"])
    assert killed.returncode == -signal.SIGKILL
    assert "no bagit.txt" in check(scratch / "bag").stderr
