"""Names in another case or Unicode form: one file where the store says so, and else two."""

import errno
import os
import shutil
import subprocess
import unicodedata

import pytest

from harness.trees import plant
from harness.volume import fails_with, patch, rot, xattr

pytestmark = pytest.mark.root


def decomposed(name):
    return unicodedata.normalize("NFD", name)


@pytest.fixture
def store(stores):
    return stores("exfat")


@pytest.fixture
def exfat(store, volumes):
    return volumes(source=store.path / "source").mount()


@pytest.mark.parametrize("name, other", [
    ("Notes.txt", "NOTES.TXT"), ("Dir/Notes", "dIR/notes"), ("Éclair", "éCLAIR"), ("ж", "Ж")])
def test_a_damaged_file_is_checked_under_any_spelling(exfat, name, other):
    exfat.write(name, 1000)
    exfat.remount()
    rot(exfat.source / name, 0)
    with fails_with(errno.EIO):
        (exfat.mnt / other).read_bytes()
    assert exfat.verify(path=exfat.source / other).states == {name: "corrupt"}
    assert exfat.ctl("findings", path=exfat.mnt / other).states == {name: "corrupt"}
    assert exfat.ctl("repair", path=exfat.source / other).status == 0


def test_changes_under_another_spelling_raise_no_alarm(exfat):
    files = {name: exfat.write(name, 1000)
             for name in ("Dir/Patched", "Dir/Emptied", "Deleted", "Replaced", "Renamed", "Old/f")}
    exfat.remount()
    assert (exfat.mnt / "Dir/Patched").read_bytes() == files["Dir/Patched"]
    patch(exfat.mnt / "DIR/PATCHED", 0, b"x")
    files["Dir/Patched"] = b"x" + files["Dir/Patched"][1:]
    assert (exfat.mnt / "Dir/Patched").read_bytes() == files["Dir/Patched"]
    files["Dir/Emptied"] = exfat.write("dir/emptied", 10)
    files["Dir/new"] = exfat.write("dir/new", 10)
    assert (exfat.mnt / "Deleted").exists()
    os.unlink(exfat.mnt / "DELETED")
    assert not (exfat.mnt / "Deleted").exists()
    del files["Deleted"]
    files["deleted"] = exfat.write("deleted", 20)
    os.rename(exfat.mnt / "RENAMED", exfat.mnt / "REPLACED")
    files["Replaced"] = files.pop("Renamed")
    os.rename(exfat.mnt / "OLD", exfat.mnt / "DIR/Moved")
    files["Dir/Moved/f"] = files.pop("Old/f")
    with fails_with(errno.EEXIST):
        os.mkdir(exfat.mnt / "DIR")
    assert exfat.verify("-v").states == dict.fromkeys(files, "ok")
    exfat.assert_holds(files)


@pytest.mark.parametrize("rename", [
    os.rename, lambda *paths: subprocess.run(["mv", "-T", *paths], check=True)], ids=["call", "mv"])
@pytest.mark.parametrize("ending", ["remount", "kill"])
def test_only_the_case_of_a_name_can_be_changed(exfat, rename, ending):
    data = exfat.write("dir/notes", 1000)
    exfat.remount()
    rename(exfat.mnt / "dir/notes", exfat.mnt / "dir/Notes")
    rename(exfat.mnt / "dir", exfat.mnt / "DIR")
    assert (os.listdir(exfat.mnt), os.listdir(exfat.mnt / "dir")) == (["DIR"], ["Notes"])
    if ending == "kill":
        exfat.kill()
        exfat.mount()
    exfat.assert_holds({"DIR/Notes": data})
    assert exfat.verify("-v").states == {"DIR/Notes": "ok"}


def test_a_pool_with_one_exfat_disk_checks_its_files_under_any_spelling(stores, store, volumes):
    pool = stores("mergerfs")
    pool.unmount()
    pool.command[-1] = f"{pool.branches[0]}:{store.path}"
    pool.mount()
    volume = volumes(source=pool.path)
    plant(pool.branches[0], {"a": 10, "A": 20})
    plant(store.path, {"Notes.txt": 1000})
    (pool.branches[0] / ".crcfs").mkdir()
    assert volume.verify("--init").summary["new"] == 3
    rot(store.path / "Notes.txt", 0)
    assert len((volume.mount().mnt / "a").read_bytes()) == 10
    with fails_with(errno.EIO):
        (volume.mnt / "NOTES.TXT").read_bytes()
    assert volume.verify("-v").states == {"a": "ok", "A": "ok", "Notes.txt": "corrupt"}


def test_the_catalog_is_hidden_under_any_spelling(exfat):
    for name in ".CRCFS", ".Crcfs/catalog.db":
        assert not (exfat.mnt / name).exists()
    for make in os.mkdir, lambda path: open(path, "w"):
        with fails_with(errno.EPERM):
            make(exfat.mnt / ".CRCFS")
    exfat.write("file", 10)
    with fails_with(errno.EPERM):
        os.rename(exfat.mnt / "file", exfat.mnt / ".CRCFS")
    assert os.listdir(exfat.mnt) == ["file"]


def test_sums_follow_a_change_of_case_that_another_computer_made(store, exfat):
    for name in "Dir/Good", "Dir/Bad", "Dir/Bad 2":
        exfat.write(name, 1000)
    exfat.unmount()
    for old, new in ("Dir/Good", "Dir/GOOD"), ("Dir/Bad", "Dir/bAD"), ("Dir", "dir"):
        os.rename(exfat.source / old, exfat.source / "between")
        os.rename(exfat.source / "between", exfat.source / new)
    rot(exfat.source / "dir/bAD", 0)
    store.remount()
    assert exfat.verify().states == {
        "dir/GOOD": "moved", "dir/bAD": "corrupt", "dir/Bad 2": "moved"}
    assert exfat.verify().states == {"dir/bAD": "corrupt"}


def test_of_two_names_that_a_copy_to_exfat_made_one_the_other_is_missing(volume, store, volumes):
    files = {name: volume.write(name, 1000) for name in ("readme", "README")}
    volume.unmount()
    copy = volumes("copy", source=store.path / "copy")
    shutil.copytree(volume.source / ".crcfs", copy.source / ".crcfs",
                    copy_function=shutil.copyfile, dirs_exist_ok=True)
    plant(copy.source, {"README": files["README"]})
    assert copy.verify().findings == {"readme": "missing"}


def as_on_a_mac(name):
    """Which leaves a few characters as they are, such as the sign for an angstrom."""
    return "\u212b".join(map(decomposed, name.split("\u212b")))


@pytest.mark.parametrize("respell", [as_on_a_mac, lambda name: name.replace("é", "e\u0301")],
                         ids=["all accents", "some"])
def test_a_tree_that_is_back_from_a_mac_keeps_its_sums(volume, volumes, respell):
    names = "Café/Crème brûlée", "Café/été.txt", "한국어/résumé", "plain", "5 \u212b é"
    files = {respell(name): volume.write(name, 1000) for name in names}
    volume.unmount()
    back = volumes("back")
    shutil.copytree(volume.source / ".crcfs", back.source / ".crcfs")
    plant(back.source, files)
    shutil.copystat(volume.source / names[1], back.source / respell(names[1]))
    rot(back.source / respell(names[1]), 0)

    with fails_with(errno.EIO):
        (back.mount().mnt / respell(names[1])).read_bytes()
    result = back.verify()
    assert (result.findings, result.summary["new"]) == ({respell(names[1]): "corrupt"}, 0)
    assert sorted(path for path, in back.sql("SELECT path FROM file_sums")) == sorted(files)


@pytest.mark.parametrize("kind, names", [
    ("ext4", ["é", decomposed("é"), "É", "a", "A", ".CRCFS"]), ("exfat", ["é", decomposed("é")])])
def test_names_that_the_store_keeps_apart_stay_apart(stores, volumes, kind, names):
    volume = volumes(source=stores(kind).path / "source").mount()
    files = {names[0]: volume.write(names[0], 1000)}
    files |= plant(volume.source, dict.fromkeys(names[1:], 1000))
    assert volume.assert_clean().states == dict.fromkeys(names[1:], "new")
    volume.assert_holds(files)
    if kind == "exfat":
        for name in names:
            assert xattr(volume.mnt / name.upper()) == xattr(volume.mnt / name)
    else:
        os.unlink(volume.source / "a")
        os.unlink(volume.mnt / "A")
        plant(volume.source, {"A": 10})
        assert volume.verify().states == {"a": "missing", "A": "new"}
