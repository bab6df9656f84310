"""Lending a terminal to a host, so that a person's session runs under a guard like any turn.

The client connects to a Unix socket and sends its standard streams with a line of JSON. Then it
sends a byte for each signal that its terminal raises. The host answers with one line of JSON.

    python -P -m foreman.guard.terminal SOCKET

is the client's side by itself, for use through ssh.
"""

import json
import os
import select
import signal
import socket
import sys
import termios
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import psutil

from foreman.errors import ForemanError, Interrupted
from foreman.guard.lease import Lease
from foreman.guard.process import Guard
from foreman.guard.program import group_of, now
from foreman.guard.running import Command

_FORWARDED = (signal.SIGINT, signal.SIGWINCH)
_TERMINAL = ("TERM", "COLORTERM", "TERM_PROGRAM", "NO_COLOR", "LANG", "LC_ALL")
# The main screen; no reports of mouse, focus or pastes; plain keys; a cursor, on a new last line.
_PLAIN_SCREEN = (
    b"\x1b[?1047l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1004l\x1b[?2004l"
    b"\x1b[<u\x1b[>4m\x1b[m\x1b[?25h\x1b[r\x1b[999H\n"
)


@dataclass(frozen=True)
class TerminalClient:
    line: socket.socket
    streams: Sequence[int]
    terminal: Mapping[str, str]
    options: Mapping[str, Any]

    def dismiss(self, exit_code: int, problem: str, *, began: bool) -> None:
        for stream in self.streams:
            os.close(stream)
        with self.line, suppress(OSError):
            answer = {"exit_code": exit_code, "problem": problem, "began": began}
            self.line.sendall(json.dumps(answer).encode())


def connect(path: str, options: Mapping[str, object]) -> int:
    """Returns the session's exit code once it is over."""
    with _terminal_restored():
        return _connect(path, options)


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """A session that is killed has no chance to undo what it did to the terminal."""
    modes = termios.tcgetattr(0) if os.isatty(0) and os.isatty(1) else None
    try:
        yield
    except Interrupted:
        if modes:
            termios.tcsetattr(0, termios.TCSANOW, modes)
            os.write(1, _PLAIN_SCREEN)
        raise


def _connect(path: str, options: Mapping[str, object]) -> int:
    terminal = {name: os.environ[name] for name in _TERMINAL if name in os.environ}
    with socket.socket(socket.AF_UNIX) as line:
        try:
            line.connect(path)
        except OSError as error:
            raise ForemanError(f"The host's socket cannot be opened: {error.strerror}.") from None
        socket.send_fds(line, [b" "], [0, 1, 2])
        line.sendall(json.dumps({"terminal": terminal, "options": options}).encode() + b"\n")
        earlier = [signal.signal(it, lambda sent, _: line.send(bytes([sent]))) for it in _FORWARDED]
        try:
            answer = json.loads(b"".join(iter(lambda: line.recv(4096), b"")) or "{}")
        finally:
            for number, handler in zip(_FORWARDED, earlier, strict=True):
                signal.signal(number, handler)
    if not answer:
        raise Interrupted("The host went away.")
    if answer["problem"]:
        raise (Interrupted if answer["began"] else ForemanError)(answer["problem"])
    return int(answer["exit_code"])


def receive(listener: socket.socket, lease: Lease, seconds: float) -> TerminalClient | None:
    """None if nobody came."""
    deadline = now() + seconds
    while not select.select([listener], [], [], 0.2)[0]:
        lease.check()
        if now() > deadline:
            return None
    line, _ = listener.accept()
    line.settimeout(10)
    _, streams, _, _ = socket.recv_fds(line, 1, 3)
    with line.makefile("rb", buffering=0) as reader:
        greeting = json.loads(reader.readline())
    return TerminalClient(line, streams, greeting["terminal"], greeting["options"])


def host(client: TerminalClient, command: Command, lease: Lease) -> int:
    """Runs `command` on the client's terminal, until it ends or the client leaves."""
    lease.check()
    stdin, stdout, stderr = client.streams
    command = replace(command, env={**command.env, **client.terminal})
    guard = command.start(lease, stdin=stdin, stdout=stdout, stderr=stderr)
    try:
        with lease.enforced_by(guard):
            while guard.control not in select.select([guard.control, client.line], [], [])[0]:
                if not (signals := client.line.recv(64)):
                    break
                _forward(guard, signals)
    finally:
        guard.stop()
        status = guard.wait()
    lease.check()
    if status.why == "unlaunched":
        raise ForemanError(f"{command.argv[0]} could not be started: {os.strerror(status.code)}")
    return status.code


def _forward(guard: Guard, signals: bytes) -> None:
    with suppress(psutil.Error, OSError):
        for leader in psutil.Process(guard.process.pid).children():
            for number in set(signals) & set(_FORWARDED):
                os.killpg(group_of(leader.pid), number)


if __name__ == "__main__":
    try:
        sys.exit(connect(sys.argv[1], {}))
    except ForemanError as failure:
        sys.exit(f"Error: {failure}")
