import contextlib
import itertools
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from harness.disks import Disk
from harness.stores import Store
from harness.trees import plant
from harness.volume import FAKE_CUDA, Volume


def missing_for(marker):
    if marker == "root" and os.geteuid() != 0:
        return "needs root"
    if marker == "gpu" and not os.environ.get("CRCFS_TEST_ENGINE"):
        return "needs a GPU; run `make test-gpu` on a machine with one"
    if marker == "cuda" and not (FAKE_CUDA / "libcuda.so.1").exists():
        return "needs a build with the GPU lane, so nvcc"
    return None


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """Hides the workers' mounts from each other. mkfs and umount look at every mount's source, so
    they would fail on another test's dead mount, and keep a live one busy."""
    if os.geteuid() == 0:
        for spec in specs:
            spec.python = shlex.join(["unshare", "--mount", sys.executable])


def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        if reason := missing_for(marker.name):
            pytest.skip(reason)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless it is for want of a GPU."""
    result = (yield).get_result()
    is_gpu_test = any(marker.name in ("gpu", "cuda") for marker in item.iter_markers())
    if result.skipped and os.environ.get("CI") and not is_gpu_test:
        result.outcome = "failed"
        result.longrepr = f"only GPU tests may skip in CI: {result.longrepr}"


@pytest.fixture
def scratch():
    """A directory that other users can enter too, and that is gone after the test."""
    path = Path(tempfile.mkdtemp(prefix="crcfs-test-")).resolve()
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture
def disks(scratch):
    """Makes and mounts file systems, and unmounts them at the end."""
    made = []

    def make(kind, size=None, under=scratch, **how):
        made.append(Disk(under / f"{kind}-{len(made)}", kind, size, **how))
        return made[-1]

    yield make
    for disk in reversed(made):
        disk.close()


@pytest.fixture
def stores(scratch, disks):
    """Makes stores of any kind, and unmounts them at the end, before the disks beneath them."""
    numbers = itertools.count()
    with contextlib.ExitStack() as made:
        yield lambda kind, under=scratch, **how: made.enter_context(contextlib.closing(
            Store(under / f"{kind}-store-{next(numbers)}", kind, disks, **how)))


@pytest.fixture
def volumes(scratch, stores):
    """Makes volumes, and unmounts whichever are still mounted at the end, before their disks."""
    with contextlib.ExitStack() as made:
        yield lambda name="volume", **where: made.enter_context(
            contextlib.closing(Volume(scratch / name, **where)))


@pytest.fixture
def unmounted(volumes):
    return volumes()


@pytest.fixture
def saved(unmounted):
    """With two files, and the backup of its catalog that a clean scrub leaves."""
    plant(unmounted.source, {"a": 100, "dir/b": 200})
    assert unmounted.verify("--init").status == 0
    return unmounted


@pytest.fixture
def volume(unmounted):
    return unmounted.mount()


@pytest.fixture
def opened(volume):
    """Opens files in the mount. opened.close() closes them all, as does the test's end."""
    fds = []

    def open_file(name, flags):
        fds.append(os.open(volume.mnt / name, flags, 0o644))
        return fds[-1]

    def close():
        while fds:
            os.close(fds.pop())

    open_file.close = close
    yield open_file
    close()


@pytest.fixture(params=["mounted", "offline"])
def either(request, unmounted):
    """A volume with a catalog, for what has to work the same mounted and unmounted."""
    if request.param == "mounted":
        return unmounted.mount()
    unmounted.verify("--init")
    return unmounted
