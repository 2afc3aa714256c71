"""A store that the shim passes off as NFS, which hides what is deleted while it is held."""

import os
from pathlib import Path

import pytest

NFS_MAGIC = 0x6969


@pytest.mark.parametrize("magic, pinned", [(0, 2), (NFS_MAGIC, 0)], ids=["local", "nfs"])
def test_no_descriptor_is_held_across_a_removal_on_nfs(unmounted, shim, magic, pinned):
    shim.magic = magic
    volume = unmounted.mount(env=shim.env)
    for name in "deleted", "replaced", "new":
        (volume.source / name).write_bytes(b"data")
    held = [os.open(volume.mnt / name, os.O_PATH) for name in ("deleted", "replaced")]
    try:
        os.unlink(volume.mnt / "deleted")
        os.rename(volume.mnt / "new", volume.mnt / "replaced")
        targets = [os.readlink(fd) for fd in Path(f"/proc/{volume.daemon.pid}/fd").iterdir()]
        assert sum(target.startswith(str(volume.source)) and target.endswith(" (deleted)")
                   for target in targets) == pinned
    finally:
        for fd in held:
            os.close(fd)
    volume.assert_holds({"replaced": b"data"})
