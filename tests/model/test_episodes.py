"""The promises hold after each step, whatever mixture of use, damage and failure came before."""

import os

import pytest

from crash.shim import Shim
from model.episode import run_episode

pytestmark = pytest.mark.root

SEED = int(os.environ.get("CRCFS_SEED", 1))
SOAK_STEPS = int(os.environ.get("CRCFS_MODEL_STEPS", 1_000_000))
EPISODE_STEPS = 2000

# Among them these have partly read files edited and punched, names linked over, and changes that
# fail over damage, with and without a kill. Other steps or weights call for other seeds.
QUICK_SEEDS = 7, 8, 10, 17, 38, 44, 63, 130


@pytest.fixture
def episode(scratch, disks, volumes):
    def run(seed):
        disk = disks("tmpfs")
        if seed % 4 == 0:
            disk = disks("ext4", 32 << 20, under=disk.path)
        volume = volumes(source=disk.path / "source")
        return run_episode(volume, Shim.below(scratch), seed, EPISODE_STEPS)

    return run


@pytest.mark.parametrize("seed", QUICK_SEEDS)
def test_episode(episode, seed):
    counts = episode(seed)
    assert counts["bytes served"] and counts["passed"] and counts["reported"], counts


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(SEED, SEED - (-SOAK_STEPS // EPISODE_STEPS)))
def test_episode_of_many(episode, seed):
    episode(seed)
