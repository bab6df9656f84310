"""Unix sockets: a command may use its own and those that it was lent, but not Docker's.

A filter cannot read an address, and one that the host has read can be changed before the kernel
does. So a confined process never holds a Unix socket that could still connect. It gets one that is
connected to nothing, and on `bind` or `connect` the host puts a real one in its place.
"""

import ctypes
import errno
import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from foreman.guard.enter import checked, restrict_thread
from foreman.sandbox.files import Files
from foreman.sandbox.landlock.paths import is_writable, opened
from foreman.sandbox.seccomp import ALLOW, ASK, Call, Rule, fail

_UNIX, _TYPE, _CLONE_FS = 1, 0xF, 0x200

RULES = (
    Rule("socket", ASK, when=(0, _UNIX)),
    Rule("bind", ASK),
    Rule("connect", ASK),
    # A pair of datagram sockets could still send to any address.
    Rule("socketpair", ALLOW, when=(1, socket.SOCK_STREAM), mask=_TYPE),
    Rule("socketpair", ALLOW, when=(1, socket.SOCK_SEQPACKET), mask=_TYPE),
    Rule("socketpair", fail(errno.EACCES)),
)


def create(call: Call) -> None:
    if (asked := call.integer(1)) & _TYPE != socket.SOCK_STREAM:
        raise OSError(errno.EACCES, "")
    stand_in, other = socket.socketpair()
    with stand_in, other:
        stand_in.setblocking(not asked & os.O_NONBLOCK)
        call.return_fd(stand_in.fileno(), asked)


def connect(files: Files, abstract: set[bytes], call: Call) -> int | None:
    """`abstract` has the names outside the file system that this sandbox has bound."""
    if (name := _name(call)) is None:
        return None
    with socket.socket(socket.AF_UNIX) as real:
        real.setblocking(False)
        if name in abstract:
            real.connect(name)
        elif name.startswith(b"\0"):
            return -errno.ECONNREFUSED
        else:
            with opened(call, name) as path:
                if not is_writable(files, path):
                    return -errno.EACCES
                real.connect(path)
        return _hand_over(call, real)


def bind(ruleset: int, abstract: set[bytes], call: Call) -> int | None:
    if (name := _name(call)) is None:
        return None

    def as_the_caller(cwd: str) -> None:
        checked(ctypes.CDLL(None, use_errno=True).unshare(_CLONE_FS))
        os.chdir(cwd)
        restrict_thread(ruleset)
        real.bind(name)

    # On a thread that is then thrown away, so that Landlock itself judges the path.
    with socket.socket(socket.AF_UNIX) as real, opened(call, b"") as cwd:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(as_the_caller, cwd).result()
        real.listen(socket.SOMAXCONN)
        if name.startswith(b"\0"):
            abstract.add(name)
        return _hand_over(call, real)


def _name(call: Call) -> bytes | None:
    """None if it is no Unix socket's, or cannot be read. The kernel can safely have such a call."""
    try:
        family, name = call.address()
    except OSError:
        return None
    if family != _UNIX:
        return None
    return name if name.startswith(b"\0") else name.partition(b"\0")[0]


def _hand_over(call: Call, real: socket.socket) -> int:
    about = Path(f"/proc/{call.pid}/fdinfo/{call.integer(0)}").read_text()
    flags = int(re.findall(r"^flags:\s*(\d+)", about, re.MULTILINE)[0], 8)
    real.setblocking(not flags & os.O_NONBLOCK)
    call.replace_fd(call.integer(0), real.fileno(), flags)
    return 0
