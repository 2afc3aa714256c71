import pytest

from crash.shim import Shim


@pytest.fixture
def disk(disks):
    return disks("ext4", 512 << 20)


@pytest.fixture
def on_disk(disk, volumes):
    """An unmounted volume whose files disk.rot() can change as a disk does."""
    return volumes(source=disk.path / "source")


@pytest.fixture
def shim(scratch):
    return Shim.below(scratch)
