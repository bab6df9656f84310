"""A guarded command that runs beside other work: an app, or what a setup leaves running."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from foreman.guard.lease import Lease
from foreman.guard.process import Guard
from foreman.guard.running import Command
from foreman.model.secrets.redaction import redact
from foreman.text import TAIL_BYTES, tail


@dataclass(frozen=True)
class Background:
    guard: Guard
    # A file, not a pipe: nobody need keep reading it.
    _output: IO[bytes]

    @property
    def is_running(self) -> bool:
        return self.guard.process.poll() is None

    def output_tail(self, secrets: Collection[str] = ()) -> str:
        # More than is kept, so that a secret is not cut before it is redacted.
        wanted, file = 2 * TAIL_BYTES, self._output.fileno()
        ending = os.pread(file, wanted, max(0, os.fstat(file).st_size - wanted))
        return tail(redact(ending.decode(errors="replace"), secrets))


@contextmanager
def in_background(
    command: Command, lease: Lease, stdin: int = subprocess.DEVNULL
) -> Iterator[Background]:
    """Nothing of its tree is left afterwards."""
    lease.check()
    with tempfile.TemporaryFile("a+b") as output:
        guard = command.start(lease, stdin=stdin, stdout=output, stderr=output)
        try:
            with lease.enforced_by(guard):
                yield Background(guard, output)
        finally:
            guard.stop()
            guard.wait()
