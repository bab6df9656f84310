"""seccomp filters, and answering the system calls that one hands to the host."""

import ctypes
import errno
import fcntl
import os
import platform
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from foreman.guard.enter import checked

ALLOW, ASK = 0x7FFF0000, 0x7FC00000
_ERRNO = 0x00050000

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# Each call's number on those two, where it exists.
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "access": (21, None),
    "add_key": (248, 217),
    "bind": (49, 200),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "faccessat": (269, 48),
    "faccessat2": (439, 439),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fcntl": (72, 25),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "pidfd_send_signal": (424, 424),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_X32_CALLS = 0x40000000
_RECEIVE, _SEND, _ADD_FD = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE, _AT_THIS_NUMBER, _AS_THE_RESULT = 1, 1, 2
_LONGEST_PATH = 4096

_libc = ctypes.CDLL(None, use_errno=True)


def fail(number: int) -> int:
    """The action that makes a call return this errno. With 0 it succeeds, and does nothing."""
    return _ERRNO | number


@dataclass(frozen=True)
class Rule:
    """With `when`, only if that argument has that value, in the bits of `mask`."""

    call: str
    action: int
    when: tuple[int, int] | None = None
    mask: int = 0xFFFFFFFF


# Ways around a filter, to the user's keys in the kernel, and to the machine under a virtual one.
COMMON_RULES = (
    *(
        Rule(it, fail(errno.ENOSYS))
        for it in ("io_uring_setup", "keyctl", "add_key", "request_key")
    ),
    Rule("socket", fail(errno.EAFNOSUPPORT), when=(0, 40)),  # AF_VSOCK
    Rule("ioctl", fail(errno.EPERM), when=(1, 0x5412)),  # TIOCSTI, which types on a terminal
)


def is_supported() -> bool:
    return platform.system() == "Linux" and platform.machine() in _ARCHITECTURES


def compile_filter(rules: Iterable[Rule]) -> bytes:
    """The first rule that matches decides. A 32-bit program could evade them, so it cannot run."""
    program = [
        (_LOAD, 0, 0, 4),
        (_IF_EQUAL, 0, 2, _ARCHITECTURES[platform.machine()]),
        (_LOAD, 0, 0, 0),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        (_RETURN, 0, 0, fail(errno.ENOSYS)),
    ]
    for rule in rules:
        if (number := _number(rule.call)) is None:
            continue
        tests = []
        if rule.when:
            argument, value = rule.when
            tests = [(_LOAD, 0, 0, 16 + 8 * argument), (_AND, 0, 0, rule.mask)]
            tests.append((_IF_EQUAL, 0, 1, value))
        program += [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, len(tests) + 1, number), *tests]
        program.append((_RETURN, 0, 0, rule.action))
    return b"".join(struct.pack("HBBI", *it) for it in (*program, (_RETURN, 0, 0, ALLOW)))


def _number(call: str) -> int | None:
    return _NUMBERS[call][list(_ARCHITECTURES).index(platform.machine())]


@dataclass(frozen=True)
class Call:
    """A system call that waits for its answer. Its thread's siblings run on meanwhile."""

    name: str
    pid: int
    arguments: Sequence[int]
    _id: int
    _listener: int

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def memory(self, index: int, size: int) -> bytes:
        """What that argument points at. Less than `size` if its memory ends sooner."""
        buffer = ctypes.create_string_buffer(size)
        here = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), size)
        there = (ctypes.c_size_t * 2)(self.arguments[index], size)
        one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
        length = checked(_libc.process_vm_readv(self.pid, here, one, there, one, none))
        return buffer.raw[:length]

    def text(self, index: int) -> bytes:
        return self.memory(index, _LONGEST_PATH).partition(b"\0")[0]

    def address(self) -> tuple[int, bytes]:
        """The family of a `connect` or a `bind`, and the rest of its socket address."""
        packed = self.memory(1, max(0, min(self.integer(2), 128)))
        return int.from_bytes(packed[:2], "little"), packed[2:]

    def replace_fd(self, number: int, fd: int, flags: int) -> None:
        self._add_fd(_AT_THIS_NUMBER, fd, number, flags)

    def return_fd(self, fd: int, flags: int) -> None:
        self._add_fd(_AS_THE_RESULT, fd, 0, flags)

    def answer(self, result: int | None) -> None:
        """None lets the kernel carry on with it. A negative result is an errno."""
        flags, result = (_CONTINUE, 0) if result is None else (0, result)
        with suppress(OSError):  # it has been killed, or answered with a file
            packed = struct.pack("QqiI", self._id, max(result, 0), min(result, 0), flags)
            fcntl.ioctl(self._listener, _SEND, bytearray(packed))

    def _add_fd(self, how: int, fd: int, number: int, flags: int) -> None:
        packed = struct.pack("QIIII", self._id, how, fd, number, flags & os.O_CLOEXEC)
        fcntl.ioctl(self._listener, _ADD_FD, bytearray(packed))


# Returns the call's result, or None to let the kernel carry on. An OSError is the call's own.
Handler = Callable[[Call], int | None]


def open_entry(
    program: bytes,
    given: Sequence[int],
    handlers: Mapping[str, Handler],
    on_start: Callable[[int], object] = lambda guard: None,
    on_end: Callable[[int], object] = lambda guard: None,
) -> socket.socket:
    """The socket for a guard to enter by. A thread answers until its processes have all ended."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    socket.send_fds(ours, [program], given)

    def serve() -> None:
        guard, listeners = b"", list[int]()
        with ours, suppress(ConnectionResetError):
            guard, listeners, _, _ = socket.recv_fds(ours, 32, 1)
        try:
            for listener in listeners:
                on_start(int(guard))
                _answer_all(listener, handlers)
        finally:
            for listener in listeners:
                os.close(listener)
            on_end(int(guard or 0))

    threading.Thread(target=serve, daemon=True).start()
    return theirs


def _answer_all(listener: int, handlers: Mapping[str, Handler]) -> None:
    names = {_number(name): name for name in handlers}
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while not waiting.poll()[0][1] & select.POLLHUP:
        packed = bytearray(80)
        try:
            fcntl.ioctl(listener, _RECEIVE, packed)
        except OSError:
            continue  # it was killed meanwhile
        identity, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", packed)
        call = Call(names[number], pid, arguments, identity, listener)
        try:
            call.answer(handlers[call.name](call))
        except OSError as error:
            call.answer(-(error.errno or errno.EACCES))
