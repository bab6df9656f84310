"""The calls on files that Landlock leaves open, which the host answers in its place."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from foreman.sandbox.files import Access, Files
from foreman.sandbox.seccomp import ASK, Call, Rule, fail

_AT_FDCWD = -100
_OPEN_TERMINAL = 0x5441  # TIOCGPTPEER
_OWN_FD = re.compile(rb"/(?:proc/self|proc/thread-self|dev)/fd/(\d+)")
_ATTRIBUTES = [f"{form}{verb}xattr" for verb in ("set", "remove") for form in ("", "l", "f")]

MODE_CALLS = ("chmod", "fchmod", "fchmodat")
ACCESS_CALLS = ("access", "faccessat", "faccessat2")
RULES = (
    *(Rule(call, ASK) for call in MODE_CALLS),
    Rule("access", ASK, when=(1, os.W_OK), mask=os.W_OK),
    *(Rule(call, ASK, when=(2, os.W_OK), mask=os.W_OK) for call in ACCESS_CALLS[1:]),
    Rule("ioctl", ASK, when=(1, _OPEN_TERMINAL)),
    # The C library falls back on the older calls.
    *(Rule(call, fail(errno.ENOSYS)) for call in ("fchmodat2", "setxattrat", "removexattrat")),
    # An access control list is one of these.
    *(Rule(call, fail(errno.EOPNOTSUPP)) for call in _ATTRIBUTES),
    # As root, tar and cp give their files away, and stop if they cannot.
    *(Rule(call, fail(0)) for call in ("chown", "lchown", "fchown", "fchownat")),
)


@contextmanager
def opened(call: Call, path: bytes, directory: int = _AT_FDCWD) -> Iterator[str]:
    """A name for the file that the caller means by `path`, which no later rename can change."""
    if own := _OWN_FD.fullmatch(path):
        path, directory = b"", int(own[1])
    start = b"cwd" if directory == _AT_FDCWD else b"fd/%d" % directory
    start = b"/proc/%d/%b" % (call.pid, start)
    fd = os.open(os.path.join(start, path) if path else start, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}"
    finally:
        os.close(fd)


def is_writable(files: Files, name: str) -> bool:
    return files.access(os.readlink(name)) == Access.WRITE


def change_mode(files: Files, call: Call) -> int:
    """Made here, since the caller could change the path after it was checked."""
    target, mode = _file_and_mode(call)
    with target as name:
        if not (is_writable(files, name) or os.stat(name).st_nlink == 0):
            return -errno.EROFS
        os.chmod(name, mode & 0o7777 & ~stat.S_ISUID)
    return 0


def may_write(files: Files, call: Call) -> int | None:
    """Landlock says yes and then refuses, so pip would never fall back on the user's directory."""
    with suppress(OSError), _file_and_mode(call)[0] as name:
        is_shared = not os.readlink(name).startswith("/") or os.readlink(name).startswith("/dev/")
        return None if is_shared or is_writable(files, name) else -errno.EROFS
    return None


def open_terminal(call: Call) -> None:
    """The far end of a terminal that the caller made. All of /dev/pts would hold the user's."""
    about = Path(f"/proc/{call.pid}/fdinfo/{call.integer(0)}").read_text()
    with opened(call, b"", call.integer(0)) as name:
        index = re.search(r"^tty-index:\s*(\d+)$", about, re.MULTILINE)
        if not (index and os.readlink(name) in ("/dev/ptmx", "/dev/pts/ptmx")):
            raise OSError(errno.ENOTTY, "")
    terminal = os.open(f"/dev/pts/{index[1]}", os.O_RDWR | os.O_NOCTTY)
    try:
        call.return_fd(terminal, call.integer(2))
    finally:
        os.close(terminal)


def _file_and_mode(call: Call) -> tuple[AbstractContextManager[str], int]:
    if call.name == "fchmod":
        return opened(call, b"", call.integer(0)), call.integer(1)
    if call.name in ("chmod", "access"):
        return opened(call, call.text(0)), call.integer(1)
    return opened(call, call.text(1), call.integer(0)), call.integer(2)
