"""Moves the suite into a network namespace that has only loopback, where that is permitted."""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

CLONE_NEWNET, CLONE_NEWUSER = 0x40000000, 0x10000000
SIOCSIFFLAGS, UP_LOOPBACK_RUNNING = 0x8914, 0x49


def isolate_network():
    if [name for _, name in socket.if_nameindex()] == ["lo"] or os.environ.get("TESTS_ISOLATED"):
        return "loopback only"
    # Tried in a child first: some systems grant the namespace and then refuse to bring it up.
    trial = subprocess.run([sys.executable, "-I", __file__], capture_output=True)
    if trial.returncode:
        return "not isolated (namespaces are not permitted here)"
    _enter()
    os.environ["TESTS_ISOLATED"] = "1"
    return "loopback only"


def _enter():
    uid, gid = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if uid else 0)):
        raise OSError(ctypes.get_errno(), "unshare")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as probe:
        fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", UP_LOOPBACK_RUNNING))


if __name__ == "__main__":
    _enter()
