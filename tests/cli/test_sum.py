"""crcfs-sum, as a user runs it. zlib is the oracle."""

import base64
import json
import os
import random
import subprocess
import zlib
from pathlib import Path

import pytest

from harness.volume import BUILD, FAKE_CUDA

MIB = 1 << 20
ALL = "crc32,crc32c,crc64nvme,xxh3"
CHECK_VALUES = ["cbf43926", "e3069283", "ae8b14860a799888", "72dcb18b67a17dff"]


def run(*arguments, status=0, env=None, **options):
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run([BUILD / "crcfs-sum", *arguments], stderr=subprocess.PIPE,
                            env={**os.environ, **(env or {})}, timeout=120, **options)
    assert result.returncode == status, result.stderr
    return result


def lines(*arguments, **options):
    return run(*arguments, **options).stdout.decode().splitlines()


def line(data, name):
    return f"{zlib.crc32(data):08x}  {name}"


def noise(name, size):
    data = random.Random(size).randbytes(size)
    Path(name).write_bytes(data)
    return data


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("check").write_bytes(b"123456789")


@pytest.fixture
def fake_gpu():
    return {"LD_LIBRARY_PATH": str(FAKE_CUDA)}


def test_sums_are_columns_in_the_order_asked():
    assert lines("check") == ["cbf43926  check"]
    assert lines("-a", ALL, "check") == ["  ".join(CHECK_VALUES + ["check"])]
    assert lines("-a", "crc32c,crc32", "--base64", "check") == ["4waSgw==  y/Q5Jg==  check"]


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_files_of_all_sizes_print_in_argument_order(threads):
    sizes = [17 * MIB + 3, 0, 1, 8 * MIB, 131072, 8 * MIB + 1, 131073, 4095]
    expected = [line(noise(str(size), size), size) for size in sizes]
    assert lines("-j", threads, *map(str, sizes)) == expected


def test_stripes_and_streams_give_the_same_sums():
    data = noise("big", 17 * MIB + 3)
    [striped] = lines("-a", "crc32,crc32c,crc64nvme", "big")
    [streamed] = lines("-a", ALL, "-", input=data)
    assert striped.split()[:3] == streamed.split()[:3]
    assert lines("-a", "xxh3", "big")[0].split()[0] == streamed.split()[3]


def test_a_range_applies_to_the_files_after_it():
    data = noise("big", 10 * MIB)
    assert lines("check", "--range", "0-0", "check", "big", "--range", "2-8", "check",
                 "--range", f"1K-{10 * MIB - 1}", "--", "big") == [
        "cbf43926  check", line(b"1", "check"), line(data[:1], "big"), line(b"3456789", "check"),
        line(data[1024:], "big")]


def test_a_range_of_a_pipe():
    data = noise("data", 300_000)
    assert lines("--range", "70000-200000", "-", input=data) == [line(data[70000:200001], "-")]
    assert b"ends before" in run("--range", "1M-2M", "-", input=data, status=2).stderr


def test_standard_input_is_read_from_where_it_stands():
    data = noise("big", 9 * MIB)
    with open("big", "rb", buffering=0) as file:
        file.seek(5)
        assert lines("-", stdin=file) == [line(data[5:], "-")]


@pytest.mark.parametrize("span", ["0-9", "9-9", "1T-2T", "0-9223372036854775807"])
def test_a_range_past_the_end_is_an_error(span):
    result = run("--range", span, "check", status=2)
    assert result.stdout == b"" and b"check: ends before byte" in result.stderr


def test_holes_are_summed_as_zeros():
    with open("sparse", "wb") as file:
        file.seek(20 * MIB - 2)
        file.write(b"data")
        file.truncate(50 * MIB + 1)
    assert lines("sparse") == [line(Path("sparse").read_bytes(), "sparse")]


def test_a_file_that_is_cut_meanwhile_gives_an_error_or_a_true_sum():
    data = noise("big", 24 * MIB)
    with subprocess.Popen([BUILD / "crcfs-sum", *["big"] * 10000], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as process:
        os.read(process.stdout.fileno(), len(line(data, "big")) + 1)
        os.truncate("big", 0)
        printed, errors = process.communicate(timeout=120)
    assert process.returncode == (2 if errors else 0)
    assert set(printed.splitlines()) == {line(data, "big"), line(b"", "big")}
    assert all("shrank" in error for error in errors.splitlines())


def test_a_file_with_no_size_is_read_to_its_end():
    assert lines("/proc/version") == [line(Path("/proc/version").read_bytes(), "/proc/version")]


def test_recursion_is_sorted_and_skips_links_and_special_files():
    names = sorted(f"tree/{i % 3}/{i}" for i in range(1500))
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)
    os.symlink("..", "tree/loop")
    os.mkfifo("tree/fifo")
    assert lines("-r", "-j", "4", "tree", "check") == [
        line(name.encode(), name) for name in names] + ["cbf43926  check"]


def test_a_bad_input_is_named_and_the_rest_are_summed():
    result = run("absent", ".", "check", status=2)
    assert result.stdout == b"cbf43926  check\n"
    first, second = result.stderr.decode().splitlines()
    assert "absent: No such file" in first and "-r" in second


def test_names_are_escaped_as_by_sha256sum():
    names = [b"a\nb", b"back\\slash", b"c\rd", b"\xff \xf0\x9f\x99\x82"]
    for name in names:
        Path(os.fsdecode(name)).touch()
    assert run(*names).stdout.split(b"\n") == [
        rb"\00000000  a\nb", rb"\00000000  back\\slash", rb"\00000000  c\rd",
        b"00000000  " + names[3], b""]


def test_json_keeps_any_name():
    os.rename("check", b"\xff\n")
    [text] = lines("--json", "-a", "crc32", "--range", "1-3", b"\xff\n")
    assert json.loads(text) == {
        "path": "\ufffd\n", "path_base64": base64.b64encode(b"\xff\n").decode(),
        "offset": 1, "length": 3, "crc32": f"{zlib.crc32(b'234'):08x}"}


@pytest.mark.parametrize("arguments, cause", [
    ([], "no file"), (["-a", "md4", "check"], "md4"), (["-a", "crc32,", "check"], "-a"),
    (["--range", "5-4", "check"], "5-4"), (["check", "--range", "0-1"], "no file after"),
    (["-j", "0", "check"], "-j"), (["--engine", "tpu", "check"], "tpu"), (["-", "-"], "once"),
    (["--bogus", "check"], "bogus")])
def test_a_usage_error_names_its_cause(arguments, cause):
    result = run(*arguments, status=2)
    assert result.stdout == b"" and cause in result.stderr.decode() and b"--help" in result.stderr


def test_help_and_version():
    assert lines("--help")[0].startswith("Usage: crcfs-sum")
    assert lines("--version")[1].startswith("CPU kernel: ")


def test_lost_output_is_an_error():
    with open("/dev/full", "wb") as full:
        assert b"standard output" in run("check", stdout=full, status=2).stderr


def test_only_the_gpu_engine_needs_a_gpu():
    hidden = {"CUDA_VISIBLE_DEVICES": "", "LD_LIBRARY_PATH": ""}
    assert b"cannot use the GPU" in run("--engine", "gpu", "check", env=hidden, status=2).stderr
    assert run("--engine", "auto", "check", env=hidden).stderr == b""
    rows = [row.split() for row in lines("--compare", "check", env=hidden)[2:]]
    assert [row[:2] for row in rows] == [list(pair) for pair in zip(ALL.split(","), CHECK_VALUES)]
    assert all(float(row[2]) >= 0 and row[3:] == ["-", "-"] for row in rows)


@pytest.mark.cuda
def test_the_gpu_agrees_with_the_cpu(fake_gpu):
    noise("big", 9 * MIB + 1)
    arguments = ["-a", ALL, "check", "big", "--range", "3-99999", "big"]
    result = run("--engine", "gpu", *arguments, env=fake_gpu)
    assert (result.stdout, result.stderr) == (run("--engine", "cpu", *arguments).stdout, b"")


@pytest.mark.cuda
def test_a_gpu_that_fails_midway_costs_one_line(fake_gpu):
    data = noise("big", 9 * MIB + 1)
    result = run("--engine", "gpu", "big", env={**fake_gpu, "FAKE_CUDA_FAIL": "cuLaunchKernel:15"})
    assert result.stdout.decode() == line(data, "big") + "\n"
    assert result.stderr.count(b"\n") == 1 and b"the GPU failed" in result.stderr


@pytest.mark.cuda
def test_auto_reaches_the_gpu_in_a_long_job_and_leaves_it_alone_in_a_short_one(fake_gpu):
    os.mkdir("sources")
    names = [f"sources/{i:02}" for i in range(12)]
    expected = [line(noise(name, 12 * MIB + i), name) for i, name in enumerate(names)]
    log = Path("log")

    def launches(engine, passes):
        """None if the driver was not started."""
        log.unlink(missing_ok=True)
        assert lines("--engine", engine, "-j", "2", "-r", *["sources"] * passes,
                     env={**fake_gpu, "FAKE_CUDA_LOG": str(log)}) == expected * passes
        return log.read_text().count("kernel") if log.exists() else None

    assert launches("auto", 1) is None
    assert lines("--engine", "gpu", "/dev/null", env={**fake_gpu, "FAKE_CUDA_LOG": str(log)})
    of_starting = log.read_text().count("kernel")

    # The job grows until it is long for this machine.
    assert any((launches("auto", 2 ** n) or 0) > of_starting for n in range(8, 14))


@pytest.mark.cuda
def test_compare_times_each_engine(fake_gpu):
    data = noise("data", 3 * MIB)
    crc, xxh3 = map(json.loads, lines("--compare", "--json", "-a", "crc32,xxh3", "data",
                                      env=fake_gpu))
    assert (crc["value"], crc["length"]) == (f"{zlib.crc32(data):08x}", len(data))
    assert all(crc[f"{engine}_gb_per_s"] is not None for engine in ["cpu", "gpu", "both"])
    assert xxh3["cpu_gb_per_s"] > 0 and xxh3["gpu_gb_per_s"] is None
