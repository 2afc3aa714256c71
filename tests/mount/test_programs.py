"""Real programs, each judged by its own checks, and then by a remount and a scrub."""

import contextlib
import glob
import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import oracle
from harness.compare import assert_same_as_source
from harness.users import ALICE, CAROL
from harness.volume import ROOT

SOURCES = "Makefile", "common", "crc", "db", "fs", "gpu", "tests", "tools"


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result
    return result.stdout


def copy_project(destination):
    destination.mkdir()
    call("cp", "-r", *SOURCES, destination, cwd=ROOT)
    return destination


def test_git_clones_commits_and_packs(volume, scratch):
    def git(*args):
        return call("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *args,
                    env={"PATH": os.environ["PATH"], "HOME": str(scratch)})

    origin, clone = copy_project(scratch / "origin"), volume.mnt / "clone"
    git("-C", origin, "init")
    git("-C", origin, "add", ".")
    git("-C", origin, "commit", "-m", "First")
    git("clone", origin, clone)
    git("-C", clone, "mv", "crc", "moved")
    (clone / "Makefile").write_text("changed")
    git("-C", clone, "commit", "-am", "Second")
    git("-C", clone, "checkout", "HEAD~")
    git("-C", clone, "gc", "--prune=now")
    assert assert_same_as_source(volume) > 100
    git("-C", clone, "fsck", "--full", "--strict")
    assert git("-C", clone, "status", "--porcelain") == ""


@pytest.mark.root
def test_rsync_keeps_owners_links_acls_and_attributes(unmounted, scratch):
    volume, tree = unmounted.mount("allow_other"), scratch / "tree"
    (tree / "dir").mkdir(parents=True)
    for name in "file", "dir/program", os.fsdecode(b"odd\n\xff"):
        (tree / name).write_bytes(oracle.noise(200_000, len(name)))
    os.link(tree / "file", tree / "dir/link")
    os.symlink("../file", tree / "dir/symlink")
    os.mkfifo(tree / "fifo")
    os.setxattr(tree / "file", "user.note", b"kept")
    ALICE.own(tree / "dir/program")
    (tree / "dir/program").chmod(0o6555)
    call("setfacl", "-m", f"u:{CAROL.uid}:rw", tree / "file")
    call("setfacl", "-d", "-m", f"u:{CAROL.uid}:rwx", tree / "dir")

    for how in [], ["--inplace", "--no-whole-file"], ["--delay-updates"]:
        (tree / "file").write_bytes(oracle.noise(300_000 + len(how)))
        call("rsync", "-aHAX", *how, f"{tree}/", volume.mnt)
        assert assert_same_as_source(volume) == 4
        assert call("rsync", "-aHAXcni", "--delete", f"{tree}/", volume.mnt) == ""
    call("rsync", "-aHAX", f"{volume.mnt}/", scratch / "back")
    assert call("rsync", "-aHAXcni", "--delete", f"{tree}/", scratch / "back") == ""


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_sqlite_keeps_every_commit_of_several_processes(volume, journal):
    path = volume.mnt / "data.db"
    call("sqlite3", path, f"PRAGMA journal_mode = {journal}; CREATE TABLE item(writer, data)")

    def write(writer):
        script = f"INSERT INTO item VALUES({writer}, randomblob(5000));\n" * 30
        call("sqlite3", "-bail", "-cmd", ".timeout 120000", path,
             input=f"PRAGMA wal_autocheckpoint = 20; PRAGMA mmap_size = 10000000;\n{script}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert_same_as_source(volume)
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchall() == [(journal,)]
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert db.execute("SELECT count(*) FROM item GROUP BY writer").fetchall() == [(30,)] * 3


FIO_JOBS = {
    "buffered": ["--ioengine=psync", "--rw=randwrite", "--bsrange=512-192k"],
    "mapped": ["--ioengine=mmap", "--rw=randwrite", "--bs=4k"],
    "direct": ["--ioengine=libaio", "--direct=1", "--iodepth=16", "--rw=randwrite", "--bs=12k"],
    "sequential": ["--ioengine=psync", "--rw=write", "--bs=1m", "--fallocate=none"],
}


@pytest.mark.parametrize("size", ["2m", pytest.param("32m", marks=pytest.mark.soak)])
def test_fio_verifies_what_it_wrote(volume, scratch, size):
    command = ["fio", f"--directory={volume.mnt}", f"--size={size}", "--numjobs=2", "--thread",
               "--verify=md5", "--verify_fatal=1", "--randseed=1"]
    jobs = [word for name, job in FIO_JOBS.items() for word in (f"--name={name}", *job)]
    call(*command, *jobs, cwd=scratch)
    assert assert_same_as_source(volume) == 2 * len(FIO_JOBS)
    call(*command, "--verify_only", *jobs, cwd=scratch)


@pytest.mark.soak
def test_this_project_builds_and_runs(volume):
    project = copy_project(volume.mnt / "project")
    make = ["make", "-C", project, "NVCC=", "CFLAGS=-O0 -g"]
    environment = {"PATH": os.environ["PATH"]}
    call(*make, "-j4", env=environment)
    assert_same_as_source(volume)
    built = (project / "build/crcfs").stat().st_mtime_ns
    call(*make, env=environment)
    assert (project / "build/crcfs").stat().st_mtime_ns == built
    assert call(project / "build/crcfs-sum", "-", input="123456789") == "cbf43926  -\n"


def postgres_programs():
    found = max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))
    return os.path.dirname(os.path.realpath(found)) if found else pytest.skip("needs PostgreSQL")


BALANCES = """
SELECT (SELECT sum(abalance) FROM pgbench_accounts) = sum(delta)
   AND (SELECT sum(bbalance) FROM pgbench_branches) = sum(delta), count(*) FROM pgbench_history
"""


@pytest.mark.soak
@pytest.mark.root
def test_postgresql_runs_pgbench_and_recovers_from_its_own_crash(unmounted, scratch):
    programs, volume = postgres_programs(), unmounted.mount("allow_other")
    data, sockets = volume.mnt / "data", scratch / "sockets"
    for directory in data, sockets:
        directory.mkdir(0o700)
        ALICE.own(directory)

    def pg(program, *args):
        return call(f"{programs}/{program}", *args, user=ALICE.uid, group=ALICE.gid, cwd="/",
                    extra_groups=[],
                    env={"PGDATA": data, "PGHOST": sockets, "PGDATABASE": "postgres"})

    @contextlib.contextmanager
    def server(ending):
        pg("pg_ctl", "start", "-t", "600", "-l", sockets / "log", "-o", f"-h '' -k {sockets}")
        try:
            yield
        finally:
            pg("pg_ctl", "stop", "-t", "600", "-m", ending)

    pg("initdb", "--data-checksums")
    with server("immediate"), ThreadPoolExecutor(1) as pool:
        pg("pgbench", "--initialize", "--scale=2")
        bench = pool.submit(pg, "pgbench", "--client=8", "--transactions=500")
        while not bench.done():
            volume.assert_clean()
        assert "processed: 4000/4000" in bench.result()
    volume.remount()
    with server("fast"):
        assert pg("psql", "-Atc", BALANCES) == "t|4000\n"
        pg("pg_amcheck", "--install-missing", "--heapallindexed")
    assert assert_same_as_source(volume) > 500
    pg("pg_checksums", "--check")
