"""The host's end of a network namespace."""

import errno
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from foreman.guard.children import spawn

_HOLDER = str(Path(__file__).with_name("holder.py"))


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
        try:
            self.fds = self._receive()
        except OSError:
            self.close()
            raise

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
