"""Steers shim.c, which makes a program's calls on the files below a directory go wrong."""

import ctypes
import mmap
import os

from harness.volume import BUILD

LOOK, READ, WRITE, CHANGE, SYNC, FILES, CATALOG = (1 << bit for bit in range(7))
ANY_CALL, ANYWHERE = LOOK | READ | WRITE | CHANGE | SYNC, FILES | CATALOG
WATCH, SHORT, STOP, HOLD = 0, -1, -2, -3


class Shim(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in (
            "kinds", "countdown", "action", "lasting", "hurry", "struck", "calls",
            "file_bytes_read")),
        ("last_struck", ctypes.c_char * 256),
        ("root", ctypes.c_char * 4096),
        ("gate", ctypes.c_int64),
        ("waiting", ctypes.c_int64 * 4),
        ("quota", ctypes.c_int64),
        ("magic", ctypes.c_int64),
        ("statements", ctypes.c_int64),
        ("statements_in_requests", ctypes.c_int64),
    ]

    @classmethod
    def below(cls, root):
        """Give a program `env`, and it is under this shim's control."""
        path = root / "shim"
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with open(path, "r+b") as file:
            shim = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        shim.root, shim.hurry = os.fsencode(root), 1
        shim.env = {
            **os.environ,
            "LD_PRELOAD": "shim.so",  # a path here could hold no space
            "LD_LIBRARY_PATH": os.pathsep.join(
                filter(None, [str(BUILD / "tests"), os.environ.get("LD_LIBRARY_PATH")])),
            "SHIM_CONTROL": str(path),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        }
        assert (BUILD / "tests/shim.so").exists(), "`make test` builds the shim"
        return shim

    def arm(self, action, kinds, nth=1, lasting=False):
        """`action` is an errno, WATCH, SHORT, STOP or HOLD, for the nth such call from now."""
        self.disarm()
        self.action, self.countdown, self.lasting, self.struck = action, nth, lasting, 0
        self.last_struck = b""
        self.kinds = kinds

    def disarm(self):
        self.kinds = 0
