"""One run of random steps on a new volume. Its seed decides all of it."""

import random

from model import inside, jobs, outside
from model.world import Skip, World

STEPS = {**inside.STEPS, **outside.STEPS, **jobs.STEPS}
ESSENTIAL = inside.read, outside.plant, jobs.scrub
STEPS_SHOWN = 60


def choose_weights(chance):
    """Each episode leaves some kinds out, so that a frequent fault does not hide the others."""
    return [weight * chance.choice([1] if step in ESSENTIAL else [0, 1, 1, 2])
            for step, weight in STEPS.items()]


def take(world, step):
    """Returns whether the step could be taken."""
    world.log.append(f"{len(world.log) + 1:5} {step.__module__.split('.')[-1]} {step.__name__}")
    try:
        step(world)
    except Skip:
        world.log.pop()
        return False
    world.review()
    world.check_states()
    return True


def run_episode(volume, shim, seed, steps):
    """Returns counts of what it has checked."""
    chance = random.Random(seed)
    world = World(volume, shim, chance, fault_rate=chance.choice([0, 0.05, 0.2]))
    shim.hurry = chance.choice([0, 0, 0, 100])  # with no timed checkpoint, a replay is exact
    kinds, weights = list(STEPS), choose_weights(chance)
    world.mount()
    try:
        while len(world.log) < steps - 1:
            take(world, chance.choices(kinds, weights)[0])
        take(world, jobs.scrub)
    except (AssertionError, OSError) as error:
        raise AssertionError("\n".join([
            f"seed {seed}, step {len(world.log)}: {error}", *world.log[-STEPS_SHOWN:],
            f"To replay: CRCFS_SEED={seed} CRCFS_MODEL_STEPS={steps} "
            "make soak PYTEST_ARGS=tests/model"])) from error
    finally:
        world.unpin()
    return world.counts
