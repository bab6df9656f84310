"""The host's end of a network namespace."""

import errno
import os
import socket
import subprocess
import sys
import threading
import weakref
from pathlib import Path

from foreman.guard.children import spawn

_HOLDER = str(Path(__file__).with_name("holder.py"))


class Namespace:
    def __init__(self, line: socket.socket) -> None:
        self._line, self._lock = line, threading.Lock()
        try:
            # What a command joins: the user namespace, and the network that it owns.
            self.pid, self.fds = self._receive()
        except OSError:
            line.close()
            raise

    def socket(self, family: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
        with self._lock:
            self._line.send(bytes([family, kind]))
            return socket.socket(fileno=self._receive()[1][0])

    def close(self) -> None:
        with self._lock:
            self._line.close()
        for fd in self.fds:
            os.close(fd)

    def _receive(self) -> tuple[int, list[int]]:
        """The holder's process id, and what it sent."""
        answer, fds, flags, _ = socket.recv_fds(self._line, 16, 2)
        if not fds:
            number = errno.EMFILE if flags & socket.MSG_CTRUNC else int(answer or errno.EPIPE)
            raise OSError(number, os.strerror(number))
        return int(answer), fds


class Namespaces:
    """The process that makes them starts when it is first needed, and again if it was killed."""

    def __init__(self) -> None:
        self._maker: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._lock = threading.Lock()

    def make(self) -> Namespace:
        line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with self._lock, theirs:
            if not self._maker or self._maker[0].poll() is not None:
                self._maker = _start_maker()
                weakref.finalize(self, _stop_maker, *self._maker)
            socket.send_fds(self._maker[1], [b"."], [theirs.fileno()])
        return Namespace(line)


def _start_maker() -> tuple["subprocess.Popen[bytes]", socket.socket]:
    requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-I", "-S", _HOLDER, str(theirs.fileno())]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return spawn(argv, pass_fds=[theirs.fileno()], cwd="/", **quiet), requests


def _stop_maker(process: "subprocess.Popen[bytes]", requests: socket.socket) -> None:
    requests.close()
    process.kill()
    process.wait()
