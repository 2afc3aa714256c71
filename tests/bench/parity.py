"""What parity costs, and how fast it heals, beside par2. PAR2_TURBO names par2cmdline-turbo."""

import contextlib
import fcntl
import os
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from harness.disks import SECTOR, Disk
from harness.healing import parity_dir, protect, space
from harness.volume import BUILD, Volume, read_at
from measure import (DISK, GIB, MIB, TMPFS, call, compare, installed, new_volume, seconds,
                     touch_memory, write_file)

_FICLONERANGE = 0x4020940D


def par2_programs():
    programs = {"par2": installed("par2"), "par2cmdline-turbo": os.environ.get("PAR2_TURBO")}
    if not programs["par2cmdline-turbo"]:
        print("par2cmdline-turbo is not measured: build it, and set PAR2_TURBO to its par2")
    return {name: path for name, path in programs.items() if path}


@contextlib.contextmanager
def volume_in_image(kind, size):
    with tempfile.TemporaryDirectory(dir=DISK, prefix="crcfs-bench-") as directory, \
            contextlib.closing(Disk(Path(directory) / kind, kind, size)) as disk:
        yield disk, Volume(directory, source=disk.path / "source")


def write_noise(path, size):
    """No block repeats, or par2 would mend one from its twin."""
    with open(path, "wb") as file:
        for _ in range(size // MIB):
            file.write(os.urandom(MIB))
        os.fsync(file.fileno())


def warm(path):
    call("sh", "-c", 'cat "$0" >/dev/null', path)


def scrub(volume, *options):
    call(BUILD / "crcfs-verify", "-q", *options, volume.source)


def costs():
    print("\nSpace at parity=3, percent of the data")
    for size in 8 * MIB, 8 * MIB + 1, 65 * MIB, 256 * MIB:
        with new_volume(TMPFS) as volume:
            protect(volume, {"file": os.urandom(size)}, "parity=3")
            print(f"  {size:>24,} {100 * space(parity_dir(volume)) / size:9.3f}")


def making():
    with new_volume(DISK) as volume:
        path, pars = volume.source / "file", volume.directory / "par2"
        write_noise(path, GIB)
        scrub(volume, "--init", "--cached")

        def timed_scrub(percent):
            for setting in "parity=0", f"parity={percent}":
                volume.set(setting)
            warm(path)
            touch_memory(GIB // 8)
            elapsed = seconds(scrub, volume, "--cached")
            assert volume.status["files_without_parity"] == (percent == 0)
            return elapsed

        def create(program):
            shutil.rmtree(pars, ignore_errors=True)
            pars.mkdir()
            return seconds(call, program, "create", "-qq", "-r3", f"-B{volume.source}",
                           pars / "file.par2", path)

        peers = {"a scrub with no parity": lambda: timed_scrub(0),
                 **{name: lambda program=program: create(program)
                    for name, program in par2_programs().items()}}
        for name, peer in peers.items():
            compare("Making 3% parity for 1 GiB, cached", "seconds",
                    {"crcfs-verify --cached": lambda: timed_scrub(3), name: peer}, min)


def mending():
    programs = par2_programs()
    with volume_in_image("ext4", 4 * GIB) as (disk, volume):
        path, spot = volume.source / "file", GIB // 2 + 5 * SECTOR
        write_noise(path, GIB)
        right = read_at(path, spot, SECTOR)
        scrub(volume, "--init", "--parity=3")

        def after_rot(file, action, *arguments):
            disk.rot(file, spot, SECTOR)
            warm(file)
            elapsed = seconds(action, *arguments)
            assert read_at(file, spot, SECTOR) == right
            return elapsed

        def by_read():
            with contextlib.closing(volume.mount()):
                return after_rot(path, read_at, volume.mnt / "file", spot, SECTOR)

        def by_par2():
            elapsed = after_rot(twin, call, program, "repair", "-qq", f"{twin}.par2")
            os.unlink(f"{twin}.1")
            return elapsed

        peers = {}
        for name, program in list(programs.items())[-1:]:
            twin = Path(shutil.copy(path, disk.path / "twin"))
            call(program, "create", "-qq", "-r3", f"{twin}.par2", twin)
            peers[name] = by_par2
        for name, ours in {"a read through the mount": by_read, "crcfs-verify --cached":
                           lambda: after_rot(path, scrub, volume, "--cached")}.items():
            compare("Healing one sector of 1 GiB, cached", "seconds", {name: ours, **peers}, min)


def writing():
    def rate(percent, workload):
        with new_volume(TMPFS) as volume, contextlib.closing(volume.mount(f"parity={percent}")):
            touch_memory(2 * GIB)
            return workload(volume.mnt)

    def large(root):
        return GIB // 2 / seconds(write_file, root / "file", GIB // 2) / 1e9

    def small(root, count=10_000):
        return count / 1e3 / seconds(
            lambda: [(root / str(i)).write_bytes(b"x" * 3000) for i in range(count)])

    def steady(root, length=45):
        """Long enough for the first files to get their parity while the rest are written."""
        names, elapsed = [], 0
        while elapsed < length:
            names.append(root / str(len(names)))
            elapsed += seconds(write_file, names[-1], 64 * MIB)
            if len(names) % 4:  # or they would not fit
                names[-1].unlink()
        return len(names) * 64 * MIB / elapsed / 1e9

    for title, unit, workload in (("Sequential 1 MiB writes", "GB/s", large),
                                  ("Small files", "thousands a second", small),
                                  ("45 s of 64 MiB files, a quarter kept", "GB/s", steady)):
        compare(f"{title}, tmpfs", unit, {"parity=3": lambda: rate(3, workload),
                                          "parity=0": lambda: rate(0, workload)})


def peak_memory(volume, percent):
    shutil.rmtree(volume.source / ".crcfs", ignore_errors=True)
    output = subprocess.run(["/usr/bin/time", "-f%M", BUILD / "crcfs-verify", "-q", "--init",
                             f"--parity={percent}", volume.source],
                            check=True, capture_output=True, text=True).stderr
    assert percent == 0 or volume.status["files_without_parity"] == 0
    return int(output.split()[-1]) / 1024


def show_memory(what, volume):
    without, with_parity = peak_memory(volume, 0), peak_memory(volume, 3)
    print(f"  {what:24} {with_parity:9.1f}   ({without:.1f} with no parity)", flush=True)


def memory():
    print("\nPeak memory of a first scrub at parity=3, MiB")
    with volume_in_image("xfs", 6 * GIB) as (_, volume):
        write_noise(volume.source / "file", 64 * MIB)
        with open(volume.source / "file", "r+b") as file:  # each stripe shares the first's blocks
            for at in range(64 * MIB, 100 * GIB, 64 * MIB):
                clone = struct.pack("qQQQ", file.fileno(), 0, 64 * MIB, at)
                fcntl.ioctl(file, _FICLONERANGE, clone)
        show_memory("a file of 100 GiB", volume)
    with new_volume(TMPFS) as volume:
        for i in range(1_000_000):
            if i % 1000 == 0:
                (directory := volume.source / str(i)).mkdir()
            (directory / str(i)).write_bytes(b"%100d" % i)
        show_memory("a million files", volume)


def healing():
    making()
    writing()
    if os.geteuid() != 0:
        print("\nHealing: not measured, as disk images need root")
        return
    mending()


def room():
    costs()
    if os.geteuid() != 0:
        print("\nMemory: not measured, as disk images need root")
        return
    memory()
