"""The lists of sha256sum and its kin, read by import, crcfs-verify --manifest and crcfs-sum -c."""

import gzip
import json
import os
import resource
import signal
import subprocess
import unicodedata

import pytest

from harness import oracle
from harness.fixity import check, digest, do_import, export, recorded, tamper
from harness.oracle import SEGMENT
from harness.repairs import copy_of
from harness.trees import plant
from harness.volume import BUILD, fails_with, patch, read_at, report, rot, run, wait_until, xattr

BIG = "Café/Größe €.bin"
FILES = {"Read Me.txt": b"123456789", BIG: oracle.noise(2 * SEGMENT + 1), "Café/Sub/empty": b""}
AWKWARD = ["back\\slash", "new\nline", "return\r", " leading", "trailing ", "*star", "#hash",
           "two  spaces", "a,b", "deadbeef  word", "scan 20240101", "20240101", "MD5 (x) = y",
           "x) = y", "{brace}", ";semicolon", "\udcff\udcfe", "😀"]
SUM = BUILD / "crcfs-sum"


@pytest.fixture
def plain(scratch):
    plant(scratch / "plain", FILES)
    return scratch / "plain"


@pytest.fixture
def listing(scratch):
    def write(content, name="list"):
        (scratch / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return scratch / name

    return write


def output(command, directory):
    return subprocess.run(command, cwd=directory, capture_output=True, check=True).stdout


def lines_of(name, files=FILES):
    return "".join(f"{digest(data, name)}  {path}\n" for path, data in files.items())


MAKERS = [
    *([f"{name}sum"] for name in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")),
    ["sha256sum", "--binary"], ["sha256sum", "--tag"], ["cksum", "-a", "sha512"],
    [SUM], [SUM, "-a", "crc32c"], [SUM, "-a", "crc32c,sha256,crc32"],
    [SUM, "-a", "md5", "--base64"], [SUM, "--tag", "-a", "xxh3,crc64nvme,sha1"],
    [SUM, "--json", "--base64", "-a", "sha256"],
]
MAKERS_OF_PLAIN_NAMES = [
    ["openssl", "dgst", "-sha256"], ["openssl", "dgst", "-md5", "-r"], ["rhash", "--sha256"],
    ["rhash", "--bsd", "--all"], ["hashdeep", "-l"], ["hashdeep", "-c", "tiger,sha1"], ["md5deep"],
]


@pytest.mark.parametrize("command", MAKERS + MAKERS_OF_PLAIN_NAMES,
                         ids=lambda command: " ".join(map(os.path.basename, command)))
def test_what_a_program_lists_passes_and_each_damaged_file_is_caught(scratch, listing, command):
    names = [*AWKWARD, *FILES] if command in MAKERS else ["Read Me.txt", BIG, "a,b", "x) = y"]
    plant(scratch / "tree", dict.fromkeys(names, 100))
    manifest = listing(output([*command, *names], scratch / "tree"))
    for status, state in (0, "ok"), (1, "modified"):
        result = check(manifest, scratch / "tree")
        assert (result.status, result.summary["bad_lines"]) == (status, 0), result.stderr
        assert result.summary["files"] == result.summary[state] == len(names)
        for name in names:
            rot(scratch / "tree" / name, 0)


def signed(text):
    return ("-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n"
            f"{text}-----BEGIN PGP SIGNATURE-----\nVersion: GnuPG v1\n\nab+/\n=efgh\n"
            "-----END PGP SIGNATURE-----\n")


CLEAN = lines_of("sha256")
FIRST, *LATER = CLEAN.splitlines(True)
WINDOWS = CLEAN.replace("  ", " *").replace("/", "\\").replace("\n", "\r\n")
SAVED_AS = {
    "dot": CLEAN.replace("  ", "  ./"),
    "upper-case hex": "".join(line[:64].upper() + line[64:] for line in CLEAN.splitlines(True)),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "one blank": CLEAN.replace("  ", " "),
    "tab": CLEAN.replace("  ", "\t"),
    "blanks at the end": CLEAN.replace("\n", " \n"),
    "no last newline": CLEAN.rstrip(),
    "comments": f"# made on 20240101\n\n; by hand\n{CLEAN}#done 20240102\n",
    "windows": WINDOWS.encode("utf-8-sig"),
    "utf-16": WINDOWS.encode("utf-16"),
    "cp1252": WINDOWS.encode("cp1252"),
    "windows in upper case": WINDOWS.upper(),
    "from a mac": unicodedata.normalize("NFD", CLEAN),
    "signed": signed(CLEAN),
    "signed, and then joined": "".join(map(signed, [FIRST, *LATER])),
    "a signature cut short": signed(FIRST).partition("=")[0] + "".join(LATER),
    "signed, without empty lines": signed(CLEAN).replace("\n\n", "\n"),
    "every form": f"Read Me.txt CBF43926\nMD5 ({BIG}) = {digest(FILES[BIG], 'md5')}\n"
                  f"{digest(b'', 'sha1')}  Café/Sub/empty\n",
    "tags of sfv sums": "".join(f"CRC32 ({name}) = {oracle.crc32(data)}\n"
                                for name, data in FILES.items()),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_list_reads_the_same_however_it_was_saved(plain, listing, saved_as):
    rot(plain / BIG, SEGMENT)
    result = check(listing(SAVED_AS[saved_as]), "-v", "--unlisted", plain)
    assert (result.status, result.stderr) == (1, "")
    assert result.states == {**dict.fromkeys(FILES, "ok"), BIG: "modified"}


def test_names_match_in_any_unicode_form_but_not_in_any_case(scratch, listing):
    on_disk = "e\u0301te\u0301/é and e\u0301"
    plant(scratch / "tree", {on_disk: b"", "README": b"other"})
    manifest = listing(lines_of("md5", {"été/é and é": b"", "readme": b""}) +
                       json.dumps({"path": "été/e\u0301 and é", "md5": digest(b"", "md5")}))
    assert [(event["path"], event["state"])
            for event in check(manifest, "-v", scratch / "tree").events[:-1]] == [
        ("readme", "missing"), (on_disk, "ok"), ("été/e\u0301 and é", "missing")]


@pytest.mark.parametrize("gone, stays, ending", [("README", "readme", "\r\n"),
                                                 ("é", "e\u0301", "\n")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_is_not_taken_for_its_namesake_that_has_gone(unmounted, listing, gone, stays, ending,
                                                            order):
    plant(unmounted.source, {stays: b"stays"})
    unmounted.verify("--init", "--no-scan")
    manifest = listing("".join([f"{digest(b'gone', 'md5')}  {gone}{ending}",
                                f"{digest(b'stays', 'md5')}  {stays}{ending}"][::order]))
    assert check(manifest, "-v", unmounted.source).states == {gone: "missing", stays: "ok"}
    assert do_import(unmounted, manifest).states == {gone: "missing", stays: "new"}


@pytest.mark.parametrize("name, line", [
    ("20240101", "cbf43926  20240101"), ("20240101", "20240101  cbf43926"),
    ("d41d8cd98f00b204e9800998ecf8427e", "d41d8cd98f00b204e9800998ecf8427e CBF43926"),
    ("20240101 x", "20240101 x CBF43926"), ("deadbeef  x", "cbf43926  deadbeef  x"),
    ("Film (2020) =", "Film (2020) = CBF43926"), ("# x", "# x CBF43926"),
    ("-----BEGIN PGP SIGNATURE-----", "-----BEGIN PGP SIGNATURE----- CBF43926")])
def test_a_line_that_reads_two_ways_is_of_the_file_that_is_there(scratch, listing, name, line):
    plant(scratch / "tree", {name: b"123456789"})
    assert check(listing(line), "-v", scratch / "tree").states == {name: "ok"}


def test_an_sfv_may_start_with_a_missing_file_that_looks_like_a_comment(plain, listing):
    manifest = listing("# 1 song 00000000\nRead Me.txt CBF43926\n", "album.SFV")
    assert check(manifest, plain).findings == {"# 1 song": "missing"}


@pytest.mark.parametrize("sums", ["crc64nvme", "xxh3", "xxh3,crc32,crc64nvme"])
def test_sums_that_look_alike_have_to_be_named(plain, listing, sums):
    manifest = listing(output([SUM, "-a", sums, *FILES], plain))
    result = check(manifest, plain)
    assert (result.status, result.stderr.count("\n"), result.events) == (2, 1, [])
    assert "--sum" in result.stderr
    assert check(manifest, "--sum", sums, plain).summary["ok"] == len(FILES)
    assert "which --sum names" in check(manifest, "--sum", "md5", plain).stderr


def test_a_list_of_another_digest_is_not_taken_for_damage_unremarked(plain, listing):
    content = output(["b2sum", *FILES], plain)
    result = check(listing(content, "b2sums.txt"), plain)
    assert (result.status, result.events) == (2, []) and "BLAKE" in result.stderr
    assert "BLAKE2" in check(listing(content), plain).stderr
    result = check(listing(output(["b2sum", "--tag", *FILES], plain)), plain)
    assert (result.status, result.stderr.count("\n")) == (2, 1) and "BLAKE2b" in result.stderr


@pytest.mark.parametrize("content, looks_like", [
    (gzip.compress(CLEAN.encode()), "gzip"), (b"PK\x03\x04\x14\0", "ZIP"),
    (b"%PDF-1.7\n" + b"text\n" * 500, "PDF"), (b"\x89PNG\r\n\x1a\n\0\0", "PNG"),
    (b"SQLite format 3\0", "crcfs-ctl diff"), (b"<?xml version='1.0'?>\n<a/>\n", "XML"),
    (b'[\n {\n  "path": "a"\n }\n]\n', "one JSON document"),
    (b'{\n "path": "a",\n "md5": "x"\n}\n', "one JSON document"),
    (b"name,size,md5\r\na,1,x\r\n", "CSV"), (b"930766865 9 Read Me.txt\n", "cksum"),
    (CLEAN.replace("\n", "\0").encode(), "-z"), (digest(b"").encode() + b"\n", "bare checksum"),
    (b"BagIt-Version: 1.0\nTag-File-Character-Encoding: UTF-8\n", "bag's directory"),
    (f"name  {digest(b'', 'md5')}  {digest(b'')}\n".encode(), "rhash --bsd"),
    (b"Dear Sir, hello.\n" * 100_000, "other text"), (b"\x01\x02\x03\0" * 1000, "binary data"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_manifest_gets_one_error_that_says_what_it_is(plain, listing, content,
                                                                 looks_like):
    result = run("crcfs-sum", "-c", listing(content), cwd=plain)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert looks_like in result.stderr


@pytest.mark.parametrize("line, cause", [
    (f"{digest(b'')[1:]}  empty", "a checksum in hex"),
    ("Total bytes 20240101", "a checksum in hex"),
    (f"\\{digest(b'')}  a\\qb", "backslash"),
    ("SHA256 (empty) = abc", "64 hex digits"),
    ("WHIRLPOOL (empty) = abc", "does not compute"),
    ('{"path": "empty", "x": ' + "[" * 32 + "]" * 32 + "}", "nested more than 32"),
    (f"{digest(b'')}  /etc/passwd", "not a path inside"),
    (f"MD5 (../list) = {digest(b'', 'md5')}", "not a path inside"),
])
def test_a_bad_line_is_named_and_the_rest_are_checked(plain, listing, line, cause):
    result = check(listing(f"{CLEAN}{line}\n{CLEAN}"), plain)
    assert (result.status, result.summary["ok"], result.stderr.count("\n")) == (2, 6, 1)
    assert "line 4: " in result.stderr and cause in result.stderr


def test_hashdeep_sizes_count_and_its_header_is_needed(plain, listing):
    header, md5 = "%%%% HASHDEEP-1.0\n%%%% size,md5,filename\n", digest(b"123456789", "md5")
    assert check(listing(f"{header}8,{md5},Read Me.txt\n"), plain).summary["modified"] == 1
    for content, cause in [(header.replace("md5", "tiger") + "9,ab,x\n", "no column"),
                           (f"{header[:18]}9,{md5},x\n", "before the header"),
                           (f"{header}9,{md5}\n", "fewer than the 3 columns")]:
        result = check(listing(content), plain)
        assert (result.status, result.stderr.count("\n")) == (2, 1) and cause in result.stderr


def test_memory_does_not_grow_with_the_list(plain):
    def peak(count):
        with subprocess.Popen([BUILD / "crcfs-verify", "--manifest=-", "--cached", "--unlisted",
                               "-j2", plain], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              env={**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}) as reader:
            reader.stdin.write(f"{digest(b'')}  Café/Sub/empty\n".encode() * count +
                               f"{digest(b'')}  absent\n".encode())
            reader.stdin.flush()
            assert reader.stdout.readline().startswith(b"missing")
            with open(f"/proc/{reader.pid}/statm") as statm:
                pages = int(statm.read().split()[1])
            reader.communicate()
        return pages * resource.getpagesize()

    assert peak(60_000) - peak(10_000) < 2 << 20


def test_missing_files_can_be_ignored_and_unlisted_ones_reported(either, listing):
    plant(either.source, {**FILES, "Café/extra": 1})
    manifest = listing(CLEAN + lines_of("sha256", {"gone": b""}))
    for read in lambda *options: check(manifest, *options, either.source), (
            lambda *options: do_import(either, manifest, *options)):
        assert read().findings == {"gone": "missing"}
        assert read("--ignore-missing").status == 0
        result = read("--ignore-missing", "--unlisted")
        assert (result.status, result.findings) == (1, {"Café/extra": "unlisted"})
    result = check(listing(lines_of("md5", {"gone": b""})), "--ignore-missing", either.source)
    assert result.status == 2 and "nothing was checked" in result.stderr


def test_a_list_in_its_own_tree_is_neither_unlisted_nor_checked(unread):
    (unread.source / "SUMS").write_text(CLEAN)
    assert check(unread.source / "SUMS", "--unlisted").status == 0
    (unread.source / "SUMS").write_text(f"{digest(b'')}  ./SUMS\n{CLEAN}")
    result = do_import(unread.mount(), unread.source / "SUMS", "--unlisted")
    assert (result.status, set(result.files)) == (0, set(FILES)) and "own sum" in result.stderr


def test_nothing_passes_for_the_list_or_for_the_home_of_a_volume(plain, volumes):
    volumes("inner", source=plain / "Café").verify("--init")
    plant(plain, {"SUMS": CLEAN.encode(), "twin": len(CLEAN.encode()), "dir/.crcfs/file": 1})
    for name in "SUMS", "twin":
        os.utime(plain / name, (0, 0))
    unlisted = {"twin": "unlisted", "dir/.crcfs/file": "unlisted"}
    assert check(plain / "SUMS", "--unlisted").findings == unlisted
    with open(plain / "SUMS") as manifest:
        assert check("-", "--unlisted", plain, stdin=manifest).findings == unlisted


@pytest.mark.root
def test_a_store_that_ignores_case_has_no_unlisted_file_for_that(stores, listing):
    tree = stores("exfat").path
    plant(tree, {"Dir/Readme": b""})
    assert check(listing(lines_of("md5", {"dir/README": b""})), "--unlisted", tree).status == 0


def test_crcfs_sum_checks_and_prints_as_sha256sum_does(plain, listing):
    manifest = listing(CLEAN + lines_of("sha256", {"gone": b""}))
    rot(plain / BIG, 0)
    for options in [], ["--quiet"], ["--status"], ["--ignore-missing", "--strict"]:
        ours, theirs = (subprocess.run([program, "-c", *options, manifest], cwd=plain,
                                       capture_output=True) for program in (SUM, "sha256sum"))
        assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    assert report("crcfs-sum", "-c", cwd=plain, input=CLEAN).findings == {BIG: "modified"}


@pytest.mark.parametrize("name", ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"])
@pytest.mark.parametrize("options", [[], ["--tag"]])
def test_crcfs_sum_writes_what_coreutils_does(scratch, name, options):
    plant(scratch, {**dict.fromkeys(AWKWARD, 10), "large": (9 << 20) + 1, "empty": 0})
    names = os.listdir(scratch)
    assert output([SUM, "-a", name, *options, *names], scratch) == output(
        [f"{name}sum", *options, *names], scratch)


# ---- import ----

@pytest.fixture
def unread(unmounted):
    """A volume that keeps SHA-256, and has read none of its files."""
    plant(unmounted.source, FILES)
    assert unmounted.verify("--init", "--no-scan", "--digests=sha256").status == 0
    assert recorded(unmounted) == {}
    return unmounted


def test_one_reading_checks_an_old_list_and_records_everything(unread, listing):
    result = do_import(unread.mount(), listing(lines_of("md5")))
    assert (result.status, result.states) == (0, dict.fromkeys(FILES, "new"))
    assert unread.stats["cpu_bytes"] + unread.stats["gpu_bytes"] == sum(map(len, FILES.values()))
    for name in "md5", "sha256":
        assert recorded(unread, name) == {path: digest(data, name) for path, data in FILES.items()}
    assert unread.status["verified_files"] == len(FILES)
    assert sorted(export(unread.mnt, "--sum=md5").stdout.decode().splitlines()) == sorted(
        lines_of("md5").splitlines())


@pytest.mark.parametrize("name", ["md5", "sha384"])
def test_what_rotted_before_the_import_is_held_and_repair_finds_it(unread, listing, name):
    copy = copy_of(unread)
    os.rename(copy / "Café", copy / "Renamed")
    rot(unread.source / BIG, SEGMENT)
    os.truncate(unread.source / "Read Me.txt", 0)
    held = {BIG: "modified", "Read Me.txt": "modified"}
    assert do_import(unread, listing(lines_of(name)), "--dry-run").findings == held
    assert do_import(unread, listing(lines_of(name))).findings == held

    assert unread.mount().verify("--deep").findings == held
    for path in held:
        for attribute in "user.crc32", "user.sha256":
            with fails_with():
                xattr(unread.mnt / path, attribute)
        with fails_with():
            (unread.mnt / path).read_bytes()
    assert [recorded(unread, column)[BIG] for column in (name, "crc32", "sha256")] == [
        digest(FILES[BIG], name), None, None]
    result = export(unread.mnt)
    assert result.returncode == 3 and unread.ctl("check").status == 0
    assert result.stderr.count(b"no crc32 until it is repaired") == len(held)
    assert b"crcfs-verify" not in result.stderr

    assert unread.ctl("repair", "--state=modified", "--from", copy).status == 0
    assert recorded(unread) == {path: digest(data) for path, data in FILES.items()}
    unread.assert_holds(FILES)


def test_a_look_at_the_start_of_a_file_does_not_keep_it_from_being_held(unread, listing):
    data = oracle.noise(8 << 20)
    plant(unread.source, {"rotten": data, "sound": data, "written": data})
    copy = copy_of(unread)
    rot(unread.source / "rotten", len(data) - 1)
    manifest = listing(lines_of("md5", dict.fromkeys(["rotten", "sound", "written"], data)))
    for name in "rotten", "sound":
        assert read_at(unread.mount().mnt / name, 0, 10) == data[:10]
        unread.unmount()
    patch(unread.mount().mnt / "written", 0, b"other")

    for options in ["--dry-run"], []:
        assert do_import(unread, manifest, *options).states == {
            "rotten": "modified", "sound": "new", "written": "different"}
    assert unread.verify().findings == {"rotten": "modified"}
    assert unread.ctl("repair", "--state=modified", "--from", copy).status == 0
    assert (unread.mnt / "rotten").read_bytes() == data


def test_a_list_is_checked_against_files_that_have_sums_and_then_kept(either, listing):
    plant(either.source, {**FILES, "Read Me.txt": b"newer"})
    either.verify()
    result = do_import(either, listing(lines_of("sha1")))
    assert result.states == {**dict.fromkeys(FILES, "ok"), "Read Me.txt": "different"}
    tamper(either.source / BIG)
    either.assert_clean()
    assert either.verify("--deep").findings == {BIG: "corrupt"}


@pytest.mark.parametrize("options", [["-a", "crc32c"], ["--tag", "-a", "xxh3"],
                                     ["--tag", "-a", "crc64nvme,md5"]])
def test_a_sum_that_the_volume_lacks_can_be_imported(unread, listing, options):
    manifest = listing(output([SUM, *options, *sorted(FILES)], unread.source))
    rot(unread.source / BIG, 0)
    assert do_import(unread, manifest).findings == {BIG: "modified"}
    rot(unread.source / BIG, 0)
    unread.assert_clean()


@pytest.mark.parametrize("count", [3, 40])
def test_no_file_is_held_to_a_list_that_seems_to_be_of_another_digest(unmounted, listing, count):
    files = plant(unmounted.source, {str(number): 10 for number in range(count)})
    unmounted.verify("--init", "--no-scan")
    result = do_import(unmounted, listing(lines_of("blake2b", files)))
    assert result.status == 3 and "no file is held" in result.stderr
    assert unmounted.ctl("findings").status == 0

    rot(unmounted.source / "0", 0)
    plant(unmounted.source, {"late": b"wrong"})
    result = do_import(unmounted, listing(lines_of("sha512", {"late": b"right", **files})))
    assert result.findings == {"late": "modified", "0": "modified"} and result.summary["new"] == (
        count - 1)


def test_a_list_that_is_named_is_believed_though_no_file_matches(unread, listing):
    manifest = listing(lines_of("sha256", dict.fromkeys(FILES, b"other")))
    assert do_import(unread, manifest).summary["different"] == len(FILES)
    assert do_import(unread, manifest, "--sum=sha256").summary["modified"] == len(FILES)
    assert len(unread.verify().findings) == len(FILES)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_an_import_that_is_cut_short_makes_no_rot_the_truth(unread, listing, how):
    """It has read the damaged file, and is waiting for more of the list."""
    rot(unread.source / BIG, 0)
    manifest = listing(lines_of("sha256", {BIG: FILES[BIG]}))
    with subprocess.Popen([BUILD / "crcfs-ctl", "import", unread.source, "-"],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as tool:
        tool.stdin.write(manifest.read_bytes())
        tool.stdin.flush()
        wait_until(lambda: unread.sql("SELECT 1 FROM file_sums WHERE crc32 NOT NULL") and
                   unread.sql("SELECT 1 FROM volume, record WHERE total NOT NULL AND "
                              "record.id < durable_below"), "its sums to be durable")
        tool.send_signal(how)
        tool.wait()
    assert do_import(unread, manifest).states == {BIG: "modified"}
    assert unread.verify().findings == {BIG: "modified"}
