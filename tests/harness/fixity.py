"""What the tests of digests, manifests and the audit trail share."""

import hashlib
import subprocess

from harness import oracle
from harness.volume import BUILD, keeping_mtime, patch, read_at, report


def digest(data, name="sha256"):
    return hashlib.new(name, data).hexdigest()


def _blind_spot():
    """The product of the polynomials of CRC-32 and CRC-32C, in the order that they take bits."""
    product = 0
    for bit in range(33):
        product ^= 0x104C11DB7 << bit if 0x11EDC6F41 >> bit & 1 else 0
    return int(f"{product:065b}"[::-1], 2).to_bytes(9, "little")


def collide(data, offset=0):
    """Other bytes with the same CRC-32 and CRC-32C, in any segment that holds all nine."""
    other = bytearray(data)
    for at, byte in enumerate(_blind_spot(), offset):
        other[at] ^= byte
    assert oracle.crc32(other) == oracle.crc32(data) and other != data
    return bytes(other)


def tamper(path, offset=0):
    """Changes a file so that neither its default sums nor its mtime show it."""
    with keeping_mtime(path):
        patch(path, offset, collide(read_at(path, offset, 9)))


def recorded(volume, name="sha256"):
    """By the catalog alone, which a mount is made to bring up to date."""
    mounted = volume.daemon
    if mounted:
        volume.unmount()
    rows = dict(volume.sql(f"SELECT path, {name} FROM file_fixity"))
    if mounted:
        volume.mount(*volume.options)
    return rows


def export(path, *options):
    return subprocess.run([BUILD / "crcfs-ctl", "export", *options, path], capture_output=True)


def check(manifest, *args, **options):
    return report("crcfs-verify", "--manifest", manifest, *args, **options)


def do_import(volume, manifest, *options):
    where = volume.mnt if volume.daemon else volume.source
    return report("crcfs-ctl", "import", "-v", *options, where, manifest)
