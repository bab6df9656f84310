"""The owner's end of a guard."""

import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from foreman.guard import start
from foreman.guard.children import kill_strays, spawn


@dataclass(frozen=True)
class Status:
    """`why` is exited, stopped, expired, signalled, killed, or unlaunched with an errno."""

    why: str
    code: int


class Guard:
    def __init__(
        self,
        argv: Sequence[str],
        *,
        deadline: float = float("inf"),
        grace: float = 1.0,
        stop_signal: int = signal.SIGTERM,
        inherit: Sequence[int] = (),
        entry: socket.socket | None = None,
        **popen_options: Any,
    ) -> None:
        self.control, theirs = socket.socketpair()
        with theirs, entry or nullcontext():
            way_in = entry.fileno() if entry else -1
            terms = map(str, (theirs.fileno(), way_in, deadline, grace, int(stop_signal)))
            self.process = spawn(
                [sys.executable, "-I", "-S", start.__file__, *terms, *argv],
                pass_fds=[theirs.fileno(), *([way_in] if entry else []), *inherit],
                **popen_options,
            )

    def extend(self, deadline: float) -> None:
        self._tell(repr(deadline))

    def stop(self) -> None:
        self._tell("stop")

    def wait(self) -> Status:
        """Returns once nothing of the tree is left."""
        self.process.wait()
        status = b""
        with self.control, suppress(ConnectionResetError):
            status = self.control.recv(256)
        if not status:
            kill_strays()
            return Status("killed", self.process.returncode)
        why, code = status.decode().split()
        return Status(why, int(code))

    def _tell(self, line: str) -> None:
        # Never blocks: one frozen guard must not hold up the renewal of every other lease.
        with suppress(OSError):
            self.control.send(f"{line}\n".encode(), socket.MSG_DONTWAIT)
        # A guard that someone stopped would keep neither its deadline nor its owner's orders.
        self.process.send_signal(signal.SIGCONT)
