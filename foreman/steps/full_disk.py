"""A failure that a full disk caused is the host's, and costs its Task only a wait."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from foreman.guard.program import now
from foreman.model.dispatch import DispatchBrief, Stage
from foreman.model.ending import (
    MAX_REMOTE_BACKOFF_SECONDS,
    Ending,
    Successor,
)
from foreman.model.outcome import Outcome
from foreman.model.task import RESUMES_BY_ITSELF, TaskState

# A host takes no work while its disk is full, so one long spell counts once. A Task that meets
# this many is most likely what fills it.
_MOST_WAITS = 5


# With less, any write may fail.
_FULL_BYTES = 4 * 1024 * 1024


class Disks:
    """The one with the Workspaces, and the one for temporary files."""

    def __init__(self, directory: Path) -> None:
        self._directories = directory, Path(tempfile.gettempdir())
        self._last_full = float("-inf")

    def full(self) -> Path | None:
        """Asked twice a second, so that a short spell is remembered."""
        for directory in self._directories:
            disk = os.statvfs(directory)
            if disk.f_bavail * disk.f_frsize < _FULL_BYTES or (disk.f_files and not disk.f_favail):
                self._last_full = now()
                return directory
        return None

    def were_full_since(self, moment: float) -> bool:
        return self.full() is not None or self._last_full >= moment


def is_named_in(text: str) -> bool:
    return "No space left on device" in text or "Disk quota exceeded" in text


def may_explain(ending: Ending) -> bool:
    blocks = ending.task_state(attempt_open=True) == TaskState.BLOCKED
    return (blocks or ending.spends_retry) and ending.block().on not in RESUMES_BY_ITSELF


def wait(host: str, brief: DispatchBrief, outcome: Outcome | None = None) -> Ending | None:
    """In place of a failure with this `outcome`. None once the Task has waited enough."""
    if (waits := brief.disk_waits + 1) > _MOST_WAITS:
        return None
    again = Successor(
        stage=Stage.TURN if outcome == Outcome.HANDOFF_INCOMPLETE else None,
        delay_seconds=min(2**waits, MAX_REMOTE_BACKOFF_SECONDS),
        brief=replace(brief, disk_waits=waits),
    )
    return Ending(Outcome.INTERRUPTED, f"the disk of host {host} was full", again)
