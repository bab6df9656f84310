"""Running a command to its end under a lease, and reading its output line by line."""

import os
import selectors
import socket
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from foreman.errors import ForemanError, Interrupted, LeaseLost
from foreman.guard.lease import Lease
from foreman.guard.process import Guard, Status
from foreman.guard.program import now
from foreman.model.checks.failure_lines import FirstFailure
from foreman.model.secrets.redaction import Redactor
from foreman.text import TAIL_BYTES, TAIL_LINES, tail

# A longer line arrives in pieces of about this size, which bounds the host's memory.
MAX_LINE_BYTES = 64 * 1024 * 1024
_POLL_SECONDS = 0.2


class LaunchFailed(ForemanError):
    """The program could not be started."""


class GuardLost(Interrupted):
    """Something other than its host ended a guard, and with it the command."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: bytes = b""
    # Opens the way into its sandbox, for one start.
    enter: Callable[[], socket.socket] | None = None

    def start(self, lease: Lease, **streams: object) -> Guard:
        entry = self.enter() if self.enter else None
        options: dict[str, Any] = {"cwd": self.cwd, "env": self.env, **streams}
        return Guard(self.argv, deadline=lease.deadline, entry=entry, **options)


@dataclass(frozen=True)
class Captured:
    """A command that was killed at its time limit has the exit code -1."""

    exit_code: int
    stdout_tail: str
    stderr_tail: str
    duration_ms: int
    timed_out: bool
    # Where a command that failed first said so, if that is before its tails begin.
    earlier_failure: str = ""


class Tail:
    """The end of a stream of lines."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=TAIL_LINES)

    def add(self, line: str) -> None:
        self._lines.append(line[-TAIL_BYTES:])

    def __str__(self) -> str:
        return tail("\n".join(self._lines))


class _Lines:
    def __init__(self, deliver: Callable[[str], object], errors: str = "replace") -> None:
        self._errors = errors
        self._deliver = deliver
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._unfinished += end
            self._emit()
        self._unfinished += rest
        if len(self._unfinished) >= MAX_LINE_BYTES:
            self._emit()

    def close(self) -> None:
        if self._unfinished:
            self._emit()

    def _emit(self) -> None:
        line = self._unfinished.decode(errors=self._errors)
        self._unfinished.clear()
        self._deliver(line)


def run_guarded(
    command: Command,
    lease: Lease,
    *,
    on_stdout: Callable[[str], object],
    on_stderr: Callable[[str], object],
    should_stop: Callable[[], bool],
    stdout_errors: str = "replace",
) -> int | None:
    """The exit code, or None if `should_stop` ended it. No descendant is left either way."""
    lease.check()
    # A file, not a pipe: a child that never reads its input cannot block us.
    with tempfile.TemporaryFile() as stdin:
        stdin.write(command.stdin)
        stdin.seek(0)
        guard = command.start(lease, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    stdout, stderr = guard.process.stdout, guard.process.stderr
    assert stdout
    assert stderr
    with stdout, stderr:
        try:
            with lease.enforced_by(guard):
                readers = {stdout: _Lines(on_stdout, stdout_errors), stderr: _Lines(on_stderr)}
                stopped = _pump(guard, lease, readers, should_stop)
        finally:
            guard.stop()
            status = guard.wait()
    return _exit_code(command, lease, status, stopped=stopped)


def _pump(
    guard: Guard, lease: Lease, readers: Mapping[IO[bytes], _Lines], should_stop: Callable[[], bool]
) -> bool:
    """Reads until the guard has reported, and then what is left in the pipes."""
    stopped = False
    drain_until: float | None = None
    with selectors.DefaultSelector() as selector:
        selector.register(guard.control, selectors.EVENT_READ)
        for pipe, lines in readers.items():
            selector.register(pipe, selectors.EVENT_READ, lines)
        while True:
            ready = selector.select(_POLL_SECONDS if drain_until is None else 0)
            if drain_until is not None and not ready:
                break
            for key, _ in ready:
                if key.data and (data := os.read(key.fd, 1 << 16)):
                    key.data.feed(data)
                    continue
                selector.unregister(key.fileobj)
                if key.fileobj is guard.control:
                    # Bounded, since the tree of a killed guard may still be writing.
                    drain_until = now() + _POLL_SECONDS
            stopped = stopped or (drain_until is None and should_stop())
            if stopped or not lease.held:
                guard.stop()
            if drain_until is not None and guard.process.poll() and now() > drain_until:
                break
    for lines in readers.values():
        lines.close()
    return stopped


def _exit_code(command: Command, lease: Lease, status: Status, *, stopped: bool) -> int | None:
    if status.why == "exited":
        return status.code
    if status.why == "unlaunched":
        raise LaunchFailed(f"{command.argv[0]} could not be started: {os.strerror(status.code)}")
    if status.why == "expired":
        raise LeaseLost("the lease ran out")
    if status.why == "stopped" and stopped:
        return None
    lease.check()
    raise GuardLost(f"the guard of {command.argv[0]} was {status.why}")


def run_captured(
    command: Command, lease: Lease, timeout: float, secrets: Collection[str] = ()
) -> Captured:
    started = now()
    stdout, stderr = Tail(), Tail()
    failures = {stdout: FirstFailure(), stderr: FirstFailure()}

    def keep(stream: Tail, redact: Redactor, line: str) -> None:
        stream.add(line := redact(line))
        failures[stream].add(line)

    code = run_guarded(
        command,
        lease,
        on_stdout=partial(keep, stdout, Redactor(secrets)),
        on_stderr=partial(keep, stderr, Redactor(secrets)),
        should_stop=lambda: now() - started > timeout,
    )
    duration_ms = round((now() - started) * 1000)
    missed = (it.missing_from(str(stream)) for stream, it in failures.items() if code != 0)
    return Captured(
        exit_code=-1 if code is None else code,
        stdout_tail=str(stdout),
        stderr_tail=str(stderr),
        duration_ms=duration_ms,
        timed_out=code is None,
        earlier_failure=next(filter(None, missed), ""),
    )
