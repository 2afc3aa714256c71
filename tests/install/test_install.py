"""`make install`, `make uninstall` and `make deb`. `make test-install` runs these."""

import os
import re
import subprocess

import pytest

from harness.make import make, make_from_build
from harness.users import bind, enter_mount_namespace, in_child
from harness.volume import BUILD, ROOT, run

pytestmark = pytest.mark.install

PROGRAMS = ["crcfs", "crcfs-ctl", "crcfs-sum", "crcfs-verify"]


def output(*command, **options):
    """What a command prints. It must succeed."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            **options)
    assert result.returncode == 0, result.stdout
    return result.stdout


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr


def files_under(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())


def assert_does_the_main_job(scratch, prefix):
    """With `prefix` as /usr/local, and the checkout and its build out of sight."""
    script = (ROOT / "tests/install/main_job.sh").read_text()

    def scenario():
        enter_mount_namespace()
        bind(prefix, "/usr/local")
        (scratch / "nothing").mkdir()
        for directory in BUILD, ROOT:
            bind(scratch / "nothing", directory)
        output("sh", "-c", script, cwd="/", env={"PATH": "/usr/local/bin:/usr/bin:/bin"})

    in_child(scenario)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    succeeds(make_from_build("install", f"PREFIX={path}"))
    return path


@pytest.fixture(scope="module")
def package():
    succeeds(make_from_build("deb", umask=0o077))
    version = run("crcfs", "--version").stdout.split()[1]
    return BUILD / f"crcfs_{version}_{output('dpkg', '--print-architecture').strip()}.deb"


@pytest.mark.parametrize("settings, compiled", [
    (["NVCC="], "gpu/absent.c"),
    (["NVCC=/bin/true", "CUDA_ARCHS=86"], "/bin/true -I. --fatbin"),
])
def test_install_keeps_the_gpu_settings_of_the_build(scratch, settings, compiled):
    succeeds(make(f"BUILD={scratch}", *settings, scratch / "obj/gpu/settings.mk"))
    assert compiled in make("-n", f"BUILD={scratch}", "install").stdout


@pytest.mark.root
def test_a_clone_builds_tests_installs_and_does_the_main_job_once_it_is_deleted(scratch):
    clone = scratch / "a clone"

    def make_there(*arguments):
        succeeds(make(f"-j{os.cpu_count()}", "CFLAGS=-O0", "NVCC=", *arguments, source=clone))
        return {path for path in (clone / "build").rglob("*") if path.is_dir()}

    output("git", "-c", "safe.directory=*", "clone", "-q", "--depth=1", ROOT.as_uri(), clone)
    built = make_there("all")
    assert make_there("install", f"DESTDIR={scratch}/stage") == built, "sudo would own the new ones"
    make_there("test-mount", "PYTEST_JOBS=0", "PYTEST_ARGS=-k 'only_what_was_in_flight or "
               "odd_names_are_exact' tests/crash/test_recovery.py tests/mount/test_scrub.py")
    assert output("git", "-C", clone, "status", "--porcelain") == ""
    output("rm", "-rf", clone)
    assert_does_the_main_job(scratch, scratch / "stage/usr/local")


@pytest.mark.root
def test_the_package_does_the_main_job(scratch, package):
    output("dpkg-deb", "--extract", package, scratch / "unpacked")
    assert_does_the_main_job(scratch, scratch / "unpacked/usr")


def test_the_package_depends_on_its_libraries_and_fuse_and_not_on_cuda(package):
    depends = output("dpkg-deb", "--field", package, "Depends")
    names = {re.sub(r"[-\d]*( .*)?$", "", entry) for entry in depends.strip().split(", ")}
    assert names == {"fuse", "libc", "libfuse", "libjson-c", "libmount", "libsqlite",
                     "libisal", "libssl", "libutf8proc", "libxxhash"}


def test_the_package_is_roots_and_readable_whatever_the_umask(package):
    rows = [line.split() for line in output("dpkg-deb", "--contents", package).splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    assert {row[0] for row in rows} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--", "lrwxrwxrwx"}


def test_the_package_has_the_library_where_the_loader_looks(scratch, package):
    output("dpkg-deb", "--raw-extract", package, scratch / "tree")
    triplet = output("dpkg-architecture", "-qDEB_HOST_MULTIARCH").strip()
    usr = scratch / "tree/usr"
    for name in ("include/crcfs.h", "share/man/man3/crcfs_sum.3.gz", f"lib/{triplet}/libcrcfs.so",
                 f"lib/{triplet}/libcrcfs.a"):
        assert (usr / name).is_file()
    assert f"libdir=/usr/lib/{triplet}\n" in (usr / f"lib/{triplet}/pkgconfig/crcfs.pc").read_text()
    assert (scratch / "tree/DEBIAN/triggers").read_text() == "activate-noawait ldconfig\n"


def test_destdir_holds_everything_and_is_named_in_nothing(scratch):
    stage = scratch / "a stage"
    succeeds(make_from_build("install", f"DESTDIR={stage}", f"PREFIX={scratch}/prefix"))
    assert os.listdir(scratch) == [stage.name]
    staged = stage / scratch.relative_to("/") / "prefix"
    service = (staged / "lib/systemd/system/crcfs-scrub@.service").read_text()
    assert f"\nExecStart={scratch}/prefix/bin/crcfs-verify " in service
    assert not [name for name in files_under(stage) if b"a stage" in (stage / name).read_bytes()]


def test_uninstall_removes_what_was_installed_and_nothing_else(scratch):
    others = ["bin/crcfs-mail", "lib/systemd/system/other.service", "share/doc/other/README"]
    for name in others:
        (scratch / name).parent.mkdir(parents=True)
        (scratch / name).touch()
    for goal in "install", "install", "uninstall", "uninstall":
        succeeds(make_from_build(goal, f"PREFIX={scratch}"))
        assert (files_under(scratch) == others) == (goal == "uninstall")
    assert list(scratch.rglob("*crcfs*")) == [scratch / "bin/crcfs-mail"]


@pytest.mark.parametrize("bad", ["relative", "/with space", "/100%"])
def test_a_prefix_that_the_service_cannot_name_is_refused(scratch, bad):
    result = make_from_build("install", f"DESTDIR={scratch}/", f"PREFIX={bad}")
    assert result.returncode and f"PREFIX={bad}: give an absolute path" in result.stderr
    assert os.listdir(scratch) == []


def test_systemd_has_nothing_to_say_of_the_units(prefix):
    environment = {**os.environ, "SYSTEMD_UNIT_PATH": f"{prefix}/lib/systemd/system:",
                   "MANPATH": f"{prefix}/share/man"}
    assert output("systemd-analyze", "verify", "crcfs-scrub@srv-nas.service",
                  "crcfs-scrub@srv-nas.timer", env=environment) == ""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_man_page_renders_cleanly_and_has_every_option(prefix, program):
    page = prefix / f"share/man/man1/{program}.1"
    result = subprocess.run(["man", "--warnings=w", "-l", page], capture_output=True, text=True,
                            env={**os.environ, "MANWIDTH": "80", "LC_ALL": "C.UTF-8"})
    assert (result.returncode, result.stderr) == (0, "")
    assert not re.search(r"`|\*\*|\\f", result.stdout), "markup shows"
    assert f'"{program} - ' in output("lexgrog", page)

    helps = run(program, "--help").stdout
    if program == "crcfs-ctl":
        for command in re.findall(r"^  (\w+)  ", helps, re.M):
            helps += run(program, command, "--help").stdout
    wanted = set(re.findall(r"--[-\w]+|(?<=  -o )\w+", helps))
    assert wanted and wanted <= set(re.findall(r"[-\w]+", result.stdout))


def test_links_in_the_installed_manual_lead_somewhere(prefix):
    links = [page.parent / target for page in (prefix / "share/doc/crcfs").rglob("*.md")
             for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not link.exists()] == []
