"""Gives an unmounted volume a past, by writing rows that pass their checks."""

import contextlib
import ctypes
import sqlite3
import struct
import time

from harness.volume import rot

DAY = 86400

_xxhash = ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64


def _xxh3(data, seed=0):
    return _xxhash.XXH3_64bits_withSeed(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(seed))


def _digest(value):
    if isinstance(value, int):
        return value % (1 << 64)
    if isinstance(value, str):
        return _xxh3(value.encode(), 3)
    return _xxh3(b"", 5) if value is None else _xxh3(value, 4)


def put_row(volume, table, row):
    """`row` has every column, in order. docs/format.md describes the check value."""
    values = [value for name, value in row.items() if name != "chk"]
    while len(values) > list(row).index("chk") and values[-1] is None:
        values.pop()
    check = _xxh3(struct.pack(f"<{len(values)}Q", *map(_digest, values)))
    row = {**row, "chk": ctypes.c_int32(check).value}
    volume.sql(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row.values())


def rows(volume, query, *parameters):
    with contextlib.closing(sqlite3.connect(volume.catalog)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(query, parameters)]


def verified_days_ago(volume, name, days):
    [row] = rows(volume, "SELECT r.* FROM record r JOIN file_record f ON f.record = r.id "
                         "WHERE f.path = ?", name)
    put_row(volume, "record", {**row, "verified": int(time.time() - days * DAY)})


def damaged_days_ago(volume, days, disk, found, healed=0, device="/dev/sdz1"):
    when = int(time.time()) - days * DAY
    put_row(volume, "incident", {"day": when // DAY, "disk": disk, "device": device,
                                 "found": found, "healed": healed, "latest": when, "chk": 0})


def rot_unseen(volume, name):
    """As a disk would: not even the ctime differs from the record's."""
    rot(volume.source / name, 0)
    [row] = rows(volume, "SELECT r.* FROM record r JOIN file_record f ON f.record = r.id "
                         "WHERE f.path = ?", name)
    put_row(volume, "record", {**row, "ctime": (volume.source / name).stat().st_ctime_ns})
