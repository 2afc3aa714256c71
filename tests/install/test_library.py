"""libcrcfs as it is installed, from outside the checkout. `make test-install` runs these."""

import os
import re
import shutil
import subprocess

import pytest

from harness.make import make_from_build
from harness.oracle import crc32, crc32c, noise
from harness.volume import BUILD

pytestmark = pytest.mark.install

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++11"]}


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, **options)
    assert (result.returncode, result.stderr) == (0, b""), result.stderr.decode()
    return result.stdout.decode()


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefix")
    result = make_from_build("install", f"PREFIX={path}")
    assert result.returncode == 0, result.stderr
    return path


def flags(prefix, *options):
    return output("pkg-config", *options, "crcfs",
                  env={**os.environ, "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}).split()


def manual(prefix):
    return (prefix / "share/doc/crcfs/docs/libcrcfs.3.md").read_text()


def example(prefix, language):
    [text] = re.findall(rf"^```{language}\n(.*?)^```", manual(prefix), re.M | re.S)
    return text


def declared(prefix):
    header = (prefix / "include/crcfs.h").read_text()
    return set(re.findall(r"^\w[^(\n]*\b(crcfs_\w+)\(", header, re.M))


def symbols(*arguments):
    lines = output("nm", "--format=posix", *arguments).splitlines()
    return {line.split()[0].split("@")[0] for line in lines if not line.endswith(":")}


@pytest.mark.parametrize("language", COMPILERS)
@pytest.mark.parametrize("static", [False, True], ids=["shared", "static"])
def test_the_manuals_example_builds_by_pkg_config_and_is_right(prefix, tmp_path, language, static):
    (tmp_path / f"example.{language}").write_text(example(prefix, "c"))
    found = flags(prefix, "--cflags", "--libs", *["--static"] * static)
    if static:
        found = ["-l:libcrcfs.a" if flag == "-lcrcfs" else flag for flag in found]
    output(*COMPILERS[language], *STRICT, f"example.{language}", *found, cwd=tmp_path)
    assert ("libcrcfs.so.1" in output("readelf", "-d", tmp_path / "a.out")) != static

    def run(data):
        return output(tmp_path / "a.out", input=data, env={"LD_LIBRARY_PATH": f"{prefix}/lib"})

    data = noise(300_001)
    assert run(data) == f"123456789: {crc32(b'123456789')}\ninput: {crc32(data)} {crc32c(data)}\n"
    assert "".join(f"    {line}\n" for line in run(b"123456789").splitlines()) in manual(prefix)


def test_a_plugin_with_the_archive_in_it_is_never_unloaded(prefix, tmp_path):
    """Its handler of SIGBUS would be left behind."""
    (tmp_path / "plugin.c").write_text(example(prefix, "c"))
    output("cc", "-shared", "-fPIC", "plugin.c", prefix / "lib/libcrcfs.a",
           *flags(prefix, "--cflags", "--libs", "--static"), cwd=tmp_path)
    assert "NODELETE" in output("readelf", "-d", tmp_path / "a.out")


@pytest.mark.cuda
def test_the_manuals_cuda_example_links(prefix, tmp_path):
    nvcc = re.search(r"^NVCC := (.*)", (BUILD / "obj/gpu/settings.mk").read_text(), re.M)[1]
    (tmp_path / "example.cu").write_text(example(prefix, "cuda") + "int main() {}\n")
    output(shutil.which(nvcc), "-Wno-deprecated-gpu-targets", "example.cu",
           *flags(prefix, "--cflags", "--libs"), cwd=tmp_path)
    assert "crcfs_sum_device" in symbols("-Du", tmp_path / "a.out")


def test_both_libraries_export_what_the_header_declares_and_no_more(prefix):
    assert "crcfs_sum" in declared(prefix)
    assert symbols("-D", "--defined-only", prefix / "lib/libcrcfs.so.1") == \
        declared(prefix) | {"CRCFS_1"}
    assert symbols("-g", "--defined-only", prefix / "lib/libcrcfs.a") == declared(prefix)


def test_the_library_needs_only_xxhash_and_cannot_print_or_exit(prefix):
    library = prefix / "lib/libcrcfs.so.1"
    needed = re.findall(r"NEEDED.*\[(.*?)[-.]", output("readelf", "-d", library))
    assert set(needed) - {"libdl", "libpthread", "ld"} == {"libc", "libxxhash"}
    forbidden = r"abort|exit|assert|(?<!sn)printf|put[sc]|write|syslog|perror|stderr|stdout"
    imported = symbols("-Du", library)
    assert "calloc" in imported and not [name for name in imported if re.search(forbidden, name)]


def test_the_man_page_renders_cleanly_and_is_found_by_each_function(prefix):
    environment = {**os.environ, "MANWIDTH": "80", "LC_ALL": "C.UTF-8", "MANOPT": "--nh",
                   "MANPATH": f"{prefix}/share/man"}
    page = output("man", "--warnings=w", "3", "libcrcfs", env=environment)
    constants = re.findall(r"^#define (CRCFS_\w+) ", (prefix / "include/crcfs.h").read_text(), re.M)
    assert declared(prefix) | set(constants) <= set(re.findall(r"\w+", page))
    assert "`" not in page and r'"%s\n"' in page
    for function in declared(prefix):
        assert output("man", "3", function, env=environment) == page
