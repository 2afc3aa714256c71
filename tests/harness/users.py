"""Acting as other users. All of this needs root."""

import ctypes
import os
import pickle
import shutil
import stat
import traceback
from dataclasses import dataclass

import harness.volume

CAP_DAC_OVERRIDE, CAP_FOWNER = 1, 3

_CLONE_NEWNS, _PR_SET_DUMPABLE, _PR_SET_KEEPCAPS = 0x20000, 4, 8
_MS_BIND, _MS_REC, _MS_PRIVATE = 1 << 12, 1 << 14, 1 << 18
_libc = ctypes.CDLL(None, use_errno=True)


def call_libc(name, *args):
    assert getattr(_libc, name)(*args) == 0, f"{name}: {os.strerror(ctypes.get_errno())}"


def in_child(action, *args):
    """Calls `action` in a process of its own, and returns its result or raises its error."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            try:
                outcome = action(*args), None
            except OSError as error:
                outcome = None, (error, traceback.format_exc())
            except BaseException:
                outcome = None, (AssertionError("in the child"), traceback.format_exc())
            with open(writer, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        result, failure = pickle.load(pipe)
    os.waitpid(pid, 0)
    if failure:
        raise failure[0] from Exception(failure[1])
    return result


@dataclass(frozen=True)
class User:
    uid: int
    gid: int
    groups: tuple = ()
    capabilities: tuple = ()

    def become(self):
        call_libc("prctl", _PR_SET_KEEPCAPS, 1, 0, 0, 0)
        os.setgroups(self.groups)
        os.setgid(self.gid)
        os.setuid(self.uid)
        mask = sum(1 << capability for capability in self.capabilities)
        call_libc("capset", (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)(mask, mask))
        call_libc("prctl", _PR_SET_DUMPABLE, 1, 0, 0, 0)
        os.umask(0o022)

    def do(self, action, *args):
        return in_child(lambda: (self.become(), action(*args))[1])

    def own(self, *paths):
        for path in paths:
            os.chown(path, self.uid, self.gid)


STAFF = 61500
ALICE = User(65534, 65534, (STAFF,))  # nobody: fusermount3 serves only users with an account
BOB = User(61002, 61002, (STAFF,))
CAROL = User(61003, 61003)


def share_programs(scratch, monkeypatch):
    """Has the harness run copies of the programs, since the build may be shut to other users."""
    (scratch / "bin").mkdir()
    for program in harness.volume.BUILD.glob("crcfs*"):
        shutil.copy(program, scratch / "bin")
    monkeypatch.setattr(harness.volume, "BUILD", scratch / "bin")


def enter_mount_namespace():
    """For in_child(). What the process mounts from now on, no other sees."""
    call_libc("unshare", _CLONE_NEWNS)
    call_libc("mount", None, b"/", None, _MS_REC | _MS_PRIVATE, None)


def bind(source, target):
    call_libc("mount", os.fsencode(source), os.fsencode(target), None, _MS_BIND, None)


def let_users_mount(scratch):
    """For in_child(). Opens FUSE and allow_other to all, in a mount namespace of its own."""
    enter_mount_namespace()
    private = scratch / "private"
    private.mkdir()
    call_libc("mount", b"tmpfs", bytes(private), b"tmpfs", 0, b"mode=700")
    os.mknod(private / "fuse", stat.S_IFCHR, os.stat("/dev/fuse").st_rdev)
    (private / "fuse").chmod(0o666)
    (private / "fuse.conf").write_text("user_allow_other\n")
    bind(private / "fuse", "/dev/fuse")
    bind(private / "fuse.conf", "/etc/fuse.conf")
