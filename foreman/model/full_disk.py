"""A failure that a full disk caused is the host's, and costs its Task only a wait."""

from collections.abc import Mapping
from typing import Any

from foreman.model.dispatches import Stage
from foreman.model.endings import MAX_SETBACK_SECONDS, Ending, Successor
from foreman.model.red_bases import RED_BASE
from foreman.model.rounds import AWAITS_FIXES
from foreman.model.tasks import TaskState

# A host takes no work while its disk is full, so one long spell counts once. A Task that meets
# this many is most likely what fills it.
_MOST_WAITS = 5


def is_named_in(text: str) -> bool:
    return "No space left on device" in text or "Disk quota exceeded" in text


def may_explain(ending: Ending) -> bool:
    blocks = ending.task_state(attempt_open=True) == TaskState.BLOCKED
    return (blocks or ending.spends_retry) and ending.outcome not in (RED_BASE, AWAITS_FIXES)


def wait(host: str, brief: Mapping[str, Any], outcome: str | None = None) -> Ending | None:
    """In place of a failure with this `outcome`. None once the Task has waited enough."""
    if (waits := brief.get("disk_waits", 0) + 1) > _MOST_WAITS:
        return None
    again = Successor(
        stage=Stage.TURN if outcome == "handoff_incomplete" else None,
        delay_seconds=min(2**waits, MAX_SETBACK_SECONDS),
        brief={**brief, "disk_waits": waits},
    )
    return Ending("interrupted", f"the disk of host {host} was full", again)
