"""Signals stay inside the sandbox, so that an agent's `pkill python` does not end its host."""

import errno
import os
import signal
from collections.abc import Collection
from contextlib import suppress

import psutil

from foreman.sandbox.seccomp import ALLOW, ASK, Call, Rule, fail

# Which argument is the signal. The first is always the process.
_SENDERS = {"kill": 1, "tkill": 1, "rt_sigqueueinfo": 1, "tgkill": 2, "rt_tgsigqueueinfo": 2}
# Go sends itself SIGURG hundreds of times a second.
_HARMLESS = (0, signal.SIGURG)
_SET_OWNER, _SET_THREAD_OWNER = 8, 15

CALLS = (*_SENDERS, "fcntl")
RULES = (
    *(Rule(call, ALLOW, when=(at, it)) for call, at in _SENDERS.items() for it in _HARMLESS),
    *(Rule(call, ASK) for call in _SENDERS),
    Rule("pidfd_send_signal", fail(errno.ENOSYS)),
    # The owner of a file is sent a signal when it is ready.
    Rule("fcntl", ASK, when=(1, _SET_OWNER)),
    Rule("fcntl", fail(errno.EPERM), when=(1, _SET_THREAD_OWNER)),
    *(Rule("ioctl", fail(errno.EPERM), when=(1, it)) for it in (0x8901, 0x8902)),
    # A limit on another process would end it as well.
    Rule("prlimit64", ALLOW, when=(0, 0)),
    Rule("prlimit64", fail(errno.EPERM)),
)


def send(guards: Collection[int], call: Call) -> int | None:
    """Allowed if each process that it would reach descends from one of `guards`."""
    target = call.integer(2 if call.name == "fcntl" else 0)
    if target == -1:
        return -errno.EPERM
    reached = [target] if target > 0 else _members(-target or os.getpgid(call.pid))
    inside = [_descends(pid, guards) for pid in reached]
    if False in inside:
        return -errno.EPERM
    return None if True in inside else -errno.ESRCH


def _members(group: int) -> list[int]:
    members = []
    for pid in psutil.pids():
        with suppress(OSError):
            members += [pid] * (os.getpgid(pid) == group)
    return members


def _descends(pid: int, guards: Collection[int]) -> bool | None:
    """None if it has ended."""
    ancestor = pid
    while ancestor > 1:
        try:
            with open(f"/proc/{ancestor}/stat", "rb") as stat:
                ancestor = int(stat.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            return None if ancestor == pid else False
        if ancestor in guards:
            return True
    return False
