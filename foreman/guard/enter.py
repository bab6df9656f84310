"""Starts a guard's command inside a sandbox.

The owner has already written to the entry socket: a seccomp filter, with either a Landlock ruleset
or the namespaces to join. The child applies them, sends back the filter's listener, and becomes
the command. Like the guard, this imports only a little of the standard library.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import ctypes
import os
import sys

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522
_LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 445, 446
_READ_WRITE_TRUNCATE = 0x4006
_SECCOMP = {"x86_64": 317, "aarch64": 277}
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

_libc = ctypes.CDLL(None, use_errno=True)


def launch(argv: list[str], entry: int, default_signals: tuple[int, ...]) -> int:
    """As `posix_spawnp` does: the child leads a process group, and its failure is raised here."""
    failures, failure = os.pipe()
    if child := os.fork():
        os.close(failure)
        os.close(entry)
        if errno := os.read(failures, 16):
            raise OSError(int(errno), "")
        return child
    try:
        os.setpgid(0, 0)
        for number in default_signals:
            _signal.signal(number, _signal.SIG_DFL)
        _enter(_socket.socket(fileno=entry))
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(failure, b"%d" % (error.errno or 0))
    finally:
        os._exit(127)


def restrict_thread(ruleset: int) -> None:
    """For good. With no new privileges, not even root gets its capabilities back."""
    checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    checked(_libc.capset(header, (ctypes.c_uint32 * 6)()))
    checked(_libc.syscall(_LANDLOCK_RESTRICT_SELF, ruleset, 0))


def checked(result: int) -> int:
    """The result of a C call that sets errno."""
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _enter(entry: _socket.socket) -> None:
    program, [(_, _, packed)], _, _ = entry.recvmsg(65536, 64, _socket.MSG_CMSG_CLOEXEC)
    given = list(memoryview(packed).cast("i"))
    if len(given) == 1:
        _allow_own_streams(given[0])
        restrict_thread(given[0])
    else:
        for namespace in given:
            checked(_libc.setns(namespace, 0))
    listener = _install(program).to_bytes(4, sys.byteorder)
    entry.sendmsg([b"%d" % os.getppid()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener)])


def _allow_own_streams(ruleset: int) -> None:
    """So that /dev/stdin can be opened if it is a file. A pipe needs no rule, and takes none."""
    for stream in range(3):
        rule = _READ_WRITE_TRUNCATE.to_bytes(8, sys.byteorder) + stream.to_bytes(4, sys.byteorder)
        _libc.syscall(_LANDLOCK_ADD_RULE, ruleset, 1, rule, 0)


def _install(program: bytes) -> int:
    instructions = ctypes.create_string_buffer(program)
    described = (ctypes.c_size_t * 2)(len(program) // 8, ctypes.addressof(instructions))
    seccomp = _SECCOMP[os.uname().machine]
    # The second flag, new in Linux 5.19, keeps a signal from making a call be answered twice.
    for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
        if (listener := _libc.syscall(seccomp, _SET_MODE_FILTER, flags, described)) >= 0:
            break
    return checked(listener)
