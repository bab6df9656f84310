"""A Landlock ruleset. It uses nothing newer than ABI 3, so every kernel gives the same walls."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress

from foreman.guard.enter import checked
from foreman.sandbox.files import Access, Files

OLDEST_ABI = 3

_CREATE_RULESET, _ADD_RULE, _PATH_BENEATH = 444, 445, 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_EVERYTHING = (1 << 15) - 1
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS = {Access.READ: _EXECUTE | _READ_FILE | _READ_DIR, Access.WRITE: _EVERYTHING}
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
_ALWAYS = {
    **{f"/dev/{name}": _OF_A_FILE for name in _DEVICES},
    # Landlock keeps a process from the environment, memory and files of those outside.
    "/proc": _RIGHTS[Access.READ],
    "/etc": _READ_DIR,
    # Python's multiprocessing needs it. Others' entries there cannot be listed.
    "/dev/shm": _EVERYTHING & ~_READ_DIR,
}

_libc = ctypes.CDLL(None, use_errno=True)


def abi() -> int:
    """0 if the kernel has no Landlock."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


def create(files: Files) -> int:
    handled = struct.pack("Q", _EVERYTHING)
    ruleset = checked(_libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
    for path, rights in (*_ALWAYS.items(), *_grants(files)):
        with suppress(FileNotFoundError, PermissionError):
            _add(ruleset, path, rights)
    return ruleset


def _grants(files: Files) -> Iterator[tuple[str, int]]:
    """A right passes to all that is beneath. So around a hidden path, each sibling gets its own."""
    above_hidden = set()
    for path in (it for it, access in files.rules.items() if access == Access.HIDDEN):
        while path != "/":
            above_hidden.add(path := os.path.dirname(path))
    waiting = [(path, it) for path, it in files.rules.items() if it != Access.HIDDEN]
    while waiting:
        path, access = waiting.pop()
        if path not in above_hidden:
            yield path, _RIGHTS[access]
            continue
        with suppress(OSError), os.scandir(path) as entries:
            waiting += (
                (entry.path, access)
                for entry in entries
                if files.rules.get(entry.path) != Access.HIDDEN and not entry.is_symlink()
            )


def _add(ruleset: int, path: str, rights: int) -> None:
    opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        rights &= _EVERYTHING if stat.S_ISDIR(os.fstat(opened).st_mode) else _OF_A_FILE
        rule = struct.pack("=Qi", rights, opened)
        checked(_libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
    finally:
        os.close(opened)
