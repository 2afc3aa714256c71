"""Every engine gives the same sums, on a real GPU and on the stand-in for its driver."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.oracle import crc32, crc32c, noise
from harness.volume import FAKE_CUDA, fails_with, report, rot, run, xattr

FILES = {str(size): noise(size) for size in (1, 4095, 65536, 100_001, 3_000_017)}


@pytest.fixture(params=[pytest.param("stand-in", marks=pytest.mark.cuda),
                        pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    if request.param == "stand-in":
        monkeypatch.setenv("LD_LIBRARY_PATH", str(FAKE_CUDA), prepend=os.pathsep)


def write_all(volume):
    with ThreadPoolExecutor(len(FILES)) as pool:
        list(pool.map(volume.write, FILES, FILES.values()))


def assert_sums(volume):
    for name, data in FILES.items():
        assert xattr(volume.mnt / name) == crc32(data)
        assert (volume.mnt / name).read_bytes() == data
    assert xattr(volume.mnt / "100001", "user.crc32c") == crc32c(FILES["100001"])


@pytest.mark.parametrize("engine", ["cpu", "gpu", "auto"])
def test_what_one_engine_wrote_every_engine_verifies(gpu, unmounted, engine):
    total = sum(map(len, FILES.values()))
    volume = unmounted.mount(f"engine={engine}", "threads=1")
    write_all(volume)
    stats = volume.stats
    assert stats["cpu_bytes"] + stats["gpu_bytes"] == total and stats["gpu_errors"] == 0
    assert engine == "auto" or stats[f"{engine}_bytes"] == total
    assert_sums(volume.remount())

    rot(volume.source / "3000017", 2_000_000)
    with fails_with():
        (volume.mnt / "3000017").read_bytes()
    for scrubber in "cpu", "gpu", "auto":
        result = report("crcfs-verify", "--engine", scrubber, volume.source)
        assert result.findings == {"3000017": "corrupt"} and len(result.ranges("3000017")) == 1
        assert scrubber == "auto" or result.summary[f"{scrubber}_bytes"] == total


@pytest.mark.cuda
def test_a_gpu_that_fails_costs_one_log_line_and_no_sum(unmounted):
    failing = {**os.environ, "LD_LIBRARY_PATH": str(FAKE_CUDA),
               "FAKE_CUDA_FAIL": "cuLaunchKernel:16"}
    volume = unmounted.mount("engine=gpu", env=failing)
    for name, data in FILES.items():
        volume.write(name, data)
    assert_sums(volume)
    assert volume.stats["gpu_bytes"] > 0 and volume.stats["cpu_bytes"] > 0
    assert volume.log.count("GPU") == 1
    volume.remount("engine=cpu").assert_holds(FILES)


def test_engine_gpu_refuses_to_start_without_one(unmounted):
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    mount = run("crcfs", "-o", "engine=gpu", unmounted.source, unmounted.mnt, env=hidden)
    assert mount.returncode == 2 and "GPU" in mount.stderr and os.listdir(unmounted.source) == []
    scrub = run("crcfs-verify", "--init", "--engine", "gpu", unmounted.source, env=hidden)
    assert scrub.returncode == 2 and "GPU" in scrub.stderr
