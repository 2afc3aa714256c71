"""An NFS-Ganesha of a test's own, and libnfs to talk to it. Neither needs the kernel's NFS.

They need root. Both run in a network namespace that has only loopback, so they can neither reach
nor be reached by anything else.
"""

import contextlib
import ctypes
import os
import subprocess
from ctypes import byref, c_char_p, c_uint64, c_void_p

from harness.volume import TIMEOUT, wait_until

_CLONE_NEWNET = 0x40000000

# The server and rpcbind keep their state in fixed places, so those are covered for them.
_SERVE = """
mount -t tmpfs tmpfs /run && mkdir /run/rpcbind
mount --bind state /var/lib/nfs
rpcbind
exec ganesha.nfsd -F -f ganesha.conf -L "$PWD/log" -p /run/ganesha.pid
"""

# Otherwise a server that starts gives clients 90 seconds to reclaim their locks.
_SETTINGS = "NFSv4 { Graceless = true; }\nNFS_KRB5 { Active_krb5 = false; }\n"


@contextlib.contextmanager
def loopback_alone():
    """Moves this thread, and so what it starts, to a new network namespace."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(_CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), _CLONE_NEWNET) == 0


class Ganesha:
    """Serves `exports`, which is a part of a ganesha.conf. Start it inside loopback_alone()."""

    def __init__(self, home, exports):
        self.home, self.daemon = home, None
        (home / "state/ganesha").mkdir(parents=True)
        (home / "ganesha.conf").write_text(_SETTINGS + exports)

    def start(self):
        log = self.home / "log"
        log.write_text("")
        self.daemon = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
             "sh", "-ec", _SERVE], cwd=self.home, env={"PATH": f"{os.environ['PATH']}:/usr/sbin"},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        wait_until(lambda: self.daemon.poll() is not None or
                   "NFS SERVER INITIALIZED" in log.read_text(), "the server")
        assert self.daemon.poll() is None, log.read_text()

    def close(self):
        """Its output ends when it has, and so has let go of its files."""
        if self.daemon:
            daemon, self.daemon = self.daemon, None
            daemon.kill()
            print(daemon.communicate(timeout=TIMEOUT)[0], (self.home / "log").read_text())


class Client:
    """A connection to an export. It has no cache, so each call reaches the server."""

    def __init__(self, export, version):
        self.library = ctypes.CDLL("libnfs.so.13")
        self.library.nfs_init_context.restype = c_void_p
        self.library.nfs_get_error.restype = c_char_p
        self.context = c_void_p(self.library.nfs_init_context())
        self.library.nfs_set_timeout(self.context, TIMEOUT * 1000)
        self.call("set_version", version)
        self.call("mount", "127.0.0.1", export)

    def close(self):
        self.library.nfs_destroy_context(self.context)

    def call(self, name, *arguments):
        result = getattr(self.library, f"nfs_{name}")(self.context, *(
            os.fsencode(each) if isinstance(each, (str, os.PathLike)) else each
            for each in arguments))
        if result < 0:
            raise OSError(-result, self.library.nfs_get_error(self.context).decode())
        return result

    def open(self, name, flags):
        handle = c_void_p()
        if flags & os.O_CREAT:
            self.call("create", f"/{name}", flags, 0o644, byref(handle))
        else:
            self.call("open", f"/{name}", flags, byref(handle))
        return handle

    @contextlib.contextmanager
    def opened(self, name, flags=os.O_RDONLY):
        handle = self.open(name, flags)
        try:
            yield handle
        finally:
            self.call("close", handle)

    def pread(self, handle, offset, size):
        buffer = ctypes.create_string_buffer(size)
        got = self.call("pread", handle, c_uint64(offset), c_uint64(size), buffer)
        return buffer.raw[:got]

    def pwrite(self, handle, offset, data):
        assert self.call("pwrite", handle, c_uint64(offset), c_uint64(len(data)), data) == len(data)

    def read(self, name):
        data = b""
        with self.opened(name) as handle:
            while piece := self.pread(handle, len(data), 1 << 20):
                data += piece
        return data
