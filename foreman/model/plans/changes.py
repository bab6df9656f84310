"""What submitting a plan again does to the Tasks that it already made."""

from dataclasses import dataclass
from enum import StrEnum

from foreman.model.plans.plan import PlannedTask
from foreman.model.tasks import TaskState


class Change(StrEnum):
    ADDED = "added"
    REWRITTEN = "rewritten"
    REOPENED = "reopened"
    UNCHANGED = "unchanged"
    KEPT = "kept"  # the plan differs, but work on the Task has started


@dataclass(frozen=True)
class StoredTask:
    id: int
    planned: PlannedTask
    state: TaskState
    started: bool


def change_for(planned: PlannedTask, stored: StoredTask | None) -> Change:
    if stored is None:
        return Change.ADDED
    if planned == stored.planned:
        return Change.UNCHANGED
    if stored.state == TaskState.BLOCKED:
        reworded = (planned.title, planned.contract) != (
            stored.planned.title,
            stored.planned.contract,
        )
        return Change.REOPENED if reworded else Change.REWRITTEN
    if stored.state == TaskState.TODO and not stored.started:
        return Change.REWRITTEN
    return Change.KEPT
