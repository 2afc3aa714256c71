"""The tables and charts of docs/performance.md: what measures each, and which results it shows."""

import os
from typing import Callable, NamedTuple

ROUNDS = os.environ.get("BENCH_ROUNDS", "5")


def number(value):
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def ratio(result):
    middle, *ends = (f"{value:.2f}" if value < 10 else number(value) for value in result.ratio)
    return f"{middle} ({'–'.join(ends)})" if ends else middle


def beside_peer(result):
    return [number(result.figures[result.ours]), result.peer, number(result.figures[result.peer]),
            ratio(result)]


def beside_daemons(result):
    names = result.ours, "bindfs", "mergerfs"
    return [*(number(result.figures[name]) for name in names), ratio(result),
            " / ".join(f"{result.cpu[name]:,.0f}" for name in names)]


def peer_then_ours(result):
    return [number(result.figures[result.peer]), number(result.figures[result.ours])]


class Table(NamedTuple):
    """A row is a label, and a shell pattern for one result's "TITLE | OURS | PEER"."""

    heading: list
    cells: Callable
    rows: dict


class Section(NamedTuple):
    command: list  # make's arguments
    method: str
    tables: dict
    needs: list = []  # variables that say where the peers are


def volume_section(parts, tables, needs=()):
    return Section(["bench-volumes", f"VOLUME_PARTS={parts}"],
                   f"Medians of {ROUNDS} rounds; each ratio has its range.", tables, needs)


def crc_section(part, rows, needs=()):
    heading = ["GB/s", *BESIDE_PEER]
    return Section(["bench-crc", f"BENCH_PARTS={part}"],
                   "Medians of 21 rounds; each ratio has its quartiles.",
                   {part: Table(heading, beside_peer, rows)}, needs)


BESIDE_PEER = ["crcfs", "Peer", "Its figure", "Ratio"]
SIZES = "4 KiB", "64 KiB", "1 MiB", "64 KiB from memory"
STREAMS = {"Writing 1 MiB at a time": "1 MiB writes, {} | crcfs |*",
           "The same, with `direct_writes`": "1 MiB writes, {} | direct_writes |*",
           "Reading 1 MiB at a time": "1 MiB reads, {} | crcfs |*",
           "Random 4 KiB reads": "Random 4 KiB reads, {} | crcfs |*",
           "Random 4 KiB writes": "Random 4 KiB writes, {} | crcfs |*"}
TREES = {"Unpacking small files": "Untar, {} | crcfs |*",
         "Reading them": "Read all, {} | crcfs |*",
         "Overwriting them": "Overwrite by cp -r, {} | crcfs |*",
         "Deleting them": "rm -r, {} | crcfs |*"}
MOUNT = {**STREAMS, **TREES, "Unpacking four trees at once": "4 untars at once, {} | crcfs |*"}


def on(store, rows, daemon="crcfs"):
    return {label: pattern.format(store).replace("| crcfs |", f"| {daemon} |")
            for label, pattern in rows.items()}


def ratios(title, rows):
    return Table([title, "Ratio"], lambda result: [ratio(result)], rows)


SECTIONS = {
    "mount": volume_section("streams trees clients disk", {
        "mount": Table(["Operations a second", "crcfs", "bindfs", "mergerfs", "Ratio",
                        "CPU for each, µs, in that order"], beside_daemons, on("ext4", MOUNT)),
        "tmpfs": ratios("On tmpfs", on("tmpfs", MOUNT)),
        "disk": ratios("On the machine's own disk", on("the disk of *", TREES)),
        "nopoll": ratios("On tmpfs, with `nopoll`", on("tmpfs", TREES, "nopoll"))}),
    "scrub": volume_section("scrubs", {"scrub": Table(["Work", *BESIDE_PEER], beside_peer, {
        "Scrub 2 GiB from the disk, GB/s": "* from the disk |*",
        "Scrub 2 GiB, cached, GB/s": "* large cached file |*",
        "Scrub small files, cached, seconds": "* cached small files*"})}),
    "parity": volume_section("healing", {
        "parity": Table(["Seconds, for a file of 1 GiB", *BESIDE_PEER], beside_peer, {
            "Make 3% parity": "Making *| par2",
            "Make the same parity": "Making *| par2cmdline-turbo",
            "Scrub and make parity": "Making *| a scrub with no parity",
            "Heal a sector by a read": "Healing *| a read *",
            "Find and heal it by a scrub": "Healing *| crcfs-verify *"}),
        "writing": Table(["Writing through the mount, on tmpfs", "With no parity", "With parity",
                          "Ratio"], lambda result: [*peer_then_ours(result), ratio(result)], {
            "1 MiB writes, GB/s": "Sequential *",
            "Files of 3,000 bytes, thousands a second": "Small files*",
            "45 s of 64 MiB files, of which a quarter are kept, GB/s": "45 s *"})},
        needs=["PAR2_TURBO"]),
    "digests": volume_section("archives", {
        "lists": Table(["Work", *BESIDE_PEER], beside_peer, {
            "SHA-256 of 2 GiB, GB/s": "SHA-256 of one *",
            "Check a list of headers, seconds": "Checking *: headers*",
            "Check a list of photos, seconds": "Checking *: photos*"}),
        "ingest": Table(["Seconds", "Copy, then rhash", "Copy with digests", "Ratio"],
                        lambda result: [*peer_then_ours(result), ratio(result)], {
            f"{tree.title()}; rhash reads {place}": f"Copying *: {tree}*reads {place} |*"
            for tree in ("headers", "photos")
            for place in ("the mount", "the backing directory")})}),
    "crc": crc_section("cpu", {
        **{f"{sums}, {size}": f"{sums}, {size} |*"
           for sums in ("CRC-32", "CRC-32 and CRC-32C") for size in SIZES},
        "CRC-64/NVME, 64 KiB": "CRC-64/NVME*"}, needs=["PEERS"]),
    "sum": crc_section("sum", {
        "256 MiB, written at once": "*written 256* all cores |*",
        "The same, on one core": "*written 256* one core |*",
        "256 MiB, written 4 KiB at a time": "*written 4* all cores |*",
        "The same file, on one core": "*written 4* one core |*",
        "4,000 files under 32 KiB": "4,000 *",
        "12 files of 256 MiB, `--engine auto`": "12 *"}),
    "growth": volume_section("growth", {"growth": Table(
        ["µs for each", "The small job", "The large job"], peer_then_ours, {
            f"{label}, {which.lower()} scrub": f"{which} scrub with many {things},*"
            for label, things in [("2,000 and 20,000 hard links", "hard links"),
                                  ("400 and 4,000 bad ranges", "bad ranges"),
                                  ("80 and 800 directories deep", "levels")]
            for which in ("First", "Second")})}),
    "scale": Section(["soak", "PYTEST_ARGS=tests/mount/test_scale.py -k million_files_cost"],
                     "One run.", {"scale": Table(
                         ["", "100,000 files", "1,000,000 files"], peer_then_ours, {
                             "Daemon's CPU for each file created, µs": "make, µs*",
                             "Daemon's CPU for each file read, µs": "read, µs*",
                             "A scrub's CPU for each file, µs": "scrub, µs*",
                             "A scrub's memory, MiB": "scrub, MiB*",
                             "Daemon's memory while creating them, MiB": "make, MiB*",
                             "Daemon's memory with every inode held, MiB": "every inode*",
                             "Catalog for each file, bytes": "catalog*"})}),
}


class Chart(NamedTuple):
    title: str
    note: str
    tables: list
    names_peers: bool = False


CHARTS = {
    "mount": Chart("The mount's speed, beside FUSE file systems that check nothing",
                   "Longer is faster. 1× is the faster of bindfs and mergerfs, on ext4. "
                   "Thin lines are ranges.",
                   ["mount"]),
    "jobs": Chart("Scrubs, parity and checksum lists, beside other programs",
                  "1× is the program in brackets. Each step of the scale is ten times as fast.",
                  ["scrub", "parity", "lists"], names_peers=True),
    "crc": Chart("Checksums on one core, beside the fastest libraries",
                 "Longer is faster. 1× is the fastest of libdeflate, ISA-L and zlib-ng. "
                 "Thin lines are ranges.",
                 ["cpu"]),
}
