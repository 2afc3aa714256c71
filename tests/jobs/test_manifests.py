"""export, import and crcfs-verify --manifest."""

import base64
import json
import os
import resource
import subprocess

import pytest

from harness import oracle
from harness.fixity import check, do_import, export
from harness.oracle import SEGMENT
from harness.volume import BUILD, fails_with, patch, report, rot, run, xattr

FILES = {"Read Me.txt": b"123456789", "Café/Größe €.bin": oracle.noise(2 * SEGMENT + 1),
         "Café/Sub/empty": b""}
SFV = "".join(f"{name} {oracle.crc32(data).upper()}\n" for name, data in FILES.items())

AWKWARD = [";semicolon", "#hash", " leading", "two  spaces", "tab\tinside", "*star", "{brace}",
           '{"quote', "deadbeef word", "ends deadbeef", "-dash", "😀", "\udcff\udcfe", "\ufeffbom",
           '"quoted"', "dir/;inside", "CRC32 (x) = y"]
BEYOND_SFV = ["new\nline", "return\r", "trailing ", "back\\slash", "\x1b[31m"]


def put(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def named(names):
    return {name: os.fsencode(name) for name in names}


@pytest.fixture
def plain(scratch):
    return put(scratch / "plain", FILES)


@pytest.fixture
def sfv(scratch):
    (scratch / "old.sfv").write_text(SFV)
    return scratch / "old.sfv"


@pytest.fixture(params=["mounted", "unmounted"])
def unread(request, unmounted):
    """A volume whose files have no records yet."""
    unmounted.verify("--init")
    put(unmounted.source, FILES)
    return unmounted.mount() if request.param == "mounted" else unmounted


# ---- export ----

def test_rhash_cksfv_and_crcfs_accept_our_sfv_and_catch_each_damaged_file(volume, scratch):
    put(volume.mnt, named(AWKWARD))
    result = export(volume.mnt, "--format", "sfv")
    assert result.returncode == 0 and b"\n./;semicolon " in result.stdout
    (scratch / "our.sfv").write_bytes(result.stdout)

    def failures():
        rhash, cksfv = (subprocess.run([*command, scratch / "our.sfv"], cwd=volume.source,
                                       stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
                        for command in (["rhash", "-c"], ["cksfv", "-f"]))
        return (rhash.returncode != 0, rhash.stdout.count(b" ERR"),
                cksfv.returncode != 0, cksfv.stdout.count(b"different CRC"),
                check(scratch / "our.sfv", volume.source).summary["modified"])

    assert failures() == (False, 0, False, 0, 0)
    for name in AWKWARD:
        rot(volume.source / name, 0)
    assert failures() == (True, len(AWKWARD), True, len(AWKWARD), len(AWKWARD))


def test_a_name_that_sfv_cannot_hold_is_reported(volume):
    put(volume.mnt, named([*BEYOND_SFV, "fine"]))
    result = export(volume.mnt)
    assert result.returncode == 2 and result.stderr.count(b"--format json") == len(BEYOND_SFV)
    assert result.stdout.splitlines()[1:] == [b"fine " + oracle.crc32(b"fine").upper().encode()]


def test_json_round_trips_any_name(volume, volumes, scratch):
    files = named([*AWKWARD, *BEYOND_SFV, *(f"byte{os.fsdecode(bytes([n]))}" for n in range(1, 256)
                                            if n != ord("/"))])
    put(volume.mnt, files)
    result = export(volume.mnt, "--format", "json")
    entries = [json.loads(line) for line in result.stdout.split(b"\n")[:-1]]
    assert {base64.b64decode(entry["path_base64"]) if "path_base64" in entry
            else entry["path"].encode(): (entry["size"], entry["crc32"]) for entry in entries} == {
                data: (len(data), oracle.crc32(data)) for data in files.values()}

    (scratch / "all.json").write_bytes(result.stdout)
    assert check(scratch / "all.json", volume.source).summary["ok"] == len(files)
    other = volumes("other").mount()
    put(other.source, files)
    imported = do_import(other, scratch / "all.json")
    assert (imported.status, imported.summary["new"]) == (0, len(files))


def test_export_is_relative_to_its_path_and_leaves_itself_out(volume):
    put(volume.mnt, FILES)
    with open(volume.mnt / "Café/all.sfv", "w") as output:
        subprocess.run([BUILD / "crcfs-ctl", "export", volume.mnt / "Café"], stdout=output,
                       check=True)
    assert check(volume.mnt / "Café/all.sfv", "-v").states == {
        "Größe €.bin": "ok", "Sub/empty": "ok"}
    assert export(volume.mnt / "Read Me.txt").stdout.endswith(b"\nRead Me.txt CBF43926\n")


def test_export_lists_damage_with_its_true_sum_and_never_omits_silently(unread):
    assert b"left out 3 files" in export(unread.source).stderr
    unread.verify()
    rot(unread.source / "Read Me.txt", 0)
    unread.verify()
    result = export(unread.source)
    assert result.returncode == 1 and b"corrupt" in result.stderr
    assert sorted(result.stdout.decode().splitlines()[1:]) == sorted(SFV.splitlines())

    (unread.source / "nothing").mkdir()
    for path in "nothing", "typo":
        assert export(unread.source / path).returncode == 2


# ---- reading manifests ----

@pytest.mark.parametrize("command", [["rhash", "--sfv"], ["cksfv"],
                                     [BUILD / "crcfs-sum", "--json", "-a", "crc32,crc64nvme"]])
def test_we_accept_the_manifests_of_other_programs(plain, command):
    listed = subprocess.run([*command, *FILES], cwd=plain, capture_output=True, check=True)
    (plain / "theirs").write_bytes(listed.stdout)
    assert check(plain / "theirs", "-v").states == dict.fromkeys(FILES, "ok")


WINDOWS = ("; Generated by QuickSFV\n;\n\n" + SFV).replace("/", "\\").replace("\n", "\r\n")
SAVED_AS = {
    "clean": SFV.encode(),
    "windows": WINDOWS.encode(),
    "byte-order mark": SFV.encode("utf-8-sig"),
    "joined": "".join("\ufeff" + line for line in SFV.splitlines(True)).encode(),
    "utf-16le": ("\ufeff" + WINDOWS).encode("utf-16le"),
    "utf-16be": ("\ufeff" + WINDOWS).encode("utf-16be"),
    "cp1252": WINDOWS.encode("cp1252"),
    "lower case": SFV.lower().encode(),
    "upper case cp1252": WINDOWS.upper().replace("SS", "ß").encode("cp1252"),
    "old mac": SFV.replace("\n", "\r").encode(),
    "no last newline": SFV.rstrip().encode(),
    "dos end of file": WINDOWS.encode() + b"\x1a",
    "aligned": "".join(f"  {line[:-9]:40}\t{line[-8:]}  \n" for line in SFV.splitlines()).encode(),
    "quoted": "".join(f'".\\{line[:-9]}" {line[-8:]}\n' for line in SFV.splitlines()).encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_an_sfv_reads_the_same_however_it_was_saved(plain, saved_as):
    rot(plain / "Café/Größe €.bin", SEGMENT)
    (plain / "list.sfv").write_bytes(SAVED_AS[saved_as])
    result = check(plain / "list.sfv", "-v")
    assert (result.status, result.stderr) == (1, "")
    assert result.states == {**dict.fromkeys(FILES, "ok"), "Café/Größe €.bin": "modified"}


@pytest.mark.parametrize("line, cause", [
    ("TWIN 00000000", "letter case"),
    ("Read Me.txt CBF4392", "8 hex digits"),
    ("CBF43926", "8 hex digits"),
    ("Café 00000000", "not a regular file"),
    ('{"path": "twin", "crc32": "0000', "JSON"),
    ('{"path": "twin", "size": 0}', "crc32"),
    ('{"type": "File", "path": "twin", "crc32": "00000000"}', "type"),
    ('{"path": "twin\\u0000x", "crc32": "00000000"}', "path"),
    ('{"path": "twin", "crc32": "00000000", "size": "0"}', "size"),
])
def test_a_bad_line_is_named_and_the_rest_are_checked(plain, line, cause):
    put(plain, {"twin": b"", "Twin": b"", "list": f"; comment\r\n\r\n{line}\r\n{SFV}".encode()})
    result = check(plain / "list")
    assert (result.status, result.summary["ok"]) == (2, 3)
    assert "line 3: " in result.stderr and cause in result.stderr


def test_our_own_manifests_are_not_guessed_at(plain):
    (plain / "list").write_text("; Generated by crcfs\nread me.txt CBF43926\n"
                                '{"path": "READ ME.TXT", "crc32": "cbf43926"}\n')
    assert check(plain / "list").summary["missing"] == 2


def test_a_size_or_any_sum_can_disagree(plain):
    (plain / "list").write_text("".join(
        json.dumps({"path": "Read Me.txt", "crc32": "cbf43926", **more}) + "\n" for more in (
            {"size": 9, "crc64nvme": "ae8b14860a799888"}, {"size": 8}, {"crc32c": "e3069284"})))
    assert [event.get("state") for event in check(plain / "list", "-v").events] == [
        "ok", "modified", "modified", None]


@pytest.mark.parametrize("content, cause", [
    (b"", "nothing was checked"), (b"; only\n; comments\n", "nothing was checked"),
    (SFV.encode("utf-16le"), "byte-order mark"), (b"prose\n" * 1000, "no SFV")])
def test_what_is_no_manifest_checks_nothing_and_says_so(unmounted, scratch, content, cause):
    unmounted.verify("--init")
    (scratch / "list").write_bytes(content)
    for result in check(scratch / "list"), do_import(unmounted, scratch / "list"):
        assert result.status == 2 and cause in result.stderr


def test_an_endless_line_is_refused_at_once(plain):
    with subprocess.Popen(["tr", "\\0", "x"], stdin=open("/dev/zero"),
                          stdout=subprocess.PIPE) as endless:
        result = check("-", plain, stdin=endless.stdout)
    assert result.status == 2 and "line 1: is longer than 64 KiB" in result.stderr


def test_a_manifest_streams(plain):
    """Its reader answers, and has held no more memory, long before the end."""
    def resident():
        with open(f"/proc/{reader.pid}/statm") as statm:
            return int(statm.read().split()[1]) * resource.getpagesize()

    sizes = []
    with subprocess.Popen([BUILD / "crcfs-verify", "--manifest", "-", plain],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        for count in 1, 8000:
            reader.stdin.write((b";" * 1000 + b"\n") * count + b"absent 00000000\n")
            reader.stdin.flush()
            assert reader.stdout.readline().startswith(b"missing")
            sizes.append(resident())
        reader.communicate()
    assert sizes[1] - sizes[0] < 4 << 20


def test_no_path_leaves_the_directory(unread, scratch):
    outside = put(unread.directory, {"secret": b"123456789"}) / "secret"
    (unread.source / "link").symlink_to(outside)
    (unread.source / "up").symlink_to("..")
    names = ["../secret", "..\\secret", "Café/../../secret", str(outside), "link", "up/secret",
             "UP\\SECRET", '"../secret"', "C:\\secret", "\\secret"]
    (scratch / "list").write_text("".join(f"{name} CBF43926\n" for name in names) +
                                  '{"path": "../secret", "crc32": "cbf43926"}\n')
    for result in check(scratch / "list", "-v", unread.source), do_import(unread, scratch / "list"):
        assert (result.status, result.files) == (2, {})
        assert result.stderr.count(": line ") == len(names) + 1

    (scratch / "list").write_text(".crcfs/volume 00000000\n")
    assert do_import(unread, scratch / "list").states == {".crcfs/volume": "missing"}


def test_a_sparse_terabyte_is_checked_without_reading_it(volume, scratch):
    volume.write("sparse", b"start")
    patch(volume.mnt / "sparse", 1 << 39, b"middle")
    os.truncate(volume.mnt / "sparse", 1 << 40)
    (scratch / "list").write_bytes(export(volume.mnt).stdout)
    assert check(scratch / "list", volume.source).summary["ok"] == 1


def test_manifest_refuses_the_options_of_a_volume(sfv):
    result = run("crcfs-verify", "--init", "--manifest", sfv)
    assert result.returncode == 2 and "--init cannot go with --manifest" in result.stderr


# ---- import ----

BIG = "Café/Größe €.bin"


def test_import_records_what_agrees_and_holds_what_does_not(unread, sfv):
    rot(unread.source / BIG, SEGMENT)
    os.truncate(unread.source / "Read Me.txt", 0)
    expected = {BIG: "modified", "Read Me.txt": "modified", "Café/Sub/empty": "new"}
    assert do_import(unread, sfv, "--dry-run").states == expected
    assert unread.sql("SELECT * FROM file_sums") == []
    result = do_import(unread, sfv)
    assert (result.status, result.states) == (1, expected)

    for _ in range(2):
        scrub = unread.verify()
        assert scrub.findings == {BIG: "modified", "Read Me.txt": "modified"}
        assert scrub.ranges(BIG) == [(0, len(FILES[BIG]))]
        unread.remount() if unread.daemon else unread.mount()
        for name in scrub.findings:
            assert xattr(unread.mnt / name) == oracle.crc32(FILES[name])
            with fails_with():
                (unread.mnt / name).read_bytes()
            with fails_with():
                patch(unread.mnt / name, 0, bytes(SEGMENT))
    assert unread.ctl("check").status == 0


@pytest.fixture
def held(volume, sfv):
    """A mount in which BIG disagrees with its imported sum."""
    put(volume.source, {**FILES, BIG: FILES[BIG][:-100]})
    assert do_import(volume, sfv).findings == {BIG: "modified"}
    return volume


def test_the_export_of_a_held_file_passes_a_good_copy(held, plain, scratch):
    (scratch / "all.json").write_bytes(export(held.mnt, "--json").stdout)
    result = check(scratch / "all.json", plain)
    assert (result.status, result.summary["ok"]) == (0, len(FILES))


def test_salvage_does_not_call_an_emptied_held_file_good(held, scratch):
    os.truncate(held.source / BIG, 0)
    result = run("crcfs-ctl", "salvage", held.mnt / BIG, scratch / "out")
    assert result.returncode == 1 and "not what the file should hold" in result.stdout


def test_touch_chmod_rename_and_other_wrong_bytes_do_not_free_a_held_file(held):
    os.utime(held.mnt / BIG)
    os.chmod(held.mnt / BIG, 0o600)
    os.rename(held.mnt / BIG, held.mnt / "renamed")
    assert held.verify().findings == {"renamed": "modified"}
    (held.source / "renamed").write_bytes(b"still wrong")
    held.remount("outside=adopt")
    with fails_with():
        (held.mnt / "renamed").read_bytes()
    assert held.verify().ranges("renamed") == [(0, 11)]


@pytest.mark.parametrize("noticed_by", ["read", "scrub"])
def test_the_right_bytes_free_a_held_file(held, noticed_by):
    os.unlink(held.source / BIG)
    assert held.verify().findings == {BIG: "missing"}
    (held.source / BIG).write_bytes(FILES[BIG])
    if noticed_by == "scrub":
        held.assert_clean()
    else:
        assert (held.remount().mnt / BIG).read_bytes() == FILES[BIG]
    held.assert_holds(FILES)
    rot(held.source / BIG, SEGMENT)
    assert held.verify().ranges(BIG) == [(SEGMENT, SEGMENT)]


def test_accepting_or_rewriting_frees_a_held_file(held, sfv):
    assert held.ctl("accept").status == 0
    held.assert_holds({BIG: FILES[BIG][:-100]})

    put(held.source, {"full": b"wrong", "void": b""})
    sfv.write_text("full 12345678\nvoid 12345678\n")
    assert do_import(held, sfv).summary["modified"] == 2
    held.assert_holds({name: held.write(name, b"new") for name in ("full", "void")})


def test_repair_cannot_free_a_held_file_without_a_copy_that_matches(volume, sfv, plain):
    put(plain, dict.fromkeys(FILES, b"wrong too"))
    put(volume.source, dict.fromkeys(FILES, b""))
    do_import(volume, sfv)
    os.unlink(volume.source / "Read Me.txt")
    for name in BIG, "Read Me.txt":
        result = volume.ctl("repair", "--from", plain, path=volume.mnt / name)
        assert result.status == 1 and "from a manifest" in result.stderr
    assert volume.verify().findings == {BIG: "modified", "Read Me.txt": "missing"}


def test_import_only_reports_on_recorded_files(unread, sfv):
    (unread.source / BIG).write_bytes(b"newer")
    os.unlink(unread.source / "Café/Sub/empty")
    unread.verify()
    result = do_import(unread, sfv)
    assert (result.status, result.states) == (
        1, {"Read Me.txt": "ok", BIG: "different", "Café/Sub/empty": "missing"})
    unread.assert_clean()


def test_import_reads_a_windows_sfv_relative_to_its_path(unread, scratch):
    (scratch / "list").write_bytes(f"GRÖßE €.BIN {oracle.crc32(FILES[BIG])}\r\n"
                                   "sub\\EMPTY 00000000\r\n".encode("cp1252"))
    result = report("crcfs-ctl", "import", "-v", unread.source / "Café", scratch / "list")
    assert (result.status, result.states) == (0, {BIG: "new", "Café/Sub/empty": "new"})
