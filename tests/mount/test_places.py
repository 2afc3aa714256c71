"""The tools work from wherever the volume can be seen, and show nothing that cannot be."""

import contextlib
import errno
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

import harness.volume
from harness import oracle
from harness.places import CONNECT, DOOR_FLAGS, TICKET, Container, enter_network_namespace, knock
from harness.trees import plant
from harness.users import (ALICE, bind, enter_mount_namespace, in_child, let_users_mount,
                           share_programs)
from harness.volume import TIMEOUT, fails_with, flip, report, rot, run, wait_until

pytestmark = pytest.mark.root

TOP = "secret-above/secret-top"
BAD = os.fsdecode(b"dir/b\xffd")


@pytest.fixture
def files(unmounted, scratch, monkeypatch):
    """A mounted volume. Below TOP one file is damaged, and has a second name outside."""
    share_programs(scratch, monkeypatch)
    (scratch / "secret-mirror").mkdir()
    volume = unmounted.mount("allow_other", f"mirror={scratch}/secret-mirror", "heal=no")
    files = plant(volume.mnt / TOP, dict.fromkeys(["good", "dir/bad", BAD], 100_000))
    volume.write("secret-file", 1000)
    os.link(volume.mnt / TOP / "dir/bad", volume.mnt / "secret-link")
    rot(volume.source / "secret-file", 0)
    for offset in 70_000, 70_001:
        rot(volume.source / TOP / "dir/bad", offset)
    return files


@pytest.fixture
def volume(unmounted, files):
    return unmounted


@pytest.fixture
def box(volume, scratch):
    return Container(volume, volume.mnt / TOP, scratch / "data")


def test_a_container_checks_its_part_and_prints_its_own_paths(box):
    result = box.report("crcfs-verify", "-v", box.point)
    assert result.status == 1 and result.ranges("dir/bad") == [(65536, 100_000 - 65536)]
    assert result.states == {"good": "ok", "dir/bad": "corrupt", "dir/b\ufffdd": "ok"}
    assert f"corrupt    {box.point}/dir/bad" in box.run("crcfs-verify", box.point / "dir").stdout
    assert box.volume.ctl("findings").findings.keys() & {f"{TOP}/dir/bad", "secret-link"}


def test_root_in_a_container_learns_nothing_of_the_rest(box, scratch):
    volume = box.volume
    volume.verify()
    volume.write("secret-moved", 10)
    rot(volume.source / "secret-moved", 0)
    volume.verify()
    volume.ctl("accept", path=volume.mnt / "secret-moved")
    os.rename(volume.mnt / "secret-moved", volume.mnt / TOP / "moved")
    (scratch / "rules").write_text("noparity /secret-above/\n")
    assert run("crcfs-ctl", "rules", volume.mnt, scratch / "rules").returncode == 0
    for status, *command in [
            (1, "crcfs-verify", "-v", box.point), (1, "crcfs-ctl", "status", box.point),
            (1, "crcfs-verify", "--metrics", scratch / "metrics", box.point),
            (1, "crcfs-ctl", "findings", "--history", box.point),
            (1, "crcfs-ctl", "show", box.point / "dir/bad"), (1, "crcfs-ctl", "audit", box.point),
            (1, "crcfs-ctl", "export", box.point), (1, "crcfs-ctl", "repair", box.point),
            (1, "crcfs-ctl", "bag", box.point, scratch / "bag"),
            (2, "crcfs-ctl", "set", box.point), (2, "crcfs-ctl", "rules", box.point),
            (2, "crcfs-ctl", "backup", box.point, scratch / "copy"),
            (2, "crcfs-ctl", "check", box.point), (2, "crcfs-verify", "--db", "/db", box.point)]:
        for form in [], ["--json"]:
            result = box.run(*command, *form)
            said = result.stdout + result.stderr
            assert result.returncode == status and said, result
            assert "secret" not in said and str(volume.directory) not in said, result
    page = box.run("crcfs-ctl", "status", "--html", box.point).stdout
    assert "dir/bad" in page and "secret" not in page + (scratch / "metrics").read_text()
    assert not (scratch / "copy").exists()


def test_root_in_a_container_resolves_the_findings_of_its_part(box, files, scratch):
    plant(scratch / "copy", files)
    os.unlink(box.volume.source / TOP / BAD)
    assert box.report("crcfs-verify", box.point).summary["missing"] == 1
    assert box.run("crcfs-ctl", "salvage", box.point / "dir/bad", scratch / "out").returncode == 1
    assert (scratch / "out").read_bytes() == (box.volume.source / TOP / "dir/bad").read_bytes()

    result = box.run("crcfs-ctl", "repair", "--from", scratch / "copy", box.point)
    assert result.returncode == 0, result
    assert {name: (box.volume.mnt / TOP / name).read_bytes() for name in files} == files

    rot(box.volume.source / TOP / "good", 0)
    box.volume.verify()
    assert box.run("crcfs-ctl", "accept", box.point).returncode == 0
    assert box.volume.verify().findings == {"secret-file": "corrupt"}


def test_a_container_is_not_told_where_the_backups_of_a_damaged_catalog_are(box):
    volume = box.volume
    volume.write(f"{TOP}/large", 1 << 20)
    volume.verify()
    assert volume.ctl("accept").status == 0
    volume.assert_clean()
    volume.unmount()
    volume.sql("DELETE FROM chunk")
    volume.mount(*volume.options)
    assert str(volume.source) in str(volume.ctl("show", path=box.bound / "large"))
    for command in [("crcfs-verify", box.point), ("crcfs-ctl", "status", box.point),
                    ("crcfs-ctl", "show", box.point / "large")]:
        for form in [], ["--json"]:
            result = box.run(*command, *form)
            assert str(volume.directory) not in str(result) and "null)" not in str(result), result
            assert result.returncode == 2 or "status" in command, result


def test_a_container_exports_and_imports_by_its_own_names(box, files, scratch):
    command = "crcfs-ctl", "export", "--format", "json"
    assert box.run(*command, box.point).stdout == run(*command, box.bound).stdout != ""
    (scratch / "list.sfv").write_text(f"good {oracle.crc32(files['good'])}\ngone 12345678\n")
    result = box.report("crcfs-ctl", "import", "-v", "--unlisted", box.point, scratch / "list.sfv")
    assert result.states == {"good": "ok", "gone": "missing", "dir/bad": "unlisted",
                             "dir/b\ufffdd": "unlisted"}


def test_a_container_excludes_by_its_own_names(box):
    assert box.report("crcfs-verify", "-v", "--exclude", "/dir", "--exclude", "secret-*",
                      box.point).states == {"good": "ok"}


def test_a_read_only_bind_mount_checks_and_decides_nothing(volume, scratch):
    box = Container(volume, volume.mnt / TOP, scratch / "data", read_only=True)
    assert box.report("crcfs-verify", box.point).findings == {"dir/bad": "corrupt"}
    for command in "accept", "repair":
        result = box.run("crcfs-ctl", command, box.point)
        assert result.returncode == 2 and "read-only" in result.stderr
    assert volume.ctl("findings").status == 1
    assert box.run("crcfs-ctl", "repair", "--dry-run", box.point).returncode == 1


@pytest.mark.parametrize("mounted", ["rw", "ro"])
def test_all_of_a_mount_is_refused_changes_only_where_the_bind_made_it_read_only(
        volume, scratch, mounted):
    volume.unmount()
    volume.mount(*volume.options, mounted)
    box = Container(volume, volume.mnt, scratch / "data", read_only=True)
    for command in "set", "rules":
        assert box.run("crcfs-ctl", command, box.point).returncode == 0
    assert run("crcfs-ctl", "set", volume.mnt, "outside=adopt").returncode == 0
    result = box.run("crcfs-ctl", "set", box.point, "outside=refuse")
    assert (result.returncode, volume.status["outside"]) == (
        (2, "adopt") if mounted == "rw" else (0, "refuse"))


@contextlib.contextmanager
def stacked(point, *command):
    point.mkdir()
    subprocess.run([*command, point], check=True)
    try:
        yield point
    finally:
        subprocess.run(["umount", "-l", point], check=True)


def test_a_file_system_that_relays_calls_does_not_lend_its_rights(volume, scratch):
    def connect():
        fd = os.open(view / TOP / "good", DOOR_FLAGS)
        with contextlib.suppress(PermissionError):
            fcntl.ioctl(fd, TICKET, 12345)
        with fails_with(errno.EPERM):
            knock(fd, CONNECT, 12345, b"good")
        with fails_with(errno.EPERM):
            knock(fd, CONNECT, 0, b"good")

    with stacked(scratch / "view", "bindfs", "--enable-ioctl", volume.mnt) as view:
        ALICE.do(connect)
        assert len(volume.verify(path=view).findings) == 2
        assert "who mounted" in ALICE.do(run, "crcfs-ctl", "accept", view).stderr
    assert len(volume.ctl("findings").findings) == 2


@pytest.mark.parametrize("command", ["mergerfs {mnt}:{other}", "mergerfs {part}:{other}",
                                     "bindfs {part}"])
def test_a_pool_of_mounts_does_not_pass_for_its_first(volume, scratch, command):
    plant(scratch / "other", {"unchecked": 10})
    words = command.format(mnt=volume.mnt, part=volume.mnt / TOP, other=scratch / "other").split()
    with stacked(scratch / "pool", *words) as pool:
        result = run("crcfs-verify", pool)
    assert result.returncode == 2 and "stacked on a crcfs mount" in result.stderr


def test_the_status_of_a_part_lacks_only_what_names_the_rest(box):
    def members(value, at=""):
        if isinstance(value, dict):
            return {at}.union(*(members(item, f"{at}.{key}") for key, item in value.items()))
        if isinstance(value, list):
            return {at}.union(*(members(item, at) for item in value))
        return set() if value is None else {at}

    box.volume.verify()
    command = "crcfs-ctl", "status", "--json"
    whole, part = run(*command, box.bound), box.run(*command, box.point)
    lost = members(json.loads(whole.stdout)) - members(json.loads(part.stdout))
    assert {name for name in lost if not name.startswith(".next")} <= {
        ".source", ".catalog", ".mountpoint", ".mirror", ".parity_dir", ".backup.file",
        ".damage.disk", ".damage.device"}


def test_an_audit_tells_a_scrub_of_the_part_from_one_of_more(box):
    box.volume.verify()
    box.run("crcfs-verify", box.point)
    lines = box.run("crcfs-ctl", "audit", box.point).stdout.split("\n")
    assert ["a larger tree" in line for line in lines if line.startswith("scrub")] == [True, False]


def test_the_sockets_of_killed_tools_are_swept(volume):
    def leave(name):
        with socket.socket(socket.AF_UNIX) as dead:
            os.chdir(volume.catalog.parent)
            dead.bind(name)
            os.chmod(name, 0o666)

    volume.unmount()
    in_child(leave, "call-before")
    volume.mount()
    assert volume.status
    in_child(leave, "call-meanwhile")
    wait_until(lambda: not list(volume.catalog.parent.glob("call-*")), "the sweep")


@pytest.mark.parametrize("user", [None, ALICE])
def test_a_single_file_goes_by_the_name_that_it_is_bound_to(volume, files, scratch, user):
    os.truncate(volume.source / "secret-link", 10)  # so that it cannot be opened as usual
    box = Container(volume, volume.mnt / "secret-link", scratch / "etc/name", user)
    assert box.report("crcfs-verify", box.point).findings == {"name": "modified"}
    assert f" {box.point}" in box.run("crcfs-ctl", "show", box.point).stdout
    result = box.run("crcfs-ctl", "export", box.point)
    assert result.stdout.endswith(f"\nname {oracle.crc32(files['dir/bad']).upper()}\n")
    assert "secret" not in str(result)


@pytest.mark.parametrize("user", [None, ALICE])
def test_a_bound_file_that_was_replaced_does_not_lead_to_its_successor(volume, scratch, user):
    def scenario():
        enter_mount_namespace()
        bind(volume.mnt / TOP / "good", scratch / "bound")
        plant(volume.source, {"other": 10})
        os.rename(volume.source / "other", volume.source / TOP / "good")
        if user:
            user.become()
        return run("crcfs-ctl", "show", scratch / "bound")

    (scratch / "bound").touch()
    result = in_child(scenario)
    assert (result.returncode, result.stdout) == (2, "") and "bind it again" in result.stderr


def test_a_container_with_all_of_the_mount_can_do_everything(volume, scratch):
    box = Container(volume, volume.mnt, scratch / "data")
    assert len(box.report("crcfs-verify", box.point).findings) == 2
    assert box.run("crcfs-ctl", "set", box.point, "parity=5").returncode == 0
    assert box.run("crcfs-ctl", "backup", box.point, scratch / "copy").returncode == 0
    assert report("crcfs-ctl", "check", scratch / "copy").summary["intact"]


def test_root_of_a_user_namespace_is_only_the_user_that_it_stands_for(volume, scratch):
    (volume.mnt / TOP / "good").chmod(0o600)
    box = Container(volume, volume.mnt / TOP, scratch / "data", ALICE, rootless=True)
    assert box.do(os.geteuid) == 0
    result = box.report("crcfs-verify", box.point)
    assert (result.status, result.findings) == (3, {"dir/bad": "corrupt"})
    assert f"{box.point}/good: Permission denied" in result.stderr
    assert "who mounted" in box.run("crcfs-ctl", "accept", box.point).stderr


@pytest.mark.parametrize("where", ["source", "mnt"])
def test_the_daemon_may_be_in_another_network_namespace(volume, where):
    volume.unmount()
    before = set(os.listdir(volume.catalog.parent))
    volume.mount(preexec_fn=enter_network_namespace)
    path = getattr(volume, where)
    assert len(volume.verify(path=path).findings) == 2
    assert volume.ctl("accept", path=path).status == 0
    volume.assert_clean()
    assert "mounted already" in run("crcfs", volume.source, volume.directory).stderr
    shutil.copytree(volume.source, volume.directory / "copy")  # which a socket would break
    assert not [name for name in set(os.listdir(volume.catalog.parent)) - before if "call" in name]


def test_a_scrub_that_owns_the_volume_answers_from_another_network_namespace(volume):
    volume.write("slow", 16 << 20)
    volume.unmount()
    with subprocess.Popen([harness.volume.BUILD / "crcfs-verify", "--rate", "64K", volume.source],
                          preexec_fn=enter_network_namespace) as scrub:
        try:
            wait_until(lambda: volume.sql("SELECT 1 FROM scrub WHERE NOT ended"), "the scrub")
            assert volume.status["files"] == 6 and scrub.poll() is None
        finally:
            scrub.terminate()


def test_a_user_owns_their_own_mount_even_as_root_of_a_container(unmounted, scratch, monkeypatch):
    def scenario():
        let_users_mount(scratch)
        ALICE.do(as_alice)

    def as_alice():
        with contextlib.closing(unmounted.mount()) as volume:
            volume.write("part/file", 10)
            flip(volume.source / "part/file", 0)
            script = (f"mount --bind {volume.mnt}/part {volume.source} && cd {volume.source} && "
                      "! crcfs-verify . && crcfs-ctl accept file")
            subprocess.run(["unshare", "-rmn", "sh", "-c", script], check=True,
                           env={**os.environ, "PATH": f"{scratch}/bin:{os.defpath}"})
            volume.assert_clean()

    share_programs(scratch, monkeypatch)
    ALICE.own(unmounted.directory, unmounted.source, unmounted.mnt)
    in_child(scenario)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_through_the_mount_ends_with_its_tool(volume, number):
    volume.write("slow", 16 << 20)
    with subprocess.Popen([harness.volume.BUILD / "crcfs-verify", "--rate", "64K", volume.mnt],
                          preexec_fn=enter_network_namespace) as tool:
        wait_until(lambda: volume.status["last_scrub"], "the scrub")
        tool.send_signal(number)
        assert tool.wait(TIMEOUT) in (2, 3, -signal.SIGKILL)
    wait_until(lambda: volume.status["last_scrub"]["ended"], "the job to end")
