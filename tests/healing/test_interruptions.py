"""Kills and power cuts while parity is made or moved and while files are healed; and a crowd.

A scene is played once to count the calls by which it changes a disk. Then it is set up afresh for
each crash, which comes just before one of those calls, or just after it.
"""

import collections
import contextlib
import itertools
import os
import random
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crash.shim import ANY_CALL, ANYWHERE, CHANGE, FILES, STOP, SYNC, WATCH, WRITE
from harness.disks import SECTOR
from harness.healing import MIB, history, packs, parity_dir, protect, retag
from harness.tolerance import BLOCK, Tolerance, overwrite, rot_image
from harness.volume import BUILD, TIMEOUT, flip, is_mounted, patch, read_at, wait_until

pytestmark = pytest.mark.root

SEED = int(os.environ.get("CRCFS_SEED", 1))
INTERRUPTIONS = int(os.environ.get("CRCFS_INTERRUPTIONS", 1000))
CROWD_ROUNDS = int(os.environ.get("CRCFS_CROWD_ROUNDS", 300))

SEGMENT, PERCENT = 16384, 5
SETTINGS = f"segment={SEGMENT}", f"parity={PERCENT}"
SIZES = {"wide": 600_000, "d/some": 200_000, "d/tiny": 9, "block": BLOCK + 1, "sound": 70_000}
ROTTEN = "wide", "d/some", "d/tiny"
CHANGES = WRITE | CHANGE | SYNC | ANYWHERE


@pytest.fixture
def memory(disks):
    return disks("tmpfs", 1024 * MIB).path


def assert_parity_heals(volume, disk, files, rng, percent=PERCENT):
    """Every codeword loses all that it can spare, so none may lack a block of its parity."""
    assert volume.status["files_without_parity"] == 0
    rot_image(disk, {volume.source / name: Tolerance(data, SEGMENT, percent).brim(rng)
                     for name, data in files.items()})
    result = volume.verify()
    assert (result.status, result.states) == (0, dict.fromkeys(files, "healed"))
    for name, data in files.items():
        assert (volume.source / name).read_bytes() == data, name


class Stage:
    def __init__(self, volume, disk, shim, seed):
        self.volume, self.disk, self.shim = volume, disk, shim
        self.rng, self.tally = random.Random(seed), collections.Counter()

    # ---- What there is to do ----

    def clear(self):
        shutil.rmtree(self.volume.source)
        self.volume.source.mkdir()
        self.files = {name: self.rng.randbytes(size) for name, size in SIZES.items()}
        self.damages = {}

    def lack_parity(self):
        self.shim.hurry = 0  # so that this mount never gets round to making it
        self.volume.mount(*SETTINGS, env=self.shim.env)
        for name, data in self.files.items():
            self.volume.write(name, data)
        self.volume.unmount()
        self.is_done = lambda: self.volume.status["files_without_parity"] == 0

    def thin_pack(self):
        protect(self.volume, {**self.files, "a": MIB, "d/b": MIB, "z": 5000}, *SETTINGS)
        [pack] = packs(parity_dir(self.volume))
        for name in "a", "d/b", "z":
            os.unlink(self.volume.source / name)
        self.volume.verify()
        assert self.volume.ctl("accept").status == 0 and pack.exists()
        self.is_done = lambda: not pack.exists()

    def damage(self, heal):
        protect(self.volume, self.files, *SETTINGS, f"heal={heal}")
        self.damages = {name: Tolerance(self.files[name], SEGMENT, 3).brim(self.rng)
                        for name in ROTTEN}
        by_path = {self.volume.source / name: damage for name, damage in self.damages.items()}
        rot_image(self.disk, by_path) if heal == "auto" else overwrite(by_path)
        self.is_done = lambda: all((self.volume.source / name).read_bytes() == self.files[name]
                                   for name in ROTTEN)

    def rot(self):
        self.damage("auto")

    def retagged(self):
        self.damage("always")

    # ---- Who does it. Each starts a process, and returns that with a way to see it through. ----

    def scrub(self, arm):
        arm()
        process = subprocess.Popen([BUILD / "crcfs-verify", "-q", self.volume.source],
                                   env=self.shim.env, stdout=subprocess.DEVNULL)

        def finish():
            wait_until(lambda: self.over.is_set() or has_ended(process), "the scrub")
            assert self.over.is_set() or process.wait() == 0

        return process, finish

    def background(self, arm):
        self.shim.hurry = 1000
        arm()
        self.volume.start(env=self.shim.env)

        def has_done():
            return self.over.is_set() or is_mounted(self.volume.mnt) and self.is_done()

        return self.volume.daemon, lambda: wait_until(has_done, "the background work")

    def reader(self, arm):
        def read():
            for name, data in self.files.items():
                try:
                    assert (self.volume.mnt / name).read_bytes() == data, name
                except OSError:
                    assert self.over.is_set()

        self.volume.mount(env=self.shim.env)
        arm()
        return self.volume.daemon, read

    # ---- Crashing ----

    def prepare(self, task):
        self.clear()
        task(self)
        self.shim.hurry = 1
        subprocess.run(["sync", "-f", self.disk.path], check=True)
        assert not self.is_done()
        self.mtimes = {name: (self.volume.source / name).stat().st_mtime_ns for name in self.files}
        self.over = threading.Event()

    def count_calls(self, task, actor, kinds):
        self.prepare(task)
        _, finish = actor(self, lambda: self.shim.arm(WATCH, kinds))
        finish()
        count = 1 - self.shim.countdown
        self.shim.disarm()
        assert count and self.is_done()
        self.volume.close()
        return count

    def write_some_back(self):
        """The kernel may have written any part of its cache by now, data or journal."""
        share = self.rng.choice([0, 0.5, 1])
        for path in sorted(self.volume.source.rglob("*")):
            if path.is_file() and self.rng.random() < share:
                with open(path, "rb", buffering=0) as file:
                    os.posix_fadvise(file.fileno(), self.rng.choice([0, 0, BLOCK, 9 * BLOCK]), 0,
                                     os.POSIX_FADV_DONTNEED)
        if self.rng.random() < 0.5:
            with open(self.disk.path / "unrelated", "ab", buffering=0) as file:
                file.write(b"x")
                os.fsync(file.fileno())

    def crash(self, actor, kinds, nth, after, cuts_power):
        process, finish = actor(self, lambda: self.shim.arm(STOP, kinds, nth))
        with ThreadPoolExecutor() as pool:
            work = pool.submit(finish)

            def stops():
                wait_until(lambda: is_stopped(process) or work.done(), "the call")
                return is_stopped(process)

            try:
                struck = stops()
                if struck and after:
                    self.shim.arm(STOP, ANY_CALL | kinds & ANYWHERE)
                    process.send_signal(signal.SIGCONT)
                    struck = stops()
                if not struck:
                    work.result()
                    process.send_signal(signal.SIGSTOP)
                    wait_until(lambda: is_stopped(process) or has_ended(process), "it to stop")
                self.tally["in mid-course" if struck else "at the end"] += 1
                self.shim.disarm()
                if cuts_power:
                    self.write_some_back()
                    self.disk.cut_power()
            finally:
                self.over.set()
                process.kill()
        if actor is Stage.reader:
            work.result()
        self.volume.kill() if self.volume.daemon else process.wait()
        if cuts_power:
            self.disk.remount()
        self.tally["power cuts" if cuts_power else "kills"] += 1
        self.tally["left an mtime moved"] += self.mtimes != {
            name: (self.volume.source / name).stat().st_mtime_ns for name in self.files}

    # ---- Afterwards ----

    def edit(self, in_damage):
        """Of each rotten file, by a program that knows nothing of the crash."""
        edited = {}
        for name in ROTTEN:
            path = self.volume.source / name
            bad = {number * BLOCK // SEGMENT for number in self.damages[name]}
            places = [at for at in range(0, SIZES[name], BLOCK)
                      if (at // SEGMENT in bad) == in_damage]
            if places:
                self.rng.choice([retag, flip])(path, self.rng.choice(places))
                edited[name] = path.read_bytes(), path.stat().st_mtime_ns
        self.tally["edits"] += len(edited)
        return edited

    def check(self, edited):
        volume = self.volume
        files = {name: data for name, data in self.files.items() if name not in edited}
        if self.rng.random() < 0.5:
            volume.mount()
            for name, data in self.files.items():
                with contextlib.suppress(*[OSError] * (name in edited)):
                    assert (volume.mnt / name).read_bytes() == data, name

        result = volume.verify()
        volume.close()
        for name, left in edited.items():
            path = volume.source / name
            assert (path.read_bytes(), path.stat().st_mtime_ns) == left, f"{name}: edit undone"
        assert (result.status, set(result.findings)) == (bool(edited), set(edited)), result
        assert {path for path, *_ in history(volume) if path in self.files} <= set(self.damages)
        for name, data in files.items():
            assert (volume.source / name).read_bytes() == data, name
            assert (volume.source / name).stat().st_mtime_ns == self.mtimes[name], name
        if not edited:
            assert volume.ctl("check").status == 0
            assert_parity_heals(volume, self.disk, files, self.rng)

    def play(self, task, actor, cuts_power, rounds, kinds=CHANGES, then=lambda: {}):
        """With enough rounds, every call gets its turn."""
        instants = list(itertools.product(range(1, self.count_calls(task, actor, kinds) + 1),
                                          [False, True]))
        self.rng.shuffle(instants)
        self.tally["instants"] = len(instants)
        for nth, after in itertools.islice(itertools.cycle(instants), rounds):
            self.prepare(task)
            self.crash(actor, kinds, nth, after, cuts_power())
            self.check(then())
        print(dict(sorted(self.tally.items())))


def state_of(process):
    """Leaves it to be waited for."""
    with contextlib.suppress(ChildProcessError):
        state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT | os.WNOHANG)
        return state and state.si_code
    return os.CLD_EXITED


def is_stopped(process):
    return state_of(process) == os.CLD_STOPPED


def has_ended(process):
    return state_of(process) not in (None, os.CLD_STOPPED)


@pytest.fixture
def stages(disks, volumes, memory, shim, request):
    def make(kind):
        disk, seed = disks(kind, under=memory), f"{SEED} {request.node.name}"
        return Stage(volumes(source=disk.path / "source"), disk, shim, seed)

    return make


SCENES = {
    "making-scrub": (Stage.lack_parity, Stage.scrub),
    "making-mount": (Stage.lack_parity, Stage.background),
    "moving-scrub": (Stage.thin_pack, Stage.scrub),
    "moving-mount": (Stage.thin_pack, Stage.background),
    "auto-scrub": (Stage.rot, Stage.scrub),
    "auto-read": (Stage.rot, Stage.reader),
    "always-scrub": (Stage.retagged, Stage.scrub),
    "always-read": (Stage.retagged, Stage.reader),
}
STORES = "ext4", "xfs"


def by_turns():
    return itertools.cycle([True, False]).__next__


@pytest.mark.parametrize("scene, store", zip(SCENES, itertools.cycle([*STORES, *STORES[::-1]])))
def test_a_crash_does_no_harm_and_the_work_can_be_finished(stages, scene, store):
    stages(store).play(*SCENES[scene], by_turns(), 2)


@pytest.mark.soak
@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("store", STORES)
def test_many_crashes(stages, scene, store):
    stages(store).play(*SCENES[scene], by_turns(), -(-INTERRUPTIONS // len(SCENES) // len(STORES)))


@pytest.mark.parametrize("rounds", [2, pytest.param(INTERRUPTIONS // 40, marks=pytest.mark.soak)])
@pytest.mark.parametrize("actor, store", [(Stage.scrub, "ext4"), (Stage.reader, "xfs")])
@pytest.mark.parametrize("where", ["nowhere", "elsewhere", "in_the_damage"])
def test_a_crash_between_writes_of_healing_excuses_no_edit(stages, where, actor, store, rounds):
    stage = stages(store)
    stage.play(Stage.rot, actor, by_turns(), rounds, WRITE | FILES,
               lambda: {} if where == "nowhere" else stage.edit(where == "in_the_damage"))


# ---- A crowd ----

class Crowd:
    """Each file has one thread that changes it. Any may read it, and scrubs come at any time."""

    PERCENT = 10

    def __init__(self, volume, disk, rng):
        self.volume, self.disk, self.tally = volume, disk, collections.Counter()
        self.files = protect(
            volume, {f"{role}{n}": rng.randbytes(rng.randint(100 * BLOCK, 300 * BLOCK))
                     for role in ("rotting", "both", "written") for n in range(2)},
            f"segment={SEGMENT}", f"parity={self.PERCENT}")
        self.locks = {name: threading.Lock() for name in self.files}
        self.counting, self.over = threading.Lock(), threading.Event()

    def count(self, what):
        with self.counting:
            self.tally[what] += 1

    def write(self, rng, name, at, size):
        piece = rng.randbytes(size)
        with self.locks[name]:
            data = self.files[name]
            at = min(at, len(data))
            patch(self.volume.mnt / name, at, piece)
            self.files[name] = data[:at] + piece + data[at + size:]
        self.count("writes")

    def read(self, rng):
        name = rng.choice(list(self.files))
        with contextlib.nullcontext() if name.startswith("rotting") else self.locks[name]:
            data = self.files[name]
            at, size = rng.randrange(len(data)), rng.randint(1, 40 * BLOCK)
            with open(self.volume.mnt / name, "rb", buffering=0) as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert read_at(self.volume.mnt / name, at, size) == data[at:at + size], (name, at)
        self.count("reads")

    def churn(self, rng):
        """Also gives the packs something to be tidied of."""
        name = f"written{rng.randrange(2)}"
        self.write(rng, name, rng.randrange(300 * BLOCK), rng.randint(1, 20 * BLOCK))
        if rng.random() < 0.1:
            with self.locks[name]:
                self.files[name] = self.files[name][:rng.randint(1, 300 * BLOCK)]
                os.truncate(self.volume.mnt / name, len(self.files[name]))
        self.over.wait(rng.choice([0, 0, 0.05]))

    def scrub(self, _):
        """Rot that comes in the middle of a file's healing may be left for the next."""
        result = self.volume.verify()
        assert result.status in (0, 1), result
        assert not [name for name, state in result.states.items()
                    if name.startswith("written") or state not in ("healed", "corrupt")], result
        self.count("scrubs")

    def rot(self, rng, name):
        """Four sectors and four writes, of the ten blocks or more that a codeword can spare."""
        path = self.volume.source / name
        wait_until(lambda: self.volume.verify(path=path).status == 0 and
                   self.volume.ctl("show", path=path).events[0]["has_parity"], "its parity")
        blocks = rng.sample(range(len(self.files[name]) // BLOCK), 4)
        for number in blocks:
            self.disk.rot(path, number * BLOCK, SECTOR)
            self.count("rotten sectors")
        for number in blocks if name.startswith("both") else []:
            self.write(rng, name, number * BLOCK + rng.randrange(BLOCK - 100), 100)

    def repeat(self, step, seed, rounds=None, *args):
        rng = random.Random(seed)
        try:
            for _ in range(rounds) if rounds else itertools.count():
                if self.over.is_set():
                    break
                step(rng, *args)
        except BaseException:
            self.over.set()
            raise


@pytest.mark.parametrize("rounds, hurried", [
    (4, True),
    pytest.param(4, False, id="without_the_shim"),  # which hides some calls from ThreadSanitizer
    pytest.param(CROWD_ROUNDS, True, marks=pytest.mark.soak)])
def test_writers_readers_scrubs_and_rot_together(disks, volumes, memory, shim, rounds, hurried):
    disk, rng = disks("ext4", 256 * MIB, under=memory), random.Random(SEED)  # for the patches
    volume = volumes(source=disk.path / "source")
    crowd = Crowd(volume, disk, rng)
    shim.hurry = 1000
    volume.mount(env=shim.env if hurried else None)
    with ThreadPoolExecutor(16) as pool:
        others = [pool.submit(crowd.repeat, step, rng.random())
                  for step in (crowd.read, crowd.read, crowd.churn, crowd.churn, crowd.scrub)]
        rotters = [pool.submit(crowd.repeat, crowd.rot, rng.random(), rounds, name)
                   for name in crowd.files if not name.startswith("written")]
        try:
            for thread in rotters:
                thread.result()
        finally:
            crowd.over.set()
        for thread in others:
            thread.result(TIMEOUT)

    volume.assert_clean()
    volume.assert_holds(crowd.files)
    volume.unmount()
    assert {(path[:-1], state) for path, state, _ in history(volume)} >= {
        ("rotting", "healed"), ("both", "healed")}
    assert not [path for path, *_ in history(volume) if path.startswith("written")]
    assert_parity_heals(volume, disk, crowd.files, rng, Crowd.PERCENT)
    print(dict(sorted(crowd.tally.items())))
