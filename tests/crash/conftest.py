import pytest

from shim import Shim


@pytest.fixture
def shim(scratch):
    return Shim.below(scratch)


@pytest.fixture
def memory(disks):
    """A place for volumes and images where a sync costs nothing."""
    return disks("tmpfs", 2 << 30).path
