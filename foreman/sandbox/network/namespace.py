"""The host's end of a network namespace."""

import errno
import os
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from foreman.guard.children import spawn

_HOLDER = str(Path(__file__).with_name("holder.py"))
_CLEAR_OF_A_START_SECONDS = 0.1


class Namespace:
    def __init__(self) -> None:
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock = threading.Lock()
        with theirs:
            argv = [sys.executable, "-I", "-S", _HOLDER, str(theirs.fileno())]
            quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self._holder = spawn(argv, pass_fds=[theirs.fileno()], cwd="/", **quiet)
        self.pid = self._holder.pid
        # What a command joins: the user namespace, and the network that it owns.
        self.fds: list[int] = []

    @property
    def was_killed(self) -> bool:
        return self._holder.poll() not in (None, 0)

    def wait_until_made(self) -> "Namespace":
        try:
            self.fds = self._receive()
        except OSError:
            self.close()
            raise
        return self

    def socket(self, family: int, kind: int = socket.SOCK_STREAM) -> socket.socket:
        with self._lock:
            self._line.send(bytes([family, kind]))
            return socket.socket(fileno=self._receive()[0])

    def close(self) -> None:
        with self._lock:
            self._line.close()
        for fd in self.fds:
            os.close(fd)
        self._holder.kill()
        self._holder.wait()

    def _receive(self) -> list[int]:
        answer, fds, _, _ = socket.recv_fds(self._line, 16, 2)
        if not fds:
            number = int(answer or errno.EPIPE) or errno.EMFILE
            raise OSError(number, os.strerror(number))
        return fds


class Namespaces:
    """One is always made ahead, because its holder takes as long to start as a guard does."""

    def __init__(self) -> None:
        self._spare: list[Namespace] = []
        self._lock = threading.Lock()
        weakref.finalize(self, _close_all, self._spare)

    def take(self) -> Namespace:
        with self._lock:
            if self._spare and self._spare[0].was_killed:
                self._spare.pop().close()
            taken = (self._spare.pop() if self._spare else Namespace()).wait_until_made()
        refill = threading.Timer(_CLEAR_OF_A_START_SECONDS, self._refill)
        refill.daemon = True
        refill.start()
        return taken

    def _refill(self) -> None:
        with self._lock, suppress(OSError):
            self._spare += [] if self._spare else [Namespace()]


def _close_all(namespaces: list[Namespace]) -> None:
    for namespace in namespaces:
        namespace.close()
